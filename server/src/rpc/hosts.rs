//! HostService.

use std::path::PathBuf;

use agenthost_proto::v1::{self as pb, host_service_server::HostService};
use tonic::{Request, Response};

use super::{
    Api, Reply,
    agents::to_the_end,
    convert::{non_empty, text_of},
    web::CODE_LIFETIME,
};
use crate::error::Error;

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
                ui_sessions: counts.ui_sessions as u32,
                processes: counts.processes as u32,
                unrouted_events: counts.unrouted_events,
            }),
            limits: host.limits.by_key(),
            degraded: text_of(&host.checkpoint.fault.borrow().as_ref().map(|fault| {
                format!("The checkpoint cannot be written ({fault}), so a crash would lose recent changes. Free some disk space.")
            })),
        }))
    }

    async fn get_metrics(&self, _: Request<pb::GetMetricsRequest>) -> Reply<pb::GetMetricsResponse> {
        Ok(Response::new(pb::GetMetricsResponse { text: self.host.metrics() }))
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

    async fn restart(&self, request: Request<pb::RestartRequest>) -> Reply<pb::RestartResponse> {
        let binary = non_empty(request.into_inner().binary).map(PathBuf::from);
        if binary.as_ref().is_some_and(|path| !path.is_absolute()) {
            return Err(Error::invalid("`binary` is no absolute path. Pass one, or leave it out.").into());
        }
        let host = self.host.clone();
        to_the_end(async move { host.restart(binary).await }).await?;
        Ok(Response::new(pb::RestartResponse {}))
    }

    async fn open_dashboard(&self, request: Request<pb::OpenDashboardRequest>) -> Reply<pb::OpenDashboardResponse> {
        let port = u16::try_from(request.get_ref().port)
            .map_err(|_| Error::invalid("`port` is too large. Give one up to 65535, or none."))?;
        let dashboard = self.dashboard.clone();
        let link = tokio::task::spawn_blocking(move || dashboard.open(port)).await.map_err(|_| Error::stopping())??;
        Ok(Response::new(pb::OpenDashboardResponse {
            url: link.url,
            valid_for: CODE_LIFETIME.try_into().ok(),
            redirect_file: link.redirect_file.to_string_lossy().into(),
        }))
    }
}
