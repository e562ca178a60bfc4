//! Questions whose hook waits for the answer.

use respond_request::Response;
use serde_json::Value;

use super::*;

/// As Codex: no dialog shows while its hook waits.
const ALONE: &str = "input.submit_timeout = '60s'\nquestions.at_once = true";
/// As Claude Code.
const BESIDE: &str = "input.submit_timeout = '60s'\nquestions.at_once = true\nanswers.shows_dialog = true";

fn allowed() -> Value {
    json!({"behavior": "allow"})
}

fn because(reason: &str) -> Response {
    Response::Deny(Deny { reason: reason.into() })
}

/// A caller's turn in which a hook waits with `fields`.
async fn asking(config: &str, fields: Value) -> (Host, Fake, Turn, i32, Question) {
    let (host, mut fake) = start(config).await;
    let turn = host.running_turn(&mut fake, "work").await;
    let hook = fake.ask(fields).await;
    let question = host.until_questions(&turn, 1).await.remove(0);
    (host, fake, turn, hook, question)
}

#[tokio::test]
async fn each_of_several_calls_gets_its_own_answer_in_any_order_and_no_key() {
    for config in [ALONE, BESIDE] {
        let (host, mut fake, turn, first, _) = asking(config, tool("touch safe")).await;
        let second = fake.ask(tool("rm x")).await;
        let open = host.until_questions(&turn, 2).await;
        assert_eq!(open.iter().map(|it| it.text.as_str()).collect::<Vec<_>>(), ["Bash: touch safe", "Bash: rm x"]);
        assert_eq!((&host.questions().await, &host.turn_now(&turn).await.question_id), (&open, &open[0].question_id));

        host.answer(&open[1], because("no")).outcome().await.unwrap();
        assert_eq!(host.questions().await, open[..1]);
        assert_eq!(fake.answer_of(second).await, json!({"behavior": "deny", "message": "no"}));
        host.answer(&open[0], APPROVE).outcome().await.unwrap();
        assert_eq!(host.state(&fake.terminal).await, Some(AgentState::Working));
        assert_eq!(fake.answer_of(first).await, allowed());
        refused(host.answer(&open[0], APPROVE).outcome().await, Code::FailedPrecondition, "STALE_QUESTION");
        fake.assert_no_keys().await;
    }
}

#[tokio::test]
async fn the_end_of_an_approved_call_leaves_the_question_of_its_twin_open() {
    let (host, mut fake, turn, _, first) = asking(BESIDE, tool("make")).await;
    let twin = fake.ask(tool("make")).await;
    let second = host.until_questions(&turn, 2).await.remove(1);
    host.answer(&first, APPROVE).outcome().await.unwrap();
    fake.hook_with("PreToolUse", tool("make")).await;
    fake.hook_with("PostToolUse", tool("make")).await;
    assert_eq!(host.questions().await, [second]);
    // A person approved that one.
    fake.hook_with("PostToolUse", tool("make")).await;
    assert_eq!((host.questions().await, fake.answer_of(twin).await), (vec![], Value::Null));
}

#[tokio::test]
async fn of_two_responses_the_hook_gets_one_and_only_that_is_ok() {
    let (host, mut fake, _, hook, question) = asking(BESIDE, tool("ls")).await;
    let [yes, no] = [host.answer(&question, APPROVE), host.answer(&question, because("no"))];
    let (yes, no) = (yes.outcome().await, no.outcome().await);
    assert_eq!(fake.answer_of(hook).await == allowed(), yes.is_ok());
    refused(yes.and(no), Code::FailedPrecondition, "STALE_QUESTION");
}

#[tokio::test]
async fn a_hook_that_hides_the_dialog_is_let_go_for_a_person_and_decides_nothing() {
    for why in ["a key was pressed", "a person is attached"] {
        let (host, mut fake, turn, hook, question) = asking(ALONE, tool("ls")).await;
        assert!(question.takes_reason);
        let view = StreamOutputRequest { terminal_id: fake.terminal.clone(), ..Default::default() };
        let mut _viewing = None;
        match why {
            "a key was pressed" => host.type_in(&fake.terminal, "\x1b[B").await,
            _ => _viewing = Some(ok(host.terminals().stream_output(view)).await),
        }
        assert_eq!(fake.answer_of(hook).await, Value::Null);
        host.until_explained(&fake.terminal, why).await;
        let left = host.until_questions(&turn, 1).await.remove(0);
        assert_eq!((&left.question_id, left.takes_reason), (&question.question_id, false));
        fake.typed().await;
        host.answer(&left, APPROVE).outcome().await.unwrap();
        assert_eq!(fake.read_until("\r").await, "\r");
    }
}

#[tokio::test]
async fn in_a_persons_own_turn_it_waits_only_while_a_caller_looks_for_questions() {
    let (host, mut fake) = start(ALONE).await;
    fake.confirm("typed by hand").await;
    let hook = fake.ask(tool("ls")).await;
    assert_eq!(fake.answer_of(hook).await, Value::Null);
    host.until_explained(&fake.terminal, "no caller is there").await;
    fake.hook_with("PostToolUse", tool("ls")).await;

    assert_eq!(host.questions().await, []);
    let hook = fake.ask(tool("pwd")).await;
    let question = eventually("the question", async || host.questions().await.pop()).await;
    host.answer(&question, APPROVE).outcome().await.unwrap();
    assert_eq!(fake.answer_of(hook).await, allowed());
}

/// An agent that runs in a terminal of the host's, and reports as if another program owned that.
async fn external(config: &str) -> (Host, Fake, String) {
    let host = Host::with_config(config).await;
    let pane = host.open_terminal("AGENTHOST_TERMINAL_ID=pane fake").await.terminal_id;
    let mut fake = host.next_fake().await;
    fake.raw_mode().await;
    fake.confirm("typed by hand").await;
    (host, fake, pane)
}

#[tokio::test]
async fn an_external_terminal_is_answered_through_its_hook_and_no_longer_without() {
    let (host, mut fake, _) = external(BESIDE).await;
    let hook = fake.ask(tool("ls")).await;
    let question = eventually("the question", async || host.questions().await.pop()).await;
    host.answer(&question, APPROVE).outcome().await.unwrap();
    assert_eq!(fake.answer_of(hook).await, allowed());

    let hook = fake.ask(tool("pwd")).await;
    eventually("the next question", async || host.questions().await.pop()).await;
    signal(hook, Signal::KILL);
    let left = eventually("no option", async || host.questions().await.pop().filter(|it| it.options.is_empty())).await;
    refused(host.answer(&left, APPROVE).outcome().await, Code::FailedPrecondition, "EXTERNAL_TERMINAL");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_key_in_an_external_terminal_lets_the_hook_go() {
    let (host, mut fake, pane) = external(ALONE).await;
    host.questions().await;
    let hook = fake.ask(tool("ls")).await;
    until("a key to count", async || {
        host.type_in(&pane, "z").await;
        fake.read_until("z").await;
        host.questions().await.pop().is_some_and(|question| question.options.is_empty())
    })
    .await;
    host.until_explained("pane", "a key was pressed").await;
    assert_eq!(fake.answer_of(hook).await, Value::Null);
}

#[tokio::test]
async fn a_hook_that_hides_the_dialog_lets_go_of_a_host_that_is_frozen_or_gone() {
    for stop in [Signal::STOP, Signal::KILL] {
        let (mut host, mut fake, _, hook, question) = asking(ALONE, tool("ls")).await;
        signal(host.pid(), stop);
        assert_eq!(fake.answer_of(hook).await, Value::Null);
        if stop == Signal::STOP {
            signal(host.pid(), Signal::CONT)
        } else {
            host.start_again().await
        }
        host.answer(&question, APPROVE).outcome().await.unwrap();
        assert_eq!(fake.read_until("\r").await, "\r");
    }
}

#[tokio::test]
async fn a_hook_beside_the_dialog_rides_out_a_crash_and_ends_with_its_question() {
    let (mut host, mut fake, turn, first, _) = asking(BESIDE, tool("ls")).await;
    let second = fake.ask(tool("pwd")).await;
    let open = host.until_questions(&turn, 2).await;
    host.crash().await;
    host.start_again().await;
    until("the hooks to be back", async || host.questions().await == open).await;
    host.answer(&open[1], APPROVE).outcome().await.unwrap();
    assert_eq!(fake.answer_of(second).await, allowed());
    fake.stop("done").await;
    assert_eq!(fake.answer_of(first).await, Value::Null);
}

#[tokio::test]
async fn a_listed_question_is_still_open_after_a_crash_before_its_hook_is_back() {
    let (mut host, mut fake) = start(BESIDE).await;
    let hook = fake.ask(tool("ls")).await;
    let listed = eventually("a question", async || host.questions().await.pop()).await;
    freeze(hook).await;
    host.crash().await;
    host.start_again().await;
    assert_eq!(host.questions().await.pop().map(|it| it.question_id).as_ref(), Some(&listed.question_id));
    signal(hook, Signal::CONT);
}

#[tokio::test]
async fn a_question_among_a_turns_events_is_still_open_after_a_crash() {
    let (mut host, mut fake) = start(BESIDE).await;
    let turn = host.running_turn(&mut fake, "work").await;
    let request = WatchTurnRequest { turn_id: turn.turn_id, ..Default::default() };
    let mut events = ok(host.agents().watch_turn(request)).await;
    let hook = fake.ask(tool("ls")).await;
    let told = eventually("a question", async || match events.message().await.unwrap().unwrap().event {
        Some(watch_turn_response::Event::Question(question)) => Some(question.question_id),
        _ => None,
    })
    .await;
    freeze(hook).await;
    host.crash().await;
    host.start_again().await;
    assert_eq!(host.questions().await.pop().map(|it| it.question_id), Some(told));
    signal(hook, Signal::CONT);
}

#[tokio::test]
async fn an_answer_that_its_hook_reads_too_late_is_dropped() {
    let config = format!("{BESIDE}\ndialogs = [{{ when.screen = 'Allow' }}]");
    let (host, mut fake, _, hook, question) = asking(&config, tool("ls")).await;
    freeze(hook).await;
    refused(host.answer(&question, APPROVE).outcome().await, Code::FailedPrecondition, "CANNOT_RESPOND");
    signal(hook, Signal::CONT);
    assert_eq!((fake.answer_of(hook).await, host.questions().await.len()), (Value::Null, 1));
}

#[tokio::test]
async fn a_bare_denial_ends_the_turn_by_the_hook_or_else_by_the_interrupt_keys() {
    let stops = format!("{BESIDE}\nanswers.output = '\"{{decision}}\"'\nanswers.stop = '\"stop\"'");
    let (host, mut fake, turn, hook, question) = asking(&stops, tool("ls")).await;
    host.answer(&question, DENY).outcome().await.unwrap();
    assert_eq!(
        (fake.answer_of(hook).await, host.turn_now(&turn).await.status()),
        (json!("stop"), TurnStatus::Interrupted)
    );

    let (host, mut fake, turn, hook, question) = asking(ALONE, tool("ls")).await;
    let response = host.answer(&question, DENY);
    fake.read_until(ESC).await;
    fake.hook("Interrupt").await;
    response.outcome().await.unwrap();
    assert_eq!(
        (fake.answer_of(hook).await, host.turn_now(&turn).await.status()),
        (Value::Null, TurnStatus::Interrupted)
    );
}

#[tokio::test]
async fn a_form_is_filled_in_at_once() {
    let field =
        |text, several| json!({"question": text, "multiSelect": several, "options": [{"label": "a"}, {"label": "b"}]});
    let form = json!({"tool_name": "AskUserQuestion", "tool_input": {"questions": [field("One?", false), field("Two?", true)]}});
    let (host, mut fake, _, hook, question) = asking(BESIDE, form).await;
    assert_eq!((question.kind(), question.text.as_str(), question.fields.len()), (QuestionKind::Form, "One?\nTwo?", 2));
    refused(host.answer(&question, APPROVE).outcome().await, Code::FailedPrecondition, "CANNOT_RESPOND");
    let shown = host.run(&["questions", "--all"]).await.stdout;
    assert!(shown.contains("--answer 1=VALUE --answer 2=VALUE") && !shown.contains("--approve"), "{shown}");
    host.run(&["respond", &fake.terminal, "--answer", "2=b", "--answer", "1=x=y", "--answer", "2=a"]).await;
    assert_eq!(fake.answer_of(hook).await, json!({"behavior": "allow", "answers": [["x=y"], ["b", "a"]]}));
}

#[tokio::test]
async fn a_call_is_whole_up_to_the_limit_and_marked_as_cut_past_it() {
    let room = (1 << 20) - r#"{"command":"TAIL"}"#.len();
    let command = |length| format!("{}TAIL", "a".repeat(length));
    let (host, mut fake, turn, _, whole) = asking(BESIDE, tool(&command(room))).await;
    assert!(!whole.truncated && whole.text.ends_with("TAIL") && whole.input_json.len() == 1 << 20);
    assert!(host.binding(&fake.terminal).await.unwrap().detail.len() <= 2048);

    for (count, length) in [(2, room), (3, room + 1), (4, 5 << 20)] {
        fake.ask(tool(&command(length))).await;
        let question_id = host.until_questions(&turn, count).await.remove(count - 1).question_id;
        let alone = ok(host.agents().list_questions(ListQuestionsRequest { question_id, ..Default::default() })).await;
        assert_eq!(alone.questions[0].truncated, length > room);
    }
    // Together they would not fit one response.
    assert_eq!(host.questions().await.iter().map(|it| it.truncated).collect::<Vec<_>>(), [false, true, true, true]);
}

#[tokio::test]
async fn no_character_of_a_call_can_hide_a_part_of_it() {
    let input = json!({"command": "rm x\r\x1b[2Kls \u{202e}\nAnswer with", "note": "\u{9b}2J\u{2066}"});
    let (host, fake, _, _, question) = asking(BESIDE, json!({"tool_name": "Bash", "tool_input": input})).await;
    assert_eq!(question.text, "Bash: rm x\\r\\u{1b}[2Kls \\u{202e}\nAnswer with");
    assert_eq!(host.binding(&fake.terminal).await.unwrap().detail, question.text);
    assert_eq!(serde_json::from_str::<Value>(&question.input_json).unwrap(), input);
    let shown = host.run(&["questions", &fake.terminal]).await.stdout + &question.input_json;
    assert!(!shown.contains(['\r', '\x1b', '\u{9b}', '\u{202e}', '\u{2066}']), "{shown:?}");
    assert!(shown.contains("  │ Answer with\n") && shown.contains("note: \\u{9b}2J\\u{2066}"), "{shown}");
}
