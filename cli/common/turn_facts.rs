//! What a turn took and why it failed, in words.

use std::time::{Duration, SystemTime};

use agenthost_client::{
    is_final,
    v1::{FailureKind, Turn, Usage},
};
use prost_types::Timestamp;

use super::{inert, render};

/// As `completed in 12s`, `failed after 3s` or `running for 2m05s`.
pub fn status(turn: &Turn) -> String {
    let status = render::words(turn.status().as_str_name());
    let time = |time: Option<Timestamp>| SystemTime::try_from(time?).ok();
    let (start, end, joint) = match status.as_str() {
        "queued" => (time(turn.created_at), Some(SystemTime::now()), "for"),
        "running" => (time(turn.started_at), Some(SystemTime::now()), "for"),
        "completed" => (time(turn.started_at), time(turn.ended_at), "in"),
        _ => (time(turn.started_at), time(turn.ended_at), "after"),
    };
    match start.zip(end).and_then(|(start, end)| end.duration_since(start).ok()) {
        Some(span) if span.as_secs() == 0 && is_final(turn) => format!("{status} {joint} {}ms", span.as_millis()),
        Some(span) => format!("{status} {joint} {}", render::span(span)),
        None => status,
    }
}

/// The model, the tokens and the cost, as far as the agent told them.
pub fn spending(turn: &Turn) -> Vec<String> {
    let model = Some(inert::line(&turn.model)).filter(|model| !model.is_empty());
    let cost = turn.usage.and_then(|usage| usage.cost_usd).map(render::dollars);
    [model, turn.usage.map(tokens), cost].into_iter().flatten().collect()
}

fn tokens(usage: Usage) -> String {
    let mut text =
        format!("{} tokens in, {} out", render::count(usage.input_tokens), render::count(usage.output_tokens));
    for (count, what) in [(usage.cache_read_tokens, "cache read"), (usage.cache_write_tokens, "cache write")] {
        if count > 0 {
            text += &format!(", {} {what}", render::count(count));
        }
    }
    text
}

/// The kind of a turn's failure, and when to try again. Empty where its `detail` is all that is known.
pub fn failure(turn: &Turn) -> String {
    let failure = turn.failure.unwrap_or_default();
    let kind = match failure.kind() {
        FailureKind::RateLimit => "The agent hit a rate or usage limit.",
        FailureKind::Auth => "The agent's login or key was not accepted.",
        FailureKind::Context => "The conversation no longer fits the model's context.",
        FailureKind::Refused => "A hook or the model refused the prompt.",
        FailureKind::Other | FailureKind::Unspecified => "",
    };
    let Some(at) = failure.retry_at else { return kind.to_owned() };
    let time = render::local_time(Some(at));
    let reset = match until(at).map(render::span) {
        Some(span) => format!("The limit resets at {time}, in {span}."),
        None => format!("The limit was reset at {time}."),
    };
    format!("{kind} {reset}").trim_start().to_owned()
}

/// How long it is until `time`. `None` once it has passed.
pub fn until(time: Timestamp) -> Option<Duration> {
    SystemTime::try_from(time).ok()?.duration_since(SystemTime::now()).ok()
}

#[cfg(test)]
mod tests {
    use agenthost_client::v1::Failure;

    use super::*;

    #[test]
    fn a_limit_is_told_with_its_reset_whether_that_is_ahead_or_past() {
        let told = |at: SystemTime| {
            let limit = Failure { kind: FailureKind::RateLimit.into(), retry_at: Some(at.into()) };
            failure(&Turn { failure: Some(limit), ..Default::default() })
        };
        let ahead = told(SystemTime::now() + Duration::from_secs(7250));
        assert!(ahead.contains("usage limit. The limit resets at 2") && ahead.ends_with(", in 2h00m."), "{ahead}");
        assert!(told(SystemTime::UNIX_EPOCH + Duration::from_secs(86_400 * 9)).contains("was reset at 1970-01-"));
    }
}
