//! Starting, reading, listing and ending background processes.

use super::*;

/// The numbers on the process's first line.
async fn printed_pids(host: &Host, process: &str) -> Vec<i32> {
    let line = async || Some(read(host, process, 0).await.data).filter(|data| data.ends_with(b"\n"));
    let line = String::from_utf8(eventually("a line of output", line).await).unwrap();
    line.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

#[tokio::test]
async fn a_completion_tells_an_exit_from_a_signal_and_from_a_kill() {
    let host = Host::start().await;
    let mut tab = Tab::open(&host, "").await;
    let polite = format!("trap 'exit 0' TERM; echo $$; {GATE}");
    for (command, exit_code, signal, killed) in [
        ("exit 143", 143, 0, false),
        ("no-such-program", 127, 0, false),
        ("kill $$", 0, 15, false),
        ("echo $$; exec sleep 600", 0, 15, true),
        (&polite, 0, 0, true),
    ] {
        let id = start(&host, job(command, &tab.id)).await;
        if killed {
            printed_pids(&host, &id).await;
            assert!(!kill(&host, &id).await.running);
        }
        assert_eq!(
            tab.until_completed(&id).await.completed,
            ProcessCompleted { exit_code, signal, killed },
            "{command}"
        );
        let process = kill(&host, &id).await;
        assert_eq!((process.exit_code, process.signal, process.killed), (exit_code, signal, killed), "{command}");
    }
    tab.assert_heard_nothing_more(&host).await;
}

#[tokio::test]
async fn a_kill_ends_the_whole_tree_even_what_detached_and_ignores_signals() {
    let host = Host::start().await;
    let process = start(&host, job("fake", "")).await;
    let mut fake = host.next_fake().await;
    fake.ignore_signals(&["SIGHUP", "SIGTERM"]).await;
    let sleep = ["sleep", "600"];
    let pids =
        [fake.pid, fake.spawn(&sleep, false).await, fake.spawn(&sleep, true).await, fake.daemonize(&sleep).await];
    assert!(kill(&host, &process).await.killed);
    assert_eq!(pids.map(is_alive), [false; 4]);
}

#[tokio::test]
async fn a_process_that_exits_takes_along_a_child_that_holds_its_output_open() {
    let host = Host::start().await;
    let process = start(&host, job("sleep 600 & echo $!", "")).await;
    assert_eq!(until_ended(&host, &process).await.exit_code, 0);
    assert!(!is_alive(printed_pids(&host, &process).await[0]));
}

#[tokio::test]
async fn processes_end_with_their_own_workspace_and_all_with_the_host() {
    let mut host = Host::start().await;
    let mut tab = Tab::open(&host, "").await;
    let in_workspace = |id: &str| StartProcessRequest { workspace_id: id.into(), ..job("exec sleep 600", &tab.id) };
    let mut processes = Vec::new();
    for workspace in ["closing", "other", ""] {
        processes.push(try_start(&host, in_workspace(workspace)).await.unwrap());
    }
    let alive = || processes.iter().map(|process| is_alive(process.pid)).collect::<Vec<_>>();
    ok(host.agents().close_workspace(CloseWorkspaceRequest { workspace_id: "closing".into() })).await;
    assert_eq!(alive(), [false, true, true]);
    assert!(tab.until_completed(&processes[0].process_id).await.completed.killed);
    ok(host.client.host().stop(StopRequest {})).await;
    assert_eq!(alive(), [false; 3]);
    host.exited().await;
}

#[tokio::test]
async fn a_process_has_its_address_and_no_input_terminal_or_launch_token() {
    let host = Host::start().await;
    let (mut agent, _) =
        host.launch(GetOrCreateRequest { origin_ui_session_id: "ui-a".into(), ..host.request("fake") }).await;
    agent.run("AGENTHOST_SESSION_KEY=k \"$AGENTHOST_BIN\" bg -- sh -c 'cat; exec other'").await;
    let process = host.next_fake().await;
    let variable = |name: &str| process.env.get(&format!("AGENTHOST_{name}")).map(String::as_str);
    assert_eq!(
        ["ORIGIN_UI_SESSION_ID", "SESSION_KEY", "WORKSPACE_ID", "TERMINAL_ID", "LAUNCH_ID"].map(variable),
        [Some("ui-a"), Some("k"), Some(&*host.workspace()), None, None]
    );
}

#[tokio::test]
async fn a_process_that_another_started_has_the_same_address_and_outlives_it() {
    let host = Host::start().await;
    let mut tab = Tab::open(&host, "").await;
    let outer = start(&host, job(&format!("\"$AGENTHOST_BIN\" bg --notify -- sh -c '{GATE}'"), &tab.id)).await;
    let inner = String::from_utf8(tab.until_completed(&outer).await.output).unwrap();
    open_gate(&host);
    assert_eq!(tab.until_completed(inner.trim()).await, Heard::default());
}

#[tokio::test]
async fn output_is_read_from_an_offset_and_its_loss_is_counted_before_and_after_the_end() {
    let host = Host::with_config("[limits]\nprocess_output_bytes = 1000").await;
    let all: String = (1..=20_000).map(|number| format!("{number}\n")).collect();
    let (process, end) = (start(&host, job(&format!("seq 20000; {GATE}"), "")).await, all.len() as u64);
    until("all output", async || read(&host, &process, 0).await.next_offset == end).await;
    for _ in ["running", "ended"] {
        for (offset, lost, kept) in [(0, end - 1000, 1000), (end - 6, 0, 6), (end, 0, 0), (u64::MAX, 0, 0)] {
            let got = read(&host, &process, offset).await;
            assert_eq!((got.lost_bytes, got.next_offset, got.process.unwrap().output_bytes), (lost, end, end));
            assert_eq!(got.data, all.as_bytes()[all.len() - kept..]);
        }
        open_gate(&host);
        until_ended(&host, &process).await;
    }
}

#[tokio::test]
async fn the_list_is_paged_oldest_first_by_workspace_and_forgets_the_oldest_ended() {
    let host = Host::with_config("[limits]\nkept_processes = 3").await;
    let mut ids = vec![start(&host, StartProcessRequest { workspace_id: "w".into(), ..job(GATE, "") }).await];
    for workspace in ["w", "w", "other", "w"] {
        let id = start(&host, StartProcessRequest { workspace_id: workspace.into(), ..job("echo hi", "") }).await;
        ids.push(until_ended(&host, &id).await.process_id);
    }
    let named = |page: &ListProcessesResponse| -> Vec<usize> {
        page.processes.iter().map(|process| ids.iter().position(|id| *id == process.process_id).unwrap()).collect()
    };
    assert_eq!(named(&list(&host, ListProcessesRequest::default()).await), [0, 2, 3, 4]);
    let request = ListProcessesRequest { workspace_id: "w".into(), page_size: 2, page_token: String::new() };
    let first = list(&host, request.clone()).await;
    let second = list(&host, ListProcessesRequest { page_token: first.next_page_token.clone(), ..request }).await;
    assert_eq!((named(&first), named(&second), &*second.next_page_token), (vec![0, 2], vec![4], ""));
    until("its output to be deleted", async || !host.path("state/output").join(&ids[1]).exists()).await;
    assert!(host.path("state/output").join(&ids[2]).exists());
}
