//! Who hears what.

use super::*;

#[tokio::test]
async fn the_first_chunk_of_a_plain_process_reaches_its_origin_and_no_completion_follows() {
    let host = Host::start().await;
    let (mut a, mut b) = (Tab::open(&host, "").await, Tab::open(&host, "").await);
    for _ in 0..10 {
        let process = start(&host, StartProcessRequest { notify_on_complete: false, ..job("echo hi", &a.id) }).await;
        let first = Event::Output(ProcessOutput { data: b"hi\n".into(), offset: 0 });
        assert_eq!(a.next().await, Some((process.clone(), first)));
        until_ended(&host, &process).await;
    }
    a.assert_heard_nothing_more(&host).await;
    b.assert_heard_nothing_more(&host).await;
}

/// An agent of `origin`'s delegates to a child, and that to a grandchild with a key of its own, which starts a gated
/// process. All three are gone by the time that its id is returned.
async fn delegate_and_leave(host: &Host, origin: &str) -> String {
    let env = [("AGENTHOST_SESSION_KEY".to_owned(), "parent".to_owned())].into();
    let request = GetOrCreateRequest { origin_ui_session_id: origin.into(), env, ..host.request("fake") };
    let mut agent = host.launch(request).await.0;
    for options in ["--reuse-key child", "--reuse-key grandchild --env AGENTHOST_SESSION_KEY=own"] {
        let command = format!("\"$AGENTHOST_BIN\" get-or-create fake -w delegated {options}");
        let (_, child) = tokio::join!(agent.run(&command), async {
            let mut child = host.next_fake().await;
            child.hook("SessionStart").await;
            child
        });
        host.dispose(&std::mem::replace(&mut agent, child).terminal).await;
    }
    let printed =
        agent.run(&format!("\"$AGENTHOST_BIN\" bg --notify --watch ^res -- sh -c '{GATE}; echo result'")).await;
    host.dispose(&agent.terminal).await;
    assert_eq!(host.counts().await.terminals, 0);
    let process = read(host, printed.trim(), 0).await.process.unwrap();
    assert_eq!(
        (process.running, &*process.origin_ui_session_id, &*process.session_key, &*process.workspace_id),
        (true, origin, "own", "delegated")
    );
    process.process_id
}

fn the_result() -> Heard {
    Heard { output: b"result\n".into(), lines: vec!["result".into()], ..Heard::default() }
}

#[tokio::test]
async fn a_delegated_childs_process_reaches_the_origin_after_the_child_has_gone_and_no_other_tab() {
    let host = Host::start().await;
    let (mut a, mut b) = (Tab::open(&host, "parent").await, Tab::open(&host, "own").await);
    let process = delegate_and_leave(&host, &a.id).await;
    open_gate(&host);
    assert_eq!(a.until_completed(&process).await, the_result());
    b.assert_heard_nothing_more(&host).await;
}

#[tokio::test]
async fn with_its_origin_closed_it_reaches_the_newest_open_tab_with_its_key() {
    let host = Host::start().await;
    let (mut a, mut older) = (Tab::open(&host, "own").await, Tab::open(&host, "own").await);
    let process = delegate_and_leave(&host, &a.id).await;
    close_session(&host, &a.id).await;
    assert_eq!(a.next().await, None);
    let (mut reopened, mut b) = (Tab::open(&host, "own").await, Tab::open(&host, "parent").await);
    close_session(&host, &open_session(&host, "own").await).await;
    open_gate(&host);
    assert_eq!(reopened.until_completed(&process).await, the_result());
    older.assert_heard_nothing_more(&host).await;
    b.assert_heard_nothing_more(&host).await;
}

#[tokio::test]
async fn a_job_that_ends_after_its_origin_closed_is_heard_by_nobody_and_stays_readable() {
    let host = Host::start().await;
    let (a, mut keyless, mut b) =
        (open_session(&host, "").await, Tab::open(&host, "").await, Tab::open(&host, "b").await);
    let command = format!("{GATE}; echo result");
    let plain = start(&host, job(&command, &a)).await;
    let keyed = start(&host, StartProcessRequest { session_key: "a".into(), ..job(&command, &a) }).await;
    close_session(&host, &a).await;
    open_gate(&host);
    for process in [plain, keyed] {
        assert!(!until_ended(&host, &process).await.killed);
        assert_eq!(read(&host, &process, 0).await.data, b"result\n");
    }
    assert_eq!(host.counts().await.unrouted_events, 4);
    keyless.assert_heard_nothing_more(&host).await;
    b.assert_heard_nothing_more(&host).await;
    Tab::open(&host, "a").await.assert_heard_nothing_more(&host).await;
}

#[tokio::test]
async fn a_disconnected_tab_gets_the_completion_on_reconnecting_once() {
    let host = Host::start().await;
    let (id, mut same_key) = (open_session(&host, "k").await, Tab::open(&host, "k").await);
    let mut a = Tab::attach(&host, &id, "").await;
    let request = job(&format!("echo one; {GATE}; echo two; exit 3"), &id);
    let process = start(&host, StartProcessRequest { session_key: "k".into(), ..request }).await;
    a.next().await.unwrap();
    let before = a.cursor.clone();
    drop(a);
    until("the host to see the stream end", async || host.counts().await.watchers == 1).await;
    open_gate(&host);
    until_ended(&host, &process).await;

    let completed = ProcessCompleted { exit_code: 3, ..Default::default() };
    let missed = Heard { output: b"two\n".into(), completed, ..Heard::default() };
    let mut again = Tab::attach(&host, &id, "").await;
    assert_eq!(again.until_completed(&process).await, missed);
    // A window that never got those messages asks for them by its cursor.
    assert_eq!(Tab::attach(&host, &id, &before).await.until_completed(&process).await, missed);

    let (mut by_cursor, mut afresh) = (Tab::attach(&host, &id, &again.cursor).await, Tab::attach(&host, &id, "").await);
    let marker = start(&host, job("true", &id)).await;
    for tab in [&mut again, &mut by_cursor, &mut afresh] {
        assert_eq!(tab.until_completed(&marker).await, Heard::default());
    }
    same_key.assert_heard_nothing_more(&host).await;
}

#[tokio::test]
async fn a_flood_at_a_tab_that_does_not_read_is_marked_and_costs_no_other_process_anything() {
    let host = Host::with_config("[limits]\nprocess_output_bytes = 131072\nui_session_events = 50").await;
    let id = open_session(&host, "").await;
    let quiet = start(&host, job("echo quiet", &id)).await;
    until_ended(&host, &quiet).await;
    let flood = start(&host, job("head -c 20000000 /dev/zero; echo end", &id)).await;
    until_ended(&host, &flood).await;

    let mut tab = Tab::attach(&host, &id, "").await;
    assert_eq!(tab.until_completed(&quiet).await, Heard { output: b"quiet\n".into(), ..Heard::default() });
    let heard = tab.until_completed(&flood).await;
    assert_eq!(heard.gaps, 1);
    assert!(heard.output.len() <= 131_072 && heard.output.ends_with(b"\0end\n"), "{} bytes", heard.output.len());
}

#[tokio::test]
async fn a_tab_that_missed_more_than_is_kept_is_told_so() {
    let host = Host::with_config("[limits]\nui_session_events = 1").await;
    let (id, mut processes) = (open_session(&host, "").await, Vec::new());
    for _ in 0..3 {
        processes.push(until_ended(&host, &start(&host, job("true", &id)).await).await.process_id);
    }
    let mut tab = Tab::attach(&host, &id, "").await;
    assert_eq!(tab.next().await, Some((String::new(), Event::Gap(Gap {}))));
    assert_eq!(tab.next().await, Some((processes[1].clone(), Event::Gap(Gap {}))));
    assert_eq!(tab.until_completed(&processes[2]).await, Heard::default());
}

#[tokio::test]
async fn a_pattern_is_matched_across_reads_and_in_an_unfinished_last_line() {
    let host = Host::start().await;
    let mut tab = Tab::open(&host, "").await;
    let request = job(&format!("printf rea; {GATE}; printf 'dy 1\\r\\nnot ready 2\\nready 3' >&2"), &tab.id);
    let process = start(&host, StartProcessRequest { watch_patterns: vec![r"^ready \d$".into()], ..request }).await;
    assert_eq!(tab.next().await.unwrap().1, Event::Output(ProcessOutput { data: b"rea".into(), offset: 0 }));
    open_gate(&host);
    assert_eq!(tab.until_completed(&process).await.lines, ["ready 1", "ready 3"]);
}

#[tokio::test]
async fn a_flood_of_matches_is_summed_up_for_its_owner_alone_while_the_process_runs() {
    let host = Host::start().await;
    let (mut a, mut b) = (Tab::open(&host, "").await, Tab::open(&host, "").await);
    let request = job(&format!("yes error | head -n 5000; {GATE}"), &a.id);
    let flood = start(&host, StartProcessRequest { watch_patterns: vec!["error".into()], ..request }).await;
    let (mut sent, mut counted) = (0, 0);
    while sent + counted < 5000 {
        match a.next().await.unwrap().1 {
            Event::Matched(_) => sent += 1,
            Event::Suppressed(suppressed) => counted += suppressed.count,
            other => assert!(matches!(other, Event::Output(_)), "{other:?}"),
        }
    }
    assert!(sent >= 100 && counted > sent && sent + counted == 5000, "{sent} sent, {counted} counted");
    let other =
        start(&host, StartProcessRequest { watch_patterns: vec!["res".into()], ..job("echo result", &b.id) }).await;
    assert_eq!(b.until_completed(&other).await, the_result());
    open_gate(&host);
    assert_eq!(a.until_completed(&flood).await, Heard::default());
}
