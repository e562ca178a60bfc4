//! What is fixed about a terminal or a background process from the moment it is asked for.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::ids::*;
use crate::policy::Policy;

#[derive(Debug)]
pub struct TerminalSpec {
    pub id: TerminalId,
    pub workspace: WorkspaceId,
    pub created_at: SystemTime,
    /// As its caller gave it. This and what follows is empty for an external terminal.
    pub command: String,
    pub cwd: Arc<str>,
    pub owner: Option<UiSessionId>,
    pub launch: Option<LaunchSpec>,
}

impl TerminalSpec {
    pub fn external(id: TerminalId, workspace: WorkspaceId, created_at: SystemTime) -> Arc<Self> {
        Arc::new(Self { id, workspace, created_at, command: String::new(), cwd: "".into(), owner: None, launch: None })
    }

    /// Another program owns it, so the host can follow its agent but can neither read it nor type in it.
    pub fn is_external(&self) -> bool {
        !self.id.is_host_made()
    }

    pub fn brief(&self) -> &Brief {
        Brief::of(self.launch.as_ref().and_then(|launch| launch.brief.as_ref()))
    }
}

/// What a launch must meet, and may do, on its way to being ready.
#[derive(Debug, Clone)]
pub struct LaunchSpec {
    pub token: TokenHash,
    pub identity: LaunchIdentity,
    pub timeout: Duration,
    pub idle_timeout: Option<Duration>,
    /// Set only where the agent can resume, and its command runs under the script that starts it again.
    pub hibernate_after: Option<Duration>,
    pub may_trust: bool,
    pub in_default_home: bool,
    pub hooks_installed: bool,
    pub policy: Option<Arc<Policy>>,
    pub brief: Option<Arc<Brief>>,
}

/// What sets a launch apart from a plain one. Most have none of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Brief {
    pub name: Option<AgentName>,
    pub model: Option<String>,
    pub worktree: Option<Worktree>,
    pub close_after: Option<Duration>,
    /// The terminal closes with this one.
    pub parent: Option<TerminalId>,
    /// The terminal runs a bridge, to an agent that speaks the Agent Client Protocol.
    pub acp: bool,
}

impl Brief {
    pub fn of(brief: Option<&Arc<Self>>) -> &Self {
        static PLAIN: Brief =
            Brief { name: None, model: None, worktree: None, close_after: None, parent: None, acp: false };
        brief.map_or(&PLAIN, |brief| brief)
    }

    pub fn unless_plain(self) -> Option<Arc<Self>> {
        (self != Self::default()).then(|| self.into())
    }
}

/// The git worktree that a launch runs in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Worktree {
    pub branch: String,
    pub path: String,
    /// The folder of the repository's first worktree.
    pub repository: String,
    /// The commit that the launch found.
    pub base: String,
    /// The launch makes the worktree, and so may remove it. One that was there is left as it is.
    pub is_new: bool,
    /// The same for the branch.
    pub has_new_branch: bool,
}

/// Who the launched agent is, which its own hooks cannot tell.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LaunchIdentity {
    pub agent: AgentId,
    pub definition: DefinitionId,
    pub reuse_key: Option<ReuseKey>,
    pub resumed: Option<ConversationId>,
}

#[derive(Debug)]
pub struct ProcessSpec {
    pub id: BackgroundId,
    pub command: String,
    pub workspace: Option<WorkspaceId>,
    pub cwd: String,
    pub address: Address,
    pub notify: bool,
    pub patterns: Vec<String>,
    pub started_at: SystemTime,
    pub request: Option<RequestId>,
    pub wakes: Option<Requester>,
}

/// The agent that is told when a process ends.
#[derive(Debug, Clone)]
pub struct Requester {
    pub terminal: TerminalId,
    /// Tells it from any later agent in that terminal.
    pub mark: String,
}

impl ProcessSpec {
    /// The size of its command and patterns.
    pub(crate) fn text_bytes(&self) -> usize {
        self.command.len() + self.patterns.iter().map(String::len).sum::<usize>()
    }
}

/// Where a process's events go.
#[derive(Debug, Clone, Default)]
pub struct Address {
    pub origin: Option<UiSessionId>,
    pub key: Option<SessionKey>,
}

/// The keeper holds this beside each child, so that the child can be adopted even without a checkpoint.
#[derive(Debug, Clone)]
pub enum Label {
    Terminal(Arc<TerminalSpec>),
    Process(Arc<ProcessSpec>),
}
