//! Takes over what an earlier host left, in steps. Between them the host looks at the world and brings the answers.
//!
//! 1. [`State::adopt`] restores everything as it was. Nothing is judged dead, since its last hooks may be in the spool.
//! 2. The host replays the spool, and finds the agents of [`Adoption::unrecorded`] in the process table.
//! 3. It inspects [`Adoption::processes`], and [`Adoption::settle`] removes what has ended meanwhile.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Effect, Life, Reading, Records, SavedTerminal, State};
use crate::bindings::{Evidence, Finding, QuestionStep, RemovalReason, Source, TurnEnd, TurnStatus};
use crate::ids::{AgentId, BackgroundId, TerminalId, TurnId};
use crate::process::ProcessId;
use crate::routing::ProcessRecord;
use crate::spec::{Label, LaunchIdentity, TerminalSpec};
use crate::tracked::present;
use crate::turns::{Active, IN_DOUBT, Lane, Leftover, Obstacle, Phase, SavedActive, Stage, TranscriptMark, Turn};

/// The `order` of a terminal that the checkpoint lacks, and that is known only by its label.
const UNRECORDED: u64 = u64::MAX;

/// A child that the keeper holds, or that ended with the keeper while there was no host.
#[derive(Debug, Clone)]
pub struct Survivor {
    /// `None` if it cannot be read.
    pub label: Option<Label>,
    pub root: ProcessId,
    /// Its output can still be read.
    pub is_held: bool,
    /// All that it printed while there was no host has been read, so no marker was missed.
    pub saw_all_output: bool,
    /// Its first process is an interactive shell, so a launched command has ended.
    pub runs_shell: bool,
}

/// What the new host found beside the records.
pub struct Surroundings {
    /// By the id of their terminal or process.
    pub survivors: HashMap<String, Survivor>,
    pub same_boot: bool,
    /// The last host saved all that it had read.
    pub handed_over: bool,
    /// The checkpoint may lack steps that callers were told of.
    pub is_behind: bool,
    /// `stop` was run while there was no host.
    pub was_stopped: bool,
    /// The agents of the catalog, each with how to read its transcript, if that is needed.
    pub agents: HashMap<AgentId, Option<TranscriptMark>>,
}

impl Surroundings {
    fn survivor(&self, id: &str) -> Option<&Survivor> {
        self.survivors.get(id).filter(|_| self.same_boot)
    }

    /// After a reboot, a start time that no process has keeps a stranger from being taken for it.
    fn root_today(&self, id: &str, saved: Option<ProcessId>) -> Option<ProcessId> {
        let saved = saved.map(|root| if self.same_boot { root } else { ProcessId { started: u64::MAX, ..root } });
        self.survivor(id).map(|survivor| survivor.root).or(saved)
    }
}

#[derive(Default)]
pub struct Adoption {
    /// The terminals for the host to follow.
    pub hosted: Vec<(Arc<TerminalSpec>, Option<ProcessId>)>,
    /// Launches that go on, with their whole timeout again.
    pub launches: HashSet<TerminalId>,
    /// Launched terminals whose agents the checkpoint may not know. Each is bound by [`Evidence::Ready`].
    pub unrecorded: Vec<(TerminalId, LaunchIdentity, ProcessId)>,
    /// Processes that were recorded and never spawned.
    pub unspawned: Vec<BackgroundId>,
    /// Terminals that cannot have outlived the last host.
    lost: HashSet<TerminalId>,
}

impl State {
    pub fn adopt(&mut self, records: Records, found: &Surroundings) -> Adoption {
        let mut adoption = Adoption::default();
        self.is_adopting = true;
        self.bindings.conversations.restore((records.ending, records.resumable));
        let mut events = HashMap::<_, Vec<_>>::new();
        present(records.ui_event).for_each(|((id, at), event)| events.entry(id).or_default().push((at, event)));
        for (id, saved) in present(records.ui_session) {
            self.router.restore(id.clone(), saved, events.remove(&id).unwrap_or_default());
            if !found.same_boot || found.was_stopped {
                self.router.close(&id);
            }
        }

        let mut terminals: HashMap<_, _> = present(records.terminal).collect();
        let mut processes: HashMap<_, _> = present(records.process).collect();
        for label in found.survivors.values().filter_map(|survivor| survivor.label.clone()) {
            match label {
                Label::Process(spec) => drop(processes.entry(spec.id.clone()).or_insert(ProcessRecord::new(spec))),
                Label::Terminal(spec) => {
                    let (id, (agent, lane)) = (spec.id.clone(), Default::default());
                    let saved = SavedTerminal { spec, life: Life::Spawning, order: UNRECORDED, agent, lane };
                    terminals.entry(id).or_insert(saved);
                }
            }
        }
        let mut terminals: Vec<_> = terminals.into_values().collect();
        terminals.sort_by_key(|saved| (saved.order, saved.spec.created_at));
        let mut actives = HashMap::new();
        for mut saved in terminals {
            actives.extend(saved.lane.active.take().map(|active| (active.turn.clone(), active)));
            self.adopt_terminal(saved, found, &mut adoption);
        }
        self.adopt_turns(present(records.turn).map(|(_, turn)| turn).collect(), actives, found);
        self.record_adopted();

        let mut processes: Vec<_> = processes.into_values().collect();
        processes.sort_by_key(|record| (record.order == 0, record.order, record.spec.started_at));
        for record in processes {
            match found.root_today(record.spec.id.as_str(), record.root) {
                None => adoption.unspawned.push(record.spec.id.clone()),
                root => self.processes.insert(ProcessRecord { root, ..record }),
            }
        }
        adoption
    }

    fn adopt_terminal(&mut self, saved: SavedTerminal, found: &Surroundings, adoption: &mut Adoption) {
        let SavedTerminal { spec, life: saved_life, order, mut agent, lane } = saved;
        if let Some(timeline) = agent.timeline.as_mut().filter(|_| !found.same_boot) {
            timeline.forget_times();
        }
        let id = &spec.id;
        let survivor = found.survivor(id.as_str()).filter(|survivor| survivor.is_held);
        let root = found.root_today(id.as_str(), saved_life.root());
        let was_launching = spec.launch.is_some() && saved_life.is_starting();
        // Its launch may have succeeded long ago, and timing it out would end an agent that is in use.
        let is_unrecorded = was_launching && (found.is_behind || order == UNRECORDED);
        let life = match (saved_life, root) {
            (Life::Transient, _) => Life::Transient,
            (Life::Registered(_), _) => Life::Registered(root),
            (_, None) => Life::Spawning,
            (_, Some(root)) if was_launching && !is_unrecorded => Life::Launching(root),
            (_, Some(root)) => Life::Running(root),
        };
        // In doubt, a launch token vouches for nothing.
        let missed_nothing = found.handed_over && survivor.is_none_or(|survivor| survivor.saw_all_output);
        self.enter(spec.clone(), life, agent.token_vouches && missed_nothing);
        // A host that could not save may have interrupted the agent.
        let answered = lane.answered.clone();
        let mut restored = Lane::restored(lane, self.now.instant);
        restored.was_told_to_stop |= found.is_behind;
        self.change_lane(id, |lane, _| *lane = restored);
        let effects = self.bindings.restore(id, agent, self.now.wall);
        self.follow_agent(id, effects, self.now.wall);
        if let Some(open) = answered.and_then(|answered| self.question(id, &answered)) {
            self.move_question(&open, QuestionStep::Closed, Source::Caller, "an earlier host had answered it".into());
        }
        if !found.same_boot || !spec.is_external() && survivor.is_none() {
            adoption.lost.insert(id.clone());
        }
        if spec.is_external() {
            return self.effects.extend(root.map(|root| Effect::WatchRoot(id.clone(), root)));
        }
        adoption.hosted.push((spec.clone(), root));
        let can_go_on = spec.launch.as_ref().is_some_and(|launch| found.agents.contains_key(&launch.identity.agent))
            && !survivor.is_some_and(|survivor| survivor.runs_shell);
        if !saved_life.is_open() || was_launching && !is_unrecorded && !can_go_on {
            self.close(id, RemovalReason::TerminalDisposed);
        } else if is_unrecorded {
            let launched = spec.launch.as_ref().zip(survivor).filter(|_| can_go_on);
            adoption.unrecorded.extend(launched.map(|(launch, held)| (id.clone(), launch.identity.clone(), held.root)));
        } else if was_launching {
            self.launches.push(spec.clone());
            adoption.launches.insert(id.clone());
        }
    }

    /// A prompt that may have reached its agent is never sent again. With a checkpoint that is behind, any may have.
    fn adopt_turns(&mut self, mut turns: Vec<Turn>, mut actives: HashMap<TurnId, SavedActive>, found: &Surroundings) {
        turns.sort_by_key(|turn| match turn.stage {
            Stage::Ended { at, .. } => (false, Some(at), turn.facts.order),
            Stage::Open { .. } => (true, None, turn.facts.order),
        });
        for turn in turns {
            let (terminal, pending) = (turn.facts.terminal.clone(), self.pending(&turn));
            self.ledger.restore(turn);
            let Some(pending) = pending else { continue };
            let Some(bound) = self.bindings.bound(&terminal).filter(|_| !found.is_behind) else {
                self.ledger.end(&pending.turn, TurnStatus::Unknown, "", IN_DOUBT);
                if actives.contains_key(&pending.turn) {
                    self.change_lane(&terminal, |lane, _| lane.leftover = Some(Leftover::Ours));
                }
                continue;
            };
            let Some(saved) = actives.remove(&pending.turn) else {
                self.change_lane(&terminal, |lane, ledger| {
                    let why =
                        if lane.is_empty() { Obstacle::of(bound.binding.state) } else { Some(Obstacle::EarlierPrompt) };
                    ledger.update(
                        &pending.turn,
                        TurnStatus::Queued,
                        &why.map(|why| why.to_string()).unwrap_or_default(),
                        None,
                    );
                    lane.enqueue(pending, ledger);
                });
                continue;
            };
            let SavedActive { turn: _, phase, cancelled, interrupt_due, follow_ups, transcript_before: before, end } =
                saved;
            let transcript = found.agents.get(&bound.binding.agent).cloned().flatten();
            let transcript = transcript.map(|mark| TranscriptMark { before, ..mark });
            let is_known = match phase {
                Phase::Running => true,
                Phase::Ending => transcript.is_some(),
                // A crash can fall between saving that a command is entered, and entering it.
                Phase::Command => found.handed_over,
                Phase::Unconfirmed | Phase::InDoubt => false,
            };
            let phase = if is_known { phase } else { Phase::InDoubt };
            let cancel_adopted_at = interrupt_due.then_some(self.now.instant);
            let active = Active {
                pending,
                phase,
                transcript,
                is_next: false,
                is_returned: false,
                cancelled,
                interrupt_due,
                follow_ups,
                cancel_adopted_at,
                end,
            };
            if phase == Phase::Ending {
                self.ledger.update(&active.pending.turn, TurnStatus::Running, "", None);
                let end = active.end.clone().unwrap_or(TurnEnd::without_reply(TurnStatus::Completed, ""));
                let reading = Reading { terminal: terminal.clone(), active: active.clone(), bound: Some(bound), end };
                self.effects.push(Effect::ReadTranscript(reading.into()));
            }
            self.change_lane(&terminal, |lane, _| {
                lane.leftover = if is_known { lane.leftover } else { Some(Leftover::Ours) };
                lane.active = Some(active);
            });
        }
    }
}

impl Adoption {
    /// The first process and the agent of every terminal.
    pub fn processes(&self, state: &State) -> Vec<ProcessId> {
        state.terminals.keys().flat_map(|id| Self::processes_of(state, id)).collect()
    }

    fn processes_of(state: &State, id: &TerminalId) -> impl Iterator<Item = ProcessId> + use<> {
        state.root(id).into_iter().chain(state.bindings.bound(id).and_then(|bound| bound.process))
    }

    pub fn settle(self, state: &mut State, findings: &HashMap<ProcessId, Finding>) {
        for id in &state.in_order_of_ending(state.terminals.keys().cloned().collect()) {
            let gone = Self::processes_of(state, id).find(|process| findings.get(process) == Some(&Finding::Gone));
            match (gone, state.bindings.bound(id)) {
                _ if self.lost.contains(id) => state.close(id, RemovalReason::TerminalExited),
                (Some(process), _) => state.process_exited(id, process),
                (None, Some(bound)) => match bound.process.and_then(|process| findings.get(&process)) {
                    Some(found) if *found != bound.expected_finding() => state.apply(id, Evidence::JobMayHaveChanged),
                    // Its marker may have been read by the host that crashed.
                    None if !bound.binding.external => state.apply(id, Evidence::CommandEnded),
                    _ => {}
                },
                (None, None) => {}
            }
        }
        state.close_orphans();
    }
}
