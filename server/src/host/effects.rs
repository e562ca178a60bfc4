//! Runs the state's effects, under the lock. So each only wakes somebody or starts a task.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use agenthost_core::{
    AgentEffect, AgentState, BackgroundId, Binding, Change, Effect, Evidence, ProcessId, Progress, RemovalReason,
    Result, Route, State, TerminalId, Ticket, TurnId, UiSessionId,
};
use agenthost_sys::vital;
use hashlink::LinkedHashMap;
use tokio::sync::{SetOnce, oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

use super::Host;
use super::attention::{Attention, Interest};
use super::cuts::Cuts;
use super::life::Hosted;
use super::processes::Background;
use super::saving::Urgency;
use super::ui_sessions::Streams;
use super::waiting_hooks::WaitingHook;
use crate::children::Cause;
use crate::drivers::{Driver, StateAccess, transcript};
use crate::liveness;
use crate::metrics::METRICS;
use crate::terminal::Chunk;

const CHECK_BACKOFF: Duration = Duration::from_millis(100);

type Waiter = oneshot::Sender<Result<Arc<Binding>, RemovalReason>>;
pub type LaunchOutcome = Arc<SetOnce<Result<Arc<Binding>>>>;

/// The tasks, channels and PTYs that stand for the state's entries. They hold no truth of their own.
#[derive(Default)]
pub struct Handles {
    pub hosted: HashMap<TerminalId, Arc<Hosted>>,
    pub followers: HashMap<TerminalId, Followers>,
    pub launches: HashMap<TerminalId, LaunchOutcome>,
    /// The open turns that somebody has waited for.
    pub turns: HashMap<TurnId, watch::Sender<Progress>>,
    pub ui_sessions: HashMap<UiSessionId, Streams>,
    pub processes: HashMap<BackgroundId, Background>,
    /// The last screens of the latest terminals to close, for a viewer that comes late.
    pub final_outputs: LinkedHashMap<TerminalId, Vec<Chunk>>,
    /// The screens that the checkpoint is behind on.
    pub screens: HashMap<TerminalId, Urgency>,
    /// How often the checkpoint has taken changes.
    pub takings: u64,
    pub cuts: Cuts,
    /// By the ids of their events.
    pub waiting_hooks: HashMap<u64, Arc<WaitingHook>>,
    pub attention: Attention,
    /// The effects are those of taking over an earlier host's state.
    pub is_adopting: bool,
}

/// Whoever follows an open terminal's processes or its agent's state.
#[derive(Default)]
pub struct Followers {
    root_watch: Option<AbortOnDropHandle<()>>,
    agent_watch: Option<AbortOnDropHandle<()>>,
    /// WaitForState calls.
    pub waiters: Vec<(Vec<AgentState>, Waiter)>,
}

impl Handles {
    pub fn follow(&mut self, id: &TerminalId) -> &mut Followers {
        self.followers.entry(id.clone()).or_default()
    }

    fn with_driver(&self, id: &TerminalId, tell: impl FnOnce(&dyn Driver)) {
        if let Some(opened) = self.hosted.get(id).and_then(|hosted| hosted.opened()) {
            tell(&*opened.driver);
        }
    }
}

impl Host {
    pub(super) fn run(&self, effect: Effect, state: &State, handles: &mut Handles) {
        if !self.notifier.is_off()
            && let Some(notice) = super::notices::notice_of(&effect, state, handles)
        {
            self.notifier.send(notice);
        }
        match effect {
            Effect::Agent(id, effect) => {
                handles.with_driver(&id, |driver| driver.hear(&effect));
                self.follow_agent(&id, effect, state, handles);
            }
            Effect::TakeBackPrompt(id) => handles.with_driver(&id, |driver| driver.take_back_prompt()),
            Effect::TerminalChanged(id) => handles.with_driver(&id, |driver| driver.wake(state.lane(&id).as_ref())),
            Effect::WatchRoot(id, root) => handles.follow(&id).root_watch = Some(self.watch_exit(&id, root)),
            Effect::ReadTranscript(reading) => {
                let agent = reading.bound.as_ref().and_then(|bound| self.catalog.agent(&bound.binding.agent).ok());
                let (host, agent) = (self.shared(), agent.cloned());
                vital::spawn(async move {
                    let end = transcript::read_outcome(agent, &reading).await;
                    host.change(|state| state.finish_reading(&reading, end));
                });
            }
            Effect::JudgeFailure(turn, words) => {
                let host = self.shared();
                self.spawn(async move {
                    let verdict = host.history.judge_failure(&turn, words).await;
                    host.change(|state| state.judge_failure(&turn, verdict));
                });
            }
            Effect::Closed(id, reason) => {
                handles.followers.remove(&id);
                if let Some(hosted) = handles.hosted.get(&id) {
                    let has_exited = reason == RemovalReason::TerminalExited;
                    hosted.lifeline.ending.set(if has_exited { Cause::Exited } else { Cause::Told }).ok();
                }
            }
            Effect::LaunchEnded(id, outcome) => {
                METRICS.launch(outcome.as_ref().err().map(|error| error.reason));
                handles.launches.remove(&id).and_then(|launch| launch.set(outcome).ok());
                handles.screens.insert(id, Urgency::WithNextWrite);
            }
            Effect::Published(Change::Upserted(binding)) => {
                let Some(followers) = handles.followers.get_mut(&binding.terminal) else { return };
                for (_, waiter) in followers.waiters.extract_if(.., |(states, _)| states.contains(&binding.state)) {
                    if waiter.send(Ok(binding.clone())).is_ok() && binding.state == AgentState::Waiting {
                        handles.attention.note(Interest::Terminal(binding.terminal.clone()));
                    }
                }
            }
            Effect::Published(Change::Removed(..)) => {}
            Effect::WakeWatcher(watcher) => watcher.wake(),
            Effect::Happened(happening) => {
                self.history.tell(*happening, |id| Some(handles.hosted.get(id)?.opened()?.terminal.clone()));
            }
            Effect::TurnChanged(id, progress) => {
                if let Some(waiters) = handles.turns.get(&id) {
                    waiters.send_replace(progress.clone());
                }
                if progress.status.is_final() {
                    METRICS.turn(progress.status);
                    handles.turns.remove(&id);
                }
            }
            Effect::Cut(store, count) => handles.cuts.report(store, count),
            Effect::UiSessionChanged(id) => self.follow_ui_session(&id, state, handles),
            Effect::ProcessChanged(id) => match (state.process(&id), handles.processes.get(&id)) {
                (Ok(record), Some(process)) if record.killed => drop(process.lifeline.ending.set(Cause::Told)),
                (Ok(_), _) => {}
                (Err(_), _) => drop(handles.processes.remove(&id)),
            },
        }
    }

    fn follow_agent(&self, id: &TerminalId, effect: AgentEffect, state: &State, handles: &mut Handles) {
        match effect {
            AgentEffect::WatchProcess(pid) => handles.follow(id).agent_watch = pid.map(|pid| self.watch_exit(id, pid)),
            AgentEffect::Check(ticket) => drop(self.spawn(self.shared().check(id.clone(), ticket, state.root(id)))),
            AgentEffect::Gone(reason) => {
                for (_, waiter) in handles.follow(id).waiters.drain(..) {
                    waiter.send(Err(reason)).ok();
                }
            }
            AgentEffect::Asked(number) => {
                let Some(open) = state.question_by_number(id, number) else { return };
                let has_hook = open.question.event_id.is_some_and(|key| handles.waiting_hooks.contains_key(&key));
                if open.question.route != Route::Keys && !has_hook {
                    let (host, open) = (self.shared(), open.clone());
                    self.spawn(async move { host.await_hooks_return(open).await });
                }
                if open.question.is_with_policy {
                    let host = self.shared();
                    self.spawn(async move { host.consult_policy(open).await });
                } else if self.can_save() {
                    // Its binding tells its id at once.
                    self.checkpoint.write_now();
                }
            }
            AgentEffect::Submitted(_)
            | AgentEffect::PromptReturned
            | AgentEffect::TurnEnded(_)
            | AgentEffect::Began => {}
        }
    }

    fn watch_exit(&self, id: &TerminalId, process: ProcessId) -> AbortOnDropHandle<()> {
        let (host, id) = (self.shared(), id.clone());
        AbortOnDropHandle::new(self.spawn(async move {
            agenthost_sys::process::exited(liveness::identity(process)).await;
            host.change(|state| state.process_exited(&id, process));
        }))
    }

    async fn check(self: Arc<Self>, id: TerminalId, ticket: Ticket, root: Option<ProcessId>) {
        if ticket.failures > 0 {
            tokio::time::sleep(CHECK_BACKOFF * (1 << ticket.failures)).await;
        }
        let finding = liveness::check(ticket.process, root).await;
        self.change(|state| state.apply(&id, Evidence::Checked(ticket, finding)));
    }
}
