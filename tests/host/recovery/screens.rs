//! Screens, modes and titles.

use std::fs;

use super::*;

const FULL_SCREEN: &str = "\x1b[?1049h\x1b[?2004h\x1b[?1002h\x1b]0;my title\x07\x1b[5;3Hdrawn";

async fn read_screen(host: &Host, terminal: &str) -> ReadScreenResponse {
    ok(host.terminals().read_screen(ReadScreenRequest { terminal_id: terminal.into(), scrollback_lines: 1000 })).await
}

async fn assert_is_full_screen(host: &Host, fake: &mut Fake) {
    host.until_screen(&fake.terminal, "drawn").await;
    let screen = read_screen(host, &fake.terminal).await;
    assert_eq!((&*screen.text, &*screen.title), ("\n\n\n\n  drawn", "my title"));
    let request = StreamOutputRequest { terminal_id: fake.terminal.clone(), ..Default::default() };
    let redraw = ok(host.terminals().stream_output(request)).await.message().await.unwrap().unwrap();
    assert_contains(&String::from_utf8_lossy(&redraw.data), "\x1b[?1002h");
    prompt(host, &fake.terminal, "pasted").await;
    assert_eq!(fake.read_until("\r").await, "\x1b[200~pasted\x1b[201~\r");
}

async fn start() -> (Host, Fake) {
    let host = Host::with_config(PATIENT).await;
    let (mut fake, _) = host.launch_fake().await;
    fake.raw_mode().await;
    (host, fake)
}

#[tokio::test]
async fn a_screen_with_its_modes_and_title_survives_a_crash() {
    let (mut host, mut fake) = start().await;
    fake.print(FULL_SCREEN).await;
    let journal = || fs::read(host.path("state/checkpoint.db-wal")).unwrap();
    until("the screen to be written", async || journal().windows(5).any(|part| part == b"drawn")).await;
    save(&host).await;
    crash_and_start(&mut host).await;
    assert_is_full_screen(&host, &mut fake).await;
}

#[tokio::test]
async fn what_was_drawn_with_no_host_survives_a_second_crash_at_once() {
    let (mut host, mut fake) = start().await;
    host.crash().await;
    fake.print(FULL_SCREEN).await;
    let is_drained = |file: &std::path::PathBuf| fs::read(file).unwrap().ends_with(b"drawn");
    until("the keeper to read it", async || super::files::under(&host.path("state/output")).iter().any(is_drained))
        .await;
    host.start_again().await;
    crash_and_start(&mut host).await;
    assert_is_full_screen(&host, &mut fake).await;
}

#[tokio::test]
async fn a_restart_keeps_all_the_scrollback_and_the_size() {
    let (mut host, mut fake) = start().await;
    let resize = ResizeTerminalRequest { terminal_id: fake.terminal.clone(), cols: 77, rows: 11 };
    ok(host.terminals().resize_terminal(resize)).await;
    fake.print(&(0..500).map(|line| format!("line {line}\r\n")).collect::<String>()).await;
    host.until_screen(&fake.terminal, "line 499").await;
    let before = read_screen(&host, &fake.terminal).await;
    assert!(before.text.starts_with("line 0\n"));
    for _ in 0..3 {
        restart(&mut host, "").await;
    }
    assert_eq!(read_screen(&host, &fake.terminal).await, before);
    until("the size to be back", async || fake.run("stty size").await == "11 77\n").await;
}

#[tokio::test]
async fn an_adopted_program_is_made_to_repaint() {
    let mut host = Host::start().await;
    let terminal = host.open_terminal("trap 'echo repainted' WINCH; echo up; while :; do sleep 0.1; done").await;
    host.until_screen(&terminal.terminal_id, "up").await;
    crash_and_start(&mut host).await;
    host.until_screen(&terminal.terminal_id, "repainted").await;
}
