//! Looks at the processes that a test has caused.

use std::{ffi::OsStr, fs, path::Path};

use rustix::process::{Signal, kill_process};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::until;

fn table(which: ProcessesToUpdate, detail: ProcessRefreshKind) -> System {
    let mut system = System::new().unwrap();
    system.refresh_processes_specifics(which, false, detail.without_tasks());
    system
}

fn status(pid: i32) -> Option<ProcessStatus> {
    let pid = Pid::from_u32(pid as u32);
    table(ProcessesToUpdate::Some(&[pid]), ProcessRefreshKind::nothing()).process(pid).map(|process| process.status())
}

fn has_ended(status: ProcessStatus) -> bool {
    matches!(status, ProcessStatus::Zombie | ProcessStatus::Dead)
}

/// Under `nohup` or in a shell's background job, what a test starts would ignore the signals that the test sends.
#[allow(unsafe_code)]
pub(super) fn stop_ignoring_signals() {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: this restores a default action, and no test installs a handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// A zombie is not alive.
pub fn is_alive(pid: i32) -> bool {
    status(pid).is_some_and(|status| !has_ended(status))
}

pub fn is_stopped(pid: i32) -> bool {
    status(pid) == Some(ProcessStatus::Stop)
}

/// Linux shows a zombie once the first thread has ended, while the others still hold its files and sockets.
pub fn is_gone(pid: i32) -> bool {
    !is_alive(pid) && !fs::read_dir(format!("/proc/{pid}/task")).is_ok_and(|threads| threads.count() > 1)
}

pub async fn until_gone(pid: i32) {
    until(&format!("process {pid} to end"), async || is_gone(pid)).await;
}

pub fn signal(pid: i32, signal: Signal) {
    kill_process(rustix::process::Pid::from_raw(pid).unwrap(), signal).unwrap();
}

/// Stops the process. Its threads can run on for a while after the signal has been sent.
pub async fn freeze(pid: i32) {
    signal(pid, Signal::STOP);
    until(&format!("process {pid} to stop"), async || is_stopped(pid)).await;
}

/// Keeps the process from opening anything. Returns what gives it its descriptors back.
#[cfg(target_os = "linux")]
pub fn starve_of_descriptors(pid: i32) -> impl FnOnce() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
    let set_limit = move |limit| prlimit(Pid::from_raw(pid), Resource::Nofile, limit).unwrap();
    let usual = set_limit(Rlimit { current: Some(0), ..getrlimit(Resource::Nofile) });
    move || {
        set_limit(usual);
    }
}

/// Zombies included.
pub fn children_of(parent: i32) -> Vec<i32> {
    let table = table(ProcessesToUpdate::All, ProcessRefreshKind::nothing());
    let children = table.processes().values().filter(|child| child.parent() == Some(Pid::from_u32(parent as u32)));
    children.map(|child| child.pid().as_u32() as i32).collect()
}

/// The pid and command line of each live process that started with `entry` (`NAME=value`) in its environment,
/// or works in `folder`. The keeper has no environment.
pub fn processes_marked_by(entry: &str, folder: &Path) -> Vec<(i32, String)> {
    let detail = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always).with_cmd(UpdateKind::Always);
    table(ProcessesToUpdate::All, detail.with_cwd(UpdateKind::Always))
        .processes()
        .values()
        .filter(|process| !has_ended(process.status()))
        .filter(|process| {
            process.environ().iter().any(|known| known == entry)
                || process.cwd().is_some_and(|cwd| cwd.starts_with(folder))
        })
        .map(|process| (process.pid().as_u32() as i32, process.cmd().join(OsStr::new(" ")).to_string_lossy().into()))
        .collect()
}
