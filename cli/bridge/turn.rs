//! One turn: what the agent says in it, and what its end means.

use std::mem;

use agent_client_protocol_schema::v1::StopReason;
use agenthost_server::bridge::{Note, Outcome, Quirks};
use tokio::time::Instant;

use super::text;

const MAX_MESSAGE: usize = 1 << 20;
const MAX_FOLLOW_UPS: u32 = 16;

pub struct Turn {
    /// The time of its first step.
    pub began: u64,
    /// The id of the prompt request that is open.
    pub request: serde_json::Value,
    /// When the agent last spoke, or got an answer.
    pub heard_at: Instant,
    /// When it was told to stop.
    pub cancelled_at: Option<Instant>,
    pub is_marked_as_failed: bool,
    /// Its latest result had no tokens.
    pub lacks_usage: bool,
    /// What it was denied and why, until it is told.
    denials: Vec<String>,
    follow_ups: u32,
    is_command: bool,
    has_called: bool,
    /// The prompt, until it has sent that back.
    echo: String,
    message: Message,
}

/// The text since the last tool call or the last change of `id`. That of the turn's end is the reply.
#[derive(Default)]
struct Message {
    /// The agent's own, if it gives one.
    id: Option<String>,
    number: u64,
    pieces: u64,
    text: String,
    size: usize,
    is_cut: bool,
}

pub enum End {
    Over(Outcome),
    /// ACP has no reason for a denial, so the turn goes on with this prompt.
    FollowUp(String),
}

impl Turn {
    pub fn new(began: u64, is_command: bool) -> Self {
        let (request, cancelled_at, is_marked_as_failed, denials, follow_ups, has_called, echo, message) =
            Default::default();
        let heard_at = Instant::now();
        Self {
            began,
            request,
            heard_at,
            cancelled_at,
            is_marked_as_failed,
            lacks_usage: false,
            denials,
            follow_ups,
            is_command,
            has_called,
            echo,
            message,
        }
    }

    pub fn sent(&mut self, request: serde_json::Value, prompt: &str, quirks: &Quirks) {
        (self.request, self.heard_at, self.has_called) = (request, Instant::now(), false);
        self.echo = if quirks.echoes_prompt { prompt.into() } else { String::new() };
    }

    pub fn deny(&mut self, call: &str, reason: &str) {
        self.denials.push(format!("This was denied:\n{}\nThe reason: {reason}", text::clip(call, 200)));
    }

    /// Returns what is new to show, which it also adds to `notes`.
    pub fn hear<'a>(&mut self, piece: &'a str, id: Option<&str>, notes: &mut Vec<Note>) -> &'a str {
        let after_echo = piece.strip_prefix(&self.echo).filter(|_| !self.echo.is_empty());
        let is_another = id.zip(self.message.id.as_deref()).is_some_and(|(new, old)| new != old);
        // What came before the echo was left over from an earlier turn.
        if after_echo.is_some() || is_another && !piece.trim().is_empty() {
            self.end_message(notes);
        }
        if after_echo.is_some() {
            self.echo.clear();
        }
        self.message.id = self.message.id.take().or(id.map(Into::into));
        let piece = after_echo.unwrap_or(piece);
        let Message { number, pieces, text, size, is_cut, .. } = &mut self.message;
        // Some agents put blank lines between their messages.
        let piece = if text.is_empty() { piece.trim_start_matches('\n') } else { piece };
        let kept = if *is_cut { "" } else { text::start(piece, MAX_MESSAGE - *size) };
        *is_cut |= kept.len() < piece.len();
        *size += text::size(kept);
        text.push_str(kept);
        match notes.last_mut() {
            _ if kept.is_empty() => {}
            Some(Note::Piece { message, text, .. }) if message == number => text.push_str(kept),
            _ => notes.push(Note::Piece {
                message: *number,
                index: mem::replace(pieces, *pieces + 1),
                text: kept.into(),
            }),
        }
        kept
    }

    pub fn hear_call(&mut self, notes: &mut Vec<Note>) {
        self.end_message(notes);
        self.has_called = true;
    }

    fn end_message(&mut self, notes: &mut Vec<Note>) -> Message {
        let next = Message { number: self.message.number + 1, ..Message::default() };
        let ended = mem::replace(&mut self.message, next);
        if !ended.text.trim().is_empty() {
            notes.push(Note::Text { message: ended.number, text: ended.text.clone() });
        }
        ended
    }

    /// `explain` adds the agent's standard error to a reason.
    pub fn end(
        &mut self,
        stop: Result<StopReason, String>,
        quirks: &Quirks,
        notes: &mut Vec<Note>,
        explain: impl FnOnce(&str) -> String,
    ) -> End {
        let Message { text, is_cut, .. } = self.end_message(notes);
        let (reply, failed) = (text.trim(), |why: &str| Outcome::Failed(why.into()));
        let must_speak = !self.is_command && (!self.has_called || quirks.fails_silently);
        let is_uncounted = quirks.fails_without_usage && self.lacks_usage && !self.is_command;
        let is_error = self.is_marked_as_failed || quirks.is_failure_reply(reply) || is_uncounted && !reply.is_empty();
        End::Over(match stop {
            _ if self.cancelled_at.is_some() => Outcome::Interrupted,
            Err(why) => Outcome::Failed(why),
            Ok(_) if self.is_marked_as_failed && reply.is_empty() => {
                failed(&explain("The agent said that the turn failed."))
            }
            Ok(_) if is_error => failed(&text::clip(reply, 2000)),
            // Some agents end the turn at a refusal, and some of those say that it was cancelled.
            Ok(StopReason::EndTurn | StopReason::Cancelled) if !self.denials.is_empty() => return self.follow_up(),
            Ok(StopReason::EndTurn) if reply.is_empty() && must_speak => {
                failed(&explain("The agent ended the turn with no reply, as it may after an error of its model."))
            }
            Ok(StopReason::EndTurn) => Outcome::Completed { reply: reply.into(), is_cut },
            Ok(StopReason::Cancelled) => Outcome::Interrupted,
            Ok(StopReason::Refusal) => failed("The model refused to go on."),
            Ok(StopReason::MaxTokens) => failed("The reply reached the model's limit on output."),
            Ok(StopReason::MaxTurnRequests) => failed("The agent reached its limit on requests in one turn."),
            Ok(other) => failed(&format!("The agent stopped for the reason {other:?}.")),
        })
    }

    fn follow_up(&mut self) -> End {
        self.follow_ups += 1;
        if self.follow_ups > MAX_FOLLOW_UPS {
            return End::Over(Outcome::Failed(format!(
                "The agent still asked for calls that were denied after {MAX_FOLLOW_UPS} replies."
            )));
        }
        let denials = mem::take(&mut self.denials).join("\n\n");
        End::FollowUp(format!("{denials}\n\nGo on with the task in that light, and then give your whole final answer."))
    }
}
