//! Who is calling, and which agents that caller may reach.

use agenthost_client::{Client, v1::Binding};
use anyhow::{Context, Result, ensure};

use crate::common::{Globals, caller::own_agent, target::Workspace};

/// Marks the delegates of a caller that is in no tracked terminal, and so can be nobody's parent.
pub const ORPHAN_KEY: &str = "mcp";

/// It is worked out for each call, since an agent starts its MCP servers before the host has bound it.
pub struct Reach {
    pub client: Client,
    pub bindings: Vec<Binding>,
    pub own: Option<Binding>,
    pub home: String,
    is_unlimited: bool,
}

impl Reach {
    pub async fn now(globals: &Globals, named: &Workspace, is_unlimited: bool) -> Result<Self> {
        let client = globals.running_client().await?;
        let bindings = client.every_binding().await?;
        let own = own_agent(&bindings, globals).cloned();
        let home = match &own {
            Some(own) if *named == Workspace::default() => own.workspace_id.clone(),
            _ => named.id()?,
        };
        Ok(Self { client, bindings, own, home, is_unlimited })
    }

    pub fn covers(&self, workspace_id: &str) -> bool {
        self.is_unlimited || workspace_id == self.home
    }

    pub fn workspace(&self, asked: Option<String>) -> Result<String> {
        let id = asked.filter(|id| !id.is_empty()).unwrap_or_else(|| self.home.clone());
        ensure!(self.covers(&id), "You can reach only the workspace {:?}. Leave `workspace` out.", self.home);
        Ok(id)
    }

    /// The live agent that `word` points at, unless that is the caller or an agent that waits for it.
    pub async fn other_agent(&self, word: &str, workspace_id: &str) -> Result<Binding> {
        let delegate = self.bindings.iter().find(|it| {
            it.agent_id == word && it.workspace_id == workspace_id && it.name.is_empty() && self.is_delegate(it)
        });
        let terminal_id = match delegate {
            Some(delegate) => Some(delegate.terminal_id.clone()),
            None => self.client.find_terminal(word, workspace_id).await?,
        };
        let found = self.bindings.iter().find(|it| Some(&it.terminal_id) == terminal_id.as_ref());
        let found = found.filter(|it| self.covers(&it.workspace_id));
        let found = found.with_context(|| format!("{word:?} is no agent that you can reach. `list` shows those."))?;
        self.check_is_other(&found.terminal_id)?;
        Ok(found.clone())
    }

    pub fn check_is_other(&self, terminal_id: &str) -> Result<()> {
        let place = self.line_from(self.own.as_ref()).position(|it| it.terminal_id == terminal_id);
        ensure!(place != Some(0), "That agent is you, and you would wait for yourself. Name a kind of agent instead.");
        ensure!(place.is_none(), "That agent gave you your task, and waits for you. Answer it in your reply.");
        Ok(())
    }

    pub fn is_delegate(&self, binding: &Binding) -> bool {
        match &self.own {
            Some(own) => self.line_from(Some(binding)).any(|it| it.parent_terminal_id == own.terminal_id),
            None => self.line_from(Some(binding)).any(|it| it.reuse_key == ORPHAN_KEY),
        }
    }

    /// An agent, its parent, and so on.
    fn line_from<'a>(&'a self, first: Option<&'a Binding>) -> impl Iterator<Item = &'a Binding> {
        std::iter::successors(first, |child| self.bindings.iter().find(|it| it.terminal_id == child.parent_terminal_id))
    }
}
