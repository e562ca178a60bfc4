//! Who a process is, and whether it is still there.

mod boot;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;
mod program;
mod surroundings;
mod table;

use std::io;
use std::time::{Duration, Instant};

use tokio::io::Interest;

pub use self::boot::{boot_id, is_since_boot, is_this_boot, is_this_pid_scope, pid_scope};
pub use self::os::{shares_pid_namespace, signal};
pub use self::program::{Ancestor, Program, ProgramPattern, is_launcher};
pub use self::surroundings::{WorkingFolder, daemons_in, is_same_user, talks_over_pipes, variable, working_folder};
pub use self::table::Table;
use crate::descriptors::register;

/// How long a child that has ended gets to become a zombie.
const EXIT_PATIENCE: Duration = Duration::from_millis(500);

/// Tells a process from any later one with the same pid.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity {
    pub pid: i32,
    /// In the OS's own unit.
    pub started: u64,
}

/// One row of the process table.
#[derive(Debug, Clone)]
pub struct Process {
    pub id: Identity,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// The foreground group of its controlling terminal. `None` without one.
    pub foreground: Option<i32>,
    pub stopped: bool,
    pub zombie: bool,
    /// A copy of its parent that has not called `exec`, such as a subshell.
    pub forked: bool,
    /// The kernel's short name for it.
    pub name: String,
}

/// `None` only when the process is known not to exist.
pub fn inspect(pid: i32) -> io::Result<Option<Process>> {
    crate::slow::takes_a_moment();
    os::inspect(pid)
}

/// The process, unless it has ended or its pid now belongs to another.
pub fn inspect_live(id: Identity) -> io::Result<Option<Process>> {
    Ok(inspect(id.pid)?.filter(|process| process.id == id && !process.zombie))
}

/// Whether typed input would reach this process now. `None` when that cannot be told.
pub fn has_terminal(id: Identity) -> Option<bool> {
    let Some(process) = inspect_live(id).ok()?.filter(|process| !process.stopped) else { return Some(false) };
    process.foreground.map(|front| front == process.group)
}

pub fn is_interactive_shell(pid: i32) -> bool {
    inspect(pid).ok().flatten().is_some_and(|process| Program::of(&process).is_interactive_shell())
}

/// For a group whose leader is known not to have been reaped, so that its id is still its own.
pub fn kill_group(leader: i32) {
    if let Some(group) = rustix::process::Pid::from_raw(leader) {
        rustix::process::kill_process_group(group, rustix::process::Signal::KILL).ok();
    }
}

/// Resolves when the process has ended, and only then.
pub async fn exited(id: Identity) {
    let watch = || os::exit_descriptor(id)?.map(|fd| register(fd, Interest::READABLE)).transpose();
    loop {
        match watch() {
            Ok(None) => return,
            Ok(Some(watch)) if watch.readable().await.is_ok() => return,
            // Out of descriptors, say. Losing contact is no proof of exit, so look directly and try again.
            _ if matches!(inspect_live(id), Ok(None)) => return,
            _ => tokio::time::sleep(Duration::from_millis(250)).await,
        }
    }
}

pub fn booted_at() -> Option<std::time::SystemTime> {
    Some(std::time::UNIX_EPOCH + Duration::from_secs(sysinfo::System::boot_time().ok()?))
}

/// A child's exit status, by a `wait` that does not block. `None` while the child runs.
///
/// macOS tells of an exit, and drops the process from its table, a moment before `waitid` has the status.
pub fn exit_status<T>(child: Identity, mut wait: impl FnMut() -> io::Result<Option<T>>) -> io::Result<Option<T>> {
    let deadline = Instant::now() + EXIT_PATIENCE;
    loop {
        match wait()? {
            None if matches!(inspect_live(child), Ok(None)) && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(1));
            }
            status => return Ok(status),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exit_status_that_lags_behind_the_exit_is_waited_for_and_a_running_child_is_not() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let id = inspect(child.id() as i32).unwrap().unwrap().id;
        let lagging = || {
            let mut answers = [None, Some(7)].into_iter();
            exit_status(id, || Ok(answers.next().unwrap())).unwrap()
        };
        assert_eq!(lagging(), None);
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(lagging(), Some(7));
    }
}
