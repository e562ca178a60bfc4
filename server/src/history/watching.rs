//! Streams a turn's events. A cursor is an entry's place with its key, so a host that has other entries there can tell.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agenthost_core::{Error, Result, TurnId};
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::watch_turn_response::Event;

use super::History;
use super::queries::{Found, READ_PATIENCE};
use super::record::{Record, gap};
use super::recorder::Message;
use crate::time::within;

const NOT_STORED: &str = "Events from before the host's restart were not stored. Some may be missing, or come again.";

pub struct TurnWatcher {
    history: Arc<History>,
    found: Found,
    /// How many entries have been passed.
    next: usize,
    /// The entries up to here go without waiting to be stored.
    sendable: usize,
    has_gap: bool,
    is_done: bool,
}

impl History {
    pub async fn watch(self: &Arc<Self>, id: &TurnId, cursor: &str) -> Result<TurnWatcher> {
        let parse = || {
            let (place, key) = cursor.split_once('-')?;
            place.parse::<usize>().ok().zip(u64::from_str_radix(key, 16).ok())
        };
        let bad = || Error::invalid("`cursor` is not from WatchTurn. Pass the last one received, or leave it out.");
        let (place, key) = if cursor.is_empty() { (0, 0) } else { parse().ok_or_else(bad)? };
        let found = self.find(id, true, READ_PATIENCE).await?;
        found.slot.iter().for_each(|slot| slot.send(Message::Look));
        let (has_gap, count) = {
            let record = found.record.borrow();
            (key_before(&record, place) != Some(key), record.entries.len())
        };
        Ok(TurnWatcher { history: self.clone(), found, next: place.min(count), sendable: 0, has_gap, is_done: false })
    }
}

fn key_before(record: &Record, place: usize) -> Option<u64> {
    place.checked_sub(1).map_or(Some(0), |last| Some(record.entries.get(last)?.key))
}

impl TurnWatcher {
    /// `None` after the turn's end. It gives a heartbeat when nothing has happened for that long.
    pub async fn next(&mut self, heartbeat: Duration) -> Option<pb::WatchTurnResponse> {
        if self.is_done {
            return None;
        }
        let now = |event| pb::WatchTurnResponse {
            at: Some(SystemTime::now().into()),
            event: Some(event),
            ..Default::default()
        };
        let event = match std::mem::take(&mut self.has_gap) {
            true => now(gap(NOT_STORED)),
            false => {
                within(Some(heartbeat), self.event()).await.unwrap_or_else(|| now(Event::Heartbeat(pb::Heartbeat {})))
            }
        };
        let key = key_before(&self.found.record.borrow(), self.next).unwrap_or_default();
        Some(pb::WatchTurnResponse { cursor: format!("{}-{key:x}", self.next), ..event })
    }

    async fn event(&mut self) -> pb::WatchTurnResponse {
        let (record, history) = (&mut self.found.record, &self.history);
        loop {
            let next = self.next;
            record.wait_for(|record| record.is_over || record.entries.len() > next).await.ok();
            let count = record.borrow().entries.len();
            if next == count {
                history.await_stored(record, Record::is_saved).await;
                self.is_done = true;
                let turn = record.borrow().turn.clone();
                return pb::WatchTurnResponse {
                    at: turn.ended_at,
                    event: Some(Event::Ended(turn)),
                    ..Default::default()
                };
            }
            if next >= self.sendable {
                history.await_stored(record, |record| record.saved.entries >= count).await;
                self.sendable = count;
            }
            self.next += 1;
            if let Some(event) = record.borrow().entries[next].event.clone() {
                return event;
            }
        }
    }
}
