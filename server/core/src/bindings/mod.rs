//! Which agent is live in which terminal: one state machine.
//!
//! Evidence and a time go in. The map changes, watchers are told in the same step, and effects come out
//! for the host to run.

mod activity;
mod asking;
mod checks;
mod conversations;
mod evidence;
mod feed;
mod hooks;
mod journal;
mod map;
mod model;
mod order;
mod sleep;
mod subscription;
#[cfg(test)]
pub(crate) mod tests;
mod transition;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use hashlink::LruCache;

pub use self::activity::Activity;
pub use self::asking::{Asked, NO_TEXT, Question, QuestionStep, Route, StartedCall};
use self::checks::Checks;
use self::conversations::EndedConversations;
pub use self::conversations::{Certainty, ConversationEnd, Resumable};
pub use self::evidence::*;
use self::feed::Feed;
pub use self::feed::{FeedSizes, Scope};
pub use self::journal::{Applied, Ignored, Journal, JournalEntry, Source, Verdict};
pub use self::map::{BindingMap, KeyFilter};
pub use self::model::*;
pub use self::order::{EarlyEnd, PastEvent, Timeline};
pub use self::sleep::Sleep;
pub use self::subscription::{Message, Subscription, Update};
pub use self::transition::{Former, Live};
use self::transition::{TrackedTerminal, Transition};
use crate::ids::{TerminalId, WorkspaceId};
use crate::limits::Limits;
use crate::process::ProcessId;
use crate::spec::TerminalSpec;

const CLOSED_JOURNALS: usize = 256;

/// What the host needs to know of a bound agent beyond its binding.
#[derive(Debug, Clone)]
pub struct Bound {
    pub binding: Arc<Binding>,
    pub process: Option<ProcessId>,
    pub epoch: u64,
    pub sleep: Sleep,
    /// It has said that it stopped, and its turn has not ended yet.
    pub holds_stop: bool,
    /// Its turn has ended, whatever it asks.
    pub after_turn: bool,
    /// Some hook has named its terminal.
    pub heard_hook: bool,
    pub transcript: Option<Arc<str>>,
    /// The open ones under their ids, oldest first.
    pub questions: Vec<(String, Question)>,
    pub started: Vec<StartedCall>,
}

impl Bound {
    /// What a look at its process should find, if the binding is right.
    pub fn expected_finding(&self) -> Finding {
        if self.binding.state == AgentState::Suspended { Finding::Stopped } else { Finding::Running }
    }
}

/// What the state machine keeps of one terminal across a restart.
#[derive(Default)]
pub struct SavedAgent {
    pub live: Option<Live>,
    pub former: Option<Former>,
    pub heard_hook: bool,
    pub token_vouches: bool,
    pub timeline: Option<Timeline>,
}

pub struct Bindings {
    map: BindingMap,
    terminals: HashMap<TerminalId, TrackedTerminal>,
    pub(crate) conversations: EndedConversations,
    closed: LruCache<TerminalId, (Journal, Option<Former>, Timeline)>,
    arrivals: u64,
}

impl Bindings {
    /// `run` tells this host's cursors from any other's.
    pub(crate) fn new(run: String, sizes: FeedSizes, limits: Limits) -> Self {
        Self {
            map: BindingMap::new(Feed::new(run, sizes)),
            terminals: HashMap::new(),
            conversations: EndedConversations::new(limits),
            closed: LruCache::new(CLOSED_JOURNALS),
            arrivals: 0,
        }
    }

    pub(crate) fn open(&mut self, spec: Arc<TerminalSpec>, token_vouches: bool) {
        // An external terminal comes and goes with its binding, and its story should go on.
        let (journal, former, timeline) = self.closed.remove(&spec.id).unwrap_or_default();
        let (id, checks) = (spec.id.clone(), Checks::default());
        self.terminals
            .insert(id, TrackedTerminal { spec, token_vouches, live: None, former, checks, journal, timeline });
    }

    pub(crate) fn close(&mut self, terminal: &TerminalId, reason: RemovalReason, now: SystemTime) -> Vec<AgentEffect> {
        let Some(mut transition) = self.transition(terminal, now) else { return Vec::new() };
        if transition.is_bound() {
            let verdict = transition.remove(reason);
            transition.record(Source::Process, "the terminal closed".into(), verdict);
        }
        let effects = transition.effects;
        if let Some(tracked) = self.terminals.remove(terminal) {
            self.closed.insert(terminal.clone(), (tracked.journal, tracked.former, tracked.timeline));
        }
        effects
    }

    pub(crate) fn apply(&mut self, terminal: &TerminalId, evidence: Evidence, now: SystemTime) -> Outcome {
        let closed = || Outcome { verdict: Err("the terminal is not open".into()), effects: Vec::new() };
        self.transition(terminal, now).map_or_else(closed, |transition| transition.run(evidence))
    }

    /// Records a verdict that was reached without changing any binding.
    pub(crate) fn note(&mut self, id: &TerminalId, source: Source, what: String, verdict: Verdict, now: SystemTime) {
        let open = self.terminals.get_mut(id).map(|tracked| &mut tracked.journal);
        let Some(journal) = open.or_else(|| Some(&mut self.closed.get_mut(id)?.0)) else { return };
        journal.heard_hook |= source == Source::Hook;
        journal.record(now, source, what, verdict);
    }

    fn transition<'a>(&'a mut self, terminal: &'a TerminalId, now: SystemTime) -> Option<Transition<'a>> {
        self.arrivals += 1;
        Some(Transition {
            terminal,
            tracked: self.terminals.get_mut(terminal)?,
            map: &mut self.map,
            conversations: &mut self.conversations,
            now,
            order: self.arrivals,
            effects: Vec::new(),
        })
    }

    pub(crate) fn save(&self, terminal: &TerminalId) -> SavedAgent {
        self.terminals.get(terminal).map_or_else(SavedAgent::default, |tracked| SavedAgent {
            live: tracked.live.clone(),
            former: tracked.former.clone(),
            heard_hook: tracked.journal.heard_hook,
            token_vouches: tracked.token_vouches,
            timeline: (!tracked.timeline.is_empty()).then(|| tracked.timeline.clone()),
        })
    }

    /// For a terminal that has just been opened.
    pub(crate) fn restore(&mut self, terminal: &TerminalId, saved: SavedAgent, now: SystemTime) -> Vec<AgentEffect> {
        self.arrivals = self.arrivals.max(saved.live.as_ref().map_or(0, |live| live.binding.event_order));
        let Some(mut transition) = self.transition(terminal, now) else { return Vec::new() };
        let process = saved.live.as_ref().map(|live| live.process);
        let questions = saved.live.iter().flat_map(|live| &live.activity.questions);
        let asked: Vec<_> = questions.map(|question| AgentEffect::Asked(question.number)).collect();
        transition.tracked.live = saved.live;
        transition.tracked.former = saved.former;
        transition.tracked.timeline = saved.timeline.unwrap_or_default();
        transition.tracked.journal.heard_hook = saved.heard_hook;
        if let Ok(verdict) = transition.publish() {
            transition.record(Source::Process, "an earlier host's checkpoint".into(), Ok(verdict));
        }
        process.map(AgentEffect::WatchProcess).into_iter().chain(asked).collect()
    }

    pub fn map(&self) -> &BindingMap {
        &self.map
    }

    pub(crate) fn live(&self, terminal: &TerminalId) -> Option<&Live> {
        self.terminals.get(terminal)?.live.as_ref()
    }

    pub fn holds_stop(&self, terminal: &TerminalId) -> bool {
        self.live(terminal).is_some_and(|live| live.activity.held_stop.is_some())
    }

    pub fn bound(&self, terminal: &TerminalId) -> Option<Bound> {
        let live = self.live(terminal)?;
        Some(Bound {
            binding: self.map.get(terminal)?.clone(),
            process: live.process,
            epoch: live.activity.epoch,
            sleep: live.sleep,
            started: live.activity.started.clone(),
            after_turn: live.activity.after_turn,
            heard_hook: self.terminals.get(terminal)?.journal.heard_hook,
            holds_stop: live.activity.held_stop.is_some(),
            transcript: live.transcript.clone(),
            questions: live.activity.questions.iter().map(|open| (live.question_id(open), open.clone())).collect(),
        })
    }

    /// The monotonic time of the terminal's latest event that counted.
    pub fn heard_until(&self, terminal: &TerminalId) -> u64 {
        let Some(TrackedTerminal { timeline, .. }) = self.terminals.get(terminal) else { return 0 };
        timeline.recent.iter().map(|past| past.at).fold(timeline.forgotten, u64::max)
    }

    pub fn journal(&self, terminal: &TerminalId) -> Option<&Journal> {
        self.terminals.get(terminal).map(|tracked| &tracked.journal).or_else(|| Some(&self.closed.peek(terminal)?.0))
    }

    /// In no order.
    pub fn workspaces_with_resumables(&self) -> impl Iterator<Item = &WorkspaceId> {
        self.conversations.workspaces()
    }

    /// Latest first.
    pub fn resumable(&self, workspace: &WorkspaceId) -> Vec<Resumable> {
        let is_live =
            |ended: &Resumable| self.map.in_conversation(&ended.conversation).any(|live| live.agent == ended.agent);
        self.conversations.resumable(workspace).filter(|ended| !is_live(ended)).cloned().collect()
    }
}
