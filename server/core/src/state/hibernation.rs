//! When an idle agent may be put to sleep, and when it must be woken.

use std::time::Instant;

use super::{Life, State};
use crate::bindings::{Applied, Evidence, RemovalReason, Sleep, Source};
use crate::ids::{ConversationId, TerminalId};
use crate::process::ProcessId;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Rest {
    /// It is in use, or could not resume.
    Busy,
    /// It may hibernate from this time on, if its terminal and its processes agree.
    IdleUntil(Instant, ProcessId),
    Asleep {
        conversation: ConversationId,
        has_prompts: bool,
    },
    Waking,
}

impl State {
    /// `used_at` is when a person last typed in the terminal or viewed it.
    pub fn rest(&self, id: &TerminalId, used_at: Option<Instant>) -> Rest {
        let Some((terminal, live)) = self.open_terminal(id).zip(self.bindings.live(id)) else { return Rest::Busy };
        let (activity, has_prompts) = (&live.activity, !terminal.lane.is_empty());
        let conversation = live.resumable.as_ref().filter(|_| live.resumable == live.binding.conversation);
        let span = terminal.spec.launch.as_ref().and_then(|launch| launch.hibernate_after);
        let is_idle = live.binding.state.is_between_turns()
            && live.binding.launched
            && matches!(terminal.life, Life::Running(_))
            && self.shutdown.is_none()
            && !(has_prompts || live.has_work_left)
            && activity.questions.is_empty()
            && activity.subagents.is_empty();
        let last_use = terminal.phase_since.max(terminal.handed_out_at.get());
        let due = span.and_then(|span| last_use.max(used_at.unwrap_or(last_use)).checked_add(span));
        match (live.sleep, conversation, due.zip(live.process)) {
            (Sleep::Waking | Sleep::Heard, ..) => Rest::Waking,
            (Sleep::Asleep, Some(conversation), _) => Rest::Asleep { conversation: conversation.clone(), has_prompts },
            (Sleep::Awake, Some(_), Some((due, agent))) if is_idle => Rest::IdleUntil(due, agent),
            _ => Rest::Busy,
        }
    }

    /// Does so only if the agent still stands as it was `seen`. A prompt that comes later waits for the waking.
    pub fn fall_asleep(&mut self, id: &TerminalId, used_at: Option<Instant>, seen: &Rest) {
        if matches!(seen, Rest::IdleUntil(..)) && self.rest(id, used_at) == *seen {
            self.apply(id, Evidence::Sleep(Sleep::Asleep));
        }
    }

    pub fn begin_waking(&mut self, id: &TerminalId) {
        self.apply(id, Evidence::Sleep(Sleep::Waking));
    }

    /// The terminal closes, so that the next GetOrCreate launches an agent that works.
    pub fn fail_to_wake(&mut self, id: &TerminalId, why: &str) {
        let detail = format!("The prompt was not delivered: the agent could not wake from hibernation. {why}");
        self.change_lane(id, |lane, ledger| lane.withdraw(|_| true, &detail, ledger));
        self.note(id, Source::Launch, "it could not wake", Ok(Applied("closing the terminal".into())));
        self.close(id, RemovalReason::TerminalExited);
    }
}
