//! A host in a scratch folder.

use std::{
    os::unix::net::UnixStream,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use agenthost_client::{Client, v1::*};
use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tonic::Streaming;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::measure;

pub const WORKSPACE: &str = "bench";
const CONFIG: &str = "[limits]\nterminals_per_workspace = 2000\n";

pub fn binary() -> PathBuf {
    std::env::var_os("AGENTHOST_BENCH_BIN").map_or(env!("CARGO_BIN_EXE_agenthost").into(), PathBuf::from)
}

/// Puts the release build at [`binary`]. `cargo bench` left one there whose command line is optimised, as no user's is.
pub fn build_release_binary() -> Result<()> {
    if std::env::var_os("AGENTHOST_BENCH_BIN").is_some() {
        return Ok(());
    }
    let binary = binary();
    let target_dir = binary.ancestors().nth(2).context("The binary is in no target folder.")?;
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--target-dir"]).arg(target_dir);
    // Cargo set these for the benchmark. ring's build script watches them, and would have everything built again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    ensure!(cargo.status()?.success(), "The release build failed.");
    Ok(())
}

pub struct Host {
    pub folder: TempDir,
    pub client: Client,
    process: Child,
}

impl Host {
    pub async fn start() -> Result<Self> {
        Self::with_config("").await
    }

    pub async fn with_config(tables: &str) -> Result<Self> {
        Self::run("serve", tables).await
    }

    /// `command` is `serve` or `gateway`.
    pub async fn run(command: &str, tables: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("config.toml"), [CONFIG, tables].concat())?;
        let host =
            Self { process: serve(command, &folder)?, client: Client::unix(folder.path().join("host.sock")), folder };
        host.until_serving().await?;
        Ok(host)
    }

    pub fn crash(&mut self) -> Result<()> {
        self.process.kill()?;
        Ok(self.process.wait().map(drop)?)
    }

    /// Returns how long the next host took from its start to its first answer.
    pub async fn crash_and_start(&mut self) -> Result<Duration> {
        self.crash()?;
        let started = Instant::now();
        self.process = serve("serve", &self.folder)?;
        self.client = Client::unix(self.socket());
        self.until_serving().await?;
        Ok(started.elapsed())
    }

    async fn until_serving(&self) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(60);
        while UnixStream::connect(self.socket()).is_err() {
            ensure!(Instant::now() < deadline, "The host did not start.");
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        self.empty_call().await
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("host.sock")
    }

    pub fn pid(&self) -> i32 {
        self.process.id() as i32
    }

    /// The host and the keeper, which is the parent of `terminal`.
    pub fn pids(&self, terminal: &Terminal) -> [i32; 2] {
        [self.pid(), measure::parent(terminal.pid)]
    }

    pub async fn empty_call(&self) -> Result<()> {
        HealthClient::new(self.client.transport()).check(HealthCheckRequest::default()).await?;
        Ok(())
    }

    pub async fn open(&self, command: &str) -> Result<Terminal> {
        let request = CreateTerminalRequest {
            workspace_id: WORKSPACE.into(),
            command: command.into(),
            cols: 80,
            rows: 24,
            ..Default::default()
        };
        self.client.terminals().create_terminal(request).await?.into_inner().terminal.context("no terminal")
    }

    pub async fn dispose(&self, terminal: Terminal) -> Result<()> {
        self.client.terminals().dispose_terminal(DisposeTerminalRequest { terminal_id: terminal.terminal_id }).await?;
        Ok(())
    }

    pub async fn write(&self, terminal: &Terminal, data: &[u8]) -> Result<()> {
        self.client
            .terminals()
            .write_terminal(WriteTerminalRequest { terminal_id: terminal.terminal_id.clone(), data: data.into() })
            .await?;
        Ok(())
    }

    pub async fn report(&self, workspace: &str, terminal: &str, event: &str, pid: i32) -> Result<()> {
        let request = ReportEventRequest {
            terminal_id: terminal.into(),
            workspace_id: workspace.into(),
            agent_id: "echo".into(),
            agent_session_id: format!("session-of-{terminal}"),
            event: event.into(),
            pid,
            ..Default::default()
        };
        let response = self.client.agents().report_event(request).await?.into_inner();
        ensure!(response.applied, "{event} was ignored: {}", response.ignored_because);
        Ok(())
    }

    /// Binds an agent in each of `count` external terminals.
    pub async fn fill(&self, workspace: &str, count: usize) -> Result<()> {
        let names: Vec<String> = (0..count).map(|number| format!("{workspace}-{number}")).collect();
        for batch in names.chunks(50) {
            futures_util::future::try_join_all(batch.iter().map(|name| self.report(workspace, name, "Attached", 0)))
                .await?;
        }
        Ok(())
    }

    /// On a connection of its own, and past its snapshot.
    pub async fn watch(&self, workspace: &str) -> Result<Streaming<WatchWorkspaceResponse>> {
        let request = WatchWorkspaceRequest { workspace_id: workspace.into(), ..Default::default() };
        let mut stream = Client::unix(self.socket()).agents().watch_workspace(request).await?.into_inner();
        stream.message().await?;
        Ok(stream)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.process), rustix::process::Signal::TERM)
            .ok();
        self.process.wait().ok();
    }
}

pub async fn next_change(watch: &mut Streaming<WatchWorkspaceResponse>) -> Result<WatchWorkspaceResponse> {
    loop {
        let message = watch.message().await?.context("the watch ended")?;
        if !matches!(message.change, Some(watch_workspace_response::Change::Heartbeat(_))) {
            return Ok(message);
        }
    }
}

/// Events that each change an agent's state, in turn.
pub fn turn_event(round: usize) -> &'static str {
    ["UserPromptSubmit", "Stop"][round % 2]
}

fn serve(subcommand: &str, folder: &TempDir) -> Result<Child> {
    let mut command = Command::new(binary());
    command.args([
        subcommand,
        "--socket",
        "host.sock",
        "--state-dir",
        "state",
        "--config",
        "config.toml",
        "--log-level",
        "warn",
    ]);
    command.current_dir(folder).env_clear().env("HOME", folder.path()).env("PATH", "/usr/bin:/bin");
    Ok(command.stdin(Stdio::null()).spawn()?)
}
