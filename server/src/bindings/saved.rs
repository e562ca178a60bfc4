//! What the state machine keeps across a restart.

use std::{collections::HashMap, time::SystemTime};

use serde::{Deserialize, Serialize};

use super::{
    Bindings, Effect, Ending, Resumable,
    sessions::SessionChanges,
    transition::{Former, Live},
};
use crate::ids::{SessionId, TerminalId, WorkspaceId};

/// One terminal's share.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedAgent {
    live: Option<Live>,
    former: Option<Former>,
    heard_hook: bool,
    pub has_authority: bool,
}

impl Bindings {
    pub fn save(&self, terminal: &TerminalId) -> SavedAgent {
        self.terminals.get(terminal).map_or_else(SavedAgent::default, |tracked| SavedAgent {
            live: tracked.live.clone(),
            former: tracked.former.clone(),
            heard_hook: tracked.journal.heard_hook,
            has_authority: tracked.facts.authority.is_some(),
        })
    }

    /// For a terminal that has just been opened.
    pub fn restore(&mut self, terminal: &TerminalId, saved: SavedAgent, now: SystemTime) -> Vec<Effect> {
        self.arrivals = self.arrivals.max(saved.live.as_ref().map_or(0, |live| live.binding.event_order));
        let Some(mut transition) = self.transition(terminal, now) else { return Vec::new() };
        let process = saved.live.as_ref().map(|live| live.process);
        let tracked = &mut *transition.tracked;
        (tracked.live, tracked.former, tracked.journal.heard_hook) = (saved.live, saved.former, saved.heard_hook);
        if let Ok(verdict) = transition.publish() {
            transition.record("process", "an earlier host's checkpoint".into(), Ok(verdict));
        }
        process.map(Effect::WatchProcess).into_iter().collect()
    }

    pub fn take_ended_changes(&mut self) -> SessionChanges {
        self.sessions.take_changes()
    }

    pub fn restore_ended(
        &mut self,
        endings: HashMap<(TerminalId, SessionId), Ending>,
        resumable: HashMap<WorkspaceId, Vec<Resumable>>,
    ) {
        self.sessions.restore(endings, resumable);
    }
}
