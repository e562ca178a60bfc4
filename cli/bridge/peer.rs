//! The agent's process, and JSON-RPC over its pipes.

use std::{
    collections::VecDeque,
    io,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, Mutex},
    time::Duration,
};

use agent_client_protocol_schema::v1::Error;
use agenthost_server::bridge::{OWN_TMUX_PREFIX, PLAN_VAR, Plan, TMUX_FOLDER_VAR, parse_payload};
use agenthost_sys::{
    process::{self, Identity, ProgramPattern, Table},
    spawn::in_own_session,
};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::unix::pipe,
    sync::mpsc,
    task::JoinHandle,
    time::timeout,
};

const MAX_MESSAGE_MIB: usize = 16;
const WAITING_MESSAGES: usize = 1024;
const KEPT_ERROR_BYTES: usize = 600;
const EXIT_PATIENCE: Duration = Duration::from_secs(1);
/// What it started may hold its standard error open.
const LAST_ERRORS_PATIENCE: Duration = Duration::from_millis(100);

pub enum Incoming {
    Request {
        id: Value,
        method: String,
        params: Box<RawValue>,
    },
    Notification {
        method: String,
        params: Box<RawValue>,
    },
    Response {
        id: Value,
        outcome: Result<Box<RawValue>, Error>,
    },
    /// It may have been any of those. The text completes "The agent …".
    Unreadable(String),
    Closed,
}

#[derive(Deserialize)]
struct Envelope {
    jsonrpc: Option<String>,
    id: Option<Value>,
    method: Option<String>,
    params: Option<Box<RawValue>>,
    result: Option<Box<RawValue>>,
    error: Option<Error>,
}

pub struct Peer {
    child: Child,
    id: Identity,
    /// Has the sockets of a tmux server that only this agent uses.
    tmux_folder: Option<TempDir>,
    input: mpsc::Sender<Vec<u8>>,
    output: BufReader<pipe::Receiver>,
    line: Vec<u8>,
    /// The rest of a line that is too long.
    is_skipping: bool,
    errors: Errors,
    reading_errors: JoinHandle<()>,
    requests: u64,
    is_deaf: bool,
}

/// The end of its standard error, with the lines of its output that are no messages.
#[derive(Clone, Default)]
struct Errors(Arc<Mutex<VecDeque<u8>>>);

impl Errors {
    fn add(&self, bytes: &[u8]) {
        let Ok(mut kept) = self.0.lock() else { return };
        kept.extend(&bytes[bytes.len().saturating_sub(KEPT_ERROR_BYTES)..]);
        let excess = kept.len().saturating_sub(KEPT_ERROR_BYTES);
        kept.drain(..excess);
    }

    fn take(&self) -> String {
        let bytes = self.0.lock().map(|mut kept| Vec::from_iter(kept.drain(..))).unwrap_or_default();
        String::from_utf8_lossy(&bytes).trim().into()
    }
}

impl Peer {
    pub fn spawn(plan: &Plan) -> io::Result<Self> {
        let ((stdin, to_agent), (from_agent, stdout), (its_errors, stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", &plan.command])
            .env_remove(PLAN_VAR)
            .stdin(Stdio::from(stdin))
            .stdout(stdout)
            .stderr(stderr);
        // Not in TMPDIR, which can be too long for a socket's path.
        let tmux_folder =
            plan.quirks.uses_tmux.then(|| TempDir::with_prefix_in(OWN_TMUX_PREFIX, "/tmp")).transpose()?;
        command.envs(tmux_folder.iter().map(|folder| (TMUX_FOLDER_VAR, folder.path())));
        // With no terminal it can neither draw over the conversation nor take a person's keys.
        let child = in_own_session(&mut command, false).spawn()?;
        let id = process::inspect(child.id().cast_signed())?.ok_or(io::ErrorKind::NotFound)?.id;

        let (input, mut messages) = mpsc::channel::<Vec<u8>>(WAITING_MESSAGES);
        let mut to_agent = pipe::Sender::from_owned_fd(to_agent.into())?;
        tokio::spawn(async move {
            while let Some(message) = messages.recv().await {
                // One that has closed its input is found out by its exit or its silence.
                to_agent.write_all(&message).await.ok();
            }
        });
        let (errors, mut its_errors) = (Errors::default(), pipe::Receiver::from_owned_fd(its_errors.into())?);
        let kept = errors.clone();
        let reading_errors = tokio::spawn(async move {
            let mut buffer = vec![0; 8 << 10];
            while let Ok(len @ 1..) = its_errors.read(&mut buffer).await {
                kept.add(&buffer[..len]);
            }
        });
        let output = BufReader::with_capacity(64 << 10, pipe::Receiver::from_owned_fd(from_agent.into())?);
        let (line, is_skipping, requests, is_deaf) = Default::default();
        Ok(Self { child, id, tmux_folder, input, output, line, is_skipping, errors, reading_errors, requests, is_deaf })
    }

    /// Returns the request's id.
    pub fn request(&mut self, method: &str, params: impl Serialize) -> Value {
        self.requests += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}));
        self.requests.into()
    }

    pub fn notify(&mut self, method: &str, params: impl Serialize) {
        self.send(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub fn respond(&mut self, id: &Value, result: impl Serialize) {
        self.send(&json!({"jsonrpc": "2.0", "id": id, "result": result}));
    }

    pub fn refuse(&mut self, id: &Value, error: &Error) {
        self.send(&json!({"jsonrpc": "2.0", "id": id, "error": error}));
    }

    fn send(&mut self, message: &Value) {
        self.is_deaf |= self.input.try_send(format!("{message}\n").into()).is_err();
    }

    /// A call that is dropped loses nothing.
    pub async fn next(&mut self) -> Incoming {
        loop {
            if std::mem::take(&mut self.is_deaf) {
                return Incoming::Unreadable("does not read its input".into());
            }
            // Gives the writer its turn, however much is in the buffer.
            tokio::task::coop::consume_budget().await;
            let read = tokio::select! {
                biased;
                read = self.output.fill_buf() => read.unwrap_or_default(),
                // What it started may hold its output open. Its last message may not have been noticed yet.
                () = async { process::exited(self.id).await; tokio::time::sleep(LAST_ERRORS_PATIENCE).await } => &[],
            };
            let Some(piece) = read.split_inclusive(|byte| *byte == b'\n').next() else { return Incoming::Closed };
            let (len, is_whole) = (piece.len(), piece.ends_with(b"\n"));
            let is_too_long = !self.is_skipping && self.line.len() + len > MAX_MESSAGE_MIB << 20;
            if !self.is_skipping && !is_too_long {
                self.line.extend_from_slice(piece);
            }
            self.output.consume(len);
            self.is_skipping = (self.is_skipping || is_too_long) && !is_whole;
            if is_too_long {
                self.line = Vec::new();
                return Incoming::Unreadable(format!("sent a message of more than {MAX_MESSAGE_MIB} MiB"));
            }
            if is_whole && let Some(message) = self.take_line() {
                return message;
            }
        }
    }

    fn take_line(&mut self) -> Option<Incoming> {
        let bytes = std::mem::take(&mut self.line);
        let text = String::from_utf8_lossy(&bytes);
        let text = text.trim_start_matches('\u{feff}').trim();
        // JavaScript can cut a chunk inside a character, and strict JSON refuses the halves.
        let mended = Some(text).filter(|text| text.contains("\\ud")).and_then(|text| parse_payload(text).ok());
        let mended = mended.map(|json| json.to_string());
        let text = mended.as_deref().unwrap_or(text);
        let is_message = |json: &Envelope| json.jsonrpc.is_some();
        let envelope = text.contains("\"jsonrpc\"").then(|| serde_json::from_str::<Envelope>(text));
        let envelope = envelope.filter(|parsed| parsed.as_ref().map_or(true, is_message));
        let or_null = |raw: Option<Box<RawValue>>| raw.unwrap_or_default();
        match envelope {
            Some(Ok(Envelope { id: Some(id), method: Some(method), params, .. })) => {
                Some(Incoming::Request { id, method, params: or_null(params) })
            }
            Some(Ok(Envelope { method: Some(method), params, .. })) => {
                Some(Incoming::Notification { method, params: or_null(params) })
            }
            Some(Ok(Envelope { id: Some(id), result, error, .. })) => {
                Some(Incoming::Response { id, outcome: error.map_or(Ok(or_null(result)), Err) })
            }
            Some(Ok(Envelope { error: Some(error), .. })) => {
                Some(Incoming::Unreadable(format!("could not read a request ({})", describe(&error))))
            }
            Some(Err(error)) => Some(Incoming::Unreadable(format!("sent a broken message ({error})"))),
            // A banner or a log line.
            _ => {
                self.errors.add(&bytes);
                None
            }
        }
    }

    pub fn forget_errors(&self) {
        self.errors.take();
    }

    /// `what`, and what the agent has printed beside its messages.
    pub fn with_errors(&self, what: &str) -> String {
        match self.errors.take() {
            errors if errors.is_empty() => what.into(),
            errors => format!("{}. Its standard error ended with: {errors}", what.trim_end_matches('.')),
        }
    }

    /// Ends it and all that it runs. Returns its status if it had ended within `patience`, by itself.
    pub async fn end(&mut self, patience: Duration) -> Option<ExitStatus> {
        let has_exited = timeout(patience, process::exited(self.id)).await.is_ok();
        let table = Table::fresh().await.unwrap_or_else(|_| Table::of([]).into());
        let in_session = table.all().filter(|process| process.session == self.id.pid).map(|process| process.id.pid);
        let family = table.families(in_session.chain(self.own_tmux(&table)), |_| true);
        family.iter().for_each(|member| drop(process::signal(member.id, &[Signal::TERM])));
        timeout(EXIT_PATIENCE, process::exited(self.id)).await.ok();
        family.iter().for_each(|member| drop(process::signal(member.id, &[Signal::KILL])));
        process::kill_group(self.id.pid);
        if !self.reading_errors.is_finished() {
            timeout(LAST_ERRORS_PATIENCE, &mut self.reading_errors).await.ok();
        }
        self.reading_errors.abort();
        self.child.wait().ok().filter(|_| has_exited)
    }

    fn own_tmux(&self, table: &Table) -> Vec<i32> {
        let Some(folder) = &self.tmux_folder else { return Vec::new() };
        let tmux = [ProgramPattern::named("tmux")];
        let servers = table.all().filter(|process| ProgramPattern::any_matches(&tmux, process)).map(|it| it.id.pid);
        Table::carrying(&Vec::from_iter(servers), TMUX_FOLDER_VAR, |value| folder.path() == value)
    }

    /// For one that has closed its output. Returns its exit code, and a clause that says what became of it.
    pub async fn explain_exit(&mut self) -> (i32, String) {
        let status = self.end(EXIT_PATIENCE).await;
        let what = status.map_or("the agent closed its output".into(), |status| format!("the agent ended ({status})"));
        (status.and_then(|status| status.code()).unwrap_or(1), self.with_errors(&what))
    }
}

/// Many agents say only "Internal error", and the rest in its data.
pub fn describe(Error { message, data, .. }: &Error) -> String {
    let data = data.as_ref().filter(|data| !data.is_null());
    let words = data.map(|data| {
        [&data["message"], &data["details"], data]
            .iter()
            .find_map(|it| it.as_str())
            .map_or(data.to_string(), String::from)
    });
    let more = words.filter(|words| !message.contains(words.as_str()));
    super::text::clip(&more.map_or(message.clone(), |more| format!("{message}: {more}")), 1400)
}
