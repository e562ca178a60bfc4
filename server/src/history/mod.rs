//! The record of every turn. The host tells it what happens, under its lock, and never waits for it.
//!
//! Each open turn has a [`Record`] in memory and a [`Recorder`] that fills it. One task copies records to a database,
//! and an ended turn leaves memory once it is there.

mod database;
mod queries;
mod record;
mod recorder;
mod rows;
mod speech;
mod tail;
#[cfg(test)]
mod tests;
mod watching;
mod writing;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, SystemTime};

use agenthost_core::{Decision, FailureVerdict, Happening, OpenQuestion, TerminalId, TurnEvent, TurnId, clip, visible};
use agenthost_proto::v1 as pb;
use agenthost_sys::vital;
use futures_util::future::BoxFuture;
use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::{Notify, SetOnce, mpsc, oneshot, watch};

use self::database::Database;
pub use self::queries::Listed;
use self::record::Record;
use self::recorder::{Message, Recorder};
pub use self::rows::{Filter, nanos, place};
use crate::catalog::Catalog;
use crate::environment::Environment;
use crate::terminal::Terminal;

/// The ended turns that are held in memory while the database is off or cannot be written.
const HELD_BYTES: usize = 32 << 20;

/// The `[history]` table of the config file.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HistoryConfig {
    pub enabled: bool,
    #[serde(with = "humantime_serde")]
    pub max_age: Duration,
    pub max_bytes: u64,
}

impl Default for HistoryConfig {
    fn default() -> Self {
        Self { enabled: true, max_age: Duration::from_secs(90 * 24 * 3600), max_bytes: 1 << 30 }
    }
}

/// Returns when the checkpoint has the open questions.
pub type SaveQuestions = Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

pub struct History {
    config: HistoryConfig,
    catalog: Arc<Catalog>,
    environment: Environment,
    database: Arc<tokio::sync::Mutex<Database>>,
    memory: Mutex<Memory>,
    has_unsaved: Notify,
    /// Told after each attempt to write.
    written: Notify,
    is_failing: AtomicBool,
    /// Set once the turns that an earlier host left open have been taken up.
    ready: SetOnce<SaveQuestions>,
}

#[derive(Default)]
struct Memory {
    slots: HashMap<TurnId, Arc<Slot>>,
    /// The turn that began last in each terminal, until its record has ended.
    latest: HashMap<TerminalId, Arc<Slot>>,
    unsaved: LinkedHashMap<TurnId, Arc<Slot>>,
    /// The ended turns among `slots`, oldest first, with the size of each.
    ended: LinkedHashMap<TurnId, usize>,
    ended_bytes: usize,
}

struct Slot {
    id: TurnId,
    record: watch::Sender<Record>,
    to_recorder: mpsc::UnboundedSender<Message>,
}

/// An answer that is on its way to an agent. If it is dropped, the history says that the host gave none.
pub struct Answering(Option<(oneshot::Sender<pb::Answered>, pb::Answered)>);

impl Slot {
    fn change(&self, act: impl FnOnce(&mut Record)) {
        self.record.send_modify(act);
    }

    fn send(&self, message: Message) {
        self.to_recorder.send(message).ok();
    }
}

impl History {
    pub fn new(config: HistoryConfig, catalog: Arc<Catalog>, environment: Environment, state_dir: &Path) -> Arc<Self> {
        let database = Arc::new(Database::new(state_dir).into());
        let (memory, has_unsaved, written, is_failing, ready) = Default::default();
        Arc::new(Self { config, catalog, environment, database, memory, has_unsaved, written, is_failing, ready })
    }

    /// `screen` gives the turn's terminal, if the host has that.
    pub fn tell(self: &Arc<Self>, happening: Happening, screen: impl FnOnce(&TerminalId) -> Option<Arc<Terminal>>) {
        let mut memory = self.memory.lock();
        let slot = memory.slots.entry(happening.turn.clone()).or_insert_with(|| self.open(&happening.turn)).clone();
        if memory.ended.contains_key(&slot.id) {
            return;
        }
        slot.change(|record| record.place(&happening));
        if let (TurnEvent::Began { .. }, Some(binding)) = (&happening.what, &happening.binding) {
            let before = memory.latest.insert(binding.terminal.clone(), slot.clone());
            before.filter(|before| before.id != slot.id).inspect(|before| before.send(Message::Followed(happening.at)));
            let reads_screen = !binding.brief().acp && self.catalog.spec(Some(&binding.agent)).history.reads_screen();
            reads_screen
                .then(|| screen(&binding.terminal))
                .flatten()
                .inspect(|it| slot.send(Message::Screen(Arc::clone(it))));
        }
        slot.send(Message::Happened(happening.at, happening.what));
    }

    fn open(self: &Arc<Self>, id: &TurnId) -> Arc<Slot> {
        let (to_recorder, inbox) = mpsc::unbounded_channel();
        let slot = Arc::new(Slot { id: id.clone(), record: watch::Sender::default(), to_recorder });
        vital::spawn(Recorder::new(self.clone(), slot.clone(), inbox).run());
        slot
    }

    /// Call it before the answer is given, since the agent may go on before the host knows that it has it.
    pub fn answering(&self, open: &OpenQuestion, decision: &Decision, rule: Option<&str>) -> Answering {
        let Some(slot) = open.turn.as_ref().and_then(|turn| self.slot(turn)) else { return Answering(None) };
        let (sender, receiver) = oneshot::channel();
        slot.send(Message::Answering(SystemTime::now(), open.clone().into(), receiver));
        let answered = pb::Answered {
            question_id: open.id.clone(),
            text: visible(&clip(&open.question.content.text, 4096)),
            answer: decision.describe(),
            denied: decision.is_denial(),
            rule: rule.unwrap_or_default().into(),
        };
        Answering(Some((sender, answered)))
    }

    /// Tells whether the failure that has just stopped an open turn is a usage limit.
    pub async fn judge_failure(&self, id: &TurnId, words: String) -> FailureVerdict {
        let (sender, verdict) = oneshot::channel();
        self.slot(id).inspect(|slot| slot.send(Message::Judge(SystemTime::now(), words, sender)));
        match verdict.await {
            Ok(failure) if failure.kind() == pb::FailureKind::RateLimit => {
                FailureVerdict::Limit(failure.retry_at.and_then(|at| at.try_into().ok()))
            }
            _ => FailureVerdict::Other,
        }
    }

    fn slot(&self, id: &TurnId) -> Option<Arc<Slot>> {
        self.memory.lock().slots.get(id).cloned()
    }

    fn save_soon(&self, slot: &Arc<Slot>) {
        if self.config.enabled && !slot.record.borrow().is_saved() {
            self.memory.lock().unsaved.replace(slot.id.clone(), slot.clone());
            self.has_unsaved.notify_one();
        }
    }

    /// For a record that has ended.
    fn retire(&self, slot: &Arc<Slot>) {
        let (bytes, terminal) = {
            let record = slot.record.borrow();
            (record.bytes(), TerminalId::new(&record.turn.terminal_id).ok())
        };
        let mut memory = self.memory.lock();
        if let Some(terminal) = terminal.filter(|id| memory.latest.get(id).is_some_and(|it| it.id == slot.id)) {
            memory.latest.remove(&terminal);
        }
        memory.ended.insert(slot.id.clone(), bytes);
        memory.ended_bytes += bytes;
        if self.config.enabled {
            memory.unsaved.replace(slot.id.clone(), slot.clone());
            self.has_unsaved.notify_one();
        }
        while let Some((oldest, _)) =
            memory.ended.front().filter(|(id, _)| memory.ended_bytes > HELD_BYTES && **id != slot.id)
        {
            let oldest = oldest.clone();
            memory.forget(&oldest);
        }
    }
}

impl Memory {
    /// Only a turn that has ended is forgotten.
    fn forget(&mut self, id: &TurnId) {
        if let Some(bytes) = self.ended.remove(id) {
            self.ended_bytes -= bytes;
            self.slots.remove(id);
            self.unsaved.remove(id);
        }
    }
}

impl Answering {
    pub fn given(self) {
        self.0.and_then(|(sender, answered)| sender.send(answered).ok());
    }
}
