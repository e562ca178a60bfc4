//! StreamOutput.

use tonic::Streaming;

use crate::support::*;

struct Viewer {
    stream: Streaming<StreamOutputResponse>,
    offset: u64,
    redraws: u32,
}

impl Viewer {
    /// On a connection of its own, as another program would have.
    async fn open(host: &Host, terminal: &str, offset: u64) -> Self {
        let mut terminals = agenthost_client::Client::unix(host.socket()).terminals();
        let stream = ok(terminals.stream_output(StreamOutputRequest {
            terminal_id: terminal.into(),
            offset,
            ..Default::default()
        }))
        .await;
        Self { stream, offset, redraws: 0 }
    }

    async fn next(&mut self) -> Option<StreamOutputResponse> {
        let message = within("output", self.stream.message()).await.unwrap()?;
        self.offset = message.offset;
        self.redraws += u32::from(message.redraw);
        Some(message)
    }

    /// The output up to the message that completes `text`.
    async fn until(&mut self, text: &str) -> String {
        let mut data = Vec::new();
        loop {
            let searched = data.len().saturating_sub(text.len());
            data.extend(self.next().await.expect("the stream ended").data);
            if self.offset != 0 && String::from_utf8_lossy(&data[searched..]).contains(text) {
                return String::from_utf8_lossy(&data).into_owned();
            }
        }
    }

    /// The rest of the output, and the exit that must end it.
    async fn until_exit(mut self) -> (String, TerminalExit) {
        let mut data = Vec::new();
        loop {
            let message = self.next().await.expect("the stream ended without an exit");
            data.extend(message.data);
            if let Some(exit) = message.exit {
                assert_eq!(self.next().await, None);
                return (String::from_utf8_lossy(&data).into_owned(), exit);
            }
        }
    }
}

async fn start() -> (Host, Fake) {
    let host = Host::start().await;
    host.open_terminal("exec fake").await;
    let mut fake = host.next_fake().await;
    fake.raw_mode().await;
    (host, fake)
}

async fn show(host: &Host, fake: &mut Fake, text: &str) {
    fake.print(text).await;
    host.until_screen(&fake.terminal, text.lines().last().unwrap()).await;
}

#[tokio::test]
async fn each_viewer_gets_a_redraw_with_scrollback_and_then_the_same_bytes() {
    let (host, mut fake) = start().await;
    show(&host, &mut fake, &format!("scrolled off{}on screen", "\r\n".repeat(100))).await;
    let mut viewers = Vec::new();
    for _ in 0..3 {
        let mut viewer = Viewer::open(&host, &fake.terminal, 0).await;
        let first = viewer.next().await.unwrap();
        assert_eq!((first.redraw, first.cols, first.rows), (true, 120, 36));
        for text in ["scrolled off", "on screen"] {
            assert_contains(&String::from_utf8_lossy(&first.data), text);
        }
        viewers.push(viewer);
    }
    let live = "\x1b[31mżółć\x1b[m\r\nend";
    fake.print(live).await;
    for viewer in &mut viewers {
        assert_eq!((viewer.until("end").await.as_str(), viewer.redraws), (live, 1));
    }
}

#[tokio::test]
async fn a_viewer_resumes_at_its_offset_and_any_other_offset_gets_a_redraw() {
    let (host, mut fake) = start().await;
    show(&host, &mut fake, "seen").await;
    let mut viewer = Viewer::open(&host, &fake.terminal, 0).await;
    viewer.until("seen").await;
    fake.print("live").await;
    viewer.until("live").await;
    let offset = viewer.offset;
    drop(viewer);
    show(&host, &mut fake, "missed").await;

    let mut resumed = Viewer::open(&host, &fake.terminal, offset).await;
    assert_eq!((resumed.until("missed").await.as_str(), resumed.redraws), ("missed", 0));
    for unknown in [resumed.offset + 1, u64::MAX] {
        assert!(Viewer::open(&host, &fake.terminal, unknown).await.next().await.unwrap().redraw);
    }
}

#[tokio::test]
async fn a_resize_redraws_each_viewer_at_the_new_size() {
    let (host, fake) = start().await;
    let mut viewer = Viewer::open(&host, &fake.terminal, 0).await;
    viewer.next().await;
    ok(host.terminals().resize_terminal(ResizeTerminalRequest { terminal_id: fake.terminal, cols: 50, rows: 7 })).await;
    let message = viewer.next().await.unwrap();
    assert_eq!((message.redraw, message.cols, message.rows), (true, 50, 7));
}

#[tokio::test]
async fn a_viewer_can_ask_for_the_scrollback_in_its_first_redraw_only() {
    let (host, mut fake) = start().await;
    show(&host, &mut fake, &format!("long gone{}the end", "\r\n".repeat(100))).await;
    for (scrollback_once, cols) in [(true, 50), (false, 60)] {
        let terminal_id = fake.terminal.clone();
        let request = StreamOutputRequest { terminal_id: terminal_id.clone(), scrollback_once, ..Default::default() };
        let mut viewer = Viewer { stream: ok(host.terminals().stream_output(request)).await, offset: 0, redraws: 0 };
        assert_contains(&viewer.until("the end").await, "long gone");
        ok(host.terminals().resize_terminal(ResizeTerminalRequest { terminal_id, cols, rows: 7 })).await;
        assert_eq!(viewer.until("the end").await.contains("long gone"), !scrollback_once);
    }
}

#[tokio::test]
async fn a_viewer_that_does_not_read_never_stalls_the_program_and_then_gets_a_redraw() {
    // More than the host's backlog and the connection's window together.
    const FLOOD: usize = 8 << 20;
    let (host, mut fake) = start().await;
    let mut stalled = Viewer::open(&host, &fake.terminal, 0).await;
    stalled.next().await;
    let title = format!("\x1b]2;{}\x07", "x".repeat(1019));
    for _ in 0..8 {
        fake.print(&title.repeat(FLOOD / 8 / title.len())).await;
    }
    show(&host, &mut fake, "the end").await;
    let seen = stalled.until("the end").await;
    assert!(stalled.redraws > 1 && seen.len() < FLOOD, "{} redraws in {} bytes", stalled.redraws, seen.len());
}

#[tokio::test]
async fn a_query_is_answered_once_however_many_view_and_reaches_no_viewer() {
    let (host, mut fake) = start().await;
    let mut viewers = Vec::new();
    for _ in 0..3 {
        fake.print("\x1b[Hab\x1b[6n\x1b[5ncd").await;
        assert_eq!(fake.read_until("\x1b[0n").await, "\x1b[1;3R\x1b[0n");
        host.until_screen(&fake.terminal, "abcd").await;
        for viewer in &mut viewers {
            assert_eq!(Viewer::until(viewer, "cd").await, "\x1b[Habcd");
        }
        assert_eq!(fake.typed().await, "");
        let mut viewer = Viewer::open(&host, &fake.terminal, 0).await;
        assert!(!viewer.until("abcd").await.contains("\x1b[6n"));
        viewers.push(viewer);
    }
}

#[tokio::test]
async fn the_exit_comes_after_the_last_output_also_for_a_viewer_that_comes_late() {
    let (host, mut fake) = start().await;
    let terminal = fake.terminal.clone();
    let mut viewer = Viewer::open(&host, &terminal, 0).await;
    viewer.next().await;
    fake.print("last words").await;
    fake.exit(7).await;
    let exit = TerminalExit { code: 7, signal: 0 };
    assert_eq!(viewer.until_exit().await, ("last words".into(), exit));

    host.dispose(&terminal).await;
    let (screen, late_exit) = Viewer::open(&host, &terminal, 0).await.until_exit().await;
    assert_contains(&screen, "last words");
    assert_eq!(late_exit, exit);
}

#[tokio::test]
async fn a_disposed_terminals_stream_ends_with_the_signal() {
    let (host, fake) = start().await;
    let viewer = Viewer::open(&host, &fake.terminal, 0).await;
    host.dispose(&fake.terminal).await;
    assert_eq!(viewer.until_exit().await.1, TerminalExit { code: 0, signal: Signal::HUP.as_raw() });
}

#[tokio::test]
async fn an_unknown_or_external_terminal_cannot_be_viewed() {
    let host = Host::start().await;
    host.report(host.event("pane", "Attached")).await;
    for (terminal, code, reason) in
        [("nowhere", Code::NotFound, "TERMINAL_NOT_FOUND"), ("pane", Code::FailedPrecondition, "EXTERNAL_TERMINAL")]
    {
        let request = StreamOutputRequest { terminal_id: terminal.into(), ..Default::default() };
        refused(host.terminals().stream_output(request).await, code, reason);
    }
}
