//! One task in an agent of its own, from its launch to the end of its last process.
//!
//! Every step can be made again under the same request id. So the host's turns are the job's only state, and any
//! caller can pick it up.

use std::time::Duration;

use serde_json::Value;
use tonic::{Code, Status};

use crate::{
    Client, Schema, StatusExt, random_id, retry,
    status::{host_too_old, invalid},
    v1::{
        CancelTurnRequest, CheckPolicyRequest, DisposeTerminalRequest, FindTurnRequest, FindTurnResponse,
        GetOrCreateRequest, ListTerminalsRequest, Otherwise, Policy, PromptRequest, Turn, TurnStatus, Usage,
    },
};

/// The first reply, and two more if it does not fit the schema.
const ATTEMPTS: u32 = 3;
const MAX_ID_BYTES: usize = 200;
/// The host closes the agent of a caller that has died. With a schema, that caller gets longer to come back and ask again.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const IDLE_TIMEOUT_WITH_SCHEMA: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Default)]
pub struct Job {
    /// Which agent to launch, and how. The job sets `reuse_key`.
    pub launch: GetOrCreateRequest,
    pub text: String,
    /// The same id picks up the same job, for a day. Empty: a random one.
    pub request_id: String,
    /// Unset: every question is denied.
    pub policy: Option<Policy>,
    pub schema: Option<Schema>,
    pub retry_on_limit: bool,
    /// Leave the agent running at the end.
    pub keep: bool,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct JobOutcome {
    /// The last turn, with the usage, changed files and denials of all. `worktree` is empty if that has been removed.
    pub turn: Turn,
    /// The JSON that fits the schema, or without a schema the reply. Unset if the job did not succeed.
    pub result: Option<Value>,
    /// Why the last reply does not fit the schema.
    pub mismatch: Option<String>,
}

/// A job whose turns the caller follows itself. [`Client::run`] is the short way.
#[derive(Debug)]
pub struct RunningJob {
    client: Client,
    job: Job,
    turn: Turn,
    attempt: u32,
    earlier: Vec<Turn>,
    /// Not the turn's terminal, if another caller finished the same job during this launch.
    launched: Option<String>,
}

impl Job {
    /// A name for a branch that follows from the request id, so that running the job again finds the same one.
    pub fn default_branch(request_id: &str) -> String {
        let plain = |sign: char| if sign.is_ascii_alphanumeric() || sign == '_' { sign } else { '-' };
        format!("agenthost/{}", request_id.chars().map(plain).collect::<String>())
    }

    fn policy(&self) -> Policy {
        self.policy.clone().unwrap_or(Policy { otherwise: Otherwise::Deny.into(), ..Default::default() })
    }

    fn prompt(&self, terminal_id: &str, request_id: String, text: String) -> PromptRequest {
        let (policy, retry_on_limit) = (Some(self.policy()), self.retry_on_limit);
        PromptRequest {
            terminal_id: terminal_id.into(),
            text,
            request_id,
            policy,
            retry_on_limit,
            ..Default::default()
        }
    }

    fn with_instruction(&self, text: &str) -> String {
        self.schema.as_ref().map_or_else(|| text.to_owned(), |schema| format!("{text}\n\n{}", schema.instruction()))
    }

    fn check(&self) -> Result<(), Status> {
        let fault = if self.text.trim().is_empty() {
            "The prompt is empty. Say what the agent is to do."
        } else if self.request_id.len() > MAX_ID_BYTES {
            "The request id is over 200 bytes. Use a shorter one."
        } else if !self.launch.reuse_key.is_empty() || self.launch.keep_shell {
            "A job has an agent of its own, so it takes no `reuse_key` or `keep_shell`. Leave them out."
        } else {
            return Ok(());
        };
        Err(invalid(fault))
    }
}

impl Client {
    /// Does the job to its end. A turn that did not complete is no error: read the outcome.
    pub async fn run(&self, job: Job) -> Result<JobOutcome, Status> {
        let mut job = self.start_job(job).await?;
        loop {
            let turn = self.wait_for_end(&job.turn().turn_id, Duration::MAX).await?;
            if let Some(outcome) = job.advance(turn).await? {
                return Ok(outcome);
            }
        }
    }

    /// Launches and prompts the job's agent, unless its request id has a turn already.
    pub async fn start_job(&self, mut job: Job) -> Result<RunningJob, Status> {
        if job.request_id.is_empty() {
            job.request_id = random_id();
        }
        job.check()?;
        let text = job.with_instruction(&job.text);
        let found = self.find_turn(&job, job.request_id.clone(), text.clone()).await?.turn;
        let turn = Turn::default();
        let mut running = RunningJob { client: self.clone(), job, turn, attempt: 1, earlier: vec![], launched: None };
        running.turn = match found {
            Some(turn) => turn,
            None => running.launch(text).await?,
        };
        Ok(running)
    }

    async fn find_turn(&self, job: &Job, request_id: String, text: String) -> Result<FindTurnResponse, Status> {
        let request = FindTurnRequest { workspace_id: job.launch.workspace_id.clone(), request_id, text };
        let found = retry(|| async { self.agents().find_turn(request.clone()).await }).await;
        found.map_err(|status| if status.code() == Code::Unimplemented { host_too_old("jobs") } else { status })
    }
}

impl RunningJob {
    pub fn request_id(&self) -> &str {
        &self.job.request_id
    }

    /// The turn to follow, as it was when it was queued or found.
    pub fn turn(&self) -> &Turn {
        &self.turn
    }

    /// This caller found the job's turn, and launched nothing.
    pub fn was_picked_up(&self) -> bool {
        self.launched.is_none()
    }

    async fn launch(&mut self, text: String) -> Result<Turn, Status> {
        let Self { client, job, .. } = &*self;
        let check = CheckPolicyRequest { policy: job.policy.clone() };
        retry(|| async { client.agents().check_policy(check.clone()).await }).await?;
        let idle_timeout = if job.schema.is_some() { IDLE_TIMEOUT_WITH_SCHEMA } else { IDLE_TIMEOUT };
        let launch = GetOrCreateRequest {
            reuse_key: format!("run:{}", job.request_id),
            idle_timeout: job.launch.idle_timeout.or(idle_timeout.try_into().ok().filter(|_| !job.keep)),
            // For turns that the job does not prompt, as when a background process wakes the agent.
            policy: job.launch.policy.clone().or((!job.keep).then(|| job.policy())),
            ..job.launch.clone()
        };
        let terminal_id = client.get_or_create(launch).await?.binding.unwrap_or_default().terminal_id;
        let prompted = client.prompt(job.prompt(&terminal_id, job.request_id.clone(), text)).await;
        // A request id that another text has taken meanwhile may be running in this very agent.
        if prompted.as_ref().is_err_and(|why| !why.is_disconnect() && !why.has_reason("REQUEST_ID_REUSED")) {
            self.dispose(&terminal_id).await?;
        }
        self.launched = Some(terminal_id);
        prompted
    }

    /// Takes the turn once it has ended. `None` means that the agent has been asked again: follow [`Self::turn`].
    pub async fn advance(&mut self, ended: Turn) -> Result<Option<JobOutcome>, Status> {
        let checked = match &self.job.schema {
            _ if ended.status() != TurnStatus::Completed => None,
            Some(schema) => Some(schema.check(&ended.reply)),
            None => Some(Ok(ended.reply.clone().into())),
        };
        if let Some(Err(fault)) = checked.as_ref().filter(|_| self.attempt < ATTEMPTS)
            && let Some(next) = self.ask_again(&ended.terminal_id, fault).await?
        {
            self.attempt += 1;
            self.turn = next;
            self.earlier.push(ended);
            return Ok(None);
        }
        if ended.status() != TurnStatus::Interrupted || !self.is_viewed(&ended).await? {
            self.close().await?;
        }
        let mut turn = self.earlier.iter().rev().fold(ended, with_earlier);
        let first = self.client.find_turn(&self.job, self.job.request_id.clone(), String::new()).await?;
        if !first.has_worktree {
            turn.worktree.clear();
        }
        let (result, mismatch) = (checked.clone().and_then(Result::ok), checked.and_then(Result::err));
        Ok(Some(JobOutcome { turn, result, mismatch }))
    }

    /// A person who interrupts a job in its terminal has taken it over. Its idle timeout closes it after them.
    async fn is_viewed(&self, turn: &Turn) -> Result<bool, Status> {
        let request = ListTerminalsRequest { workspace_id: turn.workspace_id.clone() };
        let open = retry(|| async { self.client.terminals().list_terminals(request.clone()).await }).await?.terminals;
        Ok(open.iter().any(|terminal| terminal.terminal_id == turn.terminal_id && terminal.viewed))
    }

    /// `None` if the agent is gone.
    async fn ask_again(&self, terminal_id: &str, fault: &str) -> Result<Option<Turn>, Status> {
        let request_id = format!("{}#{}", self.job.request_id, self.attempt + 1);
        if let Some(turn) = self.client.find_turn(&self.job, request_id.clone(), String::new()).await?.turn {
            return Ok(Some(turn));
        }
        let text = self.job.with_instruction(&format!("Your reply did not fit: {fault}. Do not redo the work."));
        match self.client.prompt(self.job.prompt(terminal_id, request_id.clone(), text)).await {
            Err(status) if status.has_reason("TERMINAL_NOT_FOUND") || status.has_reason("NO_AGENT") => Ok(None),
            // Another caller was first, with other words for the fault.
            Err(status) if status.has_reason("REQUEST_ID_REUSED") => {
                Ok(self.client.find_turn(&self.job, request_id, String::new()).await?.turn)
            }
            outcome => outcome.map(Some),
        }
    }

    /// Stops the turn, and closes the agent unless it is to be kept.
    pub async fn cancel(&self) -> Result<(), Status> {
        let request = CancelTurnRequest { turn_id: self.turn.turn_id.clone() };
        retry(|| async { self.client.agents().cancel_turn(request.clone()).await }).await?;
        self.close().await
    }

    async fn close(&self) -> Result<(), Status> {
        if let Some(spare) = self.launched.as_ref().filter(|id| **id != self.turn.terminal_id) {
            self.dispose(spare).await?;
        }
        if self.job.keep { Ok(()) } else { self.dispose(&self.turn.terminal_id).await }
    }

    async fn dispose(&self, terminal_id: &str) -> Result<(), Status> {
        let request = DisposeTerminalRequest { terminal_id: terminal_id.into() };
        retry(|| async { self.client.terminals().dispose_terminal(request.clone()).await }).await.map(drop)
    }
}

fn with_earlier(mut turn: Turn, earlier: &Turn) -> Turn {
    // A sum that lacks a part would be wrong.
    turn.usage = turn.usage.zip(earlier.usage).map(|(one, other)| Usage {
        input_tokens: one.input_tokens + other.input_tokens,
        output_tokens: one.output_tokens + other.output_tokens,
        cache_read_tokens: one.cache_read_tokens + other.cache_read_tokens,
        cache_write_tokens: one.cache_write_tokens + other.cache_write_tokens,
        cost_usd: one.cost_usd.zip(other.cost_usd).map(|(one, other)| one + other),
    });
    turn.files_changed.retain(|file| !earlier.files_changed.contains(file));
    turn.files_changed.splice(..0, earlier.files_changed.iter().cloned());
    turn.denied.splice(..0, earlier.denied.iter().cloned());
    turn.prompt.clone_from(&earlier.prompt);
    Turn { created_at: earlier.created_at, started_at: earlier.started_at, ..turn }
}
