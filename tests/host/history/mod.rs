//! The record of every turn.

mod events;
mod listing;
mod storage;
mod transcripts;

use tonic::Streaming;
use watch_turn_response::Event;

use crate::support::*;

const PATIENT: &str = r#"input.submit_timeout = "60s""#;

async fn start(config: &str) -> (Host, Fake) {
    let host = Host::with_config(&format!("{PATIENT}\n{config}")).await;
    let (fake, _) = host.launch_fake().await;
    (host, fake)
}

async fn send(host: &Host, fake: &Fake, text: &str) -> Turn {
    let request = PromptRequest { terminal_id: fake.terminal.clone(), text: text.into(), ..Default::default() };
    ok(host.agents().prompt(request)).await.turn.unwrap()
}

/// Returns the id of a caller's turn that runs.
async fn begin(host: &Host, fake: &mut Fake, text: &str) -> String {
    let turn = send(host, fake, text).await;
    fake.read_until("\n").await;
    fake.hook_with("UserPromptSubmit", json!({"prompt": text})).await;
    turn.turn_id
}

async fn tell(fake: &mut Fake, notes: serde_json::Value) {
    fake.hook_with("Progress", json!({"notes": notes})).await;
}

async fn stop(fake: &mut Fake, reply: &str) {
    fake.hook_with("Stop", json!({"last_assistant_message": reply})).await;
}

async fn wait(host: &Host, turn_id: &str) -> Turn {
    ok(host.agents().wait_for_turn(WaitForTurnRequest { turn_id: turn_id.into(), timeout: None })).await.turn.unwrap()
}

async fn list(host: &Host) -> Vec<Turn> {
    ok(host.agents().list_turns(ListTurnsRequest::default())).await.turns
}

/// A person's turn in an external terminal. Returns when it has ended on record.
async fn typed_turn(host: &Host, workspace: &str, prompt: &str, notes: serde_json::Value) -> Turn {
    let (terminal, session) = (format!("pane of {workspace}"), format!("session of {workspace}"));
    let event = |name| ReportEventRequest {
        workspace_id: workspace.into(),
        agent_session_id: session.clone(),
        ..host.event(&terminal, name)
    };
    host.report(ReportEventRequest { prompt: prompt.into(), ..event("UserPromptSubmit") }).await;
    let request = ListTurnsRequest { terminal_id: terminal.clone(), page_size: 1, ..Default::default() };
    let turn_id = ok(host.agents().list_turns(request)).await.turns.remove(0).turn_id;
    let (reply, payload) = (format!("re: {prompt}"), json!({"notes": notes}).to_string());
    host.report(ReportEventRequest { reply, payload, ..event("Stop") }).await;
    wait(host, &turn_id).await
}

fn usage(id: &str, input: u64) -> serde_json::Value {
    json!({"type": "usage", "id": id, "model": "big", "input": input, "output": 1})
}

fn tokens(turn: &Turn) -> Option<(u64, u64)> {
    turn.usage.map(|usage| (usage.input_tokens, usage.output_tokens))
}

struct Events {
    stream: Streaming<WatchTurnResponse>,
    cursor: String,
}

async fn watch(host: &Host, turn_id: &str, cursor: &str) -> Events {
    let request = WatchTurnRequest { turn_id: turn_id.into(), cursor: cursor.into() };
    Events { stream: ok(host.agents().watch_turn(request)).await, cursor: cursor.into() }
}

impl Events {
    /// The next event in a few words, or `None` at the stream's end.
    async fn next(&mut self) -> Option<String> {
        loop {
            let message = within("an event", self.stream.message()).await.unwrap()?;
            self.cursor = message.cursor;
            return Some(match message.event.unwrap() {
                Event::Heartbeat(_) => continue,
                Event::Text(text) => text,
                Event::ToolStarted(call) => format!("started {}: {}", call.tool, call.summary),
                Event::ToolFinished(call) => {
                    format!("{} {}", if call.failed { "failed" } else { "finished" }, call.tool)
                }
                Event::Question(question) => format!("asked {}", question.text),
                Event::Answered(answered) => format!("closed [{}] [{}]", answered.answer, answered.rule),
                Event::Retrying(retry) => format!("retrying {}", retry.reason),
                Event::Gap(_) => "gap".into(),
                Event::Ended(turn) => format!("ended {:?}", turn.status()),
            });
        }
    }

    async fn expect(&mut self, wanted: &str) {
        assert_eq!(self.next().await.as_deref(), Some(wanted));
    }

    async fn rest(mut self) -> Vec<String> {
        let mut all = Vec::new();
        while let Some(event) = self.next().await {
            all.push(event);
        }
        all
    }
}
