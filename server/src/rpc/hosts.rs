//! HostService.

use std::path::PathBuf;
use std::sync::Arc;

use agenthost_core::{Reason, non_empty, quoted};
use agenthost_proto::RELAY_HEADER;
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::host_service_server::HostService;
use agenthost_sys::slow;
use tonic::metadata::MetadataValue;
use tonic::{Request, Response, Status};

use super::convert::{invalid, text_of};
use super::web::CODE_LIFETIME;
use super::{Api, Dashboard, Reply, to_the_end};
use crate::error::status;
use crate::{health, typed_folder};

impl Api {
    /// For a request's `host`.
    pub(super) fn check_is_named(&self, name: &str) -> Result<(), Status> {
        let own = &self.host.identity.name;
        if name.is_empty() || name == own {
            return Ok(());
        }
        let fault = format!("`host` is {}, but this is {own}, and no gateway. Leave it out.", quoted(name));
        Err(status(Reason::UnknownHost.because(fault)))
    }
}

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
            host_id: host.identity.id.clone(),
            gateway: false,
        });
        response.metadata_mut().insert(RELAY_HEADER, MetadataValue::from_static("known"));
        Ok(response)
    }

    async fn list_hosts(&self, call: Request<pb::ListHostsRequest>) -> Reply<pb::ListHostsResponse> {
        let status = self.get_status(call.map(|_| pb::GetStatusRequest {})).await?.into_inner();
        let room = self.host.limits.terminals.saturating_sub(status.counts.unwrap_or_default().terminals as usize);
        let own = pb::HostInfo {
            name: self.host.identity.name.clone(),
            host_id: status.host_id,
            version: status.version,
            detail: status.degraded,
            counts: status.counts,
            room: room.try_into().unwrap_or(u32::MAX),
            ..Default::default()
        };
        Ok(Response::new(pb::ListHostsResponse { hosts: vec![own] }))
    }

    async fn release(&self, _: Request<pb::ReleaseRequest>) -> Reply<pb::ReleaseResponse> {
        Err(status(Reason::HostInReach.because("This is a host, which waits for no other. Call a gateway.")))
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

    async fn resolve_folder(&self, call: Request<pb::ResolveFolderRequest>) -> Reply<pb::ResolveFolderResponse> {
        let found = typed_folder::resolve(&call.get_ref().path, &self.host.environment.home()).await;
        found.map(Response::new).map_err(status)
    }

    async fn close_dashboard(&self, _: Request<pb::CloseDashboardRequest>) -> Reply<pb::CloseDashboardResponse> {
        let (host, dashboard) = (self.host.clone(), self.dashboard.clone());
        // Only a restart ends the streams that signed-in browsers have open.
        to_the_end(async move { dashboard.close(host.restart(None)).await }).await?.map_err(status)?;
        Ok(Response::new(pb::CloseDashboardResponse {}))
    }

    async fn open_dashboard(&self, call: Request<pb::OpenDashboardRequest>) -> Reply<pb::OpenDashboardResponse> {
        open_dashboard(self.dashboard.clone(), call.into_inner()).await.map(Response::new)
    }
}

pub async fn open_dashboard(
    dashboard: Arc<Dashboard>,
    request: pb::OpenDashboardRequest,
) -> Result<pb::OpenDashboardResponse, Status> {
    let port =
        u16::try_from(request.port).map_err(|_| invalid("`port` is too large. Give one up to 65535, or none."))?;
    let (url, file) = slow::blocking(move || dashboard.open(port)).await.map_err(status)?;
    let (valid_for, redirect_file) = (CODE_LIFETIME.try_into().ok(), file.to_string_lossy().into());
    Ok(pb::OpenDashboardResponse { url, valid_for, redirect_file })
}
