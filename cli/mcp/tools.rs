//! What each tool of `tools.json` does.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use agenthost_client::{
    Client, StatusExt, TurnFilter, is_final, random_id,
    v1::{
        Approve, Binding, CheckPolicyRequest, Deny, DisposeTerminalRequest, FindTurnRequest, GetOrCreateRequest,
        InterruptRequest, ListAgentsRequest, Policy, PromptRequest, RespondRequest, Turn, TurnStatus,
        respond_request::Response,
    },
};
use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::SetOnce, time::timeout};

use super::{
    Args,
    reach::{ORPHAN_KEY, Reach},
};
use crate::common::{
    Globals,
    launch::own_environment,
    output, render,
    target::{Workspace, current_folder, path_text},
    to_proto,
};

const LONGEST_WAIT: Duration = Duration::from_secs(45);
/// For a delegate whose parent has quit and left its terminal open, or never had one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3600);
/// Stands for a turn whose agent is still being launched.
const PENDING: &str = "pending-";
const HISTORY_CHARS: usize = 2000;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Call {
    List { workspace: Option<String> },
    Ask(Ask),
    Wait { turn_id: String, wait_seconds: Option<f64> },
    History { agent: Option<String>, limit: Option<usize>, workspace: Option<String> },
    Interrupt { agent: String, workspace: Option<String> },
    Respond { turn_id: String, question_id: String, action: Action, text: Option<String> },
    Close { agent: String, workspace: Option<String> },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ask {
    agent: String,
    text: String,
    name: Option<String>,
    model: Option<String>,
    worktree: Option<String>,
    request_id: Option<String>,
    wait_seconds: Option<f64>,
    workspace: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Deny,
    Approve,
    Text,
}

/// The turn's id and the fields that a reuse ignored, or why there is no turn.
type Prompted = Arc<SetOnce<Result<(String, Vec<String>), String>>>;

pub struct Tools {
    pub globals: Globals,
    workspace: Workspace,
    all_workspaces: bool,
    can_approve: bool,
    trust_workspace: bool,
    policy: Option<Policy>,
    pending: Mutex<HashMap<String, Prompted>>,
}

impl Tools {
    pub fn new(
        Args { workspace, all_workspaces, can_approve, trust_workspace, policy }: Args,
        globals: Globals,
    ) -> Self {
        let (policy, pending) = (policy.given(), Mutex::default());
        Self { globals, workspace, all_workspaces, can_approve, trust_workspace, policy, pending }
    }

    fn pending(&self) -> std::sync::MutexGuard<'_, HashMap<String, Prompted>> {
        self.pending.lock().expect("nothing panics under this lock")
    }

    /// A client that has gone was told that its task is on its way.
    pub async fn finish_launches(&self) {
        let all = Vec::from_iter(self.pending().values().cloned());
        for prompted in all {
            prompted.wait().await;
        }
    }

    pub async fn call(&self, call: Call) -> Result<Value> {
        let started = Instant::now();
        let until = |seconds: Option<f64>| {
            let asked = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok());
            started + asked.unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT)
        };
        let reach = Reach::now(&self.globals, &self.workspace, self.all_workspaces).await?;
        let client = &reach.client;
        match call {
            Call::List { workspace } => list(&reach, &reach.workspace(workspace)?).await,
            Call::Ask(ask) => {
                let until = until(ask.wait_seconds);
                let id = self.begin(&reach, ask).await?;
                // Even a caller that will not wait for the reply should get a real id, and hear of a refusal.
                self.wait(&reach, id, started + LONGEST_WAIT, until, false).await
            }
            Call::Wait { turn_id, wait_seconds: seconds } => {
                self.wait(&reach, turn_id, until(seconds), until(seconds), true).await
            }
            Call::History { agent, limit, workspace } => {
                history(client, reach.workspace(workspace)?, agent.unwrap_or_default(), limit.unwrap_or(10)).await
            }
            Call::Interrupt { agent, workspace } => {
                let terminal_id = reach.other_agent(&agent, &reach.workspace(workspace)?).await?.terminal_id;
                client.agents().interrupt(InterruptRequest { terminal_id: terminal_id.clone() }).await?;
                Ok(json!({"interrupted": terminal_id}))
            }
            Call::Respond { turn_id, question_id, action, text } => {
                let only_deny =
                    "You may only deny. A person can approve it, with `agenthost respond` or the dashboard.";
                ensure!(self.can_approve || action == Action::Deny, only_deny);
                let terminal_id = turn_in_reach(&reach, &turn_id).await?.terminal_id;
                reach.check_is_other(&terminal_id)?;
                let response = Some(match action {
                    Action::Deny => Response::Deny(Deny { reason: text.unwrap_or_default() }),
                    Action::Approve => Response::Approve(Approve {}),
                    Action::Text => Response::Text(text.context("`text` is required for an answer in words.")?),
                });
                client.agents().respond(RespondRequest { terminal_id, question_id, response, answers: vec![] }).await?;
                Ok(json!({"turn_id": turn_id, "next": "Call `wait` for the reply."}))
            }
            Call::Close { agent, workspace } => {
                let other = reach.other_agent(&agent, &reach.workspace(workspace)?).await?;
                ensure!(reach.is_delegate(&other), "{agent:?} is no delegate of yours, so only a person can close it.");
                let request = DisposeTerminalRequest { terminal_id: other.terminal_id.clone() };
                client.terminals().dispose_terminal(request).await?;
                Ok(json!({"closed": other.terminal_id}))
            }
        }
    }

    /// Returns an id that stands for the turn until there is one.
    async fn begin(&self, reach: &Reach, ask: Ask) -> Result<String> {
        let (client, workspace_id) = (reach.client.clone(), reach.workspace(ask.workspace)?);
        ensure!(!ask.text.trim().is_empty(), "`text` is empty. Set it to the task.");
        client.agents().check_policy(CheckPolicyRequest { policy: self.policy.clone() }).await?;
        let mut prompt = PromptRequest {
            text: ask.text,
            request_id: ask.request_id.unwrap_or_default(),
            policy: self.policy.clone(),
            ..Default::default()
        };
        let (name, model) = (ask.name.unwrap_or_default(), ask.model.unwrap_or_default());
        let worktree = ask.worktree.unwrap_or_default();
        if !client.is_agent(&ask.agent).await? {
            let is_plain = name.is_empty() && model.is_empty() && worktree.is_empty();
            ensure!(is_plain, "`name`, `model` and `worktree` are for a launch. Set `agent` to a kind of agent.");
            let other = reach.other_agent(&ask.agent, &workspace_id).await?;
            // It would take the place of that agent's own rules.
            prompt.policy.take_if(|_| !reach.is_delegate(&other));
            prompt.terminal_id = other.terminal_id;
        } else if let Some(named) = reach.bindings.iter().find(|it| it.workspace_id == workspace_id && it.name == name)
            && !name.is_empty()
        {
            reach.check_is_other(&named.terminal_id)?;
            prompt.policy.take_if(|_| !reach.is_delegate(named));
        }
        let own = reach.own.clone().unwrap_or_default();
        let cwd = match own.cwd {
            _ if workspace_id != reach.home || self.globals.is_remote() => String::new(),
            cwd if !cwd.is_empty() && own.workspace_id == workspace_id => cwd,
            _ if self.workspace == Workspace::default() => path_text(current_folder()?)?,
            _ => String::new(),
        };
        let launch = GetOrCreateRequest {
            workspace_id,
            agent_id: ask.agent,
            name,
            model,
            worktree,
            cwd,
            env: own_environment(&self.globals),
            trust_workspace: self.trust_workspace,
            idle_timeout: to_proto(Some(IDLE_TIMEOUT)),
            reuse_key: if reach.own.is_none() { ORPHAN_KEY.into() } else { String::new() },
            parent_terminal_id: own.terminal_id,
            ..Default::default()
        };
        let (id, prompted, globals) = (format!("{PENDING}{}", random_id()), Prompted::default(), self.globals.clone());
        self.pending().insert(id.clone(), prompted.clone());
        tokio::spawn(async move {
            let outcome = launch_and_prompt(&client, launch, prompt).await;
            prompted.set(outcome.map_err(|status| globals.describe_status(&status))).ok();
        });
        Ok(id)
    }

    /// `through_questions` also waits for a person's answer, since its caller has seen the question.
    async fn wait(
        &self,
        reach: &Reach,
        mut id: String,
        launch_until: Instant,
        until: Instant,
        through_questions: bool,
    ) -> Result<Value> {
        let left = |until: Instant| until.saturating_duration_since(Instant::now());
        let (pending, mut ignored) = (self.pending().get(&id).cloned(), Vec::new());
        if let Some(prompted) = pending {
            let Ok(outcome) = timeout(left(launch_until), prompted.wait()).await else {
                let next = "The agent is still starting. Call `wait` with this turn_id.";
                return Ok(json!({"turn_id": id, "status": "queued", "next": next}));
            };
            // Only an id that was handed out can be asked for again.
            if !through_questions {
                self.pending().remove(&id);
            }
            (id, ignored) = outcome.clone().map_err(|why| anyhow!(why))?;
        }
        let before = turn_in_reach(reach, &id).await?;
        if !is_final(&before) {
            reach.check_is_other(&before.terminal_id)?;
        }
        if through_questions && before.status() == TurnStatus::Waiting {
            while !left(until).is_zero() && turn_in_reach(reach, &id).await?.question_id == before.question_id {
                reach.client.wait_for_answer(&before.terminal_id, left(until).min(Duration::from_secs(1))).await;
            }
        }
        let mut told = describe(&reach.client.wait_for_turn(&id, left(until)).await?, usize::MAX)?;
        if !ignored.is_empty() {
            told["ignored"] = format!("A live delegate was reused, so {} had no effect.", ignored.join(" and ")).into();
        }
        Ok(told)
    }
}

async fn launch_and_prompt(
    client: &Client,
    launch: GetOrCreateRequest,
    mut prompt: PromptRequest,
) -> Result<(String, Vec<String>), tonic::Status> {
    let mut ignored = Vec::new();
    if prompt.terminal_id.is_empty() {
        // A repeat must launch nothing, also when its delegate has closed.
        if !prompt.request_id.is_empty() {
            let (request_id, text) = (prompt.request_id.clone(), prompt.text.clone());
            let request = FindTurnRequest { workspace_id: launch.workspace_id.clone(), request_id, text };
            if let Some(turn) = client.agents().find_turn(request).await?.into_inner().turn {
                return Ok((turn.turn_id, ignored));
            }
        }
        let found = client.get_or_create(launch).await?;
        prompt.terminal_id = found.binding.unwrap_or_default().terminal_id;
        ignored = found.ignored;
    }
    Ok((client.prompt(prompt).await?.turn_id, ignored))
}

/// Another workspace's turn is as unknown as one that never was.
async fn turn_in_reach(reach: &Reach, id: &str) -> Result<Turn> {
    let turn = match reach.client.wait_for_turn(id, Duration::ZERO).await {
        Err(status) if status.has_reason("TURN_NOT_FOUND") => None,
        outcome => Some(outcome?).filter(|turn| reach.covers(&turn.workspace_id)),
    };
    turn.with_context(|| format!("No turn that you can reach has the id {id:?}. `history` lists those."))
}

async fn list(reach: &Reach, workspace_id: &str) -> Result<Value> {
    let row = |it: &Binding| {
        without_empty(json!({
            "terminal_id": it.terminal_id, "agent": it.agent_id, "name": it.name, "state": render::state(it),
            "detail": it.detail, "branch": it.branch, "is_your_delegate": reach.is_delegate(it),
            "is_you": reach.own.as_ref().is_some_and(|own| own.terminal_id == it.terminal_id),
        }))
    };
    let live = Vec::from_iter(reach.bindings.iter().filter(|it| it.workspace_id == workspace_id).map(row));
    let catalog = reach.client.agents().list_agents(ListAgentsRequest {}).await?.into_inner().agents;
    let installed = Vec::from_iter(catalog.into_iter().filter(|it| it.installed).map(|it| it.agent_id));
    Ok(json!({"workspace": workspace_id, "live": live, "can_launch": installed}))
}

async fn history(client: &Client, workspace_id: String, word: String, limit: usize) -> Result<Value> {
    let (mut turns, mut told) = (client.list_turns(TurnFilter { workspace_id, ..Default::default() }), Vec::new());
    while told.len() < limit.min(50)
        && let Some(turn) = turns.next().await?
    {
        if word.is_empty() || [&turn.agent_id, &turn.name, &turn.terminal_id].contains(&&word) {
            let mut entry = describe(&turn, HISTORY_CHARS)?;
            entry["prompt"] = render::start_of(&turn.prompt, HISTORY_CHARS).into();
            told.push(entry);
        }
    }
    Ok(json!({"turns": told}))
}

/// A reply of more than `chars` characters is cut.
fn describe(turn: &Turn, chars: usize) -> Result<Value> {
    let reply: String = turn.reply.chars().take(chars).collect();
    let next = match turn.status() {
        TurnStatus::Waiting => "It waits for a person's answer. Tell the user, deny it with `respond`, or call `wait`.",
        TurnStatus::Queued | TurnStatus::Running => "It goes on. Call `wait` with this turn_id.",
        _ if reply.len() < turn.reply.len() => "The reply is cut here. `wait` returns all of it.",
        _ => "",
    };
    let question = |it: &agenthost_client::v1::Question| json!({"question_id": it.question_id, "text": it.text});
    Ok(without_empty(json!({
        "turn_id": turn.turn_id, "status": render::words(turn.status().as_str_name()), "reply": reply,
        "detail": turn.detail, "agent": turn.agent_id, "name": turn.name, "terminal_id": turn.terminal_id,
        "questions": Vec::from_iter(turn.questions.iter().map(question)), "files_changed": turn.files_changed,
        "denied": turn.denied, "branch": turn.branch, "worktree": turn.worktree,
        "usage": turn.usage.as_ref().map(output::json_value).transpose()?, "next": next,
    })))
}

/// Every word costs the caller tokens.
fn without_empty(mut value: Value) -> Value {
    let empty = [Value::Null, json!(false), json!(""), json!([])];
    value.as_object_mut().into_iter().for_each(|members| members.retain(|_, member| !empty.contains(member)));
    value
}
