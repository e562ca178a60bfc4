//! The change log, its cursors and its subscribers.

use std::{
    collections::{HashMap, VecDeque},
    hash::{DefaultHasher, Hash, Hasher},
};

use tokio::sync::broadcast;

use super::model::Change;
use crate::ids::WorkspaceId;

#[derive(Debug, Clone, Copy)]
pub struct FeedSizes {
    /// How many changes back a cursor can resume from.
    pub log: usize,
    /// How many changes a watcher can fall behind before it gets a snapshot instead.
    pub lag: usize,
}

impl Default for FeedSizes {
    fn default() -> Self {
        Self { log: 8192, lag: 1024 }
    }
}

/// What a watcher or a cursor covers.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Scope {
    All,
    Workspace(WorkspaceId),
}

/// A change and its host-wide revision.
pub type Revised = (u64, Change);

/// Writes the cursors of one run and one scope.
#[derive(Debug, Clone)]
pub struct Cursors {
    prefix: String,
}

impl Cursors {
    pub fn at(&self, revision: u64) -> String {
        format!("{}{revision}", self.prefix)
    }

    fn revision(&self, cursor: &str) -> Option<u64> {
        cursor.strip_prefix(&self.prefix)?.parse().ok()
    }
}

pub struct Feed {
    run: String,
    sizes: FeedSizes,
    revision: u64,
    log: VecDeque<Change>,
    channels: HashMap<Scope, broadcast::Sender<Revised>>,
    subscribers: usize,
}

impl Feed {
    pub fn new(run: String, sizes: FeedSizes) -> Self {
        Self { run, sizes, revision: 0, log: VecDeque::new(), channels: HashMap::new(), subscribers: 0 }
    }

    pub(super) fn publish(&mut self, change: Change) {
        self.revision += 1;
        for scope in [Scope::All, Scope::Workspace(change.binding().workspace.clone())] {
            if let Some(channel) = self.channels.get(&scope) {
                channel.send((self.revision, change.clone())).ok();
            }
        }
        if self.log.len() == self.sizes.log {
            self.log.pop_front();
        }
        self.log.push_back(change);
    }

    pub fn run(&self) -> &str {
        &self.run
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn subscribers(&self) -> usize {
        self.subscribers
    }

    /// A cursor names its scope, so that one workspace's cannot skip another's snapshot.
    pub fn cursors(&self, scope: &Scope) -> Cursors {
        let mut hasher = DefaultHasher::new();
        scope.hash(&mut hasher);
        Cursors { prefix: format!("{}.{:x}.", self.run, hasher.finish()) }
    }

    /// The changes in `scope` after `cursor`, if the log still covers it.
    pub(super) fn since(&self, scope: &Scope, cursor: &str) -> Option<Vec<Revised>> {
        let seen = self.cursors(scope).revision(cursor).or_else(|| self.cursors(&Scope::All).revision(cursor))?;
        let missed = usize::try_from(self.revision.checked_sub(seen)?).ok()?;
        let changes = self.log.range(self.log.len().checked_sub(missed)?..);
        let in_scope = |change: &Change| match scope {
            Scope::All => true,
            Scope::Workspace(workspace) => change.binding().workspace == *workspace,
        };
        Some((seen + 1..).zip(changes).filter(|(_, change)| in_scope(change)).map(|(at, c)| (at, c.clone())).collect())
    }

    pub(super) fn subscribe(&mut self, scope: &Scope) -> broadcast::Receiver<Revised> {
        self.subscribers += 1;
        self.channels.entry(scope.clone()).or_insert_with(|| broadcast::Sender::new(self.sizes.lag)).subscribe()
    }

    pub(super) fn unsubscribe(&mut self, scope: &Scope, receiver: broadcast::Receiver<Revised>) {
        drop(receiver);
        self.subscribers -= 1;
        if self.channels.get(scope).is_some_and(|channel| channel.receiver_count() == 0) {
            self.channels.remove(scope);
        }
    }
}
