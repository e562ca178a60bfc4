//! The agent's open tool calls. What a call is comes in several messages, in any order.

use std::env;

use agent_client_protocol_schema::v1::{
    ToolCallContent, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};
use agenthost_server::bridge::{Call, Deed, Quirks};
use serde_json::{Map, Value};

use super::{session::text_of, text};

const MAX_CALLS: usize = 256;
const MAX_BYTES: usize = 16 << 20;
/// Of a call's input, and of each text that is made from it.
pub const MAX_INPUT: usize = 768 << 10;
const MAX_NAME: usize = 256;
const FOLDER_KEYS: [&str; 5] = ["cwd", "workdir", "working_dir", "directory", "dir_path"];
const PATH_KEYS: [&str; 8] =
    ["file_path", "filePath", "filepath", "fileName", "path", "notebook_path", "source", "destination"];

#[derive(Default)]
pub struct Calls(Vec<OpenCall>);

#[derive(Default)]
pub struct OpenCall {
    pub id: String,
    fields: ToolCallUpdateFields,
    bytes: usize,
    /// Otherwise its input is taken from its latest text.
    has_own_input: bool,
    /// The history has its start.
    pub is_told: bool,
}

impl Calls {
    pub fn has(&self, id: &str) -> bool {
        self.0.iter().any(|call| call.id == id)
    }

    /// `bytes` is the size of its message.
    pub fn merge(
        &mut self,
        ToolCallUpdate { tool_call_id, fields: new, .. }: ToolCallUpdate,
        bytes: usize,
    ) -> &mut OpenCall {
        let id = tool_call_id.to_string();
        let at = self.0.iter().position(|call| call.id == id);
        let mut call = at.map(|at| self.0.remove(at)).unwrap_or(OpenCall { id, ..OpenCall::default() });
        let old = &mut call.fields;
        old.kind = new.kind.filter(|kind| *kind != ToolKind::Other).or(old.kind);
        old.status = new.status.or(old.status);
        old.title = new.title.or(old.title.take());
        old.name = new.name.or(old.name.take());
        old.locations = new.locations.filter(|locations| !locations.is_empty()).or(old.locations.take());
        // Some agents give the input only as text, which for a call that is over would be its output.
        let is_over = matches!(new.status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed));
        let in_content =
            || new.content.iter().flatten().filter_map(words_of).find_map(parse_object).filter(|_| !is_over);
        let input = new.raw_input.map(|input| input.as_str().and_then(parse_object).unwrap_or(input));
        let input =
            input.filter(|input| !input.is_null() && input.as_object().is_none_or(|members| !members.is_empty()));
        call.has_own_input |= input.is_some();
        old.raw_input = input.or_else(|| in_content().filter(|_| !call.has_own_input)).or(old.raw_input.take());
        let has_diff = |content: &Vec<_>| content.iter().any(|it| matches!(it, ToolCallContent::Diff(_)));
        old.content = match (new.content, old.content.take()) {
            (Some(new), Some(old)) if !has_diff(&new) && has_diff(&old) => Some(old),
            (new, old) => new.or(old),
        };
        call.bytes = call.bytes.max(bytes);
        while !self.0.is_empty()
            && (self.0.len() >= MAX_CALLS || self.0.iter().map(|it| it.bytes).sum::<usize>() + call.bytes > MAX_BYTES)
        {
            self.0.remove(0);
        }
        let at = at.unwrap_or(usize::MAX).min(self.0.len());
        self.0.insert(at, call);
        &mut self.0[at]
    }

    pub fn remove(&mut self, id: &str) {
        self.0.retain(|call| call.id != id);
    }

    pub fn keep_running(&mut self) {
        self.0.retain(OpenCall::is_running);
    }

    pub fn all(&mut self) -> &mut [OpenCall] {
        &mut self.0
    }
}

impl OpenCall {
    /// Whether it failed, once it is over.
    pub fn outcome(&self) -> Option<bool> {
        let status = self.fields.status.filter(|it| matches!(it, ToolCallStatus::Completed | ToolCallStatus::Failed));
        status.map(|status| status == ToolCallStatus::Failed)
    }

    pub fn is_running(&self) -> bool {
        self.fields.status == Some(ToolCallStatus::InProgress)
    }

    pub fn title(&self) -> &str {
        self.fields.title.as_deref().unwrap_or_default()
    }

    /// What the agent says of it in words.
    pub fn words(&self) -> String {
        self.fields.content.iter().flatten().filter_map(words_of).collect::<Vec<_>>().join("\n")
    }

    pub fn plan(&self) -> Option<String> {
        let in_input = self.fields.raw_input.as_ref().and_then(|input| input["plan"].as_str());
        let plan = (self.fields.kind == Some(ToolKind::SwitchMode)).then(|| in_input.map_or(self.words(), Into::into));
        plan.filter(|plan| !plan.is_empty())
    }

    pub fn describe(&self, quirks: &Quirks) -> Call {
        let (kind, input) = (self.fields.kind.unwrap_or_default(), self.input());
        let (deed, mut targets) = match kind {
            ToolKind::Execute => (Deed::Shell, commands(&input)),
            ToolKind::Edit | ToolKind::Delete | ToolKind::Move => (Deed::Edit, self.paths(&input)),
            ToolKind::Read | ToolKind::Search => (Deed::Read, self.paths(&input)),
            ToolKind::Fetch => (Deed::Fetch, strings(&input, &["url"]).collect()),
            _ => (Deed::Other, Vec::new()),
        };
        if deed == Deed::Shell && targets.is_empty() {
            let in_title = self.fields.title.clone().filter(|_| quirks.title_is_command);
            targets.extend(in_title.or_else(|| quirks.command_in(&self.words())));
        }
        let of_kind = || serde_json::to_value(kind).ok().and_then(|kind| kind.as_str().map(String::from));
        let tool = text::clip(&self.fields.name.clone().or_else(of_kind).unwrap_or_default(), MAX_NAME);
        let cwd = strings(&input, &FOLDER_KEYS).next();
        let input_json = if input.is_null() { String::new() } else { input.to_string() };
        fit(Call { tool, deed, targets, cwd: cwd.map(|cwd| text::clip(&cwd, 4096)), input_json, is_cut: false })
    }

    /// With its diffs, since those are what an approval lets happen.
    fn input(&self) -> Value {
        let input = self.fields.raw_input.clone().unwrap_or_default();
        let diffs: Vec<_> =
            self.fields.content.iter().flatten().filter(|it| matches!(it, ToolCallContent::Diff(_))).collect();
        if diffs.is_empty() || !input.is_null() && !input.is_object() {
            return input;
        }
        let mut members = if let Value::Object(members) = input { members } else { Map::new() };
        members.insert("diffs".into(), serde_json::to_value(diffs).unwrap_or_default());
        members.into()
    }

    fn paths(&self, input: &Value) -> Vec<String> {
        let located =
            self.fields.locations.iter().flatten().map(|location| location.path.to_string_lossy().into_owned());
        let changed = input["diffs"].as_array().into_iter().flatten().flat_map(|diff| strings(diff, &["path"]));
        let folder =
            env::current_dir().unwrap_or_default().join(strings(input, &FOLDER_KEYS).next().unwrap_or_default());
        let mut paths: Vec<String> = Vec::new();
        for path in located.chain(changed).chain(strings(input, &PATH_KEYS)) {
            if !paths.iter().any(|known| folder.join(known) == folder.join(&path)) {
                paths.push(path);
            }
            if paths.len() > MAX_CALLS {
                break;
            }
        }
        paths
    }
}

/// One call that stands for several, which a single answer covers.
pub fn together(mut calls: Vec<Call>) -> Call {
    if calls.len() <= 1 {
        return calls.pop().unwrap_or_default();
    }
    let first = &calls[0];
    let are_alike = calls.iter().all(|it| (it.deed, &it.cwd) == (first.deed, &first.cwd) && !it.targets.is_empty());
    let inputs = calls.iter().map(|call| if call.input_json.is_empty() { "null" } else { &call.input_json });
    fit(Call {
        tool: if are_alike { first.tool.clone() } else { "several".into() },
        deed: first.deed,
        targets: calls.iter().flat_map(|call| call.targets.clone()).collect(),
        cwd: first.cwd.clone(),
        input_json: format!("[{}]", inputs.collect::<Vec<_>>().join(",")),
        // No rule can judge calls of different kinds as one.
        is_cut: !are_alike || calls.iter().any(|call| call.is_cut),
    })
}

fn fit(mut call: Call) -> Call {
    let of_targets = call.targets.iter().map(|target| text::size(target) + 4).sum::<usize>();
    if text::size(&call.input_json).max(of_targets) > MAX_INPUT || call.targets.len() > MAX_CALLS {
        call.targets = Vec::from_iter(call.targets.first().map(|target| text::clip(target, MAX_INPUT)));
        (call.input_json, call.is_cut) = (text::clip(&call.input_json, MAX_INPUT), true);
    }
    call
}

fn strings<'a>(json: &'a Value, keys: &'a [&str]) -> impl Iterator<Item = String> + 'a {
    keys.iter().filter_map(|key| json[key].as_str()).filter(|text| !text.is_empty()).map(String::from)
}

/// A command is a line, or a list of words.
fn commands(input: &Value) -> Vec<String> {
    let line = |command: &Value| match command {
        Value::String(line) => Some(line.clone()),
        _ => shlex::try_join(command.as_array()?.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?).ok(),
    };
    // Beside a whole command, a list has only the parts that the agent found in it.
    let all = match ([&input["command"], &input["cmd"]].into_iter().find_map(line), &input["commands"]) {
        (Some(whole), _) => Some(vec![whole]),
        (None, Value::Array(commands)) => commands.iter().map(line).collect(),
        (None, other) => line(other).map(|line| vec![line]),
    };
    all.unwrap_or_default()
}

fn words_of(content: &ToolCallContent) -> Option<&str> {
    if let ToolCallContent::Content(content) = content { Some(text_of(&content.content)) } else { None }
}

fn parse_object(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().filter(Value::is_object)
}
