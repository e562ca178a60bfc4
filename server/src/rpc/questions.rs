//! Questions, responses and policies, between the host's own types and protobuf's.

use agenthost_core::{OpenQuestion, Otherwise, Policy, PolicyText, Response, clip, non_empty};
use agenthost_proto::v1 as pb;
use prost::Message;
use std::sync::Arc;
use tonic::Status;

use super::convert::invalid;
use crate::error::status;
use crate::host::ToHook;
use crate::wire::question;

/// What the questions of one response may take of the 4 MiB that clients accept by default.
const RESPONSE_BYTES: usize = 7 << 19;
/// What a question that does not fit keeps of each text.
const SHORT_BYTES: usize = 512;

/// Those that do not fit one response whole are cut, and marked so.
pub fn questions(all: &[OpenQuestion]) -> Vec<pb::Question> {
    let mut room = RESPONSE_BYTES.saturating_sub(all.len() * 4 * SHORT_BYTES);
    let fit = |open: &OpenQuestion| {
        let is_small = open.question.content.bytes() <= 4 * SHORT_BYTES;
        let mut question = question(open);
        if !is_small && question.encoded_len() > room {
            let share = (room / 4).max(SHORT_BYTES);
            for text in [&mut question.text, &mut question.input_json, &mut question.plan] {
                *text = clip(text, share);
            }
            question.fields.clear();
            question
                .options
                .retain(|option| open.question.offer().options.iter().any(|own| own.id == option.option_id));
            question.truncated = true;
        }
        room = room.saturating_sub(if is_small { 0 } else { question.encoded_len() });
        question
    };
    all.iter().map(fit).collect()
}

pub fn response(given: Option<pb::respond_request::Response>, answers: Vec<pb::Answer>) -> Result<Response, Status> {
    use pb::respond_request::Response as Wire;
    let words = |text: String| non_empty(text).filter(|text| !text.trim().is_empty());
    let response = match given {
        Some(_) if !answers.is_empty() => {
            return Err(invalid("`answers` is a response by itself. Leave the other out."));
        }
        Some(Wire::Approve(_)) => Some(Response::Approve),
        Some(Wire::Deny(pb::Deny { reason })) => Some(Response::Deny(words(reason))),
        Some(Wire::Text(text)) => words(text).map(Response::Text),
        Some(Wire::OptionId(id)) => non_empty(id).map(Response::Option),
        None if answers.is_empty() => None,
        None => Some(Response::Answers(answers.into_iter().map(|answer| (answer.field_id, answer.values)).collect())),
    };
    response.ok_or_else(|| {
        invalid("A response is required. Set `approve`, `deny`, `option_id`, `answers` or a non-empty `text`.")
    })
}

pub fn policy(given: Option<pb::Policy>) -> Result<Option<Arc<Policy>>, Status> {
    let Some(pb::Policy { allow, deny, otherwise }) = given else { return Ok(None) };
    let otherwise = match pb::Otherwise::try_from(otherwise) {
        Ok(pb::Otherwise::Unspecified | pb::Otherwise::Ask) => Otherwise::Ask,
        Ok(pb::Otherwise::Deny) => Otherwise::Deny,
        Err(_) => return Err(invalid(format!("`otherwise` is {otherwise}. Use OTHERWISE_ASK or OTHERWISE_DENY."))),
    };
    Policy::try_from(PolicyText { allow, deny, otherwise }).map(|policy| Some(policy.into())).map_err(status)
}

pub fn to_hook(message: ToHook) -> pb::AwaitAnswerResponse {
    use pb::await_answer_response::Step;
    let step = match message {
        ToHook::Wait(patience) => Step::Wait(patience.try_into().unwrap_or_default()),
        ToHook::Answer { output, expires_at_nanos } => Step::Answer(pb::HookAnswer { output, expires_at_nanos }),
        ToHook::LetGo(why) => Step::LetGo(why),
    };
    pb::AwaitAnswerResponse { step: Some(step) }
}
