//! Cancelling, interrupting and answering, without the caller knowing the agent's keys.

use std::time::Duration;

use super::{Progress, Turn, keys::press_steps, lane::Phase, text::inert};
use crate::{
    bindings::{AgentState, Bound, TurnStatus},
    error::{Error, Reason, Result},
    host::Host,
    ids::TerminalId,
    liveness,
    terminal::Terminal,
    time::{Pulse, within},
};

pub(super) const CANCELLED: &str = "The turn was cancelled before the agent took it.";
const CANCEL_PATIENCE: Duration = Duration::from_secs(5);
const CTRL_C: &[u8] = b"\x03";

pub enum Response {
    Approve,
    Deny,
    Text(String),
}

impl Host {
    /// Whether typed keys would reach the agent, rather than a shell or another job.
    pub(super) fn is_in_front(&self, bound: &Bound, terminal: &Terminal) -> bool {
        match bound.process.and_then(liveness::has_terminal) {
            Some(in_front) => in_front,
            None => terminal.foreground_group().is_none_or(|group| !liveness::is_interactive_shell(group)),
        }
    }

    pub async fn cancel_turn(&self, turn: &Turn) -> Result<Progress> {
        let is_active = {
            let state = &mut *self.lock();
            state.terminals.get_mut(&turn.terminal).is_some_and(|entry| {
                entry.lane.withdraw(|pending| pending.turn.id == turn.id, CANCELLED, &mut state.turns);
                let active = entry.lane.active.as_mut().filter(|active| active.pending.turn.id == turn.id);
                active.is_some_and(|active| {
                    !std::mem::replace(&mut active.cancelled, true) || active.phase == Phase::Running
                })
            })
        };
        let stop = async {
            // Keys cannot take back a prompt that is on its way in, so it is interrupted once it runs.
            if is_active && !turn.wait_until(|progress| progress.status != TurnStatus::Queued).await.status.is_final() {
                self.interrupt_while(&turn.terminal, || !turn.progress().status.is_final()).await?;
            }
            Ok(turn.wait_until(|progress| progress.status.is_final()).await)
        };
        within(Some(CANCEL_PATIENCE), stop).await.unwrap_or_else(|| Ok(turn.progress()))
    }

    pub async fn interrupt(&self, id: &TerminalId) -> Result<()> {
        if let Some(active) = &mut self.lock().entry_mut(id)?.lane.active {
            active.cancelled |= active.phase == Phase::Running;
        }
        self.interrupt_while(id, || true).await
    }

    async fn interrupt_while(&self, id: &TerminalId, wanted: impl Fn() -> bool) -> Result<()> {
        let terminal = self.terminal(id).await?;
        let _keyboard = terminal.keyboard.lock().await;
        let bound = self.lock().bindings.bound(id);
        let Some(bound) = bound.filter(|bound| self.is_in_front(bound, &terminal)) else {
            return if wanted() { terminal.press(CTRL_C) } else { Ok(()) };
        };
        // Between turns Esc means other things, such as rewinding the conversation.
        let in_same_turn = || {
            let binding = self.lock().binding(id);
            binding.is_ok_and(|now| !now.state.is_between_turns() && now.turns_finished == bound.binding.turns_finished)
        };
        let steps = &self.catalog.agent(&bound.binding.agent)?.spec.input.interrupt;
        press_steps(&terminal, steps, "", Terminal::press, || in_same_turn() && wanted()).await
    }

    pub async fn respond(&self, id: &TerminalId, question_id: &str, response: Response) -> Result<()> {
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
        let dialog = within(Some(CANCEL_PATIENCE), find_dialog)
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
        let waited = bound.binding.state_since.elapsed().unwrap_or_default();
        tokio::time::sleep(dialog.delay.saturating_sub(waited)).await;
        let is_same_dialog =
            || self.lock().binding(id).is_ok_and(|now| now.question_id.as_deref() == Some(question_id));
        if !is_same_dialog() {
            return Err(stale());
        }
        if !self.is_in_front(&bound, &terminal) {
            return Err(cannot("The agent is not in the foreground of its terminal."));
        }
        let still_there = || {
            let binding = self.lock().binding(id);
            binding.is_ok_and(|now| matches!(now.state, AgentState::Waiting | AgentState::Working))
        };
        press_steps(&terminal, steps, &text, Terminal::press, still_there).await?;

        // From here on the turn no longer needs a person, though the agent may take a moment to say so.
        let state = &mut *self.lock();
        if let Some((entry, binding)) = state.terminals.get_mut(id).zip(state.bindings.map().get(id)) {
            entry.lane.answered = Some(question_id.to_owned());
            entry.lane.see(binding, &mut state.turns);
        }
        Ok(())
    }
}
