//! The `[quirks]` table: where an agent over ACP says something else than it means.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::pattern::{Fields, Pattern};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quirks {
    /// A reply that matches is the text of an error, though the turn ended normally.
    pub failure_reply: Option<Pattern>,
    /// An update like this says that the turn has failed.
    pub failure_update: Option<Fields>,
    /// It gives no sign of an error, so a turn that ends after a tool call with no text has failed too.
    pub fails_silently: bool,
    /// A result with no tokens says that the turn has failed, and the reply says why.
    pub fails_without_usage: bool,
    /// An error at its start that matches asks for a login, though its code does not say so.
    pub login_error: Option<Pattern>,
    /// An update like this is a subagent's, though it names the agent's own conversation.
    pub subagent_update: Option<Fields>,
    /// Text that comes while a call runs is the call's or a subagent's, and no part of the reply.
    pub speaks_in_calls: bool,
    /// An update like this begins work that outlasts the turn unseen, so the agent no longer hibernates.
    pub detaching_update: Option<Fields>,
    /// It sends the prompt back as the start of its reply.
    pub echoes_prompt: bool,
    /// Of several options to allow a call once, the first does just that. Otherwise none counts as an approval.
    pub first_allow_is_once: bool,
    /// A shell call's title is its whole command, where it has no input.
    pub title_is_command: bool,
    /// Its group `command` finds that in a shell call's text, where the call has no input.
    pub command_in_text: Option<Pattern>,
    /// A request for permission names no call, and its answer holds for all that are open.
    pub asks_for_all_calls: bool,
    /// It "loads" a conversation that it does not know, and then replays nothing.
    pub loads_any_id: bool,
    /// It runs its commands under tmux, so it gets a server of its own, which ends with it.
    pub uses_tmux: bool,
    pub usage: UsageMeaning,
    /// Tokens are recorded only if its answer to `initialize` is like this, since releases differ.
    pub usage_if: Option<Fields>,
    /// The model's reasoning is in neither its output nor its total.
    pub counts_reasoning_apart: bool,
    /// An update like this starts work whose tokens it leaves out, so that turn gets none.
    pub uncounted_update: Option<Fields>,
    /// Where a prompt's result has them, as a JSON pointer.
    pub usage_in_result: String,
    /// Where an update has the tokens of one request to the model, as a JSON pointer.
    pub usage_in_update: Option<String>,
    /// How long it gets to end a turn that was cancelled, before it is started anew.
    #[serde(with = "humantime_serde")]
    pub cancel_patience: Duration,
    /// How long it may say nothing in a turn that waits for no answer.
    #[serde(with = "humantime_serde")]
    pub silence_patience: Duration,
}

/// What the tokens in a prompt's result are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UsageMeaning {
    /// Not known, or only a part of the turn's. They are not recorded.
    #[default]
    Unknown,
    Turn,
    /// All since the agent started.
    Total,
    /// All of the conversation, so those of the first turn after a resume are not known.
    Conversation,
}

impl Default for Quirks {
    fn default() -> Self {
        Self {
            failure_reply: None,
            failure_update: None,
            fails_silently: false,
            fails_without_usage: false,
            login_error: None,
            subagent_update: None,
            speaks_in_calls: false,
            detaching_update: None,
            echoes_prompt: false,
            first_allow_is_once: false,
            title_is_command: false,
            command_in_text: None,
            asks_for_all_calls: false,
            loads_any_id: false,
            uses_tmux: false,
            usage: UsageMeaning::Unknown,
            usage_if: None,
            counts_reasoning_apart: false,
            uncounted_update: None,
            usage_in_result: "/usage".into(),
            usage_in_update: None,
            cancel_patience: Duration::from_secs(10),
            silence_patience: Duration::from_secs(1800),
        }
    }
}

impl Quirks {
    pub fn is_failure_reply(&self, reply: &str) -> bool {
        self.failure_reply.as_ref().is_some_and(|pattern| pattern.is_match(reply))
    }

    pub fn is_login_error(&self, error: &str) -> bool {
        self.login_error.as_ref().is_some_and(|pattern| pattern.is_match(error))
    }

    pub fn is_subagent_update(&self, update: &Value) -> bool {
        self.subagent_update.as_ref().is_some_and(|fields| fields.all_match(update))
    }

    pub fn is_uncounted_update(&self, update: &Value) -> bool {
        self.uncounted_update.as_ref().is_some_and(|fields| fields.all_match(update))
    }

    pub fn command_in(&self, text: &str) -> Option<String> {
        self.command_in_text.as_ref()?.first("command", text)
    }

    pub fn counts_tokens(&self, greeting: &Value) -> bool {
        self.usage_if.as_ref().is_none_or(|fields| fields.all_match(greeting))
    }

    pub fn is_detaching_update(&self, update: &Value) -> bool {
        self.detaching_update.as_ref().is_some_and(|fields| fields.all_match(update))
    }

    pub fn is_failure_update(&self, update: &Value) -> bool {
        self.failure_update.as_ref().is_some_and(|fields| fields.all_match(update))
    }
}
