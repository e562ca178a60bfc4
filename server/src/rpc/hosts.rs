//! HostService.

use agenthost_proto::v1::{self as pb, host_service_server::HostService};
use tonic::{Request, Response};

use super::{Api, Reply, agents::to_the_end, convert::text_of};

#[tonic::async_trait]
impl HostService for Api {
    async fn get_status(&self, _: Request<pb::GetStatusRequest>) -> Reply<pb::GetStatusResponse> {
        let (host, counts) = (&self.host, self.host.counts());
        Ok(Response::new(pb::GetStatusResponse {
            version: env!("CARGO_PKG_VERSION").into(),
            uptime: host.started.elapsed().try_into().ok(),
            pid: std::process::id() as i32,
            socket: host.paths.socket.to_string_lossy().into(),
            state_dir: host.paths.state_dir.to_string_lossy().into(),
            listen: text_of(&self.listen),
            counts: Some(pb::Counts {
                workspaces: counts.workspaces as u32,
                terminals: counts.terminals as u32,
                bindings: counts.bindings as u32,
                launches: counts.launches as u32,
                watchers: counts.watchers as u32,
            }),
            limits: host.limits.by_key(),
        }))
    }

    async fn stop(&self, _: Request<pb::StopRequest>) -> Reply<pb::StopResponse> {
        let host = self.host.clone();
        to_the_end(async move {
            host.stop().await;
            Ok(())
        })
        .await?;
        Ok(Response::new(pb::StopResponse {}))
    }
}
