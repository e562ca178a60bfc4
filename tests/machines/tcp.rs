//! A host on TCP, callers with named tokens, and calls of any RPC by its path.

use agenthost_client::Client;
use prost::{
    Message,
    bytes::{Buf, BufMut},
};
use prost_types::FileDescriptorProto;
use tonic::{
    Request, Status,
    client::Grpc,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

use crate::support::*;

pub async fn start(sandbox: Sandbox) -> Host {
    sandbox.serve_with(&["--listen", "127.0.0.1:0"]).start().await
}

impl Host {
    pub async fn address(&self) -> String {
        ok(self.client.host().get_status(GetStatusRequest {})).await.listen
    }

    /// `options` are those of `token create`, after the name.
    pub async fn token(&self, name: &str, options: &str) -> String {
        let ran = self.run(&[vec!["token", "create", name], options.split(' ').collect()].concat()).await;
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.stdout.trim().to_owned()
    }

    pub async fn with_secret(&self, secret: &str) -> Client {
        Client::tcp(&format!("http://{}", self.address().await), secret, None).unwrap()
    }

    pub async fn caller(&self, name: &str, options: &str) -> Client {
        self.with_secret(&self.token(name, options).await).await
    }

    /// The whole answer to an HTTP request such as `GET /metrics`.
    pub async fn http(&self, request: &str, secret: &str) -> String {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};
        let mut stream = tokio::net::TcpStream::connect(self.address().await).await.unwrap();
        let headers = format!("host: localhost\r\nauthorization: Bearer {secret}\r\nconnection: close");
        stream.write_all(format!("{request} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes()).await.unwrap();
        let mut answer = String::new();
        within("an answer", stream.read_to_string(&mut answer)).await.unwrap();
        answer
    }
}

pub fn echo(workspace: &str) -> GetOrCreateRequest {
    GetOrCreateRequest { workspace_id: workspace.into(), agent_id: "echo".into(), ..Default::default() }
}

pub async fn launch(client: &Client, request: GetOrCreateRequest) -> Binding {
    ok(client.agents().get_or_create(request)).await.binding.unwrap()
}

#[track_caller]
pub fn denied<T: std::fmt::Debug>(outcome: Result<T, Status>) -> String {
    refused(outcome, Code::PermissionDenied, "PERMISSION_DENIED")
}

pub struct Rpc {
    pub path: String,
    /// The full name of its request's type.
    pub request: String,
}

impl Rpc {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap()
    }

    /// Returns the first message of the answer. No bytes are a valid request of any RPC.
    pub async fn call(&self, client: &Client, request: Vec<u8>) -> Result<Vec<u8>, Status> {
        let mut grpc = Grpc::new(client.transport());
        grpc.ready().await.unwrap();
        let answer = async {
            let stream = grpc.server_streaming(Request::new(request), self.path.parse().unwrap(), Bytes).await?;
            Ok(stream.into_inner().message().await?.unwrap_or_default())
        };
        within(&self.path, answer).await
    }
}

/// As reflection lists them.
pub async fn every_rpc(client: &Client) -> Vec<Rpc> {
    let reflect = async |request| {
        let request = ServerReflectionRequest { host: String::new(), message_request: Some(request) };
        let mut reflection = ServerReflectionClient::new(client.transport());
        let mut answers = ok(reflection.server_reflection_info(tokio_stream::once(request))).await;
        answers.message().await.unwrap().unwrap().message_response.unwrap()
    };
    let MessageResponse::ListServicesResponse(listed) = reflect(MessageRequest::ListServices("".into())).await else {
        panic!("reflection lists no services")
    };
    let mut rpcs = Vec::new();
    for name in listed.service.into_iter().map(|service| service.name) {
        let found = reflect(MessageRequest::FileContainingSymbol(name.clone())).await;
        let MessageResponse::FileDescriptorResponse(files) = found else { panic!("{found:?}") };
        let services = FileDescriptorProto::decode(&*files.file_descriptor_proto[0]).unwrap().service;
        let service = services.iter().find(|service| name.rsplit('.').next() == Some(service.name())).unwrap();
        rpcs.extend(service.method.iter().map(|method| Rpc {
            path: format!("/{name}/{}", method.name()),
            request: method.input_type().trim_start_matches('.').into(),
        }));
    }
    assert!(rpcs.len() > 40);
    rpcs
}

/// Leaves messages encoded.
struct Bytes;

impl Codec for Bytes {
    type Encode = Vec<u8>;
    type Decode = Vec<u8>;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Bytes {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, bytes: Vec<u8>, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&bytes);
        Ok(())
    }
}

impl Decoder for Bytes {
    type Item = Vec<u8>;
    type Error = Status;

    fn decode(&mut self, bytes: &mut DecodeBuf<'_>) -> Result<Option<Vec<u8>>, Status> {
        Ok(Some(bytes.copy_to_bytes(bytes.remaining()).into()))
    }
}
