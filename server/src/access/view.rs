//! What one token may see: which ids are its workspace's, and what a response must not tell it.
//!
//! Another workspace's id gets the very answer that an unknown one gets. A token with no workspace passes every check.

use std::sync::Arc;

use agenthost_core::{Reason, TerminalId, TurnId, WorkspaceId, quoted};
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::agent_service_client::AgentServiceClient;
use agenthost_proto::v1::host_service_client::HostServiceClient;
use agenthost_proto::v1::process_service_client::ProcessServiceClient;
use agenthost_proto::v1::terminal_service_client::TerminalServiceClient;
use agenthost_proto::v1::watch_workspace_response::Change;
use axum::Router;
use axum::response::Response;
use prost::Message;
use tonic::{Code, Status};

use super::{Grant, Scope, denied, frames};
use crate::error::status;

type Result<T> = std::result::Result<T, Status>;

#[derive(Clone)]
pub struct View {
    pub grant: Arc<Grant>,
    /// The services with no rules before them.
    pub api: Router,
}

pub fn no_terminal(id: &str) -> Status {
    let message = format!("No open terminal has the id {}. ListTerminals shows those that are.", quoted(id));
    status(Reason::TerminalNotFound.because(message))
}

impl View {
    pub fn workspace(&self) -> Option<&str> {
        self.grant.workspace.as_deref()
    }

    pub fn agents(&self) -> AgentServiceClient<Router> {
        AgentServiceClient::new(self.api.clone()).max_decoding_message_size(usize::MAX)
    }

    pub fn terminals(&self) -> TerminalServiceClient<Router> {
        TerminalServiceClient::new(self.api.clone()).max_decoding_message_size(usize::MAX)
    }

    /// Takes each field's name, and whether it is set.
    pub fn admin_only(&self, fields: &[(&str, bool)]) -> Result<()> {
        match fields.iter().find(|(_, is_set)| *is_set && self.grant.scope < Scope::Admin) {
            Some((field, _)) => Err(denied(&self.grant, format!("`{field}` takes the scope admin. Leave it out."))),
            None => Ok(()),
        }
    }

    /// For a field in which unset means every workspace.
    pub fn narrow(&self, filter: &mut String) -> Result<()> {
        match self.workspace() {
            Some(own) if filter.is_empty() => *filter = own.into(),
            Some(own) if own != filter => return Err(denied(&self.grant, "It reaches no other. Name that one.")),
            _ => {}
        }
        Ok(())
    }

    pub async fn workspace_id(&self, id: &str) -> Result<()> {
        self.narrow(&mut WorkspaceId::new(id).map_err(status)?.to_string())
    }

    pub async fn terminal_id(&self, id: &str) -> Result<()> {
        if self.has_terminal(id).await? { Ok(()) } else { Err(no_terminal(id)) }
    }

    pub async fn has_terminal(&self, id: &str) -> Result<bool> {
        let Some(workspace_id) = self.workspace().map(str::to_owned) else { return Ok(true) };
        let is_host_made = TerminalId::new(id).map_err(status)?.is_host_made();
        if self.open_terminals(&workspace_id).await?.iter().any(|terminal| terminal.terminal_id == id) {
            // Two hosts can use one id for external terminals, and a gateway calls the one in which an agent is live.
            let is_bound =
                async || Ok::<_, Status>(self.bindings(&workspace_id).await?.iter().any(|it| it.terminal_id == id));
            return Ok(is_host_made || is_bound().await? || !self.is_gateway().await?);
        }
        // A closed terminal is known by its turns. An external one's id may be another workspace's by now.
        let turns = pb::ListTurnsRequest { workspace_id, terminal_id: id.into(), ..Default::default() };
        Ok(is_host_made && self.has_turn(turns).await)
    }

    async fn is_gateway(&self) -> Result<bool> {
        Ok(HostServiceClient::new(self.api.clone()).get_status(pb::GetStatusRequest {}).await?.get_ref().gateway)
    }

    pub async fn turn_id(&self, id: &str) -> Result<()> {
        let Some(own) = self.workspace() else { return Ok(()) };
        TurnId::new(id).map_err(status)?;
        let request = pb::WaitForTurnRequest { turn_id: id.into(), timeout: Some(Default::default()) };
        let turn = if_found(self.agents().wait_for_turn(request).await)?.and_then(|found| found.turn);
        let unknown = || format!("No turn has the id {}. Use one from Prompt or ListTurns.", quoted(id));
        turn.filter(|turn| turn.workspace_id == own)
            .map(drop)
            .ok_or_else(|| status(Reason::TurnNotFound.because(unknown())))
    }

    pub async fn process_id(&self, id: &str) -> Result<()> {
        let Some(own) = self.workspace() else { return Ok(()) };
        let request = pb::ReadProcessOutputRequest { process_id: id.into(), offset: 0 };
        let read = ProcessServiceClient::new(self.api.clone()).read_process_output(request).await;
        let process = if_found(read)?.and_then(|found| found.process).filter(|process| process.workspace_id == own);
        let unknown = || format!("No process has the id {}. ListProcesses shows those that are kept.", quoted(id));
        process.map(drop).ok_or_else(|| status(Reason::ProcessNotFound.because(unknown())))
    }

    pub async fn has_conversation(&self, id: &str) -> Result<bool> {
        let Some(own) = self.workspace() else { return Ok(true) };
        let turns =
            pb::ListTurnsRequest { workspace_id: own.into(), agent_session_id: id.into(), ..Default::default() };
        Ok(self.bindings(own).await?.iter().any(|live| live.agent_session_id == id)
            || self.resumable(own).await?.iter().any(|ended| ended.agent_session_id == id)
            || self.has_turn(turns).await)
    }

    pub async fn has_past(&self, workspace: &str) -> Result<bool> {
        let turns = pb::ListTurnsRequest { workspace_id: workspace.into(), ..Default::default() };
        Ok(!self.resumable(workspace).await?.is_empty() || self.has_turn(turns).await)
    }

    pub async fn summary(&self, workspace: &str) -> Result<pb::Workspace> {
        let (terminals, bindings) = (self.open_terminals(workspace).await?, self.bindings(workspace).await?);
        let (terminals, bindings) = (terminals.len() as u32, bindings.len() as u32);
        Ok(pb::Workspace { workspace_id: workspace.into(), terminals, bindings })
    }

    async fn open_terminals(&self, workspace: &str) -> Result<Vec<pb::Terminal>> {
        let request = pb::ListTerminalsRequest { workspace_id: workspace.into() };
        Ok(self.terminals().list_terminals(request).await?.into_inner().terminals)
    }

    async fn bindings(&self, workspace: &str) -> Result<Vec<pb::Binding>> {
        let request = pb::ListByWorkspaceRequest { workspace_id: workspace.into(), ..Default::default() };
        Ok(self.agents().list_by_workspace(request).await?.into_inner().bindings)
    }

    async fn resumable(&self, workspace: &str) -> Result<Vec<pb::ResumableSession>> {
        let request = pb::ListResumableRequest { workspace_id: workspace.into() };
        Ok(self.agents().list_resumable(request).await?.into_inner().sessions)
    }

    /// A history that cannot be read vouches for nothing.
    async fn has_turn(&self, filter: pb::ListTurnsRequest) -> bool {
        let page = self.agents().list_turns(pb::ListTurnsRequest { page_size: 1, ..filter }).await;
        page.is_ok_and(|page| !page.get_ref().turns.is_empty())
    }

    /// Seals the cursor, which counts the whole host's changes, and hides a parent that is in another workspace.
    pub fn clean<T: Telling>(&self, response: Response) -> Response {
        if self.workspace().is_none() {
            return response;
        }
        let view = self.clone();
        frames::edit(response, move |mut message: T| {
            let view = view.clone();
            async move {
                let (bindings, cursor) = message.parts();
                if let Some(cursor) = cursor {
                    *cursor = view.grant.seal(cursor);
                }
                for pb::Binding { parent_terminal_id: parent, .. } in bindings {
                    if !parent.is_empty() && !view.has_terminal(parent).await.unwrap_or(false) {
                        parent.clear();
                    }
                }
                vec![message]
            }
        })
    }
}

fn if_found<T>(outcome: Result<tonic::Response<T>>) -> Result<Option<T>> {
    match outcome {
        Err(status) if status.code() == Code::NotFound => Ok(None),
        outcome => Ok(Some(outcome?.into_inner())),
    }
}

/// A response of one workspace that may still tell of others.
pub trait Telling: Message + Default + 'static {
    /// Its bindings and its cursor.
    fn parts(&mut self) -> (&mut [pb::Binding], Option<&mut String>);
}

macro_rules! with_one_binding {
    ($($response:ident),*) => {$(
        impl Telling for pb::$response {
            fn parts(&mut self) -> (&mut [pb::Binding], Option<&mut String>) {
                (self.binding.as_mut_slice(), None)
            }
        }
    )*};
}

with_one_binding!(FindActiveResponse, GetOrCreateResponse, WaitForStateResponse, ExplainResponse);

impl Telling for pb::ListByWorkspaceResponse {
    fn parts(&mut self) -> (&mut [pb::Binding], Option<&mut String>) {
        (&mut self.bindings, Some(&mut self.cursor))
    }
}

impl Telling for pb::ListProcessesResponse {
    fn parts(&mut self) -> (&mut [pb::Binding], Option<&mut String>) {
        (&mut [], Some(&mut self.next_page_token))
    }
}

impl Telling for pb::WatchWorkspaceResponse {
    fn parts(&mut self) -> (&mut [pb::Binding], Option<&mut String>) {
        let bindings = match &mut self.change {
            Some(Change::Snapshot(snapshot)) => &mut snapshot.bindings[..],
            Some(Change::Upserted(binding)) => std::slice::from_mut(binding),
            Some(Change::Removed(removed)) => removed.binding.as_mut_slice(),
            Some(Change::Heartbeat(_) | Change::Synced(_)) | None => &mut [],
        };
        (bindings, Some(&mut self.cursor))
    }
}
