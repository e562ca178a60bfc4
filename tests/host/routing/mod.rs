//! UI sessions and background processes.

mod bad_input;
mod delivery;
mod owners;
mod processes;

use agenthost_client::v1::watch_ui_session_response::Event;
use tonic::{Status, Streaming};

use crate::support::*;

/// A UI session with a stream attached.
struct Tab {
    id: String,
    cursor: String,
    stream: Streaming<WatchUiSessionResponse>,
}

impl Tab {
    async fn open(host: &Host, key: &str) -> Self {
        Self::attach(host, &open_session(host, key).await, "").await
    }

    async fn attach(host: &Host, id: &str, cursor: &str) -> Self {
        let request = WatchUiSessionRequest { ui_session_id: id.into(), cursor: cursor.into() };
        let stream = ok(host.client.ui_sessions().watch_ui_session(request)).await;
        Self { id: id.into(), cursor: cursor.into(), stream }
    }

    /// The next event that is no heartbeat, with its process. `None` at the stream's end.
    async fn next(&mut self) -> Option<(String, Event)> {
        within("an event of a UI session", async {
            loop {
                let message = self.stream.message().await.unwrap()?;
                self.cursor = message.cursor;
                match message.event.unwrap() {
                    Event::Heartbeat(_) => {}
                    event => return Some((message.process_id, event)),
                }
            }
        })
        .await
    }

    /// Reads up to the process's completion, and fails on an event of any other.
    async fn until_completed(&mut self, process: &str) -> Heard {
        let mut heard = Heard::default();
        loop {
            let (from, event) = self.next().await.expect("the stream ended");
            assert_eq!(from, process, "{event:?}");
            match event {
                Event::Output(output) => heard.output.extend(output.data),
                Event::Matched(matched) => heard.lines.push(matched.line),
                Event::Suppressed(suppressed) => heard.suppressed += suppressed.count,
                Event::Gap(_) => heard.gaps += 1,
                Event::Completed(completed) => return Heard { completed, ..heard },
                Event::Heartbeat(_) => {}
            }
        }
    }

    /// Events come in order, so whatever was routed here so far would come before those of a new process.
    async fn assert_heard_nothing_more(&mut self, host: &Host) {
        let marker = start(host, job("true", &self.id)).await;
        assert_eq!(self.until_completed(&marker).await, Heard::default());
    }
}

#[derive(Debug, Default, PartialEq)]
struct Heard {
    output: Vec<u8>,
    lines: Vec<String>,
    suppressed: u64,
    gaps: usize,
    completed: ProcessCompleted,
}

async fn open_session(host: &Host, key: &str) -> String {
    let request = OpenUiSessionRequest { session_key: key.into(), linger: None };
    ok(host.client.ui_sessions().open_ui_session(request)).await.ui_session_id
}

fn begin_close(host: &Host, id: &str) -> Pending<CloseUiSessionResponse> {
    let (mut service, request) = (host.client.ui_sessions(), CloseUiSessionRequest { ui_session_id: id.into() });
    Pending::new(async move { service.close_ui_session(request).await })
}

async fn close_session(host: &Host, id: &str) {
    begin_close(host, id).outcome().await.unwrap();
}

/// A process that reports its end to `origin`.
fn job(command: &str, origin: &str) -> StartProcessRequest {
    StartProcessRequest {
        command: command.into(),
        origin_ui_session_id: origin.into(),
        notify_on_complete: true,
        ..Default::default()
    }
}

/// Shell text that waits for [`open_gate`]. A shell whose `sleep` is killed first would otherwise say so.
const GATE: &str = "until [ -e \"$HOME/gate\" ]; do sleep 0.05; done 2>/dev/null";

fn open_gate(host: &Host) {
    host.write("home/gate", "");
}

async fn try_start(host: &Host, request: StartProcessRequest) -> Result<Process, Status> {
    let response = within("a process to start", host.client.processes().start_process(request)).await?;
    Ok(response.into_inner().process.unwrap())
}

async fn start(host: &Host, request: StartProcessRequest) -> String {
    try_start(host, request).await.unwrap().process_id
}

async fn read(host: &Host, process: &str, offset: u64) -> ReadProcessOutputResponse {
    let request = ReadProcessOutputRequest { process_id: process.into(), offset };
    ok(host.client.processes().read_process_output(request)).await
}

async fn until_ended(host: &Host, process: &str) -> Process {
    let ended = async || read(host, process, u64::MAX).await.process.filter(|process| !process.running);
    eventually("a process to end", ended).await
}

async fn kill(host: &Host, process: &str) -> Process {
    ok(host.client.processes().kill_process(KillProcessRequest { process_id: process.into() })).await.process.unwrap()
}

async fn list(host: &Host, request: ListProcessesRequest) -> ListProcessesResponse {
    ok(host.client.processes().list_processes(request)).await
}
