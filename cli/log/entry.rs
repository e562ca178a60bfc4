//! One turn as a person reads it.

use agenthost_client::v1::{Turn, TurnOrigin, TurnStatus};

use crate::common::{inert, render, turn_facts};

const PROMPT_LINES: usize = 6;
const REPLY_LINES: usize = 20;
const LIST_ITEMS: usize = 10;
/// A long line counts as several.
const CHARS_PER_LINE: usize = 120;

#[derive(Clone, Copy)]
pub struct Layout {
    pub is_full: bool,
    pub names_workspace: bool,
}

impl Layout {
    pub fn entry(self, turn: &Turn) -> String {
        [self.opening(turn), self.quote('│', &turn.reply, REPLY_LINES), self.outcome(turn)].concat()
    }

    /// The heading and the prompt.
    pub fn opening(self, turn: &Turn) -> String {
        let origin = match turn.origin() {
            TurnOrigin::Prompted => "prompted",
            TurnOrigin::Typed => "typed",
            TurnOrigin::Agent => "begun by the agent",
            TurnOrigin::Unspecified => "",
        };
        let (time, status) = (render::local_time(turn.created_at), turn_facts::status(turn));
        let workspace = if self.names_workspace { turn.workspace_id.as_str() } else { "" };
        let parts = [&time, &turn.name, &turn.agent_id, origin, &status, workspace];
        let heading = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("  ");
        inert::line(&heading) + "\n" + &self.quote('>', &turn.prompt, PROMPT_LINES)
    }

    /// All that follows the reply.
    pub fn outcome(self, turn: &Turn) -> String {
        let mut lines = Vec::new();
        if !turn.detail.is_empty() {
            let label = match turn.status() {
                TurnStatus::Completed | TurnStatus::Running => "note".to_owned(),
                status => render::words(status.as_str_name()),
            };
            let chars = if self.is_full { usize::MAX } else { CHARS_PER_LINE * 4 };
            lines.push(format!("{label}: {}", render::start_of(&turn.detail, chars)));
        }
        if turn.status() == TurnStatus::Waiting {
            lines.push(format!("`agenthost questions {}` shows how to answer.", turn.terminal_id));
        }
        lines.push(turn_facts::failure(turn));
        lines.extend((!turn.branch.is_empty()).then(|| format!("branch: {}", turn.branch)));
        lines.extend(self.items(
            "changed",
            turn.files_changed.iter().map(|path| relative(relative(path, &turn.worktree), &turn.workspace_id)),
        ));
        lines.extend(self.items("denied", turn.denied.iter().map(String::as_str)));
        if turn.truncated {
            lines.push("The host kept only a part of the prompt or of these lists.".to_owned());
        }
        lines.push(turn_facts::spending(turn).join(" · "));
        lines.push(format!("turn {} in terminal {}", turn.turn_id, turn.terminal_id));
        lines.iter().filter(|line| !line.is_empty()).map(|line| format!("  {}\n", inert::line(line))).collect()
    }

    fn items<'a>(self, label: &str, items: impl ExactSizeIterator<Item = &'a str>) -> Vec<String> {
        let shown = if self.is_full { usize::MAX } else { LIST_ITEMS };
        let more = items.len().saturating_sub(shown);
        let mut lines: Vec<_> = items.take(shown).map(|item| format!("{label}: {item}")).collect();
        if more > 0 {
            lines.push(format!("{label}: {more} more, which --full shows"));
        }
        lines
    }

    /// Behind `mark`, so that no line of it can pass for one of ours.
    fn quote(self, mark: char, text: &str, lines: usize) -> String {
        let text = text.trim_end();
        let start = if self.is_full { text } else { start(text, lines) };
        let mut quoted: String = start.lines().map(|line| quoted_line(mark, line)).collect();
        if start.len() < text.len() {
            let more = render::counted(text[start.len()..].chars().count() as u64, "more character");
            quoted += &format!("  … {more}, which --full shows\n");
        }
        quoted
    }
}

pub fn quoted_line(mark: char, line: &str) -> String {
    if line.is_empty() { format!("  {mark}\n") } else { format!("  {mark} {}\n", inert::text(line)) }
}

/// As much of `text` as fills about this many lines of a screen.
fn start(text: &str, mut lines: usize) -> &str {
    let mut column = 0;
    for (at, char) in text.char_indices() {
        column += 1;
        if char == '\n' || column > CHARS_PER_LINE {
            column = 0;
            lines -= 1;
        }
        if lines == 0 {
            return &text[..at];
        }
    }
    text
}

fn relative<'a>(path: &'a str, workspace: &str) -> &'a str {
    let inside = path.strip_prefix(workspace).filter(|_| workspace.starts_with('/'));
    inside.and_then(|rest| rest.strip_prefix('/')).unwrap_or(path)
}
