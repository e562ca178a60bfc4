//! What a browser meets on the TCP listeners. The page itself is tested in client/web/e2e.

use std::{fs, os::unix::fs::PermissionsExt};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

const TOKEN: &str = "a token for the web tests";
const ALLOWED: &str = "http://localhost:5173";
const GET_STATUS: &str = "/agenthost.v1.HostService/GetStatus";
const GRANT: &str = "access-control-allow-origin";

#[derive(Debug)]
struct Answer {
    head: String,
    body: String,
}

impl Answer {
    fn status(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// From the headers, or from the trailers that gRPC-Web puts in the body.
    fn grpc_code(&self) -> Option<Code> {
        let in_body = || self.body.split_once("grpc-status:")?.1.lines().next();
        Some(Code::from_bytes(self.header("grpc-status").or_else(in_body)?.trim().as_bytes()))
    }
}

/// One HTTP/1.1 exchange. `Host` is `address`, unless `headers` has one.
async fn send(address: &str, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
    let host = Some(("host", address)).filter(|_| headers.iter().all(|(name, _)| *name != "host"));
    let headers: String = headers.iter().chain(&host).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let length = body.len();
    let request =
        format!("{method} {path} HTTP/1.1\r\n{headers}connection: close\r\ncontent-length: {length}\r\n\r\n{body}");
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = Vec::new();
    within(&format!("the answer to {path}"), stream.read_to_end(&mut response)).await.unwrap();
    let response = String::from_utf8_lossy(&response);
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    Answer { head: head.into(), body: body.into() }
}

/// A gRPC-Web call with an empty message.
async fn call(address: &str, path: &str, headers: &[(&str, &str)]) -> Answer {
    let headers = [headers, &[("content-type", "application/grpc-web+proto")]].concat();
    send(address, "POST", path, &headers, "\0\0\0\0\0").await
}

async fn get(address: &str, path: &str) -> Answer {
    send(address, "GET", path, &[], "").await
}

fn bearer(token: &str) -> String {
    format!("Bearer {token}")
}

/// The RPC at `path` gives nothing without the token, nor with it to a foreign origin or under a foreign name.
pub async fn assert_closed_to_browsers(address: &str, token: &str, path: &str) {
    let (right, wrong) = (bearer(token), bearer(&format!("{token}x")));
    for headers in [&[][..], &[("authorization", wrong.as_str())], &[("cookie", right.as_str())]] {
        assert_eq!(call(address, path, headers).await.grpc_code(), Some(Code::Unauthenticated), "{path}");
    }
    let as_text = send(address, "POST", path, &[("content-type", "application/grpc-web-text")], "AAAAAAA=").await;
    assert_eq!(as_text.grpc_code(), Some(Code::Unauthenticated), "{path}");

    for foreign in [
        &[("origin", "https://foreign.example")][..],
        &[("origin", "null")],
        &[("host", "foreign.example")],
        &[("host", "foreign.example"), ("origin", "http://foreign.example")],
    ] {
        let preflight = [foreign, &[("access-control-request-method", "POST")]].concat();
        let with_token = [foreign, &[("authorization", right.as_str())]].concat();
        for answer in [send(address, "OPTIONS", path, &preflight, "").await, call(address, path, &with_token).await] {
            assert_eq!((answer.status(), answer.header(GRANT), answer.grpc_code()), ("403", None, None), "{path}");
        }
    }
}

fn with_page() -> Sandbox {
    let sandbox = Sandbox::new();
    let index = sandbox.write("page/index.html", "the page");
    sandbox.env("AGENTHOST_DASHBOARD_DIR", index.parent().unwrap().to_str().unwrap())
}

async fn listening(sandbox: Sandbox, arguments: &[&str]) -> (Host, String) {
    let token_file = sandbox.write("token", TOKEN);
    let listen = ["--listen", "127.0.0.1:0", "--token-file", token_file.to_str().unwrap()];
    let host = sandbox.serve_with(&listen).serve_with(arguments).start().await;
    let address = ok(host.client.host().get_status(GetStatusRequest {})).await.listen;
    (host, address)
}

/// The address and the one-time code of a new link.
async fn link(host: &Host) -> (String, String) {
    let ran = host.run(&["dashboard", "--no-open"]).await;
    let parts = ran.stdout.trim().strip_prefix("http://").and_then(|link| link.split_once("/#code="));
    parts.map(|(address, code)| (address.into(), code.into())).unwrap_or_else(|| panic!("{ran:?}"))
}

async fn sign_in(address: &str, code: &str) -> Option<String> {
    post(address, "/sign-in", code).await
}

async fn admits(address: &str, token: &str) -> bool {
    call(address, GET_STATUS, &[("authorization", &bearer(token))]).await.grpc_code() == Some(Code::Ok)
}

#[tokio::test]
async fn an_allowed_origin_can_read_answers_and_errors_and_still_needs_the_token() {
    let sandbox = Sandbox::new().config("[limits]\nmessage_bytes = 4096");
    let (_host, address) = listening(sandbox, &["--allow-origin", ALLOWED]).await;
    let authorization = bearer(TOKEN);
    let signed = [("origin", ALLOWED), ("authorization", &authorization)];

    let preflight = send(&address, "OPTIONS", GET_STATUS, &signed[..1], "").await;
    assert_eq!((preflight.status(), preflight.header(GRANT)), ("204", Some(ALLOWED)));
    assert_contains(preflight.header("access-control-allow-headers").unwrap(), "authorization");

    let as_web = [&signed[..], &[("content-type", "application/grpc-web")]].concat();
    for (answer, code) in [
        (call(&address, GET_STATUS, &signed).await, Code::Ok),
        (call(&address, GET_STATUS, &signed[..1]).await, Code::Unauthenticated),
        (send(&address, "POST", GET_STATUS, &as_web, "\0\0\x01\0\0").await, Code::ResourceExhausted),
    ] {
        assert_eq!((answer.grpc_code(), answer.header(GRANT)), (Some(code), Some(ALLOWED)), "{answer:?}");
        assert_contains(answer.header("access-control-expose-headers").unwrap(), "grpc-status-details-bin");
    }
    assert_closed_to_browsers(&address, TOKEN, GET_STATUS).await;
}

#[tokio::test]
async fn a_browser_needs_an_allowed_name_and_plain_grpc_does_not() {
    let (_host, address) = listening(with_page(), &["--allow-host", "box.example"]).await;
    let page_as = async |name| send(&address, "GET", "/", &[("host", name)], "").await;
    assert_eq!(page_as("box.example:7447").await.body, "the page");
    assert_contains(&page_as("other.example").await.body, "--allow-host");

    let endpoint = tonic::transport::Endpoint::from_shared(format!("http://{address}")).unwrap();
    let channel = endpoint.origin("http://other.example".parse().unwrap()).connect().await.unwrap();
    let mut request = tonic::Request::new(GetStatusRequest {});
    request.metadata_mut().insert("authorization", bearer(TOKEN).parse().unwrap());
    assert_eq!(ok(host_service_client::HostServiceClient::new(channel).get_status(request)).await.listen, address);
}

#[tokio::test]
async fn a_wildcard_origin_keeps_the_host_from_starting() {
    let ran = Sandbox::new().run(&["serve", "--listen", "127.0.0.1:0", "--allow-origin", "*"]).await;
    assert_eq!(ran.code, Some(2));
    assert_contains(&ran.stderr, "one exact origin");
}

#[tokio::test]
async fn a_links_code_buys_the_token_once_and_is_no_token_itself() {
    let (host, tcp) = listening(with_page(), &["--log-level", "debug"]).await;
    let (address, code) = link(&host).await;
    assert!(!admits(&address, &code).await);
    assert_eq!(sign_in(&tcp, &code).await, None);

    let token = sign_in(&address, &code).await.unwrap();
    assert_eq!(sign_in(&address, &code).await, None);
    assert!(admits(&address, &token).await && !admits(&tcp, &token).await);
    assert_closed_to_browsers(&address, &token, GET_STATUS).await;
    assert_eq!(link(&host).await.0, address);
    assert!(!host.log().contains(&token) && !host.log().contains(&code));
}

#[tokio::test]
async fn the_browser_is_started_on_a_private_file_and_never_on_the_link() {
    let sandbox = with_page().env("BROWSER", "browser");
    sandbox.install("browser", "#!/bin/sh\nprintf %s \"$*\" >partly && mv partly arguments\n");
    let host = sandbox.start().await;
    let printed = host.run(&["dashboard"]).await.stdout;
    let file = eventually("the browser", async || fs::read_to_string(host.path("work/arguments")).ok()).await;
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_contains(&fs::read_to_string(&file).unwrap(), &format!("url={}\"", printed.trim()));
}

#[tokio::test]
async fn a_missing_page_names_the_command_and_is_found_once_built() {
    let sandbox = with_page();
    fs::remove_file(sandbox.path("page/index.html")).unwrap();
    let host = sandbox.start().await;
    let outcome = host.client.host().open_dashboard(OpenDashboardRequest::default()).await;
    assert_contains(&refused(outcome, Code::FailedPrecondition, "DASHBOARD_NOT_BUILT"), "client/web/build");

    host.write("page/index.html", "built now");
    host.write("beside.js", "not of the page");
    let (address, _) = link(&host).await;
    let page = get(&address, "/").await;
    assert_eq!(page.body, "built now");
    let policy = page.header("content-security-policy").unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    assert_eq!(get(&address, "/../beside.js").await.status(), "404");
}

#[tokio::test]
async fn a_port_that_cannot_be_had_is_refused_by_name() {
    let host = with_page().start().await;
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().into();
    let open = async |port| host.client.host().open_dashboard(OpenDashboardRequest { port }).await;
    refused(open(65536).await, Code::InvalidArgument, "INVALID_ARGUMENT");
    assert_contains(&refused(open(port).await, Code::FailedPrecondition, "DASHBOARD_UNAVAILABLE"), &port.to_string());
    open(0).await.unwrap();
    assert_contains(&refused(open(port).await, Code::FailedPrecondition, "DASHBOARD_UNAVAILABLE"), "already open");
}

#[tokio::test]
async fn the_page_is_inside_the_binary() {
    let host = Host::start().await;
    let (address, _) = link(&host).await;
    for path in ["/", "/page.js"] {
        let file = get(&address, path).await;
        assert_eq!((file.status(), file.header("content-encoding")), ("200", Some("gzip")), "{path}");
        assert_contains(file.header("content-security-policy").unwrap(), "default-src 'none'");
    }
    assert_eq!(get(&address, "/other.js").await.status(), "404");
}

#[tokio::test]
async fn the_port_and_a_sign_in_outlive_a_crash_and_a_stop() {
    let mut host = with_page().start().await;
    let (address, code) = link(&host).await;
    let token = sign_in(&address, &code).await.unwrap();
    host.crash().await;
    host.start_again().await;
    assert!(admits(&address, &token).await);

    host.run(&["stop"]).await;
    host.start_again().await;
    assert!(admits(&address, &token).await);
    assert_eq!(link(&host).await.0, address);
}

#[tokio::test]
async fn a_stop_drops_a_token_of_the_first_release_and_keeps_its_port() {
    for crashes in [false, true] {
        let mut host = with_page().start().await;
        let (address, _) = link(&host).await;
        host.crash().await;
        let (port, token) = (address.rsplit(':').next().unwrap(), "0".repeat(64));
        host.write("state/dashboard.json", format!(r#"{{"port":{port},"token":"{token}"}}"#));
        host.start_again().await;
        assert!(admits(&address, &token).await);

        if crashes {
            host.crash().await;
        }
        host.run(&["stop"]).await;
        host.start_again().await;
        assert_eq!(link(&host).await.0, address);
        assert!(!admits(&address, &token).await);
    }
}

#[tokio::test]
async fn closing_the_dashboard_signs_browsers_out_and_ends_no_terminal() {
    let host = with_page().start().await;
    let terminal = host.open_terminal("exec cat").await.terminal_id;
    let (address, code) = link(&host).await;
    let token = sign_in(&address, &code).await.unwrap();
    assert_eq!(host.run(&["dashboard", "--close"]).await.code, Some(0));
    until("the port to be closed", async || TcpStream::connect(&address).await.is_err()).await;
    until("the record to go", async || !host.path("state/dashboard.json").exists()).await;
    until("the next host", async || host.client.host().get_status(GetStatusRequest {}).await.is_ok()).await;

    assert!(!admits(&link(&host).await.0, &token).await);
    host.type_in(&terminal, "still here\r").await;
    host.until_screen(&terminal, "still here").await;
}

#[tokio::test]
async fn the_token_is_dropped_when_another_program_took_the_port_after_a_crash() {
    let mut host = with_page().start().await;
    let (address, code) = link(&host).await;
    let token = sign_in(&address, &code).await.unwrap();
    host.crash().await;
    let taken = std::net::TcpListener::bind(&address).unwrap();
    host.start_again().await;
    drop(taken);
    assert!(!admits(&link(&host).await.0, &token).await);
}

async fn post(address: &str, path: &str, token: &str) -> Option<String> {
    let answer = send(address, "POST", path, &[("authorization", &bearer(token))], "").await;
    (answer.status() == "200").then_some(answer.body)
}

/// As the page makes it.
async fn tab_token(address: &str, key: &str) -> Option<String> {
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, key.as_bytes());
    let tag = ring::hmac::sign(&key, post(address, "/challenge", "").await?.as_bytes());
    Some(tag.as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
}

#[tokio::test]
async fn a_tabs_token_ends_with_the_host_and_its_key_makes_the_next() {
    let mut host = with_page().start().await;
    let (address, code) = link(&host).await;
    let key = post(&address, "/key", &sign_in(&address, &code).await.unwrap()).await.unwrap();
    let token = tab_token(&address, &key).await.unwrap();
    assert!(admits(&address, &token).await && !admits(&address, &key).await);
    assert_eq!(post(&address, "/key", &token).await.as_ref(), Some(&key));

    host.crash().await;
    host.start_again().await;
    assert!(!admits(&address, &token).await);
    assert_eq!(post(&address, "/key", &token).await, None);
    assert!(admits(&address, &tab_token(&address, &key).await.unwrap()).await);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn no_tab_token_or_link_is_made_while_an_earlier_listener_keeps_a_connection_on_the_port() {
    let mut host = with_page().start().await;
    let (address, _) = link(&host).await;
    host.crash().await;
    let other = tokio::net::TcpListener::bind(&address).await.unwrap();
    let _tab = TcpStream::connect(&address).await.unwrap();
    let kept = other.accept().await.unwrap();
    drop(other);
    // A child that another test is starting holds a copy of the listener until its exec.
    until("the port to be free", async || TcpStream::connect(&address).await.is_err()).await;

    host.start_again().await;
    assert_eq!(post(&address, "/challenge", "").await, None);
    assert_contains(&host.run(&["dashboard", "--no-open"]).await.stderr, "Another program");
    drop(kept);
    eventually("a challenge", async || post(&address, "/challenge", "").await).await;
    assert_eq!(link(&host).await.0, address);
}

#[tokio::test]
async fn a_call_that_outlasts_its_deadline_ends_with_deadline_exceeded() {
    let (host, address) = listening(Sandbox::new(), &[]).await;
    host.report(host.event("t", "Attached")).await;
    let request =
        WaitForStateRequest { terminal_id: "t".into(), states: vec![AgentState::Working.into()], timeout: None };
    let message = String::from_utf8(prost::Message::encode_to_vec(&request)).unwrap();
    let (body, authorization) = (format!("\0\0\0\0{}{message}", message.len() as u8 as char), bearer(TOKEN));
    for timeout in ["0n", "1n", "500u", "1m", "2m", "10m"].repeat(5) {
        let headers =
            [("authorization", &*authorization), ("content-type", "application/grpc-web"), ("grpc-timeout", timeout)];
        let answer = send(&address, "POST", "/agenthost.v1.AgentService/WaitForState", &headers, &body).await;
        assert_eq!(answer.grpc_code(), Some(Code::DeadlineExceeded), "{timeout}");
    }
}

fn outputs(terminals: &[(&str, u64)]) -> StreamOutputsRequest {
    let wanted = |&(terminal, offset): &(&str, u64)| StreamOutputRequest {
        terminal_id: terminal.into(),
        offset,
        ..Default::default()
    };
    StreamOutputsRequest { terminals: terminals.iter().map(wanted).collect() }
}

#[tokio::test]
async fn one_stream_carries_several_terminals_each_from_its_own_offset() {
    use stream_outputs_response::Event;

    let host = Host::start().await;
    let terminal = host.open_terminal("echo before; read line; exit 7").await.terminal_id;
    host.until_screen(&terminal, "before").await;
    let mut first = ok(host.terminals().stream_outputs(outputs(&[(&terminal, 0)]))).await;
    let Some(Event::Output(redraw)) = first.message().await.unwrap().unwrap().event else { panic!("no redraw") };

    let request = outputs(&[(&terminal, redraw.offset), ("unknown", 0), (&terminal, 0)]);
    let mut stream = ok(host.terminals().stream_outputs(request)).await;
    let mut seen = [String::new(), String::new(), String::new()];
    while let Some(message) = within("output", stream.message()).await.unwrap() {
        seen[message.index as usize] += &match message.event.unwrap() {
            Event::Output(StreamOutputResponse { exit: Some(exit), .. }) => format!("exit {}", exit.code),
            Event::Output(output) => {
                if output.redraw {
                    host.type_in(&terminal, "after\r").await;
                }
                String::from_utf8(output.data).unwrap()
            }
            Event::Refused(refused) => format!("{:?} {}", Code::from(refused.code), refused.reason),
            Event::Heartbeat(_) => continue,
        };
    }
    assert_eq!(seen[0].trim_start(), "after\r\nexit 7");
    assert_eq!(seen[1], "NotFound TERMINAL_NOT_FOUND");
    assert!(seen[2].contains("before") && seen[2].ends_with("after\r\nexit 7"), "{seen:?}");
}

#[tokio::test]
async fn a_quiet_output_stream_carries_heartbeats() {
    let host = Host::start().await;
    let terminal = host.open_terminal("exec cat").await.terminal_id;
    let mut stream = ok(host.terminals().stream_outputs(outputs(&[(&terminal, 0)]))).await;
    stream.message().await.unwrap();
    let next = within("a heartbeat", stream.message()).await.unwrap().unwrap();
    assert_eq!(next.event, Some(stream_outputs_response::Event::Heartbeat(Heartbeat {})));
}

#[tokio::test]
async fn a_stream_of_no_terminals_or_too_many_is_refused() {
    let host = Host::start().await;
    for count in [0, 257] {
        let outcome = host.terminals().stream_outputs(outputs(&vec![("any", 0); count])).await;
        assert_contains(&refused(outcome, Code::InvalidArgument, "INVALID_ARGUMENT"), "from 1 to 256");
    }
}

#[tokio::test]
async fn the_record_of_an_open_dashboard_is_put_back() {
    let host = with_page().start().await;
    link(&host).await;
    let file = host.path("state/dashboard.json");
    let record = std::fs::read(&file).unwrap();
    std::fs::remove_file(&file).unwrap();
    until("the record to be back", async || std::fs::read(&file).is_ok_and(|now| now == record)).await;
}
