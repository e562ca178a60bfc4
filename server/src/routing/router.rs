//! The open UI sessions, and the one function that picks which of them hears an event. It does no I/O.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::inbox::{Event, Inbox, Marks};
use crate::{
    error::{Reason, Result},
    ids::{SessionKey, TerminalId, UiSessionId},
    text::quoted,
};

/// Where a process's events go. It is fixed before the spawn.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Address {
    pub origin: Option<UiSessionId>,
    pub key: Option<SessionKey>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SessionRecord {
    pub key: Option<SessionKey>,
    pub linger: Option<Duration>,
    pub order: u64,
    pub marks: Marks,
}

pub struct Session {
    pub key: Option<SessionKey>,
    pub linger: Option<Duration>,
    order: u64,
    pub inbox: Inbox,
    pub owned: HashSet<TerminalId>,
    pub(super) streams: usize,
    pub(super) linger_timer: Option<AbortOnDropHandle<()>>,
    /// Wakes its streams, and ends them by being dropped.
    pub(super) news: watch::Sender<()>,
}

impl Session {
    pub fn record(&self) -> SessionRecord {
        SessionRecord { key: self.key.clone(), linger: self.linger, order: self.order, marks: self.inbox.marks }
    }
}

pub struct Router {
    sessions: HashMap<UiSessionId, Session>,
    by_key: HashMap<SessionKey, BTreeMap<u64, UiSessionId>>,
    events_per_class: usize,
    opened: u64,
    /// Events that had nobody to go to.
    pub unrouted: u64,
    /// The sessions that the checkpoint has not heard the latest of.
    pub changed: HashSet<UiSessionId>,
    /// The events of closed sessions, which the checkpoint still has.
    pub discarded: Vec<(UiSessionId, u64)>,
}

impl Router {
    pub fn new(events_per_class: usize) -> Self {
        Self {
            sessions: HashMap::new(),
            by_key: HashMap::new(),
            events_per_class,
            opened: 0,
            unrouted: 0,
            changed: HashSet::new(),
            discarded: Vec::new(),
        }
    }

    pub fn open(&mut self, id: UiSessionId, key: Option<SessionKey>, linger: Option<Duration>) {
        self.restore(
            id.clone(),
            SessionRecord { key, linger, order: self.opened + 1, marks: Marks::default() },
            Vec::new(),
        );
        self.changed.insert(id);
    }

    pub fn restore(&mut self, id: UiSessionId, record: SessionRecord, events: Vec<(u64, Event)>) {
        let SessionRecord { key, linger, order, marks } = record;
        self.opened = self.opened.max(order);
        if let Some(key) = &key {
            self.by_key.entry(key.clone()).or_default().insert(order, id.clone());
        }
        let inbox = Inbox::new(self.events_per_class, marks, events);
        let news = watch::Sender::new(());
        self.sessions.insert(
            id,
            Session { key, linger, order, inbox, owned: HashSet::new(), streams: 0, linger_timer: None, news },
        );
    }

    /// Its events go with it: they were its own, and nobody else's.
    pub fn close(&mut self, id: &UiSessionId) -> Option<Session> {
        let session = self.sessions.remove(id)?;
        if let Some(key) = &session.key
            && let Some(same_key) = self.by_key.get_mut(key)
        {
            same_key.remove(&session.order);
            if same_key.is_empty() {
                self.by_key.remove(key);
            }
        }
        self.changed.insert(id.clone());
        let events = session.inbox.positions().chain(session.inbox.changed.iter().copied());
        self.discarded.extend(events.map(|at| (id.clone(), at)));
        Some(session)
    }

    pub fn count(&self) -> usize {
        self.sessions.len()
    }

    pub fn ids(&self) -> Vec<UiSessionId> {
        self.sessions.keys().cloned().collect()
    }

    pub fn session(&mut self, id: &UiSessionId) -> Result<&mut Session> {
        self.sessions.get_mut(id).ok_or_else(|| {
            let id = quoted(id.as_str());
            Reason::UiSessionNotFound
                .because(format!("No open UI session has the id {id}. OpenUiSession makes a new one."))
        })
    }

    /// The origin while it is open, else the newest open session with the same key, else nobody.
    fn recipient(&self, address: &Address) -> Option<UiSessionId> {
        let origin = address.origin.as_ref().filter(|origin| self.sessions.contains_key(origin));
        origin.or_else(|| self.by_key.get(address.key.as_ref()?)?.values().next_back()).cloned()
    }

    /// `kept_from` is where the process's output now begins. Returns who heard it.
    pub fn route(&mut self, address: &Address, event: Event, kept_from: u64) -> Option<UiSessionId> {
        let Some(id) = self.recipient(address) else {
            self.unrouted += 1;
            return None;
        };
        let session = self.sessions.get_mut(&id)?;
        session.inbox.trim(&event.process, kept_from);
        session.inbox.push(event);
        session.news.send_replace(());
        self.changed.insert(id.clone());
        Some(id)
    }
}
