//! Prompt's options, and the waits.

use super::*;

#[tokio::test]
async fn a_prompt_without_wait_returns_at_once_and_is_picked_up_later() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let turn = host.send_prompt(&fake.terminal, "hello").await;
    assert_eq!((turn.status(), &turn.terminal_id), (TurnStatus::Queued, &fake.terminal));
    fake.answer("hello", "hi").await;
    assert_eq!(outcome(&host.settled(&turn).await), (TurnStatus::Completed, "hi"));
    let binding = host.binding(&fake.terminal).await.unwrap();
    assert_eq!((binding.turns_finished, binding.last_turn_status()), (1, TurnStatus::Completed));
}

#[tokio::test]
async fn a_timeout_ends_the_wait_and_not_the_turn() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let request = PromptRequest { wait: true, timeout: millis(50), ..prompt(&fake.terminal, "slow") };
    let turn = host.try_prompt(request).await.unwrap();
    assert_eq!(turn.status(), TurnStatus::Queued);
    fake.read_prompt().await;
    fake.confirm("slow").await;
    assert_eq!(host.wait_for(&turn, millis(50)).await.status(), TurnStatus::Running);
    fake.stop("done").await;
    assert_eq!(outcome(&host.settled(&turn).await), (TurnStatus::Completed, "done"));
}

#[tokio::test]
async fn a_repeated_request_id_gets_the_first_turn_even_after_a_hang_up_and_the_terminal_closing() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let request = PromptRequest { request_id: "r1".into(), ..prompt(&fake.terminal, "once") };
    let (mut agents, waiting) = (host.agents(), PromptRequest { wait: true, ..request.clone() });
    let first = Pending::new(async move { agents.prompt(waiting).await });
    fake.read_prompt().await;
    first.abandon();
    let turn = host.try_prompt(PromptRequest { refuse_if_busy: true, ..request.clone() }).await.unwrap();
    fake.confirm("once").await;
    fake.stop("reply").await;
    let done = host.settled(&turn).await;
    assert_eq!(outcome(&done), (TurnStatus::Completed, "reply"));
    assert_eq!(host.try_prompt(request.clone()).await.unwrap(), done);

    host.send_prompt(&fake.terminal, "next").await;
    assert_eq!(fake.read_prompt().await, "next");
    host.dispose(&fake.terminal).await;
    assert_eq!(host.try_prompt(request.clone()).await.unwrap(), done);
    let fresh = PromptRequest { request_id: "r2".into(), ..request };
    refused(host.try_prompt(fresh).await, Code::NotFound, "TERMINAL_NOT_FOUND");
}

#[tokio::test]
async fn a_request_id_is_refused_for_another_text_in_its_own_workspace_only() {
    let (host, here) = start_echo().await;
    let launch = GetOrCreateRequest { workspace_id: "another".into(), timeout: millis(60_000), ..host.request("echo") };
    let there = host.get_or_create(launch).outcome().await.unwrap().binding.unwrap().terminal_id;
    let with_id = |terminal, text| PromptRequest { request_id: "r".into(), wait: true, ..prompt(terminal, text) };
    assert_eq!(host.try_prompt(with_id(&here, "one")).await.unwrap().reply, "one");
    refused(host.try_prompt(with_id(&here, "two")).await, Code::AlreadyExists, "REQUEST_ID_REUSED");
    assert_eq!(host.try_prompt(with_id(&there, "two")).await.unwrap().reply, "two");
}

#[tokio::test]
async fn queue_timeout_ends_only_the_prompt_that_still_waits() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let running = host.running_turn(&mut fake, "first").await;
    let patient = host.send_prompt(&fake.terminal, "second").await;
    assert_turn(&patient, TurnStatus::Queued, "earlier prompt");
    host.assert_holds_prompts(&mut fake).await;
    fake.stop("one").await;
    fake.answer("second", "two").await;
    assert_eq!([host.settled(&running).await.reply, host.settled(&patient).await.reply], ["one", "two"]);
}

#[tokio::test]
async fn refuse_if_busy_refuses_whatever_would_have_to_wait() {
    let (host, mut fake) = start(SCREEN_RULES).await;
    let request = PromptRequest { refuse_if_busy: true, ..prompt(&fake.terminal, "now") };
    let why = async || refused(host.try_prompt(request.clone()).await, Code::FailedPrecondition, "AGENT_BUSY");
    fake.confirm("typed by a person").await;
    assert_contains(&why().await, "working");
    fake.ask_to_run("ls").await;
    assert_contains(&why().await, "waiting");
    fake.stop("").await;
    fake.draw(&host, "idle", "Menu").await;
    assert_contains(&why().await, "dialog");
    fake.draw(&host, "idle", "> x").await;
    host.type_in(&fake.terminal, "x").await;
    assert_contains(&why().await, "unsent text");
    host.type_in(&fake.terminal, "\x7f").await;
    fake.read_until("\x7f").await;

    host.try_prompt(request.clone()).await.unwrap();
    assert_contains(&why().await, "earlier prompt");
    assert_eq!(fake.read_prompt().await, "now");
}

#[tokio::test]
async fn a_leading_slash_is_text_unless_a_command_is_asked_for() {
    let (host, echo) = start_echo().await;
    let session = async || host.binding(&echo).await.unwrap().agent_session_id;
    let before = session().await;
    for text in ["/clear", "!rm -rf x"] {
        assert_eq!(outcome(&host.ask_and_wait(&echo, text).await), (TurnStatus::Completed, text));
    }
    assert_eq!(session().await, before);

    let command = |text| PromptRequest { as_command: true, wait: true, ..prompt(&echo, text) };
    assert_eq!(outcome(&host.try_prompt(command("/clear")).await.unwrap()), (TurnStatus::Completed, ""));
    assert_eq!(outcome(&host.try_prompt(command("plain")).await.unwrap()), (TurnStatus::Completed, "plain"));
    assert_ne!(session().await, before);
}

#[tokio::test]
async fn a_command_gets_one_enter_and_is_not_done_while_the_box_holds_it() {
    let (host, mut fake) = start(SCREEN_RULES).await;
    let turn = host.try_prompt(PromptRequest { as_command: true, ..prompt(&fake.terminal, "/x") }).await.unwrap();
    fake.draw(&host, "idle", "> /x").await;
    assert_eq!(fake.read_prompt().await, "/x");
    assert_eq!(host.wait_for(&turn, millis(2000)).await.status(), TurnStatus::Running);
    fake.draw(&host, "idle", ">").await;
    assert_eq!(host.settled(&turn).await.status(), TurnStatus::Completed);
    assert_eq!(fake.typed().await, "");
}

#[tokio::test]
async fn a_prompt_for_one_conversation_never_reaches_another() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let terminal = fake.terminal.clone();
    let for_session = |session: &str| PromptRequest { agent_session_id: session.into(), ..prompt(&terminal, session) };
    let wrong = host.try_prompt(for_session("unknown")).await.unwrap();
    assert_turn(&wrong, TurnStatus::NotDelivered, "conversation");

    fake.confirm("typed by a person").await;
    let outlived = host.try_prompt(for_session(&fake.session)).await.unwrap();
    assert_eq!(outlived.status(), TurnStatus::Queued);
    fake.session = "second".into();
    fake.hook("SessionStart").await;
    assert_turn(&host.settled(&outlived).await, TurnStatus::NotDelivered, "conversation");
    host.try_prompt(for_session("second")).await.unwrap();
    assert_eq!(fake.read_prompt().await, "second");
}

#[tokio::test]
async fn prompts_run_one_at_a_time_in_the_order_they_came() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let mut turns = Vec::new();
    for text in ["a", "b", "c"] {
        turns.push((text, host.send_prompt(&fake.terminal, text).await));
    }
    for (text, turn) in &turns {
        assert_eq!(fake.read_prompt().await, *text);
        fake.confirm(text).await;
        fake.assert_no_keys().await;
        fake.stop(&text.to_uppercase()).await;
        assert_eq!(host.settled(turn).await.reply, text.to_uppercase());
    }
}

#[tokio::test]
async fn concurrent_callers_each_get_their_own_reply() {
    let (host, echo) = start_echo().await;
    let texts: Vec<String> = (0..32).map(|caller| format!("{} {caller}", "the same long opening".repeat(5))).collect();
    let call = |text: &String| {
        let (mut agents, request) = (host.agents(), PromptRequest { wait: true, ..prompt(&echo, text) });
        Pending::new(async move { agents.prompt(request).await })
    };
    for (call, text) in texts.iter().map(call).collect::<Vec<_>>().into_iter().zip(&texts) {
        assert_eq!(outcome(&call.outcome().await.unwrap().turn.unwrap()), (TurnStatus::Completed, text.as_str()));
    }
    assert_eq!(host.binding(&echo).await.unwrap().turns_finished, 32);
}

#[tokio::test]
async fn a_prompt_of_one_mebibyte_arrives_whole_and_a_longer_one_is_refused_whole() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let text = "żółć, line 1\n".chars().cycle().take(13 * 61_680).collect::<String>() + &"x".repeat(16);
    assert_eq!(text.len(), 1 << 20);
    let over = host.try_prompt(prompt(&fake.terminal, &format!("{text}!"))).await;
    assert_contains(&refused(over, Code::ResourceExhausted, "LIMIT_REACHED"), "limits.prompt_bytes");

    let turn = host.send_prompt(&fake.terminal, &text).await;
    assert!(fake.read_prompt().await == text, "the prompt was changed");
    for (event, prompt, reply) in [("Start", &*text, ""), ("Stop", "", &*text)] {
        let event = host.event(&fake.terminal, event);
        host.report(ReportEventRequest { prompt: prompt.into(), reply: reply.into(), ..event }).await;
    }
    assert!(host.settled(&turn).await.reply == text, "the reply was changed");
}

#[tokio::test]
async fn a_full_queue_refuses_and_names_its_limit() {
    let (host, mut fake) = start("[limits]\nqueued_prompts = 1").await;
    fake.confirm("typed by a person").await;
    host.send_prompt(&fake.terminal, "fits").await;
    let over = host.try_prompt(prompt(&fake.terminal, "too many")).await;
    assert_contains(&refused(over, Code::ResourceExhausted, "LIMIT_REACHED"), "limits.queued_prompts");
}

#[tokio::test]
async fn a_prompt_needs_text_and_a_hosted_agent() {
    let (host, fake) = start(HOOKS_ONLY).await;
    let shell = host.open_terminal("").await.terminal_id;
    host.report(host.event("pane", "Attached")).await;
    for (terminal, text, code, reason) in [
        (fake.terminal.as_str(), "", Code::InvalidArgument, "INVALID_ARGUMENT"),
        (&fake.terminal, "\u{feff} \r\n", Code::InvalidArgument, "INVALID_ARGUMENT"),
        ("", "hi", Code::InvalidArgument, "INVALID_ARGUMENT"),
        ("nowhere", "hi", Code::NotFound, "TERMINAL_NOT_FOUND"),
        (&shell, "hi", Code::FailedPrecondition, "NO_AGENT"),
        ("pane", "hi", Code::FailedPrecondition, "EXTERNAL_TERMINAL"),
    ] {
        refused(host.try_prompt(prompt(terminal, text)).await, code, reason);
    }
    let unknown = Turn { turn_id: "turn-0".into(), ..Default::default() };
    let request = WaitForTurnRequest { turn_id: unknown.turn_id.clone(), timeout: None };
    refused(host.agents().wait_for_turn(request).await, Code::NotFound, "TURN_NOT_FOUND");
    refused(host.cancel(&unknown).outcome().await, Code::NotFound, "TURN_NOT_FOUND");
}

#[tokio::test]
async fn wait_for_state_returns_on_any_named_state_and_fails_on_timeout_or_removal() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let terminal = fake.terminal.clone();
    let wait = |states: &[AgentState], timeout| host.wait_for_states(&terminal, states, timeout);
    assert_eq!(wait(&[AgentState::Idle], 0).outcome().await.unwrap().binding, host.binding(&terminal).await);
    let late = wait(&[AgentState::Working], 20).outcome().await;
    assert_contains(&refused(late, Code::DeadlineExceeded, "WAIT_TIMEOUT"), "IDLE");
    refused(wait(&[], 20).outcome().await, Code::InvalidArgument, "INVALID_ARGUMENT");

    let (asks, never) = (wait(&[AgentState::Failed, AgentState::Waiting], 60_000), wait(&[AgentState::Failed], 60_000));
    fake.confirm("go").await;
    fake.ask_to_run("ls").await;
    assert_eq!(asks.outcome().await.unwrap().binding.unwrap().detail, "Bash: ls");
    fake.hook("SessionEnd").await;
    refused(never.outcome().await, Code::FailedPrecondition, "NO_AGENT");
}
