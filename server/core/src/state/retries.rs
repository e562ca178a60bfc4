//! A turn that goes on once a usage limit has reset.
//!
//! Only the history knows what kind a failure is. So a turn that may be retried is set aside when it fails, and
//! [`super::Effect::JudgeFailure`] asks for the verdict.

use std::time::{Duration, SystemTime};

use super::{State, TurnEvent};
use crate::bindings::TurnStatus;
use crate::ids::TurnId;
use crate::remarks::{Note, Remark};
use crate::turns::{DEFAULT_QUEUE_TIMEOUT, Prompt, Retry};

/// Clocks differ, and a request that comes a moment early would cost a whole retry.
const MARGIN: Duration = Duration::from_secs(2);
/// Where the agent does not say when the limit resets, the pause doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// The task follows, since some agents drop a prompt whose first request failed.
const GO_ON: &str = "A usage limit stopped you. Go on with this task from where you were:\n\n";

#[derive(Debug, Clone, Copy)]
pub enum FailureVerdict {
    /// With the time at which it resets, if the agent told.
    Limit(Option<SystemTime>),
    Other,
}

impl State {
    pub fn judge_failure(&mut self, turn: &TurnId, verdict: FailureVerdict) {
        let Ok((facts, _)) = self.ledger.get(turn) else { return };
        let (id, now) = (&facts.terminal, self.now.wall);
        let lane = self.terminals.change(id).map(|terminal| &mut terminal.lane);
        let Some(failed) = lane.and_then(|lane| lane.take_deferred(turn)) else { return };
        let Some(retry) = failed.prompt.retry.clone() else { return };
        let (FailureVerdict::Limit(resets_at), Ok(_)) = (verdict, self.binding(id)) else {
            return self.ledger.end(turn, TurnStatus::Failed, "", &retry.failure);
        };
        let pause = FIRST_PAUSE.saturating_mul(1 << retry.count.min(16)).min(LONGEST_PAUSE);
        // A time that has passed is believed once. After that it is no better than none.
        let resets_at = resets_at.filter(|at| *at > now || retry.count == 0);
        let due = resets_at.map_or(now + pause, |at| at.max(now) + MARGIN);
        let mut prompt = Prompt::clone(&failed.prompt);
        if retry.count == 0 && !prompt.as_command {
            let Prompt { text, gist, .. } = Prompt::new(&format!("{GO_ON}{}", prompt.text), false);
            prompt = Prompt { text, gist, ..prompt };
        }
        prompt.not_before = Some(due);
        prompt.retry = Some(Retry { count: retry.count + 1, is_judged: true, ..retry.clone() });
        let amended = self.ledger.amend(turn, prompt.into(), due.checked_add(DEFAULT_QUEUE_TIMEOUT));
        if let Some(pending) = amended.and_then(|turn| self.pending(&turn)) {
            self.change_lane(id, |lane, ledger| lane.enqueue(pending, ledger));
        }
        let key = Prompt::fingerprint(&format!("{turn} retry {}", retry.count));
        let note = Note::Retrying { reason: retry.failure, at: Some(due) };
        self.record(id, turn.clone(), now, TurnEvent::Told(vec![Remark { key, is_of_subagent: false, note }]));
    }
}
