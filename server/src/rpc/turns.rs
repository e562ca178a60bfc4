//! Turns, and lists of them, as protobuf.

use agenthost_core::{ConversationId, TerminalId, WorkspaceId, clip};
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::watch_turn_response::Event;
use prost::Message;
use tonic::Status;

use super::convert::{PAGE_BYTES, bad_page_token, optional_id, text_of};
use super::questions::questions;
use crate::history::{Filter, nanos, place};
use crate::host::TurnReport;
use crate::wire::turn_status;

/// The 4 MiB that clients take by default, less room for what is around a turn.
const MAX_TURN_BYTES: usize = (4 << 20) - 4096;
const SHORT_PROMPT: usize = 4096;

pub fn turn(TurnReport { mut turn, progress, questions: open }: TurnReport) -> Option<pb::Turn> {
    if let Some(progress) = progress {
        (turn.status, turn.reply, turn.detail) =
            (turn_status(progress.status), progress.reply.to_string(), progress.detail);
        (turn.question_id, turn.questions) = (progress.question_id.unwrap_or_default(), questions(&open));
        turn.timed_out = progress.timed_out;
        turn.ended_at.take_if(|_| !progress.status.is_final());
    }
    Some(fit(turn))
}

/// The reply and the questions have limits of their own, and the rest gives way to them.
fn fit(mut turn: pb::Turn) -> pb::Turn {
    if turn.encoded_len() > MAX_TURN_BYTES {
        (turn.prompt, turn.truncated) = (clip(&turn.prompt, SHORT_PROMPT), true);
    }
    while turn.encoded_len() > MAX_TURN_BYTES && turn.files_changed.len() + turn.denied.len() > 0 {
        turn.files_changed.truncate(turn.files_changed.len() / 2);
        turn.denied.truncate(turn.denied.len() / 2);
    }
    turn
}

pub fn event(mut message: pb::WatchTurnResponse) -> pb::WatchTurnResponse {
    if let Some(Event::Ended(turn)) = &mut message.event {
        *turn = fit(std::mem::take(turn));
    }
    message
}

pub fn filter(request: pb::ListTurnsRequest) -> Result<Filter, Status> {
    let parse = |token: &str| token.split_once(' ').and_then(|(time, id)| Some((time.parse().ok()?, id.to_owned())));
    let token = Some(request.page_token.as_str()).filter(|token| !token.is_empty());
    Ok(Filter {
        workspace: text_of(&optional_id::<WorkspaceId>(request.workspace_id)?),
        terminal: text_of(&optional_id::<TerminalId>(request.terminal_id)?),
        session: text_of(&optional_id::<ConversationId>(request.agent_session_id)?),
        since: nanos(request.since),
        before: token.map(|token| parse(token).ok_or_else(bad_page_token)).transpose()?,
    })
}

pub fn page(reports: Vec<TurnReport>, mut has_more: bool) -> pb::ListTurnsResponse {
    let (mut turns, mut bytes) = (Vec::new(), 0);
    // The open questions were not counted yet.
    for turn in reports.into_iter().filter_map(turn) {
        bytes += turn.encoded_len();
        if !turns.is_empty() && bytes > 2 * PAGE_BYTES {
            has_more = true;
            break;
        }
        turns.push(turn);
    }
    let last = turns.last().filter(|_| has_more).map(place);
    pb::ListTurnsResponse { turns, next_page_token: last.map(|(time, id)| format!("{time} {id}")).unwrap_or_default() }
}
