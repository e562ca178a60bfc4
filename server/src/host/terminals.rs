//! Opening, registering, viewing and closing terminals and workspaces.

use std::sync::Arc;
use std::time::SystemTime;

use agenthost_core::{
    Error, Reason, RemovalReason, Result, Size, State, TerminalId, TerminalSpec, UiSessionId, WorkspaceId,
};
use agenthost_sys::process;
use futures_util::{Stream, stream};

use super::life::Plan;
use super::{Handles, Host};
use crate::children::{Cause, Lifeline, all_gone};
use crate::drivers::StateAccess;
use crate::environment::{Environment, Folder, Variables};
use crate::secrets::random;
use crate::terminal::{Chunk, Job, Terminal, Viewer};
use crate::{folders, liveness};

pub struct TerminalRequest {
    pub workspace: WorkspaceId,
    pub command: Option<String>,
    pub cwd: Option<String>,
    pub env: Variables,
    pub size: Size,
    pub owner: Option<UiSessionId>,
    pub origin: Option<UiSessionId>,
}

pub struct TerminalInfo {
    pub spec: Arc<TerminalSpec>,
    pub pid: Option<i32>,
    /// `None` for an external terminal.
    pub size: Option<Size>,
    pub is_viewed: bool,
}

impl Host {
    pub(super) fn environment_with(&self, layers: &[&Variables]) -> Environment {
        self.environment.layered(layers, &self.catalog.marks())
    }

    pub async fn create_terminal(&self, request: TerminalRequest) -> Result<TerminalInfo> {
        let TerminalRequest { workspace, command, cwd, env, size, owner, origin } = request;
        let env = self.environment_with(&[&env]);
        let folder = Folder::choose(cwd.as_deref(), Some(&workspace), &env);
        let cwd = folders::check(folder, None).await?.path.to_string_lossy().into();
        let as_job = |line| Job::Command { line, conversation: None, keep_shell: false };
        let (job, command) = (command.clone().map_or(Job::Shell, as_job), command.unwrap_or_default());
        let (id, created_at) = (TerminalId::from_random(random()), SystemTime::now());
        let spec = Arc::new(TerminalSpec { id, workspace, created_at, command, cwd, owner, launch: None });
        let plan = Plan { spec: spec.clone(), job, env, size, origin };
        let hosted = self.update(|state, handles| state.open_hosted(&spec).map(|()| self.start(plan, handles)))?;
        let opened = hosted.wait_open().await?;
        if hosted.lifeline.ending.get() == Some(&Cause::Told) {
            hosted.lifeline.gone.wait().await;
            let message =
                "The terminal's workspace or UI session closed while it was opening. Call again if you still need it.";
            return Err(Reason::LaunchAborted.because(message));
        }
        Ok(TerminalInfo { spec, pid: Some(opened.root.pid), size: Some(opened.terminal.size()), is_viewed: false })
    }

    /// `pid` is known to be of the host's own pid namespace.
    pub fn register_terminal(
        &self,
        id: &TerminalId,
        workspace: &WorkspaceId,
        pid: Option<i32>,
    ) -> Result<TerminalInfo> {
        let find = |pid| {
            let live = process::inspect(pid).ok().flatten().filter(|process| !process.zombie);
            let why = || format!("No live process has the `pid` {pid}. Pass the terminal's first process.");
            live.map(|process| liveness::process_id(process.id)).ok_or_else(|| Error::invalid(why()))
        };
        let root = pid.map(find).transpose()?;
        self.change(|state| state.register(id, workspace, root).and_then(|()| info(state, id)))
    }

    pub fn list_terminals(&self, workspace: &WorkspaceId) -> Vec<TerminalInfo> {
        let listed: Vec<_> = self.look(|state, handles| {
            let with_handle = |id| Some((info(state, id).ok()?, handles.hosted.get(id).cloned()));
            state.terminals_in(workspace).filter_map(with_handle).collect()
        });
        // Sizes are read outside the host's lock, since a terminal holds its own while it reads.
        let sized = listed.into_iter().filter_map(|(info, hosted)| match hosted {
            Some(hosted) => {
                let terminal = &hosted.opened()?.terminal;
                Some(TerminalInfo { size: Some(terminal.size()), is_viewed: terminal.is_viewed(), ..info })
            }
            None => Some(info),
        });
        sized.collect()
    }

    pub async fn terminal(&self, id: &TerminalId) -> Result<Arc<Terminal>> {
        Ok(self.opened(id).await?.terminal)
    }

    pub async fn view_output(
        &self,
        id: &TerminalId,
        offset: u64,
        scrollback_once: bool,
        is_passive: bool,
    ) -> Result<impl Stream<Item = Chunk> + use<>> {
        let share = self.viewers.take()?;
        let known = self.look(|_, handles| (handles.hosted.get(id).cloned(), handles.final_outputs.get(id).cloned()));
        let view = if is_passive { Viewer::passive } else { Viewer::new };
        let viewer = match known {
            (Some(hosted), _) => view(hosted.wait_open().await?.terminal, offset, scrollback_once),
            (None, Some(last)) => Viewer::replaying(last),
            (None, None) => view(self.terminal(id).await?, offset, scrollback_once),
        };
        Ok(stream::unfold((viewer, share), async |mut viewing| Some((viewing.0.next().await?, viewing))))
    }

    /// Returns whether it was open or closing.
    pub async fn dispose_terminal(&self, id: &TerminalId) -> Result<bool> {
        let (existed, closing) = self.update(|state, handles| {
            let existed = state.terminal(id).is_ok() || handles.hosted.contains_key(id);
            state.close(id, RemovalReason::TerminalDisposed);
            (existed, handles.hosted.get(id).map(|hosted| hosted.lifeline.clone()))
        });
        all_gone(Vec::from_iter(closing)).await.map(|()| existed)
    }

    /// Returns how many terminals were open.
    pub async fn close_workspace(&self, workspace: &WorkspaceId) -> Result<usize> {
        let (count, ending) = self.update(|state, handles| {
            let open: Vec<TerminalId> = state.terminals_in(workspace).cloned().collect();
            let count = open.len();
            state.dispose_together(open);
            let processes = handles.kill(state, |spec| spec.workspace.as_ref() == Some(workspace));
            (count, [handles.closing(state, |spec| spec.workspace == *workspace), processes].concat())
        });
        all_gone(ending).await.map(|()| count)
    }
}

fn info(state: &State, id: &TerminalId) -> Result<TerminalInfo> {
    let (spec, life) = state.terminal(id)?;
    Ok(TerminalInfo { spec: spec.clone(), pid: life.root().map(|root| root.pid), size: None, is_viewed: false })
}

impl Handles {
    /// The closing terminals that `is_chosen` picks.
    pub fn closing(&self, state: &State, is_chosen: impl Fn(&TerminalSpec) -> bool) -> Vec<Arc<Lifeline>> {
        state.closing().filter(|spec| is_chosen(spec)).map(|spec| self.hosted[&spec.id].lifeline.clone()).collect()
    }
}
