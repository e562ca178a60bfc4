//! TerminalService, and the lists of what is open.

use crate::support::*;

#[tokio::test]
async fn queries_are_answered_with_nobody_watching() {
    let host = Host::start().await;
    host.open_terminal("fake").await;
    let mut fake = host.next_fake().await;
    fake.raw_mode().await;
    for (query, answer) in [
        ("\x1b[3;7H\x1b[6n", "\x1b[3;7R"),
        ("\x1b[c", "\x1b[?62;22c"),
        ("\x1b]11;?\x07", "\x1b]11;rgb:0000/0000/0000\x07"),
        ("\x1b[?u\x1b[5n", "\x1b[0n"),
    ] {
        fake.print(query).await;
        assert_eq!(fake.read_until(&answer[answer.len() - 1..]).await, answer);
    }
}

#[tokio::test]
async fn a_terminal_has_the_size_it_was_given_until_it_is_resized() {
    let host = Host::start().await;
    let request = CreateTerminalRequest { command: "fake".into(), cols: 50, rows: 10, ..Default::default() };
    let terminal_id = host.create_terminal(request).await.terminal_id;
    let mut fake = host.next_fake().await;
    assert_eq!(fake.run("stty size").await, "10 50\n");
    ok(host.terminals().resize_terminal(ResizeTerminalRequest { terminal_id, cols: 90, rows: 20 })).await;
    assert_eq!(fake.run("stty size").await, "20 90\n");
    let listed = &host.open_terminals().await[0];
    assert_eq!((listed.cols, listed.rows), (90, 20));
}

#[tokio::test]
async fn the_screen_is_read_with_its_title_and_bounded_scrollback() {
    let host = Host::with_config("[limits]\nscrollback_lines = 3").await;
    let command = r"printf '\033]0;my title\007'; seq 9; read line".into();
    let terminal_id =
        host.create_terminal(CreateTerminalRequest { command, rows: 3, ..Default::default() }).await.terminal_id;
    assert_eq!(host.until_screen(&terminal_id, "9").await, "8\n9");
    let screen = ok(host.terminals().read_screen(ReadScreenRequest { terminal_id, scrollback_lines: u32::MAX })).await;
    assert_eq!((&*screen.text, &*screen.title), ("5\n6\n7\n8\n9", "my title"));
}

#[tokio::test]
async fn input_beyond_the_ptys_buffer_arrives_whole_and_input_that_is_never_read_is_bounded() {
    let host = Host::with_config("[limits]\ninput_bytes = 300000").await;
    let terminal_id = host.open_terminal("fake").await.terminal_id;
    let mut fake = host.next_fake().await;
    fake.raw_mode().await;
    let text = (0..40_000).map(|number| format!("{number} ")).collect::<String>() + "end";
    host.type_in(&terminal_id, &text).await;
    let more = host.terminals().write_terminal(WriteTerminalRequest { terminal_id, data: text.clone().into() }).await;
    assert_contains(&refused(more, Code::ResourceExhausted, "LIMIT_REACHED"), "limits.input_bytes");
    assert!(fake.read_until("end").await == text);
    assert_eq!(fake.typed().await, "");
}

#[tokio::test]
async fn a_terminal_ends_with_its_command() {
    let host = Host::start().await;
    let terminal = host.open_terminal("read line").await;
    assert_eq!(host.open_terminals().await, std::slice::from_ref(&terminal));
    host.type_in(&terminal.terminal_id, "\n").await;
    until("the terminal to close", async || host.counts().await == Counts::default()).await;
}

#[tokio::test]
async fn workspaces_are_paged_and_compared_exactly() {
    let host = Host::start().await;
    let ids = [" a", "A", "a", "a/", "żółć\n"];
    for id in ids {
        host.report(ReportEventRequest { workspace_id: id.into(), ..host.event(&format!("pane {id}"), "Start") }).await;
    }
    let (mut listed, mut request) = (Vec::new(), ListWorkspacesRequest { page_size: 2, ..Default::default() });
    for is_last in [false, false, true] {
        let page = ok(host.agents().list_workspaces(request.clone())).await;
        assert_eq!(page.next_page_token.is_empty(), is_last);
        listed.extend(page.workspaces.into_iter().map(|workspace| (workspace.workspace_id, workspace.bindings)));
        request.page_token = page.next_page_token;
    }
    assert_eq!(listed, ids.map(|id| (id.to_owned(), 1)));
}
