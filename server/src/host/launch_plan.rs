//! Checks a GetOrCreate request and works out what it would launch.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agenthost_core::{
    AgentName, Brief, Error, LaunchIdentity, LaunchSpec, Policy, Reason, Result, Size, TerminalId, TerminalSpec,
    UiSessionId, Wanted, Worktree, quoted, shell_word,
};

use super::Host;
use super::first_argument::uses_first_argument;
use super::hibernation::wake_file;
use super::life::Plan;
use crate::catalog::Agent;
use crate::children::all_gone;
use crate::drivers::StateAccess;
use crate::drivers::bridge::messages as bridge;
use crate::environment::{Environment, Folder, LAUNCH_TOKEN_VAR, Variables};
use crate::secrets::{random, random_hex, token_hash};
use crate::terminal::Job;
use crate::{folders, worktrees};

const MAX_MODEL_BYTES: usize = 256;
const BRIDGE: &str = "exec \"$AGENTHOST_BIN\" bridge";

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
    pub model: Option<String>,
    pub close_after: Option<Duration>,
}

impl LaunchRequest {
    /// Faults that are faults whether or not there is anything to reuse.
    pub(super) async fn check(&self, host: &Host) -> Result<()> {
        let Wanted { agent, definition, conversation, .. } = &self.wanted;
        self.model_argument(host.catalog.way(agent, self.wanted.acp)?)?;
        if self.keep_shell && self.wanted.acp {
            return Err(Error::invalid("`keep_shell` cannot go with an agent that runs over ACP. Leave it out."));
        }
        self.check_name(host)?;
        self.wanted.parent.iter().try_for_each(|parent| host.read(|state| state.terminal(parent).map(drop)))?;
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

    /// A command takes a name where it takes these, so it must not look like one of them.
    fn check_name(&self, host: &Host) -> Result<()> {
        let Some(name) = self.wanted.name.as_ref().map(AgentName::as_str) else { return Ok(()) };
        if host.catalog.agent_named(name).is_ok() || name.starts_with("aht-") {
            return Err(Error::invalid(format!(
                "`name` is {name}, like an agent's or a terminal's id. Choose another."
            )));
        }
        Ok(())
    }

    /// What is added to the command, with a space before it.
    fn model_argument(&self, agent: &Agent) -> Result<String> {
        let (id, Some(model)) = (&agent.id, &self.model) else { return Ok(String::new()) };
        if model.len() > MAX_MODEL_BYTES || model.starts_with('-') || model.contains(char::is_control) {
            return Err(Error::invalid(format!("`model` is {}. Use a name that {id} knows.", quoted(model))));
        }
        if agent.is_acp {
            return Ok(String::new());
        }
        let fix = format!("Leave out `model`, or set model = \"--model {{model}}\" under [agents.{id}].");
        let argument =
            agent.spec.model.as_ref().ok_or_else(|| Error::invalid(format!("{id} takes no model. {fix}")))?;
        Ok(format!(" {}", argument.replace("{model}", &shell_word(model))))
    }

    /// The fields that the agent of this terminal was not launched by.
    pub(super) fn ignored_by(&self, spec: &TerminalSpec) -> Vec<&'static str> {
        let policy = spec.launch.as_ref().and_then(|launch| launch.policy.as_ref()).map(|policy| policy.text());
        let hibernate_after = spec.launch.as_ref().and_then(|launch| launch.hibernate_after).unwrap_or_default();
        let fields = [
            ("initial_command", self.command.as_ref().is_some_and(|command| *command != spec.command)),
            ("policy", self.policy.as_ref().is_some_and(|wanted| Some(wanted.text()) != policy)),
            ("hibernate_after", self.hibernate_after.is_some_and(|wanted| wanted != hibernate_after)),
            ("model", self.model.is_some() && self.model != spec.brief().model),
            ("acp", self.wanted.acp && !spec.brief().acp),
            ("close_after", self.close_after.is_some() && self.close_after != spec.brief().close_after),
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
        let mut env =
            host.environment_with(&entry.map(|entry| &entry.env).into_iter().chain([&self.env]).collect::<Vec<_>>());
        let folder = Folder::choose(self.cwd.as_deref(), Some(workspace), &env);
        let began_in = self.began_in(&host).filter(|_| self.wanted.branch.is_none());
        let mut folder = folders::check(folder.or_conversations(began_in.as_deref()), self.timeout).await?;
        let worktree = self.plan_worktree(&host, &mut folder, &mut env).await?;
        folders::search(&env.clone(), self.timeout, move || self.plan_in(&host, folder, env, worktree)).await?
    }

    /// Moves the launch into the worktree, if it asks for one.
    async fn plan_worktree(&self, host: &Host, folder: &mut Folder, env: &mut Environment) -> Result<Option<Worktree>> {
        let Some(branch) = &self.wanted.branch else { return Ok(None) };
        // A terminal that is closing may be about to remove it.
        let has_it = |spec: &TerminalSpec| spec.brief().worktree.as_ref().is_some_and(|it| it.branch == *branch);
        all_gone(host.look(|state, handles| handles.closing(state, has_it))).await?;
        let (worktree, cwd) = worktrees::plan(&folder.path, branch, env).await?;
        host.read(|state| state.check_worktree_is_free(&worktree.path, &self.wanted.workspace))?;
        folder.path = cwd;
        env.remove(&worktrees::GIT_VARIABLES);
        Ok(Some(worktree))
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

    /// The command lines that begin a conversation, and that resume the one named `$1`.
    fn lines(&self, agent: &Agent, command: &str) -> Result<(String, Option<String>)> {
        let model = self.model_argument(agent)?;
        let fresh = if model.is_empty() { command.into() } else { format!("{}{model}", command.trim_end()) };
        let resuming = if uses_first_argument(command) {
            Some(fresh.clone())
        } else {
            agent.spec.resume.as_ref().map(|resume| format!("{} {resume}", fresh.trim_end()))
        };
        Ok((fresh, resuming))
    }

    /// The same for a bridge, which finds what to run in its environment.
    fn bridge_lines(&self, agent: &Agent, command: &str, env: &mut Environment) -> Result<(String, Option<String>)> {
        let (name, quirks) = (agent.spec.name.clone(), agent.spec.quirks.clone());
        let (agent, command, model) = (agent.id.to_string(), command.into(), self.model.clone());
        let plan = serde_json::to_string(&bridge::Plan { agent, name, command, model, quirks });
        env.set(bridge::PLAN_VAR, plan.map_err(|error| Error::invalid(format!("`quirks` cannot be used: {error}.")))?);
        Ok((BRIDGE.into(), Some(format!("{BRIDGE} --resume=\"$1\""))))
    }

    /// Looks for the agent's program and its hooks.
    fn plan_in(&self, host: &Host, folder: Folder, mut env: Environment, worktree: Option<Worktree>) -> Result<Plan> {
        let Wanted { workspace, agent: id, definition, reuse_key, conversation, owner, name, parent, acp, .. } =
            self.wanted.clone();
        let agent = host.catalog.way(&id, acp)?.clone();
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
        let (fresh_line, resume_line) =
            if acp { self.bridge_lines(&agent, &command, &mut env)? } else { self.lines(&agent, &command)? };
        let hibernate_after = self.hibernate_after.or(host.hibernate_after);
        let hibernate_after =
            hibernate_after.filter(|span| !span.is_zero() && !self.keep_shell && resume_line.is_some());
        let line = match (&conversation, &resume_line) {
            (None, _) => fresh_line,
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
            brief: Brief { name, model: self.model.clone(), worktree, close_after: self.close_after, parent, acp }
                .unless_plain(),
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
