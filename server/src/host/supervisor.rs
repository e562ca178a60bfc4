//! Turns what happens in a hosted terminal into evidence. It runs only after activity, and never polls.

use std::time::{Duration, Instant};

use super::{Host, Hosted};
use crate::{
    bindings::{AgentState, Bound, Evidence, Finding, RemovalReason},
    liveness,
    terminal::Terminal,
    time::{Pulse, earliest},
    turns::RuleWatch,
};

/// A job stops or goes on a little after the key or the output that hints at it.
const JOB_RECHECKS: [Duration; 2] = [Duration::from_millis(150), Duration::from_millis(750)];

#[derive(Default)]
struct JobWatch {
    foreground: Option<i32>,
    last_activity: (u64, Option<Instant>),
    suspend_key_at: Option<Instant>,
    rechecks: Vec<Instant>,
}

impl JobWatch {
    fn should_check(&mut self, terminal: &Terminal, bound: &Bound, now: Instant) -> bool {
        let (activity, foreground) = (terminal.latest_activity(), terminal.foreground_group());
        let moved = std::mem::replace(&mut self.foreground, foreground) != foreground;
        let latest = (activity.reads, activity.last_write_at);
        let before = std::mem::replace(&mut self.last_activity, latest);
        let suspend_key_at = terminal.typing.lock().typed.last_suspend_at;
        let suspends = std::mem::replace(&mut self.suspend_key_at, suspend_key_at) != suspend_key_at;
        let hinted = moved || suspends || before != latest && bound.binding.state == AgentState::Suspended;
        if hinted {
            self.rechecks = JOB_RECHECKS.iter().map(|delay| now + *delay).collect();
        }
        let due = self.rechecks.extract_if(.., |at| *at <= now).count() > 0;
        hinted || due
    }
}

impl Host {
    pub(super) async fn supervise(&self, hosted: &Hosted, terminal: &Terminal) {
        let (mut pulse, mut jobs, mut rules) = (Pulse::of(terminal), JobWatch::default(), RuleWatch::default());
        let (mut saved_output, mut saved_modes) = ((0, terminal.size()), (false, false));
        loop {
            let activity = terminal.latest_activity();
            let (output, modes) = (
                (activity.reads, terminal.size()),
                (activity.marks.bracketed_paste, terminal.typing.lock().typed.draft > 0),
            );
            if std::mem::replace(&mut saved_modes, modes) != modes {
                self.lock().unsaved.modes.insert(hosted.id.clone());
                self.checkpoint.write_now();
            } else if std::mem::replace(&mut saved_output, output) != output {
                self.lock().unsaved.screens.insert(hosted.id.clone());
            }
            let look_again_at = self.look(hosted, terminal, &mut jobs, &mut rules);
            pulse.next(look_again_at).await;
        }
    }

    fn look(
        &self,
        hosted: &Hosted,
        terminal: &Terminal,
        jobs: &mut JobWatch,
        rules: &mut RuleWatch,
    ) -> Option<Instant> {
        let (id, now, activity) = (&hosted.id, Instant::now(), terminal.latest_activity());
        let (bound, phase_since, idle_at) = {
            let mut state = self.lock();
            state.take_markers(id, activity.marks.commands_ended);
            let (entry, bound) = state.terminals.get(id).zip(state.bindings.bound(id))?;
            let unused = bound.binding.state.is_between_turns() && entry.lane.is_empty() && !entry.launching;
            // After `keep_shell`, an agent that a person starts is not the launch's to end.
            let timeout = hosted
                .launch
                .as_ref()
                .and_then(|launch| launch.idle_timeout)
                .filter(|_| unused && activity.marks.launch_status.is_none());
            let last_use =
                entry.phase_since.max(entry.handed_out_at).max(activity.last_write_at.unwrap_or(entry.phase_since));
            let idle_at = timeout.and_then(|timeout| last_use.checked_add(timeout));
            if idle_at.is_some_and(|at| at <= now) {
                state.note(id, "launch", "idle_timeout passed", Ok("closing the terminal".into()));
                state.close(id, RemovalReason::TerminalDisposed);
                return None;
            }
            (bound, entry.phase_since, idle_at)
        };
        if jobs.should_check(terminal, &bound, now) {
            self.recheck_job(&bound);
        }
        let agent = self.catalog.agent(&bound.binding.agent).ok()?;
        let (sighting, rule_at) = rules.look(&agent.spec, terminal, &bound, phase_since, now);
        if let Some(sighting) = sighting {
            self.lock().apply(id, Evidence::Sighting(sighting)).ok();
        }
        earliest([idle_at, rule_at, jobs.rechecks.first().copied()])
    }

    /// Starts a check if the agent has been stopped, continued or ended, and returns whether it did.
    pub fn recheck_job(&self, bound: &Bound) -> bool {
        let expected = if bound.binding.state == AgentState::Suspended { Finding::Stopped } else { Finding::Running };
        // A check that finds nothing new would only crowd the journal.
        let changed = bound.process.is_some_and(|agent| liveness::check_process(agent) != expected);
        if changed {
            self.lock().apply(&bound.binding.terminal, Evidence::JobMayHaveChanged).ok();
        }
        changed
    }
}
