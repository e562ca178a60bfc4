//! `log`, `usage` and `ask --stream`, and the Rust client's calls behind them.

use std::{collections::HashSet, fs, io, process::Stdio};

use agenthost_client::{Client, TurnFeed, TurnFeedEvent, TurnFilter, v1::PromptRequest};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    recovery::restart_then_crash,
    user::{PATIENCE, User, eventually, exit_of, run, signal, text},
};

fn json_lines(output: &str) -> Vec<Value> {
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The kind of each event of a `--json` stream.
fn kinds(output: &str) -> Vec<String> {
    let kind = |event: &Value| event.as_object()?.keys().find(|key| !["cursor", "at"].contains(&key.as_str())).cloned();
    json_lines(output).iter().filter_map(kind).collect()
}

/// Those that `log` shows, in its order.
fn prompts(log: &str) -> Vec<&str> {
    log.lines().filter_map(|line| line.strip_prefix("  > ")).collect()
}

#[track_caller]
fn assert_in_order(output: &str, parts: &[&str]) {
    let mut rest = output;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{part:?} is missing or out of order in:\n{output}")).1;
    }
}

/// Returns the turn's id without waiting for it.
fn start_turn(user: &User, args: &[&str]) -> String {
    let done = user.run(&[&["ask", "echo", "--json", "--timeout", "1ms"], args].concat());
    text(&json_lines(&done.stdout)[0]["turnId"])
}

#[test]
fn log_tells_what_happened_oldest_first_and_ends_with_the_queue() {
    let (user, _) = User::with_echo();
    user.run(&["ask", "echo", "one\ntwo"]).ok();
    user.run(&["ask", "echo", "echo:fail out of credit"]).fails(5, "");
    user.run(&["ask", "echo", "echo:ask Sure?"]).fails(3, "");
    user.run(&["respond", "echo", "--deny"]).ok();
    start_turn(&user, &["echo:wait"]);
    user.wait_for("working");
    start_turn(&user, &["later"]);
    user.run(&["ask", "echo", "--reuse-key", "other", "meanwhile"]).ok();
    let expected = [
        "  echo  prompted  completed in ",
        "\n  > one\n  > two\n  │ one\n  │ two\n",
        "  failed: out of credit\n",
        "  denied: Sure?\n",
        "  running for ",
        "  > meanwhile\n",
        "  queued for ",
        "  > later\n",
    ];
    assert_in_order(&user.run(&["log"]).ok(), &expected);
    let latest = user.run(&["log", "-n", "1"]).fails(0, "Earlier turns are left out");
    assert_eq!(prompts(&latest.stdout), ["echo:wait", "meanwhile", "later"]);
    assert_eq!(user.json(&["log"])["turns"][0]["reply"], "meanwhile");
}

#[test]
fn the_history_outlives_terminals_and_the_host_until_it_is_erased() {
    let (user, terminal) = User::with_echo();
    user.run(&["ask", "echo", "here"]).ok();
    user.run(&["ask", "echo", "-w", "far", "there"]).ok();
    user.run(&["stop"]).ok();
    let log = |args: &[&str]| prompts(&user.run(&[&["log"], args].concat()).ok()).join(" ");
    assert_eq!(log(&[]), "here");
    assert_eq!(log(&[&terminal]), "here");
    assert_eq!(log(&["echo", "-w", "far"]), "there");
    assert_eq!(log(&["claude"]), "");
    assert_eq!(log(&["--all", "--since", "9000years"]), "here there");
    assert_eq!(log(&["--all", "--since", "1ms"]), "");
    assert_eq!(user.run(&["workspaces"]).fails(0, "--all").stdout, "");
    assert!(user.run(&["workspaces", "--all"]).ok().contains("\nfar "));
    assert_in_order(&user.run(&["resume"]).ok(), &["TITLE", "  here\n"]);

    let usage = user.run(&["usage"]).ok();
    assert_in_order(&usage, &["DAY", "\nfar ", "\necho ", "\nTotal ", " 2 ", "no tokens or cost for 2 of 2 turns"]);
    assert_eq!(user.json(&["usage", "-w", "far"])["sums"][0]["turns"], "1");
    user.run(&["usage", "--since", "1ms"]).fails(0, "No such turn");

    user.run(&["log", "--erase", "--since", "1h"]).fails(2, "cannot be used with");
    assert!(user.run(&["log", "--erase", "-w", "far"]).ok().starts_with("Erased 1 turn "));
    assert_eq!(log(&["--all"]), "here");
}

#[test]
fn with_the_history_off_a_turn_still_streams_and_log_and_usage_say_why_they_are_empty() {
    let user = User::new();
    user.write(".config/agenthost/config.toml", "[history]\nenabled = false");
    assert_eq!(user.run(&["ask", "echo", "hi", "--stream"]).ok(), "hi\n");
    assert_eq!(user.run(&["log"]).fails(0, "switched off").stdout, "");
    user.run(&["usage"]).fails(1, "switched off");
}

#[test]
fn a_long_text_is_cut_unless_it_is_asked_for_and_a_closed_pipe_is_no_error() {
    let (user, _) = User::with_echo();
    user.run(&["ask", "echo", &("line\n".repeat(50) + "last")]).ok();
    let short = user.run(&["log"]).ok();
    assert!(short.contains("--full") && !short.contains("last"), "{short}");
    assert!(user.run(&["log", "--full"]).ok().contains("  │ last\n"));
    for args in [&["log"][..], &["log", "--follow"], &["usage"], &["ask", "echo", "hi", "--stream"]] {
        let (_, unread) = io::pipe().unwrap();
        let mut child = user.command(args).stdout(unread).stderr(Stdio::null()).spawn().unwrap();
        assert_eq!(exit_of(&mut child).code(), Some(0), "{args:?}");
    }
}

#[test]
fn a_stream_has_the_reply_once_and_the_exit_codes_of_a_plain_ask() {
    let (user, _) = User::with_echo();
    let stream = |args: &[&str]| user.run(&[&["ask", "echo", "--stream"], args].concat());
    assert_eq!(stream(&["hello"]).fails(0, "no usage told").stdout, "hello\n");
    let quiet = stream(&["hello", "-q", "--raw"]);
    assert_eq!((quiet.stdout.as_str(), quiet.stderr.as_str()), ("hello", ""));
    stream(&["echo:fail out of credit"]).fails(5, "failed: out of credit");

    let asked = stream(&["echo:ask Sure?", "--json"]).fails(3, "--approve").stdout;
    assert_eq!(kinds(&asked), ["question"]);
    let turn = text(&json_lines(&asked)[0]["question"]["turnId"]);
    assert_in_order(&user.run(&["log", "--turn", &turn]).fails(0, "has not ended").stdout, &["question: Sure?"]);
    user.run(&["respond", "echo", "--text", "surely"]).ok();
    assert_eq!(user.run(&["wait", "--turn", &turn, "--stream"]).fails(0, "answered: ").stdout, "surely\n");
    let story = ["> echo:ask Sure?\n", " question: Sure?\n", " answered: ", "\n  │ surely\n  turn "];
    assert_in_order(&user.run(&["log", "--turn", &turn]).ok(), &story);
    user.run(&["log", "--turn", "0"]).fails(1, "`agenthost log`");

    let asking = user.start(&["ask", "echo", "echo:wait", "--stream"]);
    user.wait_for("working");
    stream(&["behind", "--timeout", "50ms"]).fails(124, "wait --turn");
    signal(&asking.child, Signal::INT);
    asking.finish().fails(130, "cancelling");
}

#[test]
fn text_comes_before_the_turn_ends_and_stays_text_where_an_escape_sequence_is_split() {
    let user = User::new();
    let piece = |id: &str, index: u32, text: &str| json!({"type": "piece", "id": id, "index": index, "text": text});
    let write = json!({"file_path": user.path("notes.txt")});
    let steps = [
        json!([piece("a", 0, "Look\x1b"), piece("a", 1, "[2J here.")]),
        json!([
            {"type": "tool_started", "id": "1", "tool": "Write", "input": write},
            {"type": "tool_finished", "id": "1"},
            {"type": "tool_started", "id": "2", "tool": "Bash", "input": {"command": "make \x1b[2J"}},
            {"type": "tool_finished", "id": "2", "failed": true},
            {"type": "retrying", "id": "r", "text": "overloaded"},
            {"type": "usage", "id": "u", "model": "m1", "input": 1200, "output": 34, "cost": 0.25},
            piece("b", 0, "All "),
        ]),
    ];
    for (number, notes) in steps.iter().enumerate() {
        user.write(&format!("{number}.json"), json!({"hook_event_name": "Progress", "notes": notes}).to_string());
    }
    user.write(
        "agent.sh",
        r#"hook() { "$AGENTHOST_BIN" hook --agent talker "$@"; }
        hook --event SessionStart
        read -r line; hook --event UserPromptSubmit '{}'; hook < 0.json
        read -r line < gate; hook < 1.json; hook --event Stop '{"last_assistant_message": "All done."}'
        read -r line; hook --event UserPromptSubmit '{}'
        hook --event StopFailure '{"error": "Rate limit reached. Try again in 3h"}'
        read -r line"#,
    );
    user.write(".config/agenthost/config.toml", "[agents.talker]\ncommand = 'sh agent.sh'");
    run(user.program("mkfifo").arg("gate")).ok();

    let asking = user.start(&["ask", "talker", "hi", "--stream"]);
    eventually("the first text is shown", || asking.stdout().ends_with("here."));
    fs::write(user.path("gate"), "\n").unwrap();
    let done = asking.finish();
    let spent = "m1 · 1,200 tokens in, 34 out · $0.2500\n";
    let notes =
        ["tool: Write ", "tool failed: Bash make \\u{1b}[2J\n", "retrying: overloaded\n", "completed in ", spent];
    assert_in_order(&done.stderr, &notes);
    assert_eq!(done.ok(), "Look\\u{1b}[2J here.\n\nAll done.\n");

    let limit = "rate or usage limit. The limit resets at ";
    user.run(&["ask", "talker", "again"]).fails(5, limit);
    assert_in_order(&user.run(&["log"]).ok(), &["  │ All done.\n  changed: notes.txt\n", spent, limit, ", in 2h59m."]);
    assert_in_order(&user.run(&["usage"]).ok(), &["Total", " 1,200 ", " 34 ", "$0.2500", "for 1 of 2 turns"]);
}

#[test]
fn a_stream_and_a_followed_log_ride_through_a_restart_and_a_crash_with_everything_once() {
    let (user, _) = User::with_echo();
    user.run(&["ask", "echo", "too old"]).ok();
    user.run(&["ask", "echo", "before"]).ok();
    let log = user.start(&["log", "--follow", "-n", "1"]);
    eventually("the log is followed", || log.stderr().contains("Following"));
    let asking = user.start(&["ask", "echo", "echo:ask Sure?", "--stream", "--json", "--keep-waiting"]);
    eventually("the question is seen", || {
        asking.stdout().contains("Sure?") && log.stderr().contains("question: Sure?")
    });
    // The restart also saves the screen, on which the next host must find the dialog.
    restart_then_crash(&user);
    user.run(&["respond", "echo", "--approve"]).ok();

    let events = asking.finish().ok();
    let mut kinds = kinds(&events);
    kinds.retain(|kind| kind != "text");
    assert_eq!(kinds, ["question", "answered", "ended"], "{events}");
    assert_eq!(json_lines(&events).last().unwrap()["ended"]["reply"], "echo:ask Sure?");
    user.run(&["ask", "echo", "after"]).ok();
    eventually("the last turn is logged", || log.stdout().contains("│ after"));
    assert_eq!(prompts(&log.stdout()), ["before", "echo:ask Sure?", "after"]);
}

#[test]
fn a_turn_that_a_person_began_is_followed_and_its_text_stays_text() {
    let user = User::new();
    let log = user.start(&["log", "--follow"]);
    eventually("the log is followed", || log.stderr().contains("Following"));
    for payload in [
        r#"{"hook_event_name": "UserPromptSubmit", "prompt": "a\u001b[2Jb"}"#,
        r#"{"hook_event_name": "Stop", "last_assistant_message": "c\u009b2J\rd"}"#,
    ] {
        let mut hook = user.command(&["hook", "--agent", "echo", payload]);
        hook.env("AGENTHOST_TERMINAL_ID", "own").env("AGENTHOST_WORKSPACE_ID", user.home());
        run(&mut hook).ok();
    }
    eventually("the turn is logged", || log.stdout().contains("in terminal own"));
    assert_in_order(&log.stdout(), &["  typed  completed", "  > a\\u{1b}[2Jb\n  │ c\\u{9b}2J\\rd\n"]);
}

async fn next_ended(feed: &mut TurnFeed) -> String {
    loop {
        if let TurnFeedEvent::Ended(turn) = timeout(PATIENCE, feed.next()).await.unwrap().unwrap() {
            return turn.prompt;
        }
    }
}

#[test]
fn a_long_turn_under_many_later_ones_is_followed_to_its_end() {
    let (user, terminal) = User::with_echo();
    start_turn(&user, &["echo:wait"]);
    user.wait_for("working");
    // The feed looks 2 s back from the latest turn.
    for prompt in ["echo:wait 2s", "latest"] {
        user.run(&["ask", "echo", "--reuse-key", "other", prompt]).ok();
    }
    let log = user.start(&["log", "--follow", "-n", "0"]);
    eventually("the log is followed", || log.stderr().contains("Following"));
    user.run(&["interrupt", &terminal]).ok();
    eventually("its end is logged", || log.stdout().contains("interrupted after"));
    assert_eq!(prompts(&log.stdout()), ["echo:wait"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_burst_of_turns_is_followed_once_each_and_listed_over_several_pages() {
    let (user, terminal_id) = User::with_echo();
    let client = Client::unix(user.socket());
    let filter = TurnFilter { terminal_id: terminal_id.clone(), ..Default::default() };
    let mut feed = client.follow_turns(filter.clone(), 0);
    assert!(matches!(feed.next().await, Ok(TurnFeedEvent::Live)));
    let mut sent: Vec<_> = (0..40).map(|number| number.to_string()).collect();
    sent[5] = "echo:wait".into();
    for text in &sent {
        let request = PromptRequest { terminal_id: terminal_id.clone(), text: text.clone(), ..Default::default() };
        client.prompt(request).await.unwrap();
    }
    for text in &sent[..5] {
        assert_eq!(next_ended(&mut feed).await, *text);
    }
    // The rest end all at once.
    user.run(&["kill", &terminal_id]).ok();
    let mut left: HashSet<_> = sent[5..].iter().collect();
    while !left.is_empty() {
        assert!(left.remove(&next_ended(&mut feed).await));
    }
    let listed = client.list_turns(filter).rest().await.unwrap();
    assert_eq!(listed.into_iter().rev().map(|turn| turn.prompt).collect::<Vec<_>>(), sent);
}

#[test]
fn hibernate_after_takes_a_span_or_never_and_no_kept_shell() {
    let user = User::new();
    user.run(&["ask", "echo", "hi", "--hibernate-after", "soon"]).fails(2, "or write never");
    user.run(&["get-or-create", "echo", "--hibernate-after", "1h", "--keep-shell"]).fails(2, "cannot be used with");
    user.run(&["resume", "--hibernate-after", "1h"]).fails(2, "--last");
    assert_eq!(user.run(&["ask", "echo", "hi", "--hibernate-after", "never"]).ok(), "hi\n");
}
