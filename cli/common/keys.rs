//! Turns a terminal's input into keys.

const ESC: u8 = 0x1b;
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Key {
    Char(char),
    Paste(String),
    Enter,
    Backspace,
    Escape,
    Clear,
    /// Ctrl-C.
    Cancel,
    Quit,
    Suspend,
}

/// Holds back a key that is not whole yet.
#[derive(Default)]
pub struct Decoder {
    pending: Vec<u8>,
    paste: Option<Vec<u8>>,
}

impl Decoder {
    pub fn feed(&mut self, input: &[u8]) -> Vec<Key> {
        let mut keys = Vec::new();
        for &byte in input {
            if self.paste.is_some() {
                keys.extend(self.push_pasted(byte));
                continue;
            }
            if !matches!(byte, b'[' | b'O') {
                keys.extend(self.flush());
            }
            keys.extend(self.push_typed(byte));
        }
        keys
    }

    /// The last byte is either the Esc key or the start of a sequence. Only what follows tells.
    pub fn holds_escape(&self) -> bool {
        self.pending == [ESC]
    }

    /// To be called when no sequence follows.
    pub fn flush(&mut self) -> Vec<Key> {
        if !self.holds_escape() {
            return Vec::new();
        }
        self.pending.clear();
        vec![Key::Escape]
    }

    fn push_pasted(&mut self, byte: u8) -> Option<Key> {
        let paste = self.paste.as_mut()?;
        paste.push(byte);
        // Terminals paste a line's end as CR.
        let text = String::from_utf8_lossy(paste.strip_suffix(PASTE_END)?).replace("\r\n", "\n").replace('\r', "\n");
        self.paste = None;
        Some(Key::Paste(text))
    }

    fn push_typed(&mut self, byte: u8) -> Option<Key> {
        self.pending.push(byte);
        let key = match &self.pending[..] {
            [ESC] | [ESC, _] | [ESC, .., 0x20..=0x3f] => return None,
            PASTE_START => {
                self.paste = Some(Vec::new());
                None
            }
            [ESC, ..] => None,
            bytes => match str::from_utf8(bytes) {
                Err(error) if error.error_len().is_none() => return None,
                text => text.ok().and_then(|text| plain_key(text.chars().next()?)),
            },
        };
        self.pending.clear();
        key
    }
}

fn plain_key(char: char) -> Option<Key> {
    match char {
        '\r' | '\n' => Some(Key::Enter),
        '\x7f' | '\x08' => Some(Key::Backspace),
        '\x03' => Some(Key::Cancel),
        '\x15' => Some(Key::Clear),
        '\x04' => Some(Key::Quit),
        '\x1a' => Some(Key::Suspend),
        _ => (!char.is_control()).then_some(Key::Char(char)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_the_same_wherever_the_reads_split_them() {
        let input = "ż\x1b[1;5A\x1b\x1b[200~a\r\x03b\x1b[201~\r\x1b".as_bytes();
        let expected = [Key::Char('ż'), Key::Escape, Key::Paste("a\n\x03b".into()), Key::Enter, Key::Escape];
        for split in 0..input.len() {
            let mut decoder = Decoder::default();
            let keys = [decoder.feed(&input[..split]), decoder.feed(&input[split..]), decoder.flush()].concat();
            assert_eq!(keys, expected, "split at {split}");
        }
    }
}
