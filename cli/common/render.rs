//! Readable forms of the API's messages.

use std::time::{Duration, SystemTime};

use agenthost_client::v1::Binding;
use comfy_table::{CellAlignment, Table, presets};
use jiff::tz::TimeZone;
use prost_types::Timestamp;

use super::inert;

const MAX_SUMMARY_CHARS: usize = 60;

/// Aligned columns under `header`. A column that is empty in every row is left out.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let used: Vec<_> = (0..N).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
    let lines = [header.map(str::to_owned)].into_iter().chain(rows);
    columns(lines.map(|line| used.iter().map(|&column| line[column].clone()).collect()))
}

/// A name and its value on each line. Empty values are left out.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> String {
    columns(fields.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| vec![name.to_owned(), value]))
}

/// Lines of a name and its numbers, which are aligned on the right.
pub fn figures(lines: impl Iterator<Item = Vec<String>>) -> String {
    aligned(lines, CellAlignment::Right)
}

fn columns(lines: impl Iterator<Item = Vec<String>>) -> String {
    aligned(lines, CellAlignment::Left)
}

fn aligned(lines: impl Iterator<Item = Vec<String>>, after_first: CellAlignment) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    for line in lines {
        table.add_row(line.iter().map(|cell| inert::line(cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    for column in table.column_iter_mut().skip(1) {
        column.set_cell_alignment(after_first);
    }
    table.trim_fmt().trim_end().to_owned()
}

pub fn bindings<'a>(bindings: impl IntoIterator<Item = &'a Binding>) -> String {
    let rows = bindings.into_iter().map(|binding| {
        [
            binding.terminal_id.clone(),
            binding.name.clone(),
            agent(binding),
            state(binding),
            age(binding.state_since),
            pid(binding.pid),
            summary(&binding.reuse_key),
            binding.branch.clone(),
            binding.host.clone(),
            binding.workspace_id.clone(),
            summary(&binding.detail),
        ]
    });
    table(["TERMINAL", "NAME", "AGENT", "STATE", "FOR", "PID", "KEY", "BRANCH", "HOST", "WORKSPACE", "DETAIL"], rows)
}

pub fn agent(binding: &Binding) -> String {
    match binding.definition_id.as_str() {
        definition if definition.is_empty() || definition == binding.agent_id => binding.agent_id.clone(),
        definition => format!("{} ({definition})", binding.agent_id),
    }
}

pub fn state(binding: &Binding) -> String {
    match binding {
        Binding { unreachable: true, .. } => "unreachable".to_owned(),
        Binding { hibernated: true, .. } => "hibernated".to_owned(),
        _ => words(binding.state().as_str_name()),
    }
}

/// `TURN_STATUS_NOT_DELIVERED` as `not delivered`. Every enum of the API has a prefix of two words.
pub fn words(enum_name: &str) -> String {
    enum_name.split('_').skip(2).collect::<Vec<_>>().join(" ").to_lowercase()
}

pub fn pid(pid: i32) -> String {
    if pid == 0 { String::new() } else { pid.to_string() }
}

/// The start of `text`, on one line.
pub fn summary(text: &str) -> String {
    start_of(text, MAX_SUMMARY_CHARS)
}

/// At most `chars` characters of `text`, on one line.
pub fn start_of(text: &str, chars: usize) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// How long ago `time` was.
pub fn age(time: Option<Timestamp>) -> String {
    let time = time.and_then(|time| SystemTime::try_from(time).ok());
    time.map(|time| span(time.elapsed().unwrap_or_default())).unwrap_or_default()
}

/// In the reader's time zone, as `2026-01-31 14:05:09`.
pub fn local_time(time: Option<Timestamp>) -> String {
    let time = time.and_then(|time| jiff::Timestamp::from_second(time.seconds).ok());
    time.map(|time| time.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()).unwrap_or_default()
}

/// As `1,234,567`.
pub fn count(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", self::count(count / 1000), count % 1000),
    }
}

/// As `1 turn` or `2 turns`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A turn often costs less than a cent.
pub fn dollars(cost: f64) -> String {
    if cost < 1.0 { format!("${cost:.4}") } else { format!("${cost:.2}") }
}

pub fn span(span: Duration) -> String {
    match span.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hibernated_agent_is_not_shown_as_idle() {
        let asleep =
            Binding { state: agenthost_client::v1::AgentState::Idle.into(), hibernated: true, ..Default::default() };
        assert_eq!(bindings([&asleep]), "STATE\nhibernated");
    }

    #[test]
    fn a_table_aligns_wide_text_keeps_a_row_on_one_line_and_drops_empty_columns() {
        let rows = [["日本", "", "a\nb"], ["x", "", "c"]].map(|row| row.map(str::to_owned));
        assert_eq!(table(["A", "B", "C"], rows), "A     C\n日本  a\\nb\nx     c");
        assert_eq!(table(["A"], []), "");
    }
}
