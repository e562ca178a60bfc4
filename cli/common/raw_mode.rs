//! The raw mode of the terminal on standard input.

use std::io;

use rustix::{
    stdio::stdin,
    termios::{OptionalActions, Termios, tcgetattr, tcsetattr},
};

/// Puts the earlier settings back when dropped.
pub struct RawMode {
    original: Termios,
}

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        let original = tcgetattr(stdin())?;
        let mut raw = original.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Self { original })
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // It fails only when the terminal is gone.
        let _ = tcsetattr(stdin(), OptionalActions::Now, &self.original);
    }
}
