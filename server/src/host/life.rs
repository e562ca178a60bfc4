//! A hosted terminal, from its spawn to the end of its last process.

use std::path::Path;
use std::sync::Arc;

use agenthost_core::{
    Exit, Label, ProcessId, RemovalReason, Result, Size, Store, TerminalId, TerminalSpec, UiSessionId, WorkspaceId,
};
use agenthost_sys::vital;
use futures_util::future::OptionFuture;
use tokio::sync::SetOnce;

use super::{Handles, Host};
use crate::children::{Lifeline, spawn_failure};
use crate::drivers::{BridgeDriver, Driver, StateAccess, TypingDriver};
use crate::environment::{Environment, ORIGIN_VAR};
use crate::keeper::{HeldChild, Spawn};
use crate::store::write_label;
use crate::terminal::{Job, Terminal};
use crate::{liveness, worktrees};

const FINAL_OUTPUTS: usize = 64;

/// A terminal that has been checked and can be opened.
pub struct Plan {
    pub spec: Arc<TerminalSpec>,
    pub job: Job,
    pub env: Environment,
    pub size: Size,
    pub origin: Option<UiSessionId>,
}

/// What can be waited for of a hosted terminal. Where it is in its life is the state's to say.
pub struct Hosted {
    pub spec: Arc<TerminalSpec>,
    opened: SetOnce<Result<Opened>>,
    pub lifeline: Arc<Lifeline>,
}

#[derive(Clone)]
pub struct Opened {
    pub root: ProcessId,
    pub terminal: Arc<Terminal>,
    pub driver: Arc<dyn Driver>,
}

impl Hosted {
    pub fn opened(&self) -> Option<&Opened> {
        self.opened.get()?.as_ref().ok()
    }

    pub async fn wait_open(&self) -> Result<Opened> {
        self.opened.wait().await.clone()
    }
}

impl Handles {
    pub fn host(&mut self, spec: &Arc<TerminalSpec>) -> Arc<Hosted> {
        let hosted = Arc::new(Hosted { spec: spec.clone(), opened: SetOnce::new(), lifeline: Arc::default() });
        self.hosted.insert(spec.id.clone(), hosted.clone());
        hosted
    }

    /// The latest stays whatever its size, since its viewer may be on its way.
    fn forget_oldest_screens(&mut self, max_bytes: usize) {
        let bytes = |all: &Self| all.final_outputs.values().flatten().map(|chunk| chunk.data.len()).sum::<usize>();
        while self.final_outputs.len() > FINAL_OUTPUTS || self.final_outputs.len() > 1 && bytes(self) > max_bytes {
            self.final_outputs.pop_front();
            self.cuts.report(Store::LastScreens, 1);
        }
    }
}

impl Host {
    /// For a terminal that the state has just entered.
    pub(super) fn start(&self, plan: Plan, handles: &mut Handles) -> Arc<Hosted> {
        let hosted = handles.host(&plan.spec);
        vital::spawn(self.shared().spawn_terminal(plan, hosted.clone()));
        hosted
    }

    /// Tells a process, by its environment, where it is and how to reach the host.
    pub(super) fn introduce(&self, env: &mut Environment, cwd: &Path, workspace: Option<&WorkspaceId>) {
        env.set("AGENTHOST_SOCKET", &self.paths.socket);
        env.set("AGENTHOST_BIN", self.hook_program.path());
        env.set("PWD", cwd);
        env.set_some("AGENTHOST_WORKSPACE_ID", workspace);
    }

    async fn spawn_terminal(self: Arc<Self>, Plan { spec, job, mut env, size, origin }: Plan, hosted: Arc<Hosted>) {
        let cwd = Path::new(&*spec.cwd).to_owned();
        self.introduce(&mut env, &cwd, Some(&spec.workspace));
        env.set_some(ORIGIN_VAR, origin.as_ref().or(spec.owner.as_ref()));
        env.set("AGENTHOST_TERMINAL_ID", spec.id.as_str());
        if !spec.brief().acp {
            env.put_shims_first(&self.shims);
        }
        if let Some(agent) = spec.launch.as_ref().and_then(|launch| self.catalog.launched(launch).ok()) {
            agent.fit_variables(&mut env);
        }
        let (words, label) = (self.shell.command_line(&job, &env), write_label(&Label::Terminal(spec.clone())));
        let (name, pty) = (spec.id.to_string(), Some((size.cols, size.rows)));
        // With the record written first, a process that has none means that the checkpoint was lost.
        self.saved().await;
        let tape_bytes = self.terminal_tape_bytes();
        let timeout = spec.launch.as_ref().map(|launch| launch.timeout);
        let spawn = async {
            if let Some(worktree) = &spec.brief().worktree {
                worktrees::make(worktree, &env).await?;
            }
            self.children.spawn(Spawn { name, label, tape_bytes, words, cwd, env: env.into_map(), pty }, timeout).await
        };
        let child = spawn.await;
        let terminal = child.clone().and_then(|child| Ok((self.open_pty(&child)?, liveness::process_id(child.id()))));
        self.change(|state| {
            if terminal.is_err() {
                state.close(&spec.id, RemovalReason::TerminalExited);
            }
            if let Ok(child) = &child {
                state.spawned(&spec.id, liveness::process_id(child.id()));
            }
            self.set_opened(&hosted, terminal);
        });
        self.live(hosted, child.ok()).await;
    }

    pub(super) fn open_pty(&self, child: &HeldChild) -> Result<Arc<Terminal>> {
        let master = child.output.clone().ok_or(std::io::ErrorKind::NotFound.into());
        let terminal = master.and_then(|master| Terminal::open(master, &self.limits));
        terminal.map(Arc::new).map_err(|error| spawn_failure("Its terminal", &error))
    }

    pub(super) fn set_opened(&self, hosted: &Hosted, terminal: Result<(Arc<Terminal>, ProcessId)>) {
        let opened = terminal.map(|(terminal, root)| {
            let (host, spec) = (self.shared(), hosted.spec.clone());
            let driver: Arc<dyn Driver> = match spec.brief().acp {
                true => Arc::new(BridgeDriver::new(host, spec, terminal.clone())),
                false => Arc::new(TypingDriver::new(host, self.catalog.clone(), spec, terminal.clone())),
            };
            Opened { root, terminal, driver }
        });
        hosted.opened.set(opened).ok();
    }

    /// Returns when nothing is left of the terminal.
    pub(super) async fn live(self: Arc<Self>, hosted: Arc<Hosted>, child: Option<HeldChild>) {
        let (id, label) = (&hosted.spec.id, Label::Terminal(hosted.spec.clone()));
        let close = || {
            self.explain_failed_wake(&hosted);
            self.change(|state| state.close(id, RemovalReason::TerminalExited));
        };
        if hosted.opened().is_none() {
            close();
        }
        let mut exit = Exit::UNKNOWN;
        if let Some(child) = &child {
            (exit, _) = self.children.follow(child, &label, &hosted.lifeline, close, self.attend(&hosted, child)).await;
            self.remove_wake_file(&hosted).await;
            if let Some(opened) = hosted.opened() {
                opened.terminal.finish(exit).await;
            }
            self.children.keeper.release(child).await;
        }
        if let Some(worktree) = &hosted.spec.brief().worktree
            && let Err(error) = worktrees::tidy(worktree, &self.environment).await
        {
            tracing::warn!(terminal = %id, %error, "its worktree is left as it is");
        }
        let final_output = OptionFuture::from(hosted.opened().map(|opened| opened.terminal.final_output(exit))).await;
        self.update(|state, handles| {
            state.forget_terminal(id);
            handles.hosted.remove(id);
            handles.final_outputs.extend(final_output.map(|chunks| (id.clone(), chunks)));
            handles.forget_oldest_screens(self.limits.last_screen_bytes);
        });
        hosted.lifeline.gone.set(Ok(exit)).ok();
    }

    /// Takes a terminal's output to its screen, and has it supervised and driven while it is open.
    async fn attend(&self, hosted: &Hosted, child: &HeldChild) {
        let Some(Opened { terminal, driver, .. }) = hosted.opened() else { return };
        let while_open = async {
            tokio::select! {
                biased;
                _ = hosted.lifeline.ending.wait() => {}
                () = self.supervise(&hosted.spec.id, terminal) => {}
                () = terminal.watched_by(driver.run()) => {}
                () = self.hibernate_when_idle(hosted, child) => {}
            }
        };
        tokio::join!(terminal.pump(), while_open);
    }

    /// An open terminal of the host's own, once it has its process.
    pub(super) async fn opened(&self, id: &TerminalId) -> Result<Opened> {
        self.look(|state, handles| state.hosted(id).map(|_| handles.hosted[id].clone()))?.wait_open().await
    }
}
