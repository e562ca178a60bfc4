//! Questions about the map.

use std::{ops::Bound, sync::Arc, time::Duration};

use tokio::sync::oneshot;

use super::{Host, State, state::Waiter};
use crate::{
    bindings::{AgentState, Binding, Evidence, KeyFilter, Scope},
    error::{Error, Reason, Result},
    ids::{AgentId, DefinitionId, ReuseKey, TerminalId, WorkspaceId},
    text::quoted,
    time::within,
};

#[derive(Debug, Clone)]
pub struct WorkspaceSummary {
    pub id: WorkspaceId,
    pub terminals: usize,
    pub bindings: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct Counts {
    pub workspaces: usize,
    pub terminals: usize,
    pub bindings: usize,
    pub launches: usize,
    pub watchers: usize,
    pub ui_sessions: usize,
    pub processes: usize,
    pub unrouted_events: u64,
}

impl Binding {
    pub fn has_definition(&self, wanted: Option<&DefinitionId>) -> bool {
        wanted.is_none() || wanted == self.definition.as_ref()
    }
}

impl State {
    pub fn binding(&self, id: &TerminalId) -> Result<Arc<Binding>> {
        self.entry(id)?;
        self.bindings.map().get(id).cloned().ok_or_else(|| no_agent(id, "has no agent"))
    }
}

impl Host {
    /// Oldest first, with the cursor of that moment.
    pub fn list(
        &self,
        workspace: WorkspaceId,
        agent: Option<&AgentId>,
        definition: Option<&DefinitionId>,
    ) -> (Vec<Arc<Binding>>, String) {
        let state = self.lock();
        let map = state.bindings.map();
        let wanted = |binding: &&Arc<Binding>| {
            agent.is_none_or(|agent| *agent == binding.agent) && binding.has_definition(definition)
        };
        let bindings = map.oldest_first(&workspace).filter(wanted).cloned().collect();
        (bindings, map.feed().cursors(&Scope::Workspace(workspace)).at(map.feed().revision()))
    }

    pub fn find_active(
        &self,
        workspace: &WorkspaceId,
        agent: &AgentId,
        definition: Option<&DefinitionId>,
        key: Option<ReuseKey>,
    ) -> Option<Arc<Binding>> {
        let key = key.map_or(KeyFilter::Any, |key| KeyFilter::Exactly(Some(key)));
        let state = self.lock();
        state
            .bindings
            .map()
            .latest_first(workspace, agent, key)
            .find(|binding| binding.has_definition(definition))
            .cloned()
    }

    pub fn workspaces_after(&self, after: Option<&WorkspaceId>, count: usize) -> Vec<WorkspaceSummary> {
        let state = self.lock();
        let rest = state
            .workspaces
            .range::<WorkspaceId, _>((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        rest.take(count)
            .map(|(id, terminals)| WorkspaceSummary {
                id: id.clone(),
                terminals: terminals.len(),
                bindings: state.bindings.map().count_in(id),
            })
            .collect()
    }

    pub fn counts(&self) -> Counts {
        let state = self.lock();
        Counts {
            workspaces: state.workspaces.len(),
            terminals: state.terminals.len() + state.closing.len(),
            bindings: state.bindings.map().count(),
            launches: state.launches.values().map(Vec::len).sum(),
            watchers: state.watchers(),
            ui_sessions: state.router.count(),
            processes: state.processes.running(),
            unrouted_events: state.router.unrouted,
        }
    }

    /// Returns whether there was a binding.
    pub fn clear_binding(&self, id: &TerminalId) -> Result<bool> {
        let mut state = self.lock();
        state.entry(id)?;
        Ok(state.apply(id, Evidence::Cleared).is_ok())
    }

    pub async fn wait_for_state(
        &self,
        id: &TerminalId,
        states: Vec<AgentState>,
        timeout: Option<Duration>,
    ) -> Result<Arc<Binding>> {
        let (answer, answered) = oneshot::channel();
        {
            let mut state = self.lock();
            let binding = state.binding(id)?;
            if states.contains(&binding.state) {
                return Ok(binding);
            }
            let waiters = &mut state.entry_mut(id)?.waiters;
            waiters.retain(|waiter| !waiter.answer.is_closed());
            waiters.push(Waiter { states, answer });
        }
        tokio::select! {
            biased;
            answer = within(timeout, answered) => match answer {
                Some(Ok(Ok(binding))) => Ok(binding),
                Some(Ok(Err(reason))) => Err(no_agent(id, &format!("lost its agent: {}", reason.describe()))),
                Some(Err(_)) => Err(no_agent(id, "lost its agent")),
                None => Err(Reason::WaitTimeout.because(format!(
                    "The agent was still {} at the timeout. Raise `timeout`, or call Explain to see why.",
                    self.lock().binding(id)?.state.name()
                ))),
            },
            () = self.finished.cancelled() => Err(Error::stopping()),
        }
    }
}

fn no_agent(id: &TerminalId, what: &str) -> Error {
    Reason::NoAgent
        .because(format!("Terminal {} {what}. GetOrCreate returns one that has an agent.", quoted(id.as_str())))
}
