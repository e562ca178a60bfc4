//! What a gateway adds to a call, and whether a change takes longer to arrive as hosts are added.

use std::time::{Duration, Instant};

use agenthost_client::v1::*;
use anyhow::{Context, Result, ensure};
use tonic::Streaming;

use crate::{
    measure::{self, median, until_quiet},
    rig::{Host, turn_event},
    table::{FLAT, Target, row},
};

const HOSTS: usize = 50;
/// Of `WORKSPACE_SIZE` bindings each, on every host.
const WORKSPACES: usize = 20;
const WORKSPACE_SIZE: usize = 10;
const ROUNDS: usize = 2000;
const CALLS: [&str; 4] = ["FindActive", "ListByWorkspace of 10", "A reusing GetOrCreate", "ReadScreen"];

fn workspace(host: usize, number: usize) -> String {
    format!("host-{host}-workspace-{number}")
}

pub async fn gateway() -> Result<()> {
    let mut hosts = Vec::new();
    for index in 0..HOSTS {
        let host = Host::start().await?;
        for number in 0..WORKSPACES {
            host.fill(&workspace(index, number), WORKSPACE_SIZE).await?;
        }
        hosts.push(host);
    }
    let (large, small) = (over(&hosts).await?, over(&hosts[..2]).await?);
    until_quiet(&hosts.iter().map(Host::pid).take(2).collect::<Vec<_>>(), Duration::from_secs(1)).await?;
    time_changes(&hosts[0], [&small, &large]).await?;
    time_calls(&hosts[1], &large).await
}

async fn over(hosts: &[Host]) -> Result<Host> {
    let table =
        |(index, host): (usize, &Host)| format!("[hosts.host-{index}]\nurl = 'unix://{}'\n", host.socket().display());
    let gateway = Host::run("gateway", &hosts.iter().enumerate().map(table).collect::<String>()).await?;
    measure::until("the gateway to have every binding", async || {
        let counts = gateway.client.host().get_status(GetStatusRequest {}).await?.into_inner().counts;
        Ok(counts.unwrap_or_default().bindings as usize == hosts.len() * WORKSPACES * WORKSPACE_SIZE)
    })
    .await?;
    Ok(gateway)
}

async fn time_calls(host: &Host, gateway: &Host) -> Result<()> {
    let (listed, agent_id) = (workspace(1, 0), String::from("echo"));
    let launch = GetOrCreateRequest { workspace_id: workspace(1, 1), agent_id: agent_id.clone(), ..Default::default() };
    let launched = gateway.client.agents().get_or_create(launch.clone()).await?.into_inner();
    let screen =
        ReadScreenRequest { terminal_id: launched.binding.context("no binding")?.terminal_id, scrollback_lines: 0 };
    let find = FindActiveRequest { workspace_id: listed.clone(), agent_id, ..Default::default() };
    let list = ListByWorkspaceRequest { workspace_id: listed, ..Default::default() };
    for (kind, name) in CALLS.into_iter().enumerate() {
        let mut samples = [Vec::new(), Vec::new()];
        for round in 0..2 * ROUNDS {
            let client = [&host.client, &gateway.client][round % 2];
            let (mut agents, started) = (client.agents(), Instant::now());
            match kind {
                0 => ensure!(agents.find_active(find.clone()).await?.get_ref().binding.is_some()),
                1 => ensure!(agents.list_by_workspace(list.clone()).await?.get_ref().bindings.len() == WORKSPACE_SIZE),
                2 => ensure!(!agents.get_or_create(launch.clone()).await?.get_ref().created),
                _ => ensure!(!client.terminals().read_screen(screen.clone()).await?.get_ref().text.is_empty()),
            }
            samples[round % 2].push(started.elapsed());
        }
        let [direct, through] = samples.map(median);
        row(
            &format!("{name}, through a gateway of {HOSTS} hosts"),
            through,
            Some(("direct", direct.into())),
            Target::Ratio(2.5),
        );
    }
    Ok(())
}

/// Both gateways follow the host all along, so each change costs the machine the same whichever is timed.
async fn time_changes(host: &Host, gateways: [&Host; 2]) -> Result<()> {
    let (workspace, mut watches, mut samples) = (workspace(0, 0), Vec::new(), [Vec::new(), Vec::new()]);
    for gateway in gateways {
        let mut watch =
            gateway.client.agents().watch_all_workspaces(WatchAllWorkspacesRequest::default()).await?.into_inner();
        until(&mut watch, |change| matches!(change, watch_all_workspaces_response::Change::Synced(_))).await?;
        watches.push(watch);
    }
    let is_change = |change: &_| matches!(change, watch_all_workspaces_response::Change::Upserted(_));
    let terminal = format!("{workspace}-0");
    for round in 0..ROUNDS {
        let started = Instant::now();
        let [one, other] = &mut watches[..] else { unreachable!() };
        let arrival = async |watch| until(watch, is_change).await.map(|()| started.elapsed());
        let report = host.report(&workspace, &terminal, turn_event(round), 0);
        let ((), one, other) = tokio::try_join!(report, arrival(one), arrival(other))?;
        samples[0].push(one);
        samples[1].push(other);
    }
    let [small, large] = samples.map(median);
    row(
        &format!("One change to a watcher of all, through a gateway of {HOSTS} hosts"),
        large,
        Some(("of 2 hosts", small.into())),
        FLAT,
    );
    Ok(())
}

async fn until(
    watch: &mut Streaming<WatchAllWorkspacesResponse>,
    is_it: fn(&watch_all_workspaces_response::Change) -> bool,
) -> Result<()> {
    while !watch.message().await?.context("the watch ended")?.change.as_ref().is_some_and(is_it) {}
    Ok(())
}
