//! The baseline for everything about terminals.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

const CONFIG: &str =
    "set -g status off\nset -g history-limit 5000\nset -g default-shell /bin/sh\nset -g automatic-rename off\n";

pub struct Tmux {
    folder: TempDir,
    pub pid: i32,
    pub name: String,
}

impl Tmux {
    /// `None` when tmux is not installed.
    pub fn start() -> Result<Option<Self>> {
        let Ok(version) = Command::new("tmux").arg("-V").output() else {
            eprintln!("tmux is not on PATH, so its baselines are missing. `eval \"$(.ci/tools bench)\"` installs it.");
            return Ok(None);
        };
        let mut tmux =
            Self { folder: tempfile::tempdir()?, pid: 0, name: String::from_utf8(version.stdout)?.trim().into() };
        std::fs::write(tmux.folder.path().join("config"), CONFIG)?;
        tmux.pid = tmux.run(&["new-session", "-d", "-x80", "-y24", "-P", "-F#{pid}", "exec cat"])?.parse()?;
        Ok(Some(tmux))
    }

    fn command(&self) -> Command {
        let mut command = Command::new("tmux");
        command
            .current_dir(&self.folder)
            .env_remove("TMUX")
            .arg("-S")
            .arg(self.folder.path().join("socket"))
            .args(["-f", "config"]);
        command
    }

    pub fn run(&self, words: &[&str]) -> Result<String> {
        let output = self.command().args(words).output()?;
        ensure!(output.status.success(), "tmux {words:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().into())
    }

    /// In a session of its own, as agent hosts that are built on tmux do. Returns the session's id.
    pub fn open(&self, command: &str) -> Result<String> {
        self.run(&["new-session", "-d", "-x80", "-y24", "-P", "-F#{session_id}", command])
    }

    /// A control-mode client of a pane that echoes.
    pub fn keyboard(&self) -> Result<Keyboard> {
        let mut client =
            self.command().args(["-C", "attach", "-t$0"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        Ok(Keyboard { lines: BufReader::new(client.stdout.take().context("no output")?), client })
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.run(&["kill-server"]).ok();
    }
}

pub struct Keyboard {
    client: Child,
    lines: BufReader<ChildStdout>,
}

impl Keyboard {
    pub fn echo(&mut self) -> Result<Duration> {
        let (started, mut line) = (Instant::now(), String::new());
        self.client.stdin.as_ref().context("no input")?.write_all(b"send-keys -t%0 -l x\n")?;
        while !line.starts_with("%output %0 ") {
            line.clear();
            ensure!(self.lines.read_line(&mut line)? > 0, "tmux ended");
        }
        Ok(started.elapsed())
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        self.client.kill().ok();
        self.client.wait().ok();
    }
}
