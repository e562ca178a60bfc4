//! Everything that changes together, under the host's one lock.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
    time::{Instant, SystemTime},
};

use hashlink::LruCache;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::{Host, Hosted};
use crate::{
    bindings::{AgentState, Authority, Binding, Bindings, FeedSizes, ProcessId, RemovalReason, TerminalFacts},
    error::{Error, Reason, Result},
    ids::{TerminalId, WorkspaceId, random_hex},
    launch::Launch,
    limits::Limits,
    liveness::Probe,
    recovery::{Ending, Unsaved},
    routing::{Processes, Router},
    terminal::Chunk,
    text::quoted,
    turns::{Lane, Ledger},
};

/// How many closed terminals keep their last screen for a viewer that comes late.
const FINAL_OUTPUTS: usize = 64;

pub struct State {
    pub(super) host: Weak<Host>,
    limits: Limits,
    pub bindings: Bindings,
    pub terminals: HashMap<TerminalId, Entry>,
    /// No longer open, but their processes are not all gone.
    pub closing: HashMap<TerminalId, Arc<Hosted>>,
    pub(super) final_outputs: LruCache<TerminalId, Vec<Chunk>>,
    pub(super) workspaces: BTreeMap<WorkspaceId, BTreeMap<u64, TerminalId>>,
    pub launches: HashMap<WorkspaceId, Vec<Arc<Launch>>>,
    pub turns: Ledger,
    pub router: Router,
    pub processes: Processes,
    pub unsaved: Unsaved,
    /// Streams other than those of the bindings.
    pub other_watchers: usize,
    /// Set once the host has been told to go.
    pub ending: Option<Ending>,
    opened: u64,
}

/// An open terminal.
pub struct Entry {
    pub workspace: WorkspaceId,
    pub created_at: SystemTime,
    pub kind: Kind,
    /// When its agent entered its state, or took its latest prompt.
    pub phase_since: Instant,
    /// When it was last handed to a caller.
    pub handed_out_at: Instant,
    /// Its launch has not succeeded yet.
    pub launching: bool,
    pub lane: Lane,
    pub waiters: Vec<Waiter>,
    pub order: u64,
    pub(super) markers_seen: u64,
    pub(super) agent_watch: Option<AbortOnDropHandle<()>>,
    /// Asked each time that its agent is handed out.
    pub agent_probe: Option<Arc<Probe>>,
}

pub enum Kind {
    Hosted(Arc<Hosted>),
    External {
        root: Option<(ProcessId, AbortOnDropHandle<()>)>,
        /// A hook registered it, and it lasts as long as its binding.
        transient: bool,
    },
}

/// A WaitForState call.
pub struct Waiter {
    pub states: Vec<AgentState>,
    pub answer: oneshot::Sender<Result<Arc<Binding>, RemovalReason>>,
}

impl Entry {
    pub fn hosted(&self) -> Option<&Arc<Hosted>> {
        match &self.kind {
            Kind::Hosted(hosted) => Some(hosted),
            Kind::External { .. } => None,
        }
    }

    pub fn root(&self) -> Option<ProcessId> {
        match &self.kind {
            Kind::Hosted(hosted) => hosted.root.get().copied(),
            Kind::External { root, .. } => root.as_ref().map(|(root, _)| *root),
        }
    }
}

impl State {
    pub(super) fn new(host: Weak<Host>, limits: Limits) -> Self {
        Self {
            host,
            limits,
            bindings: Bindings::new(random_hex(6), FeedSizes::default(), limits.resumable_sessions),
            terminals: HashMap::new(),
            closing: HashMap::new(),
            final_outputs: LruCache::new(FINAL_OUTPUTS),
            workspaces: BTreeMap::new(),
            launches: HashMap::new(),
            turns: Ledger::new(limits),
            router: Router::new(limits.ui_session_events),
            processes: Processes::default(),
            unsaved: Unsaved::default(),
            other_watchers: 0,
            ending: None,
            opened: 0,
        }
    }

    pub fn check_not_stopping(&self) -> Result<()> {
        if self.ending.is_some() { Err(Error::stopping()) } else { Ok(()) }
    }

    pub fn watchers(&self) -> usize {
        self.bindings.map().feed().subscribers() + self.other_watchers
    }

    pub fn check_room_for_watcher(&self) -> Result<()> {
        match self.watchers() < self.limits.watchers {
            true => Ok(()),
            false => Err(Error::limit("The host has too many watchers.", "watchers", self.limits.watchers)),
        }
    }

    pub fn closing_where(&self, is_chosen: impl Fn(&Hosted) -> bool) -> Vec<Arc<Hosted>> {
        self.closing.values().filter(|hosted| is_chosen(hosted)).cloned().collect()
    }

    pub fn entry(&self, id: &TerminalId) -> Result<&Entry> {
        self.terminals.get(id).ok_or_else(|| not_found(id))
    }

    pub fn entry_mut(&mut self, id: &TerminalId) -> Result<&mut Entry> {
        self.terminals.get_mut(id).ok_or_else(|| not_found(id))
    }

    pub fn hosted(&self, id: &TerminalId) -> Result<Arc<Hosted>> {
        self.entry(id)?.hosted().cloned().ok_or_else(|| {
            Reason::ExternalTerminal.because(format!(
                "Terminal {} belongs to another program, so the host cannot read it or type in it. Use that program.",
                quoted(id.as_str())
            ))
        })
    }

    pub(super) fn open(
        &mut self,
        id: &TerminalId,
        workspace: &WorkspaceId,
        kind: Kind,
        authority: Option<Authority>,
    ) -> Result<&mut Entry> {
        // A hook that is refused is not spooled, and the last checkpoint of a hand-over is still to come.
        if matches!(kind, Kind::Hosted(_)) || self.ending == Some(Ending::Stop) {
            self.check_not_stopping()?;
        }
        self.check_room(workspace)?;
        Ok(self.enter(id, workspace, kind, authority))
    }

    /// Without regard to limits, since no terminal of an earlier host may be turned away.
    pub fn enter(
        &mut self,
        id: &TerminalId,
        workspace: &WorkspaceId,
        kind: Kind,
        authority: Option<Authority>,
    ) -> &mut Entry {
        self.opened += 1;
        let now = Instant::now();
        let mut entry = Entry {
            workspace: workspace.clone(),
            created_at: SystemTime::now(),
            kind,
            phase_since: now,
            handed_out_at: now,
            launching: false,
            lane: Lane::default(),
            waiters: Vec::new(),
            order: self.opened,
            markers_seen: 0,
            agent_watch: None,
            agent_probe: None,
        };
        let cwd = entry.hosted().map(|hosted| hosted.cwd.clone());
        let owner = entry.hosted().and_then(|hosted| hosted.owner.clone());
        entry.created_at = entry.hosted().map_or(entry.created_at, |hosted| hosted.created_at);
        if let Some(session) = owner.as_ref().and_then(|owner| self.router.session(owner).ok()) {
            session.owned.insert(id.clone());
        }
        self.unsaved.terminals.insert(id.clone());
        let facts = TerminalFacts { workspace: workspace.clone(), external: cwd.is_none(), cwd, owner, authority };
        self.bindings.open(id.clone(), facts);
        self.workspaces.entry(workspace.clone()).or_default().insert(entry.order, id.clone());
        self.terminals.entry(id.clone()).insert_entry(entry).into_mut()
    }

    fn check_room(&self, workspace: &WorkspaceId) -> Result<()> {
        let Limits { terminals, terminals_per_workspace, .. } = self.limits;
        if self.terminals.len() >= terminals {
            return Err(Error::limit("The host has too many terminals.", "terminals", terminals));
        }
        if self.workspaces.get(workspace).map_or(0, BTreeMap::len) >= terminals_per_workspace {
            let what = "The workspace has too many terminals.";
            return Err(Error::limit(what, "terminals_per_workspace", terminals_per_workspace));
        }
        Ok(())
    }

    /// Takes a terminal out of every reader's sight in one step. A hosted one is returned, and ends its
    /// processes from here on.
    pub fn close(&mut self, id: &TerminalId, reason: RemovalReason) -> Option<Arc<Hosted>> {
        if !self.terminals.contains_key(id) {
            return self.closing.get(id).cloned();
        }
        let effects = self.bindings.close(id, reason, SystemTime::now());
        self.run(id, effects);
        let entry = self.terminals.remove(id)?;
        if let Some(terminals) = self.workspaces.get_mut(&entry.workspace) {
            terminals.remove(&entry.order);
            if terminals.is_empty() {
                self.workspaces.remove(&entry.workspace);
            }
        }
        let Kind::Hosted(hosted) = entry.kind else { return None };
        if let Some(session) = hosted.owner.as_ref().and_then(|owner| self.router.session(owner).ok()) {
            session.owned.remove(id);
        }
        hosted.closing.set(reason).ok();
        self.closing.insert(id.clone(), hosted.clone());
        Some(hosted)
    }

    pub fn dispose_together(&mut self, ids: Vec<TerminalId>) {
        for id in self.in_order_of_ending(ids) {
            self.close(&id, RemovalReason::TerminalDisposed);
        }
    }

    /// Of agents that end together, the one that was heard last ends last, and so is the first to resume.
    pub fn in_order_of_ending(&self, mut ids: Vec<TerminalId>) -> Vec<TerminalId> {
        ids.sort_by_cached_key(|id| self.bindings.map().get(id).map(|binding| binding.event_order));
        ids
    }

    pub fn open_ids(&self) -> Vec<TerminalId> {
        self.terminals.keys().cloned().collect()
    }

    pub(super) fn close_if_transient_and_unbound(&mut self, id: &TerminalId) {
        let is_transient = |entry: &Entry| matches!(entry.kind, Kind::External { transient: true, .. });
        if self.terminals.get(id).is_some_and(is_transient) && self.bindings.map().get(id).is_none() {
            self.close(id, RemovalReason::TerminalExited);
        }
    }
}

pub(super) fn not_found(id: &TerminalId) -> Error {
    Reason::TerminalNotFound
        .because(format!("No open terminal has the id {}. ListTerminals shows those that are.", quoted(id.as_str())))
}
