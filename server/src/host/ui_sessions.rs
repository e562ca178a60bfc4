//! Opening, watching and closing UI sessions.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use agenthost_core::{BackgroundId, Event, EventKind, Result, SessionKey, State, UiSessionId};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{HEARTBEAT, Handles, Host};
use crate::children::all_gone;
use crate::drivers::StateAccess;
use crate::quota::Share;
use crate::secrets::random;
use crate::time::within;

const BATCH: usize = 64;

pub struct SessionMessage {
    pub cursor: String,
    pub process: Option<BackgroundId>,
    pub news: News,
}

/// Output comes with its bytes, and never as an `Event`.
pub enum News {
    Output { offset: u64, data: Vec<u8> },
    Event(EventKind),
    Heartbeat,
}

/// The streams of one UI session.
#[derive(Default)]
pub struct Streams {
    count: usize,
    /// Wakes them, and ends them by being dropped.
    news: watch::Sender<()>,
    /// Runs while there are none.
    linger_timer: Option<AbortOnDropHandle<()>>,
}

/// One WatchUiSession stream.
pub struct SessionWatcher {
    host: Arc<Host>,
    id: UiSessionId,
    news: watch::Receiver<()>,
    cursor: u64,
    /// Something that this stream should have had is gone, and it is not known whose.
    owes_gap: bool,
    told_forgotten: u64,
    batch: VecDeque<(u64, Event)>,
    last_gap: Option<BackgroundId>,
    _share: Share,
}

impl Host {
    pub async fn open_ui_session(
        &self,
        chosen: Option<UiSessionId>,
        key: Option<SessionKey>,
        linger: Option<Duration>,
    ) -> Result<UiSessionId> {
        let id = chosen.unwrap_or_else(|| UiSessionId::from_random(random()));
        self.change(|state| state.open_ui_session(id.clone(), key, linger))?;
        self.saved().await;
        Ok(id)
    }

    pub async fn close_ui_session(&self, id: &UiSessionId) -> Result<()> {
        let closing = self.update(|state, handles| {
            state.close_ui_session(id);
            handles.closing(state, |spec| spec.owner.as_ref() == Some(id))
        });
        self.saved().await;
        all_gone(closing).await
    }

    /// Wakes or ends a session's streams, and starts its clock if it has none.
    pub(super) fn follow_ui_session(&self, id: &UiSessionId, state: &State, handles: &mut Handles) {
        let Ok(session) = state.ui_session(id) else { return drop(handles.ui_sessions.remove(id)) };
        let streams = handles.ui_sessions.entry(id.clone()).or_default();
        streams.news.send_replace(());
        if let Some(linger) = session.linger.filter(|_| streams.count == 0 && streams.linger_timer.is_none()) {
            let (host, id) = (self.shared(), id.clone());
            streams.linger_timer = Some(AbortOnDropHandle::new(self.spawn(async move {
                tokio::time::sleep(linger).await;
                host.update(|state, handles| {
                    if handles.ui_sessions.get(&id).is_some_and(|streams| streams.count == 0) {
                        state.close_ui_session(&id);
                    }
                });
            })));
        }
    }

    pub fn watch_ui_session(&self, id: UiSessionId, cursor: &str) -> Result<SessionWatcher> {
        let _share = self.watchers.take()?;
        let (positions, news) = self.update(|state, handles| {
            let (session, streams) = (state.ui_session(&id)?, handles.ui_sessions.entry(id.clone()).or_default());
            streams.count += 1;
            streams.linger_timer = None;
            Result::Ok((session.inbox.marks, streams.news.subscribe()))
        })?;
        let given =
            cursor.strip_prefix(&format!("{id}.")).and_then(|at| at.parse().ok()).filter(|at| *at <= positions.last);
        let (owes_gap, cursor) = (given.is_none() && !cursor.is_empty(), given.unwrap_or(positions.delivered));
        let (host, batch) = (self.shared(), VecDeque::new());
        Ok(SessionWatcher { host, id, news, cursor, owes_gap, told_forgotten: 0, batch, last_gap: None, _share })
    }
}

impl SessionWatcher {
    pub fn cursor(&self) -> String {
        format!("{}.{}", self.id, self.cursor)
    }

    /// `None` once the UI session has closed.
    pub async fn next(&mut self) -> Option<SessionMessage> {
        loop {
            if std::mem::take(&mut self.owes_gap) {
                return Some(self.message(None, News::Event(EventKind::Gap)));
            }
            if let Some((at, event)) = self.batch.pop_front() {
                let Some(message) = self.deliver(at, event).await else { continue };
                return Some(message);
            }
            self.news.mark_unchanged();
            if self.refill()? {
                // A cursor must never be ahead of what the next host would know.
                self.host.saved().await;
                continue;
            }
            match within(Some(HEARTBEAT), self.news.changed()).await {
                Some(changed) => changed.ok()?,
                None => return Some(self.message(None, News::Heartbeat)),
            }
        }
    }

    /// Returns whether there is anything to send.
    fn refill(&mut self) -> Option<bool> {
        self.host.read(|state| {
            let inbox = &state.ui_session(&self.id).ok()?.inbox;
            self.owes_gap = inbox.has_forgotten_after(self.cursor.max(self.told_forgotten));
            self.told_forgotten = inbox.marks.forgotten;
            self.batch = inbox.after(self.cursor, BATCH).into();
            Some(self.owes_gap || !self.batch.is_empty())
        })
    }

    /// `None` for a gap that only repeats the one before.
    async fn deliver(&mut self, at: u64, Event { process, kind }: Event) -> Option<SessionMessage> {
        let news = match kind {
            EventKind::Output { start, end } => self.read_output(&process, start, (end - start) as usize).await,
            other => Some(News::Event(other)),
        };
        let news = news.unwrap_or(News::Event(EventKind::Gap));
        // Only after the last await, so that a stream which ends meanwhile leaves the event to the next one.
        self.cursor = at;
        self.host.change(|state| state.mark_delivered(&self.id, at))?;
        let gap = matches!(news, News::Event(EventKind::Gap)).then(|| process.clone());
        let repeats = gap.is_some() && gap == self.last_gap;
        self.last_gap = gap;
        (!repeats).then(|| self.message(Some(process), news))
    }

    /// `None` if any of it is no longer kept.
    async fn read_output(&self, id: &BackgroundId, start: u64, len: usize) -> Option<News> {
        let process = self.host.look(|_, handles| handles.processes.get(id).cloned())?;
        let (offset, data) = process.output.read(start, len).await;
        (offset == start && data.len() == len).then_some(News::Output { offset, data })
    }

    fn message(&self, process: Option<BackgroundId>, news: News) -> SessionMessage {
        SessionMessage { cursor: self.cursor(), process, news }
    }
}

impl Drop for SessionWatcher {
    fn drop(&mut self) {
        self.host.update(|state, handles| {
            handles.ui_sessions.entry(self.id.clone()).and_modify(|streams| streams.count -= 1);
            self.host.follow_ui_session(&self.id, state, handles);
        });
    }
}
