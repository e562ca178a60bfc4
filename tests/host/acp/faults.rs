use super::*;

#[tokio::test]
async fn what_is_no_message_or_not_known_is_passed_over() {
    let agent = Scripted::start("").await;
    let foreign = json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "other",
        "update": {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "a subagent's"}}}});
    let steps = json!([["raw", "Welcome!"], ["raw", r#"{"id": 3, "error": {"code": 429, "message": "retrying"}}"#], ["raw", ""], ["raw", "{'level': 'debug'}"], ["raw", foreign.to_string()],
        ["raw", r#"{"jsonrpc": "2.0", "id": 999, "result": null}"#], ["update", "of_the_future", {}],
        ["request", "fs/read_text_file", {"path": "/etc/passwd"}], ["request", "session/request_permission", {}]]);
    assert_eq!(agent.play(steps).await.reply, "-32601-32602");
}

#[tokio::test]
async fn a_broken_or_huge_message_and_silence_fail_the_turn_and_the_next_one_runs() {
    let agent = Scripted::start("quirks.silence_patience = '3s'").await;
    for (step, words) in [
        (json!(["raw", r#"{"jsonrpc": "2.0", "id": "#]), "broken message"),
        (json!(["raw", r#"Loading...{"jsonrpc": "2.0", "method": "swallowed"}"#]), "broken message"),
        (json!(["flood", 1, 17 << 20]), "more than 16 MiB"),
        (json!(["until_cancelled"]), "said nothing for 3s"),
    ] {
        let turn = agent.play(json!([["complain", "out of luck"], step, ["until_cancelled"]])).await;
        assert_eq!(turn.status(), TurnStatus::Failed);
        assert_contains(&turn.detail, words);
        assert_contains(&turn.detail, "Its standard error ended with: ");
        agent.assert_answers().await;
    }
}

#[tokio::test]
async fn an_exit_in_a_turn_tells_its_last_words_and_closes_the_terminal() {
    let agent = Scripted::start("").await;
    let gate = agent.gate("gate");
    let turn =
        agent.send(json!([["say", "half"], ["until_opened", gate], ["complain", "out of memory"], ["die", 3]])).await;
    let queued = agent.send(json!([["say", "never"]])).await;
    open(&gate).await;
    let turn = agent.ended(&turn).await;
    assert_eq!(
        (turn.status(), agent.ended(&queued).await.status()),
        (TurnStatus::AgentExited, TurnStatus::NotDelivered)
    );
    assert_contains(&turn.detail, "(exit status: 3). Its standard error ended with: out of memory");
    until("its terminal has closed", async || agent.host.open_terminals().await.is_empty()).await;
}

#[tokio::test]
async fn a_character_that_is_cut_between_chunks_costs_no_word() {
    let agent = Scripted::start("").await;
    let steps = [r#"["say", "Do "]"#, r#"["say", "NOT\ud83d"]"#, r#"["say", "\ude00 deploy"]"#].join("\n");
    let turn = agent.ended(&agent.send_as(&steps, PromptRequest::default()).await).await;
    assert_eq!(turn.reply, "Do NOT\u{fffd}\u{fffd} deploy");
}

#[tokio::test]
async fn a_prompt_can_be_withdrawn_while_the_agent_restarts() {
    let host = host_with("", "").await;
    let initial_command = "[ ! -p ~/gate ] || cat ~/gate; exec scripted-agent".into();
    let agent = Scripted::launch_on(host, GetOrCreateRequest { initial_command, ..Default::default() }).await;
    let gate = agent.gate("gate");
    assert_eq!(agent.play(json!([["raw", r#"{"jsonrpc": "#], ["until_cancelled"]])).await.status(), TurnStatus::Failed);
    let turn = agent.send(json!([["say", "never"]])).await;
    ok(agent.host.agents().cancel_turn(CancelTurnRequest { turn_id: turn.turn_id.clone() })).await;
    assert_eq!(agent.ended(&turn).await.status(), TurnStatus::NotDelivered);
    open(&gate).await;
    agent.assert_answers().await;
    assert_eq!(agent.received("session/prompt").len(), 2);
}

#[tokio::test]
async fn a_flood_gives_a_reply_that_says_that_it_is_cut() {
    let turn = Scripted::start("").await.play(json!([["flood", 3000, 4000]])).await;
    assert_eq!((turn.status(), turn.reply.len()), (TurnStatus::Completed, 1 << 20));
    assert_contains(&turn.detail, "cut");
}
