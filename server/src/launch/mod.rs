//! GetOrCreate: reuse a live agent, join a launch in flight, or start exactly one.

mod plan;
mod readiness;

use std::{sync::Arc, time::Instant};

use tokio::sync::SetOnce;
use tracing::Instrument;

pub use self::plan::{LaunchRequest, Terms, Wanted};
use crate::{
    bindings::{AgentState, Binding, Evidence, Finding, KeyFilter, RemovalReason},
    catalog::Agent,
    error::{Error, Reason, Result},
    host::{Host, Hosted, Plan, State},
    liveness,
    metrics::METRICS,
};

/// A launch in flight. It belongs to the host, and goes on when its callers give up.
pub struct Launch {
    hosted: Arc<Hosted>,
    agent: Arc<Agent>,
    terms: Terms,
    outcome: SetOnce<Result<Arc<Binding>>>,
}

enum Found {
    Live(Arc<Binding>, Option<Arc<liveness::Probe>>),
    Launching(Arc<Launch>),
    Started(Arc<Launch>),
}

impl Host {
    /// Returns the binding, and whether this call launched it.
    pub async fn get_or_create(self: &Arc<Self>, request: LaunchRequest) -> Result<(Arc<Binding>, bool)> {
        request.check(self)?;
        let mut passed_over = Vec::new();
        loop {
            let known = self.lock().find(&request, &passed_over);
            let found = match known {
                Some(found) => found,
                None => {
                    // Planning reads the disk, so it is done outside the lock, and the search is then repeated.
                    let planned = request.plan(self);
                    let mut state = self.lock();
                    match state.find(&request, &passed_over) {
                        Some(found) => found,
                        None => Found::Started(self.begin_launch(&mut state, planned?)?),
                    }
                }
            };
            match found {
                // The exit watch is a moment behind the kill, and nothing tells of an outside SIGSTOP.
                Found::Live(binding, probe) => match probe.map(|probe| (probe.process, probe.check())) {
                    Some((process, Finding::Gone)) => self.lock().process_exited(&binding.terminal, process),
                    Some((_, Finding::Stopped)) => {
                        self.lock().apply(&binding.terminal, Evidence::JobMayHaveChanged).ok();
                        passed_over.push(binding);
                    }
                    _ => return Ok((binding, false)),
                },
                Found::Launching(launch) => {
                    // One that failed before this call came is not this call's failure.
                    let doomed = launch.hosted.closing.initialized();
                    let outcome = launch.outcome.wait().await;
                    if !doomed {
                        self.saved().await;
                        return Ok((outcome.clone()?, false));
                    }
                }
                Found::Started(launch) => {
                    let binding = launch.outcome.wait().await.clone()?;
                    self.saved().await;
                    return Ok((binding, true));
                }
            }
        }
    }

    fn begin_launch(self: &Arc<Self>, state: &mut State, plan: Plan) -> Result<Arc<Launch>> {
        if state.launches.values().map(Vec::len).sum::<usize>() >= self.limits.launches {
            return Err(Error::limit("Too many launches are in flight.", "launches", self.limits.launches));
        }
        // The owner was open when the call came.
        let closed_meanwhile =
            |error: Error| if error.reason == Reason::UiSessionNotFound { readiness::aborted() } else { error };
        let hosted = self.start(state, plan).map_err(closed_meanwhile)?;
        self.follow_launch(state, &hosted).ok_or_else(readiness::aborted)
    }

    /// A launch that an earlier host left in flight gets its whole timeout again.
    pub fn adopt_launch(self: &Arc<Self>, state: &mut State, hosted: &Arc<Hosted>) {
        // A shell in the command's place means that the command has ended, whether or not its marker was saved.
        let has_ended = hosted.root.get().is_some_and(|root| liveness::is_interactive_shell(root.pid));
        if has_ended || self.follow_launch(state, hosted).is_none() {
            state.close(&hosted.id, RemovalReason::TerminalDisposed);
        }
    }

    fn follow_launch(self: &Arc<Self>, state: &mut State, hosted: &Arc<Hosted>) -> Option<Arc<Launch>> {
        let terms = hosted.launch.clone()?;
        let agent = self.catalog.agent(&terms.stamp.agent).ok()?.clone();
        state.terminals.get_mut(&hosted.id)?.launching = true;
        let span = tracing::info_span!(parent: None, "launch", agent = %agent.id, terminal = %hosted.id);
        let launch = Arc::new(Launch { hosted: hosted.clone(), agent, terms, outcome: SetOnce::new() });
        state.launches.entry(hosted.workspace.clone()).or_default().push(launch.clone());
        tokio::spawn(self.clone().run_launch(launch.clone()).instrument(span));
        Some(launch)
    }
}

impl State {
    fn find(&mut self, request: &LaunchRequest, passed_over: &[Arc<Binding>]) -> Option<Found> {
        let wanted = &request.wanted;
        let key = KeyFilter::Exactly(wanted.reuse_key.clone());
        let usable = |binding: &&Arc<Binding>| {
            binding.has_definition(wanted.definition.as_ref())
                && (wanted.session.is_none() || wanted.session == binding.session)
                && (wanted.owner.is_none() || wanted.owner == binding.owner)
                && binding.state != AgentState::Suspended
                && (request.include_external || !binding.external)
                && self.terminals.get(&binding.terminal).is_some_and(|entry| !entry.launching)
                && !passed_over.iter().any(|passed| passed.terminal == binding.terminal)
        };
        if let Some(binding) = self.bindings.map().latest_first(&wanted.workspace, &wanted.agent, key).find(usable) {
            let entry = self.terminals.get_mut(&binding.terminal)?;
            entry.handed_out_at = Instant::now();
            return Some(Found::Live(binding.clone(), entry.agent_probe.clone()));
        }
        let matches = |launch: &&Arc<Launch>| {
            (&launch.terms.stamp.agent, &launch.terms.stamp.reuse_key) == (&wanted.agent, &wanted.reuse_key)
                && wanted.definition.as_ref().is_none_or(|definition| *definition == launch.terms.stamp.definition)
                && (wanted.session.is_none() || wanted.session == launch.terms.stamp.resumed)
                && (wanted.owner.is_none() || wanted.owner == launch.hosted.owner)
        };
        self.launches.get(&wanted.workspace)?.iter().find(matches).cloned().map(Found::Launching)
    }

    /// In the step that makes a successful launch's binding reusable, so that no call falls between the two.
    fn end_launch(&mut self, launch: &Arc<Launch>, outcome: Result<Arc<Binding>>) {
        if let Some(launches) = self.launches.get_mut(&launch.hosted.workspace) {
            launches.retain(|other| !Arc::ptr_eq(other, launch));
            if launches.is_empty() {
                self.launches.remove(&launch.hosted.workspace);
            }
        }
        if let Some(entry) = self.terminals.get_mut(&launch.hosted.id) {
            entry.launching = false;
            self.unsaved.terminals.insert(launch.hosted.id.clone());
            self.unsaved.modes.insert(launch.hosted.id.clone());
        }
        METRICS.launch(outcome.as_ref().err().map(|error| error.reason));
        launch.outcome.set(outcome).ok();
    }
}
