//! A watch of one turn that outlives its connections.

use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tonic::{Status, Streaming};

use crate::{
    Backoff, Client, StatusExt,
    v1::{WatchTurnRequest, WatchTurnResponse, watch_turn_response::Event},
    watch::{SILENCE_LIMIT, silence},
};

/// Follows a turn, and reconnects with its cursor: each event comes once, also across a crash of the host.
///
/// It works only while [`next`](Self::next) is awaited.
#[derive(Debug)]
pub struct TurnWatch {
    client: Client,
    request: WatchTurnRequest,
    stream: Option<Streaming<WatchTurnResponse>>,
    has_ended: bool,
    away_since: Option<Instant>,
    patience: Duration,
    backoff: Backoff,
    /// When the stream last spoke, or with no stream, when to try again.
    clock: Instant,
}

impl Client {
    /// Starts at the turn's first event. A turn that has ended is replayed.
    pub fn watch_turn(&self, turn_id: impl Into<String>) -> TurnWatch {
        TurnWatch {
            client: self.clone(),
            request: WatchTurnRequest { turn_id: turn_id.into(), cursor: String::new() },
            stream: None,
            has_ended: false,
            away_since: None,
            patience: crate::retry::PATIENCE,
            backoff: Backoff::default(),
            clock: Instant::now(),
        }
    }
}

impl TurnWatch {
    /// Goes on after the event that had this cursor.
    pub fn with_cursor(mut self, cursor: impl Into<String>) -> Self {
        self.request.cursor = cursor.into();
        self
    }

    /// How long the host may be away before [`next`](Self::next) fails: 30 s by default, `Duration::MAX` for ever.
    pub fn with_patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// The position after the last event returned.
    pub fn cursor(&self) -> &str {
        &self.request.cursor
    }

    /// Waits for the next event, and skips heartbeats and kinds that are newer than this crate. `None` follows `ended`.
    ///
    /// It is cancel safe. It fails when the host refuses the watch or stays away, and can then be called again.
    pub async fn next(&mut self) -> Result<Option<WatchTurnResponse>, Status> {
        while !self.has_ended {
            match self.receive().await {
                Ok(Some(message)) => return Ok(Some(message)),
                Ok(None) => {}
                Err(status) => {
                    self.stream = None;
                    self.clock = Instant::now() + self.backoff.next_pause();
                    let away = self.away_since.get_or_insert_with(Instant::now).elapsed();
                    if !status.is_disconnect() || away >= self.patience {
                        self.away_since = None;
                        return Err(status);
                    }
                }
            }
        }
        Ok(None)
    }

    /// Takes one step, which may bring no event.
    async fn receive(&mut self) -> Result<Option<WatchTurnResponse>, Status> {
        let Some(stream) = &mut self.stream else {
            sleep_until(self.clock).await;
            let mut agents = self.client.agents();
            let opening = timeout(SILENCE_LIMIT, agents.watch_turn(self.request.clone()));
            self.stream = Some(opening.await.map_err(|_| silence())??.into_inner());
            self.away_since = None;
            self.clock = Instant::now();
            return Ok(None);
        };
        let message = timeout_at(self.clock + SILENCE_LIMIT, stream.message()).await.map_err(|_| silence())??;
        let message = message.ok_or_else(|| Status::unavailable("the host ended the stream"))?;
        self.clock = Instant::now();
        self.backoff = Backoff::default();
        // An empty cursor would start the turn again.
        if !message.cursor.is_empty() {
            self.request.cursor.clone_from(&message.cursor);
        }
        match message.event {
            None | Some(Event::Heartbeat(_)) => return Ok(None),
            Some(Event::Ended(_)) => {
                self.has_ended = true;
                self.stream = None;
            }
            Some(_) => {}
        }
        Ok(Some(message))
    }
}
