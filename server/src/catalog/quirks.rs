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
    /// It sends the prompt back as the start of its reply.
    pub echoes_prompt: bool,
    /// Of several options to allow a call once, the first does just that. Otherwise none counts as an approval.
    pub first_allow_is_once: bool,
    /// A shell call's title is its whole command, where it has no input.
    pub title_is_command: bool,
    /// A request for permission names no call, and its answer holds for all that are open.
    pub asks_for_all_calls: bool,
    /// It "loads" a conversation that it does not know, and then replays nothing.
    pub loads_any_id: bool,
    pub usage: UsageMeaning,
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
            echoes_prompt: false,
            first_allow_is_once: false,
            title_is_command: false,
            asks_for_all_calls: false,
            loads_any_id: false,
            usage: UsageMeaning::Unknown,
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

    pub fn is_failure_update(&self, update: &Value) -> bool {
        self.failure_update.as_ref().is_some_and(|fields| fields.all_match(update))
    }
}
