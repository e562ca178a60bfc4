use std::{fs, path::Path};

use super::*;

async fn start() -> Host {
    let host = Host::start().await;
    host.write("work/src/kept.txt", "one");
    host.write("work/.gitignore", "*.log");
    sh(&host, &host.workspace(), "git init -q -b main && git add . && commit");
    host
}

#[track_caller]
fn sh(host: &Host, folder: &str, script: &str) -> String {
    let commit = "commit() { git -c user.name=test -c user.email=test@example.com commit -qam work --allow-empty; }";
    let done = host.command("sh").args(["-c", &format!("{commit}; {script}")]).current_dir(folder).output().unwrap();
    assert!(done.status.success(), "{done:?}");
    String::from_utf8(done.stdout).unwrap()
}

fn on(host: &Host, branch: &str) -> GetOrCreateRequest {
    GetOrCreateRequest { worktree: branch.into(), ..echo(host) }
}

fn branches(host: &Host) -> String {
    sh(host, &host.workspace(), "git branch --format='%(refname:short)' | xargs")
}

#[tokio::test]
async fn one_without_work_leaves_no_trace_also_when_its_agent_died_with_no_host() {
    let mut host = start().await;
    let request = GetOrCreateRequest { cwd: format!("{}/src", host.workspace()), ..on(&host, "night/a") };
    let calls = [(); 4].map(|()| host.get_or_create(request.clone()));
    let mut created = Vec::new();
    for call in calls {
        created.extend(Some(call.outcome().await.unwrap()).filter(|it| it.created).and_then(|it| it.binding));
    }
    let [binding] = &created[..] else { panic!("{created:?}") };
    assert_eq!((&*binding.branch, &binding.cwd), ("night/a", &format!("{}/src", binding.worktree)));
    assert_eq!(sh(&host, &binding.cwd, "git branch --show-current; cat kept.txt"), "night/a\none");
    assert_eq!(sh(&host, &host.workspace(), "git status --porcelain"), "");

    host.crash().await;
    signal(binding.pid, Signal::KILL);
    host.start_again().await;
    until("the terminal to be gone", async || host.counts().await.terminals == 0).await;
    assert_eq!((branches(&host).trim(), host.path("work/.agenthost").exists()), ("main", false));
}

#[tokio::test]
async fn every_kind_of_work_keeps_it_and_a_later_launch_goes_on_there() {
    let host = start().await;
    let kinds = [
        "echo two >src/kept.txt",
        "touch new",
        "touch ignored.log",
        "commit",
        "git checkout -q --detach && commit",
        "git checkout -q --detach && commit && git checkout -q -",
    ];
    for (number, work) in kinds.into_iter().enumerate() {
        let binding = launch(&host, on(&host, &format!("b{number}"))).await;
        sh(&host, &binding.worktree, &format!("git config status.showUntrackedFiles no; {work}"));
        host.dispose(&binding.terminal_id).await;
        assert!(Path::new(&binding.worktree).join("src").exists(), "{work}");
    }
    let again = launch(&host, on(&host, "b1")).await;
    assert!(Path::new(&again.worktree).join("new").exists());
    assert_eq!(branches(&host).trim(), "b0 b1 b2 b3 b4 b5 main");
}

#[tokio::test]
async fn a_branch_that_was_there_stays_and_a_deleted_worktree_is_made_again() {
    let host = start().await;
    let first = launch(&host, on(&host, "old")).await;
    sh(&host, &first.worktree, "commit");
    host.dispose(&first.terminal_id).await;
    fs::remove_dir_all(&first.worktree).unwrap();

    let second = launch(&host, on(&host, "old")).await;
    assert_eq!(sh(&host, &second.worktree, "git rev-list --count HEAD"), "2\n");
    host.dispose(&second.terminal_id).await;
    assert_eq!((branches(&host).trim(), Path::new(&second.worktree).exists()), ("main old", false));
}

#[tokio::test]
async fn a_checkout_that_outlives_its_host_is_waited_for() {
    let mut host = start().await;
    let (entered, gate) = (host.path("home/entered"), host.path("home/gate"));
    let filter = format!("touch {}; until [ -e {} ]; do sleep 0.02; done; cat", entered.display(), gate.display());
    host.write("work/.git/info/attributes", "kept.txt filter=slow");
    sh(&host, &host.workspace(), &format!("git config filter.slow.smudge '{filter}'"));
    host.get_or_create(on(&host, "slow"));
    until("git is checking out", async || entered.exists()).await;
    host.crash().await;
    host.start_again().await;

    let again = host
        .get_or_create(GetOrCreateRequest { initial_command: "cat src/kept.txt; exit 1".into(), ..on(&host, "slow") });
    // Time in which a launch that did not wait would have ended.
    launch(&host, echo(&host)).await;
    assert!(!again.is_finished());
    fs::write(&gate, "").unwrap();
    assert_contains(again.outcome().await.unwrap_err().message(), "ended with:\none");
    assert!(!host.path("work/.agenthost").exists());
}

#[tokio::test]
async fn a_branch_of_origin_is_the_start_and_a_folder_in_use_stays() {
    let host = start().await;
    sh(
        &host,
        &host.workspace(),
        "commit && git update-ref refs/remotes/origin/theirs HEAD && git reset -q --hard HEAD~",
    );
    let binding = launch(&host, on(&host, "theirs")).await;
    assert_eq!(sh(&host, &binding.worktree, "git rev-list --count HEAD"), "2\n");
    launch(&host, GetOrCreateRequest { cwd: binding.worktree.clone(), ..echo(&host) }).await;
    host.dispose(&binding.terminal_id).await;
    assert!(Path::new(&binding.worktree).exists());
}

#[tokio::test]
async fn what_cannot_have_one_is_refused_before_anything_starts() {
    let host = start().await;
    launch(&host, on(&host, "taken")).await;
    let outside = GetOrCreateRequest { cwd: host.path("home").display().to_string(), ..on(&host, "new") };
    let cases = [
        (outside, "needs a git repository"),
        (on(&host, "main"), "is checked out in"),
        (on(&host, "--force"), "no name for a branch"),
        (on(&host, "../../x"), "no name for a branch"),
        (on(&host, "main/under"), "git worktree"),
        (GetOrCreateRequest { reuse_key: "other".into(), ..on(&host, "taken") }, "in use by terminal"),
    ];
    for (request, why) in cases {
        assert_contains(
            &refused(host.get_or_create(request).outcome().await, Code::InvalidArgument, "BAD_WORKTREE"),
            why,
        );
    }
    let failing = GetOrCreateRequest { initial_command: "exit 1".into(), ..on(&host, "failing") };
    refused(host.get_or_create(failing).outcome().await, Code::FailedPrecondition, "AGENT_EXITED");
    assert_eq!((branches(&host).trim(), host.counts().await.terminals), ("main taken", 1));
}
