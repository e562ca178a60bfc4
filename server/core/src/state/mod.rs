//! Everything that changes together: terminals, bindings, launches, turns, UI sessions and background processes.
//!
//! The host keeps one [`State`] under its one lock. Each of its tables is [`Tracked`], so whatever changes an entry
//! also marks it unsaved and yields the [`Effect`] that wakes whoever follows it.

mod adoption;
mod delegates;
mod delivery;
mod evidence;
mod happening;
mod hibernation;
mod history;
mod launches;
mod life;
mod prompts;
mod questions;
mod retries;
mod routing;
mod saved;
mod terminals;
#[cfg(test)]
pub(crate) mod tests;
mod timeouts;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::task::Waker;

pub use self::adoption::{Adoption, Surroundings, Survivor};
pub use self::delivery::{LaneView, Order, Reading};
pub use self::evidence::{Heard, Timing};
pub use self::happening::{Happening, Origin, TurnEvent};
pub use self::hibernation::{AFTER_COMMAND, Rest};
use self::history::Told;
pub use self::launches::{Found, Wanted};
pub use self::life::Life;
use self::life::TerminalState;
pub use self::prompts::PromptRequest;
pub use self::questions::OpenQuestion;
pub use self::retries::FailureVerdict;
pub use self::saved::{Records, SavedHost, SavedTerminal};
use crate::bindings::{AgentEffect, Binding, Bindings, Change, FeedSizes, RemovalReason};
use crate::error::{Error, Result};
use crate::ids::{BackgroundId, TerminalId, TurnId, UiSessionId, WorkspaceId};
use crate::limits::{Limits, Store};
use crate::process::ProcessId;
use crate::routing::{Processes, Router};
use crate::spec::TerminalSpec;
use crate::time::Now;
use crate::tracked::Tracked;
use crate::turns::{Ledger, Progress};

pub struct State {
    limits: Limits,
    /// The time of the change that is being made.
    now: Now,
    bindings: Bindings,
    terminals: Tracked<TerminalId, TerminalState>,
    /// An index of the open terminals, by the order of their opening.
    workspaces: BTreeMap<WorkspaceId, BTreeMap<u64, TerminalId>>,
    /// An index of the others.
    closing: HashSet<TerminalId>,
    /// An index of the open terminals that have a parent, by that.
    delegates: HashMap<TerminalId, Vec<TerminalId>>,
    opened: u64,
    /// The size of all terminals' commands.
    command_bytes: usize,
    /// An index of the terminals with open questions, each with the size of those.
    asking: HashMap<TerminalId, usize>,
    question_bytes: usize,
    /// In flight. One that has failed stays until its terminal is gone.
    launches: Vec<Arc<TerminalSpec>>,
    ledger: Ledger,
    /// The terminals in which a turn runs.
    told: HashMap<TerminalId, Told>,
    is_adopting: bool,
    router: Router,
    processes: Processes,
    shutdown: Option<Shutdown>,
    effects: Vec<Effect>,
}

/// What the host must do after a change, in this order.
#[derive(Debug)]
pub enum Effect {
    Agent(TerminalId, AgentEffect),
    /// The agent went while a prompt was on its way in. What is unread of it must not reach the shell.
    TakeBackPrompt(TerminalId),
    /// Tell [`State::process_exited`] when this first process of an external terminal ends.
    WatchRoot(TerminalId, ProcessId),
    /// Answer with [`State::finish_reading`].
    ReadTranscript(Box<Reading>),
    /// The turn failed with these words. Answer with [`State::judge_failure`].
    JudgeFailure(TurnId, String),
    /// For a hosted terminal: end its processes, and then call [`State::forget_terminal`].
    Closed(TerminalId, RemovalReason),
    LaunchEnded(TerminalId, Result<Arc<Binding>>),
    Published(Change),
    WakeWatcher(Waker),
    Happened(Box<Happening>),
    TurnChanged(TurnId, Progress),
    TerminalChanged(TerminalId),
    UiSessionChanged(UiSessionId),
    ProcessChanged(BackgroundId),
    /// A store at its bound has dropped this many entries.
    Cut(Store, usize),
}

/// How the host has been told to go.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Shutdown {
    Stop,
    /// The processes stay with the keeper.
    Leave,
    /// The same, and this program then takes the host's place.
    Restart(std::ffi::OsString),
}

#[derive(Debug, Clone, Copy)]
pub struct Counts {
    pub workspaces: usize,
    pub terminals: usize,
    pub bindings: usize,
    pub launches: usize,
    pub ui_sessions: usize,
    pub processes: usize,
    pub unrouted_events: u64,
}

impl State {
    /// `run` tells this host's cursors and question ids from any other's.
    pub fn new(run: String, limits: Limits, now: Now) -> Self {
        Self {
            limits,
            now,
            bindings: Bindings::new(run, FeedSizes::default(), limits),
            terminals: Tracked::default(),
            workspaces: BTreeMap::new(),
            closing: HashSet::new(),
            delegates: HashMap::new(),
            opened: 0,
            command_bytes: 0,
            asking: HashMap::new(),
            question_bytes: 0,
            launches: Vec::new(),
            ledger: Ledger::new(limits, now.wall),
            told: HashMap::new(),
            is_adopting: false,
            router: Router::new(limits.ui_session_events, limits.ui_event_bytes),
            processes: Processes::new(limits),
            shutdown: None,
            effects: Vec::new(),
        }
    }

    /// Makes one change at the time `now`. Every method that takes `&mut self` is for use inside `act`.
    pub fn change<T>(&mut self, now: Now, act: impl FnOnce(&mut Self) -> T) -> (T, Vec<Effect>) {
        self.now = now;
        self.ledger.now = now.wall;
        let outcome = act(self);
        let mut effects = std::mem::take(&mut self.effects);
        self.ledger.turns.take_touched();
        for (turn, progress) in std::mem::take(&mut self.ledger.news) {
            effects.extend(progress.status.is_final().then(|| self.ending(turn.clone(), now.wall, progress.clone())));
            effects.push(Effect::TurnChanged(turn, progress));
        }
        effects.extend(self.ledger.to_judge.drain(..).map(|(turn, words)| Effect::JudgeFailure(turn, words)));
        effects.extend(self.terminals.take_touched().into_iter().map(Effect::TerminalChanged));
        effects.extend(self.router.sessions.take_touched().into_iter().map(Effect::UiSessionChanged));
        effects.extend(self.processes.records.take_touched().into_iter().map(Effect::ProcessChanged));
        effects.extend(self.take_cuts());
        (outcome, effects)
    }

    fn take_cuts(&mut self) -> impl Iterator<Item = Effect> {
        let counts = [
            (Store::EndedTurns, &mut self.ledger.cut),
            (Store::ResumeRecords, &mut self.bindings.conversations.cut_records),
            (Store::EndedConversations, &mut self.bindings.conversations.cut_endings),
            (Store::UiEvents, &mut self.router.cut),
            (Store::EndedProcesses, &mut self.processes.cut),
        ];
        counts
            .into_iter()
            .filter(|(_, count)| **count > 0)
            .map(|(store, count)| Effect::Cut(store, std::mem::take(count)))
    }

    fn check_room_for_command(&self, bytes: usize) -> Result<()> {
        let max = self.limits.command_bytes;
        if bytes > 0 && self.command_bytes + self.processes.command_bytes + bytes > max {
            let what =
                "The commands of the host's terminals and processes are too long together. Put yours in a script.";
            return Err(Error::limit(what, "command_bytes", max));
        }
        Ok(())
    }

    pub fn bindings(&self) -> &Bindings {
        &self.bindings
    }

    /// For subscribing and reading on. Outside this crate it has no method that changes a binding.
    pub fn watchers(&mut self) -> &mut Bindings {
        &mut self.bindings
    }

    pub fn counts(&self) -> Counts {
        Counts {
            workspaces: self.workspaces.len(),
            terminals: self.terminals.len(),
            bindings: self.bindings.map().count(),
            launches: self.launches.len(),
            ui_sessions: self.router.sessions.len(),
            processes: self.processes.running(),
            unrouted_events: self.router.unrouted,
        }
    }

    pub fn shutdown(&self) -> Option<&Shutdown> {
        self.shutdown.as_ref()
    }

    /// Closes everything. Resume records and turns stay.
    pub fn stop(&mut self) {
        self.shutdown = Some(Shutdown::Stop);
        self.dispose_together(self.terminals.keys().cloned().collect());
        for id in Vec::from_iter(self.router.sessions.keys().cloned()) {
            self.close_ui_session(&id);
        }
    }

    /// From here on nothing new starts, and no further prompt is delivered.
    pub fn hand_over(&mut self, how: Shutdown) -> Result<()> {
        // A service manager that stops the host during a restart wants no new one.
        if !matches!((&self.shutdown, &how), (Some(Shutdown::Restart(_)), Shutdown::Leave)) {
            self.check_not_stopping()?;
        }
        self.shutdown = Some(how);
        Ok(())
    }

    fn check_not_stopping(&self) -> Result<()> {
        if self.shutdown.is_some() { Err(Error::stopping()) } else { Ok(()) }
    }
}
