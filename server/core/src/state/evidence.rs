//! Gives evidence to the bindings, and in the same step moves the terminal's turns along.

use std::sync::Arc;
use std::time::SystemTime;

use super::{Effect, Life, Origin, Reading, State};
use crate::bindings::{
    AgentEffect, Binding, Evidence, Finding, Hook, QuestionStep, RemovalReason, Route, Sender, Signal, Source, Verdict,
};
use crate::error::{Error, Result};
use crate::ids::{TerminalId, WorkspaceId};
use crate::process::ProcessId;
use crate::spec::TerminalSpec;
use crate::text::quoted;

/// When a reported event happened by the wall clock, as far as that is known.
///
/// For a hook with [`Hook::monotonic_nanos`] it is only what readers are shown. One without is ordered by it.
#[derive(Debug, Clone, Copy)]
pub enum Timing {
    Now,
    /// Its hook found no host at this time.
    Spooled(SystemTime),
    /// Its hook called at this time, and was still waiting.
    Called(SystemTime),
    /// The same, and it still waited after the binding's event of this time.
    Outlasted(SystemTime),
}

pub enum Heard {
    Judged(Verdict),
    /// An event of this time came in while the host was held up. If the hook has given up since, that event is the
    /// later one. If it still waits, ask again with [`Timing::Outlasted`].
    Overtaken(Box<Hook>, SystemTime),
}

impl State {
    pub fn binding(&self, id: &TerminalId) -> Result<&Arc<Binding>> {
        self.terminal(id)?;
        self.bindings.map().get(id).ok_or_else(|| Error::no_agent(id, "has no agent"))
    }

    pub fn apply(&mut self, id: &TerminalId, evidence: Evidence) {
        self.judge(id, evidence, self.now.wall).ok();
    }

    fn judge(&mut self, id: &TerminalId, mut evidence: Evidence, at: SystemTime) -> Verdict {
        if let Some(asked) = evidence.asked() {
            self.admit_question(id, asked);
        }
        let phase = |binding: &Arc<Binding>| (binding.state, binding.question_id.clone(), binding.turns_finished);
        let before = self.bindings.map().get(id).map(phase);
        let held_stop = self.bindings.holds_stop(id);
        let (step, was_hidden) = match &evidence {
            Evidence::Question { question_id, step, .. } => {
                (Some(*step), self.question(id, question_id).is_some_and(|it| it.question.route == Route::HookAlone))
            }
            _ => (None, false),
        };
        let mut remarks =
            if let Evidence::Hook(hook) = &mut evidence { std::mem::take(&mut hook.remarks) } else { Vec::new() };
        let last_words = match &evidence {
            Evidence::Hook(hook) if hook.signal == Signal::Detached => hook.detail.clone(),
            _ => None,
        };
        let outcome = self.bindings.apply(id, evidence, at);
        if let Some(terminal) =
            last_words.as_ref().and(outcome.verdict.as_ref().ok()).and_then(|_| self.terminals.change(id))
        {
            terminal.lane.last_words = last_words;
        }
        // What an event tells is of the turn that it ends, or else of the one that it begins.
        let has_remarks = outcome.verdict.is_ok() && !remarks.is_empty() && !self.record_remarks(id, &mut remarks, at);
        let after = self.bindings.map().get(id).map(phase);
        // The keys that answered a question still count, since they may also have ended the turn. Those from before a
        // hook was let go reached no dialog.
        let is_new_phase = match step {
            Some(QuestionStep::Reroute(Route::Keys)) => was_hidden,
            Some(QuestionStep::Closed) => false,
            // Keys from before a stop did not end the turn, as when an Esc denied only one of its calls.
            _ => before != after || !held_stop && self.bindings.holds_stop(id),
        };
        if let Some(terminal) = self.terminals.change(id).filter(|_| is_new_phase) {
            terminal.phase_since = self.now.instant;
        }
        self.follow_agent(id, outcome.effects, at);
        if has_remarks {
            self.record_remarks(id, &mut remarks, at);
        }
        let is_transient = self.terminals.get(id).is_some_and(|open| open.life == Life::Transient);
        if is_transient && self.bindings.map().get(id).is_none() {
            self.close(id, RemovalReason::TerminalExited);
        }
        outcome.verdict
    }

    /// Adds a line to Explain, for a verdict that changed no binding.
    pub fn note(&mut self, id: &TerminalId, source: Source, what: impl Into<String>, verdict: Verdict) {
        self.bindings.note(id, source, what.into(), verdict, self.now.wall);
    }

    /// Returns whether there was a binding.
    pub fn clear_binding(&mut self, id: &TerminalId) -> Result<bool> {
        self.terminal(id)?;
        // Without its binding nothing could wake it.
        if self.is_hibernated(id) {
            self.close(id, RemovalReason::Cleared);
            return Ok(true);
        }
        Ok(self.judge(id, Evidence::Cleared, self.now.wall).is_ok())
    }

    /// Applies the command-end markers that have been read and not yet applied.
    pub fn take_markers(&mut self, id: &TerminalId, commands_ended: u64) {
        if self.open_terminal(id).is_some_and(|terminal| terminal.markers_seen < commands_ended)
            && let Some(terminal) = self.terminals.change(id)
        {
            terminal.markers_seen = commands_ended;
            self.apply(id, Evidence::CommandEnded);
        }
    }

    pub fn process_exited(&mut self, id: &TerminalId, process: ProcessId) {
        if self.root(id) == Some(process) {
            self.close(id, RemovalReason::TerminalExited);
        } else {
            self.apply(id, Evidence::ProcessExited(process));
        }
    }

    /// Applies a hook that names the terminal `named`. With a `workspace`, an unknown terminal is opened as external.
    pub fn hear(
        &mut self,
        named: &TerminalId,
        workspace: Option<&WorkspaceId>,
        mut hook: Box<Hook>,
        timing: Timing,
    ) -> Result<Heard> {
        let owner = self.bindings.reroute(named, &hook);
        let terminal = owner.as_ref().unwrap_or(named);
        if hook.only_remarks {
            let at = if let Timing::Spooled(at) | Timing::Called(at) = timing { at } else { self.now.wall };
            return Ok(Heard::Judged(self.hear_remarks(terminal, hook, at)));
        }
        if hook.is_typed {
            self.change_lane(terminal, |lane, ledger| lane.put_back(ledger));
        }
        let active = self.open_terminal(terminal).and_then(|open| open.lane.active.as_ref());
        hook.prompt_is_unconfirmed = active.is_some_and(|active| active.is_on_its_way());
        hook.is_unasked &= !active.is_some_and(|active| {
            active.is_next || hook.prompt.as_ref().is_none_or(|text| active.pending.prompt.resembles(text))
        });
        if hook.signal == Signal::PlanApproved
            && self.bindings.live(terminal).is_none_or(|it| it.activity.held_stop.is_none())
        {
            hook.signal = Signal::Submitted;
        }
        let binding = self.bindings.map().get(terminal).filter(|_| hook.monotonic_nanos.is_none());
        let latest = binding.map(|binding| binding.last_event_at);
        let at = match (timing, latest) {
            (Timing::Spooled(at), Some(latest)) if at <= latest => {
                let why = "a host has heard it, or a later event";
                self.note(terminal, Source::Hook, hook.describe(), Err(why.into()));
                return Ok(Heard::Judged(Err(why.into())));
            }
            (Timing::Called(at) | Timing::Outlasted(at), Some(latest)) if at < latest => {
                return Ok(Heard::Overtaken(hook, latest));
            }
            (Timing::Spooled(at) | Timing::Called(at), _) => at,
            (Timing::Now | Timing::Outlasted(_), _) => self.now.wall,
        };
        if let Some(owner) = &owner {
            let elsewhere = format!("its session is bound in {}", quoted(owner.as_str()));
            self.note(named, Source::Hook, hook.describe(), Err(elsewhere.into()));
            hook.sender = Sender::Outside;
        } else if self.open_terminal(named).is_none() {
            let Some(workspace) = workspace.filter(|_| !named.is_host_made()) else {
                let unknown = "the terminal is unknown; pass `workspace_id`, or call RegisterTerminal first";
                let why = if named.is_host_made() { "the terminal is closed" } else { unknown };
                self.note(named, Source::Hook, hook.describe(), Err(why.into()));
                return Ok(Heard::Judged(Err(why.into())));
            };
            self.open(TerminalSpec::external(named.clone(), workspace.clone(), self.now.wall), Life::Transient)?;
        }
        Ok(Heard::Judged(self.judge(terminal, Evidence::Hook(hook), at)))
    }

    /// Lets the lane hear what the agent did, and passes that and the changed bindings on to the host.
    pub(super) fn follow_agent(&mut self, id: &TerminalId, effects: Vec<AgentEffect>, at: SystemTime) {
        self.index_questions(id);
        let is_end = |effect: &AgentEffect| matches!(effect, AgentEffect::TurnEnded(_));
        let (mut uninspectable, mut ends_ahead) = (None, effects.iter().filter(|it| is_end(it)).count() as u32);
        for effect in effects {
            let Some(terminal) = self.terminals.change(id) else { return };
            match &effect {
                AgentEffect::Check(ticket) if ticket.process.or(terminal.life.root()).is_none() => {
                    uninspectable = Some(*ticket);
                    continue;
                }
                AgentEffect::Submitted(_) => terminal.phase_since = self.now.instant,
                AgentEffect::Gone(_) if terminal.lane.active.as_ref().is_some_and(|active| active.is_on_its_way()) => {
                    self.effects.push(Effect::TakeBackPrompt(id.clone()));
                }
                _ => {}
            }
            let end = terminal.lane.hear(&effect, &mut self.ledger);
            if let Some((end, active)) = end.zip(terminal.lane.active.as_ref()) {
                let (active, bound) = (active.clone(), self.bindings.bound(id));
                self.effects.push(Effect::ReadTranscript(Reading { terminal: id.clone(), active, bound, end }.into()));
            }
            self.record_step(id, &effect, ends_ahead, at);
            ends_ahead -= u32::from(is_end(&effect));
            self.effects.push(Effect::Agent(id.clone(), effect));
        }
        self.record_standing(id, Origin::Agent, at);
        let Some(terminal) = self.terminals.change(id) else { return };
        if let Some(binding) = self.bindings.map().get(id) {
            terminal.lane.see(binding, &mut self.ledger);
        }
        let (changes, watchers) = self.bindings.take_news();
        self.effects.extend(changes.into_iter().map(Effect::Published));
        self.effects.extend(watchers.into_iter().map(Effect::WakeWatcher));
        if let Some(ticket) = uninspectable {
            self.apply(id, Evidence::Checked(ticket, Finding::Uninspectable));
        }
    }
}
