//! What the history is told of each turn. Keeping it is the host's business.

use std::sync::Arc;
use std::time::SystemTime;

use super::OpenQuestion;
use crate::bindings::{Binding, TurnEnd};
use crate::ids::TurnId;
use crate::remarks::Remark;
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

impl From<TurnEnd> for Progress {
    fn from(TurnEnd { status, reply, detail }: TurnEnd) -> Self {
        Self { status, reply: reply.unwrap_or_default().into(), detail, ..Self::default() }
    }
}
