//! A small quota for strangers: the connections of a TCP listener that have never shown a token.
//!
//! Refusing whoever comes last would let one stranger lock out a health probe. So when every slot is taken, the
//! connection that holds the most gives way.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use agenthost_core::Reason;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::{StatusCode, header};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::access::Tokens;
use super::connections::Peer;
use super::web::is_plain_grpc;
use crate::error::status;

pub const SLOTS: usize = 64;
/// A call that is not over by then loses its connection. Only a health watch or an unread answer lasts so long.
const LIFETIME: Duration = Duration::from_secs(300);

pub struct Strangers {
    tokens: Arc<Tokens>,
    /// Each connection that holds slots, and how many, by its arrival.
    holders: Mutex<BTreeMap<u64, (Arc<Peer>, usize)>>,
}

/// Marks a request that counts here, and so against no other quota.
#[derive(Clone)]
pub struct FromStranger;

/// Given back on drop.
struct Slot {
    strangers: Arc<Strangers>,
    arrival: u64,
    timer: AbortHandle,
}

/// A part of an answer. The connection keeps it, long after the response is gone, while its client does not read.
struct Unsent {
    bytes: Bytes,
    _slot: Arc<Slot>,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Strangers {
    pub fn new(tokens: Arc<Tokens>) -> Arc<Self> {
        Arc::new(Self { tokens, holders: Mutex::default() })
    }

    fn take_slot(self: &Arc<Self>, peer: Arc<Peer>, lifetime: Duration) -> Option<Slot> {
        let mut holders = self.holders.lock();
        holders.retain(|_, (holder, _)| holder.is_stranger());
        if holders.values().map(|(_, held)| held).sum::<usize>() >= SLOTS {
            let (&greediest, _) = holders.iter().min_by_key(|(_, (_, held))| Reverse(*held))?;
            if greediest == peer.arrival {
                return None;
            }
            holders.remove(&greediest)?.0.evict();
        }
        holders.entry(peer.arrival).or_insert_with(|| (peer.clone(), 0)).1 += 1;
        let arrival = peer.arrival;
        let timer = agenthost_sys::vital::spawn(async move {
            tokio::time::sleep(lifetime).await;
            if peer.is_stranger() {
                peer.evict();
            }
        });
        Some(Slot { strangers: self.clone(), arrival, timer: timer.abort_handle() })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.timer.abort();
        let mut holders = self.strangers.holders.lock();
        match holders.get_mut(&self.arrival) {
            Some((_, held @ 2..)) => *held -= 1,
            _ => drop(holders.remove(&self.arrival)),
        }
    }
}

/// The outermost layer of a TCP listener.
pub async fn limit(State(strangers): State<Arc<Strangers>>, mut request: Request, next: Next) -> Response {
    let Some(peer) = request.extensions().get::<Arc<Peer>>().filter(|peer| peer.is_stranger()).cloned() else {
        return next.run(request).await;
    };
    if strangers.tokens.admit(&request) || strangers.tokens.grant(&request).is_some() {
        peer.trust();
        return next.run(request).await;
    }
    // A connection that is being closed must not take another's slot.
    let slot = if peer.is_evicted() { None } else { strangers.take_slot(peer, LIFETIME) };
    let Some(slot) = slot.map(Arc::new) else { return refusal(&request) };
    request.extensions_mut().insert(FromStranger);
    let mut response = next.run(request).await;
    if let Some(length @ 1..) = response.body().size_hint().exact() {
        response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
    }
    let hold = move |bytes| Bytes::from_owner(Unsent { bytes, _slot: slot.clone() });
    response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&hold))))
}

/// It has no body, so nothing of it waits for the client.
fn refusal(request: &Request) -> Response {
    let message = format!("The host takes only {SLOTS} calls with no token at once. Send the token, or make fewer.");
    let mut response = status(Reason::LimitReached.because(message)).into_http();
    if !is_plain_grpc(request) {
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    }
    response
}

#[cfg(test)]
mod tests {
    use agenthost_core::Limits;
    use tonic::transport::server::Connected;

    use super::*;
    use crate::access::NamedTokens;
    use crate::rpc::connections::Room;

    #[tokio::test]
    async fn a_call_that_lasts_loses_its_connection_unless_that_has_shown_the_token() {
        let strangers = Strangers::new(Tokens::new("token".into(), NamedTokens::new("".as_ref()), Default::default()));
        let room = Room::new(&Limits::default());
        let peers = [(); 3].map(|()| room.enter_as_stranger(tokio::io::empty()).connect_info());
        let [lasts, ends, is_trusted] = peers.clone().map(|peer| strangers.take_slot(peer, Duration::ZERO).unwrap());
        drop(ends);
        peers[2].trust();
        while !(lasts.timer.is_finished() && is_trusted.timer.is_finished()) {
            tokio::task::yield_now().await;
        }
        assert_eq!(peers.map(|peer| peer.is_evicted()), [true, false, false]);
    }
}
