//! Events that are repeated, late, cut short or dropped.

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio};

use super::{
    spool::{FOLDER, spool, spooled, write_private},
    *,
};

/// A host whose agent is in a turn.
async fn working() -> (Host, Fake, Turn) {
    let host = Host::with_config(PATIENT).await;
    let (mut fake, _) = host.launch_fake().await;
    let turn = prompt(&host, &fake.terminal, "work").await;
    take(&mut fake, "work").await;
    (host, fake, turn)
}

/// The hook of an external terminal, whose agent is this test.
fn outside_hook(host: &Host, terminal: &str) -> std::process::Command {
    let mut hook = host.command(BIN);
    hook.args(["hook", "--agent", "fake", "--pid", &std::process::id().to_string()]);
    hook.env("AGENTHOST_TERMINAL_ID", terminal).env("AGENTHOST_WORKSPACE_ID", host.workspace());
    hook
}

async fn assert_lost(host: &Host, why: &str, count: u32) {
    let line = format!("agenthost_lost_events_total{{why=\"{why}\"}} {count}\n");
    until(&line, async || ok(host.client.host().get_metrics(GetMetricsRequest {})).await.text.contains(&line)).await;
}

#[tokio::test]
async fn a_repeat_is_known_by_its_id_also_to_the_next_host() {
    let mut host = Host::start().await;
    let start = ReportEventRequest { event_id: "one".into(), ..host.event("pane", "Start") };
    assert!(host.report(start.clone()).await.applied);
    assert!(host.report(host.event("pane", "Stop")).await.applied);
    restart(&mut host, "").await;
    assert_contains(&host.report(start).await.ignored_because, "repeat");
    host.until_explained("pane", "repeat").await;
    assert_eq!(host.state("pane").await, Some(AgentState::Idle));
}

#[tokio::test]
async fn a_time_from_another_clock_does_not_make_later_events_late() {
    let host = Host::start().await;
    host.report(ReportEventRequest { monotonic_nanos: u64::MAX, ..host.event("pane", "Start") }).await;
    assert!(host.report(ReportEventRequest { monotonic_nanos: 1, ..host.event("pane", "Stop") }).await.applied);
}

#[tokio::test]
async fn spooled_events_keep_their_order_when_the_wall_clock_runs_backwards() {
    let (mut host, mut fake, turn) = working().await;
    host.crash().await;
    reply(&mut fake, "first").await;
    fake.hook("UserPromptSubmit").await;
    reply(&mut fake, "second").await;
    for (file, seconds) in spooled(&host).iter().zip([3, 2, 1]) {
        let contents = fs::read(file).unwrap();
        let (header, request) = contents.split_at(contents.iter().position(|byte| *byte == b'\n').unwrap());
        let mut header: serde_json::Value = serde_json::from_slice(header).unwrap();
        header["at"]["secs_since_epoch"] = seconds.into();
        let name = format!("{seconds:020}{}", &file.file_name().unwrap().to_str().unwrap()[20..]);
        write_private(&file.with_file_name(name), &[header.to_string().as_bytes(), request].concat());
        fs::remove_file(file).unwrap();
    }
    host.start_again().await;
    assert_eq!(outcome(&host, &turn).await, completed("first"));
    assert_eq!(host.list().await[0].turns_finished, 2);
}

#[tokio::test]
async fn a_running_host_takes_a_spooled_event_though_nobody_calls() {
    let (host, mut fake, turn) = working().await;
    // Like a hook in a sandbox that forbids sockets, it finds the spool and no host.
    let socket = host.path("run/other.sock");
    agenthost_sys::files::create_private_folder(&host.path("run/other.sock.spool")).unwrap();
    let stop = fake.payload("Stop", json!({"last_assistant_message": "done"}));
    fake.raw_hook(&["--socket", socket.to_str().unwrap()], &stop, &[]).await;
    let file = files::under(&host.path("run/other.sock.spool")).remove(0);
    fs::rename(&file, host.path(FOLDER).join(file.file_name().unwrap())).unwrap();
    assert_eq!(outcome(&host, &turn).await, completed("done"));
}

#[tokio::test]
async fn a_hook_that_is_stopped_past_its_deadline_and_told_to_end_still_reports() {
    use std::io::Write;
    let host = Host::start().await;
    let mut hook = outside_hook(&host, "pane").stdin(Stdio::piped()).spawn().unwrap();
    let (pid, mut stdin) = (hook.id() as i32, hook.stdin.take().unwrap());
    // More than a pipe holds, so the hook has begun to read when this returns.
    write!(stdin, "{{\"padding\": \"{}\"", "x".repeat(200_000)).unwrap();
    freeze(pid).await;
    signal(pid, Signal::TERM);
    // A second hook waits out the same deadline, on a pipe that stays silent.
    let mut clock = outside_hook(&host, "clock").stdin(Stdio::piped()).spawn().unwrap();
    until("the deadline to pass", async || clock.try_wait().unwrap().is_some()).await;
    signal(pid, Signal::CONT);
    write!(stdin, ", \"more\": \"{}\", \"hook_event_name\": \"Start\"}}", "x".repeat(200_000)).unwrap();
    assert!(hook.wait().unwrap().success());
    until("the event to count", async || host.state("pane").await == Some(AgentState::Working)).await;
}

#[tokio::test]
async fn a_hook_spools_after_a_passing_refusal_and_not_after_a_lasting_one() {
    let host = Host::with_config("[limits]\nterminals = 1").await;
    host.register("pane", 0).await;
    // The host does not see this spool, so what the hook leaves there stays.
    let (socket, spool) = (host.path("run/link.sock"), host.path("run/link.sock.spool"));
    std::os::unix::fs::symlink(host.socket(), &socket).unwrap();
    agenthost_sys::files::create_private_folder(&spool).unwrap();
    let is_spooled = |terminal, workspace: &str| {
        let (mut hook, before) = (outside_hook(&host, terminal), files::under(&spool).len());
        hook.args(["--event", "Start"]).env("AGENTHOST_SOCKET", &socket).env("AGENTHOST_WORKSPACE_ID", workspace);
        hook.status().unwrap().success() && files::under(&spool).len() > before
    };
    assert!(is_spooled("one too many", &host.workspace()));
    // A hook also spools when a loaded host answers late.
    until("an answer in time", async || !is_spooled("pane", &host.workspace())).await;
    until("a refusal in time", async || !is_spooled("pane", "another workspace")).await;
    host.until_explained("pane", "is already in workspace").await;
    until("the log to tell", async || host.log().contains("too many terminals")).await;
}

#[tokio::test]
async fn a_reply_that_the_hook_cuts_says_so() {
    let (host, mut fake, turn) = working().await;
    let payload = host.write("stop.json", fake.payload("Stop", json!({"last_assistant_message": "r".repeat(5 << 20)})));
    fake.run(&format!("\"$AGENTHOST_BIN\" hook --agent fake < {}", payload.display())).await;
    let request = WaitForTurnRequest { turn_id: turn.turn_id, timeout: None };
    assert_contains(&ok(host.agents().wait_for_turn(request)).await.turn.unwrap().detail, "The hook cut the reply");
}

#[tokio::test]
async fn events_that_are_evicted_damaged_or_empty_get_a_line_in_explain() {
    let (mut host, mut fake, _) = working().await;
    host.crash().await;
    spool(&host, &mut fake, "Alive", json!({})).await;
    // A file's name says how large it is.
    let evicted = spooled(&host).remove(0);
    fs::rename(&evicted, evicted.with_extension((256 << 20).to_string())).unwrap();
    spool(&host, &mut fake, "Alive", json!({})).await;
    let damaged = spooled(&host).remove(0);
    write_private(&damaged, &fs::read(&damaged).unwrap()[1..]);
    fake.raw_hook(&[], "no JSON", &[]).await;
    host.start_again().await;
    for why in ["the spool was full", "damaged", "not JSON"] {
        host.until_explained(&fake.terminal, why).await;
    }
    assert_lost(&host, "evicted", 1).await;
    assert_lost(&host, "unreadable", 1).await;
}

#[tokio::test]
async fn a_spool_that_others_can_write_is_neither_read_nor_written() {
    let mut host = Host::start().await;
    let report = |host: &Host| outside_hook(host, "pane").args(["--event", "Start"]).status().unwrap();
    for is_folder in [true, false] {
        host.crash().await;
        report(&host);
        let loose = if is_folder { host.path(FOLDER) } else { spooled(&host).remove(0) };
        fs::set_permissions(loose, fs::Permissions::from_mode(0o777)).unwrap();
        if is_folder {
            report(&host);
        }
        assert_eq!(spooled(&host).len(), 1);
        host.start_again().await;
        assert_eq!(host.list().await, []);
        assert_lost(&host, if is_folder { "untrusted" } else { "unreadable" }, 1).await;
    }
}

#[tokio::test]
async fn an_agent_is_still_heard_when_the_folder_of_the_hosts_binary_is_gone() {
    let sandbox = Sandbox::new().config(PATIENT);
    let old = sandbox.path("v1/agenthost");
    fs::create_dir(sandbox.path("v1")).unwrap();
    assert!(sandbox.command("cp").arg(BIN).arg(&old).status().unwrap().success());
    let mut serve = sandbox.command(old.to_str().unwrap());
    serve.arg("serve");
    let mut host = sandbox.start_as(serve).await;
    let (mut fake, _) = host.launch_fake().await;
    fs::remove_dir_all(host.path("v1")).unwrap();
    assert_takes_prompts(&host, &mut fake).await;
    fs::remove_file(&fake.env["AGENTHOST_BIN"]).unwrap();
    until("the path to be put back", async || fs::exists(&fake.env["AGENTHOST_BIN"]).unwrap()).await;
    assert_takes_prompts(&host, &mut fake).await;
    restart(&mut host, BIN).await;
    assert_takes_prompts(&host, &mut fake).await;
}

#[tokio::test]
async fn a_launch_outlasts_a_pause_of_the_host() {
    let host = Host::start().await;
    let launch = host.get_or_create(GetOrCreateRequest { timeout: millis(3000), ..host.request("fake") });
    let mut fake = host.next_fake().await;
    freeze(host.pid()).await;
    // Each waits 400 ms for the host, so together they pass the timeout.
    for event in ["SessionStart"].into_iter().chain(["Alive"; 7]) {
        spool(&host, &mut fake, event, json!({})).await;
    }
    signal(host.pid(), Signal::CONT);
    assert_eq!(launch.outcome().await.unwrap().binding.unwrap().pid, fake.pid);
}
