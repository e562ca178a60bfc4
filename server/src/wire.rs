//! What both the API and the history write as protobuf.

use agenthost_core::{Choice, Field, OpenQuestion, OptionKind, QuestionKind, Route, TurnStatus, visible, visible_json};
use agenthost_proto::v1 as pb;

pub fn turn_status(status: TurnStatus) -> i32 {
    i32::from(match status {
        TurnStatus::Queued => pb::TurnStatus::Queued,
        TurnStatus::Running => pb::TurnStatus::Running,
        TurnStatus::Waiting => pb::TurnStatus::Waiting,
        TurnStatus::Completed => pb::TurnStatus::Completed,
        TurnStatus::Interrupted => pb::TurnStatus::Interrupted,
        TurnStatus::Failed => pb::TurnStatus::Failed,
        TurnStatus::AgentExited => pb::TurnStatus::AgentExited,
        TurnStatus::NotDelivered => pb::TurnStatus::NotDelivered,
        TurnStatus::Unknown => pb::TurnStatus::Unknown,
    })
}

pub fn question(OpenQuestion { id, binding, turn, question, .. }: &OpenQuestion) -> pb::Question {
    let (content, offer) = (&question.content, question.offer());
    // Nothing reaches a dialog in another program's terminal.
    let none = Default::default();
    let offer = if binding.external && question.route == Route::Keys { &none } else { offer };
    let kind = match content.kind {
        QuestionKind::Permission => pb::QuestionKind::Permission,
        QuestionKind::Form => pb::QuestionKind::Form,
        QuestionKind::Plan => pb::QuestionKind::Plan,
        QuestionKind::Screen => pb::QuestionKind::Screen,
    };
    pb::Question {
        question_id: id.clone(),
        terminal_id: binding.terminal.to_string(),
        turn_id: turn.as_ref().map(ToString::to_string).unwrap_or_default(),
        kind: kind.into(),
        text: visible(&content.text),
        asked_at: Some(question.asked_at.unwrap_or(binding.state_since).into()),
        tool: visible(&content.call.tool),
        input_json: visible_json(&content.input_json),
        truncated: content.call.is_cut,
        plan: visible(&content.plan),
        options: content.options(offer).iter().map(option).collect(),
        fields: content.fields.iter().map(field).collect(),
        takes_text: offer.takes_text,
        takes_reason: offer.takes_reason,
        takes_answers: offer.takes_answers,
        workspace_id: binding.workspace.to_string(),
        cwd: visible(content.call.cwd.as_deref().unwrap_or_default()),
        agent_id: binding.agent.to_string(),
    }
}

fn option(Choice { id, label, kind }: &Choice) -> pb::QuestionOption {
    let kind = match kind {
        OptionKind::AllowOnce => pb::OptionKind::AllowOnce,
        OptionKind::AllowAlways => pb::OptionKind::AllowAlways,
        OptionKind::Deny => pb::OptionKind::Deny,
        OptionKind::Other => pb::OptionKind::Other,
    };
    pb::QuestionOption { option_id: id.clone(), label: visible(label), kind: kind.into(), description: String::new() }
}

fn field(Field { id, text, options, multiple }: &Field) -> pb::QuestionField {
    let options = options.iter().map(|option| pb::QuestionOption {
        option_id: visible(&option.label),
        label: visible(&option.label),
        kind: pb::OptionKind::Other.into(),
        description: visible(&option.description),
    });
    pb::QuestionField { field_id: visible(id), text: visible(text), options: options.collect(), multiple: *multiple }
}
