//! Text that an interrupt or a failed delivery may have left in the input box.

use std::time::{Duration, Instant};

use super::{Driver, Scene};
use crate::{
    terminal::Terminal,
    turns::{keys::press_steps, lane::Leftover},
};

/// Longer than the window in which agents take a second Ctrl-C for "quit".
const CLEAR_PATIENCE: Duration = Duration::from_secs(3);
const MAX_CLEARS: u32 = 3;

impl Driver {
    /// Clears the host's own text. Whatever stays is taken for a person's draft. The caller holds the keyboard.
    pub(super) async fn settle_leftover(&mut self, leftover: Leftover, scene: &Scene) {
        let (input, terminal) = (&scene.agent.spec.input, self.terminal.clone());
        let is_empty = || input.box_is_empty(&terminal.view(0));
        let was_empty = is_empty();
        let attempts = match (leftover, was_empty) {
            (Leftover::Theirs, _) => 0,
            (Leftover::Ours, None) => 1,
            (Leftover::Ours, Some(_)) => MAX_CLEARS,
        };
        let is_cleared = || {
            let view = terminal.view(0);
            input.box_is_empty(&view) != Some(false) || input.cleared_box.as_ref().is_some_and(|look| look.holds(&view))
        };
        let mut has_text = was_empty == Some(false);
        for _ in (0..attempts).take_while(|_| is_empty() != Some(true)) {
            if !self.is_still_safe(scene) {
                return;
            }
            press_steps(&terminal, &input.clear, "", Terminal::write, || self.is_still_safe(scene)).await.ok();
            let deadline = Instant::now() + CLEAR_PATIENCE;
            // One look decides, so that a screen that flickers never brings the next attempt forward.
            has_text = !is_cleared();
            while has_text && Instant::now() < deadline {
                self.pulse.next(Some(deadline)).await;
                has_text = !is_cleared();
            }
            if !has_text {
                break;
            }
        }
        if has_text && is_empty() == Some(false) {
            terminal.typing.lock().assume_draft();
            terminal.poke();
        }
        self.with_lane(|lane, _| lane.leftover = None);
    }
}
