//! Each bad request gets the contract's code and reason, a message that names the cause, and changes nothing.

use crate::support::*;

const INVALID: (Code, &str) = (Code::InvalidArgument, "INVALID_ARGUMENT");
const UNKNOWN_AGENT: (Code, &str) = (Code::InvalidArgument, "UNKNOWN_AGENT");
const BAD_DEFINITION: (Code, &str) = (Code::InvalidArgument, "BAD_DEFINITION");
const BAD_CWD: (Code, &str) = (Code::InvalidArgument, "BAD_CWD");
const NOT_FOUND: (Code, &str) = (Code::NotFound, "TERMINAL_NOT_FOUND");
const EXTERNAL: (Code, &str) = (Code::FailedPrecondition, "EXTERNAL_TERMINAL");
const EXISTS: (Code, &str) = (Code::AlreadyExists, "TERMINAL_EXISTS");
const LIMIT: (Code, &str) = (Code::ResourceExhausted, "LIMIT_REACHED");

/// A spoiled request, its error, and a part of the message.
type Case<T> = (fn(&mut T), (Code, &'static str), &'static str);

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, tonic::Status>, (code, reason): (Code, &str), part: &str) {
    assert_contains(&refused(outcome, code, reason), part);
}

#[tokio::test]
async fn get_or_create_refuses_each_bad_field() {
    let host = Host::with_config("[definitions.'custom:theirs']\nagent = 'other'").await;
    let cases: &[Case<GetOrCreateRequest>] = &[
        (|r| r.workspace_id.clear(), INVALID, "`workspace_id` is required"),
        (|r| r.workspace_id = "ż".repeat(513), INVALID, "at most 1024"),
        (|r| r.workspace_id.push('\0'), INVALID, "NUL"),
        (|r| r.workspace_id += "/missing", BAD_CWD, "the workspace id is the folder"),
        (|r| r.agent_id.clear(), INVALID, "`agent_id` is required"),
        (|r| r.agent_id = "nobody".into(), UNKNOWN_AGENT, "echo, fake"),
        (|r| r.agent_id = "../\n".repeat(10_000), UNKNOWN_AGENT, "echo, fake"),
        (|r| r.definition_id = "custom:".into(), BAD_DEFINITION, "custom:<name>"),
        (|r| r.definition_id = "other".into(), BAD_DEFINITION, "no definition of fake"),
        (|r| r.definition_id = "custom:theirs".into(), BAD_DEFINITION, "no definition of fake"),
        (|r| r.definition_id = "custom:new".into(), BAD_DEFINITION, "initial_command"),
        (|r| r.cwd = r.workspace_id.clone() + "/missing", BAD_CWD, "`cwd`"),
        (|r| r.cwd = r.workspace_id.clone() + "/../config.toml", BAD_CWD, "folder"),
        (|r| r.cwd = ".".into(), BAD_CWD, "absolute"),
        (|r| r.cwd = "/\0".into(), BAD_CWD, "`cwd`"),
        (|r| r.initial_command = "fake\0".into(), INVALID, "`initial_command`"),
        (|r| r.initial_command = "x".repeat(3 << 20), INVALID, "Shorten"),
        (|r| r.initial_command = format!("x{}$1", " ".repeat(200 << 10)).repeat(16), INVALID, "Shorten"),
        (|r| r.initial_command = "x".repeat(5 << 20), LIMIT, "limits.message_bytes"),
        (|r| r.env = [("A=B".into(), "c".into())].into(), INVALID, "`env`"),
        (|r| r.env = [("A".into(), "\0".into())].into(), INVALID, "`env`"),
        (|r| r.timeout = Some(prost_types::Duration { seconds: -1, nanos: 0 }), INVALID, "`timeout`"),
        (|r| r.idle_timeout = Some(prost_types::Duration { seconds: i64::MIN, nanos: -1 }), INVALID, "`idle_timeout`"),
        (|r| r.reuse_key = "k".repeat(257), INVALID, "`reuse_key`"),
        (|r| r.resume_session_id = "--help".into(), INVALID, "`resume_session_id`"),
        (|r| r.resume_session_id = "s".repeat(257), INVALID, "`resume_session_id`"),
        (|r| (r.agent_id, r.resume_session_id) = ("other".into(), "s".into()), INVALID, "no way to resume"),
    ];
    for (spoil, error, part) in cases {
        let mut request = host.request("fake");
        spoil(&mut request);
        assert_refused(host.get_or_create(request).outcome().await, *error, part);
        assert_eq!(host.counts().await, Counts::default());
    }
}

#[tokio::test]
async fn the_longest_ids_and_spans_work() {
    let host = Host::start().await;
    let forever = Some(prost_types::Duration { seconds: i64::MAX, nanos: 999_999_999 });
    let request = GetOrCreateRequest {
        workspace_id: "ż".repeat(512),
        reuse_key: "k".repeat(256),
        timeout: forever,
        idle_timeout: forever,
        ..host.request("fake")
    };
    assert_eq!(host.launch(request).await.1.workspace_id, "ż".repeat(512));
}

#[tokio::test]
async fn report_event_refuses_a_malformed_report_and_ignores_an_unknown_one() {
    let host = Host::start().await;
    host.report(host.event("pane", "Attached")).await;
    let before = host.list().await;
    let cases: &[Case<ReportEventRequest>] = &[
        (|r| r.terminal_id.clear(), INVALID, "`terminal_id`"),
        (|r| r.terminal_id = "t".repeat(257), INVALID, "at most 256"),
        (|r| r.event.clear(), INVALID, "`event`"),
        (|r| (r.event, r.payload) = ("".into(), "{oops".into()), INVALID, "`payload` is not JSON"),
        (|r| r.agent_session_id = "s".repeat(257), INVALID, "`agent_session_id`"),
        (|r| r.definition_id = "no such form".into(), BAD_DEFINITION, "`definition_id`"),
        (|r| r.workspace_id = "another".into(), EXISTS, "already in workspace"),
    ];
    for (spoil, error, part) in cases {
        let mut request = host.event("pane", "Start");
        spoil(&mut request);
        assert_refused(host.agents().report_event(request).await, *error, part);
    }
    for (request, why) in [
        (host.event("pane", "Sneezed"), "not a known event"),
        (host.event("new", "Sneezed"), "not a known event"),
        (ReportEventRequest { agent_id: "nobody".into(), ..host.event("pane", "Start") }, "not a known agent"),
        (ReportEventRequest { payload: "[1]".into(), ..host.event("pane", "") }, "names no event"),
    ] {
        let response = host.report(request).await;
        assert!(!response.applied);
        assert_contains(&response.ignored_because, why);
    }
    assert_eq!((host.list().await, host.counts().await.terminals), (before, 1));
}

#[tokio::test]
async fn create_and_register_terminal_refuse_each_bad_field() {
    let host = Host::start().await;
    let cases: &[Case<CreateTerminalRequest>] = &[
        (|r| r.workspace_id.clear(), INVALID, "`workspace_id`"),
        (|r| r.cwd = r.workspace_id.clone() + "/missing", BAD_CWD, "`cwd`"),
        (|r| r.command = "\0".into(), INVALID, "`command`"),
        (|r| r.cols = u32::MAX, INVALID, "`cols`"),
        (|r| r.rows = 65_537, INVALID, "`rows`"),
        (
            |r| r.env = [("SHELL".into(), "/no/shell".into())].into(),
            (Code::FailedPrecondition, "SPAWN_FAILED"),
            "/no/shell",
        ),
    ];
    for (spoil, error, part) in cases {
        let mut request = CreateTerminalRequest { workspace_id: host.workspace(), ..Default::default() };
        spoil(&mut request);
        assert_refused(host.terminals().create_terminal(request).await, *error, part);
        assert_eq!(host.counts().await, Counts::default());
    }

    let open = [host.register("pane", 0).await, host.open_terminal("read line").await];
    for (terminal, workspace_id, pid, error, part) in [
        ("", host.workspace(), 0, INVALID, "`terminal_id`"),
        ("new", "".into(), 0, INVALID, "`workspace_id`"),
        ("new", host.workspace(), i32::MAX, INVALID, "No live process"),
        ("new", host.workspace(), -1, INVALID, "No live process"),
        ("pane", "another".into(), 0, EXISTS, "already in workspace"),
        (&open[1].terminal_id, host.workspace(), 0, EXISTS, "host's own"),
    ] {
        let request = RegisterTerminalRequest { terminal_id: terminal.into(), workspace_id, pid };
        assert_refused(host.terminals().register_terminal(request).await, error, part);
    }
    assert_eq!(host.open_terminals().await, open);
}

#[tokio::test]
async fn calls_on_a_terminal_refuse_a_missing_unknown_or_external_one() {
    let host = Host::start().await;
    host.register("pane", 0).await;
    let (mut agents, mut terminals) = (host.agents(), host.terminals());
    for (id, error, part) in [("", INVALID, "`terminal_id`"), ("gone", NOT_FOUND, "gone"), ("pane", EXTERNAL, "pane")] {
        let id = || id.to_owned();
        let write = WriteTerminalRequest { terminal_id: id(), data: b"x".to_vec() };
        assert_refused(terminals.write_terminal(write).await, error, part);
        let resize = ResizeTerminalRequest { terminal_id: id(), cols: 80, rows: 24 };
        assert_refused(terminals.resize_terminal(resize).await, error, part);
        let read = ReadScreenRequest { terminal_id: id(), scrollback_lines: 0 };
        assert_refused(terminals.read_screen(read).await, error, part);
        if error != EXTERNAL {
            assert_refused(agents.explain(ExplainRequest { terminal_id: id() }).await, error, part);
            assert_refused(agents.clear_binding(ClearBindingRequest { terminal_id: id() }).await, error, part);
        }
    }
}

#[tokio::test]
async fn queries_refuse_a_missing_workspace_and_an_unknown_agent() {
    let host = Host::start().await;
    let (mut agents, part) = (host.agents(), "`workspace_id`");
    assert_refused(agents.list_by_workspace(ListByWorkspaceRequest::default()).await, INVALID, part);
    assert_refused(agents.find_active(FindActiveRequest::default()).await, INVALID, part);
    assert_refused(agents.watch_workspace(WatchWorkspaceRequest::default()).await, INVALID, part);
    assert_refused(agents.close_workspace(CloseWorkspaceRequest::default()).await, INVALID, part);
    assert_refused(agents.list_resumable(ListResumableRequest::default()).await, INVALID, part);
    assert_refused(host.terminals().list_terminals(ListTerminalsRequest::default()).await, INVALID, part);
    let find = FindActiveRequest { workspace_id: "w".into(), agent_id: "nobody".into(), ..Default::default() };
    assert_refused(agents.find_active(find).await, UNKNOWN_AGENT, "echo, fake");
    let page = ListWorkspacesRequest { page_size: -1, ..Default::default() };
    assert_refused(agents.list_workspaces(page).await, INVALID, "`page_size`");
}

#[tokio::test]
async fn each_limit_names_its_config_key_and_frees_up_again() {
    let host =
        Host::with_config("[limits]\nterminals = 3\nterminals_per_workspace = 2\nlaunches = 1\nwatchers = 1").await;
    let _watch = host.watch().await;
    let second_watch = host.agents().watch_all_workspaces(WatchAllWorkspacesRequest::default()).await;
    assert_refused(second_watch, LIMIT, "`limits.watchers`");

    let _launch = host.get_or_create(host.request("fake"));
    host.next_fake().await;
    assert_refused(host.get_or_create(host.request("other")).outcome().await, LIMIT, "`limits.launches`");

    host.register("pane", 0).await;
    let report = async |workspace: &str, terminal| {
        let request = ReportEventRequest { workspace_id: workspace.into(), ..host.event(terminal, "Attached") };
        host.agents().report_event(request).await
    };
    assert_refused(report(&host.workspace(), "third").await, LIMIT, "`limits.terminals_per_workspace`");
    report("else", "third").await.unwrap();
    assert_refused(report("else", "fourth").await, LIMIT, "`limits.terminals`");
    host.dispose("pane").await;
    report("else", "fourth").await.unwrap();
}
