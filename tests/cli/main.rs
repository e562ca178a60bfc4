//! The command line and the Rust client, tried on the real binary as a user would.

#[allow(dead_code, unused_imports, unused_macros, reason = "these tests need only its sandbox")]
#[path = "../support/mod.rs"]
mod support;

mod ask;
mod attach;
mod autostart;
mod bg;
mod client;
mod commands;
mod completions;
mod help;
mod history;
mod hook;
mod machines;
mod mcp;
mod names;
mod proxy;
mod pty;
mod recovery;
mod run;
#[cfg(target_os = "linux")]
mod service;
mod tcp;
mod ui_sessions;
mod user;
