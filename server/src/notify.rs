//! Runs the config file's `[[notify]]` commands. Nothing waits for one.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use agenthost_core::clip;
use agenthost_sys::vital;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, mpsc};

use crate::environment::Environment;
use crate::programs;

const PATIENCE: Duration = Duration::from_secs(30);
/// For each command.
const AT_ONCE: usize = 4;
const WAITING: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    Waiting,
    Finished,
    Failed,
    Exited,
}

/// A `[[notify]]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Unset: all.
    on: Option<Vec<Occasion>>,
    #[serde(deserialize_with = "runnable")]
    command: String,
}

fn runnable<'de, D: serde::Deserializer<'de>>(text: D) -> Result<String, D::Error> {
    let command = Some(String::deserialize(text)?).filter(|it| !it.trim().is_empty() && !it.contains('\0'));
    command.ok_or_else(|| serde::de::Error::custom("`command` cannot run. Set it to a command for /bin/sh"))
}

/// What a command reads. Every field is always there, so that a script needs no checks.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    pub event: Occasion,
    pub title: String,
    pub text: String,
    pub at: String,
    pub workspace_id: String,
    pub terminal_id: String,
    pub agent_id: String,
    pub name: String,
    pub turn_id: String,
    pub question_id: String,
}

pub struct Notifier(Vec<(Rule, mpsc::Sender<Arc<Notice>>)>);

impl Notifier {
    pub fn start(rules: Vec<Rule>, env: &Environment) -> Self {
        let start = |(number, rule): (usize, Rule)| {
            let (sender, notices) = mpsc::channel(WAITING);
            vital::spawn(serve(number + 1, rule.command.clone(), env.clone(), notices));
            (rule, sender)
        };
        Self(rules.into_iter().enumerate().map(start).collect())
    }

    pub fn is_off(&self) -> bool {
        self.0.is_empty()
    }

    pub fn send(&self, notice: Notice) {
        let notice = Arc::new(notice);
        for (index, (Rule { on, .. }, sender)) in self.0.iter().enumerate() {
            if on.as_ref().is_none_or(|on| on.contains(&notice.event)) && sender.try_send(notice.clone()).is_err() {
                tracing::warn!(command = index + 1, "a notification is dropped, since {WAITING} wait for its command");
            }
        }
    }
}

/// The log names a command by its number, since its text may hold a secret.
async fn serve(number: usize, line: String, env: Environment, mut notices: mpsc::Receiver<Arc<Notice>>) {
    let room = Arc::new(Semaphore::new(AT_ONCE));
    while let (Ok(place), Some(notice)) = (room.clone().acquire_owned().await, notices.recv().await) {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &line]).current_dir("/").env_clear().envs(env.clone().into_map());
        let input = serde_json::to_string(&*notice).unwrap_or_default() + "\n";
        vital::spawn(async move {
            let why = match programs::run(command, input.into(), PATIENCE).await {
                Ok(done) if done.status.success() => return,
                Ok(done) => format!("{}: {}", done.status, clip(done.errors.trim(), 500)),
                Err(error) => error.to_string(),
            };
            tracing::warn!(command = number, why, "a [[notify]] command failed");
            drop(place);
        });
    }
}
