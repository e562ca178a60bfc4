use agenthost_client::v1::FindActiveRequest;
use anyhow::Result;

use crate::common::{Exit, Globals, output, render, target::Workspace};

/// Print the matching agent that was active last, or exit with 9
#[derive(clap::Args)]
pub struct Args {
    /// One of `agenthost agents`
    agent: String,
    #[command(flatten)]
    workspace: Workspace,
    /// Only this definition
    #[arg(long, value_name = "ID")]
    definition: Option<String>,
    /// Only an agent that was launched with this key
    #[arg(long, value_name = "KEY")]
    reuse_key: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let request = FindActiveRequest {
        workspace_id: args.workspace.id()?,
        agent_id: args.agent,
        definition_id: args.definition.unwrap_or_default(),
        reuse_key: args.reuse_key.unwrap_or_default(),
    };
    let response = globals.client()?.agents().find_active(request.clone()).await?.into_inner();
    globals.print(&response, |response| render::bindings(&response.binding))?;
    if response.binding.is_some() {
        return Ok(Exit::OK);
    }
    output::note(format!("No matching {} is live in the workspace {:?}.", request.agent_id, request.workspace_id));
    Ok(Exit::NO_MATCH)
}
