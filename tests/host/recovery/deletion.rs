//! The host's files are deleted or replaced while it runs.

use std::fs;
use std::path::Path;

use super::files::under;
use super::*;

fn remove(path: &Path) {
    if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
}

/// Until the returned function is called.
async fn pause(host: &Host) -> impl FnOnce() + use<> {
    let pid = host.pid();
    freeze(pid).await;
    move || signal(pid, Signal::CONT)
}

async fn until_back(host: &Host, names: &[&str]) {
    until(&format!("{names:?} to be back"), async || names.iter().all(|name| host.path(name).exists())).await;
}

#[tokio::test]
async fn each_file_is_put_back_and_the_agent_is_heard_by_this_host_and_the_next() {
    let mut host = Host::with_config(PATIENT).await;
    let (mut fake, _) = host.launch_fake().await;
    let (job, script) = start_fake_job(&host, "").await;
    let beside_socket = ["run/host.sock", "run/host.sock.lock", "run/host.sock.start", "run/host.sock.spool"];
    let in_state = ["state/host.lock", "state/keeper.sock", "state/shims", "state/hooks", "state/shell/init.bash"];
    for name in [&beside_socket[..], &in_state, &["state/last-host.json", "run"]].concat() {
        let resume = pause(&host).await;
        remove(&host.path(name));
        resume();
        until_back(&host, &[&beside_socket[..], &in_state, &[name]].concat()).await;
    }
    let shim = under(&host.path("state/shims")).pop().unwrap();
    let right = fs::read(&shim).unwrap();
    fs::write(&shim, "exit 1").unwrap();
    until("the shim to be right", async || fs::read(&shim).unwrap() == right).await;
    host.until_degraded("").await;
    assert_takes_prompts(&host, &mut fake).await;

    crash_and_start(&mut host).await;
    assert_takes_prompts(&host, &mut fake).await;
    script.exit(5).await;
    assert_eq!(job_result(&host, &job).await.0, 5, "the keeper is still the same");
}

#[tokio::test]
async fn the_whole_state_folder_comes_back_after_it_was_deleted_or_moved() {
    let mut host = Sandbox::new().config(PATIENT).serve_with(&["--listen", "127.0.0.1:0"]).start().await;
    let (mut fake, _) = host.launch_fake().await;
    let token = fs::read(host.path("state/token")).unwrap();
    let ways: [fn(&Path); 2] = [remove, |state| fs::rename(state, state.with_extension("old")).unwrap()];
    for take_away in ways {
        let resume = pause(&host).await;
        take_away(&host.path("state"));
        resume();
        until_back(&host, &["state/host.lock", "state/token", "state/shims", "state/keeper.sock", CHECKPOINT]).await;
        host.until_degraded("").await;
        assert_eq!(fs::read(host.path("state/token")).unwrap(), token);
    }
    save(&host).await;
    crash_and_start(&mut host).await;
    assert_takes_prompts(&host, &mut fake).await;
}

#[tokio::test]
async fn before_the_repair_no_second_host_starts_and_stop_still_ends_the_first() {
    let mut host = Host::start().await;
    let (fake, _) = host.launch_fake().await;
    // The claims outlast a restart.
    restart(&mut host, "").await;
    restart(&mut host, "").await;
    let resume = pause(&host).await;
    ["state", "run"].iter().for_each(|name| remove(&host.path(name)));
    let second = host.run(&["serve", "--socket", "../run/other.sock"]).await;
    assert_contains(&second.stderr, "Another host already uses");
    // Its host has made this folder before it asks for its claim.
    remove(&host.path("run"));
    let resume_later = async {
        until_back(&host, &["run"]).await;
        resume();
    };
    let (ran, ()) = tokio::join!(host.run(&["--json", "get-or-create", "fake"]), resume_later);
    assert_contains(&ran.stdout, &fake.terminal);

    remove(&host.socket());
    assert_eq!(host.run(&["stop"]).await.code, Some(0));
    assert!(!is_alive(fake.pid));
}

#[tokio::test]
async fn a_hook_that_runs_before_the_repair_is_still_heard() {
    let host = Host::start().await;
    let (mut fake, _) = host.launch_fake().await;
    let resume = pause(&host).await;
    ["run/host.sock", "run/host.sock.spool"].iter().for_each(|name| remove(&host.path(name)));
    fake.hook("UserPromptSubmit").await;
    resume();
    until("the hook to count", async || host.state(&fake.terminal).await == Some(AgentState::Working)).await;
}

#[tokio::test]
async fn what_cannot_be_put_back_is_reported_until_it_can() {
    let host = Host::start().await;
    let resume = pause(&host).await;
    remove(&host.socket());
    host.write("run/host.sock", "precious");
    resume();
    host.until_degraded("host.sock cannot be put back").await;
    assert_eq!(fs::read_to_string(host.socket()).unwrap(), "precious");
    assert_contains(try_restart(&host, "").await.unwrap_err().message(), "is no socket");
    remove(&host.socket());
    host.until_degraded("").await;
    assert_eq!(host.run(&["status"]).await.code, Some(0));
}

#[tokio::test]
async fn a_changed_token_file_is_reported_and_a_restart_takes_it_only_if_it_is_sound() {
    let mut host = Sandbox::new().serve_with(&["--listen", "127.0.0.1:0"]).start().await;
    let old = fs::read_to_string(host.path("state/token")).unwrap();
    host.write("state/token", format!("{old}a second line\n"));
    host.until_degraded("still takes the old token").await;
    assert_contains(&refused(try_restart(&host, "").await, Code::FailedPrecondition, "RESTART_REFUSED"), "one line");
    remove(&host.path("state/token"));
    restart(&mut host, "").await;
    host.until_degraded("").await;
    assert_ne!(fs::read_to_string(host.path("state/token")).unwrap(), old);
}

#[tokio::test]
async fn a_restart_is_refused_when_the_log_could_not_be_opened() {
    let sandbox = Sandbox::new();
    let log = sandbox.write("logs/host.log", "");
    let host = sandbox.serve_with(&["--log-file", log.to_str().unwrap()]).start().await;
    remove(&host.path("logs"));
    assert_contains(try_restart(&host, "").await.unwrap_err().message(), "Cannot write the log");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn after_a_repair_the_host_rests_however_busy_the_folder_of_its_socket_is() {
    let host = Host::start().await;
    let resume = pause(&host).await;
    remove(&host.path("state"));
    resume();
    until_back(&host, &["state/shims"]).await;
    let wake_ups = || {
        let threads = fs::read_dir(format!("/proc/{}/task", host.pid())).unwrap().flatten();
        let statuses: String =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok()).collect();
        statuses.lines().filter(|line| line.contains("ctxt_switches")).collect::<String>()
    };
    let (mut last, mut quiet_looks) = (String::new(), 0);
    until("many looks in a row to find that no thread has run", async || {
        remove(&host.write("run/other", ""));
        let now = wake_ups();
        quiet_looks = if now == last { quiet_looks + 1 } else { 0 };
        last = now;
        quiet_looks > 50
    })
    .await;
}
