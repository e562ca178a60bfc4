//! Connections on the Unix socket, and who is at their other end.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use agenthost_proto::RELAY_MARK;
use agenthost_sys::socket::Listener;
use futures_util::{Stream, stream};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::unix::OwnedReadHalf;
use tonic::Request;

use super::authority::AuthorityMender;
use super::connections::{Guest, LocalPid, Peer, Room};
use crate::hooks::Caller;

/// Accepting fails when descriptors run out, and trying again at once would spin.
pub(super) const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub fn caller<T>(request: &Request<T>) -> Caller {
    Caller(request.extensions().get::<Arc<Peer>>().and_then(|peer| peer.pid.get().copied()).filter(|pid| *pid > 0))
}

/// What a client sends, with its `:authority` mended.
struct Reader {
    stream: OwnedReadHalf,
    mender: AuthorityMender,
    /// The peer's pid and where it goes, until the first byte shows whether the peer is only a relay.
    unconfirmed: Option<(i32, LocalPid)>,
}

pub fn incoming(listener: Listener, room: Arc<Room>) -> impl Stream<Item = Guest> {
    stream::unfold((listener, room), async |(listener, room)| {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            match stream.peer_cred() {
                Ok(peer) if peer.uid() == rustix::process::geteuid().as_raw() => {
                    let (stream, writer) = stream.into_split();
                    let pid = LocalPid::default();
                    let unconfirmed = Some((peer.pid().unwrap_or(0), pid.clone()));
                    let reader = Reader { stream, mender: AuthorityMender::default(), unconfirmed };
                    return Some((room.enter(tokio::io::join(reader, writer), pid), (listener, room)));
                }
                Ok(peer) => tracing::warn!(uid = peer.uid(), "refused another user's connection"),
                Err(_) => {}
            }
        }
    })
}

impl AsyncRead for Reader {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { stream, mender, unconfirmed } = self.get_mut();
        while out.remaining() > 0 {
            if mender.take(out.remaining(), |bytes| out.put_slice(bytes)) {
                break;
            }
            let start = out.filled().len();
            ready!(Pin::new(&mut *stream).poll_read(context, out))?;
            if out.filled().len() == start {
                break;
            }
            match (unconfirmed.take(), &out.filled()[start..]) {
                (Some(_), [RELAY_MARK, bytes @ ..]) | (None, bytes) => mender.give(bytes),
                (Some((pid, local)), bytes) => {
                    local.get_or_init(|| pid);
                    mender.give(bytes);
                }
            }
            out.set_filled(start);
        }
        Poll::Ready(Ok(()))
    }
}
