//! Whether calls and changes cost the same however much the host holds.

use std::time::{Duration, Instant};

use agenthost_client::v1::*;
use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use prost::Message;

use crate::{
    measure::{cpu, median, until_quiet},
    rig::{Host, WORKSPACE, next_change, turn_event},
    table::{FLAT, Figure, Target, row},
};

const ROUNDS: usize = 3000;
const CHECKPOINT_LULL: Duration = Duration::from_secs(1);

pub async fn lookups() -> Result<()> {
    let host = Host::start().await?;
    host.fill(WORKSPACE, 9).await?;
    let launch = GetOrCreateRequest { workspace_id: WORKSPACE.into(), agent_id: "echo".into(), ..Default::default() };
    host.client.agents().get_or_create(launch.clone()).await?;
    time_lookups(&host, &launch, "10").await?;
    for workspace in 0..100 {
        host.fill(&format!("other-{workspace}"), if workspace == 0 { 990 } else { 1000 }).await?;
    }
    time_lookups(&host, &launch, "100,000").await
}

async fn time_lookups(host: &Host, launch: &GetOrCreateRequest, size: &str) -> Result<()> {
    until_quiet(&[host.pid()], CHECKPOINT_LULL).await?;
    let find = FindActiveRequest { workspace_id: WORKSPACE.into(), agent_id: "echo".into(), ..Default::default() };
    let list = ListByWorkspaceRequest { workspace_id: WORKSPACE.into(), ..Default::default() };
    let mut samples = [const { Vec::new() }; 4];
    for round in 0..ROUNDS * samples.len() {
        let (kind, mut agents, started) = (round % samples.len(), host.client.agents(), Instant::now());
        match kind {
            0 => host.empty_call().await?,
            1 => ensure!(agents.find_active(find.clone()).await?.get_ref().binding.is_some()),
            2 => ensure!(agents.list_by_workspace(list.clone()).await?.get_ref().bindings.len() == 10),
            _ => ensure!(!agents.get_or_create(launch.clone()).await?.get_ref().created),
        }
        samples[kind].push(started.elapsed());
    }
    let [empty, calls @ ..] = samples.map(median);
    for (name, time) in ["FindActive", "ListByWorkspace of 10", "A reusing GetOrCreate"].iter().zip(calls) {
        row(&format!("{name}, at {size} bindings"), time, Some(("an empty call", empty.into())), Target::Ratio(1.3));
    }
    Ok(())
}

pub async fn changes() -> Result<()> {
    let host = Host::start().await?;
    let mut costs = Vec::new();
    for (workspace, size) in [("small", 10), ("large", 1000)] {
        host.fill(workspace, size).await?;
        costs.push((format!("{workspace}-0"), workspace, host.watch(workspace).await?, 0, Vec::new()));
    }
    until_quiet(&[host.pid()], CHECKPOINT_LULL).await?;
    const BURST: usize = 100;
    for _ in 0..ROUNDS / BURST {
        for (terminal, workspace, watch, bytes, cpu_times) in &mut costs {
            let before = cpu(&[host.pid()]);
            for round in 0..BURST {
                host.report(workspace, terminal, turn_event(round), 0).await?;
                *bytes += next_change(watch).await?.encoded_len();
            }
            cpu_times.push((cpu(&[host.pid()]) - before) / BURST as u32);
        }
    }
    let figures: Vec<_> =
        costs.into_iter().map(|(.., bytes, cpu)| (Figure::Bytes((bytes / ROUNDS) as u64), median(cpu))).collect();
    row("Bytes per change, at 1,000 bindings in the workspace", figures[1].0, Some(("at 10", figures[0].0)), FLAT);
    row(
        "Host CPU per change, at 1,000 bindings in the workspace",
        figures[1].1,
        Some(("at 10", figures[0].1.into())),
        FLAT,
    );
    Ok(())
}

pub async fn watchers() -> Result<()> {
    let host = Host::start().await?;
    let time_to = async |workspace: &str, count: usize, rounds: usize| -> Result<Duration> {
        let mut watches = Vec::new();
        for _ in 0..count {
            watches.push(host.watch(workspace).await?);
        }
        let mut samples = Vec::new();
        for round in 0..rounds {
            let started = Instant::now();
            host.report(workspace, workspace, turn_event(round), 0).await?;
            try_join_all(watches.iter_mut().map(next_change)).await?;
            samples.push(started.elapsed());
        }
        Ok(median(samples))
    };
    let one = Some(("1 watcher", time_to("one", 1, ROUNDS).await?.into()));
    // Enough changes to fill every buffer between the host and the watcher that does not read.
    let _stalled = host.watch("stalled").await?;
    time_to("stalled", 0, 30_000).await?;
    row("One change to 1 watcher, beside a stalled one", time_to("stalled", 1, ROUNDS).await?, one, FLAT);
    row("One change to 1,000 watchers", time_to("many", 1000, 50).await?, one, Target::Ratio(1000.0));
    Ok(())
}
