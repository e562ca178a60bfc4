//! UiSessionService.

use agenthost_proto::{
    CURSOR_HEADER,
    v1::{self as pb, ui_session_service_server::UiSessionService, watch_ui_session_response::Event},
};
use futures_util::stream;
use tonic::{Request, Response};

use super::{
    Api, Reply, Streamed,
    convert::{positive_span, text_of},
};
use crate::{
    ids::{SessionKey, UiSessionId},
    routing::{Delivery, EventKind, News},
};

#[tonic::async_trait]
impl UiSessionService for Api {
    type WatchUiSessionStream = Streamed<pb::WatchUiSessionResponse>;

    async fn open_ui_session(&self, request: Request<pb::OpenUiSessionRequest>) -> Reply<pb::OpenUiSessionResponse> {
        let request = request.into_inner();
        let (key, linger) = (SessionKey::optional(&request.session_key)?, positive_span("linger", request.linger)?);
        let id = self.host.open_ui_session(key, linger).await?;
        Ok(Response::new(pb::OpenUiSessionResponse { ui_session_id: id.to_string() }))
    }

    async fn close_ui_session(&self, request: Request<pb::CloseUiSessionRequest>) -> Reply<pb::CloseUiSessionResponse> {
        self.host.close_ui_session(&UiSessionId::new(&request.get_ref().ui_session_id)?).await?;
        Ok(Response::new(pb::CloseUiSessionResponse {}))
    }

    async fn watch_ui_session(&self, request: Request<pb::WatchUiSessionRequest>) -> Reply<Self::WatchUiSessionStream> {
        let request = request.into_inner();
        let watcher = self.host.watch_ui_session(UiSessionId::new(&request.ui_session_id)?, &request.cursor)?;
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

fn response(Delivery { cursor, process, news }: Delivery) -> pb::WatchUiSessionResponse {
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
