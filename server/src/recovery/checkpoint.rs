//! Writes the checkpoint on a thread of its own, so that no read and no lock waits for the disk.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use super::{
    Store,
    records::{Batch, HostRecord},
    store::Row,
};
use crate::{host::Host, ids::TerminalId, liveness, metrics::METRICS};

/// How long a change that nobody waits for may stay unwritten, so that many share one write.
const LAZY_DELAY: Duration = Duration::from_millis(700);
/// After a crash a terminal gets this much of its scrollback back. A restart keeps all of it.
const SCROLLBACK_LINES: usize = 100;

/// What the checkpoint has not heard of, beside what each part of the state tracks itself.
#[derive(Default)]
pub struct Unsaved {
    pub terminals: HashSet<TerminalId>,
    pub screens: HashSet<TerminalId>,
    /// Screens that go with the next write, because typing a prompt depends on what changed.
    pub modes: HashSet<TerminalId>,
    /// The writer has been told.
    pub announced: bool,
    /// How many writes have begun.
    generation: u64,
}

#[derive(Default)]
struct Wishes {
    due: Option<Instant>,
    urgent: bool,
}

struct Writer {
    store: Store,
    /// The rows of writes that failed, by kind and key.
    backlog: HashMap<(&'static str, String), Option<String>>,
    /// The next host would be told that the checkpoint is out of date.
    is_marked_behind: bool,
    is_closed: bool,
}

pub struct Checkpoint {
    writer: Mutex<Writer>,
    wishes: Mutex<Wishes>,
    wished: Condvar,
    /// How many writes have ended, well or not.
    written: watch::Sender<u64>,
    /// Why writes fail, while they do.
    pub fault: watch::Sender<Option<String>>,
}

impl Checkpoint {
    pub fn new(store: Store) -> Self {
        Self {
            writer: Mutex::new(Writer { store, backlog: HashMap::new(), is_marked_behind: false, is_closed: false }),
            wishes: Mutex::default(),
            wished: Condvar::new(),
            written: watch::Sender::new(0),
            fault: watch::Sender::new(None),
        }
    }

    pub fn write_soon(&self) {
        let mut wishes = self.wishes.lock();
        if wishes.due.is_none() {
            wishes.due = Some(Instant::now() + LAZY_DELAY);
            self.wished.notify_one();
        }
    }

    pub fn write_now(&self) {
        self.wishes.lock().urgent = true;
        self.wished.notify_one();
    }

    /// Returns whether the lazy changes are due too.
    fn await_wish(&self) -> bool {
        let mut wishes = self.wishes.lock();
        loop {
            let is_due = wishes.due.take_if(|due| *due <= Instant::now()).is_some();
            if std::mem::take(&mut wishes.urgent) || is_due {
                return is_due;
            }
            match wishes.due {
                Some(due) => _ = self.wished.wait_until(&mut wishes, due),
                None => self.wished.wait(&mut wishes),
            }
        }
    }

    fn commit(&self, writer: &mut Writer, batch: Batch) {
        writer.backlog.extend(batch.into_rows().into_iter().map(|row| ((row.kind, row.key), row.value)));
        let rows: Vec<Row> = writer.backlog.drain().map(|((kind, key), value)| Row { kind, key, value }).collect();
        let fault = if rows.is_empty() { None } else { writer.store.write(&rows).err() };
        if !rows.is_empty() {
            METRICS.checkpoint_write(fault.is_none());
        }
        let was_failing = self.fault.borrow().is_some();
        match &fault {
            Some(fault) => {
                writer.backlog.extend(rows.into_iter().map(|row| ((row.kind, row.key), row.value)));
                writer.mark_behind(true);
                self.write_soon();
                if !was_failing {
                    tracing::error!("The checkpoint cannot be written: {fault}. Agents go on; free some disk space.");
                }
            }
            None if was_failing => tracing::info!("The checkpoint is being written again."),
            None => writer.mark_behind(false),
        }
        writer.backlog.shrink_to(64);
        if fault.is_some() != was_failing {
            self.fault.send_replace(fault);
        }
        // Nobody has waited for what changed during this write, so only the next one catches up.
        if was_failing && writer.backlog.is_empty() {
            self.write_now();
        }
    }

    /// Comes before any output is read, so that a crash during adoption is never taken for a hand-over.
    pub(super) fn begin_adoption(&self, earlier: Option<&HostRecord>, is_behind: bool) {
        let mut writer = self.writer.lock();
        writer.is_marked_behind = is_behind;
        if let Some(earlier) = earlier.filter(|earlier| earlier.handed_over) {
            let host = vec![((), Some(HostRecord { boot: earlier.boot.clone(), handed_over: false }))];
            if writer.store.write(&Batch { host, ..Batch::default() }.into_rows()).is_err() {
                writer.mark_behind(true);
            }
        }
    }

    pub fn is_failing(&self) -> bool {
        self.fault.borrow().is_some()
    }
}

impl Writer {
    fn mark_behind(&mut self, is_behind: bool) {
        if std::mem::replace(&mut self.is_marked_behind, is_behind) != is_behind {
            self.store.mark_behind(is_behind);
        }
    }
}

impl Host {
    /// Returns when every change made so far would survive a crash, or when writing it has failed.
    pub async fn saved(&self) {
        let (generation, needs_write) = {
            let state = self.lock();
            (state.unsaved.generation, state.has_unsaved_records())
        };
        // A disk that is full is tried again at the lazy pace only.
        if self.checkpoint.is_failing() {
            return;
        }
        if needs_write {
            self.checkpoint.write_now();
        }
        let wanted = generation + u64::from(needs_write);
        self.checkpoint.written.subscribe().wait_for(|written| *written >= wanted).await.ok();
    }

    /// Writes what adoption changed, with `stale` records deleted, and then keeps the checkpoint up to date.
    pub(super) fn start_checkpoint(self: &Arc<Self>, mut stale: Batch) -> std::io::Result<()> {
        stale.host.push(((), Some(HostRecord { boot: liveness::boot_id(), handed_over: false })));
        {
            let mut writer = self.checkpoint.writer.lock();
            writer.backlog.extend(stale.into_rows().into_iter().map(|row| ((row.kind, row.key), row.value)));
            self.write_changes(&mut writer, false, SCROLLBACK_LINES);
        }
        let host = self.clone();
        let write = move || {
            loop {
                let with_screens = host.checkpoint.await_wish();
                let mut writer = host.checkpoint.writer.lock();
                if writer.is_closed {
                    return;
                }
                host.write_changes(&mut writer, with_screens, SCROLLBACK_LINES);
            }
        };
        std::thread::Builder::new().name("checkpoint".into()).spawn(write).map(drop)
    }

    fn write_changes(&self, writer: &mut Writer, with_screens: bool, scrollback_lines: usize) {
        let ((mut batch, screens), generation) = {
            let mut state = self.lock();
            state.unsaved.generation += 1;
            state.unsaved.announced = false;
            (state.take_changes(with_screens), state.unsaved.generation)
        };
        batch.screen.extend(screens.into_iter().map(|(id, terminal)| (id, Some(terminal.save(scrollback_lines)))));
        self.checkpoint.commit(writer, batch);
        self.checkpoint.written.send_replace(generation);
    }

    /// The last write. Nothing else may be running, for only then has no output been read and not saved.
    pub fn close_checkpoint(&self) {
        let mut writer = self.checkpoint.writer.lock();
        {
            let state = &mut *self.lock();
            let open = state
                .terminals
                .iter()
                .filter_map(|(id, entry)| Some((id.clone(), entry.hosted()?.terminal()?.clone())));
            for (id, terminal) in open.collect::<Vec<_>>() {
                state.take_markers(&id, terminal.latest_activity().marks.commands_ended);
                state.unsaved.screens.insert(id);
            }
        }
        self.write_changes(&mut writer, true, usize::MAX);
        let host = vec![((), Some(HostRecord { boot: liveness::boot_id(), handed_over: true }))];
        self.checkpoint.commit(&mut writer, Batch { host, ..Batch::default() });
        writer.store.close();
        writer.is_closed = true;
    }
}
