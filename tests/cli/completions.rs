//! Completions, with Tab pressed in real shells, and the man pages.

use std::{fs, os::unix::net::UnixListener};

use crate::{
    pty::Pty,
    support::{Host, in_shells},
    user::{BIN, User, eventually, run, text},
};

/// A workspace's id is any text, and must come out as one word that runs nothing.
const AWKWARD: &str = "odd one's $(false) a:b";

in_shells!(tab_offers_live_words_and_fixed_ones: bash, zsh, fish);

async fn tab_offers_live_words_and_fixed_ones(name: &str) {
    let host = Host::start().await;
    host.install("agenthost", &format!("#!/bin/sh\nexec '{BIN}' \"$@\"\n"));
    let launch = ["get-or-create", "echo", "--name"];
    for rest in [&["reviewer"][..], &["far-away", "--workspace", AWKWARD]] {
        assert_eq!(host.run(&[&launch, rest].concat()).await.code, Some(0));
    }
    let mut shell = host.open_shell(name).await;
    // The line is shown and not run: `show` goes in front of it, and prints each word in brackets.
    host.install("show", "#!/bin/sh\nprintf '[%s]' \"$@\"; echo .\n");
    let load = match name {
        "bash" => r#"eval "$(agenthost completions bash)""#,
        "zsh" => r#"bindkey -e; autoload compinit; compinit -u -D; eval "$(agenthost completions zsh)""#,
        _ => "agenthost completions fish | source",
    };
    shell.run(load).await;
    let cases = [
        ("attach rev\t", "[attach][reviewer]".to_owned()),
        ("ask --name=rev\t", "[ask][--name=reviewer]".to_owned()),
        ("run ech\t", "[run][echo]".to_owned()),
        ("screen -w od\tfar\t", format!("[screen][-w][{AWKWARD}][far-away]")),
        ("ask --definition ech\t--keep-w\t", "[ask][--definition][echo][--keep-waiting]".to_owned()),
        ("service unin\t", "[service][uninstall]".to_owned()),
    ];
    for (keys, words) in cases {
        // On a busy machine a completion gives up before the host has answered, and a person presses Tab again.
        let mut screen = String::new();
        for _ in 0..5 {
            shell.enter(&format!("agenthost {keys}\x01show ")).await;
            screen = shell.run("true").await;
            if screen.contains(&format!("[agenthost]{words}.")) {
                break;
            }
        }
        assert!(screen.contains(&format!("[agenthost]{words}.")), "{keys:?}:\n{screen}");
    }
}

fn offered(user: &User, line: &str) -> Vec<String> {
    let answer = user.run(&["completions", "fish", "--line", line]).ok();
    answer.lines().map(|line| line.split('\t').next().unwrap().to_owned()).collect()
}

#[test]
fn each_kind_of_argument_has_its_own_words() {
    let (user, ended) = User::with_echo();
    user.run(&["ask", "echo", "hello"]).ok();
    let session = text(&user.echo()["agentSessionId"]);
    user.run(&["kill", &ended]).ok();
    let terminal = text(&user.json(&["get-or-create", "echo", "--name", "n"])["binding"]["terminalId"]);
    let process = user.run(&["bg", "--", "true"]).ok();
    for (line, words) in [
        ("agenthost --json kill ", vec![&*terminal, "echo", "n"]),
        ("A=1 agenthost respond --approve 'aht", vec![&terminal]),
        ("agenthost hooks install claude ec", vec!["echo"]),
        ("agenthost bg logs ", vec![process.trim()]),
        ("agenthost resume ", vec![&session]),
        ("agenthost list -w ", vec![user.home()]),
        ("agenthost attach -w elsewhere ", vec![]),
    ] {
        eventually(line, || offered(&user, line) == words);
    }
    for line in ["", "agenthost at", "agenthost ask echo ", "agenthost attach --", "agenthost bg -- agenthost attach "]
    {
        user.run(&["completions", "bash", "--line", line]).fails(9, "");
    }
}

#[test]
fn a_completion_starts_no_host_and_waits_for_none() {
    let user = User::new();
    eventually("the catalog is offered", || offered(&user, "agenthost ask cla") == ["claude"]);
    assert!(offered(&user, "agenthost attach ").is_empty() && !user.path(".local/state").exists());

    let _never_answers = UnixListener::bind(user.path("frozen")).unwrap();
    assert!(offered(&user, "agenthost --socket ~/frozen attach ").is_empty());
}

#[test]
fn an_installed_binary_installs_its_own_man_pages() {
    let user = User::new();
    assert!(user.run(&["man", "bg", "logs"]).ok().contains(".TH agenthost-bg-logs 1"));
    user.run(&["man", "nothing"]).fails(1, "There is no command \"nothing\"");
    user.run(&["man", "--install", "pages"]).ok();
    let page = |name: &str| fs::read_to_string(user.path(&format!("pages/man1/{name}.1")));
    assert!(page("agenthost-service-install").unwrap().contains(r"\-\-print"));
    assert!(page("agenthost").unwrap().contains(r"agenthost\-ask(1)") && page("agenthost-keeper").is_err());
}

#[test]
#[ignore = "needs man: run `.ci/run shells`"]
fn man_finds_the_pages_and_shows_them() {
    let user = User::new();
    let (bin, program) = (user.path("prefix/bin"), user.path("prefix/bin/agenthost"));
    fs::create_dir_all(&bin).unwrap();
    run(user.program("cp").arg(BIN).arg(&program)).ok();
    run(user.program(program.to_str().unwrap()).args(["man", "--install"])).ok();
    let path = format!("{}:/usr/bin:/bin", bin.display());
    let shown = run(user.program("man").args(["--warnings", "agenthost-ask"]).env("PATH", path));
    assert!(shown.stdout.contains("Exit codes") && shown.stderr.is_empty(), "{shown:?}");

    let mut command = user.command(&["man", "stop"]);
    command.env("MANPAGER", "cat");
    Pty::start(command).wait_for("stop the host");
}
