use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    pty::Pty,
    user::{User, eventually, run, signal, text},
};

const SCHEMA: &str = "\u{feff}{\"type\": \"object\",\r\n\"required\": [\"ok\"]}\r\n";

fn in_repository() -> User {
    let user = User::new();
    let script =
        "echo '*' >.gitignore; git init -q; git -c user.name=t -c user.email=t@example.com commit -qm 1 --allow-empty";
    run(user.program("sh").args(["-c", script])).ok();
    user
}

fn turns(user: &User) -> Vec<Value> {
    user.json(&["log"])["turns"].as_array().cloned().unwrap_or_default()
}

fn until_working(user: &User) {
    eventually("the agent works", || user.run(&["list"]).stdout.contains("working"));
}

#[track_caller]
fn assert_nothing_is_left(user: &User) {
    assert_eq!(user.json(&["status"])["counts"], json!({}));
    assert!(!user.path(".agenthost").exists());
}

#[test]
fn it_prints_the_json_of_the_reply_and_a_repeat_launches_nothing() {
    let user = in_repository();
    user.write("schema.json", SCHEMA);
    let args = ["run", "echo", "--schema", "schema.json", "--request-id", "a/1", "--worktree", r#"It is {"ok": 1}."#];
    assert_eq!(user.run(&args).fails(0, "no work on the branch agenthost/a-1").stdout, "{\"ok\":1}\n");
    assert_nothing_is_left(&user);

    let again = user.json(&args);
    assert_eq!(
        [&again["result"], &again["branch"], &again["worktree"]],
        [&json!({"ok": 1}), &json!("agenthost/a-1"), &Value::Null]
    );
    assert_eq!(turns(&user).len(), 1);
    user.run(&["run", "echo", "another task", "--request-id", "a/1"]).fails(1, "already used for another text");
    assert_nothing_is_left(&user);
}

#[test]
fn a_reply_that_never_fits_is_asked_for_three_times_in_all() {
    let user = User::new();
    user.write("schema.json", SCHEMA);
    for _ in 0..2 {
        let done = user.run(&["run", "echo", "prose", "--schema", "schema.json", "--request-id", "r"]);
        assert_eq!(done.fails(5, "does not fit the schema").stdout, "");
        assert_eq!(turns(&user).len(), 3);
    }
    assert_nothing_is_left(&user);
}

#[test]
fn a_job_outlives_its_caller_and_keeps_the_worktree_that_has_work() {
    let user = in_repository();
    let args = [
        "run",
        "echo",
        "echo:ask",
        "--otherwise",
        "ask",
        "--keep-waiting",
        "--name",
        "job",
        "--worktree",
        "b",
        "--request-id",
        "r",
    ];
    let first = user.start(&args);
    eventually("it asks", || first.stderr().contains("waiting"));
    drop(first);
    let folder = text(&user.echo()["worktree"]);
    std::fs::write(format!("{folder}/made"), "").unwrap();

    let second = user.start(&[&["--json"], &args[..]].concat());
    eventually("it is picked up", || second.stderr().contains("picked up"));
    user.run(&["respond", "job", "--text", "yes"]).ok();
    let outcome: Value = serde_json::from_str(&second.finish().ok()).unwrap();
    assert_eq!([&outcome["result"], &outcome["worktree"], &outcome["name"]], ["yes", &folder, "job"]);
    assert_eq!((turns(&user).len(), user.json(&["status"])["counts"].take()), (1, json!({})));
}

#[test]
fn the_host_enforces_max_time_when_the_caller_has_died() {
    let user = in_repository();
    let args = ["run", "echo", "echo:wait", "--max-time", "6s", "--worktree", "b", "--request-id", "r"];
    let caller = user.start(&args);
    eventually("it has started", || caller.stderr().contains("started the job"));
    drop(caller);
    eventually("the host has closed it", || user.json(&["status"])["counts"] == json!({}));
    assert_nothing_is_left(&user);
    user.run(&args).fails(124, "passed");
}

#[test]
fn questions_are_denied_by_default_ctrl_c_leaves_nothing_and_keep_leaves_the_agent() {
    let user = User::new();
    let denied = user.run(&["--json", "run", "echo", "echo:ask May I?"]).fails(4, "1 denied call");
    assert_eq!(serde_json::from_str::<Value>(&denied.stdout).unwrap()["denied"], json!(["May I?"]));
    let running = user.start(&["run", "echo", "echo:wait"]);
    until_working(&user);
    eventually("it follows the turn", || running.stderr().contains("running"));
    signal(&running.child, Signal::INT);
    running.finish().fails(130, "cancelling");
    assert_nothing_is_left(&user);

    assert_eq!(user.run(&["run", "echo", "one", "--keep", "--name", "kept"]).ok(), "one\n");
    assert_eq!(user.run(&["ask", "kept", "two"]).ok(), "two\n");
}

#[test]
fn a_person_who_interrupts_a_job_in_its_terminal_keeps_the_agent() {
    let user = User::new();
    let running = user.start(&["run", "echo", "echo:wait"]);
    until_working(&user);
    let viewer = Pty::start(user.command(&["attach", "echo"]));
    viewer.wait_for("echo:wait");
    viewer.press("\x1b");
    running.finish().fails(4, "interrupted");
    viewer.press("mine now\r");
    eventually("the person's turn", || turns(&user).iter().any(|turn| turn["reply"] == "mine now"));
}

#[test]
fn a_turn_that_the_job_did_not_prompt_is_under_its_policy_too() {
    let user = User::new();
    let job = user.start(&["run", "echo", "echo:wait", "--name", "job"]);
    until_working(&user);
    // With a viewer, an interrupted job leaves its agent for another caller.
    let viewer = Pty::start(user.command(&["attach", "job"]));
    viewer.wait_for("echo:wait");
    viewer.press("\x1b");
    job.finish().fails(4, "interrupted");
    let asked = user.run(&["--json", "ask", "job", "echo:ask May I?"]);
    assert_eq!(serde_json::from_str::<Value>(&asked.stdout).unwrap()["denied"], json!(["May I?"]));
}

#[test]
fn a_finished_job_is_resumed_with_its_name_and_in_its_worktree() {
    let user = in_repository();
    user.write("src/kept", "");
    let commit = "git add -f src/kept; git -c user.name=t -c user.email=t@example.com commit -qm 2";
    run(user.program("sh").args(["-c", commit])).ok();
    let folder = format!("{}/src", user.home());
    for branch in ["a", "b"] {
        user.run(&["run", "echo", "hi", "--name", "job", "--worktree", branch, "--cwd", &folder]).ok();
    }
    user.run(&["resume", "--all"]).ok();
    let bindings = user.json(&["list"])["bindings"].take();
    for (branch, name) in [("b", json!("job")), ("a", Value::Null)] {
        let binding = bindings.as_array().unwrap().iter().find(|it| it["branch"] == branch).unwrap();
        assert_eq!((&binding["name"], text(&binding["cwd"])), (&name, format!("{}/src", text(&binding["worktree"]))));
    }
}

#[test]
fn a_resume_follows_a_renamed_branch_and_never_starts_from_another_checkout() {
    let user = in_repository();
    user.run(&["ask", "echo", "hi", "--worktree", "old"]).ok();
    let binding = user.echo();
    run(user.program("git").args(["branch", "-m", "old", "new"])).ok();
    user.run(&["kill", &text(&binding["terminalId"])]).ok();
    assert_eq!(user.json(&["resume", "--last"])["binding"]["cwd"], binding["cwd"]);

    run(user.program("git").args(["worktree", "add", "-q", "linked"])).ok();
    let in_linked = |args: &[&str]| run(user.command(args).current_dir(user.path("linked")));
    in_linked(&["run", "echo", "hi", "--worktree", "job"]).ok();
    in_linked(&["resume", "--last"]).fails(1, "--worktree BRANCH");
}

#[test]
fn bad_input_starts_nothing_and_is_json_with_a_reason() {
    let user = User::new();
    user.write("broken.json", r#"{"type": 3}"#);
    let cases: [(&[&str], &str, &str); 5] = [
        (&["--schema", "broken.json"], "INVALID_ARGUMENT", "The schema is broken"),
        (&["--schema", "absent.json"], "COMMAND_FAILED", "Cannot read the schema"),
        (&["--worktree"], "BAD_WORKTREE", "needs a git repository"),
        (&["--model", "big"], "INVALID_ARGUMENT", "echo takes no model"),
        (&["--allow", "shell"], "INVALID_ARGUMENT", "shell"),
    ];
    for (options, reason, why) in cases {
        let done = user.run(&[&["--json", "run", "echo", "hi"], options].concat()).fails(1, why);
        let error = &serde_json::from_str::<Value>(&done.stdout).unwrap()["error"];
        assert!(error["reason"] == reason && text(&error["message"]).contains(why), "{error}");
    }
    assert_eq!(turns(&user), [] as [Value; 0]);
    assert_nothing_is_left(&user);
}
