//! Which binding a call gets.

use crate::support::*;

async fn reused(host: &Host, request: GetOrCreateRequest) -> String {
    let response = host.get_or_create(request).outcome().await.unwrap();
    assert!(!response.created);
    response.binding.unwrap().terminal_id
}

#[tokio::test]
async fn a_job_with_a_reuse_key_and_a_person_never_get_each_others_agent() {
    let host = Host::start().await;
    let persons = host.open_shell("bash").await.start_agent("fake").await;
    let keyed = GetOrCreateRequest { reuse_key: "nightly".into(), ..host.request("fake") };
    let (mut jobs, binding) = host.launch(keyed.clone()).await;
    assert_eq!(binding.reuse_key, "nightly");
    assert_eq!(reused(&host, keyed.clone()).await, jobs.terminal);
    assert_eq!(reused(&host, host.request("fake")).await, persons.terminal);

    // Neither a spent token nor a wrong removal may hand the job's agent to the person.
    jobs.print(COMMAND_END).await;
    assert!(host.clear_binding(&jobs.terminal).await);
    jobs.hook("Stop").await;
    assert_eq!(reused(&host, keyed).await, jobs.terminal);
    assert_eq!(reused(&host, host.request("fake")).await, persons.terminal);
}

#[tokio::test]
async fn the_latest_event_picks_among_several_matches() {
    let host = Host::start().await;
    let (mut older, _) = host.launch_fake().await;
    let newer = host.open_shell("sh").await.start_agent("fake").await;
    assert_eq!(reused(&host, host.request("fake")).await, newer.terminal);
    older.hook("UserPromptSubmit").await;
    assert_eq!(reused(&host, host.request("fake")).await, older.terminal);
    assert_eq!(host.find("fake").await.unwrap().terminal_id, older.terminal);
    assert_eq!(host.find("other").await, None);
    let listed: Vec<_> = host.list().await.into_iter().map(|binding| binding.terminal_id).collect();
    assert_eq!(listed, [older.terminal, newer.terminal]);
}

#[tokio::test]
async fn a_named_definition_or_session_must_match() {
    let host = Host::start().await;
    let (plain, _) = host.launch_fake().await;
    let custom =
        GetOrCreateRequest { definition_id: "custom:x".into(), initial_command: "fake".into(), ..host.request("fake") };
    let (customized, _) = host.launch(custom.clone()).await;
    assert_eq!(reused(&host, GetOrCreateRequest { initial_command: "".into(), ..custom }).await, customized.terminal);
    let by_definition = GetOrCreateRequest { definition_id: "fake".into(), ..host.request("fake") };
    assert_eq!(reused(&host, by_definition).await, plain.terminal);

    let resume = |session: &str| GetOrCreateRequest { resume_session_id: session.into(), ..host.request("fake") };
    assert_eq!(reused(&host, resume(&plain.session)).await, plain.terminal);
    assert_eq!(host.launch(resume("ended")).await.0.arguments, ["--resume", "ended"]);

    let filter = ListByWorkspaceRequest {
        workspace_id: host.workspace(),
        agent_id: "".into(),
        definition_id: "custom:x".into(),
    };
    let listed = ok(host.agents().list_by_workspace(filter)).await.bindings;
    assert_eq!(listed.into_iter().map(|binding| binding.terminal_id).collect::<Vec<_>>(), [customized.terminal]);
}

#[tokio::test]
async fn an_external_agent_is_passed_over_unless_asked_for() {
    let host = Host::start().await;
    host.report(host.event("pane", "Attached")).await;
    assert_eq!(reused(&host, GetOrCreateRequest { include_external: true, ..host.request("fake") }).await, "pane");
    assert!(!host.launch_fake().await.1.external);
}

#[tokio::test]
async fn a_stopped_or_just_killed_agent_is_passed_over() {
    let host = Host::start().await;
    let mut watch = host.watch().await;
    let (stopped, _) = host.launch_fake().await;
    freeze(stopped.pid).await;
    let (killed, _) = host.launch_fake().await;
    watch.until_state(&stopped.terminal, AgentState::Suspended).await;

    signal(killed.pid, Signal::KILL);
    until_gone(killed.pid).await;
    let (fresh, binding) = host.launch_fake().await;
    assert_eq!(binding.pid, fresh.pid);
}

#[tokio::test]
async fn a_binding_is_not_handed_out_before_its_launch_succeeds() {
    let host = Host::with_config("ready.when = { screen = 'ready>' }").await;
    let first = host.get_or_create(host.request("fake"));
    let mut fake = host.next_fake().await;
    fake.hook("SessionStart").await;
    let mut second = tonic::Request::new(host.request("fake"));
    second.set_timeout(std::time::Duration::from_millis(200));
    host.agents().get_or_create(second).await.unwrap_err();
    fake.print("ready>").await;
    assert!(first.outcome().await.unwrap().created);
}

#[tokio::test]
async fn a_call_during_a_slow_disposal_gets_a_new_agent() {
    let host = Host::start().await;
    let mut watch = host.watch().await;
    let (mut closing, _) = host.launch_fake().await;
    closing.ignore_signals(&["SIGHUP", "SIGTERM"]).await;
    let relaunch = async {
        watch.until_removed(&closing.terminal).await;
        host.launch_fake().await.1
    };
    let (_, binding) = tokio::join!(host.dispose(&closing.terminal), relaunch);
    assert_ne!(binding.terminal_id, closing.terminal);
}

#[tokio::test]
async fn an_agent_that_asks_itself_is_told_at_once_how_to_get_another() {
    let host = Host::start().await;
    let (mut fake, _) = host.launch_fake().await;
    fake.hook("UserPromptSubmit").await;
    // Some agents keep their variables from the commands that they run.
    let said = fake.run(r#"env -u AGENTHOST_TERMINAL_ID "$AGENTHOST_BIN" ask fake hi 2>&1; echo "exit $?""#).await;
    assert_contains(&said, "--reuse-key");
    assert_contains(&said, "exit 1");
    assert_eq!(fake.run(r#""$AGENTHOST_BIN" ask echo hi -q"#).await, "hi\n");
}
