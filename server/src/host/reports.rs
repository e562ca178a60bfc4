//! From a reported event to evidence: what it means, who sent it and whose it is.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agenthost_core::{Heard, Hook, Ignored, Result, Sender, Signal, Source, TerminalId, Timing, Verdict, quoted};
use agenthost_proto::v1::ReportEventRequest;
use agenthost_sys::watch::Watch;
use agenthost_sys::{process, vital};

use super::Host;
use super::life::Opened;
use crate::catalog::{Meaningless, RawEvent};
use crate::drivers::bridge::messages::EVENT_NAME;
use crate::drivers::{StateAccess, bridge, transcript};
use crate::hooks::{Caller, Judgement, Listener, Loss, Report, hook_program, spool};
use crate::metrics::METRICS;
use crate::time::within;

/// A spool on a file system that hangs must not keep every timeout from passing.
const SPOOL_PATIENCE: Duration = Duration::from_secs(5);
const GAVE_UP: &str = "its hook gave up, and a later event has been heard";

impl Listener for Host {
    async fn hear(&self, report: Report) -> Result<Judgement> {
        let named = &report.terminal;
        if let Some(workspace) = report.workspace.as_ref().filter(|_| !named.is_host_made()) {
            self.read(|state| state.check_workspace(named, workspace))?;
        }
        // A quick agent's hook can overtake the return of its own spawn.
        let opened = if named.is_host_made() { self.opened(named).await.ok() } else { None };
        let judgement = self.judge(report, opened.as_ref()).await?;
        METRICS.hook(judgement.verdict.is_ok());
        Ok(judgement)
    }

    async fn saved(&self) -> bool {
        StateAccess::saved(self).await
    }

    fn lose(&self, Loss { terminal, count, kind, why }: Loss) {
        METRICS.lost_events(kind, count);
        let what = if count == 1 { "an event".into() } else { format!("{count} events") };
        self.note_dropped(terminal.as_ref(), what, &why);
    }
}

impl Host {
    pub async fn report_event(&self, request: ReportEventRequest, caller: Caller) -> Result<Verdict> {
        self.intake.take(self, request, caller).await
    }

    /// Puts back what hooks need on disk: the spool's folder, and the program that `AGENTHOST_BIN` names. Both are
    /// beside the socket. It waits for the disk, and changes nothing that is as it should be.
    pub fn restore_hook_files(&self) -> io::Result<()> {
        let named =
            |path: PathBuf, error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        let socket = &self.paths.socket;
        let program = self.hook_program.restore().map_err(|error| named(hook_program(socket), error));
        if let Some(loss) = spool::create(socket).map_err(|error| named(spool::folder(socket), error))? {
            self.lose(loss);
        }
        program
    }

    pub(super) async fn hear_spool(&self) {
        // In a task of its own, so that a caller who stops waiting leaves no event half heard.
        let host = self.shared();
        within(Some(SPOOL_PATIENCE), vital::spawn(async move { host.intake.replay(&*host).await })).await;
    }

    /// From now on, takes what hooks leave in the spool when they cannot reach this host.
    pub fn keep_draining_spool(&self) {
        let watch =
            Watch::new().map(Arc::new).inspect_err(|error| tracing::warn!(%error, "the spool is polled, not watched"));
        let host = self.shared();
        vital::spawn(async move { host.intake.keep_draining(&*host, watch.ok()).await });
    }

    async fn judge(&self, mut report: Report, opened: Option<&Opened>) -> Result<Judgement> {
        let mut hook = match self.interpret(&mut report, opened) {
            Ok(hook) => hook,
            Err(Meaningless { name, because }) => {
                self.note_dropped(Some(&report.terminal), quoted(&name), &because);
                return Ok(Judgement { verdict: Err(because.into()), must_be_saved: false });
            }
        };
        // Only a screen can tell when the plan's dialog has gone.
        if let Some(agent) = hook.agent.as_ref().and_then(|agent| self.catalog.agent(agent).ok())
            && agent.spec.questions.plan.is_some()
            && (hook.signal, &hook.subagent, opened.is_some()) == (Signal::Stop, &None, true)
        {
            transcript::add_plan(agent.clone(), &mut hook).await;
        }
        // A marker that was printed before this hook must count before it.
        let markers = opened.filter(|_| hook.launch_token.is_some()).map_or(0, |Opened { terminal, .. }| {
            terminal.catch_up();
            terminal.latest_activity().marks.commands_ended
        });
        let is_step = !matches!(hook.signal, Signal::Alive | Signal::ToolStarted | Signal::ToolFinished);
        let (mut hook, mut timing) = (Box::new(hook), report.timing);
        let gave_up = || report.claim.hook.is_some_and(|pid| matches!(process::inspect(pid), Ok(None)));
        let verdict = loop {
            let heard = self.change(|state| {
                state.take_markers(&report.terminal, markers);
                state.hear(&report.terminal, report.workspace.as_ref(), hook, timing)
            });
            match heard? {
                Heard::Judged(verdict) => break verdict,
                Heard::Overtaken(unheard, _) if gave_up() => {
                    self.note_dropped(Some(&report.terminal), unheard.describe(), GAVE_UP);
                    break Err(GAVE_UP.into());
                }
                Heard::Overtaken(unheard, latest) => (hook, timing) = (unheard, Timing::Outlasted(latest)),
            }
        };
        if let Err(Ignored(why)) = &verdict
            && self.read(|state| state.bindings().journal(&report.terminal).is_none())
        {
            log_dropped(Some(&report.terminal), "an event", why);
        }
        Ok(Judgement { must_be_saved: is_step && verdict.is_ok(), verdict })
    }

    /// Tells Explain, or the log if Explain does not know the terminal.
    fn note_dropped(&self, terminal: Option<&TerminalId>, what: String, why: &str) {
        match terminal.filter(|id| self.read(|state| state.bindings().journal(id).is_some())) {
            Some(id) => self.change(|state| state.note(id, Source::Hook, what, Err(why.into()))),
            None => log_dropped(terminal, &what, why),
        }
    }

    fn interpret(&self, report: &mut Report, opened: Option<&Opened>) -> Result<Hook, Meaningless> {
        let (id, mut event) = (&report.terminal, std::mem::take(&mut report.event));
        event.has_screen = opened.is_some();
        let (root, bound) = self.read(|state| (state.root(id), state.bindings().map().get(id).cloned()));
        let named = report.agent.as_ref().map(|name| self.catalog.agent_named(name)).transpose().map_err(|error| {
            Meaningless { name: event.name.clone().unwrap_or("an event".into()), because: error.message }
        })?;
        let agent = named.or_else(|| self.catalog.agent(&bound?.agent).ok());
        // The terminal may be gone by the time that its bridge's last words come from the spool.
        let is_of_bridge = event.name.as_deref() == Some(EVENT_NAME);
        let mut hook = match self.read(|state| state.terminal(id).map_or(is_of_bridge, |(spec, _)| spec.brief().acp)) {
            true => hear_bridge(event)?,
            false => self.catalog.interpret(agent.map(|agent| &**agent), event)?,
        };
        hook.agent = named.map(|agent| agent.id.clone());
        hook.definition = report.definition.take();
        hook.launch_token = report.launch_token.take();
        hook.id = report.id;
        hook.monotonic_nanos = report.monotonic_nanos;
        hook.replay = report.replay;
        hook.was_spooled = matches!(report.timing, Timing::Spooled(_));
        let (root, spec) = (opened.map(|opened| opened.root).or(root), self.catalog.spec(agent.map(|agent| &agent.id)));
        // A daemon can outlive the terminal whose environment it has.
        let is_stray = root.is_none() && id.is_host_made() && report.claim.hook.is_some();
        hook.sender = if is_stray { Sender::Outside } else { report.claim.trace(root, spec) };
        if is_of_bridge {
            return Ok(hook);
        }
        hook.is_unasked = hook.signal == Signal::Submitted
            && opened.is_some_and(|opened| opened.terminal.typed().last_answer_at.is_none());
        // Another hook may yet send it back to work.
        hook.is_proposal = matches!(hook.signal, Signal::Stop | Signal::FinalStop)
            && hook.subagent.is_none()
            && opened.is_some_and(|Opened { terminal, .. }| {
                spec.of_release(terminal.latest_activity().marks.release).is_restless(|| {
                    terminal.catch_up();
                    terminal.view()
                })
            });
        if let (Signal::Failed, Some(pattern), Some(opened)) = (hook.signal, &spec.failure_on_screen, opened) {
            hook.detail = hook.detail.or_else(|| pattern.detail(&opened.terminal.latest_view().text));
        }
        Ok(hook)
    }
}

/// An agent over ACP may run installed hooks too, and those would tell everything twice.
fn hear_bridge(RawEvent { name, conversation, payload, .. }: RawEvent) -> Result<Hook, Meaningless> {
    let event = serde_json::from_value(payload).ok().filter(|_| name.as_deref() == Some(EVENT_NAME));
    let because = "the terminal's agent runs over ACP, so only its bridge is heard".into();
    let hook = event.and_then(bridge::hook).ok_or(Meaningless { name: name.unwrap_or("a hook".into()), because })?;
    Ok(Hook { conversation, ..hook })
}

fn log_dropped(terminal: Option<&TerminalId>, what: &str, why: &str) {
    tracing::warn!(terminal = terminal.map(TerminalId::as_str), why, "dropped {what}");
}
