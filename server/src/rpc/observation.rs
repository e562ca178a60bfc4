//! A span and the metrics of each call. Of the request they see only its method.

use std::{
    collections::HashSet,
    sync::LazyLock,
    task::{Context, Poll},
    time::Instant,
};

use futures_util::future::BoxFuture;
use http::{Request, Response};
use prost::Message;
use prost_types::FileDescriptorSet;
use tonic::{Code, Status, body::Body};
use tower::{Layer, Service};
use tracing::Instrument;

use crate::metrics::METRICS;

/// By number.
const CODES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

static PATHS: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let sets = [agenthost_proto::FILE_DESCRIPTOR_SET, tonic_health::pb::FILE_DESCRIPTOR_SET];
    let mut paths = HashSet::new();
    for file in sets.into_iter().flat_map(|set| FileDescriptorSet::decode(set).unwrap_or_default().file) {
        for service in &file.service {
            let (package, name) = (file.package(), service.name());
            paths.extend(service.method.iter().map(|method| format!("/{package}.{name}/{}", method.name())));
        }
    }
    paths
});

/// Such as `AgentService/FindActive`. A path that a caller made up must not become a label.
fn method(path: &str) -> &'static str {
    PATHS.get(path).and_then(|path| path.rsplit('.').next()).unwrap_or("other")
}

#[derive(Clone)]
pub struct Observation<S = ()>(S);

impl Observation {
    pub fn new() -> Self {
        LazyLock::force(&PATHS);
        Self(())
    }
}

/// Counts on drop, so that a call whose caller hangs up counts too.
struct Call {
    method: &'static str,
    started: Instant,
    code: Code,
}

impl Drop for Call {
    fn drop(&mut self) {
        let (code, took) = (CODES[self.code as usize], self.started.elapsed());
        METRICS.call(self.method, code, took);
        tracing::debug!(code, micros = took.as_micros() as u64, "answered");
    }
}

impl<S> Layer<S> for Observation {
    type Service = Observation<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Observation(inner)
    }
}

impl<S> Service<Request<Body>> for Observation<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let call = Call { method: method(request.uri().path()), started: Instant::now(), code: Code::Cancelled };
        let span = tracing::debug_span!("rpc", method = call.method);
        let response = self.0.call(request);
        let observed = async move {
            let mut call = call;
            let response = response.await?;
            let status = response.headers().get(Status::GRPC_STATUS);
            call.code = status.map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()));
            drop(call);
            Ok(response)
        };
        Box::pin(observed.instrument(span))
    }
}
