//! What the bridge adds to an agent over ACP, beside a client that holds the same agent's pipes itself.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use agenthost_client::v1::{GetOrCreateRequest, PromptRequest};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    measure::{median, memory, peak_memory},
    rig::{Host, WORKSPACE},
    table::{Figure, Target, row},
};

const ROUNDS: usize = 300;
const AGENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/acp_agent.py");
const MEMORY: Figure = Figure::Bytes(10 << 20);
/// 200 MB of text, and as much on standard error.
const FLOOD: &str = r#"["flood", 50000, 4000]"#;

pub async fn bridge() -> Result<()> {
    let host = Host::with_config(&format!("[agents.scripted]\nacp = \"python3 '{AGENT}'\"")).await?;
    let env = [("HOME".to_owned(), host.folder.path().to_string_lossy().into_owned())].into();
    let launch =
        GetOrCreateRequest { workspace_id: WORKSPACE.into(), agent_id: "scripted".into(), env, ..Default::default() };
    let binding = host.client.agents().get_or_create(launch).await?.into_inner().binding.context("no binding")?;
    let prompt = async |text: &str| {
        let terminal_id = binding.terminal_id.clone();
        let request = PromptRequest { terminal_id, text: text.into(), wait: true, ..Default::default() };
        anyhow::Ok(host.client.agents().prompt(request).await?.into_inner().turn.unwrap_or_default().reply)
    };
    let mut bare = BareClient::start(&host)?;
    let session = bare.call("session/new", json!({"cwd": "/", "mcpServers": []}))?["sessionId"].take();

    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let started = Instant::now();
        ensure!(prompt("hello").await? == "hello", "A turn through the bridge had the wrong reply.");
        ours.push(started.elapsed());
        let started = Instant::now();
        bare.call("session/prompt", json!({"sessionId": session, "prompt": [{"type": "text", "text": "hello"}]}))?;
        theirs.push(started.elapsed());
    }
    let baseline = Some(("a bare ACP client", median(theirs).into()));
    row("A turn through the host and the bridge", median(ours), baseline, Target::Margin(Duration::from_millis(5)));
    row("The bridge's memory after that", Figure::Bytes(memory(&[binding.pid])), None, Target::Limit(MEMORY));

    let before = peak_memory(binding.pid);
    ensure!(!prompt(FLOOD).await?.is_empty(), "The flood had no reply.");
    let growth = Figure::Bytes(peak_memory(binding.pid) - before);
    row("Growth of its peak memory in a turn of 200 MB", growth, None, Target::Limit(MEMORY));
    Ok(())
}

struct BareClient {
    agent: Child,
    output: BufReader<ChildStdout>,
}

impl BareClient {
    fn start(host: &Host) -> Result<Self> {
        let mut command = Command::new("python3");
        command.arg(AGENT).env("HOME", host.folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut agent = command.spawn()?;
        let mut client = Self { output: BufReader::new(agent.stdout.take().context("no output")?), agent };
        client.call("initialize", json!({"protocolVersion": 1}))?;
        Ok(client)
    }

    fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.agent.stdin.as_ref().context("no input")?.write_all(format!("{request}\n").as_bytes())?;
        loop {
            let mut line = String::new();
            self.output.read_line(&mut line)?;
            if let Some(result) = serde_json::from_str::<Value>(&line)?.get_mut("result") {
                return Ok(result.take());
            }
        }
    }
}

impl Drop for BareClient {
    fn drop(&mut self) {
        // That closes its input, at which it ends.
        self.agent.wait().ok();
    }
}
