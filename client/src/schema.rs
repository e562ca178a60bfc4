//! A JSON Schema that a reply must fit, and the search for JSON among an agent's words.

use std::{fmt, sync::Arc};

use serde_json::Value;
use tonic::Status;

use crate::status::invalid;

const LOCATION: &str = "urn:agenthost:schema";
const MAX_BYTES: usize = 256 << 10;
const MAX_FAULT_CHARS: usize = 2000;

#[derive(Clone)]
pub struct Schema {
    source: Value,
    compiled: Arc<(boon::Schemas, boon::SchemaIndex)>,
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Schema({})", self.source)
    }
}

impl Schema {
    /// Drafts 4 to 2020-12. It may refer to nothing outside itself, since the agent is shown only this.
    pub fn parse(text: &str) -> Result<Self, Status> {
        if text.len() > MAX_BYTES {
            return Err(invalid("The schema is over 256 KiB. It goes into the prompt, so shorten it."));
        }
        let not_json = |error| invalid(format!("The schema is not JSON: {error}. Mend it."));
        let source: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(not_json)?;
        let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
        compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
        let broken = |error| invalid(format!("The schema is broken. Mend it: {error:#}"));
        compiler.add_resource(LOCATION, source.clone()).map_err(broken)?;
        let index = compiler.compile(LOCATION, &mut schemas).map_err(broken)?;
        Ok(Self { source, compiled: Arc::new((schemas, index)) })
    }

    /// What a prompt ends with.
    pub(crate) fn instruction(&self) -> String {
        let mut sorted = self.source.clone();
        sorted.sort_all_objects();
        format!("End your final reply with one JSON value that fits this JSON Schema:\n{sorted}")
    }

    /// The JSON that the reply ends with, or what is wrong with it. An earlier value may be a draft, so it never counts.
    pub fn check(&self, reply: &str) -> Result<Value, String> {
        let ((schemas, index), mut found) = (&*self.compiled, values_in(reply));
        found.retain(|value| *value != self.source || is_trivial(&self.source));
        // Prose after the answer can hold "[1]" or "[]", which is no answer where an object is wanted.
        let is_wanted_kind = |value: &Value| match self.source.get("type").and_then(Value::as_str) {
            Some("object") => value.is_object(),
            Some("array") => value.is_array(),
            _ => true,
        };
        let value = found.iter().rfind(|value| is_wanted_kind(value)).or(found.last()).ok_or("it holds no JSON")?;
        let explain = |error: boon::ValidationError| {
            let text = error.to_string();
            let faults: Vec<_> = text.lines().skip(1).map(|line| line.trim_start_matches(['-', ' '])).collect();
            faults.join("; ").chars().take(MAX_FAULT_CHARS).collect::<String>()
        };
        schemas.validate(value, *index).map(|()| value.clone()).map_err(explain)
    }
}

/// An agent may quote the schema, which is then no answer. These could be both.
fn is_trivial(schema: &Value) -> bool {
    schema.as_object().is_none_or(|members| members.is_empty())
}

/// The outermost objects and arrays, in order. With none, the whole text or its last line may be a plain value.
fn values_in(text: &str) -> Vec<Value> {
    if let Ok(whole) = serde_json::from_str(text) {
        return vec![whole];
    }
    let (mut found, mut rest) = (Vec::new(), text);
    while let Some(start) = rest.find(['{', '[']) {
        rest = &rest[start..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let read = match values.next() {
            Some(Ok(value)) => {
                found.push(value);
                values.byte_offset()
            }
            // A part of a broken value is no answer, so the search goes on from the fault.
            Some(Err(error)) if !error.is_eof() => {
                let lines_before: usize = rest.split_inclusive('\n').take(error.line() - 1).map(str::len).sum();
                (lines_before + error.column()).saturating_sub(1)
            }
            _ => break,
        };
        rest = &rest[rest.ceil_char_boundary(read.max(1))..];
    }
    if found.is_empty() {
        let last = text.lines().rfind(|line| !line.trim().is_empty() && !line.starts_with("```"));
        found.extend(last.and_then(|line| serde_json::from_str(line).ok()));
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SOURCE: &str = r#"{"type": "object", "required": ["ok"], "properties": {"ok": {"type": "boolean"}}}"#;

    #[test]
    fn the_last_json_of_the_wanted_kind_is_the_answer() {
        let schema = Schema::parse(&format!("\u{feff}{SOURCE}\r\n")).unwrap();
        let replies = [
            r#"{"ok": true}"#.to_owned(),
            "Done, ż {braces} [too].\n```json\n{\"ok\": true}\n```\nSee [1].".to_owned(),
            r#"First {"ok": false}, but then {"ok": true}"#.to_owned(),
            format!(r#"{{"ok": true}} fits {SOURCE}"#),
        ];
        for reply in replies {
            assert_eq!(schema.check(&reply), Ok(json!({"ok": true})), "{reply}");
        }
    }

    #[test]
    fn a_draft_or_a_part_of_a_broken_value_is_no_answer() {
        let schema = Schema::parse(SOURCE).unwrap();
        let faults = [
            (r#"{"ok": true} or rather {"ok": 1}"#, "/ok"),
            (r#"{"all": [{"ok": true}], oops}"#, "no JSON"),
            (r#"{"all": {"ok": true}"#, "no JSON"),
            ("Fine.", "no JSON"),
        ];
        for (reply, fault) in faults {
            assert!(schema.check(reply).unwrap_err().contains(fault), "{reply}");
        }
    }

    #[test]
    fn a_plain_value_counts_on_the_last_line() {
        assert_eq!(Schema::parse(r#"{"type": "integer"}"#).unwrap().check("So:\n```\n42\n```"), Ok(json!(42)));
    }

    #[test]
    fn a_broken_schema_is_refused() {
        for text in ["{", r#"{"type": "thing"}"#, r#"{"$ref": "file:///other.json"}"#, r#"{"pattern": "("}"#] {
            assert!(Schema::parse(text).unwrap_err().message().contains("Mend it"), "{text}");
        }
    }
}
