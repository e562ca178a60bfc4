//! Restart, and the signals that hand over.

use std::fs;

use super::*;

#[tokio::test]
async fn a_restart_takes_a_new_config_and_ends_nothing() {
    let mut host = Host::with_config(PATIENT).await;
    let (mut fake, _) = host.launch_fake().await;
    let turn = prompt(&host, &fake.terminal, "work").await;
    take(&mut fake, "work").await;
    let (job, script) = start_fake_job(&host, "").await;
    let (before, config) = (host.list().await, fs::read_to_string(host.path("config.toml")).unwrap());
    host.write("config.toml", config + "[limits]\nlaunches = 17\n");

    restart(&mut host, "").await;
    let status = status(&host).await;
    assert_eq!((status.pid, status.limits["launches"], host.list().await), (host.pid(), 17, before));
    reply(&mut fake, "done").await;
    assert_eq!(outcome(&host, &turn).await, completed("done"));
    script.exit(6).await;
    assert_eq!(job_result(&host, &job).await.0, 6);
    assert_contains(&host.run(&["serve", "--socket", "../run/other.sock"]).await.stderr, "Another host already uses");
}

#[tokio::test]
async fn the_command_restarts_into_its_own_binary() {
    let host = Host::with_config(PATIENT).await;
    let (mut old, _) = host.launch_fake().await;
    let upgraded = host.path("bin/upgraded");
    // Not by this process, whose other threads could fork with the file open for writing and so keep it from running.
    assert!(host.command("cp").arg(BIN).arg(&upgraded).status().unwrap().success());
    let mut command = host.command(upgraded.to_str().unwrap());
    command.arg("restart");
    let ran = Ran::of(command).await;
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert_contains(&ran.stderr, "Agents: 1.");

    status(&host).await;
    let (new, _) = host.launch(keyed(&host, "new")).await;
    let inode = |path: &std::path::Path| std::os::unix::fs::MetadataExt::ino(&path.metadata().unwrap());
    assert_eq!(inode(new.env["AGENTHOST_BIN"].as_ref()), inode(&upgraded));
    assert_takes_prompts(&host, &mut old).await;
}

#[tokio::test]
async fn a_broken_config_or_binary_is_refused_before_anything_stops() {
    let host = Host::start().await;
    let mut watch = host.watch().await;
    for (binary, cause) in [("/no/such/program", "cannot be run"), (&program("true"), "is not agenthost")] {
        assert_contains(&refused(try_restart(&host, binary).await, Code::FailedPrecondition, "RESTART_REFUSED"), cause);
    }
    assert_eq!(try_restart(&host, "agenthost").await.unwrap_err().code(), Code::InvalidArgument);
    host.write("config.toml", "[limits]\nno_such_key = 1\n");
    let ran = host.run(&["restart"]).await;
    assert_eq!(ran.code, Some(1));
    assert_contains(&ran.stderr, "goes on as it was");
    assert_contains(&ran.stderr, "no_such_key");

    let (fake, _) = host.launch_fake().await;
    watch.until_state(&fake.terminal, AgentState::Idle).await;
}

#[tokio::test]
async fn an_agent_that_the_new_config_lacks_is_not_ended() {
    let mut host = Host::start().await;
    let (mut fake, _) = host.launch_fake().await;
    host.write("config.toml", "");
    restart(&mut host, "").await;
    fake.print("still here").await;
    host.until_screen(&fake.terminal, "still here").await;
    assert_eq!(host.list().await.len(), 1);
}

#[tokio::test]
async fn sigterm_keeps_agents_only_when_told_to() {
    let mut host = Sandbox::new().config(PATIENT).serve_with(&["--keep-on-sigterm"]).start().await;
    let (mut fake, _) = host.launch_fake().await;
    signal(host.pid(), Signal::TERM);
    assert!(host.exited().await.success());
    host.start_again().await;
    assert_takes_prompts(&host, &mut fake).await;
    signal(host.pid(), Signal::INT);
    host.exited().await;
    assert!(!is_alive(fake.pid));
}

#[tokio::test]
async fn a_host_under_nohup_still_ignores_a_hang_up_after_a_restart() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("nohup");
    command.args([BIN, "serve"]);
    let mut host = sandbox.start_as(command).await;
    restart(&mut host, "").await;
    signal(host.pid(), Signal::HUP);
    host.launch_fake().await;
}

#[tokio::test]
async fn a_restart_is_refused_when_the_next_host_could_not_reach_the_keeper() {
    let host = Host::with_config(PATIENT).await;
    let (mut fake, _) = host.launch_fake().await;
    // No socket can take a folder's place.
    freeze(host.pid()).await;
    fs::remove_file(host.path("state/keeper.sock")).unwrap();
    fs::create_dir(host.path("state/keeper.sock")).unwrap();
    signal(host.pid(), Signal::CONT);
    assert_contains(try_restart(&host, "").await.unwrap_err().message(), "keeper.sock cannot be made");
    assert_takes_prompts(&host, &mut fake).await;
}

#[tokio::test]
async fn a_live_keeper_outranks_a_boot_id_that_differs() {
    let mut host = Host::with_config(PATIENT).await;
    let (mut fake, _) = host.launch_fake().await;
    hand_over(&mut host).await;
    edit_checkpoint(&host, "UPDATE records SET value = json_set(value, '$.boot', '/0') WHERE kind = 'host'");
    host.start_again().await;
    assert_takes_prompts(&host, &mut fake).await;
}

#[tokio::test]
async fn a_stop_with_no_host_closes_the_ui_sessions_of_then_and_no_later_one() {
    let mut host = Host::start().await;
    let earlier = open_ui_session(&host.client, "").await;
    host.crash().await;
    host.run(&["stop"]).await;
    host.start_again().await;
    let later = open_ui_session(&host.client, "").await;
    crash_and_start(&mut host).await;
    listen(&host, &later, "").await;
    let request = WatchUiSessionRequest { ui_session_id: earlier, ..Default::default() };
    assert_eq!(ui_sessions(&host.client).watch_ui_session(request).await.unwrap_err().code(), Code::NotFound);
}
