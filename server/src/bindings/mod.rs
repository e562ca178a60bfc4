//! Which agent is live in which terminal: one state machine with no I/O and no clock.
//!
//! Evidence and a time go in. The map changes, watchers are told in the same step, and effects come out
//! for the host to run.

mod activity;
mod checks;
mod evidence;
mod feed;
mod hooks;
mod journal;
mod map;
mod model;
mod saved;
mod sessions;
mod subscription;
#[cfg(test)]
mod tests;
mod transition;

use std::{collections::HashMap, sync::Arc, time::SystemTime};

use hashlink::LruCache;

pub use self::{
    evidence::*,
    feed::{FeedSizes, Scope},
    journal::{Entry, Journal},
    map::{BindingMap, KeyFilter},
    model::*,
    saved::SavedAgent,
    sessions::{Ending, Resumable},
    subscription::{Message, Subscription, Update},
};
use self::{
    feed::Feed,
    sessions::EndedSessions,
    transition::{Former, Tracked, Transition},
};
use crate::ids::{TerminalId, UiSessionId, WorkspaceId};

const CLOSED_JOURNALS: usize = 256;

/// What the state machine needs to know of a terminal.
#[derive(Debug, Clone)]
pub struct TerminalFacts {
    pub workspace: WorkspaceId,
    pub external: bool,
    pub cwd: Option<Arc<str>>,
    pub owner: Option<UiSessionId>,
    pub authority: Option<Authority>,
}

/// A launch token and what it vouches for.
#[derive(Debug, Clone)]
pub struct Authority {
    /// Its hash.
    pub token: String,
    pub stamp: Stamp,
}

/// What the host needs to know of a bound agent beyond its binding.
#[derive(Debug, Clone)]
pub struct Bound {
    pub binding: Arc<Binding>,
    pub process: Option<ProcessId>,
    pub epoch: u64,
    pub transcript: Option<Arc<str>>,
}

pub struct Bindings {
    map: BindingMap,
    terminals: HashMap<TerminalId, Tracked>,
    sessions: EndedSessions,
    closed: LruCache<TerminalId, (Journal, Option<Former>)>,
    arrivals: u64,
}

impl Bindings {
    /// `run` tells this host's cursors from any other's.
    pub fn new(run: String, sizes: FeedSizes, resumable_per_workspace: usize) -> Self {
        Self {
            map: BindingMap::new(Feed::new(run, sizes)),
            terminals: HashMap::new(),
            sessions: EndedSessions::new(resumable_per_workspace),
            closed: LruCache::new(CLOSED_JOURNALS),
            arrivals: 0,
        }
    }

    pub fn open(&mut self, terminal: TerminalId, facts: TerminalFacts) {
        // An external terminal comes and goes with its binding, and its story should go on.
        let (journal, former) = self.closed.remove(&terminal).unwrap_or_default();
        self.terminals.insert(terminal, Tracked { former, ..Tracked::new(facts, journal) });
    }

    pub fn close(&mut self, terminal: &TerminalId, reason: RemovalReason, now: SystemTime) -> Vec<Effect> {
        let Some(mut transition) = self.transition(terminal, now) else { return Vec::new() };
        if transition.is_bound() {
            let verdict = transition.remove(reason);
            transition.record("process", "the terminal closed".into(), verdict);
        }
        let effects = transition.effects;
        if let Some(tracked) = self.terminals.remove(terminal) {
            self.closed.insert(terminal.clone(), (tracked.journal, tracked.former));
        }
        effects
    }

    pub fn apply(&mut self, terminal: &TerminalId, evidence: Evidence, now: SystemTime) -> Outcome {
        match self.transition(terminal, now) {
            Some(transition) => transition.run(evidence),
            None => Outcome { verdict: Err("the terminal is not open".into()), effects: Vec::new() },
        }
    }

    /// Records a verdict that was reached without changing any binding.
    pub fn note(
        &mut self,
        terminal: &TerminalId,
        source: &'static str,
        what: String,
        verdict: Verdict,
        now: SystemTime,
    ) {
        let journal = match self.terminals.get_mut(terminal) {
            Some(tracked) => Some(&mut tracked.journal),
            None => self.closed.get_mut(terminal).map(|(journal, _)| journal),
        };
        if let Some(journal) = journal {
            journal.heard_hook |= source == "hook";
            journal.record(now, source, what, verdict);
        }
    }

    fn transition<'a>(&'a mut self, terminal: &'a TerminalId, now: SystemTime) -> Option<Transition<'a>> {
        self.arrivals += 1;
        Some(Transition {
            terminal,
            tracked: self.terminals.get_mut(terminal)?,
            map: &mut self.map,
            sessions: &mut self.sessions,
            now,
            order: self.arrivals,
            effects: Vec::new(),
        })
    }

    pub fn map(&self) -> &BindingMap {
        &self.map
    }

    pub fn bound(&self, terminal: &TerminalId) -> Option<Bound> {
        let live = self.terminals.get(terminal)?.live.as_ref()?;
        Some(Bound {
            binding: self.map.get(terminal)?.clone(),
            process: live.process,
            epoch: live.activity.epoch,
            transcript: live.transcript.clone(),
        })
    }

    pub fn journal(&self, terminal: &TerminalId) -> Option<&Journal> {
        self.terminals.get(terminal).map(|tracked| &tracked.journal).or_else(|| Some(&self.closed.peek(terminal)?.0))
    }

    /// Latest first.
    pub fn resumable(&self, workspace: &WorkspaceId) -> Vec<Resumable> {
        let is_live = |ended: &Resumable| self.map.in_session(&ended.session).any(|live| live.agent == ended.agent);
        self.sessions.resumable(workspace).filter(|ended| !is_live(ended)).cloned().collect()
    }
}
