//! The running host: it gathers evidence, feeds the state machine and runs the effects.

mod effects;
mod explain;
mod life;
mod queries;
mod reports;
mod state;
mod supervisor;
mod terminals;
mod watch;

use std::{
    io,
    ops::{Deref, DerefMut},
    path::PathBuf,
    sync::Arc,
    time::Instant,
};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

pub use self::{
    explain::silent_hooks_hint,
    life::{Charter, Hosted, Plan, spawn_failure},
    reports::Report,
    state::{Entry, Kind, State},
    terminals::{Folder, TerminalInfo, TerminalRequest, all_closed},
    watch::HEARTBEAT,
};
use crate::{
    catalog::Catalog,
    config::Config,
    limits::Limits,
    liveness::{Census, ProgramPattern},
    quota::Quota,
    recovery::{Checkpoint, Keeper, Store},
    terminal::{Environment, ShellIntegration},
};

#[derive(Debug, Clone)]
pub struct Paths {
    pub socket: PathBuf,
    pub state_dir: PathBuf,
    /// This program.
    pub bin: PathBuf,
}

impl Paths {
    fn shims(&self) -> PathBuf {
        self.state_dir.join("shims")
    }
}

pub struct Host {
    /// Never held across an await or anything slow.
    state: Mutex<State>,
    pub catalog: Catalog,
    pub limits: Limits,
    pub viewers: Quota,
    pub paths: Paths,
    pub environment: Environment,
    pub census: Census,
    pub started: Instant,
    /// Cancelled when the host has nothing more to tell: streams end and the listeners close.
    pub finished: CancellationToken,
    /// Set once what an earlier host left has been adopted and checked.
    pub recovered: SetOnce<()>,
    pub keeper: Keeper,
    pub checkpoint: Checkpoint,
    shell: ShellIntegration,
    pub spare: Arc<[ProgramPattern]>,
    agent_marks: Vec<String>,
}

impl Host {
    /// Writes the shims and shell scripts into the state folder.
    pub fn new(config: Config, paths: Paths, keeper: Keeper, store: Store) -> io::Result<Arc<Self>> {
        let spare = config.spared_programs(&paths.bin);
        let Config { catalog, mut limits, .. } = config;
        limits.fit_open_file_limit();
        let shell = ShellIntegration::new(paths.state_dir.join("shell"));
        shell.write_scripts()?;
        catalog.write_shims(&paths.shims(), &paths.state_dir.join("hooks"))?;
        let agent_marks = catalog.agents().flat_map(|agent| agent.spec.marks.clone()).collect();
        Ok(Arc::new_cyclic(|host| Self {
            state: Mutex::new(State::new(host.clone(), limits)),
            spare,
            agent_marks,
            catalog,
            limits,
            viewers: Quota::new("Too many views of output are open.", "viewers", limits.viewers),
            paths,
            environment: Environment::of_host(),
            census: Census::default(),
            started: Instant::now(),
            finished: CancellationToken::new(),
            recovered: SetOnce::new(),
            keeper,
            checkpoint: Checkpoint::new(store),
            shell,
        }))
    }

    pub fn lock(&self) -> Locked<'_> {
        Locked { state: self.state.lock(), checkpoint: &self.checkpoint }
    }
}

/// The host's state. Letting go of it tells the checkpoint of any change, so that none can be forgotten.
pub struct Locked<'a> {
    state: MutexGuard<'a, State>,
    checkpoint: &'a Checkpoint,
}

impl Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        if !self.unsaved.announced && (self.has_unsaved_records() || !self.unsaved.screens.is_empty()) {
            self.unsaved.announced = true;
            self.checkpoint.write_soon();
        }
    }
}
