use std::{
    env,
    time::{Duration, Instant},
};

use agenthost_client::{
    Backoff, Client, StatusExt,
    v1::{GetStatusRequest, GetStatusResponse, RestartRequest, RestartResponse},
};
use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, test_kill_process};

use crate::common::{Exit, Globals, output, target::path_text};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const FAILED: &str = "Agents go on. Its log says why, and `agenthost serve` starts a host in the foreground.";

/// Replace the host with this program and the current config. Agents and background processes go on
#[derive(clap::Args)]
pub struct Args {}

#[tokio::main(flavor = "current_thread")]
pub async fn run(_: Args, globals: &Globals) -> Result<Exit> {
    // One client throughout, since a new one over SSH would start a host of its own while this one is away.
    let client = globals.client()?;
    let status = match status_of(&client).await? {
        Ok(old) => replace(&client, &old, globals).await?,
        Err(absent) if absent.found_no_host() && has_state(globals)? => {
            status_of(&globals.running_client().await?).await??
        }
        Err(status) => return Err(status.into()),
    };
    let counts = status.counts.unwrap_or_default();
    output::note(format!(
        "Version {} runs as pid {}. Terminals: {}. Agents: {}. Background processes: {}.",
        status.version, status.pid, counts.terminals, counts.bindings, counts.processes
    ));
    globals.print(&RestartResponse {}, |_| String::new())?;
    Ok(Exit::OK)
}

fn has_state(globals: &Globals) -> Result<bool> {
    Ok(!globals.is_remote() && agenthost_server::has_state(&globals.paths()?.state_dir))
}

async fn status_of(client: &Client) -> Result<Result<GetStatusResponse, tonic::Status>> {
    let answer = tokio::time::timeout(START_TIMEOUT, client.host().get_status(GetStatusRequest {})).await;
    let answer = answer.ok().context("The host takes connections but does not answer. Resume or end it.")?;
    Ok(answer.map(tonic::Response::into_inner))
}

/// Returns the new host's status.
async fn replace(client: &Client, old: &GetStatusResponse, globals: &Globals) -> Result<GetStatusResponse> {
    let binary = if globals.is_remote() { String::new() } else { path_text(env::current_exe()?)? };
    let asked_at = Instant::now();
    match client.host().restart(RestartRequest { binary }).await {
        // The answer may be lost to the restart itself, or to somebody else's.
        Err(status) if !status.is_disconnect() => return Err(status.into()),
        _ => {}
    }
    // The pid stays, so only its age tells the new host from the old.
    let is_new = |status: &GetStatusResponse| {
        status.uptime.and_then(|uptime| Duration::try_from(uptime).ok()).is_some_and(|age| age <= asked_at.elapsed())
    };
    let mut backoff = Backoff::default();
    let pid = Pid::from_raw(old.pid).filter(|_| !globals.is_remote());
    // Not from another pid namespace.
    let pid = pid.filter(|pid| test_kill_process(*pid).is_ok());
    loop {
        match status_of(client).await? {
            Ok(status) if is_new(&status) => return Ok(status),
            Err(status) if !status.is_disconnect() => return Err(status.into()),
            _ if pid.is_some_and(|pid| test_kill_process(pid).is_err()) => bail!("The new host ended. {FAILED}"),
            _ => ensure!(asked_at.elapsed() < START_TIMEOUT, "No new host answers after {START_TIMEOUT:?}. {FAILED}"),
        }
        tokio::time::sleep(backoff.next_pause()).await;
    }
}
