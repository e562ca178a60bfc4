//! A request of the agent that waits for an answer, and the response that each answer makes.

use agent_client_protocol_schema::v1::*;
use agenthost_server::bridge::{Answer, Call, Choice, ChoiceKind, Question, Quirks};
use serde_json::{Value, json};

use super::{
    calls::{Calls, MAX_INPUT, together},
    forms::Form,
    text,
};

const MAX_OPTIONS: usize = 32;
const MAX_LABEL: usize = 1024;
const MAX_FORM: usize = 256 << 10;

pub struct Asking {
    /// Its id for the host, which no other question of this terminal has.
    pub ask: u64,
    pub request: Value,
    /// The open call that it is about.
    pub call_id: Option<String>,
    pub question: Question,
    pub is_between_turns: bool,
    subject: Subject,
}

enum Subject {
    /// The agent's id of each choice, and of its refusal.
    Permission {
        ids: Vec<PermissionOptionId>,
        refusal: Option<PermissionOptionId>,
    },
    Form(Form),
}

impl Asking {
    fn new(request: Value, question: Question, subject: Subject) -> Self {
        Self {
            ask: agenthost_sys::clock::monotonic_nanos(),
            request,
            call_id: None,
            question,
            is_between_turns: false,
            subject,
        }
    }

    pub fn permission(id: Value, params: &str, calls: &mut Calls, quirks: &Quirks) -> Option<Self> {
        let RequestPermissionRequest { tool_call, mut options, .. } = serde_json::from_str(params).ok()?;
        let (call_id, was_known) = (tool_call.tool_call_id.to_string(), calls.has(&tool_call.tool_call_id.to_string()));
        let own = calls.merge(tool_call, params.len());
        let (mut call, title, words, plan) = (own.describe(quirks), own.title().to_owned(), own.words(), own.plan());
        // It may be no call at all, and one that follows under this id tells everything again.
        if !was_known {
            calls.remove(&call_id);
        }
        if quirks.asks_for_all_calls && !was_known && !calls.all().is_empty() {
            call = together(calls.all().iter().map(|call| call.describe(quirks)).collect());
        }
        let text = match &call {
            _ if plan.is_some() => "Approve the plan?".into(),
            Call { tool, targets, .. } if !targets.is_empty() => format!("{tool}: {}", targets.join("\n")),
            Call { input_json, .. } => {
                [&title, &words, input_json].map(String::as_str).join("\n").trim().replace("\n\n", "\n")
            }
        };
        call.is_cut |= text::size(&text).max(plan.as_deref().map_or(0, text::size)) > MAX_INPUT + MAX_LABEL;

        options.truncate(MAX_OPTIONS);
        let refusal = options.iter().position(|option| option.kind == PermissionOptionKind::RejectOnce);
        let refusal = refusal.map(|at| options.remove(at).option_id);
        let (choices, ids) = choices(options, quirks);
        let (text, plan) = (text::clip(&text, MAX_INPUT + MAX_LABEL), plan.map(|plan| text::clip(&plan, MAX_INPUT)));
        let call_id = Some(call_id).filter(|_| was_known && !call.targets.is_empty());
        Some(Self {
            call_id,
            ..Self::new(
                id,
                Question { text, call, plan, fields: Vec::new(), choices },
                Subject::Permission { ids, refusal },
            )
        })
    }

    pub fn form(id: Value, params: &str) -> Option<Self> {
        let json: Value = serde_json::from_str(Some(params).filter(|params| params.len() <= MAX_FORM)?).ok()?;
        let CreateElicitationRequest { mode: ElicitationMode::Form(_), message, .. } =
            serde_json::from_str(params).ok()?
        else {
            return None;
        };
        let form = Form::new(&json["requestedSchema"]);
        let texts = form.fields.iter().map(|field| field.text.as_str());
        let text = [message.as_str()].into_iter().chain(texts).collect::<Vec<_>>().join("\n");
        let call =
            Call { tool: "elicitation".into(), input_json: json["requestedSchema"].to_string(), ..Call::default() };
        let accept = Choice { id: "allow".into(), label: "Accept".into(), kind: ChoiceKind::Once };
        let choices = Vec::from_iter(form.fields.is_empty().then_some(accept));
        Some(Self::new(
            id,
            Question { text, call, plan: None, fields: form.fields.clone(), choices },
            Subject::Form(form),
        ))
    }

    /// The error says why the answer does not fit.
    pub fn response(&self, answer: &Answer) -> Result<Value, String> {
        let select =
            |id: &PermissionOptionId| RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(id.clone()));
        let outcome = match (&self.subject, answer) {
            (Subject::Permission { ids, .. }, Answer::Choose(chosen)) => {
                let at = self.question.choices.iter().position(|choice| choice.id == *chosen);
                select(&ids[at.ok_or("The question has no such option.")?])
            }
            (Subject::Permission { refusal, .. }, Answer::Deny(_)) => {
                refusal.as_ref().map_or(RequestPermissionOutcome::Cancelled, select)
            }
            (Subject::Permission { .. }, Answer::Fill(_)) => return Err("The question is no form.".into()),
            (Subject::Form(_), Answer::Deny(_)) => {
                return Ok(json!(CreateElicitationResponse::new(ElicitationAction::Decline)));
            }
            (Subject::Form(form), Answer::Fill(values)) => {
                return Ok(json!({"action": "accept", "content": form.fill(values)?}));
            }
            (Subject::Form(_), Answer::Choose(_)) => return Ok(json!({"action": "accept", "content": {}})),
        };
        Ok(json!(RequestPermissionResponse::new(outcome)))
    }

    /// For a question that nobody will answer.
    pub fn withdrawal(&self) -> Value {
        match self.subject {
            Subject::Permission { .. } => json!(RequestPermissionResponse::new(RequestPermissionOutcome::Cancelled)),
            Subject::Form(_) => json!(CreateElicitationResponse::new(ElicitationAction::Cancel)),
        }
    }
}

/// The narrowest yes comes first, whatever the agent's order.
fn choices(options: Vec<PermissionOption>, quirks: &Quirks) -> (Vec<Choice>, Vec<PermissionOptionId>) {
    let single: Vec<_> = (0..options.len()).filter(|at| options[*at].kind == PermissionOptionKind::AllowOnce).collect();
    // Several are answers to a question, or differ in what else they switch on.
    let once = single.first().copied().filter(|_| single.len() == 1 || quirks.first_allow_is_once);
    let choice = |(at, option): (usize, PermissionOption)| {
        let (kind, id) = match option.kind {
            _ if Some(at) == once => (ChoiceKind::Once, "allow".into()),
            PermissionOptionKind::AllowAlways => (ChoiceKind::Always, format!("always-{}", at + 1)),
            _ => (ChoiceKind::Other, format!("option-{}", at + 1)),
        };
        (Choice { id, label: text::clip(&option.name, MAX_LABEL), kind }, option.option_id)
    };
    let mut all: Vec<_> = options.into_iter().enumerate().map(choice).collect();
    all.sort_by_key(|(choice, _)| choice.kind);
    all.into_iter().unzip()
}
