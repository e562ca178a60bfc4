//! Finishes a turn whose reply is in the agent's transcript, which may be written after the hook.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use super::lane::Pending;
use crate::{
    bindings::{Bound, TurnEnd, TurnStatus},
    catalog::Agent,
    host::Host,
};

const PATIENCE: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_millis(50);

/// Where a transcript ended before a prompt was typed.
#[derive(Debug, Clone)]
pub(super) struct Reader {
    agent: Arc<Agent>,
    known: Option<(Arc<str>, u64)>,
}

pub struct Reading {
    pub(super) reader: Reader,
    pub(super) pending: Pending,
    pub(super) end: TurnEnd,
}

impl Reader {
    pub fn of(agent: &Arc<Agent>, bound: &Bound) -> Option<Self> {
        agent.spec.transcript.as_ref()?;
        let known =
            bound.transcript.clone().and_then(|path| Some((path.clone(), Path::new(&*path).metadata().ok()?.len())));
        Some(Self { agent: agent.clone(), known })
    }

    /// For a turn that an earlier host began.
    pub fn from_start(agent: &Arc<Agent>) -> Option<Self> {
        agent.spec.transcript.as_ref().map(|_| Self { agent: agent.clone(), known: None })
    }

    pub fn adds_to(&self, end: &TurnEnd) -> bool {
        let tells_reasons = self.agent.spec.transcript.as_ref().is_some_and(|lines| !lines.failure.text.is_empty());
        end.status == TurnStatus::Completed && end.reply.is_none() || end.status == TurnStatus::Failed && tells_reasons
    }

    fn read(&self, path: &Arc<str>, pending: &Pending) -> Option<Result<String, String>> {
        let offset = self.known.as_ref().filter(|(known, _)| known == path).map_or(0, |(_, len)| *len);
        self.agent
            .spec
            .transcript
            .as_ref()?
            .read_reply(Path::new(&**path), offset, |prompt| pending.prompt.resembles(prompt))
    }
}

impl Host {
    pub async fn finish_reading(self: Arc<Self>, reading: Reading, transcript: Option<Arc<str>>) {
        let (reading, deadline) = (Arc::new(reading), Instant::now() + PATIENCE);
        let mut reply = None;
        while let Some(path) = transcript.clone().filter(|_| reply.is_none() && Instant::now() < deadline) {
            let reading = reading.clone();
            reply = tokio::task::spawn_blocking(move || reading.reader.read(&path, &reading.pending))
                .await
                .unwrap_or_default();
            if reply.is_none() {
                tokio::time::sleep(INTERVAL).await;
            }
        }
        let (status, reply, detail) = match &reply {
            Some(Err(reason)) => (TurnStatus::Failed, "", reason.as_str()),
            _ if reading.end.status == TurnStatus::Failed => (TurnStatus::Failed, "", reading.end.detail.as_str()),
            Some(Ok(reply)) => (reading.end.status, reply.as_str(), ""),
            None => (reading.end.status, "", "The turn ended, but the agent's transcript holds no reply to it."),
        };
        let (turn, state) = (&reading.pending.turn, &mut *self.lock());
        state.turns.end(turn, status, reply, detail);
        if let Some(entry) = state.terminals.get_mut(&turn.terminal) {
            entry.lane.active = None;
            entry.hosted().and_then(|hosted| hosted.terminal()).inspect(|terminal| terminal.poke());
        }
    }
}
