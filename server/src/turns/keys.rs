//! Presses the keys that a data file lists.

use std::time::{Duration, Instant};

use super::text::paste;
use crate::{
    catalog::{KeyStep, TEXT_STEP},
    error::{Reason, Result},
    terminal::{Terminal, View},
    time::Pulse,
};

/// Keys that arrive in one read can be taken for a paste, or Esc for the start of a sequence.
const KEY_GAP: Duration = Duration::from_millis(120);
const REDRAW_PATIENCE: Duration = Duration::from_secs(2);
const MAX_REPEATS: usize = 16;

/// The caller holds the keyboard. It stops early, without an error, once pressing on is no longer `safe`.
pub async fn press_steps(
    terminal: &Terminal,
    steps: &[KeyStep],
    text: &str,
    press: fn(&Terminal, &[u8]) -> Result<()>,
    safe: impl Fn() -> bool,
) -> Result<()> {
    for (index, step) in steps.iter().enumerate() {
        if index > 0 {
            tokio::time::sleep(KEY_GAP).await;
        }
        if !safe() {
            break;
        }
        match step {
            KeyStep::Once(keys) if keys == TEXT_STEP => {
                let pasted = paste(text, terminal.view(0).bracketed_paste, terminal.is_line_buffered());
                press(terminal, pasted.map_err(|why| Reason::CannotRespond.because(why))?.as_bytes())?;
            }
            KeyStep::Once(keys) => press(terminal, keys.as_bytes())?,
            KeyStep::Until { keys, until } => {
                for repeats in 0.. {
                    let view = terminal.view(0);
                    if until.holds(&view) {
                        break;
                    }
                    if repeats == MAX_REPEATS || !safe() {
                        let message = "The dialog did not react as expected. Answer it with `agenthost attach`.";
                        return Err(Reason::CannotRespond.because(message));
                    }
                    press(terminal, keys.as_bytes())?;
                    until_shown(terminal, |now| now.text != view.text, REDRAW_PATIENCE).await;
                    tokio::time::sleep(KEY_GAP).await;
                }
            }
        }
    }
    Ok(())
}

pub(super) async fn until_shown(terminal: &Terminal, wanted: impl Fn(&View) -> bool, patience: Duration) {
    let (mut pulse, deadline) = (Pulse::of(terminal), Instant::now() + patience);
    while !wanted(&terminal.view(0)) && Instant::now() < deadline {
        pulse.next(Some(deadline)).await;
    }
}
