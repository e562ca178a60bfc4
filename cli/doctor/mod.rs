mod hook_path;
mod program;
mod settings;
mod unbound;
mod version;

use std::{path::PathBuf, time::Duration};

use agenthost_client::{
    Client,
    v1::{
        AcpWay, Agent, ExplainRequest, GetStatusRequest, HookSetup, ListAgentsRequest, ListTerminalsRequest, Terminal,
    },
};
use agenthost_server::Setups;
use anyhow::{Result, ensure};
use serde::Serialize;
use tonic::Code;

use self::{hook_path::Prober, unbound::Unbound};
use crate::{
    common::{Exit, Globals, inert, output, render},
    hooks::config_from_environment,
    workspaces,
};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_TERMINALS: usize = 2000;

/// Check the host, the agents, their hooks and the open terminals, and name each fix
#[derive(clap::Args)]
#[command(after_help = "Exits with 1 when it finds a problem.")]
pub struct Args {
    /// Check only this agent, and count its absence as a problem
    agent: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Note,
    Problem,
}

#[derive(Clone, Serialize)]
struct Finding {
    level: Level,
    subject: String,
    message: String,
}

impl Level {
    fn about(self, subject: &str, message: impl Into<String>) -> Finding {
        Finding { level: self, subject: subject.to_owned(), message: message.into() }
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let client = globals.client()?;
    let (only, mut findings) = (args.agent.as_deref(), Vec::new());
    // A running host read its config long ago, so this also finds what would stop the next one.
    let setups = (!globals.is_remote()).then(|| Setups::load(config_from_environment().as_deref()));
    let broken_config =
        |error: agenthost_server::Error| findings.push(Level::Problem.about("config", error.to_string()));
    let setups = setups.and_then(|loaded| loaded.map_err(broken_config).ok());
    match check_host(&client, globals).await {
        Ok(host) => {
            findings.push(host);
            findings.extend(check_agents(&client, only, setups.as_ref(), globals).await?);
            let unbound = match &setups {
                Some(setups) => Unbound::find(&client, setups, &globals.paths()?.socket).await?,
                None => None,
            };
            findings.extend(unbound.iter().flat_map(|unbound| unbound.findings(only)));
            findings.extend(check_terminals(&client, only, unbound.as_ref()).await?);
        }
        Err(why) => findings.push(Level::Problem.about("host", format!("{why} The other checks need it."))),
    }
    let json = || inert::json(&serde_json::json!({"findings": findings}).to_string());
    output::print(&if globals.json { json() } else { readable(&findings) })?;
    Ok(if findings.iter().any(|finding| finding.level == Level::Problem) { Exit::ERROR } else { Exit::OK })
}

async fn check_host(client: &Client, globals: &Globals) -> Result<Finding, String> {
    let address = globals.address();
    let own = env!("CARGO_PKG_VERSION");
    let frozen =
        |_| format!("The host at {address} has not answered for {ANSWER_TIMEOUT:?}. Resume or end its process.");
    let answer = tokio::time::timeout(ANSWER_TIMEOUT, client.host().get_status(GetStatusRequest {})).await;
    let status = answer.map_err(frozen)?.map_err(|status| globals.describe_status(&status))?.into_inner();
    let runs = format!("Version {} runs at {address}, as pid {}.", status.version, status.pid);
    Ok(match status.version == own {
        true if !status.degraded.is_empty() => Level::Problem.about("host", format!("{runs} {}", status.degraded)),
        true => Level::Ok.about("host", runs),
        false if globals.is_remote() => Level::Problem.about(
            "host",
            format!("{runs} This command is {own}. Upgrade the older one, and restart the host. {}", status.degraded),
        ),
        false => Level::Problem.about(
            "host",
            format!("{runs} This command is {own}. `agenthost restart` switches to it. {}", status.degraded),
        ),
    })
}

/// `setups` is `None` where the files of the host's machine cannot be looked at.
async fn check_agents(
    client: &Client,
    only: Option<&str>,
    setups: Option<&Setups>,
    globals: &Globals,
) -> Result<Vec<Finding>> {
    let mut agents = client.agents().list_agents(ListAgentsRequest {}).await?.into_inner().agents;
    if let Some(only) = only {
        let known = agents.iter().map(|agent| agent.agent_id.as_str()).collect::<Vec<_>>().join(", ");
        agents.retain(|agent| agent.agent_id == only);
        ensure!(!agents.is_empty(), "There is no agent {only:?}. Use one of {known}.");
    }
    let if_absent = if only.is_some() { Level::Problem } else { Level::Note };
    let Some(setups) = setups else {
        let note = "The hooks, versions and settings were not tried. That takes the host's machine and a sound config.";
        let findings = agents.iter().map(|agent| check_agent(agent, None, if_absent));
        return Ok(findings.chain([Level::Note.about("agents", note)]).collect());
    };
    let prober = Prober::new(client, globals.paths()?);
    let mut findings = vec![prober.check_program().await];
    for agent in &agents {
        let on_own_path = on_own_path(&agent.command, setups);
        findings.push(check_agent(agent, on_own_path.clone(), if_absent));
        let Some(setup) = setups.of(&agent.agent_id) else { continue };
        findings.extend(prober.check_installed(&setup).await);
        if agent.installed || on_own_path.is_some() {
            findings.extend(prober.check_shims(&setup).await);
            findings.extend(settings::check(&setup));
            let path = Some(PathBuf::from(&agent.path)).filter(|_| agent.installed).or(on_own_path);
            findings.extend(path.and_then(|path| version::check(&setup, &path, &agent.tested_version, setups)));
        }
    }
    Ok(findings)
}

fn check_agent(agent: &Agent, on_own_path: Option<PathBuf>, if_absent: Level) -> Finding {
    let (id, only_way) = (&agent.agent_id, agent.acp.as_ref().filter(|way| way.is_only_way));
    let program = match (agent.installed, on_own_path) {
        (true, _) if agent.path.is_empty() => format!("Runs `{}`.", agent.command),
        (true, _) => format!("Found at {}.", agent.path),
        (false, Some(path)) => format!("Found at {}, but only for callers that pass this PATH.", path.display()),
        (false, None) => {
            let fix = match only_way {
                Some(way) => install_for_acp(id, way),
                None => format!("Install {}, or set `agents.{id}.command` in the config file.", agent.name),
            };
            return if_absent.about(id, format!("Not installed. {fix}"));
        }
    };
    let (level, hooks) = match agent.hooks() {
        _ if only_way.is_some() => (Level::Ok, "It runs over ACP.".to_owned()),
        _ if agent.hooks_missing => {
            (Level::Problem, format!("Its hooks are missing. Run `agenthost hooks install {id}`."))
        }
        HookSetup::Install => (Level::Ok, "Its hooks are installed.".to_owned()),
        HookSetup::PerLaunch => (Level::Ok, "It takes hooks per launch.".to_owned()),
        HookSetup::Own | HookSetup::Unspecified => (Level::Ok, "It calls `agenthost hook` by itself.".to_owned()),
    };
    let missing = agent.acp.as_ref().filter(|way| !way.is_only_way && !way.installed && way.command != agent.command);
    let acp = missing.map(|way| format!(" For `--acp`, `{}` is missing. {}", way.command, install_for_acp(id, way)));
    level.about(id, format!("{program} {hooks}{}", acp.filter(|_| agent.installed).unwrap_or_default()))
}

fn install_for_acp(id: &str, way: &AcpWay) -> String {
    let what = if way.package.is_empty() { "it".to_owned() } else { format!("the {}", way.package) };
    format!("Install {what}, or set `agents.{id}.acp` in the config file.")
}

/// `ask` and `get-or-create` pass the caller's PATH, so they can launch what the host alone does not find.
fn on_own_path(command: &str, setups: &Setups) -> Option<PathBuf> {
    let program = agenthost_server::program_word(command)?;
    setups.search_path().into_iter().map(|folder| folder.join(&program)).find(|path| path.is_file())
}

async fn check_terminals(client: &Client, only: Option<&str>, unbound: Option<&Unbound>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let mut checked = 0;
    for workspace in workspaces::every(client, false).await? {
        if checked >= MAX_TERMINALS {
            let message = format!("Only the first {checked} were checked. `agenthost explain TERMINAL` checks any.");
            findings.push(Level::Note.about("terminals", message));
            break;
        }
        let request = ListTerminalsRequest { workspace_id: workspace.workspace_id };
        for terminal in client.terminals().list_terminals(request).await?.into_inner().terminals {
            findings.extend(check_terminal(client, &terminal, only, unbound).await?);
            checked += 1;
        }
    }
    if findings.is_empty() {
        findings.push(Level::Ok.about("terminals", format!("{checked} open, and nothing is known to be wrong.")));
    }
    Ok(findings)
}

async fn check_terminal(
    client: &Client,
    terminal: &Terminal,
    only: Option<&str>,
    unbound: Option<&Unbound>,
) -> Result<Vec<Finding>> {
    let terminal_id = &terminal.terminal_id;
    let explained = match client.agents().explain(ExplainRequest { terminal_id: terminal_id.to_owned() }).await {
        Err(status) if status.code() == Code::NotFound => return Ok(Vec::new()),
        outcome => outcome?.into_inner(),
    };
    // No hook is due from a shell, and an agent that runs in one has been found by its process.
    if explained.binding.is_none() && terminal.command.is_empty() && unbound.is_some() {
        return Ok(Vec::new());
    }
    // A terminal with no binding may hold any agent whose hooks never ran.
    if explained.binding.zip(only).is_some_and(|(binding, only)| binding.agent_id != only) {
        return Ok(Vec::new());
    }
    Ok(explained.hints.into_iter().map(|hint| Level::Problem.about(terminal_id, hint)).collect())
}

fn readable(findings: &[Finding]) -> String {
    let row = |finding: &Finding| {
        let level = match finding.level {
            Level::Ok => "ok",
            Level::Note => "note",
            Level::Problem => "PROBLEM",
        };
        let message = finding.message.split_whitespace().collect::<Vec<_>>().join(" ");
        [level.to_owned(), finding.subject.clone(), message]
    };
    render::table(["RESULT", "CHECK", "DETAIL"], findings.iter().map(row))
}
