//! The task that takes one agent's prompts through its terminal, one at a time.

mod gate;
mod leftover;
mod submit;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub(super) use self::gate::DRAFT;
use super::{
    Lane, Ledger,
    lane::{Active, Leftover, Pending, Phase},
    outcome::Reader,
};
use crate::{
    bindings::{Bound, TurnStatus},
    catalog::Agent,
    host::{Host, Hosted, State},
    terminal::Terminal,
    time::{Pulse, earliest},
};

pub(super) const TYPING: &str = "The agent has not confirmed the prompt yet.";
/// An interrupted agent needs a moment to put a prompt back, and one that took a command to react.
const SETTLE: Duration = Duration::from_millis(600);
/// Nothing tells of a job that is stopped or continued from outside, so a prompt that waits for one looks again.
const JOB_INTERVAL: Duration = Duration::from_millis(250);

struct Driver {
    host: Arc<Host>,
    hosted: Arc<Hosted>,
    terminal: Arc<Terminal>,
    pulse: Pulse,
}

/// The terminal's agent at one moment.
struct Scene {
    bound: Bound,
    agent: Arc<Agent>,
    launching: bool,
    host_is_ending: bool,
    phase_since: Instant,
    leftover: Option<Leftover>,
}

impl Host {
    /// Runs while the terminal has prompts.
    pub(super) async fn drive(self: Arc<Self>, hosted: Arc<Hosted>) {
        self.recovered.wait().await;
        let Ok(terminal) = hosted.wait_open().await else { return };
        let mut driver = Driver { pulse: Pulse::of(&terminal), host: self, hosted, terminal };
        driver.resolve_doubt().await;
        loop {
            driver.follow_turn().await;
            let Some(scene) = driver.next_scene() else { break };
            driver.try_head(scene).await;
        }
        // `idle_timeout` does not run while prompts wait.
        driver.terminal.poke();
    }
}

impl Driver {
    /// `None` once the terminal has closed.
    fn with_lane<T>(&self, act: impl FnOnce(&mut Lane, &mut Ledger) -> T) -> Option<T> {
        let state = &mut *self.host.lock();
        Some(act(&mut state.terminals.get_mut(&self.hosted.id)?.lane, &mut state.turns))
    }

    /// `None` when no turn is active.
    fn with_active<T>(&self, act: impl FnOnce(&mut Active) -> T) -> Option<T> {
        self.with_lane(|lane, _| lane.active.as_mut().map(act))?
    }

    fn phase(&self) -> Option<Phase> {
        self.with_active(|active| active.phase)
    }

    fn scene(&self) -> Option<Scene> {
        self.scene_in(&self.host.lock())
    }

    fn scene_in(&self, state: &State) -> Option<Scene> {
        let (entry, bound) = state.terminals.get(&self.hosted.id).zip(state.bindings.bound(&self.hosted.id))?;
        Some(Scene {
            agent: self.host.catalog.agent(&bound.binding.agent).ok()?.clone(),
            bound,
            launching: entry.launching,
            host_is_ending: state.ending.is_some(),
            phase_since: entry.phase_since,
            leftover: entry.lane.leftover,
        })
    }

    /// `None` when there is nothing to deliver, and then the next prompt starts another driver.
    fn next_scene(&self) -> Option<Scene> {
        let state = &mut *self.host.lock();
        let scene = self.scene_in(state);
        let lane = &mut state.terminals.get_mut(&self.hosted.id)?.lane;
        lane.expire(Instant::now(), &mut state.turns);
        lane.driven = scene.is_some() && !lane.queue.is_empty();
        scene.filter(|_| lane.driven)
    }

    /// Returns after a change, at `deadline`, or when a queued prompt has waited too long.
    async fn wait(&mut self, deadline: Option<Instant>) {
        let expiry = self.with_lane(|lane, _| lane.next_expiry()).flatten();
        tokio::select! {
            () = self.pulse.next(earliest([deadline, expiry])) => {}
            _ = self.hosted.closing.wait() => {}
        }
        self.with_lane(|lane, ledger| lane.expire(Instant::now(), ledger));
    }

    async fn try_head(&mut self, scene: Scene) {
        let terminal = self.terminal.clone();
        let keyboard = terminal.keyboard.lock().await;
        let view = terminal.view(0);
        if let Some(shut) = self.gate(&scene, &view) {
            drop(keyboard);
            self.with_lane(|lane, _| {
                lane.queue.front().map(|head| head.turn.update(TurnStatus::Queued, shut.why, None))
            });
            return self.wait(shut.retry_at).await;
        }
        if let Some(leftover) = scene.leftover {
            return self.settle_leftover(leftover, &scene).await;
        }
        if let Some(pending) = self.take_head(&scene) {
            // Once this is saved, no later host sends the prompt again.
            self.host.saved().await;
            match self.phase() == Some(Phase::Unconfirmed) && self.is_still_safe(&scene) {
                true => self.submit(&pending, &scene, &view, keyboard).await,
                false => _ = self.with_lane(Lane::deactivate),
            }
        }
    }

    /// Makes the first prompt the active one, unless the agent has moved since `scene`.
    fn take_head(&self, scene: &Scene) -> Option<Pending> {
        let reader = Reader::of(&scene.agent, &scene.bound);
        let state = &mut *self.host.lock();
        state.bindings.bound(&self.hosted.id).filter(|now| now.binding == scene.bound.binding)?;
        let pending = state.terminals.get_mut(&self.hosted.id)?.lane.activate(reader)?;
        state.unsaved.terminals.insert(self.hosted.id.clone());
        pending.turn.update(TurnStatus::Queued, TYPING, None);
        Some(pending)
    }

    /// Returns when no turn is active. A cancel is carried out here, whenever the agent can take its keys.
    async fn follow_turn(&mut self) {
        while let Some(asked) = self.with_active(|active| active.wants_interrupt()) {
            let is_put_off = asked && !self.interrupt_active().await;
            self.wait(is_put_off.then(|| Instant::now() + JOB_INTERVAL)).await;
        }
    }

    /// Returns whether the agent was there to take the keys.
    async fn interrupt_active(&self) -> bool {
        let _keyboard = self.terminal.keyboard.lock().await;
        let Some(Scene { bound, .. }) = self.scene() else { return false };
        if self.host.recheck_job(&bound) || !self.host.is_in_front(&bound, &self.terminal) {
            return false;
        }
        if self.with_active(|active| active.wants_interrupt() && std::mem::take(&mut active.interrupt_due))
            == Some(true)
        {
            self.host.press_interrupt(&bound, &self.terminal).await.ok();
        }
        true
    }
}
