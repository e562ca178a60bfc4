//! `restart` and `resume`, and the commands that ride through a host's absence.

use std::fs;

use crate::{
    pty::Pty,
    support::{Signal, is_gone, signal},
    user::{User, eventually, text},
};

fn host_pid(user: &User) -> i32 {
    user.json(&["status"])["pid"].as_i64().unwrap() as i32
}

fn crash(user: &User) {
    let pid = host_pid(user);
    signal(pid, Signal::KILL);
    eventually("the host is gone", || is_gone(pid));
}

pub fn restart_then_crash(user: &User) {
    user.run(&["restart"]).fails(0, "Agents: 1.");
    crash(user);
    user.run(&["restart"]).fails(0, "Agents: 1.");
}

/// Launches an echo agent and closes it. Returns its conversation.
fn ended_conversation(user: &User, args: &[&str]) -> String {
    let binding = user.json(&[&["get-or-create", "echo"], args].concat())["binding"].take();
    user.run(&["kill", &text(&binding["terminalId"])]).ok();
    text(&binding["agentSessionId"])
}

#[test]
fn restart_starts_a_host_only_where_one_has_left_something() {
    let user = User::new();
    user.run(&["restart"]).fails(1, "No host answers at");
    assert!(!user.path(".local").exists());
    let pid = user.json(&["get-or-create", "echo"])["binding"]["pid"].take();
    crash(&user);
    user.run(&["restart"]).ok();
    assert_eq!(user.echo()["pid"], pid);
}

#[test]
fn ask_and_wait_ride_through_a_restart_and_a_crash() {
    let (user, terminal) = User::with_echo();
    let ask = user.start(&["ask", "echo", "echo:ask", "--keep-waiting"]);
    eventually("ask has seen the question", || ask.stderr().contains("May I go on?"));
    let turn = text(
        &serde_json::from_str::<serde_json::Value>(
            &user.run(&["ask", "echo", "queued", "--timeout", "1ms", "--json"]).stdout,
        )
        .unwrap()["turnId"],
    );
    let wait_for_turn = user.start(&["wait", "--turn", &turn]);
    eventually("wait has found its turn", || wait_for_turn.stderr().contains("queued"));
    let wait_for_state = user.start(&["wait", &terminal, "--state", "failed"]);
    // It prints nothing as it begins, but one that was started later has been answered after a pause.
    user.run(&["wait", &terminal, "--state", "failed", "--timeout", "1s"]).fails(124, "");

    restart_then_crash(&user);
    user.run(&["respond", "echo", "--approve"]).ok();
    assert_eq!(ask.finish().ok(), "echo:ask\n");
    assert_eq!(wait_for_turn.finish().ok(), "queued\n");
    user.run(&["ask", "echo", "echo:fail"]).fails(5, "");
    assert!(wait_for_state.finish().ok().contains("failed"));
}

#[test]
fn watch_rides_through_a_restart_and_a_crash_and_sees_no_removal() {
    let (user, _) = User::with_echo();
    let watch = user.start(&["watch"]);
    eventually("it watches", || watch.stdout().contains("idle"));
    restart_then_crash(&user);
    user.run(&["ask", "echo", "echo:ask Still there?"]).fails(3, "");
    eventually("it shows the question", || watch.stdout().contains("Still there?"));
    assert!(!watch.stdout().contains("removed"), "{}", watch.stdout());
}

#[test]
fn attach_rides_through_a_restart_and_a_crash() {
    let (user, _) = User::with_echo();
    let mut viewer = Pty::start(user.command(&["attach", "echo"]));
    viewer.wait_for("replies with its prompt");
    user.run(&["restart"]).ok();
    user.run(&["ask", "echo", "after the restart"]).ok();
    viewer.wait_for("after the restart");
    crash(&user);
    user.run(&["restart"]).ok();
    user.run(&["ask", "echo", "after the crash"]).ok();
    viewer.wait_for("after the crash");
    viewer.press("echo:fail typed\r");
    viewer.wait_for("Failed: typed");
    viewer.press("\x1d");
    assert_eq!(viewer.exit_code(), Some(0));
}

#[test]
fn resume_starts_a_host_lists_and_brings_back_one_the_latest_or_all() {
    let user = User::new();
    user.run(&["resume"]).fails(0, "No such conversation");
    user.run(&["resume", "--last"]).fails(9, "No such conversation");
    let folder = user.write("project/file", "").parent().unwrap().to_str().unwrap().to_owned();
    let sessions = [(); 4].map(|()| ended_conversation(&user, &["--cwd", &folder]));
    user.run(&["stop"]).ok();

    let listed = user.run(&["resume"]).ok();
    let ids: Vec<_> = listed.lines().skip(1).map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(ids, sessions.iter().rev().collect::<Vec<_>>());
    user.run(&["resume", ""]).fails(1, "fits 4 conversations");
    user.run(&["resume", "--all", "--agent", "claude"]).fails(9, "");
    user.run(&["resume", "--all", "--since", "1ms"]).fails(9, "");
    for (choice, session) in [("--last", &sessions[3]), (&sessions[0][..12], &sessions[0])] {
        let binding = user.json(&["resume", choice])["binding"].take();
        assert_eq!((&text(&binding["agentSessionId"]), text(&binding["cwd"])), (session, folder.clone()));
    }
    assert_eq!(user.run(&["resume", "--all"]).ok().lines().count(), 3);
    assert_eq!(text(&user.echo()["agentSessionId"]), sessions[2]);
    assert_eq!(user.run(&["resume", "--json"]).ok(), "{}\n");
}

#[test]
fn resume_keeps_the_definition_and_goes_on_past_a_folder_that_is_gone() {
    let user = User::new();
    user.write(
        ".config/agenthost/config.toml",
        "[definitions.\"custom:mine\"]\nagent = \"echo\"\n env = { A = \"1\" }",
    );
    let folder = user.write("gone/file", "").parent().unwrap().to_owned();
    let lost = ended_conversation(&user, &["--cwd", folder.to_str().unwrap()]);
    ended_conversation(&user, &["--definition", "custom:mine"]);
    fs::remove_dir_all(folder).unwrap();
    user.run(&["resume", "--all"]).fails(1, &format!("{lost} was not resumed"));
    assert_eq!(user.echo()["definitionId"], "custom:mine");
}

#[test]
fn a_command_that_knows_only_the_socket_starts_the_equal_of_the_host_that_crashed() {
    let user = User::new();
    user.write("mine.toml", "[limits]\nlaunches = 17\n");
    let options = ["--config", "mine.toml", "--listen", "127.0.0.1:0", "--allow-origin", "http://localhost:5173"];
    let socket = user.socket();
    let place = ["serve", "--allow-host", "box", "--state-dir", "elsewhere", "--socket", socket.to_str().unwrap()];
    let _host = user.start(&[&place[..], &options].concat());
    eventually("the host serves", || user.run(&["status"]).code == Some(0));
    let pid = user.json(&["get-or-create", "echo"])["binding"]["pid"].take();
    crash(&user);
    user.run(&["stop", "--state-dir", "another", "--socket", socket.to_str().unwrap()]).fails(0, "No host runs");

    assert_eq!(user.json(&["get-or-create", "echo"])["binding"]["pid"], pid);
    let status = user.json(&["status"]);
    assert_eq!((&status["limits"]["launches"], status["listen"].is_string()), (&"17".into(), true));

    crash(&user);
    fs::remove_file(user.path("mine.toml")).unwrap();
    user.run(&["get-or-create", "echo"]).fails(1, "the last host's options");
    user.run(&["stop"]).fails(0, "held 1 terminals");
    user.run(&["get-or-create", "echo"]).ok();
    assert!(user.json(&["status"])["listen"].is_null());
}
