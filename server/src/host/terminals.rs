//! Opening, registering and closing terminals and workspaces.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use tokio::sync::SetOnce;

use futures_util::{Stream, stream};

use super::{Charter, Entry, Host, Hosted, Kind, Plan, State};
use crate::{
    bindings::RemovalReason,
    error::{Error, Reason, Result},
    ids::{TerminalId, UiSessionId, WorkspaceId},
    liveness,
    terminal::{Chunk, Environment, Job, Size, Terminal, Variables, Viewer},
    text::quoted,
};

pub struct TerminalRequest {
    pub workspace: WorkspaceId,
    pub command: Option<String>,
    pub cwd: Option<String>,
    pub env: Variables,
    pub size: Size,
    pub owner: Option<UiSessionId>,
    pub origin: Option<UiSessionId>,
}

#[derive(Debug, Clone)]
pub struct TerminalInfo {
    pub id: TerminalId,
    pub workspace: WorkspaceId,
    pub pid: Option<i32>,
    pub owner: Option<UiSessionId>,
    pub created_at: SystemTime,
    /// `None` for an external terminal.
    pub hosted: Option<(String, Arc<str>, Size)>,
}

/// Where a process starts.
pub struct Folder {
    pub path: PathBuf,
    /// Nobody chose it, so nobody has vouched for it.
    pub is_default_home: bool,
}

impl Folder {
    pub fn choose(cwd: Option<&str>, workspace: Option<&WorkspaceId>, env: &Environment) -> Result<Self> {
        let from_workspace = workspace.map(WorkspaceId::as_str).filter(|id| id.starts_with('/'));
        match (cwd, from_workspace) {
            (Some(cwd), _) => Self::checked(cwd.as_ref(), "`cwd`", false),
            (None, Some(id)) => Self::checked(id.as_ref(), "With no `cwd`, the workspace id is the folder, but", false),
            (None, None) => Self::checked(&env.home(), "With no `cwd`, HOME is the folder, but", true),
        }
    }

    fn checked(path: &Path, source: &str, is_default_home: bool) -> Result<Self> {
        if path.is_absolute() && path.is_dir() {
            return Ok(Self { path: path.to_owned(), is_default_home });
        }
        Err(Reason::BadCwd.because(format!(
            "{source} {} is no absolute path of a folder on the host. Create it, or pass another `cwd`.",
            quoted(&path.to_string_lossy())
        )))
    }
}

impl Host {
    pub fn environment_with(&self, layers: &[&Variables]) -> Environment {
        self.environment.layered(layers, &self.agent_marks)
    }

    pub async fn create_terminal(self: &Arc<Self>, request: TerminalRequest) -> Result<TerminalInfo> {
        let TerminalRequest { workspace, command, cwd, env, size, owner, origin } = request;
        let env = self.environment_with(&[&env]);
        let cwd = Folder::choose(cwd.as_deref(), Some(&workspace), &env)?.path;
        let job = command.clone().map_or(Job::Shell, |line| Job::Command { line, session: None, keep_shell: false });
        let charter = Charter {
            id: TerminalId::generate(),
            workspace,
            created_at: SystemTime::now(),
            command: command.unwrap_or_default(),
            cwd: cwd.to_string_lossy().into(),
            owner,
            launch: None,
        };
        let hosted = self.start(&mut self.lock(), Plan { charter, job, env, size, origin })?;
        hosted.wait_open().await?;
        if hosted.closing.get() == Some(&RemovalReason::TerminalDisposed) {
            hosted.closed.wait().await;
            let message =
                "The terminal's workspace or UI session closed while it was opening. Call again if you still need it.";
            return Err(Reason::LaunchAborted.because(message));
        }
        Ok(hosted.info())
    }

    /// `pid` is known to be of the host's own pid namespace.
    pub fn register_terminal(
        self: &Arc<Self>,
        id: TerminalId,
        workspace: WorkspaceId,
        pid: Option<i32>,
    ) -> Result<TerminalInfo> {
        let find = |pid| match liveness::inspect(pid) {
            Ok(Some(process)) if !process.zombie => Ok(process.id),
            _ => {
                Err(Error::invalid(format!("No live process has the `pid` {pid}. Pass the terminal's first process.")))
            }
        };
        let process = pid.map(find).transpose()?;
        let mut state = self.lock();
        if !state.terminals.contains_key(&id) {
            if id.is_host_made() {
                return Err(Error::invalid(format!("{id} has the form of the host's own ids. Choose another.")));
            }
            state.open(&id, &workspace, Kind::External { root: None, transient: false }, None)?;
        }
        let entry = state.entry_mut(&id)?;
        entry.check_workspace(&id, &workspace)?;
        let Kind::External { root, transient } = &mut entry.kind else {
            return Err(
                Reason::TerminalExists.because(format!("{id} is one of the host's own terminals. Choose another id."))
            );
        };
        *transient = false;
        if let Some(process) = process {
            *root = Some((process, self.watch_exit(id.clone(), process)));
        }
        let info = entry.external_info(&id);
        state.unsaved.terminals.insert(id);
        Ok(info)
    }

    pub fn list_terminals(&self, workspace: &WorkspaceId) -> Vec<TerminalInfo> {
        let listed: Vec<_> = {
            let state = self.lock();
            let entries = state.ids_in(workspace).filter_map(|id| Some((id, state.terminals.get(id)?)));
            entries.map(|(id, entry)| (entry.external_info(id), entry.hosted().cloned())).collect()
        };
        // Sizes are read outside the host's lock, since a flooding terminal may hold its own.
        let complete = |(info, hosted): (TerminalInfo, Option<Arc<Hosted>>)| match hosted {
            Some(hosted) => hosted.terminal().map(|_| hosted.info()),
            None => Some(info),
        };
        listed.into_iter().filter_map(complete).collect()
    }

    pub async fn terminal(&self, id: &TerminalId) -> Result<Arc<Terminal>> {
        let hosted = self.lock().hosted(id)?;
        hosted.wait_open().await
    }

    pub async fn view_output(
        &self,
        id: &TerminalId,
        offset: u64,
        scrollback_once: bool,
    ) -> Result<impl Stream<Item = Chunk> + use<>> {
        let share = self.viewers.take()?;
        let viewing = (self.viewer(id, offset, scrollback_once).await?, share);
        Ok(stream::unfold(viewing, async |mut viewing| Some((viewing.0.next().await?, viewing))))
    }

    async fn viewer(&self, id: &TerminalId, offset: u64, scrollback_once: bool) -> Result<Viewer> {
        let hosted = {
            let state = self.lock();
            if let Some(chunks) = state.final_outputs.peek(id) {
                return Ok(Viewer::replaying(chunks.clone()));
            }
            state.closing.get(id).cloned().map_or_else(|| state.hosted(id), Ok)?
        };
        Ok(Viewer::new(hosted.wait_open().await?, offset, scrollback_once))
    }

    /// Returns whether it was open or closing.
    pub async fn dispose_terminal(&self, id: &TerminalId) -> Result<bool> {
        let (was_open, hosted) = {
            let mut state = self.lock();
            (state.terminals.contains_key(id), state.close(id, RemovalReason::TerminalDisposed))
        };
        let existed = was_open || hosted.is_some();
        all_closed(Vec::from_iter(hosted), Vec::new()).await.map(|()| existed)
    }

    /// Returns how many terminals were open.
    pub async fn close_workspace(&self, workspace: &WorkspaceId) -> Result<usize> {
        let (count, terminals, processes) = {
            let mut state = self.lock();
            let open: Vec<TerminalId> = state.ids_in(workspace).cloned().collect();
            let count = open.len();
            state.dispose_together(open);
            let processes = state.processes.kill(|charter| charter.workspace.as_ref() == Some(workspace));
            (count, state.closing_where(|hosted| hosted.workspace == *workspace), processes)
        };
        all_closed(terminals, processes).await.map(|()| count)
    }
}

/// Waits for every terminal and background process, and returns the first failure.
pub async fn all_closed(terminals: Vec<Arc<Hosted>>, processes: Vec<Arc<SetOnce<Result<()>>>>) -> Result<()> {
    let mut outcome = Ok(());
    for hosted in terminals {
        outcome = outcome.and(hosted.closed.wait().await.clone().map(drop));
    }
    for gone in processes {
        outcome = outcome.and(gone.wait().await.clone());
    }
    outcome
}

impl State {
    /// Oldest first.
    fn ids_in(&self, workspace: &WorkspaceId) -> impl Iterator<Item = &TerminalId> + use<'_> {
        self.workspaces.get(workspace).into_iter().flat_map(|terminals| terminals.values())
    }
}

impl Hosted {
    fn info(&self) -> TerminalInfo {
        let size = self.terminal().map_or(Size::DEFAULT, |terminal| terminal.size());
        TerminalInfo {
            id: self.id.clone(),
            workspace: self.workspace.clone(),
            pid: self.terminal().map(|terminal| terminal.root.pid),
            owner: self.owner.clone(),
            created_at: self.created_at,
            hosted: Some((self.command.clone(), self.cwd.clone(), size)),
        }
    }
}

impl Entry {
    fn external_info(&self, id: &TerminalId) -> TerminalInfo {
        let pid = self.root().map(|root| root.pid);
        TerminalInfo {
            id: id.clone(),
            workspace: self.workspace.clone(),
            pid,
            owner: None,
            created_at: self.created_at,
            hosted: None,
        }
    }

    pub(super) fn check_workspace(&self, id: &TerminalId, workspace: &WorkspaceId) -> Result<()> {
        match self.workspace == *workspace {
            true => Ok(()),
            false => Err(Reason::TerminalExists.because(format!(
                "Terminal {} is already in workspace {}. Choose another id, or dispose that terminal first.",
                quoted(id.as_str()),
                quoted(self.workspace.as_str())
            ))),
        }
    }
}
