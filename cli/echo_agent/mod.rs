//! The built-in `echo` agent: a tiny terminal program that needs no account and reports through the real hook.

mod conversation;
mod keys;

use std::{
    io::{self, Write},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    process::{Signal, kill_current_process_group},
    stdio::stdin,
    termios::tcgetwinsize,
};

use self::{
    conversation::Conversation,
    keys::{Decoder, Key},
};
use crate::common::{Exit, Globals, inert, raw_mode::RawMode};

/// An ESC with nothing after it for this long is the Esc key.
const ESCAPE_DELAY: Duration = Duration::from_millis(25);
const CLEAR_LINE: &str = "\r\x1b[K";

/// Run the built-in echo agent
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    /// Go on with this conversation
    #[arg(long, value_name = "ID")]
    resume: Option<String>,
}

pub fn run(args: Args, _: &Globals) -> Result<Exit> {
    let mut screen = Screen::open().context("The echo agent needs a terminal. Try `agenthost ask echo hello`")?;
    let mut conversation = Conversation::start(args.resume);
    let mut decoder = Decoder::default();
    while !conversation.is_over() {
        screen.draw(&mut conversation)?;
        let timer = conversation.finishes_at().map(|at| at.saturating_duration_since(Instant::now()));
        let keys = match read_input(if decoder.holds_escape() { Some(ESCAPE_DELAY) } else { timer })? {
            Some(input) if input.is_empty() => vec![Key::Quit],
            Some(input) => decoder.feed(&input),
            None => decoder.flush(),
        };
        conversation.tick(Instant::now());
        for key in keys {
            if key == Key::Suspend {
                drop(screen);
                kill_current_process_group(Signal::TSTP)?;
                screen = Screen::open()?;
            } else if !conversation.is_over() {
                conversation.press(key);
            }
        }
    }
    Ok(Exit::OK)
}

/// `None` when nothing came in time, and empty at the end of the input.
fn read_input(timeout: Option<Duration>) -> io::Result<Option<Vec<u8>>> {
    let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
    let mut buffer = [0; 16 << 10];
    match poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], timeout.as_ref()) {
        Ok(0) | Err(Errno::INTR) => Ok(None),
        ready => match ready.and_then(|_| rustix::io::read(stdin(), &mut buffer)) {
            Err(Errno::INTR | Errno::AGAIN) => Ok(None),
            read => Ok(Some(buffer[..read?].to_vec())),
        },
    }
}

/// The terminal in raw mode with bracketed paste, until dropped.
struct Screen {
    _raw: RawMode,
}

impl Screen {
    fn open() -> io::Result<Self> {
        let screen = Self { _raw: RawMode::enter()? };
        write("\x1b[?2004h")?;
        Ok(screen)
    }

    /// Prints the conversation's new lines, and below them the input box, on one row.
    fn draw(&self, conversation: &mut Conversation) -> io::Result<()> {
        let lines = inert::text(&conversation.take_transcript()).replace('\n', "\r\n");
        let cols = tcgetwinsize(stdin()).map_or(0, |size| usize::from(size.ws_col));
        // A character may be two cells wide.
        let room = if cols == 0 { 80 } else { cols }.saturating_sub(4) / 2;
        let draft = conversation.draft();
        let tail = |text: &str| text.char_indices().rev().take(room).last().map_or(0, |(at, _)| at);
        let shown = inert::line(&draft[tail(draft)..]);
        write(&format!("{CLEAR_LINE}{lines}> {}", &shown[tail(&shown)..]))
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
