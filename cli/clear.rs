use agenthost_client::v1::ClearBindingRequest;
use anyhow::Result;

use crate::common::{Exit, Globals, output, target::Terminal};

/// Forget the agent in a terminal until its next event, and end nothing
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    terminal: Terminal,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let client = globals.client()?;
    let request = ClearBindingRequest { terminal_id: args.terminal.id(&client).await? };
    let response = client.agents().clear_binding(request).await?.into_inner();
    globals.print(&response, |_| String::new())?;
    if response.cleared {
        return Ok(Exit::OK);
    }
    output::note("That terminal has no agent.");
    Ok(Exit::NO_MATCH)
}
