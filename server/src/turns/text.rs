//! A prompt as text that no terminal or agent can take for anything else.

use serde::{Deserialize, Serialize};

use crate::catalog::Input;

/// How much of a prompt must reappear in an agent's version of it.
const GIST_CHARS: usize = 48;
/// How far into the agent's version that is looked for, which happens under the host's lock.
const SEARCHED_CHARS: usize = 16 << 10;
pub const PASTE_END: &str = "\x1b[201~";
/// The kernel cuts a longer line.
const MAX_BUFFERED_LINE: usize = if cfg!(target_os = "macos") { 1023 } else { 4095 };

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Prompt {
    text: String,
    as_command: bool,
    gist: String,
}

impl Prompt {
    pub fn new(text: &str, as_command: bool) -> Self {
        let text = inert(text);
        Self { gist: letters(&text).take(GIST_CHARS).collect(), text, as_command }
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    fn looks_like_command(&self, input: &Input) -> bool {
        // Agents drop these before they look for a command.
        let is_blank =
            |sign: char| sign.is_whitespace() || matches!(sign, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}');
        self.text.trim_start_matches(is_blank).starts_with(|first| input.command_prefixes.contains(first))
    }

    fn is_quit_word(&self, input: &Input) -> bool {
        input.quit_words.iter().any(|word| word.eq_ignore_ascii_case(self.text.trim()))
    }

    pub fn is_command(&self, input: &Input) -> bool {
        self.as_command && (self.looks_like_command(input) || self.is_quit_word(input))
    }

    /// The text to put in the input box.
    pub fn for_box(&self, input: &Input) -> String {
        if self.is_quit_word(input) && !self.as_command {
            return format!("{}.{}", self.text.trim(), input.pad);
        }
        let needs_guard = self.looks_like_command(input) && !self.as_command && !self.text.starts_with(&input.guard);
        let guard = if needs_guard { input.guard.as_str() } else { "" };
        // Some agents run a bare command only from the completion menu, which the pad would close.
        let is_bare_command = self.is_command(input) && !self.text.contains(char::is_whitespace);
        format!("{guard}{}{}", self.text, if is_bare_command { "" } else { &input.pad })
    }

    /// Agents trim, wrap and extend what they were given, so equality is too much to ask.
    pub fn resembles(&self, theirs: &str) -> bool {
        letters(theirs).take(SEARCHED_CHARS).collect::<String>().contains(&self.gist)
    }

    /// Tells apart prompts that begin alike, where the agent has kept all of the text.
    pub fn is_wholly_in(&self, theirs: &str) -> bool {
        let ours: String = letters(&self.text).take(SEARCHED_CHARS / 2).collect();
        letters(theirs).take(SEARCHED_CHARS).collect::<String>().contains(&ours)
    }
}

fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|letter| letter.is_alphanumeric())
}

/// Line ends become LF, and other control characters their visible symbols, such as `␛`.
pub fn inert(text: &str) -> String {
    let visible = |sign: char| match sign {
        '\r' => '\n',
        '\n' | '\t' => sign,
        '\0'..' ' => char::from_u32(0x2400 + u32::from(sign)).unwrap_or(char::REPLACEMENT_CHARACTER),
        _ if sign.is_control() => char::REPLACEMENT_CHARACTER,
        _ => sign,
    };
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").chars().map(visible).collect()
}

/// The bytes that put inert `text` in a program's input, or why it would not arrive as one piece.
pub fn paste(text: &str, bracketed: bool, line_buffered: bool) -> Result<String, &'static str> {
    let text = if bracketed { text } else { text.trim_end_matches('\n') };
    if line_buffered && text.split('\n').any(|line| line.len() > MAX_BUFFERED_LINE - 12) {
        return Err("The agent reads its input line by line, and the OS would cut a line this long. Shorten it.");
    }
    if bracketed {
        return Ok(format!("\x1b[200~{text}{PASTE_END}"));
    }
    match text.contains('\n') && line_buffered {
        true => {
            Err("The agent reads its input line by line, so each line would be a prompt of its own. Send one line.")
        }
        false => Ok(text.to_owned()),
    }
}

/// Tells a retry from another prompt under the same request id. FNV-1a, so that it is the same in every run.
pub fn fingerprint(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_control_character_survives_to_end_the_paste() {
        let text = Prompt::new("a\x1b[201~\r\nb\u{9b}201~\x03\r", false).for_box(&Input::default());
        assert_eq!(paste(&text, true, false).unwrap(), "\x1b[200~a␛[201~\nb\u{fffd}201~␃\n\x1b[201~");
    }

    #[test]
    fn a_leading_slash_or_bang_is_guarded_unless_a_command_was_asked_for() {
        let input = Input::default();
        assert_eq!(Prompt::new("!rm x", false).for_box(&input), " !rm x");
        assert_eq!(Prompt::new("/clear", true).for_box(&input), "/clear");
        assert!(!Prompt::new("hello", true).is_command(&input));
    }

    #[test]
    fn blanks_before_a_slash_do_not_get_it_past_the_guard() {
        let input = Input { guard: "\\".into(), ..Input::default() };
        assert_eq!(Prompt::new(" \u{200b}/clear", false).for_box(&input), "\\ \u{200b}/clear");
    }

    #[test]
    fn a_word_that_would_quit_gets_a_full_stop_unless_a_command_was_asked_for() {
        for (text, as_command, expected) in
            [("Exit\n", false, "Exit."), ("exit", true, "exit"), ("exit 1", false, "exit 1")]
        {
            assert_eq!(Prompt::new(text, as_command).for_box(&Input::default()), expected);
        }
    }

    #[test]
    fn only_a_bare_command_goes_without_the_pad() {
        let input = Input { pad: "_".into(), ..Input::default() };
        for (text, as_command, expected) in [("/new", true, "/new"), ("/add @x", true, "/add @x_"), ("hi", true, "hi_")]
        {
            assert_eq!(Prompt::new(text, as_command).for_box(&input), expected);
        }
    }

    #[test]
    fn a_wrapped_and_retabbed_prompt_is_recognised_but_another_is_not() {
        let prompt = Prompt::new("fix\tthe test\n", false);
        assert!(prompt.resembles("\n\n<pasted_content id=\"bc2f\">\nfix    the test\n</pasted_content>"));
        assert!(!prompt.resembles("fix the build"));
    }
}
