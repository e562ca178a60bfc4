//! What a bridge's events mean to the state.

use agenthost_core::{
    self as core, Asked, Content, Hook, MAX_INPUT_BYTES, Offer, OptionKind, QuestionKind, Remark, Signal, clip,
};

use super::messages::{Call, ChoiceKind, Deed, Event, Field, Note, Outcome, Question, Tokens};
use crate::catalog::stable_hash;

const MAX_DETAIL: usize = 2048;
const MAX_NAME: usize = 256;
const MAX_SUBJECT: usize = 16 << 10;
/// Who asks between turns. As with a subagent, the answer sets no turn going.
const BACKGROUND: &str = "background work";

/// `None` for an event that is only for the driver.
pub fn hook(event: Event) -> Option<Hook> {
    let named = |name: &str, signal| Hook { name: name.into(), signal, ..Hook::default() };
    let about = |ask, is_between_turns: bool, hook| Hook {
        tool: Some(ask),
        subagent: is_between_turns.then(|| BACKGROUND.into()),
        ..hook
    };
    Some(match event {
        Event::Hello { .. } | Event::Status { .. } | Event::Unfit { .. } => return None,
        Event::Notes(notes) => {
            let remarks = notes.into_iter().map(remark).collect();
            Hook { remarks, only_remarks: true, ..named("Progress", Signal::Alive) }
        }
        Event::Attached { cwd, can_resume } => {
            Hook { cwd: Some(cwd.into()), leaves_work: Some(!can_resume), ..named("Attached", Signal::Attached) }
        }
        Event::Started { prompt, is_typed } => {
            Hook { prompt: Some(prompt), is_typed, ..named("Start", Signal::Submitted) }
        }
        Event::Asked { ask, is_between_turns, question } => {
            let content = content(*question).into();
            let asked = Asked { content, joins_others: true, follows_turn: is_between_turns, ..Asked::default() };
            about(ask, is_between_turns, Hook { asked: Some(asked), ..named("PermissionRequest", Signal::Question) })
        }
        Event::Answered { ask, is_between_turns, .. } => {
            about(ask, is_between_turns, named("Answered", Signal::Answered))
        }
        Event::Ended(Outcome::Completed { reply, is_cut }) => {
            Hook { reply: Some(reply), is_cut, ..named("Stop", Signal::FinalStop) }
        }
        Event::Ended(Outcome::Failed(why)) => {
            Hook { detail: Some(clip(&why, MAX_DETAIL)), ..named("Failed", Signal::Failed) }
        }
        Event::Ended(Outcome::Interrupted) => named("Interrupt", Signal::Interrupted),
        Event::Exited { why } => Hook { detail: Some(clip(&why, MAX_DETAIL)), ..named("Detached", Signal::Detached) },
    })
}

fn remark(note: Note) -> Remark {
    let (key, note) = match note {
        Note::Piece { message, index, text } => (
            format!("piece {message} {index}"),
            core::Note::Piece { message: message.to_string(), index: Some(index), text },
        ),
        Note::Text { message, text } => (format!("text {message}"), core::Note::Text(text)),
        Note::ToolStarted { id, call: Call { tool, deed, targets, input_json, .. } } => (
            format!("started {id}"),
            core::Note::ToolStarted(core::ToolCall { id, tool, input_json, targets, is_edit: deed == Deed::Edit }),
        ),
        Note::ToolFinished { id, failed } => (format!("finished {id}"), core::Note::ToolFinished { call: id, failed }),
        Note::Usage { id, tokens: Tokens { input, output, cache_read, cache_write }, cost } => (
            format!("usage {id}"),
            core::Note::Usage(core::Usage { input, output, cache_read, cache_write, cost }, None),
        ),
        Note::Model(model) => (format!("model {model}"), core::Note::Model(clip(&model, MAX_NAME))),
        Note::Title(title) => (format!("title {title}"), core::Note::Title(clip(&title, MAX_NAME))),
    };
    Remark { key: stable_hash(&key), is_of_subagent: false, note }
}

fn content(Question { text, call, plan, fields, choices }: Question) -> Content {
    let kind = match (&plan, &fields[..]) {
        (Some(_), _) => QuestionKind::Plan,
        (None, []) => QuestionKind::Permission,
        (None, _) => QuestionKind::Form,
    };
    let choices = choices.into_iter().map(|choice| core::Choice {
        id: choice.id,
        label: choice.label,
        kind: match choice.kind {
            ChoiceKind::Once => OptionKind::AllowOnce,
            ChoiceKind::Always => OptionKind::AllowAlways,
            ChoiceKind::Other => OptionKind::Other,
        },
    });
    let offer = Offer {
        options: choices.chain([core::Choice::deny()]).collect(),
        takes_text: fields.len() == 1 || plan.is_some(),
        takes_reason: true,
        takes_answers: !fields.is_empty(),
    };
    let Call { tool, deed, targets, cwd, input_json, is_cut } = call;
    let deed = match deed {
        Deed::Shell => core::Deed::Shell,
        Deed::Read => core::Deed::Read,
        Deed::Edit => core::Deed::Edit,
        Deed::Fetch => core::Deed::Fetch,
        Deed::Other => core::Deed::Other,
    };
    let field = |Field { id, text, options, multiple }| {
        let options = options.into_iter().map(|(label, description)| core::FieldOption { label, description });
        core::Field { id, text, options: options.collect(), multiple }
    };
    let content = Content {
        kind,
        text,
        subject: clip(&targets.join("\n"), MAX_SUBJECT),
        call: core::Call { tool, deed, targets, cwd, is_cut },
        input_json,
        plan: plan.unwrap_or_default(),
        fields: fields.into_iter().map(field).collect(),
        by_hook: Offer::default(),
        // The route that leads to the driver.
        by_keys: offer,
    };
    if is_cut { content.cut(MAX_INPUT_BYTES) } else { content }
}
