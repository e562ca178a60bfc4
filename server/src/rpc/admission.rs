//! Refuses a call when its listener has too many connections, or too many calls in flight.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use http::{Request, Response};
use http_body_util::BodyExt;
use tonic::{Status, body::Body};
use tower::{Layer, Service};

use super::{access::HEALTH, connections::Caller};
use crate::{
    error::Result,
    limits::Limits,
    quota::{Quota, Share},
};

/// What keeps the map true, and what a person needs to look at a crowded host and end it. None waits for long.
const VITAL: [&str; 5] = [
    "/agenthost.v1.AgentService/ReportEvent",
    "/agenthost.v1.HostService/GetStatus",
    "/agenthost.v1.HostService/GetMetrics",
    "/agenthost.v1.HostService/Restart",
    "/agenthost.v1.HostService/Stop",
];

/// Counted apart, so that no kind can crowd out another. Health needs no token.
struct Quotas {
    ordinary: Quota,
    vital: Quota,
    health: Quota,
}

#[derive(Clone)]
pub struct Admission<S = ()> {
    quotas: Arc<Quotas>,
    inner: S,
}

/// For one connection. A client queues its calls beyond this, so it lies past the point where they are refused.
pub fn max_streams(limits: &Limits) -> u32 {
    u32::try_from(limits.calls.saturating_mul(4)).unwrap_or(u32::MAX).max(100)
}

impl Admission {
    pub fn new(limits: &Limits) -> Self {
        let quota = || Quota::new("Too many calls are in flight.", "calls", limits.calls);
        Self { quotas: Arc::new(Quotas { ordinary: quota(), vital: quota(), health: quota() }), inner: () }
    }
}

impl Quotas {
    fn admit(&self, request: &Request<Body>) -> Result<Share> {
        match request.uri().path() {
            path if VITAL.contains(&path) => self.vital.take(),
            path if path.starts_with(HEALTH) => self.health.take(),
            _ => {
                request.extensions().get::<Arc<Caller>>().map_or(Ok(()), |caller| caller.take_seat())?;
                self.ordinary.take()
            }
        }
    }
}

impl<S> Layer<S> for Admission {
    type Service = Admission<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Admission { quotas: self.quotas.clone(), inner }
    }
}

impl<S> Service<Request<Body>> for Admission<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let admitted = self.quotas.admit(&request).map(|share| (share, self.inner.call(request)));
        Box::pin(async move {
            let (share, response) = match admitted {
                Ok(admitted) => admitted,
                Err(refusal) => return Ok(Status::from(refusal).into_http()),
            };
            // A stream is in flight for as long as its body lives.
            let hold_share = move |error| {
                let _held = &share;
                error
            };
            Ok(response.await?.map(|body| Body::new(body.map_err(hold_share))))
        })
    }
}
