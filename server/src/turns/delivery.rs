//! Types one agent's prompts, one at a time, and only where that is safe.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Lane, Ledger,
    keys::{press_steps, until_redrawn},
    lane::{Active, Leftover, Pending, Phase, busy_because},
    outcome::Reader,
    text::paste,
};
use crate::{
    bindings::{Bound, TurnEnd, TurnStatus},
    catalog::Agent,
    host::{Host, Hosted},
    terminal::{Terminal, View},
    time::{Hold, Pulse, earliest},
};

pub(super) const DRAFT: &str = "A person has unsent text in the input box.";
pub(super) const TYPING: &str = "The agent has not confirmed the prompt yet.";
const ENTER: &[u8] = b"\r";
const ENTER_INTERVAL: Duration = Duration::from_millis(1500);
const PASTE_PATIENCE: Duration = Duration::from_secs(5);
/// Longer than the window in which agents take a second Ctrl-C for "quit".
const CLEAR_PATIENCE: Duration = Duration::from_secs(3);
const MAX_CLEARS: u32 = 3;
/// An interrupted agent needs a moment to put a prompt back, and one that took a command to react.
const SETTLE: Duration = Duration::from_millis(600);

struct Driver {
    host: Arc<Host>,
    hosted: Arc<Hosted>,
    terminal: Arc<Terminal>,
    pulse: Pulse,
    clears: u32,
}

/// The terminal's agent at one moment.
struct Scene {
    bound: Bound,
    agent: Arc<Agent>,
    launching: bool,
    phase_since: Instant,
    leftover: Option<Leftover>,
}

enum Gate {
    Open,
    /// With the time after which it may open by itself.
    Shut(&'static str, Option<Instant>),
}

impl Host {
    /// Runs while the terminal has prompts.
    pub(super) async fn drive(self: Arc<Self>, hosted: Arc<Hosted>) {
        let Ok(terminal) = hosted.wait_open().await else { return };
        let mut driver = Driver { pulse: Pulse::of(&terminal), host: self, hosted, terminal, clears: 0 };
        while let Some(scene) = driver.next_scene() {
            driver.try_head(scene).await;
        }
    }
}

impl Driver {
    /// `None` once the terminal has closed.
    fn with_lane<T>(&self, act: impl FnOnce(&mut Lane, &mut Ledger) -> T) -> Option<T> {
        let state = &mut *self.host.lock();
        Some(act(&mut state.terminals.get_mut(&self.hosted.id)?.lane, &mut state.turns))
    }

    fn scene(&self) -> Option<Scene> {
        let state = self.host.lock();
        let (entry, bound) = state.terminals.get(&self.hosted.id).zip(state.bindings.bound(&self.hosted.id))?;
        let agent = self.host.catalog.agent(&bound.binding.agent).ok()?.clone();
        Some(Scene {
            bound,
            agent,
            launching: entry.launching,
            phase_since: entry.phase_since,
            leftover: entry.lane.leftover,
        })
    }

    /// `None` when the queue is empty, and then the next prompt starts another driver.
    fn next_scene(&self) -> Option<Scene> {
        loop {
            self.expire();
            let has_work = self.with_lane(|lane, _| {
                lane.driven = !lane.queue.is_empty();
                lane.driven
            });
            // With no agent the queue has just been emptied.
            if let Some(scene) = has_work?.then(|| self.scene())? {
                return Some(scene);
            }
        }
    }

    /// Ends the prompts that have waited too long, and returns when the next one will have.
    fn expire(&self) -> Option<Instant> {
        let now = Instant::now();
        self.with_lane(|lane, ledger| {
            let expired = |pending: &Pending| pending.expires_at.is_some_and(|at| at <= now);
            lane.withdraw(expired, "The agent did not become free within `queue_timeout`.", ledger);
            earliest(lane.queue.iter().map(|pending| pending.expires_at))
        })?
    }

    async fn wait(&mut self, deadline: Option<Instant>) {
        let expiry = self.expire();
        tokio::select! {
            () = self.pulse.next(earliest([deadline, expiry])) => {}
            _ = self.hosted.closing.wait() => {}
        }
    }

    async fn try_head(&mut self, scene: Scene) {
        let terminal = self.terminal.clone();
        let keyboard = terminal.keyboard.lock().await;
        let view = terminal.view(0);
        if let Gate::Shut(why, retry_at) = self.gate(&scene, &view) {
            drop(keyboard);
            self.with_lane(|lane, _| lane.queue.front().map(|head| head.turn.update(TurnStatus::Queued, why, None)));
            return self.wait(retry_at).await;
        }
        if scene.leftover.is_some() {
            return self.handle_leftover(&scene, &view).await;
        }
        let reader = Reader::of(&scene.agent, &scene.bound);
        let Some(pending) = self.take_head(&scene, reader) else { return };
        let entered = self.type_prompt(&pending, &scene, &view).await;
        drop(keyboard);
        match entered {
            Ok(()) if pending.prompt.is_command(&scene.agent.spec.input) => self.follow_command(&scene).await,
            Ok(()) => self.await_confirmation(&scene).await,
            Err(why) => self.give_up(Phase::Unconfirmed, why),
        }
        while self.phase().is_some() {
            self.wait(None).await;
        }
    }

    fn gate(&self, scene: &Scene, view: &View) -> Gate {
        let settled_at = scene.phase_since + SETTLE;
        match self.obstacle(scene, view) {
            Some(why) => Gate::Shut(why, None),
            None if scene.launching => Gate::Shut("The agent is still starting.", None),
            None if self.terminal.typing.lock().typed.draft > 0 => Gate::Shut(DRAFT, None),
            None if scene.leftover.is_some()
                && scene.agent.spec.input.empty_box.is_some()
                && Instant::now() < settled_at =>
            {
                Gate::Shut("The agent was just interrupted.", Some(settled_at))
            }
            None => Gate::Open,
        }
    }

    /// Why a key could land anywhere but in the agent's input box.
    fn obstacle(&self, scene: &Scene, view: &View) -> Option<&'static str> {
        let binding = &scene.bound.binding;
        if let Some(why) = busy_because(binding.state) {
            return Some(why);
        }
        if !self.host.is_in_front(&scene.bound, &self.terminal) {
            return Some("The agent is not in the foreground of its terminal.");
        }
        // Later on, the words of a start-up screen may just be part of the conversation.
        let blocked = binding.turns_finished == 0 && scene.agent.blocker(view).is_some();
        (blocked || !scene.agent.spec.input.ready.holds(view))
            .then_some("The agent's input box is not ready, or a dialog covers it.")
    }

    /// Whether the agent of `before` is still there, and keys would still reach its box.
    fn is_still_safe(&self, before: &Scene) -> bool {
        self.scene().is_some_and(|now| {
            now.bound.binding.agent == before.bound.binding.agent
                && now.bound.binding.turns_finished == before.bound.binding.turns_finished
                && self.obstacle(&now, &self.terminal.view(0)).is_none()
        })
    }

    async fn handle_leftover(&mut self, scene: &Scene, view: &View) {
        let input = &scene.agent.spec.input;
        let is_empty = input.box_is_empty(view);
        if scene.leftover == Some(Leftover::Ours) && is_empty != Some(true) && self.clears < MAX_CLEARS {
            self.clears += 1;
            press_steps(&self.terminal, &input.clear, "", Terminal::write, || self.is_still_safe(scene)).await.ok();
            let deadline = Instant::now() + CLEAR_PATIENCE;
            while input.box_is_empty(&self.terminal.view(0)) == Some(false) && Instant::now() < deadline {
                self.pulse.next(Some(deadline)).await;
            }
            if is_empty.is_some() {
                return;
            }
        } else if is_empty == Some(false) {
            self.terminal.typing.lock().assume_draft();
        }
        self.clears = 0;
        self.with_lane(|lane, _| lane.leftover = None);
    }

    /// Makes the first prompt the active one, unless the agent has moved since `scene`.
    fn take_head(&self, scene: &Scene, reader: Option<Reader>) -> Option<Pending> {
        let state = &mut *self.host.lock();
        state.bindings.bound(&self.hosted.id).filter(|now| now.binding == scene.bound.binding)?;
        let lane = &mut state.terminals.get_mut(&self.hosted.id)?.lane;
        let pending = lane.queue.pop_front()?;
        pending.turn.update(TurnStatus::Queued, TYPING, None);
        lane.active = Some(Active { pending: pending.clone(), phase: Phase::Unconfirmed, reader, cancelled: false });
        Some(pending)
    }

    async fn type_prompt(&mut self, pending: &Pending, scene: &Scene, view: &View) -> Result<(), &'static str> {
        const UNREAD: &str = "The agent is not reading its input.";
        let input = &scene.agent.spec.input;
        let text = paste(&pending.prompt.for_box(input), view.bracketed_paste, self.terminal.is_line_buffered())?;
        self.terminal.write(text.as_bytes()).map_err(|_| UNREAD)?;
        self.with_lane(|lane, _| lane.leftover = Some(Leftover::Ours));
        let deadline = Instant::now() + input.submit_timeout;
        while self.terminal.has_unwritten_input() {
            if Instant::now() >= deadline {
                // An open paste would swallow every later key.
                self.terminal.drop_unwritten_input();
                self.terminal.write(if view.bracketed_paste { b"\x1b[201~" } else { b"" }).ok();
                return Err(UNREAD);
            }
            self.pulse.next(Some(deadline)).await;
        }
        if !input.enter_delay.is_zero() {
            until_redrawn(&self.terminal, &view.text, PASTE_PATIENCE).await;
            tokio::time::sleep(input.enter_delay).await;
        }
        if self.phase() != Some(Phase::Unconfirmed) {
            return Ok(());
        }
        if self.with_lane(|lane, _| lane.active.as_ref().is_some_and(|active| active.cancelled)) == Some(true) {
            return Err(super::control::CANCELLED);
        }
        if pending.prompt.is_command(input) {
            if !self.is_still_safe(scene) {
                return Err("The agent became busy before the command could be entered.");
            }
            self.with_lane(|lane, _| {
                lane.active.iter_mut().for_each(|active| active.phase = Phase::Command);
                lane.leftover = None;
            });
            pending.turn.update(TurnStatus::Running, "", None);
        } else if !self.is_still_safe(scene) {
            // Enter follows once it is safe.
            return Ok(());
        }
        self.terminal.write(ENTER).map_err(|_| UNREAD)
    }

    fn phase(&self) -> Option<Phase> {
        self.with_lane(|lane, _| lane.active.as_ref().map(|active| active.phase))?
    }

    async fn await_confirmation(&mut self, scene: &Scene) {
        let input = &scene.agent.spec.input;
        let (began, typed) = (Instant::now(), self.terminal.typing.lock().typed);
        let (deadline, mut enter_at) = (began + input.submit_timeout, began + ENTER_INTERVAL);
        while self.phase() == Some(Phase::Unconfirmed) {
            let now = Instant::now();
            if now >= deadline {
                let why = "The agent did not confirm the prompt. If it took it anyway, its hooks are not working: see `agenthost explain`.";
                return self.give_up(Phase::Unconfirmed, why);
            }
            if now >= enter_at {
                enter_at = now + ENTER_INTERVAL;
                let _keyboard = self.terminal.keyboard.lock().await;
                // A line that the kernel has queued needs no second Enter, and a person's text must not get one.
                let may_be_lost =
                    !self.terminal.is_line_buffered() && input.box_is_empty(&self.terminal.view(0)) != Some(true);
                let untouched = self.terminal.typing.lock().typed.last_key_at == typed.last_key_at;
                if may_be_lost && untouched && self.is_still_safe(scene) && self.phase() == Some(Phase::Unconfirmed) {
                    self.terminal.write(ENTER).ok();
                }
            }
            self.wait(Some(enter_at.min(deadline))).await;
        }
    }

    async fn follow_command(&mut self, scene: &Scene) {
        let input = &scene.agent.spec.input;
        let (mut done, mut refused) = (Hold::default(), Hold::default());
        while self.phase() == Some(Phase::Command) {
            let (now, view) = (Instant::now(), self.terminal.view(0));
            let is_idle = self.scene().is_some_and(|scene| self.obstacle(&scene, &view).is_none());
            let has_text = input.box_is_empty(&view) == Some(false);
            if done.is_met(is_idle && !has_text, SETTLE, now) {
                let end = TurnEnd { status: TurnStatus::Completed, reply: None, detail: String::new() };
                return self.end_if(Phase::Command, &end);
            }
            if refused.is_met(is_idle && has_text, input.submit_timeout, now) {
                self.with_lane(|lane, _| lane.leftover = Some(Leftover::Ours));
                return self
                    .give_up(Phase::Command, "The agent left the command in its input box. Check its spelling.");
            }
            self.wait(earliest([done.pending(now), refused.pending(now)])).await;
        }
    }

    fn give_up(&self, phase: Phase, why: &str) {
        self.end_if(phase, &TurnEnd { status: TurnStatus::NotDelivered, reply: None, detail: why.into() });
    }

    fn end_if(&self, phase: Phase, end: &TurnEnd) {
        self.with_lane(|lane, ledger| {
            if lane.active.as_ref().is_some_and(|active| active.phase == phase) {
                lane.end_active(end, ledger);
            }
        });
        self.terminal.poke();
    }
}
