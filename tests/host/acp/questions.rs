use respond_request::Response;

use super::*;

#[tokio::test]
async fn each_answer_reaches_its_own_call_and_an_approval_is_never_always() {
    let agent = Scripted::start("").await;
    let turn = agent.send(json!([["ask", [shell("a", "ls"), shell("b", "ls"), shell("c", "rm x")]]])).await;
    let open = agent.questions(3).await;
    assert_eq!(open.iter().map(|it| &*it.text).collect::<Vec<_>>(), ["execute: ls", "execute: ls", "execute: rm x"]);
    agent.respond(&open[1], Response::OptionId("always-1".into())).await.unwrap();
    agent.respond(&open[2], approve()).await.unwrap();
    refused(agent.respond(&open[2], approve()).await, Code::FailedPrecondition, "STALE_QUESTION");
    assert_eq!(agent.questions(1).await[0].question_id, open[0].question_id);
    agent.respond(&open[0], approve()).await.unwrap();
    assert_eq!(agent.ended(&turn).await.reply, "once always once");
}

#[tokio::test]
async fn a_denial_ends_the_turn_unless_it_has_a_reason_which_the_agent_then_gets() {
    let agent = Scripted::start("").await;
    for at_refusal in [json!(null), json!("cancelled"), json!("end_turn")] {
        let steps = json!([["ask", [shell("a", "rm x")], [["once", "allow_once"], ["no", "reject_once"]], at_refusal]]);
        let turn = agent.send(steps.clone()).await;
        agent.respond(&agent.questions(1).await[0], deny("Use git rm.")).await.unwrap();
        let turn = agent.ended(&turn).await;
        assert_eq!((turn.status(), turn.denied.len()), (TurnStatus::Completed, 1), "{turn:?}");
        assert_contains(&turn.reply, "execute: rm x\nThe reason: Use git rm.");

        let turn = agent.send(steps).await;
        agent.respond(&agent.questions(1).await[0], deny("")).await.unwrap();
        assert_eq!(agent.ended(&turn).await.status(), TurnStatus::Interrupted);
    }
}

#[tokio::test]
async fn a_policy_judges_the_command_wherever_the_agent_put_it_and_allows_none_that_it_cannot_see() {
    let agent = Scripted::start("quirks.asks_for_all_calls = true").await;
    let policy = Policy { allow: vec!["shell(ls *)".into()], otherwise: Otherwise::Ask.into(), ..Default::default() };
    let with_policy = || PromptRequest { policy: Some(policy.clone()), ..Default::default() };
    let execute = |input: Value| json!({"toolCallId": "a", "title": "ls", "kind": "execute", "rawInput": input});
    let announce = |call: Value| json!(["update", "tool_call", call]);
    let bare = |id: &str| json!(["ask", [{"toolCallId": id}]]);
    let in_content = json!({"toolCallId": "a", "title": "Bash", "kind": "execute",
        "content": [{"type": "content", "content": {"type": "text", "text": r#"{"command": "ls -l"}"#}}]});
    for steps in [
        json!([["ask", [execute(json!(r#"{"command": "ls -l"}"#))]]]),
        json!([["ask", [execute(json!({"command": ["ls", "-l"]}))]]]),
        json!([announce(shell("a", "ls -l")), bare("a")]),
        json!([announce(in_content), bare("a")]),
        json!([announce(shell("a", "ls -l")), announce(shell("b", "ls -a")), bare("all")]),
    ] {
        assert_eq!(
            agent.ended(&agent.send_as(&script(steps.clone()), with_policy()).await).await.reply,
            "once",
            "{steps}"
        );
    }
    for (steps, shown) in [
        (json!([["ask", [execute(json!(null))]]]), "ls"),
        (json!([["ask", [execute(json!({"commands": ["ls -l", "rm x"]}))]]]), "execute: ls -l\nrm x"),
        (json!([announce(shell("a", "ls -l")), ["ask", [shell("a", "rm x")]]]), "execute: rm x"),
        (json!([announce(shell("a", "ls -l")), announce(shell("b", "rm x")), bare("all")]), "execute: ls -l\nrm x"),
    ] {
        let turn = agent.send_as(&script(steps), with_policy()).await;
        let open = agent.questions(1).await;
        assert_eq!(open[0].text, shown);
        agent.respond(&open[0], deny("")).await.unwrap();
        agent.ended(&turn).await;
    }
}

#[tokio::test]
async fn no_path_is_left_out_and_no_approval_reaches_a_command_that_has_changed() {
    let agent = Scripted::start("").await;
    let paths = json!({"source": "src/Makefile", "destination": "Makefile"});
    let steps = script(json!([["ask", [{"toolCallId": "a", "kind": "move", "title": "mv", "rawInput": paths}]]]));
    let policy = Policy { allow: vec!["edit(src/**)".into()], otherwise: Otherwise::Deny.into(), ..Default::default() };
    let turn = agent.send_as(&steps, PromptRequest { policy: Some(policy), ..Default::default() }).await;
    assert_eq!(agent.ended(&turn).await.denied, ["move: src/Makefile\nMakefile"]);

    let (gate, options) = (agent.gate("gate"), json!([{"optionId": "y", "name": "Yes", "kind": "allow_once"}]));
    let ask =
        json!(["begin_request", "session/request_permission", {"toolCall": {"toolCallId": "a"}, "options": options}]);
    let change = json!(["update", "tool_call_update", shell("a", "rm x")]);
    agent
        .send(json!([
            ["update", "tool_call", shell("a", "ls")],
            ask,
            ["until_opened", gate],
            change,
            ["until_cancelled"]
        ]))
        .await;
    assert_eq!(agent.questions(1).await[0].text, "execute: ls");
    open(&gate).await;
    agent.questions(0).await;
}

#[tokio::test]
async fn a_form_gets_its_values_in_its_own_types_and_stays_open_for_one_that_does_not_fit() {
    let agent = Scripted::start("").await;
    let colours = json!({"type": "string", "oneOf": [{"const": "r", "title": "Red"}]});
    let properties = json!({"n": {"type": "integer"}, "c": colours, "d": colours, "d_other": {"type": "string"},
        "b": {"type": "boolean"}});
    let form = json!({"mode": "form", "message": "?", "requestedSchema": {"type": "object", "properties": properties}});
    let turn = agent.send(json!([["request", "elicitation/create", form]])).await;
    let question = &agent.questions(1).await[0];
    assert_eq!(question.fields.iter().map(|field| &*field.field_id).collect::<Vec<_>>(), ["n", "c", "d", "b"]);
    let fill = async |values: [&str; 4]| {
        let answer = |(field, value): (&QuestionField, &str)| Answer {
            field_id: field.field_id.clone(),
            values: vec![value.into()],
        };
        let (terminal_id, question_id) = (agent.terminal().into(), question.question_id.clone());
        let answers = question.fields.iter().zip(values).map(answer).collect();
        agent.host.agents().respond(RespondRequest { terminal_id, question_id, answers, response: None }).await
    };
    let unfit = fill(["many", "Red", "Teal", "No"]).await;
    assert_contains(&refused(unfit, Code::InvalidArgument, "INVALID_ARGUMENT"), "integer");
    fill(["3", "Red", "Teal", "No"]).await.unwrap();
    let reply: Value = serde_json::from_str(&agent.ended(&turn).await.reply).unwrap();
    assert_eq!(reply, json!({"action": "accept", "content": {"n": 3, "c": "r", "d_other": "Teal", "b": false}}));
}

#[tokio::test]
async fn a_cancel_withdraws_the_open_questions() {
    let agent = Scripted::start("").await;
    let turn = agent.send(json!([["ask", [shell("a", "ls"), shell("b", "ls")]], ["until_cancelled"]])).await;
    agent.questions(2).await;
    ok(agent.host.agents().cancel_turn(CancelTurnRequest { turn_id: turn.turn_id.clone() })).await;
    assert_eq!(agent.ended(&turn).await.status(), TurnStatus::Interrupted);
    agent.questions(0).await;
    agent.assert_answers().await;
    assert_eq!((agent.received("session/cancel").len(), agent.received("initialize").len()), (1, 1));
}
