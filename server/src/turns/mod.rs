//! Prompts and replies.

mod control;
mod delivery;
mod keys;
mod lane;
mod ledger;
mod outcome;
mod rules;
mod saved;
mod text;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub use self::{
    control::Response,
    keys::press_steps,
    lane::Lane,
    ledger::{Ledger, Progress, Turn},
    rules::RuleWatch,
    saved::{SavedLane, TurnRecord},
};
use self::{lane::Pending, text::Prompt};
use crate::{
    bindings::TurnStatus,
    error::{Error, Reason, Result},
    host::Host,
    ids::{RequestId, SessionId, TerminalId, TurnId},
    time::within,
};

const DEFAULT_QUEUE_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct PromptRequest {
    pub terminal: TerminalId,
    pub text: String,
    pub request_id: Option<RequestId>,
    pub queue_timeout: Option<Duration>,
    pub refuse_if_busy: bool,
    pub as_command: bool,
    pub session: Option<SessionId>,
}

impl Host {
    pub fn prompt(self: &Arc<Self>, request: PromptRequest) -> Result<Arc<Turn>> {
        let id = &request.terminal;
        if request.text.len() > self.limits.prompt_bytes {
            let what = format!("The prompt is {} bytes long.", request.text.len());
            return Err(Error::limit(what, "prompt_bytes", self.limits.prompt_bytes));
        }
        let prompt = Prompt::new(&request.text, request.as_command);
        if prompt.is_blank() {
            return Err(Error::invalid("`text` is required. Set it to the prompt."));
        }
        let fingerprint = text::fingerprint(&request.text);

        // The screen is read outside the lock.
        let screen_wait = request.refuse_if_busy.then(|| self.obstacle_in(id)).flatten();

        let mut state = self.lock();
        // A retry may come after the terminal has closed, and must still get its turn.
        let workspace = state.terminals.get(id).map(|entry| &entry.workspace).or_else(|| state.turns.workspace_of(id));
        if let Some((workspace, request_id)) = workspace.zip(request.request_id.as_ref())
            && let Some(first) = state.turns.repeated(workspace, request_id, fingerprint)?
        {
            return Ok(first);
        }
        let (hosted, binding) = (state.hosted(id)?, state.binding(id)?);
        let lane = &state.entry(id)?.lane;
        let has_draft = hosted.terminal().is_some_and(|terminal| terminal.typing.lock().typed.draft > 0);
        let wait = lane.reason_to_wait(&binding).or(screen_wait).or(has_draft.then_some(delivery::DRAFT));
        if let Some(why) = wait.filter(|_| request.refuse_if_busy) {
            return Err(Reason::AgentBusy.because(format!("{why} Try later, or leave out `refuse_if_busy`.")));
        }
        if lane.queued() >= self.limits.queued_prompts {
            return Err(Error::limit(
                "Too many prompts wait for this agent.",
                "queued_prompts",
                self.limits.queued_prompts,
            ));
        }
        let turn = state.turns.begin(id, &hosted.workspace, request.request_id, fingerprint);
        turn.update(TurnStatus::Queued, wait.unwrap_or(delivery::TYPING), None);
        let expires_at = Instant::now().checked_add(request.queue_timeout.unwrap_or(DEFAULT_QUEUE_TIMEOUT));
        let pending = Pending { turn: turn.clone(), prompt: Arc::new(prompt), session: request.session, expires_at };
        let state = &mut *state;
        let lane = &mut state.terminals.get_mut(id).ok_or_else(Error::stopping)?.lane;
        if lane.push(pending) {
            tokio::spawn(self.clone().drive(hosted.clone()));
        }
        lane.see(&binding, &mut state.turns);
        hosted.terminal().inspect(|terminal| terminal.poke());
        Ok(turn)
    }

    pub fn turn(&self, id: &TurnId) -> Result<Arc<Turn>> {
        self.lock().turns.get(id)
    }

    /// Returns when the turn ends, needs a person, or the timeout passes.
    pub async fn wait_for_turn(&self, turn: &Turn, timeout: Option<Duration>) -> Result<Progress> {
        let needs_caller = |progress: &Progress| progress.status.is_final() || progress.status == TurnStatus::Waiting;
        tokio::select! {
            biased;
            progress = within(timeout, turn.wait_until(needs_caller)) => Ok(progress.unwrap_or_else(|| turn.progress())),
            () = self.finished.cancelled() => Err(Error::stopping()),
        }
    }
}
