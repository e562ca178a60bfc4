//! Starts a process on a new PTY. Every hosted process starts here.
#![allow(unsafe_code)]

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    path::PathBuf,
    process::Command,
};

use parking_lot::Mutex;
use rustix::{
    event::{PollFd, PollFlags, Timespec},
    fs::{Mode, OFlags},
    io::FdFlags,
    process::{Pid, Resource, WaitId, WaitIdOptions},
    pty::OpenptFlags,
    termios::{InputModes, OptionalActions, Winsize},
};

use crate::{
    bindings::ProcessId,
    error::{Error, Result},
    liveness,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size {
    pub cols: u16,
    pub rows: u16,
}

impl Size {
    pub const DEFAULT: Self = Self { cols: 120, rows: 36 };
    const MAX_COLS: u32 = 1000;
    const MAX_ROWS: u32 = 500;

    pub fn new(cols: u32, rows: u32) -> Result<Self> {
        if !(2..=Self::MAX_COLS).contains(&cols) || !(1..=Self::MAX_ROWS).contains(&rows) {
            return Err(Error::invalid(format!(
                "A terminal cannot be {cols}×{rows}. Use 2 to {} `cols` and 1 to {} `rows`.",
                Self::MAX_COLS,
                Self::MAX_ROWS
            )));
        }
        Ok(Self { cols: cols as u16, rows: rows as u16 })
    }

    pub(super) fn apply_to(self, pty: &OwnedFd) -> io::Result<()> {
        Ok(rustix::termios::tcsetwinsize(
            pty,
            Winsize { ws_row: self.rows, ws_col: self.cols, ws_xpixel: 0, ws_ypixel: 0 },
        )?)
    }
}

#[derive(Debug, Clone)]
pub struct Spawn {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub cwd: PathBuf,
    pub env: BTreeMap<OsString, OsString>,
    pub size: Size,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Exit {
    pub code: i32,
    pub signal: i32,
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.signal {
            0 => write!(f, "exit code {}", self.code),
            signal => write!(f, "signal {signal}"),
        }
    }
}

/// A terminal's first process. It is reaped only when this is dropped, so until then its pid, which is
/// also the id of its session, cannot be reused.
#[derive(Debug)]
pub struct Child {
    pub id: ProcessId,
}

impl Child {
    pub async fn exited(&self) -> Exit {
        liveness::exited(self.id).await;
        self.wait(WaitIdOptions::NOWAIT).unwrap_or_default()
    }

    fn wait(&self, options: WaitIdOptions) -> Option<Exit> {
        let target = WaitId::Pid(Pid::from_raw(self.id.pid)?);
        let status =
            rustix::io::retry_on_intr(|| rustix::process::waitid(target.clone(), WaitIdOptions::EXITED | options))
                .ok()??;
        Some(Exit { code: status.exit_status().unwrap_or(0), signal: status.terminating_signal().unwrap_or(0) })
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.wait(WaitIdOptions::NOHANG);
    }
}

/// Blocks for a fork. Returns the child and the PTY's non-blocking master.
pub fn spawn(spec: &Spawn) -> io::Result<(Child, OwnedFd)> {
    // Not every OS can open a PTY close-on-exec in one step, so no fork may fall in between.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let (master, slave) = open(spec.size)?;

    let mut command = Command::new(&spec.program);
    command.args(&spec.arguments).current_dir(&spec.cwd).env_clear().envs(&spec.env);
    command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
    let open_files = liveness::inherited_open_file_limit();
    let prepare = move || {
        rustix::process::setsid()?;
        rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
        rustix::process::setrlimit(Resource::Nofile, open_files).ok();
        // A host started by `nohup` or `&` ignores some signals, and children would inherit that.
        for signal in 1..32 {
            // SAFETY: restoring a default action is async-signal-safe.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        Ok(())
    };
    // SAFETY: `prepare` makes only system calls, and neither allocates nor locks.
    let pid = unsafe { command.pre_exec(prepare) }.spawn()?.id() as i32;
    drop(command);

    match liveness::inspect(pid) {
        Ok(process) => Ok((Child { id: process.map_or(ProcessId { pid, started: 0 }, |process| process.id) }, master)),
        Err(error) => {
            // Unidentified, it could never be disposed safely. It is our unreaped child, so the pid is still its own.
            Pid::from_raw(pid).map(|group| rustix::process::kill_process_group(group, rustix::process::Signal::KILL));
            Child { id: ProcessId { pid, started: 0 } }.wait(WaitIdOptions::NOWAIT);
            Err(error)
        }
    }
}

pub fn has_unread_input(master: &OwnedFd) -> io::Result<bool> {
    let slave = reopen_slave(master)?;
    // Linux hands input on in the background, and only a poll waits for that.
    rustix::event::poll(&mut [PollFd::new(&slave, PollFlags::IN)], Some(&Timespec::default()))?;
    Ok(rustix::io::ioctl_fionread(&slave)? > 0)
}

pub fn drop_unread_input(master: &OwnedFd) -> io::Result<()> {
    Ok(rustix::termios::tcflush(reopen_slave(master)?, rustix::termios::QueueSelector::IFlush)?)
}

/// The input queue can be reached only from the program's side.
fn reopen_slave(master: &OwnedFd) -> io::Result<OwnedFd> {
    use rustix::fs::{Mode, OFlags};
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(rustix::pty::ptsname(master, Vec::new())?, flags, Mode::empty())?)
}

fn open(size: Size) -> io::Result<(OwnedFd, OwnedFd)> {
    let master = rustix::pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&master, FdFlags::CLOEXEC)?;
    rustix::pty::grantpt(&master)?;
    rustix::pty::unlockpt(&master)?;
    let name = rustix::pty::ptsname(&master, Vec::new())?;
    let slave = rustix::fs::open(name.as_c_str(), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    size.apply_to(&slave)?;
    let mut modes = rustix::termios::tcgetattr(&slave)?;
    modes.input_modes |= InputModes::IUTF8;
    rustix::termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
    rustix::io::ioctl_fionbio(&master, true)?;
    Ok((master, slave))
}

/// An ignored SIGCHLD, inherited from whoever started the host, would make the OS discard exit codes.
pub fn keep_exit_codes() {
    // SAFETY: this restores a default action, and the host installs no handler for this signal.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}
