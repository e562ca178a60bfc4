//! StreamOutputs, whose terminals may be on several hosts.

use std::sync::Arc;

use agenthost_client::{Backoff, StatusExt};
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::stream_outputs_response::Event;
use futures_util::{StreamExt, stream};
use tonic::Code;

use crate::bindings::HEARTBEAT;
use crate::call::Call;
use crate::error::{Result, invalid};
use crate::pool::{Kind, Pool};
use crate::wire::{self, Answer, Messages};

const MAX_TERMINALS: usize = 256;

pub async fn stream_outputs(call: Call) -> Result<Answer> {
    let terminals = call.request::<pb::StreamOutputsRequest>()?.terminals;
    if !(1..=MAX_TERMINALS).contains(&terminals.len()) {
        return Err(invalid(format!("`terminals` has {} entries. Give from 1 to {MAX_TERMINALS}.", terminals.len())));
    }
    let each = (0..).zip(terminals).map(|(index, request)| {
        let view = View { pool: call.pool().clone(), request, messages: None, is_over: false };
        let events = stream::unfold(view, async |mut view| Some((view.next().await?, view)));
        events.map(move |event| pb::StreamOutputsResponse { index, event: Some(event) }).boxed()
    });
    Ok(call.stream(stream::unfold(stream::select_all(each), async |mut all| {
        let heartbeat = pb::StreamOutputsResponse { index: 0, event: Some(Event::Heartbeat(pb::Heartbeat {})) };
        Some((Ok(tokio::time::timeout(HEARTBEAT, all.next()).await.unwrap_or(Some(heartbeat))?), all))
    })))
}

/// One terminal's output. It waits out an outage of its host, so that the other terminals go on.
struct View {
    pool: Arc<Pool>,
    request: pb::StreamOutputRequest,
    messages: Option<Messages>,
    is_over: bool,
}

impl View {
    async fn next(&mut self) -> Option<Event> {
        let mut backoff = Backoff::default();
        while !self.is_over {
            match self.receive().await {
                Ok(output) => return output.map(Event::Output),
                Err(status) if status.code() == Code::Unavailable => {
                    self.messages = None;
                    tokio::time::sleep(backoff.next_pause()).await;
                }
                Err(status) => {
                    self.is_over = true;
                    let (reason, message) = (status.reason().unwrap_or_default(), status.message().to_owned());
                    return Some(Event::Refused(pb::OutputRefused { code: status.code().into(), reason, message }));
                }
            }
        }
        None
    }

    async fn receive(&mut self) -> Result<Option<pb::StreamOutputResponse>> {
        let messages = match &mut self.messages {
            Some(messages) => messages,
            none => {
                let link = self.pool.locate(Kind::Terminal, &self.request.terminal_id).await?.link()?;
                let path = wire::path("/agenthost.v1.TerminalService/StreamOutput");
                none.insert(link.stream(path, wire::encode(&self.request)).await?.into_inner())
            }
        };
        let Some(message) = messages.next().await else { return Ok(None) };
        let output: pb::StreamOutputResponse = wire::decode(&message?)?;
        self.request.offset = output.offset;
        self.is_over = output.exit.is_some();
        Ok(Some(output))
    }
}
