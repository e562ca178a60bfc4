//! What is left after many terminals have come and gone.
#![cfg(target_os = "linux")]

use crate::support::*;

const ROUNDS: usize = 40;
const TERMINALS_PER_ROUND: usize = 50;

/// By the host and its keeper.
#[derive(Debug, PartialEq, Eq)]
struct Held {
    descriptors: usize,
    threads: usize,
    children: usize,
}

fn held(pids: &[i32]) -> Held {
    let count = |what| pids.iter().map(|pid| std::fs::read_dir(format!("/proc/{pid}/{what}")).unwrap().count()).sum();
    Held {
        descriptors: count("fd"),
        threads: count("task"),
        children: pids.iter().map(|pid| children_of(*pid).len()).sum(),
    }
}

/// Terminals end in turn by themselves, by DisposeTerminal and with their workspace.
async fn round(host: &Host, size: usize) {
    let creations = (0..size).map(|_| {
        let mut terminals = host.terminals();
        let request =
            CreateTerminalRequest { workspace_id: host.workspace(), command: "read line".into(), ..Default::default() };
        Pending::new(async move { terminals.create_terminal(request).await })
    });
    let mut disposals = Vec::new();
    for (index, creation) in creations.collect::<Vec<_>>().into_iter().enumerate() {
        let Terminal { terminal_id, pid, .. } = creation.outcome().await.unwrap().terminal.unwrap();
        assert!(host.report(ReportEventRequest { pid, ..host.event(&terminal_id, "Attached") }).await.applied);
        let mut terminals = host.terminals();
        match index % 10 {
            0 => host.type_in(&terminal_id, "\n").await,
            1 => disposals.push(Pending::new(async move {
                terminals.dispose_terminal(DisposeTerminalRequest { terminal_id }).await
            })),
            _ => {}
        }
    }
    let _watch = host.watch().await;
    ok(host.agents().close_workspace(CloseWorkspaceRequest { workspace_id: host.workspace() })).await;
    for disposal in disposals {
        disposal.outcome().await.unwrap();
    }
}

#[tokio::test]
async fn thousands_of_terminals_leave_no_descriptor_thread_zombie_or_map_entry() {
    let host = Host::start().await;
    round(&host, 1).await;
    let residents: Vec<i32> = host.processes().into_iter().map(|(pid, _)| pid).collect();
    assert_eq!(residents.len(), 2, "{:?}", host.processes());
    let before = held(&residents);
    for _ in 0..ROUNDS {
        round(&host, TERMINALS_PER_ROUND).await;
    }
    until("the map to be empty", async || host.counts().await == Counts::default()).await;
    assert_eq!(ok(host.agents().list_workspaces(ListWorkspacesRequest::default())).await.workspaces, []);
    // The runtime's spare threads end after a while without work.
    let is_back = |now: Held| {
        now.descriptors <= before.descriptors && now.threads <= before.threads && now.children <= before.children
    };
    assert!(block_until(PATIENCE, || is_back(held(&residents))), "{before:?} became {:?}", held(&residents));
}

#[tokio::test]
async fn an_idle_terminal_costs_no_thread() {
    let host = Host::start().await;
    round(&host, 1).await;
    let before = held(&[host.pid()]).threads;
    for _ in 0..30 {
        host.open_terminal("read line").await;
    }
    until("the spare threads to end", async || held(&[host.pid()]).threads <= before).await;
}
