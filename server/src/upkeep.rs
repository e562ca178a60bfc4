//! Puts back what is deleted or replaced under a running host, and reports what cannot be put back.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agenthost_core::Shutdown;
use agenthost_sys::files::{FileId, refresh};
use agenthost_sys::slow;
use agenthost_sys::socket::Listener;
use agenthost_sys::watch::{Kind, Watch};
use parking_lot::Mutex;

use crate::access::NamedTokens;
use crate::claims::{Claim, bind};
use crate::health::{self, Trouble};
use crate::hooks::{hook_program, spool};
use crate::host::{Host, Paths};
use crate::rpc::{Dashboard, Token};
use crate::store::LastStart;
use crate::time::within;

/// A removal of a whole folder would fail if files came back while it is under way, so it gets to end first.
const QUIET: Duration = Duration::from_millis(50);
const MAX_QUIET_WAITS: usize = 20;
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(8);

pub struct Upkeep {
    pub host: Arc<Host>,
    pub claims: Arc<[Claim; 2]>,
    pub listener: Listener,
    /// The file that `listener` is bound to.
    pub socket: Mutex<Option<FileId>>,
    pub arguments: Vec<OsString>,
    pub token: Option<Token>,
    pub named: NamedTokens,
    pub dashboard: Arc<Dashboard>,
    /// Small files that never change while a host runs.
    pub records: Vec<(PathBuf, Vec<u8>)>,
}

impl Upkeep {
    /// Returns when the host has finished, and its files are as the next one needs them.
    pub async fn run(self: Arc<Self>) {
        let (mut watch, mut retry, mut troubles) = (None, FIRST_RETRY, Vec::<Trouble>::new());
        while !self.host.finished.is_cancelled() {
            watch = watch.or_else(|| Watch::new().ok().map(Arc::new));
            let stuck = health::report_if_stuck("The state folder does not answer. Check its file system.");
            let (this, watching) = (self.clone(), watch.clone());
            let (mut faults, is_watched) = slow::blocking(move || this.put_back_and_watch(watching.as_deref())).await;
            drop(stuck);
            faults.extend(self.put_back_the_rest().await);
            // The old ones go last, so that the host does not look well in between.
            drop(std::mem::replace(&mut troubles, faults.into_iter().map(health::report).collect()));

            let is_settled = troubles.is_empty() && is_watched;
            if !is_watched && retry == FIRST_RETRY {
                tracing::warn!("the OS has no file watch left, so the host's files are checked every few seconds");
            }
            let next = next_change(watch.as_deref(), (!is_settled).then_some(retry));
            self.host.finished.run_until_cancelled(next).await;
            retry = if is_settled { FIRST_RETRY } else { LONGEST_RETRY.min(retry * 2) };
        }
        let this = self.clone();
        slow::blocking(move || this.leave()).await;
        self.put_back_the_rest().await;
    }

    /// What is new was not watched while it was looked at, so it is looked at again. Returns the faults, and whether
    /// any further change will be heard.
    fn put_back_and_watch(&self, watch: Option<&Watch>) -> (Vec<String>, bool) {
        let add_all = || watch.and_then(|watch| self.watch_all(watch).ok());
        add_all();
        loop {
            let faults = if self.host.shutdown() == Some(Shutdown::Stop) { Vec::new() } else { self.put_back() };
            match add_all() {
                Some(new) if !new.is_empty() => tracing::warn!(files = ?new, "put back what was deleted or replaced"),
                new => return (faults, new.is_some()),
            }
            if !faults.is_empty() {
                return (faults, true);
            }
        }
    }

    fn put_back(&self) -> Vec<String> {
        let Paths { socket, state_dir, .. } = &self.host.paths;
        let mut was_wiped = false;
        for claim in self.claims.iter() {
            match claim.put_back() {
                Ok(is_new) => was_wiped |= is_new && claim.path.starts_with(state_dir),
                // Nothing else is this host's to write.
                Err(error) => return Vec::from_iter(fault(&claim.path, Err(error))),
            }
        }
        let mut faults = vec![
            fault(socket.parent().unwrap_or(socket), self.host.restore_hook_files()),
            fault(&socket.with_added_extension("start"), LastStart::write(socket, state_dir, &self.arguments)),
            fault(state_dir, self.host.write_scripts()),
            fault(state_dir, self.dashboard.put_back()),
            self.token.as_ref().and_then(|token| token.check(was_wiped).err()),
            self.follow_named_tokens(was_wiped),
        ];
        faults.extend(self.records.iter().map(|(file, contents)| fault(file, refresh(file, contents, 0o600))));
        // Last, so that a caller who gets through finds all else in place.
        if self.host.shutdown().is_none() && !self.owns_socket() {
            let bound = bind(socket).map(|listener| {
                *self.socket.lock() = FileId::at(socket);
                self.listener.replace(listener);
            });
            faults.push(fault(socket, bound));
        }
        faults.into_iter().flatten().collect()
    }

    /// Deleting their file revokes them, so it is put back only if it went together with the state folder.
    fn follow_named_tokens(&self, folder_was_wiped: bool) -> Option<String> {
        let put_back = if folder_was_wiped { self.named.put_back() } else { Ok(()) };
        put_back.and_then(|()| self.named.reload()).err().map(|error| error.message)
    }

    /// The keeper and the checkpoint see to their own files.
    async fn put_back_the_rest(&self) -> Option<String> {
        if self.host.shutdown() == Some(Shutdown::Stop) || !self.claims_hold().await {
            return None;
        }
        fault(&self.host.paths.state_dir.join("keeper.sock"), self.host.put_back_state().await)
    }

    async fn claims_hold(&self) -> bool {
        let claims = self.claims.clone();
        slow::blocking(move || claims.iter().all(Claim::holds)).await
    }

    fn owns_socket(&self) -> bool {
        FileId::at(&self.host.paths.socket).is_some_and(|file| Some(file) == *self.socket.lock())
    }

    /// Takes away again what a repair has made while the host was taking it away.
    fn leave(&self) {
        let socket = &self.host.paths.socket;
        if self.owns_socket() {
            std::fs::remove_file(socket).ok();
        }
        if self.host.shutdown() == Some(Shutdown::Stop) {
            std::fs::remove_dir_all(spool::folder(socket)).ok();
            LastStart::forget(socket);
        } else {
            self.put_back();
        }
    }

    /// Returns those that were not watched before. Outside the state folder only the host's own files are watched, so
    /// that a busy folder such as `/tmp` wakes nobody.
    fn watch_all(&self, watch: &Watch) -> std::io::Result<Vec<PathBuf>> {
        let Paths { socket, state_dir, .. } = &self.host.paths;
        let mut files = vec![socket.clone(), socket.with_added_extension("start")];
        files.extend(self.claims.iter().map(|claim| claim.path.clone()));
        files.extend(self.token.iter().map(|token| token.file.clone()));
        files.extend(self.records.iter().map(|(file, _)| file.clone()));
        let above = files.iter().flat_map(|file| file.ancestors().skip(1)).filter(|folder| folder.parent().is_some());
        let mut wanted = vec![(state_dir.clone(), Kind::Entries), (spool::folder(socket), Kind::Place)];
        let program = hook_program(socket);
        wanted.extend(program.parent().map(|folder| (folder.to_owned(), Kind::Entries)));
        // A symbolic link breaks when an upgrade deletes its target.
        wanted.extend(program.is_symlink().then_some((program, Kind::File)));
        wanted.extend(above.map(|folder| (folder.to_owned(), Kind::Place)));
        wanted.extend(files.into_iter().map(|file| (file, Kind::File)));
        self.host.script_folders().iter().for_each(|folder| list_tree(folder, &mut wanted));
        let add =
            |(path, kind): (PathBuf, Kind)| watch.add(&path, kind).map(|is_new| is_new.then_some(path)).transpose();
        wanted.into_iter().filter_map(add).collect()
    }
}

fn list_tree(folder: &Path, wanted: &mut Vec<(PathBuf, Kind)>) {
    wanted.push((folder.into(), Kind::Entries));
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            list_tree(&entry.path(), wanted);
        } else {
            wanted.push((entry.path(), Kind::File));
        }
    }
}

async fn next_change(watch: Option<&Watch>, retry: Option<Duration>) {
    let changed = async {
        let Some(watch) = watch else { return std::future::pending().await };
        // An attempt that failed has caused changes itself.
        if retry.is_some() {
            watch.take();
        }
        watch.changed().await;
        for _ in 0..MAX_QUIET_WAITS {
            tokio::time::sleep(QUIET).await;
            if !watch.take() {
                break;
            }
        }
    };
    within(retry, changed).await;
}

fn fault(path: &Path, outcome: Result<(), impl Display>) -> Option<String> {
    let (path, error) = (path.display(), outcome.err()?);
    Some(format!(
        "What the host needs at {path} cannot be put back: {error}. Clear that path, or free some disk space."
    ))
}
