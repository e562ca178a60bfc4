use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use agenthost_core::{BackgroundId, ProcessSpec};

use super::*;
use crate::keeper::protocol::{self, Greeting, Held, Order, Reply, Request, receive, send};
use crate::store::write_label;

/// The test plays a keeper that stops just as it has taken the order.
#[tokio::test(flavor = "multi_thread")]
async fn a_child_that_starts_after_its_caller_gave_up_is_ended_and_released() {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    let (listener, state_dir) =
        (UnixListener::bind(folder.path().join(protocol::SOCKET)).unwrap(), folder.path().into());
    let (resume, resumed) = std::sync::mpsc::channel();
    let keeper = std::thread::spawn(move || {
        let (host, mut child) = (listener.accept().unwrap().0, None);
        host.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        send(&host, &Greeting { version: 1, pid: std::process::id() as i32, held: 0 }, None).unwrap();
        loop {
            match receive::<Request>(&host).unwrap().0.order.unwrap() {
                Order::Spawn(spec) => {
                    resumed.recv().unwrap();
                    let mut sleep = Command::new("sleep");
                    let child = child.insert(sleep.arg("60").process_group(0).stdout(Stdio::piped()).spawn().unwrap());
                    let id = process::inspect(child.id() as i32).unwrap().unwrap().id;
                    let held = Some(Held { pid: id.pid, started: id.started, ..spec.held });
                    send(&host, &Reply { held, errno: 0 }, child.stdout.as_ref().map(AsFd::as_fd)).unwrap();
                }
                Order::Release(_) => return child.unwrap().try_wait().unwrap(),
                _ => send(&host, &Reply::default(), None).unwrap(),
            }
        }
    });
    let attached = slow::blocking(|| Keeper::attach(state_dir, "unused".into())).await;
    let children = Children { keeper: attached.unwrap().0, spare: [].into() };
    let (id, (command, workspace, cwd, address, notify, patterns)) =
        (BackgroundId::from_random(crate::secrets::random()), Default::default());
    let (name, started_at) = (id.to_string(), SystemTime::now());
    let spec =
        ProcessSpec { id, command, workspace, cwd, address, notify, patterns, started_at, request: None, wakes: None };
    let (label, (tape_bytes, words, cwd, env, pty)) = (write_label(&Label::Process(spec.into())), Default::default());

    let refused = children.spawn(Spawn { name, label, tape_bytes, words, cwd, env, pty }, Some(Duration::ZERO)).await;
    assert_eq!(refused.unwrap_err().reason, Reason::KeeperStuck);
    resume.send(()).unwrap();
    assert_eq!(keeper.join().unwrap().unwrap().signal(), Some(libc::SIGTERM));
}
