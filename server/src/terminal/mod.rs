//! A hosted terminal: its PTY, its screen and its input.

mod clusters;
mod digest;
mod dormancy;
mod drawing;
mod feeding;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod history;
mod input;
mod modes;
mod output;
mod pace;
mod pulse;
mod queries;
mod redraw;
mod saved;
mod scanner;
mod screen;
mod share;
mod shell;
mod status;
#[cfg(test)]
mod tests;
mod typing;
#[cfg(any(test, feature = "fuzzing"))]
mod whole;

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use agenthost_core::{Exit, Limits, Size};
use agenthost_sys::descriptors::register;
use agenthost_sys::{pty, slow};
use parking_lot::{Mutex, MutexGuard};
use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{Notify, watch};

use self::digest::Digest;
pub use self::digest::Marks;
use self::drawing::Undrawn;
pub use self::input::Keyboard;
pub use self::modes::RESET_MODES;
use self::output::Backlog;
pub use self::output::{Chunk, Viewer};
use self::pace::Pace;
pub use self::pulse::Pulse;
use self::saved::Saving;
use self::screen::Screen;
use self::share::Share;
pub use self::shell::{Job, ShellIntegration};
use self::typing::Typing;
pub use self::typing::{BoxNews, BoxOwner, Typed};

/// More than a PTY can hold, so that catching up ends even while a program floods it.
const CATCH_UP_READS: usize = 16;
/// Small enough that digesting it keeps no keystroke of another terminal waiting.
const READ_BYTES: usize = 16 << 10;
/// How long the last output of a program that has ended gets to be drawn.
const FINISH_PATIENCE: Duration = Duration::from_secs(1);
/// Once a PTY has been closed, the runtime reports it as ready for ever, even if it is opened again. Then it is polled.
const CLOSED_POLL: Duration = Duration::from_millis(20);

/// Changes whenever something happens in the terminal.
#[derive(Debug, Clone, Copy, Default)]
pub struct Activity {
    /// Grows when output is read, and when it is drawn.
    pub reads: u64,
    /// Grows when [`Terminal::save`] has something new, though nothing was printed.
    pub pictures: u64,
    pub last_write_at: Option<Instant>,
    pub viewers: usize,
    /// When a viewer last left.
    pub last_viewed_at: Option<Instant>,
    pub marks: Marks,
    /// Set after the last output has been read.
    pub exit: Option<Exit>,
}

struct Output {
    size: Size,
    digest: Digest,
    undrawn: Undrawn,
    backlog: Backlog,
    /// What is read is dropped.
    is_frozen: bool,
}

impl Output {
    fn take(&mut self, bytes: &[u8]) {
        let batch = self.digest.take(bytes, self.size);
        self.backlog.push(batch.text.as_bytes());
        self.undrawn.push(batch, bytes.len());
    }
}

pub struct Terminal {
    master: AsyncFd<Arc<OwnedFd>>,
    /// Held across each read, so that whoever reads keeps the order. It is never held for long.
    output: Mutex<Output>,
    /// Can be held for long, so no async worker waits for it. Taken before `output`.
    screen: Mutex<Screen>,
    /// Tells the pump that somebody else has left it something to draw.
    fell_behind: Notify,
    drawing: Share,
    reading: Share,
    readers: tokio::sync::Mutex<()>,
    saving: Mutex<Saving>,
    picture_wanted: Notify,
    /// Input that the PTY had no room for yet.
    input: Mutex<VecDeque<u8>>,
    input_queued: Notify,
    max_input: usize,
    must_drop_input: AtomicBool,
    typing: Mutex<Typing>,
    /// What `typing` has yet to hear.
    box_news: Mutex<Vec<BoxNews>>,
    keyboard: tokio::sync::Mutex<()>,
    /// Keeps callers' keys in order while they wait for a hibernated agent, which needs the keyboard to wake.
    callers: tokio::sync::Mutex<()>,
    activity: watch::Sender<Activity>,
}

impl Terminal {
    /// Nothing moves until [`Self::pump`] runs.
    pub fn open(master: Arc<OwnedFd>, limits: &Limits) -> io::Result<Self> {
        let window = rustix::termios::tcgetwinsize(&master).ok();
        let size = window.and_then(|it| Size::new(it.ws_col.into(), it.ws_row.into()).ok()).unwrap_or(Size::DEFAULT);
        let mut undrawn = Undrawn::default();
        undrawn.expect(size);
        Ok(Self {
            master: register(master, Interest::READABLE | Interest::WRITABLE)?,
            output: Mutex::new(Output {
                size,
                digest: Digest::default(),
                undrawn,
                backlog: Backlog::new(),
                is_frozen: false,
            }),
            screen: Mutex::new(Screen::new(limits.scrollback_lines)),
            fell_behind: Notify::new(),
            drawing: Share::new(),
            reading: Share::new(),
            readers: tokio::sync::Mutex::default(),
            saving: Mutex::default(),
            picture_wanted: Notify::new(),
            input: Mutex::default(),
            input_queued: Notify::new(),
            max_input: limits.input_bytes,
            must_drop_input: AtomicBool::new(false),
            typing: Mutex::default(),
            box_news: Mutex::default(),
            keyboard: tokio::sync::Mutex::default(),
            callers: tokio::sync::Mutex::default(),
            activity: watch::Sender::default(),
        })
    }

    /// Moves output and input until no process has the PTY open.
    pub async fn pump(self: &Arc<Self>) {
        tokio::select! { _ = self.keep_reading() => {}, () = self.keep_flushing() => {}, () = self.keep_picturing() => {} }
    }

    /// Reads only when the screen is up to date, so a program whose output is costly waits for its own terminal.
    async fn keep_reading(self: &Arc<Self>) -> io::Result<()> {
        let mut pace = Pace::new();
        loop {
            let is_behind = self.output().undrawn.is_behind;
            let len = tokio::select! {
                biased;
                len = self.next_read(), if !is_behind => len?,
                () = self.fell_behind.notified(), if !is_behind => 0,
                else => 0,
            };
            let share = self.drawing.enter();
            self.draw_slice().await;
            pace.after_reading(len, len == READ_BYTES || is_behind).await;
            share.rest().await;
        }
    }

    async fn next_read(&self) -> io::Result<usize> {
        loop {
            let mut readable = self.master.readable().await?;
            let was_closed = readable.ready().is_read_closed();
            if let Ok(read) = readable.try_io(|_| self.drawing.charge(|| self.read_once())) {
                return read;
            }
            if was_closed {
                tokio::time::sleep(CLOSED_POLL).await;
            }
        }
    }

    /// Reads whatever the program has already printed, so that its marks count. It does not wait for the screen.
    pub fn catch_up(&self) {
        if (0..CATCH_UP_READS).take_while(|_| self.read_once().is_ok()).count() > 0 {
            self.fell_behind.notify_one();
        }
        // They may also come from a read of the pump's, which it is still drawing.
        let marks = self.output().digest.marks();
        if marks != self.latest_activity().marks {
            self.announce();
        }
    }

    fn announce(&self) {
        let output = self.output();
        self.activity.send_modify(|activity| {
            activity.reads += 1;
            activity.marks = output.digest.marks();
        });
    }

    fn read_once(&self) -> io::Result<usize> {
        let (mut buffer, mut len) = ([0; READ_BYTES], 0);
        let output = &mut *self.output();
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
        if !output.is_frozen {
            output.take(&buffer[..len]);
        }
        Ok(len)
    }

    /// The screen follows with its next slice.
    pub fn resize(&self, size: Size) {
        let mut output = self.output();
        if output.size != size {
            self.tell_size(size);
            output.size = size;
            output.undrawn.expect(size);
            self.fell_behind.notify_one();
            output.backlog.cut();
            self.activity.send_modify(|_| {});
        }
    }

    /// It fails only on a terminal that is ending.
    fn tell_size(&self, size: Size) {
        pty::resize(self.master.get_ref(), size.cols, size.rows).ok();
    }

    fn output(&self) -> MutexGuard<'_, Output> {
        slow::takes_a_moment();
        self.output.lock()
    }

    pub fn size(&self) -> Size {
        self.output().size
    }

    pub fn latest_activity(&self) -> Activity {
        *self.activity.borrow()
    }

    /// Reads what is left, without waiting for an end of file that a grandchild could put off for ever.
    pub async fn finish(self: &Arc<Self>, exit: Exit) {
        self.catch_up();
        self.draw_within(FINISH_PATIENCE).await;
        self.activity.send_modify(|activity| activity.exit = Some(exit));
    }

    pub fn foreground_group(&self) -> Option<i32> {
        rustix::termios::tcgetpgrp(&self.master).ok().map(|group| group.as_raw_nonzero().get())
    }

    /// Whether the kernel hands input to the program line by line.
    pub fn is_line_buffered(&self) -> bool {
        pty::is_line_buffered(self.master.get_ref())
    }
}
