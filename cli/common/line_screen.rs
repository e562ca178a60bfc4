//! A plain conversation in a terminal: lines that scroll, and one row of input below them.

use std::{
    io::{self, Write},
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    stdio::stdin,
    termios::tcgetwinsize,
};

use super::{
    inert,
    keys::{Decoder, Key},
    raw_mode::RawMode,
};

/// An ESC with nothing after it for this long is the Esc key.
const ESCAPE_DELAY: Duration = Duration::from_millis(25);
const CLEAR_LINE: &str = "\r\x1b[K";

/// `None` at the end of the input. It may return early, with no key.
pub fn read_keys(decoder: &mut Decoder, timeout: Option<Duration>) -> io::Result<Option<Vec<Key>>> {
    let timeout = if decoder.holds_escape() { Some(ESCAPE_DELAY) } else { timeout };
    let (timeout, mut buffer) = (timeout.and_then(|timeout| timeout.try_into().ok()), [0; 16 << 10]);
    let read = match poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], timeout.as_ref()) {
        Ok(0) => Err(Errno::AGAIN),
        ready => ready.and_then(|_| rustix::io::read(stdin(), &mut buffer)),
    };
    match read {
        Err(Errno::INTR | Errno::AGAIN) => Ok(Some(decoder.flush())),
        Ok(0) => Ok(None),
        read => Ok(Some(decoder.feed(&buffer[..read?]))),
    }
}

/// The terminal in raw mode with bracketed paste, until dropped.
pub struct Screen {
    _raw: RawMode,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let screen = Self { _raw: RawMode::enter()? };
        write("\x1b[?2004h")?;
        Ok(screen)
    }

    pub fn columns() -> usize {
        tcgetwinsize(stdin()).ok().map(|size| usize::from(size.ws_col)).filter(|cols| *cols > 0).unwrap_or(80)
    }

    /// Prints new `lines`, and below them a `sign` of two cells and as much of the end of `row` as fits.
    pub fn draw(&self, lines: &str, sign: &str, row: &str) -> io::Result<()> {
        let lines = inert::text(lines).replace('\n', "\r\n");
        let tail = |text: &str| {
            let mut room = Self::columns().saturating_sub(4);
            // A character that is not ASCII may be two cells wide.
            let fits = |(_, char): &(usize, char)| {
                room.checked_sub(if char.is_ascii() { 1 } else { 2 }).map(|left| room = left).is_some()
            };
            text.char_indices().rev().take_while(fits).last().map_or(text.len(), |(at, _)| at)
        };
        let shown = inert::line(&row[tail(row)..]);
        write(&format!("{CLEAR_LINE}{lines}{sign}{}", &shown[tail(&shown)..]))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = write(&format!("{CLEAR_LINE}\x1b[?2004l"));
    }
}

fn write(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}
