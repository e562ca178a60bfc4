//! The hosts behind the gateway, and which of them a workspace or an id belongs to.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use agenthost_client::random_id;
use agenthost_proto::v1 as pb;
use agenthost_sys::vital;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hashlink::LruCache;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use crate::board::Board;
use crate::config::{Address, Config};
use crate::error::{Result, quoted, refusal, unreachable};
use crate::etcd::Etcd;
use crate::follow::follow;
use crate::member::{Link, Member};
use crate::registry::Registry;
use crate::upkeep::keep_registry;

const REMEMBERED_IDS: usize = 100_000;
const LONGEST_START: Duration = Duration::from_secs(5);

/// A kind of id that one host has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Terminal,
    Turn,
    Process,
}

/// Of its locks, `members` comes before `board`, and that before a member's `state` and the registry's.
pub struct Pool {
    members: RwLock<BTreeMap<String, Arc<Member>>>,
    /// Those of the config file, which outrank a host that joins under the same name.
    configured: BTreeSet<String>,
    defaults: Address,
    pub board: Mutex<Board>,
    pub registry: Registry,
    /// The host of each id that has passed through. What is missing here is found by asking.
    remembered: Mutex<LruCache<String, String>>,
    /// Lets one call at a time look for a workspace's host.
    placing: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
    /// Ticks when a host comes or goes, a workspace gets its first agent, or the registry changes.
    pub changes: watch::Sender<()>,
    /// The first attempt to read etcd has ended, well or not.
    has_tried_etcd: AtomicBool,
    pub patience: Duration,
    pub finished: CancellationToken,
}

/// The hosts that a call goes to.
pub struct Audience {
    pub members: Vec<Arc<Member>>,
    /// They are known to have what the call is about, so a slow one is waited for.
    pub is_sure: bool,
}

impl Pool {
    pub async fn start(Config { hosts, defaults, patience, etcd }: Config, finished: CancellationToken) -> Arc<Self> {
        let pool = Arc::new(Self {
            members: RwLock::default(),
            configured: hosts.keys().cloned().collect(),
            defaults,
            board: Board::new(random_id()[..12].to_owned()).into(),
            registry: Registry::new(etcd.map(|cluster| Etcd::new(cluster, patience))),
            remembered: LruCache::new(REMEMBERED_IDS).into(),
            placing: Mutex::default(),
            changes: watch::Sender::default(),
            has_tried_etcd: AtomicBool::new(false),
            patience,
            finished,
        });
        for (name, address) in hosts {
            pool.add(&mut pool.members.write(), name, address);
        }
        let this = pool.clone();
        vital::spawn(async move {
            let following = async {
                let Some(etcd) = &this.registry.etcd else { return };
                let changed = || {
                    this.take_members();
                    this.has_tried_etcd.store(true, Ordering::Release);
                    this.note_change();
                };
                etcd.follow(&this.registry.records, changed).await;
            };
            this.finished.run_until_cancelled(async { tokio::join!(following, keep_registry(&this)) }).await;
        });
        let is_tried = |member: &Arc<Member>| {
            let state = member.state.lock();
            state.link.is_some() || state.fault.is_some()
        };
        let has_tried_etcd = |pool: &Self| pool.has_tried_etcd.load(Ordering::Acquire) || pool.registry.etcd.is_none();
        let settled = pool.until(|pool| has_tried_etcd(pool) && pool.members().iter().all(is_tried));
        tokio::time::timeout(patience.min(LONGEST_START), settled).await.ok();
        pool
    }

    /// How often a host is asked whether it is there, and how late its answer may be before it counts as slow.
    pub fn beat(&self) -> Duration {
        self.patience / 10
    }

    pub fn note_change(&self) {
        self.changes.send_replace(());
    }

    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        let mut changes = self.changes.subscribe();
        while !holds(self) {
            changes.changed().await.ok();
        }
    }

    fn add(self: &Arc<Self>, members: &mut BTreeMap<String, Arc<Member>>, name: String, address: Address) {
        let member = Arc::new(Member::new(name.clone(), address, self.finished.child_token()));
        members.insert(name, member.clone());
        vital::spawn(follow(self.clone(), member));
    }

    /// Makes the members those of the registry. One that is merely missing there stays, since etcd may have lost its data.
    pub fn take_members(self: &Arc<Self>) {
        let mut members = self.members.write();
        let (joined, released) = {
            let records = self.registry.records.lock();
            (records.joined.clone(), records.released.clone())
        };
        for (name, url) in joined.iter().filter(|(name, _)| !self.configured.contains(*name)) {
            let address = self.defaults.at(url.clone());
            let Some(member) = members.get(name) else {
                self.add(&mut members, name.clone(), address);
                continue;
            };
            let mut state = member.state.lock();
            if state.address != address {
                state.address = address;
                state.link.iter().for_each(|link| link.lost.cancel());
            }
        }
        for name in &released {
            let mut board = self.board.lock();
            if members.get(name).is_some_and(|member| !member.is_in_reach()) {
                board.replace(name, Vec::new());
                if !joined.contains_key(name) && !self.configured.contains(name) {
                    members.remove(name).into_iter().for_each(|member| member.gone.cancel());
                }
            }
        }
        self.note_change();
    }

    /// Opens a host to calls, with its bindings. It fails for one that is in the pool under another name too.
    pub fn admit(
        &self,
        member: &Member,
        link: &Arc<Link>,
        status: pb::GetStatusResponse,
        workspaces: HashSet<String>,
        bindings: Vec<pb::Binding>,
    ) -> Result<(), String> {
        let (members, mut board) = (self.members.read(), self.board.lock());
        if member.gone.is_cancelled() {
            return Err("it has left the pool".into());
        }
        let is_twin = |other: &&Arc<Member>| {
            let state = other.state.lock();
            !link.is_old && state.link.is_some() && state.status.as_ref().is_some_and(|it| it.host_id == status.host_id)
        };
        if let Some(twin) = members.values().find(is_twin) {
            let fix =
                "Keep one of the names, or if one's state folder is a copy, delete `host-id` there and restart it";
            return Err(format!("it has the same `host_id` as {}. {fix}", twin.name));
        }
        let mut state = member.state.lock();
        state.workspaces = workspaces;
        state.workspaces.extend(bindings.iter().map(|binding| binding.workspace_id.clone()));
        (state.link, state.status, state.fault) = (Some(link.clone()), Some(status), None);
        board.replace(&member.name, bindings);
        tracing::info!(host = member.name, version = link.version, "in reach");
        Ok(())
    }

    /// A gateway that knows no host must not answer that there are no agents.
    pub fn check_ready(&self) -> Result<()> {
        let is_blind = self.configured.is_empty() && !self.registry.records.lock().is_loaded;
        is_blind.then(|| self.registry.fault()).flatten().map_or(Ok(()), Err)
    }

    /// By name.
    pub fn members(&self) -> Vec<Arc<Member>> {
        self.members.read().values().cloned().collect()
    }

    pub fn member(&self, name: &str) -> Option<Arc<Member>> {
        self.members.read().get(name).cloned()
    }

    /// For a name that a caller gave.
    pub fn named(&self, name: &str) -> Result<Arc<Member>> {
        self.member(name).ok_or_else(|| {
            let names = Vec::from_iter(self.members.read().keys().take(20).cloned()).join(", ");
            let message = format!("There is no host {}. Use one of `agenthost hosts list`: {names}.", quoted(name));
            refusal(Code::InvalidArgument, "UNKNOWN_HOST", message)
        })
    }

    /// For a name that the registry gave.
    pub fn claimed(&self, name: &str) -> Result<Arc<Member>> {
        self.member(name).ok_or_else(|| unreachable(format!("This gateway does not know the host {}.", quoted(name))))
    }

    /// Nothing waits for such a host.
    pub fn is_written_off(&self, name: &str) -> bool {
        self.registry.is_released(name) && !self.member(name).is_some_and(|member| member.is_in_reach())
    }

    pub fn everyone(&self) -> Audience {
        let mut members = self.members();
        members.retain(|member| member.is_in_reach() || !self.registry.is_released(&member.name));
        Audience { members, is_sure: false }
    }

    /// The hosts that have the workspace, or else all that may.
    pub fn audience(&self, workspace: &str) -> Result<Audience> {
        let (claim, Audience { mut members, .. }) = (self.registry.claim(workspace), self.everyone());
        if let Some(host) = claim.host.as_ref().filter(|host| !self.is_written_off(host)) {
            self.claimed(host)?;
        }
        members.retain(|member| !claim.excused.contains(&member.name) || member.is_in_reach());
        let has_it =
            |member: &Arc<Member>| claim.host.as_ref() == Some(&member.name) || member.has_workspace(workspace);
        let sure: Vec<_> = members.iter().filter(|member| has_it(member)).cloned().collect();
        Ok(if sure.is_empty() {
            Audience { members, is_sure: false }
        } else {
            Audience { members: sure, is_sure: true }
        })
    }

    /// Whether a host that does not answer may have agents or turns of the workspace. Of one that it has never reached,
    /// a gateway knows only what etcd says.
    pub fn may_have(&self, member: &Member, workspace: &str) -> bool {
        let was_reached = member.state.lock().status.is_some();
        let is_on_record = self.registry.records.lock().is_loaded;
        !(was_reached || is_on_record)
            || member.has_workspace(workspace)
            || self.registry.claim(workspace).host.as_ref() == Some(&member.name)
    }

    pub fn placement_lock(&self, workspace: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.placing.lock();
        locks.get(workspace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lock = Arc::default();
            locks.retain(|_, lock| lock.strong_count() > 0);
            locks.insert(workspace.to_owned(), Arc::downgrade(&lock));
            lock
        })
    }

    /// Only for the ids that hosts make. A caller's id for an external terminal may be another host's tomorrow.
    pub fn remember(&self, id: &str, host: &str) {
        if ["aht-", "turn-", "proc-"].iter().any(|prefix| id.starts_with(prefix)) {
            self.remembered.lock().insert(id.to_owned(), host.to_owned());
        }
    }

    /// The host that has `id`. If none has, any host, so that the caller gets a host's own answer to that.
    pub async fn locate(&self, kind: Kind, id: &str) -> Result<Arc<Member>> {
        let mut known = Vec::from_iter(self.remembered.lock().get(id).cloned());
        if known.is_empty() && kind == Kind::Terminal {
            known = self.board.lock().hosts_of_terminal(id);
        }
        if known.len() > 1 {
            known.sort();
            let message = format!(
                "The hosts {} each have a terminal {}. Call the one that you mean directly.",
                known.join(" and "),
                quoted(id)
            );
            return Err(refusal(Code::FailedPrecondition, "AMBIGUOUS_TERMINAL", message));
        }
        if let Some(member) = known.first().filter(|host| !self.is_written_off(host)).and_then(|host| self.member(host))
        {
            self.remember(id, &member.name);
            return Ok(member);
        }
        let ask = async |member: Arc<Member>| (async { has(&*member.link()?, kind, id).await }.await, member);
        let mut answers: FuturesUnordered<_> = self.everyone().members.into_iter().map(ask).collect();
        let (mut any, mut doubt) = (None, None);
        while let Some((answer, member)) = answers.next().await {
            match answer {
                Ok(true) => {
                    self.remember(id, &member.name);
                    return Ok(member);
                }
                Ok(false) => any = Some(member),
                Err(status) if status.code() == Code::InvalidArgument => return Err(status),
                Err(status) => doubt = Some(status),
            }
        }
        match doubt {
            Some(status) if status.code() == Code::Unavailable => {
                Err(unreachable(format!("No host in reach has {}, but another may. {}", quoted(id), status.message())))
            }
            Some(status) => Err(status),
            None => any.ok_or_else(no_hosts),
        }
    }
}

pub fn no_hosts() -> Status {
    unreachable("The gateway has no host to call. `agenthost hosts list` shows them, and `agenthost join` adds one.")
}

/// Asks by calls that change nothing, and that release 0.1.0 has too.
async fn has(link: &Link, kind: Kind, id: &str) -> Result<bool> {
    let id = id.to_owned();
    let found: Result<()> = match kind {
        Kind::Terminal => {
            link.ask("/agenthost.v1.AgentService/Explain", &pb::ExplainRequest { terminal_id: id.clone() }).await
        }
        Kind::Turn => {
            let request = pb::WaitForTurnRequest { turn_id: id.clone(), timeout: Some(Default::default()) };
            link.ask("/agenthost.v1.AgentService/WaitForTurn", &request).await
        }
        Kind::Process => {
            let request = pb::ReadProcessOutputRequest { process_id: id.clone(), offset: i64::MAX as u64 };
            link.ask("/agenthost.v1.ProcessService/ReadProcessOutput", &request).await
        }
    };
    match found {
        Ok(()) => Ok(true),
        // A prompt that is repeated gets its first turn, even if the terminal closed long ago.
        Err(status) if status.code() == Code::NotFound && kind == Kind::Terminal => {
            link.has_turns(pb::ListTurnsRequest { terminal_id: id, ..Default::default() }).await
        }
        Err(status) if status.code() == Code::NotFound => Ok(false),
        Err(status) => Err(status),
    }
}
