//! Bounds one listener's connections, with no timer and no way to lock a hook out.
//!
//! Every connection is accepted, and takes one of `limits.connections` seats at its first ordinary call. Until then it
//! stands. When seats and standing room together are full, the one that has stood longest is closed.

use std::{
    collections::BTreeMap,
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll},
};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tonic::transport::server::Connected;

use crate::{
    error::Result,
    limits::Limits,
    metrics::METRICS,
    quota::{Quota, Share},
};

pub struct Room {
    seats: Quota,
    capacity: usize,
    standing: Mutex<Standing>,
}

#[derive(Default)]
struct Standing {
    by_arrival: BTreeMap<u64, Arc<Eviction>>,
    arrivals: u64,
}

#[derive(Default)]
struct Eviction {
    is_due: AtomicBool,
    waker: AtomicWaker,
}

/// What a call knows of its connection.
pub struct Caller {
    /// Only on the Unix socket.
    pub pid: Option<i32>,
    room: Arc<Room>,
    arrival: u64,
    seat: OnceLock<Share>,
}

pub struct Guest<S> {
    stream: S,
    caller: Arc<Caller>,
    eviction: Arc<Eviction>,
}

impl Room {
    pub fn new(limits: &Limits) -> Arc<Self> {
        Arc::new(Self {
            seats: Quota::new("The host has too many connections.", "connections", limits.connections),
            capacity: limits.connections.saturating_add(Limits::spare_connections()),
            standing: Mutex::default(),
        })
    }

    pub fn enter<S>(self: &Arc<Self>, stream: S, pid: Option<i32>) -> Guest<S> {
        let (mut standing, eviction) = (self.standing.lock(), Arc::<Eviction>::default());
        if self.seats.used() + standing.by_arrival.len() >= self.capacity
            && let Some((_, oldest)) = standing.by_arrival.pop_first()
        {
            oldest.is_due.store(true, Ordering::Release);
            oldest.waker.wake();
            METRICS.evicted_connections.inc();
        }
        standing.arrivals += 1;
        let arrival = standing.arrivals;
        standing.by_arrival.insert(arrival, eviction.clone());
        Guest { stream, caller: Arc::new(Caller { pid, room: self.clone(), arrival, seat: OnceLock::new() }), eviction }
    }
}

impl Caller {
    pub fn take_seat(&self) -> Result<()> {
        if self.seat.get().is_none() {
            let mut standing = self.room.standing.lock();
            // Another of its calls may have come first.
            if self.seat.get().is_none() {
                self.seat.set(self.room.seats.take()?).ok();
                standing.by_arrival.remove(&self.arrival);
            }
        }
        Ok(())
    }
}

impl<S> Drop for Guest<S> {
    fn drop(&mut self) {
        self.caller.room.standing.lock().by_arrival.remove(&self.caller.arrival);
    }
}

impl<S> Connected for Guest<S> {
    type ConnectInfo = Arc<Caller>;

    fn connect_info(&self) -> Arc<Caller> {
        self.caller.clone()
    }
}

impl<S: Unpin> Guest<S> {
    fn stream(&mut self, context: &Context<'_>) -> io::Result<Pin<&mut S>> {
        self.eviction.waker.register(context.waker());
        match self.eviction.is_due.load(Ordering::Acquire) {
            true => Err(io::ErrorKind::ConnectionAborted.into()),
            false => Ok(Pin::new(&mut self.stream)),
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Guest<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.stream(context)?.poll_read(context, out)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Guest<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.stream(context)?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.stream(context)?.poll_write_vectored(context, parts)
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
