//! GetOrCreate: reuse a live agent, join a launch in flight, or start exactly one.

use std::sync::Arc;

use agenthost_core::{Binding, Evidence, Finding, Found, RemovalReason, Result};
use agenthost_sys::vital;
use tracing::Instrument;

use super::effects::LaunchOutcome;
use super::explain::{LAST_LINES, launch_error};
use super::life::{Hosted, Plan};
use super::{Handles, Host, LaunchRequest};
use crate::children::Cause;
use crate::drivers::{LaunchFailure, StateAccess};
use crate::liveness;

pub struct Provided {
    pub binding: Arc<Binding>,
    /// This call launched it.
    pub created: bool,
    /// The request's fields that it was not launched by.
    pub ignored: Vec<&'static str>,
}

impl Host {
    pub async fn get_or_create(&self, mut request: LaunchRequest) -> Result<Provided> {
        request.wanted.acp = self.catalog.way(&request.wanted.agent, request.wanted.acp)?.is_acp;
        request.check(self).await?;
        let request = Arc::new(request);
        let (binding, created) = self.find_or_launch(&request).await?;
        let spec = self.read(|state| state.terminal(&binding.terminal).map(|(spec, _)| spec.clone()));
        Ok(Provided { binding, created, ignored: spec.map(|spec| request.ignored_by(&spec)).unwrap_or_default() })
    }

    /// Returns the binding, and whether this call launched it.
    async fn find_or_launch(&self, request: &Arc<LaunchRequest>) -> Result<(Arc<Binding>, bool)> {
        let (mut passed_over, mut plan) = (Vec::new(), None::<Result<Plan>>);
        loop {
            let mut created = false;
            let found = self.update(|state, handles| {
                let mut found = state.find(&request.wanted, &passed_over);
                if let Some(plan) = plan.take().filter(|_| found.is_none()).transpose()? {
                    state.begin_launch(&plan.spec)?;
                    found = Some(Found::Launching(plan.spec.id.clone()));
                    self.follow_launch(&self.start(plan, handles), handles);
                    created = true;
                }
                let outcome = match &found {
                    Some(Found::Launching(id) | Found::Failing(id)) => handles.launches.get(id).cloned(),
                    _ => None,
                };
                Result::Ok((found, outcome))
            });
            match found? {
                // The exit watch is a moment behind the kill, and nothing tells of an outside SIGSTOP.
                (Some(Found::Live(binding, agent)), _) => match agent.zip(agent.map(liveness::check_process)) {
                    Some((agent, Finding::Gone)) => self.change(|state| state.process_exited(&binding.terminal, agent)),
                    Some((_, Finding::Stopped)) => {
                        self.change(|state| state.apply(&binding.terminal, Evidence::JobMayHaveChanged));
                        passed_over.push(binding.terminal.clone());
                    }
                    _ if self.lost_folder(&binding).await.is_some() => passed_over.push(binding.terminal.clone()),
                    _ => return Ok((binding, false)),
                },
                (Some(Found::Failing(_)), Some(outcome)) => drop(outcome.wait().await),
                (_, Some(outcome)) => {
                    let binding = outcome.wait().await.clone()?;
                    self.saved().await;
                    return Ok((binding, created));
                }
                // Planning reads the disk, so it is done outside the lock, and the search is then repeated.
                (_, None) => plan = Some(request.clone().plan(self.shared()).await),
            }
        }
    }

    pub(super) fn follow_launch(&self, hosted: &Arc<Hosted>, handles: &mut Handles) {
        let (id, agent) = (&hosted.spec.id, hosted.spec.launch.as_ref().map(|launch| launch.identity.agent.as_str()));
        let span = tracing::info_span!(parent: None, "launch", agent = %agent.unwrap_or_default(), terminal = %id);
        handles.launches.insert(id.clone(), LaunchOutcome::default());
        let (host, hosted) = (self.shared(), hosted.clone());
        let task = async move {
            match host.run_launch(&hosted).await {
                Ok(()) => tracing::info!("ready"),
                Err(error) => {
                    tracing::info!(reason = error.reason.name(), "failed");
                    host.change(|state| state.launch_failed(&hosted.spec, error));
                }
            }
        };
        self.spawn(task.instrument(span));
    }

    /// On success the launch has been ended. On failure nothing is left of its terminal.
    async fn run_launch(&self, hosted: &Hosted) -> Result<()> {
        let (id, Some(launch)) = (&hosted.spec.id, &hosted.spec.launch) else { return Ok(()) };
        let opened = hosted.wait_open().await;
        if opened.is_err() {
            hosted.lifeline.gone.wait().await;
        }
        let (agent, opened) = (self.catalog.launched(launch)?, opened?);
        vital::crash_point("task");
        let failure = tokio::select! {
            biased;
            cause = hosted.lifeline.ending.wait() => (*cause == Cause::Told).then_some(LaunchFailure::Aborted),
            outcome = opened.terminal.watched_by(opened.driver.await_ready(launch)) => match outcome {
                Ok(()) => return Ok(()),
                Err(failure) => Some(failure),
            },
        };
        // Read before disposal, since a full-screen program wipes its screen as it quits.
        let mut view = opened.terminal.read(LAST_LINES).await;
        let heard_hook = self.change(|state| {
            state.close(id, RemovalReason::TerminalDisposed);
            state.bindings().journal(id).is_some_and(|journal| journal.heard_hook)
        });
        let exit = hosted.lifeline.gone.wait().await.clone().unwrap_or_default();
        // It ended by itself, so its last screen tells why.
        if failure.is_none() {
            view = opened.terminal.read(LAST_LINES).await;
        }
        let failure = failure.unwrap_or_else(|| {
            let blocker = agent.spec.of_release(opened.terminal.latest_activity().marks.release).blocker(&view);
            blocker.map_or(LaunchFailure::Exited(exit), |blocker| LaunchFailure::Blocked(blocker.kind))
        });
        Err(launch_error(failure, agent, launch, &view, heard_hook))
    }
}
