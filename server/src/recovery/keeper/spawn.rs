//! Starts a process in a session of its own, on a new PTY or a pipe. Every hosted process starts here.
#![allow(unsafe_code)]

use std::{
    ffi::OsStr,
    io,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, process::CommandExt},
    },
    process::{Command, Stdio},
};

use rustix::{
    fs::{Mode, OFlags},
    io::FdFlags,
    process::Resource,
    pty::OpenptFlags,
    termios::{InputModes, OptionalActions},
};

use super::protocol::Spawn;
use crate::{liveness, terminal::Size};

/// Returns the pid, and the PTY's master or the pipe's reading end, non-blocking.
///
/// The caller has one thread, so no other fork can inherit a descriptor before it is marked close-on-exec.
pub fn spawn(spec: &Spawn) -> io::Result<(i32, OwnedFd)> {
    let mut words = spec.words.iter().map(|word| OsStr::from_bytes(word));
    let mut command = Command::new(words.next().unwrap_or_default());
    let env = spec.env.iter().map(|variable| (OsStr::from_bytes(&variable.name), OsStr::from_bytes(&variable.value)));
    command.args(words).current_dir(OsStr::from_bytes(&spec.cwd)).env_clear().envs(env);
    let on_pty = spec.cols > 0;
    let (ours, theirs) = match on_pty {
        true => open_pty(Size { cols: spec.cols as u16, rows: spec.rows as u16 })?,
        false => io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
    };
    rustix::io::ioctl_fionbio(&ours, true)?;
    command.stdin(if on_pty { theirs.try_clone()?.into() } else { Stdio::null() });
    command.stdout(theirs.try_clone()?).stderr(theirs);
    Ok((in_own_session(&mut command, on_pty).spawn()?.id() as i32, ours))
}

/// Also undoes what this process changed or inherited that a child should not have.
pub fn in_own_session(command: &mut Command, takes_stdin_as_terminal: bool) -> &mut Command {
    let open_files = liveness::inherited_open_file_limit();
    let prepare = move || {
        rustix::process::setsid()?;
        if takes_stdin_as_terminal {
            rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
        }
        rustix::process::setrlimit(Resource::Nofile, open_files).ok();
        // A host started by `nohup` or `&` ignores some signals, and children would inherit that.
        for signal in 1..32 {
            // SAFETY: restoring a default action is async-signal-safe.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        Ok(())
    };
    // SAFETY: `prepare` makes only system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(prepare) }
}

fn open_pty(size: Size) -> io::Result<(OwnedFd, OwnedFd)> {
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
    Ok((master, slave))
}
