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

use std::{io, path::PathBuf, sync::Arc, time::Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

pub use self::{
    explain::silent_hooks_hint,
    life::{Hosted, Plan},
    reports::Report,
    state::{Entry, Kind, State},
    terminals::{Folder, TerminalInfo, TerminalRequest},
    watch::HEARTBEAT,
};
use crate::{
    catalog::Catalog,
    config::Config,
    limits::Limits,
    liveness::{Census, ProgramPattern},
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
    pub paths: Paths,
    pub environment: Environment,
    pub census: Census,
    pub started: Instant,
    /// Cancelled when the host has nothing more to tell: streams end and the listeners close.
    pub finished: CancellationToken,
    shell: ShellIntegration,
    spare: Arc<[ProgramPattern]>,
    agent_marks: Vec<String>,
}

impl Host {
    /// Writes the shims and shell scripts into the state folder.
    pub fn new(config: Config, paths: Paths) -> io::Result<Arc<Self>> {
        let Config { catalog, limits, disposal } = config;
        let shell = ShellIntegration::new(paths.state_dir.join("shell"));
        shell.write_scripts()?;
        catalog.write_shims(&paths.shims(), &paths.state_dir.join("hooks"))?;
        let daemons = catalog.agents().flat_map(|agent| agent.spec.daemons.clone());
        let spare = disposal.spare.into_iter().chain(disposal.also_spare).chain(daemons).collect();
        let agent_marks = catalog.agents().flat_map(|agent| agent.spec.marks.clone()).collect();
        Ok(Arc::new_cyclic(|host| Self {
            state: Mutex::new(State::new(host.clone(), limits)),
            spare,
            agent_marks,
            catalog,
            limits,
            paths,
            environment: Environment::of_host(),
            census: Census::default(),
            started: Instant::now(),
            finished: CancellationToken::new(),
            shell,
        }))
    }

    /// The socket goes first, so that a caller who hears of the end finds no host.
    fn finish(&self) {
        std::fs::remove_file(&self.paths.socket).ok();
        self.finished.cancel();
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}
