//! Writes what the hosts show into the registry: that a released host is back, and which workspaces were begun without a
//! gateway. A gateway that cannot reach such a host later then knows to wait for it.

use std::collections::BTreeSet;

use agenthost_proto::v1::GetStatusRequest;
use tokio::time::timeout;

use crate::error::Result;
use crate::pool::Pool;
use crate::registry::Claim;

/// It never returns.
pub async fn keep_registry(pool: &Pool) {
    let mut changes = pool.changes.subscribe();
    loop {
        let (recorded, ended) = (record_workspaces(pool).await, end_releases(pool).await);
        if recorded.and(ended).is_ok() {
            changes.changed().await.ok();
        } else {
            timeout(pool.beat(), changes.changed()).await.ok();
        }
    }
}

/// With no etcd, the gateway's own knowledge of the hosts does this job.
async fn record_workspaces(pool: &Pool) -> Result<()> {
    if pool.registry.etcd.is_none() {
        return Ok(());
    }
    pool.registry.fault().map_or(Ok(()), Err)?;
    let mut due = Vec::new();
    {
        let (board, records) = (pool.board.lock(), pool.registry.records.lock());
        for workspace in board.workspaces() {
            let claim = records.claims.get(workspace);
            // A host that it was released from gets it back only through `end_releases`.
            let is_excused = |host: &String| claim.is_some_and(|claim| claim.excused.contains(host));
            if claim.is_none_or(|claim| claim.host.is_none())
                && let Some(binding) = board.in_workspace(workspace).find(|binding| !is_excused(&binding.host))
            {
                let host = Some(binding.host.clone());
                due.push((workspace.clone(), Claim { host, ..claim.cloned().unwrap_or_default() }));
            }
        }
    }
    for (workspace, claim) in due {
        pool.registry.swap(&workspace, claim, None).await?;
    }
    Ok(())
}

async fn end_releases(pool: &Pool) -> Result<()> {
    let hosts: BTreeSet<String> = {
        let records = pool.registry.records.lock();
        records.released.iter().chain(records.claims.values().flat_map(|claim| &claim.excused)).cloned().collect()
    };
    let mut outcome = Ok(());
    for member in hosts.iter().filter_map(|host| pool.member(host)) {
        let Ok(link) = member.link() else { continue };
        // It may be gone, and this gateway merely the last to notice.
        let answer = link.ask::<()>("/agenthost.v1.HostService/GetStatus", &GetStatusRequest {});
        match timeout(pool.beat(), answer).await {
            Ok(Ok(())) => end_release(pool, &member.name).await?,
            _ => outcome = Err(member.too_slow()),
        }
    }
    outcome
}

async fn end_release(pool: &Pool, host: &str) -> Result<()> {
    if pool.registry.is_released(host) {
        pool.registry.set_released(host, false).await?;
    }
    let is_excused = |(_, claim): &(&String, &Claim)| claim.excused.contains(host);
    let due = Vec::from_iter(
        pool.registry.records.lock().claims.iter().filter(is_excused).map(|(id, claim)| (id.clone(), claim.clone())),
    );
    for (workspace, mut claim) in due {
        claim.excused.remove(host);
        pool.registry.swap(&workspace, claim, None).await?;
    }
    Ok(())
}
