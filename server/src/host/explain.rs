//! Tells a caller why a terminal's status is what it is, or why a launch failed, and what to do about it.

use std::sync::Arc;

use agenthost_core::{Binding, Error, Exit, JournalEntry, LaunchSpec, Reason, Result, TerminalId, View, clip};

use super::{Host, lost_folder};
use crate::catalog::{Agent, BlockerKind};
use crate::drivers::{LaunchFailure, StateAccess};
use crate::folders;

const COMMAND_NOT_FOUND: i32 = 127;
pub const LAST_LINES: usize = 12;

pub struct Explanation {
    pub binding: Option<Arc<Binding>>,
    pub entries: Vec<JournalEntry>,
    pub hints: Vec<String>,
}

impl Host {
    pub async fn explain(&self, id: &TerminalId) -> Result<Explanation> {
        let (journal, binding, starting) = self.read(|state| {
            let starting = state.terminal(id).ok().filter(|(_, life)| life.is_starting()).map(|(spec, _)| spec.clone());
            (state.bindings().journal(id).cloned(), state.bindings().map().get(id).cloned(), starting)
        });
        let journal = journal.ok_or_else(|| Error::no_terminal(id))?;
        let mut hints = Vec::new();
        if !journal.heard_hook && !starting.as_ref().is_some_and(|spec| spec.brief().acp) {
            let launched = starting.as_ref().and_then(|spec| Some(&spec.launch.as_ref()?.identity.agent));
            let agent = binding.as_ref().map(|binding| &binding.agent).or(launched);
            let (agent, host) = (agent.and_then(|agent| self.catalog.agent(agent).ok()).cloned(), self.shared());
            let is_installed = move |agent: &Agent| agent.hooks_installed(&host.environment);
            let hint = move || silent_hooks_hint(agent.as_deref(), agent.as_deref().is_some_and(is_installed));
            hints.push(folders::search(&self.environment, None, hint).await.unwrap_or_else(|stuck| stuck.message));
        }
        if let Some(binding) = &binding {
            hints.extend(self.lost_folder(binding).await.as_deref().map(lost_folder::hint));
        }
        Ok(Explanation { binding, entries: journal.entries.into(), hints })
    }
}

fn silent_hooks_hint(agent: Option<&Agent>, is_installed: bool) -> String {
    let has_hooks = |agent: &Agent| agent.has_shim() || agent.can_install();
    let causes = "its settings may switch hooks off or leave them untrusted, or its command may go past the host's \
                  shim: start it by its plain name, with PATH intact.";
    let reasons = match agent {
        None => "If an agent runs there, it was started past the host's shim (by a full path, or in an external \
                 terminal), and `agenthost hooks install` gives it hooks; or its settings switch hooks off; or it is \
                 under tmux, where each pane is a terminal of its own."
            .to_owned(),
        Some(agent) if agent.can_install() && !agent.has_shim() && !is_installed => {
            format!("Run `agenthost hooks install {}`.", agent.id)
        }
        Some(agent) if has_hooks(agent) && agent.spec.ready.hook => format!("It may be at a start-up screen, {causes}"),
        Some(agent) if has_hooks(agent) => format!("That is normal until its first prompt. After one, {causes}"),
        Some(agent) => format!(
            "Its command must run `\"$AGENTHOST_BIN\" hook --agent {} --event SessionStart` when it is ready, with \
             the AGENTHOST_* variables intact.",
            agent.id
        ),
    };
    format!("No hook was seen from this terminal. {reasons}")
}

pub fn launch_error(why: LaunchFailure, agent: &Agent, launch: &LaunchSpec, view: &View, heard_hook: bool) -> Error {
    use {LaunchFailure::*, Reason::*};
    let id = &agent.id;
    let by_hand = match agent.is_acp {
        true => "Log in with its own command line, or give it a key, and try again.",
        false => "Start it once in `agenthost shell` and answer it there.",
    };
    let fail = |reason: Reason, message: String| reason.because(format!("{}{}", message.trim_end(), last_lines(view)));
    match why {
        Aborted => Error::launch_aborted(),
        Timeout => {
            let timeout = humantime::format_duration(launch.timeout);
            let hint = if heard_hook || agent.is_acp {
                String::new()
            } else {
                silent_hooks_hint(Some(agent), launch.hooks_installed)
            };
            let fix = format!("Raise `timeout`, or run `agenthost doctor {id}`. {hint}");
            fail(LaunchTimeout, format!("{id} was not ready after {timeout}, so its terminal was closed. {fix}"))
        }
        Exited(Exit { code: COMMAND_NOT_FOUND, .. }) => {
            let fix = agent.install_advice();
            fail(AgentNotInstalled, format!("{id} is not installed: its command was not found (exit code 127). {fix}"))
        }
        Exited(exit) => {
            fail(AgentExited, format!("{id} ended with {exit} before it was ready. Check its command and settings."))
        }
        Blocked(BlockerKind::Trust) => {
            let fix = match (launch.in_default_home, launch.may_trust) {
                (true, _) => "That is the home folder, to which `trust_workspace` never applies. Pass a `cwd`.",
                (false, false) => "If you do, set `trust_workspace`.",
                (false, true) => by_hand,
            };
            fail(NeedsTrust, format!("{id} asks whether to trust the folder. {fix}"))
        }
        Blocked(BlockerKind::Login) => fail(NeedsLogin, format!("{id} needs a login. {by_hand}")),
        Blocked(BlockerKind::Setup) => fail(NeedsSetup, format!("{id} asks a set-up question. {by_hand}")),
        Blocked(BlockerKind::Hooks) => fail(NeedsHooks, format!("{id} wants its hooks reviewed. {by_hand}")),
        NoHooks if agent.has_shim() => {
            let fix = format!("Start it by its plain name with PATH intact, or run `agenthost hooks install {id}`.");
            fail(NeedsHooks, format!("The command went past the host's shim, so {id} has no hooks. {fix}"))
        }
        NoHooks => fail(NeedsHooks, format!("{id} has no hooks. Run `agenthost hooks install {id}` once.")),
    }
}

/// Short, since the text travels in a header, and some clients take only 8 KiB of those.
fn last_lines(view: &View) -> String {
    let has_words = |line: &&str| line.contains(char::is_alphanumeric);
    let is_box_drawing = |sign| ('\u{2500}'..='\u{259f}').contains(&sign);
    let tidy = |line: &str| clip(&line.replace(is_box_drawing, " ").trim().replace("   ", " "), 200);
    let mut lines: Vec<String> = view.text.lines().rev().filter(has_words).take(LAST_LINES).map(tidy).collect();
    while lines.iter().map(String::len).sum::<usize>() > 900 {
        lines.pop();
    }
    lines.reverse();
    let screen = lines.join("\n");
    if screen.is_empty() { "\nIts screen was empty.".into() } else { format!("\nIts screen ended with:\n{screen}") }
}
