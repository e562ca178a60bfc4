//! A pool's keys in etcd, under `/agenthost/v1/<pool>/`.
//!
//! | Key | Value | Written by |
//! |---|---|---|
//! | `hosts/<name>` | `{"url": …, "host_id": …}` | `join` |
//! | `leases/<name>` | Empty. It goes with the host's lease. | `join` |
//! | `released/<name>` | Empty | A gateway |
//! | `workspaces/<id>` | A [`Claim`] as JSON | A gateway |

use std::convert::Infallible;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use agenthost_client::{Backoff, StatusExt};
use agenthost_sys::files::read_text;
use etcd_client::{
    Certificate, Client, Compare, CompareOp, ConnectOptions, EventType, GetOptions, Identity, KeyValue,
    LeaseKeepAliveStream, LeaseKeeper, PutOptions, TlsOptions, Txn, TxnOp, TxnOpResponse, WatchOptions,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tonic::Code;

use crate::config::{EtcdOptions, SetupError, check_name};
use crate::error::{Result, pool_unavailable, quoted, refusal};
use crate::registry::{Claim, Records};

const MAX_RESPONSE_BYTES: usize = 1 << 30;

/// Options that have been checked.
pub struct Cluster {
    urls: Vec<String>,
    prefix: String,
    options: ConnectOptions,
}

pub struct Etcd {
    cluster: Cluster,
    patience: Duration,
    /// The client would spread calls over all members, dead ones too. So it gets one at a time.
    next_url: AtomicUsize,
    client: Mutex<Option<Client>>,
}

pub struct Lease {
    client: Client,
    patience: Duration,
    keeper: LeaseKeeper,
    renewals: LeaseKeepAliveStream,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Joined {
    url: String,
    host_id: String,
}

impl Cluster {
    pub fn new(EtcdOptions { urls, pool, ca_cert, identity }: EtcdOptions) -> Result<Self, SetupError> {
        check_name("pool", &pool).map_err(SetupError)?;
        let is_tls = ca_cert.is_some() || identity.is_some() || urls.iter().any(|url| url.starts_with("https://"));
        let scheme = if is_tls { "https://" } else { "http://" };
        let is_usable =
            |url: &&String| url.starts_with(scheme) && url.parse::<http::Uri>().is_ok_and(|uri| uri.host().is_some());
        if let Some(url) = urls.iter().find(|url| !is_usable(url)) {
            return Err(SetupError(format!("--etcd is {}. Write it as {scheme}HOST:PORT.", quoted(url))));
        }
        let read = |file: &Path| read_text(file).map_err(|error| SetupError(format!("Cannot read {file:?}: {error}.")));
        let mut tls = match ca_cert {
            Some(file) => TlsOptions::new().ca_certificate(Certificate::from_pem(read(&file)?)),
            None => TlsOptions::new().with_native_roots(),
        };
        if let Some((certificate, key)) = identity {
            tls = tls.identity(Identity::from_pem(read(&certificate)?, read(&key)?));
        }
        // A member that is cut off from the others would otherwise keep a watch open and silent.
        let options = ConnectOptions::new().with_require_leader(true);
        let options = if is_tls { options.with_tls(tls) } else { options };
        Ok(Self { urls, prefix: format!("/agenthost/v1/{pool}/"), options })
    }
}

/// Gives a call to etcd a deadline, and the gateway's error.
async fn within<T>(patience: Duration, call: impl Future<Output = Result<T, etcd_client::Error>>) -> Result<T> {
    timed(patience, call).await.map_err(|cause| pool_unavailable(&cause))
}

async fn timed<T>(patience: Duration, call: impl Future<Output = Result<T, etcd_client::Error>>) -> Result<T, String> {
    timeout(patience, call).await.map_err(|_| format!("it was silent for {patience:?}"))?.map_err(cause)
}

fn cause(error: etcd_client::Error) -> String {
    match error {
        etcd_client::Error::GRpcStatus(status) => status.root_cause(),
        etcd_client::Error::TransportError(error) => tonic::Status::from_error(error.into()).root_cause(),
        other => other.to_string(),
    }
}

impl Etcd {
    pub fn new(cluster: Cluster, patience: Duration) -> Self {
        Self { cluster, patience, next_url: AtomicUsize::new(0), client: Mutex::new(None) }
    }

    fn key(&self, kind: &str, name: &str) -> String {
        format!("{}{kind}/{name}", self.cluster.prefix)
    }

    async fn connect(&self) -> Result<Client, String> {
        let Cluster { urls, options, .. } = &self.cluster;
        let url = &urls[self.next_url.fetch_add(1, Ordering::Relaxed) % urls.len()];
        timed(self.patience, Client::connect([url], Some(options.clone()))).await
    }

    fn client(&self) -> Result<Client> {
        self.client.lock().clone().ok_or_else(|| pool_unavailable("it has not answered yet"))
    }

    /// Keeps `records` equal to etcd's, and calls `changed` after each change. It never returns.
    pub async fn follow(&self, records: &Mutex<Records>, changed: impl Fn()) {
        let mut backoff = Backoff::default();
        loop {
            let Err(fault) = self.mirror(records, &changed).await;
            match records.lock().fault.replace(fault.clone()) {
                Some(known) if known == fault => {}
                Some(_) => tracing::warn!(cause = fault, "etcd is out of reach"),
                None => {
                    tracing::warn!(cause = fault, "lost etcd");
                    backoff = Backoff::default();
                }
            }
            changed();
            sleep(backoff.next_pause()).await;
        }
    }

    async fn mirror(&self, records: &Mutex<Records>, changed: &impl Fn()) -> Result<Infallible, String> {
        let (mut client, prefix) = (self.connect().await?, self.cluster.prefix.as_str());
        let mut reader = client.kv_client().max_decoding_message_size(MAX_RESPONSE_BYTES);
        let all = timed(self.patience, reader.get(prefix, Some(GetOptions::new().with_prefix()))).await?;
        let next = all.header().map_or(0, |header| header.revision()) + 1;
        let mut watcher = client.watch_client().max_decoding_message_size(MAX_RESPONSE_BYTES);
        let watch = watcher.watch(prefix, Some(WatchOptions::new().with_prefix().with_start_revision(next)));
        let mut watch = timed(self.patience, watch).await?;

        let mut loaded = Records { is_loaded: true, ..Records::default() };
        all.kvs().iter().for_each(|pair| self.apply(&mut loaded, pair, true));
        *self.client.lock() = Some(client.clone());
        *records.lock() = loaded;
        tracing::info!("following the pool in etcd");
        changed();

        let events = async {
            loop {
                let news = watch.message().await.map_err(cause)?.filter(|news| !news.canceled());
                let news = news.ok_or("it ended the watch")?;
                for event in news.events() {
                    if let Some(pair) = event.kv() {
                        self.apply(&mut records.lock(), pair, event.event_type() == EventType::Put);
                    }
                }
                changed();
            }
        };
        // A watch over a link that was cut stays open.
        let probes = async {
            loop {
                sleep(self.patience / 5).await;
                timed(self.patience, client.get(prefix, None)).await?;
            }
        };
        tokio::select! {
            fault = events => fault,
            fault = probes => fault,
        }
    }

    fn apply(&self, records: &mut Records, pair: &KeyValue, exists: bool) {
        let key = pair.key_str().ok().and_then(|key| key.strip_prefix(&self.cluster.prefix)?.split_once('/'));
        let Some((kind, name)) = key else { return };
        match (kind, exists) {
            ("workspaces", true) => {
                let known = records.claims.entry(name.into()).or_default();
                if known.revision < pair.mod_revision() {
                    *known = claim_of(pair);
                }
            }
            ("workspaces", false) => drop(records.claims.remove(name)),
            ("hosts", true) if check_name("host", name).is_ok() => {
                let joined: Joined = serde_json::from_slice(pair.value()).unwrap_or_default();
                records.joined.insert(name.into(), joined.url);
            }
            ("hosts", false) => drop(records.joined.remove(name)),
            ("leases", true) => drop(records.leased.insert(name.into())),
            ("leases", false) => drop(records.leased.remove(name)),
            ("released", true) => drop(records.released.insert(name.into())),
            ("released", false) => drop(records.released.remove(name)),
            _ => {}
        }
    }

    /// See `Registry::swap`. It also returns the claim as it now stands.
    pub async fn swap(&self, workspace: &str, claim: Claim, if_released: Option<&str>) -> Result<(bool, Claim)> {
        let key = self.key("workspaces", workspace);
        let mut conditions = vec![Compare::mod_revision(&*key, CompareOp::Equal, claim.revision)];
        conditions.extend(if_released.map(|host| Compare::version(self.key("released", host), CompareOp::Greater, 0)));
        let put = TxnOp::put(&*key, serde_json::to_vec(&claim).unwrap_or_default(), None);
        let swap = Txn::new().when(conditions).and_then([put]).or_else([TxnOp::get(key, None)]);
        let outcome = within(self.patience, self.client()?.txn(swap)).await?;
        Ok(match outcome.op_responses().first() {
            Some(TxnOpResponse::Get(found)) => (false, found.kvs().first().map(claim_of).unwrap_or_default()),
            _ => (true, Claim { revision: outcome.header().map_or(0, |header| header.revision()), ..claim }),
        })
    }

    /// A host that is released while it has no lease also leaves the pool.
    pub async fn set_released(&self, host: &str, is_released: bool) -> Result<()> {
        let key = self.key("released", host);
        let change = if is_released {
            let (put, leave) = (TxnOp::put(key, "", None), TxnOp::delete(self.key("hosts", host), None));
            let has_no_lease = Compare::version(self.key("leases", host), CompareOp::Equal, 0);
            Txn::new().when([has_no_lease]).and_then([put.clone(), leave]).or_else([put])
        } else {
            Txn::new().and_then([TxnOp::delete(key, None)])
        };
        within(self.patience, self.client()?.txn(change)).await.map(drop)
    }

    /// Enters a host under `name`. It fails with ALREADY_EXISTS if that is another host's, which was not released.
    pub async fn join(&self, name: &str, url: &str, host_id: &str, life: Duration) -> Result<Lease> {
        let (patience, key) = (self.patience, self.key("hosts", name));
        let mut client = self.connect().await.map_err(|cause| pool_unavailable(&cause))?;
        let found = within(patience, client.get(&*key, None)).await?;
        let known = found.kvs().first();
        let other = known.and_then(|pair| serde_json::from_slice::<Joined>(pair.value()).ok());
        // At the same URL it is the same machine with a new state folder, and release 0.1.0 has no id.
        if let Some(other) = other.filter(|other| other.url != url && (other.host_id != host_id || host_id.is_empty()))
        {
            let fix =
                format!("Choose another name. If that host is gone for good, run `agenthost hosts release {name}`.");
            let message = format!("The pool has a host {name} already, at {}. {fix}", quoted(&other.url));
            return Err(refusal(Code::AlreadyExists, "NAME_IN_USE", message));
        }
        let lease = within(patience, client.lease_grant(life.as_secs().max(1) as i64, None)).await?.id();
        let record = serde_json::to_vec(&Joined { url: url.into(), host_id: host_id.into() }).unwrap_or_default();
        let is_unchanged = Compare::mod_revision(&*key, CompareOp::Equal, known.map_or(0, KeyValue::mod_revision));
        let leased = TxnOp::put(self.key("leases", name), "", Some(PutOptions::new().with_lease(lease)));
        let enter = Txn::new().when([is_unchanged]).and_then([TxnOp::put(key, record, None), leased]);
        if !within(patience, client.txn(enter)).await?.succeeded() {
            return Err(tonic::Status::aborted("Another host joined under the same name just now."));
        }
        let (keeper, renewals) = within(patience, client.lease_keep_alive(lease)).await?;
        Ok(Lease { client, patience, keeper, renewals })
    }
}

/// A record that cannot be read stands for a host that nobody has, so its workspace waits until it is released.
fn claim_of(pair: &KeyValue) -> Claim {
    let unreadable = |_| Claim { host: Some("(unreadable)".into()), ..Claim::default() };
    Claim { revision: pair.mod_revision(), ..serde_json::from_slice(pair.value()).unwrap_or_else(unreadable) }
}

impl Lease {
    pub async fn renew(&mut self) -> Result<()> {
        within(self.patience, self.keeper.keep_alive()).await?;
        let renewal = within(self.patience, self.renewals.message()).await?.filter(|renewal| renewal.ttl() > 0);
        renewal.map(drop).ok_or_else(|| tonic::Status::aborted("The lease has run out."))
    }

    /// If etcd does not hear of it, the lease runs out by itself.
    pub async fn revoke(mut self) {
        within(self.patience, self.client.lease_revoke(self.keeper.id())).await.ok();
    }
}
