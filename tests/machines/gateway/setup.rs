//! Starting, configuring and stopping a gateway.

use std::fs;

use super::rig::*;
use crate::{sshd::Machines, support::*, tcp::*};

#[tokio::test]
async fn a_host_lists_itself_and_keeps_its_id_across_a_crash() {
    let mut host = Host::start().await;
    let before = host.hosts().await;
    host.crash().await;
    host.start_again().await;
    let status = ok(host.client.host().get_status(GetStatusRequest {})).await;
    assert_eq!((before.len(), status.host_id.len(), &status.host_id), (1, 32, &before[0].host_id));
    assert_eq!(host.place(on(&before[0].name, "w")).await.unwrap().host, "");
}

#[tokio::test]
async fn a_faulty_start_names_its_cause() {
    let fails = async |config: &str, arguments: &[&str], told: &str| {
        let ran = Sandbox::new().config(config).run(&[&["gateway"], arguments].concat()).await;
        assert_eq!(ran.code, Some(1), "{ran:?}");
        assert_contains(&ran.stderr, told);
    };
    fails("", &[], "names no host").await;
    fails("[hosts.a]\nurl = 'a'", &[], "in [hosts.a]").await;
    fails("[host.a]\nurl = 'unix:///a'\n[hosts.b]\nurl = 'unix:///b'", &[], "unknown field `host`").await;
    fails("", &["--etcd", "nowhere"], if cfg!(feature = "etcd") { "http://HOST:PORT" } else { "--features etcd" })
        .await;

    let host = Host::with_config(&host_table("a", "unix:///a")).await;
    assert_contains(&host.run(&["gateway"]).await.stderr, "it is a host's");
}

#[tokio::test]
async fn each_host_that_cannot_be_used_says_why() {
    let (host, sandbox) = (start(Sandbox::new()).await, Sandbox::new());
    let (socket, tcp) = (format!("unix://{}", host.socket().display()), format!("http://{}", host.address().await));
    let mut cable = Cable::to(&host);
    cable.cut();
    let token = sandbox.write("token", "wrong");
    let tables = [
        host_table("a", &socket),
        host_table("absent", &format!("unix://{}", sandbox.path("none.sock").display())),
        host_table("itself", &format!("unix://{}", sandbox.socket().display())),
        host_table("refusing", &tcp) + "token_file = 'token'\n",
        host_table("twin", &cable.url()),
    ];
    // As an editor on Windows would save it.
    sandbox.write("config.toml", format!("\u{feff}{PATIENT}{}", tables.concat()).replace('\n', "\r\n"));
    let gateway = start_gateway(sandbox, &[]).await;
    gateway.until_reachable("a", true).await;
    cable.mend();
    let until_told = async |name: &str, told: &str| {
        until(told, async || gateway.until_reachable(name, false).await.detail.contains(told)).await;
    };
    for (name, told) in
        [("absent", "No such file"), ("itself", "is a gateway"), ("refusing", "token"), ("twin", "same `host_id` as a")]
    {
        until_told(name, told).await;
    }
    fs::write(token, host.token("gateway", "--scope admin").await).unwrap();
    until_told("refusing", "same `host_id` as a").await;
}

#[tokio::test]
async fn the_commands_work_on_its_socket_and_neither_restart_nor_stop_ends_an_agent() {
    let [a, b] = start_hosts(["", ""]).await;
    let table = |name, host: &Host| host_table(name, &format!("unix://{}", host.socket().display()));
    let mut gateway =
        start_gateway(Sandbox::new().env("SECRET", "mine").config(&format!("{PATIENT}{}", table("a", &a))), &[]).await;
    assert_eq!(gateway.prints("ask echo hello -w w").await, "hello\n");
    assert_contains(&gateway.prints("run echo again -w w").await, "again");
    let process = gateway.prints("bg -w w -- env").await;
    let variables = gateway.prints(&format!("bg logs --follow {}", process.trim())).await;
    assert!(variables.contains("HOME=") && !variables.contains("SECRET"), "{variables}");

    gateway.write("config.toml", "[hosts.b]");
    assert_contains(&gateway.run(&["restart"]).await.stderr, "goes on as it was");
    gateway.write("config.toml", format!("{PATIENT}{}{}", table("a", &a), table("b", &b)));
    gateway.prints("restart").await;
    assert_eq!(gateway.prints("ask echo there -w x --on b").await, "there\n");
    assert_contains(&gateway.prints("list --all").await, "HOST");

    gateway.prints("stop").await;
    assert!(gateway.exited().await.success());
    assert_contains(&gateway.run(&["ask", "echo", "hi"]).await.stderr, "a gateway's socket");
    assert_eq!((a.listed("w").await.len(), b.listed("x").await.len()), (1, 1));
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_host_is_reached_by_ssh_and_again_after_the_link_drops() {
    let machines = Machines::new();
    let sandbox = Sandbox::new().config(&format!("{PATIENT}{}", host_table("box", crate::sshd::URL)));
    std::os::unix::fs::symlink(machines.ssh(), sandbox.path("bin/ssh")).unwrap();
    let gateway = start_gateway(sandbox, &[]).await;
    let first = gateway.client.ask(echo("w"), "hello").await.unwrap();
    assert_eq!((&*first.host, &*first.reply), ("box", "hello"));
    machines.cut();
    assert_eq!(gateway.client.ask(echo("w"), "again").await.unwrap().terminal_id, first.terminal_id);

    machines.far.write("authorized_keys", "");
    machines.cut();
    until("it names the login", async || {
        gateway.until_reachable("box", false).await.detail.contains("Permission denied")
    })
    .await;
}
