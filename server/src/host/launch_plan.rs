//! Checks a GetOrCreate request and works out what it would launch.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agenthost_core::{
    Error, LaunchIdentity, LaunchSpec, Policy, Reason, Result, Size, TerminalId, TerminalSpec, UiSessionId, Wanted,
};

use super::Host;
use super::first_argument::uses_first_argument;
use super::hibernation::wake_file;
use super::life::Plan;
use crate::drivers::StateAccess;
use crate::environment::{Environment, Folder, LAUNCH_TOKEN_VAR, Variables};
use crate::folders;
use crate::secrets::{random, random_hex, token_hash};
use crate::terminal::Job;

#[derive(Debug)]
pub struct LaunchRequest {
    pub wanted: Wanted,
    pub origin: Option<UiSessionId>,
    pub command: Option<String>,
    pub cwd: Option<String>,
    pub env: Variables,
    pub timeout: Option<Duration>,
    pub keep_shell: bool,
    pub trust_workspace: bool,
    pub idle_timeout: Option<Duration>,
    /// Zero: never, whatever the config file says.
    pub hibernate_after: Option<Duration>,
    pub policy: Option<Arc<Policy>>,
}

impl LaunchRequest {
    /// Faults that are faults whether or not there is anything to reuse.
    pub(super) async fn check(&self, host: &Host) -> Result<()> {
        let Wanted { agent, definition, conversation, .. } = &self.wanted;
        host.catalog.agent(agent)?;
        self.wanted.owner.iter().try_for_each(|owner| host.read(|state| state.ui_session(owner).map(drop)))?;
        if let Some(definition) = definition {
            host.catalog.definition(agent, definition)?;
        }
        if conversation.as_ref().is_some_and(|conversation| conversation.as_str().starts_with('-')) {
            return Err(Error::invalid(
                "`resume_session_id` starts with `-`, so it would be read as an option. Use an id from ListResumable.",
            ));
        }
        if self.keep_shell && self.hibernate_after.is_some_and(|span| !span.is_zero()) {
            return Err(Error::invalid(
                "`hibernate_after` cannot go with `keep_shell`, whose shell would take the agent's place. Leave one out.",
            ));
        }
        let Some(cwd) = self.cwd.as_deref() else { return Ok(()) };
        let folder = Folder::choose(Some(cwd), None, &host.environment);
        folders::check(folder, self.timeout).await.map(drop)
    }

    /// The fields that the agent of this terminal was not launched by.
    pub(super) fn ignored_by(&self, spec: &TerminalSpec) -> Vec<&'static str> {
        let policy = spec.launch.as_ref().and_then(|launch| launch.policy.as_ref()).map(|policy| policy.text());
        let hibernate_after = spec.launch.as_ref().and_then(|launch| launch.hibernate_after).unwrap_or_default();
        let fields = [
            ("initial_command", self.command.as_ref().is_some_and(|command| *command != spec.command)),
            ("policy", self.policy.as_ref().is_some_and(|wanted| Some(wanted.text()) != policy)),
            ("hibernate_after", self.hibernate_after.is_some_and(|wanted| wanted != hibernate_after)),
        ];
        fields.into_iter().filter(|(_, is_ignored)| *is_ignored).map(|(name, _)| name).collect()
    }

    pub(super) async fn plan(self: Arc<Self>, host: Arc<Host>) -> Result<Plan> {
        let Wanted { workspace, agent: id, definition, .. } = &self.wanted;
        let definition = definition.clone().unwrap_or_else(|| id.into());
        let entry = host.catalog.definition(id, &definition)?;
        if definition.is_custom() && entry.is_none() && self.command.is_none() {
            return Err(host.catalog.bad_definition(id, &definition, "has no command, so it cannot launch"));
        }
        let env =
            host.environment_with(&entry.map(|entry| &entry.env).into_iter().chain([&self.env]).collect::<Vec<_>>());
        let folder = Folder::choose(self.cwd.as_deref(), Some(workspace), &env);
        let folder = folders::check(folder.or_conversations(self.began_in(&host).as_deref()), self.timeout).await?;
        folders::search(&env.clone(), self.timeout, move || self.plan_in(&host, folder, env)).await?
    }

    /// Where the conversation to resume began, unless the caller has chosen a folder.
    fn began_in(&self, host: &Host) -> Option<Arc<str>> {
        let Wanted { workspace, agent, conversation, .. } = &self.wanted;
        let conversation = conversation.as_ref().filter(|_| self.cwd.is_none())?;
        host.read(|state| {
            // It may still be open in a terminal that cannot be reused.
            let live = state.bindings().map().in_conversation(conversation).find(|live| live.agent == *agent);
            let mut ended = state.bindings().resumable(workspace).into_iter();
            let ended = ended.find(|ended| ended.agent == *agent && ended.conversation == *conversation);
            live.and_then(|live| live.began_in.clone()).or_else(|| ended?.cwd)
        })
    }

    /// Looks for the agent's program and its hooks.
    fn plan_in(&self, host: &Host, folder: Folder, mut env: Environment) -> Result<Plan> {
        let Wanted { workspace, agent: id, definition, reuse_key, conversation, owner, .. } = self.wanted.clone();
        let agent = host.catalog.agent(&id)?.clone();
        let definition = definition.unwrap_or_else(|| (&id).into());
        let entry = host.catalog.definition(&id, &definition)?;
        agent.make_reachable(&mut env);

        let custom = self.command.as_ref().or(entry.and_then(|entry| entry.command.as_ref()));
        if custom.is_none() && agent.lacks_hooks(&env) && agent.is_installed(&env) {
            let why = agent.shim_refusal(&env).map(|it| format!(" {} forbids them.", it.place)).unwrap_or_default();
            return Err(Reason::NeedsHooks.because(format!(
                "{id} takes no hooks per launch, so the host could not follow it.{why} Run `agenthost hooks install {id}` once."
            )));
        }
        let command = custom.unwrap_or(&agent.spec.command).clone();
        let resume_line = if uses_first_argument(&command) {
            Some(command.clone())
        } else {
            agent.spec.resume.as_ref().map(|resume| format!("{} {resume}", command.trim_end()))
        };
        let hibernate_after = self.hibernate_after.or(host.hibernate_after);
        let hibernate_after =
            hibernate_after.filter(|span| !span.is_zero() && !self.keep_shell && resume_line.is_some());
        let line = match (&conversation, &resume_line) {
            (None, _) => command.clone(),
            (Some(_), Some(resume_line)) => resume_line.clone(),
            (Some(_), None) => {
                let fix = format!("Set `resume` under [agents.{id}], or use \"$1\" in the command.");
                return Err(Error::invalid(format!("{id} has no way to resume a conversation. {fix}")));
            }
        };
        let token = random_hex(32);
        env.set(LAUNCH_TOKEN_VAR, &token);
        let launch = LaunchSpec {
            token: token_hash(&token),
            identity: LaunchIdentity { agent: id, definition, reuse_key, resumed: conversation.clone() },
            timeout: self.timeout.unwrap_or_else(|| agent.launch_timeout()),
            idle_timeout: self.idle_timeout,
            hibernate_after,
            may_trust: self.trust_workspace && !folder.is_default_home(),
            in_default_home: folder.is_default_home(),
            hooks_installed: agent.hooks_installed(&env),
            policy: self.policy.clone().or_else(|| entry?.policy.clone()),
        };
        let (id, cwd) = (TerminalId::from_random(random()), folder.path.to_string_lossy().into());
        let created_at = SystemTime::now();
        let spec = TerminalSpec { id, workspace, created_at, command, cwd, owner, launch: Some(launch) };
        let job = match resume_line.filter(|_| hibernate_after.is_some()) {
            Some(resume_line) => Job::Hibernating {
                line,
                conversation,
                resume_line,
                wake_file: wake_file(&host.paths.state_dir, &spec.id),
            },
            None => Job::Command { line, conversation, keep_shell: self.keep_shell },
        };
        Ok(Plan { spec: spec.into(), job, env, size: Size::DEFAULT, origin: self.origin.clone() })
    }
}
