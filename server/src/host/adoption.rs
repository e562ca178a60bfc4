//! Brings the core's adoption what it needs of the world, and follows what it adopts.
//!
//! It runs before the host listens, on the thread that started the runtime, so it may wait for the disk.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use agenthost_core::{
    Adoption, Evidence, Exit, Finding, ProcessId, ProcessRecord, Records, Sleep, Surroundings, Survivor, TerminalId,
    present,
};
use agenthost_sys::process::{self, Table};

use super::relay::follow_process;
use super::saving::Urgency;
use super::{Handles, Host};
use crate::children::{Lifeline, Matcher, STOPPED, all_gone, spawn_failure};
use crate::drivers::{StateAccess, transcript};
use crate::keeper::{HeldChild, TapeReader};
use crate::liveness;
use crate::store::{Loaded, read_label};
use crate::time::within;

const SETTLE_PATIENCE: Duration = Duration::from_millis(500);

/// An adopted process that was running under the last host.
type Running = (ProcessId, Arc<Lifeline>);

impl Host {
    /// Returns when what an earlier host left has been restored, checked against the world, and saved.
    pub async fn adopt(&self, Loaded { mut records, is_behind }: Loaded, children: Vec<HeldChild>) -> io::Result<()> {
        let earlier = present(std::mem::take(&mut records.host)).map(|((), host)| host).next();
        let agents = self.catalog.agents().map(|agent| (agent.id.clone(), transcript::from_start(&agent.spec)));
        let found = Surroundings {
            survivors: children.iter().map(|child| (child.name().to_owned(), self.survey(child))).collect(),
            // A keeper that still holds something outranks a boot id, which one host may have been unable to read.
            same_boot: earlier.as_ref().is_none_or(|host| process::is_this_boot(&host.boot))
                || children.iter().any(|child| child.output.is_some()),
            handed_over: earlier.as_ref().is_some_and(|host| host.handed_over) && !is_behind,
            is_behind,
            was_stopped: self.paths.state_dir.join(STOPPED).exists(),
            agents: agents.collect(),
        };
        if let Some(earlier) = earlier.filter(|earlier| earlier.handed_over) {
            self.checkpoint.revoke_hand_over(earlier.boot);
        }
        let mut screens: HashMap<_, _> = present(std::mem::take(&mut records.screen)).collect();
        let saved_terminals =
            records.terminal.iter().filter_map(|(id, saved)| Some((id, saved.as_ref()?.agent.live.as_ref()?)));
        let asleep: HashSet<_> =
            saved_terminals.filter(|(_, live)| live.sleep == Sleep::Asleep).map(|(id, _)| id).collect();
        // Each terminal gets its screen back, with what it has printed since.
        let reopen = |child: &HeldChild| {
            let id = TerminalId::new(child.name()).ok().filter(TerminalId::is_host_made)?;
            let (terminal, screen) = (self.open_pty(child).ok()?, screens.remove(&id));
            let tape = TapeReader::new(&self.paths.state_dir, child.name());
            // A hibernated agent keeps its screen, whatever it printed as it quit.
            let missed = if asleep.contains(&id) { Vec::new() } else { tape.read(tape.span().0, usize::MAX) };
            let is_saved = screen.is_some() && missed.is_empty();
            terminal.restore(screen, found.handed_over, &missed);
            Some((id, (terminal, is_saved)))
        };
        let mut reopened: HashMap<_, _> = children.iter().filter_map(reopen).collect();
        let children = children.into_iter().filter(|_| found.same_boot).map(|child| (child.name().to_owned(), child));
        let mut children: HashMap<_, _> = children.collect();
        let mut child_of = |name: &str, root: Option<ProcessId>| {
            children.remove(name).or(root.map(|root| HeldChild::lost(name, liveness::identity(root))))
        };
        let (adoption, running) = self.update(|state, handles| {
            handles.is_adopting = true;
            let adoption = state.adopt(records, &found);
            for (spec, root) in &adoption.hosted {
                let (id, hosted, reopened) = (&spec.id, handles.host(spec), reopened.remove(&spec.id));
                if let Some((terminal, is_saved)) = reopened.clone() {
                    state.take_markers(id, terminal.latest_activity().marks.commands_ended);
                    // With the first write, since its tape is erased after that.
                    handles.screens.extend((!is_saved).then(|| (id.clone(), Urgency::WithNextWrite)));
                    self.spawn(async move { terminal.ask_to_repaint().await });
                }
                let lost = || spawn_failure("Its terminal", &io::ErrorKind::NotFound.into());
                self.set_opened(&hosted, reopened.map(|(terminal, _)| terminal).zip(*root).ok_or_else(lost));
                if adoption.launches.contains(id) {
                    self.follow_launch(&hosted, handles);
                }
                self.spawn(self.shared().live(hosted, child_of(id.as_str(), *root)));
            }
            let running = state.processes_after(0).filter_map(|record| {
                self.adopt_process(record.clone(), child_of(record.spec.id.as_str(), record.root)?, handles)
            });
            (adoption, running.collect::<Vec<_>>())
        });
        self.update(|_, handles| handles.is_adopting = false);
        let stale = Records {
            screen: screens.into_keys().map(|id| (id, None)).collect(),
            process: adoption.unspawned.iter().map(|id| (id.clone(), None)).collect(),
            ..Records::default()
        };
        self.intake.replay(self).await;
        self.settle(adoption).await;

        let (host, state_dir) = (self.shared(), &self.paths.state_dir);
        self.checkpoint.start(stale, move |extent| host.take_changes(extent))?;
        self.tidy_tapes();
        std::fs::remove_file(state_dir.join(STOPPED)).ok();
        // A caller must not see a process as running that ended while there was no host.
        let ended = running.into_iter().filter(|(root, _)| liveness::check_process(*root) == Finding::Gone);
        let ended = ended.map(|(_, lifeline)| lifeline).collect();
        self.start_history();
        self.recovered.set(()).ok();
        within(Some(SETTLE_PATIENCE), all_gone(ended)).await;
        self.saved().await;
        if !self.checkpoint.is_failing() {
            self.children.keeper.forget_exit_log().await;
        }
        Ok(())
    }

    fn survey(&self, child: &HeldChild) -> Survivor {
        let warn = |error: &_| tracing::warn!(name = child.name(), %error, "the keeper holds a process that this host cannot adopt");
        let (tape_start, _) = TapeReader::new(&self.paths.state_dir, child.name()).span();
        Survivor {
            label: read_label(child.label()).inspect_err(warn).ok(),
            root: liveness::process_id(child.id()),
            is_held: child.output.is_some(),
            saw_all_output: tape_start == 0 && !child.lost_output(),
            runs_shell: child.output.is_some() && process::is_interactive_shell(child.id().pid),
        }
    }

    /// Returns it if it is not known to have ended.
    fn adopt_process(&self, record: ProcessRecord, child: HeldChild, handles: &mut Handles) -> Option<Running> {
        let tape_bytes = child.tape_bytes().unwrap_or(self.limits.process_output_bytes);
        let (host, root, lifeline) =
            (self.shared(), record.root?, self.enter_process(&record.spec.id, tape_bytes, handles));
        if record.end.is_some() {
            lifeline.gone.set(Ok(Exit::UNKNOWN)).ok();
            if child.output.is_some() {
                self.spawn(async move { host.children.keeper.release(&child).await });
            }
            return None;
        }
        self.spawn(async move {
            let matcher = Matcher::new(&record.spec.patterns).unwrap_or_default();
            follow_process(host, record, child, matcher).await;
        });
        Some((root, lifeline))
    }

    async fn settle(&self, adoption: Adoption) {
        // With the checkpoint lost, a launched agent that still runs is known by its label alone.
        let table = if adoption.unrecorded.is_empty() { None } else { Table::fresh().await.ok() };
        for ((id, identity, root), table) in adoption.unrecorded.iter().cloned().zip(table.iter().cycle()) {
            let acp = self.read(|state| state.terminal(&id).is_ok_and(|(spec, _)| spec.brief().acp));
            let spec = self.catalog.way(&identity.agent, acp).map_or(self.catalog.spec(None), |agent| &agent.spec);
            let process = liveness::find_agent(table, root, &spec.process);
            self.change(|state| state.apply(&id, Evidence::Ready { identity, process }));
        }
        let processes = self.read(|state| adoption.processes(state));
        let findings = processes.into_iter().map(|process| (process, liveness::check_process(process))).collect();
        self.change(|state| adoption.settle(state, &findings));
    }
}
