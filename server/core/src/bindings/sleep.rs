//! An agent whose processes the host has ended, and whose binding stays.

use super::transition::{Transition, UNBOUND};
use super::{AgentEffect, AgentState, Checks, Evidence, Signal, TurnStatus, Verdict};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Sleep {
    #[default]
    Awake,
    Asleep,
    /// Its command runs again, and has sent no hook yet.
    Waking,
    /// It has, and is not ready yet.
    Heard,
}

impl Sleep {
    pub fn is_awake(&self) -> bool {
        *self == Self::Awake
    }

    /// Its processes come and go by the host's own doing, which says nothing of the binding.
    pub(super) fn ignores(self, evidence: &Evidence) -> bool {
        match (self, evidence) {
            (Self::Awake, _) | (_, Evidence::Sleep(_) | Evidence::Cleared) => false,
            (Self::Asleep, _) => true,
            (_, Evidence::Hook(hook)) => matches!(hook.signal, Signal::Detached | Signal::CommandEnded),
            (_, Evidence::Ready { .. }) => false,
            _ => true,
        }
    }
}

impl Transition<'_> {
    pub(super) fn sleep(&mut self, sleep: Sleep) -> Verdict {
        let live = self.tracked.live.as_mut().ok_or(UNBOUND)?;
        live.sleep = sleep;
        live.process = None;
        live.activity.set(AgentState::Idle, "");
        self.tracked.checks = Checks::default();
        self.effects.push(AgentEffect::WatchProcess(None));
        self.publish()
    }

    /// Agents keep a conversation only from its first turn on.
    pub(super) fn note_resumable(&mut self) {
        let launch = self.tracked.spec.launch.as_ref().filter(|launch| launch.hibernate_after.is_some());
        let Some((launch, live)) = launch.zip(self.tracked.live.as_mut()) else { return };
        let has_run = live.activity.after_turn && live.activity.last_turn_status == Some(TurnStatus::Completed);
        if has_run || launch.identity.resumed.is_some() && launch.identity.resumed == live.binding.conversation {
            live.resumable.clone_from(&live.binding.conversation);
        }
    }
}
