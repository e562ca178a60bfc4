//! Bad patterns, unknown ids, hostile output and limits.

use super::*;

#[tokio::test]
async fn a_bad_request_is_refused_before_anything_starts() {
    let host = Host::start().await;
    let good = job("touch \"$HOME/started\"", "");
    let watching = |patterns: Vec<String>| StartProcessRequest { watch_patterns: patterns, ..good.clone() };
    for (request, saying) in [
        (watching(vec!["fine".into(), "(open".into()]), "\"(open\" is unusable: unclosed group"),
        (watching(vec![String::new()]), "it is empty"),
        (watching(vec!["x".repeat(1025)]), "the limit is 1024"),
        (watching(vec!["(x{1000}){1000}".into()]), "size limit"),
        (watching(vec!["x".into(); 33]), "at most 32"),
        (job(" ", ""), "`command` is required"),
        (job("a\0b", ""), "NUL"),
        (job(&"x".repeat(3 << 20), ""), "Shorten"),
        (job(&good.command, &"x".repeat(257)), "origin_ui_session_id"),
        (StartProcessRequest { session_key: "x".repeat(257), ..good.clone() }, "session_key"),
    ] {
        assert_contains(&refused(try_start(&host, request).await, Code::InvalidArgument, "INVALID_ARGUMENT"), saying);
    }
    let nowhere = StartProcessRequest { cwd: host.path("nowhere").display().to_string(), ..good };
    refused(try_start(&host, nowhere).await, Code::InvalidArgument, "BAD_CWD");
    assert_eq!(list(&host, ListProcessesRequest::default()).await.processes, []);
    assert!(host.counts().await == Counts::default() && !host.path("home/started").exists());
}

#[tokio::test]
async fn an_unknown_id_is_not_found_but_an_unknown_origin_routes_by_the_key() {
    let host = Host::start().await;
    let (mut processes, mut sessions) = (host.client.processes(), host.client.ui_sessions());
    let request = ReadProcessOutputRequest { process_id: "nobody".into(), offset: 0 };
    refused(processes.read_process_output(request).await, Code::NotFound, "PROCESS_NOT_FOUND");
    let request = KillProcessRequest { process_id: "nobody".into() };
    refused(processes.kill_process(request).await, Code::NotFound, "PROCESS_NOT_FOUND");
    let request = WatchUiSessionRequest { ui_session_id: "nobody".into(), cursor: String::new() };
    refused(sessions.watch_ui_session(request).await, Code::NotFound, "UI_SESSION_NOT_FOUND");
    close_session(&host, "nobody").await;

    let mut tab = Tab::open(&host, "k").await;
    for origin in ["nobody", ""] {
        let process = start(&host, StartProcessRequest { session_key: "k".into(), ..job("echo hi", origin) }).await;
        assert_eq!(tab.until_completed(&process).await.output, b"hi\n");
    }
}

#[tokio::test]
async fn a_cursor_that_is_not_this_sessions_gives_a_gap_and_then_what_is_undelivered() {
    let host = Host::start().await;
    let mut other = Tab::open(&host, "").await;
    other.assert_heard_nothing_more(&host).await;
    for cursor in ["junk", &other.cursor, "{id}.18446744073709551615"] {
        let id = open_session(&host, "").await;
        let process = until_ended(&host, &start(&host, job("echo hi", &id)).await).await.process_id;
        let mut tab = Tab::attach(&host, &id, &cursor.replace("{id}", &id)).await;
        assert_eq!(tab.next().await, Some((String::new(), Event::Gap(Gap {}))));
        assert_eq!(tab.until_completed(&process).await.output, b"hi\n");
    }
}

#[tokio::test]
async fn binary_output_and_an_endless_line_are_carried_whole_and_matched_within_bounds() {
    let host = Host::start().await;
    let mut tab = Tab::open(&host, "").await;
    let bytes: Vec<u8> = (0..=255).filter(|byte| *byte != b'\n').cycle().take(3 << 20).chain(*b"needle").collect();
    host.write("home/bytes", &bytes);
    let request = StartProcessRequest { watch_patterns: vec!["needle".into()], ..job("cat bytes", &tab.id) };
    let process = start(&host, request).await;
    let heard = tab.until_completed(&process).await;
    assert!(heard.output == bytes && heard.gaps == 0);
    assert!(heard.lines.len() == 1 && heard.lines[0].len() <= 4096);
    let page = read(&host, &process, 5).await;
    assert!(page.data == bytes[5..][..1 << 20] && page.next_offset == 5 + (1 << 20));
}

#[tokio::test]
async fn the_limits_name_their_keys_and_free_up_again() {
    let host = Host::with_config("[limits]\nui_sessions = 1\nprocesses = 1").await;
    for _ in 0..2 {
        let (session, process) = (open_session(&host, "").await, start(&host, job(GATE, "")).await);
        let second = host.client.ui_sessions().open_ui_session(OpenUiSessionRequest::default()).await;
        assert_contains(&refused(second, Code::ResourceExhausted, "LIMIT_REACHED"), "limits.ui_sessions");
        let second = try_start(&host, job("true", "")).await;
        assert_contains(&refused(second, Code::ResourceExhausted, "LIMIT_REACHED"), "limits.processes");
        close_session(&host, &session).await;
        kill(&host, &process).await;
    }
}
