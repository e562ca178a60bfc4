//! One agent's prompts: a queue and the turn at its head. It does no I/O, and moves in step with the binding.

use std::{collections::VecDeque, sync::Arc, time::Instant};

use serde::{Deserialize, Serialize};

use super::{
    Ledger, Turn,
    outcome::{Reader, Reading},
    saved::IN_DOUBT,
    text::Prompt,
};
use crate::{
    bindings::{AgentState, Binding, Effect, TurnEnd, TurnStatus},
    ids::SessionId,
};

pub(super) const CANCELLED: &str = "The turn was cancelled before the agent took it.";
const EARLIER_PROMPT: &str = "An earlier prompt has not finished.";

#[derive(Debug, Clone)]
pub(super) struct Pending {
    pub turn: Arc<Turn>,
    pub prompt: Arc<Prompt>,
    pub session: Option<SessionId>,
    pub expires_at: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    /// The text is in the box, and the agent has not confirmed it.
    Unconfirmed,
    /// The same, or less, but a host that then crashed was typing it.
    InDoubt,
    /// A command has had its Enter. No hook will confirm it.
    Command,
    Running,
    /// It is over, and its reply or reason is being read from the transcript or the screen.
    Ending,
}

#[derive(Debug)]
pub(super) struct Active {
    pub pending: Pending,
    pub phase: Phase,
    /// For an agent whose hooks do not tell the whole outcome.
    pub reader: Option<Reader>,
    /// A caller has asked to stop it.
    pub cancelled: bool,
    /// The keys that stop it are still to be pressed.
    pub interrupt_due: bool,
}

impl Active {
    /// Keys cannot take back a prompt that is on its way in, so it is interrupted once it runs.
    pub fn wants_interrupt(&self) -> bool {
        self.interrupt_due && matches!(self.phase, Phase::Running | Phase::Command)
    }
}

/// Text that may sit in the input box though nobody just typed it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Leftover {
    Ours,
    /// Some agents put a prompt back when its turn is interrupted.
    Theirs,
}

#[derive(Debug, Default)]
pub struct Lane {
    pub(super) queue: VecDeque<Pending>,
    pub(super) active: Option<Active>,
    pub(super) leftover: Option<Leftover>,
    /// The question that Respond has pressed keys for.
    pub(super) answered: Option<String>,
    /// The latest prompt that ended unconfirmed, and that the agent may yet take.
    unconfirmed: Option<Arc<Prompt>>,
    /// A task is delivering its prompts.
    pub(super) driven: bool,
}

impl Lane {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.active.is_none()
    }

    pub(super) fn queued(&self) -> usize {
        self.queue.len()
    }

    /// Returns whether the caller must start the task that delivers it.
    pub(super) fn push(&mut self, pending: Pending) -> bool {
        self.queue.push_back(pending);
        !std::mem::replace(&mut self.driven, true)
    }

    /// Makes the first prompt the active one.
    pub(super) fn activate(&mut self, reader: Option<Reader>) -> Option<Pending> {
        let pending = self.queue.pop_front()?;
        let phase = Phase::Unconfirmed;
        self.active = Some(Active { pending: pending.clone(), phase, reader, cancelled: false, interrupt_due: false });
        Some(pending)
    }

    /// Puts the active prompt back, before any of it has been typed.
    pub(super) fn deactivate(&mut self, ledger: &mut Ledger) {
        match self.active.take_if(|active| active.phase == Phase::Unconfirmed) {
            Some(active) if active.cancelled => {
                ledger.end(&active.pending.turn, TurnStatus::NotDelivered, "", CANCELLED)
            }
            Some(active) => self.queue.push_front(active.pending),
            None => {}
        }
    }

    /// For a command that is about to get its Enter. Returns whether its turn is still open.
    pub(super) fn begin_command(&mut self) -> bool {
        let Some(active) = self.active.as_mut().filter(|active| active.phase == Phase::Unconfirmed) else {
            return false;
        };
        active.phase = Phase::Command;
        active.pending.turn.update(TurnStatus::Running, "", None);
        self.leftover = None;
        true
    }

    /// A prompt of ours may be in the terminal's input, unread.
    pub fn is_typing(&self) -> bool {
        self.active.as_ref().is_some_and(|active| matches!(active.phase, Phase::Unconfirmed | Phase::InDoubt))
    }

    /// Withdraws the turn if it is queued, and has it stopped if it is active.
    pub(super) fn cancel(&mut self, turn: &Turn, ledger: &mut Ledger) {
        self.withdraw(|pending| pending.turn.id == turn.id, CANCELLED, ledger);
        if let Some(active) = self.active.as_mut().filter(|active| active.pending.turn.id == turn.id) {
            (active.cancelled, active.interrupt_due) = (true, true);
        }
    }

    pub(super) fn expire(&mut self, now: Instant, ledger: &mut Ledger) {
        let expired = |pending: &Pending| pending.expires_at.is_some_and(|at| at <= now);
        self.withdraw(expired, "The agent did not become free within `queue_timeout`.", ledger);
    }

    pub(super) fn next_expiry(&self) -> Option<Instant> {
        self.queue.iter().filter_map(|pending| pending.expires_at).min()
    }

    /// Why a new prompt could not be typed now.
    pub(super) fn reason_to_wait(&self, binding: &Binding) -> Option<&'static str> {
        if self.is_empty() { busy_because(binding.state) } else { Some(EARLIER_PROMPT) }
    }

    /// Returns what is left to read of a turn that just ended.
    pub fn hear(&mut self, effect: &Effect, ledger: &mut Ledger) -> Option<Reading> {
        match (effect, &mut self.active) {
            (Effect::Submitted(text), active) => {
                self.leftover = None;
                let is_earlier_prompt = |text: &String| {
                    self.unconfirmed.as_ref().is_some_and(|earlier| earlier.is_wholly_in(text))
                        && active.as_ref().is_some_and(|active| !active.pending.prompt.is_wholly_in(text))
                };
                if text.as_ref().is_some_and(is_earlier_prompt) {
                    self.unconfirmed = None;
                } else if let Some(active) = active
                    && (active.phase == Phase::Command
                        || matches!(active.phase, Phase::Unconfirmed | Phase::InDoubt)
                            && text.as_ref().is_none_or(|text| active.pending.prompt.resembles(text)))
                {
                    (active.phase, self.unconfirmed) = (Phase::Running, None);
                }
            }
            (Effect::TurnEnded(end), Some(active)) if matches!(active.phase, Phase::Running | Phase::Command) => {
                let mut end = end.clone();
                // Some agents report an interrupt as a plain stop.
                if active.cancelled && end.status == TurnStatus::Completed && end.reply.is_none() {
                    (end.status, end.detail) = (TurnStatus::Interrupted, "The turn was cancelled.".into());
                }
                self.leftover = (end.status == TurnStatus::Interrupted).then_some(Leftover::Ours);
                let is_prompt = active.phase == Phase::Running;
                if let Some(reader) = active.reader.take().filter(|reader| is_prompt && reader.adds_to(&end)) {
                    active.phase = Phase::Ending;
                    return Some(Reading { reader, pending: active.pending.clone(), end });
                }
                self.end_active(&end, ledger);
            }
            (Effect::TurnEnded(end), None) if end.status == TurnStatus::Interrupted => {
                self.leftover = self.leftover.or(Some(Leftover::Theirs));
            }
            (Effect::Began, None) => self.leftover = None,
            (Effect::Gone(reason), _) => self.abandon(reason.describe(), ledger),
            _ => {}
        }
        None
    }

    pub fn see(&mut self, binding: &Binding, ledger: &mut Ledger) {
        let moved_on = |pending: &Pending| pending.session.is_some() && pending.session != binding.session;
        self.withdraw(moved_on, "The agent is no longer in the given conversation.", ledger);
        let Some(active) =
            self.active.as_ref().filter(|active| matches!(active.phase, Phase::Running | Phase::Command))
        else {
            return;
        };
        match binding.state {
            AgentState::Waiting if binding.question_id != self.answered => {
                active.pending.turn.update(TurnStatus::Waiting, &binding.detail, binding.question_id.as_ref());
            }
            AgentState::Suspended => active.pending.turn.update(TurnStatus::Running, "The agent is suspended.", None),
            _ => active.pending.turn.update(TurnStatus::Running, "", None),
        }
    }

    /// Ends the queued turns that `is_chosen` picks, as not delivered.
    fn withdraw(&mut self, is_chosen: impl Fn(&Pending) -> bool, why: &str, ledger: &mut Ledger) {
        self.queue.retain(|pending| {
            let chosen = is_chosen(pending);
            if chosen {
                ledger.end(&pending.turn, TurnStatus::NotDelivered, "", why);
            }
            !chosen
        });
    }

    pub(super) fn end_active(&mut self, end: &TurnEnd, ledger: &mut Ledger) {
        if let Some(active) = self.active.take() {
            if matches!(active.phase, Phase::Unconfirmed | Phase::InDoubt) {
                self.unconfirmed = Some(active.pending.prompt.clone());
            }
            ledger.end(&active.pending.turn, end.status, end.reply.as_deref().unwrap_or_default(), &end.detail);
        }
    }

    fn abandon(&mut self, cause: &str, ledger: &mut Ledger) {
        let undelivered = format!("The prompt was not delivered: {cause}.");
        self.withdraw(|_| true, &undelivered, ledger);
        self.leftover = None;
        let (status, detail) = match self.active.as_ref().map(|active| &active.phase) {
            // A turn that is over keeps its outcome, whatever becomes of the agent.
            None | Some(Phase::Ending) => return,
            Some(Phase::InDoubt) => (TurnStatus::Unknown, IN_DOUBT.into()),
            Some(Phase::Unconfirmed) => (TurnStatus::NotDelivered, undelivered),
            Some(Phase::Command | Phase::Running) => {
                (TurnStatus::AgentExited, format!("The turn did not finish: {cause}."))
            }
        };
        self.end_active(&TurnEnd { status, reply: None, detail }, ledger);
    }
}

pub(super) fn busy_because(state: AgentState) -> Option<&'static str> {
    match state {
        AgentState::Idle | AgentState::Failed => None,
        AgentState::Working => Some("The agent is working."),
        AgentState::Waiting => Some("The agent is waiting for an answer."),
        AgentState::Suspended => Some("The agent is suspended."),
    }
}

#[cfg(test)]
mod tests;
