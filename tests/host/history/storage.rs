//! The history's file: who may read it, what it outlives, its bounds, and its faults.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

const FILE: &str = "state/history.db";

async fn prompts(host: &Host) -> Vec<String> {
    list(host).await.into_iter().map(|turn| turn.prompt).collect()
}

async fn stop_and_start(host: &mut Host) {
    assert_eq!(host.run(&["stop"]).await.code, Some(0));
    host.start_again().await;
}

fn history_holds(host: &Host, text: &str) -> bool {
    let bytes = [FILE, "state/history.db-wal"].map(|name| fs::read(host.path(name)).unwrap_or_default()).concat();
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

#[tokio::test]
async fn is_private_and_outlives_a_stop_with_the_turn_that_the_stop_ended() {
    let (mut host, mut fake) = start("").await;
    let ended = typed_turn(&host, "a", "first", json!([usage("r", 3)])).await;
    begin(&host, &mut fake, "cut short").await;
    stop_and_start(&mut host).await;
    let turns = list(&host).await;
    assert_eq!((turns[0].status(), &turns[1..]), (TurnStatus::AgentExited, &[ended][..]));
    for name in [FILE, "state/history.db-wal"] {
        assert_eq!(host.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[tokio::test]
async fn a_crash_right_after_an_outcome_changes_nothing_of_it() {
    let (mut host, mut fake) = start("").await;
    for text in ["one", "two", "three"] {
        let turn = begin(&host, &mut fake, text).await;
        tell(&mut fake, json!([usage(text, 3)])).await;
        let (told, ()) = tokio::join!(wait(&host, &turn), stop(&mut fake, text));
        host.crash().await;
        host.start_again().await;
        assert_eq!(wait(&host, &turn).await, told);
    }
}

#[tokio::test]
async fn a_turn_that_only_the_history_has_as_open_is_ended() {
    let (mut host, mut fake) = start("").await;
    fake.hook_with("UserPromptSubmit", json!({"prompt": "typed"})).await;
    tell(&mut fake, json!([{"type": "text", "text": "Hello"}])).await;
    let turn = list(&host).await.remove(0).turn_id;
    watch(&host, &turn, "").await.expect("Hello").await;
    host.crash().await;
    signal(fake.pid, Signal::KILL);
    for name in ["checkpoint.db", "checkpoint.db-wal"] {
        fs::remove_file(host.path(format!("state/{name}"))).unwrap();
    }
    host.start_again().await;
    assert_eq!(watch(&host, &turn, "").await.rest().await, ["Hello", "ended Unknown"]);
}

#[tokio::test]
async fn erasing_leaves_no_word_of_the_workspace_and_all_of_the_others() {
    let (host, mut fake) = start("").await;
    let turn = begin(&host, &mut fake, "a secret prompt").await;
    tell(&mut fake, json!([{"type": "text", "text": "a secret remark"}])).await;
    stop(&mut fake, "a secret reply").await;
    wait(&host, &turn).await;
    typed_turn(&host, "other", "kept", json!([])).await;
    until("the turn to be stored", async || history_holds(&host, "secret reply")).await;

    let erased = ok(host.agents().erase_history(EraseHistoryRequest { workspace_id: host.workspace() })).await;
    assert_eq!((erased.turns_erased, prompts(&host).await), (1, vec!["kept".to_owned()]));
    assert!(!history_holds(&host, "secret"));
    let turn = wait(&host, &turn).await;
    assert_eq!((turn.status(), &*turn.reply, &*turn.prompt), (TurnStatus::Completed, "", ""));
    assert_contains(&turn.detail, "erased");
}

#[tokio::test]
async fn the_oldest_turns_go_by_size_and_by_age() {
    let host = Host::with_config("[history]\nmax_bytes = 500_000").await;
    for number in 0..8 {
        typed_turn(&host, "a", &format!("{number} {}", "x".repeat(50_000)), json!([])).await;
    }
    until("the history to fit", async || list(&host).await.len() <= 4).await;
    let kept: String = prompts(&host).await.iter().map(|prompt| &prompt[..1]).collect();
    assert!(kept.starts_with("765"), "{kept}");

    let host = Host::with_config("[history]\nmax_age = \"2s\"").await;
    host.report(ReportEventRequest { prompt: "still runs".into(), ..host.event("long", "UserPromptSubmit") }).await;
    host.report(ReportEventRequest { prompt: "old".into(), ..host.event("short", "UserPromptSubmit") }).await;
    host.report(host.event("short", "Stop")).await;
    until("the ended turn to expire", async || prompts(&host).await == ["still runs"]).await;
}

#[tokio::test]
async fn switched_off_it_writes_nothing_and_a_caller_still_gets_usage_and_events() {
    let (host, mut fake) = start("[history]\nenabled = false").await;
    let turn = begin(&host, &mut fake, "work").await;
    let events = watch(&host, &turn, "").await;
    assert_eq!(prompts(&host).await, ["work"]);
    tell(&mut fake, json!([{"type": "text", "text": "done"}, usage("r", 3)])).await;
    stop(&mut fake, "done").await;
    assert_eq!(events.rest().await, ["done", "ended Completed"]);
    assert_eq!((tokens(&wait(&host, &turn).await), list(&host).await), (Some((3, 1)), vec![]));
    let sum = host.agents().sum_usage(SumUsageRequest::default()).await;
    assert_contains(&refused(sum, Code::FailedPrecondition, "HISTORY_UNAVAILABLE"), "history.enabled");
    assert!(!host.path(FILE).exists());
}

#[tokio::test]
async fn a_damaged_file_is_set_aside_and_a_deleted_one_begun_anew() {
    let mut host = Host::start().await;
    typed_turn(&host, "a", "lost", json!([])).await;
    assert_eq!(host.run(&["stop"]).await.code, Some(0));
    host.exited().await;
    let mut bytes = fs::read(host.path(FILE)).unwrap();
    bytes[100..].fill(0x55);
    host.write(FILE, &bytes);
    host.start_again().await;
    typed_turn(&host, "a", "new", json!([])).await;
    host.until_degraded("history.db.damaged").await;
    assert_eq!(fs::read(host.path("state/history.db.damaged")).unwrap(), bytes);
    fs::remove_file(host.path("state/history.db.damaged")).unwrap();
    host.until_degraded("").await;

    until("the turn to be stored", async || history_holds(&host, "re: new")).await;
    fs::remove_file(host.path(FILE)).unwrap();
    typed_turn(&host, "a", "newer", json!([])).await;
    stop_and_start(&mut host).await;
    assert_eq!(prompts(&host).await, ["newer"]);
}

#[tokio::test]
async fn one_that_cannot_be_written_degrades_health_holds_up_no_turn_and_catches_up() {
    let (mut host, mut fake) = start("").await;
    fs::create_dir(host.path("state/history.db.new")).unwrap();
    let turn = begin(&host, &mut fake, "work").await;
    host.until_degraded("history.db cannot be written").await;
    tell(&mut fake, json!([{"type": "text", "text": "done"}, usage("r", 3)])).await;
    stop(&mut fake, "done").await;
    assert_eq!(watch(&host, &turn, "").await.rest().await, ["done", "ended Completed"]);
    let ended = wait(&host, &turn).await;
    fs::remove_dir(host.path("state/history.db.new")).unwrap();
    host.until_degraded("").await;
    host.crash().await;
    host.start_again().await;
    assert_eq!(list(&host).await, [ended]);
}

#[tokio::test]
async fn one_from_a_newer_version_is_left_untouched_and_stops_no_agent() {
    let sandbox = Sandbox::new().config(PATIENT);
    fs::create_dir(sandbox.path("state")).unwrap();
    rusqlite::Connection::open(sandbox.path(FILE)).unwrap().pragma_update(None, "user_version", 2).unwrap();
    let before = fs::read(sandbox.path(FILE)).unwrap();
    let host = sandbox.start().await;
    let (mut fake, _) = host.launch_fake().await;
    let turn = begin(&host, &mut fake, "work").await;
    stop(&mut fake, "done").await;
    assert_eq!(wait(&host, &turn).await.reply, "done");
    host.until_degraded("from a newer agenthost").await;
    refused(
        host.agents().list_turns(ListTurnsRequest::default()).await,
        Code::FailedPrecondition,
        "HISTORY_UNAVAILABLE",
    );
    assert_eq!(fs::read(host.path(FILE)).unwrap(), before);
}
