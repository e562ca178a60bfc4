//! UiSessionService.

use agenthost_core::{EventKind, UiSessionId};
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::ui_session_service_server::UiSessionService;
use agenthost_proto::v1::watch_ui_session_response::Event;
use agenthost_proto::{CURSOR_HEADER, UI_SESSION_HEADER};
use futures_util::stream;
use tonic::{Request, Response, Status};

use super::convert::{id, invalid, optional_id, positive_span, text_of};
use super::{Api, Reply, Streamed};
use crate::error::status;
use crate::host::{News, SessionMessage};

#[tonic::async_trait]
impl UiSessionService for Api {
    type WatchUiSessionStream = Streamed<pb::WatchUiSessionResponse>;

    async fn open_ui_session(&self, call: Request<pb::OpenUiSessionRequest>) -> Reply<pb::OpenUiSessionResponse> {
        let chosen = call.metadata().get(UI_SESSION_HEADER).map(|id| chosen_id(id.as_bytes())).transpose()?;
        let request = call.into_inner();
        let (key, linger) = (optional_id(request.session_key)?, positive_span("linger", request.linger)?);
        let opened = self.host.open_ui_session(chosen, key, linger).await.map_err(status)?;
        Ok(Response::new(pb::OpenUiSessionResponse { ui_session_id: opened.to_string() }))
    }

    async fn close_ui_session(&self, call: Request<pb::CloseUiSessionRequest>) -> Reply<pb::CloseUiSessionResponse> {
        self.host.close_ui_session(&id(call.into_inner().ui_session_id)?).await.map_err(status)?;
        Ok(Response::new(pb::CloseUiSessionResponse {}))
    }

    async fn watch_ui_session(&self, call: Request<pb::WatchUiSessionRequest>) -> Reply<Self::WatchUiSessionStream> {
        let request = call.into_inner();
        let watcher = self.host.watch_ui_session(id(request.ui_session_id)?, &request.cursor).map_err(status)?;
        let start = watcher.cursor();
        let mut reply =
            self.stream(stream::unfold(watcher, async |mut watcher| Some((response(watcher.next().await?), watcher))))?;
        // Without it, a client whose first message is lost on the way could not ask for that message again.
        if let Ok(start) = start.parse() {
            reply.metadata_mut().insert(CURSOR_HEADER, start);
        }
        Ok(reply)
    }
}

fn chosen_id(text: &[u8]) -> Result<UiSessionId, Status> {
    if !text.strip_prefix(b"ui-").is_some_and(|digits| digits.len() == 32 && digits.iter().all(u8::is_ascii_hexdigit)) {
        return Err(invalid(format!("`{UI_SESSION_HEADER}` is not \"ui-\" and 32 hex digits. Leave it out.")));
    }
    id(String::from_utf8_lossy(text).into_owned())
}

fn response(SessionMessage { cursor, process, news }: SessionMessage) -> pb::WatchUiSessionResponse {
    let event = match news {
        News::Output { offset, data } => Event::Output(pb::ProcessOutput { data, offset }),
        News::Event(EventKind::Matched { pattern, line }) => Event::Matched(pb::PatternMatched { pattern, line }),
        News::Event(EventKind::Suppressed { count }) => Event::Suppressed(pb::MatchesSuppressed { count }),
        News::Event(EventKind::Completed { exit, killed }) => {
            Event::Completed(pb::ProcessCompleted { exit_code: exit.code, signal: exit.signal, killed })
        }
        News::Event(EventKind::Gap | EventKind::Output { .. }) => Event::Gap(pb::Gap {}),
        News::Heartbeat => Event::Heartbeat(pb::Heartbeat {}),
    };
    pb::WatchUiSessionResponse { cursor, process_id: text_of(&process), event: Some(event) }
}
