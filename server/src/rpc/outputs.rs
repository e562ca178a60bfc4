//! StreamOutputs: the viewers of several terminals, taking turns on one stream.

use std::sync::Arc;

use agenthost_proto::v1::{self as pb, stream_outputs_response::Event};
use futures_util::{Stream, StreamExt, stream};
use tonic::Status;

use super::terminals::output;
use crate::{
    error::{Error, Result},
    host::{HEARTBEAT, Host},
    ids::TerminalId,
};

const MAX_TERMINALS: usize = 256;

pub fn merged(
    host: &Arc<Host>,
    request: pb::StreamOutputsRequest,
) -> Result<impl Stream<Item = pb::StreamOutputsResponse> + use<>> {
    let count = request.terminals.len();
    if !(1..=MAX_TERMINALS).contains(&count) {
        return Err(Error::invalid(format!("`terminals` has {count} entries. Give from 1 to {MAX_TERMINALS}.")));
    }
    let each = (0..).zip(request.terminals).map(|(index, wanted)| {
        // Opened inside the stream, so that a terminal that is still starting holds up no other.
        let events = stream::once(events(host.clone(), wanted)).flatten();
        events.map(move |event| pb::StreamOutputsResponse { index, event: Some(event) }).boxed()
    });
    Ok(stream::unfold(stream::select_all(each), async |mut all| {
        let heartbeat = pb::StreamOutputsResponse { index: 0, event: Some(Event::Heartbeat(pb::Heartbeat {})) };
        let message = tokio::time::timeout(HEARTBEAT, all.next()).await.unwrap_or(Some(heartbeat))?;
        Some((message, all))
    }))
}

async fn events(host: Arc<Host>, wanted: pb::StreamOutputRequest) -> impl Stream<Item = Event> {
    match async {
        host.view_output(&TerminalId::new(&wanted.terminal_id)?, wanted.offset, wanted.scrollback_once).await
    }
    .await
    {
        Ok(chunks) => chunks.map(|chunk| Event::Output(output(chunk))).left_stream(),
        Err(error) => stream::iter([Event::Refused(refusal(error))]).right_stream(),
    }
}

fn refusal(error: Error) -> pb::OutputRefused {
    let reason = error.reason.name();
    let status = Status::from(error);
    pb::OutputRefused { code: status.code().into(), reason, message: status.message().to_owned() }
}
