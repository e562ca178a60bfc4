//! ReportEvent calls that go through the spool.

use std::{
    collections::{BTreeSet, VecDeque},
    io,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, Instant, SystemTime},
};

use agenthost_proto::v1 as pb;
use prost::Message;
use tokio::sync::{Mutex, Notify};

use super::reports::report;
use crate::{host::Host, ids::token_hash, liveness::Claim, recovery::spool};

/// A hook that found no host is done within 500 ms, so after this no more can come.
const LATE_HOOKS: Duration = Duration::from_millis(750);
/// From a hook's giving up on its connection to the end of its process.
const WRITE_TIME: Duration = Duration::from_millis(150);
const REMEMBERED_WRITERS: usize = 1024;

/// Leaves a hook's event for the host on `socket`, or the next one. The hook's own process calls it.
pub fn spool_event(socket: &Path, request: &pb::ReportEventRequest, started: SystemTime) -> io::Result<()> {
    let launch_id = if request.launch_id.is_empty() { String::new() } else { token_hash(&request.launch_id) };
    let from_pid = if request.pid > 0 { request.pid } else { std::process::id() as i32 };
    spool::add(socket, started, from_pid, &pb::ReportEventRequest { launch_id, ..request.clone() }.encode_to_vec())
}

pub struct Spool {
    host: Arc<Host>,
    /// The files that have been replayed, and stay until the checkpoint has their effects.
    replayed: Mutex<BTreeSet<PathBuf>>,
    /// The pids of the latest hooks that were replayed.
    writers: parking_lot::Mutex<VecDeque<i32>>,
    /// Until then a hook that just missed this host may still be writing.
    fresh_until: OnceLock<Instant>,
    nudged: Notify,
}

impl Spool {
    pub fn new(host: Arc<Host>) -> Arc<Self> {
        Arc::new(Self {
            host,
            replayed: Mutex::default(),
            writers: Default::default(),
            fresh_until: OnceLock::new(),
            nudged: Notify::new(),
        })
    }

    pub async fn replay(&self) {
        let mut replayed = self.replayed.lock().await;
        for file in spool::list(&self.host.paths.socket) {
            if !replayed.insert(file.clone()) {
                continue;
            }
            if self.replay_one(&std::fs::read(&file).unwrap_or_default()).await.is_none() {
                tracing::warn!(file = %file.display(), "skipped a spooled hook that is unreadable or was refused");
            }
            let mut writers = self.writers.lock();
            writers.truncate(REMEMBERED_WRITERS);
            spool::writer(&file).into_iter().for_each(|pid| writers.push_front(pid));
        }
    }

    async fn replay_one(&self, contents: &[u8]) -> Option<()> {
        let (header, request) = spool::parse(contents)?;
        let request = pb::ReportEventRequest::decode(request).ok()?;
        let (token, names_agent) = (request.launch_id.clone(), request.pid > 0);
        let mut report = report(request, None).ok()?;
        (report.replay, report.spooled_at) = (true, Some(header.at));
        report.launch_token = report.launch_token.and(Some(token));
        if let Some(ancestry) = header.ancestry() {
            report.claim = Claim::recorded(ancestry, names_agent);
        }
        self.host.report(report).await.ok().map(drop)
    }

    /// Call it once the socket is bound. From then on it takes what hooks leave when this host is too slow.
    pub fn keep_draining(self: Arc<Self>) {
        self.fresh_until.set(Instant::now() + LATE_HOOKS).ok();
        tokio::spawn(async move {
            self.drain().await;
            tokio::time::sleep(LATE_HOOKS).await;
            loop {
                self.drain().await;
                self.nudged.notified().await;
                tokio::time::sleep(WRITE_TIME).await;
            }
        });
    }

    /// A connection has ended, which may be a hook that gave up.
    pub fn nudge(&self) {
        self.nudged.notify_one();
    }

    async fn drain(&self) {
        self.replay().await;
        let mut replayed = self.replayed.lock().await;
        if !replayed.is_empty() {
            self.host.saved().await;
            std::mem::take(&mut *replayed).into_iter().for_each(|file| drop(std::fs::remove_file(file)));
        }
    }

    /// Keeps a call from overtaking the spool. Returns whether the spool had this very call, from a hook that has
    /// `departed` since. That copy is the better one, for it has the hook's ancestry.
    pub async fn catch_up(&self, departed: Option<i32>) -> bool {
        if departed.is_some() || self.fresh_until.get().is_some_and(|until| Instant::now() < *until) {
            self.replay().await;
        }
        departed.is_some_and(|pid| self.writers.lock().contains(&pid))
    }
}
