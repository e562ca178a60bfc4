//! Cancelling, interrupting and answering, without the caller knowing the agent's keys.

use std::{sync::Arc, time::Duration};

use super::{Progress, Turn, keys::press_steps, lane::Phase, text::inert};
use crate::{
    bindings::{AgentState, Bound},
    catalog::Dialog,
    error::{Error, Reason, Result},
    host::{Entry, Host},
    ids::TerminalId,
    terminal::Terminal,
    time::{Pulse, within},
};

/// How long the agent gets to stop, to draw a dialog, or to take one down.
const PATIENCE: Duration = Duration::from_secs(5);
/// Agents take a quick second Esc for "rewind", and a second Ctrl-C for "quit".
const INTERRUPT_GAP: Duration = Duration::from_secs(2);
const CTRL_C: &[u8] = b"\x03";

pub enum Response {
    Approve,
    Deny,
    Text(String),
}

impl Host {
    /// The cancel stands even if the wait for its outcome is given up.
    pub async fn cancel_turn(&self, turn: &Turn) -> Progress {
        {
            let state = &mut *self.lock();
            if let Some(entry) = state.terminals.get_mut(&turn.terminal) {
                entry.lane.cancel(turn, &mut state.turns);
                entry.hosted().and_then(|hosted| hosted.terminal()).inspect(|terminal| terminal.poke());
            }
        }
        let ended = within(Some(PATIENCE), turn.wait_until(|progress| progress.status.is_final())).await;
        ended.unwrap_or_else(|| turn.progress())
    }

    pub async fn interrupt(&self, id: &TerminalId) -> Result<()> {
        let terminal = self.terminal(id).await?;
        let _keyboard = terminal.keyboard.lock().await;
        let bound = self.lock().bindings.bound(id);
        let Some(bound) = bound.filter(|bound| self.is_in_front(bound, &terminal)) else {
            return terminal.press(CTRL_C);
        };
        if let Some(active) = &mut self.lock().entry_mut(id)?.lane.active {
            active.cancelled |= matches!(active.phase, Phase::Running | Phase::Command);
        }
        self.press_interrupt(&bound, &terminal).await
    }

    /// The caller holds the keyboard.
    pub(super) async fn press_interrupt(&self, bound: &Bound, terminal: &Terminal) -> Result<()> {
        // Between turns Esc means other things, such as rewinding the conversation.
        let in_same_turn = || {
            let binding = self.lock().binding(&bound.binding.terminal);
            binding.is_ok_and(|now| !now.state.is_between_turns() && now.turns_finished == bound.binding.turns_finished)
        };
        let input = &self.catalog.agent(&bound.binding.agent)?.spec.input;
        // A command fires no hook, so only the screen tells that it runs or has opened a menu.
        let in_command = || {
            let is_command = |entry: &Entry| entry.lane.active.as_ref().is_some_and(|it| it.phase == Phase::Command);
            let is_active = self.lock().entry(&bound.binding.terminal).is_ok_and(is_command);
            is_active && !input.ready.may_hold(&terminal.view(0))
        };
        let (last_key_at, in_state) =
            (terminal.typing.lock().typed.last_interrupt_at, bound.binding.state_since.elapsed());
        if let Some(at) = last_key_at.filter(|at| in_state.is_ok_and(|in_state| at.elapsed() < in_state)) {
            tokio::time::sleep_until((at + INTERRUPT_GAP).into()).await;
        }
        press_steps(terminal, &input.interrupt, "", Terminal::press, || in_same_turn() || in_command()).await
    }

    pub async fn respond(self: &Arc<Self>, id: &TerminalId, question_id: &str, response: Response) -> Result<()> {
        if let Response::Text(text) = &response
            && text.len() > self.limits.prompt_bytes
        {
            return Err(Error::limit("The answer is too long.", "prompt_bytes", self.limits.prompt_bytes));
        }
        let terminal = self.terminal(id).await?;
        let _keyboard = terminal.keyboard.lock().await;
        let stale = || {
            Reason::StaleQuestion
                .because("That question is no longer open. Read the binding again for the current one.")
        };
        let bound = {
            let state = self.lock();
            let is_open = state.binding(id)?.question_id.as_deref() == Some(question_id);
            let is_answered = state.entry(id)?.lane.answered.as_deref() == Some(question_id);
            state.bindings.bound(id).filter(|_| is_open && !is_answered).ok_or_else(stale)?
        };
        let cannot = |why: &str| Reason::CannotRespond.because(format!("{why} See it with `agenthost attach {id}`."));
        let agent = self.catalog.agent(&bound.binding.agent)?;
        // The hook comes a moment before the dialog, and keys sent in between would land in the input box.
        let find_dialog = async {
            let mut pulse = Pulse::of(&terminal);
            loop {
                let view = terminal.view(0);
                if let Some(dialog) = agent.spec.dialogs.iter().find(|dialog| dialog.when.holds(&view)) {
                    return dialog;
                }
                pulse.next(None).await;
            }
        };
        let dialog = within(Some(PATIENCE), find_dialog)
            .await
            .ok_or_else(|| cannot("The agent shows no dialog that the host knows."))?;
        let (steps, text) = match &response {
            Response::Approve => (&dialog.approve, String::new()),
            Response::Deny => (&dialog.deny, String::new()),
            Response::Text(text) => (&dialog.answer, inert(text)),
        };
        if steps.is_empty() {
            return Err(cannot("This question takes no such response."));
        }
        tokio::time::sleep(dialog.delay).await;
        let is_same_dialog =
            || self.lock().binding(id).is_ok_and(|now| now.question_id.as_deref() == Some(question_id));
        if !is_same_dialog() {
            return Err(stale());
        }
        if !self.is_in_front(&bound, &terminal) {
            return Err(cannot("The agent is not in the foreground of its terminal."));
        }
        // A key meant for this dialog must never answer the next one.
        let still_there = || {
            let binding = self.lock().binding(id);
            binding.is_ok_and(|now| now.state == AgentState::Working || now.question_id.as_deref() == Some(question_id))
        };
        press_steps(&terminal, steps, &text, Terminal::press, still_there).await?;

        // From here on the turn no longer needs a person, though the agent may take a moment to say so.
        self.mark_answered(id, question_id, true);
        if dialog.when.needs_output() {
            tokio::spawn(self.clone().reopen_if_still_shown(id.clone(), question_id.to_owned(), dialog.clone()));
        }
        Ok(())
    }

    /// A dialog that is still up has lost the keys, or has a further page, and so needs a person after all.
    async fn reopen_if_still_shown(self: Arc<Self>, id: TerminalId, question_id: String, dialog: Dialog) {
        tokio::time::sleep(PATIENCE).await;
        if self.terminal(&id).await.is_ok_and(|terminal| dialog.when.holds(&terminal.view(0))) {
            self.mark_answered(&id, &question_id, false);
        }
    }

    fn mark_answered(&self, id: &TerminalId, question_id: &str, answered: bool) {
        let state = &mut *self.lock();
        let asking = state.bindings.map().get(id).filter(|binding| binding.question_id.as_deref() == Some(question_id));
        if let Some((entry, binding)) = state.terminals.get_mut(id).zip(asking) {
            entry.lane.answered = answered.then(|| question_id.to_owned());
            entry.lane.see(binding, &mut state.turns);
        }
    }
}
