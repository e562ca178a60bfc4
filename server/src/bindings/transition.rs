//! One step of the state machine, for one terminal.

use std::{sync::Arc, time::SystemTime};

use serde::{Deserialize, Serialize};

use super::{
    TerminalFacts,
    activity::Activity,
    checks::Checks,
    evidence::{Effect, Evidence, Outcome, ProcessId, Sighting, Stamp, Verdict},
    journal::Journal,
    map::BindingMap,
    model::{AgentState, Binding, Change, EventType, RemovalReason},
    sessions::{Certainty, EndedSessions, Ending},
};
use crate::ids::{AgentId, TerminalId};

pub(super) struct Tracked {
    pub facts: TerminalFacts,
    pub live: Option<Live>,
    pub former: Option<Former>,
    pub checks: Checks,
    pub journal: Journal,
}

/// A bound agent.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Live {
    /// What the next publication starts from.
    pub binding: Binding,
    pub process: Option<ProcessId>,
    /// The process is a guess; a hook that can be traced knows better.
    pub guessed: bool,
    pub suspended: bool,
    /// It said that its conversation ended, so another is expected.
    pub cleared: bool,
    pub activity: Activity,
    pub transcript: Option<Arc<str>>,
    /// Makes its question ids unlike those of any other agent.
    question_prefix: String,
}

/// The terminal's last removed agent.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Former {
    pub binding: Arc<Binding>,
    pub ending: Ending,
}

impl Tracked {
    pub fn new(facts: TerminalFacts, journal: Journal) -> Self {
        Self { facts, live: None, former: None, checks: Checks::default(), journal }
    }
}

pub(super) struct Transition<'a> {
    pub terminal: &'a TerminalId,
    pub tracked: &'a mut Tracked,
    pub map: &'a mut BindingMap,
    pub sessions: &'a mut EndedSessions,
    pub now: SystemTime,
    pub order: u64,
    pub effects: Vec<Effect>,
}

pub(super) const UNBOUND: &str = "the terminal has no binding";

impl Transition<'_> {
    pub fn run(mut self, evidence: Evidence) -> Outcome {
        let (source, what, verdict) = match evidence {
            Evidence::Hook(mut hook) => {
                let what = hook.describe();
                if let Some(sender) = self.tracked.live.as_ref().and_then(|live| live.stray_sender(&hook)) {
                    hook.sender = sender;
                }
                ("hook", what, self.hook(&hook))
            }
            Evidence::Ready { stamp, process } => {
                ("launch", format!("{} is ready", stamp.agent), self.ready(stamp, process))
            }
            Evidence::CommandEnded => ("marker", "a command ended".into(), self.command_ended()),
            Evidence::JobMayHaveChanged => {
                let verdict = self.check_job();
                return Outcome { verdict, effects: self.effects };
            }
            Evidence::Checked(ticket, finding) => ("check", finding.describe().into(), self.checked(ticket, finding)),
            Evidence::ProcessExited(process) => ("process", format!("pid {} ended", process.pid), self.exited(process)),
            Evidence::Sighting(sighting) => (sighting.source, sighting.description.clone(), self.sighted(&sighting)),
            Evidence::Cleared => ("caller", "ClearBinding".into(), self.remove(RemovalReason::Cleared)),
        };
        self.record(source, what, verdict.clone());
        Outcome { verdict, effects: self.effects }
    }

    pub fn record(&mut self, source: &'static str, what: String, verdict: Verdict) {
        self.tracked.journal.record(self.now, source, what, verdict);
    }

    pub fn is_bound(&self) -> bool {
        self.tracked.live.is_some()
    }

    fn ready(&mut self, stamp: Stamp, process: Option<ProcessId>) -> Verdict {
        if self.tracked.live.as_ref().is_none_or(|live| live.binding.agent != stamp.agent) {
            let launched = self.tracked.facts.authority.is_some();
            let live = self.bind(stamp.agent, process);
            live.guessed = true;
            live.binding.launched = launched;
        }
        let live = self.tracked.live.as_mut().ok_or(UNBOUND)?;
        live.binding.definition = Some(stamp.definition);
        live.binding.reuse_key = stamp.reuse_key;
        live.binding.session = live.binding.session.take().or(stamp.resumed);
        self.publish()
    }

    pub fn exited(&mut self, process: ProcessId) -> Verdict {
        match &self.tracked.live {
            Some(live) if live.process == Some(process) => self.remove(RemovalReason::ProcessExited),
            _ => Err("it is not the bound agent's process".into()),
        }
    }

    fn sighted(&mut self, sighting: &Sighting) -> Verdict {
        let live = self.tracked.live.as_mut().ok_or(UNBOUND)?;
        live.activity.see(sighting, &mut self.effects)?;
        self.publish()
    }

    /// Starts a binding in place of any other. It is published by [`Self::publish`].
    pub fn bind(&mut self, agent: AgentId, process: Option<ProcessId>) -> &mut Live {
        if let Some(old) = self.tracked.live.take() {
            let ending = Ending { certainty: Certainty::Superseded, process: old.process };
            self.sessions.end(&old.binding, ending, RemovalReason::ProcessExited, self.now);
            self.effects.push(Effect::Gone(RemovalReason::ProcessExited));
        }
        self.effects.extend([Effect::WatchProcess(process), Effect::Began]);
        let facts = &self.tracked.facts;
        let binding = Binding {
            terminal: self.terminal.clone(),
            workspace: facts.workspace.clone(),
            agent,
            session: None,
            definition: None,
            started_at: self.now,
            last_event_at: self.now,
            last_event: EventType::Attached,
            state: AgentState::Idle,
            state_since: self.now,
            cwd: facts.cwd.clone(),
            detail: String::new(),
            question_id: None,
            turns_finished: 0,
            last_turn_status: None,
            pid: None,
            launched: false,
            external: facts.external,
            reuse_key: None,
            owner: facts.owner.clone(),
            started_order: self.order,
            event_order: self.order,
        };
        self.tracked.live.insert(Live {
            binding,
            process,
            guessed: false,
            suspended: false,
            cleared: false,
            activity: Activity::new(),
            transcript: None,
            question_prefix: format!("q-{}-{}", self.map.feed().run(), self.order),
        })
    }

    /// Brings the map up to date with the bound agent.
    pub fn publish(&mut self) -> Verdict {
        let Live { binding, activity, process, suspended, question_prefix, .. } =
            self.tracked.live.as_mut().ok_or(UNBOUND)?;
        let state = if *suspended { AgentState::Suspended } else { activity.state };
        if state != binding.state {
            binding.state = state;
            binding.state_since = self.now;
        }
        binding.detail = if *suspended { String::new() } else { activity.detail.clone() };
        binding.question_id =
            (state == AgentState::Waiting).then(|| format!("{question_prefix}-{}", activity.questions_asked));
        binding.turns_finished = activity.turns_finished;
        binding.last_turn_status = activity.last_turn_status;
        binding.pid = process.map(|process| process.pid);

        let known = self.map.get(self.terminal);
        let verb = match known {
            Some(known) if known.started_order == binding.started_order && known.state == state => "stays",
            Some(known) if known.started_order == binding.started_order => "is now",
            _ => "is bound as",
        };
        if known.is_none_or(|known| **known != *binding) {
            self.sessions.revive(binding);
            self.map.commit(Change::Upserted(Arc::new(binding.clone())));
        }
        Ok(format!("{} {verb} {}", binding.agent, state.name()))
    }

    pub fn remove(&mut self, reason: RemovalReason) -> Verdict {
        let live = self.tracked.live.take().ok_or(UNBOUND)?;
        // Disposal only forgets an external terminal, so its agent lives on.
        let forgotten = live.binding.external && reason == RemovalReason::TerminalDisposed;
        let certainty = if reason.is_verified() && !forgotten { Certainty::Verified } else { Certainty::Inferred };
        let ending = Ending { certainty, process: live.process };
        let binding = Arc::new(live.binding);
        self.sessions.end(&binding, ending, reason, self.now);
        self.map.commit(Change::Removed(binding.clone(), reason));
        self.effects.extend([Effect::WatchProcess(None), Effect::Gone(reason)]);
        let verdict = format!("{} is removed: {}", binding.agent, reason.describe());
        self.tracked.former = Some(Former { binding, ending });
        Ok(verdict)
    }
}
