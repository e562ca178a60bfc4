//! What the checkpoint holds, and how it is taken from the host's state.
//!
//! These types, and those inside them, are a stored format: a new field needs a default, and none may be
//! renamed. `tests/host/recovery/checkpoint-1.sql` holds every later version to that.

use std::{collections::HashMap, sync::Arc, time::SystemTime};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::store::Row;
use crate::{
    bindings::{Ending, ProcessId, Resumable, SavedAgent},
    host::{Charter, Kind, State},
    ids::{BackgroundId, SessionId, TerminalId, TurnId, UiSessionId, WorkspaceId},
    routing::{Event, ProcessRecord, SessionRecord},
    terminal::{SavedScreen, Terminal},
    turns::{SavedLane, TurnRecord},
};

#[derive(Serialize, Deserialize)]
pub struct HostRecord {
    /// Pids and start times mean nothing in another boot.
    pub boot: String,
    /// The host read no output after writing this, so it missed no marker.
    pub handed_over: bool,
}

#[derive(Serialize, Deserialize)]
pub struct TerminalRecord {
    pub workspace: WorkspaceId,
    pub order: u64,
    pub created_at: SystemTime,
    pub root: Option<ProcessId>,
    /// `None` for an external terminal.
    pub charter: Option<Arc<Charter>>,
    pub stage: Stage,
    pub agent: SavedAgent,
    pub lane: SavedLane,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Launching,
    Open,
    /// External, and open only as long as it has a binding.
    Transient,
    /// Its processes are still to be ended.
    Closing,
}

macro_rules! records {
    ($($kind:ident: $key:ty => $value:ty,)*) => {
        /// A whole checkpoint.
        #[derive(Default)]
        pub struct Records {
            $(pub $kind: HashMap<$key, $value>,)*
        }

        /// Changes to one. A missing value deletes the record.
        #[derive(Default)]
        pub struct Batch {
            $(pub $kind: Vec<($key, Option<$value>)>,)*
        }

        impl Records {
            pub fn add(&mut self, kind: &str, key: &str, value: &str) -> serde_json::Result<()> {
                match kind {
                    $(stringify!($kind) => add(&mut self.$kind, key, value),)*
                    _ => Ok(()),
                }
            }
        }

        impl Batch {
            pub fn into_rows(self) -> Vec<Row> {
                let mut rows = Vec::new();
                $(rows.extend(self.$kind.iter().filter_map(|(key, value)| row(stringify!($kind), key, value)));)*
                rows
            }
        }
    };
}

records! {
    host: () => HostRecord,
    terminal: TerminalId => TerminalRecord,
    screen: TerminalId => SavedScreen,
    ending: (TerminalId, SessionId) => Ending,
    resumable: WorkspaceId => Vec<Resumable>,
    turn: TurnId => TurnRecord,
    ui_session: UiSessionId => SessionRecord,
    ui_event: (UiSessionId, u64) => Event,
    process: BackgroundId => ProcessRecord,
}

fn add<K: DeserializeOwned + Eq + std::hash::Hash, V: DeserializeOwned>(
    map: &mut HashMap<K, V>,
    key: &str,
    value: &str,
) -> serde_json::Result<()> {
    map.insert(serde_json::from_str(key)?, serde_json::from_str(value)?);
    Ok(())
}

fn row(kind: &'static str, key: &impl Serialize, value: &Option<impl Serialize>) -> Option<Row> {
    let value = value.as_ref().map(serde_json::to_string).transpose().ok()?;
    Some(Row { kind, key: serde_json::to_string(key).ok()?, value })
}

impl State {
    pub(crate) fn has_unsaved_records(&self) -> bool {
        !(self.unsaved.terminals.is_empty()
            && self.unsaved.modes.is_empty()
            && self.turns.changed.is_empty()
            && self.router.changed.is_empty()
            && self.processes.changed.is_empty())
    }

    /// Takes all that has changed, in one step, so that the checkpoint is always of one moment.
    /// The returned terminals' screens are left to the caller, who reads them outside the lock.
    pub(super) fn take_changes(&mut self, with_screens: bool) -> (Batch, Vec<(TerminalId, Arc<Terminal>)>) {
        let mut batch = Batch::default();
        for id in std::mem::take(&mut self.unsaved.terminals) {
            let record = self.terminal_record(&id);
            if record.is_none() {
                batch.screen.push((id.clone(), None));
            }
            batch.terminal.push((id, record));
        }
        (batch.ending, batch.resumable) = self.bindings.take_ended_changes();
        for id in std::mem::take(&mut self.turns.changed) {
            let record = self.turns.record(&id, |terminal| self.terminals.get(terminal).map(|entry| &entry.lane));
            batch.turn.push((id, record));
        }
        batch.ui_event.extend(self.router.discarded.drain(..).map(|key| (key, None)));
        for id in std::mem::take(&mut self.router.changed) {
            let session = self.router.session(&id).ok();
            batch.ui_session.push((id.clone(), session.as_ref().map(|session| session.record())));
            if let Some(inbox) = session.map(|session| &mut session.inbox) {
                let changed = std::mem::take(&mut inbox.changed);
                batch.ui_event.extend(changed.into_iter().map(|at| ((id.clone(), at), inbox.get(at).cloned())));
            }
        }
        for id in std::mem::take(&mut self.processes.changed) {
            let record = self.processes.get(&id).ok().map(|entry| entry.record.clone());
            batch.process.push((id, record));
        }
        let mut screens = std::mem::take(&mut self.unsaved.modes);
        if with_screens {
            screens.extend(std::mem::take(&mut self.unsaved.screens));
        }
        let open = |id: TerminalId| Some((id.clone(), self.terminals.get(&id)?.hosted()?.terminal()?.clone()));
        (batch, screens.into_iter().filter_map(open).collect())
    }

    fn terminal_record(&self, id: &TerminalId) -> Option<TerminalRecord> {
        let Some(entry) = self.terminals.get(id) else {
            let hosted = self.closing.get(id)?;
            return Some(TerminalRecord::bare(hosted.charter.clone(), hosted.root.get().copied(), Stage::Closing));
        };
        Some(TerminalRecord {
            workspace: entry.workspace.clone(),
            order: entry.order,
            created_at: entry.created_at,
            root: entry.root(),
            charter: entry.hosted().map(|hosted| hosted.charter.clone()),
            stage: match entry.kind {
                Kind::External { transient: true, .. } => Stage::Transient,
                _ if entry.launching => Stage::Launching,
                _ => Stage::Open,
            },
            agent: self.bindings.save(id),
            lane: entry.lane.save(),
        })
    }
}

impl TerminalRecord {
    /// All that a keeper's label tells.
    pub fn bare(charter: Arc<Charter>, root: Option<ProcessId>, stage: Stage) -> Self {
        Self {
            workspace: charter.workspace.clone(),
            order: u64::MAX,
            created_at: charter.created_at,
            root,
            charter: Some(charter),
            stage,
            agent: SavedAgent::default(),
            lane: SavedLane::default(),
        }
    }
}
