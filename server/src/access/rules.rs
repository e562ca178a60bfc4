//! The least scope of each RPC, and what is checked beyond that. An RPC that is missing here is for the host's own
//! token, and for an admin token with no workspace.

use agenthost_proto::v1 as pb;
use axum::response::Response;
use futures_util::future::BoxFuture;
use tonic::Status;

use super::Scope::{self, Admin, Prompt, Read};
use super::call::Call;
use super::checks;

pub struct Rule {
    pub scope: Scope,
    pub reach: Reach,
}

pub enum Reach {
    /// It neither touches a workspace nor tells of one.
    NoWorkspace,
    /// It cannot be narrowed to one workspace, so a workspace's token is refused.
    WholeHost,
    /// This looks into the request, and makes the call or refuses it.
    Checked(fn(Call) -> BoxFuture<'static, Result<Response, Status>>),
}

/// The request's one id must be of the token's workspace, by the `View` method of that field's name. A response that
/// holds bindings is named, so that it can be cleaned.
macro_rules! own {
    ($request:ident.$field:ident $(=> $response:ident)?) => {
        Reach::Checked(|call| Box::pin(async move {
            let request: pb::$request = call.request()?;
            call.view.$field(&request.$field).await?;
            let (_view, response) = (call.view.clone(), call.forward(request).await);
            $(let response = _view.clean::<pb::$response>(response);)?
            Ok(response)
        }))
    };
}

/// The request's `workspace_id` is an optional filter, which becomes the token's workspace.
macro_rules! filtered {
    ($request:ident) => {
        Reach::Checked(|call| {
            Box::pin(async move {
                let mut request: pb::$request = call.request()?;
                call.view.narrow(&mut request.workspace_id)?;
                Ok(call.forward(request).await)
            })
        })
    };
}

macro_rules! by {
    ($check:ident) => {
        Reach::Checked(|call| Box::pin(checks::$check(call)))
    };
}

pub fn of(path: &str) -> Option<Rule> {
    use Reach::{NoWorkspace, WholeHost};
    let (scope, reach) = match path.strip_prefix("/agenthost.v1.").unwrap_or(path) {
        "/grpc.health.v1.Health/Check" | "/grpc.health.v1.Health/Watch" => (Read, NoWorkspace),
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo" => (Read, NoWorkspace),
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo" => (Read, NoWorkspace),

        "AgentService/ListAgents" | "AgentService/CheckPolicy" => (Read, NoWorkspace),
        "AgentService/ListWorkspaces" => (Read, by!(list_workspaces)),
        "AgentService/ListByWorkspace" => (Read, own!(ListByWorkspaceRequest.workspace_id => ListByWorkspaceResponse)),
        "AgentService/FindActive" => (Read, own!(FindActiveRequest.workspace_id => FindActiveResponse)),
        "AgentService/WatchWorkspace" => (Read, by!(watch_workspace)),
        "AgentService/WatchAllWorkspaces" => (Read, by!(watch_all_workspaces)),
        "AgentService/WaitForState" => (Read, own!(WaitForStateRequest.terminal_id => WaitForStateResponse)),
        "AgentService/Explain" => (Read, own!(ExplainRequest.terminal_id => ExplainResponse)),
        "AgentService/ListResumable" => (Read, own!(ListResumableRequest.workspace_id)),
        "AgentService/ListQuestions" => (Read, by!(list_questions)),
        "AgentService/FindTurn" => (Read, own!(FindTurnRequest.workspace_id)),
        "AgentService/WaitForTurn" => (Read, own!(WaitForTurnRequest.turn_id)),
        "AgentService/WatchTurn" => (Read, own!(WatchTurnRequest.turn_id)),
        "AgentService/ListTurns" => (Read, filtered!(ListTurnsRequest)),
        "AgentService/SumUsage" => (Read, filtered!(SumUsageRequest)),
        "AgentService/GetOrCreate" => (Prompt, by!(get_or_create)),
        "AgentService/Prompt" => (Prompt, by!(prompt)),
        "AgentService/Respond" => (Prompt, own!(RespondRequest.terminal_id)),
        "AgentService/CancelTurn" => (Prompt, own!(CancelTurnRequest.turn_id)),
        "AgentService/Interrupt" => (Prompt, by!(interrupt)),
        "AgentService/ClearBinding" => (Admin, own!(ClearBindingRequest.terminal_id)),
        "AgentService/CloseWorkspace" => (Admin, own!(CloseWorkspaceRequest.workspace_id)),
        "AgentService/EraseHistory" => (Admin, own!(EraseHistoryRequest.workspace_id)),
        // Whoever reports for an agent can forge its state and replies. External terminals share one space of ids.
        "AgentService/ReportEvent" | "AgentService/AwaitAnswer" | "AgentService/Bridge" => (Admin, WholeHost),
        "TerminalService/RegisterTerminal" => (Admin, WholeHost),

        "TerminalService/ListTerminals" => (Read, own!(ListTerminalsRequest.workspace_id)),
        "TerminalService/ReadScreen" => (Read, own!(ReadScreenRequest.terminal_id)),
        "TerminalService/StreamOutput" => (Read, by!(stream_output)),
        "TerminalService/StreamOutputs" => (Read, by!(stream_outputs)),
        "TerminalService/DisposeTerminal" => (Prompt, by!(dispose_terminal)),
        "TerminalService/CreateTerminal" => (Admin, by!(create_terminal)),
        "TerminalService/WriteTerminal" => (Admin, own!(WriteTerminalRequest.terminal_id)),
        "TerminalService/ResizeTerminal" => (Admin, own!(ResizeTerminalRequest.terminal_id)),

        "ProcessService/ListProcesses" => (Read, by!(list_processes)),
        "ProcessService/ReadProcessOutput" => (Read, own!(ReadProcessOutputRequest.process_id)),
        "ProcessService/StartProcess" => (Admin, by!(start_process)),
        "ProcessService/KillProcess" => (Admin, own!(KillProcessRequest.process_id)),

        // A UI session belongs to no workspace, can take another's events by its key, and uses them up as it watches.
        "UiSessionService/OpenUiSession" | "UiSessionService/CloseUiSession" => (Admin, WholeHost),
        "UiSessionService/WatchUiSession" => (Admin, WholeHost),

        "HostService/GetStatus" => (Read, by!(get_status)),
        "HostService/GetMetrics" | "HostService/ListHosts" => (Read, WholeHost),
        "HostService/ResolveFolder" => (Prompt, WholeHost),
        "HostService/CloseDashboard" | "HostService/Release" => (Admin, WholeHost),
        "HostService/Stop" | "HostService/Restart" | "HostService/OpenDashboard" => (Admin, WholeHost),
        "TunnelService/TunnelDashboard" => (Admin, WholeHost),

        "TokenService/CreateToken" | "TokenService/ListTokens" | "TokenService/RevokeToken" => (Admin, WholeHost),
        _ => return None,
    };
    Some(Rule { scope, reach })
}
