//! The words by which people and agents point at a terminal.

use std::collections::BTreeSet;

use tonic::{Code, Status};

use crate::{
    Client, WatchEvent, refusal, retry,
    v1::{
        AgentState, Binding, FindActiveRequest, ListAgentsRequest, ListByWorkspaceRequest, ListTerminalsRequest,
        WaitForStateRequest,
    },
};

const HOSTED_PREFIX: &str = "aht-";
const HOSTED_ID_BYTES: usize = HOSTED_PREFIX.len() + 16;
/// Anything shorter would match by chance.
const SHORTEST_PREFIX: usize = 4;

impl Client {
    /// Every workspace's bindings at one moment.
    pub async fn every_binding(&self) -> Result<Vec<Binding>, Status> {
        let mut watch = self.watch_all_workspaces();
        loop {
            match watch.next().await? {
                WatchEvent::Message(_) => {}
                WatchEvent::Stale(status) => return Err(status),
                WatchEvent::Live => return Ok(watch.mirror().bindings().cloned().collect()),
            }
        }
    }

    /// Fails with `TERMINAL_NOT_FOUND` or `NO_AGENT` where there is none.
    pub async fn binding_of(&self, terminal_id: &str) -> Result<Binding, Status> {
        use AgentState::*;
        // Whatever state it is in ends this wait at once.
        let states = [Idle, Working, Waiting, Failed, Suspended].map(i32::from).to_vec();
        let request = WaitForStateRequest { terminal_id: terminal_id.into(), states, timeout: None };
        let found = retry(|| async { self.agents().wait_for_state(request.clone()).await }).await?;
        Ok(found.binding.unwrap_or_default())
    }

    /// Whether `word` is the id of an agent in the catalog.
    pub async fn is_agent(&self, word: &str) -> Result<bool, Status> {
        let agents = self.agents().list_agents(ListAgentsRequest {}).await?.into_inner().agents;
        Ok(agents.iter().any(|agent| agent.agent_id == word))
    }

    /// The terminal that `word` stands for: as an agent's id, the workspace's that was active last, and otherwise as in
    /// [`Self::find_terminal`]. A word that fits nothing comes back as it is, since it may be a closed terminal's id.
    pub async fn terminal_id(&self, word: &str, workspace_id: &str) -> Result<String, Status> {
        if !self.is_agent(word).await? {
            return Ok(self.find_terminal(word, workspace_id).await?.unwrap_or_else(|| word.to_owned()));
        }
        let request =
            FindActiveRequest { workspace_id: workspace_id.into(), agent_id: word.into(), ..Default::default() };
        let binding = self.agents().find_active(request).await?.into_inner().binding;
        let why =
            || format!("No {word} is live in the workspace {workspace_id:?}. `agenthost list --all` shows what is.");
        binding.map(|binding| binding.terminal_id).ok_or_else(|| refusal(Code::FailedPrecondition, "NO_AGENT", why()))
    }

    /// By a terminal's id, an agent's name in the workspace, or the start of a terminal's or a conversation's id.
    pub async fn find_terminal(&self, word: &str, workspace_id: &str) -> Result<Option<String>, Status> {
        if word.starts_with(HOSTED_PREFIX) && word.len() == HOSTED_ID_BYTES {
            return Ok(Some(word.to_owned()));
        }
        let request = ListTerminalsRequest { workspace_id: workspace_id.into() };
        let terminals = self.terminals().list_terminals(request).await?.into_inner().terminals;
        let mut ids: BTreeSet<_> = terminals.into_iter().map(|terminal| terminal.terminal_id).collect();
        let request = ListByWorkspaceRequest { workspace_id: workspace_id.into(), ..Default::default() };
        let mut bindings = self.agents().list_by_workspace(request).await?.into_inner().bindings;
        let named = bindings.iter().find(|binding| !word.is_empty() && binding.name == word);
        if let Some(id) = ids.get(word).or(named.map(|binding| &binding.terminal_id)) {
            return Ok(Some(id.clone()));
        }
        let start = word.strip_prefix(HOSTED_PREFIX).unwrap_or(word);
        if start.len() < SHORTEST_PREFIX {
            return Ok(None);
        }
        // An id holds in any folder. A token for one workspace may not look further.
        bindings.extend(self.every_binding().await.unwrap_or_default());
        ids.extend(bindings.iter().map(|binding| binding.terminal_id.clone()));
        if ids.contains(word) {
            return Ok(Some(word.to_owned()));
        }
        ids.retain(|id| id.strip_prefix(HOSTED_PREFIX).is_some_and(|rest| rest.starts_with(start)));
        ids.extend(bindings.into_iter().filter(|it| it.agent_session_id.starts_with(word)).map(|it| it.terminal_id));
        if ids.len() > 1 {
            let why = format!("{word:?} fits the terminals {}. Give more of the id.", Vec::from_iter(ids).join(", "));
            return Err(refusal(Code::InvalidArgument, "AMBIGUOUS_NAME", why));
        }
        Ok(ids.pop_first())
    }
}
