//! Follows one turn: it merges what the host tells with what the transcript says, by their times, and ends the record
//! once the transcript has caught up.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use agenthost_core::{AgentId, Note, OpenQuestion, Progress, Remark, TurnEvent, TurnStatus};
use agenthost_proto::v1 as pb;
use agenthost_sys::files::resolved;
use tokio::sync::{mpsc, oneshot};

use super::record::Record;
use super::speech::Standing;
use super::tail::{Batch, Tail, find_files};
use super::{History, Slot};
use crate::catalog::{AgentSpec, FailureKind, stable_hash};
use crate::folders;
use crate::terminal::Terminal;
use crate::time::within;

/// Between looks at the transcript: while the recorder waits for a line, while somebody watches, and otherwise.
const EAGER: Duration = Duration::from_millis(10);
const WATCHED: Duration = Duration::from_millis(50);
const UNWATCHED: Duration = Duration::from_secs(1);
const SCREEN_INTERVAL: Duration = Duration::from_millis(250);
/// How long a transcript may be behind the hooks before an event goes ahead of it, unless its data file says.
const LAG: Duration = Duration::from_millis(500);
/// The end of a turn that has a reply waits this many times as long.
const LAGS_AT_END: u32 = 6;
/// A question waits at least this long for the line of its call, where one is sure to come.
const CALL_PATIENCE: Duration = Duration::from_secs(3);
const MAX_LAG: Duration = Duration::from_secs(4);
const READ_PATIENCE: Duration = Duration::from_secs(2);
const ANSWER_PATIENCE: Duration = Duration::from_secs(10);
/// Transcripts have whole milliseconds.
const TIME_GRAIN: Duration = Duration::from_millis(1);
const LONG_LINE: &str = "A line of the agent's transcript is over 16 MiB, and was passed over.";
const NO_END: &str = "The agent's transcript does not have the turn's end, or has a shape that is not known.";

pub enum Message {
    Happened(SystemTime, TurnEvent),
    /// The host is giving an answer. The channel has it once the agent does, and closes if that fails.
    Answering(SystemTime, Box<OpenQuestion>, oneshot::Receiver<pb::Answered>),
    /// The turn has failed with these words, and stays open if that is a usage limit.
    Judge(SystemTime, String, oneshot::Sender<pb::Failure>),
    /// The next turn of its terminal began at this time.
    Followed(SystemTime),
    Screen(Arc<Terminal>),
    /// A watcher has come.
    Look,
}

pub struct Recorder {
    history: Arc<History>,
    slot: Arc<Slot>,
    inbox: mpsc::UnboundedReceiver<Message>,
    waiting: VecDeque<(Instant, Message)>,
    agent: Option<AgentId>,
    tail: Option<Tail>,
    has_given_up: bool,
    /// Read from the transcript, and not yet in the record.
    unmerged: VecDeque<(SystemTime, Remark)>,
    has_more: bool,
    /// Later lines are not this turn's.
    until: Option<SystemTime>,
    /// This host heard the agent end the turn, so its last lines may still be on their way.
    has_stopped: bool,
    screen: Option<(Arc<Terminal>, Instant)>,
}

impl Recorder {
    pub fn new(history: Arc<History>, slot: Arc<Slot>, inbox: mpsc::UnboundedReceiver<Message>) -> Self {
        let (waiting, agent, tail, has_given_up, unmerged, has_more, until, has_stopped, screen) = Default::default();
        Self {
            history,
            slot,
            inbox,
            waiting,
            agent,
            tail,
            has_given_up,
            unmerged,
            has_more,
            until,
            has_stopped,
            screen,
        }
    }

    pub async fn run(mut self) {
        self.history.ready.wait().await;
        loop {
            self.read().await;
            if let Some((at, progress)) = self.merge().await {
                return self.end(at, progress).await;
            }
            self.look_at_screen();
            self.history.save_soon(&self.slot);
            if let Some(Some(message)) = within(self.pause(), self.inbox.recv()).await {
                self.receive(message);
            }
        }
    }

    fn spec(&self) -> &AgentSpec {
        self.history.catalog.spec(self.agent.as_ref())
    }

    fn lag(&self) -> Duration {
        self.spec().history.lag.unwrap_or(LAG).min(MAX_LAG)
    }

    fn pause(&self) -> Option<Duration> {
        let is_quiet = self.tail.is_none() && self.screen.is_none();
        match () {
            () if self.has_more => Some(Duration::ZERO),
            () if !self.waiting.is_empty() => Some(EAGER),
            () if is_quiet => None,
            () if self.slot.record.receiver_count() > 0 => Some(WATCHED),
            () => (!self.slot.record.borrow().is_asking()).then_some(UNWATCHED),
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Followed(at) => self.until = Some(at - TIME_GRAIN),
            Message::Screen(terminal) => self.screen = Some((terminal, Instant::now() + SCREEN_INTERVAL)),
            Message::Look => {}
            message => self.waiting.push_back((Instant::now(), message)),
        }
    }

    /// Takes in the transcript's new lines, and then all that the host has told by now.
    async fn read(&mut self) {
        self.choose_transcript();
        self.has_more = false;
        if let Some(mut tail) = self.tail.take() {
            let (catalog, agent, path) = (self.history.catalog.clone(), self.agent.clone(), tail.path.clone());
            let read = move || tail.read(&catalog, catalog.spec(agent.as_ref())).map(|batch| (tail, batch));
            match folders::look(&path, Some(READ_PATIENCE), read).await {
                Ok(Ok((tail, batch))) => self.take_batch(tail, batch),
                Ok(Err(error)) => self.give_up(&format!("The agent's transcript cannot be read: {error}.")),
                Err(stuck) => self.give_up(&format!("The agent's transcript cannot be read. {stuck}")),
            }
        }
        while let Ok(message) = self.inbox.try_recv() {
            self.receive(message);
        }
    }

    fn take_batch(&mut self, tail: Tail, batch: Batch) {
        if batch.has_skipped_line {
            self.slot.change(|record| record.skip(LONG_LINE, SystemTime::now()));
        }
        self.unmerged.extend(batch.remarks);
        (self.tail, self.has_more) = (Some(tail), batch.has_more);
    }

    fn give_up(&mut self, reason: &str) {
        self.has_given_up = true;
        self.slot.change(|record| record.lose(reason, SystemTime::now()));
    }

    fn choose_transcript(&mut self) {
        let (record, History { catalog, environment, .. }) = (self.slot.record.borrow(), &*self.history);
        // Over ACP the bridge tells everything, and the agent's own readers would tell it again.
        self.agent =
            self.agent.take().or_else(|| AgentId::new(&record.turn.agent_id).ok()).filter(|_| !record.turn.acp);
        let agent = self.agent.as_ref().and_then(|agent| catalog.agent(agent).ok());
        let agent = agent.filter(|agent| agent.spec.history.reads_transcript() && !self.has_given_up);
        let Some((agent, since)) = agent.zip(time_of(record.turn.started_at)) else { return };
        let told = Some(PathBuf::from(&record.transcript)).filter(|_| !record.transcript.is_empty());
        let path = told.or_else(|| agent.expected_transcript(&record.turn.agent_session_id, environment));
        if let Some(path) = path.filter(|path| self.tail.as_ref().is_none_or(|tail| tail.path != *path)) {
            self.tail = Some(Tail::new(path, since - TIME_GRAIN));
        }
    }

    /// Returns the turn's outcome once all that came before it is in the record.
    async fn merge(&mut self) -> Option<(SystemTime, Progress)> {
        while let Some((came, message)) = self.waiting.pop_front() {
            let (Message::Happened(at, _) | Message::Answering(at, ..) | Message::Judge(at, ..)) = message else {
                continue;
            };
            if self.has_stopped && matches!(message, Message::Happened(_, TurnEvent::Began { .. })) {
                self.begin_again(at);
            }
            self.take_lines(Some(at));
            if came.elapsed() < self.wait_for_transcript(at, &message) {
                self.waiting.push_front((came, message));
                return None;
            }
            match message {
                Message::Happened(_, TurnEvent::Ended(progress)) => return Some((at, progress)),
                Message::Happened(_, event) => {
                    // One that only the history had would be asked again under another id after a crash.
                    if matches!(event, TurnEvent::Asked(_)) {
                        let save_questions = self.history.ready.wait().await;
                        save_questions().await;
                    }
                    self.take_event(at, event);
                }
                Message::Answering(_, _, answer) => {
                    if let Some(Ok(answered)) = within(Some(ANSWER_PATIENCE), answer).await {
                        self.slot.change(|record| record.answer(at, answered));
                    }
                }
                Message::Judge(_, words, verdict) => {
                    let stopped_at = time_of(self.slot.record.borrow().turn.ended_at).unwrap_or(at);
                    if self.tail.is_some() {
                        let failed = Progress { status: TurnStatus::Failed, ..Progress::default() };
                        self.await_last_line(stopped_at, &failed).await;
                    }
                    verdict.send(self.failure(stopped_at, &words)).ok();
                }
                _ => {}
            }
        }
        // Once it has stopped, only its outcome can say which later lines are still its own.
        let stopped_at = time_of(self.slot.record.borrow().turn.ended_at);
        self.take_lines(stopped_at);
        None
    }

    /// For a turn that goes on after a usage limit. What the transcript has gained meanwhile is other turns'.
    fn begin_again(&mut self, at: SystemTime) {
        self.unmerged.retain(|(time, _)| *time >= at - TIME_GRAIN);
        self.until.take_if(|until| *until < at);
        self.has_stopped = false;
        self.slot.change(Record::begin_again);
    }

    /// How long the message may wait for lines that belong before it.
    fn wait_for_transcript(&self, at: SystemTime, message: &Message) -> Duration {
        if self.tail.as_ref().is_none_or(|tail| tail.reached().is_some_and(|time| time > at)) {
            return Duration::ZERO;
        }
        let asked = match message {
            Message::Happened(_, TurnEvent::Asked(open)) => Some(open),
            Message::Answering(_, open, _) => Some(&**open),
            _ => None,
        };
        let record = self.slot.record.borrow();
        let Some(OpenQuestion { question, .. }) = asked.filter(|open| !record.has_call_of(open)) else {
            return if self.has_more { self.lag() } else { Duration::ZERO };
        };
        // A call that runs may be the question's own under another spelling, or have begun the subagent that asks.
        let is_sure_to_come = !record.has_running_call()
            && question.subagent.is_none()
            && !question.content.call.tool.is_empty()
            && !self.spec().history.asks_first;
        if is_sure_to_come { self.lag().max(CALL_PATIENCE) } else { self.lag() }
    }

    fn take_event(&mut self, at: SystemTime, event: TurnEvent) {
        self.has_stopped |= matches!(event, TurnEvent::Stopped);
        self.slot.change(|record| match event {
            TurnEvent::Began { .. } => record.admit_late_start(at),
            TurnEvent::Told(remarks) => remarks.into_iter().for_each(|remark| record.take(at, remark)),
            TurnEvent::Asked(open) => record.ask(at, open),
            TurnEvent::Closed(question_id) => record.close_question(at, question_id),
            TurnEvent::Refused => record.is_refused = true,
            TurnEvent::Stopped => record.stop(at),
            TurnEvent::Queued(_) | TurnEvent::Ended(_) => {}
        });
    }

    fn take_lines(&mut self, up_to: Option<SystemTime>) {
        while self.take_line(earliest_time(up_to, self.until)) {}
    }

    fn take_line(&mut self, up_to: Option<SystemTime>) -> bool {
        let line = self.unmerged.pop_front_if(|(at, _)| up_to.is_none_or(|last| *at <= last));
        line.map(|(at, remark)| self.slot.change(|record| record.take(at, remark))).is_some()
    }

    fn look_at_screen(&mut self) {
        let Some((terminal, due)) = self.screen.as_mut().filter(|(_, due)| Instant::now() >= *due) else { return };
        *due = Instant::now() + SCREEN_INTERVAL;
        let (text, now) = (terminal.view().text, SystemTime::now());
        if let Some(mut retry) = self.spec().history.retry_on(&text, now).filter(|_| !self.has_stopped) {
            self.slot.change(|record| {
                retry.key = stable_hash(&format!("{} {}", retry.key, record.request_count()));
                record.take(now, retry);
            });
        }
    }

    async fn end(mut self, at: SystemTime, progress: Progress) {
        self.screen = None;
        self.choose_transcript();
        if self.tail.is_some() {
            let stopped_at = time_of(self.slot.record.borrow().turn.ended_at).unwrap_or(at);
            self.until = if self.has_stopped { self.until } else { earliest_time(self.until, Some(stopped_at)) };
            if !self.await_last_line(stopped_at, &progress).await {
                self.slot.change(|record| record.lose(NO_END, at));
            }
            self.read_subagents(stopped_at.max(at)).await;
        }
        let failure = (progress.status == TurnStatus::Failed).then(|| self.failure(at, &progress.detail));
        self.slot.change(|record| record.end(at, &progress, failure));
        self.history.retire(&self.slot);
    }

    /// Returns false if the transcript is known to lack some of the turn.
    async fn await_last_line(&mut self, stopped_at: SystemTime, progress: &Progress) -> bool {
        let (needs_end, replies_by_hook) = (self.spec().history.needs_end, self.spec().transcript.is_none());
        let is_command = self.slot.record.borrow().turn.prompt.starts_with(['/', '!']) || replies_by_hook;
        let has_reply = progress.status == TurnStatus::Completed && !(progress.reply.is_empty() && is_command);
        let (began, patience) = (Instant::now(), self.lag() * LAGS_AT_END);
        loop {
            self.take_lines(Some(stopped_at));
            let is_whole = |slot: &Slot| {
                let speech = &slot.record.borrow().speech;
                speech.standing() == Standing::End || has_reply && !needs_end && speech.ends_with(&progress.reply)
            };
            while !is_whole(&self.slot) && self.take_line(self.until) {}
            let is_read = !self.has_more || !self.unmerged.is_empty();
            if is_read && is_whole(&self.slot) || self.has_given_up {
                return true;
            }
            let is_late = began.elapsed() > if has_reply || self.has_more { patience } else { LAG };
            // Nothing of this turn can follow a line of the next, or come long after its end.
            if is_late || !self.unmerged.is_empty() || is_read && !self.has_stopped {
                let has_message = self.slot.record.borrow().speech.standing() == Standing::Message;
                return is_read && (!has_reply || has_message && !(needs_end && self.has_stopped));
            }
            if !self.has_more {
                tokio::time::sleep(EAGER).await;
            }
            self.read().await;
        }
    }

    async fn read_subagents(&mut self, until: SystemTime) {
        let Some(own) = self.tail.take().map(|tail| tail.path) else { return };
        let (since, patterns, told) = {
            let record = self.slot.record.borrow();
            let fill = |pattern: &String| pattern.replace("{session}", &record.turn.agent_session_id);
            let patterns = Vec::from_iter(self.spec().history.subagents.iter().map(fill));
            let since = time_of(record.turn.started_at).unwrap_or(until) - TIME_GRAIN;
            (since, patterns, record.subagent_transcripts.clone())
        };
        if patterns.is_empty() && told.is_empty() {
            return;
        }
        let (catalog, agent, path) = (self.history.catalog.clone(), self.agent.clone(), own.clone());
        let read = move || {
            let (folder, mut remarks) = (own.parent().unwrap_or(Path::new("/")), Vec::new());
            let mut files = find_files(folder, &patterns, since);
            files.extend(told.iter().map(|path| folder.join(path)));
            let deadline = Instant::now() + READ_PATIENCE;
            for file in files.into_iter().filter(|file| resolved(file) != resolved(&own)) {
                let (mut tail, mut has_more) = (Tail::new(file, since), true);
                while has_more {
                    let batch = tail.read(&catalog, catalog.spec(agent.as_ref())).ok();
                    let batch = batch.filter(|_| Instant::now() < deadline)?;
                    has_more = batch.has_more;
                    remarks.extend(batch.remarks.into_iter().filter(|(at, remark)| *at <= until && counts(remark)));
                }
            }
            Some(remarks)
        };
        match folders::look(&path, Some(READ_PATIENCE), read).await {
            Ok(Some(remarks)) => self.slot.change(|record| {
                remarks.into_iter().for_each(|(at, remark)| record.take(at, Remark { is_of_subagent: true, ..remark }));
            }),
            _ => self.give_up("The transcripts of its subagents could not be read in time."),
        }
    }

    fn failure(&self, at: SystemTime, detail: &str) -> pb::Failure {
        let (record, catalog) = (self.slot.record.borrow(), &self.history.catalog);
        let words = format!("{}\n{detail}", record.errors);
        let kind = match catalog.failure_kind(self.spec(), &words) {
            _ if record.is_refused => pb::FailureKind::Refused,
            FailureKind::RateLimit => pb::FailureKind::RateLimit,
            FailureKind::Auth => pb::FailureKind::Auth,
            FailureKind::Context => pb::FailureKind::Context,
            FailureKind::Refused => pb::FailureKind::Refused,
            FailureKind::Other => pb::FailureKind::Other,
        };
        let resets = || record.limit_resets.or_else(|| catalog.limit_resets(self.spec(), &words, at));
        let retry_at = (kind == pb::FailureKind::RateLimit).then(resets).flatten();
        pb::Failure { kind: kind.into(), retry_at: retry_at.map(Into::into) }
    }
}

/// Whether a subagent's remark bears on its parent's turn.
fn counts(remark: &Remark) -> bool {
    match &remark.note {
        Note::ToolStarted(call) => call.is_edit,
        note => matches!(note, Note::Usage(..) | Note::Changed(_) | Note::ToolFinished { .. }),
    }
}

fn earliest_time(one: Option<SystemTime>, other: Option<SystemTime>) -> Option<SystemTime> {
    one.into_iter().chain(other).min()
}

fn time_of(stamp: Option<prost_types::Timestamp>) -> Option<SystemTime> {
    stamp?.try_into().ok()
}
