//! A form that the agent gives as a JSON schema, and its answers in the schema's types.

use agenthost_server::bridge::Field;
use serde_json::{Map, Value, json};

pub struct Form {
    pub fields: Vec<Field>,
    schemas: Vec<Value>,
    /// For each field, the optional one after it that takes words in place of an option.
    others: Vec<Option<String>>,
}

impl Form {
    /// `schema` is taken as JSON, since the protocol's type does not keep the order of the fields.
    pub fn new(schema: &Value) -> Self {
        let mut form = Self { fields: Vec::new(), schemas: Vec::new(), others: Vec::new() };
        let is_required = |id: &str| schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == id));
        for (id, property) in schema["properties"].as_object().into_iter().flatten() {
            let options = options(property);
            let extends = |last: &Field| !last.options.is_empty() && id.starts_with(&last.id);
            if options.is_empty()
                && property["type"] == "string"
                && !is_required(id)
                && form.fields.last().is_some_and(extends)
            {
                form.others.pop();
                form.others.push(Some(id.clone()));
                continue;
            }
            let title = property["title"].as_str().unwrap_or(id);
            form.fields.push(Field {
                id: id.clone(),
                text: property["description"].as_str().map_or(title.into(), |more| format!("{title}: {more}")),
                options: options.into_iter().map(|(label, description, _)| (label, description)).collect(),
                multiple: property["type"] == "array",
            });
            form.schemas.push(property.clone());
            form.others.push(None);
        }
        form
    }

    /// The error says which value does not fit.
    pub fn fill(&self, answers: &[Vec<String>]) -> Result<Map<String, Value>, String> {
        let mut content = Map::new();
        for (((field, schema), other), values) in self.fields.iter().zip(&self.schemas).zip(&self.others).zip(answers) {
            let (options, mut chosen, mut words) = (options(schema), Vec::new(), Vec::new());
            for value in values {
                match options.iter().find(|(label, _, known)| label == value || known == value) {
                    Some((_, _, known)) => chosen.push(known.clone()),
                    None if other.is_some() => words.push(value.as_str()),
                    None => chosen.push(typed(schema, value).ok_or_else(|| unfit(field, schema))?),
                }
            }
            if let Some(other) = other.clone().filter(|_| !words.is_empty()) {
                content.insert(other, words.join(", ").into());
            }
            let value = if field.multiple { Some(chosen.into()) } else { chosen.pop() };
            content.extend(value.map(|value| (field.id.clone(), value)));
        }
        Ok(content)
    }
}

/// Each label, with its description and its value.
fn options(schema: &Value) -> Vec<(String, String, Value)> {
    if schema["type"] == "boolean" {
        return [("Yes", true), ("No", false)].map(|(label, value)| (label.into(), String::new(), json!(value))).into();
    }
    let choices = if schema["type"] == "array" { &schema["items"] } else { schema };
    let listed = ["oneOf", "anyOf", "enum"].iter().find_map(|key| choices[key].as_array());
    let option = |it: &Value| {
        let value = it.get("const").unwrap_or(it);
        let label = it["title"].as_str().or(value.as_str())?;
        Some((
            label.into(),
            it["description"].as_str().filter(|more| *more != label).unwrap_or_default().into(),
            value.clone(),
        ))
    };
    listed.into_iter().flatten().filter_map(option).collect()
}

/// A value that is none of the options. A schema that lists some takes no other.
fn typed(schema: &Value, value: &str) -> Option<Value> {
    match schema["type"].as_str() {
        _ if !options(schema).is_empty() => None,
        Some("integer") => value.trim().parse::<i64>().ok().map(Into::into),
        Some("number") => serde_json::Number::from_f64(value.trim().parse().ok()?).map(Into::into),
        _ => Some(value.into()),
    }
}

fn unfit(Field { id, options, .. }: &Field, schema: &Value) -> String {
    let labels: Vec<_> = options.iter().take(20).map(|(label, _)| format!("{label:?}")).collect();
    let wanted = if labels.is_empty() {
        format!("a value of the type {}", schema["type"])
    } else {
        format!("one of {}", labels.join(", "))
    };
    super::text::clip(&format!("The field {id:?} takes {wanted}. Answer again."), 2048)
}
