//! What agents tell of a turn beyond its state: text, calls and tokens.

use std::time::SystemTime;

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
