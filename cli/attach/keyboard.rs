//! Reads the user's keys, up to the detach key.

use std::{
    io::{self, Read},
    str::FromStr,
    thread,
};

use tokio::sync::{mpsc, oneshot};

const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
const MAX_QUEUED_READS: usize = 1024;
/// Longer than any spelling of a key.
const REMEMBERED_BYTES: usize = 16;

/// Ctrl with this ASCII character.
#[derive(Debug, Clone, Copy)]
pub struct DetachKey(u8);

impl FromStr for DetachKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().strip_prefix("ctrl-").map(str::as_bytes) {
            Some([b'h' | b'i' | b'j' | b'm' | b'[']) => Err("a terminal sends Backspace, Tab, Enter or Esc that way"),
            Some(&[key @ (b'a'..=b'z' | b'\\' | b']' | b'^' | b'_')]) => Ok(Self(key)),
            _ => Err("write it as ctrl-] or ctrl-q"),
        }
    }
}

impl DetachKey {
    /// Plain, and under the modes that agents switch on: modifyOtherKeys, and kitty's with Caps Lock and Num Lock.
    fn spellings(self) -> Vec<Vec<u8>> {
        let Self(key) = self;
        let kitty =
            [5, 69, 133, 197].into_iter().flat_map(|held| ["", ":1"].map(|press| format!("\x1b[{key};{held}{press}u")));
        kitty.chain([format!("\x1b[27;5;{key}~")]).map(String::into_bytes).chain([vec![key & 0x1f]]).collect()
    }
}

/// The keys end, and the second receiver wakes, at the detach key or the end of the input.
pub fn listen(detach_key: DetachKey) -> (mpsc::Receiver<Vec<u8>>, oneshot::Receiver<()>) {
    let (key_sender, keys) = mpsc::channel(MAX_QUEUED_READS);
    let (detach, detached) = oneshot::channel();
    // Not tokio's stdin, whose blocked read would keep the runtime from ending.
    thread::spawn(move || {
        let mut detector = Detector::new(detach_key);
        let mut buffer = [0; 16 << 10];
        loop {
            let input = match io::stdin().read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => break,
                Ok(length) => &buffer[..length],
            };
            let found = detector.find(input);
            let typed = &input[..found.unwrap_or(input.len())];
            if (!typed.is_empty() && key_sender.blocking_send(typed.to_vec()).is_err()) || found.is_some() {
                break;
            }
        }
        let _ = detach.send(());
    });
    (keys, detached)
}

struct Detector {
    spellings: Vec<Vec<u8>>,
    recent: Vec<u8>,
    in_paste: bool,
}

impl Detector {
    fn new(key: DetachKey) -> Self {
        Self { spellings: key.spellings(), recent: Vec::new(), in_paste: false }
    }

    /// Where in `input` the detach key starts. Pasted text holds no keys.
    fn find(&mut self, input: &[u8]) -> Option<usize> {
        for (at, &byte) in input.iter().enumerate() {
            if self.recent.len() == REMEMBERED_BYTES {
                self.recent.remove(0);
            }
            self.recent.push(byte);
            if self.in_paste {
                self.in_paste = !self.recent.ends_with(PASTE_END);
            } else if let Some(spelling) = self.spellings.iter().find(|spelling| self.recent.ends_with(spelling)) {
                return Some((at + 1).saturating_sub(spelling.len()));
            } else {
                self.in_paste = self.recent.ends_with(PASTE_START);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_detach_key_is_found_in_each_spelling_but_not_in_a_paste() {
        for (input, expected) in [
            ("ab\x1dc", Some(2)),
            ("a\x1b[93;5u", Some(1)),
            ("\x1b[93;133:1u", Some(0)),
            ("\x1b[27;5;93~", Some(0)),
            ("]\x1b[93u\x1b[93;5:3u", None),
            ("\x1b[200~\x1d\x1b[201~\x1d", Some(13)),
        ] {
            assert_eq!(Detector::new("Ctrl-]".parse().unwrap()).find(input.as_bytes()), expected, "{input:?}");
        }
    }
}
