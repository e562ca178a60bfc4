use std::time::{Duration, SystemTime};

use agenthost_client::{
    Client, TurnFilter, retry,
    v1::{
        GetOrCreateRequest, GetOrCreateResponse, ListByWorkspaceRequest, ListResumableRequest, ListResumableResponse,
        ResumableSession, Turn,
    },
};
use anyhow::{Result, ensure};
use tonic::Status;

use crate::common::{
    Exit, Globals,
    launch::{Hibernation, own_environment},
    output, parse_span, render,
    target::Workspace,
    to_proto,
};

const WORKTREES: &str = "/.agenthost/worktrees/";

/// List the conversations that have ended, as by a reboot, or bring them back in their folders
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("choice").args(["session", "last", "all"])))]
#[command(mut_arg("hibernate_after", |arg| arg.requires("choice")))]
pub struct Args {
    /// Resume this conversation. The start of its id is enough
    session: Option<String>,
    /// Resume the one that ended last
    #[arg(long)]
    last: bool,
    /// Resume every one that is listed
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    workspace: Workspace,
    /// Only this agent's
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Only those that ended within this long, such as 1h
    #[arg(long, value_name = "SPAN", value_parser = parse_span)]
    since: Option<Duration>,
    /// Say yes if the agent asks whether to trust the folder
    #[arg(long, visible_alias = "trust", requires = "choice")]
    trust_workspace: bool,
    /// How long each launch may take, such as 30s [default: the agent's]
    #[arg(long, value_name = "SPAN", value_parser = parse_span, requires = "choice")]
    launch_timeout: Option<Duration>,
    #[command(flatten)]
    hibernation: Hibernation,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let client = globals.running_client().await?;
    let workspace_id = args.workspace.id()?;
    let request = ListResumableRequest { workspace_id: workspace_id.clone() };
    let mut sessions = retry(|| async { client.agents().list_resumable(request.clone()).await }).await?.sessions;
    sessions.retain(|session| args.admits(session));
    let only_lists = args.session.is_none() && !args.last && !args.all;
    if sessions.is_empty() && !(only_lists && globals.json) {
        output::note(format!(
            "No such conversation has ended in the workspace {workspace_id:?}. `agenthost list` shows the live ones."
        ));
        return Ok(if only_lists { Exit::OK } else { Exit::NO_MATCH });
    }
    if only_lists {
        globals.print(&ListResumableResponse { sessions }, |listed| readable(&listed.sessions))?;
        return Ok(Exit::OK);
    }

    let mut exit = Exit::OK;
    let mut bindings = Vec::new();
    // One at a time, since a machine that has just started has little to spare. The latest ends up as the active one.
    for session in args.choose(sessions)?.iter().rev() {
        match args.resume(&client, &workspace_id, session, globals).await {
            Ok(response) if globals.json => output::print(&output::json(&response)?)?,
            Ok(response) => bindings.extend(response.binding),
            Err(status) => {
                let agent = &session.agent_id;
                let id = &session.agent_session_id;
                output::note(format!("agenthost: {agent} {id} was not resumed. {}", globals.describe_status(&status)));
                exit = Exit::ERROR;
            }
        }
    }
    output::print(&render::bindings(&bindings))?;
    Ok(exit)
}

impl Args {
    fn admits(&self, session: &ResumableSession) -> bool {
        let age = session.ended_at.and_then(|at| SystemTime::try_from(at).ok()?.elapsed().ok()).unwrap_or_default();
        self.agent.as_ref().is_none_or(|agent| *agent == session.agent_id)
            && self.session.as_ref().is_none_or(|start| session.agent_session_id.starts_with(start))
            && self.since.is_none_or(|since| age <= since)
    }

    fn choose(&self, mut sessions: Vec<ResumableSession>) -> Result<Vec<ResumableSession>> {
        if self.last {
            sessions.truncate(1);
        }
        if let Some(id) = &self.session {
            if sessions.iter().any(|session| session.agent_session_id == *id) {
                sessions.retain(|session| session.agent_session_id == *id);
            }
            ensure!(
                sessions.len() == 1,
                "{id:?} fits {} conversations. Give more of the id, or --agent.\n{}",
                sessions.len(),
                readable(&sessions)
            );
        }
        Ok(sessions)
    }

    async fn resume(
        &self,
        client: &Client,
        workspace_id: &str,
        session: &ResumableSession,
        globals: &Globals,
    ) -> Result<GetOrCreateResponse, Status> {
        let Turn { name, branch, worktree, .. } = last_turn(client, workspace_id, session).await.unwrap_or_default();
        // A launch in a worktree names the folder in the repository itself.
        let cwd = match worktree.rsplit_once(WORKTREES).zip(session.cwd.strip_prefix(&worktree)) {
            Some(((repository, _), inside)) => format!("{repository}{inside}"),
            None => session.cwd.clone(),
        };
        let request = ListByWorkspaceRequest { workspace_id: workspace_id.to_owned(), ..Default::default() };
        let live = retry(|| async { client.agents().list_by_workspace(request.clone()).await }).await?.bindings;
        let request = GetOrCreateRequest {
            workspace_id: workspace_id.to_owned(),
            name: if live.iter().any(|other| other.name == name) { String::new() } else { name },
            worktree: branch,
            agent_id: session.agent_id.clone(),
            definition_id: session.definition_id.clone(),
            resume_session_id: session.agent_session_id.clone(),
            cwd,
            acp: session.acp,
            env: own_environment(globals),
            trust_workspace: self.trust_workspace,
            timeout: to_proto(self.launch_timeout),
            hibernate_after: self.hibernation.after(),
            ..Default::default()
        };
        retry(|| async { client.agents().get_or_create(request.clone()).await }).await
    }
}

/// It knows the agent's name and worktree. A conversation is resumed without them if the history cannot tell.
async fn last_turn(client: &Client, workspace_id: &str, session: &ResumableSession) -> Option<Turn> {
    let (workspace_id, agent_session_id) = (workspace_id.to_owned(), session.agent_session_id.clone());
    client.list_turns(TurnFilter { workspace_id, agent_session_id, ..Default::default() }).next().await.ok()?
}

fn readable(sessions: &[ResumableSession]) -> String {
    let row = |session: &ResumableSession| {
        let is_custom = session.definition_id != session.agent_id;
        [
            session.agent_session_id.clone(),
            session.agent_id.clone(),
            if is_custom { session.definition_id.clone() } else { String::new() },
            render::age(session.ended_at),
            render::words(session.reason().as_str_name()),
            session.cwd.clone(),
            render::summary(&session.title),
        ]
    };
    render::table(["SESSION", "AGENT", "DEFINITION", "AGO", "ENDED AS", "FOLDER", "TITLE"], sessions.iter().map(row))
}
