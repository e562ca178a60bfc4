//! The log and the metrics.

use std::{fs, os::unix::fs::PermissionsExt};

use agenthost_client::Client;
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

async fn start_on_tcp(sandbox: Sandbox) -> (Host, String) {
    sandbox.write("state/token", "secret-token");
    let host = sandbox.serve_with(&["--listen", "127.0.0.1:0"]).start().await;
    let address = ok(host.client.host().get_status(GetStatusRequest {})).await.listen;
    (host, address)
}

/// The whole HTTP/1.1 response.
async fn http(address: &str, request: &str, token: &str) -> String {
    let headers = "host: any.name\r\nconnection: close\r\ncontent-length: 0";
    let mut stream = TcpStream::connect(address).await.unwrap();
    let request = format!("{request} HTTP/1.1\r\n{headers}\r\nauthorization: Bearer {token}\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    within("a response", stream.read_to_string(&mut response)).await.unwrap();
    response
}

async fn call_unknown_method(client: &Client, path: &str) {
    let mut grpc = tonic::client::Grpc::new(client.transport());
    grpc.ready().await.unwrap();
    let codec = tonic_prost::ProstCodec::<(), ()>::default();
    let outcome = grpc.unary(tonic::Request::new(()), path.parse().unwrap(), codec).await;
    assert_eq!(outcome.unwrap_err().code(), Code::Unimplemented);
}

fn json_lines(log: &str) -> Vec<Value> {
    log.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("no JSON: {line}"))).collect()
}

#[tokio::test]
async fn metrics_count_calls_launches_hooks_and_turns_under_labels_that_no_caller_chose() {
    let host = Host::start().await;
    let (mut fake, _) = host.launch_fake().await;
    let turn = host.begin_turn(&mut fake).await;
    host.report(host.event(&fake.terminal, "Stop")).await;
    turn.outcome().await.unwrap();
    host.report(host.event(&fake.terminal, "made-up")).await;
    let exits = GetOrCreateRequest { initial_command: "exit 1".into(), ..host.request("other") };
    host.get_or_create(exits).outcome().await.unwrap_err();
    call_unknown_method(&host.client, "/agenthost.v1.AgentService/made-up").await;
    call_unknown_method(&host.client, "/made-up/FindActive").await;

    let metrics = host.run(&["metrics"]).await.stdout;
    for line in [
        r#"calls_total{method="AgentService/GetOrCreate",code="OK"} 1"#,
        r#"calls_total{method="AgentService/GetOrCreate",code="FAILED_PRECONDITION"} 1"#,
        r#"calls_total{method="other",code="UNIMPLEMENTED"} 2"#,
        r#"call_duration_seconds_count{method="AgentService/GetOrCreate"} 2"#,
        r#"launches_total{outcome="ready"} 1"#,
        r#"launches_total{outcome="agent_exited"} 1"#,
        r#"hooks_total{verdict="applied"} 3"#,
        r#"hooks_total{verdict="ignored"} 1"#,
        r#"turns_total{status="completed"} 1"#,
        "bindings 1",
        "unrouted_events_total 0",
        "checkpoint_healthy 1",
    ] {
        assert_contains(&metrics, &format!("\nagenthost_{line}\n"));
    }
    assert!(!metrics.contains("made-up") && !metrics.contains(&fake.terminal), "{metrics}");

    let manual = include_str!("../../docs/observability.md");
    for line in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE agenthost_")) {
        let (name, kind) = line.split_once(' ').unwrap();
        assert_contains(manual, &format!("`{name}{}`", if kind == "counter" { "_total" } else { "" }));
    }
}

#[tokio::test]
async fn a_call_whose_caller_gives_up_counts_as_cancelled() {
    let host = Host::start().await;
    let launch = host.get_or_create(host.request("fake"));
    let _fake = host.next_fake().await;
    launch.abandon();
    let metrics = async || ok(host.client.host().get_metrics(GetMetricsRequest {})).await.text;
    until("the count", async || metrics().await.contains(r#"GetOrCreate",code="CANCELLED"} 1"#)).await;
}

#[tokio::test]
async fn prometheus_scrapes_with_the_token_by_any_name_and_nobody_without() {
    let (_host, address) = start_on_tcp(Sandbox::new()).await;
    let refusal = http(&address, "GET /metrics", "secret").await;
    assert!(refusal.starts_with("HTTP/1.1 401") && !refusal.contains("agenthost_"), "{refusal}");
    let scrape = http(&address, "GET /metrics", "secret-token").await;
    for part in ["HTTP/1.1 200", "content-type: application/openmetrics-text", "\nagenthost_terminals 0\n", "# EOF"] {
        assert_contains(&scrape, part);
    }
}

#[tokio::test]
async fn the_finest_log_has_a_span_for_each_call_and_launch_and_no_secret() {
    let sandbox = Sandbox::new().env("AGENTHOST_LOG", "trace").env("AGENTHOST_LOG_FORMAT", "json");
    let (host, address) = start_on_tcp(sandbox.env("HOSTS_OWN", "secret-variable")).await;
    let env = [("API_KEY".into(), "secret-key".into())].into();
    let (mut fake, _) = host.launch(GetOrCreateRequest { env, ..host.request("fake") }).await;
    let remote = Client::tcp(&format!("http://{address}"), "secret-token", None).unwrap();
    let prompt =
        PromptRequest { terminal_id: fake.terminal.clone(), text: "secret-prompt".into(), ..Default::default() };
    ok(remote.agents().prompt(prompt)).await;
    fake.read_until("\n").await;
    fake.hook_with("UserPromptSubmit", json!({"prompt": "secret-prompt"})).await;
    fake.hook_with("Stop", json!({"last_assistant_message": "secret-reply"})).await;
    let fails = GetOrCreateRequest { initial_command: "echo secret-screen".into(), ..host.request("other") };
    assert_contains(host.get_or_create(fails).outcome().await.unwrap_err().message(), "secret-screen");
    call_unknown_method(&remote, "/secret-path/Method").await;
    http(&address, "GET /metrics", "secret-guess").await;

    let log = host.log();
    assert!(!log.contains("secret-") && !log.contains(&fake.env["AGENTHOST_LAUNCH_ID"]), "{log}");
    let has = |span: Value, field: &str, value: &str| {
        json_lines(&log).iter().any(|line| line["span"] == span && line["fields"][field] == value)
    };
    assert!(has(json!({"name": "rpc", "method": "AgentService/Prompt"}), "code", "OK"), "{log}");
    assert!(has(json!({"name": "launch", "agent": "fake", "terminal": fake.terminal}), "message", "ready"), "{log}");
}

#[tokio::test]
async fn a_background_host_rotates_a_private_log_in_whole_lines_and_still_tells_why_it_cannot_start() {
    let sandbox = Sandbox::new().env("AGENTHOST_LOG", "debug").env("AGENTHOST_LOG_FORMAT", "json");
    let sandbox = sandbox.env("AGENTHOST_LOG_BYTES", "1000");
    assert_eq!(sandbox.run(&["get-or-create", "echo", "--timeout", "60s"]).await.code, Some(0));
    let client = Client::unix(sandbox.socket());
    for round in 0..100 {
        ok(client.host().get_status(GetStatusRequest {})).await;
        if round == 50 {
            fs::remove_file(sandbox.path("state/host.log")).unwrap();
        }
    }
    assert_eq!(sandbox.run(&["stop"]).await.code, Some(0));
    until("the host to end", async || sandbox.processes().is_empty()).await;
    for name in ["host.log", "host.log.1", "host.log.2"] {
        let path = sandbox.path("state").join(name);
        let log = fs::read_to_string(&path).unwrap();
        assert!(log.len() < 1500 && !json_lines(&log).is_empty(), "{name}: {log}");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert!(!sandbox.path("state/host.log.3").exists());

    // The warning about the checkpoint rotates the full log before the error is printed.
    sandbox.write("state/host.log", "\n".repeat(1000));
    sandbox.write("state/checkpoint.db", "damaged");
    sandbox.write("run/host.sock", "");
    assert_contains(&sandbox.run(&["get-or-create", "echo"]).await.stderr, "is no socket");
    assert_contains(&fs::read_to_string(sandbox.path("state/host.log")).unwrap(), "is no socket");
}

#[tokio::test]
async fn a_log_file_that_cannot_be_rotated_is_refused() {
    let sandbox = Sandbox::new();
    for path in ["missing/host.log", "."] {
        assert_contains(&sandbox.run(&["serve", "--log-file", path]).await.stderr, "--log-file");
    }
}
