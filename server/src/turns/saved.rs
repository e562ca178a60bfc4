//! What turns keep across a restart. One whose delivery is in doubt is never sent again.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use serde::{Deserialize, Serialize};

use super::{
    Lane, Ledger, Progress,
    lane::{Active, Leftover, Pending, Phase},
    ledger::TurnFacts,
    outcome::{Reader, Reading},
    text::Prompt,
};
use crate::{
    bindings::{TurnEnd, TurnStatus},
    host::Host,
    ids::{SessionId, TerminalId, TurnId},
};

pub(super) const IN_DOUBT: &str =
    "The host crashed while delivering the prompt, so the agent may or may not have taken it.";
/// How long an agent gets to confirm a prompt that the last host typed.
pub(super) const CONFIRMATION_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub struct TurnRecord {
    facts: Arc<TurnFacts>,
    stage: Stage,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Open { prompt: Arc<Prompt>, session: Option<SessionId>, expires_at: Option<SystemTime> },
    Ended { at: SystemTime, progress: Progress },
}

#[derive(Default, Serialize, Deserialize)]
pub struct SavedLane {
    active: Option<SavedActive>,
    leftover: Option<Leftover>,
    answered: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct SavedActive {
    turn: TurnId,
    phase: Phase,
    cancelled: bool,
}

impl Lane {
    pub fn save(&self) -> SavedLane {
        let active = self.active.as_ref();
        SavedLane {
            active: active.map(|active| SavedActive {
                turn: active.pending.turn.id.clone(),
                phase: active.phase,
                cancelled: active.cancelled,
            }),
            leftover: self.leftover,
            answered: self.answered.clone(),
        }
    }

    /// A crash now would leave a turn unknown.
    pub fn is_in_doubt(&self) -> bool {
        self.active.as_ref().is_some_and(|active| matches!(active.phase, Phase::Unconfirmed | Phase::Command))
    }
}

impl Ledger {
    pub fn record<'a>(&self, id: &TurnId, lane_of: impl Fn(&TerminalId) -> Option<&'a Lane>) -> Option<TurnRecord> {
        let turn = self.get(id).ok()?;
        let stage = match turn.ended_at.get() {
            Some(&at) => Stage::Ended { at, progress: turn.progress() },
            None => {
                let lane = lane_of(&turn.terminal)?;
                let mut open = lane.active.iter().map(|active| &active.pending).chain(lane.queue.iter().rev());
                let pending = open.find(|pending| pending.turn.id == *id)?;
                let expires_at =
                    pending.expires_at.map(|at| SystemTime::now() + at.saturating_duration_since(Instant::now()));
                Stage::Open { prompt: pending.prompt.clone(), session: pending.session.clone(), expires_at }
            }
        };
        Some(TurnRecord { facts: turn.facts.clone(), stage })
    }
}

impl Host {
    /// With a checkpoint that `is_behind`, even a queued prompt may have been typed since.
    pub fn restore_turns(
        self: &Arc<Self>,
        turns: HashMap<TurnId, TurnRecord>,
        lanes: Vec<(TerminalId, SavedLane)>,
        is_behind: bool,
    ) {
        let state = &mut *self.lock();
        let mut turns: Vec<TurnRecord> = turns.into_values().collect();
        turns.sort_by_key(|record| match record.stage {
            Stage::Ended { at, .. } => (false, Some(at), 0),
            Stage::Open { .. } => (true, None, record.facts.order),
        });
        let mut actives = HashMap::new();
        for (id, saved) in lanes {
            if let Some(entry) = state.terminals.get_mut(&id) {
                (entry.lane.leftover, entry.lane.answered) = (saved.leftover, saved.answered);
            }
            actives.extend(saved.active.map(|active| (active.turn.clone(), active)));
        }
        for TurnRecord { facts, stage } in turns {
            let turn = state.turns.enter(facts);
            let (prompt, session, expires_at) = match stage {
                Stage::Open { prompt, session, expires_at } => (prompt, session, expires_at),
                Stage::Ended { at, progress } => {
                    state.turns.end_at(at, &turn, progress.status, &progress.reply, &progress.detail);
                    state.turns.changed.remove(&turn.id);
                    continue;
                }
            };
            let entry = state.terminals.get_mut(&turn.terminal).filter(|_| !is_behind);
            let hosted = entry.as_ref().and_then(|entry| entry.hosted().cloned());
            let (Some(entry), Some(hosted), Some(bound)) = (entry, hosted, state.bindings.bound(&turn.terminal)) else {
                state.turns.end(&turn, TurnStatus::Unknown, "", IN_DOUBT);
                continue;
            };
            let left = |at: SystemTime| Instant::now() + at.duration_since(SystemTime::now()).unwrap_or_default();
            let pending = Pending { turn: turn.clone(), prompt, session, expires_at: expires_at.map(left) };
            let reader = self.catalog.agent(&bound.binding.agent).ok().and_then(Reader::from_start);
            match actives.remove(&turn.id) {
                None => entry.lane.queue.push_back(pending),
                Some(SavedActive { phase, cancelled, .. }) => {
                    if let Some(reader) = reader.clone().filter(|_| phase == Phase::Ending) {
                        let end = TurnEnd { status: TurnStatus::Completed, reply: None, detail: String::new() };
                        tokio::spawn(self.clone().finish_reading(
                            Reading { reader, pending: pending.clone(), end },
                            bound.transcript.clone(),
                        ));
                        turn.update(TurnStatus::Running, "", None);
                    } else if phase != Phase::Running {
                        entry.lane.leftover = Some(Leftover::Ours);
                    }
                    let phase = if phase == Phase::Running || phase == Phase::Ending && reader.is_some() {
                        phase
                    } else {
                        Phase::InDoubt
                    };
                    entry.lane.active = Some(Active { pending, phase, reader, cancelled, interrupt_due: false });
                }
            }
            entry.lane.see(&bound.binding, &mut state.turns);
            if !std::mem::replace(&mut entry.lane.driven, true) {
                tokio::spawn(self.clone().drive(hosted));
            }
        }
    }
}
