use serde_json::json;

use crate::{
    pty::Pty,
    user::{User, eventually, run, text},
};

const GATE: &str = "until [ -e gate ]; do sleep 0.05; done";

fn start(user: &User, script: &str) -> String {
    user.run(&["bg", "--", "sh", "-c", script]).ok().trim().to_owned()
}

#[test]
fn the_words_reach_the_program_as_they_are() {
    let user = User::new();
    let words = ["two words", "$HOME", "`id`; *", "it's", "", "a\nb", "--notify"];
    let id = user.run(&[&["bg", "--", "printf", "<%s>"], &words[..]].concat()).ok();
    assert_eq!(user.run(&["bg", "logs", "-f", id.trim()]).ok(), words.map(|word| format!("<{word}>")).concat());
    for program in ["list", "A=b"] {
        let id = user.run(&["bg", "--", program]).ok();
        assert!(user.run(&["bg", "logs", "-f", id.trim()]).fails(127, "").stdout.contains(program));
    }
}

#[test]
fn the_address_and_the_workspace_come_from_the_environment_and_the_folder_stays() {
    let user = User::new();
    std::fs::create_dir(user.path("elsewhere")).unwrap();
    let workspace = user.path("elsewhere").display().to_string();
    let inside = |args: &[&str]| {
        let mut command = user.command(args);
        command.env("AGENTHOST_ORIGIN_UI_SESSION_ID", "ui-a").env("AGENTHOST_SESSION_KEY", "k");
        run(command.env("AGENTHOST_WORKSPACE_ID", &workspace))
    };
    let started = inside(&["bg", "--notify", "--", "true"]);
    assert_eq!(started.stderr, "");
    let id = started.ok().trim().to_owned();
    let process = &user.json(&["bg", "list", "--all"])["processes"][0];
    assert_eq!(
        ["processId", "originUiSessionId", "sessionKey", "workspaceId", "cwd"].map(|field| text(&process[field])),
        [&id, "ui-a", "k", &workspace, user.home()]
    );
    assert!(inside(&["bg", "list"]).ok().contains(&id));
    user.run(&["bg", "list"]).fails(0, "No background process in the workspace");
    user.run(&["bg", "--notify", "--", "true"]).fails(0, "no return address");
}

#[test]
fn logs_prints_what_there_is_and_follow_goes_on_to_the_exit_code() {
    let user = User::new();
    let id = start(&user, &format!("echo one; {GATE}; echo two >&2; exit 3"));
    let following = user.start(&["bg", "logs", "--follow", &id]);
    eventually("the first line shows", || following.stdout() == "one\n");
    assert_eq!(user.run(&["bg", "logs", &id]).ok(), "one\n");
    user.write("gate", "");
    assert_eq!(following.finish().fails(3, "").stdout, "one\ntwo\n");
    assert_eq!(user.json(&["bg", "logs", &id])["nextOffset"], "8");
    assert!(user.run(&["bg", "list"]).ok().contains("exited 3"));
}

#[test]
fn logs_are_inert_on_a_terminal_and_exact_in_a_file() {
    let user = User::new();
    let id = start(&user, r"printf '\033]0;title\007 ż'");
    assert_eq!(user.run(&["bg", "logs", "-f", &id]).ok(), "\x1b]0;title\x07 ż");
    let mut terminal = Pty::start(user.command(&["bg", "logs", &id]));
    assert_eq!(terminal.exit_code(), Some(0));
    assert_eq!(terminal.output(), r"\u{1b}]0;title\u{7} ż<end>");
}

#[test]
fn logs_tells_of_lost_output_and_reads_every_page_of_the_rest() {
    let user = User::new();
    let id = start(&user, "head -c 4194404 /dev/zero");
    user.run(&["bg", "logs", "-f", &id]).ok();
    assert_eq!(user.run(&["bg", "logs", &id]).fails(0, "100 bytes are no longer kept").stdout.len(), 4 << 20);
}

#[test]
fn kill_ends_it_and_list_and_status_show_that() {
    let user = User::new();
    let id = start(&user, GATE);
    let running = || {
        let status = user.run(&["status"]).ok();
        status.lines().find_map(|line| line.strip_prefix("processes")).unwrap().trim().to_owned()
    };
    assert!(user.run(&["bg", "list"]).ok().contains("running") && running() == "1");
    assert_eq!(user.run(&["bg", "kill", &id]).ok(), "");
    assert!(user.run(&["bg", "list"]).ok().contains("killed") && running() == "0");
    user.run(&["bg", "logs", "-f", &id]).fails(143, "");
}

#[test]
fn mistakes_are_named_and_start_nothing() {
    let user = User::new();
    user.run(&["bg"]).fails(2, "COMMAND");
    user.run(&["bg", "sleep", "1"]).fails(2, "-- <COMMAND>");
    user.run(&["bg", "--watch", "(", "--", "true"]).fails(1, "unclosed group");
    user.run(&["bg", "-w", "other", "list"]).fails(1, "options go after it");
    user.run(&["bg", "logs", "nobody"]).fails(1, "No process has the id");
    user.run(&["bg", "kill", "nobody"]).fails(1, "No process has the id");
    assert_eq!(user.json(&["bg", "list", "--all"]), json!({}));
}
