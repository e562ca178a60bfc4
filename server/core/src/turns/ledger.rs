//! Every turn that a caller can still ask about.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::Prompt;
use crate::bindings::TurnStatus;
use crate::error::{Error, Reason, Result};
use crate::ids::{ConversationId, RequestId, TerminalId, TurnId, WorkspaceId};
use crate::limits::{ENTRY_BYTES, Limits, common_part};
use crate::text::{clip, quoted};
use crate::tracked::Tracked;

const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
const ERASED: &str = "Its reply was erased with the workspace's history.";

/// What a caller sees of a turn.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Progress {
    pub status: TurnStatus,
    pub reply: Arc<str>,
    pub detail: String,
    pub question_id: Option<String>,
    /// Its terminal's `close_after` ended it.
    pub timed_out: bool,
}

#[derive(Debug, Clone)]
pub struct Turn {
    pub facts: Arc<TurnFacts>,
    pub stage: Stage,
}

/// What never changes about a turn.
#[derive(Debug)]
pub struct TurnFacts {
    pub id: TurnId,
    pub terminal: TerminalId,
    pub workspace: WorkspaceId,
    pub request: Option<RequestId>,
    pub fingerprint: u64,
    pub order: u64,
}

#[derive(Debug, Clone)]
pub enum Stage {
    Open { prompt: Arc<Prompt>, conversation: Option<ConversationId>, expires_at: Option<SystemTime> },
    Ended { at: SystemTime, progress: Progress },
}

pub(crate) struct Ledger {
    limits: Limits,
    /// The time of the change that is being made.
    pub now: SystemTime,
    pub turns: Tracked<TurnId, Turn>,
    /// How the open turns stand. That follows from their lanes, so it is not stored.
    open: HashMap<TurnId, Progress>,
    requests: HashMap<(WorkspaceId, RequestId), Arc<TurnFacts>>,
    /// The workspace of each terminal that has turns here, and how many it has.
    terminals: HashMap<TerminalId, (WorkspaceId, usize)>,
    /// Oldest first, with the size of each reply.
    ended: VecDeque<(SystemTime, Arc<TurnFacts>, usize)>,
    reply_bytes: usize,
    /// What the open turns count as.
    open_bytes: usize,
    /// How many turns a limit has pushed out since the host last heard.
    pub cut: usize,
    pub latest_order: u64,
    /// What those who wait for a turn have yet to hear.
    pub news: Vec<(TurnId, Progress)>,
    /// Failures that may be usage limits, which the host has yet to be asked about.
    pub to_judge: Vec<(TurnId, String)>,
}

impl Ledger {
    pub fn new(limits: Limits, now: SystemTime) -> Self {
        let (turns, open, requests, terminals, ended, news) = Default::default();
        let (reply_bytes, open_bytes, cut, latest_order, to_judge) = Default::default();
        Self {
            limits,
            now,
            turns,
            open,
            requests,
            terminals,
            ended,
            reply_bytes,
            open_bytes,
            cut,
            latest_order,
            news,
            to_judge,
        }
    }

    pub fn get(&self, id: &TurnId) -> Result<(Arc<TurnFacts>, Progress)> {
        match self.turns.get(id) {
            Some(Turn { facts, stage: Stage::Ended { progress, .. } }) => Ok((facts.clone(), progress.clone())),
            Some(Turn { facts, .. }) => Ok((facts.clone(), self.open.get(id).cloned().unwrap_or_default())),
            None => Err(Reason::TurnNotFound.because(format!(
                "No turn has the id {}. Use one from Prompt; they are kept for a day, within `limits.kept_turns` and \
                 `limits.kept_reply_bytes`.",
                quoted(id.as_str())
            ))),
        }
    }

    pub fn is_open(&self, id: &TurnId) -> bool {
        self.open.contains_key(id)
    }

    pub fn erase_replies(&mut self, workspace: &WorkspaceId) {
        for (_, facts, bytes) in self.ended.iter_mut().filter(|(_, facts, _)| facts.workspace == *workspace) {
            self.reply_bytes -= std::mem::take(bytes);
            if let Some(Turn { stage: Stage::Ended { progress, .. }, .. }) = self.turns.change(&facts.id) {
                (progress.reply, progress.detail) = (Arc::default(), ERASED.into());
            }
        }
    }

    pub fn workspace_of(&self, terminal: &TerminalId) -> Option<&WorkspaceId> {
        self.terminals.get(terminal).map(|(workspace, _)| workspace)
    }

    /// The turn that this request began, if it was made before.
    pub fn repeated(
        &self,
        workspace: &WorkspaceId,
        request: &RequestId,
        fingerprint: Option<u64>,
    ) -> Result<Option<TurnId>> {
        match self.requests.get(&(workspace.clone(), request.clone())) {
            Some(first) if fingerprint.is_some_and(|it| it != first.fingerprint) => Err(Reason::RequestIdReused
                .because(format!(
                    "The `request_id` {} was already used for another text in this workspace. Use a new one.",
                    quoted(request.as_str())
                ))),
            first => Ok(first.map(|first| first.id.clone())),
        }
    }

    /// Prompts that queue behind another get only part of the room, so that one long queue shuts out no other agent.
    pub fn check_room(&self, prompt: &Prompt, is_behind_another: bool) -> Result<()> {
        let max = self.limits.open_prompt_bytes;
        let room = if is_behind_another { common_part(max) } else { max };
        if self.open_bytes > 0 && self.open_bytes + size_of_open(prompt) > room {
            let what = "The host holds too many bytes of prompts. Wait for some turns to end, or cancel them.";
            return Err(Error::limit(what, "open_prompt_bytes", max));
        }
        Ok(())
    }

    pub fn begin(&mut self, turn: Turn) {
        let id = turn.facts.id.clone();
        self.restore(turn);
        self.turns.change(&id);
    }

    /// Ended turns must come in the order in which they ended.
    pub fn restore(&mut self, turn: Turn) {
        let facts = &turn.facts;
        self.latest_order = self.latest_order.max(facts.order);
        self.requests.extend(facts.request.clone().map(|request| ((facts.workspace.clone(), request), facts.clone())));
        self.terminals.entry(facts.terminal.clone()).or_insert_with(|| (facts.workspace.clone(), 0)).1 += 1;
        self.turns.restore(facts.id.clone(), turn.clone());
        match turn.stage {
            Stage::Open { prompt, .. } => {
                self.open_bytes += size_of_open(&prompt);
                self.open.insert(turn.facts.id.clone(), Progress::default());
                self.ask_verdict(&turn.facts.id, &prompt);
            }
            Stage::Ended { at, progress } => self.keep_ended(at, turn.facts, progress.reply.len()),
        }
    }

    /// Gives an open turn another prompt, for its next attempt.
    pub fn amend(&mut self, id: &TurnId, new: Arc<Prompt>, expiry: Option<SystemTime>) -> Option<Turn> {
        let turn = self.turns.change(id)?;
        let Stage::Open { prompt, expires_at, .. } = &mut turn.stage else { return None };
        self.open_bytes = self.open_bytes + size_of_open(&new) - size_of_open(prompt);
        *prompt = new.clone();
        *expires_at = expiry;
        let turn = turn.clone();
        self.ask_verdict(id, &new);
        Some(turn)
    }

    fn ask_verdict(&mut self, id: &TurnId, prompt: &Prompt) {
        let unjudged = prompt.retry.as_ref().filter(|retry| !retry.is_judged);
        self.to_judge.extend(unjudged.map(|retry| (id.clone(), retry.failure.clone())));
    }

    /// For the turns that have ended since `news` had this length.
    pub fn mark_timed_out(&mut self, since: usize) {
        for (id, told) in &mut self.news[since..] {
            if let Some(Turn { stage: Stage::Ended { progress, .. }, .. }) = self.turns.change(id) {
                progress.timed_out = true;
                told.timed_out = true;
            }
        }
    }

    /// For a turn that goes on. [`Self::end`] ends one.
    pub fn update(&mut self, id: &TurnId, status: TurnStatus, detail: &str, question_id: Option<&String>) {
        let Some(progress) = self.open.get_mut(id) else { return };
        if (progress.status, &*progress.detail, progress.question_id.as_ref()) != (status, detail, question_id) {
            *progress =
                Progress { status, detail: detail.into(), question_id: question_id.cloned(), ..Progress::default() };
            self.news.push((id.clone(), progress.clone()));
        }
    }

    /// A turn ends once: its first outcome stands.
    pub fn end(&mut self, id: &TurnId, status: TurnStatus, reply: &str, detail: &str) {
        let Some(turn) = self.open.remove(id).and_then(|_| self.turns.change(id)) else { return };
        let (mut status, mut detail) = (status, detail.to_owned());
        if let Stage::Open { prompt, .. } = &turn.stage {
            self.open_bytes -= size_of_open(prompt);
            // "Not delivered" would invite a caller to run it from the start again.
            if let Some(retry) =
                prompt.retry.as_ref().filter(|_| status == TurnStatus::NotDelivered && prompt.has_run())
            {
                status = TurnStatus::Failed;
                detail = format!("{}\nIt was still waiting to be tried again. {detail}", retry.failure);
            }
        }
        let (len, max) = (reply.len(), self.limits.reply_bytes);
        let mut progress =
            Progress { status, reply: clip(reply, max).into(), detail: detail.clone(), ..Progress::default() };
        if len > max {
            let cut = Error::limit(format!("The reply of {len} bytes was cut."), "reply_bytes", max);
            progress.detail = format!("{detail} {cut}").trim_start().to_owned();
        }
        turn.stage = Stage::Ended { at: self.now, progress: progress.clone() };
        let facts = turn.facts.clone();
        self.keep_ended(self.now, facts, progress.reply.len());
        self.news.push((id.clone(), progress));
    }

    /// Also forgets the oldest turns that are now past a limit.
    fn keep_ended(&mut self, at: SystemTime, facts: Arc<TurnFacts>, reply_bytes: usize) {
        self.reply_bytes += reply_bytes;
        self.ended.push_back((at, facts, reply_bytes));
        // The latest stays whatever its size, since its caller may not have asked for it yet.
        while self.ended.len() > 1 {
            let is_full = self.ended.len() > self.limits.kept_turns || self.reply_bytes > self.limits.kept_reply_bytes;
            let must_go = |ended_at| is_full || at.duration_since(ended_at).is_ok_and(|age| age > KEPT_FOR);
            let Some((_, oldest, bytes)) = self.ended.pop_front_if(|oldest| must_go(oldest.0)) else { break };
            self.reply_bytes -= bytes;
            self.cut += usize::from(is_full);
            self.forget(&oldest);
        }
    }

    fn forget(&mut self, turn: &TurnFacts) {
        self.turns.remove(&turn.id);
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

fn size_of_open(prompt: &Prompt) -> usize {
    prompt.text.len() + prompt.policy.as_ref().map_or(0, |policy| policy.bytes()) + ENTRY_BYTES
}

#[cfg(test)]
mod tests;
