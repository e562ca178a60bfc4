//! The next host knows each agent again, and only those that are there.

use super::*;

#[tokio::test]
async fn after_a_crash_every_binding_is_as_it_was_with_no_new_hook() {
    let mut host = Host::with_config(PATIENT).await;
    let (mut idle, _) = host.launch(keyed(&host, "job")).await;
    let (mut asking, _) = host.launch_fake().await;
    asking.hook("UserPromptSubmit").await;
    asking.hook_with("PermissionRequest", json!({"message": "May I?"})).await;
    host.open_shell("bash").await.start_agent("fake").await.hook("UserPromptSubmit").await;
    host.report(host.event("theirs", "Start")).await;
    save(&host).await;
    let before = (host.list().await, host.open_terminals().await, host.find("fake").await);
    assert_eq!(before.0.len(), 4);

    for _ in 0..2 {
        crash_and_start(&mut host).await;
        assert_eq!((host.list().await, host.open_terminals().await, host.find("fake").await), before);
    }
    let again = host.get_or_create(keyed(&host, "job")).outcome().await.unwrap();
    assert_eq!((again.created, again.binding.unwrap().pid), (false, idle.pid));
    assert_takes_prompts(&host, &mut idle).await;
}

#[tokio::test]
async fn an_adopted_agent_is_removed_when_it_exits() {
    let mut host = Host::start().await;
    let fake = host.open_shell("bash").await.start_agent("fake").await;
    crash_and_start(&mut host).await;
    let mut watch = host.watch().await;
    kill(fake.pid).await;
    assert_eq!(watch.until_removed(&fake.terminal).await, RemovalReason::ProcessExited);
}

#[tokio::test]
async fn agents_that_died_with_no_host_are_resumable_by_the_first_call() {
    let mut host = Host::start().await;
    let (launched, _) = host.launch_fake().await;
    let typed = host.open_shell("bash").await.start_agent("fake").await;
    host.crash().await;
    kill(launched.pid).await;
    kill(typed.pid).await;
    host.start_again().await;
    assert_eq!(host.list().await, []);
    assert_eq!(resumable_ids(&host).await, [typed.session, launched.session]);
}

#[tokio::test]
async fn a_stranger_with_a_dead_agents_pid_is_neither_bound_nor_signalled() {
    let mut host = Host::start().await;
    let (mut stranger, _) =
        host.launch(GetOrCreateRequest { initial_command: "exec fake".into(), ..keyed(&host, "") }).await;
    let job = start_job(&host, job("exec env -u AGENTHOST_PROCESS_ID fake", "")).await;
    let other_stranger = host.next_fake().await;
    stranger.ignore_signals(&["SIGHUP"]).await;
    let keeper = keeper(&host);
    host.crash().await;
    kill(keeper).await;
    // Their pids are now those of strangers, who started later and carry neither the token nor the process's id.
    edit_checkpoint(
        &host,
        "UPDATE records SET value = json_replace(value, '$.root.started', 1, '$.agent.live.process.started', 1,
            '$.charter.launch.token', 'another') WHERE kind IN ('terminal', 'process')",
    );

    host.start_again().await;
    assert_eq!((host.list().await, resumable_ids(&host).await), (vec![], vec![stranger.session.clone()]));
    assert_eq!(job_result(&host, &job).await.0, -1);
    until("the terminal to be disposed", async || host.counts().await.terminals == 0).await;
    ok(host.client.host().stop(StopRequest {})).await;
    for pid in [stranger.pid, other_stranger.pid] {
        assert!(is_alive(pid));
        kill(pid).await;
    }
}

#[tokio::test]
async fn a_launch_in_flight_is_joined_after_a_crash_and_keeps_its_key() {
    let mut host = Host::start().await;
    let first = host.get_or_create(keyed(&host, "job"));
    let mut fake = host.next_fake().await;
    crash_and_start(&mut host).await;
    assert!(first.outcome().await.unwrap_err().is_disconnect());
    assert_eq!(host.counts().await.launches, 1);

    let second = host.get_or_create(keyed(&host, "job"));
    fake.hook("SessionStart").await;
    let binding = second.outcome().await.unwrap().binding.unwrap();
    assert_eq!((binding.pid, &*binding.reuse_key, &*binding.definition_id), (fake.pid, "job", "fake"));
    assert_eq!(host.open_terminals().await.len(), 1);
}

#[tokio::test]
async fn a_launch_that_attached_with_no_host_has_succeeded() {
    let mut host = Host::start().await;
    let _lost = host.get_or_create(keyed(&host, "job"));
    let mut fake = host.next_fake().await;
    host.crash().await;
    fake.hook("SessionStart").await;
    host.start_again().await;
    let found = host.get_or_create(keyed(&host, "job")).outcome().await.unwrap();
    assert_eq!((found.created, found.binding.unwrap().pid), (false, fake.pid));
}

#[tokio::test]
async fn a_launch_in_flight_that_never_attaches_is_disposed() {
    let mut host = Host::start().await;
    let _lost = host.get_or_create(host.request("fake"));
    let mut fake = host.next_fake().await;
    let detached = fake.daemonize(&["sleep", "600"]).await;
    host.crash().await;
    edit_checkpoint(
        &host,
        "UPDATE records SET value = json_set(value, '$.charter.launch.timeout.secs', 1) WHERE kind = 'terminal'",
    );
    host.start_again().await;
    until_gone(fake.pid).await;
    until_gone(detached).await;
    assert_eq!((host.list().await, host.open_terminals().await), (vec![], vec![]));
}

#[tokio::test]
async fn a_disposal_that_a_crash_cut_short_is_finished() {
    let mut host = Host::start().await;
    let (mut fake, _) = host.launch_fake().await;
    fake.ignore_signals(&["SIGHUP", "SIGTERM"]).await;
    let (mut watch, mut terminals) = (host.watch().await, host.terminals());
    let request = DisposeTerminalRequest { terminal_id: fake.terminal.clone() };
    let _lost = Pending::new(async move { terminals.dispose_terminal(request).await });
    watch.until_removed(&fake.terminal).await;
    save(&host).await;
    crash_and_start(&mut host).await;
    assert_eq!(host.list().await, []);
    until_gone(fake.pid).await;
}

#[tokio::test]
async fn a_stop_ends_every_agent_and_keeps_its_resume_record() {
    let mut host = Host::start().await;
    let cwd = host.path("home").display().to_string();
    let (fake, _) = host.launch(GetOrCreateRequest { cwd: cwd.clone(), ..host.request("fake") }).await;
    ok(host.client.host().stop(StopRequest {})).await;
    assert!(!is_alive(fake.pid));
    host.start_again().await;
    let [session] = &host.resumable().await[..] else { panic!("not one record") };
    assert_eq!((&session.agent_session_id, &session.cwd, &*session.definition_id), (&fake.session, &cwd, "fake"));
}

#[tokio::test]
async fn after_a_reboot_nothing_is_live_and_each_conversation_resumes_in_its_folder() {
    let mut host = Host::with_config(PATIENT).await;
    let cwd = host.path("home").display().to_string();
    let (mut fake, _) = host.launch(GetOrCreateRequest { cwd: cwd.clone(), ..host.request("fake") }).await;
    let turn = prompt(&host, &fake.terminal, "cut short").await;
    take(&mut fake, "cut short").await;
    host.report(host.event("theirs", "Start")).await;
    let (job, _) = start_fake_job(&host, &open_ui_session(&host.client, "").await).await;
    let keeper = keeper(&host);
    host.crash().await;
    kill(keeper).await;
    for (pid, _) in host.processes() {
        // A hang-up may have ended it meanwhile.
        rustix::process::kill_process(rustix::process::Pid::from_raw(pid).unwrap(), Signal::KILL).ok();
    }
    edit_checkpoint(&host, "UPDATE records SET value = json_set(value, '$.boot', 'earlier') WHERE kind = 'host'");

    host.start_again().await;
    assert_eq!((host.list().await, host.open_terminals().await), (vec![], vec![]));
    assert_eq!(host.counts().await.ui_sessions, 0);
    assert_eq!(outcome(&host, &turn).await.0, TurnStatus::AgentExited);
    assert_eq!(job_result(&host, &job).await.0, -1);
    let (ran, resumed) = tokio::join!(host.run(&["resume", "--all"]), async {
        let mut resumed = host.next_fake().await;
        resumed.session.clone_from(&fake.session);
        resumed.hook("SessionStart").await;
        resumed
    });
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert_eq!((resumed.arguments, resumed.cwd), (vec!["--resume".into(), fake.session], cwd));
    assert_eq!(host.resumable().await, []);
}
