//! Waiting for something to happen in a terminal.

use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::{Activity, Terminal};
use crate::time::within;

/// The least time between two looks at one screen in the long run, so that a flood costs a bounded share of a core.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);
/// How far looks may run ahead of that pace. So the few frames around a prompt or a turn's end are seen at once.
const LEAD: Duration = Duration::from_millis(60);

/// Wakes its owner when a terminal or its agent changes.
pub struct Pulse {
    activity: watch::Receiver<Activity>,
    /// When the next look at new output would come at the steady pace.
    due: Instant,
    reads: u64,
}

impl Pulse {
    pub fn of(terminal: &Terminal) -> Self {
        Self { activity: terminal.activity.subscribe(), due: Instant::now(), reads: 0 }
    }

    /// Returns after a change since the last call, or at `deadline`.
    pub async fn next(&mut self, deadline: Option<Instant>) {
        within(deadline.map(|at| at.saturating_duration_since(Instant::now())), self.activity.changed()).await;
        let printed = self.activity.borrow().reads > self.reads;
        if printed {
            let ahead = self.due.saturating_duration_since(Instant::now());
            if ahead > LEAD {
                tokio::time::sleep(ahead - LEAD).await;
            }
            self.due = self.due.max(Instant::now()) + LOOK_INTERVAL;
        }
        self.reads = self.activity.borrow_and_update().reads;
    }
}
