//! A hosted terminal: its PTY, its screen and its input.

mod disposal;
mod environment;
mod feeding;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod history;
mod modes;
mod output;
mod pace;
mod pty;
mod queries;
mod saved;
mod scanner;
mod screen;
mod shell;
mod size;
mod typing;

use std::{collections::VecDeque, io, os::fd::OwnedFd, sync::Arc, time::Instant};

use parking_lot::Mutex;
use rustix::{io::Errno, termios::LocalModes};
use tokio::{
    io::{Interest, unix::AsyncFd},
    sync::{Notify, watch},
};

pub use self::{
    disposal::{Disposal, DisposalConfig},
    environment::{Environment, LAUNCH_TOKEN_VAR, ORIGIN_VAR, Variables},
    modes::RESET_MODES,
    output::{Chunk, Viewer},
    saved::SavedScreen,
    screen::{Marks, View},
    shell::{Job, ShellIntegration},
    size::Size,
    typing::Typing,
};
use self::{output::Backlog, pace::Pace, screen::Screen};
use crate::{
    bindings::ProcessId,
    error::{Error, Result},
    limits::Limits,
    recovery::{Child, Exit},
};

/// More than a PTY can hold, so that catching up ends even while a program floods it.
const CATCH_UP_READS: usize = 16;
/// Small enough that digesting it keeps no keystroke of another terminal waiting.
const READ_BYTES: usize = 16 << 10;

/// Changes whenever something happens in the terminal.
#[derive(Debug, Clone, Copy, Default)]
pub struct Activity {
    pub reads: u64,
    pub last_write_at: Option<Instant>,
    pub marks: Marks,
    /// Set after the last output has been read.
    pub exit: Option<Exit>,
}

struct Output {
    screen: Screen,
    backlog: Backlog,
}

pub struct Terminal {
    pub root: ProcessId,
    master: AsyncFd<Arc<OwnedFd>>,
    /// Held across each read, so that whoever reads keeps the order.
    output: Mutex<Output>,
    /// Input that the PTY had no room for yet.
    input: Mutex<VecDeque<u8>>,
    input_queued: Notify,
    max_input: usize,
    pub typing: Mutex<Typing>,
    /// Held while the host types a prompt, so that a person's keys cannot land inside it.
    pub keyboard: tokio::sync::Mutex<()>,
    activity: watch::Sender<Activity>,
}

impl Terminal {
    /// Nothing moves until [`Self::pump`] runs.
    pub fn open(child: &Child, limits: &Limits) -> io::Result<Self> {
        let master = child.output.clone().ok_or(io::ErrorKind::NotFound)?;
        let size = Size::of(&master).unwrap_or(Size::DEFAULT);
        Ok(Self {
            root: child.id(),
            master: crate::liveness::register(master, Interest::READABLE | Interest::WRITABLE)?,
            output: Mutex::new(Output { screen: Screen::new(size, limits.scrollback_lines), backlog: Backlog::new() }),
            input: Mutex::default(),
            input_queued: Notify::new(),
            max_input: limits.input_bytes,
            typing: Mutex::default(),
            keyboard: tokio::sync::Mutex::default(),
            activity: watch::Sender::default(),
        })
    }

    /// Moves output and input until no process has the PTY open.
    pub async fn pump(&self) {
        let read = async {
            let mut pace = Pace::new();
            while let Ok(len) = self.master.async_io(Interest::READABLE, |_| self.read_once()).await {
                pace.after_reading(len, len == READ_BYTES).await;
            }
        };
        let write = async {
            loop {
                self.input_queued.notified().await;
                self.master.async_io(Interest::WRITABLE, |_| self.flush(&mut self.input.lock())).await.ok();
                self.poke();
            }
        };
        tokio::select! { () = read => {}, () = write => {} }
    }

    /// Reads whatever the program has already printed.
    pub fn catch_up(&self) {
        (0..CATCH_UP_READS).all(|_| self.read_once().is_ok());
    }

    fn read_once(&self) -> io::Result<usize> {
        let (mut buffer, mut len) = ([0; READ_BYTES], 0);
        let mut output = self.output.lock();
        // A PTY gives a few KiB at a time.
        while len < READ_BYTES {
            match rustix::io::read(&self.master, &mut buffer[len..]) {
                Ok(more @ 1..) => len += more,
                Err(Errno::INTR) => {}
                _ if len > 0 => break,
                Ok(_) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(error) => return Err(error.into()),
            }
        }
        let digest = output.screen.feed(&buffer[..len]);
        output.backlog.push(digest.for_viewers.as_bytes());
        if !digest.answers.is_empty() {
            // A program that asks without ever reading loses its answers.
            self.enqueue(digest.answers.as_bytes()).ok();
        }
        self.activity.send_modify(|activity| {
            activity.reads += 1;
            activity.marks = output.screen.marks();
        });
        Ok(len)
    }

    /// Types on a person's behalf.
    pub async fn type_keys(&self, keys: &[u8]) -> Result<()> {
        let _keyboard = self.keyboard.lock().await;
        self.press(keys)
    }

    /// Types on a person's behalf, for a caller that holds the keyboard.
    pub fn press(&self, keys: &[u8]) -> Result<()> {
        // Held across the write, so that the agent's reaction cannot be noted before its cause.
        let mut typing = self.typing.lock();
        // Keys for the shell, such as `fg`, are no draft of the agent that it has stopped.
        let reaches_agent = typing.agent.and_then(crate::liveness::has_terminal).unwrap_or(true);
        self.enqueue(keys)?;
        if reaches_agent {
            typing.observe(keys, Instant::now());
        }
        drop(typing);
        self.note_write();
        Ok(())
    }

    /// Types on the host's own behalf, which makes no draft.
    pub fn write(&self, input: &[u8]) -> Result<()> {
        self.enqueue(input)?;
        self.note_write();
        Ok(())
    }

    fn note_write(&self) {
        self.activity.send_modify(|activity| activity.last_write_at = Some(Instant::now()));
    }

    fn enqueue(&self, input: &[u8]) -> Result<()> {
        let mut queue = self.input.lock();
        if queue.len() + input.len() > self.max_input {
            let what = "The terminal's program is not reading its input, so nothing was written.";
            return Err(Error::limit(what, "input_bytes", self.max_input));
        }
        queue.extend(input);
        if self.flush(&mut queue).is_err() {
            self.input_queued.notify_one();
        }
        Ok(())
    }

    fn flush(&self, queue: &mut VecDeque<u8>) -> io::Result<()> {
        while !queue.is_empty() {
            match rustix::io::write(&self.master, queue.as_slices().0) {
                Ok(written) => drop(queue.drain(..written)),
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => return Err(io::ErrorKind::WouldBlock.into()),
                // Nobody is left to read it.
                Err(_) => queue.clear(),
            }
        }
        queue.shrink_to(64);
        Ok(())
    }

    /// Whether the program has yet to read some input. A line without its end does not count in line mode.
    pub fn has_unread_input(&self) -> bool {
        !self.input.lock().is_empty() || pty::has_unread_input(self.master.get_ref()).unwrap_or(false)
    }

    /// Takes back the input that no program has read yet.
    pub fn drop_unread_input(&self) {
        self.input.lock().clear();
        pty::drop_unread_input(self.master.get_ref()).ok();
    }

    pub fn resize(&self, size: Size) {
        let mut output = self.output.lock();
        if output.screen.size() != size {
            // It fails only on a terminal that is ending.
            size.apply_to(self.master.get_ref()).ok();
            output.screen.resize(size);
            output.backlog.cut();
            self.poke();
        }
    }

    pub fn size(&self) -> Size {
        self.output.lock().screen.size()
    }

    pub fn view(&self, scrollback_lines: usize) -> View {
        self.output.lock().screen.view(scrollback_lines)
    }

    pub fn activity(&self) -> watch::Receiver<Activity> {
        self.activity.subscribe()
    }

    /// Wakes whoever waits on this terminal, because something they look at changed elsewhere.
    pub fn poke(&self) {
        self.activity.send_modify(|_| {});
    }

    pub fn latest_activity(&self) -> Activity {
        *self.activity.borrow()
    }

    /// Reads what is left, without waiting for an end of file that a grandchild could put off for ever.
    pub fn finish(&self, exit: Exit) {
        self.catch_up();
        self.activity.send_modify(|activity| activity.exit = Some(exit));
    }

    pub fn foreground_group(&self) -> Option<i32> {
        rustix::termios::tcgetpgrp(&self.master).ok().map(|group| group.as_raw_nonzero().get())
    }

    /// Whether the kernel hands input to the program line by line.
    pub fn is_line_buffered(&self) -> bool {
        rustix::termios::tcgetattr(&self.master).is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON))
    }
}
