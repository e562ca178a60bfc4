//! gRPC calls whose messages stay bytes. One compiled path then serves every RPC, and a field that only a newer client
//! and host know passes through.

use std::sync::LazyLock;

use futures_util::stream::BoxStream;
use http::uri::PathAndQuery;
use prost::Message;
use prost::bytes::{Buf, BufMut, Bytes};
use prost::encoding::{DecodeContext, decode_key, skip_field};
use prost_types::{FieldDescriptorProto, FileDescriptorSet};
use tonic::body::Body;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::{Request, Response, Status};

use crate::error::{Result, invalid};

/// On the wire, a unary answer is a stream of one message.
pub type Messages = BoxStream<'static, Result<Bytes>>;
pub type Answer = Response<Messages>;

#[derive(Clone, Copy)]
pub struct Raw;

impl Codec for Raw {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, out: &mut EncodeBuf<'_>) -> Result<()> {
        out.put(message);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}

pub async fn serve<F: Future<Output = Result<Answer>> + Send + 'static>(
    request: http::Request<Body>,
    max_bytes: usize,
    answer: impl FnOnce(Request<Bytes>) -> F,
) -> http::Response<Body> {
    let mut answer = Some(answer);
    let service = tower::service_fn(move |request| answer.take().expect("a call has one request")(request));
    tonic::server::Grpc::new(Raw).max_decoding_message_size(max_bytes).server_streaming(service, request).await
}

pub const fn path(path: &'static str) -> PathAndQuery {
    PathAndQuery::from_static(path)
}

pub fn encode(message: &impl Message) -> Bytes {
    message.encode_to_vec().into()
}

pub fn decode<M: Message + Default>(bytes: &Bytes) -> Result<M> {
    M::decode(bytes.clone()).map_err(|error| invalid(format!("A message is malformed ({error}). Check its type.")))
}

/// The number and the bytes of each field that a message has set.
fn fields(mut rest: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        let start = rest;
        let (number, kind) = decode_key(&mut rest).ok()?;
        skip_field(kind, number, &mut rest, DecodeContext::default()).ok()?;
        Some((number, &start[..start.len() - rest.len()]))
    })
}

pub fn field_numbers(message: &[u8]) -> impl Iterator<Item = u32> {
    fields(message).map(|(number, _)| number)
}

/// The same message without one field. It must have been decoded once, and so be well formed.
pub fn without_field(message: &Bytes, number: u32) -> Bytes {
    if !field_numbers(message).any(|set| set == number) {
        return message.clone();
    }
    fields(message).filter(|(set, _)| *set != number).flat_map(|(_, bytes)| bytes).copied().collect()
}

/// Each RPC of the API: its path, and the fields of its request.
pub fn methods() -> Vec<(String, Vec<FieldDescriptorProto>)> {
    let files = FileDescriptorSet::decode(agenthost_proto::FILE_DESCRIPTOR_SET).unwrap_or_default().file;
    let messages = || files.iter().flat_map(|file| &file.message_type);
    let mut methods = Vec::new();
    for service in files.iter().flat_map(|file| &file.service) {
        for method in &service.method {
            let request = messages().find(|message| method.input_type().rsplit('.').next() == Some(message.name()));
            let fields = request.map(|request| request.field.clone()).unwrap_or_default();
            methods.push((format!("/agenthost.v1.{}/{}", service.name(), method.name()), fields));
        }
    }
    methods
}

/// A field of an RPC's request, for an error's message.
pub fn field_name(path: &str, number: u32) -> String {
    static METHODS: LazyLock<Vec<(String, Vec<FieldDescriptorProto>)>> = LazyLock::new(methods);
    let mut fields = METHODS.iter().filter(|(known, _)| known == path).flat_map(|(_, fields)| fields);
    let field = fields.find(|field| field.number() == number as i32);
    field.map_or_else(|| format!("the request's field {number}"), |field| format!("`{}`", field.name()))
}
