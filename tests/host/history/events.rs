//! WatchTurn, and what a turn's events add up to.

use super::*;

fn call(id: &str, tool: &str, input: serde_json::Value) -> serde_json::Value {
    json!({"type": "tool_started", "id": id, "tool": tool, "input": input})
}

fn finish(id: &str, failed: bool) -> serde_json::Value {
    json!({"type": "tool_finished", "id": id, "failed": failed})
}

#[tokio::test]
async fn come_as_they_happen_once_each_and_again_in_a_replay() {
    let (host, mut fake) = start("").await;
    let turn = begin(&host, &mut fake, "work").await;
    let mut live = watch(&host, &turn, "").await;
    tell(&mut fake, json!([{"type": "piece", "id": "m", "index": 0, "text": "Let me "}])).await;
    live.expect("Let me ").await;
    let whole = json!({"type": "text", "id": "m", "text": "Let me see."});
    let notes = json!([whole, call("a", "Write", json!({"file_path": "/a"})), usage("r1", 10)]);
    tell(&mut fake, notes.clone()).await;
    tell(&mut fake, notes).await;
    tell(&mut fake, json!([finish("a", false), call("b", "Edit", json!({"file_path": "/b"})), finish("b", true)]))
        .await;
    tell(&mut fake, json!([{"type": "retrying", "text": "429"}])).await;
    until("the retry to show", async || list(&host).await[0].detail == "The agent is retrying a request. 429").await;
    tell(
        &mut fake,
        json!([{"type": "text", "id": "n", "text": "One."}, {"type": "text", "text": "Two."}, usage("r2", 5)]),
    )
    .await;
    stop(&mut fake, "Two.").await;

    let rest =
        ["see.", "started Write: /a", "finished Write", "started Edit: /b", "failed Edit", "retrying 429", "One."];
    let rest = [&rest[..], &["\n\nTwo.", "ended Completed"]].concat();
    assert_eq!(live.rest().await, rest);
    assert_eq!(watch(&host, &turn, "").await.rest().await, [&["Let me "], &rest[..]].concat());
    let turn = wait(&host, &turn).await;
    assert_eq!((tokens(&turn), &*turn.model, &turn.files_changed[..]), (Some((15, 2)), "big", &["/a".to_owned()][..]));
    assert_eq!(turn.usage.unwrap().cost_usd, None);
}

#[tokio::test]
async fn a_cursor_holds_across_a_crash_and_what_happened_meanwhile_follows() {
    let (mut host, mut fake) = start("").await;
    let turn = begin(&host, &mut fake, "work").await;
    let mut events = watch(&host, &turn, "").await;
    tell(&mut fake, json!([usage("r1", 10), call("a", "Write", json!({"file_path": "/a"}))])).await;
    events.expect("started Write: /a").await;
    let before = list(&host).await.remove(0);
    host.crash().await;
    host.start_again().await;
    let events = watch(&host, &turn, &events.cursor).await;
    tell(&mut fake, json!([usage("r1", 10), finish("a", false), usage("r2", 5)])).await;
    stop(&mut fake, "done").await;
    assert_eq!(events.rest().await, ["finished Write", "ended Completed"]);
    let after = wait(&host, &turn).await;
    assert_eq!((tokens(&after), after.files_changed.len()), (Some((15, 2)), 1));
    assert_eq!((after.created_at, after.started_at), (before.created_at, before.started_at));
}

#[tokio::test]
async fn a_turn_whose_record_was_lost_says_so_and_has_no_usage() {
    let (mut host, mut fake) = start("").await;
    let turn = begin(&host, &mut fake, "work").await;
    let mut events = watch(&host, &turn, "").await;
    tell(&mut fake, json!([usage("r1", 10), {"type": "text", "text": "Hello"}])).await;
    events.expect("Hello").await;
    host.crash().await;
    std::fs::remove_file(host.path("state/history.db")).unwrap();
    host.start_again().await;
    let mut events = watch(&host, &turn, &events.cursor).await;
    events.expect("gap").await;
    tell(&mut fake, json!([usage("r2", 5)])).await;
    stop(&mut fake, "done").await;
    let turn = wait(&host, &turn).await;
    assert_eq!((turn.status(), &*turn.prompt, turn.usage), (TurnStatus::Completed, "work", None));
}

#[tokio::test]
async fn an_answer_says_who_gave_it_and_denials_are_listed() {
    let (host, mut fake) = start("").await;
    let policy = Some(Policy { deny: vec!["shell(rm *)".into()], ..Default::default() });
    let request =
        PromptRequest { terminal_id: fake.terminal.clone(), text: "work".into(), policy, ..Default::default() };
    let turn = ok(host.agents().prompt(request)).await.turn.unwrap().turn_id;
    fake.read_until("\n").await;
    fake.hook("UserPromptSubmit").await;
    let mut events = watch(&host, &turn, "").await;
    let shell = |command| json!({"tool_name": "Bash", "tool_input": {"command": command}});

    let hook = fake.ask(shell("rm x")).await;
    fake.answer_of(hook).await;
    assert_contains(&events.next().await.unwrap(), "closed [denied] [the ");
    let hook = fake.ask(shell("ls")).await;
    events.expect("asked Bash: ls").await;
    let question_id = wait(&host, &turn).await.question_id;
    let response = Some(respond_request::Response::Approve(Approve {}));
    ok(host.agents().respond(RespondRequest {
        terminal_id: fake.terminal.clone(),
        question_id,
        response,
        answers: vec![],
    }))
    .await;
    fake.answer_of(hook).await;
    events.expect("closed [allowed] []").await;
    fake.hook_with("PermissionRequest", shell("pwd")).await;
    events.expect("asked Bash: pwd").await;
    fake.hook_with("PostToolUse", shell("pwd")).await;
    stop(&mut fake, "done").await;
    assert_eq!(events.rest().await, ["closed [] []", "ended Completed"]);
    assert_eq!(wait(&host, &turn).await.denied, ["Bash: rm x"]);
}

#[tokio::test]
async fn a_failure_has_a_kind_and_a_limit_the_time_that_it_resets() {
    let (host, mut fake) = start("").await;
    let cases = [
        (
            json!({"error": "rate_limit", "last_assistant_message": "Try again in 90s."}),
            FailureKind::RateLimit,
            Some(90),
        ),
        (json!({"reason": "401 Unauthorized"}), FailureKind::Auth, None),
        (json!({"reason": "Prompt is too long"}), FailureKind::Context, None),
        (json!({"reason": "It broke. Try again in 5s."}), FailureKind::Other, None),
    ];
    for (fields, kind, wait_seconds) in cases {
        let turn = begin(&host, &mut fake, "work").await;
        fake.hook_with("StopFailure", fields).await;
        let turn = wait(&host, &turn).await;
        let failure = turn.failure.unwrap();
        let seconds = failure.retry_at.map(|at| at.seconds - turn.ended_at.unwrap().seconds);
        assert_eq!((failure.kind(), seconds), (kind, wait_seconds));
    }
}

#[tokio::test]
async fn a_retry_is_read_from_the_screen_once_for_each_attempt() {
    let (host, mut fake) = start(r"history.retry_on_screen = '(?<reason>\w+), attempt (?<attempt>\d)'").await;
    let turn = begin(&host, &mut fake, "work").await;
    let mut events = watch(&host, &turn, "").await;
    for screen in ["busy, attempt 1", "down, attempt 2"] {
        fake.print(&format!("\x1b[H\x1b[2J{screen}")).await;
        events.expect(&format!("retrying {}", &screen[..4])).await;
    }
    stop(&mut fake, "done").await;
    assert_eq!(events.rest().await, ["ended Completed"]);
}

#[tokio::test]
async fn notes_of_another_conversation_are_not_taken_and_notes_change_no_binding() {
    let (host, mut fake) = start("").await;
    let turn = begin(&host, &mut fake, "work").await;
    let before = host.list().await;
    fake.hook_with("Progress", json!({"session_id": "another", "notes": [usage("theirs", 100)]})).await;
    tell(&mut fake, json!([usage("ours", 1), {"type": "usage", "input": -5, "output": 1e300}, 7, {"type": "new"}]))
        .await;
    assert_eq!(host.list().await, before);
    stop(&mut fake, "done").await;
    assert_eq!(tokens(&wait(&host, &turn).await), Some((1, 1)));
}

#[tokio::test]
async fn an_unknown_turn_and_a_bad_cursor_are_refused() {
    let host = Host::start().await;
    let request = |cursor: &str| WatchTurnRequest { turn_id: "turn-0".into(), cursor: cursor.into() };
    refused(host.agents().watch_turn(request("")).await, Code::NotFound, "TURN_NOT_FOUND");
    assert_contains(
        &refused(host.agents().watch_turn(request("?")).await, Code::InvalidArgument, "INVALID_ARGUMENT"),
        "`cursor`",
    );
}
