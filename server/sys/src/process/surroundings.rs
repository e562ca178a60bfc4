//! Where another process works, and with what environment.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::{Identity, Process, os};

#[derive(Debug)]
pub struct WorkingFolder {
    /// Where it is now, or was when it was deleted.
    pub path: PathBuf,
    pub is_deleted: bool,
}

impl WorkingFolder {
    /// Linux marks a deleted folder in its name.
    fn named(path: &Path) -> Self {
        match path.as_os_str().as_bytes().strip_suffix(b" (deleted)") {
            Some(former) => Self { path: OsStr::from_bytes(former).into(), is_deleted: true },
            None => Self { path: path.into(), is_deleted: false },
        }
    }
}

/// It never waits for a file system, so it is `None` on macOS, which would have to ask one.
pub fn working_folder(pid: i32) -> Option<WorkingFolder> {
    crate::slow::takes_a_moment();
    std::fs::read_link(format!("/proc/{pid}/cwd")).ok().map(|path| WorkingFolder::named(&path))
}

/// Whether its standard input and output are both pipes or sockets. False on macOS, where that cannot be read.
pub fn talks_over_pipes(pid: i32) -> bool {
    crate::slow::takes_a_moment();
    [0, 1].iter().all(|descriptor| {
        let target = std::fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).unwrap_or_default();
        ["pipe:", "socket:"].iter().any(|kind| target.as_os_str().as_bytes().starts_with(kind.as_bytes()))
    })
}

/// This user's processes that lead a session with no terminal, have just this argument, and work in `folder` or in a
/// deleted one that was there.
pub fn daemons_in(folder: &Path, argument: &str) -> Vec<Identity> {
    let folder = crate::files::resolved(folder);
    let is_daemon = |it: &Process| it.session == it.id.pid && it.foreground.is_none() && !it.zombie;
    let has_argument = |pid| os::command_line(pid).get(1..).is_some_and(|rest| rest == [argument]);
    let works_there = |pid| {
        let wanted = ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always);
        read(pid, wanted, |process| Some(WorkingFolder::named(process.cwd()?).path)).is_some_and(|path| path == folder)
    };
    let is_wanted = |pid| has_argument(pid) && works_there(pid) && is_same_user(pid) && os::shares_pid_namespace(pid);
    let processes = os::pids().unwrap_or_default().into_iter().filter_map(|pid| os::inspect(pid).ok().flatten());
    processes.filter(is_daemon).map(|process| process.id).filter(|id| is_wanted(id.pid)).collect()
}

pub fn is_same_user(pid: i32) -> bool {
    let wanted = ProcessRefreshKind::nothing().with_user(UpdateKind::Always);
    read(pid, wanted, |process| process.user_id().map(|user| **user)) == Some(rustix::process::getuid().as_raw())
}

/// The value that the process started with.
pub fn variable(pid: i32, name: &str) -> Option<String> {
    read(pid, ProcessRefreshKind::nothing().with_environ(UpdateKind::Always), |process| {
        process.environ().iter().find_map(|entry| Some(entry.to_str()?.strip_prefix(name)?.strip_prefix('=')?.into()))
    })
}

fn read<T>(pid: i32, wanted: ProcessRefreshKind, take: impl FnOnce(&sysinfo::Process) -> Option<T>) -> Option<T> {
    let (pid, mut system) = (Pid::from_u32(pid as u32), System::new().ok()?);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted.without_tasks());
    take(system.process(pid)?)
}
