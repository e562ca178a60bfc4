//! A hosted terminal from its spawn to the end of its last process.

use std::{
    io,
    ops::Deref,
    path::Path,
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;

use super::{Host, Kind, State};
use crate::{
    bindings::{Authority, ProcessId, RemovalReason},
    error::{Error, Reason, Result},
    ids::{TerminalId, UiSessionId, WorkspaceId},
    launch::Terms,
    liveness,
    recovery::{Child, Exit, Label, Spawn},
    terminal::{Disposal, Environment, Job, ORIGIN_VAR, Size, Terminal},
};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// How much of a terminal's output the keeper saves while there is no host.
const TAPE_BYTES: usize = 512 << 10;

/// What never changes about a hosted terminal.
#[derive(Debug, Serialize, Deserialize)]
pub struct Charter {
    pub id: TerminalId,
    pub workspace: WorkspaceId,
    pub created_at: SystemTime,
    /// The command as its caller gave it.
    pub command: String,
    pub cwd: Arc<str>,
    pub owner: Option<UiSessionId>,
    pub launch: Option<Terms>,
}

impl Charter {
    /// The hash of its launch token.
    pub fn token(&self) -> Option<&str> {
        self.launch.as_ref().map(|launch| launch.token.as_str())
    }

    pub fn authority(&self) -> Option<Authority> {
        self.launch.as_ref().map(|launch| Authority { token: launch.token.clone(), stamp: launch.stamp.clone() })
    }
}

/// A terminal that has been checked and can be opened.
pub struct Plan {
    pub charter: Charter,
    pub job: Job,
    pub env: Environment,
    pub size: Size,
    pub origin: Option<UiSessionId>,
}

pub struct Hosted {
    pub charter: Arc<Charter>,
    pub root: OnceLock<ProcessId>,
    opened: SetOnce<Result<Arc<Terminal>>>,
    /// Set in the step that closes it.
    pub closing: SetOnce<RemovalReason>,
    /// Set when its processes are gone, or the first attempt to end them has failed.
    pub closed: SetOnce<Result<Exit>>,
}

impl Deref for Hosted {
    type Target = Charter;

    fn deref(&self) -> &Charter {
        &self.charter
    }
}

impl Hosted {
    pub fn new(charter: Arc<Charter>) -> Arc<Self> {
        Arc::new(Self {
            charter,
            root: OnceLock::new(),
            opened: SetOnce::new(),
            closing: SetOnce::new(),
            closed: SetOnce::new(),
        })
    }

    pub fn set_opened(
        &self,
        root: Option<ProcessId>,
        opened: io::Result<Terminal>,
        program: &str,
    ) -> Option<Arc<Terminal>> {
        root.map(|root| self.root.set(root));
        self.opened.set(opened.map(Arc::new).map_err(|error| spawn_failure(program, &error))).ok();
        self.terminal().cloned()
    }

    pub fn terminal(&self) -> Option<&Arc<Terminal>> {
        self.opened.get()?.as_ref().ok()
    }

    pub async fn wait_open(&self) -> Result<Arc<Terminal>> {
        self.opened.wait().await.clone()
    }
}

impl Host {
    /// Enters the terminal before its process exists, in the step that finds its owner open, so that whatever
    /// closes its owner or its workspace finds it.
    pub fn start(self: &Arc<Self>, state: &mut State, plan: Plan) -> Result<Arc<Hosted>> {
        let Plan { charter, job, mut env, size, origin } = plan;
        charter.owner.iter().try_for_each(|owner| state.router.session(owner).map(drop))?;
        let hosted = Hosted::new(charter.into());
        state.open(&hosted.id, &hosted.workspace, Kind::Hosted(hosted.clone()), hosted.authority())?;

        let (host, started) = (self.clone(), hosted.clone());
        tokio::spawn(async move {
            let cwd = Path::new(&*started.cwd).to_owned();
            host.introduce(&mut env, &cwd, Some(&started.workspace), origin.as_ref().or(started.owner.as_ref()));
            env.set("AGENTHOST_TERMINAL_ID", started.id.as_str());
            env.put_shims_first(&host.paths.shims());
            let (words, label) =
                (host.shell.command_line(&job, &env), Label::Terminal(started.charter.clone()).encode());
            let name = started.id.to_string();
            host.spawn(
                started,
                Spawn { name, label, tape_bytes: TAPE_BYTES, words, cwd, env: env.into_map(), pty: Some(size) },
            )
            .await;
        });
        Ok(hosted)
    }

    /// Tells a process, by its environment, where it is and whom it reports to.
    pub fn introduce(
        &self,
        env: &mut Environment,
        cwd: &Path,
        workspace: Option<&WorkspaceId>,
        origin: Option<&UiSessionId>,
    ) {
        env.set("AGENTHOST_SOCKET", &self.paths.socket);
        env.set("AGENTHOST_BIN", &self.paths.bin);
        env.set("PWD", cwd);
        workspace.inspect(|workspace| env.set("AGENTHOST_WORKSPACE_ID", workspace.as_str()));
        origin.inspect(|origin| env.set(ORIGIN_VAR, origin.as_str()));
    }

    async fn spawn(self: Arc<Self>, hosted: Arc<Hosted>, spec: Spawn) {
        let program = spec.words.first().map(|word| word.to_string_lossy().into_owned()).unwrap_or_default();
        // With the record written first, a process that has none means that the checkpoint was lost.
        self.saved().await;
        let (child, opened) = match self.keeper.spawn(spec).await {
            Ok(child) => (Some(child.clone()), Terminal::open(&child, &self.limits)),
            Err(error) => (None, Err(error)),
        };
        let terminal = {
            let mut state = self.lock();
            state.unsaved.terminals.insert(hosted.id.clone());
            if opened.is_err() {
                state.close(&hosted.id, RemovalReason::TerminalExited);
            }
            hosted.set_opened(child.as_ref().map(Child::id), opened, &program)
        };
        self.live(hosted, child, terminal).await;
    }

    /// For a terminal that an earlier host started.
    pub async fn live_on(self: Arc<Self>, hosted: Arc<Hosted>, child: Option<Child>, terminal: Option<Arc<Terminal>>) {
        self.recovered.wait().await;
        match terminal.clone() {
            Some(terminal) => drop(tokio::spawn(async move { terminal.ask_to_repaint().await })),
            None => drop(self.lock().close(&hosted.id, RemovalReason::TerminalExited)),
        }
        self.live(hosted, child, terminal).await;
    }

    async fn live(&self, hosted: Arc<Hosted>, child: Option<Child>, terminal: Option<Arc<Terminal>>) {
        let until_gone = async {
            let Some(child) = &child else { return Exit::UNKNOWN };
            if let Some(terminal) = &terminal {
                tokio::select! {
                    () = liveness::exited(child.id()) => drop(self.lock().close(&hosted.id, RemovalReason::TerminalExited)),
                    _ = hosted.closing.wait() => {}
                    () = self.supervise(&hosted, terminal) => {}
                }
            }
            let disposal = Disposal::of_terminal(child, hosted.token(), self.spare.clone());
            self.dispose(disposal, &format!("Terminal {} is closed", hosted.id), |error| {
                drop(hosted.closed.set(Err(error)))
            })
            .await;
            self.keeper.exit_of(child).await
        };
        // Output is read to the very end, or a program that prints as it quits would block.
        let pump = async {
            if let Some(terminal) = &terminal {
                terminal.pump().await;
            }
            std::future::pending().await
        };
        let exit = tokio::select! { exit = until_gone => exit, never = pump => never };
        let final_output = terminal.map(|terminal| {
            terminal.finish(exit);
            terminal.final_output(exit)
        });
        if let Some(child) = child {
            self.keeper.release(&child).await;
        }
        let mut state = self.lock();
        state.closing.remove(&hosted.id);
        state.unsaved.terminals.insert(hosted.id.clone());
        final_output.map(|chunks| state.final_outputs.insert(hosted.id.clone(), chunks));
        hosted.closed.set(Ok(exit)).ok();
    }

    /// Returns when nothing is left, however many attempts that takes. Each failure is reported.
    pub async fn dispose(&self, mut disposal: Disposal, what: &str, report: impl Fn(Error)) {
        let mut pause = FIRST_RETRY;
        while let Err(error) = disposal.run(&self.census).await {
            let message = format!("{what}, but {error}. The host keeps trying.");
            tracing::warn!("{message}");
            report(Reason::DisposalIncomplete.because(message));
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
