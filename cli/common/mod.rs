//! What several commands share.

pub mod autostart;
pub mod caller;
pub mod etcd;
mod exit;
pub mod gateway;
mod globals;
pub mod history;
pub mod inert;
pub mod keys;
pub mod launch;
pub mod line_screen;
pub mod logging;
pub mod output;
pub mod policy;
pub mod prompt;
pub mod question;
pub mod raw_mode;
pub mod render;
pub mod service;
pub mod target;
pub mod turn;
pub mod turn_events;
pub mod turn_facts;

use std::time::Duration;

pub use exit::Exit;
pub use globals::Globals;

/// The longest span that protobuf allows.
const MAX_SPAN: Duration = Duration::from_secs(315_576_000_000);

/// Parses an argument such as `30s` or `1h 30m`.
pub fn parse_span(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(span) if span.is_zero() || span > MAX_SPAN => Err("it must be above zero and below 10,000 years".into()),
        Ok(span) => Ok(span),
        Err(_) => Err("write a number and a unit, such as 500ms, 30s or 2h".into()),
    }
}

pub fn to_proto(span: Option<Duration>) -> Option<prost_types::Duration> {
    span?.try_into().ok()
}
