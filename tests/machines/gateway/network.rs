//! Machines as network namespaces on one bridge. Nothing leads out of them, and they go with the test.

use std::{fs, process::Command};

use super::etcd::Daemon;
use crate::support::*;

/// A namespace lives as long as the process that holds it.
struct Namespace(Daemon);

impl Namespace {
    async fn new(sandbox: &Sandbox) -> Self {
        let mut holder = sandbox.command(&program("unshare"));
        holder.args(["--net", "sleep", "7200"]);
        let holder = Daemon::start(holder, sandbox.path("network.log"));
        let of =
            |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).expect("network namespaces need root");
        until("a namespace", async || of(&holder.pid().to_string()) != of("self")).await;
        Self(holder)
    }

    fn command(&self, sandbox: &Sandbox, name: &str) -> Command {
        let mut command = sandbox.command(&program("nsenter"));
        command.arg(format!("--net=/proc/{}/ns/net", self.0.pid())).arg(name);
        command
    }
}

pub struct Network {
    switch: Namespace,
    nodes: Vec<Namespace>,
    sandbox: Sandbox,
}

/// From the block that is set aside for documentation.
pub fn address(node: usize) -> String {
    format!("192.0.2.{}", node + 1)
}

impl Network {
    pub async fn new(count: usize) -> Self {
        let sandbox = Sandbox::new();
        let mut network = Self { switch: Namespace::new(&sandbox).await, nodes: Vec::new(), sandbox };
        network.ip(&network.switch, "link add bridge0 up type bridge");
        for index in 0..count {
            let node = Namespace::new(&network.sandbox).await;
            let cable =
                format!("link add port{index} up master bridge0 type veth peer name eth0 netns {}", node.0.pid());
            network.ip(&network.switch, &cable);
            for line in [&format!("address add {}/24 dev eth0", address(index)), "link set eth0 up", "link set lo up"] {
                network.ip(&node, line);
            }
            network.nodes.push(node);
        }
        network
    }

    fn ip(&self, namespace: &Namespace, line: &str) {
        let output = namespace.command(&self.sandbox, &program("ip")).args(line.split(' ')).output().unwrap();
        assert!(output.status.success(), "ip {line}: {output:?}");
    }

    /// A program on a node, with the sandbox's environment.
    pub fn command(&self, node: usize, sandbox: &Sandbox, name: &str) -> Command {
        self.nodes[node].command(sandbox, name)
    }

    /// Packets to and from the node vanish, and neither side is told.
    pub fn set_isolated(&self, node: usize, is_isolated: bool) {
        self.ip(
            &self.switch,
            &format!("link set port{node} {}", if is_isolated { "nomaster" } else { "master bridge0" }),
        );
    }

    /// `to` still gets what `from` sends, but its answers vanish.
    pub fn set_deaf(&self, from: usize, to: usize, is_deaf: bool) {
        self.ip(&self.nodes[to], &format!("route {} blackhole {}", if is_deaf { "add" } else { "del" }, address(from)));
    }
}
