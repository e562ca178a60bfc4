use agenthost_client::v1::{ListByWorkspaceRequest, ListByWorkspaceResponse};
use anyhow::Result;

use crate::common::{Exit, Globals, gateway, output, render, target::Workspace};

/// List the live agents, oldest first
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workspace: Workspace,
    /// In every workspace
    #[arg(short, long, conflicts_with = "workspace")]
    all: bool,
    /// Only this agent
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Only this definition
    #[arg(long, value_name = "ID")]
    definition: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let client = globals.client()?;
    let (response, if_empty) = if args.all {
        let fits = |filter: &Option<String>, value: &str| filter.as_deref().is_none_or(|wanted| wanted == value);
        let mut bindings = client.every_binding().await?;
        gateway::note_missing_hosts(&client, globals).await;
        bindings
            .retain(|binding| fits(&args.agent, &binding.agent_id) && fits(&args.definition, &binding.definition_id));
        (ListByWorkspaceResponse { bindings, cursor: String::new() }, "No live agent.".to_owned())
    } else {
        let workspace_id = args.workspace.id()?;
        let if_empty = format!("No live agent in the workspace {workspace_id:?}. --all lists every workspace.");
        let agent_id = args.agent.unwrap_or_default();
        let definition_id = args.definition.unwrap_or_default();
        let request = ListByWorkspaceRequest { workspace_id, agent_id, definition_id };
        (client.agents().list_by_workspace(request).await?.into_inner(), if_empty)
    };
    if response.bindings.is_empty() && !globals.json {
        output::note(if_empty);
    }
    globals.print(&response, |response| render::bindings(&response.bindings))?;
    Ok(Exit::OK)
}
