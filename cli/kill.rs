use agenthost_client::v1::{CloseWorkspaceRequest, DisposeTerminalRequest};
use anyhow::Result;

use crate::common::{
    Exit, Globals, output,
    target::{Workspace, terminal_id},
};

/// Close a terminal, or all of a workspace's, and end their processes
#[derive(clap::Args)]
pub struct Args {
    /// An agent's name, a terminal's id or its start, or an agent's id for the workspace's most recently active one
    #[arg(required_unless_present = "whole_workspace", conflicts_with = "whole_workspace")]
    terminal: Option<String>,
    #[command(flatten)]
    workspace: Workspace,
    /// Cancel the workspace's launches, and end all its terminals and background processes
    #[arg(long)]
    whole_workspace: bool,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let client = globals.client()?;
    let Some(name) = &args.terminal else {
        let request = CloseWorkspaceRequest { workspace_id: args.workspace.id()? };
        let response = client.agents().close_workspace(request).await?.into_inner();
        globals.print(&response, |response| format!("Terminals closed: {}.", response.terminals_closed))?;
        return Ok(Exit::OK);
    };
    let terminal_id = terminal_id(&client, name, &args.workspace).await?;
    let response = client.terminals().dispose_terminal(DisposeTerminalRequest { terminal_id }).await?.into_inner();
    globals.print(&response, |_| String::new())?;
    if response.existed {
        return Ok(Exit::OK);
    }
    output::note(format!("No terminal {name:?} is open. `agenthost terminals` lists those that are."));
    Ok(Exit::NO_MATCH)
}
