use std::{
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Stdio},
};

use serde_json::{Value, json};

use crate::user::{User, eventually, exit_of, text};

/// An MCP client of `agenthost mcp`.
struct Session {
    server: Child,
    answers: Lines<BufReader<ChildStdout>>,
    last_id: u64,
}

impl Session {
    /// As the agent in `terminal` would open it.
    fn open(user: &User, terminal: &str, options: &[&str]) -> Self {
        let mut command = user.command(&[&["mcp"], options].concat());
        command.env("AGENTHOST_TERMINAL_ID", terminal).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let mut session = Self { answers: BufReader::new(server.stdout.take().unwrap()).lines(), server, last_id: 0 };
        let client = json!({"name": "test", "version": "1"});
        session
            .request("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}));
        session.send(json!({"method": "notifications/initialized"}));
        session
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        let mut answers = self.answers.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        answers.find(|answer| answer["id"] == id).unwrap()["result"].take()
    }

    fn call(&mut self, name: &str, arguments: Value) -> Result<Value, String> {
        let result = self.request("tools/call", json!({"name": name, "arguments": arguments}));
        let said = text(&result["content"][0]["text"]);
        if result["isError"] == true { Err(said) } else { Ok(serde_json::from_str(&said).unwrap()) }
    }

    #[track_caller]
    fn refuses(&mut self, name: &str, arguments: Value, why: &str) {
        let said = self.call(name, arguments).unwrap_err();
        assert!(said.contains(why), "{said}");
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        exit_of(&mut self.server);
    }
}

#[test]
fn an_agent_gets_a_delegate_never_itself_and_the_delegate_closes_with_it() {
    let (user, own) = User::with_echo();
    let mut session = Session::open(&user, &own, &[]);
    assert_eq!(session.request("tools/list", json!({}))["tools"].as_array().unwrap().len(), 7);
    let turn = session.call("ask", json!({"agent": "echo", "text": "hello"})).unwrap();
    let delegate = text(&turn["terminal_id"]);
    assert!(turn["reply"] == "hello" && delegate != own, "{turn}");
    session.refuses("ask", json!({"agent": own, "text": "hi"}), "That agent is you");
    session.refuses("ask", json!({"agent": "echo", "txet": "hi"}), "unknown field `txet`");
    assert_eq!(session.call("history", json!({})).unwrap()["turns"][0]["prompt"], "hello");
    let live = &session.call("list", json!({})).unwrap()["live"];
    assert_eq!(live.as_array().unwrap().iter().find(|it| it["is_you"] == true).unwrap()["terminal_id"], *own);

    let mut below = Session::open(&user, &delegate, &[]);
    below.refuses("ask", json!({"agent": own, "text": "hi"}), "waits for you");
    below.refuses("close", json!({"agent": own}), "waits for you");
    user.run(&["kill", &own]).ok();
    assert_eq!(user.json(&["list"])["bindings"], Value::Null);
}

#[test]
fn it_cannot_approve_close_a_persons_agent_or_see_another_workspace_unless_told() {
    let (user, own) = User::with_echo();
    user.run(&["get-or-create", "echo", "--name", "persons"]).ok();
    let far = user.json(&["ask", "echo", "secret", "-w", "far"]);
    let mut session = Session::open(&user, &own, &[]);
    session.refuses("close", json!({"agent": "persons"}), "no delegate of yours");
    session.refuses("list", json!({"workspace": "far"}), "only the workspace");
    session.refuses("wait", json!({"turn_id": far["turnId"]}), "No turn that you can reach");
    session.refuses("ask", json!({"agent": far["terminalId"], "text": "hi"}), "no agent that you can reach");

    let turn = session.call("ask", json!({"agent": "persons", "text": "echo:ask"})).unwrap();
    let approve =
        json!({"turn_id": turn["turn_id"], "question_id": turn["questions"][0]["question_id"], "action": "approve"});
    session.refuses("respond", approve.clone(), "may only deny");
    let mut trusted = Session::open(&user, &own, &["--can-approve", "--all-workspaces"]);
    trusted.call("respond", approve).unwrap();
    assert_eq!(session.call("wait", json!({"turn_id": turn["turn_id"]})).unwrap()["status"], "completed");
    assert_eq!(trusted.call("wait", json!({"turn_id": far["turnId"]})).unwrap()["reply"], "secret");
}

#[test]
fn its_policy_holds_for_its_delegates_and_not_for_a_persons_agent() {
    let (user, own) = User::with_echo();
    user.run(&["get-or-create", "echo", "--name", "persons"]).ok();
    let mut session = Session::open(&user, &own, &["--otherwise", "deny"]);
    let turn = session.call("ask", json!({"agent": "echo", "name": "mine", "text": "echo:ask May I?"})).unwrap();
    assert_eq!(turn["denied"], json!(["May I?"]));
    let turn = session.call("ask", json!({"agent": "persons", "text": "echo:ask May I?"})).unwrap();
    assert_eq!(turn["status"], "waiting");
}

#[test]
fn a_cancelled_call_leaves_the_turn_running() {
    let (user, own) = User::with_echo();
    let mut session = Session::open(&user, &own, &[]);
    let arguments = json!({"agent": "echo", "name": "slow", "text": "echo:wait", "request_id": "r"});
    let id = session.begin("tools/call", json!({"name": "ask", "arguments": arguments}));
    eventually("it works", || user.run(&["list"]).stdout.contains("working"));
    session.send(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
    let turn_id = session.call("history", json!({"agent": "slow"})).unwrap()["turns"][0]["turn_id"].take();
    assert_eq!(session.call("wait", json!({"turn_id": turn_id, "wait_seconds": 0.2})).unwrap()["status"], "running");

    session.call("interrupt", json!({"agent": "slow"})).unwrap();
    assert_eq!(session.call("wait", json!({"turn_id": turn_id})).unwrap()["status"], "interrupted");
    session.call("close", json!({"agent": "slow"})).unwrap();
    assert_eq!(session.call("ask", arguments).unwrap()["turn_id"], turn_id);
    assert_eq!(user.json(&["status"])["counts"]["terminals"], 1);
}
