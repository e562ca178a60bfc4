//! A workspace's token learns nothing of another workspace, and touches nothing there.

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, Kind, MessageDescriptor, Value};
use watch_all_workspaces_response::Change;

use crate::{support::*, tcp::*};

const OTHER: &str = "their-workspace";
const THEIR_WORDS: &str = "their words";

/// An id of each kind, by the end of the name of the fields that take it.
type Ids = [(&'static str, String); 5];

async fn start_process(host: &Host, workspace: &str) -> String {
    let command = format!("echo {workspace}; exec sleep 600");
    let request = StartProcessRequest { workspace_id: workspace.into(), command, ..Default::default() };
    ok(host.client.processes().start_process(request)).await.process.unwrap().process_id
}

async fn fill_workspace(host: &Host, workspace: &str, words: &str) -> Ids {
    let turn = host.client.ask(echo(workspace), words).await.unwrap();
    assert!(!turn.agent_session_id.is_empty());
    [
        ("workspace_id", workspace.into()),
        ("terminal_id", turn.terminal_id),
        ("turn_id", turn.turn_id),
        ("process_id", start_process(host, workspace).await),
        ("session_id", turn.agent_session_id),
    ]
}

/// A request with `id` in the one field `field`, and with enough else to be carried out.
fn request(kind: &MessageDescriptor, field: &str, id: &str) -> DynamicMessage {
    let mut message = DynamicMessage::new(kind.clone());
    let rest =
        [("workspace_id", "own"), ("agent_id", "echo"), ("text", "hi"), ("command", "true"), ("question_id", "q")];
    for (name, value) in rest.into_iter().filter(|_| !field.is_empty()).chain([(field, id)]) {
        message.try_set_field_by_name(name, Value::String(value.into())).ok();
    }
    if let Some(Kind::Message(inner)) = kind.get_field_by_name("terminals").map(|field| field.kind()) {
        message.set_field_by_name("terminals", Value::List(vec![Value::Message(request(&inner, "terminal_id", id))]));
    }
    message
}

#[tokio::test]
async fn no_rpc_tells_of_another_workspace_and_its_ids_are_answered_like_unknown_ones() {
    let host = start(Sandbox::new()).await;
    let theirs = fill_workspace(&host, OTHER, THEIR_WORDS).await;
    fill_workspace(&host, "own", "hello").await;
    let pool = DescriptorPool::decode(agenthost_proto::FILE_DESCRIPTOR_SET).unwrap();
    // Of the same length and form.
    let unknown = |id: &str| format!("{}{}", &id[..id.len() - 1], if id.ends_with('0') { '1' } else { '0' });
    let (rpcs, mut compared) = (every_rpc(&host.client).await, 0);
    for scope in ["read", "prompt", "admin"] {
        let caller = host.caller(scope, &format!("--scope {scope} -w own")).await;
        for (rpc, kind) in rpcs.iter().filter_map(|rpc| Some((rpc, pool.get_message_by_name(&rpc.request)?))) {
            let answer = async |field: &str, id: &str| {
                let text = match rpc.call(&caller, request(&kind, field, id).encode_to_vec()).await {
                    Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
                    Err(status) => format!("{:?} {:?} {}", status.code(), status.reason(), status.message()),
                };
                let text = if id.is_empty() { text } else { text.replace(id, "ID") };
                for secret in theirs.iter().map(|(_, id)| id.as_str()).chain([THEIR_WORDS]) {
                    assert!(!text.contains(secret), "{} by {scope} tells {secret}: {text}", rpc.path);
                }
                text
            };
            answer("", "").await;
            for field in kind.fields() {
                let name = if field.name() == "terminals" { "terminal_id" } else { field.name() };
                let Some((_, id)) = theirs.iter().find(|(end, _)| name.ends_with(end)) else { continue };
                // A UI session is no workspace's.
                if !name.ends_with("ui_session_id") {
                    assert_eq!(answer(name, id).await, answer(name, &unknown(id)).await, "{} {name}", rpc.path);
                    compared += 1;
                }
            }
        }
    }
    assert!(compared > 100);
    let request = ListTurnsRequest { workspace_id: OTHER.into(), ..Default::default() };
    assert_eq!(ok(host.agents().list_turns(request)).await.turns.len(), 1);
    assert_eq!(launch(&host.client, echo(OTHER)).await.terminal_id, theirs[1].1);
    let request = ReadProcessOutputRequest { process_id: theirs[3].1.clone(), offset: 0 };
    assert!(ok(host.client.processes().read_process_output(request)).await.process.unwrap().running);
}

#[tokio::test]
async fn lists_counts_and_sums_hold_the_tokens_own_workspace_alone() {
    let host = start(Sandbox::new()).await;
    fill_workspace(&host, OTHER, THEIR_WORDS).await;
    let caller = host.caller("reader", "--scope read -w own").await;
    let workspaces = async |include_ended| {
        let request = ListWorkspacesRequest { include_ended, ..Default::default() };
        ok(caller.agents().list_workspaces(request)).await.workspaces
    };
    assert_eq!(workspaces(true).await, []);
    assert_eq!(ok(caller.host().get_status(GetStatusRequest {})).await.counts, Some(Counts::default()));

    let [_, (_, terminal_id), (_, turn_id), (_, first), _] = fill_workspace(&host, "own", "hello").await;
    assert_eq!(workspaces(false).await, [Workspace { workspace_id: "own".into(), terminals: 1, bindings: 1 }]);
    let counts = Counts { workspaces: 1, terminals: 1, bindings: 1, ..Default::default() };
    assert_eq!(ok(caller.host().get_status(GetStatusRequest {})).await.counts, Some(counts));
    assert_eq!(ok(caller.agents().list_turns(ListTurnsRequest::default())).await.turns.len(), 1);
    assert_eq!(ok(caller.agents().sum_usage(SumUsageRequest::default())).await.sums.len(), 1);
    let turn = ok(caller.agents().wait_for_turn(WaitForTurnRequest { turn_id, timeout: None })).await.turn;
    assert_eq!(turn.unwrap().reply, "hello");

    // The host's own page token counts every workspace's processes.
    let second = start_process(&host, "own").await;
    let mut request = ListProcessesRequest { page_size: 1, ..Default::default() };
    for process_id in [first, second] {
        let page = ok(caller.processes().list_processes(request.clone())).await;
        assert_eq!(page.processes[0].process_id, process_id);
        assert!(page.next_page_token.parse::<u64>().is_err());
        request.page_token = page.next_page_token;
        ok(caller.processes().read_process_output(ReadProcessOutputRequest { process_id, offset: 0 })).await;
    }
    assert_eq!(request.page_token, "");

    host.dispose(&terminal_id).await;
    assert_eq!((workspaces(false).await.len(), workspaces(true).await.len()), (0, 1));
    ok(caller.agents().explain(ExplainRequest { terminal_id })).await;
}

#[tokio::test]
async fn a_watch_of_all_shows_one_workspace_and_its_cursors_count_nothing() {
    let host = start(Sandbox::new()).await;
    let parent_terminal_id = launch(&host.client, echo(OTHER)).await.terminal_id;
    let own = launch(&host.client, GetOrCreateRequest { parent_terminal_id, ..echo("own") }).await;
    let caller = host.caller("reader", "--scope read -w own").await;
    // Returns what comes before `synced`, and the cursor.
    let catch_up = async |cursor: &str| {
        let request = WatchAllWorkspacesRequest { cursor: cursor.into(), want_synced: true };
        let (mut stream, mut changes) = (ok(caller.agents().watch_all_workspaces(request)).await, Vec::new());
        loop {
            let message = within("a change", stream.message()).await.unwrap().unwrap();
            match message.change.unwrap() {
                Change::Synced(_) => return (changes, message.cursor),
                change => changes.push(change),
            }
        }
    };
    let (changes, cursor) = catch_up("").await;
    let [Change::Reset(_), Change::Snapshot(snapshot)] = &changes[..] else { panic!("{changes:?}") };
    let shown: Vec<_> = snapshot.bindings.iter().map(|it| (&*it.terminal_id, &*it.parent_terminal_id)).collect();
    assert_eq!(shown, [(&*own.terminal_id, "")]);
    // If it stayed the same, a change in it would tell that another workspace is busy.
    assert_ne!(catch_up(&cursor).await.1, cursor);

    host.client.ask(echo(OTHER), THEIR_WORDS).await.unwrap();
    host.dispose(&own.terminal_id).await;
    let (changes, later) = catch_up(&cursor).await;
    assert!(matches!(changes.last(), Some(Change::Removed(_))) && !format!("{changes:?}").contains(OTHER));
    assert!(!matches!(changes[0], Change::Reset(_)) && later.len() == cursor.len());
    assert!(matches!(catch_up("no cursor").await.0[..], [Change::Reset(_)]));
}

#[tokio::test]
async fn a_launch_stays_in_the_workspaces_folder_and_conversations() {
    let host = start(Sandbox::new()).await;
    let own = host.workspace();
    let caller = host.caller("bot", &format!("--scope prompt -w {own}")).await;
    host.write("work/inner/file", "");
    for cwd in ["/".into(), format!("{own}/../home"), format!("{own}2"), "inner".into()] {
        denied(caller.agents().get_or_create(GetOrCreateRequest { cwd, ..echo(&own) }).await);
    }
    let turn = caller.ask(GetOrCreateRequest { cwd: format!("{own}/inner"), ..echo(&own) }, "hi").await.unwrap();
    host.dispose(&turn.terminal_id).await;
    let resume = GetOrCreateRequest { resume_session_id: turn.agent_session_id.clone(), ..echo(&own) };
    assert_eq!(launch(&caller, resume).await.agent_session_id, turn.agent_session_id);
}
