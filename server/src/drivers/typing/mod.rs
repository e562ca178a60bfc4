//! Drives an agent by typing into its terminal and reading its screen.
//!
//! What to type, and when, is decided by step machines: [`delivery`], [`readiness`], [`answer`],
//! [`handover`] and [`interrupt`].
//! Each is shown one moment, and returns [`Action`]s. This file only shows them the real terminal and acts for them.

mod answer;
mod clearing;
mod covering;
mod delivery;
mod handover;
mod interrupt;
mod keys;
mod notice;
mod proof;
mod readiness;
mod reports;
mod rules;
mod runner;
mod situation;
mod submission;
#[cfg(test)]
mod tests;
mod text;

use std::sync::Arc;

use agenthost_core::{
    AgentEffect, AgentState, Applied, Bound, Decision, Error, LaneView, LaunchSpec, Obstacle, Result, Sleep, Source,
    TerminalSpec,
};
use agenthost_sys::process::Table;
use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use self::answer::Answer;
use self::delivery::Delivery;
use self::handover::Handover;
use self::interrupt::Interrupt;
use self::readiness::{Readiness, Verdict};
use self::rules::RuleWatch;
use self::runner::Runner;
use self::situation::{Action, Situation};
use super::{Driver, LaunchFailure, StateAccess};
use crate::catalog::Catalog;
use crate::liveness;
use crate::terminal::{BoxNews, BoxOwner, Terminal};
use crate::time::now;

const CTRL_C: &str = "\x03";

pub struct TypingDriver<H> {
    host: Arc<H>,
    catalog: Arc<Catalog>,
    spec: Arc<TerminalSpec>,
    terminal: Arc<Terminal>,
    /// Delivery sleeps on this while the lane is empty, so that output does not wake it.
    has_prompts: Notify,
}

impl<H: StateAccess> TypingDriver<H> {
    pub fn new(host: Arc<H>, catalog: Arc<Catalog>, spec: Arc<TerminalSpec>, terminal: Arc<Terminal>) -> Self {
        Self { host, catalog, spec, terminal, has_prompts: Notify::new() }
    }

    fn lane(&self) -> Option<LaneView> {
        self.host.read(|state| state.lane(&self.spec.id))
    }

    async fn deliver(&self) {
        loop {
            self.has_prompts.notified().await;
            let (mut delivery, mut runner) = (Delivery::default(), Runner::new(self));
            while let Some(Some(actions)) = runner.show(|at| at.lane.has_prompts().then(|| delivery.step(at))).await {
                runner.perform(actions).await.ok();
            }
        }
    }

    async fn watch_rules(&self) {
        let (mut rules, mut runner) = (RuleWatch::default(), Runner::new(self));
        loop {
            let step = |at: &Situation| {
                if at.lane.bound.sleep.is_awake() {
                    return rules.step(at);
                }
                rules = RuleWatch::default();
                vec![Action::Rest(None)]
            };
            let actions = runner.peek(step).unwrap_or(vec![Action::Rest(None)]);
            runner.perform(actions).await.ok();
        }
    }
}

#[async_trait::async_trait]
impl<H: StateAccess> Driver for TypingDriver<H> {
    async fn run(&self) {
        tokio::join!(self.watch_rules(), self.deliver());
    }

    async fn await_ready(&self, launch: &LaunchSpec) -> Result<(), LaunchFailure> {
        let (id, agent) = (&self.spec.id, self.catalog.agent(&launch.identity.agent).or(Err(LaunchFailure::Aborted))?);
        let (mut readiness, mut runner) = (Readiness::new(agent, launch, now().instant), Runner::new(self));
        loop {
            let at = now().instant;
            if readiness.is_due(at) {
                self.host.caught_up().await;
                self.terminal.latest_view();
            }
            let senses = runner.look().await;
            // A waking agent has kept its binding, and has yet to send a hook of this run.
            let has_spoken = |bound: Bound| bound.binding.agent == agent.id && bound.sleep != Sleep::Waking;
            let is_bound = self.host.read(|state| state.bindings().bound(id).is_some_and(has_spoken));
            let action = match readiness.step(at, is_bound, &{ senses }) {
                Verdict::NotYet(action) => action,
                Verdict::Failed(failure) => return Err(failure),
                Verdict::Trusting => {
                    let accepted = Ok(Applied("accepted under trust_workspace".into()));
                    self.host.change(|state| state.note(id, Source::Screen, "a trust question", accepted));
                    continue;
                }
                Verdict::Ready => {
                    let table = if is_bound { None } else { Table::fresh().await.ok() };
                    let root = self.host.read(|state| state.root(id));
                    let process = table.and_then(|table| liveness::find_agent(&table, root?, &agent.spec.process));
                    let needs_hook = agent.spec.ready.hook && is_bound;
                    if self.host.change(|state| state.launch_is_ready(&self.spec, process, needs_hook)) {
                        return Ok(());
                    }
                    Action::Rest(readiness.deadline)
                }
            };
            runner.perform(vec![action]).await.ok();
        }
    }

    async fn answer(&self, question_id: &str, decision: Decision, close: BoxFuture<'_, ()>) -> Result<()> {
        let (mut answer, mut runner) = (Answer::new(question_id, decision), Runner::new(self));
        while let Some(actions) = runner.show(|at| answer.step(at)).await.unwrap_or_else(|| answer.lose_agent())? {
            runner.perform(actions).await?;
        }
        close.await;
        Ok(())
    }

    async fn answer_beside_person(
        &self,
        question_id: &str,
        give: BoxFuture<'_, bool>,
        close: BoxFuture<'_, ()>,
    ) -> Result<bool> {
        let (mut handover, mut runner) = (Handover::new(question_id), Runner::new(self));
        while let Some(action) = runner.show(|at| handover.before(at)).await.ok_or_else(Error::stale_question)?? {
            runner.perform(vec![action]).await?;
        }
        if !give.await {
            return Ok(false);
        }
        while let Some(action) = runner.show(|at| handover.after(at)).await.transpose()?.flatten() {
            runner.perform(vec![action]).await?;
        }
        close.await;
        Ok(true)
    }

    async fn interrupt(&self) -> Result<()> {
        let mut runner = Runner::new(self);
        // No turn runs, and Ctrl-C would end an agent that is starting.
        if runner.show(|at| !at.lane.bound.sleep.is_awake()).await == Some(true) {
            return Ok(());
        }
        let Some(mut interrupt) = runner.show(|at| at.is_in_front().then(|| Interrupt::new(at))).await.flatten() else {
            return runner.perform(vec![Action::Press(CTRL_C.into())]).await;
        };
        while let Some(actions) = runner.show(|at| interrupt.step(at)).await.transpose()?.flatten() {
            runner.perform(actions).await?;
        }
        Ok(())
    }

    fn obstacle(&self, thorough: bool) -> Option<Obstacle> {
        let seen = thorough.then(|| Runner::new(self).peek(|at| at.obstacle())).flatten().flatten();
        seen.or((self.terminal.typed().draft > 0).then_some(Obstacle::Draft))
    }

    fn wake(&self, lane: Option<&LaneView>) {
        let bound = lane.map(|lane| &lane.bound);
        let spec = self.catalog.spec(bound.map(|bound| &bound.binding.agent));
        self.terminal.tell(BoxNews::Owner(BoxOwner {
            process: bound.and_then(|bound| bound.process).map(liveness::identity),
            is_asking: bound.is_some_and(|bound| bound.binding.state == AgentState::Waiting),
            command_prefixes: spec
                .of_release(self.terminal.latest_activity().marks.release)
                .input
                .command_prefixes
                .clone(),
        }));
        if lane.is_some_and(LaneView::has_prompts) {
            self.has_prompts.notify_one();
        }
    }

    fn hear(&self, effect: &AgentEffect) {
        match effect {
            AgentEffect::Submitted(_) | AgentEffect::Began => self.terminal.tell(BoxNews::Submitted),
            AgentEffect::Gone(reason) if reason.is_verified() => self.terminal.tell(BoxNews::Gone),
            _ => {}
        }
    }

    fn take_back_prompt(&self) {
        self.terminal.drop_unread_input();
    }
}
