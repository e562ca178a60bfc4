//! A background process from its spawn to its last event.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use tokio::io::Interest;

use super::{
    Address, Event, EventKind, ProcessCharter, ProcessRecord, inbox::MAX_PIECE, matcher::Matcher, output::Output,
};
use crate::{
    bindings::Finding,
    error::{Error, Result},
    host::{Folder, Host, State, all_closed, spawn_failure},
    ids::{BackgroundId, WorkspaceId},
    liveness,
    recovery::{Child, Exit, Label, Spawn, Tape, TapeReader},
    terminal::{Disposal, Variables},
    time::within,
};

/// Lets disposal find what a background process detached.
pub const PROCESS_VAR: &str = "AGENTHOST_PROCESS_ID";
const SETTLE_PATIENCE: Duration = Duration::from_millis(500);
const MAX_READ: usize = 1 << 20;
/// More than a pipe can hold, so that the last reading ends even if a spared service floods it.
const LAST_READS: usize = 32;

pub struct ProcessRequest {
    pub command: String,
    pub workspace: Option<WorkspaceId>,
    pub cwd: Option<String>,
    pub env: Variables,
    pub address: Address,
    pub notify: bool,
    pub patterns: Vec<String>,
}

/// Carries one process's output to its tape, its patterns and its UI session.
struct Relay {
    host: Arc<Host>,
    charter: Arc<ProcessCharter>,
    output: Arc<Output>,
    matcher: Matcher,
    tape: Tape,
    end: u64,
}

impl Host {
    pub async fn start_process(self: &Arc<Self>, request: ProcessRequest) -> Result<ProcessRecord> {
        let ProcessRequest { command, workspace, cwd, env, address, notify, patterns } = request;
        let matcher = Matcher::new(&patterns)?;
        let mut env = self.environment_with(&[&env]);
        let cwd = Folder::choose(cwd.as_deref(), workspace.as_ref(), &env)?.path;
        let id = BackgroundId::generate();
        self.introduce(&mut env, &cwd, workspace.as_ref(), address.origin.as_ref());
        env.set(PROCESS_VAR, id.as_str());
        if let Some(key) = &address.key {
            env.set("AGENTHOST_SESSION_KEY", key.as_str());
        }
        let words = ["/bin/sh", "-c", &command].map(Into::into).into();
        let charter = Arc::new(ProcessCharter {
            id: id.clone(),
            command,
            workspace,
            cwd: cwd.to_string_lossy().into(),
            address,
            notify,
            patterns,
            started_at: SystemTime::now(),
        });
        // Entered before the spawn, so that whatever closes its workspace finds it.
        let gone = {
            let mut state = self.lock();
            state.check_not_stopping()?;
            if state.processes.running() >= self.limits.processes {
                return Err(Error::limit(
                    "Too many background processes are running.",
                    "processes",
                    self.limits.processes,
                ));
            }
            state.processes.insert(ProcessRecord::new(charter.clone()), self.output_of(&id)).gone.clone()
        };
        let (label, tape_bytes) = (Label::Process(charter).encode(), self.limits.process_output_bytes);
        let spec = Spawn { name: id.to_string(), label, tape_bytes, words, cwd, env: env.into_map(), pty: None };
        match self.keeper.spawn(spec).await {
            Ok(child) => self.follow_process(&id, child, matcher),
            Err(error) => {
                self.lock().processes.remove(&id);
                gone.set(Ok(())).ok();
                return Err(spawn_failure("/bin/sh", &error));
            }
        }
        let record = self.lock().processes.get(&id)?.record.clone();
        self.saved().await;
        Ok(record)
    }

    /// Takes over an earlier host's process.
    pub fn adopt_process(self: &Arc<Self>, record: ProcessRecord, child: Child) {
        let (charter, has_ended) = (record.charter.clone(), record.end.is_some());
        self.lock().processes.insert(record, self.output_of(&charter.id));
        match (has_ended, Matcher::new(&charter.patterns).or_else(|_| Matcher::new(&[]))) {
            (false, Ok(matcher)) => self.follow_process(&charter.id, child, matcher),
            _ if child.output.is_none() => {}
            _ => {
                let keeper = self.keeper.clone();
                tokio::spawn(async move { keeper.release(&child).await });
            }
        }
    }

    /// Returns when the adopted processes that have ended are known to have, or after a moment.
    pub async fn ended_processes_settled(&self) {
        let running = |record: &ProcessRecord| {
            record.root.filter(|_| record.end.is_none()).map(|root| (root, record.charter.id.clone()))
        };
        let running: Vec<_> = self.lock().processes.after(0).filter_map(running).collect();
        let ended = running.iter().filter(|(root, _)| liveness::check_process(*root) == Finding::Gone);
        let gone = ended.filter_map(|(_, id)| Some(self.lock().processes.get(id).ok()?.gone.clone())).collect();
        within(Some(SETTLE_PATIENCE), all_closed(Vec::new(), gone)).await;
    }

    fn output_of(&self, id: &BackgroundId) -> Output {
        Output::on_tape(TapeReader::new(&self.paths.state_dir, id.as_str()), self.limits.process_output_bytes)
    }

    fn follow_process(self: &Arc<Self>, id: &BackgroundId, child: Child, matcher: Matcher) {
        if let Some(record) = self.lock().processes.change(id) {
            record.root = Some(child.id());
        }
        tokio::spawn(self.clone().run_process(id.clone(), child, matcher));
    }

    async fn run_process(self: Arc<Self>, id: BackgroundId, child: Child, matcher: Matcher) -> Result<()> {
        self.recovered.wait().await;
        let (record, output, kill, gone) = {
            let state = self.lock();
            let entry = state.processes.get(&id)?;
            (entry.record.clone(), entry.output.clone(), entry.kill.clone(), entry.gone.clone())
        };
        let tape = Tape::open(&self.paths.state_dir, id.as_str(), self.limits.process_output_bytes as u64);
        let mut relay =
            Relay { host: self.clone(), charter: record.charter.clone(), output, matcher, tape, end: record.routed };
        relay.catch_up_with_tape(record.matched, child.lost_output());
        let pipe = child.output.clone();
        let until_gone = async {
            let killed = tokio::select! { biased; () = liveness::exited(child.id()) => record.killed, () = kill.cancelled() => true };
            let disposal = Disposal::of_process(&child, id.as_str(), self.spare.clone());
            self.dispose(disposal, &format!("Process {id} was told to end"), |error| drop(gone.set(Err(error)))).await;
            (self.keeper.exit_of(&child).await, killed)
        };
        let (exit, killed) = tokio::select! { end = until_gone => end, never = relay.run(pipe.clone()) => never };
        let dropped = relay.finish(pipe.as_deref(), exit, killed);
        dropped.iter().for_each(|id| Tape::erase(&self.paths.state_dir, id.as_str()));
        // Until its end is in the checkpoint, the keeper is the only one who knows it.
        self.saved().await;
        self.keeper.release(&child).await;
        gone.set(Ok(())).ok();
        Ok(())
    }

    pub fn list_processes(&self, workspace: Option<&WorkspaceId>, after: u64, count: usize) -> Vec<ProcessRecord> {
        let wanted = |record: &&ProcessRecord| workspace.is_none() || workspace == record.charter.workspace.as_ref();
        let is_spawned = |record: &&ProcessRecord| record.root.is_some();
        self.lock().processes.after(after).filter(is_spawned).filter(wanted).take(count).cloned().collect()
    }

    /// Returns the process, and its output from the returned offset on.
    pub fn read_process_output(&self, id: &BackgroundId, offset: u64) -> Result<(ProcessRecord, u64, Vec<u8>)> {
        // The record is read first: one that has ended then promises that no output is missing.
        let (mut record, output) =
            self.lock().processes.get(id).map(|entry| (entry.record.clone(), entry.output.clone()))?;
        let (start, data) = output.read(offset, MAX_READ);
        record.routed = record.routed.max(start + data.len() as u64);
        Ok((record, start, data))
    }

    pub async fn kill_process(&self, id: &BackgroundId) -> Result<ProcessRecord> {
        let killed = self.lock().processes.kill(|charter| charter.id == *id);
        for gone in killed {
            gone.wait().await.clone()?;
        }
        Ok(self.lock().processes.get(id)?.record.clone())
    }
}

impl Relay {
    /// Routes what the keeper, or a host that then crashed, put on the tape.
    fn catch_up_with_tape(&mut self, matched: u64, lost_output: bool) {
        let reader = TapeReader::new(&self.host.paths.state_dir, self.charter.id.as_str());
        let (start, end) = reader.span();
        let routed = self.end;
        if start > routed || lost_output {
            self.publish_gap(start);
        }
        if end < routed {
            return self.tape.skip_to(routed);
        }
        let bytes = reader.read(start, usize::MAX);
        let at = |offset: u64| (offset.max(start) - start).min(bytes.len() as u64) as usize;
        self.end = routed.max(start);
        self.output.push(&bytes[..at(routed)], self.end);
        self.matcher.feed(&bytes[at(matched)..at(routed)], Instant::now(), &mut Vec::new());
        bytes[at(routed)..].chunks(MAX_PIECE as usize).for_each(|piece| self.take(piece));
    }

    fn publish_gap(&self, kept_from: u64) {
        let event = Event { process: self.charter.id.clone(), kind: EventKind::Gap };
        self.host.lock().router.route(&self.charter.address, event, kept_from);
    }

    /// Never returns, since a process can close its output and go on.
    async fn run<T>(&mut self, pipe: Option<Arc<OwnedFd>>) -> T {
        let mut pipe = pipe.and_then(|pipe| liveness::register(pipe, Interest::READABLE).ok());
        loop {
            let summary_in = self.matcher.summary_due().map(|due| due.saturating_duration_since(Instant::now()));
            let read = async {
                let Some(pipe) = &pipe else { return std::future::pending().await };
                pipe.async_io(Interest::READABLE, |pipe| self.read_once(pipe)).await
            };
            match within(summary_in, read).await {
                Some(Ok(())) => tokio::task::yield_now().await,
                Some(Err(_)) => pipe = None,
                None => self.take(&[]),
            }
        }
    }

    fn read_once(&mut self, pipe: &OwnedFd) -> io::Result<()> {
        let mut buffer = [0; Tape::CHUNK];
        match self.tape.absorb(pipe.as_fd(), &mut buffer)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            len => self.take(&buffer[..len]),
        }
        Ok(())
    }

    fn take(&mut self, bytes: &[u8]) {
        let start = self.end;
        self.end += bytes.len() as u64;
        let kept_from = self.output.push(bytes, self.end);
        let mut events = Vec::from_iter((start < self.end).then_some(EventKind::Output { start, end: self.end }));
        self.matcher.feed(bytes, Instant::now(), &mut events);
        self.publish(&mut self.host.lock(), events, kept_from);
    }

    /// Every kind of event takes this one way, in the step that records how far the output has been routed.
    fn publish(&self, state: &mut State, events: Vec<EventKind>, kept_from: u64) {
        let ProcessCharter { id, address, .. } = &*self.charter;
        if let Some(record) = state.processes.change(id) {
            (record.routed, record.matched) = (self.end, self.end - self.matcher.unfinished() as u64);
        }
        for kind in events {
            let is_notable = matches!(kind, EventKind::Completed { .. } | EventKind::Suppressed { .. });
            if state.router.route(address, Event { process: id.clone(), kind }, kept_from).is_none() && is_notable {
                tracing::debug!(process = %id, "an event had no open UI session to go to");
            }
        }
    }

    /// Returns the processes that are no longer kept because of this one.
    fn finish(mut self, pipe: Option<&OwnedFd>, exit: Exit, killed: bool) -> Vec<BackgroundId> {
        (0..LAST_READS).all(|_| pipe.is_some_and(|pipe| self.read_once(pipe).is_ok()));
        let mut events = Vec::new();
        self.matcher.finish(Instant::now(), &mut events);
        events.extend(self.charter.notify.then_some(EventKind::Completed { exit, killed }));
        self.output.retire();
        let mut state = self.host.lock();
        self.publish(&mut state, events, 0);
        state.processes.change(&self.charter.id).into_iter().for_each(|record| record.killed = killed);
        state.processes.end(&self.charter.id, exit, self.host.limits.kept_processes)
    }
}
