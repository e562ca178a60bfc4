//! What ends with a terminal, and what does not.

use crate::support::*;

const SLEEP: [&str; 2] = ["sleep", "900"];

/// One child of each kind that tries to get away.
async fn start_family(fake: &mut Fake) -> Vec<i32> {
    vec![
        fake.spawn(&["nohup", "sleep", "900"], false).await,
        fake.spawn(&SLEEP, true).await,
        fake.daemonize(&SLEEP).await,
        fake.run("env -i sleep 900 >/dev/null & echo $!").await.trim().parse().unwrap(),
    ]
}

fn survivors(pids: &[i32]) -> Vec<i32> {
    pids.iter().copied().filter(|pid| is_alive(*pid)).collect()
}

#[tokio::test]
async fn an_agent_that_ignores_signals_and_its_detached_children_are_gone_when_disposal_returns() {
    let host = Host::start().await;
    let (mut fake, _) = host.launch_fake().await;
    fake.ignore_signals(&["SIGHUP", "SIGTERM"]).await;
    let mut family = start_family(&mut fake).await;
    family.push(fake.pid);
    assert_eq!(survivors(&family), family);
    let dispose = async || {
        host.dispose(&fake.terminal).await;
        assert_eq!(survivors(&family), [0; 0]);
    };
    tokio::join!(dispose(), dispose());
    assert!(!host.dispose(&fake.terminal).await.existed);
}

#[tokio::test]
async fn a_terminal_that_ends_by_itself_takes_its_detached_children_along() {
    let host = Host::start().await;
    let (mut fake, _) = host.launch_fake().await;
    let family = start_family(&mut fake).await;
    fake.exit(0).await;
    until("the terminal to close", async || host.counts().await.terminals == 0).await;
    assert_eq!(survivors(&family), [0; 0]);
}

#[tokio::test]
async fn even_a_stopped_agent_gets_to_clean_up() {
    let host = Host::start().await;
    let (mut fake, _) = host.launch_fake().await;
    fake.ignore_signals(&["SIGHUP"]).await;
    fake.call::<()>("save_input_on_sigterm", json!([host.path("saved")])).await;
    freeze(fake.pid).await;
    host.dispose(&fake.terminal).await;
    assert!(host.path("saved").exists());
}

#[tokio::test]
async fn shared_services_and_their_children_are_spared_once_detached() {
    let host = Host::with_config("[disposal]\nalso_spare = ['my-service']").await;
    for name in ["tmux", "my-service"] {
        host.install_fake(name);
    }
    let (mut fake, _) = host.launch_fake().await;
    let built_in = fake.daemonize(&["tmux"]).await;
    let its_child = host.next_fake().await.spawn(&SLEEP, true).await;
    let configured = fake.spawn(&["my-service"], true).await;
    host.next_fake().await;
    let attached = fake.spawn(&["tmux"], false).await;
    host.next_fake().await;

    host.dispose(&fake.terminal).await;
    let spared = [built_in, its_child, configured];
    assert_eq!(survivors(&[built_in, its_child, configured, attached, fake.pid]), spared);
    spared.into_iter().for_each(|pid| signal(pid, Signal::KILL));
}

#[tokio::test]
async fn another_terminals_processes_are_untouched() {
    let host = Host::start().await;
    let (doomed, _) = host.launch_fake().await;
    let (mut bystander, _) = host.launch(host.request("other")).await;
    let mut family = start_family(&mut bystander).await;
    family.push(bystander.pid);
    host.dispose(&doomed.terminal).await;
    assert_eq!(survivors(&family), family);
}

async fn a_shells_background_and_stopped_jobs_end_with_it(shell: &str) {
    let host = Host::start().await;
    let mut shell = host.open_shell(shell).await;
    shell.enter("nohup fake &").await;
    let behind = host.next_fake().await.pid;
    let stopped = shell.start_agent("other").await.pid;
    shell.press(CTRL_Z).await;
    shell.run("true").await;
    host.dispose(&shell.terminal).await;
    assert_eq!(survivors(&[behind, stopped]), [0; 0]);
}
in_shells!(a_shells_background_and_stopped_jobs_end_with_it: bash, sh, zsh, fish, dash);
