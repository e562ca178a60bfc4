//! A terminal's size.

use std::{io, os::fd::AsFd};

use rustix::termios::Winsize;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub cols: u16,
    pub rows: u16,
}

impl Size {
    pub const DEFAULT: Self = Self { cols: 120, rows: 36 };
    const MAX_COLS: u32 = 1000;
    const MAX_ROWS: u32 = 500;

    pub fn new(cols: u32, rows: u32) -> Result<Self> {
        if !(2..=Self::MAX_COLS).contains(&cols) || !(1..=Self::MAX_ROWS).contains(&rows) {
            return Err(Error::invalid(format!(
                "A terminal cannot be {cols}×{rows}. Use 2 to {} `cols` and 1 to {} `rows`.",
                Self::MAX_COLS,
                Self::MAX_ROWS
            )));
        }
        Ok(Self { cols: cols as u16, rows: rows as u16 })
    }

    pub(super) fn of(pty: impl AsFd) -> Option<Self> {
        let size = rustix::termios::tcgetwinsize(pty).ok()?;
        Self::new(size.ws_col.into(), size.ws_row.into()).ok()
    }

    pub fn apply_to(self, pty: impl AsFd) -> io::Result<()> {
        let size = Winsize { ws_row: self.rows, ws_col: self.cols, ws_xpixel: 0, ws_ypixel: 0 };
        Ok(rustix::termios::tcsetwinsize(pty, size)?)
    }
}
