//! Turns as callers hear of them: the history's record, with how the turn stands by the state.

use std::collections::BTreeSet;
use std::time::Duration;

use agenthost_core::{OpenQuestion, Progress, Result, State, TerminalId, TurnFacts, TurnId, TurnStatus, WorkspaceId};
use agenthost_proto::v1 as pb;
use futures_util::future::join_all;
use futures_util::{FutureExt, Stream, stream};

use super::queries::WorkspaceSummary;
use super::turns::CANCEL_PATIENCE;
use super::{HEARTBEAT, Host};
use crate::drivers::StateAccess;
use crate::history::{Filter, Listed};

pub struct TurnReport {
    pub turn: pb::Turn,
    /// It outranks the record's status, reply and detail.
    pub progress: Option<Progress>,
    pub questions: Vec<OpenQuestion>,
}

impl Host {
    pub(super) fn start_history(&self) {
        // Weak, since the host owns the history that keeps it.
        let (host, weak) = (self.shared(), self.this.clone());
        let save_questions = Box::new(move || {
            let host = weak.upgrade();
            async move {
                if let Some(host) = host {
                    host.save_questions().await;
                }
            }
            .boxed()
        });
        let end = move |turn| host.change(|state| state.record_left_open(turn));
        self.spawn(self.history.clone().run(end, save_questions));
    }

    /// For a turn of the ledger. One that has ended is told with all of its usage.
    pub(super) async fn report(
        &self,
        facts: &TurnFacts,
        progress: Progress,
        questions: Vec<OpenQuestion>,
    ) -> TurnReport {
        let listed = self.history.report(&facts.id, progress.status.is_final()).await;
        let (turn, retrying) = listed.map(|listed| (listed.turn, listed.retrying)).unwrap_or_default();
        let turn = pb::Turn {
            turn_id: facts.id.to_string(),
            terminal_id: facts.terminal.to_string(),
            workspace_id: facts.workspace.to_string(),
            origin: pb::TurnOrigin::Prompted.into(),
            ..turn
        };
        TurnReport { turn, progress: Some(with_retry(progress, retrying)), questions }
    }

    async fn report_listed(&self, Listed { turn, is_open, retrying }: Listed) -> TurnReport {
        if !is_open {
            return TurnReport { turn, progress: None, questions: Vec::new() };
        }
        let ids = TurnId::new(&turn.turn_id).ok().zip(TerminalId::new(&turn.terminal_id).ok());
        let standing = ids.and_then(|(id, terminal)| self.read(|state| standing(state, &id, &terminal)));
        // Its record is about to end.
        let status = if turn.started_at.is_some() { TurnStatus::Running } else { TurnStatus::Queued };
        let (progress, questions) = standing.unwrap_or((Progress { status, ..Progress::default() }, Vec::new()));
        if !questions.is_empty() {
            self.save_questions().await;
        }
        TurnReport { turn, progress: Some(with_retry(progress, retrying)), questions }
    }

    /// Also returns whether there are more.
    pub async fn list_turns(&self, filter: Filter, count: usize, bytes: usize) -> Result<(Vec<TurnReport>, bool)> {
        let (turns, has_more) = self.history.list(filter, count, bytes).await?;
        Ok((join_all(turns.into_iter().map(|listed| self.report_listed(listed))).await, has_more))
    }

    pub async fn watch_turn(
        &self,
        id: &TurnId,
        cursor: &str,
    ) -> Result<impl Stream<Item = pb::WatchTurnResponse> + use<>> {
        let share = self.watchers.take()?;
        let watcher = self.history.watch(id, cursor).await?;
        Ok(stream::unfold((watcher, share), async |mut watching| Some((watching.0.next(HEARTBEAT).await?, watching))))
    }

    /// WaitForTurn, for a turn that no caller began or that the ledger has forgotten.
    pub async fn wait_for_recorded_turn(&self, id: &TurnId, timeout: Option<Duration>) -> Result<TurnReport> {
        let terminal = TerminalId::new(&self.history.turn(id).await?.turn.terminal_id)?;
        let is_waiting = || self.read(|state| standing(state, id, &terminal)).is_some_and(|(_, asks)| !asks.is_empty());
        let report = async || Result::Ok(self.report_listed(self.history.turn(id).await?).await);
        // A question can be gone again by the time that this wakes.
        let until_needed = async {
            loop {
                self.history.wait_for(id, is_waiting).await?;
                let report = report().await?;
                if report.progress.is_none() || !report.questions.is_empty() {
                    return Ok(report);
                }
            }
        };
        match self.wait(timeout, until_needed).await? {
            Some(needed) => needed,
            None => report().await,
        }
    }

    /// CancelTurn, for the same.
    pub async fn cancel_recorded_turn(&self, id: &TurnId) -> Result<TurnReport> {
        let terminal = TerminalId::new(&self.history.turn(id).await?.turn.terminal_id)?;
        if self.read(|state| state.running_turn(&terminal) == Some(id)) {
            self.interrupt(&terminal).await?;
        }
        self.wait(Some(CANCEL_PATIENCE), self.history.wait_for(id, || false)).await?.transpose()?;
        Ok(self.report_listed(self.history.turn(id).await?).await)
    }

    pub async fn erase_history(&self, workspace: &WorkspaceId) -> Result<u64> {
        let erased = self.history.erase(workspace).await?;
        self.change(|state| state.erase_replies(workspace));
        self.saved().await;
        Ok(erased)
    }

    /// With those that have only turns in the history, or conversations to resume.
    pub async fn all_workspaces_after(
        &self,
        after: Option<&WorkspaceId>,
        count: usize,
    ) -> Result<Vec<WorkspaceSummary>> {
        let mut ended: BTreeSet<_> = self.history.workspaces_after(after, count).await?;
        self.read(|state| {
            ended.extend(state.bindings().workspaces_with_resumables().filter(|id| Some(*id) > after).cloned())
        });
        let mut all = self.workspaces_after(after, count);
        all.iter().for_each(|open| _ = ended.remove(&open.id));
        all.extend(ended.into_iter().take(count).map(|id| WorkspaceSummary { id, terminals: 0, bindings: 0 }));
        all.sort_by(|one, other| one.id.cmp(&other.id));
        all.truncate(count);
        Ok(all)
    }
}

/// `None` once the turn has ended.
fn standing(state: &State, id: &TurnId, terminal: &TerminalId) -> Option<(Progress, Vec<OpenQuestion>)> {
    let questions: Vec<_> = state.questions_of(terminal).filter(|open| open.turn.as_ref() == Some(id)).collect();
    let progress = match (state.turn(id), questions.first()) {
        (Ok((_, progress)), _) => Some(progress).filter(|progress| !progress.status.is_final())?,
        (_, Some(OpenQuestion { id, binding, .. })) => Progress {
            status: TurnStatus::Waiting,
            detail: binding.detail.clone(),
            question_id: Some(id.clone()),
            ..Progress::default()
        },
        (_, None) => return None,
    };
    Some((progress, questions))
}

fn with_retry(mut progress: Progress, retrying: Option<String>) -> Progress {
    if let Some(reason) = retrying.filter(|_| progress.status == TurnStatus::Running && progress.detail.is_empty()) {
        progress.detail = format!("The agent is retrying a request. {reason}").trim_end().into();
    }
    progress
}
