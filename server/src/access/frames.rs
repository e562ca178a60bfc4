//! gRPC's messages in an HTTP body: a flag for compression, a length, and that many bytes.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::response::Response;
use futures_util::stream;
use http::{HeaderMap, HeaderValue, header};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use prost::Message;
use prost::bytes::BytesMut;
use tonic::Status;

use super::Grant;

const HEAD_BYTES: usize = 5;

pub fn encode(message: &impl Message) -> Vec<u8> {
    let message = message.encode_to_vec();
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat()
}

/// Takes the first message off `buffer`, if it is whole.
fn take(buffer: &mut BytesMut, max_bytes: usize) -> Result<Option<Bytes>, Status> {
    let Some(&[flag, length @ ..]) = buffer.first_chunk::<HEAD_BYTES>() else { return Ok(None) };
    let length = u32::from_be_bytes(length) as usize;
    if flag != 0 {
        return Err(Status::unimplemented("The message is compressed. Send it plain."));
    }
    if length > max_bytes {
        return Err(Status::out_of_range(format!("The message is too large. The limit is {max_bytes} bytes.")));
    }
    Ok((buffer.len() - HEAD_BYTES >= length).then(|| buffer.split_to(HEAD_BYTES + length).freeze().slice(HEAD_BYTES..)))
}

pub async fn first_message(mut body: Body, max_bytes: usize) -> Result<Bytes, Status> {
    let mut buffer = BytesMut::new();
    while let Some(Ok(frame)) = body.frame().await {
        buffer.extend_from_slice(&frame.into_data().unwrap_or_default());
        if let Some(message) = take(&mut buffer, max_bytes)? {
            return Ok(message);
        }
    }
    Err(Status::internal("The request ended before its message did."))
}

fn trailers(status: Status) -> Frame<Bytes> {
    let mut headers = HeaderMap::new();
    status.add_header(&mut headers).ok();
    Frame::trailers(headers)
}

/// A call that succeeded with one message.
pub fn reply(message: &impl Message) -> Response {
    let frames = [Frame::data(encode(message).into()), trailers(Status::ok(""))];
    let mut response = Response::new(Body::new(StreamBody::new(stream::iter(frames.map(Ok::<_, Status>)))));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

/// Such a response has no body, and must end with its headers.
fn is_refusal(response: &Response) -> bool {
    response.headers().contains_key(Status::GRPC_STATUS)
}

/// Replaces each message of a response with those that `change` makes of it.
pub fn edit<In, Out, Changed>(response: Response, change: impl FnMut(In) -> Changed + Send + 'static) -> Response
where
    In: Message + Default,
    Out: Message,
    Changed: Future<Output = Vec<Out>> + Send,
{
    if is_refusal(&response) {
        return response;
    }
    response.map(|body| {
        let frames =
            stream::try_unfold((body, BytesMut::new(), change), |(mut body, mut buffer, mut change)| async move {
                loop {
                    if let Some(message) = take(&mut buffer, usize::MAX)? {
                        let message = In::decode(message).map_err(|error| Status::internal(error.to_string()))?;
                        let bytes = change(message).await.iter().map(encode).collect::<Vec<_>>().concat();
                        if bytes.is_empty() {
                            continue;
                        }
                        return Ok::<_, Status>(Some((Frame::data(Bytes::from(bytes)), (body, buffer, change))));
                    }
                    let Some(frame) = body.frame().await else { return Ok(None) };
                    match frame.map_err(|error| Status::from_error(error.into()))?.into_data() {
                        Ok(data) => buffer.extend_from_slice(&data),
                        Err(trailers) => return Ok(Some((trailers, (body, buffer, change)))),
                    }
                }
            });
        Body::new(StreamBody::new(frames))
    })
}

/// Ends a response's stream with UNAUTHENTICATED as soon as its token is revoked or expires.
pub fn until_ended(response: Response, grant: Arc<Grant>) -> Response {
    if is_refusal(&response) {
        return response;
    }
    let step = |open: Option<(Body, Arc<Grant>)>| async move {
        let (mut body, grant) = open?;
        let frame = tokio::select! {
            biased;
            ended = grant.ended() => Ok(trailers(ended)),
            frame = body.frame() => frame?,
        };
        let goes_on = frame.as_ref().is_ok_and(Frame::is_data);
        Some((frame, goes_on.then_some((body, grant))))
    };
    response.map(|body| Body::new(StreamBody::new(stream::unfold(Some((body, grant)), step))))
}
