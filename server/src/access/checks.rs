//! The rules that take more than one id.
//!
//! A request that can start something is taken apart field by field, so a new field does not compile until it has a rule.

use std::future::ready;
use std::path::{Component, Path};

use agenthost_core::Error;
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::stream_outputs_response::Event;
use agenthost_proto::v1::{watch_all_workspaces_response as all, watch_workspace_response as one};
use axum::response::Response;
use tonic::{Code, Status};

use super::call::Call;
use super::view::{View, no_terminal};
use super::{Scope, denied, frames};
use crate::error::status;

type Answer = Result<Response, Status>;

/// It has the form of the host's own ids, so no external terminal can take it.
const NO_TERMINAL: &str = "aht-0000000000000000";

pub async fn get_or_create(call: Call) -> Answer {
    let (view, mut request) = (call.view.clone(), call.request::<pb::GetOrCreateRequest>()?);
    let pb::GetOrCreateRequest {
        workspace_id,
        initial_command,
        env,
        keep_shell,
        trust_workspace,
        cwd,
        resume_session_id,
        parent_terminal_id,
        owner_ui_session_id,
        origin_ui_session_id,
        // These choose among what the catalog and the config offer.
        acp: _,
        agent_id: _,
        definition_id: _,
        model: _,
        host: _,
        // A policy approves nothing that the token could not approve by Respond.
        policy: _,
        // These stay inside the workspace.
        reuse_key: _,
        include_external: _,
        name: _,
        worktree: _,
        timeout: _,
        idle_timeout: _,
        hibernate_after: _,
        close_after: _,
    } = &mut request;
    view.workspace_id(workspace_id).await?;
    view.admin_only(&[
        ("initial_command", !initial_command.is_empty()),
        ("env", !env.is_empty()),
        ("keep_shell", *keep_shell),
        // A trusted folder's own settings run commands.
        ("trust_workspace", *trust_workspace),
    ])?;
    no_ui_session(&view, owner_ui_session_id, origin_ui_session_id)?;
    own_folder(&view, cwd)?;
    if !resume_session_id.is_empty() && !view.has_conversation(resume_session_id).await? {
        return Err(denied(&view.grant, "It resumes only that workspace's conversations. ListResumable shows them."));
    }
    if !parent_terminal_id.is_empty() {
        view.terminal_id(parent_terminal_id).await?;
    }
    Ok(view.clean::<pb::GetOrCreateResponse>(call.forward(request).await))
}

pub async fn prompt(call: Call) -> Answer {
    let request: pb::PromptRequest = call.request()?;
    let pb::PromptRequest {
        terminal_id,
        as_command,
        text: _,
        request_id: _,
        wait: _,
        timeout: _,
        queue_timeout: _,
        refuse_if_busy: _,
        agent_session_id: _,
        policy: _,
        not_before: _,
        retry_on_limit: _,
    } = &request;
    // Most agents run what follows a "!" in a shell, without asking.
    call.view.admin_only(&[("as_command", *as_command)])?;
    call.view.terminal_id(terminal_id).await?;
    Ok(call.forward(request).await)
}

pub async fn create_terminal(call: Call) -> Answer {
    let mut request: pb::CreateTerminalRequest = call.request()?;
    let pb::CreateTerminalRequest {
        workspace_id,
        cwd,
        owner_ui_session_id,
        origin_ui_session_id,
        command: _,
        env: _,
        cols: _,
        rows: _,
    } = &mut request;
    call.view.workspace_id(workspace_id).await?;
    no_ui_session(&call.view, owner_ui_session_id, origin_ui_session_id)?;
    own_folder(&call.view, cwd)?;
    Ok(call.forward(request).await)
}

pub async fn start_process(call: Call) -> Answer {
    let mut request: pb::StartProcessRequest = call.request()?;
    let pb::StartProcessRequest {
        workspace_id,
        cwd,
        wake_terminal_id,
        origin_ui_session_id,
        session_key,
        command: _,
        env: _,
        notify_on_complete: _,
        watch_patterns: _,
        request_id: _,
    } = &mut request;
    call.view.narrow(workspace_id)?;
    own_folder(&call.view, cwd)?;
    origin_ui_session_id.clear();
    session_key.clear();
    if !wake_terminal_id.is_empty() {
        call.view.terminal_id(wake_terminal_id).await?;
    }
    Ok(call.forward(request).await)
}

/// Any UI session is somebody else's. A return address is only dropped, since an unknown one is no error either.
fn no_ui_session(view: &View, owner: &str, origin: &mut String) -> Result<(), Status> {
    origin.clear();
    if owner.is_empty() { Ok(()) } else { Err(denied(&view.grant, "It has no UI session. Leave the owner out.")) }
}

/// A token with no workspace can name any folder as its workspace anyway.
fn own_folder(view: &View, cwd: &str) -> Result<(), Status> {
    let Some(workspace) = view.workspace().filter(|_| !cwd.is_empty()) else { return Ok(()) };
    let goes_down = |rest: &Path| rest.components().all(|part| matches!(part, Component::Normal(_)));
    if workspace.starts_with('/') && Path::new(cwd).strip_prefix(workspace).is_ok_and(goes_down) {
        return Ok(());
    }
    Err(denied(&view.grant, "`cwd` must be inside the folder that is the workspace's id. Leave it out."))
}

pub async fn interrupt(call: Call) -> Answer {
    let request: pb::InterruptRequest = call.request()?;
    call.view.terminal_id(&request.terminal_id).await?;
    // With no agent there, it would be a Ctrl-C in a person's shell.
    needs_agent(&call.view, &request.terminal_id, |_| true, "It interrupts only agents.").await?;
    Ok(call.forward(request).await)
}

pub async fn dispose_terminal(call: Call) -> Answer {
    let (view, mut request) = (&call.view, call.request::<pb::DisposeTerminalRequest>()?);
    if !view.has_terminal(&request.terminal_id).await? {
        request.terminal_id = NO_TERMINAL.into();
    }
    let why = "It closes only the terminals of agents that GetOrCreate launched.";
    needs_agent(view, &request.terminal_id, |binding| binding.launched && !binding.external, why).await?;
    Ok(call.forward(request).await)
}

/// Below admin, an open terminal must have an agent that `fits`. Of any other id the API can speak for itself.
async fn needs_agent(view: &View, terminal_id: &str, fits: fn(&pb::Binding) -> bool, why: &str) -> Result<(), Status> {
    if view.grant.scope == Scope::Admin {
        return Ok(());
    }
    let explained = view.agents().explain(pb::ExplainRequest { terminal_id: terminal_id.into() }).await;
    if explained.is_ok_and(|explained| explained.get_ref().binding.as_ref().is_some_and(fits)) {
        return Ok(());
    }
    let screen = pb::ReadScreenRequest { terminal_id: terminal_id.into(), ..Default::default() };
    match view.terminals().read_screen(screen).await {
        Err(status) if status.code() == Code::NotFound => Ok(()),
        Err(status) if status.code() != Code::FailedPrecondition => Err(status),
        _ => Err(denied(&view.grant, why)),
    }
}

pub async fn list_questions(call: Call) -> Answer {
    let mut request: pb::ListQuestionsRequest = call.request()?;
    call.view.narrow(&mut request.workspace_id)?;
    if !request.terminal_id.is_empty() {
        call.view.terminal_id(&request.terminal_id).await?;
    }
    request.passive |= call.view.grant.scope == Scope::Read;
    Ok(call.forward(request).await)
}

pub async fn stream_output(call: Call) -> Answer {
    let mut request: pb::StreamOutputRequest = call.request()?;
    call.view.terminal_id(&request.terminal_id).await?;
    request.passive |= call.view.grant.scope == Scope::Read;
    Ok(call.forward(request).await)
}

/// A terminal that is not the token's is refused inside the stream, and the others go on.
pub async fn stream_outputs(call: Call) -> Answer {
    const MAX_TERMINALS: usize = 256;
    let mut request: pb::StreamOutputsRequest = call.request()?;
    let mut hidden = Vec::new();
    // One more is enough for the API to refuse the call.
    request.terminals.truncate(MAX_TERMINALS + 1);
    for wanted in &mut request.terminals {
        wanted.passive |= call.view.grant.scope == Scope::Read;
        let is_own = match call.view.has_terminal(&wanted.terminal_id).await {
            Err(status) if status.code() == Code::InvalidArgument => false,
            outcome => outcome?,
        };
        hidden.push((!is_own).then(|| std::mem::replace(&mut wanted.terminal_id, NO_TERMINAL.into())));
    }
    let response = call.forward(request).await;
    if hidden.iter().all(Option::is_none) {
        return Ok(response);
    }
    Ok(frames::edit(response, move |mut message: pb::StreamOutputsResponse| {
        if let (Some(Event::Refused(refusal)), Some(Some(id))) =
            (&mut message.event, hidden.get(message.index as usize))
        {
            refusal.message = no_terminal(id).message().into();
        }
        ready(vec![message])
    }))
}

pub async fn watch_workspace(call: Call) -> Answer {
    let (view, mut request) = (call.view.clone(), call.request::<pb::WatchWorkspaceRequest>()?);
    view.workspace_id(&request.workspace_id).await?;
    request.cursor = view.grant.unseal(&request.cursor).unwrap_or_default();
    Ok(view.clean::<pb::WatchWorkspaceResponse>(call.forward(request).await))
}

/// For a workspace's token this is a watch of that workspace. A filtered watch of all would lose its heartbeats
/// whenever another workspace is busy.
pub async fn watch_all_workspaces(call: Call) -> Answer {
    let (view, request) = (call.view.clone(), call.request::<pb::WatchAllWorkspacesRequest>()?);
    let Some(workspace_id) = view.workspace().map(str::to_owned) else { return Ok(call.forward(request).await) };
    let cursor = view.grant.unseal(&request.cursor).unwrap_or_default();
    let request = pb::WatchWorkspaceRequest { workspace_id, cursor, want_synced: request.want_synced };
    let response = call.instead("/agenthost.v1.AgentService/WatchWorkspace").forward(request).await;
    let mut has_just_synced = false;
    let widen = move |pb::WatchWorkspaceResponse { cursor, change }| {
        let was_synced = std::mem::replace(&mut has_just_synced, matches!(change, Some(one::Change::Snapshot(_))));
        let message = |cursor, change| pb::WatchAllWorkspacesResponse { cursor, change: Some(change) };
        ready(match change {
            Some(one::Change::Snapshot(snapshot)) => {
                let mut messages = vec![message(String::new(), all::Change::Reset(pb::Reset {}))];
                if !snapshot.bindings.is_empty() {
                    messages.push(message(String::new(), all::Change::Snapshot(snapshot)));
                }
                messages.push(message(cursor, all::Change::Synced(pb::Synced {})));
                messages
            }
            Some(one::Change::Upserted(binding)) => vec![message(cursor, all::Change::Upserted(binding))],
            Some(one::Change::Removed(removed)) => vec![message(cursor, all::Change::Removed(removed))],
            Some(one::Change::Heartbeat(beat)) => vec![message(cursor, all::Change::Heartbeat(beat))],
            Some(one::Change::Synced(synced)) if !was_synced => vec![message(cursor, all::Change::Synced(synced))],
            Some(one::Change::Synced(_)) | None => Vec::new(),
        })
    };
    Ok(frames::edit(view.clean::<pb::WatchWorkspaceResponse>(response), widen))
}

pub async fn list_processes(call: Call) -> Answer {
    let (view, mut request) = (call.view.clone(), call.request::<pb::ListProcessesRequest>()?);
    view.narrow(&mut request.workspace_id)?;
    let foreign = || status(Error::invalid("`page_token` is not from this call. Start again without it."));
    request.page_token = view.grant.unseal(&request.page_token).ok_or_else(foreign)?;
    Ok(view.clean::<pb::ListProcessesResponse>(call.forward(request).await))
}

pub async fn list_workspaces(call: Call) -> Answer {
    let (view, request) = (call.view.clone(), call.request::<pb::ListWorkspacesRequest>()?);
    let Some(workspace_id) = view.workspace() else { return Ok(call.forward(request).await) };
    let own = view.summary(workspace_id).await?;
    let is_listed = own.terminals > 0 || request.include_ended && view.has_past(workspace_id).await?;
    let workspaces = Vec::from_iter(is_listed.then_some(own));
    Ok(frames::reply(&pb::ListWorkspacesResponse { workspaces, ..Default::default() }))
}

/// A workspace's token gets its own workspace's counts, and none of the host's paths.
pub async fn get_status(call: Call) -> Answer {
    let (view, request) = (call.view.clone(), call.request::<pb::GetStatusRequest>()?);
    let Some(workspace_id) = view.workspace() else { return Ok(call.forward(request).await) };
    let pb::Workspace { terminals, bindings, .. } = view.summary(workspace_id).await?;
    let counts = Some(pb::Counts { workspaces: terminals.min(1), terminals, bindings, ..Default::default() });
    Ok(frames::edit(call.forward(request).await, move |whole: pb::GetStatusResponse| {
        let pb::GetStatusResponse { version, uptime, pid, listen, limits, degraded, host_id, gateway, .. } = whole;
        let degraded = if degraded.is_empty() { degraded } else { "Its operator can see why.".into() };
        ready(vec![pb::GetStatusResponse {
            version,
            uptime,
            pid,
            listen,
            counts,
            limits,
            degraded,
            host_id,
            gateway,
            ..Default::default()
        }])
    }))
}
