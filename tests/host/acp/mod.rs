//! Agents over the Agent Client Protocol, with a scripted one that plays every quirk.

mod faults;
mod launches;
mod people;
mod questions;
mod quirks;
mod recovery;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::*;

struct Scripted {
    host: Host,
    binding: Binding,
}

/// A host that knows the agent `scripted`, from its `acp` and `more` config.
async fn host_with(habits: &str, more: &str) -> Host {
    let sandbox = Sandbox::new();
    sandbox.install_python("scripted-agent", include_str!("../../support/acp_agent.py"));
    let sandbox = sandbox.config(&format!("[agents.scripted]\nacp = \"scripted-agent {habits}\"\n{more}"));
    sandbox.start().await
}

async fn launch(host: &Host, request: GetOrCreateRequest) -> Result<Binding, tonic::Status> {
    host.get_or_create(request).outcome().await.map(|response| response.binding.unwrap())
}

fn script(steps: Value) -> String {
    steps.as_array().unwrap().iter().map(|step| format!("{step}\n")).collect()
}

fn shell(id: &str, command: &str) -> Value {
    json!({"toolCallId": id, "title": "Run", "kind": "execute", "rawInput": {"command": command}})
}

impl Scripted {
    async fn start(more: &str) -> Self {
        Self::launch_on(host_with("", more).await, GetOrCreateRequest::default()).await
    }

    async fn launch_on(host: Host, request: GetOrCreateRequest) -> Self {
        let request = GetOrCreateRequest { workspace_id: host.workspace(), agent_id: "scripted".into(), ..request };
        Self { binding: launch(&host, request).await.unwrap(), host }
    }

    fn terminal(&self) -> &str {
        &self.binding.terminal_id
    }

    async fn now(&self) -> Binding {
        self.host.binding(self.terminal()).await.unwrap()
    }

    async fn send_as(&self, text: &str, request: PromptRequest) -> Turn {
        let request = PromptRequest { terminal_id: self.terminal().into(), text: text.into(), ..request };
        ok(self.host.agents().prompt(request)).await.turn.unwrap()
    }

    async fn send(&self, steps: Value) -> Turn {
        self.send_as(&script(steps), PromptRequest::default()).await
    }

    async fn ended(&self, turn: &Turn) -> Turn {
        within("the turn to end", self.host.client.wait_for_end(&turn.turn_id, PATIENCE)).await.unwrap()
    }

    async fn play(&self, steps: Value) -> Turn {
        self.ended(&self.send(steps).await).await
    }

    async fn assert_answers(&self) {
        let turn = self.play(json!([["say", "still here"]])).await;
        assert_eq!((turn.status(), &*turn.reply), (TurnStatus::Completed, "still here"), "{turn:?}");
    }

    async fn questions(&self, count: usize) -> Vec<Question> {
        let request = ListQuestionsRequest { terminal_id: self.terminal().into(), ..Default::default() };
        let list = async || ok(self.host.agents().list_questions(request.clone())).await.questions;
        eventually("the questions", async || Some(list().await).filter(|open| open.len() == count)).await
    }

    async fn respond(&self, question: &Question, response: respond_request::Response) -> Result<(), tonic::Status> {
        let (terminal_id, question_id) = (self.terminal().into(), question.question_id.clone());
        let request = RespondRequest { terminal_id, question_id, response: Some(response), answers: Vec::new() };
        self.host.agents().respond(request).await.map(drop)
    }

    /// The messages with this method that the agent has received.
    fn received(&self, method: &str) -> Vec<Value> {
        let log = std::fs::read_to_string(self.host.path("home").join("acp.log")).unwrap();
        log.lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|it| it["method"] == method)
            .collect()
    }

    /// A named pipe, at which the step `until_opened` waits.
    fn gate(&self, name: &str) -> PathBuf {
        let path = self.host.path("home").join(name);
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        path
    }
}

async fn open(gate: &Path) {
    let gate = gate.to_owned();
    within("the agent to reach its gate", tokio::task::spawn_blocking(move || std::fs::write(gate, "")))
        .await
        .unwrap()
        .unwrap();
}

fn approve() -> respond_request::Response {
    respond_request::Response::Approve(Approve {})
}

fn deny(reason: &str) -> respond_request::Response {
    respond_request::Response::Deny(Deny { reason: reason.into() })
}
