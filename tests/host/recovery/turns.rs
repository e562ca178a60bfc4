//! A turn goes on across a crash, and no prompt is typed twice.

use super::*;

async fn start() -> (Host, Fake) {
    let host = Host::with_config(PATIENT).await;
    let (fake, _) = host.launch_fake().await;
    (host, fake)
}

#[tokio::test]
async fn a_running_turn_goes_on_and_the_queue_follows_in_order() {
    let (mut host, mut fake) = start().await;
    let mut turns = Vec::new();
    for text in ["one", "two", "three", "four"] {
        turns.push((text, prompt(&host, &fake.terminal, text).await));
    }
    for (text, turn) in &turns {
        take(&mut fake, text).await;
        crash_and_start(&mut host).await;
        assert_eq!(wait_for(&host, turn, millis(0)).await.status(), TurnStatus::Running);
        reply(&mut fake, text).await;
        assert_eq!(outcome(&host, turn).await, completed(text));
    }
    assert_eq!(fake.typed().await, "");
}

#[tokio::test]
async fn a_turn_that_ends_with_no_host_has_its_reply_on_the_next() {
    let (mut host, mut fake) = start().await;
    let turn = prompt(&host, &fake.terminal, "work").await;
    take(&mut fake, "work").await;
    host.crash().await;
    reply(&mut fake, "done").await;
    host.start_again().await;
    assert_eq!(wait_for(&host, &turn, millis(0)).await.reply, "done");
}

#[tokio::test]
async fn a_request_id_still_finds_its_turn_and_refuses_other_text() {
    let (mut host, mut fake) = start().await;
    let turn = prompt(&host, &fake.terminal, "once").await;
    take(&mut fake, "once").await;
    crash_and_start(&mut host).await;
    assert_eq!(prompt(&host, &fake.terminal, "once").await.turn_id, turn.turn_id);
    reply(&mut fake, "done").await;
    crash_and_start(&mut host).await;

    let again = prompt(&host, &fake.terminal, "once").await;
    assert_eq!((again.turn_id, again.reply), (turn.turn_id, "done".into()));
    let (terminal_id, request_id) = (fake.terminal.clone(), "once".into());
    let other = PromptRequest { terminal_id, request_id, text: "other".into(), ..Default::default() };
    refused(host.agents().prompt(other).await, Code::AlreadyExists, "REQUEST_ID_REUSED");
    assert_takes_prompts(&host, &mut fake).await;
}

#[tokio::test]
async fn a_turn_in_doubt_ends_unknown_and_is_never_typed_again() {
    let (mut host, mut fake) = start().await;
    let turn = prompt(&host, &fake.terminal, "maybe").await;
    let next = prompt(&host, &fake.terminal, "next").await;
    fake.read_until("maybe\n").await;
    crash_and_start(&mut host).await;

    assert_eq!(outcome(&host, &turn).await.0, TurnStatus::Unknown);
    assert_eq!(prompt(&host, &fake.terminal, "maybe").await.status(), TurnStatus::Unknown);
    let ran = host.run(&["ask", "fake", "maybe", "--request-id", "maybe"]).await;
    assert_eq!(ran.code, Some(8), "{ran:?}");
    assert_contains(&ran.stderr, "may or may not have taken it");
    take(&mut fake, "next").await;
    reply(&mut fake, "fine").await;
    assert_eq!(outcome(&host, &next).await, completed("fine"));
}

#[tokio::test]
async fn a_confirmation_in_the_spool_ends_the_doubt() {
    let (mut host, mut fake) = start().await;
    let turn = prompt(&host, &fake.terminal, "work").await;
    fake.read_until("work\n").await;
    host.crash().await;
    fake.hook_with("UserPromptSubmit", json!({"prompt": "work"})).await;
    host.start_again().await;
    assert_eq!(wait_for(&host, &turn, millis(0)).await.status(), TurnStatus::Running);
    reply(&mut fake, "done").await;
    assert_eq!(outcome(&host, &turn).await, completed("done"));
}

#[tokio::test]
async fn a_question_is_still_open_under_its_id() {
    let (mut host, mut fake) = start().await;
    let turn = prompt(&host, &fake.terminal, "work").await;
    take(&mut fake, "work").await;
    fake.hook_with("PermissionRequest", json!({"message": "May I?"})).await;
    let asked = wait_for(&host, &turn, None).await;
    assert_eq!(asked.status(), TurnStatus::Waiting);
    crash_and_start(&mut host).await;
    assert_eq!(wait_for(&host, &turn, None).await, asked);
}

#[tokio::test]
async fn the_turns_of_an_agent_that_died_with_no_host_say_so() {
    let (mut host, mut fake) = start().await;
    let (running, queued) = (prompt(&host, &fake.terminal, "one").await, prompt(&host, &fake.terminal, "two").await);
    take(&mut fake, "one").await;
    host.crash().await;
    kill(fake.pid).await;
    host.start_again().await;
    assert_eq!(outcome(&host, &running).await.0, TurnStatus::AgentExited);
    assert_eq!(outcome(&host, &queued).await.0, TurnStatus::NotDelivered);
}

#[tokio::test]
async fn a_persons_draft_still_holds_prompts_back() {
    let (mut host, mut fake) = start().await;
    host.type_in(&fake.terminal, "half a li").await;
    hand_over(&mut host).await;
    host.start_again().await;
    let (terminal_id, queue_timeout) = (fake.terminal.clone(), millis(500));
    let request = PromptRequest { terminal_id, queue_timeout, text: "held".into(), wait: true, ..Default::default() };
    assert_eq!(ok(host.agents().prompt(request)).await.turn.unwrap().status(), TurnStatus::NotDelivered);
    host.type_in(&fake.terminal, "ne\r").await;
    assert_eq!(fake.read_until("\n").await, "half a line\n");
}
