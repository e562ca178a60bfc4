//! The host's side of the keeper: the one narrow way to start a process, and to take over an earlier host's.

mod link;
mod program;
pub(crate) mod protocol;
mod spawn;

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    io,
    os::{fd::OwnedFd, unix::ffi::OsStringExt},
    path::PathBuf,
    sync::Arc,
};

use tokio::sync::Mutex;

use self::{
    link::Link,
    protocol::{Held, Order, Variable},
};
pub use self::{program::keep, protocol::Exit};
use crate::{bindings::ProcessId, liveness, terminal::Size};

pub struct Spawn {
    /// The terminal's or the process's id.
    pub name: String,
    /// What the next host needs to know of it, even without a checkpoint.
    pub label: Vec<u8>,
    pub tape_bytes: usize,
    pub words: Vec<OsString>,
    pub cwd: PathBuf,
    pub env: BTreeMap<OsString, OsString>,
    /// `None` gives it a pipe for its output, and no input.
    pub pty: Option<Size>,
}

/// A process that the keeper holds until it is released.
#[derive(Debug, Clone)]
pub struct Child {
    held: Held,
    /// Non-blocking. `None` if the process, and its keeper after it, ended while there was no host.
    pub output: Option<Arc<OwnedFd>>,
}

impl Child {
    /// For a process whose keeper has died, and its host too.
    pub fn lost(name: &str, id: ProcessId) -> Self {
        Self {
            held: Held {
                name: name.into(),
                pid: id.pid,
                started: id.started,
                exit: Some(Exit::UNKNOWN),
                ..Held::default()
            },
            output: None,
        }
    }

    pub fn id(&self) -> ProcessId {
        self.held.process()
    }

    pub fn name(&self) -> &str {
        &self.held.name
    }

    pub fn lost_output(&self) -> bool {
        self.held.lost_output
    }

    pub fn label(&self) -> &[u8] {
        &self.held.label
    }
}

#[derive(Clone)]
pub struct Keeper(Arc<Mutex<Custody>>);

struct Custody {
    state_dir: PathBuf,
    bin: PathBuf,
    /// A keeper is started only when there is something to keep.
    link: Option<Link>,
    children: HashMap<String, Child>,
}

impl Keeper {
    /// Blocks. Returns what an earlier host left, running or ended.
    pub fn attach(state_dir: PathBuf, bin: PathBuf) -> io::Result<(Self, Vec<Child>)> {
        let (link, mut children) =
            Link::connect(&state_dir)?.map_or((None, Vec::new()), |(link, children)| (Some(link), children));
        let held = children.iter().map(|child| (child.held.name.clone(), child.clone())).collect();
        children.extend(link::read_will(&state_dir));
        let process = link.as_ref().map(|link| link.process);
        let keeper = Self(Arc::new(Mutex::new(Custody { state_dir, bin, link, children: held })));
        process.into_iter().for_each(|process| keeper.replace_when_dead(process));
        Ok((keeper, children))
    }

    /// Whether one may be running there.
    pub fn may_run_in(state_dir: &std::path::Path) -> bool {
        state_dir.join(protocol::SOCKET).exists()
    }

    /// Whether it holds processes that no other host could take over.
    pub async fn is_out_of_reach(&self) -> bool {
        let custody = self.0.lock().await;
        !custody.children.is_empty() && !Self::may_run_in(&custody.state_dir)
    }

    /// Once the checkpoint has the exits that a keeper left behind.
    pub async fn forget_will(&self) {
        std::fs::remove_file(self.0.lock().await.state_dir.join(protocol::WILL)).ok();
    }

    pub async fn spawn(&self, spec: Spawn) -> io::Result<Child> {
        let Spawn { name, label, tape_bytes, words, cwd, env, pty } = spec;
        let order = Order::Spawn(protocol::Spawn {
            held: Held { name, label, tape_bytes: tape_bytes as u64, ..Held::default() },
            words: words.into_iter().map(OsString::into_vec).collect(),
            cwd: cwd.into_os_string().into_vec(),
            env: env
                .into_iter()
                .map(|(name, value)| Variable { name: name.into_vec(), value: value.into_vec() })
                .collect(),
            cols: pty.map_or(0, |size| size.cols.into()),
            rows: pty.map_or(0, |size| size.rows.into()),
        });
        self.with_custody(move |custody| {
            let link = custody.live_link()?;
            let (held, output) = link.order(order, None)?;
            let held = held.ok_or(io::ErrorKind::InvalidData)?;
            let Some(output) = output else {
                link.order(Order::Release(held.name), None)?;
                return Err(io::Error::from_raw_os_error(libc::EMFILE));
            };
            let child = Child { held, output: Some(Arc::new(output)) };
            custody.children.insert(child.held.name.clone(), child.clone());
            Ok(child)
        })
        .await
    }

    /// Waits for the process to end.
    pub async fn exit_of(&self, child: &Child) -> Exit {
        if let Some(exit) = child.held.exit {
            return exit;
        }
        liveness::exited(child.id()).await;
        let look = Order::Look(child.held.name.clone());
        let held = self
            .with_custody(|custody| custody.link.as_ref().ok_or(io::ErrorKind::NotConnected)?.order(look, None))
            .await;
        held.ok().and_then(|(held, _)| held?.exit).unwrap_or(Exit::UNKNOWN)
    }

    /// Frees its pid and closes its PTY. Until then a later host can still take it over.
    pub async fn release(&self, child: &Child) {
        let name = child.held.name.clone();
        let release = move |custody: &mut Custody| {
            custody.children.remove(&name);
            custody.link.as_ref().map(|link| link.order(Order::Release(name), None)).transpose()
        };
        self.with_custody(release).await.ok();
    }

    /// Returns when a keeper that holds nothing has ended.
    pub async fn dismiss(&self) {
        let mut custody = self.0.lock().await;
        let is_idle = custody.children.is_empty();
        if let Some(process) = custody.link.take_if(|_| is_idle).map(|link| link.process) {
            liveness::exited(process).await;
            link::reap(process);
        }
    }

    /// Like a host that leaves, but for processes that have all ended.
    pub async fn abandon(&self) {
        self.0.lock().await.children.clear();
        self.dismiss().await;
    }

    /// One order at a time, so that a burst of them needs one thread.
    async fn with_custody<T: Send + 'static>(
        &self,
        act: impl FnOnce(&mut Custody) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (mut custody, keeper) = (self.0.clone().lock_owned().await, self.clone());
        let work = move || {
            let before = custody.link.as_ref().map(|link| link.process);
            let outcome = act(&mut custody);
            let after = custody.link.as_ref().map(|link| link.process);
            after.filter(|_| after != before).into_iter().for_each(|process| keeper.replace_when_dead(process));
            outcome
        };
        tokio::task::spawn_blocking(work).await?
    }

    fn replace_when_dead(&self, process: ProcessId) {
        let keeper = self.clone();
        tokio::spawn(async move {
            liveness::exited(process).await;
            let replace = |custody: &mut Custody| {
                if custody.children.is_empty() { Ok(()) } else { custody.live_link().map(drop) }
            };
            if let Err(error) = keeper.with_custody(replace).await {
                tracing::warn!(%error, "no keeper could be started, so terminals would end with this host");
            }
            link::reap(process);
        });
    }
}

impl Custody {
    /// Starts a keeper if there is none, and hands it what a dead one held.
    fn live_link(&mut self) -> io::Result<&Link> {
        if self.link.take_if(|link| link.is_broken()).is_some() {
            tracing::warn!(
                processes = self.children.len(),
                "the keeper died; its processes go on, but their exit codes are lost"
            );
        }
        let link = match self.link.take() {
            Some(link) => link,
            None => {
                let link = Link::start(&self.state_dir, &self.bin)?;
                for child in self.children.values() {
                    link.order(Order::Hold(child.held.clone()), child.output.as_deref())?;
                }
                link
            }
        };
        Ok(self.link.insert(link))
    }
}
