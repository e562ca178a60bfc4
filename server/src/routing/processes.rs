//! The table of background processes, running and recently ended.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use super::{Address, output::Output};
use crate::{
    bindings::ProcessId,
    error::{Reason, Result},
    ids::{BackgroundId, WorkspaceId},
    recovery::Exit,
    text::quoted,
};

/// What never changes about a background process.
#[derive(Debug, Serialize, Deserialize)]
pub struct ProcessCharter {
    pub id: BackgroundId,
    pub command: String,
    pub workspace: Option<WorkspaceId>,
    pub cwd: String,
    pub address: Address,
    pub notify: bool,
    pub patterns: Vec<String>,
    pub started_at: SystemTime,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProcessRecord {
    pub charter: Arc<ProcessCharter>,
    /// 0 until it is in the table.
    pub order: u64,
    /// `None` until it has been spawned.
    pub root: Option<ProcessId>,
    /// How much of its output has been routed.
    pub routed: u64,
    /// How much of that is whole lines, which its patterns have seen.
    pub matched: u64,
    /// The host has been told to end it.
    pub killed: bool,
    pub end: Option<(Exit, SystemTime)>,
}

impl ProcessRecord {
    pub fn new(charter: Arc<ProcessCharter>) -> Self {
        Self { charter, order: 0, root: None, routed: 0, matched: 0, killed: false, end: None }
    }
}

pub struct ProcessEntry {
    pub record: ProcessRecord,
    pub(super) output: Arc<Output>,
    pub(super) kill: CancellationToken,
    /// Set when its processes are gone, or the first attempt to end them has failed.
    pub(super) gone: Arc<SetOnce<Result<()>>>,
}

#[derive(Default)]
pub struct Processes {
    entries: HashMap<BackgroundId, ProcessEntry>,
    ordered: BTreeMap<u64, BackgroundId>,
    /// In the order in which they ended.
    ended: VecDeque<BackgroundId>,
    /// The processes that the checkpoint has not heard the latest of.
    pub changed: HashSet<BackgroundId>,
}

impl Processes {
    pub fn running(&self) -> usize {
        self.entries.len() - self.ended.len()
    }

    pub fn get(&self, id: &BackgroundId) -> Result<&ProcessEntry> {
        self.entries.get(id).ok_or_else(|| {
            let id = quoted(id.as_str());
            Reason::ProcessNotFound
                .because(format!("No process has the id {id}. ListProcesses shows those that are kept."))
        })
    }

    /// Oldest first.
    pub fn after(&self, order: u64) -> impl Iterator<Item = &ProcessRecord> {
        self.ordered.range(order.saturating_add(1)..).map(|(_, id)| &self.entries[id].record)
    }

    pub(super) fn insert(&mut self, mut record: ProcessRecord, output: Output) -> &ProcessEntry {
        let id = record.charter.id.clone();
        if record.order == 0 {
            record.order = self.ordered.last_key_value().map_or(1, |(order, _)| order + 1);
            self.changed.insert(id.clone());
        }
        let entry =
            ProcessEntry { output: output.into(), kill: CancellationToken::new(), gone: Arc::default(), record };
        if entry.record.killed {
            entry.kill.cancel();
        }
        if entry.record.end.is_some() {
            entry.gone.set(Ok(())).ok();
            self.ended.push_back(id.clone());
        }
        self.ordered.insert(entry.record.order, id.clone());
        self.entries.entry(id).insert_entry(entry).into_mut()
    }

    pub(super) fn change(&mut self, id: &BackgroundId) -> Option<&mut ProcessRecord> {
        self.changed.insert(id.clone());
        Some(&mut self.entries.get_mut(id)?.record)
    }

    /// Returns the processes that are no longer kept because of it.
    pub(super) fn end(&mut self, id: &BackgroundId, exit: Exit, kept: usize) -> Vec<BackgroundId> {
        if let Some(record) = self.change(id) {
            record.end = Some((exit, SystemTime::now()));
            self.ended.push_back(id.clone());
        }
        let dropped: Vec<_> = self.ended.drain(..self.ended.len().saturating_sub(kept.max(1))).collect();
        dropped.iter().for_each(|id| self.remove(id));
        dropped
    }

    pub(super) fn remove(&mut self, id: &BackgroundId) {
        if let Some(entry) = self.entries.remove(id) {
            self.ordered.remove(&entry.record.order);
            self.changed.insert(id.clone());
        }
    }

    /// Starts to end the running processes that `is_chosen` picks. Each returned cell is set when one is gone.
    pub fn kill(&mut self, is_chosen: impl Fn(&ProcessCharter) -> bool) -> Vec<Arc<SetOnce<Result<()>>>> {
        let chosen =
            self.entries.values_mut().filter(|entry| entry.record.end.is_none() && is_chosen(&entry.record.charter));
        let kill = |entry: &mut ProcessEntry| {
            entry.record.killed = true;
            entry.kill.cancel();
            self.changed.insert(entry.record.charter.id.clone());
            entry.gone.clone()
        };
        chosen.map(kill).collect()
    }
}
