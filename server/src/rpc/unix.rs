//! Connections on the Unix socket, and who is at their other end.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_util::{Stream, stream};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{UnixListener, UnixStream},
};
use tonic::Request;

use super::{
    Spool,
    authority::AuthorityMender,
    connections::{Caller, Guest, Room},
};
use crate::liveness;

/// Accepting fails when descriptors run out, and trying again at once would spin.
pub(super) const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub fn peer_pid<T>(request: &Request<T>) -> Option<i32> {
    request.extensions().get::<Arc<Caller>>()?.pid.filter(|pid| *pid > 0)
}

/// The caller's pid, if it is still there and its pids mean the same as the host's.
pub fn local_pid<T>(request: &Request<T>) -> Option<i32> {
    peer_pid(request).filter(|pid| liveness::shares_pid_namespace(*pid))
}

pub struct Connection {
    stream: UnixStream,
    mender: AuthorityMender,
    spool: Arc<Spool>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.spool.nudge();
    }
}

pub fn incoming(
    listener: UnixListener,
    spool: Arc<Spool>,
    room: Arc<Room>,
) -> impl Stream<Item = io::Result<Guest<Connection>>> {
    stream::unfold((listener, spool, room), async |(listener, spool, room)| {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            match stream.peer_cred() {
                Ok(peer) if peer.uid() == rustix::process::geteuid().as_raw() => {
                    let connection = Connection { stream, mender: AuthorityMender::default(), spool: spool.clone() };
                    return Some((Ok(room.enter(connection, peer.pid())), (listener, spool, room)));
                }
                Ok(peer) => tracing::warn!(uid = peer.uid(), "refused another user's connection"),
                Err(_) => {}
            }
        }
    })
}

impl AsyncRead for Connection {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { stream, mender, .. } = self.get_mut();
        while out.remaining() > 0 {
            if mender.take(out.remaining(), |bytes| out.put_slice(bytes)) {
                break;
            }
            let start = out.filled().len();
            ready!(Pin::new(&mut *stream).poll_read(context, out))?;
            if out.filled().len() == start {
                break;
            }
            mender.give(&out.filled()[start..]);
            out.set_filled(start);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
