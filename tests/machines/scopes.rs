//! What each scope may do.

use crate::{support::*, tcp::*};

const READ: &str = "Check Watch ServerReflectionInfo ListAgents CheckPolicy ListWorkspaces ListByWorkspace FindActive \
    WatchWorkspace WatchAllWorkspaces WaitForState Explain ListResumable ListQuestions FindTurn WaitForTurn WatchTurn \
    ListTurns SumUsage ListTerminals ReadScreen StreamOutput StreamOutputs ListProcesses ReadProcessOutput GetStatus \
    GetMetrics ListHosts";
const PROMPT: &str = "GetOrCreate Prompt Respond CancelTurn Interrupt DisposeTerminal ResolveFolder";
const WHOLE_HOST: &str = "GetMetrics Stop Restart OpenDashboard CreateToken ListTokens RevokeToken OpenUiSession \
    CloseUiSession WatchUiSession ReportEvent AwaitAnswer Bridge RegisterTerminal TunnelDashboard ListHosts Release \
    ResolveFolder CloseDashboard";

#[tokio::test]
async fn every_rpc_that_reflection_lists_has_a_rule_and_is_held_to_it_in_each_scope() {
    let host = start(Sandbox::new()).await;
    let rpcs = every_rpc(&host.client).await;
    for (rank, scope) in ["read", "prompt", "admin"].into_iter().enumerate() {
        for workspace in ["", " --workspace own"] {
            let name = format!("{scope}{}", workspace.len());
            let caller = host.caller(&name, &format!("--scope {scope}{workspace}")).await;
            for rpc in &rpcs {
                let is_in = |names: &str| names.split_whitespace().any(|name| name == rpc.name());
                let needs = [READ, PROMPT].into_iter().position(is_in).unwrap_or(2);
                let is_allowed = needs <= rank && (workspace.is_empty() || !is_in(WHOLE_HOST));
                // These would end the host that the test goes on with.
                if is_allowed && is_in("Stop Restart CloseDashboard") {
                    continue;
                }
                let status = rpc.call(&caller, Vec::new()).await.err().unwrap_or_else(|| tonic::Status::ok(""));
                let call = format!("{} by {scope}{workspace}: {status:?}", rpc.path);
                assert!(!status.message().contains("has no rule"), "add it to server/src/access/rules.rs: {call}");
                assert!(!matches!(status.code(), Code::Unauthenticated | Code::Unimplemented), "{call}");
                assert_eq!(status.code() != Code::PermissionDenied, is_allowed, "{call}");
                let logged = format!("token={name} method={}\n", rpc.path.rsplit('.').next().unwrap());
                assert_eq!(host.log().contains(&logged), needs > 0, "{call}");
            }
        }
    }
}

#[tokio::test]
async fn an_rpc_with_no_rule_is_only_for_an_admin_with_no_workspace() {
    let host = start(Sandbox::new()).await;
    let rpc = Rpc { path: "/agenthost.v1.HostService/Later".into(), request: String::new() };
    for (name, options) in [("a", "--scope prompt"), ("b", "--scope admin -w own")] {
        assert_contains(&denied(rpc.call(&host.caller(name, options).await, Vec::new()).await), "has no rule");
    }
    let admin = host.caller("c", "--scope admin").await;
    assert_eq!(rpc.call(&admin, Vec::new()).await.unwrap_err().code(), Code::Unimplemented);
}

#[tokio::test]
async fn prompt_works_with_the_catalogs_agents_and_brings_nothing_of_its_own() {
    let host = start(Sandbox::new().config("[definitions.'custom:mine']\nagent = 'echo'")).await;
    let caller = host.caller("bot", "--scope prompt").await;
    for (field, request) in [
        ("initial_command", GetOrCreateRequest { initial_command: "true".into(), ..echo("w") }),
        ("env", GetOrCreateRequest { env: [("PATH".into(), "/".into())].into(), ..echo("w") }),
        ("keep_shell", GetOrCreateRequest { keep_shell: true, ..echo("w") }),
        ("trust_workspace", GetOrCreateRequest { trust_workspace: true, ..echo("w") }),
        ("UI session", GetOrCreateRequest { owner_ui_session_id: "ui-1".into(), ..echo("w") }),
    ] {
        assert_contains(&denied(caller.agents().get_or_create(request).await), field);
    }
    assert_eq!(host.counts().await.terminals, 0);

    let request = GetOrCreateRequest { definition_id: "custom:mine".into(), ..echo("w") };
    assert_eq!(caller.ask(request, "hello").await.unwrap().reply, "hello");
    let terminal_id = launch(&caller, echo("w")).await.terminal_id;
    let command =
        PromptRequest { terminal_id: terminal_id.clone(), text: "!ls".into(), as_command: true, ..Default::default() };
    assert_contains(&denied(caller.agents().prompt(command).await), "as_command");
    ok(caller.agents().interrupt(InterruptRequest { terminal_id: terminal_id.clone() })).await;
    for existed in [true, false] {
        let request = DisposeTerminalRequest { terminal_id: terminal_id.clone() };
        assert_eq!(ok(caller.terminals().dispose_terminal(request)).await.existed, existed);
    }

    let shell = host.open_terminal("read line").await.terminal_id;
    denied(caller.agents().interrupt(InterruptRequest { terminal_id: shell.clone() }).await);
    for terminal_id in [shell, host.register("pane", 0).await.terminal_id] {
        denied(caller.terminals().dispose_terminal(DisposeTerminalRequest { terminal_id }).await);
    }
    assert_eq!(host.open_terminals().await.len(), 2);
}

#[tokio::test]
async fn the_commands_work_with_a_workspaces_prompt_token() {
    let host = start(Sandbox::new()).await;
    let file = host.write("secret", host.token("bot", "--scope prompt -w own").await);
    let url = format!("http://{}", host.address().await);
    let run = async |line: &str| {
        let options = vec!["--host", &url, "--token-file", file.to_str().unwrap()];
        host.run(&[options, line.split(' ').collect()].concat()).await
    };
    for line in ["ask echo hi --stream -w own", "run echo hi -w own", "log -w own", "screen echo -w own"] {
        let ran = run(line).await;
        assert!(ran.code == Some(0) && ran.stdout.contains("hi"), "{line}: {ran:?}");
    }
    assert_contains(&run("list --all").await.stdout, "own");
    assert_contains(&run("ask echo hi").await.stderr, "in the workspace \"own\"");
}

#[tokio::test]
async fn a_reader_that_views_a_hibernated_agent_does_not_keep_it_awake() {
    let host = start(Sandbox::new()).await;
    let reader = host.caller("viewer", "--scope read").await;
    let drowsy = GetOrCreateRequest { hibernate_after: millis(50), ..host.request("echo") };
    let terminal_id = launch(&host.client, drowsy.clone()).await.terminal_id;
    let request = StreamOutputRequest { terminal_id: terminal_id.clone(), ..Default::default() };
    let mut one = ok(reader.terminals().stream_output(request.clone())).await;
    let mut many = ok(reader.terminals().stream_outputs(StreamOutputsRequest { terminals: vec![request] })).await;
    assert!(one.message().await.unwrap().is_some() && many.message().await.unwrap().is_some());
    host.client.ask(drowsy, "hello").await.unwrap();
    until("it hibernates", async || host.binding(&terminal_id).await.unwrap().hibernated).await;
}

#[tokio::test]
async fn a_named_token_gets_metrics_only_with_no_workspace_and_never_the_dashboards_key() {
    let host = start(Sandbox::new()).await;
    let (reader, narrow) = (host.token("a", "--scope read").await, host.token("b", "--scope admin -w own").await);
    assert_contains(&host.http("GET /metrics", &reader).await, "agenthost_");
    assert_contains(&host.http("GET /metrics", &narrow).await, "403 Forbidden");
    assert_contains(&host.http("POST /key", &reader).await, "401 Unauthorized");
}

#[tokio::test]
async fn a_request_that_is_too_large_is_refused_before_its_rule_reads_it() {
    let host = start(Sandbox::new().config("[limits]\nmessage_bytes = 65536")).await;
    let caller = host.caller("bot", "--scope prompt").await;
    let request = PromptRequest { text: "x".repeat(65536), ..Default::default() };
    let message = refused(caller.agents().prompt(request).await, Code::ResourceExhausted, "LIMIT_REACHED");
    assert_contains(&message, "message_bytes");
}
