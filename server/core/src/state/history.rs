//! Gives every turn one identity, whoever began it, and tells the history what happens in it.

use std::time::SystemTime;

use super::{Effect, OpenQuestion, State};
use crate::bindings::{AgentEffect, TurnEnd, TurnStatus};
use crate::history::{GivenAnswer, Happening, Note, Origin, TurnEvent};
use crate::ids::{TerminalId, TurnId};
use crate::text::clip;
use crate::turns::{Prompt, Stage};

const QUESTION_START: usize = 2048;

/// What the history has been told of a terminal. It follows from the rest of the state, so it is not stored.
#[derive(Debug, Clone, Default)]
pub(super) struct Told {
    running: Option<TurnId>,
    /// No caller began that turn, so the ledger does not have it.
    is_unprompted: bool,
    /// Each open question's id, with the start of its text.
    questions: Vec<(String, String)>,
}

impl State {
    pub fn running_turn(&self, id: &TerminalId) -> Option<&TurnId> {
        self.told.get(id)?.running.as_ref()
    }

    /// For an answer that the agent has. Call it before the question is closed, which may end the turn.
    pub fn record_answer(&mut self, open: &OpenQuestion, answer: String, is_denial: bool, rule: Option<String>) {
        let Some(turn) = open.turn.clone() else { return };
        let text = clip(&open.question.content.text, QUESTION_START);
        let given = GivenAnswer { question_id: open.id.clone(), text, answer, is_denial, rule };
        self.record(&open.binding.terminal, turn, self.now.wall, TurnEvent::Answered(given));
    }

    pub(super) fn record(&mut self, id: &TerminalId, turn: TurnId, at: SystemTime, what: TurnEvent) {
        let binding = self.bindings.map().get(id).cloned();
        let transcript = self.bindings.live(id).and_then(|live| live.transcript.clone());
        self.effects.push(Effect::Happened(Happening { turn, at, binding, transcript, what }.into()));
    }

    /// Returns false if no turn runs.
    pub(super) fn record_notes(&mut self, id: &TerminalId, notes: &mut Vec<Note>, at: SystemTime) -> bool {
        let Some(turn) = self.running_turn(id).cloned() else { return false };
        self.record(id, turn, at, TurnEvent::Told(std::mem::take(notes)));
        true
    }

    /// After the lane has heard `effect`. `ends_ahead` counts the turns that this step has yet to end, this effect's too.
    pub(super) fn record_step(&mut self, id: &TerminalId, effect: &AgentEffect, ends_ahead: u32, at: SystemTime) {
        match effect {
            AgentEffect::Submitted(text) => self.record_start(id, Origin::Typed(text.clone()), ends_ahead, at),
            AgentEffect::PromptReturned => {
                if let Some(turn) = self.running_turn(id).cloned() {
                    self.record(id, turn, at, TurnEvent::Refused);
                }
            }
            AgentEffect::TurnEnded(end) => {
                if self.running_turn(id).is_none() {
                    self.record_start(id, Origin::Agent, ends_ahead, at);
                }
                self.record_end(id, end, at);
            }
            AgentEffect::Gone(reason) => {
                let detail = format!("The turn did not finish: {}.", reason.describe());
                self.record_end(id, &TurnEnd::without_reply(TurnStatus::AgentExited, &detail), at);
            }
            _ => {}
        }
    }

    /// Brings the history up to date with a turn that began with no prompt, and with the open questions.
    pub(super) fn record_standing(&mut self, id: &TerminalId, origin: Origin, at: SystemTime) {
        if self.is_adopting {
            return;
        }
        let has_ended = |turn: &TurnId| self.ledger.get(turn).is_ok_and(|(_, progress)| progress.status.is_final());
        if self.told.get(id).is_some_and(|told| !told.is_unprompted && told.running.as_ref().is_some_and(has_ended)) {
            self.told.remove(id);
        }
        let activity = self.bindings.live(id).map(|live| &live.activity);
        if activity.is_some_and(|it| !it.state.is_between_turns() && !it.after_turn) || self.callers_turn(id).is_some()
        {
            self.record_start(id, origin, 0, at);
        }
        let Some(turn) = self.running_turn(id).cloned() else { return };
        let open: Vec<_> = self.every_question(id).filter(|open| !open.question.is_with_policy).collect();
        let now =
            open.iter().map(|open| (open.id.clone(), clip(&open.question.content.text, QUESTION_START))).collect();
        let before = std::mem::replace(&mut self.told.entry(id.clone()).or_default().questions, now);
        let (stayed, closed): (Vec<_>, _) =
            before.into_iter().partition(|(known, _)| open.iter().any(|it| it.id == *known));
        for (question_id, text) in closed {
            self.record(id, turn.clone(), at, TurnEvent::Closed(question_id, text));
        }
        for open in open.into_iter().filter(|open| stayed.iter().all(|(known, _)| *known != open.id)) {
            self.record(id, turn.clone(), at, TurnEvent::Asked(open));
        }
    }

    /// The last step of an adoption.
    pub(super) fn record_adopted(&mut self) {
        self.is_adopting = false;
        let mut turns: Vec<_> =
            self.ledger.turns.values().filter(|turn| matches!(turn.stage, Stage::Open { .. })).cloned().collect();
        turns.sort_by_key(|turn| turn.facts.order);
        for turn in turns {
            if let Stage::Open { prompt, .. } = turn.stage {
                self.record(&turn.facts.terminal, turn.facts.id.clone(), self.now.wall, TurnEvent::Queued(prompt));
            }
        }
        for id in Vec::from_iter(self.terminals.keys().cloned()) {
            let since = self.bindings.map().get(&id).map_or(self.now.wall, |binding| binding.state_since);
            self.record_standing(&id, Origin::Adopted, since);
        }
    }

    fn callers_turn(&self, id: &TerminalId) -> Option<&TurnId> {
        let active = self.terminals.get(id)?.lane.active.as_ref();
        active.filter(|active| active.is_running()).map(|active| &active.pending.turn)
    }

    fn record_start(&mut self, id: &TerminalId, origin: Origin, ends_ahead: u32, at: SystemTime) {
        let (running, callers) = (self.running_turn(id), self.callers_turn(id).cloned());
        let active = self.terminals.get(id).and_then(|terminal| terminal.lane.active.as_ref());
        // Work that is heard of before a prompt's confirmation is that prompt's.
        let awaits_confirmation = active.is_some_and(|it| it.is_on_its_way()) && !matches!(origin, Origin::Typed(_));
        let (turn, origin) = match (callers, self.bindings.live(id)) {
            (Some(turn), _) if running != Some(&turn) => (turn, Origin::Prompted),
            // The id follows from what is stored, so the next host gives the turn the same one.
            (None, Some(live)) if running.is_none() && !awaits_confirmation => {
                let number = live.activity.turns_finished.wrapping_sub(ends_ahead);
                (TurnId::from_random(Prompt::fingerprint(&format!("{number} {}", live.question_prefix))), origin)
            }
            _ => return,
        };
        self.record_end(id, &TurnEnd::without_reply(TurnStatus::Unknown, "A caller's prompt joined the turn."), at);
        let is_unprompted = !matches!(origin, Origin::Prompted);
        self.told.insert(id.clone(), Told { running: Some(turn.clone()), is_unprompted, questions: Vec::new() });
        self.record(id, turn, at, TurnEvent::Began(origin));
    }

    fn record_end(&mut self, id: &TerminalId, end: &TurnEnd, at: SystemTime) {
        let Some(Told { running: Some(turn), is_unprompted, questions }) = self.told.remove(id) else { return };
        for (question_id, text) in questions {
            self.record(id, turn.clone(), at, TurnEvent::Closed(question_id, text));
        }
        let reply = end.reply.as_deref().map(|reply| clip(reply, self.limits.reply_bytes));
        let what = if is_unprompted {
            TurnEvent::Ended((&TurnEnd { reply, ..end.clone() }).into())
        } else {
            TurnEvent::Stopped
        };
        self.record(id, turn, at, what);
    }
}
