//! Starts a host in the background.

use std::{
    env,
    ffi::OsString,
    fs::{DirBuilder, File, OpenOptions},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{self, Path},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use agenthost_client::{
    Client,
    paths::Paths,
    v1::{GetStatusRequest, GetStatusResponse},
};
use agenthost_server::LastStart;
use anyhow::{Context, Result, bail};
use tonic::Status;

use super::service::Manager;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const PROBE_TIMEOUT: Duration = Duration::from_secs(25);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub async fn probe(client: &Client) -> Result<(), Status> {
    status(client).await.map(drop)
}

/// A frozen host is no disconnect, since starting another would not help.
pub async fn status(client: &Client) -> Result<GetStatusResponse, Status> {
    let frozen = |_| Status::deadline_exceeded("The host takes connections but does not answer. Resume or end it.");
    let answer = tokio::time::timeout(PROBE_TIMEOUT, client.host().get_status(GetStatusRequest {})).await;
    Ok(answer.map_err(frozen)??.into_inner())
}

/// Returns once a host answers `client`, or with the error of the one that failed to start.
pub async fn start(client: &Client, paths: &Paths) -> Result<()> {
    if agenthost_server::gateway_mark(&paths.socket).exists() {
        bail!("{:?} is a gateway's socket, and none runs. `agenthost gateway` starts one.", paths.socket);
    }
    let folder = &paths.state_dir;
    let unusable = || format!("Cannot use the state folder {folder:?}. Name another with --state-dir");
    // Callers take turns, so that what the log gains meanwhile is the error of this caller's host.
    let _turn = take_turn(folder).with_context(unusable)?;
    if probe(client).await.is_ok() {
        return Ok(());
    }
    // A host of our own would keep the service's out. If that one fails, ours tells why.
    if let Some(manager) = Manager::of(&paths.socket)
        && manager.start().is_ok()
        && manager.wait_for_host(client).await.is_ok()
    {
        return Ok(());
    }
    let log_path = folder.join("host.log");
    let mut log = open_private(&log_path).with_context(unusable)?;
    let log_start = log.metadata()?.len();
    let last = LastStart::read(&paths.socket).filter(|last| last.state_dir() == folder);
    let arguments = last.map(|last| last.arguments).unwrap_or_default();
    let mut host = spawn(paths, &arguments, &log_path, &log).context("Cannot run `agenthost serve`")?;
    let deadline = Instant::now() + START_TIMEOUT;
    loop {
        let exit = host.try_wait()?;
        if probe(client).await.is_ok() {
            return Ok(());
        }
        if let Some(exit) = exit {
            let inherited = if arguments.is_empty() {
                String::new()
            } else {
                format!("\nIt had the last host's options, {arguments:?}. `agenthost serve` takes others.")
            };
            bail!(
                "The host did not start ({exit}):\n{}{inherited}",
                gained(&mut log, log_start, &log_path)?.trim_end()
            );
        }
        if Instant::now() > deadline {
            bail!("The host (pid {}) does not answer after {START_TIMEOUT:?}. Its log is {log_path:?}.", host.id());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// While the file is open, no other command starts a host.
pub fn take_turn(state_dir: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(state_dir)?;
    let lock = open_private(&state_dir.join("start.lock"))?;
    lock.lock()?;
    Ok(lock)
}

fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).read(true).append(true).mode(0o600).open(path)
}

/// What the log has gained since `start`, also where the host has rotated it meanwhile.
fn gained(log: &mut File, start: u64, path: &Path) -> io::Result<String> {
    let mut latest = open_private(path)?;
    let was_rotated = latest.metadata()?.ino() != log.metadata()?.ino();
    Ok(read_from(log, start)? + &if was_rotated { read_from(&mut latest, 0)? } else { String::new() })
}

fn read_from(log: &mut File, start: u64) -> io::Result<String> {
    let mut text = Vec::new();
    log.seek(SeekFrom::Start(start))?;
    log.take(16 << 10).read_to_end(&mut text)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

fn spawn(paths: &Paths, arguments: &[OsString], log_path: &Path, log: &File) -> io::Result<Child> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("serve").arg("--socket").arg(&paths.socket).arg("--state-dir").arg(&paths.state_dir);
    command.args(arguments).arg("--log-file").arg(path::absolute(log_path)?);
    command.current_dir("/").stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    if let Some(config) = env::var_os("AGENTHOST_CONFIG").filter(|config| !config.is_empty()) {
        command.env("AGENTHOST_CONFIG", path::absolute(config)?);
    }
    // A script may wait for its descriptors to close, so the host must inherit none.
    agenthost_sys::descriptors::seal_inherited_descriptors();
    agenthost_sys::spawn::in_own_session(&mut command, false).spawn()
}
