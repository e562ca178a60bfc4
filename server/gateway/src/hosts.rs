//! HostService: the gateway itself, its hosts, and an operator's release.

use std::collections::BTreeSet;

use agenthost_proto::RELAY_HEADER;
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::release_request::What;
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

use crate::Gauge;
use crate::bindings::check_workspace;
use crate::call::{Call, gather, reply};
use crate::error::{Result, invalid, refusal};
use crate::member::Member;
use crate::pool::Pool;
use crate::registry::Claim;
use crate::wire::Answer;

/// It asks no host, since commands call it to see whether anything answers.
pub async fn status(call: Call) -> Result<Answer> {
    let (counts, degraded) = (Some(counts(call.pool())), call.gateway.degraded());
    let mut answer = reply(&pb::GetStatusResponse { counts, degraded, gateway: true, ..call.gateway.program.status() });
    // It passes no pid on, so `ssh://` may lead to a gateway too.
    answer.metadata_mut().insert(RELAY_HEADER, MetadataValue::from_static("known"));
    Ok(answer)
}

fn counts(pool: &Pool) -> pb::Counts {
    let mut sum = pb::Counts::default();
    for member in pool.everyone().members {
        let counts = member.state.lock().status.as_ref().and_then(|status| status.counts).unwrap_or_default();
        sum.workspaces += counts.workspaces;
        sum.terminals += counts.terminals;
        sum.launches += counts.launches;
        sum.processes += counts.processes;
        sum.unrouted_events += counts.unrouted_events;
        // Each is open on every host.
        sum.ui_sessions = sum.ui_sessions.max(counts.ui_sessions);
    }
    // The board is fresher than the hosts' last answers.
    let board = pool.board.lock();
    let (bindings, watchers) = (board.bindings() as u32, board.watchers() as u32);
    let (workspaces, terminals) = (sum.workspaces.max(board.workspaces().len() as u32), sum.terminals.max(bindings));
    pb::Counts { workspaces, terminals, bindings, watchers, ..sum }
}

pub fn gauges(pool: &Pool) -> Vec<Gauge> {
    let (members, counts) = (pool.members(), counts(pool));
    let unreachable = members.iter().filter(|member| !member.is_in_reach()).count();
    vec![
        ("hosts", "Hosts behind the gateway", members.len()),
        ("unreachable_hosts", "Those that are out of reach", unreachable),
        ("etcd_unreachable", "1 while the pool's etcd does not answer", pool.registry.fault().is_some().into()),
        ("bindings", "Live agents, with those of hosts that are out of reach", counts.bindings as usize),
        ("watchers", "Open watches of bindings", counts.watchers as usize),
    ]
}

pub async fn metrics(call: Call) -> Result<Answer> {
    Ok(reply(&pb::GetMetricsResponse { text: call.gateway.metrics() }))
}

pub async fn open_dashboard(call: Call) -> Result<Answer> {
    Ok(reply(&call.gateway.program.open_dashboard(call.request()?).await?))
}

pub async fn close_dashboard(call: Call) -> Result<Answer> {
    call.gateway.program.close_dashboard().await?;
    Ok(reply(&pb::CloseDashboardResponse {}))
}

pub async fn restart(call: Call) -> Result<Answer> {
    call.gateway.program.restart(call.request()?).await?;
    Ok(reply(&pb::RestartResponse {}))
}

/// It ends the gateway, and nothing on any host.
pub async fn stop(call: Call) -> Result<Answer> {
    call.gateway.program.stop();
    Ok(reply(&pb::StopResponse {}))
}

pub async fn list(call: Call) -> Result<Answer> {
    let pool = call.pool();
    let ask = |link: std::sync::Arc<crate::member::Link>| async move {
        let status = link.ask::<pb::GetStatusResponse>("/agenthost.v1.HostService/GetStatus", &pb::GetStatusRequest {});
        // An operator calls this when a host hangs, so its last answer must do.
        Ok(tokio::time::timeout(pool.beat(), status).await.ok().and_then(Result::ok))
    };
    let fresh = gather(&pool.everyone(), ask).await?.answers;
    let fresh = |name: &str| fresh.iter().find(|(link, _)| link.name == name).and_then(|(_, status)| status.clone());
    let hosts = pool.members().iter().map(|member| describe(pool, member, fresh(&member.name))).collect();
    Ok(reply(&pb::ListHostsResponse { hosts }))
}

fn describe(pool: &Pool, member: &Member, fresh: Option<pb::GetStatusResponse>) -> pb::HostInfo {
    let (is_released, takes_work) = (pool.registry.is_released(&member.name), pool.registry.takes_work(&member.name));
    let (state, is_slow) = (member.state.lock(), fresh.is_none());
    let (status, unreachable) = (fresh.or_else(|| state.status.clone()).unwrap_or_default(), state.link.is_none());
    let detail = if unreachable {
        state.fault.as_deref().unwrap_or("it has not answered yet")
    } else if is_slow {
        "it is slow to answer"
    } else if !takes_work {
        "it has no lease, so it takes no new workspace"
    } else {
        &status.degraded
    };
    pb::HostInfo {
        name: member.name.clone(),
        address: state.address.url.clone(),
        unreachable,
        slow: is_slow && !unreachable,
        detail: detail.to_owned(),
        unreachable_since: unreachable.then(|| state.unreachable_since.into()),
        released: unreachable && is_released,
        room: member.room(&status).try_into().unwrap_or(u32::MAX),
        counts: status.counts,
        host_id: status.host_id,
        version: status.version,
    }
}

pub async fn release(call: Call) -> Result<Answer> {
    let pool = call.pool();
    let workspace_ids = match call.request::<pb::ReleaseRequest>()?.what {
        Some(What::Host(host)) => release_host(pool, &host).await?,
        Some(What::WorkspaceId(workspace)) => release_workspace(pool, workspace).await?,
        None => return Err(invalid("`host` or `workspace_id` is required. Set one.")),
    };
    Ok(reply(&pb::ReleaseResponse { workspace_ids }))
}

fn in_reach(message: String) -> Status {
    refusal(Code::FailedPrecondition, "HOST_IN_REACH", message)
}

async fn release_host(pool: &std::sync::Arc<Pool>, host: &str) -> Result<Vec<String>> {
    let mut waiting: BTreeSet<_> = pool.board.lock().of_host(host).iter().map(|it| it.workspace_id.clone()).collect();
    let is_its = |(_, claim): &(&String, &Claim)| claim.host.as_deref() == Some(host);
    waiting.extend(pool.registry.records.lock().claims.iter().filter(is_its).map(|(workspace, _)| workspace.clone()));
    // A claim can name a host that was taken out of the config file.
    if (waiting.is_empty() || pool.member(host).is_some()) && pool.named(host)?.is_in_reach() {
        return Err(in_reach(format!(
            "The host {host} is in reach, so nothing waits for it. Close its workspaces, or stop it."
        )));
    }
    pool.registry.set_released(host, true).await?;
    pool.take_members();
    tracing::warn!(host, workspaces = waiting.len(), "released a host");
    Ok(waiting.into_iter().collect())
}

async fn release_workspace(pool: &Pool, workspace: String) -> Result<Vec<String>> {
    check_workspace(&workspace)?;
    loop {
        let (claim, mut members) = (pool.registry.claim(&workspace), pool.members());
        members.retain(|member| !member.is_in_reach() && pool.may_have(member, &workspace));
        let mut excused: BTreeSet<_> = members.iter().map(|member| member.name.clone()).collect();
        excused.extend(claim.host.clone().filter(|host| pool.member(host).is_none()));
        if excused.is_empty() {
            return Err(in_reach(
                "The workspace waits for no host that is out of reach. Check its id with `agenthost workspaces`."
                    .into(),
            ));
        }
        let host = claim.host.filter(|host| !excused.contains(host));
        excused.extend(claim.excused);
        if pool.registry.swap(&workspace, Claim { host, excused, revision: claim.revision }, None).await? {
            tracing::warn!("released a workspace");
            return Ok(vec![workspace]);
        }
    }
}
