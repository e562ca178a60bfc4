//! HostService.

use std::path::PathBuf;

use agenthost_core::non_empty;
use agenthost_proto::RELAY_HEADER;
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::host_service_server::HostService;
use agenthost_sys::slow;
use tonic::metadata::MetadataValue;
use tonic::{Request, Response};

use super::convert::{invalid, text_of};
use super::web::CODE_LIFETIME;
use super::{Api, Reply, to_the_end};
use crate::error::status;
use crate::health;

#[tonic::async_trait]
impl HostService for Api {
    async fn get_status(&self, _: Request<pb::GetStatusRequest>) -> Reply<pb::GetStatusResponse> {
        let (host, (counts, watchers)) = (&self.host, self.host.counts());
        let mut response = Response::new(pb::GetStatusResponse {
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
                watchers: watchers as u32,
                ui_sessions: counts.ui_sessions as u32,
                processes: counts.processes as u32,
                unrouted_events: counts.unrouted_events,
            }),
            limits: host.limits.by_key(),
            degraded: health::degraded(),
        });
        response.metadata_mut().insert(RELAY_HEADER, MetadataValue::from_static("known"));
        Ok(response)
    }

    async fn get_metrics(&self, _: Request<pb::GetMetricsRequest>) -> Reply<pb::GetMetricsResponse> {
        Ok(Response::new(pb::GetMetricsResponse { text: self.host.metrics() }))
    }

    async fn stop(&self, _: Request<pb::StopRequest>) -> Reply<pb::StopResponse> {
        let host = self.host.clone();
        to_the_end(async move { host.stop().await }).await?;
        Ok(Response::new(pb::StopResponse {}))
    }

    async fn restart(&self, call: Request<pb::RestartRequest>) -> Reply<pb::RestartResponse> {
        let binary = non_empty(call.into_inner().binary).map(PathBuf::from);
        if binary.as_ref().is_some_and(|path| !path.is_absolute()) {
            return Err(invalid("`binary` is no absolute path. Pass one, or leave it out."));
        }
        let host = self.host.clone();
        to_the_end(async move { host.restart(binary).await }).await?.map_err(status)?;
        Ok(Response::new(pb::RestartResponse {}))
    }

    async fn open_dashboard(&self, call: Request<pb::OpenDashboardRequest>) -> Reply<pb::OpenDashboardResponse> {
        let port = u16::try_from(call.get_ref().port)
            .map_err(|_| invalid("`port` is too large. Give one up to 65535, or none."))?;
        let dashboard = self.dashboard.clone();
        let (url, file) = slow::blocking(move || dashboard.open(port)).await.map_err(status)?;
        let (valid_for, redirect_file) = (CODE_LIFETIME.try_into().ok(), file.to_string_lossy().into());
        Ok(Response::new(pb::OpenDashboardResponse { url, valid_for, redirect_file }))
    }
}
