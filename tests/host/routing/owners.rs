//! What closes with a UI session.

use super::*;

const ORIGIN: &str = "AGENTHOST_ORIGIN_UI_SESSION_ID";

fn owned_by(host: &Host, owner: &str) -> GetOrCreateRequest {
    GetOrCreateRequest { owner_ui_session_id: owner.into(), ..host.request("fake") }
}

/// A process that has come and gone leaves a keeper, which is then the host's only child.
async fn keeper_of(host: &Host) -> i32 {
    kill(host, &start(host, StartProcessRequest { notify_on_complete: false, ..job(GATE, "") }).await).await;
    let [keeper] = children_of(host.pid())[..] else { panic!("the host has other children") };
    keeper
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    BeforeTheSpawn,
    AfterTheSpawn,
    /// The hook has bound the agent, and the launch waits for its screen.
    AtTheFirstHook,
    AfterTheAttach,
}

async fn close_the_owner(step: Step) {
    let host = Host::with_config("ready = { when = { screen = 'ready>' } }").await;
    let (keeper, mut tab) = (keeper_of(&host).await, Tab::open(&host, "").await);
    if step == Step::BeforeTheSpawn {
        freeze(keeper).await;
    }
    let mut launch = Some(host.get_or_create(owned_by(&host, &tab.id)));
    until("the launch to begin", async || host.counts().await.launches == 1).await;
    let mut late_hook = None;
    if step == Step::BeforeTheSpawn {
        assert_eq!(children_of(keeper), [0; 0]);
    } else {
        let mut fake = host.next_fake().await;
        fake.daemonize(&["sleep", "600"]).await;
        late_hook = Some(host.event(&fake.terminal, "SessionStart"));
        if step != Step::AfterTheSpawn {
            fake.hook("SessionStart").await;
        }
        assert_eq!(host.list().await.len(), usize::from(step != Step::AfterTheSpawn));
        if step == Step::AfterTheAttach {
            fake.print("ready>").await;
            let binding = launch.take().unwrap().outcome().await.unwrap().binding.unwrap();
            assert_eq!(binding.owner_ui_session_id, tab.id);
        }
    }

    let close = begin_close(&host, &tab.id);
    assert_eq!(tab.next().await, None);
    if step == Step::BeforeTheSpawn {
        assert!(!close.is_finished());
        signal(keeper, Signal::CONT);
    }
    close.outcome().await.unwrap();
    let strays: Vec<_> = host.processes().into_iter().filter(|(pid, _)| ![host.pid(), keeper].contains(pid)).collect();
    assert_eq!((strays, children_of(keeper)), (vec![], vec![]));
    if let Some(launch) = launch {
        refused(launch.outcome().await, Code::Aborted, "LAUNCH_ABORTED");
    }
    if let Some(hook) = late_hook {
        assert!(!host.report(hook).await.applied);
    }
    assert_eq!((host.list().await, host.open_terminals().await), (vec![], vec![]));
    until("nothing to be counted", async || host.counts().await == Counts::default()).await;
}

#[tokio::test]
async fn closing_the_owner_before_the_spawn_leaves_nothing() {
    close_the_owner(Step::BeforeTheSpawn).await;
}

#[tokio::test]
async fn closing_the_owner_after_the_spawn_leaves_nothing() {
    close_the_owner(Step::AfterTheSpawn).await;
}

#[tokio::test]
async fn closing_the_owner_at_the_first_hook_leaves_nothing() {
    close_the_owner(Step::AtTheFirstHook).await;
}

#[tokio::test]
async fn closing_the_owner_after_the_attach_leaves_nothing() {
    close_the_owner(Step::AfterTheAttach).await;
}

#[tokio::test]
async fn a_terminal_and_a_process_that_are_opening_as_their_workspace_closes_are_ended() {
    let host = Host::start().await;
    let keeper = keeper_of(&host).await;
    freeze(keeper).await;
    let (mut terminals, mut processes, mut agents) = (host.terminals(), host.client.processes(), host.agents());
    let request = CreateTerminalRequest { workspace_id: host.workspace(), ..Default::default() };
    let terminal = Pending::new(async move { terminals.create_terminal(request).await });
    let request = StartProcessRequest { workspace_id: host.workspace(), ..job(GATE, "") };
    let process = Pending::new(async move { processes.start_process(request).await });
    until("both to begin", async || matches!(host.counts().await, Counts { terminals: 1, processes: 1, .. })).await;
    let request = CloseWorkspaceRequest { workspace_id: host.workspace() };
    let close = Pending::new(async move { agents.close_workspace(request).await });
    until("the workspace to close", async || host.counts().await.workspaces == 0).await;
    signal(keeper, Signal::CONT);
    close.outcome().await.unwrap();
    assert_eq!(children_of(keeper), [0; 0]);
    refused(terminal.outcome().await, Code::Aborted, "LAUNCH_ABORTED");
    assert!(until_ended(&host, &process.outcome().await.unwrap().process.unwrap().process_id).await.killed);
}

#[tokio::test]
async fn closing_ends_what_it_owns_and_neither_anothers_nor_what_only_reports_to_it() {
    let host = Host::start().await;
    let (a, b) = (open_session(&host, "").await, open_session(&host, "").await);
    let (of_a, of_b) = (host.launch(owned_by(&host, &a)).await.0, host.launch(owned_by(&host, &b)).await.0);
    assert_eq!((&of_a.env[ORIGIN], &of_b.env[ORIGIN]), (&a, &b));
    let reused = host.get_or_create(owned_by(&host, &a)).outcome().await.unwrap();
    assert_eq!((reused.created, reused.binding.unwrap().pid), (false, of_a.pid));
    let owned =
        host.create_terminal(CreateTerminalRequest { owner_ui_session_id: a.clone(), ..Default::default() }).await;
    let reporting =
        host.create_terminal(CreateTerminalRequest { origin_ui_session_id: a.clone(), ..Default::default() }).await;

    close_session(&host, &a).await;
    close_session(&host, &a).await;
    assert_eq!([of_a.pid, owned.pid, of_b.pid, reporting.pid].map(is_alive), [false, false, true, true]);
    refused(host.get_or_create(owned_by(&host, &a)).outcome().await, Code::NotFound, "UI_SESSION_NOT_FOUND");
    let request =
        CreateTerminalRequest { workspace_id: host.workspace(), owner_ui_session_id: a, ..Default::default() };
    refused(host.terminals().create_terminal(request).await, Code::NotFound, "UI_SESSION_NOT_FOUND");
    assert_eq!(host.counts().await.terminals, 2);
}

#[tokio::test]
async fn a_lingering_session_closes_only_once_it_has_no_stream() {
    let host = Host::start().await;
    let open = async || {
        let request = OpenUiSessionRequest { session_key: String::new(), linger: millis(4000) };
        ok(host.client.ui_sessions().open_ui_session(request)).await.ui_session_id
    };
    let tab = Tab::attach(&host, &open().await, "").await;
    drop(Tab::attach(&host, &tab.id, "").await);
    let fake = host.launch(owned_by(&host, &tab.id)).await.0;
    // One that is opened later and never watched shows that the span has passed.
    open().await;
    until("the unwatched session to close", async || host.counts().await.ui_sessions < 2).await;
    assert!(host.counts().await.ui_sessions == 1 && is_alive(fake.pid));
    drop(tab);
    until_gone(fake.pid).await;
    assert_eq!(host.counts().await.ui_sessions, 0);
}
