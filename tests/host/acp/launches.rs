use super::*;

#[tokio::test]
async fn one_line_of_config_gives_an_agent_with_turns_and_a_history_that_leaves_nothing() {
    let agent = Scripted::start("").await;
    assert!(agent.binding.acp && agent.binding.launched && !agent.binding.agent_session_id.is_empty());
    let edit = json!({"toolCallId": "e", "title": "Edit", "kind": "edit", "locations": [{"path": "/a.txt"}]});
    let done = json!({"toolCallId": "e", "status": "completed"});
    let steps = json!([
        ["say", "First."],
        ["update", "tool_call", edit],
        ["update", "tool_call_update", done],
        ["say", "Do"],
        ["say", "ne."]
    ]);
    let turn = agent.play(steps).await;
    assert_eq!((&*turn.reply, &*turn.model, turn.acp, turn.usage), ("Done.", "small", true, None));
    assert_eq!(turn.files_changed, ["/a.txt"]);
    assert_eq!(recovery::events(&agent, &turn).await, "First.<edit></edit>Done.");

    let path = agent.ended(&agent.send_as("/etc is a folder", PromptRequest::default()).await).await;
    assert_eq!(path.reply, "\\/etc is a folder");
    assert_eq!(launch(&agent.host, agent.host.request("scripted")).await.unwrap().terminal_id, agent.terminal());
    let children = children_of(agent.binding.pid);
    agent.host.dispose(agent.terminal()).await;
    assert!(children.len() == 1 && !is_alive(children[0]) && !is_alive(agent.binding.pid));
}

#[tokio::test]
async fn the_terminal_is_the_default_and_neither_way_is_handed_out_for_the_other() {
    let host = host_with("", "[agents.echo]\nacp = \"scripted-agent\"").await;
    let way =
        async |acp| launch(&host, GetOrCreateRequest { acp, timeout: millis(60_000), ..host.request("echo") }).await;
    let (over_acp, in_terminal) = (way(true).await.unwrap(), way(false).await.unwrap());
    assert_eq!((over_acp.acp, in_terminal.acp), (true, false));
    assert_eq!(way(true).await.unwrap().terminal_id, over_acp.terminal_id);

    let stray = host.report(host.event(&over_acp.terminal_id, "Start")).await;
    assert_contains(&stray.ignored_because, "only its bridge is heard");
    let hello = ReportEventRequest {
        payload: r#"{"hello":{"format":1}}"#.into(),
        ..host.event(&over_acp.terminal_id, "Bridge")
    };
    let call = host.agents().bridge(tokio_stream::once(BridgeRequest { event: Some(hello) })).await;
    assert_contains(&refused(call, Code::InvalidArgument, "INVALID_ARGUMENT"), "Only the bridge");
}

#[tokio::test]
async fn a_launch_that_fails_says_why_and_leaves_no_terminal() {
    let host = host_with("", "acp_package = \"npm package scripted\"").await;
    let plain = || host.request("scripted");
    let with = |command: &str| GetOrCreateRequest { initial_command: command.into(), ..plain() };
    for (request, reason, words) in [
        (with("scripted-agent logged-out"), "NEEDS_LOGIN", "Log in with its own"),
        (with("no-such-program"), "AGENT_NOT_INSTALLED", "Install the npm package scripted"),
        (with("scripted-agent newer"), "AGENT_EXITED", "speaks ACP version 2"),
        (with("echo no key >&2; exit 3"), "AGENT_EXITED", "ended with: no key"),
        (GetOrCreateRequest { timeout: millis(500), ..with("sleep 600") }, "LAUNCH_TIMEOUT", "not ready after"),
        (GetOrCreateRequest { model: "huge".into(), ..plain() }, "AGENT_EXITED", "small, large"),
        (GetOrCreateRequest { resume_session_id: "lost".into(), ..plain() }, "AGENT_EXITED", "Resource not found"),
        (GetOrCreateRequest { keep_shell: true, ..plain() }, "INVALID_ARGUMENT", "`keep_shell`"),
        (GetOrCreateRequest { acp: true, ..host.request("echo") }, "INVALID_ARGUMENT", "no command that speaks ACP"),
    ] {
        let error = launch(&host, request).await.unwrap_err();
        assert_contains(&refused::<()>(Err(error.clone()), error.code(), reason), words);
        assert_eq!(host.open_terminals().await, []);
    }
}

#[tokio::test]
async fn it_wakes_from_hibernation_in_its_conversation_and_with_its_model() {
    let request = GetOrCreateRequest { hibernate_after: millis(100), model: "large".into(), ..Default::default() };
    let agent = Scripted::launch_on(host_with("", "").await, request).await;
    agent.assert_answers().await;
    until_gone(agent.binding.pid).await;
    assert!(agent.now().await.hibernated);
    let turn = agent.play(json!([["say", "awake"]])).await;
    assert_eq!((&*turn.reply, &*turn.model), ("awake", "large"));
    assert_eq!(agent.received("session/load")[0]["params"]["sessionId"], *agent.binding.agent_session_id);
    assert_eq!(agent.received("session/set_config_option").len(), 2);
}

#[tokio::test]
async fn work_that_outlasts_a_turn_keeps_it_awake_and_a_resume_record_has_its_way() {
    for fields in [json!({"status": "in_progress"}), json!({"status": "completed", "title": "Spawn"})] {
        let request = GetOrCreateRequest { hibernate_after: millis(100), ..Default::default() };
        let host = host_with("", "quirks.detaching_update = { '/title' = 'Spawn' }").await;
        let (agent, mut call) = (Scripted::launch_on(host, request).await, shell("a", "make"));
        call.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        agent.play(json!([["update", "tool_call", call], ["say", "It runs."]])).await;
        agent.host.until_explained(agent.terminal(), "may still be at work").await;
        agent.host.dispose(agent.terminal()).await;
        assert!(agent.host.resumable().await[0].acp);
    }
}

#[tokio::test]
async fn one_that_cannot_resume_never_hibernates() {
    let request = GetOrCreateRequest { hibernate_after: millis(100), ..Default::default() };
    let agent = Scripted::launch_on(host_with("forgetful", "").await, request).await;
    agent.assert_answers().await;
    agent.host.until_explained(agent.terminal(), "no method to resume").await;
    assert!(is_alive(agent.binding.pid));
}
