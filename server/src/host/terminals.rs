//! Opening, registering and closing terminals and workspaces.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use super::{Entry, Host, Hosted, Kind, Plan, State};
use crate::{
    bindings::RemovalReason,
    error::{Error, Reason, Result},
    ids::{TerminalId, WorkspaceId},
    liveness,
    terminal::{Environment, Job, Size, Terminal, Variables, Viewer},
    text::quoted,
};

/// A process that even SIGKILL does not end must not keep the host from stopping.
const STOP_PATIENCE: Duration = Duration::from_secs(30);

pub struct TerminalRequest {
    pub workspace: WorkspaceId,
    pub command: Option<String>,
    pub cwd: Option<String>,
    pub env: Variables,
    pub size: Size,
}

#[derive(Debug, Clone)]
pub struct TerminalInfo {
    pub id: TerminalId,
    pub workspace: WorkspaceId,
    pub pid: Option<i32>,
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
        let TerminalRequest { workspace, command, cwd, env, size } = request;
        let env = self.environment_with(&[&env]);
        let cwd = Folder::choose(cwd.as_deref(), Some(&workspace), &env)?.path;
        let job = command.clone().map_or(Job::Shell, |line| Job::Command { line, session: None, keep_shell: false });
        let command = command.unwrap_or_default();
        let plan = Plan { workspace, job, command, cwd, env, size, authority: None, idle_timeout: None };
        let (hosted, created_at) = {
            let mut state = self.lock();
            let hosted = self.start(&mut state, plan)?;
            (hosted.clone(), state.entry(&hosted.id)?.created_at)
        };
        hosted.wait_open().await?;
        Ok(hosted.info(created_at))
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
        Ok(entry.external_info(&id))
    }

    pub fn list_terminals(&self, workspace: &WorkspaceId) -> Vec<TerminalInfo> {
        let listed: Vec<_> = {
            let state = self.lock();
            let entries = state.ids_in(workspace).filter_map(|id| Some((id, state.terminals.get(id)?)));
            entries.map(|(id, entry)| (entry.external_info(id), entry.hosted().cloned())).collect()
        };
        // Sizes are read outside the host's lock, since a flooding terminal may hold its own.
        let complete = |(info, hosted): (TerminalInfo, Option<Arc<Hosted>>)| match hosted {
            Some(hosted) => hosted.terminal().map(|_| hosted.info(info.created_at)),
            None => Some(info),
        };
        listed.into_iter().filter_map(complete).collect()
    }

    pub async fn terminal(&self, id: &TerminalId) -> Result<Arc<Terminal>> {
        let hosted = self.lock().hosted(id)?;
        hosted.wait_open().await
    }

    pub async fn view_output(&self, id: &TerminalId, offset: u64) -> Result<Viewer> {
        let hosted = {
            let state = self.lock();
            if let Some(chunks) = state.final_outputs.peek(id) {
                return Ok(Viewer::replaying(chunks.clone()));
            }
            state.closing.get(id).cloned().map_or_else(|| state.hosted(id), Ok)?
        };
        Ok(Viewer::new(hosted.wait_open().await?, offset))
    }

    /// Returns whether it was open or closing.
    pub async fn dispose_terminal(&self, id: &TerminalId) -> Result<bool> {
        let (was_open, hosted) = {
            let mut state = self.lock();
            (state.terminals.contains_key(id), state.close(id, RemovalReason::TerminalDisposed))
        };
        let existed = was_open || hosted.is_some();
        all_closed(hosted).await.map(|()| existed)
    }

    /// Returns how many terminals were open.
    pub async fn close_workspace(&self, workspace: &WorkspaceId) -> Result<usize> {
        let (count, closing) = {
            let mut state = self.lock();
            let open: Vec<TerminalId> = state.ids_in(workspace).cloned().collect();
            open.iter().for_each(|id| drop(state.close(id, RemovalReason::TerminalDisposed)));
            let closing = state.closing.values().filter(|hosted| hosted.workspace == *workspace);
            (open.len(), closing.cloned().collect::<Vec<_>>())
        };
        all_closed(closing).await.map(|()| count)
    }

    /// Ends every terminal, and then the host.
    pub async fn stop(&self) {
        let closing: Vec<_> = {
            let mut state = self.lock();
            state.stopping = true;
            let open: Vec<TerminalId> = state.terminals.keys().cloned().collect();
            open.iter().for_each(|id| drop(state.close(id, RemovalReason::TerminalDisposed)));
            state.closing.values().cloned().collect()
        };
        tokio::time::timeout(STOP_PATIENCE, all_closed(closing)).await.ok();
        self.finish();
    }
}

async fn all_closed(terminals: impl IntoIterator<Item = Arc<Hosted>>) -> Result<()> {
    let mut outcome = Ok(());
    for hosted in terminals {
        outcome = outcome.and(hosted.closed.wait().await.clone().map(drop));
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
    fn info(&self, created_at: SystemTime) -> TerminalInfo {
        let size = self.terminal().map_or(Size::DEFAULT, |terminal| terminal.size());
        TerminalInfo {
            id: self.id.clone(),
            workspace: self.workspace.clone(),
            pid: self.terminal().map(|terminal| terminal.root.pid),
            created_at,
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
