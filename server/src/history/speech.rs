//! What the agent has said in a turn. A message may come in pieces and then whole, and each word is passed on once.

use agenthost_proto::v1::watch_turn_response::Event;

use super::record::{Entry, MAX_EVENT_BYTES};

const BETWEEN_MESSAGES: &str = "\n\n";
/// How much of a reply's end must be the transcript's.
const COMPARED_BYTES: usize = 64;

#[derive(Default)]
pub struct Speech {
    /// The message that is coming in pieces.
    partial: Option<Partial>,
    last_message: String,
    standing: Standing,
    is_after_text: bool,
}

struct Partial {
    message: String,
    pieces: u64,
    text: String,
}

/// What the agent wrote last.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Work,
    Message,
    End,
}

impl Speech {
    /// Returns what is new of it. A repeat only tells again how the turn stands.
    pub fn hear_message(&mut self, text: String, is_repeat: bool) -> String {
        let new = if is_repeat { String::new() } else { self.beyond_pieces(&text) };
        (self.last_message, self.standing) = (text, Standing::Message);
        new
    }

    fn beyond_pieces(&mut self, text: &str) -> String {
        let Some(mut partial) = self.partial.take() else { return self.begin(text) };
        if let Some(rest) = text.trim_start().strip_prefix(partial.text.trim_start()) {
            return rest.into();
        }
        // The pieces ran over several blocks, of which this is the first.
        let Some(rest) = partial.text.trim_start().strip_prefix(text.trim()) else { return self.begin(text) };
        partial.text = rest.trim_start().into();
        self.partial = Some(partial).filter(|partial| !partial.text.is_empty());
        String::new()
    }

    /// Returns what to pass on. A preview that is late or out of order is dropped, since its message will bring it.
    pub fn hear_piece(&mut self, message: &str, index: Option<u64>, text: &str, is_repeat: bool) -> Option<String> {
        if index.is_none() {
            self.standing = Standing::Work;
        }
        let before = self.partial.as_ref().filter(|partial| partial.message == message).map(|partial| partial.pieces);
        // After a call, the same words are a new message.
        let is_late = before.is_none()
            && self.standing != Standing::Work
            && self.last_message.trim_start().starts_with(text.trim());
        if is_repeat || index.is_some_and(|index| index != before.unwrap_or(0) || is_late) {
            return None;
        }
        let new = if before.is_some() { text.into() } else { self.begin(text) };
        self.add_piece(message, text);
        Some(new)
    }

    fn add_piece(&mut self, message: &str, text: &str) {
        self.partial.take_if(|partial| partial.message != message);
        let partial = self.partial.get_or_insert(Partial { message: message.into(), pieces: 0, text: String::new() });
        partial.pieces += 1;
        if partial.text.len() < MAX_EVENT_BYTES {
            partial.text += text;
        }
    }

    fn begin(&self, text: &str) -> String {
        [if self.is_after_text { BETWEEN_MESSAGES } else { "" }, text].concat()
    }

    /// For an entry that an earlier host stored.
    pub fn recall(&mut self, entry: &Entry) {
        let is_bare = *entry == Entry { key: entry.key, ..Entry::default() };
        match (entry.event.as_ref().and_then(|event| event.event.as_ref()), &entry.piece_of) {
            (Some(Event::Text(text)), Some(message)) => self.add_piece(message, text),
            (Some(Event::Text(_)), None) => self.partial = None,
            // The whole of a message that had no more than its pieces.
            _ if is_bare => self.partial = None,
            _ => {}
        }
    }

    /// After each event.
    pub fn follow(&mut self, is_text: bool) {
        self.is_after_text = is_text;
    }

    pub fn expect_more(&mut self) {
        self.standing = Standing::Work;
    }

    pub fn end(&mut self) {
        self.standing = Standing::End;
    }

    pub fn standing(&self) -> Standing {
        self.standing
    }

    /// Whether the last thing written is a message that ends as `reply` does.
    pub fn ends_with(&self, reply: &str) -> bool {
        let reply = reply.trim();
        let end = &reply[reply.ceil_char_boundary(reply.len().saturating_sub(COMPARED_BYTES))..];
        self.standing == Standing::Message && self.last_message.trim_end().ends_with(end)
    }

    /// The message that the turn ended with, if it ended with one.
    pub fn last_words(&self) -> &str {
        if self.standing == Standing::Work || !self.is_after_text { "" } else { &self.last_message }
    }
}
