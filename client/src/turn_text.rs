//! Turns a turn's events into running text that has the reply once.

use crate::v1::watch_turn_response::Event;

/// Some agents tell their text as they go, some only a part of it, and some only the reply at the end.
#[derive(Debug, Default)]
pub struct TurnText {
    /// Without white space, in which a reply and its events may differ.
    told: String,
    /// Where in `told` each event since the last tool call began. The reply may have begun at any of them.
    starts: Vec<usize>,
    /// The white space that the last text ended with.
    trailing: String,
}

impl TurnText {
    /// Takes each event in order. For `text` it returns the text, and for `ended` what is missing of the reply.
    pub fn push<'a>(&mut self, event: &'a Event) -> Option<TextPiece<'a>> {
        match event {
            Event::Text(text) => {
                self.starts.push(self.told.len());
                self.told.extend(visible(text));
                self.trailing = text[text.trim_end().len()..].to_owned();
                Some(TextPiece { text, is_apart: false })
            }
            Event::ToolStarted(_) => {
                self.starts.clear();
                None
            }
            Event::Ended(turn) => self.missing(&turn.reply),
            _ => None,
        }
    }

    fn missing<'a>(&self, reply: &'a str) -> Option<TextPiece<'a>> {
        let wanted: String = visible(reply).collect();
        // A reply that was too long for its hook ends in an ellipsis.
        let uncut = wanted.strip_suffix('…').unwrap_or(&wanted);
        let mut tails = self.starts.iter().map(|&start| &self.told[start..]).filter(|tail| !tail.is_empty());
        if self.told.ends_with(&wanted) || tails.clone().any(|tail| tail.starts_with(uncut)) {
            return None;
        }
        let Some(begun) = tails.find(|tail| wanted.starts_with(tail)) else {
            return Some(TextPiece { text: reply, is_apart: true });
        };
        let mut chars = reply.char_indices().filter(|(_, char)| !char.is_whitespace());
        let (at, last_told) = chars.nth(begun.chars().count() - 1)?;
        let rest = &reply[at + last_told.len_utf8()..];
        Some(TextPiece { text: rest.strip_prefix(&self.trailing).unwrap_or(rest), is_apart: false })
    }
}

/// What [`TurnText::push`] returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TextPiece<'a> {
    pub text: &'a str,
    /// It does not go on from the text right before it, so it begins a paragraph.
    pub is_apart: bool,
}

fn visible(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|char| !char.is_whitespace())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::Turn;

    const TOOL: &str = "a tool call";

    #[track_caller]
    fn check(events: &[&str], reply: &str, missing: Option<(&str, bool)>) {
        let mut text = TurnText::default();
        for &event in events {
            text.push(&if event == TOOL { Event::ToolStarted(Default::default()) } else { Event::Text(event.into()) });
        }
        let ended = Event::Ended(Turn { reply: reply.into(), ..Default::default() });
        assert_eq!(text.push(&ended).map(|piece| (piece.text, piece.is_apart)), missing);
    }

    #[test]
    fn a_reply_that_was_told_is_not_repeated() {
        check(&["Let me look.", TOOL, "All ", "done.\n"], "All done.", None);
        check(&["One.", TOOL, "Two."], "One.\nTwo.", None);
        check(&["A long reply"], "A long…", None);
        check(&["Interrupted"], "", None);
    }

    #[test]
    fn a_reply_that_was_not_told_comes_whole() {
        check(&[], "Done.", Some(("Done.", true)));
        check(&["Let me look."], "Done.", Some(("Done.", true)));
        check(&["OK, let me look.", TOOL], "OK", Some(("OK", true)));
    }

    #[test]
    fn a_reply_that_was_begun_is_finished() {
        check(&["First.", "\n\nŻó", "łw i"], "Żółw i kot", Some((" kot", false)));
        check(&["All "], "All done.", Some(("done.", false)));
    }
}
