//! What readers see of an agent.

use std::sync::Arc;
use std::time::SystemTime;

use crate::ids::{AgentId, ConversationId, DefinitionId, ReuseKey, TerminalId, UiSessionId, WorkspaceId};
use crate::spec::Brief;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Binding {
    pub terminal: TerminalId,
    pub workspace: WorkspaceId,
    pub agent: AgentId,
    pub conversation: Option<ConversationId>,
    pub definition: Option<DefinitionId>,
    pub started_at: SystemTime,
    pub last_event_at: SystemTime,
    pub last_event: EventType,
    pub state: AgentState,
    pub state_since: SystemTime,
    pub cwd: Option<Arc<str>>,
    /// Where the conversation began, and so where it resumes. `cwd` follows the agent's shell.
    pub began_in: Option<Arc<str>>,
    pub detail: String,
    pub question_id: Option<String>,
    pub turns_finished: u32,
    pub last_turn_status: Option<TurnStatus>,
    pub pid: Option<i32>,
    pub launched: bool,
    pub external: bool,
    pub hibernated: bool,
    pub reuse_key: Option<ReuseKey>,
    pub owner: Option<UiSessionId>,
    pub brief: Option<Arc<Brief>>,
    /// Order of arrival of the event that began it. Clocks can jump, so they order nothing.
    pub started_order: u64,
    /// Order of arrival of its latest event.
    pub event_order: u64,
}

impl Binding {
    pub fn brief(&self) -> &Brief {
        Brief::of(self.brief.as_ref())
    }

    pub fn has_definition(&self, wanted: Option<&DefinitionId>) -> bool {
        wanted.is_none() || wanted == self.definition.as_ref()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventType {
    Attached,
    Start,
    PermissionRequest,
    Stop,
    Failed,
    Detached,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentState {
    #[default]
    Idle,
    Working,
    Waiting,
    Failed,
    Suspended,
}

impl AgentState {
    pub fn is_between_turns(self) -> bool {
        matches!(self, Self::Idle | Self::Failed)
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_uppercase()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RemovalReason {
    Detached,
    ProcessExited,
    ShellReturned,
    TerminalExited,
    TerminalDisposed,
    Cleared,
    CommandEnded,
}

impl RemovalReason {
    /// Whether the agent is known to be gone. Any other verdict can be wrong, and heals at the next event.
    pub fn is_verified(self) -> bool {
        !matches!(self, Self::ShellReturned | Self::Cleared | Self::CommandEnded)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Detached => "the agent said that it quit",
            Self::ProcessExited => "the agent's process ended",
            Self::ShellReturned => "the shell is back in front",
            Self::TerminalExited => "the terminal ended",
            Self::TerminalDisposed => "the terminal was closed",
            Self::Cleared => "the binding was cleared by hand",
            Self::CommandEnded => "the terminal said that its command ended",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnStatus {
    #[default]
    Queued,
    Running,
    Waiting,
    Completed,
    Interrupted,
    Failed,
    AgentExited,
    NotDelivered,
    Unknown,
}

impl TurnStatus {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    Upserted(Arc<Binding>),
    Removed(Arc<Binding>, RemovalReason),
}

impl Change {
    pub fn binding(&self) -> &Arc<Binding> {
        match self {
            Self::Upserted(binding) | Self::Removed(binding, _) => binding,
        }
    }
}
