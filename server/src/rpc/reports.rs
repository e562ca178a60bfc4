//! ReportEvent's request, from a caller or from the spool.

use agenthost_proto::v1 as pb;

use super::convert::non_empty;
use crate::{
    catalog::{Told, parse_payload},
    error::{Error, Result},
    host::Report,
    ids::{DefinitionId, SessionId, TerminalId, WorkspaceId, token_hash},
    liveness::Claim,
};

/// `peer` is the caller's pid, where its pids count.
pub fn report(request: pb::ReportEventRequest, peer: Option<i32>) -> Result<Report> {
    let payload = match request.payload.trim_start_matches('\u{feff}').trim() {
        "" if request.event.is_empty() => {
            return Err(Error::invalid("`event` is required. Name one, such as \"Attached\"."));
        }
        "" => serde_json::Value::Null,
        // A named event still counts when its payload is broken. A hook shows no error, so its fault goes to Explain.
        text => match parse_payload(text) {
            Err(error) if request.event.is_empty() && !request.from_hook => {
                return Err(Error::invalid(format!("`payload` is not JSON: {error}. Mend it, or set `event`.")));
            }
            parsed => parsed.unwrap_or_default(),
        },
    };
    Ok(Report {
        terminal: TerminalId::new(&request.terminal_id)?,
        workspace: WorkspaceId::optional(&request.workspace_id)?,
        agent: non_empty(request.agent_id),
        definition: DefinitionId::optional(&request.definition_id)?,
        launch_token: non_empty(request.launch_id).map(|token| token_hash(&token)),
        spooled_at: None,
        heard_at: None,
        replay: request.replay,
        claim: Claim {
            agent: peer.map(|_| request.pid).filter(|pid| *pid > 0),
            hook: peer.filter(|_| request.from_hook),
            ancestry: None,
        },
        told: Told {
            event: non_empty(request.event),
            session: SessionId::optional(&request.agent_session_id)?,
            prompt: non_empty(request.prompt),
            reply: non_empty(request.reply),
            payload,
        },
    })
}
