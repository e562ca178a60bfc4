use std::{
    collections::HashSet,
    time::{Duration, SystemTime},
};

use agenthost_client::{
    Client, StatusExt, TurnFilter, retry,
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
    for plan in args.plan(&client, &workspace_id, args.choose(sessions)?, globals).await?.iter().rev() {
        match plan.launch(&client).await {
            Ok(response) if globals.json => output::print(&output::json(&response)?)?,
            Ok(response) => bindings.extend(response.binding),
            Err(status) => {
                let GetOrCreateRequest { agent_id: agent, resume_session_id: id, .. } = &plan.plain;
                output::note(format!("agenthost: {agent} {id} was not resumed. {}", globals.describe_status(&status)));
                if plan.in_worktree.is_some() && status.has_reason("BAD_CWD") {
                    output::note(format!(
                        "`agenthost get-or-create {agent} --resume {id} --worktree BRANCH` makes a new worktree."
                    ));
                }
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

    /// For conversations that are latest first, so that the latest gets a name or a worktree that several have had.
    async fn plan(
        &self,
        client: &Client,
        workspace_id: &str,
        sessions: Vec<ResumableSession>,
        globals: &Globals,
    ) -> Result<Vec<Plan>> {
        let request = ListByWorkspaceRequest { workspace_id: workspace_id.into(), ..Default::default() };
        let live = retry(|| async { client.agents().list_by_workspace(request.clone()).await }).await?.bindings;
        let (mut names, mut worktrees): (HashSet<_>, HashSet<_>) =
            live.into_iter().map(|it| (it.name, it.worktree)).unzip();
        let mut plans = Vec::new();
        for session in sessions {
            let Turn { name, branch, worktree, .. } =
                last_turn(client, workspace_id, &session).await.unwrap_or_default();
            let plain = GetOrCreateRequest {
                workspace_id: workspace_id.into(),
                name: if names.insert(name.clone()) { name } else { String::new() },
                agent_id: session.agent_id,
                definition_id: session.definition_id,
                resume_session_id: session.agent_session_id,
                cwd: session.cwd,
                acp: session.acp,
                env: own_environment(globals),
                trust_workspace: self.trust_workspace,
                timeout: to_proto(self.launch_timeout),
                hibernate_after: self.hibernation.after(),
                ..Default::default()
            };
            let in_worktree = (!branch.is_empty() && worktrees.insert(worktree.clone())).then(|| {
                let cwd = launched_from(workspace_id, &worktree, &plain.cwd).unwrap_or(plain.cwd.clone());
                GetOrCreateRequest { worktree: branch, cwd, ..plain.clone() }
            });
            plans.push(Plan { plain, in_worktree });
        }
        Ok(plans)
    }
}

/// The requests that bring one conversation back.
struct Plan {
    plain: GetOrCreateRequest,
    in_worktree: Option<GetOrCreateRequest>,
}

impl Plan {
    async fn launch(&self, client: &Client) -> Result<GetOrCreateResponse, Status> {
        let Some(in_worktree) = &self.in_worktree else { return client.get_or_create(self.plain.clone()).await };
        match client.get_or_create(in_worktree.clone()).await {
            // Its branch may have been renamed or left since, and the folder still be there.
            Err(status) if status.has_reason("BAD_WORKTREE") || status.has_reason("BAD_CWD") => {
                client.get_or_create(self.plain.clone()).await
            }
            outcome => outcome,
        }
    }
}

/// It knows the agent's name and worktree. A conversation is resumed without them if the history cannot tell.
async fn last_turn(client: &Client, workspace_id: &str, session: &ResumableSession) -> Option<Turn> {
    let (workspace_id, agent_session_id) = (workspace_id.to_owned(), session.agent_session_id.clone());
    client.list_turns(TurnFilter { workspace_id, agent_session_id, ..Default::default() }).next().await.ok()?
}

/// The folder from which a removed worktree can be made again. That is known only where the workspace is the main
/// checkout: one that began in another checkout would get the wrong branch's files.
fn launched_from(workspace_id: &str, worktree: &str, cwd: &str) -> Option<String> {
    let ((repository, _), inside) = worktree.rsplit_once(WORKTREES).zip(cwd.strip_prefix(worktree))?;
    Some(format!("{repository}{inside}")).filter(|folder| workspace_id == repository || workspace_id == folder)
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
