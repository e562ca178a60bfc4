//! Whether a key pressed now would land in the agent's input box, and in nobody's draft.

use std::time::{Duration, Instant};

use super::{Driver, JOB_INTERVAL, SETTLE, Scene};
use crate::{
    bindings::{AgentState, Bound},
    catalog::Agent,
    host::Host,
    ids::TerminalId,
    liveness,
    terminal::{Terminal, View},
    turns::lane::busy_because,
};

pub const DRAFT: &str = "A person has unsent text in the input box.";
const NOT_IN_FRONT: &str = "The agent is not in the foreground of its terminal.";
/// A line needs its Enter before the agent can read it, so one typed as the agent quits would reach the shell.
const LINE_SETTLE: Duration = Duration::from_millis(200);

/// Why a prompt must wait.
pub(super) struct Shut {
    pub why: &'static str,
    /// When to look again if nothing happens before.
    pub retry_at: Option<Instant>,
}

impl Host {
    /// Whether typed keys would reach the agent, rather than a shell or another job.
    pub(in crate::turns) fn is_in_front(&self, bound: &Bound, terminal: &Terminal) -> bool {
        match bound.process.and_then(liveness::has_terminal) {
            Some(in_front) => in_front,
            None => terminal.foreground_group().is_none_or(|group| !liveness::is_interactive_shell(group)),
        }
    }

    /// Why a key could land anywhere but in the agent's input box.
    fn obstacle(&self, bound: &Bound, agent: &Agent, terminal: &Terminal, view: &View) -> Option<&'static str> {
        if let Some(why) = busy_because(bound.binding.state) {
            return Some(why);
        }
        if !self.is_in_front(bound, terminal) {
            return Some(NOT_IN_FRONT);
        }
        // Later on, the words of a start-up screen may just be part of the conversation.
        let blocked = bound.binding.turns_finished == 0 && agent.blocker(view).is_some();
        (blocked || !agent.spec.input.ready.may_hold(view))
            .then_some("The agent's input box is not ready, or a dialog covers it.")
    }

    /// The same for a terminal as it is now. `None` too when it has no hosted agent.
    pub(in crate::turns) fn obstacle_in(&self, id: &TerminalId) -> Option<&'static str> {
        let (bound, hosted) = {
            let state = self.lock();
            (state.bindings.bound(id)?, state.hosted(id).ok()?)
        };
        let terminal = hosted.terminal()?;
        self.obstacle(&bound, self.catalog.agent(&bound.binding.agent).ok()?, terminal, &terminal.view(0))
    }
}

impl Driver {
    /// `None` when the next prompt can be typed.
    pub(super) fn gate(&self, scene: &Scene, view: &View) -> Option<Shut> {
        let now = Instant::now();
        let shut = |why| Some(Shut { why, retry_at: None });
        let shut_for = |why, span| {
            Some(scene.phase_since + span).filter(|at| now < *at).map(|at| Shut { why, retry_at: Some(at) })
        };
        match self.obstacle(scene, view) {
            Some(why) if why == NOT_IN_FRONT || scene.bound.binding.state == AgentState::Suspended => {
                self.host.recheck_job(&scene.bound);
                Some(Shut { why, retry_at: Some(now + JOB_INTERVAL) })
            }
            Some(why) => shut(why),
            None if scene.host_is_ending => shut("The host is restarting."),
            None if scene.launching => shut("The agent is still starting."),
            None if self.terminal.typing.lock().typed.draft > 0 => shut(DRAFT),
            None if scene.leftover.is_some() && scene.agent.spec.input.empty_box.is_some() => {
                shut_for("The agent was just interrupted.", SETTLE)
            }
            None if self.terminal.is_line_buffered() => shut_for("The agent has only just become idle.", LINE_SETTLE),
            None => None,
        }
    }

    pub(super) fn obstacle(&self, scene: &Scene, view: &View) -> Option<&'static str> {
        self.host.obstacle(&scene.bound, &scene.agent, &self.terminal, view)
    }

    /// Whether the agent of `before` is still there, and keys would still reach its box.
    pub(super) fn is_still_safe(&self, before: &Scene) -> bool {
        self.scene().is_some_and(|now| {
            now.bound.binding.agent == before.bound.binding.agent
                && now.bound.binding.turns_finished == before.bound.binding.turns_finished
                && self.obstacle(&now, &self.terminal.view(0)).is_none()
        })
    }
}
