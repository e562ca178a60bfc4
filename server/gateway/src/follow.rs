//! Stays in touch with one host: keeps its bindings on the board, and notices when it is slow or out of reach.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agenthost_client::{Client, SshError, StatusExt};
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::watch_all_workspaces_response::Change;
use agenthost_sys::slow;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tonic::{Code, Status};

use crate::member::{Link, Member};
use crate::pool::Pool;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Each attempt is a login, and a server may ban whoever fails too many.
const LONGEST_SSH_PAUSE: Duration = Duration::from_secs(15);
/// A login, and the start of a host on the far side.
const SSH_PATIENCE: Duration = Duration::from_secs(60);

/// Why a host is out of reach.
struct Fault(String);

impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        Self(match status.code() {
            Code::Unauthenticated => "it refuses the gateway's token. Check `token_file`".into(),
            Code::Unimplemented => "what answers there is no agenthost that this gateway can use. Check `url`".into(),
            _ => SshError::of(&status).map_or_else(|| status.root_cause(), ToString::to_string),
        })
    }
}

/// Runs until the host leaves the pool.
pub async fn follow(pool: Arc<Pool>, member: Arc<Member>) {
    let (mut pause, mut ssh) = (Duration::ZERO, None);
    loop {
        let began = Instant::now();
        let Some(Err(Fault(fault))) = member.gone.run_until_cancelled(stay_linked(&pool, &member, &mut ssh)).await
        else {
            break;
        };
        if member.gone.is_cancelled() {
            break;
        }
        let (was_linked, is_ssh) = lose(&pool, &member, fault);
        if was_linked && began.elapsed() > LONGEST_PAUSE {
            pause = Duration::ZERO;
        }
        pause = (pause * 2).clamp(FIRST_PAUSE, if is_ssh { LONGEST_SSH_PAUSE } else { LONGEST_PAUSE });
        member.gone.run_until_cancelled(sleep(pause)).await;
    }
}

/// Returns whether the host was in reach, and whether it is reached by SSH.
fn lose(pool: &Arc<Pool>, member: &Member, fault: String) -> (bool, bool) {
    let (link, is_ssh, is_news) = {
        let mut state = member.state.lock();
        if state.link.is_some() {
            state.unreachable_since = SystemTime::now();
        }
        (state.link.take(), state.address.is_ssh(), state.fault.replace(fault.clone()).as_ref() != Some(&fault))
    };
    if let Some(link) = &link {
        link.lost.cancel();
        pool.board.lock().mark_unreachable(&member.name);
    }
    if is_news {
        tracing::warn!(host = member.name, cause = fault, "out of reach");
    }
    member.is_slow.send_replace(false);
    // Another gateway may have noticed first, and have been told to release it.
    pool.take_members();
    (link.is_some(), is_ssh)
}

/// Each attempt gets a new client, but for SSH. There `ssh` keeps the client and its URL, since a new client would
/// start a host that was stopped on purpose.
async fn stay_linked(
    pool: &Arc<Pool>,
    member: &Member,
    ssh: &mut Option<(String, Client)>,
) -> Result<Infallible, Fault> {
    let address = member.state.lock().address.clone();
    let patience = if address.is_ssh() { pool.patience.max(SSH_PATIENCE) } else { pool.patience };
    let (url, is_ssh) = (address.url.clone(), address.is_ssh());
    let client = match ssh.take().filter(|(known, _)| *known == url) {
        Some((_, client)) => client,
        None => slow::blocking(move || address.client()).await.map_err(Fault)?,
    };
    *ssh = is_ssh.then(|| (url, client.clone()));
    let status = status_within(&client, patience).await?;
    if status.gateway {
        return Err(Fault("it is a gateway. Name the hosts behind it".into()));
    }
    let link = Arc::new(Link {
        name: member.name.clone(),
        client,
        version: status.version.clone(),
        is_old: status.host_id.is_empty(),
        lost: member.gone.child_token(),
        cursor: watch::Sender::default(),
    });
    tokio::select! {
        fault = mirror(pool, member, &link, status.clone()) => fault,
        fault = probe(pool, member, &link.client, status) => fault,
        () = link.lost.cancelled() => Err(Fault("its address has changed".into())),
    }
}

async fn status_within(client: &Client, patience: Duration) -> Result<pb::GetStatusResponse, Fault> {
    let answer = timeout(patience, client.host().get_status(pb::GetStatusRequest {})).await;
    Ok(answer.map_err(|_| Fault(format!("it has not answered for {patience:?}")))??.into_inner())
}

/// A connection to a frozen or cut-off host stays open, so only a call tells.
async fn probe(
    pool: &Pool,
    member: &Member,
    client: &Client,
    mut last: pb::GetStatusResponse,
) -> Result<Infallible, Fault> {
    let silence = || Fault(format!("it has not answered for {:?}", pool.patience));
    loop {
        sleep(pool.beat()).await;
        let round = async {
            let status = status_within(client, pool.patience).await?;
            // The watch does not tell of a workspace that has no agent.
            let sizes = |status: &pb::GetStatusResponse| {
                status.counts.map(|it| (it.workspaces, it.terminals.wrapping_sub(it.bindings)))
            };
            if sizes(&status) != sizes(&last) {
                let open = timeout(pool.patience, workspaces(client, false)).await.map_err(|_| silence())??;
                member.state.lock().workspaces.extend(open);
            }
            Ok::<_, Fault>(status)
        };
        let turns_slow = async {
            sleep(pool.beat()).await;
            member.is_slow.send_replace(true);
            std::future::pending().await
        };
        last = tokio::select! {
            biased;
            status = round => status?,
            never = turns_slow => never,
        };
        member.is_slow.send_if_modified(std::mem::take);
        if let Some(status) = &mut member.state.lock().status {
            status.clone_from(&last);
        }
    }
}

async fn workspaces(client: &Client, include_ended: bool) -> Result<HashSet<String>, Status> {
    let mut request = pb::ListWorkspacesRequest { page_size: 1000, include_ended, page_token: String::new() };
    let mut all = HashSet::new();
    loop {
        let page = client.agents().list_workspaces(request.clone()).await?.into_inner();
        all.extend(page.workspaces.into_iter().map(|workspace| workspace.workspace_id));
        if page.next_page_token.is_empty() {
            return Ok(all);
        }
        request.page_token = page.next_page_token;
    }
}

/// It starts from a snapshot, never from a cursor, so that what the host has now replaces whatever it had.
async fn mirror(
    pool: &Arc<Pool>,
    member: &Member,
    link: &Arc<Link>,
    status: pb::GetStatusResponse,
) -> Result<Infallible, Fault> {
    let watch = link.client.agents().watch_all_workspaces(pb::WatchAllWorkspacesRequest::default()).await;
    let mut watch = watch?.into_inner();
    let known = match workspaces(&link.client, true).await {
        Err(status) if status.has_reason("HISTORY_UNAVAILABLE") => workspaces(&link.client, false).await?,
        known => known?,
    };
    let (mut first, mut incoming) = (Some((status, known)), Vec::new());
    let own = |binding: pb::Binding| pb::Binding { host: member.name.clone(), ..binding };
    loop {
        let message = watch.message().await?.ok_or_else(|| Fault("it ended the watch".into()))?;
        match message.change {
            Some(Change::Reset(_)) => incoming.clear(),
            Some(Change::Snapshot(snapshot)) => incoming.extend(snapshot.bindings.into_iter().map(own)),
            Some(Change::Synced(_)) => {
                let bindings = std::mem::take(&mut incoming);
                bindings.iter().for_each(|binding| member.note_workspace(&binding.workspace_id));
                match first.take() {
                    Some((status, known)) => pool.admit(member, link, status, known, bindings).map_err(Fault)?,
                    None => pool.board.lock().replace(&member.name, bindings),
                }
                pool.note_change();
            }
            Some(Change::Upserted(binding)) => {
                member.note_workspace(&binding.workspace_id);
                let mut board = pool.board.lock();
                let is_first = board.in_workspace(&binding.workspace_id).next().is_none();
                board.upsert(own(binding));
                drop(board);
                if is_first {
                    pool.note_change();
                }
            }
            Some(Change::Removed(pb::Removed { binding: Some(binding), reason })) => {
                let terminal = binding.terminal_id.clone();
                pool.board.lock().remove(&member.name, &terminal, Some(own(binding)), reason);
            }
            _ => {}
        }
        link.cursor.send_replace(message.cursor);
    }
}
