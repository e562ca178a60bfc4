//! What a step machine is shown, and what it can ask for.

use std::time::{Duration, Instant};

use agenthost_core::{
    Active, Binding, Bound, KeysSeen, LaneView, Now, Obstacle, Order, Phase, ProcessId, Sighting, TurnEnd, TurnStatus,
    View,
};

use crate::catalog::AgentSpec;
use crate::drivers::plugin::Request;
use crate::terminal::{Marks, Typed};

/// What can be found out about a terminal. Each costs something, so a machine asks only for what it needs.
pub trait Senses {
    fn view(&self) -> &View;
    fn marks(&self) -> Marks;
    fn typed(&self) -> Typed;
    fn is_line_buffered(&self) -> bool;
    fn has_unread_input(&self) -> bool;
    /// Whether typed keys would reach the agent, rather than a shell or another job.
    fn is_in_front(&self, bound: &Bound) -> bool;
    /// Whether the agent has been stopped, continued or ended, and its binding does not say so yet.
    fn job_has_changed(&self, bound: &Bound) -> bool;
}

/// One moment of a terminal with an agent.
pub struct Situation<'a> {
    pub now: Now,
    pub lane: &'a LaneView,
    pub spec: &'a AgentSpec,
    pub terminal: &'a dyn Senses,
    /// The terminal refused the last [`Action::Write`], since too much input is unread. Or no plugin took the last
    /// [`Action::Tell`].
    pub write_failed: bool,
}

/// Unless the last of a step's actions lets time pass, the next step follows at once.
#[derive(Debug)]
pub enum Action {
    /// On the host's own behalf, which makes no draft.
    Write(String),
    /// As a person would, so that the agent's rules see the keys.
    Press(String),
    /// Hands this to the plugin in the agent's process.
    Tell(ProcessId, Request),
    DropUnreadInput,
    /// The box holds text that is not ours to clear.
    AssumeDraft,
    /// The box was seen empty after these keys.
    ForgetDraft(Typed),
    CheckJob,
    Report(Sighting),
    Order(Order),
    /// Takes the first prompt from the queue. Once that is saved, no later host sends the prompt again. If it cannot
    /// be saved, the prompt goes back.
    ActivateAndSave(Bound),
    Save,
    /// Hears the hooks that found no host, before their silence is held against the agent.
    CatchUp,
    /// Keeps the keyboard for this long.
    Pause(Duration),
    /// Keeps the keyboard until something changes, or until this time.
    Wait(Instant),
    /// The same, but lets others type meanwhile.
    Rest(Option<Instant>),
}

impl Action {
    pub fn end(phase: Phase, status: TurnStatus, detail: &str) -> Self {
        Self::Order(Order::End(phase, TurnEnd::without_reply(status, detail)))
    }
}

impl Situation<'_> {
    pub fn binding(&self) -> &Binding {
        &self.lane.bound.binding
    }

    pub fn active_in(&self, phase: Phase) -> Option<&Active> {
        self.lane.active.as_ref().filter(|active| active.phase == phase)
    }

    pub fn is_in_front(&self) -> bool {
        self.terminal.is_in_front(&self.lane.bound)
    }

    /// The keys since the agent entered its state, also those that an earlier host saw.
    pub fn keys(&self) -> KeysSeen {
        let (typed, since, earlier) = (self.terminal.typed(), Some(self.lane.phase_since), self.lane.keys);
        let has_new_keys = typed.last_key_at >= since;
        KeysSeen {
            any: earlier.any || has_new_keys,
            interrupt: earlier.interrupt || typed.last_interrupt_at >= since,
            answer: earlier.answer || typed.last_answer_at >= since,
            ends_in_enter: if has_new_keys { typed.ends_in_enter } else { earlier.ends_in_enter },
        }
    }

    /// Some agents say nothing when keys end their turn or their question, so the next host must know of those too.
    pub fn save_keys(&self) -> [Action; 2] {
        [Action::Order(Order::NoteKeys(self.lane.phase_since, self.keys())), Action::Save]
    }

    /// The agent's process, if a plugin in it may take requests.
    pub fn plugin(&self) -> Option<ProcessId> {
        self.lane.bound.process.filter(|_| self.spec.input.by_plugin)
    }

    /// `None` when the screen cannot tell.
    pub fn box_is_empty(&self) -> Option<bool> {
        self.spec.input.box_is_empty(self.terminal.view())
    }

    /// Why a key could land anywhere but in the agent's input box.
    pub fn obstacle(&self) -> Option<Obstacle> {
        let is_covered = || {
            let view = self.terminal.view();
            // Later on, the words of a start-up screen may just be part of the conversation.
            self.binding().turns_finished == 0 && self.spec.blocker(view).is_some()
                || !self.spec.input.ready.may_hold(view)
        };
        Obstacle::of(self.binding().state)
            .or((!self.lane.bound.sleep.is_awake()).then_some(Obstacle::Waking))
            .or_else(|| (!self.is_in_front()).then_some(Obstacle::NotInFront))
            .or_else(|| is_covered().then_some(Obstacle::BoxNotReady))
    }

    /// Whether the agent of `before` is still there with no turn in between, and keys would still reach its box.
    pub fn is_as_safe_as(&self, before: &Binding) -> bool {
        let now = self.binding();
        now.agent == before.agent && now.turns_finished == before.turns_finished && self.obstacle().is_none()
    }
}
