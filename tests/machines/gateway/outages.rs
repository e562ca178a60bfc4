//! A host that is out of reach, or slow.

use agenthost_proto::MISSING_HOSTS_HEADER;

use super::rig::*;
use crate::{support::*, tcp::*};

#[tokio::test]
async fn bindings_stay_as_unreachable_and_are_replaced_by_the_truth() {
    let mut rig = Rig::<2>::start().await;
    let kept = rig.gateway.place(on("a", "kept")).await.unwrap();
    let ended = rig.gateway.place(on("a", "ended")).await.unwrap();
    let mut watch = rig.gateway.client.watch_all_workspaces();
    let waiting = Pending::new({
        let (mut agents, request) = (rig.gateway.agents(), prompt(&kept, "echo:wait"));
        async move { agents.prompt(request).await }
    });
    within("the turn", watch.until(|mirror| mirror.workspace("kept")[0].state() == AgentState::Working)).await.unwrap();

    rig.cut(0).await;
    assert_contains(&out_of_reach(waiting.outcome().await), "may have taken effect");
    within("the marks", watch.until(|mirror| mirror.len() == 2 && mirror.bindings().all(|it| it.unreachable)))
        .await
        .unwrap();
    let find = FindActiveRequest { workspace_id: "ended".into(), agent_id: "echo".into(), ..Default::default() };
    assert!(
        rig.gateway.listed("ended").await[0].unreachable
            && ok(rig.gateway.agents().find_active(find)).await.binding.unwrap().unreachable
    );
    assert_contains(&rig.gateway.prints("list --all").await, "unreachable");
    assert_contains(&rig.gateway.run(&["usage"]).await.stderr, "The host a is out of reach");
    assert_contains(&rig.gateway.prints("workspaces").await, "ended");
    assert_contains(&out_of_reach(rig.gateway.place(echo("ended")).await), "agenthost hosts release a");
    out_of_reach(rig.gateway.place(GetOrCreateRequest { reuse_key: "other".into(), ..echo("ended") }).await);
    out_of_reach(rig.gateway.place(on("b", "ended")).await);
    out_of_reach(rig.gateway.agents().close_workspace(CloseWorkspaceRequest { workspace_id: "kept".into() }).await);
    let find = FindTurnRequest { workspace_id: "kept".into(), request_id: "echo:wait".into(), ..Default::default() };
    out_of_reach(rig.gateway.agents().find_turn(find).await);
    out_of_reach(
        rig.gateway.terminals().dispose_terminal(DisposeTerminalRequest { terminal_id: "unknown".into() }).await,
    );
    assert_eq!(rig.gateway.place(echo("new")).await.unwrap().host, "b");

    rig.hosts[0].dispose(&ended.terminal_id).await;
    launch(&rig.hosts[0].client, echo("begun")).await;
    rig.mend(0).await;
    let truth = truth(&rig.hosts).await;
    within("the truth", watch.until(|mirror| sorted(mirror.bindings()) == truth)).await.unwrap();
    assert_eq!((rig.terminals().await, rig.gateway.listed("ended").await), ([2, 1], Vec::new()));
    let again = PromptRequest { wait: false, ..prompt(&kept, "echo:wait") };
    assert_eq!(rig.gateway.client.prompt(again).await.unwrap().status(), TurnStatus::Running);
}

#[tokio::test]
async fn a_launch_whose_answer_was_lost_is_not_made_again_elsewhere() {
    let mut rig = Rig::<2>::start().await;
    let request = GetOrCreateRequest { agent_id: "fake".into(), ..echo("w") };
    let launch = rig.gateway.get_or_create(request.clone());
    let mut fake = rig.hosts[0].next_fake().await;
    rig.cut(0).await;
    out_of_reach(launch.outcome().await);
    out_of_reach(rig.gateway.place(request.clone()).await);

    rig.crash_gateway().await;
    out_of_reach(rig.gateway.place(request.clone()).await);
    rig.mend(0).await;
    let joined = rig.gateway.get_or_create(request);
    fake.hook("SessionStart").await;
    assert!(!joined.outcome().await.unwrap().created);
    assert_eq!(rig.terminals().await, [1, 0]);
}

#[tokio::test]
async fn a_restarted_gateway_places_nothing_by_itself_until_it_has_seen_or_released_every_host() {
    let mut rig = Rig::<2>::start().await;
    rig.gateway.place(on("a", "hidden")).await.unwrap();
    let live = rig.gateway.place(on("b", "live")).await.unwrap();
    rig.cut(0).await;
    rig.crash_gateway().await;
    rig.gateway.until_reachable("b", true).await;
    for workspace in ["hidden", "new"] {
        out_of_reach(rig.gateway.place(echo(workspace)).await);
        let find = FindTurnRequest { workspace_id: workspace.into(), request_id: "r".into(), ..Default::default() };
        out_of_reach(rig.gateway.agents().find_turn(find).await);
    }
    assert_eq!(rig.gateway.place(echo("live")).await.unwrap().terminal_id, live.terminal_id);
    rig.gateway.prints("get-or-create echo -w named --name mine --on b").await;
    rig.gateway.prints("hosts release --workspace new").await;
    assert_eq!(rig.gateway.place(echo("new")).await.unwrap().host, "b");
    out_of_reach(rig.gateway.place(echo("hidden")).await);
    assert_eq!(rig.terminals().await, [1, 3]);
}

#[tokio::test]
async fn a_release_lasts_until_the_host_returns() {
    let mut rig = Rig::<2>::start().await;
    for workspace in ["one", "two", "three"] {
        rig.gateway.place(on("a", workspace)).await.unwrap();
    }
    for (line, told) in [("a", "is in reach"), ("--workspace=one", "waits for no host"), ("z", "no host \"z\"")] {
        assert_contains(&rig.gateway.run(&["hosts", "release", line]).await.stderr, told);
    }
    rig.cut(0).await;
    assert_eq!(rig.gateway.prints("hosts release -w one").await, "one\n");
    let moved = rig.gateway.place(echo("one")).await.unwrap();
    out_of_reach(rig.gateway.place(echo("two")).await);
    assert_eq!(rig.gateway.prints("hosts release a").await, "one\nthree\ntwo\n");
    assert_contains(&rig.gateway.prints("hosts").await, "released");
    assert_eq!(rig.gateway.listed("three").await, []);
    assert_eq!(rig.gateway.place(echo("two")).await.unwrap().host, "b");

    rig.mend(0).await;
    assert_eq!(rig.gateway.listed("one").await.len(), 2);
    assert_eq!(rig.gateway.place(echo("one")).await.unwrap().terminal_id, moved.terminal_id);
    // The release ends a moment after the return.
    until("the release has ended", async || {
        let is_released = rig.cut(0).await.released;
        if is_released {
            rig.mend(0).await;
        }
        !is_released
    })
    .await;
    out_of_reach(rig.gateway.place(echo("three")).await);
}

#[tokio::test]
async fn calls_for_one_host_do_not_wait_for_a_frozen_one() {
    let rig = Rig::<2>::start().await;
    let (frozen, well) =
        (rig.gateway.place(on("a", "a")).await.unwrap(), rig.gateway.place(on("b", "b")).await.unwrap());
    let unseen = rig.hosts[1].open_terminal("echo unseen; read x").await;
    freeze(rig.hosts[0].pid()).await;
    let stuck = rig.gateway.get_or_create(echo("a"));
    // The gateway would wait ten minutes for the frozen host, which is longer than the test waits for anything.
    assert_eq!(
        within("a turn", rig.gateway.client.ask(echo("b"), "hello")).await.unwrap().terminal_id,
        well.terminal_id
    );
    rig.gateway.until_screen(&unseen.terminal_id, "unseen").await;
    assert_eq!((rig.gateway.listed("b").await.len(), rig.gateway.counts().await.bindings), (1, 2));
    assert!(!stuck.is_finished());
    signal(rig.hosts[0].pid(), Signal::CONT);
    assert_eq!(stuck.outcome().await.unwrap().binding.unwrap().terminal_id, frozen.terminal_id);
}

#[tokio::test]
async fn a_frozen_host_is_left_out_of_lists_and_then_counts_as_out_of_reach() {
    let rig = Rig::with(["", ""], "[gateway]\nunreachable_after = '4s'\n").await;
    rig.gateway.client.get_or_create(on("a", "a")).await.unwrap();
    freeze(rig.hosts[0].pid()).await;
    let stuck = rig.gateway.get_or_create(echo("a"));
    until("only it is missing", async || {
        let agents = rig.gateway.agents().list_agents(ListAgentsRequest {}).await;
        agents.is_ok_and(|agents| agents.metadata().get(MISSING_HOSTS_HEADER).unwrap() == "a")
    })
    .await;
    assert_eq!(rig.gateway.client.get_or_create(echo("new")).await.unwrap().binding.unwrap().host, "b");
    out_of_reach(stuck.outcome().await);
    assert_contains(&rig.gateway.until_reachable("a", false).await.detail, "has not answered for 4s");
    signal(rig.hosts[0].pid(), Signal::CONT);
    rig.gateway.until_reachable("a", true).await;
}
