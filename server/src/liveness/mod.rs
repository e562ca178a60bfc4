//! Who a process is and whether it is still there. With the PTY, the only OS-specific code.

mod descriptors;
mod jobs;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;
mod program;
mod sender;
mod signals;
mod table;

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("agenthost runs on Linux and macOS");

use std::{io, time::Duration};

use tokio::io::Interest;

pub use self::{
    descriptors::{
        inherited_open_file_limit, raise_open_file_limit, register, restore_open_file_limit,
        seal_inherited_descriptors, take_inherited,
    },
    jobs::{Probe, check_jobs, check_process, find_agent, has_terminal, is_interactive_shell},
    os::{boot_id, inspect, pid_scope, shares_pid_namespace, signal},
    program::{ProgramPattern, is_launcher},
    sender::{Ancestor, Claim, ancestry, trace},
    signals::{ignores_hang_up, keep_exit_codes, survive_file_size_limit},
    table::{Census, Table},
};
use serde::{Deserialize, Serialize};

use crate::bindings::ProcessId;

/// One row of the process table.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Process {
    pub id: ProcessId,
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

/// The process, unless it has ended or its pid now belongs to another.
pub fn inspect_live(id: ProcessId) -> io::Result<Option<Process>> {
    Ok(inspect(id.pid)?.filter(|process| process.id == id && !process.zombie))
}

/// Resolves when the process has ended, and only then.
pub async fn exited(id: ProcessId) {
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
