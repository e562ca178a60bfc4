//! The call to the host. Events stay here until a host has saved them, so each counts once whatever becomes of it.

use std::{
    cell::RefCell,
    collections::VecDeque,
    convert::Infallible,
    env,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use agenthost_client::{
    Client,
    v1::{BridgeRequest, ReportEventRequest},
};
use agenthost_server::{
    bridge::{EVENT_NAME, Event, Order, Standing},
    spool_event,
};
use agenthost_sys::clock;
use tokio::{
    sync::{Notify, mpsc},
    time::{sleep, timeout},
};
use tokio_stream::wrappers::ReceiverStream;

/// Past this, the oldest notes give way. Steps never do.
const MAX_NOTE_BYTES: usize = 4 << 20;
const MAX_BYTES: usize = 16 << 20;
/// What an entry takes beside its payload.
const ENTRY_BYTES: usize = 256;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// How long the last words wait for a host, before they go to the spool.
const LAST_PATIENCE: Duration = Duration::from_secs(2);

pub struct Link {
    socket: PathBuf,
    /// The fields that all events share.
    common: RefCell<ReportEventRequest>,
    outbox: RefCell<Outbox>,
    has_news: Notify,
    was_saved: Notify,
}

#[derive(Default)]
struct Outbox {
    /// Oldest first.
    entries: VecDeque<Entry>,
    note_bytes: usize,
    latest: u64,
    last_step: u64,
    standing: Standing,
}

struct Entry {
    at: u64,
    wall: SystemTime,
    kind: Kind,
    session: String,
    payload: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It is sent once at most.
    Passing,
    Notes,
    Step,
    TurnEnd,
}

impl Link {
    pub fn new(agent: &str) -> Self {
        let variable = |name| env::var(name).unwrap_or_default();
        let common = ReportEventRequest {
            terminal_id: variable("AGENTHOST_TERMINAL_ID"),
            launch_id: variable("AGENTHOST_LAUNCH_ID"),
            agent_id: agent.into(),
            event: EVENT_NAME.into(),
            pid: std::process::id().cast_signed(),
            ..Default::default()
        };
        let socket = env::var_os("AGENTHOST_SOCKET").unwrap_or_default().into();
        Self {
            socket,
            common: common.into(),
            outbox: RefCell::default(),
            has_news: Notify::new(),
            was_saved: Notify::new(),
        }
    }

    pub fn set_session(&self, session: &str) {
        self.common.borrow_mut().agent_session_id = session.into();
    }

    pub fn last_step(&self) -> u64 {
        self.outbox.borrow().last_step
    }

    /// So much waits for a host that no question may be added.
    pub fn is_full(&self) -> bool {
        let entries = &self.outbox.borrow().entries;
        entries.iter().map(|entry| entry.payload.len() + ENTRY_BYTES).sum::<usize>() > MAX_BYTES
    }

    pub fn set_standing(&self, standing: Standing) {
        if std::mem::replace(&mut self.outbox.borrow_mut().standing, standing) != standing {
            self.tell_status();
        }
    }

    fn tell_status(&self) {
        let Outbox { last_step, standing, .. } = *self.outbox.borrow();
        self.tell(&Event::Status { last_step, standing });
    }

    pub fn tell(&self, event: &Event) {
        let kind = match event {
            Event::Ended(_) => Kind::TurnEnd,
            Event::Notes(_) => Kind::Notes,
            _ if event.is_step() => Kind::Step,
            _ => Kind::Passing,
        };
        let session = self.common.borrow().agent_session_id.clone();
        self.outbox.borrow_mut().push(kind, session, serde_json::to_string(event).unwrap_or_default());
        self.has_news.notify_one();
    }

    fn request(&self, Entry { at, session, payload, .. }: &Entry) -> ReportEventRequest {
        let common = self.common.borrow().clone();
        let (event_id, agent_session_id) = (format!("{}-{at}", common.pid), session.clone());
        ReportEventRequest { event_id, monotonic_nanos: *at, agent_session_id, payload: payload.clone(), ..common }
    }

    /// Calls the host again whenever the call ends.
    pub async fn keep(&self, orders: mpsc::UnboundedSender<Order>) -> Infallible {
        let (client, mut pause) = (Client::unix(&self.socket), FIRST_PAUSE);
        loop {
            self.converse(&client, &orders, &mut pause).await;
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn converse(
        &self,
        client: &Client,
        orders: &mpsc::UnboundedSender<Order>,
        pause: &mut Duration,
    ) -> Option<()> {
        let (to_host, events) = mpsc::channel(1);
        let hello =
            ReportEventRequest { payload: serde_json::to_string(&Event::HELLO).ok()?, ..self.common.borrow().clone() };
        to_host.try_send(BridgeRequest { event: Some(hello) }).ok()?;
        let mut from_host = client.agents().bridge(ReceiverStream::new(events)).await.ok()?.into_inner();
        // Unset until the host has said what it has.
        let mut sent = None;
        loop {
            let has_next = sent.is_some_and(|sent| self.outbox.borrow().entries.back().is_some_and(|it| it.at > sent));
            tokio::select! {
                biased;
                message = from_host.message() => match serde_json::from_str(&message.ok()??.order) {
                    Ok(Order::Saved { until }) => {
                        self.outbox.borrow_mut().forget(until);
                        self.was_saved.notify_one();
                        if sent.is_none() {
                            (sent, *pause) = (Some(0), FIRST_PAUSE);
                            self.outbox.borrow_mut().entries.retain(|entry| entry.kind != Kind::Passing);
                            self.tell_status();
                        }
                    }
                    Ok(order) => orders.send(order).ok()?,
                    // Of a newer host.
                    Err(_) => {}
                },
                room = to_host.reserve(), if has_next => {
                    let entries = &mut self.outbox.borrow_mut().entries;
                    let next = entries.partition_point(|entry| Some(entry.at) <= sent);
                    let Some(entry) = entries.get(next) else { continue };
                    room.ok()?.send(BridgeRequest { event: Some(self.request(entry)) });
                    sent = Some(entry.at);
                    if entry.kind == Kind::Passing {
                        entries.remove(next);
                    }
                }
                () = self.has_news.notified() => {}
            }
        }
    }

    /// Returns when every step is with a host, or in the spool for the next.
    pub async fn finish(&self) {
        let has_steps = || self.outbox.borrow().entries.iter().any(Entry::is_step);
        let saved = async {
            while has_steps() {
                self.was_saved.notified().await;
            }
        };
        if timeout(LAST_PATIENCE, saved).await.is_err() {
            for entry in self.outbox.borrow().entries.iter().filter(|entry| entry.kind != Kind::Passing) {
                spool_event(&self.socket, &self.request(entry), entry.wall).ok();
            }
        }
    }
}

impl Entry {
    fn is_step(&self) -> bool {
        matches!(self.kind, Kind::Step | Kind::TurnEnd)
    }

    fn note_bytes(&self) -> usize {
        if self.kind == Kind::Notes { self.payload.len() + ENTRY_BYTES } else { 0 }
    }
}

impl Outbox {
    fn push(&mut self, kind: Kind, session: String, payload: String) {
        // The time tells one event from another, so no two have the same.
        self.latest = std::iter::repeat_with(clock::monotonic_nanos).find(|now| *now > self.latest).unwrap_or_default();
        let entry = Entry { at: self.latest, wall: SystemTime::now(), kind, session, payload };
        self.note_bytes += entry.note_bytes();
        if entry.is_step() {
            self.last_step = entry.at;
        }
        self.entries.push_back(entry);
        while self.note_bytes > MAX_NOTE_BYTES
            && let Some(oldest) = self.entries.iter().position(|entry| entry.kind == Kind::Notes)
        {
            self.note_bytes -= self.entries.remove(oldest).map_or(0, |entry| entry.note_bytes());
        }
    }

    /// The history is saved apart from the steps, so a turn's notes stay until its end is safe.
    fn forget(&mut self, until: u64) {
        let is_safe_end = |entry: &&Entry| entry.kind == Kind::TurnEnd && entry.at <= until;
        let ended = self.entries.iter().rfind(is_safe_end).map_or(0, |entry| entry.at);
        self.entries.retain(|entry| entry.at > if entry.is_step() { until } else { ended });
        self.note_bytes = self.entries.iter().map(Entry::note_bytes).sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_saved_goes_but_the_notes_of_an_open_turn_stay_within_their_bound() {
        let mut outbox = Outbox::default();
        let mut push = |kind, payload: &str| {
            outbox.push(kind, String::new(), payload.into());
            outbox.latest
        };
        let kinds = [Kind::Step, Kind::Notes, Kind::TurnEnd, Kind::Step, Kind::Notes, Kind::Step, Kind::Step];
        let times: Vec<_> =
            kinds.into_iter().zip(["a", "b", "c", "d", "e", "f", "g"]).map(|(a, b)| push(a, b)).collect();
        let left = |outbox: &Outbox| outbox.entries.iter().map(|entry| &entry.payload[..1]).collect::<String>();
        outbox.forget(times[5]);
        assert_eq!(left(&outbox), "eg");
        (0..5).for_each(|_| outbox.push(Kind::Notes, String::new(), "x".repeat(MAX_NOTE_BYTES / 3)));
        assert_eq!(left(&outbox), "gxx");
    }
}
