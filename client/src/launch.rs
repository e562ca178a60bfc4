//! `GetOrCreate`, with no field lost on an older host.

use tonic::{Code, Response, Status};

use crate::{
    Client, StatusExt, retry,
    status::host_too_old,
    v1::{FindTurnRequest, GetOrCreateRequest, GetOrCreateResponse},
};

impl Client {
    /// `GetOrCreate`, repeated while the host is away. It fails if the host would pass over a field in silence.
    pub async fn get_or_create(&self, request: GetOrCreateRequest) -> Result<GetOrCreateResponse, Status> {
        let GetOrCreateRequest { name, model, worktree, parent_terminal_id, close_after, .. } = &request;
        if close_after.is_some() || [name, model, worktree, parent_terminal_id].iter().any(|field| !field.is_empty()) {
            self.check_automation(&request.workspace_id).await?;
        }
        retry(|| async { self.agents().get_or_create(request.clone()).await }).await
    }

    /// Fails on a host that knows no names, models, worktrees or later prompts. FindTurn came with them.
    pub async fn check_automation(&self, workspace_id: &str) -> Result<(), Status> {
        let probe = FindTurnRequest { workspace_id: workspace_id.into(), request_id: "?".into(), text: String::new() };
        // A gateway checks the fields of each request against the host that it goes to.
        let is_gateways = |status: &Status| status.has_reason("HOST_UNREACHABLE") || status.has_reason("HOST_TOO_OLD");
        let ask = || async {
            let answer = self.agents().find_turn(probe.clone()).await;
            answer.or_else(
                |status| if is_gateways(&status) { Ok(Response::new(Default::default())) } else { Err(status) },
            )
        };
        match retry(ask).await {
            Err(status) if status.code() == Code::Unimplemented => Err(host_too_old("these options")),
            Err(status) if status.is_disconnect() => Err(status),
            _ => Ok(()),
        }
    }
}
