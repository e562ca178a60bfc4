//! When an idle agent may be put to sleep, and when it must be woken.

use std::time::Instant;

use super::{Life, State};
use crate::bindings::{Applied, Evidence, Live, RemovalReason, Sleep, Source};
use crate::ids::{ConversationId, TerminalId};
use crate::process::ProcessId;

/// Where a terminal's agent stands on the way into hibernation and out of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Rest {
    /// It is in use, or there is none that may hibernate.
    Busy,
    /// From `due` on it may hibernate, if its terminal and its processes agree. An error says why it never would.
    Idle {
        due: Instant,
        agent: Result<ProcessId, &'static str>,
    },
    Asleep {
        has_prompts: bool,
    },
    Waking(ConversationId),
}

impl Live {
    fn process_to_end(&self) -> Result<ProcessId, &'static str> {
        if self.took_own_prompt {
            Err("its command holds a prompt, which would run again")
        } else if self.resumable.is_none() || self.resumable != self.binding.conversation {
            Err("its conversation has no completed turn, so it could not be resumed")
        } else if self.has_work_left && self.binding.brief().acp {
            Err("it has no method to resume a conversation")
        } else if self.has_work_left {
            Err("its last turn left background tasks or scheduled work")
        } else if !self.activity.subagents.is_empty() {
            Err("a subagent is still running")
        } else if !self.activity.questions.is_empty() {
            Err("a question is open")
        } else {
            self.process.ok_or("its process is not known")
        }
    }
}

impl State {
    /// `used_at` is when a person last typed in the terminal or viewed it.
    pub fn rest(&self, id: &TerminalId, used_at: Option<Instant>) -> Rest {
        let Some((terminal, live)) = self.open_terminal(id).zip(self.bindings.live(id)) else { return Rest::Busy };
        let has_prompts = terminal.lane.active.is_some() || terminal.lane.has_next();
        match live.sleep {
            Sleep::Asleep => return Rest::Asleep { has_prompts },
            Sleep::Waking | Sleep::Heard => return live.resumable.clone().map_or(Rest::Busy, Rest::Waking),
            Sleep::Awake => {}
        }
        let Some(launch) = &terminal.spec.launch else { return Rest::Busy };
        let is_idle = live.binding.state.is_between_turns()
            && live.binding.agent == launch.identity.agent
            && matches!(terminal.life, Life::Running(_))
            && self.shutdown.is_none()
            && !has_prompts;
        let last_use = terminal.phase_since.max(terminal.handed_out_at.get());
        let last_use = last_use.max(used_at.unwrap_or(last_use));
        let due = launch.hibernate_after.filter(|_| is_idle).and_then(|span| last_use.checked_add(span));
        due.map_or(Rest::Busy, |due| Rest::Idle { due, agent: live.process_to_end() })
    }

    /// Whether the terminal's agent is asleep, or not ready yet after that.
    pub fn is_hibernated(&self, id: &TerminalId) -> bool {
        self.bindings.live(id).is_some_and(|live| !live.sleep.is_awake())
    }

    /// Does so only if `agent` is still idle and due, and returns whether it did. A prompt that comes later waits for
    /// the waking.
    pub fn fall_asleep(&mut self, id: &TerminalId, used_at: Option<Instant>, agent: ProcessId) -> bool {
        let is_due = matches!(self.rest(id, used_at), Rest::Idle { due, agent: idle } if due <= self.now.instant && idle == Ok(agent));
        if is_due {
            self.apply(id, Evidence::Sleep(Sleep::Asleep));
            // The input box goes with the agent.
            self.change_lane(id, |lane, _| lane.leftover = None);
        }
        is_due
    }

    pub fn begin_waking(&mut self, id: &TerminalId) {
        if matches!(self.rest(id, None), Rest::Asleep { .. }) {
            self.apply(id, Evidence::Sleep(Sleep::Waking));
        }
    }

    /// The terminal closes, so that the next GetOrCreate launches an agent that works.
    pub fn fail_to_wake(&mut self, id: &TerminalId, why: &str) {
        let detail = format!("The prompt was not delivered: the agent could not wake from hibernation. {why}");
        self.change_lane(id, |lane, ledger| lane.withdraw(|_| true, &detail, ledger));
        self.note(id, Source::Launch, "it could not wake", Ok(Applied(format!("closing the terminal: {why}"))));
        self.close(id, RemovalReason::TerminalExited);
    }

    /// For an agent that is ready again. Returns whether it is in the conversation that it slept in.
    pub(super) fn check_woken(&mut self, id: &TerminalId) -> bool {
        let is_astray = self.bindings.live(id).is_some_and(|live| live.resumable != live.binding.conversation);
        if is_astray {
            self.fail_to_wake(id, "It came back in another conversation. Check that its command can resume one.");
        }
        !is_astray
    }
}
