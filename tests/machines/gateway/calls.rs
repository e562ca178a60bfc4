//! Each kind of call reaches its host, and each list is the hosts' lists merged.

use agenthost_client::{UiSessionEvent, WatchEvent};
use agenthost_proto::MISSING_HOSTS_HEADER;
use stream_outputs_response::Event;
use watch_all_workspaces_response::Change;

use super::rig::*;
use crate::{support::*, tcp::*};

async fn start_process(gateway: &Host, request: StartProcessRequest) -> String {
    ok(gateway.client.processes().start_process(request)).await.process.unwrap().process_id
}

fn process(workspace: &str, command: &str) -> StartProcessRequest {
    StartProcessRequest { workspace_id: workspace.into(), command: command.into(), ..Default::default() }
}

#[tokio::test]
async fn a_gateway_that_never_saw_an_id_finds_its_host() {
    let mut rig = Rig::<2>::start().await;
    let binding = rig.gateway.place(on("b", "w")).await.unwrap();
    let turn = rig.gateway.client.prompt(prompt(&binding, "once")).await.unwrap();
    assert_eq!((&*binding.host, &*turn.host, &*turn.reply), ("b", "b", "once"));
    let shell =
        CreateTerminalRequest { workspace_id: "w".into(), command: "echo here; read x".into(), ..Default::default() };
    let shell = ok(rig.gateway.terminals().create_terminal(shell)).await.terminal.unwrap().terminal_id;
    let process_id = start_process(&rig.gateway, process("w", "exec sleep 600")).await;
    assert_eq!(rig.terminals().await, [0, 2]);
    assert!(rig.gateway.dispose(&binding.terminal_id).await.existed);

    rig.crash_gateway().await;
    rig.gateway.until_reachable("b", true).await;
    let (gateway, client) = (&rig.gateway, &rig.gateway.client);
    gateway.until_screen(&shell, "here").await;
    assert_eq!(client.wait_for_turn(&turn.turn_id, PATIENCE).await.unwrap(), turn);
    assert_eq!(client.prompt(prompt(&binding, "once")).await.unwrap().turn_id, turn.turn_id);
    let find = FindTurnRequest { workspace_id: "w".into(), request_id: "once".into(), ..Default::default() };
    assert_eq!(ok(gateway.agents().find_turn(find)).await.turn.unwrap().host, "b");
    let mut events =
        ok(gateway.agents().watch_turn(WatchTurnRequest { turn_id: turn.turn_id, ..Default::default() })).await;
    let mut last = None;
    while let Some(message) = events.message().await.unwrap() {
        last = message.event;
    }
    assert!(matches!(last, Some(watch_turn_response::Event::Ended(turn)) if turn.host == "b"));
    assert!(ok(client.processes().kill_process(KillProcessRequest { process_id })).await.process.unwrap().killed);

    assert!(!gateway.dispose("aht-0000000000000000").await.existed);
    refused(client.wait_for_turn("turn-0", PATIENCE).await, Code::NotFound, "TURN_NOT_FOUND");
    refused(client.wait_for_turn("", PATIENCE).await, Code::InvalidArgument, "INVALID_ARGUMENT");
    refused(
        gateway.agents().report_event(gateway.event("pane", "Attached")).await,
        Code::FailedPrecondition,
        "HOST_ONLY",
    );
}

#[tokio::test]
async fn pages_of_any_size_hold_every_hosts_items_once_and_in_order() {
    let rig = Rig::<2>::start().await;
    let (gateway, mut prompts, mut processes) = (&rig.gateway, Vec::new(), Vec::new());
    for (host, workspace) in [("a", "w1"), ("b", "w2"), ("b", "w3"), ("a", "w4"), ("b", "w4")] {
        let binding = gateway.place(on(host, workspace)).await.unwrap();
        prompts.insert(0, format!("{host}-{workspace}"));
        gateway.client.prompt(prompt(&binding, &prompts[0])).await.unwrap();
        processes.push(start_process(gateway, process(workspace, "true")).await);
    }
    macro_rules! all_pages {
        ($service:ident.$call:ident($request:ident).$list:ident, $size:expr) => {{
            let (mut request, mut all) = ($request { page_size: $size, ..Default::default() }, Vec::new());
            loop {
                let page = ok(gateway.client.$service().$call(request.clone())).await;
                assert!(!page.$list.is_empty() && page.$list.len() <= $size as usize);
                all.extend(page.$list);
                request.page_token = page.next_page_token;
                if request.page_token.is_empty() {
                    break all.into_iter();
                }
            }
        }};
    }
    for size in [1, 2, 3, 100] {
        let workspaces = all_pages!(agents.list_workspaces(ListWorkspacesRequest).workspaces, size);
        let workspaces = Vec::from_iter(workspaces.map(|it| format!("{}:{}", it.workspace_id, it.bindings)));
        assert_eq!(workspaces, ["w1:1", "w2:1", "w3:1", "w4:2"]);
        assert_eq!(
            Vec::from_iter(all_pages!(agents.list_turns(ListTurnsRequest).turns, size).map(|it| it.prompt)),
            prompts
        );
        let listed = all_pages!(processes.list_processes(ListProcessesRequest).processes, size);
        assert_eq!(Vec::from_iter(listed.map(|it| it.process_id)), processes);
    }
    let sums = ok(gateway.agents().sum_usage(SumUsageRequest { workspace_id: "w4".into(), since: None })).await.sums;
    assert_eq!(sums.iter().map(|sum| sum.turns).sum::<u64>(), 2);
    let foreign = ListTurnsRequest { page_token: "1 turn-1".into(), ..Default::default() };
    refused(gateway.agents().list_turns(foreign).await, Code::InvalidArgument, "INVALID_ARGUMENT");

    let close = CloseWorkspaceRequest { workspace_id: "w4".into() };
    assert_eq!(ok(gateway.agents().close_workspace(close)).await.terminals_closed, 2);
    assert_eq!(
        ok(gateway.agents().list_resumable(ListResumableRequest { workspace_id: "w4".into() })).await.sessions.len(),
        2
    );
    assert_eq!(
        ok(gateway.agents().erase_history(EraseHistoryRequest { workspace_id: "w4".into() })).await.turns_erased,
        2
    );
}

#[tokio::test]
async fn one_cursor_resumes_the_changes_of_every_host() {
    let rig = Rig::<2>::start().await;
    let list = ListByWorkspaceRequest { workspace_id: rig.gateway.workspace(), ..Default::default() };
    let cursor = ok(rig.gateway.agents().list_by_workspace(list)).await.cursor;
    for (name, host) in NAMES.iter().zip(&rig.hosts) {
        host.report(rig.gateway.event(name, "Attached")).await;
        until("the gateway lists it", async || rig.gateway.binding(name).await.is_some()).await;
    }
    let request = WatchWorkspaceRequest { workspace_id: rig.gateway.workspace(), cursor, want_synced: true };
    let mut stream = ok(rig.gateway.agents().watch_workspace(request)).await;
    let mut next = async || within("a change", stream.message()).await.unwrap().unwrap().change.unwrap();
    for name in ["a", "b"] {
        assert!(matches!(next().await, watch_workspace_response::Change::Upserted(it) if it.host == name));
    }
    assert!(matches!(next().await, watch_workspace_response::Change::Synced(_)));

    let mut watch = rig.gateway.client.watch_all_workspaces();
    assert_eq!(sorted(watch.until(|_| true).await.unwrap().bindings()), truth(&rig.hosts).await);
    assert!(matches!(watch.next().await, Ok(WatchEvent::Live)));
    assert!(rig.gateway.clear_binding("b").await);
    let removed = within("the removal", watch.next()).await.unwrap();
    let WatchEvent::Message(WatchAllWorkspacesResponse { change: Some(Change::Removed(removed)), .. }) = removed else {
        panic!("{removed:?}")
    };
    assert_eq!((removed.reason(), &*removed.binding.as_ref().unwrap().host), (RemovalReason::Cleared, "b"));

    rig.hosts[1].report(rig.gateway.event("a", "Attached")).await;
    rig.gateway.list().await;
    let outcome = rig.gateway.agents().explain(ExplainRequest { terminal_id: "a".into() }).await;
    assert_contains(&refused(outcome, Code::FailedPrecondition, "AMBIGUOUS_TERMINAL"), "a and b");
}

#[tokio::test]
async fn questions_of_every_host_are_listed_and_answered() {
    let mut rig = Rig::<2>::start().await;
    let mut turns = Vec::new();
    for name in ["b", "a"] {
        let binding = rig.gateway.place(on(name, name)).await.unwrap();
        turns.push(rig.gateway.client.prompt(prompt(&binding, &format!("echo:ask {name}?"))).await.unwrap());
    }
    let questions = ok(rig.gateway.agents().list_questions(ListQuestionsRequest::default())).await.questions;
    assert_eq!(Vec::from_iter(questions.iter().map(|it| &*it.text)), ["b?", "a?"]);
    rig.cut(1).await;
    let partial = rig.gateway.agents().list_questions(ListQuestionsRequest::default()).await.unwrap();
    assert_eq!(
        (partial.get_ref().questions.len(), partial.metadata().get(MISSING_HOSTS_HEADER).unwrap().as_bytes()),
        (1, &b"b"[..])
    );
    let Turn { terminal_id, question_id, turn_id, .. } = turns.pop().unwrap();
    let response = Some(respond_request::Response::Approve(Approve {}));
    ok(rig.gateway.agents().respond(RespondRequest { terminal_id, question_id, response, ..Default::default() })).await;
    assert_eq!(rig.gateway.client.wait_for_turn(&turn_id, PATIENCE).await.unwrap().status(), TurnStatus::Completed);
}

#[tokio::test]
async fn one_stream_shows_terminals_of_two_hosts_and_outlasts_an_outage_of_one() {
    let mut rig = Rig::<2>::start().await;
    let (a, b) = (rig.gateway.place(on("a", "a")).await.unwrap(), rig.gateway.place(on("b", "b")).await.unwrap());
    let view = |id: &str| StreamOutputRequest { terminal_id: id.into(), ..Default::default() };
    let terminals = vec![view(&a.terminal_id), view(&b.terminal_id)];
    let mut unknown =
        ok(rig.gateway.terminals().stream_outputs(StreamOutputsRequest { terminals: vec![view("none")] })).await;
    assert!(
        matches!(unknown.message().await.unwrap().unwrap().event, Some(Event::Refused(it)) if it.reason == "TERMINAL_NOT_FOUND")
    );
    let (mut stream, mut shown) = (
        ok(rig.gateway.terminals().stream_outputs(StreamOutputsRequest { terminals })).await,
        [String::new(), String::new()],
    );
    let mut until_shown = async |index: usize, text: &str| {
        while !shown[index].contains(text) {
            let message = within(text, stream.message()).await.unwrap().unwrap();
            if let Some(Event::Output(output)) = message.event {
                shown[message.index as usize] += &String::from_utf8_lossy(&output.data);
            }
        }
    };
    until_shown(1, "echo replies").await;
    rig.cut(1).await;
    rig.hosts[1].client.prompt(prompt(&b, "meanwhile")).await.unwrap();
    rig.gateway.client.prompt(prompt(&a, "going on")).await.unwrap();
    until_shown(0, "going on").await;
    rig.mend(1).await;
    until_shown(1, "meanwhile").await;
}

#[tokio::test]
async fn one_ui_session_owns_terminals_and_hears_of_processes_on_every_host() {
    let mut rig = Rig::<2>::start().await;
    let id = ok(rig.gateway.client.ui_sessions().open_ui_session(OpenUiSessionRequest::default())).await.ui_session_id;
    let mut watch = rig.gateway.client.watch_ui_session(id.clone());
    let mut until_completed = async |wanted: &str| {
        loop {
            match within("a process to complete", watch.next()).await.unwrap().unwrap() {
                UiSessionEvent::Process { event: watch_ui_session_response::Event::Gap(_), .. } => panic!("a gap"),
                UiSessionEvent::Process { process_id, event: watch_ui_session_response::Event::Completed(_) } => {
                    break assert_eq!(process_id, wanted);
                }
                _ => {}
            }
        }
    };
    let notifying = |workspace| StartProcessRequest {
        origin_ui_session_id: id.clone(),
        notify_on_complete: true,
        ..process(workspace, "true")
    };
    for name in ["a", "b"] {
        let owned = GetOrCreateRequest { owner_ui_session_id: id.clone(), ..on(name, name) };
        assert_eq!(rig.gateway.place(owned).await.unwrap().owner_ui_session_id, id);
        until_completed(&start_process(&rig.gateway, notifying(name)).await).await;
    }
    rig.cut(1).await;
    let missed = start_process(&rig.hosts[1], notifying("b")).await;
    until_completed(&start_process(&rig.gateway, notifying("a")).await).await;
    rig.mend(1).await;
    until_completed(&missed).await;
    rig.crash_gateway().await;
    until_completed(&start_process(&rig.hosts[0], notifying("a")).await).await;

    rig.cut(1).await;
    let close = CloseUiSessionRequest { ui_session_id: id.clone() };
    out_of_reach(rig.gateway.client.ui_sessions().close_ui_session(close.clone()).await);
    rig.mend(1).await;
    ok(rig.gateway.client.ui_sessions().close_ui_session(close)).await;
    assert_eq!(rig.terminals().await, [0, 0]);
    while within("the watch to end", watch.next()).await.unwrap().is_some() {}
}

#[tokio::test]
async fn streams_that_nobody_reads_stall_no_other_to_their_host() {
    let rig = Rig::<1>::start().await;
    let id = ok(rig.gateway.client.ui_sessions().open_ui_session(OpenUiSessionRequest::default())).await.ui_session_id;
    let mut streams = Vec::new();
    for _ in 0..8 {
        let request = WatchUiSessionRequest { ui_session_id: id.clone(), cursor: String::new() };
        let own_connection = agenthost_client::Client::unix(rig.gateway.socket());
        streams.push(ok(own_connection.ui_sessions().watch_ui_session(request)).await);
    }
    // What the unread ones leave with the gateway is more than a connection takes by default.
    let noisy = process("w", "head -c 4000000 /dev/zero");
    start_process(&rig.gateway, StartProcessRequest { origin_ui_session_id: id, notify_on_complete: true, ..noisy })
        .await;
    let mut next = async || within("the output", streams[0].message()).await.unwrap().unwrap().event;
    while !matches!(next().await, Some(watch_ui_session_response::Event::Completed(_))) {}
    assert_eq!(rig.gateway.client.ask(echo("w"), "hello").await.unwrap().reply, "hello");
}

#[tokio::test]
async fn tcp_has_the_same_tokens_reflection_health_and_grpc_web_as_a_host() {
    let rig = Rig::<2>::start().await;
    let gateway = &rig.gateway;
    let theirs = gateway.place(on("b", "theirs")).await.unwrap();
    let stranger = gateway.with_secret("wrong").await;
    refused(stranger.host().list_hosts(ListHostsRequest {}).await, Code::Unauthenticated, "UNAUTHENTICATED");
    let mut health = tonic_health::pb::health_client::HealthClient::new(stranger.transport());
    let check = tonic_health::pb::HealthCheckRequest { service: "agenthost.v1.AgentService".into() };
    until("it is healthy", async || ok(health.check(check.clone())).await.status == 1).await;

    let admin = gateway.caller("admin", "--scope admin").await;
    for rpc in every_rpc(&admin).await.iter().filter(|rpc| !["Stop", "Restart", "CloseDashboard"].contains(&rpc.name()))
    {
        let code = rpc.call(&admin, Vec::new()).await.err().map(|status| status.code());
        assert!(!matches!(code, Some(Code::Unimplemented | Code::Unavailable)), "{}: {code:?}", rpc.path);
    }
    let narrow = gateway.caller("bot", "--scope prompt -w own").await;
    assert_eq!(narrow.ask(echo("own"), "hello").await.unwrap().reply, "hello");
    let mut watch = narrow.watch_all_workspaces();
    assert_eq!(Vec::from_iter(watch.until(|_| true).await.unwrap().bindings().map(|it| &*it.workspace_id)), ["own"]);
    refused(narrow.prompt(prompt(&theirs, "hi")).await, Code::NotFound, "TERMINAL_NOT_FOUND");
    denied(narrow.host().list_hosts(ListHostsRequest {}).await);
    denied(narrow.host().release(ReleaseRequest::default()).await);

    let reader = gateway.token("reader", "--scope read").await;
    assert_contains(&gateway.http("GET /metrics", &reader).await, "agenthost_hosts 2");
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let mut stream = tokio::net::TcpStream::connect(gateway.address().await).await.unwrap();
    let head = "POST /agenthost.v1.AgentService/ListWorkspaces HTTP/1.1\r\nhost: localhost\r\nconnection: close";
    let request = format!(
        "{head}\r\nauthorization: Bearer {reader}\r\ncontent-type: application/grpc-web\r\ncontent-length: 5\r\n\r\n\0\0\0\0\0"
    );
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut answer = Vec::new();
    within("an answer", stream.read_to_end(&mut answer)).await.unwrap();
    ["theirs", "own", "grpc-status:0"].iter().for_each(|text| assert_contains(&String::from_utf8_lossy(&answer), text));
}

#[tokio::test]
async fn a_workspaces_token_does_not_reach_another_hosts_external_terminal_of_the_same_id() {
    let rig = Rig::<2>::start().await;
    let register = RegisterTerminalRequest { terminal_id: "pane".into(), workspace_id: "own".into(), pid: 0 };
    ok(rig.hosts[0].terminals().register_terminal(register)).await;
    let attached = |workspace: &str| ReportEventRequest {
        workspace_id: workspace.into(),
        ..rig.gateway.event("pane", "Attached")
    };
    rig.hosts[1].report(attached("theirs")).await;
    let list = ListTerminalsRequest { workspace_id: "own".into() };
    assert_eq!(ok(rig.gateway.terminals().list_terminals(list)).await.terminals.len(), 1);
    let explain = async |client: &agenthost_client::Client| {
        client.agents().explain(ExplainRequest { terminal_id: "pane".into() }).await
    };
    until("the gateway knows it", async || {
        explain(&rig.gateway.client).await.is_ok_and(|it| it.get_ref().binding.is_some())
    })
    .await;

    let narrow = rig.gateway.caller("bot", "--scope prompt -w own").await;
    refused(explain(&narrow).await, Code::NotFound, "TERMINAL_NOT_FOUND");
    assert!(rig.hosts[1].clear_binding("pane").await);
    rig.hosts[0].report(attached("own")).await;
    let is_own = |it: tonic::Response<ExplainResponse>| it.get_ref().binding.as_ref().unwrap().workspace_id == "own";
    until("it reaches its own", async || explain(&narrow).await.is_ok_and(is_own)).await;
}
