//! What the history is told of each turn. Keeping it is the host's business.

use std::sync::Arc;
use std::time::SystemTime;

use crate::bindings::{Binding, TurnEnd};
use crate::ids::TurnId;
use crate::state::OpenQuestion;
use crate::turns::{Progress, Prompt, TurnFacts};

#[derive(Debug)]
pub struct Happening {
    pub turn: TurnId,
    pub at: SystemTime,
    /// The turn's agent and its transcript, while it is bound.
    pub binding: Option<Arc<Binding>>,
    pub transcript: Option<Arc<str>>,
    /// Of a caller's turn that has ended, whose agent may be gone.
    pub facts: Option<Arc<TurnFacts>>,
    pub what: TurnEvent,
}

#[derive(Debug)]
pub enum TurnEvent {
    /// After a restart this and `Began` come again for each turn that is still open.
    Queued(Arc<Prompt>),
    Began {
        origin: Origin,
        /// It began under an earlier host, whose record knows when.
        is_adopted: bool,
    },
    Told(Vec<Remark>),
    Asked(OpenQuestion),
    /// The question with this id is gone.
    Closed(String),
    /// A hook of the user's refused the prompt.
    Refused,
    /// The agent has ended the turn. `Ended` follows when its outcome is known.
    Stopped,
    Ended(Progress),
}

#[derive(Debug)]
pub enum Origin {
    Prompted,
    /// With the prompt, if the agent told it.
    Typed(Option<String>),
    Agent,
    Unknown,
}

/// Something that a hook's payload or a transcript's line tells of a turn.
#[derive(Debug, Clone, PartialEq)]
pub struct Remark {
    /// The same whenever the agent tells this again.
    pub key: u64,
    pub is_of_subagent: bool,
    pub note: Note,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Note {
    Text(String),
    /// A part of a message. One with an `index` is a preview, and the whole message follows as `Text`.
    Piece {
        message: String,
        index: Option<u64>,
        text: String,
    },
    ToolStarted(ToolCall),
    ToolFinished {
        call: String,
        failed: bool,
    },
    Changed(String),
    /// Of one request, with its model. A later one with the same key replaces it.
    Usage(Usage, Option<String>),
    Model(String),
    Retrying {
        reason: String,
        at: Option<SystemTime>,
    },
    /// Words that tell what kind of failure the turn's is.
    Error(String),
    LimitResets(SystemTime),
    Title(String),
    SubagentTranscript(String),
    /// More is to come, whatever came before.
    More,
    /// The transcript has all of the turn.
    End,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub tool: String,
    pub input_json: String,
    /// Its command, paths or URLs.
    pub targets: Vec<String>,
    /// It changes those paths, unless it fails.
    pub is_edit: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub cost: Option<f64>,
}

impl From<TurnEnd> for Progress {
    fn from(TurnEnd { status, reply, detail }: TurnEnd) -> Self {
        Self { status, reply: reply.unwrap_or_default().into(), detail, question_id: None }
    }
}
