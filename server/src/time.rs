//! Waiting for things.

use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::terminal::{Activity, Terminal};

/// The least time between two looks at one screen, so that a flood costs a bounded share of a core.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

/// `None` if the time ran out. With no timeout it never does.
pub async fn within<T>(timeout: Option<Duration>, future: impl Future<Output = T>) -> Option<T> {
    match timeout {
        Some(timeout) => tokio::time::timeout(timeout, future).await.ok(),
        None => Some(future.await),
    }
}

pub fn earliest(times: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    times.into_iter().flatten().min()
}

/// Wakes its owner when a terminal or its binding changes.
pub struct Pulse {
    activity: watch::Receiver<Activity>,
    woke: (Instant, u64),
}

impl Pulse {
    pub fn of(terminal: &Terminal) -> Self {
        Self { activity: terminal.activity(), woke: (Instant::now(), 0) }
    }

    /// Returns after a change since the last call, or at `deadline`.
    pub async fn next(&mut self, deadline: Option<Instant>) {
        within(deadline.map(|at| at.saturating_duration_since(Instant::now())), self.activity.changed()).await;
        let (woke_at, reads) = self.woke;
        let printed = self.activity.borrow().reads > reads;
        if printed && woke_at.elapsed() < LOOK_INTERVAL {
            tokio::time::sleep_until((woke_at + LOOK_INTERVAL).into()).await;
        }
        self.woke = (Instant::now(), self.activity.borrow_and_update().reads);
    }
}

/// Tells when a condition has held for long enough.
#[derive(Debug, Default, Clone, Copy)]
pub struct Hold {
    due: Option<Instant>,
}

impl Hold {
    pub fn is_met(&mut self, holds: bool, span: Duration, now: Instant) -> bool {
        self.due = if holds { self.due.or_else(|| now.checked_add(span)) } else { None };
        self.due.is_some_and(|due| due <= now)
    }

    /// When to look again, if the condition holds and the span is not over.
    pub fn pending(&self, now: Instant) -> Option<Instant> {
        self.due.filter(|due| *due > now)
    }
}
