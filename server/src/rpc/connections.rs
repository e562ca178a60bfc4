//! Bounds one listener's connections, with no timer and no way to lock a hook out.
//!
//! Every connection is accepted, and takes one of `limits.connections` seats at its first ordinary call. Until then it
//! stands. When seats and standing room together are full, the one that has stood longest is closed, and
//! one that has shown no token goes before any that has.

use std::collections::BTreeMap;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use agenthost_core::{Limits, Result};
use agenthost_sys::descriptors::share_of_open_files;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tonic::transport::server::Connected;

use crate::metrics::METRICS;
use crate::quota::{Quota, Share};

/// How many connections a listener takes beyond `connections`, for hooks and to tell others of the limit.
const MAX_SPARE: usize = 256;

/// Of either kind, so that the HTTP server is compiled once.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for S {}

pub struct Room {
    seats: Quota,
    capacity: usize,
    arrivals: AtomicU64,
    /// By arrival.
    standing: Mutex<BTreeMap<u64, Arc<Peer>>>,
}

/// Set only for a peer on the Unix socket that speaks for itself, and so never for a relay.
pub type LocalPid = Arc<OnceLock<i32>>;

/// What a call knows of its connection.
pub struct Peer {
    pub pid: LocalPid,
    room: Arc<Room>,
    pub arrival: u64,
    /// It came over TCP, and has not shown a token yet.
    is_stranger: AtomicBool,
    seat: OnceLock<Share>,
    is_evicted: AtomicBool,
    waker: AtomicWaker,
}

pub struct Guest {
    stream: Box<dyn Stream>,
    peer: Arc<Peer>,
    /// The last write found no room.
    is_backed_up: bool,
}

impl Room {
    pub fn new(limits: &Limits) -> Arc<Self> {
        let seats = Quota::new("The host has too many connections.", "connections", limits.connections);
        let capacity = limits.connections.saturating_add(share_of_open_files(16).min(MAX_SPARE));
        Arc::new(Self { seats, capacity, arrivals: AtomicU64::new(0), standing: Mutex::default() })
    }

    pub fn enter(self: &Arc<Self>, stream: impl Stream, pid: LocalPid) -> Guest {
        self.enter_as(Box::new(stream), pid, false)
    }

    pub fn enter_as_stranger(self: &Arc<Self>, stream: impl Stream) -> Guest {
        self.enter_as(Box::new(stream), LocalPid::default(), true)
    }

    fn enter_as(self: &Arc<Self>, stream: Box<dyn Stream>, pid: LocalPid, is_stranger: bool) -> Guest {
        let mut standing = self.standing.lock();
        if self.seats.used() + standing.len() >= self.capacity {
            let stranger = standing.values().find(|peer| peer.is_stranger());
            if let Some(oldest) = stranger.or(standing.values().next()).cloned() {
                standing.remove(&oldest.arrival);
                oldest.evict();
            }
        }
        let (arrival, is_stranger) = (self.arrivals.fetch_add(1, Ordering::Relaxed), is_stranger.into());
        let (seat, is_evicted, waker) = Default::default();
        let peer = Arc::new(Peer { pid, room: self.clone(), arrival, is_stranger, seat, is_evicted, waker });
        standing.insert(peer.arrival, peer.clone());
        Guest { stream, peer, is_backed_up: false }
    }
}

impl Peer {
    pub fn is_stranger(&self) -> bool {
        self.is_stranger.load(Ordering::Acquire)
    }

    pub fn trust(&self) {
        self.is_stranger.store(false, Ordering::Release);
        self.waker.wake();
    }

    pub fn is_evicted(&self) -> bool {
        self.is_evicted.load(Ordering::Acquire)
    }

    /// Closes the connection.
    pub fn evict(&self) {
        if !self.is_evicted.swap(true, Ordering::AcqRel) {
            self.waker.wake();
            METRICS.evicted_connections.inc();
        }
    }

    pub fn take_seat(&self) -> Result<()> {
        if self.seat.get().is_none() {
            let mut standing = self.room.standing.lock();
            // Another of its calls may have come first.
            if self.seat.get().is_none() {
                self.seat.set(self.room.seats.take()?).ok();
                standing.remove(&self.arrival);
            }
        }
        Ok(())
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.peer.room.standing.lock().remove(&self.peer.arrival);
    }
}

impl Connected for Guest {
    type ConnectInfo = Arc<Peer>;

    fn connect_info(&self) -> Arc<Peer> {
        self.peer.clone()
    }
}

impl Guest {
    fn stream(&mut self, context: &Context<'_>) -> io::Result<Pin<&mut Box<dyn Stream>>> {
        self.peer.waker.register(context.waker());
        if self.peer.is_evicted() {
            Err(io::ErrorKind::ConnectionAborted.into())
        } else {
            Ok(Pin::new(&mut self.stream))
        }
    }

    fn note_write<T>(&mut self, context: &Context<'_>, written: Poll<T>) -> Poll<T> {
        if std::mem::replace(&mut self.is_backed_up, written.is_pending()) && written.is_ready() {
            // A read may have been put off.
            context.waker().wake_by_ref();
        }
        written
    }
}

impl AsyncRead for Guest {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        // A stranger that asks and never reads would pile up answers in the host.
        let must_read_first = self.is_backed_up && self.peer.is_stranger();
        let stream = self.stream(context)?;
        if must_read_first { Poll::Pending } else { stream.poll_read(context, out) }
    }
}

impl AsyncWrite for Guest {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = self.stream(context)?.poll_write(context, bytes);
        self.note_write(context, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = self.stream(context)?.poll_write_vectored(context, parts);
        self.note_write(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream(context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream(context)?.poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_stranger_that_does_not_read_is_not_read_from() {
        let (ours, mut theirs) = tokio::io::duplex(1);
        let mut guest = Room::new(&Limits::default()).enter_as_stranger(ours);
        theirs.write_u8(7).await.unwrap();
        assert!(guest.write_all(b"ab").now_or_never().is_none());
        assert!(guest.read_u8().now_or_never().is_none());
        theirs.read_u8().await.unwrap();
        guest.write_all(b"b").await.unwrap();
        assert_eq!(guest.read_u8().await.unwrap(), 7);
    }

    #[test]
    fn a_flood_of_strangers_closes_no_connection_that_has_shown_the_token() {
        let room = Room::new(&Limits { connections: 1, ..Limits::default() });
        let enter = || room.enter_as_stranger(tokio::io::empty());
        let known = enter();
        known.peer.trust();
        let flood: Vec<_> = (0..room.capacity).map(|_| enter()).collect();
        assert!(flood[0].peer.is_evicted() && !known.peer.is_evicted());
    }
}
