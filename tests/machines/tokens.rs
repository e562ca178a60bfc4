//! The life of a named token, and its file.

use std::{fs, os::unix::fs::PermissionsExt};

use agenthost_client::Client;
use tonic::{Status, Streaming};

use crate::{support::*, tcp::*};

const FILE: &str = "state/tokens.json";
/// Its secret is `abc`.
const FORMAT_1: &str = r#"{"format": 1, "tokens": [{"name": "old", "scope": "read", "workspace": "own",
    "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    "created_at": "2026-01-01T00:00:00Z", "expires_at": "2999-01-01T00:00:00Z", "cursor_key": "k"}]}"#;

async fn status(client: &Client) -> Result<(), Status> {
    client.host().get_status(GetStatusRequest {}).await.map(drop)
}

async fn open_watch(client: &Client) -> Streaming<WatchWorkspaceResponse> {
    let request = WatchWorkspaceRequest { workspace_id: "own".into(), ..Default::default() };
    let mut stream = ok(client.agents().watch_workspace(request)).await;
    stream.message().await.unwrap().unwrap();
    stream
}

async fn end_of(mut stream: Streaming<WatchWorkspaceResponse>) -> String {
    let end = async {
        while stream.message().await?.is_some() {}
        Ok(())
    };
    refused(within("the stream to end", end).await, Code::Unauthenticated, "UNAUTHENTICATED")
}

#[tokio::test]
async fn a_token_made_before_the_host_works_after_a_crash_and_its_secret_is_kept_nowhere() {
    let sandbox = Sandbox::new();
    let secret = sandbox.run(&["token", "create", "ci", "--scope", "prompt", "--expires", "30d"]).await.stdout;
    assert!(!sandbox.socket().exists());
    let mut host = start(sandbox).await;
    host.crash().await;
    host.start_again().await;
    assert_eq!(host.with_secret(&secret).await.ask(echo("own"), "hi").await.unwrap().reply, "hi");

    let listed = host.run(&["token", "list"]).await.stdout;
    assert_eq!(listed.lines().nth(1).unwrap().split_whitespace().take(2).collect::<Vec<_>>(), ["ci", "prompt"]);
    for text in [listed, host.log(), fs::read_to_string(host.path(FILE)).unwrap()] {
        assert!(!text.contains(secret.trim()));
    }
    assert_eq!(host.path(FILE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn revoking_ends_open_streams_and_waiting_calls_of_that_token_alone() {
    let mut host = start(Sandbox::new()).await;
    let secret = host.token("gone", "--scope prompt").await;
    let (gone, stays) = (host.with_secret(&secret).await, host.caller("stays", "--scope read").await);
    let (cut, mut kept) = (open_watch(&gone).await, open_watch(&stays).await);
    let (mut agents, request) = (gone.agents(), host.request("fake"));
    let waiting = Pending::new(async move { agents.get_or_create(request).await });
    let _launching = host.next_fake().await;

    assert_eq!(host.run(&["token", "revoke", "gone"]).await.code, Some(0));
    refused(status(&gone).await, Code::Unauthenticated, "UNAUTHENTICATED");
    assert_contains(&end_of(cut).await, "gone was revoked");
    refused(waiting.outcome().await, Code::Unauthenticated, "UNAUTHENTICATED");
    launch(&host.client, echo("own")).await;
    assert!(within("a change", kept.message()).await.unwrap().is_some());

    host.crash().await;
    host.start_again().await;
    refused(status(&host.with_secret(&secret).await).await, Code::Unauthenticated, "UNAUTHENTICATED");
    let admin = host.caller("admin", "--scope admin").await;
    ok(admin.tokens().revoke_token(RevokeTokenRequest { name: "admin".into() })).await;
}

#[tokio::test]
async fn expiry_ends_an_open_stream_and_frees_the_name() {
    let host = start(Sandbox::new()).await;
    // On a loaded machine a token can expire before its stream is open. The next then lives longer.
    for seconds in [1, 4, 16] {
        let caller = host.caller("brief", &format!("--scope read --expires {seconds}s")).await;
        let request = WatchWorkspaceRequest { workspace_id: "own".into(), ..Default::default() };
        let Ok(stream) = caller.agents().watch_workspace(request).await else { continue };
        assert_contains(&end_of(stream.into_inner()).await, "brief has expired");
        assert_contains(&refused(status(&caller).await, Code::Unauthenticated, "UNAUTHENTICATED"), "has expired");
        assert_contains(&host.run(&["token", "list"]).await.stdout, "expired");
        return status(&host.caller("brief", "--scope read").await).await.unwrap();
    }
    panic!("no stream opened");
}

#[tokio::test]
async fn bad_input_is_refused_and_changes_no_token() {
    let host = start(Sandbox::new()).await;
    let caller = host.caller("ci", "--scope read").await;
    for (line, saying) in [
        ("create,ci,--scope,admin", "named ci already"),
        ("create,a b,--scope,read", "Use letters"),
        ("create,new,--scope,root", "read, prompt, admin"),
        ("create,new,--scope,read,--workspace,", "--workspace"),
        ("create,new,--scope,read,--expires,0s", "above zero"),
        ("create,new,--scope,read,--expires,200years", "100 years"),
        ("revoke,new", "No token is named"),
    ] {
        let ran = host.run(&[vec!["token"], line.split(',').collect()].concat()).await;
        assert!(ran.code != Some(0) && ran.stderr.contains(saying), "{line}: {ran:?}");
    }
    let unscoped = CreateTokenRequest { name: "new".into(), ..Default::default() };
    refused(host.client.tokens().create_token(unscoped).await, Code::InvalidArgument, "INVALID_ARGUMENT");
    assert_eq!(ok(host.client.tokens().list_tokens(ListTokensRequest {})).await.tokens.len(), 1);
    denied(caller.host().stop(StopRequest {}).await);
}

#[tokio::test]
async fn format_1_opens_as_an_editor_saves_it_and_deleting_it_revokes() {
    let sandbox = Sandbox::new();
    sandbox.write(FILE, format!("\u{feff}{}\r\n\r\n", FORMAT_1.replace('\n', "\r\n")));
    let host = start(sandbox).await;
    let stream = open_watch(&host.with_secret("abc").await).await;
    fs::remove_file(host.path(FILE)).unwrap();
    assert_contains(&end_of(stream).await, "old was revoked");
}

#[tokio::test]
async fn a_newer_file_lets_nobody_in_and_is_left_alone() {
    let (sandbox, newer) = (Sandbox::new(), FORMAT_1.replace(": 1,", ": 2,"));
    sandbox.write(FILE, &newer);
    let host = start(sandbox).await;
    host.until_degraded("newer agenthost").await;
    refused(status(&host.with_secret("abc").await).await, Code::Unauthenticated, "UNAUTHENTICATED");
    assert_contains(&host.run(&["token", "create", "new", "--scope", "read"]).await.stderr, "newer agenthost");
    assert_eq!(fs::read_to_string(host.path(FILE)).unwrap(), newer);
}

#[tokio::test]
async fn commands_that_make_tokens_at_once_with_no_host_lose_none() {
    let sandbox = Sandbox::new();
    let create = async |name| sandbox.run(&["token", "create", name, "--scope", "read"]).await;
    futures_util::future::join_all(["a", "b", "c", "d", "e", "f"].map(create)).await;
    assert_eq!(sandbox.run(&["token", "list"]).await.stdout.lines().count(), 7);
}
