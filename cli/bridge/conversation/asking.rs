//! The agent's questions, from its request to their answer.

use agent_client_protocol_schema::v1::Error;
use agenthost_server::bridge::{Answer, Call, Deed, Event};
use serde_json::Value;
use tokio::time::Instant;

use super::Conversation;
use crate::bridge::questions::Asking;

/// The host keeps no more of one agent's.
const MAX_QUESTIONS: usize = 64;

impl Conversation<'_> {
    pub(super) fn hear_request(&mut self, id: Value, method: &str, params: &str) {
        let asking = match method {
            "session/request_permission" => Asking::permission(id.clone(), params, &mut self.calls, &self.plan.quirks),
            "elicitation/create" => Asking::form(id.clone(), params),
            _ => return self.peer.refuse(&id, &Error::method_not_found()),
        };
        let Some(mut asking) = asking else { return self.peer.refuse(&id, &Error::invalid_params()) };
        if self.questions.len() >= MAX_QUESTIONS
            || self.link.is_full()
            || self.turn.as_ref().is_some_and(|turn| turn.cancelled_at.is_some())
        {
            return self.peer.respond(&id, asking.withdrawal());
        }
        self.tell_calls();
        asking.is_between_turns = self.turn.is_none();
        let Asking { ask, is_between_turns, .. } = asking;
        self.tell(&Event::Asked { ask, is_between_turns, question: asking.question.clone().into() });
        self.questions.push_back(asking);
    }

    /// Nothing happens for a question that has closed. The error says why an answer does not fit.
    pub(super) fn answer(&mut self, ask: u64, answer: &Answer, by_host: bool) -> Result<(), String> {
        let Some(at) = self.questions.iter().position(|asking| asking.ask == ask) else { return Ok(()) };
        let response = self.questions[at].response(answer)?;
        let Some(asking) = self.close(at, &response, by_host) else { return Ok(()) };
        let said = match answer {
            Answer::Choose(id) => asking.question.choices.iter().find(|it| it.id == *id).map(|it| it.label.clone()),
            Answer::Deny(reason) => Some(reason.as_ref().map_or("Denied".into(), |reason| format!("Denied: {reason}"))),
            Answer::Fill(values) => Some(values.concat().join(", ")),
        };
        let about = asking.question.text.lines().next().unwrap_or_default();
        self.display.remark('→', &format!("{} ({about})", said.unwrap_or_default()));
        match (answer, &mut self.turn) {
            (Answer::Deny(Some(reason)), Some(turn)) => turn.deny(&asking.question.text, reason),
            (Answer::Deny(None), Some(_)) => self.interrupt(),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn withdraw_questions(&mut self) {
        while let Some(response) = self.questions.front().map(Asking::withdrawal) {
            self.close(0, &response, false);
        }
    }

    /// The agent no longer wants the answer to this request.
    pub(super) fn hear_withdrawal(&mut self, request: &Value) {
        if let Some(at) = self.questions.iter().position(|asking| asking.request == *request) {
            self.close(at, &self.questions[at].withdrawal(), false);
            self.display.remark('·', "The agent took a question back.");
        }
    }

    /// An approval of the command that was shown would reach the one that has taken its place.
    pub(super) fn hear_changed_call(&mut self, id: &str, now: &Call) {
        let is_outdated = |asking: &&Asking| {
            let shown = &asking.question.call;
            asking.call_id.as_deref() == Some(id) && shown.deed == Deed::Shell && shown.targets != now.targets
        };
        if let Some(request) = self.questions.iter().find(is_outdated).map(|asking| asking.request.clone()) {
            self.hear_withdrawal(&request);
        }
    }

    fn close(&mut self, at: usize, response: &Value, by_host: bool) -> Option<Asking> {
        let asking = self.questions.remove(at)?;
        self.peer.respond(&asking.request, response);
        self.tell(&Event::Answered { ask: asking.ask, is_between_turns: asking.is_between_turns, by_host });
        if let Some(turn) = &mut self.turn {
            turn.heard_at = Instant::now();
        }
        Some(asking)
    }
}
