//! Gives every turn one identity, whoever began it, and tells the history what happens in it.

use std::time::SystemTime;

use super::{Effect, Happening, Origin, State, TurnEvent};
use crate::bindings::{AgentEffect, Applied, Hook, TurnEnd, TurnStatus, Verdict};
use crate::ids::{TerminalId, TurnId, WorkspaceId};
use crate::remarks::Remark;
use crate::text::clip;
use crate::turns::{Progress, Prompt, Stage, Turn};

const END_NOT_RECORDED: &str = "The host stopped before it had recorded how the turn ended.";

/// What the history has been told of a terminal. It follows from the rest of the state, so it is not stored.
#[derive(Debug, Clone)]
pub(super) struct Told {
    running: TurnId,
    /// A caller began it, so the ledger has it.
    is_prompted: bool,
    questions: Vec<String>,
}

impl State {
    pub fn running_turn(&self, id: &TerminalId) -> Option<&TurnId> {
        Some(&self.told.get(id)?.running)
    }

    /// Ends a turn that an earlier host's history has as open, and that is open no more.
    pub fn record_left_open(&mut self, turn: TurnId) {
        let (at, progress) = match self.ledger.turns.get(&turn) {
            Some(Turn { stage: Stage::Ended { at, progress }, .. }) => (*at, progress.clone()),
            _ => (self.now.wall, TurnEnd::without_reply(TurnStatus::Unknown, END_NOT_RECORDED).into()),
        };
        self.effects.push(self.ending(turn, at, progress));
    }

    /// The turns stay, so that a retry of one of their requests still runs nothing.
    pub fn erase_replies(&mut self, workspace: &WorkspaceId) {
        self.ledger.erase_replies(workspace);
    }

    pub(super) fn ending(&self, turn: TurnId, at: SystemTime, progress: Progress) -> Effect {
        let facts = self.ledger.turns.get(&turn).map(|turn| turn.facts.clone());
        let what = TurnEvent::Ended(progress);
        Effect::Happened(Happening { turn, at, binding: None, transcript: None, facts, what }.into())
    }

    pub(super) fn record(&mut self, id: &TerminalId, turn: TurnId, at: SystemTime, what: TurnEvent) {
        let binding = self.bindings.map().get(id).cloned();
        let transcript = self.bindings.live(id).and_then(|live| live.transcript.clone());
        self.effects.push(Effect::Happened(Happening { turn, at, binding, transcript, facts: None, what }.into()));
    }

    /// For an event that says nothing of the agent's state. Such events come often, so they change no binding.
    pub(super) fn hear_remarks(&mut self, id: &TerminalId, mut hook: Box<Hook>, at: SystemTime) -> Verdict {
        self.bindings.check_source(id, &hook)?;
        let was_taken = self.record_remarks(id, &mut hook.remarks, at);
        if was_taken { Ok(Applied("recorded".into())) } else { Err("no turn runs".into()) }
    }

    /// Returns false if no turn runs.
    pub(super) fn record_remarks(&mut self, id: &TerminalId, remarks: &mut Vec<Remark>, at: SystemTime) -> bool {
        let Some(turn) = self.running_turn(id).cloned() else { return false };
        self.record(id, turn, at, TurnEvent::Told(std::mem::take(remarks)));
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
        if self.told.get(id).is_some_and(|told| told.is_prompted && !self.ledger.is_open(&told.running)) {
            self.told.remove(id);
        }
        let activity = self.bindings.live(id).map(|live| &live.activity);
        if activity.is_some_and(|it| !it.state.is_between_turns() && !it.after_turn) || self.callers_turn(id).is_some()
        {
            self.record_start(id, origin, 0, at);
        }
        let open: Vec<_> = self.every_question(id).filter(|open| !open.question.is_with_policy).collect();
        let Some(Told { running, questions, .. }) = self.told.get_mut(id) else { return };
        let (turn, before) =
            (running.clone(), std::mem::replace(questions, open.iter().map(|it| it.id.clone()).collect()));
        for closed in before.iter().filter(|known| open.iter().all(|it| it.id != **known)) {
            self.record(id, turn.clone(), at, TurnEvent::Closed(closed.clone()));
        }
        for new in open.into_iter().filter(|open| !before.contains(&open.id)) {
            self.record(id, turn.clone(), at, TurnEvent::Asked(new));
        }
    }

    /// The last step of an adoption.
    pub(super) fn record_adopted(&mut self) {
        self.is_adopting = false;
        let mut open = Vec::from_iter(self.ledger.turns.values().filter_map(|turn| match &turn.stage {
            Stage::Open { prompt, .. } => Some((turn.facts.clone(), prompt.clone())),
            Stage::Ended { .. } => None,
        }));
        open.sort_by_key(|(facts, _)| facts.order);
        for (facts, prompt) in open {
            self.record(&facts.terminal, facts.id.clone(), self.now.wall, TurnEvent::Queued(prompt));
        }
        for id in Vec::from_iter(self.terminals.keys().cloned()) {
            let since = self.bindings.map().get(&id).map_or(self.now.wall, |binding| binding.state_since);
            self.record_standing(&id, Origin::Unknown, since);
        }
    }

    pub(super) fn callers_turn(&self, id: &TerminalId) -> Option<&TurnId> {
        let active = self.terminals.get(id)?.lane.active.as_ref();
        active.filter(|active| active.is_running()).map(|active| &active.pending.turn)
    }

    /// `origin` holds unless a caller's turn runs. It is `Unknown` in an adoption.
    fn record_start(&mut self, id: &TerminalId, origin: Origin, ends_ahead: u32, at: SystemTime) {
        let (running, callers) = (self.running_turn(id), self.callers_turn(id).cloned());
        let active = self.terminals.get(id).and_then(|terminal| terminal.lane.active.as_ref());
        // Work that is heard of before a prompt's confirmation is that prompt's.
        let awaits_confirmation = active.is_some_and(|it| it.is_on_its_way()) && !matches!(origin, Origin::Typed(_));
        let is_adopted = matches!(origin, Origin::Unknown);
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
        let is_prompted = matches!(origin, Origin::Prompted);
        self.told.insert(id.clone(), Told { running: turn.clone(), is_prompted, questions: Vec::new() });
        self.record(id, turn, at, TurnEvent::Began { origin, is_adopted });
    }

    fn record_end(&mut self, id: &TerminalId, end: &TurnEnd, at: SystemTime) {
        let Some(Told { running, is_prompted, .. }) = self.told.remove(id) else { return };
        self.record(id, running.clone(), at, TurnEvent::Stopped);
        if !is_prompted {
            let reply = end.reply.as_deref().map(|reply| clip(reply, self.limits.reply_bytes));
            let end = TurnEnd { status: end.status, reply, detail: end.detail.clone() };
            self.record(id, running, at, TurnEvent::Ended(end.into()));
        }
    }
}
