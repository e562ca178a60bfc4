//! The contract of every removal: all who look or wait learn of it in the same step.

use agenthost_client::v1::{
    watch_all_workspaces_response::Change as AllChange, watch_workspace_response::Change as OneChange,
};

use crate::support::*;

struct Scene {
    terminal: String,
    /// `None` where the host cannot prompt the agent.
    fake: Option<Fake>,
}

async fn set_the_scene(host: &Host, reason: RemovalReason) -> Scene {
    let fake = match reason {
        RemovalReason::CommandEnded => {
            host.report(host.event("pane", "Start")).await;
            return Scene { terminal: "pane".into(), fake: None };
        }
        RemovalReason::ProcessExited => host.open_shell("bash").await.start_agent("fake").await,
        RemovalReason::ShellReturned => {
            host.open_shell("bash").await.enter("fake").await;
            let fake = host.next_fake().await;
            // With no hook of its own, the host never learns this agent's pid.
            host.report(host.event(&fake.terminal, "Attached")).await;
            fake
        }
        _ => host.launch(GetOrCreateRequest { initial_command: "exec fake".into(), ..host.request("fake") }).await.0,
    };
    Scene { terminal: fake.terminal.clone(), fake: Some(fake) }
}

/// Has no wildcard, so a new reason does not compile without its case.
async fn cause(host: &Host, reason: RemovalReason, Scene { terminal, fake }: Scene) {
    match reason {
        RemovalReason::Detached => fake.unwrap().hook("SessionEnd").await,
        RemovalReason::ProcessExited | RemovalReason::ShellReturned | RemovalReason::TerminalExited => {
            signal(fake.unwrap().pid, Signal::KILL);
        }
        RemovalReason::TerminalDisposed => assert!(host.dispose(&terminal).await.existed),
        RemovalReason::Cleared => assert!(host.clear_binding(&terminal).await),
        RemovalReason::CommandEnded => assert!(host.report(host.event(&terminal, "CommandEnded")).await.applied),
        RemovalReason::Unspecified => unreachable!("it is no reason"),
    }
}

/// Tells whether the WaitForState call was there before the removal, which no caller can make sure of.
async fn check(reason: RemovalReason) -> bool {
    let host = Host::start().await;
    let mut scene = set_the_scene(&host, reason).await;
    let turn = match &mut scene.fake {
        Some(fake) => Some(host.begin_turn(fake).await),
        None => None,
    };
    let mut agents = host.agents();
    let wait = WaitForStateRequest {
        terminal_id: scene.terminal.clone(),
        states: vec![AgentState::Failed.into()],
        timeout: None,
    };
    let waiter = Pending::new(async move { agents.wait_for_state(wait).await });
    let mut one = host.watch().await;
    let mut all = ok(host.agents().watch_all_workspaces(WatchAllWorkspacesRequest::default())).await;
    let mut next_of_all = async || within("a change", all.message()).await.unwrap().unwrap().change.unwrap();
    while !matches!(next_of_all().await, AllChange::Synced(_)) {}
    assert_eq!(host.find("fake").await.unwrap().state(), AgentState::Working, "{reason:?}");

    let terminal = scene.terminal.clone();
    let list = || ListByWorkspaceRequest { workspace_id: host.workspace(), ..Default::default() };
    let first_sign = async {
        let OneChange::Removed(removed) = one.next().await else { panic!("{reason:?} came after another change") };
        assert_eq!((host.find("fake").await, host.list().await), (None, vec![]), "{reason:?}");
        removed
    };
    let ((), removed) = tokio::join!(cause(&host, reason, scene), first_sign);
    assert_eq!((removed.reason(), &removed.binding.as_ref().unwrap().terminal_id), (reason, &terminal));
    assert_eq!(next_of_all().await, AllChange::Removed(removed), "{reason:?}");
    // Equal cursors show that the removal was one revision, with nothing after it.
    assert_eq!(ok(host.agents().list_by_workspace(list())).await.cursor, one.cursor, "{reason:?}");

    if let Some(turn) = turn {
        assert_eq!(turn.outcome().await.unwrap().turn.unwrap().status(), TurnStatus::AgentExited, "{reason:?}");
    }
    let status = waiter.outcome().await.unwrap_err();
    status.code() == Code::FailedPrecondition
        && status.has_reason("NO_AGENT")
        && status.message().contains("lost its agent")
}

#[tokio::test]
async fn every_reader_learns_of_every_removal_in_the_same_step() {
    let reasons: Vec<_> = (1..=u8::MAX.into()).filter_map(|number: i32| RemovalReason::try_from(number).ok()).collect();
    assert!(reasons.contains(&RemovalReason::CommandEnded));
    for reason in reasons {
        assert!(check(reason).await || check(reason).await, "no waiter heard of {reason:?}");
    }
}
