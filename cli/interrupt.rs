use agenthost_client::v1::{CancelTurnRequest, InterruptRequest};
use anyhow::Result;

use crate::common::{
    Exit, Globals, render,
    target::{Workspace, terminal_id},
};

/// Interrupt what runs in a terminal, or cancel one turn
#[derive(clap::Args)]
pub struct Args {
    /// An agent's name, a terminal's id or its start, or an agent's id for the workspace's most recently active one
    #[arg(required_unless_present = "turn", conflicts_with = "turn")]
    terminal: Option<String>,
    #[command(flatten)]
    workspace: Workspace,
    /// Withdraw this turn if it is queued, and interrupt it if it runs
    #[arg(long, value_name = "ID")]
    turn: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let client = globals.client()?;
    if let Some(turn_id) = args.turn {
        let turn = client.agents().cancel_turn(CancelTurnRequest { turn_id }).await?.into_inner().turn;
        let turn = turn.unwrap_or_default();
        globals.print(&turn, |turn| render::words(turn.status().as_str_name()))?;
        let pick_up = format!("`agenthost wait --turn {}` tells when it does.", turn.turn_id);
        anyhow::ensure!(agenthost_client::is_final(&turn), "The agent has not stopped yet. {pick_up}");
    } else {
        let terminal_id = terminal_id(&client, &args.terminal.unwrap_or_default(), &args.workspace).await?;
        let response = client.agents().interrupt(InterruptRequest { terminal_id }).await?;
        globals.print(response.get_ref(), |_| String::new())?;
    }
    Ok(Exit::OK)
}
