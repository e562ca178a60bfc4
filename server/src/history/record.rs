//! One turn's record: its facts, and its events in the order in which they were taken. It does no I/O.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::SystemTime;

use agenthost_core::{
    AgentName, Brief, Happening, Note, OpenQuestion, Origin, Progress, Remark, ToolCall, TurnEvent, TurnStatus, Usage,
    clip,
};
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::watch_turn_response::Event;
use hashlink::{LinkedHashMap, LinkedHashSet};
use prost::Message;

use super::speech::Speech;
use crate::catalog::stable_hash;
use crate::wire;

const MAX_PROMPT: usize = 256 << 10;
const MAX_INPUT: usize = 64 << 10;
const MAX_QUESTION: usize = 256 << 10;
/// One event's text. A longer message comes as several.
const MAX_TEXT: usize = 1 << 20;
const MAX_LINE: usize = 512;
const MAX_LISTED: usize = 1000;
/// All events of a turn. What counts for its facts gets as much again.
pub const MAX_EVENT_BYTES: usize = 16 << 20;
const ENTRY_BYTES: usize = 64;
const TOO_MANY: &str = "The turn has more events than are kept.";
const BEGAN_UNRECORDED: &str = "The turn began before the history had a record of it.";

/// One step of a record, as it is stored. Taking a turn's entries again rebuilds its record.
#[derive(Clone, PartialEq, Message)]
pub struct Entry {
    #[prost(fixed64, tag = 1)]
    pub key: u64,
    /// With no cursor.
    #[prost(message, optional, tag = 2)]
    pub event: Option<pb::WatchTurnResponse>,
    #[prost(message, optional, tag = 3)]
    pub usage: Option<pb::Usage>,
    /// Changed, or with `call` to be changed if that succeeds.
    #[prost(string, repeated, tag = 4)]
    pub files: Vec<String>,
    #[prost(string, tag = 5)]
    pub call: String,
    /// The message of which its text is only a piece.
    #[prost(string, optional, tag = 6)]
    pub piece_of: Option<String>,
    #[prost(string, tag = 7)]
    pub subagent_transcript: String,
    /// Requests may be missing, so no sum would be true.
    #[prost(bool, tag = 8)]
    pub loses_usage: bool,
}

#[derive(Default)]
pub struct Record {
    pub turn: pb::Turn,
    pub title: String,
    pub transcript: String,
    pub entries: Vec<Entry>,
    /// Grows when `turn`, `title` or `transcript` has something new to store.
    pub version: u64,
    pub saved: Saved,
    pub is_over: bool,
    /// It began under an earlier host, and nothing says when.
    pub lacks_start: bool,
    pub speech: Speech,
    pub subagent_transcripts: LinkedHashSet<String>,
    /// Why it waits, until the model answers.
    pub retrying: Option<String>,
    pub errors: String,
    pub limit_resets: Option<SystemTime>,
    pub is_refused: bool,
    cwd: String,
    seen: HashSet<u64>,
    bytes: usize,
    requests: HashMap<u64, pb::Usage>,
    has_lost_usage: bool,
    /// The calls that run, each with its tool and summary.
    calls: HashMap<String, (String, String)>,
    edits: HashMap<String, Vec<String>>,
    /// The open ones, with the start of each one's text.
    questions: LinkedHashMap<String, String>,
}

/// How much of a record the database has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Saved {
    /// Which file has it. A new one has nothing.
    pub file: u64,
    pub version: u64,
    pub entries: usize,
}

impl Record {
    /// What a happening says of whose turn it is. It is quick, and comes before the rest.
    pub fn place(&mut self, Happening { turn: id, at, binding, transcript, facts, what }: &Happening) {
        let (turn, mut is_new) = (&mut self.turn, !matches!(what, TurnEvent::Told(_)));
        let mut fill = |field: &mut String, value: &str| {
            if field.is_empty() && !value.is_empty() {
                (*field, is_new) = (value.into(), true);
            }
        };
        fill(&mut turn.turn_id, id.as_str());
        if let Some(facts) = facts {
            fill(&mut turn.terminal_id, facts.terminal.as_str());
            fill(&mut turn.workspace_id, facts.workspace.as_str());
        }
        // A prompt may wait through a `/clear`, so only a turn that has begun has a conversation.
        let has_begun = turn.started_at.is_some() || matches!(what, TurnEvent::Began { .. });
        if let Some(binding) = binding {
            fill(&mut turn.terminal_id, binding.terminal.as_str());
            fill(&mut turn.workspace_id, binding.workspace.as_str());
            fill(&mut turn.agent_id, binding.agent.as_str());
            let Brief { name, worktree, acp, .. } = binding.brief();
            turn.acp = *acp;
            fill(&mut turn.name, name.as_ref().map_or("", AgentName::as_str));
            if let Some(worktree) = worktree {
                fill(&mut turn.branch, &worktree.branch);
                fill(&mut turn.worktree, &worktree.path);
            }
            fill(&mut self.cwd, binding.cwd.as_deref().unwrap_or_default());
            if let Some(conversation) = &binding.conversation {
                if matches!(what, TurnEvent::Began { .. }) {
                    turn.agent_session_id.clear();
                }
                fill(&mut turn.agent_session_id, conversation.as_str());
            }
        }
        if let Some(transcript) = transcript.as_deref().filter(|path| has_begun && **path != *self.transcript) {
            (self.transcript, is_new) = (transcript.into(), true);
        }
        self.version += u64::from(is_new);
        turn.created_at.get_or_insert((*at).into());
        match what {
            TurnEvent::Queued(prompt) => self.set_prompt(pb::TurnOrigin::Prompted, &prompt.text),
            TurnEvent::Began { origin, is_adopted } => {
                turn.started_at.get_or_insert((*at).into());
                self.lacks_start = *is_adopted;
                match origin {
                    Origin::Typed(text) => self.set_prompt(pb::TurnOrigin::Typed, text.as_deref().unwrap_or_default()),
                    Origin::Agent => self.set_prompt(pb::TurnOrigin::Agent, ""),
                    Origin::Prompted | Origin::Unknown => {}
                }
            }
            TurnEvent::Ended(_) if facts.is_some() => turn.set_origin(pb::TurnOrigin::Prompted),
            _ => {}
        }
    }

    fn set_prompt(&mut self, origin: pb::TurnOrigin, text: &str) {
        self.turn.set_origin(origin);
        self.turn.prompt = clip(text, MAX_PROMPT);
        self.turn.truncated |= text.len() > MAX_PROMPT;
    }

    /// Goes on from what an earlier host stored. Nothing but [`Self::place`] may have run.
    pub fn restore(&mut self, stored: Self) {
        let (fresh, version) = (std::mem::take(&mut self.turn), self.version + 1);
        let Self { mut turn, title, transcript, entries, saved, .. } = stored;
        self.lacks_start &= turn.started_at.is_none();
        turn.started_at = turn.started_at.or(fresh.started_at);
        if turn.agent_session_id.is_empty() {
            turn.agent_session_id = fresh.agent_session_id;
        }
        // The entries tell these again.
        (turn.files_changed, turn.denied, turn.usage) = Default::default();
        if self.transcript.is_empty() {
            self.transcript = transcript;
        }
        (self.turn, self.title, self.saved, self.version) = (turn, title, saved, version);
        for entry in entries {
            self.speech.recall(&entry);
            self.push(entry);
        }
    }

    /// Call it once it is known that no earlier host has the turn's start.
    pub fn admit_late_start(&mut self, at: SystemTime) {
        if std::mem::take(&mut self.lacks_start) {
            self.lose(BEGAN_UNRECORDED, at);
        }
    }

    pub fn take(&mut self, at: SystemTime, Remark { key, is_of_subagent, note }: Remark) {
        let entry = Entry { key, ..Entry::default() };
        let is_own = !is_of_subagent;
        match note {
            Note::Usage(usage, model) => {
                self.turn.model = model.filter(|_| is_own).unwrap_or(std::mem::take(&mut self.turn.model));
                let usage = Some(on_the_wire(usage));
                if self.requests.get(&key) != usage.as_ref() {
                    self.seen.remove(&key);
                    self.add(Entry { usage, ..entry }, at, None);
                }
            }
            Note::Changed(file) => self.add(Entry { files: vec![self.whole_path(&file)], ..entry }, at, None),
            Note::SubagentTranscript(path) => self.add(Entry { subagent_transcript: path, ..entry }, at, None),
            Note::ToolStarted(call) => self.start_call(entry, at, call, is_own),
            Note::ToolFinished { call, failed } => {
                let files = self.edits.remove(&call).filter(|_| !failed).unwrap_or_default();
                let tool = self.calls.get(&call).map(|(tool, _)| tool.clone());
                let event = tool.map(|tool| Event::ToolFinished(pb::ToolFinished { call_id: call, tool, failed }));
                if is_own {
                    self.speech.expect_more();
                }
                if event.is_some() || !files.is_empty() {
                    self.add(Entry { files, ..entry }, at, event);
                }
            }
            _ if is_of_subagent => {}
            Note::Text(text) => {
                let new = self.speech.hear_message(text, self.seen.contains(&key));
                self.say(entry, at, &new);
            }
            Note::Piece { message, index, text } => {
                if let Some(new) = self.speech.hear_piece(&message, index, &text, self.seen.contains(&key)) {
                    self.say(Entry { piece_of: Some(message), ..entry }, at, &new);
                }
            }
            Note::Retrying { reason, at: retry_at } => {
                let retrying = pb::Retrying { reason, retry_at: retry_at.map(Into::into) };
                self.add(entry, at, Some(Event::Retrying(retrying)));
            }
            Note::Model(model) => self.turn.model = model,
            Note::Error(words) => self.errors = clip(&format!("{words}\n{}", self.errors), MAX_INPUT),
            Note::LimitResets(time) => self.limit_resets = self.limit_resets.max(Some(time)),
            Note::Title(title) => self.title = title,
            Note::More => self.speech.expect_more(),
            Note::End => self.speech.end(),
        }
    }

    fn start_call(&mut self, mut entry: Entry, at: SystemTime, call: ToolCall, is_own: bool) {
        let ToolCall { id, tool, input_json, targets, is_edit } = call;
        if is_edit {
            (entry.call, entry.files) = (id.clone(), targets.iter().map(|path| self.whole_path(path)).collect());
        }
        if is_own {
            self.speech.expect_more();
        } else if !is_edit {
            return;
        }
        let (summary, truncated) = (clip(&targets.join("\n"), MAX_LINE), input_json.len() > MAX_INPUT);
        let started =
            pb::ToolStarted { call_id: id, tool, summary, input_json: clip(&input_json, MAX_INPUT), truncated };
        self.add(entry, at, is_own.then_some(Event::ToolStarted(started)));
    }

    fn whole_path(&self, path: &str) -> String {
        Path::new(&self.cwd).join(path).components().collect::<std::path::PathBuf>().to_string_lossy().into()
    }

    fn say(&mut self, entry: Entry, at: SystemTime, mut text: &str) {
        for part in 0.. {
            let start;
            (start, text) = text.split_at(text.floor_char_boundary(MAX_TEXT));
            let event = (!start.is_empty()).then(|| Event::Text(start.into()));
            self.add(Entry { key: entry.key.wrapping_add(part), ..entry.clone() }, at, event);
            if text.is_empty() {
                break;
            }
        }
    }

    /// Whether the call that `open` asks about has been seen to start.
    pub fn has_call_of(&self, open: &OpenQuestion) -> bool {
        let content = &open.question.content;
        let summary = clip(&content.call.targets.join("\n"), MAX_LINE);
        let is_it = |(tool, known): &(String, String)| {
            if summary.is_empty() { *tool == content.call.tool } else { *known == summary }
        };
        self.calls.values().any(is_it)
    }

    pub fn has_running_call(&self) -> bool {
        !self.calls.is_empty()
    }

    pub fn is_asking(&self) -> bool {
        !self.questions.is_empty()
    }

    /// How many requests it has made, which tells one run of retries from the next.
    pub fn request_count(&self) -> usize {
        self.requests.len()
    }

    pub fn ask(&mut self, at: SystemTime, mut open: OpenQuestion) {
        if open.question.content.bytes() > MAX_QUESTION {
            open.question.content = open.question.content.cut(MAX_INPUT).into();
        }
        self.add(keyed("asked", &open.id), at, Some(Event::Question(wire::question(&open))));
    }

    /// A question is closed once, by the first word of it.
    pub fn answer(&mut self, at: SystemTime, answered: pb::Answered) {
        let text = clip(&answered.text, MAX_LINE);
        self.add(keyed("closed", &answered.question_id), at, Some(Event::Answered(pb::Answered { text, ..answered })));
    }

    pub fn close_question(&mut self, at: SystemTime, question_id: String) {
        if let Some(text) = self.questions.get(&question_id).cloned() {
            self.answer(at, pb::Answered { question_id, text, ..Default::default() });
        }
    }

    /// Events are missing, and usage may be.
    pub fn lose(&mut self, reason: &str, at: SystemTime) {
        self.add(Entry { loses_usage: true, ..keyed("gap", reason) }, at, Some(gap(reason)));
    }

    pub fn skip(&mut self, reason: &str, at: SystemTime) {
        self.add(keyed("gap", reason), at, Some(gap(reason)));
    }

    pub fn stop(&mut self, at: SystemTime) {
        (self.turn.ended_at, self.retrying, self.version) = (Some(at.into()), None, self.version + 1);
    }

    pub fn begin_again(&mut self) {
        self.turn.ended_at = None;
        self.limit_resets = None;
        self.errors.clear();
        self.speech.expect_more();
        self.version += 1;
    }

    pub fn end(&mut self, at: SystemTime, progress: &Progress, failure: Option<pb::Failure>) {
        for question_id in Vec::from_iter(self.questions.keys().cloned()) {
            self.close_question(at, question_id);
        }
        let turn = &mut self.turn;
        (turn.status, turn.failure) = (wire::turn_status(progress.status), failure);
        (turn.reply, turn.detail) = (progress.reply.to_string(), progress.detail.clone());
        turn.timed_out = progress.timed_out;
        // Some agents' hooks have no reply, and only a caller's turn has had it read from the transcript.
        if progress.status == TurnStatus::Completed
            && turn.reply.is_empty()
            && turn.origin() != pb::TurnOrigin::Prompted
        {
            turn.reply = clip(self.speech.last_words(), 3 * MAX_TEXT);
        }
        turn.ended_at.get_or_insert(at.into());
        (self.is_over, self.version) = (true, self.version + 1);
    }

    pub fn is_saved(&self) -> bool {
        (self.saved.version, self.saved.entries) == (self.version, self.entries.len())
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.turn.prompt.len() + self.turn.reply.len() + 16 * ENTRY_BYTES
    }

    fn add(&mut self, mut entry: Entry, at: SystemTime, event: Option<Event>) {
        let stamp = |event| pb::WatchTurnResponse { cursor: String::new(), at: Some(at.into()), event: Some(event) };
        if self.seen.contains(&entry.key) || self.has_lost_usage && self.bytes > 2 * MAX_EVENT_BYTES {
            return;
        }
        if self.bytes <= MAX_EVENT_BYTES {
            entry.event = event.map(stamp);
            return self.push(entry);
        }
        let notice = Entry { event: Some(stamp(gap(TOO_MANY))), ..keyed("gap", TOO_MANY) };
        if !self.seen.contains(&notice.key) {
            self.push(notice);
        }
        entry.loses_usage |= self.bytes > 2 * MAX_EVENT_BYTES;
        if entry != (Entry { key: entry.key, piece_of: entry.piece_of.clone(), ..Entry::default() }) {
            self.push(entry);
        }
    }

    fn push(&mut self, entry: Entry) {
        self.seen.insert(entry.key);
        self.bytes += entry.encoded_len() + ENTRY_BYTES;
        let event = entry.event.as_ref().and_then(|event| event.event.as_ref());
        event.into_iter().for_each(|event| self.follow(event));
        if !entry.call.is_empty() {
            self.edits.insert(entry.call.clone(), entry.files.clone());
        } else {
            for file in &entry.files {
                if !self.turn.files_changed.contains(file) {
                    self.turn.truncated |= !list(&mut self.turn.files_changed, file);
                }
            }
        }
        if !entry.subagent_transcript.is_empty() {
            self.subagent_transcripts.insert(entry.subagent_transcript.clone());
        }
        self.has_lost_usage |= entry.loses_usage;
        if let Some(usage) = entry.usage {
            let is_revised = self.requests.insert(entry.key, usage).is_some();
            let sum = self.turn.usage.filter(|_| !is_revised).map(|sum| add_usage(sum, usage));
            (self.turn.usage, self.retrying) =
                (sum.or_else(|| self.requests.values().copied().reduce(add_usage)), None);
        }
        self.turn.usage.take_if(|_| self.has_lost_usage);
        self.entries.push(entry);
    }

    fn follow(&mut self, event: &Event) {
        self.retrying = None;
        match event {
            Event::ToolStarted(call) => {
                self.calls.insert(call.call_id.clone(), (call.tool.clone(), call.summary.clone()));
            }
            Event::ToolFinished(call) => {
                self.calls.remove(&call.call_id);
                self.edits.remove(&call.call_id);
            }
            Event::Question(question) => {
                self.questions.insert(question.question_id.clone(), clip(&question.text, MAX_LINE));
            }
            Event::Answered(answered) => {
                self.questions.remove(&answered.question_id);
                self.turn.truncated |= answered.denied && !list(&mut self.turn.denied, &answered.text);
            }
            Event::Retrying(retrying) => self.retrying = Some(retrying.reason.clone()),
            _ => {}
        }
        self.speech.follow(matches!(event, Event::Text(_)));
    }
}

/// Returns whether there was room.
fn list(items: &mut Vec<String>, item: &str) -> bool {
    let has_room = items.len() < MAX_LISTED;
    items.extend(has_room.then(|| item.into()));
    has_room
}

fn keyed(kind: &str, name: &str) -> Entry {
    Entry { key: stable_hash(&format!("{kind} {name}")), ..Entry::default() }
}

pub fn gap(reason: &str) -> Event {
    Event::Gap(pb::TurnGap { reason: reason.into() })
}

fn on_the_wire(Usage { input, output, cache_read, cache_write, cost }: Usage) -> pb::Usage {
    pb::Usage {
        input_tokens: input,
        output_tokens: output,
        cache_read_tokens: cache_read,
        cache_write_tokens: cache_write,
        cost_usd: cost,
    }
}

/// The cost is the sum of those that were stated.
pub fn add_usage(one: pb::Usage, other: pb::Usage) -> pb::Usage {
    pb::Usage {
        input_tokens: one.input_tokens.saturating_add(other.input_tokens),
        output_tokens: one.output_tokens.saturating_add(other.output_tokens),
        cache_read_tokens: one.cache_read_tokens.saturating_add(other.cache_read_tokens),
        cache_write_tokens: one.cache_write_tokens.saturating_add(other.cache_write_tokens),
        cost_usd: [one.cost_usd, other.cost_usd].into_iter().flatten().reduce(|one, other| one + other),
    }
}
