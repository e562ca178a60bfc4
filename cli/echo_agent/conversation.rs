//! What the echo agent does with each key, and the hooks that it fires.

use std::{
    env,
    io::{self, Write},
    mem,
    path::PathBuf,
    process::{Command, Stdio},
    time::Instant,
};

use agenthost_client::random_id;
use serde_json::json;

use crate::common::keys::Key;

const MAX_SHOWN_BYTES: usize = 2000;

enum Activity {
    Idle,
    Working { reply: String, until: Option<Instant> },
    Asking { reply: String },
    Over,
}

pub struct Conversation {
    session_id: String,
    activity: Activity,
    draft: String,
    /// Lines that are not on the screen yet.
    transcript: String,
}

impl Conversation {
    pub fn start(resume: Option<String>) -> Self {
        let source = if resume.is_some() { "resume" } else { "startup" };
        let session_id = resume.unwrap_or_else(random_id);
        let mut this = Self { session_id, activity: Activity::Idle, draft: String::new(), transcript: String::new() };
        this.say("echo replies with its prompt. Try echo:wait, echo:ask, echo:fail, /clear and /exit.");
        this.report("SessionStart", &[("source", source)]);
        this
    }

    pub fn is_over(&self) -> bool {
        matches!(self.activity, Activity::Over)
    }

    pub fn draft(&self) -> &str {
        &self.draft
    }

    pub fn take_transcript(&mut self) -> String {
        mem::take(&mut self.transcript)
    }

    pub fn finishes_at(&self) -> Option<Instant> {
        if let Activity::Working { until, .. } = self.activity { until } else { None }
    }

    pub fn tick(&mut self, now: Instant) {
        if let Activity::Working { reply, until: Some(until) } = &self.activity
            && *until <= now
        {
            self.finish(&reply.clone());
        }
    }

    pub fn press(&mut self, key: Key) {
        match (key, &self.activity) {
            (Key::Char('y'), Activity::Asking { reply }) if self.draft.is_empty() => self.answered(&reply.clone()),
            (Key::Char(char), _) => self.draft.push(char),
            (Key::Paste(text), _) => self.draft += &text,
            (Key::Backspace, _) => drop(self.draft.pop()),
            (Key::Clear | Key::Cancel, _) => self.draft.clear(),
            (Key::Quit, _) => self.quit(),
            (Key::Escape, Activity::Working { .. } | Activity::Asking { .. }) => self.interrupt(),
            (Key::Enter, Activity::Idle | Activity::Asking { .. }) if !self.draft.is_empty() => self.submit(),
            (Key::Enter | Key::Escape | Key::Suspend, _) => {}
        }
    }

    fn submit(&mut self) {
        let line = mem::take(&mut self.draft);
        self.say(&format!("> {line}"));
        // The host puts a space before text that would otherwise be a command.
        let text = line.strip_prefix(' ').filter(|rest| rest.starts_with(['/', '!'])).unwrap_or(&line);
        if matches!(self.activity, Activity::Asking { .. }) {
            self.answered(text);
        } else if line.starts_with(['/', '!']) {
            self.run_command(line.trim_end());
        } else {
            self.report("UserPromptSubmit", &[("prompt", &line)]);
            self.begin_turn(text);
        }
    }

    fn run_command(&mut self, command: &str) {
        match command {
            "/clear" => {
                self.report("SessionEnd", &[("reason", "clear")]);
                self.session_id = random_id();
                self.report("SessionStart", &[("source", "clear")]);
                self.say("Started a new conversation.");
            }
            "/exit" => self.quit(),
            _ => self.say("Unknown command. There are /clear and /exit."),
        }
    }

    fn begin_turn(&mut self, prompt: &str) {
        let after = |word: &str, default: &'static str| {
            prompt.strip_prefix(word).map(str::trim).map(|rest| if rest.is_empty() { default } else { rest })
        };
        if let Some(rest) = after("echo:wait", "") {
            let span = rest.split_whitespace().next().and_then(|word| humantime::parse_duration(word).ok());
            let until = span.and_then(|span| Instant::now().checked_add(span));
            self.activity = Activity::Working { reply: prompt.to_owned(), until };
            self.say("Working. Esc interrupts.");
        } else if let Some(question) = after("echo:ask", "May I go on?") {
            self.activity = Activity::Asking { reply: prompt.to_owned() };
            self.say(question);
            self.say("Press y to approve or Esc to deny, or type an answer.");
            self.report("PermissionRequest", &[("message", question)]);
        } else if let Some(reason) = after("echo:fail", "The prompt asked for a failure.") {
            self.say(&format!("Failed: {reason}"));
            self.report("StopFailure", &[("reason", reason)]);
        } else {
            self.finish(prompt);
        }
    }

    fn answered(&mut self, reply: &str) {
        self.report("Answered", &[]);
        self.finish(reply);
    }

    fn finish(&mut self, reply: &str) {
        self.activity = Activity::Idle;
        self.say(reply);
        self.report("Stop", &[("last_assistant_message", reply)]);
    }

    fn interrupt(&mut self) {
        if matches!(mem::replace(&mut self.activity, Activity::Idle), Activity::Asking { .. }) {
            self.draft.clear();
        }
        self.say("Interrupted.");
        self.report("Interrupt", &[]);
    }

    fn quit(&mut self) {
        self.activity = Activity::Over;
        self.report("SessionEnd", &[("reason", "prompt_input_exit")]);
    }

    fn say(&mut self, text: &str) {
        let shown = &text[..text.floor_char_boundary(MAX_SHOWN_BYTES)];
        self.transcript.extend([shown, if shown.len() < text.len() { "…\n" } else { "\n" }]);
    }

    fn report(&mut self, event: &str, fields: &[(&str, &str)]) {
        let mut payload = json!({"hook_event_name": event, "session_id": self.session_id});
        for (name, value) in fields {
            payload[name] = json!(value);
        }
        if let Err(error) = run_hook(&payload.to_string()) {
            self.say(&format!("The {event} hook failed: {error}"));
        }
    }
}

fn run_hook(payload: &str) -> io::Result<()> {
    let program = env::var_os("AGENTHOST_BIN").map(PathBuf::from).map_or_else(env::current_exe, Ok)?;
    let mut hook = Command::new(program).args(["hook", "--agent", "echo"]).stdin(Stdio::piped()).spawn()?;
    if let Some(mut stdin) = hook.stdin.take() {
        // Outside a tracked terminal the hook exits without reading.
        let _ = stdin.write_all(payload.as_bytes());
    }
    hook.wait().map(drop)
}
