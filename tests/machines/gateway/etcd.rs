//! A real etcd, and the `join` that keeps a host in its pool.

use std::{
    fs::File,
    net::TcpListener,
    path::PathBuf,
    process::{Child, Command},
};

use crate::support::*;

/// A process that logs to a file, and is killed on drop.
pub struct Daemon {
    command: Command,
    child: Option<Child>,
}

impl Daemon {
    pub fn start(mut command: Command, log: PathBuf) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        command.stdout(log.try_clone().unwrap()).stderr(log);
        let mut daemon = Self { command, child: None };
        daemon.start_again();
        daemon
    }

    pub fn start_again(&mut self) {
        self.child = Some(self.command.spawn().unwrap());
    }

    pub fn pid(&self) -> i32 {
        self.child.as_ref().unwrap().id() as i32
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Etcd {
    pub url: String,
    pub daemon: Daemon,
    _sandbox: Sandbox,
}

impl Etcd {
    /// On an address of its own in 127/8, so that no outgoing connection takes its ports while it is down.
    pub fn on_loopback() -> Self {
        Self::on_loopback_with("http", &[])
    }

    pub fn on_loopback_with(scheme: &str, arguments: &[String]) -> Self {
        let listeners = [(); 2].map(|()| TcpListener::bind((LOOPBACK, 0)).unwrap());
        let [client, peer] = listeners.map(|listener| listener.local_addr().unwrap());
        Self::start(format!("{scheme}://{client}"), &format!("http://{peer}"), arguments, |sandbox, program| {
            sandbox.command(program)
        })
    }

    pub fn start(url: String, peer: &str, arguments: &[String], command: impl Fn(&Sandbox, &str) -> Command) -> Self {
        let is_built_in = cfg!(feature = "etcd");
        assert!(is_built_in, "pass `--features etcd` to cargo");
        let tools =
            std::env::var("AGENTHOST_TEST_TOOLS").expect("the tests need etcd: run `eval \"$(.ci/tools etcd)\"`");
        let sandbox = Sandbox::new();
        let mut etcd = command(&sandbox, &format!("{tools}/etcd/bin/etcd"));
        etcd.args(["--data-dir", "data", "--listen-client-urls", &url, "--advertise-client-urls", &url]);
        etcd.args(["--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer]);
        etcd.arg(format!("--initial-cluster=default={peer}"))
            .args(["--heartbeat-interval=20", "--election-timeout=200"]);
        etcd.args(arguments);
        Self { url, daemon: Daemon::start(etcd, sandbox.path("etcd.log")), _sandbox: sandbox }
    }

    /// `command` runs `agenthost` beside `host`.
    pub fn join(&self, mut command: Command, host: &Host, name: &str, url: &str) -> Daemon {
        command.args(["join", name, "--etcd", &self.url, "--advertise", url, "--lease", "4s"]);
        Daemon::start(command, host.path("join.log"))
    }
}

pub const LOOPBACK: &str = "127.0.0.2";
