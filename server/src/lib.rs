//! The host behind the `agenthost` command. `docs/architecture.md` is the map of this crate.

#[doc(hidden)]
pub mod access;
mod catalog;
mod children;
mod claims;
mod config;
#[cfg(test)]
mod documented;
mod drivers;
mod environment;
mod error;
mod folders;
#[doc(hidden)]
pub mod front;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod health;
mod history;
mod hooks;
mod host;
mod identity;
mod installer;
mod keeper;
mod listening;
mod liveness;
mod machines;
mod metrics;
mod notify;
mod programs;
mod quota;
mod rpc;
mod secrets;
mod serve;
mod setup;
mod shell_init;
mod store;
mod succession;
mod terminal;
mod time;
mod typed_folder;
mod upkeep;
mod wire;
mod worktrees;

#[doc(hidden)]
pub use self::catalog::program_word;
#[doc(hidden)]
pub use self::catalog::{Setting, SettingEffect};
#[doc(hidden)]
pub use self::drivers::bridge::messages as bridge;
pub use self::error::{Error, ServeError};
pub use self::hooks::{hook_program, keep_hook_program, spool_event};
pub use self::host::CHECK_PASSED;
pub use self::installer::HookInstaller;
pub use self::keeper::keep;
pub use self::machines::is_of_another_machine;
pub use self::rpc::{HostName, Origin, TcpOptions};
#[doc(hidden)]
pub use self::serve::gateway_mark;
pub use self::serve::{ServeOptions, check, has_state, serve, stop_orphans};
#[doc(hidden)]
pub use self::setup::{AgentSetup, Setups, ShimRoute};
#[doc(hidden)]
pub use self::shell_init::{keep_own_shims, own_shims_folder};
pub use self::store::LastStart;
pub use self::terminal::RESET_MODES;
