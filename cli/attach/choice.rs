//! The list that a bare `attach` offers.

use std::io::{self, Write};

use agenthost_client::{
    Client,
    v1::{AgentState, Binding, ListTerminalsRequest},
};
use anyhow::Result;

use crate::common::{launch::inherited, output, render, target::Workspace};

/// Offers every agent, and the workspace's other terminals. `None` if there is none, or the user picks none.
pub async fn ask(client: &Client, workspace: &Workspace) -> Result<Option<String>> {
    let workspace_id = workspace.id()?;
    let mut choices = client.every_binding().await?;
    choices.retain(|it| !it.external && (*workspace == Workspace::default() || it.workspace_id == workspace_id));
    choices.sort_by_key(|it| (it.state() != AgentState::Waiting, it.workspace_id != workspace_id));
    let request = ListTerminalsRequest { workspace_id: workspace_id.clone() };
    for terminal in client.terminals().list_terminals(request).await?.into_inner().terminals {
        if !terminal.external && choices.iter().all(|it| it.terminal_id != terminal.terminal_id) {
            let (terminal_id, workspace_id, detail) = (terminal.terminal_id, workspace_id.clone(), terminal.command);
            choices.push(Binding { terminal_id, workspace_id, detail, ..Default::default() });
        }
    }
    choices.retain(|it| it.terminal_id != inherited("AGENTHOST_TERMINAL_ID"));
    if choices.is_empty() {
        output::note("No terminal is open. `agenthost get-or-create AGENT` or `agenthost shell` opens one.");
        return Ok(None);
    }
    let row = |(number, it): (usize, &Binding)| {
        let state = if it.agent_id.is_empty() { "no agent".into() } else { render::state(it) };
        let (name, place) = (it.name.clone(), it.workspace_id.clone());
        [number.to_string(), name, render::agent(it), state, it.terminal_id.clone(), place, render::summary(&it.detail)]
    };
    let header = ["", "NAME", "AGENT", "STATE", "TERMINAL", "WORKSPACE", "DETAIL"];
    output::print(&render::table(header, (1..).zip(&choices).map(row)))?;
    loop {
        write!(io::stdout(), "Attach to which number? Enter alone attaches to none: ")?;
        io::stdout().flush()?;
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        if answer.trim().is_empty() {
            return Ok(None);
        }
        if let Some(chosen) = answer.trim().parse::<usize>().ok().and_then(|it| choices.get(it.checked_sub(1)?)) {
            return Ok(Some(chosen.terminal_id.clone()));
        }
    }
}
