//! An agent whose processes the host has ended, and whose binding stays.

use super::transition::{Live, Transition, UNBOUND};
use super::{AgentEffect, AgentState, Checks, Evidence, Hook, Signal, TurnStatus, Verdict};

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
            (Self::Awake, _) | (_, Evidence::Sleep(_) | Evidence::Ready { .. }) => false,
            (Self::Waking | Self::Heard, Evidence::Hook(hook)) => {
                matches!(hook.signal, Signal::Detached | Signal::CommandEnded)
            }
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
        let was_resumed = launch.identity.resumed.is_some() && launch.identity.resumed == live.binding.conversation;
        if live.sleep.is_awake() && (has_run || was_resumed) {
            // It reaches the agent as a line of a file and then as an argument.
            let is_plain = |id: &str| !id.starts_with('-') && !id.contains('\n');
            live.resumable = live.binding.conversation.clone().filter(|id| is_plain(id.as_str()));
        }
    }
}

impl Live {
    /// Takes from one of the agent's own events what bears on its hibernation.
    pub(super) fn learn_of_sleep(&mut self, hook: &Hook) {
        if self.sleep == Sleep::Waking {
            self.sleep = Sleep::Heard;
        }
        self.has_work_left = hook.leaves_work.unwrap_or(self.has_work_left);
        self.took_own_prompt |= hook.is_unasked && self.activity.turns_finished == 0;
    }
}
