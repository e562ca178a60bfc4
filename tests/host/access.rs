//! The TCP listener and its token.

use std::os::unix::fs::PermissionsExt;

use agenthost_client::Client;
use prost::Message;
use prost_types::FileDescriptorProto;
use tonic::{Request, Status, client::Grpc, transport::Channel};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

use crate::support::*;

const HEALTH: &str = "/grpc.health.v1.Health/";

async fn start_on_tcp(sandbox: Sandbox) -> (Host, String) {
    let host = sandbox.serve_with(&["--listen", "127.0.0.1:0"]).start().await;
    let address = ok(host.client.host().get_status(GetStatusRequest {})).await.listen;
    (host, format!("http://{address}"))
}

fn token(host: &Host) -> String {
    std::fs::read_to_string(host.path("state/token")).unwrap().trim().to_owned()
}

async fn reflect(client: &Client, request: MessageRequest) -> MessageResponse {
    let request = ServerReflectionRequest { host: String::new(), message_request: Some(request) };
    let mut reflection = ServerReflectionClient::new(client.transport());
    let mut answers = ok(reflection.server_reflection_info(tokio_stream::once(request))).await;
    answers.message().await.unwrap().unwrap().message_response.unwrap()
}

async fn file_of(client: &Client, service: &str) -> FileDescriptorProto {
    match reflect(client, MessageRequest::FileContainingSymbol(service.into())).await {
        MessageResponse::FileDescriptorResponse(files) => Message::decode(&*files.file_descriptor_proto[0]).unwrap(),
        other => panic!("{other:?}"),
    }
}

async fn every_rpc(client: &Client) -> Vec<String> {
    let MessageResponse::ListServicesResponse(listed) = reflect(client, MessageRequest::ListServices("".into())).await
    else {
        panic!("reflection lists no services")
    };
    let mut paths = Vec::new();
    for name in listed.service.into_iter().map(|service| service.name) {
        let services = file_of(client, &name).await.service;
        let service = services.iter().find(|service| name.rsplit('.').next() == Some(service.name())).unwrap();
        paths.extend(service.method.iter().map(|method| format!("/{name}/{}", method.name())));
    }
    paths
}

/// An empty message is a valid request of any RPC.
async fn call(channel: &Channel, path: &str, authorization: Option<&str>) -> Result<(), Status> {
    let mut request = Request::new(());
    if let Some(value) = authorization {
        request.metadata_mut().insert("authorization", value.parse().unwrap());
    }
    let mut grpc = Grpc::new(channel.clone());
    grpc.ready().await.unwrap();
    let codec = tonic_prost::ProstCodec::<(), ()>::default();
    grpc.server_streaming(request, path.parse().unwrap(), codec).await?.into_inner().message().await.map(drop)
}

#[tokio::test]
async fn every_rpc_that_reflection_lists_is_closed_to_grpc_and_grpc_web_without_the_token() {
    let (host, url) = start_on_tcp(Sandbox::new()).await;
    let token = token(&host);
    let mut paths = every_rpc(&Client::tcp(&url, &token, None).unwrap()).await;
    for expected in ["AgentService/GetOrCreate", "HostService/Stop", "v1.ServerReflection/ServerReflectionInfo"] {
        assert_contains(&paths.join(" "), expected);
    }
    paths.push("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo".into());

    let channel = Channel::from_shared(url.clone()).unwrap().connect().await.unwrap();
    let wrong = ["Bearer ".into(), token.clone(), format!("Bearer {}", &token[1..]), format!("Bearer {token}0")];
    for path in &paths {
        if path.starts_with(HEALTH) {
            call(&channel, path, None).await.unwrap();
            continue;
        }
        for authorization in wrong.iter().map(|value| Some(value.as_str())).chain([None]) {
            refused(call(&channel, path, authorization).await, Code::Unauthenticated, "UNAUTHENTICATED");
        }
        crate::web::assert_closed_to_browsers(url.trim_start_matches("http://"), &token, path).await;
        if !path.ends_with("/Stop") && !path.ends_with("/Restart") {
            let code = call(&channel, path, Some(&format!("Bearer {token}"))).await.err().map(|status| status.code());
            assert!(!matches!(code, Some(Code::Unauthenticated | Code::Unimplemented)), "{path}: {code:?}");
        }
    }
    assert!(!host.log().contains(&token));
}

#[tokio::test]
async fn reflection_carries_the_doc_comments() {
    let host = Host::start().await;
    let locations = file_of(&host.client, "agenthost.v1.AgentService").await.source_code_info.unwrap().location;
    assert!(locations.iter().filter(|location| location.leading_comments.is_some()).count() > 20);
}

#[tokio::test]
async fn the_token_is_made_once_and_is_private() {
    let (mut host, _) = start_on_tcp(Sandbox::new()).await;
    let first = token(&host);
    assert!(first.len() >= 32);
    assert_eq!(host.path("state/token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    signal(host.pid(), Signal::TERM);
    host.start_again().await;
    assert_eq!(token(&host), first);
}

#[tokio::test]
async fn a_token_file_saved_by_an_editor_works_and_an_empty_one_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("state/token", "\r\n");
    assert_contains(&sandbox.run(&["serve", "--listen", "127.0.0.1:0"]).await.stderr, "token file");
    sandbox.write("state/token", "\u{feff}my-token\r\n\r\n");
    let (_host, url) = start_on_tcp(sandbox).await;
    ok(Client::tcp(&url, "my-token", None).unwrap().host().get_status(GetStatusRequest {})).await;
}

#[tokio::test]
async fn a_pid_counts_only_over_the_unix_socket() {
    let (host, url) = start_on_tcp(Sandbox::new()).await;
    let report = |terminal| ReportEventRequest { pid: host.pid(), ..host.event(terminal, "Attached") };
    ok(Client::tcp(&url, &token(&host), None).unwrap().agents().report_event(report("remote"))).await;
    host.report(report("local")).await;
    assert_eq!(host.list().await.iter().map(|binding| binding.pid).collect::<Vec<_>>(), [0, host.pid()]);
}

#[tokio::test]
async fn tcp_is_off_by_default() {
    let host = Host::start().await;
    assert_eq!(ok(host.client.host().get_status(GetStatusRequest {})).await.listen, "");
}
