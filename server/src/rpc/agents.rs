//! AgentService.

use std::time::Duration;

use agenthost_core::{
    AgentId, Applied, Change, Ignored, Message, Prompt, PromptRequest, Retry, Scope, Update, Wanted, non_empty,
    variant_name,
};
use agenthost_proto::SYNCED_HEADER;
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::agent_service_server::AgentService;
use agenthost_sys::vital;
use futures_util::{StreamExt, stream};
use tonic::metadata::MetadataValue;
use tonic::{Request, Response, Status, Streaming};

use super::convert::{self, id, invalid, optional_id, optional_id_in, positive_span, span, text_of};
use super::unix::caller;
use super::{Api, Reply, Streamed, questions, to_the_end, turns};
use crate::catalog::Agent;
use crate::error::status;
use crate::folders;
use crate::host::{LaunchRequest, Line};

/// The updates that both watch responses share, as the given `change` type.
macro_rules! shared_change {
    ($change:ty, $update:expr) => {{
        type Wire = $change;
        match $update {
            Update::Snapshot(workspace, bindings) => Some(Wire::Snapshot(pb::Snapshot {
                workspace_id: workspace.to_string(),
                bindings: bindings.iter().map(convert::binding).collect(),
            })),
            Update::Change(Change::Upserted(binding)) => Some(Wire::Upserted(convert::binding(&binding))),
            Update::Change(Change::Removed(binding, reason)) => Some(Wire::Removed(pb::Removed {
                binding: Some(convert::binding(&binding)),
                reason: convert::reason(reason),
            })),
            Update::Heartbeat => Some(Wire::Heartbeat(pb::Heartbeat {})),
            Update::Synced => Some(Wire::Synced(pb::Synced {})),
            Update::Reset => None,
        }
    }};
}

impl Api {
    fn known_agent(&self, name: &str) -> Result<AgentId, Status> {
        Ok(self.host.catalog.agent_named(name).map_err(status)?.id.clone())
    }

    fn watch<T: Send + 'static>(
        &self,
        scope: Scope,
        cursor: &str,
        want_synced: bool,
        convert: fn(Message) -> T,
    ) -> Reply<Streamed<T>> {
        let watcher = self.host.watch(scope, cursor, want_synced).map_err(status)?;
        let messages = stream::unfold(watcher, async |mut watcher| Some((watcher.next().await, watcher)));
        let mut response = self.stream(messages.map(convert))?;
        if want_synced {
            response.metadata_mut().insert(SYNCED_HEADER, MetadataValue::from_static("follows"));
        }
        Ok(response)
    }

    fn describe(&self, agent: &Agent) -> pb::Agent {
        let env = &self.host.environment;
        let hooks = match (agent.has_shim(), agent.can_install()) {
            _ if agent.is_acp => pb::HookSetup::Unspecified,
            (true, _) => pb::HookSetup::PerLaunch,
            (false, true) => pb::HookSetup::Install,
            (false, false) => pb::HookSetup::Own,
        };
        pb::Agent {
            agent_id: agent.id.to_string(),
            installed: agent.is_installed(env),
            name: agent.spec.name.clone(),
            command: agent.spec.command.clone(),
            path: agent.locate(env).unwrap_or_default().to_string_lossy().into(),
            built_in: agent.built_in,
            definition_ids: self.host.catalog.definitions_of(&agent.id).map(|id| id.to_string()).collect(),
            launch_timeout: agent.launch_timeout().try_into().ok(),
            tested_version: agent.spec.tested_version.clone(),
            reports: agent.spec.reports.clone(),
            hooks: hooks.into(),
            hooks_missing: agent.lacks_hooks(env),
            acp: self.host.catalog.way(&agent.id, true).ok().map(|way| pb::AcpWay {
                command: way.spec.command.clone(),
                installed: way.is_installed(env),
                package: way.spec.acp_package.clone().unwrap_or_default(),
                is_only_way: agent.is_acp,
            }),
        }
    }
}

#[tonic::async_trait]
impl AgentService for Api {
    type WatchWorkspaceStream = Streamed<pb::WatchWorkspaceResponse>;
    type WatchTurnStream = Streamed<pb::WatchTurnResponse>;
    type AwaitAnswerStream = Streamed<pb::AwaitAnswerResponse>;
    type BridgeStream = Streamed<pb::BridgeResponse>;
    type WatchAllWorkspacesStream = Streamed<pb::WatchAllWorkspacesResponse>;

    async fn list_by_workspace(&self, call: Request<pb::ListByWorkspaceRequest>) -> Reply<pb::ListByWorkspaceResponse> {
        let request = call.into_inner();
        let workspace = id(request.workspace_id)?;
        let agent = non_empty(request.agent_id).map(|name| self.known_agent(&name)).transpose()?;
        let definition = optional_id(request.definition_id)?;
        let (bindings, cursor) = self.host.list(workspace, agent.as_ref(), definition.as_ref());
        let bindings = bindings.iter().map(convert::binding).collect();
        Ok(Response::new(pb::ListByWorkspaceResponse { bindings, cursor }))
    }

    async fn find_active(&self, call: Request<pb::FindActiveRequest>) -> Reply<pb::FindActiveResponse> {
        let request = call.into_inner();
        let (workspace, agent) = (id(request.workspace_id)?, self.known_agent(&request.agent_id)?);
        let definition = optional_id(request.definition_id)?;
        let binding = self.host.find_active(&workspace, &agent, definition.as_ref(), optional_id(request.reuse_key)?);
        Ok(Response::new(pb::FindActiveResponse { binding: binding.as_ref().map(convert::binding) }))
    }

    async fn get_or_create(&self, call: Request<pb::GetOrCreateRequest>) -> Reply<pb::GetOrCreateResponse> {
        let request = call.into_inner();
        self.check_is_named(&request.host)?;
        let request = LaunchRequest {
            wanted: Wanted {
                workspace: id(request.workspace_id)?,
                agent: self.known_agent(&request.agent_id)?,
                definition: optional_id(request.definition_id)?,
                reuse_key: optional_id(request.reuse_key)?,
                conversation: optional_id_in("resume_session_id", request.resume_session_id)?,
                owner: optional_id_in("owner_ui_session_id", request.owner_ui_session_id)?,
                include_external: request.include_external,
                name: optional_id(request.name)?,
                branch: convert::command("worktree", request.worktree)?,
                parent: optional_id_in("parent_terminal_id", request.parent_terminal_id)?,
                acp: request.acp,
            },
            origin: optional_id_in("origin_ui_session_id", request.origin_ui_session_id)?,
            command: convert::command("initial_command", request.initial_command)?,
            cwd: non_empty(request.cwd),
            env: convert::variables(request.env)?,
            timeout: positive_span("timeout", request.timeout)?,
            keep_shell: request.keep_shell,
            trust_workspace: request.trust_workspace,
            idle_timeout: positive_span("idle_timeout", request.idle_timeout)?,
            hibernate_after: span("hibernate_after", request.hibernate_after)?,
            policy: questions::policy(request.policy)?,
            model: non_empty(request.model),
            close_after: positive_span("close_after", request.close_after)?,
        };
        let agent = self.host.get_or_create(request).await.map_err(status)?;
        let (binding, ignored) = (Some(convert::binding(&agent.binding)), agent.ignored.into_iter().map(Into::into));
        Ok(Response::new(pb::GetOrCreateResponse { binding, created: agent.created, ignored: ignored.collect() }))
    }

    async fn watch_workspace(&self, call: Request<pb::WatchWorkspaceRequest>) -> Reply<Self::WatchWorkspaceStream> {
        let request = call.into_inner();
        let scope = Scope::Workspace(id(request.workspace_id)?);
        self.watch(scope, &request.cursor, request.want_synced, |Message { cursor, update }| {
            pb::WatchWorkspaceResponse { cursor, change: shared_change!(pb::watch_workspace_response::Change, update) }
        })
    }

    async fn watch_all_workspaces(
        &self,
        call: Request<pb::WatchAllWorkspacesRequest>,
    ) -> Reply<Self::WatchAllWorkspacesStream> {
        use pb::watch_all_workspaces_response::Change as AllChange;
        let request = call.into_inner();
        self.watch(Scope::All, &request.cursor, request.want_synced, |Message { cursor, update }| {
            let change = match update {
                Update::Reset => Some(AllChange::Reset(pb::Reset {})),
                update => shared_change!(AllChange, update),
            };
            pb::WatchAllWorkspacesResponse { cursor, change }
        })
    }

    async fn report_event(&self, call: Request<pb::ReportEventRequest>) -> Reply<pb::ReportEventResponse> {
        let caller = caller(&call);
        let host = self.host.clone();
        // A hook that is killed while it waits has left no other copy of its event.
        let heard = to_the_end(async move { host.report_event(call.into_inner(), caller).await });
        let verdict = heard.await?.map_err(status)?;
        let (applied, ignored_because) = (verdict.is_ok(), verdict.err().map(|why| why.0).unwrap_or_default());
        Ok(Response::new(pb::ReportEventResponse { applied, ignored_because }))
    }

    async fn await_answer(&self, call: Request<Streaming<pb::AwaitAnswerRequest>>) -> Reply<Self::AwaitAnswerStream> {
        use pb::await_answer_request::Step;
        let caller = caller(&call);
        let mut from_hook = call.into_inner();
        let event = match from_hook.message().await?.and_then(|first| first.step) {
            Some(Step::Event(event)) if !event.event_id.is_empty() => event,
            _ => return Err(invalid("The first message must be an `event` with an `event_id`.")),
        };
        let is_receipt = |message: &Result<pb::AwaitAnswerRequest, _>| {
            std::future::ready(matches!(message, Ok(pb::AwaitAnswerRequest { step: Some(Step::Delivered(_)) })))
        };
        let (to_hook, messages) = tokio::sync::mpsc::channel(4);
        let (host, line) =
            (self.host.clone(), Line { to_hook, receipts: from_hook.take_while(is_receipt).map(drop).boxed() });
        vital::spawn(async move { host.hold_hook(event, caller, line).await });
        self.stream(tokio_stream::wrappers::ReceiverStream::new(messages).map(questions::to_hook))
    }

    async fn bridge(&self, call: Request<Streaming<pb::BridgeRequest>>) -> Reply<Self::BridgeStream> {
        let caller = caller(&call);
        let events = call.into_inner().scan((), |(), message| std::future::ready(message.ok().and_then(|it| it.event)));
        let mut events = events.boxed();
        let hello = events.next().await.ok_or_else(|| invalid("The first message must have an `event`."))?;
        let orders = self.host.admit_bridge(hello, caller, events).await.map_err(status)?;
        let respond = |order| pb::BridgeResponse { order: serde_json::to_string(&order).unwrap_or_default() };
        self.stream(tokio_stream::wrappers::ReceiverStream::new(orders).map(respond))
    }

    async fn list_agents(&self, _: Request<pb::ListAgentsRequest>) -> Reply<pb::ListAgentsResponse> {
        let api = self.clone();
        let describe = move || api.host.catalog.agents().map(|agent| api.describe(agent)).collect();
        let agents = folders::search(&self.host.environment, None, describe).await.map_err(status)?;
        Ok(Response::new(pb::ListAgentsResponse { agents }))
    }

    async fn list_workspaces(&self, call: Request<pb::ListWorkspacesRequest>) -> Reply<pb::ListWorkspacesResponse> {
        let request = call.into_inner();
        let size = convert::page_size(request.page_size)?;
        let after = optional_id(request.page_token).map_err(|_| convert::bad_page_token())?;
        let mut page = match request.include_ended {
            true => self.host.all_workspaces_after(after.as_ref(), size + 1).await.map_err(status)?,
            false => self.host.workspaces_after(after.as_ref(), size + 1),
        };
        let next_page_token = if page.len() > size { page[size - 1].id.to_string() } else { String::new() };
        page.truncate(size);
        let workspaces = page.into_iter().map(|workspace| pb::Workspace {
            workspace_id: workspace.id.to_string(),
            terminals: workspace.terminals as u32,
            bindings: workspace.bindings as u32,
        });
        Ok(Response::new(pb::ListWorkspacesResponse { workspaces: workspaces.collect(), next_page_token }))
    }

    async fn close_workspace(&self, call: Request<pb::CloseWorkspaceRequest>) -> Reply<pb::CloseWorkspaceResponse> {
        let closed = self.host.close_workspace(&id(call.into_inner().workspace_id)?).await.map_err(status)?;
        Ok(Response::new(pb::CloseWorkspaceResponse { terminals_closed: closed as u32 }))
    }

    async fn clear_binding(&self, call: Request<pb::ClearBindingRequest>) -> Reply<pb::ClearBindingResponse> {
        let cleared = self.host.clear_binding(&id(call.into_inner().terminal_id)?).map_err(status)?;
        Ok(Response::new(pb::ClearBindingResponse { cleared }))
    }

    async fn explain(&self, call: Request<pb::ExplainRequest>) -> Reply<pb::ExplainResponse> {
        let explanation = self.host.explain(&id(call.into_inner().terminal_id)?).await.map_err(status)?;
        let entries = explanation.entries.into_iter().map(|entry| pb::ExplainEntry {
            at: Some(entry.at.into()),
            source: variant_name(entry.source),
            evidence: entry.evidence,
            applied: entry.verdict.is_ok(),
            reason: entry.verdict.map_or_else(|Ignored(why)| why, |Applied(what)| what),
            count: entry.count,
        });
        let binding = explanation.binding.as_ref().map(convert::binding);
        Ok(Response::new(pb::ExplainResponse { binding, entries: entries.collect(), hints: explanation.hints }))
    }

    async fn list_resumable(&self, call: Request<pb::ListResumableRequest>) -> Reply<pb::ListResumableResponse> {
        let sessions = self.host.resumable(&id(call.into_inner().workspace_id)?);
        let titles =
            self.host.history.titles(sessions.iter().map(|ended| ended.conversation.to_string()).collect()).await;
        let sessions = sessions.into_iter().zip(titles).map(|(ended, title)| pb::ResumableSession {
            acp: ended.acp,
            agent_id: ended.agent.to_string(),
            agent_session_id: ended.conversation.to_string(),
            definition_id: text_of(&ended.definition),
            cwd: text_of(&ended.cwd),
            ended_at: Some(ended.ended_at.into()),
            reason: convert::reason(ended.reason),
            title,
        });
        Ok(Response::new(pb::ListResumableResponse { sessions: sessions.collect() }))
    }

    async fn prompt(&self, call: Request<pb::PromptRequest>) -> Reply<pb::PromptResponse> {
        let request = call.into_inner();
        let timeout = span("timeout", request.timeout)?;
        let prompt = Prompt {
            policy: questions::policy(request.policy)?,
            not_before: convert::time("not_before", request.not_before)?,
            retry: request.retry_on_limit.then(Retry::wanted),
            ..self.host.check_prompt(&request.text, request.as_command).map_err(status)?
        };
        let prompt = PromptRequest {
            terminal: id(request.terminal_id)?,
            request_id: optional_id(request.request_id)?,
            queue_timeout: positive_span("queue_timeout", request.queue_timeout)?,
            refuse_if_busy: request.refuse_if_busy,
            conversation: optional_id(request.agent_session_id)?,
            prompt: prompt.into(),
            fingerprint: Prompt::fingerprint(&request.text),
        };
        let turn = self.host.prompt(prompt).map_err(status)?;
        let timeout = if request.wait { timeout } else { Some(Duration::ZERO) };
        let turn = self.host.wait_for_turn(turn, timeout).await.map_err(status)?;
        Ok(Response::new(pb::PromptResponse { turn: turns::turn(turn) }))
    }

    async fn wait_for_turn(&self, call: Request<pb::WaitForTurnRequest>) -> Reply<pb::WaitForTurnResponse> {
        let request = call.into_inner();
        let (id, timeout) = (id(request.turn_id)?, span("timeout", request.timeout)?);
        let turn = match self.host.turn(&id) {
            Ok(turn) => self.host.wait_for_turn(turn, timeout).await,
            Err(_) => self.host.wait_for_recorded_turn(&id, timeout).await,
        };
        let turn = turn.map_err(status)?;
        Ok(Response::new(pb::WaitForTurnResponse { turn: turns::turn(turn) }))
    }

    async fn find_turn(&self, call: Request<pb::FindTurnRequest>) -> Reply<pb::FindTurnResponse> {
        let request = call.into_inner();
        let (workspace, request_id) = (id(request.workspace_id)?, id(request.request_id)?);
        let fingerprint = non_empty(request.text).map(|text| Prompt::fingerprint(&text));
        let found = self.host.find_turn(&workspace, &request_id, fingerprint).await.map_err(status)?;
        let found = found.map(|(turn, has_worktree)| pb::FindTurnResponse { turn: turns::turn(turn), has_worktree });
        Ok(Response::new(found.unwrap_or_default()))
    }

    async fn wait_for_state(&self, call: Request<pb::WaitForStateRequest>) -> Reply<pb::WaitForStateResponse> {
        let request = call.into_inner();
        let terminal = id(request.terminal_id)?;
        let states = request.states.into_iter().map(convert::agent_state).collect::<Result<Vec<_>, _>>()?;
        if states.is_empty() {
            return Err(invalid("`states` is required. Name at least one, such as AGENT_STATE_IDLE."));
        }
        let binding =
            self.host.wait_for_state(&terminal, states, span("timeout", request.timeout)?).await.map_err(status)?;
        Ok(Response::new(pb::WaitForStateResponse { binding: Some(convert::binding(&binding)) }))
    }

    async fn cancel_turn(&self, call: Request<pb::CancelTurnRequest>) -> Reply<pb::CancelTurnResponse> {
        let (host, id) = (self.host.clone(), id(call.into_inner().turn_id)?);
        let turn = match host.turn(&id) {
            Ok(turn) => host.cancel_turn(turn).await,
            Err(_) => to_the_end(async move { host.cancel_recorded_turn(&id).await }).await?.map_err(status)?,
        };
        Ok(Response::new(pb::CancelTurnResponse { turn: turns::turn(turn) }))
    }

    async fn list_questions(&self, call: Request<pb::ListQuestionsRequest>) -> Reply<pb::ListQuestionsResponse> {
        let request = call.into_inner();
        let (workspace, terminal) = (optional_id(request.workspace_id)?, optional_id(request.terminal_id)?);
        let mut open = self.host.questions(workspace, terminal, request.passive).await.map_err(status)?;
        open.retain(|open| request.question_id.is_empty() || open.id == request.question_id);
        Ok(Response::new(pb::ListQuestionsResponse { questions: questions::questions(&open) }))
    }

    async fn respond(&self, call: Request<pb::RespondRequest>) -> Reply<pb::RespondResponse> {
        let request = call.into_inner();
        let terminal = id(request.terminal_id)?;
        let response = questions::response(request.response, request.answers)?;
        if request.question_id.is_empty() {
            return Err(invalid("`question_id` is required. Take it from ListQuestions, the binding or the turn."));
        }
        let (host, question) = (self.host.clone(), request.question_id);
        to_the_end(async move { host.respond(&terminal, &question, response).await }).await?.map_err(status)?;
        Ok(Response::new(pb::RespondResponse {}))
    }

    async fn check_policy(&self, call: Request<pb::CheckPolicyRequest>) -> Reply<pb::CheckPolicyResponse> {
        questions::policy(call.into_inner().policy).map(|_| Response::new(pb::CheckPolicyResponse {}))
    }

    async fn interrupt(&self, call: Request<pb::InterruptRequest>) -> Reply<pb::InterruptResponse> {
        let (host, terminal) = (self.host.clone(), id(call.into_inner().terminal_id)?);
        to_the_end(async move { host.interrupt(&terminal).await }).await?.map_err(status)?;
        Ok(Response::new(pb::InterruptResponse {}))
    }

    async fn list_turns(&self, call: Request<pb::ListTurnsRequest>) -> Reply<pb::ListTurnsResponse> {
        let size = convert::page_size(call.get_ref().page_size)?;
        let filter = turns::filter(call.into_inner())?;
        let (found, has_more) = self.host.list_turns(filter, size, convert::PAGE_BYTES).await.map_err(status)?;
        Ok(Response::new(turns::page(found, has_more)))
    }

    async fn watch_turn(&self, call: Request<pb::WatchTurnRequest>) -> Reply<Self::WatchTurnStream> {
        let request = call.into_inner();
        let events = self.host.watch_turn(&id(request.turn_id)?, &request.cursor).await.map_err(status)?;
        self.stream(events.map(turns::event))
    }

    async fn sum_usage(&self, call: Request<pb::SumUsageRequest>) -> Reply<pb::SumUsageResponse> {
        let pb::SumUsageRequest { workspace_id, since } = call.into_inner();
        let filter = turns::filter(pb::ListTurnsRequest { workspace_id, since, ..Default::default() })?;
        Ok(Response::new(self.host.history.sum_usage(filter).await.map_err(status)?))
    }

    async fn erase_history(&self, call: Request<pb::EraseHistoryRequest>) -> Reply<pb::EraseHistoryResponse> {
        let (host, workspace) = (self.host.clone(), id(call.into_inner().workspace_id)?);
        let turns_erased = to_the_end(async move { host.erase_history(&workspace).await }).await?.map_err(status)?;
        Ok(Response::new(pb::EraseHistoryResponse { turns_erased }))
    }
}
