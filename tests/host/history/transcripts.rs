//! Turns that are read from a transcript, which may be late, cut, rewritten, huge or something else entirely.

use std::fs;
use std::io::Write;
use std::time::SystemTime;

use super::*;

const READERS: &str = r#"
[agents.fake.history]
time = ["{/at}"]
needs_end = true
subagents = ["{session}/*.jsonl"]
readers = [
  { means = "text", text = ["{/say}"] },
  { means = "usage", id = "{/request}", tokens = { input = "/sent - /cached", output = "/got", cache_read = "/cached" } },
  { means = "tool_started", id = "{/call}", tool = "{/tool}", input = ["{/input}"] },
  { means = "end", when = { "/end" = "" } },
]
"#;
const FILE: &str = "home/transcript.jsonl";

async fn start_with_transcript() -> (Host, Fake) {
    let (host, mut fake) = start(READERS).await;
    fake.hook_with("Alive", json!({"transcript_path": host.path(FILE)})).await;
    (host, fake)
}

fn line_at(millis: u128, mut fields: serde_json::Value) -> String {
    fields["at"] = json!(millis);
    format!("{fields}\n")
}

fn line(fields: serde_json::Value) -> String {
    line_at(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis(), fields)
}

fn request(id: &str, say: &str, sent: u64) -> String {
    line(json!({"request": id, "say": say, "sent": sent, "got": 1}))
}

fn end() -> String {
    line(json!({"end": true}))
}

fn append(host: &Host, text: &str) {
    fs::File::options().create(true).append(true).open(host.path(FILE)).unwrap().write_all(text.as_bytes()).unwrap();
}

#[tokio::test]
async fn a_turn_is_reported_only_once_its_last_line_is_written_and_has_its_subagents() {
    let (host, mut fake) = start_with_transcript().await;
    let earlier = line_at(1_700_000_000_000, json!({"request": "old", "say": "x".repeat(500), "sent": 999, "got": 9}));
    append(&host, &earlier.repeat(2000));
    let turn = begin(&host, &mut fake, "work").await;
    let mut events = watch(&host, &turn, "").await;
    append(&host, &request("a", "First.", 10));
    events.expect("First.").await;
    fs::create_dir(host.path(format!("home/{}", fake.session))).unwrap();
    host.write(&format!("home/{}/helper.jsonl", fake.session), earlier + &request("sub", "Not its own.", 100));
    stop(&mut fake, "Last.").await;
    assert_eq!(
        (host.state(&fake.terminal).await, list(&host).await[0].status()),
        (Some(AgentState::Idle), TurnStatus::Running)
    );
    append(&host, &(request("b", "Last.", 1) + &end() + &request("next", "Another turn's.", 1000)));
    assert_eq!(tokens(&wait(&host, &turn).await), Some((111, 3)));
    assert_eq!(events.rest().await, ["\n\nLast.", "ended Completed"]);
}

#[tokio::test]
async fn a_question_comes_after_the_lines_that_were_written_before_it() {
    let (host, mut fake) = start_with_transcript().await;
    let turn = begin(&host, &mut fake, "work").await;
    let call = line(json!({"call": "a", "tool": "Bash", "input": {"command": "ls"}}));
    append(&host, &call);
    fake.hook_with("PermissionRequest", json!({"tool_name": "Bash", "tool_input": {"command": "ls"}})).await;
    let mut events = watch(&host, &turn, "").await;
    events.expect("started Bash: ls").await;
    events.expect("asked Bash: ls").await;
}

#[tokio::test]
async fn a_question_waits_for_its_call_also_when_a_line_of_no_meaning_has_overtaken_that() {
    let (host, mut fake) = start_with_transcript().await;
    let turn = begin(&host, &mut fake, "work").await;
    let mut events = watch(&host, &turn, "").await;
    let call = line(json!({"call": "a", "tool": "Bash", "input": {"command": "ls"}}));
    let later = line_at(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() + 60_000, json!({"call_started": "a"}));
    append(&host, &(line(json!({"say": "Looking."})) + &later));
    events.expect("Looking.").await;
    fake.hook_with("PermissionRequest", json!({"tool_name": "Bash", "tool_input": {"command": "ls"}})).await;
    assert_eq!(list(&host).await[0].status(), TurnStatus::Waiting);
    append(&host, &call);
    events.expect("started Bash: ls").await;
    events.expect("asked Bash: ls").await;
}

#[tokio::test]
async fn lines_that_are_cut_broken_or_written_again_count_once() {
    let (mut host, mut fake) = start_with_transcript().await;
    let turn = begin(&host, &mut fake, "work").await;
    let mut events = watch(&host, &turn, "").await;
    let (first, second) = (request("a", "One.", 10).replace('\n', "\r\n"), request("b", "Two.", 20));
    append(&host, &format!("\u{feff}{first}\n\0\u{1}not JSON\n[]\n{}", &second[..20]));
    events.expect("One.").await;
    append(&host, &second[20..]);
    events.expect("\n\nTwo.").await;
    let third = request("c", "Three.", 30);
    host.write("home/rewritten", [&second, &first, &third].map(String::as_str).concat());
    fs::rename(host.path("home/rewritten"), host.path(FILE)).unwrap();
    events.expect("\n\nThree.").await;
    host.crash().await;
    append(&host, &(request("d", "Four.", 40) + &end()));
    host.start_again().await;
    stop(&mut fake, "Four.").await;
    assert_eq!(watch(&host, &turn, &events.cursor).await.rest().await, ["\n\nFour.", "ended Completed"]);
    assert_eq!(tokens(&wait(&host, &turn).await), Some((100, 4)));
}

#[tokio::test]
async fn one_that_cannot_be_read_whole_costs_the_usage_and_never_the_turn() {
    let spoil: [fn(&Host); 4] = [
        |host| append(host, "{\"a\": \"new shape\"}\n"),
        |host| append(host, &request("a", "It never ends.", 10)),
        |host| fs::File::create(host.path(FILE)).unwrap().set_len(8 << 30).unwrap(),
        |host| assert!(host.command("mkfifo").arg(host.path(FILE)).status().unwrap().success()),
    ];
    let cases = spoil.map(async |spoil| {
        let (host, mut fake) = start_with_transcript().await;
        let turn = begin(&host, &mut fake, "work").await;
        spoil(&host);
        stop(&mut fake, "done").await;
        let ended = wait(&host, &turn).await;
        assert_eq!((ended.status(), &*ended.reply, ended.usage), (TurnStatus::Completed, "done", None));
        assert!(watch(&host, &turn, "").await.rest().await.contains(&"gap".into()));
    });
    futures_util::future::join_all(cases).await;
}
