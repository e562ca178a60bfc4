//! The host behind the `agenthost` command. `docs/architecture.md` is the map of this crate.

mod bindings;
mod catalog;
mod claims;
mod config;
#[cfg(test)]
mod documented;
mod error;
mod files;
mod host;
mod ids;
mod launch;
mod limits;
mod liveness;
mod metrics;
mod quota;
mod recovery;
mod routing;
mod rpc;
mod serve;
mod terminal;
mod text;
mod time;
mod turns;

/// The entry points of the targets in `fuzz/`. Each panics when its input breaks a rule.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::{recovery::fuzzing::*, rpc::fuzzing::*, terminal::fuzzing::*};
}

pub use self::{
    catalog::HookInstaller,
    error::Error,
    recovery::{CHECK_PASSED, LastStart, keep},
    rpc::{HostName, Origin, TcpOptions, spool_event},
    serve::{ServeError, ServeOptions, check, has_state, serve, stop_orphans},
    terminal::RESET_MODES,
};
