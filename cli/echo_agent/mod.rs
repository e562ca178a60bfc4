//! The built-in `echo` agent: a tiny terminal program that needs no account and reports through the real hook.

mod conversation;

use std::time::Instant;

use anyhow::{Context, Result};
use rustix::process::{Signal, kill_current_process_group};

use self::conversation::Conversation;
use crate::common::{
    Exit, Globals,
    keys::{Decoder, Key},
    line_screen::{Screen, read_keys},
};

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
        screen.draw(&conversation.take_transcript(), "> ", conversation.draft())?;
        let timer = conversation.finishes_at().map(|at| at.saturating_duration_since(Instant::now()));
        let keys = read_keys(&mut decoder, timer)?.unwrap_or(vec![Key::Quit]);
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
