use std::{env, fs};

use crate::user::User;

const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/help.txt");

fn commands(help: &str) -> Vec<&str> {
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !matches!(*name, "" | "help")).collect()
}

#[test]
fn the_help_matches_its_snapshot() {
    let user = User::new();
    let top = user.run(&["--help"]).ok();
    let mut all = top.clone();
    for command in commands(&top) {
        let help = user.run(&[command, "--help"]).ok();
        let own_parts: Vec<_> = help.split("\n\n").filter(|part| !part.starts_with("Global options:")).collect();
        all += &format!("\n===== {command}\n{}\n", own_parts.join("\n\n").trim_end());
    }
    if env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::write(SNAPSHOT, &all).unwrap();
    }
    assert!(
        fs::read_to_string(SNAPSHOT).unwrap() == all,
        "run `UPDATE_SNAPSHOTS=1 cargo test --test cli help`:\n{all}"
    );
}

#[test]
fn the_manual_and_the_completions_have_every_command() {
    let user = User::new();
    let (help, completions) = (user.run(&["--help"]).ok(), user.run(&["completions", "fish"]).ok());
    let manual = include_str!("../../docs/cli.md");
    assert!(commands(&help).contains(&"ask"));
    for command in commands(&help) {
        assert!(manual.contains(&format!("`{command} ")) || manual.contains(&format!("`{command}`")), "{command}");
        assert!(completions.contains(&format!("-a \"{command}\"")), "{command}");
    }
}
