//! What happens in a terminal because time has passed.

use std::time::{Duration, Instant, SystemTime};

use super::{Rest, State, TerminalState};
use crate::bindings::{Applied, RemovalReason, Source};
use crate::ids::TerminalId;
use crate::time::earliest;

/// Timers stand still while a machine sleeps, so a time of day is looked at this often.
const CLOCK_INTERVAL: Duration = Duration::from_secs(60);

impl State {
    /// Ends what has waited too long in a terminal, queues what has come due, and returns when to call again.
    ///
    /// `launch_runs` is false once a shell has followed the launched command: an agent that a person starts there is
    /// not the launch's to end.
    pub fn apply_timeouts(&mut self, id: &TerminalId, input_at: Option<Instant>, launch_runs: bool) -> Option<Instant> {
        let (now, spec) = (self.now, &self.open_terminal(id)?.spec);
        let close_at = spec.brief().close_after.and_then(|span| spec.created_at.checked_add(span));
        if close_at.is_some_and(|at| at <= now.wall) {
            self.terminals.change(id)?.lane.time_out(&mut self.ledger);
            return self.close_because(id, "close_after passed");
        }
        let lane = &self.open_terminal(id)?.lane;
        if lane.next_expiry().is_some_and(|at| at <= now.instant) || lane.next_due().is_some_and(|at| at <= now.wall) {
            let lane = &mut self.terminals.change(id)?.lane;
            lane.queue_due(now.wall);
            lane.expire(now.instant, &mut self.ledger);
        }
        let terminal = self.open_terminal(id)?;
        let idle_at = self.idle_deadline(terminal, input_at).filter(|_| launch_runs);
        if idle_at.is_some_and(|at| at <= now.instant) {
            return self.close_because(id, "idle_timeout passed");
        }
        let timer = |at: SystemTime| now.instant + at.duration_since(now.wall).unwrap_or_default().min(CLOCK_INTERVAL);
        earliest([idle_at, terminal.lane.next_expiry(), terminal.lane.next_due().map(timer), close_at.map(timer)])
    }

    fn idle_deadline(&self, terminal: &TerminalState, input_at: Option<Instant>) -> Option<Instant> {
        let id = &terminal.spec.id;
        let is_unused = self.bindings.map().get(id).is_some_and(|binding| binding.state.is_between_turns())
            && terminal.lane.is_empty()
            && terminal.lane.deferred.is_empty()
            && !terminal.life.is_starting()
            && !matches!(self.rest(id, None), Rest::Waking(_));
        let timeout = terminal.spec.launch.as_ref()?.idle_timeout.filter(|_| is_unused)?;
        let last_use = terminal.phase_since.max(terminal.handed_out_at.get());
        last_use.max(input_at.unwrap_or(last_use)).checked_add(timeout)
    }

    fn close_because(&mut self, id: &TerminalId, why: &str) -> Option<Instant> {
        self.note(id, Source::Launch, why, Ok(Applied("closing the terminal".into())));
        self.close(id, RemovalReason::TerminalDisposed);
        None
    }
}
