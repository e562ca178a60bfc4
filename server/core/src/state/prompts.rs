//! What callers do with turns: queue one, look at it, cancel it.

use std::sync::Arc;
use std::time::Duration;

use super::{State, TurnEvent};
use crate::bindings::TurnStatus;
use crate::error::{Error, Reason, Result};
use crate::ids::{ConversationId, RequestId, TerminalId, TurnId, WorkspaceId};
use crate::turns::{
    DEFAULT_QUEUE_TIMEOUT, Obstacle, Pending, Phase, Progress, Prompt, Stage, Turn, TurnFacts, UNCONFIRMED,
};

pub struct PromptRequest {
    pub terminal: TerminalId,
    pub prompt: Arc<Prompt>,
    /// Of the text as the caller gave it.
    pub fingerprint: u64,
    pub request_id: Option<RequestId>,
    pub queue_timeout: Option<Duration>,
    pub refuse_if_busy: bool,
    pub conversation: Option<ConversationId>,
}

impl State {
    pub fn turn(&self, id: &TurnId) -> Result<(Arc<TurnFacts>, Progress)> {
        self.ledger.get(id)
    }

    /// Queues the prompt as the turn `id`, unless its request id already has a turn. Returns whichever it is.
    ///
    /// `seen` is what the terminal's driver found in the way just now.
    pub fn prompt(&mut self, request: PromptRequest, id: TurnId, seen: Option<Obstacle>) -> Result<TurnId> {
        let PromptRequest { terminal, prompt, fingerprint, request_id, conversation, .. } = request;
        // A retry may come after the terminal has closed, and must still get its turn.
        if let Some((workspace, request_id)) = self.workspace_for_requests(&terminal).zip(request_id.as_ref())
            && let Some(first) = self.ledger.repeated(workspace, request_id, Some(fingerprint))?
        {
            return Ok(first);
        }
        let (workspace, state) = (self.hosted(&terminal)?.workspace.clone(), self.binding(&terminal)?.state);
        let lane = &self.terminals[&terminal].lane;
        let seen = if self.is_hibernated(&terminal) { Some(Obstacle::Waking) } else { seen };
        let is_free = lane.is_empty() && !lane.awaits_retry();
        let obstacle = if is_free { Obstacle::of(state).or(seen) } else { Some(Obstacle::EarlierPrompt) };
        if let Some(why) = obstacle.filter(|why| request.refuse_if_busy && *why != Obstacle::Waking) {
            return Err(Reason::AgentBusy.because(format!("{why} Try later, or leave out `refuse_if_busy`.")));
        }
        let max = self.limits.queued_prompts;
        if lane.queue.len() + lane.deferred.len() >= max {
            return Err(Error::limit("Too many prompts wait for this agent.", "queued_prompts", max));
        }
        self.ledger.check_room(&prompt, !is_free || !lane.deferred.is_empty())?;
        let (timeout, order) = (request.queue_timeout.unwrap_or(DEFAULT_QUEUE_TIMEOUT), self.ledger.latest_order + 1);
        self.record(&terminal, id.clone(), self.now.wall, TurnEvent::Queued(prompt.clone()));
        let facts = TurnFacts { id: id.clone(), terminal, workspace, request: request_id, fingerprint, order }.into();
        let expires_at = self.now.wall.max(prompt.not_before.unwrap_or(self.now.wall)).checked_add(timeout);
        let turn = Turn { facts, stage: Stage::Open { prompt, conversation, expires_at } };
        self.ledger.begin(turn.clone());
        self.ledger.update(&id, TurnStatus::Queued, &obstacle.map_or(UNCONFIRMED.into(), |why| why.to_string()), None);
        if let Some(pending) = self.pending(&turn) {
            self.change_lane(&turn.facts.terminal, |lane, ledger| lane.enqueue(pending, ledger));
        }
        Ok(id)
    }

    /// With a `fingerprint`, it fails if the request had another text.
    pub fn find_turn(
        &self,
        workspace: &WorkspaceId,
        id: &RequestId,
        fingerprint: Option<u64>,
    ) -> Result<Option<TurnId>> {
        self.ledger.repeated(workspace, id, fingerprint)
    }

    fn workspace_for_requests(&self, id: &TerminalId) -> Option<&WorkspaceId> {
        self.open_terminal(id).map(|terminal| &terminal.spec.workspace).or_else(|| self.ledger.workspace_of(id))
    }

    /// An open turn as its lane holds it.
    pub(super) fn pending(&self, turn: &Turn) -> Option<Pending> {
        let Stage::Open { prompt, conversation, expires_at } = turn.stage.clone() else { return None };
        let left = expires_at.map(|at| at.duration_since(self.now.wall).unwrap_or_default());
        let expires_at = left.and_then(|left| self.now.instant.checked_add(left));
        Some(Pending { turn: turn.facts.id.clone(), prompt, conversation, expires_at })
    }

    pub fn cancel_turn(&mut self, turn: &TurnFacts) {
        self.change_lane(&turn.terminal, |lane, ledger| lane.cancel(&turn.id, ledger));
    }

    /// Whether a crash now would leave some turn unknown.
    pub fn is_delivering(&self) -> bool {
        let mut actives = self.terminals.values().filter_map(|terminal| terminal.lane.active.as_ref());
        actives.any(|active| matches!(active.phase, Phase::Unconfirmed | Phase::Command))
    }
}
