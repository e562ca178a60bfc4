//! How agents are set up on this machine, for `agenthost doctor`. No part of the stable API.

use std::path::{Path, PathBuf};

use agenthost_sys::process::Program;

use crate::catalog::{Agent, Catalog, Setting};
use crate::config::Config;
use crate::environment::Environment;
use crate::error::Error;

pub struct Setups {
    catalog: Catalog,
    env: Environment,
}

pub struct AgentSetup<'a> {
    agent: &'a Agent,
    env: &'a Environment,
}

/// How an agent gets hooks from a shim.
pub struct ShimRoute {
    pub shim: PathBuf,
    /// `None` if a file is missing.
    pub command: Option<String>,
}

impl Setups {
    pub fn load(config: Option<&Path>) -> Result<Self, Error> {
        Ok(Self { catalog: Config::load(config)?.catalog, env: Environment::of_host() })
    }

    /// Every agent of the catalog.
    pub fn ids(&self) -> Vec<String> {
        self.catalog.agents().map(|agent| agent.id.to_string()).collect()
    }

    pub fn of(&self, id: &str) -> Option<AgentSetup<'_>> {
        Some(AgentSetup { agent: self.catalog.agent_named(id).ok()?, env: &self.env })
    }

    pub fn running_as(&self, program: &Program) -> Option<AgentSetup<'_>> {
        Some(AgentSetup { agent: self.catalog.agent_running_as(program)?, env: &self.env })
    }

    /// PATH, without any shims.
    pub fn search_path(&self) -> Vec<PathBuf> {
        self.env.search_path()
    }
}

impl AgentSetup<'_> {
    pub fn id(&self) -> &str {
        self.agent.id.as_str()
    }

    pub fn program_name(&self) -> &str {
        self.agent.shimmed_program()
    }

    /// The tested release of the line that `installed` belongs to, where the data file names several.
    pub fn tested_beside(&self, installed: &str) -> Option<&str> {
        self.agent.spec.tested_beside(installed)
    }

    pub fn is_silent_until_prompted(&self) -> bool {
        !self.agent.spec.ready.hook
    }

    pub fn settings(&self, project: Option<&Path>) -> Vec<Setting> {
        self.agent.settings(self.env, project)
    }

    pub fn variable_prefix(&self) -> Option<&str> {
        self.agent.spec.install.variable_prefix.as_deref()
    }

    pub fn installed_command(&self) -> Option<String> {
        self.agent.installed_command(self.env)
    }

    pub fn installed_program(&self) -> Option<PathBuf> {
        self.agent.installed_program(self.env)
    }

    pub fn install_is_outdated(&self) -> bool {
        self.agent.install_is_outdated(self.env)
    }

    /// Through the shims under `folder`. `None` if it gets no hooks that way.
    pub fn shim_route(&self, folder: &Path) -> Option<ShimRoute> {
        let (shims, is_used) =
            (folder.join("shims"), self.agent.has_shim() && self.agent.shim_refusal(self.env).is_none());
        let command = self.agent.shim_command(&shims, &folder.join("hooks"));
        is_used.then(|| ShimRoute { shim: shims.join(self.program_name()), command })
    }
}
