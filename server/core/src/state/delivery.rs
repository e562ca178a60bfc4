//! What a driver sees of its terminal's lane, and the orders by which it moves a turn along.

use std::sync::Arc;
use std::time::Instant;

use super::{Origin, State};
use crate::bindings::{Binding, Bound, Evidence, QuestionStep, Source, TurnEnd, TurnStatus};
use crate::ids::TerminalId;
use crate::turns::{Active, KeysSeen, Lane, Ledger, Leftover, Obstacle, Phase, TranscriptMark};

/// A terminal's agent and its lane at one moment.
#[derive(Debug, Clone)]
pub struct LaneView {
    pub bound: Bound,
    /// When the agent entered its state, or took its latest prompt.
    pub phase_since: Instant,
    /// As far as they have been noted.
    pub keys: KeysSeen,
    pub has_queue: bool,
    pub active: Option<Active>,
    pub leftover: Option<Leftover>,
    /// A reason of the host's own to deliver nothing.
    pub hold: Option<Obstacle>,
}

impl LaneView {
    pub fn has_prompts(&self) -> bool {
        self.has_queue || self.active.is_some()
    }
}

/// The agent may move between a driver's look and its order, so each order holds only where it still makes sense.
#[derive(Debug, Clone)]
pub enum Order {
    /// Tells the caller of the first queued prompt why it waits.
    Explain(Obstacle),
    /// Takes the first prompt from the queue, if the binding is still this one and the host is not leaving.
    Activate(Arc<Binding>, Option<TranscriptMark>),
    /// Puts it back, untouched.
    Deactivate,
    BeginCommand,
    /// Whether the next prompt that the agent takes can only be the active one.
    SetNext(bool),
    SetLeftover(Option<Leftover>),
    /// These keys were pressed in the phase that began at this time.
    NoteKeys(Instant, KeysSeen),
    /// The interrupt that a cancel asked for has been sent.
    InterruptSent,
    /// A caller is interrupting whatever runs.
    MarkCancelled,
    /// Ends the active turn, if it is in this phase.
    End(Phase, TurnEnd),
    /// A person has answered this question, since the agent went on to show another.
    CloseQuestion(String),
}

/// A turn that is over, and whose outcome is in the agent's transcript.
#[derive(Debug)]
pub struct Reading {
    pub terminal: TerminalId,
    pub active: Active,
    pub bound: Option<Bound>,
    /// As far as the hooks told it.
    pub end: TurnEnd,
}

impl State {
    /// `None` while the terminal has no agent.
    pub fn lane(&self, id: &TerminalId) -> Option<LaneView> {
        let (terminal, bound) = self.open_terminal(id).zip(self.bindings.bound(id))?;
        let restarting = self.shutdown.as_ref().map(|_| Obstacle::HostRestarting);
        Some(LaneView {
            bound,
            phase_since: terminal.phase_since,
            keys: terminal.lane.keys_that_count(terminal.phase_since),
            has_queue: terminal.lane.has_next(),
            active: terminal.lane.active.clone(),
            leftover: terminal.lane.leftover,
            hold: restarting.or(terminal.life.is_starting().then_some(Obstacle::Starting)),
        })
    }

    pub fn obey(&mut self, id: &TerminalId, order: Order) {
        let (now, binding) = (self.now.instant, self.bindings.map().get(id).cloned());
        // This changes nothing that the driver looks at, and waking it would only bring the same order again.
        if let Order::Explain(why) = order {
            if let Some(head) = self.terminals.get(id).and_then(|terminal| terminal.lane.queue.front()) {
                self.ledger.update(&head.turn, TurnStatus::Queued, &why.to_string(), None);
            }
            return;
        }
        if let Order::CloseQuestion(question_id) = order {
            let (step, how) = (QuestionStep::Closed, "a key answered it, and the next dialog shows".into());
            return self.apply(id, Evidence::Question { question_id, step, source: Source::Input, how });
        }
        let may_deliver = self.shutdown.is_none();
        self.change_lane(id, |lane, ledger| match (order, &mut lane.active) {
            (Order::Activate(seen, transcript), None) if may_deliver && binding.as_ref() == Some(&seen) => {
                lane.expire(now, ledger);
                lane.activate(transcript, ledger);
            }
            (Order::Deactivate, _) => lane.deactivate(ledger),
            (Order::BeginCommand, _) => lane.begin_command(),
            (Order::SetNext(is_next), Some(active)) => active.is_next = is_next,
            (Order::SetLeftover(leftover), _) => lane.leftover = leftover,
            (Order::NoteKeys(since, keys), _) => {
                lane.keys = lane.keys.filter(|(known, _)| *known > since).or(Some((since, keys)))
            }
            (Order::InterruptSent, Some(active)) if active.is_running() => {
                active.interrupt_due = false;
                lane.was_told_to_stop = true;
            }
            (Order::MarkCancelled, Some(active)) => active.cancelled |= active.is_running(),
            (Order::End(phase, end), Some(active)) if active.phase == phase => lane.end_active(&end, ledger),
            _ => {}
        });
        self.record_standing(id, Origin::Agent, self.now.wall);
    }

    /// The turn gets its outcome even if its terminal has gone meanwhile.
    pub fn finish_reading(&mut self, reading: &Reading, end: TurnEnd) {
        let turn = &reading.active.pending.turn;
        self.obey(&reading.terminal, Order::End(Phase::Ending, end.clone()));
        if !self.terminals.get(&reading.terminal).is_some_and(|it| it.lane.deferred.iter().any(|it| it.turn == *turn)) {
            self.ledger.end(turn, end.status, end.reply.as_deref().unwrap_or_default(), &end.detail);
        }
    }

    pub(super) fn change_lane(&mut self, id: &TerminalId, act: impl FnOnce(&mut Lane, &mut Ledger)) {
        let Some(terminal) = self.terminals.change(id) else { return };
        act(&mut terminal.lane, &mut self.ledger);
        if let Some(binding) = self.bindings.map().get(id) {
            terminal.lane.see(binding, &mut self.ledger);
        }
    }
}
