//! TerminalService.

use std::sync::Arc;

use agenthost_core::{Size, TerminalId, non_empty};
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::stream_outputs_response::Event;
use agenthost_proto::v1::terminal_service_server::TerminalService;
use futures_util::{Stream, StreamExt, stream};
use tonic::{Request, Response};

use super::convert::{self, id, invalid, optional_id_in};
use super::unix::caller;
use super::{Api, Reply, Streamed};
use crate::error::status;
use crate::host::{HEARTBEAT, Host, TerminalInfo, TerminalRequest};
use crate::terminal::Chunk;

const MAX_TERMINALS: usize = 256;

#[tonic::async_trait]
impl TerminalService for Api {
    type StreamOutputStream = Streamed<pb::StreamOutputResponse>;
    type StreamOutputsStream = Streamed<pb::StreamOutputsResponse>;

    async fn create_terminal(&self, call: Request<pb::CreateTerminalRequest>) -> Reply<pb::CreateTerminalResponse> {
        let request = call.into_inner();
        let or_default = |given: u32, default: u16| if given == 0 { default.into() } else { given };
        let request = TerminalRequest {
            workspace: id(request.workspace_id)?,
            command: convert::command("command", request.command)?,
            cwd: non_empty(request.cwd),
            owner: optional_id_in("owner_ui_session_id", request.owner_ui_session_id)?,
            origin: optional_id_in("origin_ui_session_id", request.origin_ui_session_id)?,
            env: convert::variables(request.env)?,
            size: Size::new(or_default(request.cols, Size::DEFAULT.cols), or_default(request.rows, Size::DEFAULT.rows))
                .map_err(status)?,
        };
        let created = self.host.create_terminal(request).await.map_err(status)?;
        Ok(Response::new(pb::CreateTerminalResponse { terminal: Some(terminal(created)) }))
    }

    async fn register_terminal(
        &self,
        call: Request<pb::RegisterTerminalRequest>,
    ) -> Reply<pb::RegisterTerminalResponse> {
        let pid = Some(call.get_ref().pid).filter(|pid| *pid != 0 && caller(&call).local_pid().is_some());
        let request = call.into_inner();
        let registered =
            self.host.register_terminal(&id(request.terminal_id)?, &id(request.workspace_id)?, pid).map_err(status)?;
        Ok(Response::new(pb::RegisterTerminalResponse { terminal: Some(terminal(registered)) }))
    }

    async fn list_terminals(&self, call: Request<pb::ListTerminalsRequest>) -> Reply<pb::ListTerminalsResponse> {
        let terminals = self.host.list_terminals(&id(call.into_inner().workspace_id)?);
        Ok(Response::new(pb::ListTerminalsResponse { terminals: terminals.into_iter().map(terminal).collect() }))
    }

    async fn dispose_terminal(&self, call: Request<pb::DisposeTerminalRequest>) -> Reply<pb::DisposeTerminalResponse> {
        let existed = self.host.dispose_terminal(&id(call.into_inner().terminal_id)?).await.map_err(status)?;
        Ok(Response::new(pb::DisposeTerminalResponse { existed }))
    }

    async fn write_terminal(&self, call: Request<pb::WriteTerminalRequest>) -> Reply<pb::WriteTerminalResponse> {
        let request = call.into_inner();
        self.host.write_terminal(&id(request.terminal_id)?, &request.data).await.map_err(status)?;
        Ok(Response::new(pb::WriteTerminalResponse {}))
    }

    async fn resize_terminal(&self, call: Request<pb::ResizeTerminalRequest>) -> Reply<pb::ResizeTerminalResponse> {
        let request = call.into_inner();
        let terminal = self.host.terminal(&id(request.terminal_id)?).await.map_err(status)?;
        terminal.resize(Size::new(request.cols, request.rows).map_err(status)?);
        Ok(Response::new(pb::ResizeTerminalResponse {}))
    }

    async fn read_screen(&self, call: Request<pb::ReadScreenRequest>) -> Reply<pb::ReadScreenResponse> {
        let request = call.into_inner();
        let terminal = self.host.terminal(&id(request.terminal_id)?).await.map_err(status)?;
        let view = terminal.read(request.scrollback_lines as usize).await;
        Ok(Response::new(pb::ReadScreenResponse { text: view.text, title: view.title }))
    }

    async fn stream_output(&self, call: Request<pb::StreamOutputRequest>) -> Reply<Self::StreamOutputStream> {
        let request = call.into_inner();
        let terminal = id(request.terminal_id)?;
        let chunks = self
            .host
            .view_output(&terminal, request.offset, request.scrollback_once, request.passive)
            .await
            .map_err(status)?;
        self.stream(chunks.map(output))
    }

    /// The viewers of several terminals take turns on one stream.
    async fn stream_outputs(&self, call: Request<pb::StreamOutputsRequest>) -> Reply<Self::StreamOutputsStream> {
        let request = call.into_inner();
        let count = request.terminals.len();
        if !(1..=MAX_TERMINALS).contains(&count) {
            return Err(invalid(format!("`terminals` has {count} entries. Give from 1 to {MAX_TERMINALS}.")));
        }
        let each = (0..).zip(request.terminals).map(|(index, wanted)| {
            // Opened inside the stream, so that a terminal that is still starting holds up no other.
            let events = stream::once(events(self.host.clone(), wanted)).flatten();
            events.map(move |event| pb::StreamOutputsResponse { index, event: Some(event) }).boxed()
        });
        self.stream(stream::unfold(stream::select_all(each), async |mut all| {
            let heartbeat = pb::StreamOutputsResponse { index: 0, event: Some(Event::Heartbeat(pb::Heartbeat {})) };
            let message = tokio::time::timeout(HEARTBEAT, all.next()).await.unwrap_or(Some(heartbeat))?;
            Some((message, all))
        }))
    }
}

fn terminal(TerminalInfo { spec, pid, size }: TerminalInfo) -> pb::Terminal {
    pb::Terminal {
        terminal_id: spec.id.to_string(),
        workspace_id: spec.workspace.to_string(),
        pid: pid.unwrap_or(0),
        external: spec.is_external(),
        owner_ui_session_id: convert::text_of(&spec.owner),
        command: spec.command.clone(),
        cwd: spec.cwd.to_string(),
        cols: size.map_or(0, |size| size.cols.into()),
        rows: size.map_or(0, |size| size.rows.into()),
        created_at: Some(spec.created_at.into()),
    }
}

async fn events(host: Arc<Host>, wanted: pb::StreamOutputRequest) -> impl Stream<Item = Event> {
    let view = async {
        host.view_output(&TerminalId::new(&wanted.terminal_id)?, wanted.offset, wanted.scrollback_once, wanted.passive)
            .await
    };
    match view.await {
        Ok(chunks) => chunks.map(|chunk| Event::Output(output(chunk))).left_stream(),
        Err(error) => {
            let (reason, message) = (error.reason.name(), error.message.clone());
            let refusal = pb::OutputRefused { code: status(error).code().into(), reason, message };
            stream::iter([Event::Refused(refusal)]).right_stream()
        }
    }
}

fn output(chunk: Chunk) -> pb::StreamOutputResponse {
    pb::StreamOutputResponse {
        data: chunk.data,
        offset: chunk.offset,
        redraw: chunk.redraw,
        exit: chunk.exit.map(|exit| pb::TerminalExit { code: exit.code, signal: exit.signal }),
        cols: chunk.size.cols.into(),
        rows: chunk.size.rows.into(),
    }
}
