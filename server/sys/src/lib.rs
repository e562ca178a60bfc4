//! What agenthost needs of the operating system. All `unsafe` code, and all that differs between Linux and macOS,
//! is here. Nothing here knows of agents, terminals' ids or turns.
#![allow(unsafe_code)]

pub mod clock;
pub mod descriptors;
pub mod files;
pub mod machine;
pub mod marks;
pub mod paths;
pub mod ports;
pub mod process;
pub mod pty;
pub mod signals;
pub mod slow;
pub mod socket;
pub mod spawn;
pub mod vital;
pub mod watch;
pub mod watchdog;

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("agenthost runs on Linux and macOS");

/// For habits that differ, such as starting login shells.
pub const IS_MACOS: bool = cfg!(target_os = "macos");
