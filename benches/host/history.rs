//! What the history costs a hook, and that its size costs a list and a start nothing.

use std::time::{Duration, Instant};

use agenthost_client::v1::{ListTurnsRequest, SumUsageRequest, Turn};
use anyhow::{Result, ensure};
use prost::Message;

use crate::{
    hooks::start_hook,
    measure::{median, until},
    rig::{Host, WORKSPACE, turn_event},
    table::{FLAT, Target, row},
};

const ROUNDS: usize = 300;
const STARTS: usize = 15;
const SIZES: [i64; 2] = [1000, 1_000_000];
const PAGE: usize = 100;

pub async fn history() -> Result<()> {
    hook().await?;
    let mut hosts = [with_turns(SIZES[0]).await?, with_turns(SIZES[1]).await?];
    let mut starts = [Vec::new(), Vec::new()];
    for _ in 0..STARTS {
        for (host, samples) in hosts.iter_mut().zip(&mut starts) {
            let serving = host.crash_and_start().await?;
            samples.push(serving + page(host, ListTurnsRequest::default()).await?);
        }
    }
    let [few, many] = starts.map(median);
    row("Start to a first page of turns, at 1,000,000 turns", many, Some(("at 1,000", few.into())), FLAT);

    let of_workspace = ListTurnsRequest { workspace_id: "workspace-3".into(), ..Default::default() };
    for (what, request) in
        [("ListTurns of 100", ListTurnsRequest::default()), ("The same of one workspace", of_workspace)]
    {
        let mut pages = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (host, samples) in hosts.iter().zip(&mut pages) {
                samples.push(page(host, request.clone()).await?);
            }
        }
        let [few, many] = pages.map(median);
        row(&format!("{what}, at 1,000,000 turns"), many, Some(("at 1,000", few.into())), FLAT);
    }
    Ok(())
}

async fn page(host: &Host, request: ListTurnsRequest) -> Result<Duration> {
    let started = Instant::now();
    let count = host.client.agents().list_turns(request).await?.into_inner().turns.len();
    ensure!(count == PAGE, "A page had {count} turns.");
    Ok(started.elapsed())
}

async fn hook() -> Result<()> {
    let hosts = [Host::start().await?, Host::with_config("[history]\nenabled = false").await?];
    let mut samples = [Vec::new(), Vec::new()];
    for round in 0..2 * ROUNDS {
        for (host, samples) in hosts.iter().zip(&mut samples) {
            let (_, started, mut hook) = start_hook(host, turn_event(round), round / 2)?;
            hook.wait()?;
            samples.push(started.elapsed());
        }
    }
    let [on, off] = samples.map(median);
    row("A hook that begins or ends a turn, with the history on", on, Some(("off", off.into())), Target::Ratio(1.1));
    Ok(())
}

/// The host records one turn, and the others are copies of its row: a second apart, in 5 workspaces, 10 to a session.
async fn with_turns(count: i64) -> Result<Host> {
    let mut host = Host::start().await?;
    for event in [turn_event(0), turn_event(1)] {
        host.report(WORKSPACE, "t", event, 0).await?;
    }
    let is_stored =
        async || Ok(!host.client.agents().sum_usage(SumUsageRequest::default()).await?.into_inner().sums.is_empty());
    until("the turn to be stored", is_stored).await?;
    let first = host.client.agents().list_turns(ListTurnsRequest::default()).await?.into_inner().turns.remove(0);
    host.crash()?;

    let mut database = rusqlite::Connection::open(host.folder.path().join("state/history.db"))?;
    database.execute_batch("PRAGMA cache_size = -1000000; PRAGMA synchronous = OFF")?;
    let transaction = database.transaction()?;
    let mut copy = transaction.prepare(
        "INSERT INTO turns SELECT NULL, ?1, created - ?2 * 1000000000, is_open, ?3, ?4, ?4, agent, has_run, usage, title,
         gist, transcript, ?5 FROM turns WHERE row = 1",
    )?;
    for age in (1..count).rev() {
        let turn = Turn {
            turn_id: format!("turn-{:016x}", age.wrapping_mul(0x1e37_79b9_7f4a_7c15)),
            workspace_id: format!("workspace-{}", age / 10 % 5),
            agent_session_id: format!("session-{}", age / 10),
            created_at: first.created_at.map(|at| prost_types::Timestamp { seconds: at.seconds - age, ..at }),
            prompt: "Fix the failing test".into(),
            reply: "The test passes now. ".repeat(5),
            ..first.clone()
        };
        copy.execute((&turn.turn_id, age, &turn.workspace_id, &turn.agent_session_id, turn.encode_to_vec()))?;
    }
    drop(copy);
    transaction.commit()?;
    drop(database);
    host.crash_and_start().await?;
    Ok(host)
}
