//! What a person's keys mean for the agent's input box.

use std::time::Instant;

use agenthost_sys::process::Identity;

const PASTE_START: &str = "\x1b[200~";
const PASTE_END: &str = "\x1b[201~";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Key {
    Text(char),
    Enter,
    Backspace,
    Escape,
    CtrlC,
    CtrlU,
    CtrlZ,
    /// Brings back text that the host has not seen.
    Recall,
    Other,
    /// The terminal's doing, such as a focus or mouse report.
    Report,
}

/// When each kind of key was last pressed, and what is left in the box.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Typed {
    /// Esc and Ctrl-C.
    pub last_interrupt_at: Option<Instant>,
    /// Text and Enter: keys that can answer a question.
    pub last_answer_at: Option<Instant>,
    pub last_enter_at: Option<Instant>,
    pub last_suspend_at: Option<Instant>,
    pub last_key_at: Option<Instant>,
    pub ends_in_enter: bool,
    /// Characters that seem to be in the box and unsent.
    pub draft: usize,
}

#[derive(Debug, Default)]
pub struct Typing {
    pub typed: Typed,
    /// The part of the draft that came after the last Enter.
    after_enter: usize,
    /// It is a command or the rest of an answer, so no hook will confirm it.
    unconfirmable: bool,
    /// It may have several lines, or text behind the cursor.
    outlasts_ctrl_u: bool,
    /// An answer has had keys but no Enter.
    mid_answer: bool,
    in_paste: bool,
    pub agent: BoxOwner,
}

/// The agent whose input box it is.
#[derive(Debug, Default)]
pub struct BoxOwner {
    pub process: Option<Identity>,
    /// A dialog is up, so keys go to it and not to the box.
    pub is_asking: bool,
    /// First characters of a line that the agent runs as a command.
    pub command_prefixes: String,
}

/// What becomes known of the box other than by keys.
#[derive(Debug)]
pub enum BoxNews {
    Owner(BoxOwner),
    /// The agent took what was typed up to the last Enter.
    Submitted,
    /// Its agent has gone, and the box with it.
    Gone,
    /// It holds text of a length that the host cannot know.
    UnknownText,
    /// It was seen empty, which holds unless keys have come since these.
    SeenEmpty(Typed),
}

impl Typing {
    pub fn observe(&mut self, input: &[u8], now: Instant) {
        let input = String::from_utf8_lossy(input);
        let mut rest = input.as_ref();
        while !rest.is_empty() {
            if let Some(after) = rest.strip_prefix(PASTE_START).or_else(|| rest.strip_prefix(PASTE_END)) {
                self.in_paste = rest.starts_with(PASTE_START);
                rest = after;
                continue;
            }
            let (key, len) = next_key(rest);
            rest = &rest[len..];
            self.press(if self.in_paste && key == Key::Enter { Key::Text('\n') } else { key }, now);
        }
    }

    pub fn hear(&mut self, news: BoxNews) {
        match news {
            BoxNews::Owner(agent) => self.agent = agent,
            BoxNews::Submitted => {
                self.typed.draft = self.after_enter;
                self.mid_answer = false;
            }
            BoxNews::SeenEmpty(typed) if typed != self.typed => {}
            BoxNews::SeenEmpty(_) | BoxNews::Gone => self.set_draft(0),
            BoxNews::UnknownText => {
                self.set_draft(usize::MAX / 2);
                self.unconfirmable = false;
                self.outlasts_ctrl_u = false;
            }
        }
    }

    fn set_draft(&mut self, len: usize) {
        self.typed.draft = len;
        self.after_enter = len;
    }

    fn press(&mut self, key: Key, now: Instant) {
        let typed = &mut self.typed;
        if key == Key::Report {
            return;
        }
        typed.last_key_at = Some(now);
        typed.ends_in_enter = key == Key::Enter;
        typed.last_enter_at = typed.ends_in_enter.then_some(now).or(typed.last_enter_at);
        match key {
            Key::Escape | Key::CtrlC => typed.last_interrupt_at = Some(now),
            Key::Text(_) | Key::Enter => typed.last_answer_at = Some(now),
            Key::CtrlZ => typed.last_suspend_at = Some(now),
            _ => {}
        }
        let continues_answer = std::mem::take(&mut self.mid_answer);
        if self.agent.is_asking {
            self.mid_answer = matches!(key, Key::Text(_));
            return;
        }
        match key {
            Key::Text(first) if typed.draft == 0 => {
                self.unconfirmable = continues_answer || self.agent.command_prefixes.contains(first);
                self.outlasts_ctrl_u = false;
                self.set_draft(1);
            }
            Key::Text(next) => {
                self.outlasts_ctrl_u |= next == '\n';
                typed.draft += 1;
                self.after_enter += 1;
            }
            Key::Recall => self.hear(BoxNews::UnknownText),
            Key::Backspace => {
                typed.draft = typed.draft.saturating_sub(1);
                self.after_enter = self.after_enter.saturating_sub(1);
            }
            Key::Enter if self.unconfirmable => self.set_draft(0),
            // After a backslash it starts a new line.
            Key::Enter => (self.after_enter, self.outlasts_ctrl_u) = (0, typed.draft > 0),
            Key::Other => self.outlasts_ctrl_u = typed.draft > 0,
            Key::CtrlU if self.outlasts_ctrl_u => {}
            Key::CtrlC | Key::CtrlU => self.set_draft(0),
            Key::Escape | Key::CtrlZ | Key::Report => {}
        }
    }
}

/// The first key of non-empty `input`, and its length.
fn next_key(input: &str) -> (Key, usize) {
    let mut chars = input.chars();
    match (chars.next().unwrap_or_default(), chars.next()) {
        ('\x1b', Some('[' | 'O')) => {
            let end = input[2..].find(|last| ('@'..='~').contains(&last)).map_or(input.len(), |at| at + 3);
            match &input[2..end] {
                // The oldest mouse report carries three raw characters.
                "M" => (Key::Report, input[end..].char_indices().nth(3).map_or(input.len(), |(at, _)| end + at)),
                control => (control_key(control), end),
            }
        }
        ('\x1b', Some('\r')) => (Key::Text('\n'), 2),
        ('\x1b', Some(with_alt)) if !with_alt.is_control() => (Key::Other, 1 + with_alt.len_utf8()),
        (plain, _) => (plain_key(plain), plain.len_utf8()),
    }
}

fn plain_key(key: char) -> Key {
    match key {
        '\r' | '\n' => Key::Enter,
        '\x7f' | '\x08' => Key::Backspace,
        '\x1b' => Key::Escape,
        '\x03' => Key::CtrlC,
        '\x15' => Key::CtrlU,
        '\x1a' => Key::CtrlZ,
        // Ctrl-G opens an editor, and Ctrl-V pastes an image.
        '\x07' | '\x10' | '\x16' | '\x19' => Key::Recall,
        _ if key.is_control() => Key::Other,
        _ => Key::Text(key),
    }
}

fn control_key(control: &str) -> Key {
    const CTRL: u32 = 5;
    let number = |field: Option<&str>| field?.split(':').next()?.parse::<u32>().ok();
    let mut fields = control.trim_end_matches(['u', '~']).split(';');
    // The kitty protocol and modifyOtherKeys spell plain keys as sequences.
    let (code, modifiers) = match control {
        "A" => return Key::Recall,
        "I" | "O" => return Key::Report,
        _ if control.starts_with(['<', '?', '>']) || control.ends_with('R') => return Key::Report,
        _ if control.ends_with('u') => (number(fields.next()), number(fields.next())),
        _ if control.starts_with("27;") => {
            let modifiers = number(fields.nth(1));
            (number(fields.next()), modifiers)
        }
        _ => return Key::Other,
    };
    match (code.and_then(char::from_u32), modifiers.unwrap_or(1)) {
        (Some(key), 1) => plain_key(key),
        (Some('\r'), _) => Key::Text('\n'),
        (Some(letter @ 'a'..='z'), CTRL) => plain_key(char::from(letter as u8 & 0x1f)),
        _ => Key::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(input: &str) -> Typing {
        let mut typing = Typing::default();
        typing.agent.command_prefixes = "/!".into();
        typing.observe(input.as_bytes(), Instant::now());
        typing
    }

    #[test]
    fn a_draft_is_what_was_typed_and_not_erased() {
        for (input, has_draft) in [
            ("hi", true),
            ("hi\r", true),
            ("ż\x7f", false),
            ("hi\x15", false),
            ("hi\x1b[99;5u", false),
            ("two\x1b\rlines\x15", true),
            ("two\x1b\rlines\x03", false),
            ("two\\\rlines\x15", true),
            ("left\x1b[D\x15", true),
            ("\x16", true),
            ("/help\r", false),
            ("\x1b[I\x1b[<0;3;4M\x1b[M !!\x1b[C\x1b\r\x7f", false),
            ("\x1b[A\x7f", true),
            ("\x1b[200~/a\rb\x1b[201~", true),
        ] {
            assert_eq!(after(input).typed.draft > 0, has_draft, "{input:?}");
        }
    }

    #[test]
    fn keys_typed_after_enter_outlast_the_confirmation() {
        let mut typing = after("first\rse");
        typing.hear(BoxNews::Submitted);
        assert_eq!(typing.typed.draft, 2);
    }

    #[test]
    fn the_rest_of_an_answer_is_no_draft_once_entered() {
        let mut typing = Typing::default();
        typing.agent.is_asking = true;
        typing.observe(b"b", Instant::now());
        typing.agent.is_asking = false;
        typing.observe(b"lue", Instant::now());
        assert_eq!(typing.typed.draft, 3);
        typing.observe(b"\r", Instant::now());
        assert_eq!(typing.typed.draft, 0);
    }

    #[test]
    fn escape_interrupts_in_every_spelling_but_an_arrow_does_not() {
        for (input, interrupts) in [("\x1b", true), ("\x1b[27u", true), ("\x1b[27;5;99~", true), ("\x1b[B", false)] {
            assert_eq!(after(input).typed.last_interrupt_at.is_some(), interrupts, "{input:?}");
        }
    }
}
