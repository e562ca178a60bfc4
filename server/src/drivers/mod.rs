//! How a prompt, an answer and an interrupt reach an agent, and how its readiness is told.
//!
//! The host decides what should happen, and gives each hosted terminal a [`Driver`] that knows how. One
//! [types](typing) into the terminal as a person would, unless the agent has a [`plugin`] that can be told. The other
//! sends messages to a [`bridge`].

pub mod bridge;
mod plugin;
pub mod transcript;
mod typing;

use std::path::Path;
use std::sync::Arc;

use agenthost_core::{AgentEffect, Decision, Exit, LaneView, LaunchSpec, Obstacle, Result, State};

use futures_util::future::BoxFuture;

pub use self::bridge::BridgeDriver;
pub use self::typing::TypingDriver;
use crate::catalog::BlockerKind;

#[async_trait::async_trait]
pub trait Driver: Send + Sync {
    /// Delivers the lane's prompts, carries out its cancels, and reports what the agent's hooks are silent on. It is
    /// dropped when the terminal closes.
    async fn run(&self);
    /// Returns when the launch has been ended as ready, or with why it cannot be.
    async fn await_ready(&self, launch: &LaunchSpec) -> Result<(), LaunchFailure>;
    /// Answers an open question. `close` runs once the agent has the answer, before anybody else can give one.
    async fn answer(&self, question_id: &str, decision: Decision, close: BoxFuture<'_, ()>) -> Result<()>;
    /// The same for an answer that `give` takes to a waiting hook, unless a person was first. Returns what `give` did.
    async fn answer_beside_person(
        &self,
        question_id: &str,
        give: BoxFuture<'_, bool>,
        close: BoxFuture<'_, ()>,
    ) -> Result<bool>;
    /// Stops whatever runs in the terminal.
    async fn interrupt(&self) -> Result<()>;
    /// Why a prompt could not be delivered now. Unless `thorough`, only what is known without a look counts.
    fn obstacle(&self, thorough: bool) -> Option<Obstacle>;
    /// Where a bridge's call goes, if it takes one.
    fn link(&self) -> Option<Arc<bridge::Link>> {
        None
    }

    // The rest is called under the host's lock, and must not wait.

    /// Something changed about the terminal, its agent or its lane.
    fn wake(&self, lane: Option<&LaneView>);
    fn hear(&self, effect: &AgentEffect);
    /// The agent has gone, so whatever it has not read of the active prompt must reach nobody else.
    fn take_back_prompt(&self);
}

/// The host, as far as a driver needs it.
pub trait StateAccess: Send + Sync + 'static {
    fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T;
    fn change<T>(&self, act: impl FnOnce(&mut State) -> T) -> T;
    /// Returns when every change made so far would survive a crash, or with `false` when writing it has failed.
    fn saved(&self) -> impl Future<Output = bool> + Send;
    fn socket(&self) -> &Path;
    /// False while writes fail.
    fn can_save(&self) -> bool;
    /// Returns when every event that is in the spool now has been heard. Await it before a timeout is believed.
    fn caught_up(&self) -> impl Future<Output = ()> + Send;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LaunchFailure {
    Timeout,
    Exited(Exit),
    Aborted,
    Blocked(BlockerKind),
    NoHooks,
}
