//! The input that waits inside a PTY.

use std::{io, os::fd::OwnedFd};

use rustix::{
    event::{PollFd, PollFlags, Timespec},
    fs::{Mode, OFlags},
};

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
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(rustix::pty::ptsname(master, Vec::new())?, flags, Mode::empty())?)
}
