//! Conversations that have ended: which can be resumed, and which late events to refuse.

use std::{collections::VecDeque, sync::Arc, time::SystemTime};

use hashlink::LruCache;

use super::{
    evidence::ProcessId,
    model::{Binding, RemovalReason},
};
use crate::ids::{AgentId, DefinitionId, SessionId, TerminalId, WorkspaceId};

const MAX_ENDINGS: usize = 16_384;
const MAX_WORKSPACES: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resumable {
    pub agent: AgentId,
    pub session: SessionId,
    pub definition: Option<DefinitionId>,
    pub cwd: Option<Arc<str>>,
    pub ended_at: SystemTime,
    pub reason: RemovalReason,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Certainty {
    Verified,
    /// Another conversation or agent took the terminal.
    Superseded,
    Inferred,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Ending {
    pub certainty: Certainty,
    pub process: Option<ProcessId>,
}

pub struct EndedSessions {
    /// Kept apart from the terminals, since an external one is forgotten with its binding.
    endings: LruCache<(TerminalId, SessionId), Ending>,
    resumable: LruCache<WorkspaceId, VecDeque<Resumable>>,
    per_workspace: usize,
}

impl EndedSessions {
    pub(super) fn new(per_workspace: usize) -> Self {
        Self { endings: LruCache::new(MAX_ENDINGS), resumable: LruCache::new(MAX_WORKSPACES), per_workspace }
    }

    pub(super) fn ending(&self, terminal: &TerminalId, session: &SessionId) -> Option<Ending> {
        self.endings.peek(&(terminal.clone(), session.clone())).copied()
    }

    pub(super) fn end(&mut self, binding: &Binding, ending: Ending, reason: RemovalReason, now: SystemTime) {
        let Some(session) = &binding.session else { return };
        self.endings.insert((binding.terminal.clone(), session.clone()), ending);
        let mut list = self.resumable.remove(&binding.workspace).unwrap_or_default();
        list.retain(|known| known.agent != binding.agent || known.session != *session);
        list.push_front(Resumable {
            agent: binding.agent.clone(),
            session: session.clone(),
            definition: binding.definition.clone(),
            cwd: binding.cwd.clone(),
            ended_at: now,
            reason,
        });
        list.truncate(self.per_workspace);
        self.resumable.insert(binding.workspace.clone(), list);
    }

    pub(super) fn revive(&mut self, binding: &Binding) {
        if let Some(session) = &binding.session {
            self.endings.remove(&(binding.terminal.clone(), session.clone()));
        }
    }

    /// Latest first. Some may be live again.
    pub(super) fn resumable(&self, workspace: &WorkspaceId) -> impl Iterator<Item = &Resumable> + use<'_> {
        self.resumable.peek(workspace).into_iter().flatten()
    }
}
