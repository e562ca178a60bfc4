//! What callers ask of the history. Turns in memory come before their rows, which may be behind.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use agenthost_core::{Error, Reason, Result, TurnId, WorkspaceId, quoted};
use agenthost_proto::v1 as pb;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use prost::Message;
use rusqlite::Connection;
use tokio::sync::watch;

use super::database::Fault;
use super::record::{Record, add_usage};
use super::rows::{self, Filter, place};
use super::{History, Slot};
use crate::time::within;

pub(super) const READ_PATIENCE: Duration = Duration::from_secs(10);
/// A turn's outcome is told without its record after this long. A recorder gives up well before.
const REPORT_PATIENCE: Duration = Duration::from_secs(30);
/// The same for a call that can do without the database.
const SIDE_PATIENCE: Duration = Duration::from_secs(1);
/// A slow disk holds up an event or an outcome for this long.
const SAVE_PATIENCE: Duration = Duration::from_secs(1);
const SUM_BYTES: usize = 3 << 20;
const OFF: &str = "The history is switched off. Set `history.enabled = true` in the config file, and restart the host.";

/// A turn as its record stands.
pub struct Listed {
    pub turn: pb::Turn,
    /// Its status is then the state's to tell.
    pub is_open: bool,
    pub retrying: Option<String>,
}

impl From<&Record> for Listed {
    fn from(record: &Record) -> Self {
        Self { turn: record.turn.clone(), is_open: !record.is_over, retrying: record.retrying.clone() }
    }
}

impl History {
    /// With the history off, it is empty.
    pub(super) async fn query<T: Default + Send + 'static>(
        &self,
        patience: Duration,
        work: impl Fn(&mut Connection, u64) -> std::result::Result<T, Fault> + Send + 'static,
    ) -> Result<T> {
        if !self.config.enabled {
            return Ok(T::default());
        }
        let read = self.with_database(|database| (database.read(work), database.set_aside.is_some()));
        let unavailable = |why: &dyn std::fmt::Display| {
            Reason::HistoryUnavailable
                .because(format!("The history cannot be read: {why}. `agenthost status` has more."))
        };
        let (outcome, is_damaged) =
            within(Some(patience), read).await.ok_or_else(|| unavailable(&"it does not answer"))?;
        // The writer is the one who tells the host's health.
        if is_damaged {
            self.has_unsaved.notify_one();
        }
        outcome.map_err(|fault| unavailable(&fault))
    }

    /// A turn's record, which follows the turn if that is open.
    pub(super) async fn find(&self, id: &TurnId, with_entries: bool, patience: Duration) -> Result<Found> {
        self.ready.wait().await;
        if let Some(slot) = self.slot(id) {
            return Ok(Found { record: slot.record.subscribe(), slot: Some(slot) });
        }
        let name = id.to_string();
        let stored = self.query(patience, move |connection, file| rows::load(connection, file, &name, with_entries));
        let stored = stored.await?.filter(|record| record.is_over).ok_or_else(|| not_found(id))?;
        Ok(Found { record: watch::channel(stored).1, slot: None })
    }

    /// Waits until the database has what `is_stored` asks for, so that the next host tells the same.
    pub(super) async fn await_stored(&self, record: &mut watch::Receiver<Record>, is_stored: impl Fn(&Record) -> bool) {
        if self.config.enabled && !self.is_failing.load(Ordering::Relaxed) {
            within(Some(SAVE_PATIENCE), record.wait_for(|record| is_stored(record))).await;
        }
    }

    /// For a turn that the host knows. If that `has_ended`, this waits until its record has too.
    pub async fn report(&self, id: &TurnId, has_ended: bool) -> Option<Listed> {
        let mut record = self.find(id, false, SIDE_PATIENCE).await.ok()?.record;
        if has_ended {
            within(Some(REPORT_PATIENCE), record.wait_for(|record| record.is_over)).await?.ok()?;
            self.await_stored(&mut record, Record::is_saved).await;
        }
        Some(Listed::from(&*record.borrow()))
    }

    /// Returns when the turn has ended or `is_enough` says so, which is asked whenever its record changes.
    pub async fn wait_for(&self, id: &TurnId, mut is_enough: impl FnMut() -> bool) -> Result<()> {
        let mut record = self.find(id, false, READ_PATIENCE).await?.record;
        while !record.borrow_and_update().is_over && !is_enough() && record.changed().await.is_ok() {}
        self.await_stored(&mut record, |record| !record.is_over || record.is_saved()).await;
        Ok(())
    }

    pub async fn turn(&self, id: &TurnId) -> Result<Listed> {
        Ok(Listed::from(&*self.find(id, false, READ_PATIENCE).await?.record.borrow()))
    }

    async fn slots(&self) -> Vec<Arc<Slot>> {
        self.ready.wait().await;
        self.memory.lock().slots.values().cloned().collect()
    }

    /// Latest first, until there are `count` or they are over `bytes`. Also returns whether there are more.
    pub async fn list(&self, filter: Filter, count: usize, bytes: usize) -> Result<(Vec<Listed>, bool)> {
        let is_listed = |record: &Record| (self.config.enabled || !record.is_over) && filter.holds(&record.turn);
        let mut page = BTreeMap::new();
        for slot in self.slots().await {
            let place = Some(slot.record.borrow()).filter(|record| is_listed(record)).map(|record| place(&record.turn));
            page.extend(place.map(|place| (Reverse(place), Err(slot))));
        }
        let (stored, mut has_more) =
            self.query(READ_PATIENCE, move |connection, _| rows::list(connection, &filter, count, bytes)).await?;
        let last = stored.last().filter(|_| has_more).map(place);
        for turn in stored {
            page.entry(Reverse(place(&turn))).or_insert(Ok(turn));
        }
        let (mut turns, mut used) = (Vec::new(), 0);
        for (Reverse(place), found) in page {
            let turn = match found {
                Ok(turn) => Listed { turn, is_open: false, retrying: None },
                Err(slot) => Listed::from(&*slot.record.borrow()),
            };
            used += turn.turn.encoded_len();
            if turns.len() == count || !turns.is_empty() && used > bytes || Some(&place) < last.as_ref() {
                has_more = true;
                break;
            }
            turns.push(turn);
        }
        Ok((turns, has_more))
    }

    pub async fn sum_usage(&self, filter: Filter) -> Result<pb::SumUsageResponse> {
        self.check_on()?;
        self.flush(false).await;
        let zone = agenthost_sys::slow::blocking(TimeZone::system).await;
        let (mut sums, mut before) = (BTreeMap::<_, pb::UsageSum>::new(), (i64::MAX, 0));
        let (mut bytes, mut truncated) = (0, false);
        while !truncated {
            let filter = filter.clone();
            let turns =
                self.query(READ_PATIENCE, move |connection, _| rows::summands(connection, &filter, before)).await?;
            let Some(last) = turns.last() else { break };
            before = (last.created, last.row);
            for turn in turns {
                let day = Timestamp::from_nanosecond(turn.created.into())
                    .unwrap_or_default()
                    .to_zoned_datetime(zone.clone())
                    .date();
                let sum = sums.entry((Reverse(day), turn.agent, turn.workspace)).or_insert_with_key(
                    |(_, agent, workspace)| {
                        bytes += agent.len() + workspace.len() + 100;
                        pb::UsageSum {
                            day: day.to_string(),
                            agent_id: agent.clone(),
                            workspace_id: workspace.clone(),
                            ..Default::default()
                        }
                    },
                );
                sum.turns += 1;
                sum.turns_with_usage += u64::from(turn.usage.is_some());
                sum.usage = sum.usage.into_iter().chain(turn.usage).reduce(add_usage);
                // A day that is only partly summed would be wrong, so it goes whole.
                if bytes > SUM_BYTES {
                    sums.retain(|(known, ..), _| *known != Reverse(day));
                    truncated = true;
                    break;
                }
            }
        }
        Ok(pb::SumUsageResponse { sums: sums.into_values().collect(), truncated })
    }

    /// Returns how many turns there were.
    pub async fn erase(&self, workspace: &WorkspaceId) -> Result<u64> {
        self.flush(false).await;
        for slot in self.slots().await {
            if slot.record.borrow().turn.workspace_id == workspace.as_str() {
                self.memory.lock().forget(&slot.id);
            }
        }
        self.check_on()?;
        let mut erased = 0;
        loop {
            let workspace = workspace.clone();
            let delete = move |connection: &mut Connection, _| {
                let count = rows::delete(connection, Some(workspace.as_str()), i64::MAX, None)?;
                if count == 0 { rows::fold_journal(connection).map(|()| 0) } else { Ok(count) }
            };
            match self.query(READ_PATIENCE, delete).await? {
                0 => return Ok(erased),
                count => erased += count as u64,
            }
        }
    }

    /// One for each conversation. It is empty where the history has none, or cannot be read.
    pub async fn titles(&self, sessions: Vec<String>) -> Vec<String> {
        within(Some(SIDE_PATIENCE), self.flush(false)).await;
        let count = sessions.len();
        let read =
            move |connection: &mut Connection, _| sessions.iter().map(|it| rows::title(connection, it)).collect();
        let mut titles: Vec<String> = self.query(SIDE_PATIENCE, read).await.unwrap_or_default();
        titles.resize(count, String::new());
        titles
    }

    pub async fn workspaces_after(&self, after: Option<&WorkspaceId>, count: usize) -> Result<BTreeSet<WorkspaceId>> {
        self.flush(false).await;
        let after = after.map(ToString::to_string).unwrap_or_default();
        let found = self.query(READ_PATIENCE, move |connection, _| rows::workspaces_after(connection, &after, count));
        Ok(found.await?.iter().filter_map(|id| WorkspaceId::new(id).ok()).collect())
    }

    fn check_on(&self) -> Result<()> {
        if self.config.enabled { Ok(()) } else { Err(Reason::HistoryUnavailable.because(OFF)) }
    }
}

pub(super) struct Found {
    pub record: watch::Receiver<Record>,
    /// While it is in memory.
    pub slot: Option<Arc<Slot>>,
}

fn not_found(id: &TurnId) -> Error {
    Reason::TurnNotFound.because(format!(
        "No turn has the id {}, or it is no longer kept. Use one from Prompt or ListTurns.",
        quoted(id.as_str())
    ))
}
