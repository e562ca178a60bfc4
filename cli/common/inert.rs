//! Spells out the characters in other programs' text that a terminal would act on.

/// For a block of text. Tabs and line ends stay.
pub fn text(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for (at, char) in text.char_indices() {
        let is_layout = matches!(char, '\n' | '\t') || text[at..].starts_with("\r\n");
        push(&mut shown, char, char.is_control() && !is_layout);
    }
    shown
}

/// For one cell of a line, which must not break it or reorder its neighbours.
pub fn line(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for char in text.chars() {
        push(&mut shown, char, char.is_control() || matches!(char, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'));
    }
    shown
}

/// For JSON text, whose meaning stays the same. JSON itself escapes only the controls below U+0020.
pub fn json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for char in json.chars() {
        match char {
            '\u{7f}'..='\u{9f}' => shown += &format!("\\u{:04x}", u32::from(char)),
            _ => shown.push(char),
        }
    }
    shown
}

/// As [`text`], for bytes that come in pieces.
#[derive(Default)]
pub struct Stream {
    /// The start of a character or of a CRLF, whose rest may be in the next piece.
    held: Vec<u8>,
}

impl Stream {
    pub fn show(&mut self, piece: &[u8], is_last: bool) -> String {
        self.held.extend(piece);
        let unfinished = match self.held.utf8_chunks().last() {
            _ if is_last => 0,
            _ if self.held.ends_with(b"\r") => 1,
            last => last.map_or(0, |chunk| chunk.invalid().len()),
        };
        let whole: Vec<u8> = self.held.drain(..self.held.len() - unfinished).collect();
        text(&String::from_utf8_lossy(&whole))
    }
}

fn push(shown: &mut String, char: char, spell_out: bool) {
    if spell_out { shown.extend(char.escape_default()) } else { shown.push(char) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_spelled_out_and_layout_stays() {
        assert_eq!(text("ż\x1b[2J\u{9b}\x07\ta\r\nb\rc"), "ż\\u{1b}[2J\\u{9b}\\u{7}\ta\r\nb\\rc");
        assert_eq!(line("a\nb\t\u{202e}"), "a\\nb\\t\\u{202e}");
    }

    #[test]
    fn a_stream_shows_the_same_wherever_it_is_cut() {
        let bytes = b"\xe6\x97\xa5\r\n\xc2\x9b\xff\x1b[2J\r";
        for cut in 0..=bytes.len() {
            let mut stream = Stream::default();
            let shown = stream.show(&bytes[..cut], false) + &stream.show(&bytes[cut..], true);
            assert_eq!(shown, "日\r\n\\u{9b}\u{fffd}\\u{1b}[2J\\r", "cut at {cut}");
        }
    }

    #[test]
    fn json_keeps_its_meaning_and_has_no_control() {
        let original: String = ('\0'..='\u{ff}').collect();
        let shown = json(&serde_json::to_string(&original).unwrap());
        assert!(!shown.contains(char::is_control));
        assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), original);
    }
}
