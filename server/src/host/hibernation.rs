//! Ends the processes of an agent that has been idle for long, and starts it again when it is wanted.
//!
//! The terminal's root is `terminal/shell/hibernate.sh`, which stays. Each step is saved before any process is touched,
//! and can be taken twice. So the next host just goes on from the state that it finds.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use agenthost_core::{
    AFTER_COMMAND, Applied, ConversationId, Evidence, Exit, Finding, Label, LaunchSpec, Leftover, Obstacle, ProcessId,
    Reason, RemovalReason, Rest, Result, Source, TerminalId, quoted,
};
use agenthost_sys::files::{create_private_folder, write_atomically};
use agenthost_sys::{process, slow};
use rustix::process::Signal;

use super::Host;
use super::explain::launch_error;
use super::life::{Hosted, Opened};
use super::saving::Urgency;
use crate::catalog::Agent;
use crate::children::WAKING;
use crate::drivers::{LaunchFailure, StateAccess};
use crate::keeper::HeldChild;
use crate::liveness;
use crate::terminal::{Pulse, Terminal};

/// Nothing tells that a process has stopped, so it is looked at while that is expected or would be a fault.
const STOP_INTERVAL: Duration = Duration::from_millis(5);
const RELAPSE_INTERVAL: Duration = Duration::from_millis(250);
/// After a write or a look at the process table has failed.
const RETRY: Duration = Duration::from_secs(1);
const CANNOT_SAVE: &str = "the checkpoint cannot be written";

struct Sleeper<'a> {
    host: &'a Host,
    hosted: &'a Hosted,
    opened: &'a Opened,
    child: &'a HeldChild,
    launch: &'a LaunchSpec,
}

/// Why an agent that is due stays awake, and what may change that beside the terminal's own activity.
enum Kept {
    Because(String),
    ForNow(String),
    By(process::Process),
}

/// The file by which a terminal's root learns the conversation to resume.
pub(super) fn wake_file(state_dir: &Path, id: &TerminalId) -> PathBuf {
    state_dir.join(WAKING).join(id.as_str())
}

fn used_at(terminal: &Terminal) -> Option<Instant> {
    let activity = terminal.latest_activity();
    activity.last_write_at.max(activity.last_viewed_at)
}

impl Host {
    /// It never returns, and is dropped when the terminal closes.
    pub(super) async fn hibernate_when_idle(&self, hosted: &Hosted, child: &HeldChild) {
        if let Some((launch, opened)) = hosted.hibernating_launch().zip(hosted.opened()) {
            // Boxed, so that other terminals do not pay for its size.
            Box::pin(opened.terminal.watched_by(Sleeper { host: self, hosted, opened, child, launch }.run())).await;
        }
        std::future::pending().await
    }

    /// Types a caller's keys. Those for a hibernated agent wake it, and wait until it is ready.
    pub async fn write_terminal(&self, id: &TerminalId, keys: &[u8]) -> Result<()> {
        let terminal = self.terminal(id).await?;
        let _place = terminal.queue_for_keyboard().await;
        let (mut pulse, mut has_knocked) = (Pulse::of(&terminal), false);
        let is_hibernated = || self.read(|state| state.terminal(id).map(|_| state.is_hibernated(id)));
        loop {
            if !is_hibernated().map_err(|closed| if has_knocked { lost_keys(id) } else { closed })? {
                // It falls asleep only while it has the keyboard.
                let keyboard = terminal.keyboard().await;
                if !is_hibernated()? {
                    return keyboard.press(keys);
                }
            }
            if !std::mem::replace(&mut has_knocked, true) {
                terminal.knock();
            }
            self.wait(None, pulse.next(None)).await?;
        }
    }

    /// For a terminal whose root has ended. If its agent was waking, the prompts that waited for it hear why.
    pub(super) fn explain_failed_wake(&self, hosted: &Hosted) {
        let Some((launch, opened)) = hosted.hibernating_launch().zip(hosted.opened()) else { return };
        if matches!(self.read(|state| state.rest(&hosted.spec.id, None)), Rest::Waking(_)) {
            opened.terminal.catch_up();
            let status = opened.terminal.latest_activity().marks.launch_status;
            let exit = status.map_or(Exit::UNKNOWN, |code| Exit { code, signal: 0 });
            self.fail_to_wake(hosted, launch, &opened.terminal, LaunchFailure::Exited(exit));
        }
    }

    fn fail_to_wake(&self, hosted: &Hosted, launch: &LaunchSpec, terminal: &Terminal, failure: LaunchFailure) {
        let explain = |agent: &Arc<Agent>| {
            let view = terminal.latest_view();
            // Where it ended by itself, its last screen tells why.
            let blocker = agent.spec.of_release(terminal.latest_activity().marks.release).blocker(&view);
            let blocker = blocker.filter(|_| matches!(failure, LaunchFailure::Exited(_)));
            let failure = blocker.map_or(failure, |blocker| LaunchFailure::Blocked(blocker.kind));
            launch_error(failure, agent, launch, &view, true)
        };
        let why = self.catalog.launched(launch).map_or_else(|unknown| unknown, explain);
        tracing::info!(terminal = %hosted.spec.id, reason = why.reason.name(), "an agent could not wake");
        self.change(|state| state.fail_to_wake(&hosted.spec.id, &why.message));
    }

    /// For a terminal that closed before its root had taken the file.
    pub(super) async fn remove_wake_file(&self, hosted: &Hosted) {
        if hosted.hibernating_launch().is_some() {
            let file = wake_file(&self.paths.state_dir, &hosted.spec.id);
            slow::blocking(move || std::fs::remove_file(file)).await.ok();
        }
    }
}

fn lost_keys(id: &TerminalId) -> agenthost_core::Error {
    let id = quoted(id.as_str());
    Reason::TerminalNotFound
        .because(format!("Terminal {id} closed before its agent woke, so nothing was typed. Explain shows why."))
}

impl Hosted {
    fn hibernating_launch(&self) -> Option<&LaunchSpec> {
        self.spec.launch.as_ref().filter(|launch| launch.hibernate_after.is_some())
    }
}

impl Sleeper<'_> {
    fn id(&self) -> &TerminalId {
        &self.hosted.spec.id
    }

    fn label(&self) -> Label {
        Label::Terminal(self.hosted.spec.clone())
    }

    fn rest(&self) -> Rest {
        let used_at = used_at(&self.opened.terminal);
        self.host.read(|state| state.rest(self.id(), used_at))
    }

    fn is_root_stopped(&self) -> bool {
        liveness::check_process(self.opened.root) == Finding::Stopped
    }

    fn signal_root(&self, signal: Signal) {
        if let Err(error) = process::signal(self.child.id(), &[signal]) {
            tracing::warn!(terminal = %self.id(), %error, "a hibernating agent's terminal cannot be signalled");
        }
    }

    async fn run(self) {
        self.close_if_forgotten();
        let (mut pulse, mut told) = (Pulse::of(&self.opened.terminal), None);
        loop {
            match self.rest() {
                Rest::Busy => pulse.next(None).await,
                Rest::Idle { due, .. } if Instant::now() < due => pulse.next(Some(due)).await,
                Rest::Idle { due, agent } => {
                    let Err(kept) = self.fall_asleep(agent).await else { continue };
                    let why = match &kept {
                        Kept::Because(why) | Kept::ForNow(why) => why.clone(),
                        Kept::By(work) => format!("{} (pid {}) still runs", quoted(&work.name), work.id.pid),
                    };
                    if told.replace((due, why.clone())).is_none_or(|told| told != (due, why.clone())) {
                        let verdict = Err(format!("it stays awake: {why}").into());
                        self.host
                            .change(|state| state.note(self.id(), Source::Launch, "hibernate_after passed", verdict));
                    }
                    self.outwait(kept, &Rest::Idle { due, agent }, &mut pulse).await;
                }
                Rest::Asleep { .. } => self.sleep(&mut pulse).await,
                Rest::Waking(conversation) => self.wake(&conversation).await,
            }
        }
    }

    /// With the checkpoint lost, nobody knows the conversation that a stopped root waits for.
    fn close_if_forgotten(&self) {
        let has_agent = self.host.read(|state| {
            state.is_hibernated(self.id()) || state.bindings().bound(self.id()).is_some_and(|it| it.process.is_some())
        });
        if !has_agent && self.is_root_stopped() {
            self.host.change(|state| {
                let verdict = Ok(Applied("closing the terminal".into()));
                state.note(self.id(), Source::Launch, "it hibernated, and its record was lost", verdict);
                state.close(self.id(), RemovalReason::TerminalExited);
            });
        }
    }

    async fn outwait(&self, kept: Kept, seen: &Rest, pulse: &mut Pulse) {
        match kept {
            Kept::Because(_) => pulse.next(None).await,
            Kept::ForNow(_) => tokio::time::sleep(RETRY).await,
            // Mere output, such as a clock's, is no reason to read the process table again.
            Kept::By(work) => {
                let used = async {
                    while self.rest() == *seen {
                        pulse.next(None).await;
                    }
                };
                tokio::select! { () = process::exited(work.id) => {}, () = used => {} }
            }
        }
    }

    /// It may also find that the agent has been used meanwhile, and then does nothing.
    async fn fall_asleep(&self, agent: Result<ProcessId, &str>) -> Result<(), Kept> {
        let (host, terminal) = (self.host, &self.opened.terminal);
        let agent = agent.map_err(|why| Kept::Because(why.into()))?;
        self.check_terminal()?;
        let work = host.children.find_work(self.child, &self.label(), liveness::identity(agent)).await;
        if let Some(work) = work.map_err(|error| Kept::ForNow(format!("its processes cannot be read: {error}")))? {
            return Err(Kept::By(work));
        }
        // An event in the spool may have begun a turn.
        host.caught_up().await;
        let _keyboard = terminal.keyboard().await;
        self.check_terminal()?;
        let used_at = used_at(terminal);
        let is_asleep = host.update(|state, handles| {
            handles.screens.insert(self.id().clone(), Urgency::WithNextWrite);
            state.fall_asleep(self.id(), used_at, agent)
        });
        if is_asleep && !host.saved().await {
            let ready = Evidence::Ready { identity: self.launch.identity.clone(), process: Some(agent) };
            host.change(|state| state.apply(self.id(), ready));
            return Err(Kept::ForNow(CANNOT_SAVE.into()));
        }
        Ok(())
    }

    fn check_terminal(&self) -> Result<(), Kept> {
        let Opened { terminal, driver, root } = self.opened;
        // An agent may put a person's prompt back when they interrupt its turn.
        let has_returned_text = || {
            let leftover = self.host.read(|state| state.lane(self.id())?.leftover);
            let spec = self.host.catalog.spec(Some(&self.launch.identity.agent));
            let input = &spec.of_release(terminal.latest_activity().marks.release).input;
            driver.link().is_none()
                && leftover == Some(Leftover::Theirs)
                && input.box_is_empty(&terminal.view()) == Some(false)
        };
        // Codex tells of a new conversation only at its first prompt.
        let took_command = || {
            let idle_since = self.host.read(|state| Some(state.lane(self.id())?.phase_since));
            driver.link().is_none() && terminal.typed().last_enter_at > idle_since
        };
        let why = if terminal.is_viewed() {
            "somebody views its terminal"
        } else if driver.link().is_some_and(|link| link.has_work()) {
            "a call or a subagent of its own may still be at work"
        } else if !self.host.can_save() {
            return Err(Kept::ForNow(CANNOT_SAVE.into()));
        } else if self.host.catalog.agent(&self.launch.identity.agent).is_err() {
            "it is no longer in the config file"
        } else if terminal.foreground_group() != Some(root.pid) {
            // The root could not take the terminal back.
            "its command runs it as a job of another shell"
        } else {
            match driver.obstacle(true) {
                Some(Obstacle::Draft) => "its input box holds unsent text",
                Some(_) => "its input box is not ready",
                None if has_returned_text() => "its input box holds unsent text",
                None if took_command() => AFTER_COMMAND,
                None => return Ok(()),
            }
        };
        Err(Kept::Because(why.into()))
    }

    /// Returns when the agent is wanted again, and nothing is left of its last run.
    async fn sleep(&self, pulse: &mut Pulse) {
        let (host, terminal) = (self.host, &self.opened.terminal);
        terminal.freeze();
        self.signal_root(Signal::USR1);
        host.children.end_all_but_root(self.child, &self.label()).await;
        while !self.is_root_stopped() {
            tokio::time::sleep(STOP_INTERVAL).await;
        }
        while self.rest() == (Rest::Asleep { has_prompts: false }) && !terminal.is_wanted() {
            pulse.next(None).await;
        }
        // What it said as it quit must not be taken for the new run's.
        host.caught_up().await;
        host.change(|state| state.begin_waking(self.id()));
    }

    /// Returns when the agent is ready, or its terminal is closed.
    async fn wake(&self, conversation: &ConversationId) {
        // A long conversation can take longer to load than the caller gave the first start.
        let usual = self.host.catalog.launched(self.launch).map(|agent| agent.launch_timeout());
        let launch = LaunchSpec { timeout: self.launch.timeout.max(usual.unwrap_or_default()), ..self.launch.clone() };
        loop {
            if self.is_root_stopped() && !self.continue_root(conversation).await {
                tokio::time::sleep(RETRY).await;
                continue;
            }
            // It stops again if its file was deleted before it could read it.
            let relapse = async {
                while !self.is_root_stopped() {
                    tokio::time::sleep(RELAPSE_INTERVAL).await;
                }
            };
            tokio::select! {
                outcome = self.opened.driver.await_ready(&launch) => {
                    if let Err(failure) = outcome {
                        self.host.fail_to_wake(self.hosted, &launch, &self.opened.terminal, failure);
                    }
                    return;
                }
                () = relapse => {}
            }
        }
    }

    /// False if the disk takes no write.
    async fn continue_root(&self, conversation: &ConversationId) -> bool {
        let (host, terminal) = (self.host, &self.opened.terminal);
        if !host.can_save() {
            return false;
        }
        // The blank screen is saved too, or the next host could take the old one for a ready agent's.
        terminal.reset();
        terminal.read(0).await;
        host.update(|_, handles| handles.screens.insert(self.id().clone(), Urgency::WithNextWrite));
        if !host.saved().await {
            return false;
        }
        let (file, line) = (wake_file(&host.paths.state_dir, self.id()), format!("{conversation}\n"));
        let write = move || -> io::Result<()> {
            file.parent().map(create_private_folder).transpose()?;
            write_atomically(&file, line.as_bytes(), 0o600)
        };
        let written = slow::blocking(write).await;
        match &written {
            Ok(()) => self.signal_root(Signal::CONT),
            Err(error) => {
                let verdict = Err(format!("the state folder cannot be written: {error}; trying again").into());
                host.change(|state| state.note(self.id(), Source::Launch, "it cannot wake yet", verdict));
            }
        }
        written.is_ok()
    }
}
