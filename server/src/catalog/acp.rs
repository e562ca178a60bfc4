//! An agent as it runs over the Agent Client Protocol, where none of its hooks and screen rules count.

use std::sync::Arc;
use std::time::Duration;

use agenthost_core::{AgentId, Error, LaunchSpec, Result};
use agenthost_sys::process::ProgramPattern;

use super::pattern::Look;
use super::{Agent, AgentSpec, Blocker, BlockerKind, Catalog, is_runnable};

/// The slowest that was measured took 27 s.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(90);
const REPORTS: [&str; 5] = ["working", "waiting", "reply", "interrupt", "failure"];
/// The bridge's last line when its agent wants a login.
pub const NEEDS_LOGIN: &str = "The agent needs a login.";

impl Agent {
    /// `None` if it has no `acp`.
    pub(super) fn derive_acp(&self) -> Result<Option<Self>, String> {
        let (id, own, Some(command)) = (&self.id, &self.spec, self.spec.acp.clone()) else { return Ok(None) };
        if !is_runnable(&command) {
            return Err(format!(
                "[agents.{id}] has an `acp` that cannot run. Write a command, such as \"{id} --acp\"."
            ));
        }
        let is_only_way = own.command.is_empty();
        let login = Blocker { kind: BlockerKind::Login, when: Look::ending_in(NEEDS_LOGIN)?, accept: Vec::new() };
        let spec = AgentSpec {
            name: if own.name.is_empty() { id.to_string() } else { own.name.clone() },
            acp: Some(command.clone()),
            command,
            acp_package: own.acp_package.clone(),
            quirks: own.quirks.clone(),
            launch_timeout: own.launch_timeout.filter(|_| is_only_way).or(own.launch_timeout.max(Some(LAUNCH_TIMEOUT))),
            tested_version: own.tested_version.clone(),
            reports: REPORTS.map(String::from).into(),
            process: vec![ProgramPattern::named("agenthost").with_argument("bridge")],
            daemons: own.daemons.clone(),
            marks: own.marks.clone(),
            blockers: vec![login],
            ..AgentSpec::default()
        };
        Ok(Some(Self { id: id.clone(), built_in: self.built_in, spec, is_acp: true, over_acp: None }))
    }

    /// What to do about a program that is missing.
    pub fn install_advice(&self) -> String {
        let (id, key) = (&self.id, if self.is_acp { "acp" } else { "command" });
        let package = self.spec.acp_package.as_ref().filter(|_| self.is_acp);
        let what = package.map_or("it".to_owned(), |package| format!("the {package}"));
        format!("Install {what}, put it on PATH, or set `{key}` under [agents.{id}].")
    }
}

impl Catalog {
    /// The agent over ACP if that is asked for, or is its only way.
    pub fn way(&self, id: &AgentId, acp: bool) -> Result<&Arc<Agent>> {
        let agent = self.agent(id)?;
        if agent.is_acp || !acp {
            return Ok(agent);
        }
        let fix = format!("Leave out `acp`, or set acp = \"COMMAND\" under [agents.{id}].");
        agent.over_acp.as_ref().ok_or_else(|| Error::invalid(format!("{id} has no command that speaks ACP. {fix}")))
    }

    pub fn launched(&self, launch: &LaunchSpec) -> Result<&Arc<Agent>> {
        self.way(&launch.identity.agent, launch.brief.as_ref().is_some_and(|brief| brief.acp))
    }
}
