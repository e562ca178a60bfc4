//! A hosted terminal from its spawn to the end of its last process.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use tokio::sync::SetOnce;

use super::{Host, Kind, State};
use crate::{
    bindings::{Authority, RemovalReason},
    error::{Error, Reason, Result},
    ids::{TerminalId, WorkspaceId},
    terminal::{Disposal, Environment, Exit, Job, LAUNCH_TOKEN_VAR, Size, Spawn, Terminal},
};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// A terminal that has been checked and can be opened.
pub struct Plan {
    pub workspace: WorkspaceId,
    pub job: Job,
    /// The command as its caller gave it.
    pub command: String,
    pub cwd: PathBuf,
    pub env: Environment,
    pub size: Size,
    pub authority: Option<Authority>,
    pub idle_timeout: Option<Duration>,
}

pub struct Hosted {
    pub id: TerminalId,
    pub workspace: WorkspaceId,
    pub command: String,
    pub cwd: Arc<str>,
    pub idle_timeout: Option<Duration>,
    pub opened: SetOnce<Result<Arc<Terminal>>>,
    /// Set in the step that closes it.
    pub closing: SetOnce<RemovalReason>,
    /// Set when its processes are gone, or the first attempt to end them has failed.
    pub closed: SetOnce<Result<Exit>>,
}

impl Hosted {
    pub fn terminal(&self) -> Option<&Arc<Terminal>> {
        self.opened.get()?.as_ref().ok()
    }

    pub async fn wait_open(&self) -> Result<Arc<Terminal>> {
        self.opened.wait().await.clone()
    }
}

impl Host {
    /// Enters the terminal before its process exists, so that whatever closes its workspace finds it.
    pub fn start(self: &Arc<Self>, state: &mut State, plan: Plan) -> Result<Arc<Hosted>> {
        let hosted = Arc::new(Hosted {
            id: TerminalId::generate(),
            workspace: plan.workspace.clone(),
            command: plan.command.clone(),
            cwd: plan.cwd.to_string_lossy().into(),
            idle_timeout: plan.idle_timeout,
            opened: SetOnce::new(),
            closing: SetOnce::new(),
            closed: SetOnce::new(),
        });
        state.open(&hosted.id, &plan.workspace, Kind::Hosted(hosted.clone()), plan.authority.clone())?;
        tokio::spawn(self.clone().live(hosted.clone(), plan));
        Ok(hosted)
    }

    fn spawn_spec(&self, id: &TerminalId, plan: Plan) -> Spawn {
        let Plan { workspace, job, cwd, mut env, size, authority, .. } = plan;
        env.identify(id, &workspace);
        env.set("AGENTHOST_SOCKET", &self.paths.socket);
        env.set("AGENTHOST_BIN", &self.paths.bin);
        env.set("PWD", &cwd);
        env.put_shims_first(&self.paths.shims());
        if let Some(authority) = authority {
            env.set(LAUNCH_TOKEN_VAR, authority.token);
        }
        let mut arguments = self.shell.command_line(&job, &env);
        Spawn { program: arguments.remove(0), arguments, cwd, env: env.into_map(), size }
    }

    async fn live(self: Arc<Self>, hosted: Arc<Hosted>, plan: Plan) {
        let token = plan.authority.as_ref().map(|authority| authority.token.clone());
        let spec = self.spawn_spec(&hosted.id, plan);
        let program = spec.program.clone();
        let (terminal, child) = match Terminal::open(spec, &self.limits).await {
            Ok((terminal, child)) => (Arc::new(terminal), child),
            Err(error) => {
                let mut state = self.lock();
                state.close(&hosted.id, RemovalReason::TerminalExited);
                state.closing.remove(&hosted.id);
                hosted.opened.set(Err(spawn_failure(&program.to_string_lossy(), &error))).ok();
                hosted.closed.set(Ok(Exit::default())).ok();
                return;
            }
        };
        hosted.opened.set(Ok(terminal.clone())).ok();
        let until_gone = async {
            tokio::select! {
                _ = child.exited() => drop(self.lock().close(&hosted.id, RemovalReason::TerminalExited)),
                _ = hosted.closing.wait() => {}
                () = self.supervise(&hosted, &terminal) => {}
            }
            self.dispose(&hosted, Disposal::new(child.id, token, self.spare.clone())).await;
            child.exited().await
        };
        // Output is read to the very end, or a program that prints as it quits would block.
        let pump = async {
            terminal.pump().await;
            std::future::pending().await
        };
        let exit = tokio::select! { exit = until_gone => exit, never = pump => never };
        terminal.finish(exit);
        drop(child);
        let final_output = terminal.final_output(exit);
        let mut state = self.lock();
        state.closing.remove(&hosted.id);
        state.final_outputs.insert(hosted.id.clone(), final_output);
        hosted.closed.set(Ok(exit)).ok();
    }

    async fn dispose(&self, hosted: &Hosted, mut disposal: Disposal) {
        let mut pause = FIRST_RETRY;
        while let Err(error) = disposal.run(&self.census).await {
            tracing::warn!(terminal = %hosted.id, %error, "disposal failed, and will be retried");
            let message = format!("Terminal {} is closed, but {error}. The host keeps trying.", hosted.id);
            hosted.closed.set(Err(Reason::DisposalIncomplete.because(message))).ok();
            tokio::time::sleep(pause).await;
            pause = LONGEST_RETRY.min(pause * 2);
        }
    }
}

pub fn spawn_failure(program: &str, error: &io::Error) -> Error {
    match error.raw_os_error() {
        Some(libc::EMFILE | libc::ENFILE | libc::ENOSPC | libc::EAGAIN | libc::ENOMEM | libc::ENXIO) => {
            Reason::OutOfResources.because(format!(
                "The OS has no PTY, descriptor or process left ({error}). Close terminals, or raise the OS's limit."
            ))
        }
        Some(libc::E2BIG) => Error::invalid("The command and `env` are more than the OS takes. Shorten them."),
        _ => Reason::SpawnFailed.because(format!("{program} could not be started: {error}. Check its path and `cwd`.")),
    }
}
