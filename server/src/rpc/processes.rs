//! ProcessService.

use agenthost_core::{Address, ProcessRecord, non_empty};
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::process_service_server::ProcessService;
use prost::Message;
use tonic::{Request, Response};

use super::convert::{self, id, invalid, optional_id, optional_id_in, text_of};
use super::{Api, Reply, to_the_end};
use crate::error::status;
use crate::host::ProcessRequest;

#[tonic::async_trait]
impl ProcessService for Api {
    async fn start_process(&self, call: Request<pb::StartProcessRequest>) -> Reply<pb::StartProcessResponse> {
        let request = call.into_inner();
        let command = convert::command("command", request.command)?.filter(|command| !command.trim().is_empty());
        let request = ProcessRequest {
            command: command.ok_or_else(|| invalid("`command` is required. Set it to a command for /bin/sh."))?,
            workspace: optional_id(request.workspace_id)?,
            cwd: non_empty(request.cwd),
            env: convert::variables(request.env)?,
            address: Address {
                origin: optional_id_in("origin_ui_session_id", request.origin_ui_session_id)?,
                key: optional_id(request.session_key)?,
            },
            notify: request.notify_on_complete,
            patterns: request.watch_patterns,
            request: optional_id(request.request_id)?,
            wakes: optional_id_in("wake_terminal_id", request.wake_terminal_id)?,
        };
        let host = self.host.clone();
        let record = to_the_end(async move { host.start_process(request).await }).await?.map_err(status)?;
        Ok(Response::new(pb::StartProcessResponse { process: Some(process(&record)) }))
    }

    async fn list_processes(&self, call: Request<pb::ListProcessesRequest>) -> Reply<pb::ListProcessesResponse> {
        let request = call.into_inner();
        let size = convert::page_size(request.page_size)?;
        let token = non_empty(request.page_token);
        let after = token.map_or(Ok(0), |token| token.parse()).map_err(|_| convert::bad_page_token())?;
        let mut page = self.host.list_processes(optional_id(request.workspace_id)?.as_ref(), after, size + 1);
        // Commands can be long, and a page must fit the message size that clients take.
        let mut room = convert::PAGE_BYTES;
        let fits =
            |record: &&ProcessRecord| room.checked_sub(process(record).encoded_len()).map(|left| room = left).is_some();
        let size = page.iter().take(size).take_while(fits).count().max(1);
        let next_page_token = if page.len() > size { page[size - 1].order.to_string() } else { String::new() };
        page.truncate(size);
        Ok(Response::new(pb::ListProcessesResponse { processes: page.iter().map(process).collect(), next_page_token }))
    }

    async fn read_process_output(
        &self,
        call: Request<pb::ReadProcessOutputRequest>,
    ) -> Reply<pb::ReadProcessOutputResponse> {
        let request = call.into_inner();
        let (record, start, data) =
            self.host.read_process_output(&id(request.process_id)?, request.offset).await.map_err(status)?;
        Ok(Response::new(pb::ReadProcessOutputResponse {
            next_offset: start + data.len() as u64,
            data,
            process: Some(process(&record)),
            lost_bytes: start.saturating_sub(request.offset),
        }))
    }

    async fn kill_process(&self, call: Request<pb::KillProcessRequest>) -> Reply<pb::KillProcessResponse> {
        let record = self.host.kill_process(&id(call.into_inner().process_id)?).await.map_err(status)?;
        Ok(Response::new(pb::KillProcessResponse { process: Some(process(&record)) }))
    }
}

fn process(record: &ProcessRecord) -> pb::Process {
    let (spec, exit) = (&record.spec, record.end.map(|(exit, _)| exit).unwrap_or_default());
    pb::Process {
        process_id: spec.id.to_string(),
        pid: record.root.map_or(0, |root| root.pid),
        running: record.end.is_none(),
        exit_code: exit.code,
        signal: exit.signal,
        killed: record.killed && record.end.is_some(),
        origin_ui_session_id: text_of(&spec.address.origin),
        session_key: text_of(&spec.address.key),
        workspace_id: text_of(&spec.workspace),
        command: spec.command.clone(),
        cwd: spec.cwd.clone(),
        started_at: Some(spec.started_at.into()),
        ended_at: record.end.map(|(_, at)| at.into()),
        output_bytes: record.routed,
    }
}
