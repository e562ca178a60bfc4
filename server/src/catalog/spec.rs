//! An agent's data file. The config file overrides any key of it.

use std::collections::BTreeMap;
use std::time::Duration;

use agenthost_core::{AgentState, Step, View};
use agenthost_sys::process::ProgramPattern;
use serde::Deserialize;

use super::answers::Answers;
use super::dialogs::Dialog;
use super::pattern::{Fields, Look, Pattern, Template};
use super::payload::{EventRule, PayloadFields};
use super::questions::Questions;

pub(super) const ENTER: &str = "\r";
pub(super) const ESCAPE: &str = "\x1b";
const CTRL_U: &str = "\x15";
/// Stands for the caller's words among a dialog's keys.
pub const TEXT_STEP: &str = "{text}";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSpec {
    pub name: String,
    pub command: String,
    /// A command that speaks the Agent Client Protocol.
    pub acp: Option<String>,
    /// What to install for that, such as "npm package cline".
    pub acp_package: Option<String>,
    pub quirks: super::Quirks,
    /// Appended to the command to resume the conversation whose id is `$1`.
    pub resume: Option<String>,
    /// Appended to the command to choose the model `{model}`.
    pub model: Option<String>,
    #[serde(with = "humantime_serde")]
    pub launch_timeout: Option<Duration>,
    pub tested_version: String,
    /// From its `[[versions]]` tables.
    #[serde(rename = "versions", deserialize_with = "super::versions::left_to_the_catalog")]
    pub releases: Vec<super::versions::Release>,
    pub reports: Vec<String>,
    /// What its process is called. Unset: the command's program.
    pub process: Vec<ProgramPattern>,
    /// Its processes that serve several terminals, and so outlive one.
    pub daemons: Vec<ProgramPattern>,
    /// Variables that say "you run under this agent". A trailing `*` matches any rest.
    pub marks: Vec<String>,
    /// Variables under which it would show no terminal interface. A launch gives those that are `true` these values.
    pub interactive: BTreeMap<String, String>,
    pub hooks: Hooks,
    pub install: Install,
    pub settings: super::settings::Settings,
    pub ready: Ready,
    pub blockers: Vec<Blocker>,
    pub events: Vec<EventRule>,
    pub payload: PayloadFields,
    pub rules: Vec<Rule>,
    pub input: Input,
    pub questions: Questions,
    pub answers: Answers,
    pub dialogs: Vec<Dialog>,
    /// Its group `detail` finds a failure's reason on screen, for an agent whose hook gives none.
    pub failure_on_screen: Option<Pattern>,
    pub transcript: Option<Transcript>,
    pub history: super::history::History,
}

impl AgentSpec {
    /// Whether its rules can tell when it is at rest, and none says so at once.
    pub fn is_restless(&self, view: impl FnOnce() -> View) -> bool {
        let rules: Vec<_> = self.rules.iter().filter(|rule| rule.to == Step::Rested).collect();
        !rules.is_empty() && {
            let view = view();
            !rules.iter().any(|rule| rule.hold.is_zero() && rule.when.holds(&view))
        }
    }

    pub fn blocker(&self, view: &View) -> Option<&Blocker> {
        self.blockers.iter().find(|blocker| blocker.when.holds(view))
    }
}

/// How the agent gets its hooks.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    /// The program that the shim stands in for. Unset: the agent's id.
    pub program: Option<String>,
    /// Shell code that adds the hooks to `"$@"` or the environment. `$files` is the folder of `files`.
    pub shim: Option<String>,
    /// Subcommands that start no conversation, and so run without hooks.
    pub plain: Vec<String>,
    pub files: BTreeMap<String, String>,
    /// `{hooks}` in a file is a JSON object with `entry` under each of these names.
    pub events: Vec<String>,
    pub entry: String,
    /// Added to the hook's command line. `{event}` is the event's name.
    pub arguments: String,
    /// A shell command that the payload passes through on its way to the hook.
    pub filter: Option<String>,
    /// For an agent that also runs other agents' hooks: what only its own payloads hold.
    pub signature: Option<Fields>,
}

/// What `agenthost hooks install` writes, by path under the home folder.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Install {
    /// JSON that is merged into a file of the user's.
    pub merge: BTreeMap<String, String>,
    /// The same, for a file that must not be made where there is none.
    pub merge_existing: BTreeMap<String, String>,
    /// The same, for a file whose events replace those of another. Only the events that it has are added to.
    pub merge_overriding: BTreeMap<String, String>,
    /// Files that are wholly ours.
    pub files: BTreeMap<String, String>,
    /// A variable that moves a folder, such as `CODEX_HOME` for `.codex`.
    pub folders: BTreeMap<String, String>,
    /// For an agent that may keep variables from its hooks: how the names start that it always passes on.
    pub variable_prefix: Option<String>,
    /// Said after an install, such as a step that is left to the user.
    pub note: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ready {
    /// The agent must have sent a hook.
    pub hook: bool,
    pub when: Look,
    #[serde(with = "humantime_serde")]
    pub hold: Duration,
}

impl Default for Ready {
    fn default() -> Self {
        Self { hook: true, when: Look::default(), hold: Duration::ZERO }
    }
}

/// A start-up screen that needs a person.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Blocker {
    pub kind: BlockerKind,
    pub when: Look,
    /// Says yes to a trust question.
    #[serde(default)]
    pub accept: Vec<KeyStep>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BlockerKind {
    Trust,
    Login,
    Hooks,
    Setup,
}

/// The keys of `Until` are pressed again and again until the screen looks so, and not at all if it already does.
#[derive(Debug, Clone, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum KeyStep {
    Once(String),
    Until { keys: String, until: Look },
}

impl KeyStep {
    /// With `value` in place of `word`, in its keys and its patterns.
    pub(super) fn with(&self, word: &str, value: &str) -> Self {
        match self {
            Self::Once(keys) => Self::Once(keys.replace(word, value)),
            Self::Until { keys, until } => {
                Self::Until { keys: keys.replace(word, value), until: until.with(word, value) }
            }
        }
    }
}

pub(super) fn keys(steps: &[&str]) -> Vec<KeyStep> {
    steps.iter().map(|step| KeyStep::Once((*step).to_owned())).collect()
}

/// A step on which the agent's hooks are silent.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub from: Vec<AgentState>,
    pub to: Step,
    /// What must have been typed since the agent entered its state.
    pub after: Option<KeyKind>,
    #[serde(default)]
    pub when: Look,
    /// How long the screen must look so. It gives a hook that is on its way the first word.
    #[serde(default, with = "humantime_serde")]
    pub hold: Duration,
    /// Nothing but digits may change on the screen meanwhile, for an agent that draws no lasting sign of work.
    #[serde(default)]
    pub still: bool,
    /// The question or the reason, where `when.screen` has no group `detail` to find it.
    pub detail: Option<String>,
    /// The dialog that it finds comes after a turn, so an answer resumes none.
    #[serde(default)]
    pub follows_turn: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyKind {
    /// Esc or Ctrl-C.
    Interrupt,
    /// Text or Enter.
    Answer,
    Key,
}

/// How to type a prompt.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Input {
    /// The host's plugin takes prompts and interrupts. Keys remain for commands, and for when it does not answer.
    pub by_plugin: bool,
    /// The input box takes a prompt: no dialog is up and no turn is winding down.
    pub ready: Look,
    pub empty_box: Option<Look>,
    /// A box that `clear` has emptied, where a suggestion may show in place of text.
    pub cleared_box: Option<Look>,
    /// Makes the box take text, as by leaving a vim mode's normal mode.
    pub before_text: Vec<KeyStep>,
    /// A hook of the user's has refused the prompt before ours heard of it. The group `detail` finds the reason.
    pub refused: Option<Look>,
    /// Empties the input box.
    pub clear: Vec<KeyStep>,
    pub interrupt: Vec<KeyStep>,
    /// The least time between two interrupts. Agents take a quick second Esc for "rewind", and Ctrl-C for "quit".
    #[serde(with = "humantime_serde")]
    pub interrupt_gap: Duration,
    /// Sends what is in the box.
    pub submit: String,
    /// Pressed in turn with it until the agent confirms, for a user who has given that key another meaning.
    pub other_submit: Option<String>,
    /// First characters that would make a prompt a command.
    pub command_prefixes: String,
    /// Put before such a prompt, so that it stays text.
    pub guard: String,
    /// Prompts that would end the agent as they stand.
    pub quit_words: Vec<String>,
    /// Outside a paste, LF starts a new line and sends nothing.
    pub takes_line_feeds: bool,
    /// Put after a prompt, so that its last word opens no completion menu.
    pub pad: String,
    /// From the paste showing on screen to Enter. Zero sends Enter at once.
    #[serde(with = "humantime_serde")]
    pub enter_delay: Duration,
    #[serde(with = "humantime_serde")]
    pub submit_timeout: Duration,
}

impl Default for Input {
    fn default() -> Self {
        Self {
            by_plugin: false,
            ready: Look::default(),
            empty_box: None,
            cleared_box: None,
            before_text: Vec::new(),
            refused: None,
            clear: keys(&[CTRL_U]),
            interrupt: keys(&[ESCAPE]),
            interrupt_gap: Duration::from_secs(2),
            submit: ENTER.into(),
            other_submit: None,
            command_prefixes: "/!".into(),
            guard: " ".into(),
            quit_words: ["exit", "quit", ":q", ":q!", ":wq", ":wq!"].map(String::from).into(),
            takes_line_feeds: false,
            pad: String::new(),
            enter_delay: Duration::ZERO,
            submit_timeout: Duration::from_secs(15),
        }
    }
}

impl Input {
    /// `None` when the screen cannot tell.
    pub fn box_is_empty(&self, view: &View) -> Option<bool> {
        self.empty_box.as_ref().map(|look| look.holds(view))
    }
}

/// Reads the reply from a file of JSON lines, for an agent whose hook lacks it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Transcript {
    /// The text of a line that holds a prompt.
    pub prompt: Line,
    /// The text of a line that holds a turn's final message.
    pub reply: Line,
    /// The text of a line that says why a turn failed.
    pub failure: Line,
    /// The line that closes a turn, for an agent that may write an earlier reply well before its last.
    pub end: Option<Fields>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Line {
    pub when: Fields,
    pub unless: Fields,
    pub text: Vec<Template>,
}
