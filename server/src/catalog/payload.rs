//! Turns an agent's event and payload into a hook.

use std::hash::Hasher;
use std::sync::LazyLock;

use agenthost_core::{Asked, ConversationId, Hook, QuestionKind, Route, Signal, clip, quoted};
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use super::pattern::{Fields, Template};
use super::questions::{self, Found};
use super::{Agent, Catalog};

const MAX_DETAIL: usize = 2048;
const MAX_NAME: usize = 256;
const MAX_PATH: usize = 4096;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EventRule {
    names: Vec<String>,
    #[serde(default)]
    when: Fields,
    #[serde(default)]
    unless: Fields,
    #[serde(default)]
    means: Signal,
    /// The kind of question, where its call does not tell. Unset: a permission.
    asks: Option<QuestionKind>,
    /// It counts only in a terminal whose screen the host cannot see. Elsewhere a rule reads more from the screen.
    #[serde(default)]
    without_screen: bool,
    /// It is only for the history's readers, and changes no binding.
    #[serde(default)]
    for_history: bool,
    /// Why the event says nothing of the agent.
    ignore: Option<String>,
}

impl EventRule {
    fn covers(&self, name: &str, payload: &Value) -> bool {
        fn letters(name: &str) -> impl Iterator<Item = char> {
            name.chars().filter(|letter| letter.is_alphanumeric()).map(|letter| letter.to_ascii_lowercase())
        }
        let name = name.strip_prefix("EVENT_TYPE_").unwrap_or(name);
        self.names.iter().any(|known| letters(known).eq(letters(name)))
            && self.when.all_match(payload)
            && !self.unless.any_matches(payload)
    }
}

/// Where a payload keeps each field. An agent's list replaces the common one.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PayloadFields {
    event: Option<Vec<Template>>,
    session: Option<Vec<Template>>,
    cwd: Option<Vec<Template>>,
    subagent: Option<Vec<Template>>,
    turn: Option<Vec<Template>>,
    tool: Option<Vec<Template>>,
    tool_name: Option<Vec<Template>>,
    tool_input: Option<Vec<Template>>,
    question: Option<Vec<Template>>,
    failure: Option<Vec<Template>>,
    prompt: Option<Vec<Template>>,
    reply: Option<Vec<Template>>,
    transcript: Option<Vec<Template>>,
    /// Any of these in a stop says that work goes on or is planned, so the agent must not hibernate.
    work_left: Option<Fields>,
}

/// An event as a caller told it. What it sets outranks the payload.
#[derive(Debug, Clone, Default)]
pub struct RawEvent {
    pub name: Option<String>,
    pub conversation: Option<ConversationId>,
    pub prompt: Option<String>,
    pub reply: Option<String>,
    pub payload: Value,
    pub payload_is_cut: bool,
    /// Its hook waits for an answer.
    pub waits: bool,
    /// The host sees its terminal's screen.
    pub has_screen: bool,
}

/// An event that says nothing of the agent.
#[derive(Debug, PartialEq, Eq)]
pub struct Meaningless {
    pub name: String,
    pub because: String,
}

impl Catalog {
    pub fn interpret(&self, agent: Option<&Agent>, raw: RawEvent) -> Result<Hook, Meaningless> {
        let RawEvent { name, conversation, prompt, reply, payload, payload_is_cut, waits, has_screen } = raw;
        let field = |pick: fn(&PayloadFields) -> &Option<Vec<Template>>| {
            let own = agent.and_then(|agent| pick(&agent.spec.payload).as_ref());
            own.or(pick(&self.vocabulary.payload).as_ref())?.iter().find_map(|template| template.fill(&payload))
        };
        let name = clip(&name.or_else(|| field(|fields| &fields.event)).unwrap_or_default(), MAX_NAME);
        let meaningless = |because: String| Meaningless { name: name.clone(), because };
        let has_sent = |other: &Agent| other.spec.hooks.signature.as_ref().is_some_and(|it| it.all_match(&payload));
        if let Some((named, sender)) = agent.filter(|named| !has_sent(named)).zip(self.agents().find(|it| has_sent(it)))
        {
            return Err(meaningless(format!("{} ran a hook that is meant for {}", sender.id, named.id)));
        }
        let mut rules = agent.into_iter().flat_map(|agent| &agent.spec.events).chain(&self.vocabulary.events);
        let rule = rules.find(|rule| !(rule.without_screen && has_screen) && rule.covers(&name, &payload)).ok_or_else(
            || match name.as_str() {
                "" if payload.is_null() => meaningless("its payload is not JSON, or did not come in time".into()),
                "" => meaningless("its payload names no event".into()),
                _ => meaningless(format!("{} is not a known event", quoted(&name))),
            },
        )?;
        if let Some(because) = &rule.ignore {
            return Err(meaningless(because.clone()));
        }
        let conversation = match conversation {
            Some(given) => Some(given),
            None => ConversationId::optional(&field(|fields| &fields.session).unwrap_or_default())
                .map_err(|error| meaningless(error.message))?,
        };
        let detail = (rule.means == Signal::Failed).then(|| reply.clone().or_else(|| field(|fields| &fields.failure)));
        let path = |path: Option<String>| path.filter(|path| path.starts_with('/') && path.len() <= MAX_PATH);
        let (spec, tool) = (agent.map_or(&self.vocabulary, |agent| &agent.spec), field(|fields| &fields.tool_name));
        let mut calls = spec.questions.calls.iter().chain(&self.vocabulary.questions.calls);
        let call = calls.find(|call| call.covers(tool.as_deref(), &payload));
        let call_key = tool.clone().filter(|_| call.is_some_and(|call| call.is_answered_in_input()));
        let content = || {
            let found = Found {
                payload: &payload,
                is_cut: payload_is_cut,
                text: prompt.clone().or_else(|| field(|fields| &fields.question)),
                tool: tool.clone(),
                input: field(|fields| &fields.tool_input),
                cwd: path(field(|fields| &fields.cwd)),
                kind: rule.asks.unwrap_or(QuestionKind::Permission),
            };
            questions::content(call, found)
        };
        let announced = (rule.means == Signal::ToolStarted && spec.questions.unannounced).then(|| content().into());
        let asked = (rule.means == Signal::Question).then(|| {
            let mut content = content();
            content.by_keys = spec.offer_by_keys(&content);
            content.by_hook = self.answers(spec).offer(&content, &payload);
            let by_hook = if spec.answers.shows_dialog { Route::Hook } else { Route::HookAlone };
            let route = if waits { by_hook } else { Route::Keys };
            let lacks_input = tool.is_none() && call.is_some();
            Asked {
                content: content.into(),
                route,
                lacks_input,
                joins_others: spec.questions.at_once,
                ..Asked::default()
            }
        });
        let (prompt, reply) =
            (prompt.or_else(|| field(|fields| &fields.prompt)), reply.or_else(|| field(|fields| &fields.reply)));
        // The hook marks a top-level string that it cuts. Of a nested one, the list around it may have been cut too.
        let is_whole = |text: &String| {
            !text.ends_with('…') && payload.as_object().is_some_and(|members| members.values().any(|it| it == text))
        };
        let is_cut = payload_is_cut
            && match rule.means {
                Signal::Submitted | Signal::PlanApproved => prompt.as_ref().is_some_and(|prompt| !is_whole(prompt)),
                _ => !reply.as_ref().is_some_and(is_whole),
            };
        let work_left = spec.payload.work_left.as_ref().or(self.vocabulary.payload.work_left.as_ref());
        let work_left = work_left.filter(|_| matches!(rule.means, Signal::Stop | Signal::FinalStop));
        Ok(Hook {
            signal: rule.means,
            leaves_work: work_left.filter(|it| it.any_is_in(&payload)).map(|it| it.any_matches(&payload)),
            conversation,
            cwd: path(field(|fields| &fields.cwd)).map(Into::into),
            subagent: field(|fields| &fields.subagent).map(|id| clip(&id, MAX_NAME)),
            turn: field(|fields| &fields.turn).map(|id| clip(&id, MAX_NAME)),
            tool: call_key.or_else(|| field(|fields| &fields.tool)).map(|call| stable_hash(&call)),
            detail: detail.flatten().map(|detail| clip(&detail, MAX_DETAIL)),
            asked,
            call: announced,
            prompt,
            reply,
            is_cut,
            transcript: path(field(|fields| &fields.transcript)),
            remarks: self.read_payload(spec, &name, &payload),
            only_remarks: rule.for_history,
            name,
            ..Hook::default()
        })
    }
}

/// An open question stores this. So it is pinned to what format 1 used, whatever the standard library does later.
pub fn stable_hash(text: &str) -> u64 {
    let mut hasher = siphasher::sip::SipHasher13::new();
    hasher.write(text.as_bytes());
    hasher.write_u8(0xff);
    hasher.finish()
}

/// JavaScript agents that cut a string can leave half a surrogate pair, which strict JSON refuses.
pub fn parse_payload(text: &str) -> serde_json::Result<Value> {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
            .expect("a valid pattern")
    });
    let mend = |escape: &Captures| if escape.get(1).is_some() { "\u{fffd}".to_owned() } else { escape[0].to_owned() };
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&ESCAPES.replace_all(text, mend)))
}
