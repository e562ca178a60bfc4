//! Gives one prompt to an agent in each of several workspaces at once, and prints the replies as they come.
//!
//! With a host running:
//!
//!     cargo run --example fan_out -- claude "run the tests" ~/src/api ~/src/web

use std::{env, error::Error, process::ExitCode};

use agenthost_client::{
    Client,
    v1::{GetOrCreateRequest, GetStatusRequest, TurnStatus},
};
use tokio::task::JoinSet;

#[tokio::main]
async fn main() -> Result<ExitCode, Box<dyn Error>> {
    let args: Vec<String> = env::args().skip(1).collect();
    let Some(([agent, prompt], workspaces @ [_, ..])) = args.split_first_chunk() else {
        return Err("usage: fan_out AGENT PROMPT WORKSPACE...".into());
    };
    let client = Client::local()?;
    // `ask` would wait a while for a host to come back.
    client.host().get_status(GetStatusRequest {}).await.map_err(|_| "no host answers; `agenthost serve` starts one")?;

    let mut asks = JoinSet::new();
    for workspace in workspaces.iter().cloned() {
        let (client, agent, prompt) = (client.clone(), agent.clone(), prompt.clone());
        asks.spawn(async move { (ask(&client, workspace.clone(), agent, prompt).await, workspace) });
    }
    let mut exit = ExitCode::SUCCESS;
    while let Some(done) = asks.join_next().await {
        match done? {
            (Ok(reply), workspace) => println!("{workspace}: {}", printable(&reply)),
            (Err(why), workspace) => {
                eprintln!("{workspace}: {}", printable(&why));
                exit = ExitCode::FAILURE;
            }
        }
    }
    Ok(exit)
}

/// The reply, or why there is none.
async fn ask(client: &Client, workspace_id: String, agent_id: String, prompt: String) -> Result<String, String> {
    let agent = GetOrCreateRequest { workspace_id, agent_id, ..Default::default() };
    let turn = client.ask(agent, prompt).await.map_err(|status| status.message().to_owned())?;
    match turn.status() {
        TurnStatus::Completed => Ok(turn.reply),
        status => Err(format!("{status:?}: {}", turn.detail)),
    }
}

/// An agent's words must not act on the reader's terminal.
fn printable(text: &str) -> String {
    text.replace(|char: char| char.is_control() && !matches!(char, '\n' | '\t'), "\u{fffd}")
}
