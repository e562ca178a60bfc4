//! The prompts of a lane that wait for a time: those with a `not_before`, and those that a usage limit stopped.

use std::time::SystemTime;

use super::{Active, Lane, Ledger, Pending, Prompt, Retry};
use crate::bindings::{TurnEnd, TurnStatus};
use crate::ids::TurnId;

const MAX_RETRIES: u32 = 10;

impl Lane {
    /// Puts it in the queue, or aside until its time.
    pub fn enqueue(&mut self, pending: Pending, ledger: &mut Ledger) {
        let prompt = &pending.prompt;
        if prompt.awaits_verdict() {
            ledger.update(&pending.turn, TurnStatus::Running, "", None);
        } else if prompt.has_run() {
            ledger.update(
                &pending.turn,
                TurnStatus::Queued,
                "A usage limit stopped it. It goes on at the reset.",
                None,
            );
        } else if prompt.not_before.is_some_and(|at| at > ledger.now) {
            ledger.update(&pending.turn, TurnStatus::Queued, "Its `not_before` has not come yet.", None);
        } else {
            return self.queue.push_back(pending);
        }
        self.deferred.push(pending);
    }

    /// Whether a prompt could be delivered next. Those behind one that waits for a limit would only hit it too.
    pub fn has_next(&self) -> bool {
        !self.queue.is_empty() && !self.awaits_retry()
    }

    pub fn awaits_retry(&self) -> bool {
        self.deferred.iter().any(|pending| pending.prompt.has_run())
    }

    pub fn next_due(&self) -> Option<SystemTime> {
        self.deferred.iter().filter_map(due_at).min()
    }

    pub fn queue_due(&mut self, now: SystemTime) {
        let mut due = Vec::from_iter(self.deferred.extract_if(.., |it| due_at(it).is_some_and(|at| at <= now)));
        due.sort_by_key(due_at);
        for pending in due {
            if pending.prompt.has_run() { self.queue.push_front(pending) } else { self.queue.push_back(pending) }
        }
    }

    pub fn take_deferred(&mut self, turn: &TurnId) -> Option<Pending> {
        self.deferred.extract_if(.., |pending| pending.turn == *turn).next()
    }

    /// Keeps a failed turn open if it may be tried again, and returns whether it did.
    pub(super) fn set_aside(&mut self, active: &Active, end: &TurnEnd, ledger: &mut Ledger) -> bool {
        let Pending { turn, prompt, .. } = &active.pending;
        let may_retry = end.status == TurnStatus::Failed && !active.cancelled && ledger.is_open(turn);
        let Some(retry) = prompt.retry.as_ref().filter(|it| may_retry && it.count < MAX_RETRIES) else { return false };
        let retry = Some(Retry { count: retry.count, failure: end.detail.clone(), is_judged: false });
        let prompt = std::sync::Arc::new(Prompt { retry, ..Prompt::clone(prompt) });
        ledger.amend(turn, prompt.clone(), None);
        self.enqueue(Pending { prompt, expires_at: None, ..active.pending.clone() }, ledger);
        true
    }
}

fn due_at(pending: &Pending) -> Option<SystemTime> {
    pending.prompt.not_before.filter(|_| !pending.prompt.awaits_verdict())
}
