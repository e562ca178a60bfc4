//! Of agents that end together, the one that was heard last is the first to resume.

use super::*;

/// Starts agents and hears them in an order that is not that of their terminals. Returns them, latest first.
async fn heard_agents(host: &Host, owner: &str) -> Vec<Fake> {
    let mut fakes = Vec::new();
    for key in 0..5 {
        let request = GetOrCreateRequest { owner_ui_session_id: owner.into(), ..keyed(host, &key.to_string()) };
        fakes.push(host.launch(request).await.0);
    }
    fakes.push(host.open_shell("bash").await.start_agent("fake").await);
    fakes.swap(0, 3);
    fakes.swap(2, 5);
    for fake in fakes.iter_mut().rev() {
        fake.hook("UserPromptSubmit").await;
    }
    fakes
}

async fn assert_resumable(host: &Host, fakes: Vec<Fake>) {
    assert_eq!(resumable_ids(host).await, Vec::from_iter(fakes.into_iter().map(|fake| fake.session)));
}

#[tokio::test]
async fn when_the_host_stops() {
    let mut host = Host::start().await;
    let fakes = heard_agents(&host, &open_ui_session(&host.client, "").await).await;
    ok(host.client.host().stop(StopRequest {})).await;
    host.start_again().await;
    assert_resumable(&host, fakes).await;
}

#[tokio::test]
async fn when_they_die_with_no_host() {
    let mut host = Host::start().await;
    let fakes = heard_agents(&host, "").await;
    host.crash().await;
    for fake in &fakes {
        kill(fake.pid).await;
    }
    host.start_again().await;
    assert_resumable(&host, fakes).await;
}

#[tokio::test]
async fn when_their_workspace_closes() {
    let host = Host::start().await;
    let fakes = heard_agents(&host, "").await;
    let workspace_id = host.request("fake").workspace_id;
    ok(host.agents().close_workspace(CloseWorkspaceRequest { workspace_id })).await;
    assert_resumable(&host, fakes).await;
}

#[tokio::test]
async fn when_their_ui_session_closes() {
    let host = Host::start().await;
    let ui_session_id = open_ui_session(&host.client, "").await;
    let mut fakes = heard_agents(&host, &ui_session_id).await;
    ok(ui_sessions(&host.client).close_ui_session(CloseUiSessionRequest { ui_session_id })).await;
    let [unowned] = &host.list().await[..] else { panic!("not one binding is left") };
    fakes.retain(|fake| fake.terminal != unowned.terminal_id);
    assert_resumable(&host, fakes).await;
}
