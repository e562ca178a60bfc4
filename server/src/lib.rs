//! The host behind the `agenthost` command. `docs/architecture.md` is the map of this crate.

mod bindings;
mod catalog;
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
mod rpc;
mod serve;
mod terminal;
mod text;
mod time;
mod turns;

pub use self::{
    catalog::HookInstaller,
    error::Error,
    rpc::{HostName, Origin, TcpOptions},
    serve::{ServeError, ServeOptions, serve},
    terminal::RESET_MODES,
};
