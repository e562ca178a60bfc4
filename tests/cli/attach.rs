use agenthost_server::RESET_MODES;
use rustix::process::Signal;

use crate::{
    proxy::{Mode, Proxy},
    pty::Pty,
    user::{BIN, User, eventually, signal},
};

const DETACH: &str = "\x1d";
const FULL_SCREEN: &str = r"printf '\033[?1049h\033[?1002h\033[?25lready'; exec cat";

fn attached_to_echo(user: &User, args: &[&str]) -> Pty {
    let viewer = Pty::start(user.command(&[&["attach", "echo"], args].concat()));
    viewer.wait_for("replies with its prompt");
    viewer
}

fn in_full_screen(user: &User) -> Pty {
    let viewer = Pty::start(user.command(&["shell", "--", "sh", "-c", FULL_SCREEN]));
    viewer.wait_for("ready");
    assert!(!viewer.has_its_original_settings());
    viewer
}

#[track_caller]
fn assert_restored(viewer: &Pty) {
    let output = viewer.output();
    let ending = output.rsplit("ready").next().unwrap();
    assert!(ending.contains("\x1b[?1049l") && ending.contains(RESET_MODES), "{ending:?}");
    assert!(viewer.has_its_original_settings());
}

#[test]
fn attach_shows_the_past_passes_keys_and_detaches_without_ending_the_agent() {
    let (user, terminal) = User::with_echo();
    user.run(&["ask", "echo", "said before"]).ok();
    let mut viewer = attached_to_echo(&user, &[]);
    viewer.wait_for("said before");
    viewer.press("!");
    viewer.wait_for("> !");
    // Most terminals print what follows an 8-bit control as text.
    assert!(!viewer.output().contains(|char| ('\u{80}'..='\u{9f}').contains(&char)), "{:?}", viewer.output());
    viewer.press(&format!("\x15last words\r{DETACH}never sent"));
    assert_eq!(viewer.exit_code(), Some(0));
    assert!(viewer.has_its_original_settings() && viewer.output().contains(&format!("agenthost attach {terminal}")));
    eventually("the agent has replied", || user.run(&["screen", "echo"]).ok().ends_with("\nlast words\n>\n"));
}

#[test]
fn the_terminal_is_restored_after_a_detach_and_after_each_signal() {
    let user = User::new();
    let mut viewer = in_full_screen(&user);
    viewer.press("\x1b[93;5u");
    assert_eq!(viewer.exit_code(), Some(0));
    assert_restored(&viewer);
    for each in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT] {
        let mut viewer = in_full_screen(&user);
        signal(&viewer.child, each);
        assert_eq!(viewer.exit_code(), Some(128 + each.as_raw()));
        assert_restored(&viewer);
    }
}

#[test]
fn the_terminal_is_restored_when_the_host_stops() {
    let user = User::new();
    let mut viewer = in_full_screen(&user);
    user.run(&["stop"]).ok();
    assert_eq!(viewer.exit_code(), Some(128 + Signal::HUP.as_raw()));
    assert_restored(&viewer);
}

#[test]
fn a_shell_has_the_viewers_size_follows_it_and_passes_on_its_exit_code() {
    let user = User::new();
    let mut viewer = Pty::start(user.command(&["shell"]));
    eventually("the viewer is attached", || !viewer.has_its_original_settings());
    viewer.press("stty size\r");
    viewer.wait_for("30 100");
    viewer.resize(70, 20);
    eventually("the terminal is resized", || user.json(&["terminals"])["terminals"][0]["cols"] == 70);
    viewer.press("stty size; exit 42\r");
    assert_eq!(viewer.exit_code(), Some(42));
    assert!(viewer.output().contains("20 70") && viewer.has_its_original_settings());
}

#[test]
fn keys_arrive_in_order() {
    let user = User::new();
    let keys: String = (0..3000).map(|number| format!("{number},")).collect();
    let script = format!("stty raw -echo; echo ready; head -c {} > typed", keys.len());
    let mut viewer = Pty::start(user.command(&["shell", "--", "sh", "-c", &script]));
    viewer.wait_for("ready");
    keys.split_inclusive(',').for_each(|some| viewer.press(some));
    assert_eq!(viewer.exit_code(), Some(0));
    assert_eq!(std::fs::read_to_string(user.path("typed")).unwrap(), keys);
}

#[test]
fn after_a_dropped_connection_the_output_goes_on_without_a_gap_or_a_repeat() {
    let (user, _) = User::with_echo();
    let proxy = Proxy::new(&user);
    let viewer = attached_to_echo(&user, &["--socket", &proxy.socket]);
    proxy.set(Mode::Cut);
    user.run(&["ask", "echo", "meanwhile"]).ok();
    proxy.set(Mode::Open);
    viewer.wait_for("\nmeanwhile");
    viewer.press("afterwards\r");
    viewer.wait_for("\nafterwards");
    assert_eq!(viewer.output().matches("replies with its prompt").count(), 1);
}

#[test]
fn the_detach_key_works_while_the_host_does_not_answer() {
    let (user, _) = User::with_echo();
    let proxy = Proxy::new(&user);
    let mut viewer = attached_to_echo(&user, &["--socket", &proxy.socket, "--detach-key", "ctrl-q"]);
    proxy.set(Mode::Deaf);
    viewer.press("x\x11");
    assert_eq!(viewer.exit_code(), Some(0));
    assert!(viewer.has_its_original_settings());
}

#[test]
fn a_read_only_viewer_changes_nothing() {
    let (user, _) = User::with_echo();
    let mut viewer = attached_to_echo(&user, &["--read-only"]);
    viewer.press(&format!("typed{DETACH}"));
    assert_eq!(viewer.exit_code(), Some(0));
    assert_eq!(user.run(&["ask", "echo", "hi"]).ok(), "hi\n");
    assert_eq!(user.json(&["terminals"])["terminals"][0]["cols"], 120);
}

#[test]
fn attaching_from_a_pipe_or_to_oneself_is_refused() {
    let user = User::new();
    user.run(&["shell"]).fails(1, "needs a terminal");
    let mut viewer =
        Pty::start(user.command(&["shell", "--", "sh", "-c", r#""$0" attach "$AGENTHOST_TERMINAL_ID""#, BIN]));
    assert_eq!(viewer.exit_code(), Some(1));
    assert!(viewer.output().contains("would show itself"));
}

#[test]
fn the_echo_agent_suspends_and_comes_back_under_a_shell() {
    let user = User::new();
    let viewer = Pty::start(user.command(&["shell", "-e", "SHELL=/bin/bash"]));
    eventually("the viewer is attached", || !viewer.has_its_original_settings());
    viewer.press("\"$AGENTHOST_BIN\" echo-agent\r");
    viewer.wait_for("replies with its prompt");
    viewer.press("\x1a");
    user.wait_for("suspended");
    viewer.press("fg\r");
    user.wait_for("idle");
    assert_eq!(user.run(&["ask", "echo", "two\nlines"]).ok(), "two\nlines\n");
    viewer.press("\x04");
    eventually("the agent is gone", || user.json(&["list"])["bindings"].is_null());
}
