//! Conversations that have ended: which can be resumed, and which late events to refuse.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use hashlink::LinkedHashMap;

use super::model::{Binding, RemovalReason};
use crate::ids::{AgentId, ConversationId, DefinitionId, TerminalId, WorkspaceId};
use crate::limits::{ENTRY_BYTES, Limits};
use crate::process::ProcessId;
use crate::tracked::{Changes, present};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resumable {
    pub agent: AgentId,
    pub conversation: ConversationId,
    pub definition: Option<DefinitionId>,
    pub cwd: Option<Arc<str>>,
    pub ended_at: SystemTime,
    pub reason: RemovalReason,
    pub acp: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    Verified,
    /// Another conversation or agent took the terminal.
    Superseded,
    Inferred,
}

#[derive(Debug, Clone, Copy)]
pub struct ConversationEnd {
    pub certainty: Certainty,
    pub process: Option<ProcessId>,
}

pub type EndedChanges = (Changes<(TerminalId, ConversationId), ConversationEnd>, Changes<WorkspaceId, Vec<Resumable>>);

#[derive(Default)]
pub struct EndedConversations {
    limits: Limits,
    /// Oldest first. Kept apart from the terminals, since an external one is forgotten with its binding.
    endings: LinkedHashMap<(TerminalId, ConversationId), ConversationEnd>,
    /// First comes the workspace in which nothing has ended for longest.
    resumable: LinkedHashMap<WorkspaceId, Vec<Resumable>>,
    resumable_bytes: usize,
    /// What the checkpoint has not heard of.
    changed_endings: HashSet<(TerminalId, ConversationId)>,
    changed_workspaces: HashSet<WorkspaceId>,
    /// How many of each a limit has pushed out since the host last heard.
    pub(crate) cut_endings: usize,
    pub(crate) cut_records: usize,
}

impl EndedConversations {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, ..Self::default() }
    }

    pub(super) fn ending(&self, terminal: &TerminalId, conversation: &ConversationId) -> Option<ConversationEnd> {
        self.endings.get(&(terminal.clone(), conversation.clone())).copied()
    }

    pub(super) fn end(&mut self, binding: &Binding, ending: ConversationEnd, reason: RemovalReason, now: SystemTime) {
        let Some(conversation) = &binding.conversation else { return };
        let key = (binding.terminal.clone(), conversation.clone());
        self.changed_endings.insert(key.clone());
        self.endings.insert(key, ending);
        let mut list = self.resumable.remove(&binding.workspace).unwrap_or_default();
        self.resumable_bytes -= bytes_of(&binding.workspace, &list);
        list.retain(|known| known.agent != binding.agent || known.conversation != *conversation);
        let latest = Resumable {
            agent: binding.agent.clone(),
            conversation: conversation.clone(),
            definition: binding.definition.clone(),
            cwd: binding.began_in.clone().or_else(|| binding.cwd.clone()),
            ended_at: now,
            reason,
            acp: binding.brief().acp,
        };
        list.insert(0, latest);
        self.changed_workspaces.insert(binding.workspace.clone());
        self.keep(binding.workspace.clone(), list);
        self.forget_oldest();
    }

    fn keep(&mut self, workspace: WorkspaceId, mut list: Vec<Resumable>) {
        if list.len() > self.limits.resumable_sessions {
            self.cut_records += list.drain(self.limits.resumable_sessions..).count();
            self.changed_workspaces.insert(workspace.clone());
        }
        list.shrink_to_fit();
        self.resumable_bytes += bytes_of(&workspace, &list);
        if !list.is_empty() {
            self.resumable.insert(workspace, list);
        }
    }

    fn forget_oldest(&mut self) {
        while self.endings.len() > self.limits.ended_conversations {
            self.changed_endings.extend(self.endings.pop_front().map(|(key, _)| key));
            self.cut_endings += 1;
        }
        while self.resumable_bytes > self.limits.resumable_bytes
            && let Some((workspace, list)) = self.resumable.pop_front()
        {
            self.resumable_bytes -= bytes_of(&workspace, &list);
            self.cut_records += list.len();
            self.changed_workspaces.insert(workspace);
        }
    }

    pub(super) fn revive(&mut self, binding: &Binding) {
        if let Some(conversation) = &binding.conversation {
            let revived = self.endings.remove_entry(&(binding.terminal.clone(), conversation.clone()));
            self.changed_endings.extend(revived.map(|(key, _)| key));
        }
    }

    pub(crate) fn take_changes(&mut self) -> EndedChanges {
        let endings = self.changed_endings.drain().map(|key| (key.clone(), self.endings.get(&key).copied()));
        let lists = self.changed_workspaces.drain().map(|key| (key.clone(), self.resumable.get(&key).cloned()));
        (endings.collect(), lists.collect())
    }

    pub(crate) fn restore(&mut self, (endings, resumable): EndedChanges) {
        self.endings.extend(present(endings));
        let mut lists: Vec<_> = present(resumable).collect();
        lists.sort_by_key(|(_, list)| list.first().map(|latest| latest.ended_at));
        lists.into_iter().for_each(|(workspace, list)| self.keep(workspace, list));
        self.forget_oldest();
    }

    pub(super) fn workspaces(&self) -> impl Iterator<Item = &WorkspaceId> {
        self.resumable.keys()
    }

    /// Latest first. Some may be live again.
    pub(super) fn resumable(&self, workspace: &WorkspaceId) -> impl Iterator<Item = &Resumable> + use<'_> {
        self.resumable.get(workspace).into_iter().flatten()
    }
}

fn bytes_of(workspace: &WorkspaceId, list: &[Resumable]) -> usize {
    let bytes_of_record = |record: &Resumable| {
        let (definition, cwd) = (record.definition.as_ref().map(DefinitionId::as_str), record.cwd.as_deref());
        let texts = [Some(record.conversation.as_str()), definition, cwd];
        ENTRY_BYTES + texts.into_iter().flatten().map(str::len).sum::<usize>()
    };
    if list.is_empty() { 0 } else { workspace.as_str().len() + list.iter().map(bytes_of_record).sum::<usize>() }
}
