//! From a reported event to evidence: what it means, who sent it and whose it is.

use std::time::SystemTime;

use super::{Host, Kind};
use crate::{
    bindings::{Evidence, Sender, Signal, Verdict},
    catalog::{Meaningless, Told},
    error::Result,
    ids::{DefinitionId, TerminalId, WorkspaceId},
    liveness::{self, Claim},
    metrics::METRICS,
    text::quoted,
};

pub struct Report {
    pub terminal: TerminalId,
    pub workspace: Option<WorkspaceId>,
    pub agent: Option<String>,
    pub definition: Option<DefinitionId>,
    /// Its hash.
    pub launch_token: Option<String>,
    pub replay: bool,
    /// When its hook found no host.
    pub spooled_at: Option<SystemTime>,
    /// When its call came, for a hook that was still waiting then.
    pub heard_at: Option<SystemTime>,
    pub told: Told,
    pub claim: Claim,
}

impl Host {
    /// Also returns whether it was a step that no later hook repeats, and that a crash must therefore not lose.
    pub async fn report(&self, report: Report) -> Result<(Verdict, bool)> {
        let mut signal = Signal::Alive;
        let verdict = self.judge(report, &mut signal).await?;
        METRICS.hook(verdict.is_ok());
        let is_step = verdict.is_ok() && !matches!(signal, Signal::Alive | Signal::ToolStarted | Signal::ToolFinished);
        Ok((verdict, is_step))
    }

    /// Also tells what the event meant, through `signal`.
    async fn judge(&self, report: Report, signal: &mut Signal) -> Result<Verdict> {
        let Report {
            terminal: named,
            workspace,
            agent,
            definition,
            launch_token,
            replay,
            spooled_at,
            heard_at,
            told,
            claim,
        } = report;
        let hook_pid = claim.hook;
        let (hosted, external_root, bound_agent) = {
            let state = self.lock();
            let entry = state.terminals.get(&named);
            if let Some((entry, workspace)) = entry.filter(|entry| entry.hosted().is_none()).zip(workspace.as_ref()) {
                entry.check_workspace(&named, workspace)?;
            }
            let bound_agent = state.bindings.map().get(&named).map(|binding| binding.agent.clone());
            (entry.and_then(|entry| entry.hosted().cloned()), entry.and_then(|entry| entry.root()), bound_agent)
        };
        // A quick agent's hook can overtake the return of its own spawn.
        let terminal = match hosted {
            Some(hosted) => hosted.wait_open().await.ok(),
            None => None,
        };

        let ignore = |name: &str, because: String| {
            self.lock().note(&named, "hook", quoted(name), Err(because.clone()));
            Ok(Err(because))
        };
        let told_agent = match agent.map(|name| self.catalog.agent_named(&name)).transpose() {
            Ok(agent) => agent,
            Err(error) => return ignore(told.event.as_deref().unwrap_or("an event"), error.message),
        };
        let agent = told_agent.or_else(|| self.catalog.agent(bound_agent.as_ref()?).ok());
        let mut hook = match self.catalog.interpret(agent.map(|agent| &**agent), told) {
            Ok(hook) => hook,
            Err(Meaningless { name, because }) => return ignore(&name, because),
        };
        hook.agent = told_agent.map(|agent| agent.id.clone());
        (hook.definition, hook.launch_token, hook.replay) = (definition, launch_token, replay);
        (hook.spooled_at, *signal) = (spooled_at, hook.signal);
        let root = terminal.as_ref().map(|terminal| terminal.root).or(external_root);
        let (patterns, daemons) = agent.map(|agent| (&*agent.spec.process, &*agent.spec.daemons)).unwrap_or_default();
        hook.sender = match root.is_none() && named.is_host_made() && claim.hook.is_some() {
            // A daemon can outlive the terminal whose environment it has.
            true => Sender::Outside,
            false => liveness::trace(claim, root, patterns, daemons),
        };
        if hook.signal == Signal::Failed
            && let Some((pattern, terminal)) =
                agent.and_then(|agent| agent.spec.failure_on_screen.as_ref()).zip(terminal.as_ref())
        {
            terminal.catch_up();
            hook.detail = hook.detail.or_else(|| pattern.detail(&terminal.view(0).text));
        }
        // A marker that was printed before this hook must count before it.
        let markers = terminal.filter(|_| hook.launch_token.is_some()).map(|terminal| {
            terminal.catch_up();
            terminal.latest_activity().marks.commands_ended
        });

        let mut state = self.lock();
        state.take_markers(&named, markers.unwrap_or(0));
        let owner = state.bindings.reroute(&named, &hook);
        let binding = state.bindings.map().get(owner.as_ref().unwrap_or(&named));
        let last_event_at = binding.map(|binding| binding.last_event_at);
        if spooled_at.zip(last_event_at).is_some_and(|(spooled_at, last)| spooled_at <= last) {
            return Ok(Err("a host has heard it, or a later event".into()));
        }
        // A hook may give up while this host is held up here, and it and later ones then go through the spool.
        let is_overtaken = heard_at.zip(last_event_at).is_some_and(|(heard_at, last)| heard_at < last);
        if is_overtaken && hook_pid.is_some_and(|pid| matches!(liveness::inspect(pid), Ok(None))) {
            return Ok(Err("its hook gave up, and a later event has been heard".into()));
        }
        let at = spooled_at.or(heard_at.filter(|_| !is_overtaken)).unwrap_or_else(SystemTime::now);
        if let Some(owner) = owner {
            state.note(
                &named,
                "hook",
                hook.describe(),
                Err(format!("its session is bound in {}", quoted(owner.as_str()))),
            );
            hook.sender = Sender::Outside;
            return Ok(state.apply_at(&owner, Evidence::Hook(hook.into()), at));
        }
        if !state.terminals.contains_key(&named) {
            let Some(workspace) = workspace.filter(|_| !named.is_host_made()) else {
                let because = match named.is_host_made() {
                    true => "the terminal is closed",
                    false => "the terminal is unknown; pass `workspace_id`, or call RegisterTerminal first",
                };
                state.note(&named, "hook", hook.describe(), Err(because.into()));
                return Ok(Err(because.into()));
            };
            state.open(&named, &workspace, Kind::External { root: None, transient: true }, None)?;
        }
        Ok(state.apply_at(&named, Evidence::Hook(hook.into()), at))
    }
}
