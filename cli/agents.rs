use agenthost_client::v1::{Agent, HookSetup, ListAgentsRequest};
use anyhow::Result;

use crate::common::{Exit, Globals, render};

/// List the agents that the host can launch
#[derive(clap::Args)]
pub struct Args {}

#[tokio::main(flavor = "current_thread")]
pub async fn run(_: Args, globals: &Globals) -> Result<Exit> {
    let response = globals.client()?.agents().list_agents(ListAgentsRequest {}).await?.into_inner();
    let header = ["AGENT", "NAME", "HOOKS", "TESTED WITH", "DEFINITIONS", "PROGRAM", "OVER ACP"];
    globals.print(&response, |response| render::table(header, response.agents.iter().map(row)))?;
    Ok(Exit::OK)
}

fn row(agent: &Agent) -> [String; 7] {
    let hooks = match agent.hooks() {
        HookSetup::Unspecified => String::new(),
        HookSetup::Install if agent.hooks_missing => "not installed".to_owned(),
        HookSetup::Install => "installed".to_owned(),
        other => render::words(other.as_str_name()),
    };
    let custom: Vec<_> = agent.definition_ids.iter().filter(|id| **id != agent.agent_id).cloned().collect();
    let program = if agent.installed { agent.path.clone() } else { "not found".to_owned() };
    let acp = match &agent.acp {
        Some(way) if way.installed => way.command.clone(),
        Some(way) if way.package.is_empty() => "not found".to_owned(),
        Some(way) => format!("needs the {}", way.package),
        None => String::new(),
    };
    [agent.agent_id.clone(), agent.name.clone(), hooks, agent.tested_version.clone(), custom.join(", "), program, acp]
}
