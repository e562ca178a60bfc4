//! What the history is told of each turn. Keeping it is the host's business.

use std::sync::Arc;
use std::time::SystemTime;

use crate::bindings::{Binding, TurnEnd};
use crate::ids::TurnId;
use crate::state::OpenQuestion;
use crate::turns::{Progress, Prompt};

#[derive(Debug)]
pub struct Happening {
    pub turn: TurnId,
    pub at: SystemTime,
    /// The turn's agent and its transcript, while it is bound.
    pub binding: Option<Arc<Binding>>,
    pub transcript: Option<Arc<str>>,
    pub what: TurnEvent,
}

#[derive(Debug)]
pub enum TurnEvent {
    /// After a restart this and `Began` come again for each turn that is still open.
    Queued(Arc<Prompt>),
    Began(Origin),
    Told(Vec<Note>),
    Asked(OpenQuestion),
    /// The question with this id and text is gone. If the host answered it, `Answered` may come a moment later.
    Closed(String, String),
    Answered(GivenAnswer),
    /// A hook of the user's refused the prompt.
    Refused,
    /// The agent has ended a caller's turn. `Ended` follows when its outcome is known.
    Stopped,
    Ended(Progress),
}

#[derive(Debug)]
pub enum Origin {
    Prompted,
    /// With the prompt, if the agent told it.
    Typed(Option<String>),
    Agent,
    /// It ran under an earlier host, whose record knows.
    Adopted,
}

#[derive(Debug)]
pub struct GivenAnswer {
    pub question_id: String,
    pub text: String,
    pub answer: String,
    pub is_denial: bool,
    /// Why a policy decided so.
    pub rule: Option<String>,
}

/// Something that a hook's payload or a transcript's line tells of a turn.
#[derive(Debug, Clone, PartialEq)]
pub enum Note {
    /// A message, or a piece that goes on from the last.
    Text {
        text: String,
        is_piece: bool,
    },
    ToolStarted {
        call: String,
        tool: String,
        input: String,
    },
    ToolFinished {
        call: String,
        failed: bool,
    },
    Changed(Vec<String>),
    Usage(Usage),
    Model(String),
    Retrying {
        reason: String,
        at: Option<SystemTime>,
    },
    LimitResets(SystemTime),
    Title(String),
    SubagentTranscript(String),
    /// The transcript has all of the turn.
    End,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub cost: Option<f64>,
}

impl From<&TurnEnd> for Progress {
    fn from(TurnEnd { status, reply, detail }: &TurnEnd) -> Self {
        Self {
            status: *status,
            reply: reply.as_deref().unwrap_or_default().into(),
            detail: detail.clone(),
            question_id: None,
        }
    }
}
