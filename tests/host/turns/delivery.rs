//! A prompt is typed once, and only into its agent's empty input box.

use super::*;

#[tokio::test]
async fn an_agent_that_swallows_every_enter_gets_the_text_once_and_the_turn_is_not_delivered() {
    let (host, mut fake) = start(r#"input.submit_timeout = "5s""#).await;
    let terminal = fake.terminal.clone();
    let (text, turn) = tokio::join!(fake.read_prompt(), host.ask_and_wait(&terminal, "lost"));
    assert_eq!(text, "lost");
    assert_turn(&turn, TurnStatus::NotDelivered, "did not confirm");

    host.send_prompt(&terminal, "next").await;
    assert_eq!(fake.read_keys(CTRL_U).await, CTRL_U);
    assert_eq!(fake.read_prompt().await, "next");
}

#[tokio::test]
async fn a_late_confirmation_completes_the_turn_and_only_enter_is_repeated() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let turn = host.send_prompt(&fake.terminal, "late").await;
    fake.read_prompt().await;
    for _ in 0..2 {
        assert_eq!(fake.read_until("\r").await, "\r");
    }
    assert_turn(&host.turn_now(&turn).await, TurnStatus::Queued, "not confirmed");
    fake.confirm("late").await;
    fake.stop("done").await;
    assert_eq!(outcome(&host.settled(&turn).await), (TurnStatus::Completed, "done"));
    fake.assert_no_keys().await;
}

#[tokio::test]
async fn enters_do_not_pile_up_behind_an_agent_that_is_busy_elsewhere() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let turn = host.send_prompt(&fake.terminal, "late").await;
    fake.read_until(PASTE_END).await;
    // Long enough for two repeats, which a later dialog would take for approvals.
    assert_eq!(host.wait_for(&turn, millis(3500)).await.status(), TurnStatus::Queued);
    fake.confirm("late").await;
    assert_eq!(fake.read_until("\r").await + &fake.typed().await, "\r");
}

#[tokio::test]
async fn enter_is_not_repeated_once_a_person_has_typed() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let turn = host.send_prompt(&fake.terminal, "ours").await;
    fake.read_prompt().await;
    host.type_in(&fake.terminal, "theirs").await;
    assert_eq!(fake.read_keys("theirs").await, "theirs");
    assert_eq!(host.wait_for(&turn, millis(2000)).await.status(), TurnStatus::Queued);
    assert_eq!(fake.typed().await, "");
}

#[tokio::test]
async fn a_prompt_that_is_never_read_is_taken_back() {
    let (host, mut fake) = start(r#"input.submit_timeout = "300ms""#).await;
    let turn = host.ask_and_wait(&fake.terminal, &"unread ".repeat(20_000)).await;
    assert_turn(&turn, TurnStatus::NotDelivered, "not reading");
    assert_eq!(fake.read_until(PASTE_END).await + &fake.typed().await, PASTE_END);
}

#[tokio::test]
async fn a_prompt_waits_for_half_a_typed_line_to_be_erased_or_sent() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    for rest in ["\x7f\x7f\x7f\x7f", CTRL_U, " more\r"] {
        host.type_in(&fake.terminal, "half").await;
        fake.read_until("half").await;
        host.assert_holds_prompts(&mut fake).await;
        let turn = host.send_prompt(&fake.terminal, "ours").await;
        assert_turn(&turn, TurnStatus::Queued, "unsent text");
        host.type_in(&fake.terminal, rest).await;
        assert_eq!(fake.read_until(rest).await, rest);
        if rest.ends_with('\r') {
            fake.confirm("half more").await;
            fake.stop("for the person").await;
        }
        fake.answer("ours", "for the caller").await;
        assert_eq!(host.settled(&turn).await.reply, "for the caller");
    }
}

#[tokio::test]
async fn a_draft_that_was_erased_by_keys_the_host_does_not_know_ends_when_the_box_shows_empty() {
    let (host, mut fake) = start(SCREEN_RULES).await;
    fake.draw(&host, "idle", "> word").await;
    host.type_in(&fake.terminal, "word\x17").await;
    fake.read_until("\x17").await;
    host.assert_holds_prompts(&mut fake).await;
    host.send_prompt(&fake.terminal, "ours").await;
    fake.draw(&host, "idle", ">").await;
    assert_eq!(fake.read_prompt().await, "ours");
}

#[tokio::test]
async fn a_prompt_is_never_typed_into_a_dialog() {
    let (host, mut fake) = start(SCREEN_RULES).await;
    fake.draw(&host, "idle", "Allow?").await;
    fake.ask_to_run("ls").await;
    host.assert_holds_prompts(&mut fake).await;
    fake.draw(&host, "idle", "Menu").await;
    fake.stop("").await;
    host.assert_holds_prompts(&mut fake).await;
    let turn = host.send_prompt(&fake.terminal, "ours").await;
    host.until_turn(&turn, TurnStatus::Queued, "dialog").await;
    fake.draw(&host, "idle", ">").await;
    assert_eq!(fake.read_prompt().await, "ours");
}

#[tokio::test]
async fn escape_sequences_in_a_prompt_arrive_as_visible_text() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    host.send_prompt(&fake.terminal, "a\x1b[201~\r!rm x\r\n\x03\x04\x1a\x7f\u{9b}201~\0\tz").await;
    assert_eq!(fake.read_prompt().await, "a␛[201~\n!rm x\n␃␄␚\u{fffd}\u{fffd}201~␀\tz");
}

/// Has the shell run a command of the test's own, so that it is past whatever was typed before.
async fn assert_shell_ran_nothing(host: &Host, terminal: &str) {
    until("the shell to run a command", async || {
        host.type_in(terminal, "echo back-$((6*7))\n").await;
        host.screen(terminal).await.contains("back-42")
    })
    .await;
    assert!(!host.path("work/ran").exists(), "a prompt ran in the shell");
}

#[tokio::test]
async fn prompts_queued_for_an_agent_that_exits_to_a_shell_are_not_delivered() {
    let (host, mut fake) = start_in_shell(HOOKS_ONLY).await;
    let terminal = fake.terminal.clone();
    let running = host.running_turn(&mut fake, "first").await;
    let queued = [host.send_prompt(&terminal, "; touch ran ;").await, host.send_prompt(&terminal, "touch ran").await];
    fake.run("stty sane").await;
    fake.exit(0).await;
    assert_eq!(host.settled(&running).await.status(), TurnStatus::AgentExited);
    for turn in &queued {
        assert_turn(&host.settled(turn).await, TurnStatus::NotDelivered, "process ended");
    }
    assert_shell_ran_nothing(&host, &terminal).await;
}

#[tokio::test]
async fn a_prompt_typed_as_the_agent_quits_does_not_run_in_the_shell() {
    let (host, mut fake) = start_in_shell(HOOKS_ONLY).await;
    let terminal = fake.terminal.clone();
    fake.run("stty icrnl").await;
    fake.print("\x1b[?2004l").await;
    fake.draw(&host, "idle", "no paste mode").await;
    // It makes the file only if it gets an Enter of its own, and not when the test's command is joined to it.
    let turn = host.send_prompt(&terminal, "touch ran").await;
    assert_turn(&host.wait_for(&turn, millis(500)).await, TurnStatus::Queued, "not confirmed");
    fake.exit(0).await;
    assert_eq!(host.settled(&turn).await.status(), TurnStatus::NotDelivered);
    assert_shell_ran_nothing(&host, &terminal).await;
}

#[tokio::test]
async fn a_killed_agent_ends_its_turn_as_exited() {
    let (host, mut fake) = start_in_shell(HOOKS_ONLY).await;
    let turn = host.running_turn(&mut fake, "work").await;
    signal(fake.pid, Signal::KILL);
    assert_turn(&host.settled(&turn).await, TurnStatus::AgentExited, "process ended");
    assert_eq!(host.list().await, []);
}

#[tokio::test]
async fn closing_the_terminal_ends_its_turns() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let running = host.running_turn(&mut fake, "first").await;
    let queued = host.send_prompt(&fake.terminal, "second").await;
    host.dispose(&fake.terminal).await;
    assert_turn(&host.turn_now(&running).await, TurnStatus::AgentExited, "closed");
    assert_turn(&host.turn_now(&queued).await, TurnStatus::NotDelivered, "closed");
}

#[tokio::test]
async fn a_prompt_waits_for_fg_and_the_keys_typed_at_the_shell_are_no_draft() {
    let (host, mut fake) = start_as_job(HOOKS_ONLY).await;
    fake.run("stty isig icrnl").await;
    host.type_in(&fake.terminal, "\x1a").await;
    host.reach(&fake.terminal, AgentState::Suspended).await;
    let turn = host.send_prompt(&fake.terminal, "ours").await;
    assert_turn(&host.wait_for(&turn, millis(400)).await, TurnStatus::Queued, "suspended");
    host.type_in(&fake.terminal, "fg\n").await;
    assert_eq!(fake.read_until(PASTE_END).await, format!("{PASTE_START}ours{PASTE_END}"));
}

#[tokio::test]
async fn a_prompt_waits_for_an_agent_that_was_stopped_from_outside() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    freeze(fake.pid).await;
    let turn = host.send_prompt(&fake.terminal, "ours").await;
    host.until_turn(&turn, TurnStatus::Queued, "suspended").await;
    signal(fake.pid, Signal::CONT);
    fake.answer("ours", "done").await;
    assert_eq!(host.settled(&turn).await.reply, "done");
}

/// Esc before the first token, which puts `text` back in the box.
async fn escape_early(host: &Host, fake: &mut Fake, text: &str) {
    host.type_in(&fake.terminal, ESC).await;
    fake.read_until(ESC).await;
    fake.draw(host, "idle", &format!("> {text}")).await;
    host.reach(&fake.terminal, AgentState::Idle).await;
}

#[tokio::test]
async fn the_hosts_own_prompt_is_cleared_from_the_box_after_an_early_escape() {
    let (host, mut fake) = start(SCREEN_RULES).await;
    let first = host.running_turn(&mut fake, "first").await;
    host.send_prompt(&fake.terminal, "second").await;
    escape_early(&host, &mut fake, "first").await;
    assert_eq!(host.settled(&first).await.status(), TurnStatus::Interrupted);
    assert_eq!(fake.read_keys(CTRL_C).await, CTRL_C);
    fake.draw(&host, "idle", ">").await;
    assert_eq!(fake.read_prompt().await, "second");
}

#[tokio::test]
async fn a_suggestion_that_shows_once_the_box_is_cleared_is_no_draft() {
    let (host, mut fake) = start(&format!("{SCREEN_RULES}cleared_box = {{ screen = '> Try' }}")).await;
    host.running_turn(&mut fake, "first").await;
    host.send_prompt(&fake.terminal, "second").await;
    escape_early(&host, &mut fake, "first").await;
    assert_eq!(fake.read_keys(CTRL_C).await, CTRL_C);
    fake.draw(&host, "idle", "> Try this").await;
    assert_eq!(fake.read_prompt().await, "second");
}

#[tokio::test]
async fn a_persons_prompt_that_is_put_back_in_the_box_is_theirs_to_keep() {
    let (host, mut fake) = start(SCREEN_RULES).await;
    fake.draw(&host, "busy", ">").await;
    fake.confirm("theirs").await;
    escape_early(&host, &mut fake, "theirs").await;
    let turn = host.send_prompt(&fake.terminal, "ours").await;
    host.until_turn(&turn, TurnStatus::Queued, "unsent text").await;
    fake.assert_no_keys().await;
    fake.draw(&host, "idle", ">").await;
    assert_eq!(fake.read_prompt().await, "ours");
}

#[tokio::test]
async fn a_transcript_written_after_the_stop_gives_this_turns_reply_and_never_the_previous_one() {
    let config = r#"
        input.submit_timeout = "60s"
        transcript = { prompt = { text = ["{/user}"] }, reply = { text = ["{/agent}"] } }
    "#;
    let (host, mut fake) = start(config).await;
    let mut written = String::new();
    for reply in ["first reply", "second reply"] {
        let turn = host.send_prompt(&fake.terminal, "the same words").await;
        fake.read_prompt().await;
        fake.confirm("the same words").await;
        fake.hook_with("Stop", json!({"transcript_path": host.write("transcript", &written)})).await;
        assert_eq!(host.wait_for(&turn, millis(200)).await.status(), TurnStatus::Running);
        written += &format!("{}\n{}\n", json!({"user": "the same words"}), json!({"agent": reply}));
        host.write("transcript", &written);
        assert_eq!(outcome(&host.settled(&turn).await), (TurnStatus::Completed, reply));
    }
}

#[tokio::test]
async fn a_late_confirmation_of_one_prompt_is_not_taken_for_the_next_that_begins_alike() {
    let (host, mut fake) = start(r#"input.submit_timeout = "4s""#).await;
    let [first, second] = ["one", "two"].map(|part| format!("{} {part}, and report", "Follow the rules. ".repeat(5)));
    let given_up = host.send_prompt(&fake.terminal, &first).await;
    fake.read_prompt().await;
    assert_eq!(host.settled(&given_up).await.status(), TurnStatus::NotDelivered);
    let turn = host.send_prompt(&fake.terminal, &second).await;
    fake.read_until(&format!("{second}{PASTE_END}")).await;
    fake.confirm(&first).await;
    fake.stop("the first one's").await;
    assert_eq!(host.settled(&turn).await.status(), TurnStatus::NotDelivered);
}
