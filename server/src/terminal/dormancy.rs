//! A terminal whose program is ended for a while, and then started again.

use super::{RESET_MODES, Terminal};

/// The right to be the next caller whose keys are typed. Callers get it in the order in which they came.
pub struct Place<'a> {
    _turn: tokio::sync::MutexGuard<'a, ()>,
}

impl Terminal {
    /// Drops all output from now on, since a full-screen program wipes its screen as it quits.
    pub fn freeze(&self) {
        self.catch_up();
        self.output().is_frozen = true;
    }

    /// For when no program runs. The next one finds a blank terminal, so nothing of the last is taken for its doing.
    pub fn reset(&self) {
        self.catch_up();
        self.drop_unread_input();
        let blank = format!("\x1b[?1049l{RESET_MODES}\x1b[H\x1b[2J\x1b]2;\x07\x1b]7501;state=clear\x1b\\");
        let mut output = self.output();
        output.is_frozen = false;
        output.take(blank.as_bytes());
        drop(output);
        self.fell_behind.notify_one();
        self.announce();
    }

    pub async fn queue_for_keyboard(&self) -> Place<'_> {
        Place { _turn: self.callers.lock().await }
    }

    /// Tells whoever follows the terminal that a caller waits in that queue.
    pub fn knock(&self) {
        self.activity.send_modify(|_| {});
    }

    /// Somebody views it, or waits to type in it.
    pub fn is_wanted(&self) -> bool {
        self.is_viewed() || self.callers.try_lock().is_err()
    }
}
