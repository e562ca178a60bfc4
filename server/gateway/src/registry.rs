//! Which host each workspace was given to, and which hosts an operator has released.
//!
//! With etcd this is a copy of the pool's keys, and each change is a transaction there. Without, it is all there is,
//! and a restart forgets it: `placement` then asks the hosts.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tonic::Status;

use crate::error::{Result, pool_unavailable};
use crate::etcd::Etcd;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claim {
    /// `None` until the workspace is placed, and after it was released.
    pub host: Option<String>,
    /// The hosts that were out of reach when it was released. It does not wait for them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub excused: BTreeSet<String>,
    /// Changes with each write. 0 for a workspace with no record.
    #[serde(skip)]
    pub revision: i64,
}

#[derive(Default)]
pub struct Records {
    pub claims: HashMap<String, Claim>,
    pub released: BTreeSet<String>,
    /// The URL of each host that has joined. It outlasts the lease, since a silent host may still run agents.
    pub joined: BTreeMap<String, String>,
    /// Those whose lease runs.
    pub leased: BTreeSet<String>,
    /// They have been read from etcd at least once.
    pub is_loaded: bool,
    /// Why etcd cannot be used now.
    pub fault: Option<String>,
}

pub struct Registry {
    pub records: Mutex<Records>,
    pub etcd: Option<Etcd>,
}

impl Registry {
    pub fn new(etcd: Option<Etcd>) -> Self {
        let fault = etcd.as_ref().map(|_| "it has not answered yet".to_owned());
        Self { records: Records { fault, ..Records::default() }.into(), etcd }
    }

    pub fn fault(&self) -> Option<Status> {
        self.records.lock().fault.as_deref().map(pool_unavailable)
    }

    pub fn claim(&self, workspace: &str) -> Claim {
        self.records.lock().claims.get(workspace).cloned().unwrap_or_default()
    }

    pub fn is_released(&self, host: &str) -> bool {
        self.records.lock().released.contains(host)
    }

    /// A host that has joined takes no new workspace once its lease has run out.
    pub fn takes_work(&self, host: &str) -> bool {
        let records = self.records.lock();
        records.leased.contains(host) || !records.joined.contains_key(host)
    }

    /// Writes `claim` if the record still has `claim.revision`, and the host `if_released` is still released. Returns
    /// whether it did. Either way [`Self::claim`] is then up to date.
    pub async fn swap(&self, workspace: &str, claim: Claim, if_released: Option<&str>) -> Result<bool> {
        let seen = claim.revision;
        let Some(etcd) = &self.etcd else {
            let mut records = self.records.lock();
            let holds = records.claims.get(workspace).map_or(0, |claim| claim.revision) == seen
                && if_released.is_none_or(|host| records.released.contains(host));
            if holds {
                records.claims.insert(workspace.to_owned(), Claim { revision: seen + 1, ..claim });
            }
            return Ok(holds);
        };
        self.fault().map_or(Ok(()), Err)?;
        let (was_written, now) = etcd.swap(workspace, claim, if_released).await?;
        let mut records = self.records.lock();
        let known = records.claims.entry(workspace.to_owned()).or_default();
        // The watch may have brought something later meanwhile.
        if known.revision == seen || known.revision < now.revision {
            *known = now;
        }
        Ok(was_written)
    }

    pub async fn set_released(&self, host: &str, is_released: bool) -> Result<()> {
        if let Some(etcd) = &self.etcd {
            self.fault().map_or(Ok(()), Err)?;
            etcd.set_released(host, is_released).await?;
        }
        let released = &mut self.records.lock().released;
        if is_released {
            released.insert(host.to_owned());
        } else {
            released.remove(host);
        }
        Ok(())
    }
}
