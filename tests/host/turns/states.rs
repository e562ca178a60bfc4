//! The state that hooks, the title, the screen and typed keys give together.

use super::*;

#[tokio::test]
async fn escape_with_no_hook_interrupts_a_turn_or_its_dialog() {
    let (host, mut fake) = start(SCREEN_RULES).await;
    for at_dialog in [false, true] {
        let turn = host.running_turn(&mut fake, "work").await;
        if at_dialog {
            fake.draw(&host, "idle", "Allow?").await;
            fake.ask_to_run("ls").await;
        }
        host.type_in(&fake.terminal, ESC).await;
        fake.read_until(ESC).await;
        fake.draw(&host, "idle", ">").await;
        let binding = host.reach(&fake.terminal, AgentState::Idle).await;
        assert_eq!((binding.last_turn_status(), binding.question_id.as_str()), (TurnStatus::Interrupted, ""));
        assert_eq!(host.turn_now(&turn).await.status(), TurnStatus::Interrupted);
    }
}

#[tokio::test]
async fn a_persons_approval_shows_as_working_before_any_hook() {
    for config in [SCREEN_RULES, HOOKS_ONLY] {
        let (host, mut fake) = start(config).await;
        let turn = host.running_turn(&mut fake, "work").await;
        fake.draw(&host, "idle", "Allow?").await;
        fake.ask_to_run("make").await;
        assert_eq!(outcome(&host.settled(&turn).await), (TurnStatus::Waiting, "Bash: make"));
        host.type_in(&fake.terminal, "1").await;
        fake.read_until("1").await;
        fake.draw(&host, "busy", "running make").await;
        host.reach(&fake.terminal, AgentState::Working).await;
        assert_eq!(outcome(&host.turn_now(&turn).await), (TurnStatus::Running, ""));

        // The key was an answer, and so left no draft.
        fake.stop("made").await;
        host.send_prompt(&fake.terminal, "next").await;
        assert_eq!(fake.read_prompt().await, "next");
    }
}

#[tokio::test]
async fn a_sibling_tool_that_finishes_leaves_the_question_open() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let turn = host.running_turn(&mut fake, "work").await;
    fake.ask_to_run("rm x").await;
    let asking = host.turn_now(&turn).await;
    assert_eq!(asking.status(), TurnStatus::Waiting);
    fake.hook_with("PostToolUse", tool("ls")).await;
    fake.hook_with("Notification", json!({"notification_type": "permission_prompt", "message": "Needs you"})).await;
    assert_eq!(host.turn_now(&turn).await, asking);
    fake.hook_with("PostToolUse", tool("rm x")).await;
    assert_eq!(host.state(&fake.terminal).await, Some(AgentState::Working));
}

#[tokio::test]
async fn a_quiet_tool_outlasts_every_timeout_of_the_host() {
    let host = Host::with_config(&SCREEN_RULES.replace("60s", "5s")).await;
    let launch = host.get_or_create(GetOrCreateRequest { idle_timeout: millis(5000), ..host.request("fake") });
    let mut fake = host.next_fake().await;
    fake.take_over(&host).await;
    fake.hook("SessionStart").await;
    launch.outcome().await.unwrap();
    let request = PromptRequest { queue_timeout: millis(5000), ..prompt(&fake.terminal, "work") };
    let turn = host.try_prompt(request).await.unwrap();
    fake.read_prompt().await;
    fake.confirm("work").await;
    fake.hook_with("PreToolUse", tool("sleep 1800")).await;
    assert_eq!(host.wait_for(&turn, millis(5500)).await.status(), TurnStatus::Running);
    assert_eq!(host.state(&fake.terminal).await, Some(AgentState::Working));
}

#[tokio::test]
async fn an_idle_title_ends_no_turn_while_a_subagent_runs_or_a_dialog_is_up() {
    let (host, mut fake) = start(SCREEN_RULES).await;
    let turn = host.running_turn(&mut fake, "work").await;
    fake.draw(&host, "idle", "Allow?").await;
    fake.ask_to_run("ls").await;
    fake.draw(&host, "done", "Allow?").await;
    host.assert_stays(&fake.terminal, AgentState::Waiting).await;

    fake.hook_with("PostToolUse", tool("ls")).await;
    fake.hook_with("SubagentStart", json!({"agent_id": "helper"})).await;
    fake.draw(&host, "done", ">").await;
    host.assert_stays(&fake.terminal, AgentState::Working).await;
    fake.hook_with("SubagentStop", json!({"agent_id": "helper"})).await;
    assert_eq!(host.settled(&turn).await.status(), TurnStatus::Completed);
}

#[tokio::test]
async fn a_turn_completes_only_when_its_subagents_have_stopped() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let turn = host.running_turn(&mut fake, "work").await;
    fake.hook_with("SubagentStart", json!({"agent_id": "helper"})).await;
    fake.stop("the parent's").await;
    fake.hook_with("PostToolUse", tool("a late one")).await;
    assert_eq!(host.turn_now(&turn).await.status(), TurnStatus::Running);
    fake.hook_with("SubagentStop", json!({"agent_id": "helper", "last_assistant_message": "the helper's"})).await;
    assert_eq!(outcome(&host.turn_now(&turn).await), (TurnStatus::Completed, "the parent's"));
}

#[tokio::test]
async fn a_subagent_that_asks_is_approved_and_stops_leaves_the_turn_running() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let turn = host.running_turn(&mut fake, "work").await;
    for event in ["SubagentStart", "UserPromptSubmit", "PermissionRequest", "PostToolUse", "Stop", "SubagentStop"] {
        fake.hook_with(event, json!({"agent_id": "helper", "tool_name": "Read"})).await;
    }
    assert_eq!(host.state(&fake.terminal).await, Some(AgentState::Working));
    assert_eq!(host.turn_now(&turn).await.status(), TurnStatus::Running);
}

#[tokio::test]
async fn a_nested_agent_that_runs_a_whole_turn_leaves_the_parents_untouched() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let turn = host.running_turn(&mut fake, "work").await;
    let before = host.binding(&fake.terminal).await;
    for program in ["fake", "other"] {
        fake.spawn(&[program], false).await;
        let mut nested = host.next_fake().await;
        nested.hook("SessionStart").await;
        nested.confirm("work").await;
        nested.stop("the nested one's").await;
        nested.hook("SessionEnd").await;
        nested.exit(0).await;
    }
    assert_eq!(host.binding(&fake.terminal).await, before);
    fake.stop("the parent's").await;
    assert_eq!(outcome(&host.settled(&turn).await), (TurnStatus::Completed, "the parent's"));
}

#[tokio::test]
async fn late_hooks_do_not_revive_a_turn_but_one_that_the_agent_starts_shows_as_working() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let turn = host.running_turn(&mut fake, "work").await;
    fake.stop("done").await;
    fake.hook_with("PostToolUse", tool("ls")).await;
    fake.hook_with("Notification", json!({"notification_type": "idle_prompt", "message": "Waiting for input"})).await;
    fake.stop("again").await;
    let binding = host.binding(&fake.terminal).await.unwrap();
    assert_eq!((binding.state(), binding.turns_finished), (AgentState::Idle, 1));

    fake.hook_with("PreToolUse", tool("make")).await;
    assert_eq!(host.state(&fake.terminal).await, Some(AgentState::Working));
    fake.stop("unasked").await;
    assert_eq!(host.binding(&fake.terminal).await.unwrap().turns_finished, 2);
    assert_eq!(outcome(&host.turn_now(&turn).await), (TurnStatus::Completed, "done"));
}

#[tokio::test]
async fn an_earlier_turns_stop_does_not_end_the_running_one() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let of = |turn: &str| json!({"turn_id": turn, "last_assistant_message": turn});
    fake.hook_with("UserPromptSubmit", of("old")).await;
    fake.hook_with("Stop", of("old")).await;
    let turn = host.send_prompt(&fake.terminal, "work").await;
    fake.read_prompt().await;
    fake.hook_with("UserPromptSubmit", of("new")).await;
    fake.hook_with("Stop", of("old")).await;
    fake.hook_with("Stop", of("new")).await;
    assert_eq!(outcome(&host.settled(&turn).await), (TurnStatus::Completed, "new"));
}

#[tokio::test]
async fn an_error_fails_the_turn_with_its_reason_by_hook_or_by_screen() {
    let (host, mut fake) = start(SCREEN_RULES).await;
    for by_hook in [true, false] {
        let turn = host.running_turn(&mut fake, "work").await;
        match by_hook {
            true => fake.hook_with("StopFailure", json!({"last_assistant_message": "usage limit"})).await,
            false => fake.draw(&host, "idle", "Error: usage limit\n>").await,
        }
        assert_eq!(outcome(&host.settled(&turn).await), (TurnStatus::Failed, "usage limit"));
        let binding = host.binding(&fake.terminal).await.unwrap();
        assert_eq!((binding.state(), binding.detail.as_str()), (AgentState::Failed, "usage limit"));
    }
}

#[tokio::test]
async fn a_prompt_with_a_new_turn_id_ends_the_open_turn_and_one_with_its_id_joins_it() {
    let (host, mut fake) = start(HOOKS_ONLY).await;
    let turn = host.send_prompt(&fake.terminal, "ours").await;
    fake.read_prompt().await;
    for prompt in ["ours", "and a person's addition"] {
        fake.hook_with("UserPromptSubmit", json!({"prompt": prompt, "prompt_id": "1"})).await;
        assert_eq!(host.turn_now(&turn).await.status(), TurnStatus::Running);
    }
    fake.hook_with("UserPromptSubmit", json!({"prompt": "after their Esc", "prompt_id": "2"})).await;
    assert_eq!(host.state(&fake.terminal).await, Some(AgentState::Working));
    fake.hook_with("Stop", json!({"last_assistant_message": "theirs", "prompt_id": "2"})).await;
    assert_eq!(host.settled(&turn).await.status(), TurnStatus::Interrupted);
    assert_eq!(host.binding(&fake.terminal).await.unwrap().turns_finished, 2);
}
