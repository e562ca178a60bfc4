//! Arguments that say which agent to reuse, and where and how to start a process.

use std::{
    collections::HashMap,
    env,
    path::{self, Path, PathBuf},
    time::Duration,
};

use agenthost_client::{
    Client, StatusExt, retry,
    v1::{GetOrCreateRequest, GetOrCreateResponse, ListResumableRequest},
};
use anyhow::Result;

use super::{
    Globals, output, parse_span,
    target::{Workspace, current_folder, path_text},
    to_proto,
};

/// These describe the caller's terminal, and the new process runs in the host's.
const TERMINAL_VARIABLES: [&str; 2] = ["TERM", "COLORTERM"];

#[derive(clap::Args, Default, PartialEq)]
pub struct Place {
    #[command(flatten)]
    pub workspace: Workspace,
    /// The folder to start in [default: the current one, or the workspace if that is a path elsewhere]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// A variable to set, on top of the current environment
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = parse_variable)]
    env: Vec<(String, String)>,
}

impl Place {
    /// Empty leaves it to the host.
    pub fn cwd(&self, globals: &Globals) -> Result<String> {
        if globals.is_remote() {
            return path_text(self.cwd.clone().unwrap_or_default());
        }
        if let Some(cwd) = &self.cwd {
            return path_text(path::absolute(cwd)?);
        }
        let here = current_folder()?;
        let workspace = self.workspace.id()?;
        let is_elsewhere = Path::new(&workspace).is_absolute() && !here.starts_with(&workspace);
        if is_elsewhere { Ok(String::new()) } else { path_text(here) }
    }

    pub fn env(&self, globals: &Globals) -> HashMap<String, String> {
        own_environment(globals).into_iter().chain(self.env.iter().cloned()).collect()
    }
}

/// What a launch gets of the caller's environment.
pub fn own_environment(globals: &Globals) -> HashMap<String, String> {
    let own = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let is_passed = |name: &str| !globals.is_remote() && !TERMINAL_VARIABLES.contains(&name) && !name.contains('=');
    own.filter(|(name, _)| is_passed(name)).collect()
}

#[derive(clap::Args)]
pub struct Owner {
    /// The UI session that the terminal closes with, and that its background work reports to
    #[arg(long, value_name = "UI_SESSION")]
    owner: Option<String>,
}

impl Owner {
    pub fn id(&self) -> String {
        self.owner.clone().unwrap_or_default()
    }

    /// The return address. The host takes none from `env`, so it is passed on by name.
    pub fn origin(&self) -> String {
        self.owner.clone().filter(|owner| !owner.is_empty()).unwrap_or_else(inherited_origin)
    }
}

pub fn inherited_origin() -> String {
    inherited("AGENTHOST_ORIGIN_UI_SESSION_ID")
}

/// Empty when unset.
pub fn inherited(variable: &str) -> String {
    env::var(variable).unwrap_or_default()
}

#[derive(clap::Args)]
pub struct Launch {
    /// One of `agenthost agents`, or a live agent's name or terminal
    agent: String,
    /// Reuse the workspace's agent of this name, or launch one and name it so
    #[arg(long)]
    name: Option<String>,
    /// Through a gateway, reuse or launch on this one of `agenthost hosts`
    #[arg(long, value_name = "HOST")]
    on: Option<String>,
    /// Launch with this model, as the agent spells it
    #[arg(long)]
    model: Option<String>,
    /// Reuse or launch the agent over the Agent Client Protocol, not as a terminal program
    #[arg(long)]
    acp: bool,
    /// Reuse or launch an agent in a git worktree of this branch. It goes with the agent, unless it holds work
    #[arg(long, value_name = "BRANCH")]
    pub worktree: Option<String>,
    /// Close the launched terminal after this long, whatever its agent is doing
    #[arg(long, value_name = "SPAN", value_parser = parse_span)]
    close_after: Option<Duration>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    owner: Owner,
    /// Reuse or launch this definition: the agent's id or custom:NAME
    #[arg(long, value_name = "ID")]
    definition: Option<String>,
    /// Launch with this shell command in place of the definition's
    #[arg(long)]
    command: Option<String>,
    /// Reuse only an agent that was launched with this key
    #[arg(long, value_name = "KEY")]
    reuse_key: Option<String>,
    /// Reuse the agent that has this conversation open, or launch one that resumes it
    #[arg(long, value_name = "SESSION")]
    resume: Option<String>,
    /// Say yes if the agent asks whether to trust the folder
    #[arg(long, visible_alias = "trust")]
    trust_workspace: bool,
    /// Start a shell when the agent exits, instead of closing the terminal
    #[arg(long, conflicts_with = "hibernate_after")]
    keep_shell: bool,
    /// How long a launch may take, such as 30s [default: the agent's]
    #[arg(long, value_name = "SPAN", value_parser = parse_span)]
    launch_timeout: Option<Duration>,
    /// Close the launched terminal after this long idle
    #[arg(long, value_name = "SPAN", value_parser = parse_span)]
    idle_timeout: Option<Duration>,
    #[command(flatten)]
    hibernation: Hibernation,
}

#[derive(clap::Args)]
pub struct Hibernation {
    /// End the launched agent's processes after this long idle, and resume it for the next prompt or viewer. `never`
    /// overrides the config
    #[arg(long, value_name = "SPAN", value_parser = parse_span_or_never)]
    hibernate_after: Option<Duration>,
}

impl Hibernation {
    pub fn after(&self) -> Option<prost_types::Duration> {
        to_proto(self.hibernate_after)
    }
}

/// The API writes "never" as zero.
fn parse_span_or_never(text: &str) -> Result<Duration, String> {
    if text == "never" { Ok(Duration::ZERO) } else { parse_span(text).map_err(|why| format!("{why}, or write never")) }
}

impl Launch {
    /// The request, and a client of a host that runs.
    pub async fn prepare(self, globals: &Globals) -> Result<(GetOrCreateRequest, Client)> {
        let has_chosen_folder = self.place.cwd.is_some();
        let mut request = self.request(globals)?;
        let client = globals.running_client().await?;
        if !has_chosen_folder && !request.resume_session_id.is_empty() {
            let listing = ListResumableRequest { workspace_id: request.workspace_id.clone() };
            let ended = retry(|| async { client.agents().list_resumable(listing.clone()).await }).await?.sessions;
            // The host knows where it began. For any other conversation the current folder is the best guess.
            if ended.iter().any(|it| it.agent_session_id == request.resume_session_id && !it.cwd.is_empty()) {
                request.cwd.clear();
            }
        }
        Ok((request, client))
    }

    fn request(self, globals: &Globals) -> Result<GetOrCreateRequest> {
        Ok(GetOrCreateRequest {
            workspace_id: self.place.workspace.id()?,
            cwd: self.place.cwd(globals)?,
            env: self.place.env(globals),
            owner_ui_session_id: self.owner.id(),
            origin_ui_session_id: self.owner.origin(),
            agent_id: self.agent,
            name: self.name.unwrap_or_default(),
            acp: self.acp,
            host: self.on.unwrap_or_default(),
            model: self.model.unwrap_or_default(),
            worktree: self.worktree.unwrap_or_default(),
            close_after: to_proto(self.close_after),
            definition_id: self.definition.unwrap_or_default(),
            initial_command: self.command.unwrap_or_default(),
            reuse_key: self.reuse_key.unwrap_or_default(),
            resume_session_id: self.resume.unwrap_or_default(),
            trust_workspace: self.trust_workspace,
            keep_shell: self.keep_shell,
            timeout: to_proto(self.launch_timeout),
            idle_timeout: to_proto(self.idle_timeout),
            hibernate_after: self.hibernation.after(),
            ..Default::default()
        })
    }
}

/// `GetOrCreate`, where `agent_id` may also point at a live agent.
pub async fn provide(client: &Client, request: GetOrCreateRequest) -> Result<GetOrCreateResponse> {
    let found = match client.get_or_create(request.clone()).await {
        Err(status) if status.has_reason("UNKNOWN_AGENT") => pointed_at(client, &request).await?.ok_or(status)?,
        outcome => outcome?,
    };
    note_ignored(&found);
    Ok(found)
}

async fn pointed_at(client: &Client, request: &GetOrCreateRequest) -> Result<Option<GetOrCreateResponse>> {
    let Some(terminal_id) = client.find_terminal(&request.agent_id, &request.workspace_id).await? else {
        return Ok(None);
    };
    let binding = client.binding_of(&terminal_id).await?;
    let differs = |asked: &str, actual: &str| !asked.is_empty() && asked != actual;
    let fields = [
        ("name", differs(&request.name, &binding.name)),
        ("model", differs(&request.model, &binding.model)),
        ("worktree", differs(&request.worktree, &binding.branch)),
        ("definition", differs(&request.definition_id, &binding.definition_id)),
        ("resume", differs(&request.resume_session_id, &binding.agent_session_id)),
        ("initial_command", !request.initial_command.is_empty()),
        ("policy", request.policy.is_some()),
        ("close_after", request.close_after.is_some()),
        ("hibernate_after", request.hibernate_after.is_some()),
    ];
    let ignored = fields.into_iter().filter(|(_, is_ignored)| *is_ignored).map(|(name, _)| name.into()).collect();
    Ok(Some(GetOrCreateResponse { binding: Some(binding), created: false, ignored }))
}

/// Says which arguments had no effect on an agent that was reused.
fn note_ignored(found: &GetOrCreateResponse) {
    for field in &found.ignored {
        let what = match field.as_str() {
            "initial_command" => "`--command`".to_owned(),
            "policy" => "the policy".to_owned(),
            field => format!("`--{}`", field.replace('_', "-")),
        };
        output::note(format!(
            "A live agent was reused, so {what} had no effect. A new `--name` or `--reuse-key` launches another."
        ));
    }
}

fn parse_variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
