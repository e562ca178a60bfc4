//! What becomes of each RPC. A test fails for one that has no line here. The listeners answer TokenService and
//! TunnelService.

use std::sync::Arc;

use agenthost_proto::v1 as pb;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use http::uri::PathAndQuery;
use prost::Message;
use prost::bytes::Bytes;
use tonic::{Code, Request, Response};

use crate::call::{Call, reply_bytes};
use crate::error::{Result, refusal};
use crate::member::Link;
use crate::pool::{Kind, Pool};
use crate::wire::{self, Answer};
use crate::{Gateway, bindings, hosts, lists, outputs, placement, ui_sessions};

pub enum Route {
    /// To the one host that has the id in the request.
    Owner(Owner),
    /// The gateway works the answer out, mostly from several hosts.
    Custom(fn(Call) -> BoxFuture<'static, Result<Answer>>),
    /// The gateway answers by itself, even while it knows no host.
    Own(fn(Call) -> BoxFuture<'static, Result<Answer>>),
    /// It is for programs on a host's own machine.
    HostOnly,
}

/// Puts the host's name into a message of the answer.
type Signer = fn(&Bytes, &Pool, &str) -> Result<Bytes>;

pub struct Owner {
    kind: Kind,
    id: fn(&Bytes) -> Result<String>,
    sign: Option<Signer>,
    streams: bool,
    /// It removes a binding, which must be off the board when it returns.
    removes: bool,
    /// The number of the request's last field that release 0.1.0 heeds.
    last_released_field: u32,
}

/// `owner!(Kind, Request.field)`, and then any of `Owner`'s other fields.
macro_rules! owner {
    ($kind:ident, $request:ident.$field:ident $(, $option:ident: $value:expr)*) => {{
        let id = |body: &Bytes| Ok(wire::decode::<pb::$request>(body)?.$field);
        let plain = Owner { kind: Kind::$kind, id, sign: None, streams: false, removes: false, last_released_field: u32::MAX };
        Route::Owner(Owner { $($option: $value,)* ..plain })
    }};
}

/// `sign!(Response.field)`, for a field that holds a Binding or a Turn.
macro_rules! sign {
    ($response:ident.$field:ident) => {
        Some(|bytes, pool, host| {
            rewrite(bytes, |it: &mut pb::$response| it.$field.iter_mut().for_each(|it| it.sign(pool, host)))
        })
    };
}

macro_rules! by {
    ($route:ident, $handler:path) => {
        Route::$route(|call| $handler(call).boxed())
    };
}

#[rustfmt::skip]
pub fn find(path: &str) -> Option<Route> {
    Some(match path.strip_prefix("/agenthost.v1.")? {
        "AgentService/ListByWorkspace" => by!(Custom, bindings::list),
        "AgentService/FindActive" => by!(Custom, bindings::find_active),
        "AgentService/WatchWorkspace" => by!(Custom, bindings::watch_workspace),
        "AgentService/WatchAllWorkspaces" => by!(Custom, bindings::watch_all),
        "AgentService/CloseWorkspace" => by!(Custom, bindings::close_workspace),
        "AgentService/GetOrCreate" => by!(Custom, placement::get_or_create),
        "AgentService/ListAgents" => by!(Custom, lists::agents),
        "AgentService/ListWorkspaces" => by!(Custom, lists::workspaces),
        "AgentService/ListResumable" => by!(Custom, lists::resumable),
        "AgentService/ListQuestions" => by!(Custom, lists::questions),
        "AgentService/ListTurns" => by!(Custom, lists::turns),
        "AgentService/FindTurn" => by!(Custom, lists::find_turn),
        "AgentService/SumUsage" => by!(Custom, lists::usage),
        "AgentService/EraseHistory" => by!(Custom, lists::erase_history),
        "AgentService/CheckPolicy" => by!(Custom, lists::any_host),
        "AgentService/ClearBinding" => owner!(Terminal, ClearBindingRequest.terminal_id, removes: true),
        "AgentService/Explain" => owner!(Terminal, ExplainRequest.terminal_id, sign: sign!(ExplainResponse.binding)),
        "AgentService/Prompt" =>
            owner!(Terminal, PromptRequest.terminal_id, sign: sign!(PromptResponse.turn), last_released_field: 9),
        "AgentService/WaitForState" =>
            owner!(Terminal, WaitForStateRequest.terminal_id, sign: sign!(WaitForStateResponse.binding)),
        "AgentService/Respond" => owner!(Terminal, RespondRequest.terminal_id, last_released_field: 5),
        "AgentService/Interrupt" => owner!(Terminal, InterruptRequest.terminal_id),
        "AgentService/WaitForTurn" => owner!(Turn, WaitForTurnRequest.turn_id, sign: sign!(WaitForTurnResponse.turn)),
        "AgentService/CancelTurn" => owner!(Turn, CancelTurnRequest.turn_id, sign: sign!(CancelTurnResponse.turn)),
        "AgentService/WatchTurn" => owner!(Turn, WatchTurnRequest.turn_id, sign: Some(sign_turn_event), streams: true),
        "AgentService/ReportEvent" | "AgentService/AwaitAnswer" | "AgentService/Bridge" => Route::HostOnly,

        "TerminalService/RegisterTerminal" => Route::HostOnly,
        "TerminalService/CreateTerminal" => by!(Custom, placement::create_terminal),
        "TerminalService/ListTerminals" => by!(Custom, lists::terminals),
        "TerminalService/StreamOutputs" => by!(Custom, outputs::stream_outputs),
        "TerminalService/DisposeTerminal" => owner!(Terminal, DisposeTerminalRequest.terminal_id, removes: true),
        "TerminalService/WriteTerminal" => owner!(Terminal, WriteTerminalRequest.terminal_id),
        "TerminalService/ResizeTerminal" => owner!(Terminal, ResizeTerminalRequest.terminal_id),
        "TerminalService/ReadScreen" => owner!(Terminal, ReadScreenRequest.terminal_id),
        "TerminalService/StreamOutput" => owner!(Terminal, StreamOutputRequest.terminal_id, streams: true),

        "ProcessService/StartProcess" => by!(Custom, placement::start_process),
        "ProcessService/ListProcesses" => by!(Custom, lists::processes),
        "ProcessService/ReadProcessOutput" => owner!(Process, ReadProcessOutputRequest.process_id),
        "ProcessService/KillProcess" => owner!(Process, KillProcessRequest.process_id),

        "UiSessionService/OpenUiSession" => by!(Custom, ui_sessions::open),
        "UiSessionService/CloseUiSession" => by!(Custom, ui_sessions::close),
        "UiSessionService/WatchUiSession" => by!(Custom, ui_sessions::watch),

        "HostService/GetStatus" => by!(Own, hosts::status),
        "HostService/GetMetrics" => by!(Own, hosts::metrics),
        "HostService/OpenDashboard" => by!(Own, hosts::open_dashboard),
        "HostService/CloseDashboard" => by!(Own, hosts::close_dashboard),
        "HostService/ResolveFolder" => by!(Custom, lists::resolve_folder),
        "HostService/Restart" => by!(Own, hosts::restart),
        "HostService/Stop" => by!(Own, hosts::stop),
        "HostService/ListHosts" => by!(Custom, hosts::list),
        "HostService/Release" => by!(Custom, hosts::release),
        _ => return None,
    })
}

impl Route {
    pub async fn take(self, gateway: Gateway, path: PathAndQuery, request: Request<Bytes>) -> Result<Answer> {
        let call = Call { gateway, path, body: request.into_inner() };
        match self {
            Self::Own(answer) => answer(call).await,
            Self::Custom(answer) => {
                call.pool().check_ready()?;
                answer(call).await
            }
            Self::Owner(owner) => owner.pass_on(call).await,
            Self::HostOnly => Err(host_only()),
        }
    }
}

pub fn host_only() -> tonic::Status {
    let message = "This call is for programs on a host's own machine, and this is a gateway. Call that host's socket.";
    refusal(Code::FailedPrecondition, "HOST_ONLY", message)
}

impl Owner {
    async fn pass_on(self, call: Call) -> Result<Answer> {
        let pool = call.pool().clone();
        pool.check_ready()?;
        let link: Arc<Link> = pool.locate(self.kind, &(self.id)(&call.body)?).await?.link()?;
        call.check_fits(&link, self.last_released_field)?;
        if self.streams {
            let (host, messages) = (link.name.clone(), link.stream(call.path, call.body).await?.into_inner());
            return Ok(Response::new(messages.map(move |message| self.signed(message?, &pool, &host)).boxed()));
        }
        let answer = call.pass_to(&link).await?;
        if self.removes {
            bindings::catch_up(&pool, &link).await;
        }
        Ok(reply_bytes(self.signed(answer, &pool, &link.name)?))
    }

    fn signed(&self, message: Bytes, pool: &Pool, host: &str) -> Result<Bytes> {
        self.sign.map_or(Ok(message.clone()), |sign| sign(&message, pool, host))
    }
}

/// Names the host in a message that it sent, and remembers that the message's ids are that host's.
pub trait Sign {
    fn sign(&mut self, pool: &Pool, host: &str);
}

impl Sign for pb::Binding {
    fn sign(&mut self, pool: &Pool, host: &str) {
        pool.remember(&self.terminal_id, host);
        self.host = host.to_owned();
    }
}

impl Sign for pb::Turn {
    fn sign(&mut self, pool: &Pool, host: &str) {
        pool.remember(&self.turn_id, host);
        self.host = host.to_owned();
    }
}

fn rewrite<M: Message + Default>(bytes: &Bytes, change: impl FnOnce(&mut M)) -> Result<Bytes> {
    let mut message = wire::decode(bytes)?;
    change(&mut message);
    Ok(wire::encode(&message))
}

fn sign_turn_event(bytes: &Bytes, pool: &Pool, host: &str) -> Result<Bytes> {
    let mut message: pb::WatchTurnResponse = wire::decode(bytes)?;
    let Some(pb::watch_turn_response::Event::Ended(turn)) = &mut message.event else { return Ok(bytes.clone()) };
    turn.sign(pool, host);
    Ok(wire::encode(&message))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_rpc_has_a_route() {
        let paths = Vec::from_iter(crate::wire::methods().into_iter().map(|(path, _)| path));
        let is_routed =
            |path: &str| super::find(path).is_some() || path.contains("TokenService") || path.contains("TunnelService");
        let lacking = Vec::from_iter(paths.iter().filter(|path| !is_routed(path)));
        assert!(paths.len() > 40 && lacking.is_empty(), "give these a line in `find`: {lacking:?}");
    }
}
