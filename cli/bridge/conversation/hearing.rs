//! What the agent's updates and responses do.

use std::time::Duration;

use agent_client_protocol_schema::v1::{Error, PromptResponse, SessionUpdate, ToolCallStatus, ToolCallUpdate};
use agenthost_server::bridge::{Note, Quirks};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::time::Instant;

use super::{Conversation, Ending};
use crate::bridge::{
    calls::OpenCall,
    display::Display,
    peer::{Incoming, describe},
    session::text_of,
    text,
    turn::End,
};

const MAX_NAME: usize = 256;
/// An agent that speaks between turns counts as at work until it has been silent this long.
const WORK_PAUSE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Update {
    session_id: String,
    /// Quirks are found in what the protocol's type leaves out.
    update: Value,
}

impl Conversation<'_> {
    pub(super) async fn hear(&mut self, message: Incoming) -> Result<(), Ending> {
        if let Some(turn) = &mut self.turn {
            turn.heard_at = Instant::now();
        }
        let (_, bytes) = self.batch.get_or_insert((Instant::now(), 0));
        match message {
            Incoming::Notification { method, params } => {
                *bytes += params.get().len();
                self.hear_notification(&method, params.get());
            }
            Incoming::Request { id, method, params } => self.hear_request(id, &method, params.get()),
            Incoming::Response { id, outcome } if self.turn.as_ref().is_some_and(|turn| turn.request == id) => {
                return self.hear_result(outcome).await;
            }
            Incoming::Response { .. } => {}
            // It may have been the turn's end, or a question that it now waits on.
            Incoming::Unreadable(fault) if self.turn.is_some() => return self.restart(Some(&fault)).await,
            Incoming::Unreadable(fault) => self.display.remark('!', &format!("The agent {fault}.")),
            Incoming::Closed => return Err(self.peer.explain_exit().await),
        }
        Ok(())
    }

    fn hear_notification(&mut self, method: &str, params: &str) {
        match method {
            "session/update" => match serde_json::from_str::<Update>(params) {
                // Another session is a subagent's.
                Ok(Update { session_id, update }) if session_id == self.session.id => {
                    self.hear_update(&update, params.len())
                }
                _ => {}
            },
            "$/cancel_request" => {
                self.hear_withdrawal(&serde_json::from_str::<Value>(params).unwrap_or_default()["requestId"])
            }
            _ => {}
        }
    }

    fn hear_update(&mut self, update: &Value, bytes: usize) {
        let quirks = &self.plan.quirks;
        if let Some(turn) = &mut self.turn {
            turn.is_marked_as_failed |= quirks.is_failure_update(update);
            self.meter.hear_update(quirks, update);
        }
        self.has_detached |= quirks.is_detaching_update(update);
        let kind = update["sessionUpdate"].as_str().unwrap_or_default();
        if self.turn.is_none() && (kind.starts_with("agent_") || kind.starts_with("tool_call")) {
            self.at_work_until = Some(Instant::now() + WORK_PAUSE);
        }
        // A call's start may lack the title that its type demands.
        if matches!(kind, "tool_call" | "tool_call_update") {
            return ToolCallUpdate::deserialize(update)
                .into_iter()
                .for_each(|it| self.hear_call(it, kind == "tool_call", bytes));
        }
        match SessionUpdate::deserialize(update) {
            Ok(SessionUpdate::AgentMessageChunk(chunk)) if !text_of(&chunk.content).is_empty() => {
                self.tell_calls();
                let is_aside =
                    quirks.is_subagent_update(update) || quirks.speaks_in_calls && !self.calls.all().is_empty();
                let (piece, id) = (text_of(&chunk.content), update["messageId"].as_str());
                let turn = self.turn.as_mut().filter(|_| !is_aside);
                self.display.speech(turn.map_or(piece, |turn| turn.hear(piece, id, &mut self.notes)));
            }
            Ok(SessionUpdate::UsageUpdate(usage)) => usage.cost.iter().for_each(|cost| self.meter.hear_cost(cost)),
            Ok(SessionUpdate::SessionInfoUpdate(_)) if self.turn.is_some() => {
                self.notes.extend(update["title"].as_str().map(|title| Note::Title(text::clip(title, MAX_NAME))));
            }
            Ok(SessionUpdate::Notice(notice)) => self.display.remark('·', &notice.title),
            _ => {}
        }
    }

    fn hear_call(&mut self, update: ToolCallUpdate, is_start: bool, bytes: usize) {
        let id = update.tool_call_id.to_string();
        // The first word of a call may come as an update.
        let is_start = is_start || update.fields.status == Some(ToolCallStatus::Pending);
        if let Some(turn) = self.turn.as_mut().filter(|_| is_start && !self.calls.has(&id)) {
            turn.hear_call(&mut self.notes);
        }
        let (quirks, is_in_turn) = (&self.plan.quirks, self.turn.is_some());
        let call = self.calls.merge(update, bytes);
        let (outcome, now) = (call.outcome(), call.describe(quirks));
        // Its input may come later than its start.
        if !call.is_told && !call.title().is_empty() && (outcome.is_some() || !now.targets.is_empty()) {
            self.notes.extend(Some(announce(call, quirks, &mut self.display)).filter(|_| is_in_turn));
        }
        if let Some(failed) = outcome {
            self.notes.extend(is_in_turn.then(|| Note::ToolFinished { id: text::clip(&id, MAX_NAME), failed }));
            self.calls.remove(&id);
        }
        self.hear_changed_call(&id, &now);
    }

    /// Tells of the calls that have begun, with what is known of them by now.
    pub(super) fn tell_calls(&mut self) {
        for call in self.calls.all().iter_mut().filter(|call| !call.is_told && !call.title().is_empty()) {
            let note = announce(call, &self.plan.quirks, &mut self.display);
            self.notes.extend(self.turn.as_ref().map(|_| note));
        }
    }

    async fn hear_result(&mut self, outcome: Result<Box<RawValue>, Error>) -> Result<(), Ending> {
        let (Some(turn), quirks) = (&mut self.turn, &self.plan.quirks) else { return Ok(()) };
        // An agent that fails at a cancel may run no later prompt.
        if outcome.is_err() && turn.cancelled_at.is_some() {
            return self.restart(None).await;
        }
        let stop = outcome.map_err(|error| describe(&error)).and_then(|result| {
            let result: Value = serde_json::from_str(result.get()).unwrap_or_default();
            self.meter.hear_result(quirks, &result);
            turn.lacks_usage = result.pointer(&quirks.usage_in_result).is_none_or(Value::is_null);
            let unknown = |_| format!("The agent ended the turn with {}.", text::clip(&result.to_string(), MAX_NAME));
            PromptResponse::deserialize(&result).map(|response| response.stop_reason).map_err(unknown)
        });
        match turn.end(stop, quirks, &mut self.notes, |why| self.peer.with_errors(why)) {
            End::Over(outcome) => self.end_turn(outcome),
            End::FollowUp(prompt) => {
                self.withdraw_questions();
                self.tell_calls();
                self.calls = Default::default();
                self.send_prompt(&prompt);
            }
        }
        Ok(())
    }
}

fn announce(open: &mut OpenCall, quirks: &Quirks, display: &mut Display) -> Note {
    let call = open.describe(quirks);
    display.remark(
        '•',
        &if call.targets.is_empty() {
            open.title().into()
        } else {
            format!("{}: {}", call.tool, call.targets.join(", "))
        },
    );
    open.is_told = true;
    Note::ToolStarted { id: text::clip(&open.id, MAX_NAME), call }
}
