use std::{io, sync::Arc};

use agenthost_client::{
    paths::{self, Paths},
    v1::{GetStatusResponse, OpenDashboardRequest, OpenDashboardResponse, RestartRequest},
};
use agenthost_gateway::{Config, Gateway, Gauge, Program};
use agenthost_server::front::{self, Backend, Front};
use anyhow::Result;
use tonic::{Status, body::Body, codegen::http};

use crate::{
    common::{Exit, Globals, etcd::Etcd, output},
    serve,
};

/// Serve the same API over several hosts: those of the config's [hosts.NAME], or of a pool in etcd
#[derive(clap::Args)]
#[command(mut_arg("keep_on_sigterm", |arg| arg.hide(true)))]
pub struct Args {
    #[command(flatten)]
    serving: serve::Args,
    #[command(flatten)]
    etcd: Etcd,
}

pub fn run(Args { serving, etcd }: Args, globals: &Globals) -> Result<Exit> {
    let only_checks = serving.start_log(globals)?;
    let options = serving.options(globals, own_paths(globals)?)?;
    let config = Config::load(&front::config_file(&options), etcd.options())?;
    if only_checks {
        front::check(&options)?;
        output::print(agenthost_server::CHECK_PASSED)?;
    } else {
        front::serve(options, Box::new(|front| Box::pin(start(config, front))))?;
    }
    Ok(Exit::OK)
}

async fn start(config: Config, front: Arc<Front>) -> Arc<dyn Backend> {
    let finished = front.finished.clone();
    Arc::new(Joint(Gateway::start(config, Arc::new(Joint(front)), finished).await))
}

/// By default it has a folder beside the host's files, so that one machine can run both.
fn own_paths(globals: &Globals) -> io::Result<Paths> {
    let (named, default) = (globals.paths()?, paths::default_state_dir());
    match default.ok().filter(|default| named.socket == paths::default_socket(default) && named.state_dir == *default) {
        Some(default) => {
            let state_dir = default.join("gateway");
            Ok(Paths { socket: paths::default_socket(&state_dir), state_dir })
        }
        None => Ok(named),
    }
}

/// Joins the gateway to the server's listeners. Neither crate knows the other.
struct Joint<T>(T);

#[tonic::async_trait]
impl Backend for Joint<Gateway> {
    async fn call(&self, request: http::Request<Body>) -> http::Response<Body> {
        self.0.serve(request).await
    }

    fn metrics(&self) -> String {
        self.0.metrics()
    }

    async fn ready(&self) {
        self.0.ready().await;
    }
}

#[tonic::async_trait]
impl Program for Joint<Arc<Front>> {
    fn status(&self) -> GetStatusResponse {
        self.0.status()
    }

    fn metrics(&self, gauges: &[Gauge]) -> String {
        self.0.metrics(gauges)
    }

    async fn open_dashboard(&self, request: OpenDashboardRequest) -> Result<OpenDashboardResponse, Status> {
        self.0.open_dashboard(request).await
    }

    async fn close_dashboard(&self) -> Result<(), Status> {
        self.0.close_dashboard().await
    }

    async fn restart(&self, request: RestartRequest) -> Result<(), Status> {
        self.0.restart(request).await
    }

    fn stop(&self) {
        self.0.finished.cancel();
    }
}
