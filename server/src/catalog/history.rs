//! The `[history]` table of a data file: where an agent tells what happens in a turn.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use agenthost_core::{Note, Remark, clip};
use serde::Deserialize;
use serde_json::Value;

use super::pattern::{Fields, Pattern, Template};
use super::questions::CallRule;
use super::readers::{Reader, Source, Timed};
use super::times::{parse_clock, parse_span, parse_time};
use super::{Agent, AgentSpec, Catalog, stable_hash};
use crate::environment::Environment;

const MAX_REASON: usize = 2048;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    pub(super) readers: Vec<Reader>,
    /// Where a transcript's line has its time.
    pub(super) time: Vec<Template>,
    /// A line or a payload in which any of these matches is a subagent's.
    pub(super) of_subagent: Fields,
    /// Finds the targets of a tool call, given as `tool_name` and `tool_input`. Consulted before the common ones.
    pub(super) calls: Vec<CallRule>,
    /// Where the transcript is under the home folder, for an agent whose hooks tell that late.
    transcript: Option<String>,
    /// The transcripts of its subagents, from the folder of its own. `*` matches any part of a name.
    pub subagents: Vec<String>,
    /// It writes a turn's usage after its reply, so only an `end` line says that the transcript has it all.
    pub needs_end: bool,
    /// It writes a call down only once that is allowed, so a question waits only `lag` for the lines before it.
    pub asks_first: bool,
    /// How long an event waits for the transcript's lines before it. A turn's end waits six times as long.
    #[serde(with = "humantime_serde")]
    pub lag: Option<Duration>,
    /// Finds a retry on its screen. The groups `reason`, `attempt` and `wait` are all optional.
    retry_on_screen: Option<Pattern>,
    /// The first whose words are in a failure's reason gives its kind. Consulted before the common ones.
    failures: Vec<FailureRule>,
    /// These find in a failure's reason when the limit resets: as the group `wait`, or as `clock` with `date` and `zone`.
    resets: Vec<Pattern>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct FailureRule {
    kind: FailureKind,
    words: Pattern,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    RateLimit,
    Auth,
    Context,
    Refused,
    Other,
}

impl History {
    pub fn reads_transcript(&self) -> bool {
        self.readers.iter().any(Reader::is_for_transcripts)
    }

    pub fn reads_screen(&self) -> bool {
        self.retry_on_screen.is_some()
    }

    pub fn time_of(&self, json: &Value) -> Option<SystemTime> {
        self.time.iter().find_map(|template| parse_time(&template.fill(json)?))
    }

    /// The retry that the screen shows. Its key is the same for as long as that attempt is.
    pub fn retry_on(&self, screen: &str, now: SystemTime) -> Option<Remark> {
        let pattern = self.retry_on_screen.as_ref().filter(|pattern| pattern.is_match(screen))?;
        let group = |name| pattern.first(name, screen).map(|text| Vec::from_iter(text.split_whitespace()).join(" "));
        let reason = clip(&group("reason").unwrap_or_default(), MAX_REASON);
        let at = group("wait").and_then(|wait| now.checked_add(parse_span(&wait)?));
        let key = stable_hash(&group("attempt").unwrap_or_default());
        Some(Remark { key, is_of_subagent: false, note: Note::Retrying { reason, at } })
    }
}

impl Agent {
    pub fn expected_transcript(&self, conversation: &str, env: &Environment) -> Option<PathBuf> {
        let name = self.spec.history.transcript.as_ref().filter(|_| !conversation.contains('/'))?;
        Some(self.installed_path(&name.replace("{session}", conversation), env))
    }
}

impl Catalog {
    /// What a transcript's line tells.
    pub fn read_line(&self, spec: &AgentSpec, json: &Value) -> Vec<Timed> {
        let source = Source { json, own: &spec.history, common: &self.vocabulary.history };
        source.read(spec.history.readers.iter().filter(|reader| reader.is_for_transcripts()))
    }

    /// What the payload of the event `name` tells.
    pub(super) fn read_payload(&self, spec: &AgentSpec, name: &str, json: &Value) -> Vec<Remark> {
        let (own, common) = (&spec.history, &self.vocabulary.history);
        let readers = own.readers.iter().chain(&common.readers).filter(|reader| reader.is_for_event(name));
        Source { json, own, common }.read(readers).into_iter().map(|(_, remark)| remark).collect()
    }

    pub fn failure_kind(&self, spec: &AgentSpec, words: &str) -> FailureKind {
        let mut rules = spec.history.failures.iter().chain(&self.vocabulary.history.failures);
        rules.find(|rule| rule.words.is_match(words)).map_or(FailureKind::Other, |rule| rule.kind)
    }

    /// When the limit resets, by the words of a failure that was told at `now`.
    pub fn limit_resets(&self, spec: &AgentSpec, words: &str, now: SystemTime) -> Option<SystemTime> {
        spec.history.resets.iter().chain(&self.vocabulary.history.resets).find_map(|pattern| {
            let group = |name| pattern.first(name, words);
            match group("wait") {
                Some(wait) => now.checked_add(parse_span(&wait)?),
                None => parse_clock(&group("clock")?, group("date").as_deref(), group("zone").as_deref(), now),
            }
        })
    }
}
