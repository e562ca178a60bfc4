//! The running host: it holds the state under one lock, feeds it what happens, and runs the effects that come out.

mod adoption;
mod attention;
mod bridges;
mod cuts;
mod effects;
mod explain;
mod files;
mod first_argument;
mod hibernation;
mod history;
mod launch_plan;
mod launches;
mod life;
mod lost_folder;
mod notices;
mod policies;
mod processes;
mod queries;
mod questions;
mod relay;
mod reports;
mod saving;
mod shutdown;
mod supervisor;
mod tapes;
mod terminals;
mod turns;
mod ui_sessions;
mod waiting_hooks;

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use agenthost_core::{Error, Limits, Result, State};
use agenthost_sys::descriptors::share_of_open_files;
use agenthost_sys::{slow, vital};
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use self::effects::Handles;
pub use self::history::TurnReport;
pub use self::launch_plan::LaunchRequest;
pub use self::processes::ProcessRequest;
pub use self::queries::HEARTBEAT;
pub use self::shutdown::{CHECK_PASSED, fault_of_successor};
pub use self::terminals::{TerminalInfo, TerminalRequest};
pub use self::ui_sessions::{News, SessionMessage};
pub use self::waiting_hooks::{Line, ToHook};
use crate::catalog::Catalog;
use crate::children::Children;
use crate::config::Config;
use crate::environment::Environment;
use crate::history::History;
use crate::hooks::{HookProgram, Intake};
use crate::identity::Identity;
use crate::keeper::Keeper;
use crate::notify::Notifier;
use crate::quota::Quota;
use crate::secrets::random_hex;
use crate::store::{Checkpoint, Writer};
use crate::terminal::ShellIntegration;
use crate::time::{now, within};

#[derive(Debug, Clone)]
pub struct Paths {
    pub socket: PathBuf,
    pub state_dir: PathBuf,
    /// This program.
    pub bin: PathBuf,
}

pub struct Host {
    /// Reached only through [`Self::look`] and [`Self::update`], whose closures cannot await.
    locked: Mutex<(State, Handles)>,
    this: Weak<Host>,
    pub catalog: Arc<Catalog>,
    pub limits: Limits,
    pub paths: Paths,
    pub identity: Identity,
    pub environment: Environment,
    pub history: Arc<History>,
    pub started: Instant,
    /// Cancelled when the host has nothing more to tell: streams end and the listeners close.
    pub finished: CancellationToken,
    /// Set once what an earlier host left has been adopted and checked.
    recovered: SetOnce<()>,
    /// For the launches that do not say.
    hibernate_after: Option<Duration>,
    notifier: Notifier,
    /// Held while a process with a `request_id` starts, so that a repeat finds it.
    starting_process: tokio::sync::Mutex<()>,
    viewers: Quota,
    watchers: Quota,
    children: Children,
    checkpoint: Arc<Checkpoint>,
    intake: Intake,
    hook_program: HookProgram,
    shell: ShellIntegration,
    shims: PathBuf,
}

impl Host {
    pub fn new(config: Config, paths: Paths, keeper: Keeper, writer: Writer) -> Arc<Self> {
        let children = Children { keeper, spare: config.spared_programs(&paths.bin) };
        let Config { catalog, mut limits, hibernate_after, history, notify, .. } = config;
        let (catalog, environment) = (Arc::new(catalog), Environment::of_host());
        // Three listeners, with their spare connections, then leave descriptors for terminals and hooks.
        limits.connections = limits.connections.min(share_of_open_files(4));
        let shell = ShellIntegration::new(paths.state_dir.join("shell"));
        let shims = paths.state_dir.join("shims");
        Arc::new_cyclic(|this| Self {
            locked: Mutex::new((State::new(random_hex(12), limits, now()), Handles::default())),
            this: this.clone(),
            history: History::new(history, catalog.clone(), environment.clone(), &paths.state_dir),
            notifier: Notifier::start(notify, &environment),
            starting_process: Default::default(),
            catalog,
            limits,
            intake: Intake::new(&paths.socket),
            hook_program: HookProgram::new(&paths.socket, &paths.bin),
            identity: Identity::read(&paths.state_dir, random_hex),
            paths,
            environment,
            started: Instant::now(),
            finished: CancellationToken::new(),
            recovered: SetOnce::new(),
            hibernate_after,
            viewers: Quota::new("Too many views of output are open.", "viewers", limits.viewers),
            watchers: Quota::new("The host has too many watchers.", "watchers", limits.watchers),
            children,
            checkpoint: Checkpoint::new(writer),
            shell,
            shims,
        })
    }

    fn look<T>(&self, look: impl FnOnce(&State, &Handles) -> T) -> T {
        let (state, handles) = &*self.locked.lock();
        under_lock(|| look(state, handles))
    }

    /// The one way to change anything. Before the lock is let go, the change's effects have woken whoever it
    /// concerns, and the checkpoint knows that it is behind.
    fn update<T>(&self, act: impl FnOnce(&mut State, &mut Handles) -> T) -> T {
        let (state, handles) = &mut *self.locked.lock();
        under_lock(|| {
            let (outcome, effects) = state.change(now(), |state| act(state, handles));
            effects.into_iter().for_each(|effect| self.run(effect, state, handles));
            if state.has_unsaved() || !handles.screens.is_empty() {
                self.checkpoint.write_soon();
            }
            outcome
        })
    }

    /// `None` if the time ran out, and an error if the host ended first.
    async fn wait<T>(&self, timeout: Option<Duration>, future: impl Future<Output = T>) -> Result<Option<T>> {
        tokio::select! {
            biased;
            outcome = within(timeout, future) => Ok(outcome),
            () = self.finished.cancelled() => Err(Error::stopping()),
        }
    }

    fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("a host is only ever used through its Arc")
    }

    /// Starts a task that judges nothing until the last host's hooks have been replayed.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> tokio::task::JoinHandle<()> {
        let host = self.shared();
        vital::spawn(async move {
            host.recovered.wait().await;
            task.await;
        })
    }
}

/// A panic here may leave the state half changed, so the host ends before anybody reads or saves it.
fn under_lock<T>(work: impl FnOnce() -> T) -> T {
    vital::run(|| slow::forbidden(work))
}
