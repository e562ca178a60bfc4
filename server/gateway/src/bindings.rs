//! The calls that list and watch bindings.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use agenthost_proto::SYNCED_HEADER;
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::watch_all_workspaces_response::Change as AllChange;
use agenthost_proto::v1::watch_workspace_response::Change as OneChange;
use futures_util::{StreamExt, stream};
use prost::Message;
use tokio::sync::mpsc;
use tonic::metadata::MetadataValue;

use crate::board::{Change, Start};
use crate::call::{Call, gather};
use crate::error::{Result, invalid};
use crate::member::Link;
use crate::pool::Pool;
use crate::routes::Sign;
use crate::wire::Answer;

pub const HEARTBEAT: Duration = Duration::from_secs(15);
const MAX_WORKSPACE_BYTES: usize = 1024;

/// As a host checks it, for the calls that may reach none.
pub fn check_workspace(id: &str) -> Result<()> {
    match id.len() {
        0 => Err(invalid("`workspace_id` is required. Set it to a non-empty text.")),
        len if len > MAX_WORKSPACE_BYTES => {
            Err(invalid(format!("`workspace_id` is {len} bytes long. Use at most {MAX_WORKSPACE_BYTES}.")))
        }
        _ if id.contains('\0') => Err(invalid("`workspace_id` holds a NUL character. Remove it.")),
        _ => Ok(()),
    }
}

/// Waits until the board shows what a call has just done on a host. That call has succeeded whatever comes of this.
pub async fn catch_up(pool: &Pool, link: &Link) {
    let any = pb::ListByWorkspaceRequest { workspace_id: "-".into(), ..Default::default() };
    link.catch_up(any, pool.beat()).await.ok();
}

pub fn fits(wanted: &str, given: &str) -> bool {
    wanted.is_empty() || wanted == given
}

/// The list comes from the board, so that its cursor holds. The hosts are only asked how far the board must be.
pub async fn list(call: Call) -> Result<Answer> {
    let (request, pool) = (&call.request::<pb::ListByWorkspaceRequest>()?, call.pool());
    check_workspace(&request.workspace_id)?;
    let audience = pool.audience(&request.workspace_id)?;
    let asked = gather(&audience, |link| async move { link.catch_up(request.clone(), pool.beat()).await }).await?;
    // An empty list would be a guess where etcd names a host that this gateway has never seen.
    if let Some((_, status)) =
        asked.missing.iter().find(|(member, _)| audience.is_sure && member.state.lock().status.is_none())
    {
        return Err(status.clone());
    }
    let (bindings, cursor) = {
        let board = pool.board.lock();
        (board.list(&request.workspace_id), format!("{}{}", board.cursor_prefix(&request.workspace_id), board.revision))
    };
    let is_wanted = |it: &&Arc<pb::Binding>| {
        fits(&request.agent_id, &it.agent_id) && fits(&request.definition_id, &it.definition_id)
    };
    let bindings = bindings.iter().filter(is_wanted).map(|binding| pb::Binding::clone(binding)).collect();
    Ok(asked.reply(&pb::ListByWorkspaceResponse { bindings, cursor }))
}

/// An agent in reach comes before one that is not.
pub async fn find_active(call: Call) -> Result<Answer> {
    let (request, pool) = (call.request::<pb::FindActiveRequest>()?, call.pool());
    check_workspace(&request.workspace_id)?;
    let audience = pool.audience(&request.workspace_id)?;
    let mut asked = call.pass_to_all::<pb::FindActiveResponse>(&audience).await?;
    let mut found = Vec::new();
    for (link, answer) in &mut asked.answers {
        answer.binding.iter_mut().for_each(|binding| binding.sign(pool, &link.name));
        found.extend(answer.binding.take());
    }
    for (member, status) in &asked.missing {
        if found.is_empty() && audience.is_sure && member.state.lock().status.is_none() {
            return Err(status.clone());
        }
        let is_wanted = |it: &&Arc<pb::Binding>| {
            (&it.host, &it.agent_id) == (&member.name, &request.agent_id)
                && fits(&request.definition_id, &it.definition_id)
                && fits(&request.reuse_key, &it.reuse_key)
        };
        found.extend(
            pool.board.lock().in_workspace(&request.workspace_id).filter(is_wanted).map(|it| pb::Binding::clone(it)),
        );
    }
    let binding = found.into_iter().max_by_key(|it| (!it.unreachable, crate::lists::nanos(it.last_event_at)));
    Ok(asked.reply(&pb::FindActiveResponse { binding }))
}

pub async fn close_workspace(call: Call) -> Result<Answer> {
    let (workspace, pool) = (call.request::<pb::CloseWorkspaceRequest>()?.workspace_id, call.pool());
    check_workspace(&workspace)?;
    let closed = call.pass_to_all::<pb::CloseWorkspaceResponse>(&pool.audience(&workspace)?).await?;
    for (link, _) in closed.answers.iter().filter(|(_, answer)| answer.terminals_closed > 0) {
        catch_up(pool, link).await;
    }
    let closed = closed.whole(pool, &workspace)?;
    let terminals_closed = closed.answers.iter().map(|(_, answer)| answer.terminals_closed).sum();
    Ok(closed.reply(&pb::CloseWorkspaceResponse { terminals_closed }))
}

pub async fn watch_workspace(call: Call) -> Result<Answer> {
    let pb::WatchWorkspaceRequest { workspace_id, cursor, want_synced } = call.request()?;
    check_workspace(&workspace_id)?;
    Ok(watch(&call, workspace_id, &cursor, want_synced, |pb::WatchAllWorkspacesResponse { cursor, change }| {
        let change = change.and_then(|change| match change {
            AllChange::Snapshot(snapshot) => Some(OneChange::Snapshot(snapshot)),
            AllChange::Upserted(binding) => Some(OneChange::Upserted(binding)),
            AllChange::Removed(removed) => Some(OneChange::Removed(removed)),
            AllChange::Heartbeat(heartbeat) => Some(OneChange::Heartbeat(heartbeat)),
            AllChange::Synced(synced) => Some(OneChange::Synced(synced)),
            AllChange::Reset(_) => None,
        });
        pb::WatchWorkspaceResponse { cursor, change }
    }))
}

pub async fn watch_all(call: Call) -> Result<Answer> {
    let pb::WatchAllWorkspacesRequest { cursor, want_synced } = call.request()?;
    Ok(watch(&call, String::new(), &cursor, want_synced, |message| message))
}

fn watch<M: Message + 'static>(
    call: &Call,
    scope: String,
    cursor: &str,
    want_synced: bool,
    convert: fn(pb::WatchAllWorkspacesResponse) -> M,
) -> Answer {
    let watcher = Watcher::new(call.pool().clone(), scope, cursor, want_synced);
    let messages = stream::unfold(watcher, async |mut watcher| Some((watcher.next().await, watcher)));
    let mut answer = call.stream(messages.map(move |message| Ok(convert(message))));
    if want_synced {
        answer.metadata_mut().insert(SYNCED_HEADER, MetadataValue::from_static("follows"));
    }
    answer
}

/// What a watcher is yet to be sent. It holds the board's own bindings, so a watcher that does not read costs little.
enum Due {
    Reset,
    Snapshot(String, Vec<Arc<pb::Binding>>),
    Change(Change),
    Synced,
    Heartbeat,
}

struct Watcher {
    pool: Arc<Pool>,
    /// A workspace, or "" for all.
    scope: String,
    cursor_prefix: String,
    /// Each with its revision, which is `None` while the picture is incomplete.
    backlog: VecDeque<(Option<u64>, Due)>,
    changes: mpsc::Receiver<Change>,
}

impl Watcher {
    fn new(pool: Arc<Pool>, scope: String, cursor: &str, want_synced: bool) -> Self {
        let (cursor_prefix, revision, (start, changes)) = {
            let mut board = pool.board.lock();
            (board.cursor_prefix(&scope), Some(board.revision), board.subscribe(&scope, cursor))
        };
        let (is_reset, mut backlog) = (scope.is_empty() && matches!(start, Start::Snapshots(_)), VecDeque::new());
        backlog.extend(is_reset.then_some((None, Due::Reset)));
        match start {
            Start::Missed(missed) => backlog.extend(missed.into_iter().map(|it| (Some(it.revision), Due::Change(it)))),
            Start::Snapshots(all) => {
                backlog.extend(
                    all.into_iter().map(|(id, list)| (revision.filter(|_| !is_reset), Due::Snapshot(id, list))),
                );
            }
        }
        backlog.extend((is_reset || want_synced).then_some((revision, Due::Synced)));
        Self { pool, scope, cursor_prefix, backlog, changes }
    }

    async fn next(&mut self) -> pb::WatchAllWorkspacesResponse {
        let (revision, due) = loop {
            if let Some(next) = self.backlog.pop_front() {
                break next;
            }
            match tokio::time::timeout(HEARTBEAT, self.changes.recv()).await {
                Ok(Some(change)) => break (Some(change.revision), Due::Change(change)),
                // It fell too far behind.
                Ok(None) => *self = Self::new(self.pool.clone(), self.scope.clone(), "", false),
                Err(_) => {
                    let board = self.pool.board.lock();
                    if self.changes.is_empty() && !self.changes.is_closed() {
                        break (Some(board.revision), Due::Heartbeat);
                    }
                }
            }
        };
        let change = match due {
            Due::Reset => AllChange::Reset(pb::Reset {}),
            Due::Synced => AllChange::Synced(pb::Synced {}),
            Due::Heartbeat => AllChange::Heartbeat(pb::Heartbeat {}),
            Due::Snapshot(workspace_id, list) => AllChange::Snapshot(pb::Snapshot {
                workspace_id,
                bindings: list.into_iter().map(Arc::unwrap_or_clone).collect(),
            }),
            Due::Change(Change { binding, removed: None, .. }) => AllChange::Upserted(Arc::unwrap_or_clone(binding)),
            Due::Change(Change { binding, removed: Some(reason), .. }) => {
                AllChange::Removed(pb::Removed { binding: Some(Arc::unwrap_or_clone(binding)), reason })
            }
        };
        let cursor = revision.map(|revision| format!("{}{revision}", self.cursor_prefix)).unwrap_or_default();
        pb::WatchAllWorkspacesResponse { cursor, change: Some(change) }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.changes.close();
        self.pool.board.lock().unsubscribe(&self.scope);
    }
}
