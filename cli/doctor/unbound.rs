//! Finds agents that run in a terminal and that the host does not list.

use std::{collections::HashSet, path::Path};

use agenthost_client::Client;
use agenthost_server::Setups;
use agenthost_sys::process::{self, Process, Program, Table};
use anyhow::Result;

use super::{Finding, Level};

const MULTIPLEXERS: [(&str, &str); 3] = [("TMUX", "tmux"), ("STY", "screen"), ("ZELLIJ", "Zellij")];

pub struct Unbound(Vec<Finding>);

impl Unbound {
    /// `None` if the processes cannot be read.
    pub async fn find(client: &Client, setups: &Setups, socket: &Path) -> Result<Option<Self>> {
        // Read first, so that an agent that binds meanwhile is not blamed.
        let Ok(table) = Table::fresh().await else { return Ok(None) };
        let bindings = client.every_binding().await?;
        let bound: HashSet<i32> = bindings.iter().map(|binding| binding.pid).collect();
        let agent_of = |process: &Process| setups.running_as(&Program::of(process));
        let mut processes: Vec<_> = table.all().filter(|it| it.foreground.is_some() && !it.zombie).collect();
        processes.sort_by_key(|process| process.id.pid);
        let mut findings = Vec::new();
        for (process, agent) in processes.into_iter().filter_map(|process| Some((process, agent_of(process)?))) {
            let (id, pid) = (agent.id(), process.id.pid);
            // An agent is often several processes, and may run others.
            let is_inner = table.ancestors(process).any(|it| it.session == process.session && agent_of(it).is_some());
            let is_bound = table.families([pid], |_| true).iter().any(|it| bound.contains(&it.id.pid));
            let variable = |name| process::variable(pid, name).filter(|value| !value.is_empty());
            if is_inner || is_bound || !process::is_same_user(pid) || !process::shares_pid_namespace(pid) {
                continue;
            }
            let terminal = variable("AGENTHOST_TERMINAL_ID");
            let multiplexer = MULTIPLEXERS.iter().find(|(name, _)| variable(name).is_some()).map(|(_, name)| name);
            let is_elsewhere = variable("AGENTHOST_SOCKET").is_some_and(|its| Path::new(&its) != socket);
            // A launch binds some agents before their process is known.
            let has_binding = bindings.iter().any(|it| Some(&it.terminal_id) == terminal.as_ref() && it.agent_id == id);
            if is_elsewhere
                || has_binding && multiplexer.is_none()
                || matches!(process::inspect_live(process.id), Ok(None))
            {
                continue;
            }
            let shell_init =
                "Put `eval \"$(agenthost shell-init bash)\"` in your shell's rc file, and start it by its plain name.";
            let (level, why) = match (terminal, multiplexer) {
                (None, _) => (Level::Note, format!("Its terminal is not tracked. {shell_init}")),
                (Some(terminal), Some(multiplexer)) if terminal.starts_with("aht-") => (
                    Level::Problem,
                    format!(
                        "It went past the shims under {multiplexer}, so its hooks name the terminal around that, {terminal}. {shell_init}"
                    ),
                ),
                (Some(_), _) if agent.is_silent_until_prompted() => {
                    (Level::Note, "That is normal until its first prompt.".into())
                }
                (Some(terminal), _) => (
                    Level::Problem,
                    format!(
                        "It may be at a start-up screen, be older than the host and idle since, or have no hooks, as when it is \
                         started by a full path. See `agenthost explain {terminal}` and `agenthost hooks install {id}`."
                    ),
                ),
            };
            findings.push(level.about(id, format!("It runs as pid {pid}, and the host does not list it. {why}")));
        }
        Ok(Some(Self(findings)))
    }

    pub fn findings(&self, only: Option<&str>) -> impl Iterator<Item = Finding> {
        self.0.iter().filter(move |finding| only.is_none_or(|only| only == finding.subject)).cloned()
    }
}
