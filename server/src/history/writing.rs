//! Takes up what an earlier host left open, copies records to the database, and keeps that within its bounds.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use agenthost_core::TurnId;
use agenthost_sys::slow;

use super::database::{Database, Fault};
use super::record::Record;
use super::rows::{self, Change, nanos};
use super::{History, HistoryConfig, SaveQuestions, Slot};
use crate::health::{self, Trouble};
use crate::time::within;

const START_PATIENCE: Duration = Duration::from_secs(2);
const CLOSE_PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(1);
/// Turns that expire within this span go together.
const LEAST_WAIT: Duration = Duration::from_secs(1);
const WRITTEN_AT_ONCE: usize = 500;

/// How a round of writing went.
struct Round {
    /// When the next is due, if nothing changes.
    next: Option<Duration>,
    fault: Option<String>,
    set_aside: Option<PathBuf>,
}

impl History {
    pub(super) async fn with_database<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database) -> T + Send + 'static,
    ) -> T {
        let mut database = self.database.clone().lock_owned().await;
        let history_is_stuck = health::report_if_stuck("The history's file does not answer. Check its file system.");
        slow::blocking(move || {
            let _held = history_is_stuck;
            work(&mut database)
        })
        .await
    }

    /// Call it once the last host's hooks have been heard. `end` ends a turn that is open only in the database.
    pub async fn run(self: Arc<Self>, end: impl Fn(TurnId), save_questions: SaveQuestions) {
        if self.config.enabled {
            let announced = Vec::from_iter(self.memory.lock().slots.keys().map(TurnId::to_string));
            let load = self.with_database(move |database| database.read(|sql, file| load_open(sql, file, &announced)));
            for stored in within(Some(START_PATIENCE), load).await.and_then(Result::ok).unwrap_or_default() {
                let Ok(id) = TurnId::new(&stored.turn.turn_id) else { continue };
                if self.slot(&id).is_none() {
                    end(id.clone());
                }
                self.slot(&id).inspect(|slot| slot.change(|record| record.restore(stored)));
            }
        }
        self.ready.set(save_questions).ok();
        if self.config.enabled {
            self.keep_writing().await;
        }
    }

    async fn keep_writing(&self) {
        let mut troubles = Vec::<Trouble>::new();
        loop {
            let slots = Vec::from_iter(self.memory.lock().unsaved.values().take(WRITTEN_AT_ONCE).cloned());
            let (config, batch) = (self.config, slots.clone());
            let Round { next, fault, set_aside } = self.with_database(move |it| write_round(it, &batch, config)).await;
            self.is_failing.store(fault.is_some(), Ordering::Relaxed);
            let has_more = self.release(&slots);
            self.written.notify_waiters();
            let damage = set_aside.map(|aside| {
                format!(
                    "The history was damaged, and a new one has been begun. Delete {} to clear this.",
                    aside.display()
                )
            });
            // The old ones go last, so that the host does not look well in between.
            drop(std::mem::replace(&mut troubles, fault.iter().chain(&damage).map(health::report).collect()));
            if fault.is_some() {
                tokio::time::sleep(RETRY).await;
            } else if !has_more {
                within(next.into_iter().chain(damage.map(|_| RETRY)).min(), self.has_unsaved.notified()).await;
            }
        }
    }

    /// Lets go of those that are saved as they stand. Returns whether any is left to write.
    fn release(&self, slots: &[Arc<Slot>]) -> bool {
        let mut memory = self.memory.lock();
        for slot in slots.iter().filter(|slot| slot.record.borrow().is_saved()) {
            memory.unsaved.remove(&slot.id);
            memory.forget(&slot.id);
        }
        !memory.unsaved.is_empty()
    }

    /// Returns when all that is known has been written. With `ends_all`, that is after every open turn has ended.
    pub async fn flush(&self, ends_all: bool) {
        let is_done = || {
            let memory = self.memory.lock();
            memory.unsaved.is_empty() && !(ends_all && memory.slots.len() > memory.ended.len())
        };
        let done = async {
            loop {
                let written = self.written.notified();
                if !self.config.enabled || self.is_failing.load(Ordering::Relaxed) || is_done() {
                    break;
                }
                written.await;
            }
        };
        within(Some(CLOSE_PATIENCE), done).await;
    }

    /// The last thing that a host does. A later write would open the file again.
    pub async fn close(&self, ends_all: bool) {
        self.flush(ends_all).await;
        within(Some(CLOSE_PATIENCE), self.with_database(Database::close)).await;
    }
}

/// Also those that it has as ended, and that this host has as open: the history can be a step ahead of the checkpoint.
fn load_open(connection: &rusqlite::Connection, file: u64, announced: &[String]) -> Result<Vec<Record>, Fault> {
    let ids = std::collections::BTreeSet::from_iter(rows::open_ids(connection)?.into_iter().chain(announced.to_vec()));
    ids.iter().filter_map(|id| rows::load(connection, file, id, true).transpose()).collect()
}

fn write_round(database: &mut Database, slots: &[Arc<Slot>], config: HistoryConfig) -> Round {
    let write = |connection: &mut rusqlite::Connection, file| {
        let (transaction, mut saved) = (connection.transaction()?, Vec::new());
        for slot in slots {
            let change = Change::of(&slot.record.borrow(), file);
            change.write(&transaction)?;
            saved.push(change.saved);
        }
        transaction.commit()?;
        slots.iter().zip(saved).for_each(|(slot, saved)| slot.change(|record| record.saved = saved));
        Ok(())
    };
    let written = if slots.is_empty() { Ok(()) } else { database.write(write) };
    let next = database.read(|connection, _| trim(connection, config));
    let path = database.path().display();
    let fault = written.as_ref().err().or(next.as_ref().err()).map(|fault| match fault {
        Fault::Newer(_) => format!("The history {path} is not in use: {fault}. Run that version, or move the file."),
        _ => format!("The history {path} cannot be written: {fault}. Free some disk space, or move the file."),
    });
    database.set_aside.take_if(|aside| !aside.exists());
    Round { next: next.unwrap_or_default(), fault, set_aside: database.set_aside.clone() }
}

/// Deletes some of what is past a bound, and returns when to call again.
fn trim(connection: &rusqlite::Connection, config: HistoryConfig) -> Result<Option<Duration>, Fault> {
    let Some(oldest) = rows::oldest_ended(connection)? else { return Ok(None) };
    let max_age = i64::try_from(config.max_age.as_nanos()).unwrap_or(i64::MAX);
    let expired = nanos(Some(SystemTime::now().into())).saturating_sub(max_age);
    if oldest < expired {
        rows::delete(connection, None, expired, None)?;
    } else if rows::bytes(connection)? > config.max_bytes {
        // One at a time, since a few turns may be all that there is.
        for _ in 0..WRITTEN_AT_ONCE {
            if rows::bytes(connection)? <= config.max_bytes || rows::delete(connection, None, i64::MAX, Some(1))? == 0 {
                break;
            }
        }
    } else {
        return Ok(Some(Duration::from_nanos(oldest.abs_diff(expired)).max(LEAST_WAIT)));
    }
    Ok(Some(Duration::ZERO))
}
