//! A keeper or a file system that does not answer, and a folder that has gone.

use std::fs;

use crate::support::*;

#[tokio::test]
async fn a_stopped_keeper_fails_calls_degrades_health_and_later_starts_nothing_that_was_refused() {
    let host = Host::start().await;
    let (mut fake, _) = host.launch_fake().await;
    let doomed = host.open_terminal("cat").await;
    let keeper = children_of(host.pid())[0];
    freeze(keeper).await;

    let marks = |mark: &str| format!("touch {mark}; sleep 600");
    let launch =
        GetOrCreateRequest { initial_command: marks("launch"), timeout: millis(1000), ..host.request("other") };
    let message = refused(host.get_or_create(launch).outcome().await, Code::DeadlineExceeded, "KEEPER_STUCK");
    assert_contains(&message, &format!("kill -CONT {keeper}"));
    host.until_degraded("The keeper does not answer").await;
    assert_contains(&host.run(&["doctor"]).await.stdout, "The keeper does not answer");
    let job = StartProcessRequest { command: marks("job"), cwd: host.workspace(), ..Default::default() };
    refused(within("a call", host.client.processes().start_process(job)).await, Code::DeadlineExceeded, "KEEPER_STUCK");
    let restart = within("a call", host.client.host().restart(RestartRequest::default())).await;
    assert_contains(&refused(restart, Code::FailedPrecondition, "RESTART_REFUSED"), "The keeper does not answer");
    host.dispose(&doomed.terminal_id).await;
    assert!(!is_alive(doomed.pid));
    host.begin_turn(&mut fake).await.abandon();

    signal(keeper, Signal::CONT);
    host.until_degraded("").await;
    host.dispose(&host.open_terminal("cat").await.terminal_id).await;
    until("the keeper to hold the agent alone", async || children_of(keeper).len() == 1).await;
    assert_eq!(fs::read_dir(host.workspace()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_launch_that_hangs_in_a_file_system_fails_by_its_timeout_and_degrades_health() {
    let host = Host::with_config("[agents.hung]\ncommand = 'fake'\ninstall.merge = { 'pipe' = '{}' }").await;
    let (_, binding) = host.launch_fake().await;
    // Opening a FIFO blocks until it has a writer.
    let pipe = host.path("home/pipe");
    assert!(host.command("mkfifo").arg(&pipe).status().unwrap().success());
    let launch = host.get_or_create(GetOrCreateRequest { timeout: millis(1000), ..host.request("hung") });
    assert_contains(&refused(launch.outcome().await, Code::DeadlineExceeded, "FOLDER_STUCK"), "does not answer");
    host.until_degraded("HOME or a folder of PATH").await;
    assert_eq!(host.get_or_create(host.request("fake")).outcome().await.unwrap().binding, Some(binding));
    fs::write(&pipe, "").unwrap();
    host.until_degraded("").await;
}

#[tokio::test]
async fn an_agent_whose_folder_was_deleted_or_made_anew_is_not_handed_out() {
    let host = Host::start().await;
    let tree = host.path("tree");
    let request = || GetOrCreateRequest { workspace_id: tree.display().to_string(), ..host.request("fake") };
    fs::create_dir(&tree).unwrap();
    let (first, _) = host.launch(request()).await;
    fs::remove_dir(&tree).unwrap();
    refused(host.get_or_create(request()).outcome().await, Code::InvalidArgument, "BAD_CWD");
    fs::create_dir(&tree).unwrap();
    let (second, _) = host.launch(request()).await;
    fs::rename(&tree, host.path("trash")).unwrap();
    fs::create_dir(&tree).unwrap();
    let (third, _) = host.launch(request()).await;

    assert_eq!(host.get_or_create(request()).outcome().await.unwrap().binding.unwrap().terminal_id, third.terminal);
    assert_eq!(host.explain(&third.terminal).await.hints, [""; 0]);
    for lost in [first, second] {
        assert_contains(&host.explain(&lost.terminal).await.hints.concat(), "was deleted or made anew");
        assert!(is_alive(lost.pid));
    }
}

#[tokio::test]
async fn an_agent_behind_a_link_or_that_went_elsewhere_is_still_handed_out() {
    let host = Host::start().await;
    std::os::unix::fs::symlink(host.workspace(), host.path("link")).unwrap();
    let cwd = host.path("link").display().to_string();
    for (key, command) in [("linked", "fake"), ("left", "cd / && exec fake")] {
        let (reuse_key, initial_command) = (key.into(), command.into());
        let request = GetOrCreateRequest { reuse_key, initial_command, cwd: cwd.clone(), ..host.request("fake") };
        let (_, binding) = host.launch(request.clone()).await;
        assert_eq!(host.get_or_create(request).outcome().await.unwrap().binding, Some(binding));
    }
}
