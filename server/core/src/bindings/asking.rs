//! An agent's open questions: how they open, which event closes which, and what the host itself does to them.

use std::sync::Arc;
use std::time::SystemTime;

use super::{Activity, AgentEffect, AgentState, Hook, Signal};
use crate::policy::{Call, Deed};
use crate::questions::{Content, Offer, QuestionKind};

const MAX_QUESTIONS: usize = 64;
const MAX_APPROVED: usize = 256;
const MAX_STARTED: usize = 32;
const MAX_STARTED_BYTES: usize = 128 << 10;
/// Of each text of a larger call.
const CUT_STARTED_BYTES: usize = 16 << 10;
/// The text of a question that came with none.
pub const NO_TEXT: &str = "The agent needs an answer.";

#[derive(Debug, Clone)]
pub struct Question {
    /// Counts up for each agent.
    pub number: u64,
    /// Unset for one that a released host stored.
    pub asked_at: Option<SystemTime>,
    pub content: Arc<Content>,
    /// The name of the hook event that told of it, unless the screen did.
    pub event: Option<String>,
    /// That event's id, by which its hook is known again.
    pub event_id: Option<u64>,
    pub tool: Option<u64>,
    pub subagent: Option<String>,
    pub route: Route,
    /// A policy is deciding it, and meanwhile no reader sees it.
    pub is_with_policy: bool,
}

/// How an answer can reach the agent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Route {
    #[default]
    Keys,
    /// A hook waits for it, and the dialog shows too.
    Hook,
    /// A hook waits for it, and until that ends there is no dialog.
    HookAlone,
}

/// A call that the agent has announced and not finished. A dialog that no hook tells of may be about it.
#[derive(Debug, Clone)]
pub struct StartedCall {
    pub content: Arc<Content>,
    pub tool: Option<u64>,
    pub subagent: Option<String>,
}

/// A question as a hook or the screen told it.
#[derive(Debug, Clone, Default)]
pub struct Asked {
    pub content: Arc<Content>,
    pub route: Route,
    /// Set where the screen's dialog is that of an announced call.
    pub call: Option<StartedCall>,
    /// Its event only describes the call. The tool's name and input came when that was announced.
    pub lacks_input: bool,
    /// The agent can have several open, so it does not take the place of the last.
    pub joins_others: bool,
    /// The agent's turn is over, and the answer may begin another.
    pub follows_turn: bool,
    /// The terminal has a policy. The state sets this.
    pub is_for_policy: bool,
}

/// What the host does to a question.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QuestionStep {
    Reroute(Route),
    /// The policy leaves it to a caller or a person.
    Show,
    /// The agent has a yes, and runs the call.
    Allowed,
    /// The agent has another answer, and goes on.
    Closed,
    /// The agent has a no that ends its turn.
    Stopped,
}

impl Question {
    /// A crash can lose a number that was shown, and the next host then gives it to another question. So the id also
    /// has a mark of the event that asked, or else of the time. One that a released host stored keeps its plain id.
    pub(super) fn id(&self, prefix: &str) -> String {
        let Some(asked_at) = self.asked_at else { return format!("{prefix}-{}", self.number) };
        let nanos = asked_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
        let mark = self.event_id.unwrap_or(nanos as u64);
        format!("{prefix}-{}-{:08x}", self.number, mark as u32)
    }

    pub fn offer(&self) -> &Offer {
        if self.route == Route::Keys { &self.content.by_keys } else { &self.content.by_hook }
    }

    /// Whether `hook`, a tool's start or end or word of an answer, shows that it needs no answer any more.
    fn is_settled_by(&self, hook: &Hook) -> bool {
        let can_have_moved = match self.route {
            Route::Keys => true,
            // A like call may start beside it.
            Route::Hook => hook.signal != Signal::ToolStarted,
            Route::HookAlone => false,
        };
        can_have_moved && self.subagent == hook.subagent && self.tool.zip(hook.tool).is_none_or(|(a, b)| a == b)
    }
}

impl Activity {
    /// Oldest first, without those that a policy is deciding.
    pub fn shown_questions(&self) -> impl Iterator<Item = &Question> {
        self.questions.iter().filter(|question| !question.is_with_policy)
    }

    /// Keeps track of the calls that are under way.
    pub(super) fn follow_calls(&mut self, hook: &Hook) {
        if hook.signal == Signal::ToolFinished
            && let Some(at) =
                self.started.iter().position(|call| (call.tool, &call.subagent) == (hook.tool, &hook.subagent))
        {
            self.started.remove(at);
        }
        let Some(call) = &hook.call else { return };
        // A call that was forgotten without a trace would have its dialog taken for that of a like one.
        if self.started.len() >= MAX_STARTED {
            let content = Content { subject: "…".into(), ..Content::default() }.into();
            self.started.splice(..2, [StartedCall { content, tool: None, subagent: None }]);
        }
        let content = if call.bytes() > MAX_STARTED_BYTES { call.cut(CUT_STARTED_BYTES).into() } else { call.clone() };
        self.started.push(StartedCall { content, tool: hook.tool, subagent: hook.subagent.clone() });
    }

    /// `hook` is `None` for a question that was read from the screen. Returns why nothing was opened.
    pub(super) fn ask(
        &mut self,
        asked: &Asked,
        hook: Option<&Hook>,
        now: SystemTime,
        effects: &mut Vec<AgentEffect>,
    ) -> Option<&'static str> {
        // An event that describes a call comes once for each dialog, and two calls can be about one file.
        if asked.route == Route::Keys && !asked.lacks_input && self.is_known(asked, hook) {
            return None;
        }
        // Where one dialog follows another with nothing in between, the new one is all that tells of the answer.
        let joins = asked.joins_others || asked.route != Route::Keys;
        self.questions.retain(|open| open.route != Route::Keys || joins && open.tool.is_some());
        if self.questions.len() >= MAX_QUESTIONS {
            return Some("the agent has too many open questions, so this one is left to its dialog");
        }
        let of_call = asked.call.clone().map(|call| (call.tool, call.subagent));
        let (tool, subagent) = hook.map(|hook| (hook.tool, hook.subagent.clone())).or(of_call).unwrap_or_default();
        // A subagent can work on after the turn, and then the answer resumes no turn.
        self.after_turn = self.after_turn && subagent.is_some()
            || asked.follows_turn && (self.after_turn || self.state.is_between_turns());
        self.questions_asked += 1;
        self.questions.push(Question {
            number: self.questions_asked,
            // The clock can step back, and a late event has an earlier time. The order must hold all the same.
            asked_at: self.questions.last().and_then(|latest| latest.asked_at).max(Some(now)),
            content: self.completed(asked, tool).unwrap_or_else(|| asked.content.clone()),
            event: hook.map(|hook| hook.name.clone()),
            event_id: hook.and_then(|hook| hook.id),
            tool,
            subagent,
            route: asked.route,
            is_with_policy: asked.is_for_policy && !asked.follows_turn,
        });
        self.show_questions();
        effects.push(AgentEffect::Asked(self.questions_asked));
        None
    }

    /// With the tool's name and input, if only one announced call can be meant.
    fn completed(&self, asked: &Asked, tool: Option<u64>) -> Option<Arc<Content>> {
        let told = Some(&asked.content).filter(|_| asked.lacks_input)?;
        // The call can have a relative path where the question has the whole one.
        let is_meant = |call: &&StartedCall| {
            let is_same_file = told.call.deed == Deed::Edit
                && call.content.call.deed == Deed::Edit
                && told.subject.ends_with(&format!("/{}", call.content.subject));
            is_same_file || tool.is_some() && call.tool == tool
        };
        let mut meant = self.started.iter().filter(is_meant).map(|call| &call.content);
        let first = meant.next().filter(|first| !first.call.is_cut)?;
        meant.all(|other| other.is_same_call(first)).then(|| {
            let call = Call { tool: first.call.tool.clone(), cwd: first.call.cwd.clone(), ..told.call.clone() };
            Arc::new(Content {
                call,
                input_json: first.input_json.clone(),
                plan: first.plan.clone(),
                ..(**told).clone()
            })
        })
    }

    fn is_known(&self, asked: &Asked, hook: Option<&Hook>) -> bool {
        if let Some(tool) = hook.and_then(|hook| hook.tool) {
            let is_same = |open: &Question| !asked.joins_others || open.content.is_same_call(&asked.content);
            return self.questions.iter().any(|open| open.tool == Some(tool) && is_same(open));
        }
        // Agents follow a request with a vaguer notification about the same dialog, which can cross the answer.
        let is_notice_of =
            |event: &Option<String>| hook.zip(event.as_ref()).is_some_and(|(it, event)| it.name != *event);
        let is_same = |open: &Question| {
            let (new, old) = (&asked.content, &open.content);
            // What the screen says never takes the place of a question that something is dealing with.
            let is_in_hand = hook.is_none() && (open.route != Route::Keys || open.is_with_policy);
            is_in_hand || new.text == NO_TEXT || new.text == old.text && (hook.is_some() || new.subject == old.subject)
        };
        is_notice_of(&self.just_answered)
            || self.questions.iter().any(|open| is_notice_of(&open.event) || is_same(open))
    }

    /// Closes the question that a tool's step or an answer is about. Returns whether there was one.
    pub(super) fn settle(&mut self, hook: &Hook) -> bool {
        // The end of a call that the host approved says nothing of a like one that is still asked about.
        if hook.signal == Signal::ToolFinished
            && let Some(at) = self.approved.iter().position(|tool| Some(*tool) == hook.tool)
        {
            self.approved.remove(at);
            return false;
        }
        let settled = self.questions.iter().find(|question| question.is_settled_by(hook)).map(|it| it.number);
        self.close_questions(|question| Some(question.number) == settled)
    }

    /// Returns whether any was closed.
    pub(super) fn close_questions(&mut self, is_closed: impl Fn(&Question) -> bool) -> bool {
        let count = self.questions.len();
        self.questions.retain(|question| !is_closed(question));
        let has_closed = self.questions.len() < count;
        if has_closed {
            self.show_questions();
        }
        has_closed
    }

    /// Sets the state by the questions: waiting for the oldest, or else as it is without them.
    pub(super) fn show_questions(&mut self) {
        let summary = self.shown_questions().next().map(|oldest| oldest.content.summary());
        match summary {
            Some(summary) => self.set(AgentState::Waiting, &summary),
            None => self.set(if self.after_turn { AgentState::Idle } else { AgentState::Working }, ""),
        }
    }

    pub(super) fn move_question(&mut self, number: u64, step: QuestionStep, effects: &mut Vec<AgentEffect>) {
        let Some(at) = self.questions.iter().position(|open| open.number == number) else { return };
        match step {
            QuestionStep::Reroute(route) => self.questions[at].route = route,
            QuestionStep::Show => self.questions[at].is_with_policy = false,
            QuestionStep::Allowed | QuestionStep::Closed | QuestionStep::Stopped => {
                let question = self.questions.remove(at);
                self.just_answered = question.event;
                if step == QuestionStep::Allowed && self.approved.len() < MAX_APPROVED {
                    self.approved.extend(question.tool);
                }
                // The agent carries out an approved plan under a turn id of its own.
                if step == QuestionStep::Allowed
                    && question.content.kind == QuestionKind::Plan
                    && self.held_stop.take().is_some()
                {
                    self.turn = None;
                }
                // No event tells of the end of a call that was denied.
                if step != QuestionStep::Allowed
                    && let Some(at) = self.started.iter().position(|call| call.content.is_same_call(&question.content))
                {
                    self.started.remove(at);
                }
                if step == QuestionStep::Stopped && question.subagent.is_none() && !self.after_turn {
                    return self.interrupt_turn(effects);
                }
            }
        }
        self.show_questions();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_dialogs_of_two_hosts_have_two_ids_though_they_read_the_same() {
        let id_at = |seconds| {
            let now = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
            let mut activity = Activity::default();
            activity.ask(&Asked::default(), None, now, &mut Vec::new());
            activity.questions[0].id("q")
        };
        assert_ne!(id_at(1), id_at(2));
    }
}
