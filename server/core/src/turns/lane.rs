//! One agent's prompts: a queue, and the turn at its head. It moves in step with the binding.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::{CANCELLED, IN_DOUBT, Ledger, Prompt, UNCONFIRMED};
use crate::bindings::{AgentEffect, AgentState, Binding, TurnEnd, TurnStatus};
use crate::ids::{ConversationId, TurnId};

#[derive(Debug, Clone)]
pub struct Pending {
    pub turn: TurnId,
    pub prompt: Arc<Prompt>,
    /// It is for this conversation only.
    pub conversation: Option<ConversationId>,
    pub expires_at: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// The text is on its way in, and the agent has not confirmed it.
    Unconfirmed,
    /// The same, or less, but a host that then crashed was delivering it.
    InDoubt,
    /// A command has been entered. No hook will confirm it.
    Command,
    Running,
    /// It is over, and its reply or reason is being read from the transcript.
    Ending,
}

/// The prompt that has left the queue.
#[derive(Debug, Clone)]
pub struct Active {
    pub pending: Pending,
    pub phase: Phase,
    /// Set for an agent whose hooks do not tell the whole outcome.
    pub transcript: Option<TranscriptMark>,
    /// It has been entered, and nobody else has typed since. So the next prompt that the agent takes is this one.
    pub is_next: bool,
    /// The agent has put it back in the input box.
    pub is_returned: bool,
    /// How many more prompts the agent has taken within the turn, as when a Stop hook sends it back.
    pub follow_ups: u32,
    /// A caller has asked to stop it.
    pub cancelled: bool,
    /// The agent has yet to be told so.
    pub interrupt_due: bool,
    /// When this host took over that duty from an earlier one.
    pub cancel_adopted_at: Option<Instant>,
    /// How the hooks said that it ended, while its transcript is read.
    pub end: Option<TurnEnd>,
}

/// The kinds of key that a person or a caller has pressed since the agent entered its state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct KeysSeen {
    pub any: bool,
    pub interrupt: bool,
    pub answer: bool,
    pub ends_in_enter: bool,
}

/// Where to look in the agent's transcript for what its hooks leave out.
#[derive(Debug, Clone)]
pub struct TranscriptMark {
    /// The file, and its length before the prompt. Unset, all of it is read.
    pub before: Option<(Arc<str>, u64)>,
    /// It tells why a turn failed.
    pub has_failures: bool,
}

impl Active {
    pub fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Running | Phase::Command)
    }

    /// It may be in the terminal's input, unread.
    pub fn is_on_its_way(&self) -> bool {
        matches!(self.phase, Phase::Unconfirmed | Phase::InDoubt)
    }

    /// A prompt that is on its way in cannot be taken back, so it is interrupted once it runs.
    pub fn wants_interrupt(&self) -> bool {
        self.interrupt_due && self.is_running()
    }
}

/// Text that may sit in the input box though nobody just typed it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leftover {
    Ours,
    /// Some agents put a prompt back when its turn is interrupted.
    Theirs,
}

/// What a lane keeps across a restart. Its queue is rebuilt from the open turns.
#[derive(Default)]
pub struct SavedLane {
    pub active: Option<SavedActive>,
    pub leftover: Option<Leftover>,
    /// Only from a released host: the question whose keys it had pressed, and which it kept open.
    pub answered: Option<String>,
    pub unconfirmed: Option<Arc<Prompt>>,
    pub keys: Option<KeysSeen>,
    pub was_told_to_stop: bool,
}

pub struct SavedActive {
    pub turn: TurnId,
    pub phase: Phase,
    pub cancelled: bool,
    pub interrupt_due: bool,
    pub follow_ups: u32,
    pub transcript_before: Option<(Arc<str>, u64)>,
    pub end: Option<TurnEnd>,
}

#[derive(Debug, Default)]
pub(crate) struct Lane {
    pub queue: VecDeque<Pending>,
    /// Those that wait for a time, and join the queue then.
    pub deferred: Vec<Pending>,
    pub active: Option<Active>,
    pub leftover: Option<Leftover>,
    /// The latest prompt that ended unconfirmed, and that the agent may yet take.
    unconfirmed: Option<Arc<Prompt>>,
    /// They count only in the phase that began at this time.
    pub keys: Option<(Instant, KeysSeen)>,
    /// A host has, or may have, pressed the interrupt keys in this turn. The agent can read them in a later phase.
    pub was_told_to_stop: bool,
    /// Why the agent is about to go, if it told.
    pub last_words: Option<String>,
}

impl Lane {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.active.is_none()
    }

    pub fn active_in(&mut self, phase: Phase) -> Option<&mut Active> {
        self.active.as_mut().filter(|active| active.phase == phase)
    }

    /// Makes the first prompt the active one.
    pub fn activate(&mut self, transcript: Option<TranscriptMark>, ledger: &mut Ledger) {
        let may_go = self.has_next();
        let Some(pending) = self.queue.pop_front_if(|_| may_go) else { return };
        ledger.update(&pending.turn, TurnStatus::Queued, UNCONFIRMED, None);
        self.was_told_to_stop = false;
        let phase = Phase::Unconfirmed;
        self.active = Some(Active {
            pending,
            phase,
            transcript,
            is_next: false,
            is_returned: false,
            follow_ups: 0,
            cancelled: false,
            interrupt_due: false,
            cancel_adopted_at: None,
            end: None,
        });
    }

    /// Puts the active prompt back, before any of it has reached the agent.
    pub fn deactivate(&mut self, ledger: &mut Ledger) {
        if self.active_in(Phase::Unconfirmed).is_some() {
            self.put_back(ledger);
        }
    }

    /// The same, also for one that was in doubt, on the agent's word that it will not take it.
    pub fn put_back(&mut self, ledger: &mut Ledger) {
        let Some(active) = self.active.take_if(|active| active.is_on_its_way()) else { return };
        if active.cancelled {
            ledger.end(&active.pending.turn, TurnStatus::NotDelivered, "", CANCELLED);
        } else {
            self.queue.push_front(active.pending);
        }
    }

    pub fn begin_command(&mut self) {
        if let Some(active) = self.active_in(Phase::Unconfirmed) {
            active.phase = Phase::Command;
            self.leftover = None;
        }
    }

    /// Withdraws the turn if it is queued, and has it stopped if it is active.
    pub fn cancel(&mut self, turn: &TurnId, ledger: &mut Ledger) {
        self.withdraw(|pending| pending.turn == *turn, CANCELLED, ledger);
        if let Some(active) = self.active.as_mut().filter(|active| active.pending.turn == *turn) {
            active.cancelled = true;
            active.interrupt_due = true;
        }
    }

    pub fn expire(&mut self, now: Instant, ledger: &mut Ledger) {
        let expired = |pending: &Pending| pending.expires_at.is_some_and(|at| at <= now);
        self.withdraw(expired, "The agent did not become free within `queue_timeout`.", ledger);
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        self.queue.iter().filter_map(|pending| pending.expires_at).min()
    }

    /// Follows a step of the agent. Returns how a turn ended whose outcome must now be read from the transcript.
    pub fn hear(&mut self, effect: &AgentEffect, ledger: &mut Ledger) -> Option<TurnEnd> {
        self.was_told_to_stop &=
            !matches!(effect, AgentEffect::TurnEnded(_) | AgentEffect::Began | AgentEffect::Gone(_));
        match (effect, &mut self.active) {
            (AgentEffect::Submitted(text), _) => self.confirm(text.as_deref()),
            (AgentEffect::TurnEnded(end), Some(active)) if active.is_running() => {
                let mut end = end.clone();
                let is_bare_stop = end.status == TurnStatus::Completed && end.reply.is_none();
                // Some agents report an interrupt as a plain stop.
                if active.cancelled && is_bare_stop {
                    end = TurnEnd::without_reply(TurnStatus::Interrupted, "The turn was cancelled.");
                }
                let is_back = end.status == TurnStatus::Interrupted || std::mem::take(&mut active.is_returned);
                self.leftover = is_back.then_some(Leftover::Ours);
                let tells_more = |transcript: &TranscriptMark| match end.status {
                    TurnStatus::Completed => is_bare_stop,
                    status => status == TurnStatus::Failed && transcript.has_failures,
                };
                if active.phase == Phase::Running && active.transcript.as_ref().is_some_and(tells_more) {
                    active.phase = Phase::Ending;
                    active.end = Some(end.clone());
                    return Some(end);
                }
                self.end_active(&end, ledger);
            }
            (AgentEffect::TurnEnded(end), None) if end.status == TurnStatus::Interrupted => {
                self.leftover = self.leftover.or(Some(Leftover::Theirs));
            }
            (AgentEffect::PromptReturned, Some(active)) => active.is_returned = active.is_running(),
            (AgentEffect::PromptReturned, None) => self.leftover = self.leftover.or(Some(Leftover::Theirs)),
            (AgentEffect::Began, None) => self.leftover = None,
            (AgentEffect::Gone(reason), _) => {
                let last_words = self.last_words.take();
                self.abandon(last_words.as_deref().unwrap_or(reason.describe()), ledger);
            }
            _ => {}
        }
        None
    }

    /// The agent took a prompt, which may be ours, an earlier one that we gave up on, or a person's.
    fn confirm(&mut self, text: Option<&str>) {
        let leftover = self.leftover.take();
        let Some(active) = &mut self.active else { return };
        active.follow_ups = active.follow_ups.saturating_add((active.phase == Phase::Running).into());
        let ours = &active.pending.prompt;
        let earlier = self.unconfirmed.as_ref().zip(text);
        // Agents rewrite text, so its letters are asked only where its place leaves a doubt.
        let could_be_ours = active.is_next && self.unconfirmed.is_none() || text.is_none_or(|it| ours.resembles(it));
        if earlier.is_some_and(|(earlier, text)| earlier.is_wholly_in(text) && !ours.is_wholly_in(text)) {
            self.unconfirmed = None;
        } else if active.phase == Phase::Command || active.is_on_its_way() && could_be_ours {
            active.phase = Phase::Running;
            self.unconfirmed = None;
        }
        // A late word about another prompt says nothing of ours, which may still be in the box.
        self.leftover = leftover.filter(|_| active.is_on_its_way());
    }

    /// Brings the turns up to date with the binding.
    pub fn see(&mut self, binding: &Binding, ledger: &mut Ledger) {
        let moved_on =
            |pending: &Pending| pending.conversation.is_some() && pending.conversation != binding.conversation;
        self.withdraw(moved_on, "The agent is no longer in the given conversation.", ledger);
        let Some(active) = self.active.as_ref().filter(|active| active.is_running()) else { return };
        let turn = &active.pending.turn;
        match binding.state {
            AgentState::Waiting => {
                ledger.update(turn, TurnStatus::Waiting, &binding.detail, binding.question_id.as_ref());
            }
            AgentState::Suspended => ledger.update(turn, TurnStatus::Running, "The agent is suspended.", None),
            _ => ledger.update(turn, TurnStatus::Running, "", None),
        }
    }

    /// Ends the queued turns that `is_chosen` picks, as not delivered.
    pub fn withdraw(&mut self, is_chosen: impl Fn(&Pending) -> bool, why: &str, ledger: &mut Ledger) {
        for pending in self.queue.iter().chain(&self.deferred).filter(|pending| is_chosen(pending)) {
            ledger.end(&pending.turn, TurnStatus::NotDelivered, "", why);
        }
        self.queue.retain(|pending| !is_chosen(pending));
        self.deferred.retain(|pending| !is_chosen(pending));
    }

    /// Ends every turn, for a terminal that is about to close because its time is up.
    pub fn time_out(&mut self, ledger: &mut Ledger) {
        let earlier = ledger.news.len();
        let was_on_its_way = self.active.as_ref().is_some_and(Active::is_on_its_way);
        // That one ends with the terminal, whose driver must still take it back.
        let active = self.active.clone().filter(|_| was_on_its_way);
        self.abandon("the launch's `close_after` passed", ledger);
        self.active = self.active.take().or(active);
        ledger.mark_timed_out(earlier);
    }

    pub fn end_active(&mut self, end: &TurnEnd, ledger: &mut Ledger) {
        let Some(active) = self.active.take() else { return };
        if self.set_aside(&active, end, ledger) {
            return;
        }
        ledger.end(&active.pending.turn, end.status, end.reply.as_deref().unwrap_or_default(), &end.detail);
        if active.is_on_its_way() {
            self.unconfirmed = Some(active.pending.prompt.abridged().into());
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
            Some(_) => (TurnStatus::AgentExited, format!("The turn did not finish: {cause}.")),
        };
        self.end_active(&TurnEnd::without_reply(status, &detail), ledger);
    }

    pub fn keys_that_count(&self, phase_since: Instant) -> KeysSeen {
        let keys = self.keys_since(phase_since).unwrap_or_default();
        KeysSeen { interrupt: keys.interrupt || self.was_told_to_stop, ..keys }
    }

    fn keys_since(&self, phase_since: Instant) -> Option<KeysSeen> {
        self.keys.filter(|(since, _)| *since == phase_since).map(|(_, keys)| keys)
    }

    pub fn save(&self, phase_since: Instant) -> SavedLane {
        let save = |Active { pending, phase, cancelled, interrupt_due, follow_ups, transcript, end, .. }| {
            let transcript_before = transcript.and_then(|mark| mark.before);
            SavedActive { turn: pending.turn, phase, cancelled, interrupt_due, follow_ups, transcript_before, end }
        };
        SavedLane {
            active: self.active.clone().map(save),
            leftover: self.leftover,
            answered: None,
            unconfirmed: self.unconfirmed.clone(),
            keys: self.keys_since(phase_since),
            was_told_to_stop: self.was_told_to_stop,
        }
    }

    /// Its prompts follow, from the open turns. The agent's phase counts from `now`.
    pub fn restored(saved: SavedLane, now: Instant) -> Self {
        let SavedLane { active: _, leftover, answered: _, unconfirmed, keys, was_told_to_stop } = saved;
        Self { was_told_to_stop, leftover, unconfirmed, keys: keys.map(|keys| (now, keys)), ..Self::default() }
    }
}
