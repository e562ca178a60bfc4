//! What runs under a terminal's first process: whether any of it is work, and how it is ended while that one stays.

use std::io;
use std::time::Duration;

use agenthost_core::Label;
use agenthost_sys::process::{self, Identity, Process, Program, Table};
use agenthost_sys::slow;

use super::{Children, Disposal};
use crate::keeper::HeldChild;

const RETRY: Duration = Duration::from_secs(5);
const MAX_SHELLS: usize = 8;

impl Children {
    /// A process that a new start of `agent` would not bring back, if there is one.
    pub async fn find_work(&self, child: &HeldChild, label: &Label, agent: Identity) -> io::Result<Option<Process>> {
        let (table, disposal) = (Table::fresh().await?, Disposal::of(child, Some(label), self.spare.clone()));
        let is_bridge = matches!(label, Label::Terminal(spec) if spec.brief().acp);
        let find = move || {
            let bound = table.get(agent.pid).ok_or(io::ErrorKind::NotFound)?;
            let own = own_processes(&table, if is_bridge { behind_bridge(&table, bound) } else { bound });
            let other = disposal.members(&table).into_iter().filter(|member| !own.contains(member));
            Ok(other
                .min_by_key(|member| (member.started, member.pid))
                .and_then(|member| table.get(member.pid).cloned()))
        };
        slow::blocking(find).await
    }

    /// Returns when the child's first process is all that is left, however many attempts that takes.
    pub async fn end_all_but_root(&self, child: &HeldChild, label: &Label) {
        let mut disposal = Disposal::of(child, Some(label), self.spare.clone()).keeping_root();
        while let Err(error) = disposal.run().await {
            tracing::warn!(terminal = child.name(), "An agent hibernates, but {error}. The host keeps trying.");
            tokio::time::sleep(RETRY).await;
        }
    }
}

/// The first process under the bridge that is no shell.
fn behind_bridge<'a>(table: &'a Table, bridge: &'a Process) -> &'a Process {
    let child_of =
        |parent: &Process| table.all().filter(|it| it.parent == parent.id.pid).min_by_key(|it| it.id.started);
    let mut line = std::iter::successors(child_of(bridge), |parent| child_of(parent)).take(MAX_SHELLS);
    line.find(|process| !Program::of(process).is_shell()).unwrap_or(bridge)
}

/// The agent, what started it, and the servers that it talks to by their standard input and output, as for MCP.
fn own_processes(table: &Table, agent: &Process) -> Vec<Identity> {
    let is_server = |process: &Process| process::talks_over_pipes(process.id.pid) && !Program::of(process).is_shell();
    let servers = table.all().filter(|process| process.parent == agent.id.pid && is_server(process));
    // A server may be what runs the agent's tools, and then gives each a process group of its own.
    let belongs = |process: &Process| {
        table.get(process.parent).is_some_and(|parent| parent.group == process.group) || is_server(process)
    };
    let servers = table.families(servers.map(|server| server.id.pid), belongs);
    [agent].into_iter().chain(table.ancestors(agent)).chain(servers).map(|process| process.id).collect()
}
