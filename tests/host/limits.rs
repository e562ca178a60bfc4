//! What clients can use up, and what is left for the others when they have.

use agenthost_client::Client;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    net::{TcpStream, UnixStream},
};
use tonic::Status;

use crate::support::*;

#[track_caller]
fn assert_limit<T: std::fmt::Debug>(outcome: Result<T, Status>, key: &str) {
    assert_contains(&refused(outcome, Code::ResourceExhausted, "LIMIT_REACHED"), &format!("`limits.{key}`"));
}

async fn call(client: &Client) -> Result<(), Status> {
    within("a call to return", client.agents().list_workspaces(ListWorkspacesRequest::default())).await.map(drop)
}

async fn until_closed(mut connection: impl AsyncRead + Unpin) {
    within("the host to close the connection", connection.read_to_end(&mut Vec::new())).await.ok();
}

#[tokio::test]
async fn a_connection_over_the_limit_is_refused_until_another_ends_on_each_listener() {
    let sandbox = Sandbox::new().config("[limits]\nconnections = 1").serve_with(&["--listen", "127.0.0.1:0"]);
    sandbox.write("state/token", "token");
    let host = sandbox.start().await;
    let url = format!("http://{}", ok(host.client.host().get_status(GetStatusRequest {})).await.listen);
    let stranger = Client::tcp(&url, "wrong", None).unwrap();
    refused(call(&stranger).await, Code::Unauthenticated, "UNAUTHENTICATED");

    let unix = [(); 2].map(|()| Client::unix(host.socket()));
    let tcp = [(); 2].map(|()| Client::tcp(&url, "token", None).unwrap());
    for [first, second] in [unix, tcp] {
        call(&first).await.unwrap();
        assert_limit(call(&second).await, "connections");
        call(&first).await.unwrap();
        drop(first);
        until("the seat to be free", async || call(&second).await.is_ok()).await;
    }
}

#[tokio::test]
async fn hooks_and_stop_get_through_when_idle_clients_hog_the_connections() {
    let sandbox = Sandbox::new().config("[limits]\nconnections = 1").serve_with(&["--listen", "127.0.0.1:0"]);
    let mut host = sandbox.start_after("ulimit -n 128").await;
    let (mut fake, _) = host.launch_fake().await;
    let address = ok(host.client.host().get_status(GetStatusRequest {})).await.listen;
    let mut silent = Vec::new();
    // More than the host has descriptors for.
    for _ in 0..100 {
        let unix = eventually("room in the backlog", async || UnixStream::connect(host.socket()).await.ok()).await;
        silent.push((unix, TcpStream::connect(&address).await.unwrap()));
    }
    for (unix, tcp) in silent.drain(..90) {
        until_closed(unix).await;
        until_closed(tcp).await;
    }

    assert_contains(&host.run(&["list"]).await.stderr, "limits.connections");
    fake.hook("UserPromptSubmit").await;
    until("the hook to count", async || host.state(&fake.terminal).await == Some(AgentState::Working)).await;
    let metrics = host.run(&["metrics"]).await.stdout;
    assert!(metrics.contains("evicted_connections_total") && !metrics.contains("evicted_connections_total 0"));
    assert_eq!(host.run(&["stop"]).await.code, Some(0));
    assert!(host.exited().await.success());
}

#[tokio::test]
async fn connections_leave_most_descriptors_to_terminals() {
    let host = Sandbox::new().start_after("ulimit -n 128").await;
    assert_eq!(ok(host.client.host().get_status(GetStatusRequest {})).await.limits["connections"], 32);
}

#[tokio::test]
async fn streams_and_waits_count_as_calls_and_leave_room_for_hooks() {
    let host = Host::with_config("[limits]\ncalls = 2").await;
    host.report(host.event("mine", "Attached")).await;
    let _watch = host.watch().await;
    let wait = || {
        let states = vec![AgentState::Working.into()];
        let (mut agents, request) =
            (host.agents(), WaitForStateRequest { terminal_id: "mine".into(), states, timeout: None });
        Pending::new(async move { agents.wait_for_state(request).await })
    };
    let mut waits = [wait(), wait()];
    until("one wait to be refused", async || waits.iter().any(Pending::is_finished)).await;
    waits.sort_by_key(Pending::is_finished);
    let [waiting, over] = waits;
    assert_limit(over.outcome().await, "calls");

    assert!(host.report(host.event("mine", "Start")).await.applied);
    waiting.outcome().await.unwrap();
    until("the wait's share to be free", async || call(&host.client).await.is_ok()).await;
}

#[tokio::test]
async fn a_viewer_over_the_limit_is_refused_alone_or_among_others_until_one_leaves() {
    let host = Host::with_config("[limits]\nviewers = 1").await;
    let request =
        StreamOutputRequest { terminal_id: host.open_terminal("read line").await.terminal_id, ..Default::default() };
    let first = ok(host.terminals().stream_output(request.clone())).await;
    assert_limit(host.terminals().stream_output(request.clone()).await, "viewers");
    let several = StreamOutputsRequest { terminals: vec![request.clone()] };
    let message = ok(host.terminals().stream_outputs(several)).await.message().await.unwrap().unwrap();
    assert_contains(&format!("{message:?}"), "limits.viewers");
    drop(first);
    until("room for a viewer", async || host.terminals().stream_output(request.clone()).await.is_ok()).await;
}

#[tokio::test]
async fn a_reply_over_the_limit_is_cut_and_says_so() {
    let host = Host::with_config("[limits]\nreply_bytes = 10").await;
    let (mut fake, _) = host.launch_fake().await;
    let turn = host.begin_turn(&mut fake).await;
    host.report(ReportEventRequest { reply: "ż".repeat(6), ..host.event(&fake.terminal, "Stop") }).await;
    let turn = turn.outcome().await.unwrap().turn.unwrap();
    assert_eq!((turn.status(), turn.reply.as_str()), (TurnStatus::Completed, "żżż…"));
    assert_contains(&turn.detail, "`limits.reply_bytes`");
}

#[tokio::test]
async fn a_ui_session_or_a_process_over_its_limit_is_refused() {
    let host = Host::with_config("[limits]\nui_sessions = 1\nprocesses = 1").await;
    let mut sessions = ui_session_service_client::UiSessionServiceClient::new(host.client.transport());
    ok(sessions.open_ui_session(OpenUiSessionRequest::default())).await;
    assert_limit(sessions.open_ui_session(OpenUiSessionRequest::default()).await, "ui_sessions");
    let mut processes = process_service_client::ProcessServiceClient::new(host.client.transport());
    let request = StartProcessRequest { command: "sleep 600".into(), ..Default::default() };
    ok(processes.start_process(request.clone())).await;
    assert_limit(processes.start_process(request).await, "processes");
}

/// Opens terminals until the OS refuses, and shows that only that call and a launch are the worse for it.
async fn exhaust_and_recover(host: &Host) {
    let request = CreateTerminalRequest { workspace_id: host.workspace(), command: "cat".into(), ..Default::default() };
    let first = host.open_terminal("tr a-z A-Z").await.terminal_id;
    let refusal = eventually("a refusal", async || host.terminals().create_terminal(request.clone()).await.err()).await;
    refused(Err::<(), _>(refusal), Code::ResourceExhausted, "OUT_OF_RESOURCES");
    refused(host.get_or_create(host.request("other")).outcome().await, Code::ResourceExhausted, "OUT_OF_RESOURCES");
    host.type_in(&first, "alive\n").await;
    host.until_screen(&first, "ALIVE").await;

    let close = CloseWorkspaceRequest { workspace_id: host.workspace() };
    until("the workspace to close", async || host.agents().close_workspace(close.clone()).await.is_ok()).await;
    host.launch_fake().await;
}

#[tokio::test]
async fn running_out_of_descriptors_fails_one_call_and_spares_open_terminals() {
    exhaust_and_recover(&Sandbox::new().start_after("ulimit -n 64").await).await;
}

/// The host gets a small pool of PTYs of its own, so that the machine's is left alone.
#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs user namespaces, which many containers forbid"]
async fn running_out_of_ptys_fails_one_call_and_spares_open_terminals() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&program("unshare"));
    let script = "mount -t devpts -o newinstance,max=4 devpts /dev/pts && exec \"$0\" serve";
    command.args(["--map-root-user", "--mount", "sh", "-c", script, BIN]);
    exhaust_and_recover(&sandbox.start_as(command).await).await;
}
