//! One step of the state machine, for one terminal.

use std::sync::Arc;
use std::time::SystemTime;

use super::{
    Activity, AgentEffect, AgentState, Applied, Binding, BindingMap, Certainty, Change, Checks, ConversationEnd,
    EndedConversations, EventType, Evidence, Journal, Outcome, Question, QuestionStep, RemovalReason, Sighting, Sleep,
    Source, Timeline, Verdict,
};
use crate::ids::{AgentId, ConversationId, TerminalId};
use crate::process::ProcessId;
use crate::spec::{LaunchIdentity, TerminalSpec};
use crate::text::quoted;

pub(super) struct TrackedTerminal {
    pub spec: Arc<TerminalSpec>,
    /// The launched command still runs, so a hook with its token is the launched agent.
    pub token_vouches: bool,
    pub live: Option<Live>,
    pub former: Option<Former>,
    pub checks: Checks,
    pub journal: Journal,
    pub timeline: Timeline,
}

/// A bound agent.
#[derive(Clone)]
pub struct Live {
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
    pub question_prefix: String,
    pub sleep: Sleep,
    /// Its latest conversation that it could resume. Kept only where it may hibernate.
    pub resumable: Option<ConversationId>,
    /// Its latest stop named work that goes on, or is planned for later.
    pub has_work_left: bool,
    /// Its first prompt came with its command.
    pub took_own_prompt: bool,
}

impl Live {
    pub(crate) fn question_id(&self, question: &Question) -> String {
        question.id(&self.question_prefix)
    }
}

/// The terminal's last removed agent.
#[derive(Clone)]
pub struct Former {
    pub binding: Arc<Binding>,
    pub ending: ConversationEnd,
}

pub(super) struct Transition<'a> {
    pub terminal: &'a TerminalId,
    pub tracked: &'a mut TrackedTerminal,
    pub map: &'a mut BindingMap,
    pub conversations: &'a mut EndedConversations,
    pub now: SystemTime,
    pub order: u64,
    pub effects: Vec<AgentEffect>,
}

pub(super) const UNBOUND: &str = "the terminal has no binding";

impl Transition<'_> {
    pub fn run(mut self, evidence: Evidence) -> Outcome {
        if self.tracked.live.as_ref().is_some_and(|live| live.sleep.ignores(&evidence)) {
            let verdict: Verdict = Err("the agent is hibernated".into());
            if let Evidence::Hook(hook) = evidence {
                self.record(Source::Hook, hook.describe(), verdict.clone());
            }
            return Outcome { verdict, effects: self.effects };
        }
        let (source, what, verdict) = match evidence {
            Evidence::Sleep(Sleep::Asleep) => (Source::Launch, "it hibernates".into(), self.sleep(Sleep::Asleep)),
            Evidence::Sleep(sleep) => (Source::Launch, "it is woken".into(), self.sleep(sleep)),
            Evidence::Hook(mut hook) => {
                let what = hook.describe();
                if let Some(sender) = self.tracked.live.as_ref().and_then(|live| live.stray_sender(&hook)) {
                    hook.sender = sender;
                }
                (Source::Hook, what, self.hook(&hook))
            }
            Evidence::Ready { identity, process } => {
                (Source::Launch, format!("{} is ready", identity.agent), self.ready(identity, process))
            }
            Evidence::CommandEnded => (Source::Marker, "a command ended".into(), self.command_ended()),
            Evidence::JobMayHaveChanged => return Outcome { verdict: self.check_job(), effects: self.effects },
            Evidence::Checked(ticket, found) => (Source::Check, found.describe().into(), self.checked(ticket, found)),
            Evidence::ProcessExited(agent) => (Source::Process, format!("pid {} ended", agent.pid), self.exited(agent)),
            Evidence::Sighting(sighting) => (sighting.source, sighting.description.clone(), self.sighted(&sighting)),
            Evidence::Question { question_id, step, source, how } => {
                (source, self.move_question(&question_id, step), Ok(Applied(how)))
            }
            Evidence::Cleared => (Source::Caller, "ClearBinding".into(), self.remove(RemovalReason::Cleared)),
        };
        self.record(source, what, verdict.clone());
        Outcome { verdict, effects: self.effects }
    }

    pub fn record(&mut self, source: Source, what: String, verdict: Verdict) {
        self.tracked.journal.record(self.now, source, what, verdict);
    }

    pub fn is_bound(&self) -> bool {
        self.tracked.live.is_some()
    }

    fn ready(&mut self, identity: LaunchIdentity, process: Option<ProcessId>) -> Verdict {
        if self.tracked.live.as_ref().is_none_or(|live| live.binding.agent != identity.agent) {
            let launched = self.tracked.token_vouches;
            let live = self.bind(identity.agent, process);
            live.guessed = true;
            live.binding.launched = launched;
        }
        let live = self.tracked.live.as_mut().ok_or(UNBOUND)?;
        if !std::mem::take(&mut live.sleep).is_awake() {
            live.guessed |= live.process.is_none();
            live.process = live.process.or(process);
            // Also for a known process, since its exit counted for nothing until now.
            self.effects.push(AgentEffect::WatchProcess(live.process));
        }
        live.binding.definition = Some(identity.definition);
        live.binding.reuse_key = identity.reuse_key;
        live.binding.conversation = live.binding.conversation.take().or(identity.resumed);
        self.publish()
    }

    fn exited(&mut self, process: ProcessId) -> Verdict {
        match &self.tracked.live {
            Some(live) if live.process == Some(process) => self.remove(RemovalReason::ProcessExited),
            _ => Err("it is not the bound agent's process".into()),
        }
    }

    fn sighted(&mut self, sighting: &Sighting) -> Verdict {
        let live = self.tracked.live.as_mut().ok_or(UNBOUND)?;
        live.activity.see(sighting, self.now, &mut self.effects)?;
        self.publish()
    }

    /// Returns what Explain calls the question. A quick agent's own word of the answer may have closed it already.
    fn move_question(&mut self, id: &str, step: QuestionStep) -> String {
        let found = self.tracked.live.as_mut().and_then(|live| {
            let question = live.activity.questions.iter().find(|open| live.question_id(open) == id)?.clone();
            Some((live, question))
        });
        let Some((live, question)) = found else { return format!("question {id}") };
        live.activity.move_question(question.number, step, &mut self.effects);
        self.publish().ok();
        format!("question {id}: {}", quoted(&question.content.text))
    }

    /// Starts a binding in place of any other. It is published by [`Self::publish`].
    pub fn bind(&mut self, agent: AgentId, process: Option<ProcessId>) -> &mut Live {
        if let Some(old) = self.tracked.live.take() {
            let ending = ConversationEnd { certainty: Certainty::Superseded, process: old.process };
            self.conversations.end(&old.binding, ending, RemovalReason::ProcessExited, self.now);
            self.effects.push(AgentEffect::Gone(RemovalReason::ProcessExited));
        }
        self.effects.extend([AgentEffect::WatchProcess(process), AgentEffect::Began]);
        let spec = &self.tracked.spec;
        let binding = Binding {
            terminal: self.terminal.clone(),
            workspace: spec.workspace.clone(),
            agent,
            conversation: None,
            definition: None,
            started_at: self.now,
            last_event_at: self.now,
            last_event: EventType::Attached,
            state: AgentState::Idle,
            state_since: self.now,
            cwd: Some(spec.cwd.clone()).filter(|_| !spec.is_external()),
            began_in: None,
            detail: String::new(),
            question_id: None,
            turns_finished: 0,
            last_turn_status: None,
            pid: None,
            launched: false,
            external: spec.is_external(),
            hibernated: false,
            reuse_key: None,
            owner: spec.owner.clone(),
            brief: spec.launch.as_ref().and_then(|launch| launch.brief.clone()),
            started_order: self.order,
            event_order: self.order,
        };
        self.tracked.live.insert(Live {
            binding,
            process,
            guessed: false,
            suspended: false,
            cleared: false,
            activity: Activity::default(),
            transcript: None,
            sleep: Sleep::Awake,
            resumable: None,
            has_work_left: false,
            took_own_prompt: false,
            question_prefix: format!("q-{}-{}", self.map.feed.run, self.order),
        })
    }

    /// Brings the map up to date with the bound agent.
    pub fn publish(&mut self) -> Verdict {
        self.note_resumable();
        let live = self.tracked.live.as_mut().ok_or(UNBOUND)?;
        let oldest = live.activity.shown_questions().next().map(|question| live.question_id(question));
        let Live { binding, activity, process, suspended, sleep, .. } = live;
        let state = if *suspended { AgentState::Suspended } else { activity.state };
        if state != binding.state {
            binding.state = state;
            binding.state_since = self.now;
        }
        binding.detail = if *suspended { String::new() } else { activity.detail.clone() };
        binding.question_id = oldest.filter(|_| state == AgentState::Waiting);
        binding.turns_finished = activity.turns_finished;
        binding.last_turn_status = activity.last_turn_status;
        binding.hibernated = !sleep.is_awake();
        binding.pid = process.filter(|_| sleep.is_awake()).map(|process| process.pid);

        let known = self.map.get(self.terminal);
        let verb = match known {
            Some(known) if known.started_order == binding.started_order && known.state == state => "stays",
            Some(known) if known.started_order == binding.started_order => "is now",
            _ => "is bound as",
        };
        if known.is_none_or(|known| **known != *binding) {
            self.conversations.revive(binding);
            self.map.commit(Change::Upserted(Arc::new(binding.clone())));
        }
        Ok(Applied(format!("{} {verb} {}", binding.agent, state.name())))
    }

    pub fn remove(&mut self, reason: RemovalReason) -> Verdict {
        let live = self.tracked.live.take().ok_or(UNBOUND)?;
        // Disposal only forgets an external terminal, so its agent lives on.
        let forgotten = live.binding.external && reason == RemovalReason::TerminalDisposed;
        let certainty = if reason.is_verified() && !forgotten { Certainty::Verified } else { Certainty::Inferred };
        let ending = ConversationEnd { certainty, process: live.process };
        let binding = Arc::new(live.binding);
        self.conversations.end(&binding, ending, reason, self.now);
        self.map.commit(Change::Removed(binding.clone(), reason));
        self.effects.extend([AgentEffect::WatchProcess(None), AgentEffect::Gone(reason)]);
        let verdict = format!("{} is removed: {}", binding.agent, reason.describe());
        self.tracked.former = Some(Former { binding, ending });
        Ok(Applied(verdict))
    }
}
