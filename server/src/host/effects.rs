//! Applies evidence, and in the same step tells everybody who waits on its outcome.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use tokio_util::task::AbortOnDropHandle;

use super::{Host, State};
use crate::{
    bindings::{AgentState, Binding, Effect, Evidence, Finding, ProcessId, RemovalReason, Ticket, Verdict},
    ids::TerminalId,
    liveness,
};

const CHECK_BACKOFF: Duration = Duration::from_millis(100);

impl State {
    pub fn apply(&mut self, id: &TerminalId, evidence: Evidence) -> Verdict {
        self.apply_at(id, evidence, SystemTime::now())
    }

    pub fn apply_at(&mut self, id: &TerminalId, evidence: Evidence, at: SystemTime) -> Verdict {
        let phase = |binding: &Arc<Binding>| (binding.state, binding.question_id.clone(), binding.turns_finished);
        let before = self.bindings.map().get(id).map(phase);
        let outcome = self.bindings.apply(id, evidence, at);
        if before != self.bindings.map().get(id).map(phase)
            && let Some(entry) = self.terminals.get_mut(id)
        {
            entry.phase_since = Instant::now();
        }
        self.run(id, outcome.effects);
        self.close_if_transient_and_unbound(id);
        outcome.verdict
    }

    pub fn note(&mut self, id: &TerminalId, source: &'static str, what: impl Into<String>, verdict: Verdict) {
        self.bindings.note(id, source, what.into(), verdict, SystemTime::now());
    }

    /// Applies the command-end markers that have been read and not yet applied.
    pub fn take_markers(&mut self, id: &TerminalId, commands_ended: u64) {
        if let Some(entry) = self.terminals.get_mut(id).filter(|entry| entry.markers_seen < commands_ended) {
            entry.markers_seen = commands_ended;
            self.apply(id, Evidence::CommandEnded).ok();
        }
    }

    pub fn run(&mut self, id: &TerminalId, effects: Vec<Effect>) {
        let (Some(host), Some(entry)) = (self.host.upgrade(), self.terminals.get_mut(id)) else { return };
        self.unsaved.terminals.insert(id.clone());
        let binding = self.bindings.map().get(id);
        let terminal = entry.hosted().and_then(|hosted| hosted.terminal()).cloned();
        let mut uninspectable = None;
        for effect in effects {
            let was_typing = entry.lane.is_typing();
            if let Some(reading) = entry.lane.hear(&effect, &mut self.turns) {
                let transcript = self.bindings.bound(id).and_then(|bound| bound.transcript);
                tokio::spawn(host.clone().finish_reading(reading, transcript));
            }
            match (effect, &terminal) {
                (Effect::WatchProcess(process), _) => {
                    terminal.iter().for_each(|terminal| terminal.typing.lock().agent = process);
                    entry.agent_watch = process.map(|process| host.watch_exit(id.clone(), process));
                    entry.agent_probe = process.map(|process| Arc::new(liveness::Probe::new(process)));
                }
                (Effect::Check(ticket), _) => match (ticket.process, entry.root()) {
                    (None, None) => uninspectable = Some(ticket),
                    (_, root) => drop(tokio::spawn(host.clone().check(id.clone(), ticket, root))),
                },
                (Effect::Submitted(_), Some(terminal)) => {
                    entry.phase_since = Instant::now();
                    terminal.typing.lock().submitted();
                }
                (Effect::Began, Some(terminal)) => terminal.typing.lock().submitted(),
                (Effect::Gone(reason), _) => {
                    entry.waiters.drain(..).for_each(|waiter| drop(waiter.answer.send(Err(reason))));
                    let Some(terminal) = &terminal else { continue };
                    if reason.is_verified() {
                        terminal.typing.lock().clear();
                    }
                    // What the agent never read of a prompt must not reach the shell.
                    if was_typing {
                        terminal.drop_unread_input();
                    }
                }
                _ => {}
            }
        }
        if let Some(binding) = binding {
            entry.lane.see(binding, &mut self.turns);
            for waiter in entry.waiters.extract_if(.., |waiter| waiter.states.contains(&binding.state)) {
                waiter.answer.send(Ok(binding.clone())).ok();
            }
        }
        if let Some(terminal) = terminal {
            terminal.typing.lock().answering = binding.is_some_and(|binding| binding.state == AgentState::Waiting);
            terminal.poke();
        }
        if let Some(ticket) = uninspectable {
            self.apply(id, Evidence::Checked(ticket, Finding::Uninspectable)).ok();
        }
    }

    pub fn process_exited(&mut self, id: &TerminalId, process: ProcessId) {
        match self.terminals.get(id).is_some_and(|entry| entry.root() == Some(process)) {
            true => drop(self.close(id, RemovalReason::TerminalExited)),
            false => drop(self.apply(id, Evidence::ProcessExited(process))),
        }
    }
}

impl Host {
    pub fn watch_exit(self: &Arc<Self>, id: TerminalId, process: ProcessId) -> AbortOnDropHandle<()> {
        let host = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            host.recovered.wait().await;
            liveness::exited(process).await;
            host.lock().process_exited(&id, process);
        }))
    }

    async fn check(self: Arc<Self>, id: TerminalId, ticket: Ticket, root: Option<ProcessId>) {
        self.recovered.wait().await;
        if ticket.failures > 0 {
            tokio::time::sleep(CHECK_BACKOFF * (1 << ticket.failures)).await;
        }
        let finding = match (ticket.process, root) {
            (Some(agent), _) => liveness::check_process(agent),
            (None, Some(root)) => match self.census.take().await {
                Ok(table) => liveness::check_jobs(&table, root),
                Err(_) => Finding::Unreadable,
            },
            (None, None) => Finding::Uninspectable,
        };
        self.lock().apply(&id, Evidence::Checked(ticket, finding)).ok();
    }
}
