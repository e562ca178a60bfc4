//! Opening, watching and closing UI sessions.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{Event, EventKind};
use crate::{
    bindings::RemovalReason,
    error::{Error, Result},
    host::{HEARTBEAT, Host, Hosted, State, all_closed},
    ids::{BackgroundId, SessionKey, UiSessionId},
    time::within,
};

const BATCH: usize = 64;

pub struct Delivery {
    pub cursor: String,
    pub process: Option<BackgroundId>,
    pub news: News,
}

pub enum News {
    Output {
        offset: u64,
        data: Vec<u8>,
    },
    /// Anything but output.
    Event(EventKind),
    Heartbeat,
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
}

impl Host {
    pub async fn open_ui_session(
        self: &Arc<Self>,
        key: Option<SessionKey>,
        linger: Option<Duration>,
    ) -> Result<UiSessionId> {
        let id = UiSessionId::generate();
        {
            let mut state = self.lock();
            state.check_not_stopping()?;
            if state.router.count() >= self.limits.ui_sessions {
                return Err(Error::limit("Too many UI sessions are open.", "ui_sessions", self.limits.ui_sessions));
            }
            state.router.open(id.clone(), key, linger);
            self.start_lingering(&mut state, &id);
        }
        self.saved().await;
        Ok(id)
    }

    pub async fn close_ui_session(&self, id: &UiSessionId) -> Result<()> {
        let closing = {
            let mut state = self.lock();
            let is_owned = |hosted: &Hosted| hosted.owner.as_ref() == Some(id);
            // A session that was lost with a damaged checkpoint is still named by the terminals that it owned.
            if state.router.session(id).is_err() {
                let hosted = state.terminals.values().filter_map(|entry| entry.hosted());
                for terminal in hosted.filter(|hosted| is_owned(hosted)).cloned().collect::<Vec<_>>() {
                    state.close(&terminal.id, RemovalReason::TerminalDisposed);
                }
            }
            state.close_ui_session(id);
            state.closing_where(is_owned)
        };
        self.saved().await;
        all_closed(closing, Vec::new()).await
    }

    /// Starts the clock of a session that has no stream.
    pub fn start_lingering(self: &Arc<Self>, state: &mut State, id: &UiSessionId) {
        let Ok(session) = state.router.session(id) else { return };
        session.linger_timer = session.linger.filter(|_| session.streams == 0).map(|linger| {
            let (host, id) = (self.clone(), id.clone());
            AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(linger).await;
                let mut state = host.lock();
                if state.router.session(&id).is_ok_and(|session| session.streams == 0) {
                    state.close_ui_session(&id);
                }
            }))
        });
    }

    pub fn watch_ui_session(self: &Arc<Self>, id: UiSessionId, cursor: &str) -> Result<SessionWatcher> {
        let mut state = self.lock();
        state.check_room_for_watcher()?;
        let session = state.router.session(&id)?;
        session.streams += 1;
        session.linger_timer = None;
        let (news, marks) = (session.news.subscribe(), session.inbox.marks);
        state.other_watchers += 1;
        let given =
            cursor.strip_prefix(&format!("{id}.")).and_then(|at| at.parse().ok()).filter(|at| *at <= marks.last);
        Ok(SessionWatcher {
            host: self.clone(),
            id,
            news,
            cursor: given.unwrap_or(marks.delivered),
            owes_gap: given.is_none() && !cursor.is_empty(),
            told_forgotten: 0,
            batch: VecDeque::new(),
            last_gap: None,
        })
    }
}

impl State {
    /// The session, its launches and its terminals go in one step.
    pub fn close_ui_session(&mut self, id: &UiSessionId) {
        let owned = self.router.close(id).into_iter().flat_map(|session| session.owned).collect();
        self.dispose_together(owned);
    }
}

impl SessionWatcher {
    pub fn cursor(&self) -> String {
        format!("{}.{}", self.id, self.cursor)
    }

    /// `None` once the UI session has closed.
    pub async fn next(&mut self) -> Option<Delivery> {
        loop {
            if std::mem::take(&mut self.owes_gap) {
                return Some(self.delivery(None, News::Event(EventKind::Gap)));
            }
            if let Some((at, event)) = self.batch.pop_front() {
                match self.deliver(at, event) {
                    Some(delivery) => return Some(delivery),
                    None => continue,
                }
            }
            self.news.mark_unchanged();
            if self.refill()? {
                // A cursor must never be ahead of what the next host would know.
                self.host.saved().await;
                continue;
            }
            match within(Some(HEARTBEAT), self.news.changed()).await {
                Some(changed) => changed.ok()?,
                None => return Some(self.delivery(None, News::Heartbeat)),
            }
        }
    }

    fn refill(&mut self) -> Option<bool> {
        let mut state = self.host.lock();
        let inbox = &mut state.router.session(&self.id).ok()?.inbox;
        self.owes_gap = inbox.has_forgotten_after(self.cursor.max(self.told_forgotten));
        self.told_forgotten = inbox.marks.forgotten;
        self.batch = inbox.after(self.cursor, BATCH).into();
        Some(self.owes_gap || !self.batch.is_empty())
    }

    /// `None` for a gap that only repeats the one before.
    fn deliver(&mut self, at: u64, Event { process, kind }: Event) -> Option<Delivery> {
        self.cursor = at;
        let output = {
            let mut state = self.host.lock();
            let marks = &mut state.router.session(&self.id).ok()?.inbox.marks;
            marks.delivered = marks.delivered.max(at);
            state.router.changed.insert(self.id.clone());
            state.processes.get(&process).ok().map(|entry| entry.output.clone())
        };
        let news = match kind {
            EventKind::Output { start, end } => match output.map(|output| output.read(start, (end - start) as usize)) {
                Some((offset, data)) if (offset, data.len() as u64) == (start, end - start) => {
                    News::Output { offset, data }
                }
                _ => News::Event(EventKind::Gap),
            },
            other => News::Event(other),
        };
        let gap = matches!(news, News::Event(EventKind::Gap)).then(|| process.clone());
        let repeats = gap.is_some() && gap == self.last_gap;
        self.last_gap = gap;
        (!repeats).then(|| self.delivery(Some(process), news))
    }

    fn delivery(&self, process: Option<BackgroundId>, news: News) -> Delivery {
        Delivery { cursor: self.cursor(), process, news }
    }
}

impl Drop for SessionWatcher {
    fn drop(&mut self) {
        let mut state = self.host.lock();
        state.other_watchers -= 1;
        if let Ok(session) = state.router.session(&self.id) {
            session.streams -= 1;
            self.host.start_lingering(&mut state, &self.id);
        }
    }
}
