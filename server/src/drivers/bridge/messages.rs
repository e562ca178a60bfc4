//! What the host and a bridge say to each other, as JSON inside the `Bridge` call.
//!
//! A bridge outlives the host that started it, so a later host must understand all of this. Add, and never change.

use serde::{Deserialize, Serialize};

pub use crate::catalog::{NEEDS_LOGIN, Quirks, UsageMeaning, parse_payload};
pub use crate::environment::{OWN_TMUX_PREFIX, TMUX_FOLDER_VAR};

/// The name of every event of a bridge. Its payload is an [`Event`].
pub const EVENT_NAME: &str = "Bridge";
/// Holds a [`Plan`].
pub const PLAN_VAR: &str = "AGENTHOST_BRIDGE";
const FORMAT: u32 = 1;

/// What a bridge runs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub agent: String,
    pub name: String,
    pub command: String,
    pub model: Option<String>,
    pub quirks: Quirks,
}

/// Each has its own time on the monotonic clock. Those that move the binding are its *steps*.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// Opens each call.
    Hello {
        format: u32,
    },
    /// Follows all that is sent again after a `Hello`, and each change of `standing`.
    Status {
        last_step: u64,
        #[serde(flatten)]
        standing: Standing,
    },
    /// An answer does not fit its form, and the question stays open.
    Unfit {
        ask: u64,
        why: String,
    },
    /// For the history. Each counts once, however often it is sent.
    Notes(Vec<Note>),
    Attached {
        cwd: String,
        can_resume: bool,
    },
    Started {
        prompt: String,
        is_typed: bool,
    },
    Asked {
        ask: u64,
        is_between_turns: bool,
        question: Box<Question>,
    },
    Answered {
        ask: u64,
        is_between_turns: bool,
        by_host: bool,
    },
    Ended(Outcome),
    Exited {
        why: String,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub has_draft: bool,
    /// The agent may be at work though no turn runs.
    pub has_work: bool,
    /// The bridge takes no order meanwhile.
    pub is_restarting: bool,
}

impl Event {
    pub const HELLO: Self = Self::Hello { format: FORMAT };

    pub fn is_step(&self) -> bool {
        !matches!(self, Self::Hello { .. } | Self::Status { .. } | Self::Unfit { .. } | Self::Notes(_))
    }

    pub(crate) fn is_known_hello(&self) -> bool {
        matches!(self, Self::Hello { format } if *format <= FORMAT)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Completed { reply: String, is_cut: bool },
    Failed(String),
    Interrupted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    Piece {
        message: u64,
        index: u64,
        text: String,
    },
    /// The whole of a message, after its pieces.
    Text {
        message: u64,
        text: String,
    },
    ToolStarted {
        id: String,
        call: Call,
    },
    ToolFinished {
        id: String,
        failed: bool,
    },
    /// A later one with the same id replaces it.
    Usage {
        id: u64,
        tokens: Tokens,
        cost: Option<f64>,
    },
    Model(String),
    Title(String),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub tool: String,
    pub deed: Deed,
    /// The command, the paths or the URLs.
    pub targets: Vec<String>,
    pub cwd: Option<String>,
    pub input_json: String,
    pub is_cut: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    Shell,
    Read,
    Edit,
    Fetch,
    #[default]
    Other,
}

/// A form if it has fields, a plan if it has one, and else a permission.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    pub call: Call,
    pub plan: Option<String>,
    pub fields: Vec<Field>,
    /// Every question can be denied besides.
    pub choices: Vec<Choice>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub id: String,
    pub text: String,
    /// Each label, with its description.
    pub options: Vec<(String, String)>,
    pub multiple: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub id: String,
    pub label: String,
    pub kind: ChoiceKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChoiceKind {
    Once,
    Always,
    Other,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// The steps up to this time would survive a crash. It is also the answer to `Hello`.
    Saved { until: u64 },
    /// It holds only if `after` is the time of the bridge's latest step. So it can be sent twice, and runs once.
    Prompt { after: u64, text: String, is_command: bool },
    /// It holds only for a turn that had begun by the step of this time.
    Interrupt { after: u64 },
    /// One that is read after `expires` is dropped, since its caller has been told of a failure.
    Answer { ask: u64, answer: Answer, expires: u64 },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Choose(String),
    /// With a reason the turn goes on, and without one it ends.
    Deny(Option<String>),
    /// The values of every field, in order.
    Fill(Vec<Vec<String>>),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_running_bridge_says_and_understands_is_fixed() {
        let call = r#"{"tool":"t","deed":"shell","targets":["ls"],"cwd":null,"input_json":"","is_cut":false}"#;
        let question = format!(
            r#"{{"text":"?","call":{call},"plan":null,"fields":[{{"id":"a","text":"?","options":[["x",""]],
            "multiple":false}}],"choices":[{{"id":"allow","label":"Yes","kind":"once"}}]}}"#
        );
        let events = format!(
            r#"[{{"hello":{{"format":1}}}},{{"status":{{"last_step":1,"has_draft":true}}}},{{"unfit":{{"ask":1,"why":""}}}},
            {{"notes":[{{"piece":{{"message":1,"index":0,"text":"a"}}}},{{"text":{{"message":1,"text":"a"}}}},
            {{"tool_started":{{"id":"c","call":{call}}}}},{{"tool_finished":{{"id":"c","failed":false}}}},{{"model":"m"}},
            {{"usage":{{"id":1,"tokens":{{"input":1,"output":2,"cache_read":3,"cache_write":4}},"cost":0.5}}}},
            {{"title":"t"}}]}},{{"attached":{{"cwd":"/","can_resume":true}}}},{{"started":{{"prompt":"p","is_typed":false}}}},
            {{"asked":{{"ask":1,"is_between_turns":false,"question":{question}}}}},
            {{"answered":{{"ask":1,"is_between_turns":false,"by_host":true}}}},{{"ended":"interrupted"}},
            {{"ended":{{"completed":{{"reply":"r","is_cut":false}}}}}},{{"ended":{{"failed":"f"}}}},{{"exited":{{"why":"w"}}}}]"#
        );
        assert!(serde_json::from_str::<Vec<Event>>(&events).unwrap()[0].is_known_hello());
        let answer = |answer| Order::Answer { ask: 1, answer, expires: 2 };
        let orders = [
            Order::Saved { until: 1 },
            Order::Prompt { after: 1, text: "p".into(), is_command: false },
            Order::Interrupt { after: 1 },
            answer(Answer::Choose("a".into())),
            answer(Answer::Deny(None)),
            answer(Answer::Fill(vec![vec!["x".into()]])),
        ];
        let expected = r#"[{"saved":{"until":1}},{"prompt":{"after":1,"text":"p","is_command":false}},
            {"interrupt":{"after":1}},{"answer":{"ask":1,"answer":{"choose":"a"},"expires":2}},
            {"answer":{"ask":1,"answer":{"deny":null},"expires":2}},{"answer":{"ask":1,"answer":{"fill":[["x"]]},"expires":2}}]"#;
        assert_eq!(serde_json::to_string(&orders).unwrap(), expected.replace([' ', '\n'], ""));
    }
}
