//! Every host's bindings as one list, with one log of changes and one cursor.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use agenthost_proto::v1::{Binding, RemovalReason};
use tokio::sync::mpsc;

/// How many changes back a cursor can resume from.
const LOG: usize = 8192;
/// How many changes a watcher can fall behind before it gets a snapshot instead.
const LAG: usize = 1024;

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub revision: u64,
    pub binding: Arc<Binding>,
    /// Why it went, if it did.
    pub removed: Option<i32>,
}

/// Where a watcher starts.
#[derive(Debug, PartialEq)]
pub enum Start {
    Missed(Vec<Change>),
    Snapshots(Vec<(String, Vec<Arc<Binding>>)>),
}

/// One terminal id in one workspace.
#[derive(Default)]
struct Slot {
    /// Orders a list as a client's mirror orders it.
    since: u64,
    /// By host. A caller chooses the id of an external terminal, so two hosts can have the same. The first is shown.
    bindings: BTreeMap<String, Arc<Binding>>,
}

impl Slot {
    fn shown(&self) -> Option<&Arc<Binding>> {
        self.bindings.values().next()
    }
}

/// In a scope, "" stands for every workspace.
#[derive(Default)]
pub struct Board {
    run: String,
    pub revision: u64,
    workspaces: BTreeMap<String, HashMap<String, Slot>>,
    /// By host, then by terminal, the workspace.
    by_host: HashMap<String, HashMap<String, String>>,
    log: VecDeque<Change>,
    watchers: HashMap<String, Vec<mpsc::Sender<Change>>>,
}

impl Board {
    pub fn new(run: String) -> Self {
        Self { run, ..Self::default() }
    }

    /// `binding.host` says whose it is.
    pub fn upsert(&mut self, binding: Binding) {
        let Binding { host, workspace_id, terminal_id, .. } = binding.clone();
        let terminals = self.by_host.get(&host);
        if terminals.and_then(|terminals| terminals.get(&terminal_id)).is_some_and(|old| *old != workspace_id) {
            self.remove(&host, &terminal_id, None, RemovalReason::Unspecified.into());
        }
        self.by_host.entry(host.clone()).or_default().insert(terminal_id.clone(), workspace_id.clone());
        let slot = self.workspaces.entry(workspace_id).or_default().entry(terminal_id).or_default();
        let (before, binding) = (slot.shown().cloned(), Arc::new(binding));
        slot.bindings.insert(host, binding.clone());
        if slot.shown() == Some(&binding) && before.as_ref() != Some(&binding) {
            if before.is_none_or(|before| before.started_at != binding.started_at) {
                slot.since = self.revision;
            }
            self.publish(binding, None);
        }
    }

    /// `last` is the binding as its host last saw it, if the host has told.
    pub fn remove(&mut self, host: &str, terminal: &str, last: Option<Binding>, reason: i32) -> Option<()> {
        let workspace = self.by_host.get_mut(host)?.remove(terminal)?;
        let slots = self.workspaces.get_mut(&workspace)?;
        let slot = slots.get_mut(terminal)?;
        let was_shown = slot.shown()?.host == host;
        let (gone, next) = (slot.bindings.remove(host)?, slot.shown().cloned());
        if next.is_none() {
            slots.remove(terminal);
        } else if was_shown {
            slot.since = self.revision;
        }
        if slots.is_empty() {
            self.workspaces.remove(&workspace);
        }
        if was_shown {
            self.publish(last.map_or(gone, Arc::new), Some(reason));
            next.into_iter().for_each(|next| self.publish(next, None));
        }
        Some(())
    }

    /// Makes `bindings` all that the host has. Watchers hear only of the difference.
    pub fn replace(&mut self, host: &str, bindings: Vec<Binding>) {
        let kept: HashSet<&str> = bindings.iter().map(|binding| binding.terminal_id.as_str()).collect();
        for old in self.of_host(host).iter().filter(|old| !kept.contains(old.terminal_id.as_str())) {
            self.remove(host, &old.terminal_id, None, RemovalReason::Unspecified.into());
        }
        bindings.into_iter().for_each(|binding| self.upsert(binding));
    }

    pub fn mark_unreachable(&mut self, host: &str) {
        for binding in self.of_host(host) {
            self.upsert(Binding { unreachable: true, ..Binding::clone(&binding) });
        }
    }

    fn publish(&mut self, binding: Arc<Binding>, removed: Option<i32>) {
        self.revision += 1;
        let change = Change { revision: self.revision, binding, removed };
        for scope in ["", &change.binding.workspace_id] {
            if let Some(watchers) = self.watchers.get_mut(scope) {
                // One that is full finds its channel closed, and subscribes anew.
                watchers.retain(|watcher| watcher.try_send(change.clone()).is_ok());
            }
        }
        if self.log.len() == LOG {
            self.log.pop_front();
        }
        self.log.push_back(change);
    }

    /// Oldest first.
    pub fn list(&self, workspace: &str) -> Vec<Arc<Binding>> {
        let mut slots: Vec<_> = self.workspaces.get(workspace).into_iter().flat_map(HashMap::values).collect();
        slots.sort_by_key(|slot| slot.since);
        slots.into_iter().filter_map(Slot::shown).cloned().collect()
    }

    /// In no order, and also those that another host's hides.
    pub fn in_workspace(&self, workspace: &str) -> impl Iterator<Item = &Arc<Binding>> {
        self.workspaces.get(workspace).into_iter().flat_map(HashMap::values).flat_map(|slot| slot.bindings.values())
    }

    pub fn of_host(&self, host: &str) -> Vec<Arc<Binding>> {
        let find = |(terminal, workspace)| {
            self.workspaces.get::<String>(workspace)?.get::<String>(terminal)?.bindings.get(host)
        };
        self.by_host.get(host).into_iter().flatten().filter_map(find).cloned().collect()
    }

    pub fn has(&self, host: &str, terminal: &str) -> bool {
        self.by_host.get(host).is_some_and(|terminals| terminals.contains_key(terminal))
    }

    pub fn hosts_of_terminal(&self, terminal: &str) -> Vec<String> {
        self.by_host
            .iter()
            .filter(|(_, terminals)| terminals.contains_key(terminal))
            .map(|(host, _)| host.clone())
            .collect()
    }

    pub fn workspaces(&self) -> impl ExactSizeIterator<Item = &String> {
        self.workspaces.keys()
    }

    pub fn bindings(&self) -> usize {
        self.by_host.values().map(HashMap::len).sum()
    }

    pub fn watchers(&self) -> usize {
        self.watchers.values().map(Vec::len).sum()
    }

    /// A cursor is this and a revision. It names this run, so that another gateway's gets a snapshot, and its scope,
    /// so that one workspace's cannot skip another's snapshot.
    pub fn cursor_prefix(&self, scope: &str) -> String {
        let mut hasher = DefaultHasher::new();
        scope.hash(&mut hasher);
        format!("{}.{:x}.", self.run, hasher.finish())
    }

    /// Subscribes and takes the starting point in one step, so that no change falls between them.
    pub fn subscribe(&mut self, scope: &str, cursor: &str) -> (Start, mpsc::Receiver<Change>) {
        let (sender, changes) = mpsc::channel(LAG);
        self.watchers.entry(scope.to_owned()).or_default().push(sender);
        let snapshot = |workspace: &str| (workspace.to_owned(), self.list(workspace));
        let start = match self.since(scope, cursor) {
            Some(missed) => Start::Missed(missed),
            None if scope.is_empty() => Start::Snapshots(self.workspaces().map(|id| snapshot(id)).collect()),
            None => Start::Snapshots(vec![snapshot(scope)]),
        };
        (start, changes)
    }

    /// Forgets the scope's watchers that have closed their channel.
    pub fn unsubscribe(&mut self, scope: &str) {
        let Some(watchers) = self.watchers.get_mut(scope) else { return };
        watchers.retain(|watcher| !watcher.is_closed());
        if watchers.is_empty() {
            self.watchers.remove(scope);
        }
    }

    fn since(&self, scope: &str, cursor: &str) -> Option<Vec<Change>> {
        let revision_in = |scope| cursor.strip_prefix(&self.cursor_prefix(scope))?.parse::<u64>().ok();
        let missed =
            usize::try_from(self.revision.checked_sub(revision_in(scope).or_else(|| revision_in(""))?)?).ok()?;
        let changes = self.log.range(self.log.len().checked_sub(missed)?..);
        Some(changes.filter(|change| scope.is_empty() || change.binding.workspace_id == scope).cloned().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binding(host: &str, terminal: &str) -> Binding {
        Binding { host: host.into(), workspace_id: "w".into(), terminal_id: terminal.into(), ..Default::default() }
    }

    fn heard(changes: &mut mpsc::Receiver<Change>) -> Vec<String> {
        let word = |change: Change| {
            let Binding { host, terminal_id, unreachable, .. } = &*change.binding;
            format!(
                "{}{host}/{terminal_id}{}",
                if change.removed.is_some() { "-" } else { "+" },
                if *unreachable { "?" } else { "" }
            )
        };
        std::iter::from_fn(|| changes.try_recv().ok()).map(word).collect()
    }

    #[test]
    fn a_host_that_returns_replaces_only_its_own_bindings() {
        let mut board = Board::new("run".into());
        for (host, terminal) in [("a", "kept"), ("a", "ended"), ("b", "other")] {
            board.upsert(binding(host, terminal));
        }
        board.mark_unreachable("a");
        let (_, mut changes) = board.subscribe("w", "");
        board.replace("a", vec![binding("a", "kept"), binding("a", "new")]);
        board.replace("b", vec![binding("b", "other")]);
        assert_eq!(heard(&mut changes), ["-a/ended?", "+a/kept", "+a/new"]);
        assert_eq!(Vec::from_iter(board.list("w").iter().map(|it| &*it.terminal_id)), ["kept", "other", "new"]);
    }

    #[test]
    fn of_two_hosts_with_the_same_terminal_the_second_shows_when_the_first_goes() {
        let mut board = Board::new("run".into());
        let (_, mut changes) = board.subscribe("", "");
        board.upsert(binding("a", "pane"));
        board.upsert(binding("b", "pane"));
        assert_eq!(board.list("w").len(), 1);
        board.remove("a", "pane", None, 0);
        board.remove("b", "pane", None, 0);
        assert_eq!(heard(&mut changes), ["+a/pane", "-a/pane", "+b/pane", "-b/pane"]);
        assert_eq!(board.workspaces().len(), 0);
    }

    #[test]
    fn only_a_recent_cursor_of_this_run_and_scope_resumes() {
        let mut board = Board::new("run".into());
        let cursors =
            [board.cursor_prefix("w"), board.cursor_prefix("x"), Board::new("other".into()).cursor_prefix("w")];
        board.upsert(binding("a", "t"));
        let resumes =
            |board: &mut Board, prefix: &str| matches!(board.subscribe("w", &format!("{prefix}0")).0, Start::Missed(_));
        assert_eq!(cursors.each_ref().map(|prefix| resumes(&mut board, prefix)), [true, false, false]);
        (0..LOG).for_each(|number| board.upsert(binding("a", &number.to_string())));
        assert!(!resumes(&mut board, &cursors[0]));
    }

    #[test]
    fn a_watcher_that_falls_behind_is_cut_off_and_not_skipped() {
        let mut board = Board::new("run".into());
        let (_, mut changes) = board.subscribe("w", "");
        (0..=LAG).for_each(|number| board.upsert(binding("a", &number.to_string())));
        assert_eq!(heard(&mut changes).len(), LAG);
        assert!(changes.is_closed());
    }
}
