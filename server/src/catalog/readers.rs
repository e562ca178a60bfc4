//! One way in which a transcript's line or a hook's payload tells something of a turn.

use std::borrow::Cow;
use std::time::SystemTime;

use agenthost_core::{Deed, Note, Remark, ToolCall, Usage, clip};
use serde::Deserialize;
use serde_json::{Value, json};
use siphasher::sip::SipHasher13;

use super::history::History;
use super::pattern::{Fields, Template};
use super::times::parse_time;

const MAX_NAME: usize = 256;
/// Of a reason, a title or a path.
const MAX_WORDS: usize = 4096;
/// Counts up to this can be summed without a thought of overflow.
const MAX_COUNT: f64 = 1e12;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reader {
    means: Meaning,
    /// The hook events that it reads, or `*` for any. With none it reads the transcript.
    #[serde(default)]
    names: Vec<String>,
    #[serde(default)]
    when: Fields,
    #[serde(default)]
    unless: Fields,
    /// A pointer to a list, or to a table whose items are then `{"key": …}`. The keys below read each item that
    /// `item` matches and `not_item` does not, and what an item lacks they find in the whole.
    each: Option<String>,
    #[serde(default)]
    item: Fields,
    #[serde(default)]
    not_item: Fields,
    /// Names the call, the message or the request, so that it counts once however often it is written.
    id: Option<Template>,
    /// Its words, path or time, or for `usage` the model. The first that has a value counts.
    #[serde(default)]
    text: Vec<Template>,
    /// A piece's number in its message.
    index: Option<Template>,
    /// When a retry comes.
    at: Option<Template>,
    tool: Option<Template>,
    #[serde(default)]
    input: Vec<Template>,
    /// A call has failed if any of these matches.
    #[serde(default)]
    failed: Fields,
    #[serde(default)]
    tokens: Tokens,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Meaning {
    Text,
    Piece,
    ToolStarted,
    ToolFinished,
    Changed,
    Usage,
    Model,
    Retrying,
    Error,
    LimitResets,
    Title,
    Subagent,
    More,
    End,
}

/// Each is a sum of pointers, such as `/input - /cached`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tokens {
    input: String,
    output: String,
    cache_read: String,
    cache_write: String,
    cost: String,
}

/// A line or a payload, with the tables of its agent and of all agents.
pub(super) struct Source<'a> {
    pub json: &'a Value,
    pub own: &'a History,
    pub common: &'a History,
}

/// With its item's own time, if that has one.
pub type Timed = (Option<SystemTime>, Remark);

impl Source<'_> {
    /// In the order of the items, and for each in that of the readers.
    pub(super) fn read<'a>(&self, readers: impl Iterator<Item = &'a Reader>) -> Vec<Timed> {
        let mut found: Vec<_> = readers.flat_map(|reader| reader.read(self)).collect();
        found.sort_by_key(|(place, _)| *place);
        found.into_iter().map(|(_, timed)| timed).collect()
    }
}

impl Reader {
    pub(super) fn is_for_transcripts(&self) -> bool {
        self.names.is_empty()
    }

    pub(super) fn is_for_event(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == "*" || known == name)
    }

    /// Each with the place of its item.
    fn read(&self, source: &Source) -> Vec<(usize, Timed)> {
        let Source { json, own, common } = *source;
        if !self.when.all_match(json) || self.unless.any_matches(json) {
            return Vec::new();
        }
        let items: Vec<Cow<Value>> = match self.each.as_ref().map(|pointer| json.pointer(pointer)) {
            None => vec![Cow::Borrowed(json)],
            Some(Some(Value::Array(items))) => items.iter().map(Cow::Borrowed).collect(),
            Some(Some(Value::Object(table))) => table.keys().map(|key| Cow::Owned(json!({"key": key}))).collect(),
            Some(_) => Vec::new(),
        };
        let mut whole = None;
        let remark = |(place, item): (usize, &Cow<Value>)| {
            let fill = |template: &Template| template.fill(item).or_else(|| template.fill(json));
            let id = self.id.as_ref().and_then(fill).map(|id| clip(&id, MAX_NAME));
            let note = self.note(source, item, id.clone(), fill)?;
            let name = match (&note, id) {
                (Note::Piece { message, index: Some(index), .. }, _) => format!("{message} {index}"),
                (Note::Piece { .. }, _) | (_, None) => {
                    format!(
                        "{} {place}",
                        whole.get_or_insert_with(|| SipHasher13::new().hash(json.to_string().as_bytes()))
                    )
                }
                (_, Some(id)) => id,
            };
            // Keys are stored, so this must stay as it is.
            let key = SipHasher13::new().hash(format!("{:?} {name}", self.means).as_bytes());
            let is_of_subagent =
                [own, common].iter().any(|it| it.of_subagent.any_matches(item)) || own.of_subagent.any_matches(json);
            Some((place, (own.time_of(item), Remark { key, is_of_subagent, note })))
        };
        items
            .iter()
            .enumerate()
            .filter(|(_, item)| self.item.all_match(item) && !self.not_item.any_matches(item))
            .filter_map(remark)
            .collect()
    }

    fn note(
        &self,
        source: &Source,
        item: &Value,
        id: Option<String>,
        fill: impl Fn(&Template) -> Option<String> + Copy,
    ) -> Option<Note> {
        let text = || self.text.iter().find_map(fill);
        let words = || text().map(|text| clip(&text, MAX_WORDS));
        Some(match self.means {
            Meaning::Text => Note::Text(text()?),
            Meaning::Piece => {
                let index = match &self.index {
                    Some(index) => Some(fill(index)?.parse().ok()?),
                    None => None,
                };
                Note::Piece { message: id.unwrap_or_default(), index, text: text()? }
            }
            Meaning::ToolStarted => {
                let tool = clip(&fill(self.tool.as_ref()?)?, MAX_NAME);
                Note::ToolStarted(describe_call(source, id?, tool, self.input.iter().find_map(fill)))
            }
            Meaning::ToolFinished => Note::ToolFinished { call: id?, failed: self.failed.any_matches(item) },
            Meaning::Changed => Note::Changed(words()?),
            Meaning::Usage => Note::Usage(self.tokens.read(item)?, text().map(|model| clip(&model, MAX_NAME))),
            Meaning::Model => Note::Model(clip(&text()?, MAX_NAME)),
            Meaning::Retrying => {
                let at = self.at.as_ref().and_then(fill).and_then(|at| parse_time(&at));
                Note::Retrying { reason: words().unwrap_or_default(), at }
            }
            Meaning::Error => Note::Error(words()?),
            Meaning::LimitResets => Note::LimitResets(parse_time(&text()?)?),
            Meaning::Title => Note::Title(text().map(|title| clip(&title, MAX_NAME))?),
            Meaning::Subagent => Note::SubagentTranscript(words()?),
            Meaning::More => Note::More,
            Meaning::End => Note::End,
        })
    }
}

fn describe_call(source: &Source, id: String, tool: String, input: Option<String>) -> ToolCall {
    // A tool that takes free text has an input that is no JSON.
    let input = input.map_or(Value::Null, |text| serde_json::from_str(&text).unwrap_or(Value::String(text)));
    let input_json = if input.is_null() { String::new() } else { input.to_string() };
    let call = json!({"tool_input": input});
    let rule = source.own.calls.iter().chain(&source.common.calls).find(|rule| rule.covers(Some(&tool), &call));
    let targets = rule.iter().flat_map(|rule| rule.targets(&call)).map(|target| clip(&target, MAX_WORDS)).collect();
    ToolCall { id, tool, input_json, targets, is_edit: rule.is_some_and(|rule| rule.does == Deed::Edit) }
}

impl Tokens {
    /// `None` unless it has the input and the output. The rest is often left out when it is zero.
    fn read(&self, json: &Value) -> Option<Usage> {
        let sum = |text: &str| {
            let (mut words, number) = (text.split_whitespace(), |pointer| json.pointer(pointer)?.as_f64());
            let mut sum = number(words.next()?)?;
            while let Some((sign, pointer)) = words.next().zip(words.next()) {
                sum += number(pointer).unwrap_or(0.0) * if sign == "-" { -1.0 } else { 1.0 };
            }
            Some(sum).filter(|sum| (0.0..=MAX_COUNT).contains(sum))
        };
        Some(Usage {
            input: sum(&self.input)? as u64,
            output: sum(&self.output)? as u64,
            cache_read: sum(&self.cache_read).unwrap_or(0.0) as u64,
            cache_write: sum(&self.cache_write).unwrap_or(0.0) as u64,
            cost: sum(&self.cost),
        })
    }
}
