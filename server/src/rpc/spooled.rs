//! ReportEvent calls that go through the spool.

use std::{
    collections::{BTreeSet, VecDeque},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use agenthost_proto::v1 as pb;
use prost::Message;
use tokio::sync::{Mutex, Notify};
use tonic::Request;

use super::{
    reports::report,
    unix::{local_pid, peer_pid},
};
use crate::{
    bindings::Verdict,
    error::Result,
    host::{Host, Report},
    ids::token_hash,
    liveness::Claim,
    recovery::spool,
    time::within,
};

/// A hook that found no host is done within 500 ms, so after this no more can come.
const LATE_HOOKS: Duration = Duration::from_millis(750);
/// From a hook's giving up on its connection to the end of its process.
const WRITE_TIME: Duration = Duration::from_millis(150);
/// A slow disk must not slow an agent.
const SAVE_PATIENCE: Duration = Duration::from_millis(100);
const REMEMBERED_WRITERS: usize = 1024;

/// Leaves a hook's event for the host on `socket`, or the next one. The hook's own process calls it.
pub fn spool_event(socket: &Path, request: &pb::ReportEventRequest, started: SystemTime) -> io::Result<()> {
    spool_for(std::process::id() as i32, socket, request.clone(), started)
}

fn spool_for(hook: i32, socket: &Path, request: pb::ReportEventRequest, at: SystemTime) -> io::Result<()> {
    let launch_id = if request.launch_id.is_empty() { String::new() } else { token_hash(&request.launch_id) };
    let from_pid = if request.pid > 0 { request.pid } else { hook };
    spool::add(socket, at, from_pid, &pb::ReportEventRequest { launch_id, ..request }.encode_to_vec())
}

pub(super) fn read(contents: &[u8]) -> Option<Report> {
    let (header, request) = spool::parse(contents)?;
    let request = pb::ReportEventRequest::decode(request).ok()?;
    let (token, named_agent) = (request.launch_id.clone(), Some(request.pid).filter(|pid| *pid > 0));
    let mut report = report(request, None).ok()?;
    (report.replay, report.spooled_at) = (true, Some(header.at));
    report.launch_token = report.launch_token.and(Some(token));
    // An agent from before a reboot is gone, and nothing would ever tell so of one that had no terminal here.
    report.workspace = report.workspace.filter(|_| header.is_of_this_boot());
    if let Some(ancestry) = header.ancestry() {
        report.claim = Claim::recorded(ancestry, named_agent);
    }
    Some(report)
}

pub struct Spool {
    host: Arc<Host>,
    /// The files that have been replayed, and stay until the checkpoint has their effects.
    replayed: Mutex<BTreeSet<PathBuf>>,
    /// The pids of the latest hooks that were replayed.
    writers: parking_lot::Mutex<VecDeque<i32>>,
    nudged: Notify,
}

impl Spool {
    pub fn new(host: Arc<Host>) -> Arc<Self> {
        Arc::new(Self { host, replayed: Mutex::default(), writers: Default::default(), nudged: Notify::new() })
    }

    pub async fn replay(&self) {
        let mut replayed = self.replayed.lock().await;
        for file in spool::list(&self.host.paths.socket) {
            if replayed.contains(&file) {
                continue;
            }
            let contents = match std::fs::read(&file) {
                // The file is sound, and those behind it must not overtake it.
                Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) => {
                    return self.nudge();
                }
                read => read.unwrap_or_default(),
            };
            replayed.insert(file.clone());
            if self.replay_one(&contents).await.is_none() {
                tracing::warn!(file = %file.display(), "skipped a spooled hook that is unreadable or was refused");
            }
            let mut writers = self.writers.lock();
            writers.truncate(REMEMBERED_WRITERS);
            spool::writer(&file).into_iter().for_each(|pid| writers.push_front(pid));
        }
    }

    async fn replay_one(&self, contents: &[u8]) -> Option<()> {
        self.host.report(read(contents)?).await.ok().map(drop)
    }

    /// Call it once the socket is bound. From then on it takes what hooks leave when this host is too slow.
    pub fn keep_draining(self: Arc<Self>) {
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
        let files = self.replayed.lock().await.clone();
        if !files.is_empty() {
            // Not under the lock, which live hooks need.
            self.host.saved().await;
            let mut replayed = self.replayed.lock().await;
            for file in files {
                std::fs::remove_file(&file).ok();
                replayed.remove(&file);
            }
        }
    }

    /// Applies a call, and lets no hook overtake the spool.
    pub async fn report(&self, call: Request<pb::ReportEventRequest>) -> Result<Verdict> {
        // Taken before the caller is seen alive, so that it is earlier than the agent's next hook.
        let heard_at = SystemTime::now();
        let local = (call.get_ref().from_hook || call.get_ref().pid > 0).then(|| local_pid(&call)).flatten();
        let (caller, request) = (peer_pid(&call), call.into_inner());
        if !request.from_hook {
            return Ok(self.host.report(report(request, local)?).await?.0);
        }
        let socket = &self.host.paths.socket;
        if !spool::list(socket).is_empty() {
            self.replay().await;
        }
        // The spool's copy of this very call is the better one, for it has the hook's ancestry.
        if local.is_none() && caller.is_some_and(|pid| self.writers.lock().contains(&pid)) {
            return Ok(Err("it was spooled".into()));
        }
        let heard = Report { heard_at: local.map(|_| heard_at), ..report(request.clone(), local)? };
        let (verdict, is_step) = self.host.report(heard).await?;
        // A hook that gets its answer spools nothing, so its step must be safe by then.
        if let Some(hook) = local.filter(|_| is_step)
            && within(Some(SAVE_PATIENCE), self.host.saved()).await.is_none()
        {
            let socket = socket.clone();
            tokio::task::spawn_blocking(move || spool_for(hook, &socket, request, heard_at)).await.ok();
        }
        Ok(verdict)
    }
}
