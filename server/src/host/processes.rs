//! Starting, listing, reading and ending background processes.

use std::sync::Arc;
use std::time::SystemTime;

use agenthost_core::{
    Address, BackgroundId, Exit, Label, ProcessRecord, ProcessSpec, RequestId, Result, State, Store, TerminalId,
    WorkspaceId,
};
use agenthost_sys::slow;
use futures_util::future::OptionFuture;

use super::relay::follow_process;
use super::{Handles, Host};
use crate::children::{Lifeline, Matcher, RecentOutput, all_gone};
use crate::drivers::StateAccess;
use crate::environment::{Folder, ORIGIN_VAR, PROCESS_VAR, Variables};
use crate::keeper::{Spawn, TapeReader};
use crate::secrets::random;
use crate::store::write_label;
use crate::{folders, liveness};

const MAX_READ: usize = 1 << 20;

pub struct ProcessRequest {
    pub command: String,
    pub workspace: Option<WorkspaceId>,
    pub cwd: Option<String>,
    pub env: Variables,
    pub address: Address,
    pub notify: bool,
    pub patterns: Vec<String>,
    pub request: Option<RequestId>,
    pub wakes: Option<TerminalId>,
}

#[derive(Clone)]
pub struct Background {
    pub output: Arc<RecentOutput>,
    pub lifeline: Arc<Lifeline>,
    /// How much of its output the keeper was told to keep.
    pub tape_bytes: usize,
}

impl Handles {
    /// Has the running processes that `is_chosen` picks ended.
    pub fn kill(&self, state: &mut State, is_chosen: impl Fn(&ProcessSpec) -> bool) -> Vec<Arc<Lifeline>> {
        state.kill_processes(is_chosen).iter().map(|id| self.processes[id].lifeline.clone()).collect()
    }
}

impl Host {
    pub async fn start_process(&self, request: ProcessRequest) -> Result<ProcessRecord> {
        let ProcessRequest { command, workspace, cwd, env, address, notify, patterns, request, wakes } = request;
        let _turn = OptionFuture::from(request.as_ref().map(|_| self.starting_process.lock())).await;
        let mut env = self.environment_with(&[&env]);
        let (folder, to_compile) = (Folder::choose(cwd.as_deref(), workspace.as_ref(), &env), patterns.clone());
        let matcher = slow::blocking(move || Matcher::new(&to_compile)).await?;
        let folder = folders::check(folder, None).await?;
        let id = BackgroundId::from_random(random());
        self.introduce(&mut env, &folder.path, workspace.as_ref());
        env.set_some(ORIGIN_VAR, address.origin.as_ref());
        env.set(PROCESS_VAR, id.as_str());
        env.set_some("AGENTHOST_SESSION_KEY", address.key.as_ref());
        let words = ["/bin/sh", "-c", &command].map(Into::into).into();
        let (cwd, started_at) = (folder.path.to_string_lossy().into(), SystemTime::now());
        let mut spec = ProcessSpec {
            id: id.clone(),
            command,
            workspace,
            cwd,
            address,
            notify,
            patterns,
            started_at,
            request,
            wakes: None,
        };
        if let Some(first) = self.read(|state| state.repeated_process(&spec).map(|first| first.cloned()))? {
            return Ok(first);
        }
        spec.wakes = wakes.map(|terminal| self.read(|state| state.requester(&terminal))).transpose()?;
        let spec = Arc::new(spec);
        let (lifeline, tape_bytes) = self.update(|state, handles| {
            let tape_bytes = self.process_tape_bytes(state, handles)?;
            state.open_process(spec.clone())?;
            if tape_bytes < self.limits.process_output_bytes {
                handles.cuts.report(Store::RunningOutput, 1);
            }
            Result::Ok((self.enter_process(&id, tape_bytes, handles), tape_bytes))
        })?;

        let label = write_label(&Label::Process(spec));
        let (name, cwd, env) = (id.to_string(), folder.path, env.into_map());
        let child = self.children.spawn(Spawn { name, label, tape_bytes, words, cwd, env, pty: None }, None).await;
        let record = self.change(|state| {
            state.process_spawned(&id, child.as_ref().ok().map(|child| liveness::process_id(child.id())));
            state.process(&id).cloned()
        });
        let child = child.inspect_err(|_| drop(lifeline.gone.set(Ok(Exit::UNKNOWN))))?;
        self.spawn(follow_process(self.shared(), record.clone()?, child, matcher));
        self.saved().await;
        record
    }

    pub(super) fn enter_process(&self, id: &BackgroundId, tape_bytes: usize, handles: &mut Handles) -> Arc<Lifeline> {
        let tape = TapeReader::new(&self.paths.state_dir, id.as_str());
        let output = RecentOutput::on_tape(tape, tape_bytes.min(self.limits.process_output_bytes)).into();
        let process = Background { output, lifeline: Arc::default(), tape_bytes };
        handles.processes.entry(id.clone()).or_insert(process).lifeline.clone()
    }

    pub fn list_processes(&self, workspace: Option<&WorkspaceId>, after: u64, count: usize) -> Vec<ProcessRecord> {
        let is_wanted = |record: &&ProcessRecord| workspace.is_none() || workspace == record.spec.workspace.as_ref();
        self.read(|state| state.processes_after(after).filter(is_wanted).take(count).cloned().collect())
    }

    /// Returns the process, and its output from the returned offset on.
    pub async fn read_process_output(&self, id: &BackgroundId, offset: u64) -> Result<(ProcessRecord, u64, Vec<u8>)> {
        // The record is read first: one that has ended then promises that no output is missing.
        let (mut record, output) =
            self.look(|state, handles| Result::Ok((state.process(id)?.clone(), handles.processes[id].output.clone())))?;
        let (start, data) = output.read(offset, MAX_READ).await;
        // Output that was routed and cannot be read has been deleted, or was never on the disk.
        let start = if data.is_empty() { start.max(record.routed) } else { start };
        record.routed = record.routed.max(start + data.len() as u64);
        Ok((record, start, data))
    }

    pub async fn kill_process(&self, id: &BackgroundId) -> Result<ProcessRecord> {
        all_gone(self.update(|state, handles| handles.kill(state, |spec| spec.id == *id))).await?;
        self.read(|state| state.process(id).cloned())
    }
}
