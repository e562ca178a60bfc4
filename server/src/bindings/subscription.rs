//! One watcher's place in the feed.

use std::{collections::VecDeque, sync::Arc};

use tokio::sync::broadcast::{Receiver, error::RecvError};

use super::{
    Bindings,
    feed::{Cursors, Revised, Scope},
    model::{Binding, Change},
};
use crate::ids::WorkspaceId;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Update {
    Reset,
    Snapshot(WorkspaceId, Vec<Arc<Binding>>),
    Synced,
    Change(Change),
    Heartbeat,
}

#[derive(Debug, Clone)]
pub struct Message {
    /// Empty while the watcher's picture is incomplete.
    pub cursor: String,
    pub update: Update,
}

/// Hand it back to [`Bindings::unsubscribe`] when done.
pub struct Subscription {
    scope: Scope,
    cursors: Cursors,
    backlog: VecDeque<Message>,
    changes: Receiver<Revised>,
}

impl Subscription {
    /// `None` once the watcher has fallen behind: [`Bindings::resynchronize`] it. Cancel-safe.
    pub async fn next(&mut self) -> Option<Message> {
        if let Some(message) = self.backlog.pop_front() {
            return Some(message);
        }
        match self.changes.recv().await {
            Ok((revision, change)) => Some(self.message(revision, Update::Change(change))),
            Err(RecvError::Lagged(_) | RecvError::Closed) => None,
        }
    }

    fn message(&self, revision: u64, update: Update) -> Message {
        Message { cursor: self.cursors.at(revision), update }
    }
}

impl Bindings {
    /// Subscribes and takes the starting point in one step, so that no change falls between them.
    pub fn subscribe(&mut self, scope: Scope, cursor: &str) -> Subscription {
        let changes = self.map.feed_mut().subscribe(&scope);
        let cursors = self.map.feed().cursors(&scope);
        let mut subscription = Subscription { scope, cursors, backlog: VecDeque::new(), changes };
        match self.map.feed().since(&subscription.scope, cursor) {
            Some(missed) => {
                let missed = missed.into_iter().map(|(at, change)| subscription.message(at, Update::Change(change)));
                subscription.backlog = missed.collect();
            }
            None => self.resynchronize(&mut subscription),
        }
        subscription
    }

    /// Starts the watcher afresh from a snapshot.
    pub fn resynchronize(&self, subscription: &mut Subscription) {
        let revision = self.map.feed().revision();
        let snapshot = |workspace: &WorkspaceId| {
            Update::Snapshot(workspace.clone(), self.map.oldest_first(workspace).cloned().collect())
        };
        subscription.changes = subscription.changes.resubscribe();
        subscription.backlog = match &subscription.scope {
            Scope::Workspace(workspace) => [subscription.message(revision, snapshot(workspace))].into(),
            Scope::All => std::iter::once(Update::Reset)
                .chain(self.map.workspaces().map(snapshot))
                .map(|update| Message { cursor: String::new(), update })
                .chain([subscription.message(revision, Update::Synced)])
                .collect(),
        };
    }

    /// A heartbeat with the current cursor, unless something is waiting to be sent.
    pub fn heartbeat(&self, subscription: &Subscription) -> Option<Message> {
        (subscription.backlog.is_empty() && subscription.changes.is_empty())
            .then(|| subscription.message(self.map.feed().revision(), Update::Heartbeat))
    }

    pub fn unsubscribe(&mut self, subscription: Subscription) {
        self.map.feed_mut().unsubscribe(&subscription.scope, subscription.changes);
    }
}
