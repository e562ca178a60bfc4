//! Runs the real binary in a temporary folder, and fails a test that leaves a process behind.
//!
//! ```ignore
//! let host = Host::start().await;
//! let (mut fake, binding) = host.launch_fake().await;
//! let mut watch = host.watch().await;
//! fake.hook("UserPromptSubmit").await;
//! watch.until_state(&binding.terminal_id, AgentState::Working).await;
//! ```

mod calls;
mod fake;
mod host;
mod process;
mod sandbox;
mod shell;
mod waiting;
mod watcher;

pub use agenthost_client::{StatusExt, v1::*};
pub use rustix::process::Signal;
pub use serde_json::json;
pub use tonic::Code;

pub use self::{calls::*, fake::*, host::*, process::*, sandbox::*, shell::*, waiting::*, watcher::*};
