use super::*;

#[tokio::test]
async fn a_turn_that_failed_is_never_a_success() {
    let quirks = "[agents.scripted.quirks]\nfailure_reply = '^HTTP 4'\nfailure_update = { '/_meta/state' = 'broken' }";
    let agent = Scripted::start(&format!("{quirks}\nfails_silently = true")).await;
    let error = json!({"code": -32603, "message": "Internal error", "data": {"details": "429 rate limit"}});
    let marked = json!(["update", "session_info_update", {"_meta": {"state": "broken"}}]);
    for (steps, words, kind) in [
        (json!([["say", "so"], ["fail", error]]), "Internal error: 429 rate limit", FailureKind::RateLimit),
        (json!([["say", "HTTP 401: no"]]), "HTTP 401: no", FailureKind::Auth),
        (json!([marked, ["say", "the model is gone"]]), "the model is gone", FailureKind::Other),
        (json!([["end", "end_turn"]]), "no reply", FailureKind::Other),
        (json!([["say", "so"], ["update", "tool_call", shell("a", "ls")]]), "no reply", FailureKind::Other),
        (json!([["say", "half"], ["end", "max_tokens"]]), "limit on output", FailureKind::Other),
        (json!([["end", "refusal"]]), "refused", FailureKind::Refused),
        (json!([["say", "so"], ["end", "of_the_future"]]), "of_the_future", FailureKind::Other),
    ] {
        let turn = agent.play(steps).await;
        assert_eq!(
            (turn.status(), &*turn.reply, turn.failure.unwrap().kind()),
            (TurnStatus::Failed, "", kind),
            "{words}"
        );
        assert_contains(&turn.detail, words);
    }
    agent.assert_answers().await;
}

#[tokio::test]
async fn tokens_and_cost_are_the_turns_own_whatever_the_agent_counts() {
    let usage = |input: u64| json!({"totalTokens": input + 1, "inputTokens": input, "outputTokens": 1});
    for (quirk, expected) in [
        ("usage = 'turn'", [Some(10), Some(25)]),
        ("usage = 'total'", [Some(10), Some(15)]),
        ("usage_in_update = '/_meta/usage'", [Some(6), Some(6)]),
        ("usage = 'unknown'", [None, None]),
    ] {
        let agent = Scripted::start(&format!("quirks.{quirk}")).await;
        for ((input, cost), expected) in [(10, 0.25), (25, 0.5)].into_iter().zip(expected) {
            let cost = json!({"used": 1, "size": 2, "cost": {"amount": cost, "currency": "USD"}});
            let part = json!(["update", "agent_message_chunk", {"content": {"type": "text", "text": ""}, "_meta": {"usage": usage(3)}}]);
            let steps = json!([["say", "ok"], part, part, ["update", "usage_update", cost], ["end", "end_turn", {"usage": usage(input)}]]);
            let told = agent.play(steps).await.usage.map(|usage| (usage.input_tokens, usage.cost_usd));
            assert_eq!(told, expected.map(|input| (input, Some(0.25))), "{quirk}");
        }
    }
}

#[tokio::test]
async fn an_echo_of_the_prompt_is_no_part_of_the_reply() {
    let agent = Scripted::start("quirks.echoes_prompt = true").await;
    let turn = agent.ended(&agent.send_as("only an echo", PromptRequest::default()).await).await;
    assert_eq!((turn.status(), &*turn.reply), (TurnStatus::Failed, ""));
    agent.assert_answers().await;
}

#[tokio::test]
async fn of_two_single_approvals_none_is_taken_unless_the_data_says_which() {
    let steps = json!([["ask", [shell("a", "ls")], [["once", "allow_once"], ["unguarded", "allow_once"]]]]);
    let unknown = Scripted::start("").await;
    unknown.send(steps.clone()).await;
    refused(
        unknown.respond(&unknown.questions(1).await[0], approve()).await,
        Code::FailedPrecondition,
        "CANNOT_RESPOND",
    );

    let known = Scripted::start("quirks.first_allow_is_once = true").await;
    let turn = known.send(steps).await;
    known.respond(&known.questions(1).await[0], approve()).await.unwrap();
    assert_eq!(known.ended(&turn).await.reply, "once");
}

#[tokio::test]
async fn a_conversation_that_was_never_there_is_not_resumed() {
    let host = host_with("gullible", "quirks.loads_any_id = true").await;
    let outcome =
        launch(&host, GetOrCreateRequest { resume_session_id: "lost".into(), ..host.request("scripted") }).await;
    assert_contains(outcome.unwrap_err().message(), "has no conversation lost");
}

#[tokio::test]
async fn an_agent_that_ignores_or_botches_a_cancel_is_stopped_with_its_tools_and_keeps_its_conversation() {
    let agent = Scripted::start("quirks.cancel_patience = '200ms'").await;
    agent.send(json!([["hang_in_a_tool"]])).await;
    let screen = agent.host.until_screen(agent.terminal(), "  tool ").await;
    let tool: i32 = screen.split("  tool ").nth(1).unwrap().split('.').next().unwrap().parse().unwrap();
    let botched =
        agent.send(json!([["say", "botching"], ["until_cancelled"], ["fail", {"code": -32603, "message": "?"}]])).await;
    let interrupt =
        async || ok(agent.host.agents().interrupt(InterruptRequest { terminal_id: agent.terminal().into() })).await;
    interrupt().await;
    until_gone(tool).await;
    agent.host.until_screen(agent.terminal(), "  botching").await;
    interrupt().await;
    assert_eq!(agent.ended(&botched).await.status(), TurnStatus::Interrupted);
    agent.assert_answers().await;
    assert_eq!(
        (agent.received("session/load").len(), agent.now().await.agent_session_id),
        (2, agent.binding.agent_session_id)
    );
}

fn chunk(text: &str, mut more: Value) -> Value {
    more["content"] = json!({"type": "text", "text": text});
    json!(["update", "agent_message_chunk", more])
}

#[tokio::test]
async fn the_reply_is_the_agents_own_last_message() {
    let agent =
        Scripted::start("quirks.speaks_in_calls = true\nquirks.subagent_update = { '/_meta/child' = '' }").await;
    let call = |kind, status| json!(["update", kind, {"toolCallId": "a", "title": "Run", "status": status}]);
    let (done, in_message) = (call("tool_call_update", "completed"), |text, id| chunk(text, json!({"messageId": id})));
    for steps in [
        json!([in_message("earlier", "1"), in_message("\n\nmi", "2"), in_message("ne", "2")]),
        json!([["say", "mine"], chunk("a subagent's", json!({"_meta": {"child": 1}}))]),
        json!([call("tool_call", "pending"), ["say", "the call's"], done, ["say", "mine"]]),
        json!([["say", "earlier"], call("tool_call_update", "pending"), done, ["say", "mine"]]),
    ] {
        assert_eq!(agent.play(steps.clone()).await.reply, "mine", "{steps}");
    }
}

#[tokio::test]
async fn a_result_with_no_tokens_is_a_failure_where_the_data_says_so() {
    let agent = Scripted::start("quirks.fails_without_usage = true").await;
    let turn = agent.play(json!([["say", "out of room"]])).await;
    assert_eq!((turn.status(), &*turn.detail), (TurnStatus::Failed, "out of room"));
    let turn = agent.play(json!([["say", "ok"], ["end", "end_turn", {"usage": {}}]])).await;
    assert_eq!(turn.status(), TurnStatus::Completed);
}

#[tokio::test]
async fn tokens_are_recorded_whole_or_not_at_all() {
    let usage = json!({"totalTokens": 13, "inputTokens": 10, "outputTokens": 3, "thoughtTokens": 2});
    let steps = json!([["update", "tool_call", shell("a", "ls")], ["end", "end_turn", {"usage": usage}]]);
    for (quirk, expected) in [
        ("counts_reasoning_apart = true", Some(5)),
        ("usage_if = { '/protocolVersion' = '1' }", Some(3)),
        ("usage_if = { '/agentInfo/version' = '^2' }", None),
        ("uncounted_update = { '/title' = 'Run' }", None),
    ] {
        let agent = Scripted::start(&format!("quirks.usage = 'turn'\nquirks.{quirk}")).await;
        assert_eq!(agent.play(steps.clone()).await.usage.map(|usage| usage.output_tokens), expected, "{quirk}");
    }
}

#[tokio::test]
async fn a_question_has_the_whole_command_wherever_the_agent_puts_it() {
    let agent = Scripted::start(r"quirks.command_in_text = '^\$ (?<command>.+)'").await;
    let mut with_parts = shell("a", "ls > list");
    with_parts["rawInput"]["commands"] = json!(["ls"]);
    let words = json!([{"type": "content", "content": {"type": "text", "text": "$ pwd"}}]);
    agent.send(json!([["ask", [with_parts, {"toolCallId": "b", "kind": "execute", "content": words}]]])).await;
    let texts: Vec<_> = agent.questions(2).await.into_iter().map(|question| question.text).collect();
    assert_eq!(texts, ["execute: ls > list", "execute: pwd"]);
}

#[tokio::test]
async fn an_error_of_another_code_asks_for_a_login_where_the_data_says_so() {
    let host = host_with("", "quirks.login_error = 'No such model'").await;
    let outcome = launch(&host, GetOrCreateRequest { model: "huge".into(), ..host.request("scripted") }).await;
    refused(outcome, Code::FailedPrecondition, "NEEDS_LOGIN");
}

#[tokio::test]
async fn a_tmux_server_of_its_own_ends_when_it_is_started_anew_and_with_its_terminal() {
    let agent = Scripted::start("quirks = { uses_tmux = true, cancel_patience = '200ms' }").await;
    agent.host.install_fake("tmux");
    let detach = async || {
        let reply = agent.play(json!([["detach_tmux"]])).await.reply;
        let (pid, folder) = reply.split_once(' ').unwrap();
        // A stand-in that loses its test would end by itself.
        (agent.host.next_fake().await, pid.parse::<i32>().unwrap(), PathBuf::from(folder))
    };
    let (_first, pid, folder) = detach().await;
    let env = [("TMUX_TMPDIR".into(), folder.display().to_string())].into();
    let command = "echo \"[$TMUX_TMPDIR]\"; exec cat".into();
    let request = CreateTerminalRequest { workspace_id: agent.host.workspace(), command, env, ..Default::default() };
    let its_shell = ok(agent.host.terminals().create_terminal(request)).await.terminal.unwrap();
    agent.host.until_screen(&its_shell.terminal_id, "[]").await;

    agent.send(json!([["hang_in_a_tool"]])).await;
    agent.host.until_screen(agent.terminal(), "  tool ").await;
    ok(agent.host.agents().interrupt(InterruptRequest { terminal_id: agent.terminal().into() })).await;
    until_gone(pid).await;

    let (_second, pid, next_folder) = detach().await;
    assert!(!folder.exists() && next_folder.exists());
    agent.host.dispose(agent.terminal()).await;
    assert!(!is_alive(pid) && !next_folder.exists());
}
