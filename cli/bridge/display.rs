//! The conversation as a person reads it. The agent's words are indented, so they never pass for a question.

use std::{io, mem};

use super::text;
use crate::common::{inert, line_screen::Screen};

/// Of a prompt or a remark. A question is shown whole.
const MAX_SHOWN: usize = 4096;

pub struct Display {
    screen: Screen,
    /// Yet to be drawn.
    lines: String,
    /// The agent's line that is still growing.
    unfinished: String,
}

impl Display {
    pub fn open() -> io::Result<Self> {
        Ok(Self { screen: Screen::open()?, lines: String::new(), unfinished: String::new() })
    }

    pub fn prompt(&mut self, text: &str) {
        self.end_speech();
        self.lines.push('\n');
        self.remark('>', text);
    }

    pub fn remark(&mut self, sign: char, text: &str) {
        self.block(sign, &text::clip(text, MAX_SHOWN));
    }

    /// Every line has the sign, and hidden characters are spelled out.
    pub fn block(&mut self, sign: char, text: &str) {
        self.end_speech();
        for line in text.split('\n') {
            self.lines += &format!("{sign} {}\n", inert::line(line));
        }
    }

    pub fn speech(&mut self, piece: &str) {
        self.unfinished += piece;
        let (width, all) = (Screen::columns().saturating_sub(4).max(8), mem::take(&mut self.unfinished));
        let mut rest = all.as_str();
        while let Some((line, after)) = first_line(rest, width) {
            self.lines += &format!("  {}\n", line.trim_end());
            rest = after;
        }
        self.unfinished = rest.into();
    }

    pub fn end_speech(&mut self) {
        if !self.unfinished.is_empty() {
            self.speech("\n");
        }
    }

    /// The last row has the sign and the text of `input`, or else what the agent is saying.
    pub fn draw(&mut self, input: Option<(&str, &str)>) {
        let (sign, row) =
            input.unwrap_or(if self.unfinished.is_empty() { ("… ", "") } else { ("  ", &self.unfinished) });
        // A terminal that is gone ends the bridge by its input.
        self.screen.draw(&mem::take(&mut self.lines), sign, row).ok();
    }

    /// As they are, since the host reads why a launch failed from here.
    pub fn last_words(mut self, words: &str) {
        self.end_speech();
        self.lines += &format!("{words}\n");
        self.draw(Some(("", "")));
    }
}

/// A line that is whole or fills `width`, and what follows it.
fn first_line(text: &str, width: usize) -> Option<(&str, &str)> {
    let full = text.char_indices().nth(width).map(|(at, _)| at);
    let start = &text[..full.unwrap_or(text.len())];
    match start.find('\n').or(full.and(start.rfind(' ').filter(|at| *at > 0))) {
        Some(at) => Some((&text[..at], &text[at + 1..])),
        None => full.map(|at| text.split_at(at)),
    }
}
