//! Follows a launch until its agent is ready or it fails.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::Launch;
use crate::{
    bindings::{Evidence, ProcessId, RemovalReason},
    catalog::{Blocker, BlockerKind},
    error::{Error, Reason},
    host::{Host, silent_hooks_hint},
    liveness,
    recovery::Exit,
    terminal::{Terminal, View},
    text::clip,
    time::{Hold, Pulse, earliest},
    turns::press_steps,
};

/// A dialog may drop keys that come as it is drawn, and a screen may pass through one on its way elsewhere.
const BLOCKER_HOLD: Duration = Duration::from_millis(300);
const ACCEPT_PATIENCE: Duration = Duration::from_secs(5);
const MAX_ACCEPTS: u32 = 3;
/// How long an agent that is up, and went past the shim, gets to send a hook of its own.
const BYPASS_HOLD: Duration = Duration::from_secs(3);
const COMMAND_NOT_FOUND: i32 = 127;
const LAST_LINES: usize = 12;

enum Failure {
    Timeout,
    /// The command ended, and a shell followed it.
    Exited(Exit),
    Closed(RemovalReason),
    Blocked(BlockerKind),
    NoHooks,
}

impl Host {
    pub(super) async fn run_launch(self: Arc<Self>, launch: Arc<Launch>) {
        self.recovered.wait().await;
        let (hosted, terms) = (&launch.hosted, &launch.terms);
        let terminal = match hosted.wait_open().await {
            Ok(terminal) => terminal,
            Err(error) => return self.lock().end_launch(&launch, Err(error)),
        };
        let failure = tokio::select! {
            biased;
            reason = hosted.closing.wait() => Failure::Closed(*reason),
            outcome = self.await_ready(&launch, &terminal) => match outcome {
                Ok(()) => return tracing::info!("ready"),
                Err(failure) => failure,
            },
            () = tokio::time::sleep(terms.timeout) => Failure::Timeout,
        };
        // Read before disposal, since a full-screen program wipes its screen as it quits.
        let mut view = terminal.view(LAST_LINES);
        let heard_hook = {
            let mut state = self.lock();
            state.close(&hosted.id, RemovalReason::TerminalDisposed);
            state.bindings.journal(&hosted.id).is_some_and(|journal| journal.heard_hook)
        };
        let exit = hosted.closed.wait().await.clone().unwrap_or_default();
        let failure = match failure {
            Failure::Closed(RemovalReason::TerminalExited) => {
                view = terminal.view(LAST_LINES);
                launch.agent.blocker(&view).map_or(Failure::Exited(exit), |blocker| Failure::Blocked(blocker.kind))
            }
            other => other,
        };
        let error = failure.explain(&launch, &view, heard_hook);
        tracing::info!(reason = error.reason.name(), "failed");
        let mut state = self.lock();
        state.note(&hosted.id, "launch", "the launch failed", Ok(error.reason.name()));
        let stopping = state.ending.is_some();
        state.end_launch(&launch, Err(if stopping { Error::stopping() } else { error }));
    }

    /// On success the launch has been ended.
    async fn await_ready(&self, launch: &Arc<Launch>, terminal: &Terminal) -> Result<(), Failure> {
        let terms = &launch.terms;
        let (id, agent, ready) = (&launch.hosted.id, &launch.agent, &launch.agent.spec.ready);
        let mut pulse = Pulse::of(terminal);
        let (mut blocked, mut bypassed, mut settled) = (Hold::default(), Hold::default(), Hold::default());
        let mut accepts = 0;
        loop {
            let (now, marks, view) = (Instant::now(), terminal.latest_activity().marks, terminal.view(0));
            if let Some(code) = marks.launch_status {
                return Err(Failure::Exited(Exit { code, signal: 0 }));
            }
            let blocker = agent.blocker(&view);
            if blocked.is_met(blocker.is_some(), BLOCKER_HOLD, now)
                && let Some(blocker) = blocker
            {
                accepts += 1;
                if !terms.may_trust
                    || blocker.kind != BlockerKind::Trust
                    || blocker.accept.is_empty()
                    || accepts > MAX_ACCEPTS
                {
                    return Err(Failure::Blocked(blocker.kind));
                }
                self.lock().note(id, "screen", "a trust question", Ok("accepted under trust_workspace".into()));
                accept(blocker, terminal).await;
                blocked = Hold::default();
                continue;
            }

            let bound = self.lock().bindings.map().get(id).is_some_and(|binding| binding.agent == agent.id);
            let looks_ready = blocker.is_none() && ready.when.may_hold(&view);
            let input = &agent.spec.input.ready;
            let is_up = looks_ready && input.holds(&view) && (input.needs_output() || ready.when.needs_output());
            let expects_hooks = agent.has_shim() || agent.can_install();
            let hookless = is_up && expects_hooks && !bound && !marks.shim_ran && !terms.hooks_installed;
            if bypassed.is_met(hookless, BYPASS_HOLD, now) {
                return Err(Failure::NoHooks);
            }
            if settled.is_met(looks_ready && !hookless && (bound || !ready.hook), ready.hold, now) {
                let process = if bound { None } else { self.guess_process(launch, terminal).await };
                if self.succeed(launch, process, ready.hook) {
                    return Ok(());
                }
            }
            pulse.next(earliest([blocked, bypassed, settled].map(|hold| hold.pending(now)))).await;
        }
    }

    async fn guess_process(&self, launch: &Launch, terminal: &Terminal) -> Option<ProcessId> {
        liveness::find_agent(&*self.census.take().await.ok()?, terminal.root, &launch.agent.spec.process)
    }

    fn succeed(&self, launch: &Arc<Launch>, process: Option<ProcessId>, needs_hook: bool) -> bool {
        let (id, mut state) = (&launch.hosted.id, self.lock());
        // The agent may have gone since the look, and must not be made up again.
        if needs_hook && state.bindings.map().get(id).is_none_or(|binding| binding.agent != launch.terms.stamp.agent) {
            return false;
        }
        state.apply(id, Evidence::Ready { stamp: launch.terms.stamp.clone(), process }).ok();
        let Ok(binding) = state.binding(id) else { return false };
        state.end_launch(launch, Ok(binding));
        true
    }
}

pub(super) fn aborted() -> Error {
    let message = "The launch was cancelled, because its terminal, workspace or UI session was closed. Call again if you still need it.";
    Reason::LaunchAborted.because(message)
}

async fn accept(blocker: &Blocker, terminal: &Terminal) {
    let _keyboard = terminal.keyboard.lock().await;
    let still_up = || blocker.when.holds(&terminal.view(0));
    press_steps(terminal, &blocker.accept, "", Terminal::write, still_up).await.ok();
    let (mut pulse, deadline) = (Pulse::of(terminal), Instant::now() + ACCEPT_PATIENCE);
    while still_up() && Instant::now() < deadline {
        pulse.next(Some(deadline)).await;
    }
}

impl Failure {
    fn explain(self, launch: &Launch, view: &View, heard_hook: bool) -> Error {
        let terms = &launch.terms;
        let id = &launch.agent.id;
        let by_hand = "Start it once in `agenthost shell` and answer it there.";
        let (reason, message) = match self {
            Self::Closed(_) => return aborted(),
            Self::Timeout => (
                Reason::LaunchTimeout,
                format!(
                    "{id} was not ready after {}, so its terminal was closed. Raise `timeout`, or run `agenthost doctor {id}`. {}",
                    humantime::format_duration(terms.timeout),
                    if heard_hook {
                        String::new()
                    } else {
                        silent_hooks_hint(Some(&launch.agent), terms.hooks_installed)
                    }
                ),
            ),
            Self::Exited(Exit { code: COMMAND_NOT_FOUND, .. }) => (
                Reason::AgentNotInstalled,
                format!(
                    "{id} is not installed: its command was not found (exit code 127). Install it, put it on PATH, or set `command` under [agents.{id}]."
                ),
            ),
            Self::Exited(exit) => (
                Reason::AgentExited,
                format!("{id} ended with {exit} before it was ready. Check its command and settings."),
            ),
            Self::Blocked(BlockerKind::Trust) => (
                Reason::NeedsTrust,
                format!(
                    "{id} asks whether to trust the folder. {}",
                    match (terms.in_default_home, terms.may_trust) {
                        (true, _) => "That is the home folder, to which `trust_workspace` never applies. Pass a `cwd`.",
                        (false, false) => "If you do, set `trust_workspace`.",
                        (false, true) => by_hand,
                    }
                ),
            ),
            Self::Blocked(BlockerKind::Login) => (Reason::NeedsLogin, format!("{id} needs a login. {by_hand}")),
            Self::Blocked(BlockerKind::Setup) => {
                (Reason::NeedsSetup, format!("{id} asks a set-up question. {by_hand}"))
            }
            Self::Blocked(BlockerKind::Hooks) => {
                (Reason::NeedsHooks, format!("{id} wants its hooks reviewed. {by_hand}"))
            }
            Self::NoHooks if launch.agent.has_shim() => (
                Reason::NeedsHooks,
                format!(
                    "The command went past the host's shim, so {id} has no hooks. Start it by its plain name with PATH intact, or run `agenthost hooks install {id}`."
                ),
            ),
            Self::NoHooks => {
                (Reason::NeedsHooks, format!("{id} has no hooks. Run `agenthost hooks install {id}` once."))
            }
        };
        reason.because(format!("{}{}", message.trim_end(), last_lines(view)))
    }
}

/// Short, since the text travels in a header, and some clients take only 8 KiB of those.
fn last_lines(view: &View) -> String {
    let has_words = |line: &&str| line.contains(char::is_alphanumeric);
    let tidy = |line: &str| {
        clip(&line.replace(|sign| ('\u{2500}'..='\u{259f}').contains(&sign), " ").trim().replace("   ", " "), 200)
    };
    let mut room = 900usize;
    let fits = |line: &String| room.checked_sub(line.len()).map(|left| room = left).is_some();
    let mut lines: Vec<String> =
        view.text.lines().rev().filter(has_words).map(tidy).take(LAST_LINES).take_while(fits).collect();
    lines.reverse();
    match lines.is_empty() {
        true => "\nIts screen was empty.".into(),
        false => format!("\nIts screen ended with:\n{}", lines.join("\n")),
    }
}
