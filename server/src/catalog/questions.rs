//! Reads what an agent asks from its hook's payload, or failing that from its screen.

use std::path::Path;

use agenthost_core::{
    Asked, Call, Content, Deed, Field, FieldOption, MAX_INPUT_BYTES, NO_TEXT, QuestionKind, StartedCall, View, clip,
};
use serde::Deserialize;
use serde_json::Value;

use super::dialogs::Dialog;
use super::pattern::{Fields, Pattern, Template, is_border};
use super::spec::{AgentSpec, Line};

/// No dialog shows more of its subject than this.
const MAX_SUBJECT_BYTES: usize = 16 << 10;
const MAX_NAME_BYTES: usize = 256;
const SCREEN_LINES: usize = 20;
const PLAN_TEXT: &str = "Approve the plan?";
/// What a `tool(…)` rule calls a plan that comes by no tool.
const PLAN_TOOL: &str = "plan";

/// The `[questions]` table.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Questions {
    /// The agent asks about a call while others still wait. Otherwise a question takes the place of the last.
    pub at_once: bool,
    /// It can show a dialog about a call of which only the start was heard, so those are remembered.
    pub unannounced: bool,
    /// Consulted before the common ones.
    pub calls: Vec<CallRule>,
    /// The transcript's line with a plan, for an agent that ends its turn and then asks about the plan unheard.
    pub plan: Option<Line>,
}

/// What the calls of some tools are.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CallRule {
    /// Empty: any, or none, so that `when` decides.
    tools: Vec<String>,
    when: Fields,
    /// The tool's name, where the payload has none.
    name: Option<String>,
    asks: Option<QuestionKind>,
    /// The kind of policy rule that covers it.
    pub(super) does: Deed,
    /// Its command, paths or URLs; a form's list of questions; a plan's text. The first that has a value counts.
    on: Vec<Template>,
    /// Finds the targets in that value, as its group `target`.
    each: Option<Pattern>,
    /// What a form says above its fields.
    heading: Option<Template>,
    /// The folder that it runs in, where that is not the agent's own.
    folder: Option<Template>,
}

/// One question of a form, as all known agents spell it.
#[derive(Deserialize)]
struct WrittenField {
    id: Option<String>,
    question: String,
    options: Option<Vec<WrittenOption>>,
    #[serde(alias = "multiSelect", alias = "multi_select")]
    multiple: Option<bool>,
}

#[derive(Deserialize)]
struct WrittenOption {
    label: String,
    description: Option<String>,
}

/// What the payload's templates found of a question.
pub(super) struct Found<'a> {
    pub payload: &'a Value,
    pub is_cut: bool,
    pub text: Option<String>,
    pub tool: Option<String>,
    pub input: Option<String>,
    pub cwd: Option<String>,
    /// What the event is when no call's rule says so.
    pub kind: QuestionKind,
}

impl CallRule {
    pub(super) fn covers(&self, tool: Option<&str>, payload: &Value) -> bool {
        (self.tools.is_empty() || self.tools.iter().any(|name| Some(name.as_str()) == tool))
            && self.when.all_match(payload)
    }

    /// The agent adds the answer to such a call's input, so only the tool's name is the same at its start and its end.
    pub(super) fn is_answered_in_input(&self) -> bool {
        matches!(self.asks, Some(QuestionKind::Form | QuestionKind::Plan))
    }

    pub(super) fn targets(&self, payload: &Value) -> Vec<String> {
        let found = self.on.iter().find_map(|template| match template.value(payload) {
            Some(Value::Array(items)) => items.iter().map(|item| item.as_str().map(str::to_owned)).collect(),
            _ => template.fill(payload).map(|text| vec![text]),
        });
        let found = found.unwrap_or_default();
        match &self.each {
            Some(pattern) => found.iter().flat_map(|text| pattern.all("target", text)).collect(),
            None => found,
        }
    }

    fn fields(&self, payload: &Value) -> Vec<Field> {
        if let Some(properties) = self.on.iter().find_map(|it| it.value(payload)?.get("properties")?.as_object()) {
            return properties.iter().map(field_of_schema).collect::<Option<_>>().unwrap_or_default();
        }
        let written =
            self.on.iter().find_map(|template| Vec::<WrittenField>::deserialize(template.value(payload)?).ok());
        let option =
            |WrittenOption { label, description }| FieldOption { label, description: description.unwrap_or_default() };
        let field = |(at, written): (usize, WrittenField)| Field {
            id: written.id.unwrap_or_else(|| (at + 1).to_string()),
            text: written.question,
            options: written.options.into_iter().flatten().map(option).collect(),
            multiple: written.multiple.unwrap_or_default(),
        };
        written.into_iter().flatten().enumerate().map(field).collect()
    }
}

/// One property of a form that is a JSON schema. `None` if boxes start ticked, since keys would leave them so.
fn field_of_schema((id, schema): (&String, &Value)) -> Option<Field> {
    let multiple = schema["type"] == "array";
    if multiple && schema["default"].as_array().is_some_and(|ticked| !ticked.is_empty()) {
        return None;
    }
    let choices = if multiple { &schema["items"] } else { schema };
    let listed = ["enumNames", "enum", "oneOf", "anyOf"].iter().find_map(|key| choices[key].as_array());
    let labels = match listed {
        Some(listed) => listed.iter().filter_map(|it| it.as_str().or(it["title"].as_str())).collect(),
        None if schema["type"] == "boolean" => vec!["Yes", "No"],
        None => Vec::new(),
    };
    let title = schema["title"].as_str().unwrap_or(id);
    Some(Field {
        id: id.clone(),
        text: schema["description"].as_str().map_or_else(|| title.into(), |more| format!("{title}: {more}")),
        options: labels.into_iter().map(|label| FieldOption { label: label.into(), ..Default::default() }).collect(),
        multiple,
    })
}

/// With no offer yet.
pub(super) fn content(rule: Option<&CallRule>, found: Found) -> Content {
    let Found { payload, is_cut, text, tool, input, cwd, kind } = found;
    let none = CallRule::default();
    let rule = rule.unwrap_or(&none);
    let tool = clip(&rule.name.clone().or(tool).unwrap_or_default(), MAX_NAME_BYTES);
    let cwd = match rule.folder.as_ref().and_then(|folder| folder.fill(payload)) {
        Some(own) => Some(clip(&Path::new(&cwd.unwrap_or_default()).join(own).to_string_lossy(), MAX_SUBJECT_BYTES)),
        None => cwd,
    };
    let mut content = Content {
        kind: rule.asks.unwrap_or(kind),
        text: text.unwrap_or_else(|| NO_TEXT.into()),
        call: Call { tool, deed: rule.does, targets: Vec::new(), cwd, is_cut },
        input_json: input.unwrap_or_default(),
        ..Content::default()
    };
    match content.kind {
        QuestionKind::Form => {
            content.fields = rule.fields(payload);
            if let Some(first) = content.fields.first() {
                content.subject.clone_from(&first.text);
                let heading = rule.heading.as_ref().and_then(|heading| heading.fill(payload));
                let texts = content.fields.iter().map(|field| field.text.as_str());
                content.text = heading.as_deref().into_iter().chain(texts).collect::<Vec<_>>().join("\n");
            }
        }
        QuestionKind::Plan => {
            content.plan = rule.targets(payload).concat();
            content.text = PLAN_TEXT.into();
        }
        QuestionKind::Permission | QuestionKind::Screen => {
            content.call.targets = rule.targets(payload);
            content.subject = content.call.targets.join("\n");
        }
    }
    content.subject = clip(&content.subject, MAX_SUBJECT_BYTES);
    // The text is mostly the tool's name before a part of its input.
    let is_too_large = content.input_json.len().max(content.plan.len()) > MAX_INPUT_BYTES
        || content.text.len() > MAX_INPUT_BYTES + MAX_NAME_BYTES;
    if is_cut || is_too_large { content.cut(MAX_INPUT_BYTES) } else { content }
}

impl AgentSpec {
    pub fn plan_question(&self, plan: String) -> Asked {
        let call = Call { tool: PLAN_TOOL.into(), ..Call::default() };
        let content = Content { kind: QuestionKind::Plan, text: PLAN_TEXT.into(), call, plan, ..Content::default() };
        let content = if content.plan.len() > MAX_INPUT_BYTES { content.cut(MAX_INPUT_BYTES) } else { content };
        Asked { content: Content { by_keys: self.offer_by_keys(&content), ..content }.into(), ..Asked::default() }
    }

    /// The dialog on screen, which no hook has told of. `text` is what a rule found of it.
    pub fn question_on_screen(&self, view: &View, text: Option<String>, started: &[StartedCall]) -> Asked {
        let dialog = self.dialog(view);
        let shown = dialog.and_then(|dialog| dialog.shown(view));
        let is_shown = |call: &&StartedCall| {
            // A plan has no subject, so its kind must tell.
            let is_plan = call.content.kind == QuestionKind::Plan && dialog.is_some_and(Dialog::is_for_plans);
            (is_plan || shown.as_ref().is_some_and(|shown| shown.is_of(&call.content.subject)))
                && dialog.is_some_and(|it| it.takes(call.content.kind))
        };
        let has_rival =
            shown.as_ref().is_some_and(|it| started.iter().any(|call| it.may_be_of_lost_end(&call.content.subject)));
        let calls: Vec<_> = started.iter().filter(|call| !has_rival && is_shown(call)).collect();
        if let Some(call) = calls.first().filter(|first| calls.iter().all(|it| it.content.is_same_call(&first.content)))
        {
            let content = Content { by_keys: super::dialogs::offer(dialog, &call.content), ..(*call.content).clone() };
            return Asked { content: content.into(), call: Some((*call).clone()), ..Asked::default() };
        }
        let content = Content {
            kind: QuestionKind::Screen,
            text: text.unwrap_or_else(|| last_lines(view)),
            subject: shown.map(|shown| shown.all()).unwrap_or_default(),
            ..Content::default()
        };
        let by_keys = super::dialogs::offer(dialog, &content);
        Asked { content: Content { by_keys, ..content }.into(), ..Asked::default() }
    }
}

pub(super) fn last_lines(view: &View) -> String {
    let tidy = |line: &str| line.trim_matches(|sign: char| sign.is_whitespace() || is_border(sign)).to_owned();
    let mut lines: Vec<_> =
        view.text.lines().rev().map(tidy).filter(|line| !line.is_empty()).take(SCREEN_LINES).collect();
    lines.reverse();
    if lines.is_empty() { NO_TEXT.into() } else { lines.join("\n") }
}
