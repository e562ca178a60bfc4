//! Hooks that find no host, or one that does not answer.

use std::{fs, path::PathBuf};

use super::*;

pub const FOLDER: &str = "run/host.sock.spool";

pub fn spooled(host: &Host) -> Vec<PathBuf> {
    let mut files = super::files::under(&host.path(FOLDER));
    files.retain(|file| !file.file_name().unwrap().to_string_lossy().starts_with('.'));
    files.sort();
    files
}

/// Returns as soon as the hook has, which `Fake::hook` would not while a host is frozen.
pub async fn spool(host: &Host, fake: &mut Fake, event: &str, fields: serde_json::Value) {
    let command = format!("\"$AGENTHOST_BIN\" hook --agent fake '{}' 2>&1; echo $?", fake.payload(event, fields));
    let latest = spooled(host).pop();
    assert_eq!(fake.run(&command).await, "0\n");
    assert_ne!(spooled(host).pop(), latest);
}

/// Whatever the umask, since a host reads no file that others may write.
pub fn write_private(file: &std::path::Path, contents: &[u8]) {
    agenthost_sys::files::write_atomically(file, contents, 0o600).unwrap();
}

#[tokio::test]
async fn hooks_are_replayed_in_order_and_once() {
    let mut host = Host::start().await;
    let (mut fake, _) = host.launch_fake().await;
    host.crash().await;
    for event in ["UserPromptSubmit", "Stop", "UserPromptSubmit", "Stop", "UserPromptSubmit"] {
        fake.hook(event).await;
    }
    fake.hook_with("PermissionRequest", json!({"message": "May I?"})).await;
    let copies: Vec<_> = spooled(&host).into_iter().map(|file| (fs::read(&file).unwrap(), file)).collect();
    host.start_again().await;
    let binding = host.list().await.remove(0);
    assert_eq!((binding.state(), &*binding.detail, binding.turns_finished), (AgentState::Waiting, "May I?", 2));
    until("the spool to be emptied", async || spooled(&host).is_empty()).await;

    // As if the host had died between saving their effects and deleting them.
    host.crash().await;
    copies.iter().for_each(|(contents, file)| write_private(file, contents));
    host.start_again().await;
    assert_eq!(host.list().await, [binding]);
}

#[tokio::test]
async fn an_agent_that_started_with_no_host_is_bound_with_its_pid() {
    let mut host = Host::start().await;
    let terminal = host.open_shell("bash").await.terminal;
    host.type_in(&terminal, "fake\n").await;
    let mut fake = host.next_fake().await;
    host.crash().await;
    fake.hook("SessionStart").await;
    host.start_again().await;
    assert_eq!(host.binding(&terminal).await.unwrap().pid, fake.pid);
}

#[tokio::test]
async fn a_replay_never_revives_an_ended_session() {
    let mut host = Host::start().await;
    let mut before = host.open_shell("bash").await.start_agent("fake").await;
    let mut meanwhile = host.open_shell("bash").await.start_agent("fake").await;
    before.hook("SessionEnd").await;
    host.crash().await;
    meanwhile.hook("SessionEnd").await;
    for fake in [&mut before, &mut meanwhile] {
        for event in ["Stop", "UserPromptSubmit", "SessionStart"] {
            fake.hook(event).await;
        }
    }
    host.start_again().await;
    assert_eq!(host.list().await, []);
}

/// `cut_off` keeps the host from taking a turn's hooks, and returns what lets it go on.
async fn assert_a_spooled_turn_counts_once<Restore: FnOnce()>(cut_off: impl AsyncFnOnce(i32) -> Restore) {
    let host = Host::with_config(PATIENT).await;
    let (mut fake, _) = host.launch_fake().await;
    let turn = prompt(&host, &fake.terminal, "work").await;
    fake.read_until("work\n").await;
    let restore = cut_off(host.pid()).await;
    spool(&host, &mut fake, "UserPromptSubmit", json!({"prompt": "work"})).await;
    spool(&host, &mut fake, "Stop", json!({"last_assistant_message": "done"})).await;
    restore();

    assert_eq!(outcome(&host, &turn).await, completed("done"));
    until("the spool to be emptied", async || spooled(&host).is_empty()).await;
    let binding = host.list().await.remove(0);
    assert_eq!((binding.state(), binding.turns_finished), (AgentState::Idle, 1));
}

#[tokio::test]
async fn a_frozen_host_takes_the_hooks_that_gave_up_on_it_when_it_goes_on() {
    assert_a_spooled_turn_counts_once(async |host| {
        freeze(host).await;
        move || signal(host, Signal::CONT)
    })
    .await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn hooks_that_found_the_host_out_of_descriptors_count_once_it_has_some() {
    assert_a_spooled_turn_counts_once(async |host| starve_of_descriptors(host)).await;
}

#[tokio::test]
async fn a_live_hook_does_not_overtake_one_that_was_spooled_late() {
    let mut host = Host::start().await;
    let (mut fake, _) = host.launch_fake().await;
    host.crash().await;
    fake.hook("UserPromptSubmit").await;
    fake.hook("Stop").await;
    fake.hook("UserPromptSubmit").await;
    fs::rename(host.path(FOLDER), host.path("late")).unwrap();
    host.start_again().await;
    fs::rename(host.path("late"), host.path(FOLDER)).unwrap();
    fake.hook("Stop").await;
    until("both turns to count", async || host.list().await[0].turns_finished == 2).await;
}

#[tokio::test]
async fn a_full_spool_drops_its_oldest_and_unreadable_files_are_skipped() {
    let mut host = Host::start().await;
    let (mut fake, _) = host.launch_fake().await;
    host.crash().await;
    // A file's name says how large it is.
    let huge = host.write(&format!("{FOLDER}/{:020}-1.{}", 0, 256 << 20), "");
    spool(&host, &mut fake, "UserPromptSubmit", json!({})).await;
    assert!(!huge.exists());
    let junk: Vec<_> = (0..10_005).map(|at| host.write(&format!("{FOLDER}/{at:020}-1.4"), "junk")).collect();
    spool(&host, &mut fake, "Stop", json!({})).await;
    assert!(spooled(&host).len() <= 10_000 && !junk[0].exists() && junk[100].exists());
    junk[101..].iter().for_each(|file| fs::remove_file(file).unwrap());

    host.start_again().await;
    assert_eq!(host.list().await[0].turns_finished, 1);
    assert_contains(&host.log(), "its file in the spool");
}

#[tokio::test]
async fn an_external_agent_is_registered_from_the_spool_unless_that_is_from_an_earlier_boot() {
    let mut host = Host::start().await;
    host.crash().await;
    for terminal in ["earlier", "today"] {
        let mut hook = host.command(BIN);
        hook.args(["hook", "--agent", "fake", "--event", "Start"]).env("AGENTHOST_TERMINAL_ID", terminal);
        hook.env("AGENTHOST_WORKSPACE_ID", host.workspace());
        assert!(hook.status().unwrap().success());
    }
    let file = &spooled(&host)[0];
    let contents = fs::read(file).unwrap();
    let at = contents.windows(9).position(|part| part == br#""scope":""#).unwrap() + 9;
    fs::write(file, [&contents[..at], b"another", &contents[at..]].concat()).unwrap();
    host.start_again().await;
    assert_eq!(host.list().await.iter().map(|binding| &binding.terminal_id).collect::<Vec<_>>(), ["today"]);
}

#[tokio::test]
async fn a_spooled_hook_that_names_a_dead_agent_binds_nothing() {
    let mut host = Host::start().await;
    host.crash().await;
    let mut dead = host.command("true").spawn().unwrap();
    dead.wait().unwrap();
    let mut hook = host.command(BIN);
    hook.args(["hook", "--agent", "fake", "--event", "Start", "--pid", &dead.id().to_string()]);
    hook.env("AGENTHOST_TERMINAL_ID", "theirs").env("AGENTHOST_WORKSPACE_ID", host.workspace());
    assert!(hook.status().unwrap().success() && !spooled(&host).is_empty());
    host.start_again().await;
    assert_eq!(host.list().await, []);
}

#[tokio::test]
async fn after_a_stop_hooks_leave_nothing() {
    let host = Host::start().await;
    ok(host.client.host().stop(StopRequest {})).await;
    let mut hook = host.command(BIN);
    hook.args(["hook", "--agent", "fake", "--event", "Start"]).env("AGENTHOST_TERMINAL_ID", "theirs");
    assert_eq!(Ran::of(hook).await.code, Some(0));
    assert!(!host.path(FOLDER).exists());
}
