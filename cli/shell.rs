use agenthost_client::v1::CreateTerminalRequest;
use anyhow::Result;

use crate::{
    attach::{Viewer, own_size, require_terminal},
    common::{
        Exit, Globals,
        launch::{Owner, Place},
    },
};

/// Open a hosted shell and attach to it. Agents that are typed there are tracked
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    owner: Owner,
    #[command(flatten)]
    viewer: Viewer,
    /// Run this in place of the shell
    #[arg(last = true)]
    command: Vec<String>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    require_terminal()?;
    let (cols, rows) = own_size().unwrap_or_default();
    let request = CreateTerminalRequest {
        workspace_id: args.place.workspace.id()?,
        command: shlex::try_join(args.command.iter().map(String::as_str))?,
        cwd: args.place.cwd(globals)?,
        env: args.place.env(globals),
        cols,
        rows,
        owner_ui_session_id: args.owner.id(),
        origin_ui_session_id: args.owner.origin(),
    };
    let client = globals.running_client().await?;
    let terminal = client.terminals().create_terminal(request).await?.into_inner().terminal.unwrap_or_default();
    args.viewer.attach(&client, &terminal.terminal_id).await
}
