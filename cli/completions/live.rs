//! What a running host has to offer for an argument. It starts no host, and gives up quickly.

use std::{sync::mpsc, thread, time::Duration};

use agenthost_client::{
    Client,
    v1::{
        Agent, Binding, ListAgentsRequest, ListByWorkspaceRequest, ListProcessesRequest, ListResumableRequest,
        ListTerminalsRequest, ListWorkspacesRequest,
    },
};
use agenthost_server::Setups;
use anyhow::{Result, ensure};

use super::line::{Cursor, Kind};
use crate::{common::render, hooks::config_from_environment};

/// A person waits at the prompt meanwhile.
const PATIENCE: Duration = Duration::from_secs(1);
const PAGE_SIZE: i32 = 1000;

pub struct Candidate {
    pub word: String,
    pub about: String,
}

fn candidate(word: &str, about: &str) -> Candidate {
    Candidate { word: word.into(), about: about.into() }
}

pub fn candidates(cursor: &Cursor) -> Vec<Candidate> {
    let (cursor, (sender, found)) = (cursor.clone(), mpsc::channel());
    // A thread, since a name server or a disk can hang as well as a host. It ends with the process.
    thread::spawn(move || sender.send(from_host(&cursor).unwrap_or_else(|_| without_host(&cursor))));
    let mut found = found.recv_timeout(PATIENCE).unwrap_or_default();
    found.sort_by(|one, other| one.word.cmp(&other.word));
    found.dedup_by(|one, other| one.word == other.word);
    found
}

fn without_host(cursor: &Cursor) -> Vec<Candidate> {
    if !matches!(cursor.kind, Kind::Agent | Kind::AgentOrLive) {
        return Vec::new();
    }
    let ids = Setups::load(config_from_environment().as_deref()).map(|setups| setups.ids()).unwrap_or_default();
    ids.iter().map(|id| candidate(id, "")).collect()
}

#[tokio::main(flavor = "current_thread")]
async fn from_host(cursor: &Cursor) -> Result<Vec<Candidate>> {
    ensure!(!cursor.globals.address().to_ascii_lowercase().starts_with("ssh:"), "a login would start the far host");
    let (client, workspace_id) = (cursor.globals.client()?, cursor.workspace_id.clone());
    Ok(match cursor.kind {
        Kind::Agent => catalog(&client).await?.iter().map(by_id).collect(),
        Kind::AgentOrLive => {
            let (catalog, live) = (catalog(&client).await?, bindings(&client, &workspace_id).await?);
            let live = live.iter().flat_map(|binding| [by_name(binding), by_terminal(binding)]);
            catalog.iter().map(by_id).chain(live).collect()
        }
        Kind::Definition => {
            let of = |agent: &Agent| Vec::from_iter(agent.definition_ids.iter().map(|id| candidate(id, &agent.name)));
            catalog(&client).await?.iter().flat_map(of).collect()
        }
        Kind::Name => bindings(&client, &workspace_id).await?.iter().map(by_name).collect(),
        Kind::Process => {
            let request = ListProcessesRequest { workspace_id, page_size: PAGE_SIZE, ..Default::default() };
            let processes = client.processes().list_processes(request).await?.into_inner().processes;
            processes.iter().map(|process| candidate(&process.process_id, &process.command)).collect()
        }
        Kind::Session => {
            let ended = client.agents().list_resumable(ListResumableRequest { workspace_id }).await?.into_inner();
            ended.sessions.iter().map(|session| candidate(&session.agent_session_id, &session.title)).collect()
        }
        Kind::Terminal => terminals(&client, workspace_id).await?,
        Kind::Workspace => {
            let request = ListWorkspacesRequest { page_size: PAGE_SIZE, ..Default::default() };
            let workspaces = client.agents().list_workspaces(request).await?.into_inner().workspaces;
            let agents = |count: u32| render::counted(count.into(), "agent");
            workspaces.iter().map(|it| candidate(&it.workspace_id, &agents(it.bindings))).collect()
        }
    })
}

/// Of two with one word the first stays, so a terminal is described by its agent.
async fn terminals(client: &Client, workspace_id: String) -> Result<Vec<Candidate>> {
    let live = bindings(client, &workspace_id).await?;
    let all = client.terminals().list_terminals(ListTerminalsRequest { workspace_id }).await?.into_inner().terminals;
    let live = live.iter().flat_map(|it| [by_name(it), by_terminal(it), candidate(&it.agent_id, "active last")]);
    Ok(live.chain(all.iter().map(|terminal| candidate(&terminal.terminal_id, &terminal.command))).collect())
}

async fn catalog(client: &Client) -> Result<Vec<Agent>> {
    Ok(client.agents().list_agents(ListAgentsRequest {}).await?.into_inner().agents)
}

async fn bindings(client: &Client, workspace_id: &str) -> Result<Vec<Binding>> {
    let request = ListByWorkspaceRequest { workspace_id: workspace_id.into(), ..Default::default() };
    Ok(client.agents().list_by_workspace(request).await?.into_inner().bindings)
}

fn by_id(agent: &Agent) -> Candidate {
    candidate(&agent.agent_id, &agent.name)
}

fn by_name(binding: &Binding) -> Candidate {
    candidate(&binding.name, &format!("{}, {}", binding.agent_id, render::state(binding)))
}

fn by_terminal(binding: &Binding) -> Candidate {
    candidate(&binding.terminal_id, &format!("{}, {}", render::agent(binding), render::state(binding)))
}
