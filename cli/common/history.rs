//! What the commands that read the history share.

use std::time::{Duration, SystemTime};

use anyhow::anyhow;
use tonic::{Code, Status};

/// The time that `--since` stands for. `None` also for a span that reaches back before any history.
pub fn since(span: Option<Duration>) -> Option<SystemTime> {
    SystemTime::now().checked_sub(span?).filter(|time| *time > SystemTime::UNIX_EPOCH)
}

/// A failed call, with the fix for a host that does not know the call at all.
pub fn explain(status: Status) -> anyhow::Error {
    // A gateway names the host itself.
    if status.code() != Code::Unimplemented || !status.message().is_empty() {
        return status.into();
    }
    anyhow!("The host is too old to record turns. `agenthost restart` on its machine replaces it, and ends no agent.")
}
