//! Refuses a call when its listener has too many connections, too many calls in flight, or the call is too large.

use std::sync::Arc;

use agenthost_core::{Error, Limits, Result};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http_body_util::BodyExt;
use tonic::Code;

use super::access::HEALTH;
use super::connections::Peer;
use super::observation::code_of;
use super::strangers::FromStranger;
use crate::error::status;
use crate::quota::{Quota, Share};

/// What keeps the map true, and what a person needs to look at a crowded host and end it. None waits for long.
pub const VITAL: [&str; 6] = [
    "/agenthost.v1.AgentService/ReportEvent",
    "/agenthost.v1.HostService/GetStatus",
    "/agenthost.v1.HostService/GetMetrics",
    "/agenthost.v1.HostService/Restart",
    "/agenthost.v1.HostService/Stop",
    "/agenthost.v1.TokenService/RevokeToken",
];

/// Counted apart, so that no kind can crowd out another.
pub struct Admission {
    ordinary: Quota,
    vital: Quota,
    health: Quota,
    message_bytes: usize,
}

/// For one connection. A client queues its calls beyond this, so it lies past the point where they are refused.
pub fn max_streams(limits: &Limits) -> u32 {
    u32::try_from(limits.calls.saturating_mul(4)).unwrap_or(u32::MAX).max(100)
}

impl Admission {
    pub fn new(limits: &Limits) -> Arc<Self> {
        let quota = || Quota::new("Too many calls are in flight.", "calls", limits.calls);
        Arc::new(Self { ordinary: quota(), vital: quota(), health: quota(), message_bytes: limits.message_bytes })
    }

    fn take_share(&self, request: &Request) -> Result<Share> {
        match request.uri().path() {
            path if VITAL.contains(&path) => self.vital.take(),
            path if path.starts_with(HEALTH) => self.health.take(),
            _ => {
                request.extensions().get::<Arc<Peer>>().map_or(Ok(()), |peer| peer.take_seat())?;
                self.ordinary.take()
            }
        }
    }
}

pub async fn admit(State(admission): State<Arc<Admission>>, request: Request, next: Next) -> Response {
    if request.extensions().get::<FromStranger>().is_some() {
        return next.run(request).await;
    }
    let (share, response) = match admission.take_share(&request) {
        Ok(share) => (share, next.run(request).await),
        Err(refusal) => return status(refusal).into_http(),
    };
    // tonic refuses an oversized message as OUT_OF_RANGE, which the host itself never uses.
    if code_of(&response) == Code::OutOfRange {
        return status(Error::limit("The request is too large.", "message_bytes", admission.message_bytes)).into_http();
    }
    // A stream is in flight for as long as its body lives.
    let hold_share = move |error| {
        let _held = &share;
        error
    };
    response.map(|body| Body::new(body.map_err(hold_share)))
}
