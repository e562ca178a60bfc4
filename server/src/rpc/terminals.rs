//! TerminalService.

use agenthost_proto::v1::{self as pb, terminal_service_server::TerminalService};
use futures_util::StreamExt;
use tonic::{Request, Response};

use super::{
    Api, Reply, Streamed,
    convert::{self, non_empty},
    outputs,
    unix::local_pid,
};
use crate::{
    host::{TerminalInfo, TerminalRequest},
    ids::{TerminalId, UiSessionId, WorkspaceId},
    terminal::{Chunk, Size},
};

#[tonic::async_trait]
impl TerminalService for Api {
    type StreamOutputStream = Streamed<pb::StreamOutputResponse>;
    type StreamOutputsStream = Streamed<pb::StreamOutputsResponse>;

    async fn create_terminal(&self, request: Request<pb::CreateTerminalRequest>) -> Reply<pb::CreateTerminalResponse> {
        let request = request.into_inner();
        let or_default = |given: u32, default: u16| if given == 0 { default.into() } else { given };
        let request = TerminalRequest {
            workspace: WorkspaceId::new(&request.workspace_id)?,
            command: convert::command("command", request.command)?,
            cwd: non_empty(request.cwd),
            owner: UiSessionId::optional_in("owner_ui_session_id", &request.owner_ui_session_id)?,
            origin: UiSessionId::optional_in("origin_ui_session_id", &request.origin_ui_session_id)?,
            env: convert::variables(request.env)?,
            size: Size::new(
                or_default(request.cols, Size::DEFAULT.cols),
                or_default(request.rows, Size::DEFAULT.rows),
            )?,
        };
        Ok(Response::new(pb::CreateTerminalResponse {
            terminal: Some(terminal(self.host.create_terminal(request).await?)),
        }))
    }

    async fn register_terminal(
        &self,
        request: Request<pb::RegisterTerminalRequest>,
    ) -> Reply<pb::RegisterTerminalResponse> {
        let pb::RegisterTerminalRequest { terminal_id, workspace_id, pid } = request.get_ref();
        let pid = Some(*pid).filter(|pid| *pid != 0 && local_pid(&request).is_some());
        let registered =
            self.host.register_terminal(TerminalId::new(terminal_id)?, WorkspaceId::new(workspace_id)?, pid)?;
        Ok(Response::new(pb::RegisterTerminalResponse { terminal: Some(terminal(registered)) }))
    }

    async fn list_terminals(&self, request: Request<pb::ListTerminalsRequest>) -> Reply<pb::ListTerminalsResponse> {
        let terminals = self.host.list_terminals(&WorkspaceId::new(&request.get_ref().workspace_id)?);
        Ok(Response::new(pb::ListTerminalsResponse { terminals: terminals.into_iter().map(terminal).collect() }))
    }

    async fn dispose_terminal(
        &self,
        request: Request<pb::DisposeTerminalRequest>,
    ) -> Reply<pb::DisposeTerminalResponse> {
        let existed = self.host.dispose_terminal(&TerminalId::new(&request.get_ref().terminal_id)?).await?;
        Ok(Response::new(pb::DisposeTerminalResponse { existed }))
    }

    async fn write_terminal(&self, request: Request<pb::WriteTerminalRequest>) -> Reply<pb::WriteTerminalResponse> {
        let request = request.into_inner();
        self.host.terminal(&TerminalId::new(&request.terminal_id)?).await?.type_keys(&request.data).await?;
        Ok(Response::new(pb::WriteTerminalResponse {}))
    }

    async fn resize_terminal(&self, request: Request<pb::ResizeTerminalRequest>) -> Reply<pb::ResizeTerminalResponse> {
        let request = request.into_inner();
        let terminal = self.host.terminal(&TerminalId::new(&request.terminal_id)?).await?;
        terminal.resize(Size::new(request.cols, request.rows)?);
        Ok(Response::new(pb::ResizeTerminalResponse {}))
    }

    async fn read_screen(&self, request: Request<pb::ReadScreenRequest>) -> Reply<pb::ReadScreenResponse> {
        let request = request.into_inner();
        let view =
            self.host.terminal(&TerminalId::new(&request.terminal_id)?).await?.view(request.scrollback_lines as usize);
        Ok(Response::new(pb::ReadScreenResponse { text: view.text, title: view.title }))
    }

    async fn stream_output(&self, request: Request<pb::StreamOutputRequest>) -> Reply<Self::StreamOutputStream> {
        let request = request.into_inner();
        let chunks = self
            .host
            .view_output(&TerminalId::new(&request.terminal_id)?, request.offset, request.scrollback_once)
            .await?;
        self.stream(chunks.map(output))
    }

    async fn stream_outputs(&self, request: Request<pb::StreamOutputsRequest>) -> Reply<Self::StreamOutputsStream> {
        self.stream(outputs::merged(&self.host, request.into_inner())?)
    }
}

fn terminal(info: TerminalInfo) -> pb::Terminal {
    let external = info.hosted.is_none();
    let (command, cwd, size) = info.hosted.unwrap_or((String::new(), "".into(), Size { cols: 0, rows: 0 }));
    pb::Terminal {
        terminal_id: info.id.to_string(),
        workspace_id: info.workspace.to_string(),
        pid: info.pid.unwrap_or(0),
        external,
        owner_ui_session_id: convert::text_of(&info.owner),
        command,
        cwd: cwd.to_string(),
        cols: size.cols.into(),
        rows: size.rows.into(),
        created_at: Some(info.created_at.into()),
    }
}

pub(super) fn output(chunk: Chunk) -> pb::StreamOutputResponse {
    pb::StreamOutputResponse {
        data: chunk.data,
        offset: chunk.offset,
        redraw: chunk.redraw,
        exit: chunk.exit.map(|exit| pb::TerminalExit { code: exit.code, signal: exit.signal }),
        cols: chunk.size.cols.into(),
        rows: chunk.size.rows.into(),
    }
}
