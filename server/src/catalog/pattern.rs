//! Conditions on a screen or a JSON value, as the data files write them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use agenthost_core::{Status, View};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A regular expression. It is compiled on first use, since a host needs few of the catalog's.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(Arc<(String, OnceLock<Option<Regex>>)>);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        regex_syntax::parse(&text).map_err(|error| error.to_string())?;
        Ok(Self(Arc::new((text, OnceLock::new()))))
    }
}

impl Serialize for Pattern {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.0)
    }
}

impl Pattern {
    fn regex(&self) -> Option<&Regex> {
        let (text, compiled) = &*self.0;
        let compile = || Regex::new(text).inspect_err(|error| tracing::warn!("{text} never matches: {error}")).ok();
        compiled.get_or_init(compile).as_ref()
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text))
    }

    /// The group `name` of the first match.
    pub fn first(&self, name: &str, text: &str) -> Option<String> {
        Some(self.regex()?.captures(text)?.name(name)?.as_str().to_owned())
    }

    /// The group `name` of every match.
    pub fn all(&self, name: &str, text: &str) -> Vec<String> {
        let matches = self.regex().into_iter().flat_map(|regex| regex.captures_iter(text));
        matches.filter_map(|found| Some(found.name(name)?.as_str().to_owned())).collect()
    }

    /// The group named `detail` of the last match, on one line.
    pub fn detail(&self, text: &str) -> Option<String> {
        let found = self.regex()?.captures_iter(text).last()?.name("detail")?;
        Some(found.as_str().split_whitespace().collect::<Vec<_>>().join(" "))
    }
}

/// How a terminal must look. Every key that is set must hold.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Look {
    /// The program's own report, as `STATE` or `STATE: MESSAGE`. Where there is one, the title is not looked at.
    /// Where there is none, the title's keys stand in for it, and a look with none of those does not hold.
    status: Option<Pattern>,
    title: Option<Pattern>,
    not_title: Option<Pattern>,
    screen: Option<Pattern>,
    not_screen: Option<Pattern>,
    /// The screen as one line, with a single space for each run of blanks and borders. So it is the same at any width.
    words: Option<Pattern>,
    not_words: Option<Pattern>,
    bracketed_paste: Option<bool>,
}

impl Look {
    pub(super) fn ending_in(words: &str) -> Result<Self, String> {
        Ok(Self { words: Some(format!("{}$", regex::escape(words)).try_into()?), ..Self::default() })
    }

    pub fn holds(&self, view: &View) -> bool {
        self.holds_with(view, true)
    }

    /// For a look that is waited for: an idle agent may never set its title again.
    pub fn may_hold(&self, view: &View) -> bool {
        self.holds_with(view, !view.title_in_doubt)
    }

    fn holds_with(&self, view: &View, counts_title: bool) -> bool {
        let is = |pattern: &Option<Pattern>, text: &str, wanted: bool| {
            pattern.as_ref().is_none_or(|pattern| pattern.is_match(text) == wanted)
        };
        let has_state = match (&self.status, &view.status) {
            (Some(pattern), Some(Status { state, message, .. })) if message.is_empty() => {
                pattern.is_match(state.name())
            }
            (Some(pattern), Some(Status { state, message, .. })) => {
                pattern.is_match(&format!("{}: {message}", state.name()))
            }
            (Some(_), None) if self.title.is_none() && self.not_title.is_none() => false,
            _ => !counts_title || is(&self.title, &view.title, true) && is(&self.not_title, &view.title, false),
        };
        has_state
            && self.bracketed_paste.is_none_or(|wanted| wanted == view.bracketed_paste)
            && is(&self.screen, &view.text, true)
            && is(&self.not_screen, &view.text, false)
            && (self.words.is_none() && self.not_words.is_none() || {
                let words = view.text.split(|sign: char| sign.is_whitespace() || is_border(sign));
                let words = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
                is(&self.words, &words, true) && is(&self.not_words, &words, false)
            })
    }

    pub fn reads_status(&self) -> bool {
        self.status.is_some()
    }

    /// Whether anything that a running program draws or reports could fail it.
    pub fn can_fail(&self) -> bool {
        self.reads_screen() || self.reads_status() || self.title.is_some() || self.not_title.is_some()
    }

    pub fn reads_screen(&self) -> bool {
        [&self.screen, &self.not_screen, &self.words, &self.not_words].iter().any(|pattern| pattern.is_some())
    }

    /// With `value` in place of `word` in what the screen must show.
    pub(super) fn with(&self, word: &str, value: &str) -> Self {
        let fill = |pattern: &Pattern| Pattern(Arc::new((pattern.0.0.replace(word, value), OnceLock::new())));
        Self { screen: self.screen.as_ref().map(fill), words: self.words.as_ref().map(fill), ..self.clone() }
    }

    /// Whether a blank terminal would fail it, so that holding says that some program is up.
    pub fn needs_output(&self) -> bool {
        !self.holds(&View::default())
    }

    pub fn detail(&self, view: &View) -> Option<String> {
        self.screen.as_ref()?.detail(&view.text)
    }
}

/// The lines and blocks that boxes are drawn with.
pub fn is_border(sign: char) -> bool {
    ('\u{2500}'..='\u{259f}').contains(&sign)
}

/// JSON pointers, each with a pattern for its value. A value that is no string is matched as compact JSON.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fields(BTreeMap<String, Pattern>);

impl Fields {
    pub fn all_match(&self, json: &Value) -> bool {
        self.0.iter().all(|field| field_matches(json, field))
    }

    pub fn any_matches(&self, json: &Value) -> bool {
        self.0.iter().any(|field| field_matches(json, field))
    }

    /// Whatever its value.
    pub fn any_is_in(&self, json: &Value) -> bool {
        self.0.keys().any(|pointer| lookup(json, pointer).is_some())
    }
}

fn field_matches(json: &Value, (pointer, pattern): (&String, &Pattern)) -> bool {
    lookup(json, pointer).is_some_and(|text| pattern.is_match(&text))
}

/// The text at a JSON pointer, in which `-1` is a list's last item.
fn lookup<'a>(json: &'a Value, pointer: &str) -> Option<Cow<'a, str>> {
    let found = pointer.split('/').skip(1).try_fold(json, |value, step| match value {
        Value::Array(items) if step == "-1" => items.last(),
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => value.get(step),
    });
    match found? {
        Value::Null => None,
        Value::String(text) => Some(text.into()),
        other => Some(other.to_string().into()),
    }
}

/// Text with `{/json/pointer}` gaps.
#[derive(Debug, Clone, Deserialize)]
#[serde(transparent)]
pub struct Template(String);

impl Template {
    /// The value itself, for a template that is one pointer and nothing else.
    pub fn value<'a>(&self, json: &'a Value) -> Option<&'a Value> {
        json.pointer(self.0.strip_prefix('{')?.strip_suffix('}')?)
    }

    /// `None` unless every pointer has a non-empty value.
    pub fn fill(&self, json: &Value) -> Option<String> {
        let (mut rest, mut filled) = (self.0.as_str(), String::new());
        while let Some(start) = rest.find("{/") {
            let end = start + rest[start..].find('}')?;
            filled += &rest[..start];
            filled += &lookup(json, &rest[start + 1..end]).filter(|text| !text.is_empty())?;
            rest = &rest[end + 1..];
        }
        Some(filled + rest)
    }
}
