use agenthost_client::v1::{ListTerminalsRequest, Terminal};
use anyhow::Result;

use crate::common::{Exit, Globals, output, render, target::Workspace};

/// List a workspace's open terminals, with or without an agent
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workspace: Workspace,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let request = ListTerminalsRequest { workspace_id: args.workspace.id()? };
    let response = globals.client()?.terminals().list_terminals(request.clone()).await?.into_inner();
    if response.terminals.is_empty() && !globals.json {
        output::note(format!("No open terminal in the workspace {:?}.", request.workspace_id));
    }
    let header = ["TERMINAL", "PID", "AGE", "SIZE", "FOLDER", "COMMAND"];
    globals.print(&response, |response| render::table(header, response.terminals.iter().map(row)))?;
    Ok(Exit::OK)
}

fn row(terminal: &Terminal) -> [String; 6] {
    let size = if terminal.external { String::new() } else { format!("{}x{}", terminal.cols, terminal.rows) };
    let command = match terminal.command.as_str() {
        _ if terminal.external => "(external)".to_owned(),
        "" => "(shell)".to_owned(),
        command => render::summary(command),
    };
    let age = render::age(terminal.created_at);
    [terminal.terminal_id.clone(), render::pid(terminal.pid), age, size, terminal.cwd.clone(), command]
}
