//! Serves agenthost's API over several hosts. It is a client of that API, and each host stays the only truth about
//! its agents.
//!
//! | Module | Job |
//! |---|---|
//! | `routes` | What becomes of each RPC. A new RPC needs a line there. |
//! | `call`, `wire` | One call, as bytes, from the caller to a host and back |
//! | `placement` | Which host a launch goes to |
//! | `bindings`, `lists`, `outputs`, `ui_sessions`, `hosts` | The calls whose answer is made of several hosts' |
//! | `pool` | The hosts, and which of them a workspace or an id belongs to |
//! | `follow`, `member` | Staying in touch with one host, and what is known of it |
//! | `board` | The merged bindings and their watchers |
//! | `registry`, `upkeep`, `etcd` | Which host has claimed a workspace: in memory, or shared through etcd |
//! | `join` | A host's lease in a pool |

mod bindings;
mod board;
mod call;
mod config;
mod error;
#[cfg_attr(not(feature = "etcd"), path = "no_etcd.rs")]
mod etcd;
mod follow;
mod hosts;
mod join;
mod lists;
mod member;
mod outputs;
mod placement;
mod pool;
mod registry;
mod routes;
mod ui_sessions;
mod upkeep;
mod wire;

use std::sync::Arc;

use agenthost_proto::v1 as pb;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;

pub use self::config::{Config, EtcdOptions, SetupError};
pub use self::join::Membership;
use self::pool::Pool;

/// A gauge's name, its help and its value.
pub type Gauge = (&'static str, &'static str, usize);

/// The program that a gateway runs in. It owns the listeners, and answers for the process itself.
#[tonic::async_trait]
pub trait Program: Send + Sync {
    /// Without counts.
    fn status(&self) -> pb::GetStatusResponse;
    fn metrics(&self, gauges: &[Gauge]) -> String;
    async fn open_dashboard(&self, request: pb::OpenDashboardRequest) -> Result<pb::OpenDashboardResponse, Status>;
    async fn close_dashboard(&self) -> Result<(), Status>;
    async fn restart(&self, request: pb::RestartRequest) -> Result<(), Status>;
    fn stop(&self);
}

/// Clones are the same gateway.
#[derive(Clone)]
pub struct Gateway {
    pool: Arc<Pool>,
    program: Arc<dyn Program>,
    message_bytes: usize,
}

impl Gateway {
    /// Begins to follow the hosts, until `finished`. It returns once each has answered or failed, or is slow to.
    pub fn start(config: Config, program: Arc<dyn Program>, finished: CancellationToken) -> BoxFuture<'static, Self> {
        let message_bytes = program.status().limits.get("message_bytes").map_or(usize::MAX, |bytes| *bytes as usize);
        Box::pin(async move { Self { pool: Pool::start(config, finished).await, program, message_bytes } })
    }

    /// Answers one gRPC call of the package `agenthost.v1`.
    ///
    /// The future is boxed so that its code is compiled in this crate, which is optimised.
    pub fn serve(&self, request: http::Request<Body>) -> BoxFuture<'static, http::Response<Body>> {
        Box::pin(self.clone().answer(request))
    }

    async fn answer(self, request: http::Request<Body>) -> http::Response<Body> {
        let (path, limit) = (request.uri().path_and_query().cloned(), self.message_bytes);
        match path.and_then(|path| Some((routes::find(path.path())?, path))) {
            // Its caller may be streaming, so the request is not waited for.
            Some((routes::Route::HostOnly, _)) => routes::host_only().into_http(),
            Some((route, path)) => wire::serve(request, limit, move |body| route.take(self, path, body)).await,
            None => Status::unimplemented("The gateway has no such call. It may be older than its client.").into_http(),
        }
    }

    /// Why the gateway cannot do all of its work. Empty when it can. A host that is out of reach is no such reason.
    fn degraded(&self) -> String {
        self.pool.registry.fault().map(|fault| fault.message().to_owned()).unwrap_or_default()
    }

    /// Returns once it knows which hosts there are.
    pub async fn ready(&self) {
        self.pool.until(|pool| pool.check_ready().is_ok()).await;
    }

    pub fn metrics(&self) -> String {
        self.program.metrics(&hosts::gauges(&self.pool))
    }
}
