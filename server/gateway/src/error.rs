//! The gateway's own refusals. As a host's do, they have a stable reason and name the cause and the fix.

use agenthost_proto::ERROR_DOMAIN;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

pub type Result<T, E = Status> = std::result::Result<T, E>;

const MAX_QUOTED_CHARS: usize = 80;

pub fn refusal(code: Code, reason: &str, message: impl Into<String>) -> Status {
    Status::with_error_details(code, message, ErrorDetails::with_error_info(reason, ERROR_DOMAIN, []))
}

pub fn invalid(message: impl Into<String>) -> Status {
    refusal(Code::InvalidArgument, "INVALID_ARGUMENT", message)
}

pub fn unreachable(message: impl Into<String>) -> Status {
    refusal(Code::Unavailable, "HOST_UNREACHABLE", message)
}

pub fn pool_unavailable(cause: &str) -> Status {
    let fix = "Workspaces that have a host go on working. Check etcd.";
    refusal(Code::Unavailable, "POOL_UNAVAILABLE", format!("The pool's etcd does not answer: {}. {fix}", clause(cause)))
}

pub fn stopping() -> Status {
    refusal(Code::Unavailable, "HOST_STOPPING", "The gateway is stopping. Try again once a new one runs.")
}

/// For a sentence that goes inside another.
pub fn clause(sentence: &str) -> &str {
    sentence.trim_end().trim_end_matches('.')
}

/// A caller's text, short enough for a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
