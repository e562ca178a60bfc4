//! Rebuilds a host from the checkpoint and from what the keeper holds.

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::Arc,
};

use super::{
    Child, Label, Loaded, Tape, TapeReader,
    handover::STOPPED,
    records::{Batch, Records, Stage, TerminalRecord},
};
use crate::{
    bindings::{Evidence, Finding, ProcessId, RemovalReason, SavedAgent},
    host::{Charter, Host, Hosted, Kind, State},
    ids::{BackgroundId, TerminalId},
    liveness,
    routing::ProcessRecord,
    terminal::{SavedScreen, Terminal},
};

/// What is left to do once the spool has been replayed.
pub struct Adoption {
    stale: Batch,
    /// Terminals whose agents the checkpoint may not know.
    unrecorded: Vec<TerminalId>,
    /// Terminals that cannot have outlived the last host.
    lost: HashSet<TerminalId>,
}

#[derive(Clone, Copy)]
struct Circumstances {
    same_boot: bool,
    handed_over: bool,
}

impl Circumstances {
    /// After a reboot, a start time that no process has keeps a stranger from being taken for it.
    fn today(self, process: ProcessId) -> ProcessId {
        if self.same_boot { process } else { ProcessId { started: u64::MAX, ..process } }
    }
}

impl Host {
    /// Restores everything as it was. Nothing is judged dead yet, since its last hooks may be in the spool.
    pub fn adopt(self: &Arc<Self>, loaded: Loaded, children: Vec<Child>) -> Adoption {
        let Loaded { records, is_behind } = loaded;
        let Records { host, mut terminal, mut screen, ending, resumable, turn, ui_session, ui_event, mut process } =
            records;
        let host = host.get(&());
        let circumstances = Circumstances {
            // A keeper that still holds something outranks a boot id, which one host may have been unable to read.
            same_boot: host.is_none_or(|host| host.boot == liveness::boot_id())
                || children.iter().any(|child| child.output.is_some()),
            handed_over: host.is_some_and(|host| host.handed_over) && !is_behind,
        };
        self.checkpoint.begin_adoption(host, is_behind);
        let mut adoption = Adoption { stale: Batch::default(), unrecorded: Vec::new(), lost: HashSet::new() };
        let mut held = HashMap::new();
        for child in children {
            match serde_json::from_slice(child.label()) {
                Ok(Label::Terminal(charter)) if !terminal.contains_key(&charter.id) => {
                    adoption.unrecorded.push(charter.id.clone());
                    terminal.insert(charter.id.clone(), TerminalRecord::bare(charter, None, Stage::Open));
                }
                Ok(Label::Process(charter)) => {
                    _ = process.entry(charter.id.clone()).or_insert_with(|| ProcessRecord::new(charter))
                }
                Ok(Label::Terminal(_)) => {}
                Err(error) => {
                    tracing::warn!(name = child.name(), %error, "the keeper holds a process that this host cannot adopt")
                }
            }
            held.insert(child.name().to_owned(), child);
        }
        let mut child_of = |name: &str, root: Option<ProcessId>| match held.remove(name) {
            Some(child) if circumstances.same_boot => Some(child),
            _ => root.map(|root| Child::lost(name, circumstances.today(root))),
        };

        {
            let keeps_ui_sessions = circumstances.same_boot && !self.paths.state_dir.join(STOPPED).exists();
            let state = &mut *self.lock();
            state.bindings.restore_ended(ending, resumable);
            let mut events = HashMap::<_, Vec<_>>::new();
            ui_event.into_iter().for_each(|((id, at), event)| events.entry(id).or_default().push((at, event)));
            for (id, record) in ui_session {
                state.router.restore(id.clone(), record, events.remove(&id).unwrap_or_default());
                match keeps_ui_sessions {
                    true => self.start_lingering(state, &id),
                    false => state.close_ui_session(&id),
                }
            }
        }

        let mut terminals: Vec<_> = terminal.into_iter().collect();
        terminals.sort_by_key(|(_, record)| (record.order, record.created_at));
        let mut lanes = Vec::new();
        for (id, mut record) in terminals {
            lanes.push((id.clone(), std::mem::take(&mut record.lane)));
            // Its launch may have succeeded long ago, and timing it out would end an agent that is in use.
            if is_behind && record.stage == Stage::Launching {
                record.stage = Stage::Open;
                adoption.unrecorded.push(id.clone());
            }
            let child = record.charter.is_some().then(|| child_of(id.as_str(), record.root)).flatten();
            if !circumstances.same_boot
                || record.charter.is_some() && child.as_ref().is_none_or(|child| child.output.is_none())
            {
                adoption.lost.insert(id.clone());
            }
            self.adopt_terminal(&id, record, child, screen.remove(&id), circumstances);
        }
        adoption.stale.screen.extend(screen.into_keys().map(|id| (id, None)));
        self.restore_turns(turn, lanes, is_behind);

        let mut processes: Vec<_> = process.into_iter().collect();
        processes.sort_by_key(|(_, record)| (record.order == 0, record.order, record.charter.started_at));
        for (id, record) in processes {
            match child_of(id.as_str(), record.root) {
                Some(child) => self.adopt_process(record, child),
                None => adoption.stale.process.push((id, None)),
            }
        }
        adoption
    }

    fn adopt_terminal(
        self: &Arc<Self>,
        id: &TerminalId,
        record: TerminalRecord,
        child: Option<Child>,
        mut screen: Option<SavedScreen>,
        circumstances: Circumstances,
    ) {
        let TerminalRecord { workspace, created_at, root, charter, stage, agent, .. } = record;
        let Some(charter) = charter else {
            let root = root.map(|root| circumstances.today(root)).map(|root| (root, self.watch_exit(id.clone(), root)));
            let mut state = self.lock();
            state
                .enter(id, &workspace, Kind::External { root, transient: stage == Stage::Transient }, None)
                .created_at = created_at;
            return state.restore_agent(id, agent);
        };
        let hosted = Hosted::new(charter.clone());
        let tape = TapeReader::new(&self.paths.state_dir, id.as_str());
        let (start, _) = tape.span();
        let missed = tape.read(start, usize::MAX);
        let saw_all_output = start == 0 && !child.as_ref().is_some_and(Child::lost_output);
        let screen_is_saved = screen.is_some() && missed.is_empty();
        let opened =
            child.as_ref().ok_or(io::ErrorKind::NotFound.into()).and_then(|child| Terminal::open(child, &self.limits));
        let terminal = hosted.set_opened(child.as_ref().map(Child::id), opened, "its terminal");
        terminal.iter().for_each(|terminal| terminal.restore(screen.take(), circumstances.handed_over, &missed));
        // In doubt, a launch token vouches for nothing.
        let authority =
            charter.authority().filter(|_| agent.has_authority && circumstances.handed_over && saw_all_output);
        let mut state = self.lock();
        state.enter(id, &workspace, Kind::Hosted(hosted.clone()), authority);
        state.restore_agent(id, agent);
        match stage {
            Stage::Closing => drop(state.close(id, RemovalReason::TerminalDisposed)),
            Stage::Launching => self.adopt_launch(&mut state, &hosted),
            Stage::Open | Stage::Transient => {}
        }
        if let Some(terminal) = &terminal {
            state.take_markers(id, terminal.latest_activity().marks.commands_ended);
            // With the first write, since its tape is erased after that.
            if !screen_is_saved {
                state.unsaved.modes.insert(id.clone());
            }
        }
        tokio::spawn(self.clone().live_on(hosted, child, terminal));
    }

    /// Checks every pid, writes the checkpoint, and lets the adopted terminals and turns go on.
    pub async fn settle(self: &Arc<Self>, mut adoption: Adoption) -> io::Result<()> {
        adoption.unrecorded.retain(|id| !adoption.lost.contains(id));
        self.rebind(&adoption.unrecorded).await;
        let ids = {
            let state = self.lock();
            state.in_order_of_ending(state.open_ids())
        };
        for id in &ids {
            match adoption.lost.contains(id) {
                true => drop(self.lock().close(id, RemovalReason::TerminalExited)),
                false => self.check_adopted(id),
            }
        }
        self.start_checkpoint(adoption.stale)?;
        let state_dir = &self.paths.state_dir;
        let is_known = |name: &str| BackgroundId::new(name).is_ok_and(|id| self.lock().processes.get(&id).is_ok());
        Tape::names(state_dir).iter().filter(|name| !is_known(name)).for_each(|name| Tape::erase(state_dir, name));
        std::fs::remove_file(state_dir.join(STOPPED)).ok();
        self.recovered.set(()).ok();
        // A caller must not see a process as running that ended while there was no host.
        self.ended_processes_settled().await;
        self.saved().await;
        if !self.checkpoint.is_failing() {
            self.keeper.forget_will().await;
        }
        Ok(())
    }

    fn check_adopted(&self, id: &TerminalId) {
        let (root, bound) = {
            let state = self.lock();
            (state.terminals.get(id).and_then(|entry| entry.root()), state.bindings.bound(id))
        };
        for process in root.into_iter().chain(bound.as_ref().and_then(|bound| bound.process)) {
            if liveness::check_process(process) == Finding::Gone {
                return self.lock().process_exited(id, process);
            }
        }
        match bound {
            Some(bound) if bound.process.is_some() => _ = self.recheck_job(&bound),
            // Its marker may have been read by the host that crashed.
            Some(bound) if !bound.binding.external => _ = self.lock().apply(id, Evidence::CommandEnded),
            _ => {}
        }
    }

    /// With the checkpoint lost, a launched agent that still runs is known by its label alone.
    async fn rebind(&self, terminals: &[TerminalId]) {
        if terminals.is_empty() {
            return;
        }
        let Ok(table) = self.census.take().await else { return };
        for id in terminals {
            let Ok(hosted) = self.lock().hosted(id) else { continue };
            let Charter { launch: Some(launch), .. } = &*hosted.charter else { continue };
            let (Ok(agent), Some(&root)) = (self.catalog.agent(&launch.stamp.agent), hosted.root.get()) else {
                continue;
            };
            if !liveness::is_interactive_shell(root.pid) {
                let process = liveness::find_agent(&table, root, &agent.spec.process);
                self.lock().apply(id, Evidence::Ready { stamp: launch.stamp.clone(), process }).ok();
            }
        }
    }
}

impl State {
    fn restore_agent(&mut self, id: &TerminalId, agent: SavedAgent) {
        let effects = self.bindings.restore(id, agent, std::time::SystemTime::now());
        self.run(id, effects);
    }
}
