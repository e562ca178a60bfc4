//! Prompts and their turns.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agenthost_core::{
    Error, OpenQuestion, Progress, Prompt, PromptRequest, RequestId, Result, State, TerminalId, TerminalSpec,
    TurnFacts, TurnId, TurnStatus, WorkspaceId,
};
use tokio::sync::watch;

use super::{Handles, Host, TurnReport};
use crate::children::all_gone;
use crate::drivers::StateAccess;
use crate::folders;
use crate::secrets::random;
use crate::time::within;

/// How long a cancel waits for the agent to stop.
pub(super) const CANCEL_PATIENCE: Duration = Duration::from_secs(5);

/// Gets the turn's outcome even if the ledger has forgotten it by then.
pub struct FollowedTurn {
    facts: Arc<TurnFacts>,
    progress: watch::Receiver<Progress>,
}

impl Handles {
    fn follow_turn(&mut self, state: &State, id: &TurnId) -> Result<FollowedTurn> {
        let (facts, progress) = state.turn(id)?;
        if progress.status.is_final() {
            return Ok(FollowedTurn { facts, progress: watch::channel(progress).1 });
        }
        let progress = self.turns.entry(id.clone()).or_insert_with(|| watch::Sender::new(progress)).subscribe();
        Ok(FollowedTurn { facts, progress })
    }
}

impl Host {
    pub fn check_prompt(&self, text: &str, as_command: bool) -> Result<Prompt> {
        if text.len() > self.limits.prompt_bytes {
            let what = format!("The prompt is {} bytes long.", text.len());
            return Err(Error::limit(what, "prompt_bytes", self.limits.prompt_bytes));
        }
        let prompt = Some(Prompt::new(text, as_command)).filter(|prompt| !prompt.text.trim().is_empty());
        prompt.ok_or_else(|| Error::invalid("`text` is required. Set it to the prompt."))
    }

    pub fn prompt(&self, request: PromptRequest) -> Result<FollowedTurn> {
        let opened = self.look(|_, handles| handles.hosted.get(&request.terminal)?.opened().cloned());
        let seen = opened.and_then(|opened| opened.driver.obstacle(request.refuse_if_busy));
        let fresh = TurnId::from_random(random());
        self.update(|state, handles| state.prompt(request, fresh, seen).and_then(|id| handles.follow_turn(state, &id)))
    }

    pub fn turn(&self, id: &TurnId) -> Result<FollowedTurn> {
        self.update(|state, handles| handles.follow_turn(state, id))
    }

    /// The turn of an earlier request, and whether its worktree is still there.
    pub async fn find_turn(
        &self,
        workspace: &WorkspaceId,
        request: &RequestId,
        fingerprint: Option<u64>,
    ) -> Result<Option<(TurnReport, bool)>> {
        let Some(id) = self.read(|state| state.find_turn(workspace, request, fingerprint))? else { return Ok(None) };
        let followed = self.turn(&id)?;
        let is_its_own = |spec: &TerminalSpec| spec.id == followed.facts.terminal;
        // A closing terminal may be about to remove it.
        all_gone(self.look(|state, handles| handles.closing(state, is_its_own))).await.ok();
        let report = self.report_turn(followed).await;
        let path = PathBuf::from(&report.turn.worktree);
        Ok(Some((report, folders::look(&path.clone(), None, move || path.is_dir()).await?)))
    }

    /// Returns when the turn ends, needs a person, or the timeout passes.
    pub async fn wait_for_turn(&self, mut turn: FollowedTurn, timeout: Option<Duration>) -> Result<TurnReport> {
        let needs_caller = |progress: &Progress| progress.status.is_final() || progress.status == TurnStatus::Waiting;
        // A question can be gone again by the time that this wakes.
        let mut until_needed = async || {
            while turn.progress.wait_for(needs_caller).await.is_ok() {
                let standing = self.standing_of(&turn);
                if needs_caller(&standing.0) {
                    return Some(standing);
                }
            }
            None
        };
        let needed = if timeout == Some(Duration::ZERO) { None } else { self.wait(timeout, until_needed()).await? };
        Ok(self.tell(&turn, needed.flatten().unwrap_or_else(|| self.standing_of(&turn))).await)
    }

    /// The cancel stands even if the wait for its outcome is given up.
    pub async fn cancel_turn(&self, mut turn: FollowedTurn) -> TurnReport {
        self.change(|state| state.cancel_turn(&turn.facts));
        within(Some(CANCEL_PATIENCE), turn.progress.wait_for(|progress| progress.status.is_final())).await;
        self.report_turn(turn).await
    }

    async fn report_turn(&self, turn: FollowedTurn) -> TurnReport {
        self.tell(&turn, self.standing_of(&turn)).await
    }

    /// The lock keeps the two of one moment.
    fn standing_of(&self, turn: &FollowedTurn) -> (Progress, Vec<OpenQuestion>) {
        self.read(|state| {
            let progress = turn.progress.borrow().clone();
            let questions = state.questions_of(&turn.facts.terminal).filter(|_| progress.status == TurnStatus::Waiting);
            (progress.clone(), questions.collect())
        })
    }

    /// What it tells holds after a crash too.
    async fn tell(&self, turn: &FollowedTurn, (progress, questions): (Progress, Vec<OpenQuestion>)) -> TurnReport {
        tokio::join!(self.saved(), self.report(&turn.facts, progress, questions)).1
    }

    pub async fn interrupt(&self, id: &TerminalId) -> Result<()> {
        self.opened(id).await?.driver.interrupt().await
    }
}
