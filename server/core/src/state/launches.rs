//! GetOrCreate's matching: reuse a live agent, join a launch in flight, or start exactly one.

use std::sync::Arc;

use super::{Effect, Life, State};
use crate::bindings::{AgentState, Applied, Binding, Evidence, KeyFilter, Source};
use crate::error::{Error, Reason, Result};
use crate::ids::{AgentId, AgentName, ConversationId, DefinitionId, ReuseKey, TerminalId, UiSessionId, WorkspaceId};
use crate::process::ProcessId;
use crate::spec::{Brief, TerminalSpec};
use crate::text::quoted;

/// What a live agent or a launch must be, for a call to get it.
#[derive(Debug, Clone)]
pub struct Wanted {
    pub workspace: WorkspaceId,
    pub agent: AgentId,
    pub definition: Option<DefinitionId>,
    pub reuse_key: Option<ReuseKey>,
    pub conversation: Option<ConversationId>,
    pub owner: Option<UiSessionId>,
    pub include_external: bool,
    pub name: Option<AgentName>,
    /// Of its worktree.
    pub branch: Option<String>,
    pub parent: Option<TerminalId>,
    pub acp: bool,
}

impl Wanted {
    /// A name or a conversation is enough to get an agent. Without one, nobody is handed another's by chance.
    fn takes(&self, brief: &Brief) -> bool {
        let is_named = self.name.is_some() || self.conversation.is_some();
        let branch = brief.worktree.as_ref().map(|worktree| &worktree.branch);
        (self.name == brief.name || is_named && self.name.is_none())
            && (self.branch.as_ref() == branch || is_named && self.branch.is_none())
            && (self.parent == brief.parent || is_named && self.parent.is_none())
            && (self.acp == brief.acp || is_named)
    }
}

#[derive(Debug)]
pub enum Found {
    Live(Arc<Binding>, Option<ProcessId>),
    Launching(TerminalId),
    /// A launch that had failed before this call came, so its failure is not this call's. Ask again when it has ended.
    Failing(TerminalId),
}

impl State {
    pub fn find(&mut self, wanted: &Wanted, passed_over: &[TerminalId]) -> Option<Found> {
        let Wanted { workspace, agent, definition, reuse_key, conversation, owner, include_external, .. } = wanted;
        let usable = |binding: &&Arc<Binding>| {
            binding.has_definition(definition.as_ref())
                && wanted.takes(binding.brief())
                && (conversation.is_none() || *conversation == binding.conversation)
                && (owner.is_none() || *owner == binding.owner)
                && binding.state != AgentState::Suspended
                && (*include_external || !binding.external)
                && self.terminals.get(&binding.terminal).is_some_and(|terminal| !terminal.life.is_starting())
                && !passed_over.contains(&binding.terminal)
        };
        let key = KeyFilter::Exactly(reuse_key.clone());
        if let Some(binding) = self.bindings.map().latest_first(workspace, agent, key).find(usable) {
            self.terminals.get(&binding.terminal)?.handed_out_at.set(self.now.instant);
            let process = self.bindings.live(&binding.terminal)?.process.filter(|_| !binding.hibernated);
            return Some(Found::Live(binding.clone(), process));
        }
        let matches = |spec: &&Arc<TerminalSpec>| {
            let Some(launched) = spec.launch.as_ref().map(|launch| &launch.identity) else { return false };
            (&spec.workspace, &launched.agent, &launched.reuse_key) == (workspace, agent, reuse_key)
                && wanted.takes(spec.brief())
                && definition.as_ref().is_none_or(|definition| *definition == launched.definition)
                && (conversation.is_none() || *conversation == launched.resumed)
                && (owner.is_none() || *owner == spec.owner)
        };
        let id = self.launches.iter().find(matches)?.id.clone();
        Some(if self.open_terminal(&id).is_some() { Found::Launching(id) } else { Found::Failing(id) })
    }

    /// The launch belongs to the host, and goes on when its callers give up.
    pub fn begin_launch(&mut self, spec: &Arc<TerminalSpec>) -> Result<()> {
        if self.launches.len() >= self.limits.launches {
            return Err(Error::limit("Too many launches are in flight.", "launches", self.limits.launches));
        }
        self.check_name(spec)?;
        self.check_parent(spec)?;
        spec.brief()
            .worktree
            .iter()
            .try_for_each(|worktree| self.check_worktree_is_free(&worktree.path, &spec.workspace))?;
        // The owner was open when the call came.
        let aborted =
            |error: Error| if error.reason == Reason::UiSessionNotFound { Error::launch_aborted() } else { error };
        self.open_hosted(spec).map_err(aborted)?;
        self.launches.push(spec.clone());
        Ok(())
    }

    fn check_name(&self, spec: &TerminalSpec) -> Result<()> {
        let Some(name) = &spec.brief().name else { return Ok(()) };
        let mut others = self.terminals_in(&spec.workspace).map(|id| &self.terminals[id].spec);
        let Some(other) = others.find(|other| other.brief().name.as_ref() == Some(name)) else { return Ok(()) };
        Err(Reason::NameInUse.because(format!(
            "Terminal {} has the name {name}, and its agent is another, is suspended, or was launched with another \
             key, worktree or parent. Choose another name, or close that terminal.",
            other.id
        )))
    }

    /// A closing terminal still has its worktree, since it may yet remove it.
    pub fn check_worktree_is_free(&self, path: &str, workspace: &WorkspaceId) -> Result<()> {
        let is_there = |spec: &&Arc<TerminalSpec>| spec.brief().worktree.as_ref().is_some_and(|it| it.path == path);
        let Some(other) = self.terminals.values().map(|terminal| &terminal.spec).find(is_there) else { return Ok(()) };
        Err(Reason::BadWorktree.because(format!(
            "The worktree {} is in use by {}. Choose another branch, or close that terminal.",
            quoted(path),
            other.as_named_to(workspace)
        )))
    }

    /// Whether an open terminal or a running process began in this folder, or under it.
    pub fn has_tenant(&self, folder: &str) -> bool {
        let open = self.terminals.keys().filter_map(|id| Some(&*self.open_terminal(id)?.spec.cwd));
        let running = self.processes_after(0).filter(|process| process.end.is_none()).map(|process| &*process.spec.cwd);
        open.chain(running)
            .any(|cwd| cwd.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')))
    }

    /// Binds the agent and ends its launch in one step, so that no call falls between the two. Returns whether the
    /// launch, or the waking, is over.
    pub fn launch_is_ready(&mut self, spec: &TerminalSpec, process: Option<ProcessId>, needs_hook: bool) -> bool {
        let Some(identity) = spec.launch.as_ref().map(|launch| launch.identity.clone()) else { return false };
        // The agent may have gone since the look, and must not be made up again.
        if needs_hook && !self.binding(&spec.id).is_ok_and(|binding| binding.agent == identity.agent) {
            return false;
        }
        if self.is_hibernated(&spec.id) && !self.check_woken(&spec.id) {
            return true;
        }
        self.apply(&spec.id, Evidence::Ready { identity, process });
        let Ok(binding) = self.binding(&spec.id).cloned() else { return false };
        if self.launches.iter().any(|launch| launch.id == spec.id) {
            self.end_launch(spec, Ok(binding));
        } else if let Some(terminal) = self.terminals.change(&spec.id) {
            // It woke from hibernation, and gets its whole idle time anew.
            terminal.phase_since = self.now.instant;
        }
        true
    }

    pub fn launch_failed(&mut self, spec: &TerminalSpec, error: Error) {
        self.note(&spec.id, Source::Launch, "the launch failed", Ok(Applied(error.reason.name())));
        self.end_launch(spec, self.check_not_stopping().and(Err(error)));
    }

    fn end_launch(&mut self, spec: &TerminalSpec, outcome: Result<Arc<Binding>>) {
        self.launches.retain(|other| other.id != spec.id);
        if let Some(terminal) = self.terminals.change(&spec.id)
            && let Life::Launching(root) = terminal.life
        {
            terminal.life = Life::Running(root);
        }
        self.effects.push(Effect::LaunchEnded(spec.id.clone(), outcome));
    }
}

impl TerminalSpec {
    /// For an error's text. A caller in one workspace is not told the ids of another.
    pub(super) fn as_named_to(&self, workspace: &WorkspaceId) -> String {
        if self.workspace == *workspace {
            format!("terminal {}", self.id)
        } else {
            "a terminal of another workspace".into()
        }
    }
}

impl Error {
    pub fn launch_aborted() -> Self {
        let message = "The launch was cancelled, because its terminal, workspace, parent or UI session was closed, or its `close_after` passed. Call again if you still need it.";
        Reason::LaunchAborted.because(message)
    }
}
