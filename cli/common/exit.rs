//! Exit codes. docs/cli.md lists them, and scripts depend on them.

use std::process::ExitCode;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exit(u8);

impl Exit {
    pub const OK: Self = Self(0);
    pub const ERROR: Self = Self(1);
    // 2 is clap's, for a usage error.
    pub const WAITING: Self = Self(3);
    pub const INTERRUPTED: Self = Self(4);
    pub const FAILED: Self = Self(5);
    pub const AGENT_EXITED: Self = Self(6);
    pub const NOT_DELIVERED: Self = Self(7);
    pub const UNKNOWN_OUTCOME: Self = Self(8);
    pub const NO_MATCH: Self = Self(9);
    pub const TIMED_OUT: Self = Self(124);

    /// Passes on another process's exit code.
    pub fn code(code: i32) -> Self {
        u8::try_from(code).map_or(Self::ERROR, Self)
    }

    /// As a shell reports a death by that signal.
    pub fn signal(signal: i32) -> Self {
        Self::code(signal.saturating_add(128))
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.0.into()
    }
}
