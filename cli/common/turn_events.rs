//! Prints a turn's events: the agent's text on standard output, and the rest on standard error.

use std::collections::HashMap;

use agenthost_client::{
    TextPiece, TurnText,
    v1::{Answered, Retrying, Turn, WatchTurnResponse, watch_turn_response::Event},
};
use anyhow::Result;

use super::{inert, output, question, render, turn_facts};

const MAX_LINE_CHARS: usize = 200;

pub struct Style {
    pub json: bool,
    /// The text's control characters are not spelled out.
    pub raw: bool,
    /// Nothing but the text.
    pub quiet: bool,
    /// Off where the command ends at a question, and shows it then.
    pub shows_questions: bool,
}

pub struct Printer {
    style: Style,
    text: TurnText,
    inert: inert::Stream,
    lines: Lines,
    position: Position,
}

/// Where the text on standard output stands.
#[derive(PartialEq)]
enum Position {
    Start,
    InLine,
    AfterLine,
    /// Another event came, so the next text begins a paragraph.
    AfterMessage,
}

impl Printer {
    pub fn new(style: Style) -> Self {
        let (text, inert, lines) = Default::default();
        Self { style, text, inert, lines, position: Position::Start }
    }

    pub fn print(&mut self, message: &WatchTurnResponse) -> Result<()> {
        if self.style.json {
            return output::print(&output::json(message)?);
        }
        let Some(event) = &message.event else { return Ok(()) };
        if let Some(piece) = self.text.push(event) {
            self.print_text(piece)?;
        }
        let note = match event {
            Event::Text(_) => return Ok(()),
            Event::Question(asked) if self.style.shows_questions => {
                format!("waiting: {}\n{}", render::summary(&asked.text), question::show(asked))
            }
            Event::Question(_) => String::new(),
            Event::Ended(turn) => closing_line(turn),
            event => self.lines.describe(event).unwrap_or_default(),
        };
        if !(self.style.raw && matches!(event, Event::Ended(_))) {
            self.end_text()?;
        }
        if !self.style.quiet {
            output::note(note);
        }
        Ok(())
    }

    fn print_text(&mut self, TextPiece { mut text, is_apart }: TextPiece) -> Result<()> {
        if is_apart {
            self.end_text()?;
        }
        if self.position == Position::AfterMessage {
            text = text.trim_start_matches('\n');
        }
        if text.is_empty() {
            return Ok(());
        }
        let mut shown = if self.position == Position::AfterMessage { "\n" } else { "" }.to_owned();
        shown += &if self.style.raw { text.to_owned() } else { self.inert.show(text.as_bytes(), false) };
        self.position = if text.ends_with('\n') { Position::AfterLine } else { Position::InLine };
        output::write(shown.as_bytes()).map(drop)
    }

    /// Ends the text's line, so that what is printed next begins its own.
    pub fn end_text(&mut self) -> Result<()> {
        if self.position == Position::InLine {
            output::write((self.inert.show(b"", true) + "\n").as_bytes())?;
        }
        if self.position != Position::Start {
            self.position = Position::AfterMessage;
        }
        Ok(())
    }
}

/// A timeout or Ctrl-C may come in the middle of a line.
impl Drop for Printer {
    fn drop(&mut self) {
        if !self.style.raw {
            let _ = self.end_text();
        }
    }
}

fn closing_line(turn: &Turn) -> String {
    let missing = match turn.usage {
        None => Some("no usage told"),
        Some(usage) => usage.cost_usd.is_none().then_some("no cost told"),
    };
    let parts = [turn_facts::status(turn)].into_iter().chain(turn_facts::spending(turn)).chain(missing.map(Into::into));
    parts.collect::<Vec<_>>().join(" · ")
}

/// Describes events in a line each.
#[derive(Default)]
pub struct Lines {
    /// The summary of each tool call under way, since its end does not repeat it.
    calls: HashMap<String, String>,
}

impl Lines {
    /// `None` for text, for the turn's end, and for a tool call's end if it went well.
    pub fn describe(&mut self, event: &Event) -> Option<String> {
        let line = match event {
            Event::ToolStarted(call) => {
                self.calls.insert(call.call_id.clone(), call.summary.clone());
                format!("tool: {} {}", call.tool, call.summary)
            }
            Event::ToolFinished(call) => {
                let summary = self.calls.remove(&call.call_id).unwrap_or_default();
                call.failed.then(|| format!("tool failed: {} {summary}", call.tool))?
            }
            Event::Question(question) => format!("question: {}", question.text),
            Event::Answered(answered) => answer(answered),
            Event::Retrying(Retrying { reason, retry_at }) => match retry_at.and_then(turn_facts::until) {
                Some(span) if span.as_secs() > 0 => format!("retrying in {}: {reason}", render::span(span)),
                _ => format!("retrying: {reason}"),
            },
            Event::Gap(gap) => format!("events are missing here: {}", gap.reason),
            Event::Text(_) | Event::Heartbeat(_) | Event::Ended(_) => return None,
        };
        Some(inert::line(&render::start_of(&line, MAX_LINE_CHARS)))
    }
}

fn answer(Answered { text, answer, rule, .. }: &Answered) -> String {
    let text = render::summary(text);
    match (answer.as_str(), rule.as_str()) {
        ("", _) => format!("answered in the terminal, or withdrawn: {text}"),
        (answer, "") => format!("answered: {} ({text})", render::summary(answer)),
        (answer, rule) => format!("{} by the policy: {text} ({rule})", render::summary(answer)),
    }
}
