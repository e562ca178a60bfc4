//! Hosts, each behind a link that a test can cut, and a gateway over them.

use std::{fs, path::PathBuf, process::Command};

use agenthost_client::Client;
use tokio::{
    net::{UnixListener, UnixStream},
    task::{JoinHandle, JoinSet},
};
use tonic::Status;

use crate::support::*;

/// So long that no load makes a host count as slow. A link that is cut is still noticed at once.
pub const PATIENT: &str = "[gateway]\nunreachable_after = '10m'\n";
pub const NAMES: [&str; 3] = ["a", "b", "c"];

/// Carries connections to a host's socket.
pub struct Cable {
    pub socket: PathBuf,
    host: PathBuf,
    task: Option<JoinHandle<()>>,
}

impl Cable {
    pub fn to(host: &Host) -> Self {
        let mut cable = Self { socket: host.path("cable.sock"), host: host.socket(), task: None };
        cable.mend();
        cable
    }

    pub fn url(&self) -> String {
        format!("unix://{}", self.socket.display())
    }

    pub fn mend(&mut self) {
        let (listener, host) = (UnixListener::bind(&self.socket).unwrap(), self.host.clone());
        self.task = Some(tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut near, _)) = listener.accept().await {
                let Ok(mut far) = UnixStream::connect(&host).await else { continue };
                connections.spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
            }
        }));
    }

    pub fn cut(&mut self) {
        fs::remove_file(&self.socket).unwrap();
        self.task.take().unwrap().abort();
    }
}

pub struct Rig<const N: usize> {
    pub gateway: Host,
    pub hosts: [Host; N],
    pub cables: [Cable; N],
}

pub fn gateway_command(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut command = sandbox.command(BIN);
    command.args(["gateway", "--listen", "127.0.0.1:0"]).args(arguments);
    command
}

pub async fn start_gateway(sandbox: Sandbox, arguments: &[&str]) -> Host {
    let command = gateway_command(&sandbox, arguments);
    sandbox.start_as(command).await
}

pub fn host_table(name: &str, url: &str) -> String {
    format!("[hosts.{name}]\nurl = '{url}'\n")
}

pub async fn start_hosts<const N: usize>(configs: [&str; N]) -> [Host; N] {
    futures_util::future::join_all(configs.map(Host::with_config)).await.try_into().ok().unwrap()
}

impl<const N: usize> Rig<N> {
    pub async fn start() -> Self {
        Self::with([""; N], PATIENT).await
    }

    /// The hosts' configs, and the gateway's own table.
    pub async fn with(configs: [&str; N], settings: &str) -> Self {
        let hosts = start_hosts(configs).await;
        let cables = hosts.each_ref().map(Cable::to);
        let tables: String = NAMES.iter().zip(&cables).map(|(name, cable)| host_table(name, &cable.url())).collect();
        let gateway = start_gateway(Sandbox::new().config(&format!("{settings}{tables}")), &[]).await;
        for name in &NAMES[..N] {
            gateway.until_reachable(name, true).await;
        }
        Self { gateway, hosts, cables }
    }

    pub async fn cut(&mut self, index: usize) -> HostInfo {
        self.cables[index].cut();
        self.gateway.until_reachable(NAMES[index], false).await
    }

    pub async fn mend(&mut self, index: usize) {
        self.cables[index].mend();
        self.gateway.until_reachable(NAMES[index], true).await;
    }

    pub async fn crash_gateway(&mut self) {
        self.gateway.crash().await;
        let command = gateway_command(&self.gateway, &[]);
        self.gateway.start_again_as(command).await;
    }

    /// How many terminals each host has.
    pub async fn terminals(&self) -> [u32; N] {
        terminals_of(&self.hosts).await
    }
}

pub async fn terminals_of<const N: usize>(hosts: &[Host; N]) -> [u32; N] {
    let counts = futures_util::future::join_all(hosts.iter().map(async |host| host.counts().await.terminals));
    counts.await.try_into().unwrap()
}

impl Host {
    pub async fn hosts(&self) -> Vec<HostInfo> {
        ok(self.client.host().list_hosts(ListHostsRequest {})).await.hosts
    }

    pub async fn until_reachable(&self, name: &str, is_reachable: bool) -> HostInfo {
        let probe = async || {
            let hosts = self.client.host().list_hosts(ListHostsRequest {}).await.ok()?.into_inner().hosts;
            let has_failed = |host: &HostInfo| host.detail != "it has not answered yet";
            hosts.into_iter().find(|host| host.name == name && host.unreachable != is_reachable && has_failed(host))
        };
        eventually(&format!("{name} to be reachable: {is_reachable}"), probe).await
    }

    pub async fn place(&self, request: GetOrCreateRequest) -> Result<Binding, Status> {
        self.get_or_create(request).outcome().await.map(|found| found.binding.unwrap())
    }

    pub async fn listed(&self, workspace: &str) -> Vec<Binding> {
        let request = ListByWorkspaceRequest { workspace_id: workspace.into(), ..Default::default() };
        ok(self.agents().list_by_workspace(request)).await.bindings
    }

    /// Runs a command that must succeed, and gives what it printed.
    pub async fn prints(&self, line: &str) -> String {
        let ran = self.run(&Vec::from_iter(line.split(' '))).await;
        assert_eq!(ran.code, Some(0), "{line}: {ran:?}");
        ran.stdout
    }
}

pub fn on(host: &str, workspace: &str) -> GetOrCreateRequest {
    GetOrCreateRequest { host: host.into(), ..crate::tcp::echo(workspace) }
}

pub fn prompt(binding: &Binding, text: &str) -> PromptRequest {
    let terminal_id = binding.terminal_id.clone();
    PromptRequest { terminal_id, text: text.into(), request_id: text.into(), wait: true, ..Default::default() }
}

#[track_caller]
pub fn out_of_reach<T: std::fmt::Debug>(outcome: Result<T, Status>) -> String {
    refused(outcome, Code::Unavailable, "HOST_UNREACHABLE")
}

/// What a gateway's mirror must come to: each host's own bindings, with its name.
pub async fn truth(hosts: &[Host]) -> Vec<Binding> {
    let mut all = Vec::new();
    for (name, host) in NAMES.iter().zip(hosts) {
        let mut watch = Client::unix(host.socket()).watch_all_workspaces();
        let mirror = within("a host's bindings", watch.until(|_| true)).await.unwrap();
        all.extend(mirror.bindings().map(|binding| Binding { host: (*name).into(), ..binding.clone() }));
    }
    sorted(&all)
}

pub fn sorted<'a>(bindings: impl IntoIterator<Item = &'a Binding>) -> Vec<Binding> {
    let mut all = Vec::from_iter(bindings.into_iter().cloned());
    all.sort_by_key(|binding| (binding.host.clone(), binding.terminal_id.clone()));
    all
}
