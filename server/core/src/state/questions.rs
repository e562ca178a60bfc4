//! The open questions of all agents, and which policy decides each.

use std::sync::Arc;

use super::State;
use crate::bindings::{AgentState, Asked, Binding, Evidence, Question, QuestionStep, Source};
use crate::error::{Error, Reason, Result};
use crate::ids::{TerminalId, TurnId, WorkspaceId};
use crate::limits::{Store, common_part};
use crate::policy::Policy;

/// What is kept of each text of a question once `limits.question_bytes` is used up.
const BYTES_WHEN_FULL: usize = 4096;

/// A question, with whose it is.
#[derive(Debug, Clone)]
pub struct OpenQuestion {
    pub id: String,
    pub binding: Arc<Binding>,
    /// The turn that it holds up.
    pub turn: Option<TurnId>,
    /// A caller began that turn.
    pub is_prompted: bool,
    pub question: Question,
}

impl State {
    /// Oldest first, also those that no reader may see yet.
    pub(super) fn every_question(&self, id: &TerminalId) -> impl Iterator<Item = OpenQuestion> {
        let (turn, is_prompted) = (self.running_turn(id), self.callers_turn(id).is_some());
        let agent = self.bindings.live(id).zip(self.bindings.map().get(id));
        agent.into_iter().flat_map(move |(live, binding)| {
            live.activity.questions.iter().map(move |question| OpenQuestion {
                id: live.question_id(question),
                binding: binding.clone(),
                turn: turn.cloned(),
                is_prompted,
                question: question.clone(),
            })
        })
    }

    /// What readers see, oldest first. A stopped agent asks nothing.
    pub fn questions_of(&self, id: &TerminalId) -> impl Iterator<Item = OpenQuestion> {
        self.every_question(id)
            .filter(|open| !open.question.is_with_policy && open.binding.state == AgentState::Waiting)
    }

    /// The same, of one workspace or of all.
    pub fn questions_in(&self, workspace: Option<&WorkspaceId>) -> Vec<OpenQuestion> {
        let is_in = |id: &&TerminalId| workspace.is_none_or(|wanted| self.terminals[*id].spec.workspace == *wanted);
        let mut all: Vec<_> = self.asking.keys().filter(is_in).flat_map(|id| self.questions_of(id)).collect();
        all.sort_by_key(|open| open.question.asked_at);
        all
    }

    /// The question that a caller named.
    pub fn shown_question(&self, id: &TerminalId, question_id: &str) -> Result<OpenQuestion> {
        self.binding(id)?;
        self.questions_of(id).find(|open| open.id == question_id).ok_or_else(Error::stale_question)
    }

    /// Whether readers see it or not.
    pub fn question(&self, id: &TerminalId, question_id: &str) -> Option<OpenQuestion> {
        self.every_question(id).find(|open| open.id == question_id)
    }

    pub fn question_by_number(&self, id: &TerminalId, number: u64) -> Option<OpenQuestion> {
        self.every_question(id).find(|open| open.question.number == number)
    }

    /// The question that an event opened. It is in the terminal that the event named, unless a daemon passed it on.
    pub fn question_of_event(&self, named: &TerminalId, event_id: u64) -> Option<OpenQuestion> {
        let has_it = |id: &&TerminalId| {
            let questions = self.bindings.live(id).map_or(&[][..], |live| &live.activity.questions);
            questions.iter().any(|question| question.event_id == Some(event_id))
        };
        let id = std::iter::once(named).chain(self.asking.keys()).find(has_it)?;
        self.every_question(id).find(|open| open.question.event_id == Some(event_id))
    }

    /// `how` is the verdict's sentence for Explain.
    pub fn move_question(&mut self, open: &OpenQuestion, step: QuestionStep, source: Source, how: String) {
        let question_id = open.id.clone();
        self.apply(&open.binding.terminal, Evidence::Question { question_id, step, source, how });
    }

    /// A prompt's policy outranks the launch's, which holds only for the agent that was launched.
    pub fn policy_of(&self, id: &TerminalId) -> Option<&Arc<Policy>> {
        let terminal = self.open_terminal(id)?;
        if let Some(active) = &terminal.lane.active
            && let Some(policy) = &active.pending.prompt.policy
        {
            // Until the agent confirms the prompt, it is not known whose turn asks.
            return Some(policy).filter(|_| active.is_running());
        }
        let is_launched = self.bindings.map().get(id)?.launched;
        terminal.spec.launch.as_ref()?.policy.as_ref().filter(|_| is_launched)
    }

    /// Fits a new question to the host's bound and to its terminal's policy.
    pub(super) fn admit_question(&mut self, id: &TerminalId, asked: &mut Asked) {
        asked.is_for_policy = self.policy_of(id).is_some();
        // One agent's large questions leave room for those of others.
        let max = self.limits.question_bytes;
        let room = if self.asking.contains_key(id) { common_part(max) } else { max };
        let bytes = asked.content.bytes();
        if bytes > 4 * BYTES_WHEN_FULL && self.question_bytes + bytes > room {
            asked.content = asked.content.cut(BYTES_WHEN_FULL).into();
            self.effects.push(super::Effect::Cut(Store::Questions, 1));
        }
    }

    /// Keeps the index of agents that ask, after each step of this one.
    pub(super) fn index_questions(&mut self, id: &TerminalId) {
        let questions = self.bindings.live(id).map_or(&[][..], |live| &live.activity.questions);
        let bytes = questions.iter().map(|question| question.content.bytes()).sum();
        let before = if questions.is_empty() { self.asking.remove(id) } else { self.asking.insert(id.clone(), bytes) };
        self.question_bytes = self.question_bytes + bytes - before.unwrap_or(0);
    }
}

impl Error {
    pub fn stale_question() -> Self {
        Reason::StaleQuestion.because("That question is no longer open. ListQuestions shows those that are.")
    }
}
