//! The agents that the host knows, from their data files with the config file on top.

mod acp;
mod answers;
mod dialogs;
mod history;
mod inspection;
mod install;
mod jsonc;
mod locate;
mod pattern;
mod payload;
mod questions;
mod quirks;
mod readers;
mod settings;
mod shims;
mod spec;
#[cfg(test)]
mod tests;
mod times;
mod toml_tables;
mod transcript;
mod variables;
mod versions;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use agenthost_core::{AgentId, DefinitionId, Error, Policy, Reason, Result, quoted};
use agenthost_sys::process::{ProgramPattern, is_launcher};
use serde::Deserialize;

pub use self::acp::NEEDS_LOGIN;
pub use self::dialogs::{Dialog, Page, Shown};
pub use self::history::FailureKind;
pub use self::locate::program_word;
pub use self::payload::{Meaningless, RawEvent, parse_payload, stable_hash};
pub use self::quirks::{Quirks, UsageMeaning};
pub use self::settings::{Setting, SettingEffect};
pub use self::shims::OwnTerminals;
pub use self::spec::*;
use self::versions::Release;
use crate::environment::Variables;

const DEFAULT_LAUNCH_TIMEOUT: Duration = Duration::from_secs(10);
const VOCABULARY: &str = "vocabulary";
/// Each file of `agents/`, by its name.
const DATA_FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/agents.rs"));

/// The config file's `[agents.*]` tables.
type Overrides = BTreeMap<AgentId, toml::Table>;

#[derive(Debug, Clone)]
pub struct Agent {
    pub id: AgentId,
    pub built_in: bool,
    pub spec: AgentSpec,
    /// Its command speaks ACP.
    pub is_acp: bool,
    /// Its second way to run.
    pub over_acp: Option<Arc<Agent>>,
}

/// A `[definitions."custom:…"]` table of the config file.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub agent: AgentId,
    pub command: Option<String>,
    #[serde(default)]
    pub env: Variables,
    pub policy: Option<Arc<Policy>>,
}

#[derive(Debug)]
pub struct Catalog {
    agents: BTreeMap<AgentId, Arc<Agent>>,
    definitions: BTreeMap<DefinitionId, Definition>,
    vocabulary: AgentSpec,
}

/// What is wrong with an entry of the config file.
#[derive(Debug)]
pub struct BadEntry {
    /// Its table and its key there.
    pub path: [String; 2],
    pub fault: String,
}

impl BadEntry {
    fn at(table: &str, key: impl ToString, fault: String) -> Self {
        Self { path: [table.into(), key.to_string()], fault }
    }
}

impl Catalog {
    pub fn new(mut overrides: Overrides, definitions: BTreeMap<DefinitionId, Definition>) -> Result<Self, BadEntry> {
        let mut tables = BTreeMap::new();
        let mut vocabulary = AgentSpec::default();
        for (name, text) in DATA_FILES {
            let broken = |error: &dyn std::fmt::Display| {
                BadEntry::at("agents", name, format!("the built-in {name}.toml is broken: {error}"))
            };
            if *name == VOCABULARY {
                vocabulary = toml::from_str(text).map_err(|error| broken(&error))?;
                continue;
            }
            let id = AgentId::new(name).map_err(|error| broken(&error))?;
            let file = toml::from_str(text).map_err(|error| broken(&error))?;
            let own = overrides.remove(&id).unwrap_or_default();
            tables.insert(id, (Some(file), own));
        }
        tables.extend(overrides.into_iter().map(|(id, own)| (id, (None, own))));
        let mut agents = BTreeMap::new();
        for (id, (file, own)) in tables {
            let agent = Agent::new(&id, file, own).map_err(|fault| BadEntry::at("agents", &id, fault))?;
            agents.insert(id, Arc::new(agent));
        }
        let catalog = Self { agents, definitions, vocabulary };
        for (id, definition) in &catalog.definitions {
            catalog.check_definition(id, definition).map_err(|fault| BadEntry::at("definitions", id, fault))?;
        }
        Ok(catalog)
    }

    fn check_definition(&self, id: &DefinitionId, definition: &Definition) -> Result<(), String> {
        if !id.is_custom() {
            return Err(format!("[definitions.{id}] needs another name. Write [definitions.\"custom:{id}\"]."));
        }
        if definition.command.as_ref().is_some_and(|command| !is_runnable(command)) {
            let fix = "Fill it in, or leave it out.";
            return Err(format!("[definitions.\"{id}\"] has a `command` that cannot run. {fix}"));
        }
        self.agent(&definition.agent).map(drop).map_err(|error| format!("[definitions.\"{id}\"]: {error}"))
    }

    pub fn agents(&self) -> impl Iterator<Item = &Arc<Agent>> {
        self.agents.values()
    }

    pub fn agent(&self, id: &AgentId) -> Result<&Arc<Agent>> {
        self.agents.get(id).ok_or_else(|| self.unknown_agent(id.as_str()))
    }

    /// For no agent, or one that has left the config file, what is common to all.
    pub fn spec(&self, id: Option<&AgentId>) -> &AgentSpec {
        id.and_then(|id| self.agents.get(id)).map_or(&self.vocabulary, |agent| &agent.spec)
    }

    /// The variables that say "you run under an agent".
    pub fn marks(&self) -> Vec<&str> {
        self.agents().flat_map(|agent| &agent.spec.marks).map(String::as_str).collect()
    }

    pub fn agent_named(&self, name: &str) -> Result<&Arc<Agent>> {
        self.agent(&AgentId::new(name).map_err(|error| if name.is_empty() { error } else { self.unknown_agent(name) })?)
    }

    fn unknown_agent(&self, name: &str) -> Error {
        let known = self.agents.keys().map(AgentId::as_str).collect::<Vec<_>>().join(", ");
        let fix = format!("Use one of {known}, or add it to the config file.");
        Reason::UnknownAgent.because(format!("{} is not a known agent. {fix}", quoted(name)))
    }

    /// The config file's entry for `id`, if it has one. An id that belongs to another agent is an error.
    pub fn definition(&self, agent: &AgentId, id: &DefinitionId) -> Result<Option<&Definition>> {
        let definition = self.definitions.get(id);
        let fits = match definition {
            Some(definition) => definition.agent == *agent,
            None => id.is_custom() || id.as_str() == agent.as_str(),
        };
        if fits { Ok(definition) } else { Err(self.bad_definition(agent, id, "is no definition of")) }
    }

    pub fn bad_definition(&self, agent: &AgentId, id: &DefinitionId, fault: &str) -> Error {
        let known = self.definitions_of(agent).map(|id| id.to_string()).collect::<Vec<_>>().join(", ");
        let other_fixes = "add it to the config file, or give a new `custom:<name>` an `initial_command`";
        Reason::BadDefinition
            .because(format!("{} {fault} {agent}. Use one of {known}, {other_fixes}.", quoted(id.as_str())))
    }

    pub fn definitions_of(&self, agent: &AgentId) -> impl Iterator<Item = DefinitionId> {
        let custom = self.definitions.iter().filter(move |(_, definition)| definition.agent == *agent);
        std::iter::once(agent.into()).chain(custom.map(|(id, _)| id.clone()))
    }
}

impl Agent {
    /// `own` is what the config file says. It outranks all of the built-in `file`, and only its own versions outrank it.
    fn new(id: &AgentId, file: Option<toml::Table>, mut own: toml::Table) -> Result<Self, String> {
        let (built_in, mut table) = (file.is_some(), file.unwrap_or_default());
        let (versions, over) = match (table.remove(versions::KEY), own.remove(versions::KEY)) {
            (Some(versions), None) => (Some(versions), own.clone()),
            (_, versions) => (versions, toml::Table::new()),
        };
        let versions: Option<Vec<toml::Table>> =
            versions.map(toml::Value::try_into).transpose().map_err(|error| format!("[agents.{id}]: {error}"))?;
        merge(&mut table, own);
        let mut agent = Self::plain(id.clone(), built_in, table.clone())?;
        let releases = versions.into_iter().flatten().map(|keys| Release::new(&agent, &table, keys, &over));
        agent.spec.releases = releases.collect::<Result<_, _>>()?;
        Ok(agent)
    }

    fn plain(id: AgentId, built_in: bool, table: toml::Table) -> Result<Self, String> {
        let spec: AgentSpec = table.try_into().map_err(|error| format!("[agents.{id}]: {error}"))?;
        let mut agent = Self { id, built_in, spec, is_acp: false, over_acp: None };
        match agent.derive_acp()? {
            Some(only_way) if agent.spec.command.is_empty() => return Ok(only_way),
            second_way => agent.over_acp = second_way.map(Arc::new),
        }
        if !is_runnable(&agent.spec.command) {
            let id = &agent.id;
            return Err(format!("[agents.{id}] needs a `command`, such as command = \"{id}\", or an `acp`."));
        }
        if agent.spec.process.is_empty() {
            let program = agent.program().filter(|program| !is_launcher(program));
            agent.spec.process.extend(program.map(|program| ProgramPattern::named(&program)));
        }
        if agent.spec.name.is_empty() {
            agent.spec.name = agent.id.to_string();
        }
        if agent.spec.dialogs.is_empty() {
            agent.spec.dialogs.push(Dialog::default());
        }
        agent.check_hook_files()?;
        agent.check_settings()?;
        Ok(agent)
    }

    pub fn launch_timeout(&self) -> Duration {
        self.spec.launch_timeout.unwrap_or(DEFAULT_LAUNCH_TIMEOUT)
    }
}

fn is_runnable(command: &str) -> bool {
    !command.trim().is_empty() && !command.contains('\0')
}

/// Tables merge key by key. Any other value replaces the one below.
fn merge(base: &mut toml::Table, over: toml::Table) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(base)), toml::Value::Table(over)) => merge(base, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}
