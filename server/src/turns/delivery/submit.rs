//! Types a prompt once, and presses Enter until the agent confirms it.

use std::time::{Duration, Instant};

use tokio::sync::MutexGuard;

use super::{Driver, SETTLE, Scene};
use crate::{
    bindings::{TurnEnd, TurnStatus},
    terminal::View,
    time::{Hold, earliest},
    turns::{
        keys::until_shown,
        lane::{CANCELLED, Leftover, Pending, Phase},
        saved::{CONFIRMATION_PATIENCE, IN_DOUBT},
        text::{PASTE_END, paste},
    },
};

const ENTER: &[u8] = b"\r";
const ENTER_INTERVAL: Duration = Duration::from_millis(1500);
const PASTE_PATIENCE: Duration = Duration::from_secs(5);
/// The OS does not tell when a program reads its input, so the host looks, at growing intervals up to this.
const READ_INTERVAL: Duration = Duration::from_millis(50);
const UNREAD: &str = "The agent is not reading its input.";
const NO_PASTE: &str = "The agent takes no paste, so each line could be a prompt of its own. Send one line, or set \
    `input.takes_line_feeds` if only Enter sends its prompt.";
const UNCONFIRMED: &str =
    "The agent did not confirm the prompt. If it took it anyway, its hooks are not working: see `agenthost explain`.";

impl Driver {
    /// Returns when the active turn runs or has ended. A person's keys are held back until the first Enter.
    pub(super) async fn submit(&mut self, pending: &Pending, scene: &Scene, view: &View, keyboard: MutexGuard<'_, ()>) {
        if let Err(why) = self.type_text(pending, scene, view).await {
            return self.give_up(Phase::Unconfirmed, why);
        }
        if pending.prompt.is_command(&scene.agent.spec.input) {
            let entered = self.enter_command(scene);
            drop(keyboard);
            return match entered {
                Ok(()) => self.follow_command(scene).await,
                Err(why) => self.give_up(Phase::Unconfirmed, why),
            };
        }
        let (entered, last_key_at) = (self.enter(scene), self.terminal.typing.lock().typed.last_key_at);
        drop(keyboard);
        self.await_confirmation(scene, entered, last_key_at).await;
    }

    async fn type_text(&mut self, pending: &Pending, scene: &Scene, view: &View) -> Result<(), &'static str> {
        let input = &scene.agent.spec.input;
        let text = paste(&pending.prompt.for_box(input), view.bracketed_paste, self.terminal.is_line_buffered())?;
        if !view.bracketed_paste && !input.takes_line_feeds && text.contains('\n') {
            return Err(NO_PASTE);
        }
        self.with_lane(|lane, _| lane.leftover = Some(Leftover::Ours));
        self.terminal.write(text.as_bytes()).map_err(|_| UNREAD)?;
        // Enter waits until the agent has the text, so that a shell which comes to read it instead runs nothing.
        let (deadline, mut pause) = (Instant::now() + input.submit_timeout, Duration::from_millis(1));
        while self.terminal.has_unread_input() && self.phase() == Some(Phase::Unconfirmed) {
            if Instant::now() >= deadline {
                self.terminal.drop_unread_input();
                // An open paste would swallow every later key.
                if view.bracketed_paste && self.host.is_in_front(&scene.bound, &self.terminal) {
                    self.terminal.write(PASTE_END.as_bytes()).ok();
                }
                return Err(UNREAD);
            }
            tokio::time::sleep(pause).await;
            pause = READ_INTERVAL.min(pause * 2);
        }
        if !input.enter_delay.is_zero() {
            // A spinner redraws the screen too.
            let shows_text = |now: &View| now.text != view.text && input.box_is_empty(now) != Some(true);
            until_shown(&self.terminal, shows_text, PASTE_PATIENCE).await;
            tokio::time::sleep(input.enter_delay).await;
        }
        if self.is_cancelled() { Err(CANCELLED) } else { Ok(()) }
    }

    /// Gives the agent a moment to confirm a prompt that an earlier host was typing. No key is pressed for it.
    pub(super) async fn resolve_doubt(&mut self) {
        let deadline = Instant::now() + CONFIRMATION_PATIENCE;
        while self.phase() == Some(Phase::InDoubt) && Instant::now() < deadline {
            self.wait(Some(deadline)).await;
        }
        if self.phase() != Some(Phase::InDoubt) {
            return;
        }
        // The crash may have cut the paste short, and an open one would swallow every later key.
        if self.terminal.view(0).bracketed_paste
            && self.scene().is_some_and(|scene| self.host.is_in_front(&scene.bound, &self.terminal))
        {
            self.terminal.write(PASTE_END.as_bytes()).ok();
        }
        self.end_if(Phase::InDoubt, &TurnEnd { status: TurnStatus::Unknown, reply: None, detail: IN_DOUBT.into() });
    }

    fn is_cancelled(&self) -> bool {
        self.with_active(|active| active.cancelled) == Some(true)
    }

    /// Returns whether it was safe to press. The caller holds the keyboard.
    fn enter(&self, scene: &Scene) -> bool {
        self.is_still_safe(scene) && self.phase() == Some(Phase::Unconfirmed) && self.terminal.write(ENTER).is_ok()
    }

    async fn await_confirmation(&mut self, scene: &Scene, mut entered: bool, last_key_at: Option<Instant>) {
        let (input, began) = (&scene.agent.spec.input, Instant::now());
        let (deadline, mut enter_at) = (began + input.submit_timeout, began + ENTER_INTERVAL);
        while self.phase() == Some(Phase::Unconfirmed) {
            let (now, cancelled) = (Instant::now(), self.is_cancelled());
            if now >= deadline || cancelled && !entered {
                // An Enter that the agent read later would run a turn that was reported as not delivered.
                if self.terminal.typing.lock().typed.last_key_at == last_key_at {
                    self.terminal.drop_unread_input();
                }
                return self.give_up(Phase::Unconfirmed, if cancelled { CANCELLED } else { UNCONFIRMED });
            }
            if now >= enter_at {
                enter_at = now + ENTER_INTERVAL;
                let _keyboard = self.terminal.keyboard.lock().await;
                // An Enter that is only unread is not lost, and a second one could answer a later dialog.
                let is_read = !self.terminal.is_line_buffered() && !self.terminal.has_unread_input();
                let is_empty = input.box_is_empty(&self.terminal.view(0));
                let untouched = self.terminal.typing.lock().typed.last_key_at == last_key_at;
                if cancelled && is_read && is_empty == Some(false) {
                    return self.give_up(Phase::Unconfirmed, CANCELLED);
                }
                if !cancelled && untouched && (!entered || is_read && is_empty != Some(true)) {
                    entered |= self.enter(scene);
                }
            }
            self.wait(Some(enter_at.min(deadline))).await;
        }
    }

    fn enter_command(&self, scene: &Scene) -> Result<(), &'static str> {
        if !self.is_still_safe(scene) || self.with_lane(|lane, _| lane.begin_command()) != Some(true) {
            return Err("The agent became busy before the command could be entered.");
        }
        if self.terminal.write(ENTER).is_err() {
            self.give_up(Phase::Command, UNREAD);
        }
        Ok(())
    }

    async fn follow_command(&mut self, scene: &Scene) {
        let input = &scene.agent.spec.input;
        let (mut done, mut refused, mut was_cut_short) = (Hold::default(), Hold::default(), false);
        while self.phase() == Some(Phase::Command) {
            let (now, view) = (Instant::now(), self.terminal.view(0));
            let is_idle = self.scene().is_some_and(|scene| self.obstacle(&scene, &view).is_none());
            let has_text = input.box_is_empty(&view) == Some(false);
            was_cut_short |= !is_idle && self.is_cancelled();
            if done.is_met(is_idle && !has_text, SETTLE, now) {
                let (status, detail) = match was_cut_short {
                    true => (TurnStatus::Interrupted, "The command was cancelled."),
                    false => (TurnStatus::Completed, ""),
                };
                return self.end_if(Phase::Command, &TurnEnd { status, reply: None, detail: detail.into() });
            }
            if refused.is_met(is_idle && has_text, input.submit_timeout, now) {
                self.with_lane(|lane, _| lane.leftover = Some(Leftover::Ours));
                return self
                    .give_up(Phase::Command, "The agent left the command in its input box. Check its spelling.");
            }
            // A command that sets the agent working is stopped by the same keys as a turn.
            if !is_idle && self.with_active(|active| active.wants_interrupt()) == Some(true) {
                self.interrupt_active().await;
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
        self.host.lock().unsaved.terminals.insert(self.hosted.id.clone());
    }
}
