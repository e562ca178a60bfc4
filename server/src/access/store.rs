//! The named tokens of one state folder. The file is the truth, and memory follows it.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use agenthost_core::{Error, Reason, Result, quoted};
use agenthost_sys::files::create_private_folder;
use parking_lot::Mutex;

use super::Grant;
use super::file::{self, Record};
use crate::secrets::token_hash;

const MAX_TOKENS: usize = 1000;

/// A handle. It serves `TokenService`. All but [`Self::new`] and [`Self::find`] wait for the disk.
#[derive(Clone)]
pub struct NamedTokens(Arc<Shared>);

struct Shared {
    path: PathBuf,
    /// By the hash of the secret.
    live: Mutex<HashMap<String, (Record, Arc<Grant>)>>,
    /// Held while the file is used. It has the hashes that were revoked, so that a failed write brings none back.
    revoked: Mutex<HashSet<String>>,
}

impl NamedTokens {
    /// It knows none until [`Self::reload`].
    pub fn new(state_dir: &Path) -> Self {
        Self(Arc::new(Shared {
            path: state_dir.join("tokens.json"),
            live: Mutex::default(),
            revoked: Mutex::default(),
        }))
    }

    /// The grant may have expired, so [check](Grant::check) it.
    pub fn find(&self, secret: &str) -> Option<Arc<Grant>> {
        let hash = token_hash(secret).0;
        self.0.live.lock().get(&hash).map(|(_, grant)| grant.clone())
    }

    /// Takes the file as it is now. After an error nothing has changed.
    pub fn reload(&self) -> Result<()> {
        self.list().map(drop)
    }

    /// For a file that went together with the whole state folder.
    pub fn put_back(&self) -> Result<()> {
        let _using = self.0.revoked.lock();
        let records: Vec<_> = self.0.live.lock().values().map(|(record, _)| record.clone()).collect();
        if records.is_empty() || self.0.path.exists() { Ok(()) } else { self.write(&records) }
    }

    pub(super) fn list(&self) -> Result<Vec<Record>> {
        let revoked = self.0.revoked.lock();
        let records = self.read(&revoked)?;
        self.follow(&records);
        Ok(records)
    }

    pub(super) fn add(&self, new: Record) -> Result<()> {
        let (revoked, _turn) = (self.0.revoked.lock(), self.take_turn()?);
        let mut records = self.read(&revoked)?;
        records.retain(|old| old.name != new.name || old.expires_at.is_none_or(|at| at > SystemTime::now()));
        if records.iter().any(|old| old.name == new.name) {
            let message = format!("A token is named {} already. Revoke it, or choose another name.", new.name);
            return Err(Reason::TokenExists.because(message));
        }
        if records.len() >= MAX_TOKENS {
            return Err(Reason::LimitReached.because(format!("There are {MAX_TOKENS} tokens already. Revoke one.")));
        }
        records.push(new);
        self.write(&records)?;
        self.follow(&records);
        Ok(())
    }

    pub(super) fn revoke(&self, name: &str) -> Result<()> {
        let mut revoked = self.0.revoked.lock();
        // First in memory, so that it takes effect whatever the disk does.
        for (hash, (_, grant)) in self.0.live.lock().extract_if(|_, (record, _)| record.name == name) {
            grant.revoked.cancel();
            revoked.insert(hash);
        }
        let _turn = self.take_turn()?;
        let mut records = file::read(&self.0.path).map_err(|error| self.unreadable(error))?;
        if !records.iter().any(|record| record.name == name) {
            let message = format!("No token is named {}. `agenthost token list` shows the names.", quoted(name));
            return Err(Reason::TokenNotFound.because(message));
        }
        records.retain(|record| record.name != name && !revoked.contains(&record.sha256));
        self.write(&records)
    }

    /// With no host running, commands write the file themselves.
    fn take_turn(&self) -> Result<File> {
        let lock = || {
            self.0.path.parent().map(create_private_folder).transpose()?;
            let file =
                File::options().create(true).append(true).mode(0o600).open(self.0.path.with_extension("lock"))?;
            file.lock().map(|()| file)
        };
        lock().map_err(|error| self.unwritable(error))
    }

    fn read(&self, revoked: &HashSet<String>) -> Result<Vec<Record>> {
        let mut records = file::read(&self.0.path).map_err(|error| self.unreadable(error))?;
        records.retain(|record| !revoked.contains(&record.sha256));
        Ok(records)
    }

    fn write(&self, records: &[Record]) -> Result<()> {
        file::write(&self.0.path, records).map_err(|error| self.unwritable(error))
    }

    /// A token whose record has changed or gone loses its open calls.
    fn follow(&self, records: &[Record]) {
        let mut live = self.0.live.lock();
        let mut old = std::mem::take(&mut *live);
        for record in records {
            let is_unchanged = old.get(&record.sha256).is_some_and(|(known, _)| known == record);
            let kept = is_unchanged.then(|| old.remove(&record.sha256)).flatten();
            live.entry(record.sha256.clone()).or_insert(kept.unwrap_or_else(|| (record.clone(), grant_of(record))));
        }
        old.values().for_each(|(_, grant)| grant.revoked.cancel());
    }

    fn unreadable(&self, error: io::Error) -> Error {
        let (path, fix) = (self.0.path.display(), "Mend it, or delete it, which revokes every named token.");
        Reason::TokensUnavailable.because(format!("The named tokens in {path} cannot be read: {error}. {fix}"))
    }

    fn unwritable(&self, error: io::Error) -> Error {
        let (path, fix) = (self.0.path.display(), "Check the state folder and its disk, and try again.");
        Reason::TokensUnavailable.because(format!("The named tokens in {path} cannot be written: {error}. {fix}"))
    }
}

fn grant_of(record: &Record) -> Arc<Grant> {
    let Record { name, scope, workspace, expires_at, cursor_key, .. } = record.clone();
    Arc::new(Grant { name, scope, workspace, expires_at, cursor_key, revoked: Default::default() })
}
