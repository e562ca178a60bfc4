//! `--host ssh://` and `Client::ssh`.

use std::fs;

use agenthost_client::{Client, SshError, SshFault, WatchEvent, retry};

use crate::{
    sshd::{Machines, URL, make_key},
    support::*,
};

impl Machines {
    pub async fn run(&self, arguments: &[&str]) -> Ran {
        self.near.run(&[&["--host", URL], arguments].concat()).await
    }

    pub async fn ok(&self, arguments: &[&str]) -> String {
        let ran = self.run(arguments).await;
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.stdout
    }

    /// Both the command line and a client that retries give up after one `ssh`.
    async fn fails_at_once(&self, fault: SshFault, saying: &str) {
        let (before, client) = (self.attempts(), self.client());
        let status = retry(|| async { client.host().get_status(GetStatusRequest {}).await }).await.unwrap_err();
        assert_eq!(SshError::of(&status).map(|error| error.fault), Some(fault), "{status:?}");
        assert!(status.was_never_sent());
        assert_contains(status.message(), saying);
        let ran = self.run(&["watch"]).await;
        assert_eq!(ran.code, Some(1));
        assert_contains(&ran.stderr, saying);
        assert_eq!(self.attempts(), before + 2);
    }
}

async fn host_pid(client: &Client) -> i32 {
    retry(|| async { client.host().get_status(GetStatusRequest {}).await }).await.unwrap().pid
}

#[tokio::test]
#[ignore = "needs sshd: run `.ci/run machines`"]
async fn commands_start_the_far_host_and_work_through_a_noisy_login_shell() {
    let machines = Machines::new();
    let noise = r"echo Welcome; echo 'x: Permission denied' >&2; printf 'agenthost-relay is\n\377 no line end'";
    machines.far.write("home/.profile", format!("{noise}; export AGENTHOST_HOST=ssh://box"));
    assert_eq!(machines.ok(&["ask", "echo", "hi", "-w", "demo"]).await, "hi\n");
    assert_eq!(machines.attempts(), 1);
    assert_contains(&machines.far.run(&["list", "--all"]).await.stdout, "demo");
    assert!(!machines.near.socket().exists());

    let process = machines.ok(&["bg", "-w", "demo", "--", "head", "-c", "300000", "/dev/zero"]).await;
    assert_eq!(machines.ok(&["bg", "logs", "-f", process.trim()]).await.len(), 300_000);
    machines.ok(&["restart"]).await;
    assert_eq!(machines.ok(&["ask", "echo", "again", "-w", "demo"]).await, "again\n");
    let with_all_parts = format!("ssh://{}@other:{}", user_name(), machines.port);
    assert_eq!(machines.near.run(&["--host", &with_all_parts, "stop"]).await.code, Some(0));
    until("nothing is left", async || machines.far.processes().is_empty()).await;
    assert_eq!(machines.near.processes(), []);
}

fn user_name() -> String {
    let output = std::process::Command::new("id").arg("-un").output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[tokio::test]
#[ignore = "needs sshd: run `.ci/run machines`"]
async fn a_watch_outlives_a_cut_link_and_a_crash_but_does_not_undo_a_stop() {
    let machines = Machines::new();
    let client = machines.client();
    let mut watch = client.watch_workspace("demo");
    within("the snapshot", watch.until(|mirror| mirror.is_empty())).await.unwrap();

    machines.cut();
    assert_eq!(machines.far.run(&["get-or-create", "echo", "-w", "demo"]).await.code, Some(0));
    within("what was missed", watch.until(|mirror| mirror.len() == 1)).await.unwrap();

    let first = host_pid(&client).await;
    signal(first, Signal::KILL);
    while !matches!(within("the outage", watch.next()).await.unwrap(), WatchEvent::Stale(_)) {}
    within("the next host", watch.until(|mirror| mirror.len() == 1)).await.unwrap();
    assert_ne!(host_pid(&client).await, first);

    drop(watch);
    machines.far.run(&["stop"]).await;
    let is_away = async || {
        let status = client.host().get_status(GetStatusRequest {}).await.err();
        status.is_some_and(|status| SshError::of(&status).is_some_and(|error| error.to_string().contains("stopped")))
    };
    until("the relay finds no host", is_away).await;
    assert_eq!(machines.far.run(&["status"]).await.code, Some(1));
}

#[tokio::test]
#[ignore = "needs sshd: run `.ci/run machines`"]
async fn no_ssh_or_relay_outlives_a_dropped_client_or_a_killed_command() {
    let machines = Machines::new();
    let relays = || machines.far.processes().iter().filter(|(_, command)| command.contains("relay")).count();
    let client = machines.client();
    host_pid(&client).await;
    assert_eq!((machines.connections().len(), relays()), (1, 1));
    drop(client);
    until("both have gone", async || machines.connections().is_empty() && relays() == 0).await;

    let mut watch = machines.near.command(BIN).args(["--host", URL, "watch"]).spawn().unwrap();
    until("the relay runs", async || relays() == 1).await;
    watch.kill().unwrap();
    watch.wait().unwrap();
    until("both have gone", async || machines.connections().is_empty() && relays() == 0).await;
}

#[tokio::test]
#[ignore = "needs sshd: run `.ci/run machines`"]
async fn a_pid_that_comes_through_a_relay_is_not_taken_for_a_local_one() {
    let machines = Machines::new();
    let pid = std::process::id() as i32;
    for (id, client, taken) in [("relayed", machines.client(), 0), ("local", Client::unix(machines.far.socket()), pid)]
    {
        let request = RegisterTerminalRequest { terminal_id: id.into(), workspace_id: id.into(), pid };
        let terminal = client.terminals().register_terminal(request).await.unwrap().into_inner().terminal.unwrap();
        assert_eq!(terminal.pid, taken);
        let event = ReportEventRequest {
            terminal_id: format!("{id}-agent"),
            workspace_id: id.into(),
            agent_id: "fake".into(),
            event: "SessionStart".into(),
            pid,
            ..Default::default()
        };
        client.agents().report_event(event).await.unwrap();
        let list = ListByWorkspaceRequest { workspace_id: id.into(), ..Default::default() };
        assert_eq!(client.agents().list_by_workspace(list).await.unwrap().into_inner().bindings[0].pid, taken);
    }
}

#[tokio::test]
#[ignore = "needs sshd: run `.ci/run machines`"]
async fn a_fault_that_a_retry_cannot_mend_is_named_at_once() {
    let machines = Machines::new();
    let Machines { near, far, .. } = &machines;

    far.write("config.toml", "not toml");
    machines.fails_at_once(SshFault::HostFailed, "config.toml").await;

    far.install("agenthost", "#!/bin/sh\necho agenthost-relay 2 9.0.0\n");
    machines.fails_at_once(SshFault::Newer, "version 9.0.0").await;
    far.install("agenthost", "#!/bin/sh\necho \"error: unrecognized subcommand '$1'\" >&2\nexit 2\n");
    machines.fails_at_once(SshFault::Older, "is older than this one").await;
    far.install("agenthost", "#!/bin/sh\nprintf 'broken \\033[2J' >&2\nexit 3\n");
    machines.fails_at_once(SshFault::NoRelay, "broken [2J").await;
    far.install("agenthost", "#!/bin/sh\nexec yes a line of noise that never ends\n");
    machines.fails_at_once(SshFault::NoRelay, "printed more than").await;
    fs::remove_file(far.path("bin/agenthost")).unwrap();
    fs::remove_file(far.path("home/.cargo/bin/agenthost")).unwrap();
    machines.fails_at_once(SshFault::NotInstalled, "cargo install").await;

    far.write("authorized_keys", "");
    machines.fails_at_once(SshFault::LoginFailed, "login to box failed").await;
    near.write("known_hosts", format!("box {}", make_key(near, "other_key")));
    machines.fails_at_once(SshFault::ChangedHostKey, "host key of box has changed").await;
    near.write("known_hosts", "");
    machines.fails_at_once(SshFault::UnknownHostKey, "not known yet").await;
    near.write("ssh_config", "NoSuchOption yes\n");
    machines.fails_at_once(SshFault::BadConfig, "refuses its config").await;
}

#[tokio::test]
async fn an_unknown_name_fails_at_once_and_a_machine_that_is_down_is_tried_again() {
    let near = Sandbox::new();
    // A stand-in, so that no name is looked up.
    let ssh = |words: &str| near.install("ssh", &format!("#!/bin/sh\necho 'ssh: {words}' >&2\nexit 255\n"));
    ssh("Could not resolve hostname box: Name or service not known");
    let ran = near.run(&["--host", URL, "watch"]).await;
    assert_eq!(ran.code, Some(1));
    assert_contains(&ran.stderr, "The host name box is unknown");

    let client = Client::ssh_with(ssh("connect to host box port 22: Connection refused"), URL).unwrap();
    let status = client.host().get_status(GetStatusRequest {}).await.unwrap_err();
    assert!(status.is_disconnect());
    assert_contains(status.message(), "Connection refused");

    let client = Client::ssh_with(near.path("absent"), URL).unwrap();
    let status = client.host().get_status(GetStatusRequest {}).await.unwrap_err();
    assert_eq!(SshError::of(&status).unwrap().fault, SshFault::NoSsh);
}

#[tokio::test]
async fn an_address_that_looks_like_an_option_never_reaches_ssh() {
    let near = Sandbox::new();
    near.install("ssh", "#!/bin/sh\ntouch ~/ran\n");
    for url in ["ssh://-V", "ssh://-V@box", "ssh://box:-V", "ssh://"] {
        assert_contains(&near.run(&["--host", url, "status"]).await.stderr, "is not an SSH address");
    }
    assert!(!near.path("home/ran").exists());
}

#[tokio::test]
async fn connect_takes_every_kind_of_address() {
    let host = Host::start().await;
    for prefix in ["unix:", "unix://"] {
        let client = Client::connect(&format!("{prefix}{}", host.socket().display()), None, None).unwrap();
        assert_eq!(host_pid(&client).await, host.pid());
    }
    for (url, saying) in [("http://127.0.0.1:1", "needs a token"), ("box", "ssh://HOST"), ("ssh://a b", "SSH address")]
    {
        assert_contains(&Client::connect(url, None, None).unwrap_err().to_string(), saying);
    }
}
