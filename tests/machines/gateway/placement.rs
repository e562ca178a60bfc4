//! Where a launch goes.

use futures_util::future::join_all;

use super::rig::*;
use crate::{support::*, tcp::*};

const ROOMY: &str = "[limits]\nterminals = 100";
const TIGHT: &str = "[limits]\nterminals = 2";

#[tokio::test]
async fn a_new_workspace_goes_to_the_most_room_and_stays_there_after_its_agent_has_ended() {
    let mut rig = Rig::with([TIGHT, ROOMY], PATIENT).await;
    assert_eq!(rig.gateway.place(echo("new")).await.unwrap().host, "b");
    let first = rig.gateway.place(on("a", "old")).await.unwrap();
    assert_eq!(rig.gateway.place(GetOrCreateRequest { reuse_key: "2".into(), ..echo("old") }).await.unwrap().host, "a");
    let turn = rig.gateway.client.prompt(prompt(&first, "once")).await.unwrap();
    ok(rig.gateway.agents().close_workspace(CloseWorkspaceRequest { workspace_id: "old".into() })).await;

    rig.crash_gateway().await;
    let second = rig.gateway.client.get_or_create(echo("old")).await.unwrap().binding.unwrap();
    assert_eq!(second.host, "a");
    assert_eq!(rig.gateway.client.prompt(prompt(&second, "once")).await.unwrap().turn_id, turn.turn_id);

    rig.gateway.dispose(&second.terminal_id).await;
    rig.gateway.place(on("b", "old")).await.unwrap();
    let moved = rig.gateway.place(GetOrCreateRequest { reuse_key: "2".into(), ..echo("old") }).await.unwrap();
    assert_eq!(moved.host, "b");

    ok(rig.gateway.agents().close_workspace(CloseWorkspaceRequest { workspace_id: "old".into() })).await;
    rig.crash_gateway().await;
    assert_eq!(rig.gateway.client.get_or_create(echo("old")).await.unwrap().binding.unwrap().host, "b");
}

#[tokio::test]
async fn a_name_and_a_conversation_are_found_on_a_workspaces_second_host() {
    let rig = Rig::with([ROOMY, ROOMY], PATIENT).await;
    rig.gateway.place(on("a", "w")).await.unwrap();
    let named = GetOrCreateRequest { name: "y".into(), reuse_key: "k".into(), ..on("b", "w") };
    let there = rig.gateway.place(named).await.unwrap();
    let twin = rig.gateway.place(GetOrCreateRequest { name: "y".into(), ..echo("w") }).await;
    refused(twin, Code::AlreadyExists, "NAME_IN_USE");

    let resume = GetOrCreateRequest { resume_session_id: there.agent_session_id, reuse_key: "k".into(), ..echo("w") };
    assert_eq!(rig.gateway.place(resume.clone()).await.unwrap().terminal_id, there.terminal_id);
    rig.gateway.dispose(&there.terminal_id).await;
    assert_eq!(rig.gateway.place(resume).await.unwrap().host, "b");
}

#[tokio::test]
async fn only_a_host_with_the_agent_and_the_folder_is_chosen() {
    let rare = |program: &str| format!("[agents.rare]\ncommand = '{program} echo-agent'\n");
    let rig =
        Rig::with([&format!("{}{TIGHT}", rare(BIN)), &format!("{}{ROOMY}", rare("/absent")), ROOMY], PATIENT).await;
    let gateway = &rig.gateway;
    // Its hooks speak for `echo`, so the launch itself does not come to an end.
    let rare = GetOrCreateRequest { agent_id: "rare".into(), ..echo("w") };
    let launch = gateway.get_or_create(rare);
    until("it starts on a", async || rig.terminals().await == [1, 0, 0]).await;
    launch.abandon();

    let unknown = gateway.place(GetOrCreateRequest { agent_id: "none".into(), ..echo("x") }).await;
    assert_contains(&refused(unknown, Code::InvalidArgument, "UNKNOWN_AGENT"), "c: It has no agent \"none\"");
    let folder = rig.hosts[2].path("later").display().to_string();
    assert_contains(
        &refused(gateway.place(echo(&folder)).await, Code::InvalidArgument, "BAD_CWD"),
        "b: It has no folder",
    );
    refused(gateway.place(on("a", &folder)).await, Code::InvalidArgument, "BAD_CWD");
    assert_eq!(rig.terminals().await, [1, 0, 0]);
    let typed = ResolveFolderRequest { path: format!(" {folder}/") };
    refused(gateway.client.host().resolve_folder(typed.clone()).await, Code::InvalidArgument, "BAD_CWD");
    std::fs::create_dir(&folder).unwrap();
    assert_eq!(ok(gateway.client.host().resolve_folder(typed)).await.path, folder);
    assert_eq!(gateway.place(echo(&folder)).await.unwrap().host, "b");

    assert_contains(&refused(gateway.place(on("d", "x")).await, Code::InvalidArgument, "UNKNOWN_HOST"), "a, b, c");
    refused(rig.hosts[0].place(on("b", "x")).await, Code::InvalidArgument, "UNKNOWN_HOST");
    for workspace in ["", "\0", &"w".repeat(1025)] {
        refused(gateway.place(echo(workspace)).await, Code::InvalidArgument, "INVALID_ARGUMENT");
    }
}

#[tokio::test]
async fn calls_at_once_share_one_launch_and_full_hosts_are_passed_over() {
    let rig = Rig::with([TIGHT, TIGHT], PATIENT).await;
    let found = join_all((0..50).map(|_| rig.gateway.get_or_create(echo("shared")).outcome())).await;
    assert_eq!(found.into_iter().filter(|found| found.as_ref().unwrap().created).count(), 1);
    for workspace in ["x", "y", "z"] {
        rig.gateway.place(echo(workspace)).await.unwrap();
    }
    assert_eq!(rig.terminals().await, [2, 2]);
    refused(rig.gateway.place(echo("more")).await, Code::ResourceExhausted, "LIMIT_REACHED");
}

#[tokio::test]
async fn an_agent_that_was_started_on_a_host_directly_is_reused_and_its_delegate_joins_it() {
    let rig = Rig::with([ROOMY, TIGHT], PATIENT).await;
    let direct = launch(&rig.hosts[1].client, echo("w")).await;
    let reused = rig.gateway.place(echo("w")).await.unwrap();
    assert_eq!((&direct.host, reused.terminal_id, &*reused.host), (&String::new(), direct.terminal_id.clone(), "b"));
    let delegate = GetOrCreateRequest { parent_terminal_id: direct.terminal_id, ..echo("elsewhere") };
    assert_eq!(rig.gateway.place(delegate).await.unwrap().host, "b");
}

#[tokio::test]
async fn a_process_with_a_request_id_and_no_workspace_starts_once() {
    let mut rig = Rig::with([TIGHT, ROOMY], PATIENT).await;
    let request =
        StartProcessRequest { command: "exec sleep 600".into(), request_id: "r".into(), ..Default::default() };
    let first = ok(rig.gateway.client.processes().start_process(request.clone())).await.process.unwrap();
    rig.cut(0).await;
    out_of_reach(rig.gateway.client.processes().start_process(request.clone()).await);
    rig.mend(0).await;
    assert_eq!(
        ok(rig.gateway.client.processes().start_process(request)).await.process.unwrap().process_id,
        first.process_id
    );
}
