//! Every turn that a caller can still ask about.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    ops::Deref,
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use tokio::sync::watch;

use serde::{Deserialize, Serialize};

use crate::{
    bindings::TurnStatus,
    error::{Error, Reason, Result},
    ids::{RequestId, TerminalId, TurnId, WorkspaceId},
    limits::Limits,
    metrics::METRICS,
    text::{clip, quoted},
};

const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub status: TurnStatus,
    pub reply: Arc<str>,
    pub detail: String,
    pub question_id: Option<String>,
}

/// What never changes about a turn.
#[derive(Debug, Serialize, Deserialize)]
pub struct TurnFacts {
    pub id: TurnId,
    pub terminal: TerminalId,
    workspace: WorkspaceId,
    request: Option<RequestId>,
    fingerprint: u64,
    pub(super) order: u64,
}

#[derive(Debug)]
pub struct Turn {
    pub(super) facts: Arc<TurnFacts>,
    pub(super) ended_at: OnceLock<SystemTime>,
    progress: watch::Sender<Progress>,
}

impl Deref for Turn {
    type Target = TurnFacts;

    fn deref(&self) -> &TurnFacts {
        &self.facts
    }
}

impl Turn {
    pub fn progress(&self) -> Progress {
        self.progress.borrow().clone()
    }

    pub async fn wait_until(&self, is_enough: impl FnMut(&Progress) -> bool) -> Progress {
        let mut progress = self.progress.subscribe();
        progress.wait_for(is_enough).await.map_or_else(|_| self.progress(), |progress| progress.clone())
    }

    /// For a turn that goes on. [`Ledger::end`] ends one.
    pub(super) fn update(&self, status: TurnStatus, detail: &str, question_id: Option<&String>) {
        self.progress.send_if_modified(|progress| {
            let same =
                (progress.status, &*progress.detail, progress.question_id.as_ref()) == (status, detail, question_id);
            let changes = !same && !progress.status.is_final();
            if changes {
                (progress.status, progress.detail, progress.question_id) =
                    (status, detail.to_owned(), question_id.cloned());
            }
            changes
        });
    }
}

pub struct Ledger {
    limits: Limits,
    turns: HashMap<TurnId, Arc<Turn>>,
    requests: HashMap<(WorkspaceId, RequestId), Arc<Turn>>,
    /// The workspace of each terminal that has turns here, and how many it has.
    terminals: HashMap<TerminalId, (WorkspaceId, usize)>,
    /// Oldest first.
    ended: VecDeque<(SystemTime, Arc<Turn>)>,
    reply_bytes: usize,
    begun: u64,
    /// The turns that the checkpoint has not heard the latest of.
    pub changed: HashSet<TurnId>,
}

impl Ledger {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            turns: HashMap::new(),
            requests: HashMap::new(),
            terminals: HashMap::new(),
            ended: VecDeque::new(),
            reply_bytes: 0,
            begun: 0,
            changed: HashSet::new(),
        }
    }

    pub fn get(&self, id: &TurnId) -> Result<Arc<Turn>> {
        self.turns.get(id).cloned().ok_or_else(|| {
            let id = quoted(id.as_str());
            Reason::TurnNotFound
                .because(format!("No turn has the id {id}. Use one from Prompt; they are kept for a day."))
        })
    }

    pub(super) fn workspace_of(&self, terminal: &TerminalId) -> Option<&WorkspaceId> {
        self.terminals.get(terminal).map(|(workspace, _)| workspace)
    }

    pub(super) fn repeated(
        &self,
        workspace: &WorkspaceId,
        request: &RequestId,
        fingerprint: u64,
    ) -> Result<Option<Arc<Turn>>> {
        match self.requests.get(&(workspace.clone(), request.clone())) {
            Some(first) if first.fingerprint != fingerprint => Err(Reason::RequestIdReused.because(format!(
                "The `request_id` {} was already used for another text in this workspace. Use a new one.",
                quoted(request.as_str())
            ))),
            first => Ok(first.cloned()),
        }
    }

    pub(super) fn begin(
        &mut self,
        terminal: &TerminalId,
        workspace: &WorkspaceId,
        request: Option<RequestId>,
        fingerprint: u64,
    ) -> Arc<Turn> {
        let (id, terminal, workspace) = (TurnId::generate(), terminal.clone(), workspace.clone());
        self.changed.insert(id.clone());
        self.enter(Arc::new(TurnFacts { id, terminal, workspace, request, fingerprint, order: self.begun + 1 }))
    }

    pub(super) fn enter(&mut self, facts: Arc<TurnFacts>) -> Arc<Turn> {
        let progress =
            Progress { status: TurnStatus::Queued, reply: "".into(), detail: String::new(), question_id: None };
        let turn = Arc::new(Turn { facts, ended_at: OnceLock::new(), progress: watch::Sender::new(progress) });
        self.begun = self.begun.max(turn.order);
        self.turns.insert(turn.id.clone(), turn.clone());
        self.requests.extend(turn.request.clone().map(|request| ((turn.workspace.clone(), request), turn.clone())));
        self.terminals.entry(turn.terminal.clone()).or_insert_with(|| (turn.workspace.clone(), 0)).1 += 1;
        turn
    }

    pub(super) fn end(&mut self, turn: &Arc<Turn>, status: TurnStatus, reply: &str, detail: &str) {
        if turn.ended_at.get().is_none() {
            METRICS.turn(status);
        }
        let (len, max) = (reply.len(), self.limits.reply_bytes);
        if len <= max {
            return self.end_at(SystemTime::now(), turn, status, reply, detail);
        }
        let cut = Error::limit(format!("The reply of {len} bytes was cut."), "reply_bytes", max);
        self.end_at(SystemTime::now(), turn, status, &clip(reply, max), format!("{detail} {cut}").trim_start());
    }

    pub(super) fn end_at(&mut self, now: SystemTime, turn: &Arc<Turn>, status: TurnStatus, reply: &str, detail: &str) {
        if turn.ended_at.set(now).is_err() {
            return;
        }
        self.changed.insert(turn.id.clone());
        turn.progress.send_replace(Progress {
            status,
            reply: reply.into(),
            detail: detail.to_owned(),
            question_id: None,
        });
        self.reply_bytes += reply.len();
        self.ended.push_back((now, turn.clone()));
        // The latest stays whatever its size, since its caller may not have asked for it yet.
        while let Some((ended_at, oldest)) = self.ended.front().filter(|_| self.ended.len() > 1).cloned() {
            let is_stale = now.duration_since(ended_at).is_ok_and(|age| age > KEPT_FOR);
            if !is_stale
                && self.ended.len() <= self.limits.kept_turns
                && self.reply_bytes <= self.limits.kept_reply_bytes
            {
                break;
            }
            self.ended.pop_front();
            self.forget(&oldest);
        }
    }

    fn forget(&mut self, turn: &Turn) {
        self.reply_bytes -= turn.progress.borrow().reply.len();
        self.turns.remove(&turn.id);
        self.changed.insert(turn.id.clone());
        if let Some(request) = &turn.request {
            self.requests.remove(&(turn.workspace.clone(), request.clone()));
        }
        if let Some((_, count)) = self.terminals.get_mut(&turn.terminal) {
            *count -= 1;
            if *count == 0 {
                self.terminals.remove(&turn.terminal);
            }
        }
    }
}

#[cfg(test)]
mod tests;
