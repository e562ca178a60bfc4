//! A client for agenthost.
//!
//! ```no_run
//! use agenthost_client::{Client, v1::GetOrCreateRequest};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::local()?;
//! let agent = GetOrCreateRequest { workspace_id: "demo".into(), agent_id: "echo".into(), ..Default::default() };
//! let turn = client.ask(agent, "hello").await?;
//! println!("{:?}: {}", turn.status(), turn.reply);
//!
//! let mut watch = client.watch_workspace("demo");
//! loop {
//!     watch.next().await?;
//!     println!("{} agents, stale: {}", watch.mirror().len(), watch.is_stale());
//! }
//! # }
//! ```
//!
//! [`Client::run`] does a whole [`Job`] in an agent of its own, and leaves nothing running.
//!
//! For the history, [`Client::list_turns`] reads turns, [`Client::watch_turn`] follows one turn's events, and
//! [`Client::follow_turns`] reports every new turn.

mod connection;
mod job;
mod launch;
mod mirror;
mod naming;
pub mod paths;
mod retry;
mod schema;
pub mod ssh;
mod status;
mod turn_feed;
mod turn_list;
mod turn_text;
mod turn_watch;
mod turns;
mod ui_session;
mod watch;

pub use agenthost_proto::v1;
pub use connection::{Client, SetupError, Transport};
pub use job::{Job, JobOutcome, RunningJob};
pub use mirror::Mirror;
pub use retry::{Backoff, retry};
pub use schema::Schema;
pub use ssh::{SshError, SshFault};
pub use status::{StatusExt, refusal};
pub use turn_feed::{TurnFeed, TurnFeedEvent};
pub use turn_list::{TurnFilter, TurnList};
pub use turn_text::{TextPiece, TurnText};
pub use turn_watch::TurnWatch;
pub use turns::{is_final, random_id};
pub use ui_session::{UiSessionEvent, UiSessionWatch};
pub use watch::{Watch, WatchEvent};
