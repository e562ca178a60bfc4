//! Why a prompt must wait. The text is its turn's detail meanwhile.

use crate::bindings::AgentState;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("An earlier prompt has not finished.")]
    EarlierPrompt,
    #[error("The agent is working.")]
    Working,
    #[error("The agent is waiting for an answer.")]
    Waiting,
    #[error("The agent is suspended.")]
    Suspended,
    #[error("The host is restarting.")]
    HostRestarting,
    #[error("The checkpoint cannot be written, so after a crash the prompt could run twice. Free some disk space.")]
    CannotSave,
    #[error("The agent is waking from hibernation.")]
    Waking,
    #[error("The agent is still starting.")]
    Starting,
    #[error("The agent's bridge is not ready.")]
    NoBridge,
    #[error("The agent is no longer in the config file.")]
    UnknownAgent,
    #[error("The agent is not in the foreground of its terminal.")]
    NotInFront,
    #[error("The agent's input box is not ready, or a dialog covers it.")]
    BoxNotReady,
    #[error("A person has unsent text in the input box.")]
    Draft,
    #[error("The agent was just interrupted.")]
    JustInterrupted,
    #[error("The agent has only just become idle.")]
    JustIdle,
}

impl Obstacle {
    pub fn of(state: AgentState) -> Option<Self> {
        match state {
            AgentState::Idle | AgentState::Failed => None,
            AgentState::Working => Some(Self::Working),
            AgentState::Waiting => Some(Self::Waiting),
            AgentState::Suspended => Some(Self::Suspended),
        }
    }
}
