//! Prompts, from the queue of their agent to their outcome.

mod deferred;
mod lane;
mod ledger;
mod obstacle;
mod prompt;

pub(crate) use self::lane::Lane;
pub use self::lane::{Active, KeysSeen, Leftover, Pending, Phase, SavedActive, SavedLane, TranscriptMark};
pub(crate) use self::ledger::Ledger;
pub use self::ledger::{Progress, Stage, Turn, TurnFacts};
pub use self::obstacle::Obstacle;
pub use self::prompt::{Prompt, Retry, inert};

/// The detail of a turn that was cancelled on its way in.
pub const CANCELLED: &str = "The turn was cancelled before the agent took it.";
/// The detail of a turn that ends as unknown.
pub const IN_DOUBT: &str = "The host crashed while delivering the prompt, so the agent may or may not have taken it.";
pub(crate) const UNCONFIRMED: &str = "The agent has not confirmed the prompt yet.";
pub(crate) const DEFAULT_QUEUE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(3600);
