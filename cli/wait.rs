use std::time::Duration;

use agenthost_client::{
    Client, StatusExt, retry,
    v1::{AgentState, WaitForStateRequest},
};
use anyhow::Result;
use tonic::Code;

use crate::common::{
    Exit, Globals, render,
    target::{Workspace, terminal_id},
    to_proto,
    turn::Follow,
};

/// Wait until an agent stops working, or for a turn's reply
#[derive(clap::Args)]
pub struct Args {
    /// An agent's name, a terminal's id or its start, or an agent's id for the workspace's most recently active one
    #[arg(required_unless_present = "turn", conflicts_with_all = ["turn", "keep_waiting", "raw", "stream"])]
    terminal: Option<String>,
    #[command(flatten)]
    workspace: Workspace,
    /// The states that end the wait
    #[arg(long, value_delimiter = ',', default_value = "idle,waiting,failed", conflicts_with = "turn")]
    state: Vec<State>,
    /// Wait for this turn instead, with the output and the exit codes of `ask`
    #[arg(long, value_name = "ID")]
    turn: Option<String>,
    #[command(flatten)]
    follow: Follow,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum State {
    Idle = AgentState::Idle as isize,
    Working = AgentState::Working as isize,
    Waiting = AgentState::Waiting as isize,
    Failed = AgentState::Failed as isize,
    Suspended = AgentState::Suspended as isize,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let client = globals.answering_client().await?;
    if let Some(turn_id) = &args.turn {
        return args.follow.run(&client, turn_id, globals).await;
    }
    let terminal_id = terminal_id(&client, &args.terminal.unwrap_or_default(), &args.workspace).await?;
    wait_for_state(&client, terminal_id, &args.state, args.follow.timeout, globals).await
}

async fn wait_for_state(
    client: &Client,
    terminal_id: String,
    states: &[State],
    timeout: Option<Duration>,
    globals: &Globals,
) -> Result<Exit> {
    let states = states.iter().map(|state| *state as i32).collect();
    let request = WaitForStateRequest { terminal_id, states, timeout: to_proto(timeout) };
    let status = match retry(|| async { client.agents().wait_for_state(request.clone()).await }).await {
        Ok(response) => {
            globals.print(&response, |response| render::bindings(&response.binding))?;
            return Ok(Exit::OK);
        }
        Err(status) => status,
    };
    let exit = match status.code() {
        Code::DeadlineExceeded => Exit::TIMED_OUT,
        _ if status.has_reason("AGENT_EXITED") || status.has_reason("NO_AGENT") => Exit::AGENT_EXITED,
        _ => return Err(status.into()),
    };
    globals.report(&status.into());
    Ok(exit)
}
