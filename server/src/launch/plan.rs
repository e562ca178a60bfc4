//! Checks a GetOrCreate request and works out what it would launch.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::{
    bindings::Stamp,
    error::{Error, Reason, Result},
    host::{Charter, Folder, Host, Plan},
    ids::{AgentId, DefinitionId, ReuseKey, SessionId, TerminalId, UiSessionId, WorkspaceId, random_hex, token_hash},
    terminal::{Job, LAUNCH_TOKEN_VAR, Size, Variables},
};

/// What a live agent or a launch must be, for a call to get it.
#[derive(Debug, Clone)]
pub struct Wanted {
    pub workspace: WorkspaceId,
    pub agent: AgentId,
    pub definition: Option<DefinitionId>,
    pub reuse_key: Option<ReuseKey>,
    pub session: Option<SessionId>,
    pub owner: Option<UiSessionId>,
}

#[derive(Debug)]
pub struct LaunchRequest {
    pub wanted: Wanted,
    pub include_external: bool,
    pub origin: Option<UiSessionId>,
    pub command: Option<String>,
    pub cwd: Option<String>,
    pub env: Variables,
    pub timeout: Option<Duration>,
    pub keep_shell: bool,
    pub trust_workspace: bool,
    pub idle_timeout: Option<Duration>,
}

/// What a launch must meet, and may do, on its way to being ready.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Terms {
    /// The hash of the launch token.
    pub token: String,
    pub stamp: Stamp,
    pub timeout: Duration,
    pub idle_timeout: Option<Duration>,
    pub may_trust: bool,
    pub in_default_home: bool,
    pub hooks_installed: bool,
}

impl LaunchRequest {
    /// Faults that are faults whether or not there is anything to reuse.
    pub(super) fn check(&self, host: &Host) -> Result<()> {
        let Wanted { agent, definition, session, .. } = &self.wanted;
        host.catalog.agent(agent)?;
        self.wanted.owner.iter().try_for_each(|owner| host.lock().router.session(owner).map(drop))?;
        if let Some(definition) = definition {
            host.catalog.definition(agent, definition)?;
        }
        if session.as_ref().is_some_and(|session| session.as_str().starts_with('-')) {
            return Err(Error::invalid(
                "`resume_session_id` starts with `-`, so it would be read as an option. Use an id from ListResumable.",
            ));
        }
        match &self.cwd {
            Some(cwd) => Folder::choose(Some(cwd), None, &host.environment).map(drop),
            None => Ok(()),
        }
    }

    pub(super) fn plan(&self, host: &Host) -> Result<Plan> {
        let Wanted { workspace, agent: id, definition, reuse_key, session, owner } = self.wanted.clone();
        let agent = host.catalog.agent(&id)?.clone();
        let definition = definition.unwrap_or_else(|| (&id).into());
        let entry = host.catalog.definition(&id, &definition)?;
        if definition.is_custom() && entry.is_none() && self.command.is_none() {
            return Err(host.catalog.bad_definition(&id, &definition, "has no command, so it cannot launch"));
        }
        let mut env =
            host.environment_with(&entry.map(|entry| &entry.env).into_iter().chain([&self.env]).collect::<Vec<_>>());
        let folder = Folder::choose(self.cwd.as_deref(), Some(&workspace), &env)?;
        agent.make_reachable(&mut env);

        let custom = self.command.as_ref().or(entry.and_then(|entry| entry.command.as_ref()));
        if custom.is_none() && agent.lacks_hooks(&env) && agent.is_installed(&env) {
            return Err(Reason::NeedsHooks.because(format!(
                "{id} takes no hooks per launch, so the host could not follow it. Run `agenthost hooks install {id}` once."
            )));
        }
        let command = custom.unwrap_or(&agent.spec.command).clone();
        let line = match (&session, &agent.spec.resume) {
            (None, _) => command.clone(),
            (Some(_), _) if command.contains("$1") => command.clone(),
            (Some(_), Some(resume)) => format!("{} {resume}", command.trim_end()),
            (Some(_), None) => {
                return Err(Error::invalid(format!(
                    "{id} has no way to resume a conversation. Set `resume` under [agents.{id}], or use \"$1\" in the command."
                )));
            }
        };
        let token = random_hex(16);
        env.set(LAUNCH_TOKEN_VAR, &token);
        let terms = Terms {
            token: token_hash(&token),
            stamp: Stamp { agent: id, definition, reuse_key, resumed: session.clone() },
            timeout: self.timeout.unwrap_or_else(|| agent.launch_timeout()),
            idle_timeout: self.idle_timeout,
            may_trust: self.trust_workspace && !folder.is_default_home,
            in_default_home: folder.is_default_home,
            hooks_installed: agent.hooks_installed(&env),
        };
        let charter = Charter {
            id: TerminalId::generate(),
            workspace,
            created_at: SystemTime::now(),
            command,
            cwd: folder.path.to_string_lossy().into(),
            owner,
            launch: Some(terms),
        };
        let job = Job::Command { line, session, keep_shell: self.keep_shell };
        Ok(Plan { charter, job, env, size: Size::DEFAULT, origin: self.origin.clone() })
    }
}
