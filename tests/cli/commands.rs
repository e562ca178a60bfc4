use std::{fs, io, process::Stdio};

use serde_json::{Value, json};

use crate::user::{BIN, User, eventually, exit_of, run};

#[test]
fn the_tables_show_a_live_agent_until_it_is_killed() {
    let (user, terminal) = User::with_echo();
    for command in [&["list"][..], &["list", "--all"], &["find", "echo"], &["wait", &terminal], &["explain", "echo"]] {
        let table = user.run(command).ok();
        let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().take(3).collect();
        assert_eq!(row, [&terminal, "echo", "idle"], "{command:?}");
    }
    assert!(user.run(&["terminals"]).ok().contains(&terminal));
    assert!(user.run(&["workspaces"]).ok().contains(user.home()));
    assert!(user.run(&["agents"]).ok().lines().any(|row| row.starts_with("claude ")));
    assert_eq!(user.run(&["list", "--all", "--agent", "claude"]).ok(), "");
    eventually("the agent has drawn", || user.run(&["screen", "echo"]).ok().contains("replies with its prompt"));

    user.run(&["kill", &terminal]).ok();
    user.run(&["kill", &terminal]).fails(9, "is open");
    user.run(&["find", "echo"]).fails(9, "No matching echo");
    user.run(&["screen", "echo"]).fails(1, "No echo is live");
}

#[test]
fn clear_forgets_the_agent_and_kill_can_close_the_whole_workspace() {
    let (user, terminal) = User::with_echo();
    user.run(&["clear", "echo"]).ok();
    user.run(&["clear", &terminal]).fails(9, "no agent");
    user.run(&["get-or-create", "echo"]).ok();
    assert_eq!(user.json(&["kill", "--whole-workspace"]), json!({"terminalsClosed": 2}));
}

#[test]
fn json_is_protobuf_json() {
    let (user, _) = User::with_echo();
    let (binding, status) = (user.echo(), user.json(&["status"]));
    assert_eq!(binding["state"], "AGENT_STATE_IDLE");
    assert!(humantime::parse_rfc3339(binding["startedAt"].as_str().unwrap()).is_ok());
    assert_eq!(status["limits"]["terminals_per_workspace"], "1000");
}

#[test]
fn watch_waits_for_a_host_and_prints_an_agents_life() {
    let user = User::new();
    let (readable, json) = (user.start(&["watch", "--all"]), user.start(&["watch", "--json"]));
    eventually("the watch says that it waits", || readable.stderr().contains("Still trying"));
    user.run(&["get-or-create", "echo"]).ok();
    eventually("both have caught up", || readable.stdout().contains("idle") && json.stdout().contains("IDLE"));
    user.run(&["ask", "echo", "hi"]).ok();
    user.run(&["kill", "echo"]).ok();
    eventually("both see it go", || {
        readable.stdout().contains("terminal disposed") && json.stdout().contains("DISPOSED")
    });
    let mut states: Vec<_> =
        readable.stdout().lines().map(|line| line.split_whitespace().nth(3).unwrap().to_owned()).collect();
    states.dedup();
    assert_eq!(states, ["idle", "working", "idle", "removed"]);
    let messages: Vec<Value> = json.stdout().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(messages[0]["snapshot"]["workspaceId"], user.home());
}

#[test]
fn a_closed_pipe_is_no_error_and_hides_no_failure() {
    let (user, _) = User::with_echo();
    let failing = ["ask", "echo", "echo:fail", "--json"];
    for (command, code) in
        [(&["list"][..], 0), (&["watch"], 0), (&["completions", "bash"], 0), (&["--help"], 0), (&failing, 5)]
    {
        let (_, writer) = io::pipe().unwrap();
        let (stdout, stderr) = (Stdio::from(writer.try_clone().unwrap()), Stdio::from(writer));
        let mut child = user.command(command).stdout(stdout).stderr(stderr).spawn().unwrap();
        assert_eq!(exit_of(&mut child).code(), Some(code), "{command:?}");
    }
}

#[test]
fn watch_ends_with_its_reader_even_when_nothing_changes() {
    let (user, terminal) = User::with_echo();
    let first = run(user.program("sh").args(["-c", r#""$0" watch | head -n 1"#, BIN])).ok();
    assert!(first.contains(&terminal));
}

#[test]
fn no_command_lets_another_programs_text_act_on_the_terminal() {
    const RUDE: &str = "rude\x1b[2J\u{9b}2J\x07";
    let (user, _) = User::with_echo();
    let question = json!({"hook_event_name": "PermissionRequest", "message": RUDE}).to_string();
    let mut hook = user.command(&["hook", "--agent", "echo", "--pid", &std::process::id().to_string(), &question]);
    hook.envs([("AGENTHOST_TERMINAL_ID", "outside"), ("AGENTHOST_WORKSPACE_ID", RUDE)]);
    eventually("the hook is applied", || {
        run(&mut hook).ok().is_empty() && user.run(&["explain", "outside"]).code == Some(0)
    });
    let watch = user.start(&["watch", "--all"]);
    eventually("the watch has printed", || watch.stdout().contains("rude"));
    let failing_launch = ["get-or-create", "echo", "-w", RUDE, "--cwd", RUDE];
    let commands = [&["list", "--all"][..], &["workspaces"], &["explain", "outside"], &["kill", RUDE], &failing_launch];
    let printed =
        commands.into_iter().flat_map(|command| [user.run(command), user.run(&[command, &["--json"]].concat())]);
    for text in printed.map(|done| done.stdout + &done.stderr).chain([watch.stdout()]) {
        assert!(text.contains("rude") && !text.contains(|char: char| char.is_control() && char != '\n'), "{text:?}");
    }
}

#[test]
fn doctor_names_the_fix_for_a_missing_host_agent_or_config() {
    let user = User::new();
    assert!(user.run(&["doctor"]).fails(1, "").stdout.contains("`agenthost serve` starts one"));
    user.write(".config/agenthost/config.toml", "[agents.ghost]\ncommand = 'no-such-program'");
    user.run(&["get-or-create", "echo"]).ok();
    assert!(!user.run(&["doctor", "echo"]).ok().contains("ghost"));
    assert!(user.run(&["doctor", "ghost"]).fails(1, "").stdout.contains("set `agents.ghost.command`"));
    user.run(&["doctor", "nobody"]).fails(1, "ghost");
    user.write(".config/agenthost/config.toml", "no_such_key = 1");
    assert!(user.run(&["doctor", "echo", "--json"]).fails(1, "").stdout.contains("no_such_key"));
}

#[test]
fn hooks_are_installed_and_taken_out_and_one_agents_error_holds_up_no_other() {
    let user = User::new();
    let settings = user.write(".claude/settings.json", r#"{"theme": "dark"}"#);
    let read = || fs::read_to_string(&settings).unwrap();
    user.run(&["hooks", "install", "nobody", "claude"]).fails(1, "nobody");
    assert!(read().contains("hook --agent claude"));
    user.run(&["hooks", "uninstall", "claude"]).ok();
    assert_eq!(serde_json::from_str::<Value>(&read()).unwrap(), json!({"theme": "dark"}));
}

#[test]
fn an_error_names_a_command_where_the_host_names_an_rpc() {
    let (user, _) = User::with_echo();
    user.run(&["screen", "ListTerminals"]).fails(1, r#"id "ListTerminals". `agenthost terminals` shows"#);
    user.run(&["bg", "logs", "x"]).fails(1, "`agenthost bg list --all` shows");
    user.run(&["wait", "--turn", "x"]).fails(1, "from `agenthost ask`");
}
