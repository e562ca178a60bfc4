//! Whose hook it is, and what it does to the binding.

use super::order::{Place, Standing};
use super::transition::{Live, Transition, UNBOUND};
use super::{
    AgentEffect, Applied, Bindings, Certainty, ConversationEnd, EventType, Hook, Ignored, RemovalReason, Sender,
    Signal, Tie, Verdict,
};
use crate::ids::TerminalId;
use crate::text::quoted;

impl Bindings {
    /// The terminal that a hook really belongs to, where that is not the one it names.
    ///
    /// A daemon shared between terminals has the environment of the one that started it, so only the
    /// session id tells whose event it is passing on.
    pub fn reroute(&self, named: &TerminalId, hook: &Hook) -> Option<TerminalId> {
        let stray = self.terminals.get(named).and_then(|tracked| tracked.live.as_ref()?.stray_sender(hook));
        let through_daemon = match stray.as_ref().unwrap_or(&hook.sender) {
            Sender::Outside => true,
            Sender::Offshoot => !matches!(hook.signal, Signal::Attached | Signal::Detached),
            Sender::Traced(trace) => trace.relayed && hook.signal != Signal::Attached,
            Sender::Unverified | Sender::Dead => false,
        };
        let conversation = hook.conversation.as_ref().filter(|_| through_daemon)?;
        let is_its_agent = |agent: &_| hook.agent.as_ref().is_none_or(|heard| heard == agent);
        let owners = || self.map.in_conversation(conversation).filter(|it| is_its_agent(&it.agent) && !it.brief().acp);
        if owners().any(|binding| binding.terminal == *named) {
            return None;
        }
        owners().next().map(|binding| binding.terminal.clone())
    }

    /// Passes only the bound agent's own hooks, in its present conversation.
    pub(crate) fn check_source(&self, id: &TerminalId, hook: &Hook) -> Result<(), Ignored> {
        let live = self.live(id).ok_or(UNBOUND)?;
        hook.check_sender(Some(live))?;
        if live.is_source_of(hook) { Ok(()) } else { Err("it is not of the bound conversation".into()) }
    }
}

impl Hook {
    pub fn describe(&self) -> String {
        let mut text = quoted(&self.name);
        if let Some(agent) = &self.agent {
            text += &format!(" of {agent}");
        }
        if let Some(process) = self.sender.process() {
            text += &format!(" (pid {})", process.pid);
        }
        if let Some(conversation) = &self.conversation {
            text += &format!(", session {}", quoted(conversation.as_str()));
        }
        text
    }

    fn check_sender(&self, live: Option<&Live>) -> Result<(), Ignored> {
        let trace = match &self.sender {
            Sender::Unverified => return Ok(()),
            Sender::Dead => return Err("the process that sent it has ended".into()),
            Sender::Offshoot => return Err("its sender is nested under another agent in this terminal".into()),
            Sender::Outside => {
                let is_bound =
                    |live: &Live| live.binding.conversation == self.conversation && !live.is_other_agent(self);
                let bound_conversation = self.conversation.is_some() && live.is_some_and(is_bound);
                let why = "its sender is outside this terminal's process tree, and its session is not bound";
                return if bound_conversation { Ok(()) } else { Err(why.into()) };
            }
            Sender::Traced(trace) => trace,
        };
        let Some(live) = live else { return Ok(()) };
        let foreign = live.is_other_process(self) || live.is_other_agent(self);
        if foreign && live.process.is_some_and(|bound| bound != trace.agent && trace.ancestors.contains(&bound)) {
            return Err(format!("its sender is nested under the bound {}", live.binding.agent).into());
        }
        if live.is_other_process(self) && trace.background && !live.suspended {
            return Err(format!("its sender runs in the background, beside the bound {}", live.binding.agent).into());
        }
        if trace.relayed && (foreign || live.is_in_other_conversation(self) && !live.cleared) {
            return Err("it came through a detached process, for a session that is not bound here".into());
        }
        Ok(())
    }

    fn ends_conversation(&self) -> bool {
        matches!(self.signal, Signal::Detached | Signal::Cleared)
    }
}

impl Live {
    fn standing(&self) -> Standing {
        let activity = &self.activity;
        Standing {
            started_order: self.binding.started_order,
            epoch: activity.epoch,
            turns_finished: activity.turns_finished,
            is_in_turn: !activity.state.is_between_turns() && !activity.after_turn,
            holds_stop: activity.held_stop.is_some(),
        }
    }

    fn is_source_of(&self, hook: &Hook) -> bool {
        let is_elsewhere = self.is_in_other_conversation(hook) && hook.subagent.is_none();
        !self.is_other_agent(hook) && !self.is_other_process(hook) && !is_elsewhere
    }

    fn is_in_other_conversation(&self, hook: &Hook) -> bool {
        self.binding.conversation.as_ref().zip(hook.conversation.as_ref()).is_some_and(|(bound, heard)| bound != heard)
    }

    fn is_other_process(&self, hook: &Hook) -> bool {
        !self.guessed && self.process.zip(hook.sender.process()).is_some_and(|(bound, heard)| bound != heard)
    }

    /// What to take a sender for that has no line to the root, and so must not displace a known agent.
    pub(super) fn stray_sender(&self, hook: &Hook) -> Option<Sender> {
        match hook.sender.trace().filter(|_| self.is_other_process(hook))?.tie {
            Tie::Whole => None,
            Tie::Guess if hook.conversation.is_none() && !self.is_other_agent(hook) => Some(Sender::Unverified),
            Tie::Orphan | Tie::Guess => Some(Sender::Outside),
        }
    }

    fn is_other_agent(&self, hook: &Hook) -> bool {
        hook.agent.as_ref().is_some_and(|agent| *agent != self.binding.agent)
    }
}

impl Transition<'_> {
    pub fn hook(&mut self, hook: &Hook) -> Verdict {
        if self.tracked.timeline.is_repeat(hook) {
            return Err("it is a repeat of an event that has been heard".into());
        }
        // A refusal here is not remembered, since a copy from the spool may know its sender better.
        if hook.signal != Signal::CommandEnded {
            self.tracked.journal.heard_hook = true;
            hook.check_sender(self.tracked.live.as_ref())?;
            self.check_not_ended(hook)?;
        }
        let live = self.tracked.live.as_ref();
        let own = live.filter(|live| live.is_source_of(hook)).map(|live| &live.activity);
        let continues_turn = hook.turn.is_some() && own.is_some_and(|activity| activity.turn == hook.turn);
        let (before, place) = (live.map(Live::standing), self.tracked.timeline.place(hook, own));
        let verdict = match place {
            Ok(Place::Latest) if hook.signal == Signal::CommandEnded => self.command_ended(),
            Ok(Place::Latest) => self.latest_hook(hook),
            Ok(place) => self.late_hook(hook, place),
            Err(why) => Err(why.into()),
        };
        if verdict.is_ok() {
            let after = self.tracked.live.as_ref().map(Live::standing);
            self.tracked.timeline.record(hook, [before, after], continues_turn);
        } else {
            self.tracked.timeline.pass_over(hook);
        }
        verdict
    }

    /// Gives a late event of the bound agent what is left of its effect.
    fn late_hook(&mut self, hook: &Hook, place: Place) -> Verdict {
        let (live, timeline) = (self.tracked.live.as_mut().ok_or(UNBOUND)?, &mut self.tracked.timeline);
        live.has_work_left |= hook.leaves_work == Some(true);
        let (activity, effects) = (&mut live.activity, &mut self.effects);
        match place {
            _ if hook.signal == Signal::Detached && hook.subagent.is_none() => {
                live.binding.last_event = EventType::Detached;
                return self.remove(RemovalReason::Detached);
            }
            Place::Latest | Place::Unaffected => {
                if activity.hear(hook, self.now, effects).is_none() {
                    live.binding.last_event = hook.signal.event_type().unwrap_or(live.binding.last_event);
                }
            }
            Place::Confirms => {
                activity.confirm(hook, effects);
                timeline.turn_began = timeline.turn_began.min(hook.monotonic_nanos.unwrap_or(u64::MAX));
            }
            Place::ConfirmsEnded => {
                activity.confirm(hook, effects);
                match timeline.early_end.take() {
                    Some(early) if early.is_counted => effects.push(AgentEffect::TurnEnded(early.end)),
                    Some(early) => activity.count_turn(early.end, effects),
                    None => {}
                }
            }
            Place::EndsEarlierTurn => activity.count_turn(hook.turn_end(), effects),
            Place::EndsBeforeQuestion => {
                activity.count_turn(hook.turn_end(), effects);
                activity.after_turn = true;
                activity.close_questions(|question| question.subagent.is_none());
            }
        }
        let Applied(now) = self.publish()?;
        Ok(Applied(format!("{now}: it came late, and still counts")))
    }

    fn latest_hook(&mut self, hook: &Hook) -> Verdict {
        let replaces =
            self.tracked.live.as_ref().is_none_or(|live| live.is_other_agent(hook) || live.is_other_process(hook));
        if replaces {
            self.bind_from(hook)?;
        }
        let live = self.tracked.live.as_mut().ok_or(UNBOUND)?;
        if live.is_in_other_conversation(hook) && hook.subagent.is_none() {
            if hook.ends_conversation() {
                return Err("it ends a conversation other than the bound one".into());
            }
            let ending = ConversationEnd { certainty: Certainty::Superseded, process: live.process };
            self.conversations.end(&live.binding, ending, RemovalReason::Detached, self.now);
            live.activity.begin_conversation(&mut self.effects);
            live.transcript = None;
            // The folder that its shell had wandered to is not the next conversation's either.
            live.binding.began_in.take_if(|_| hook.cwd.is_some() && hook.cwd != live.binding.cwd);
            live.binding.started_at = self.now;
            live.binding.started_order = self.order;
        }
        live.binding.last_event_at = self.now;
        live.binding.event_order = self.order;
        if hook.subagent.is_none() {
            if hook.signal == Signal::Detached {
                live.binding.last_event = EventType::Detached;
                return self.remove(RemovalReason::Detached);
            }
            learn_from(hook, live, &mut self.effects);
        }
        let unmoved = live.activity.hear(hook, self.now, &mut self.effects);
        if unmoved.is_none() {
            live.binding.last_event = hook.signal.event_type().unwrap_or(live.binding.last_event);
        }
        let Applied(now) = self.publish()?;
        Ok(Applied(unmoved.map(|why| format!("{now}: {why}")).unwrap_or(now)))
    }

    fn check_not_ended(&self, hook: &Hook) -> Result<(), Ignored> {
        // With no session to go by, only the process or the sender's own word can show that it is late.
        let sender = hook.sender.process();
        let is_late = |ending: &ConversationEnd| hook.replay || sender.is_some() && sender == ending.process;
        let former = self.tracked.former.as_ref().map(|former| former.ending).filter(is_late);
        let ending = match (&hook.conversation, &self.tracked.live) {
            // A subagent may have a session of its own.
            (Some(conversation), None) if hook.subagent.is_some() => {
                self.conversations.ending(self.terminal, conversation).or(former)
            }
            (Some(conversation), _) => self.conversations.ending(self.terminal, conversation),
            (None, Some(_)) => None,
            (None, None) => former,
        };
        let Some(ending) = ending else { return Ok(()) };
        // Another process may have resumed the conversation while there was no host.
        let resumes =
            hook.was_spooled && hook.signal == Signal::Attached && sender.is_some() && sender != ending.process;
        if hook.replay && !resumes {
            return Err("it is a replay, and its session has ended".into());
        }
        let bound = self.tracked.live.as_ref().and_then(|live| live.process);
        let revives = hook.signal == Signal::Attached
            || match ending.certainty {
                Certainty::Inferred => true,
                // Some agents announce a resumed conversation only by taking a prompt in it.
                Certainty::Verified => hook.signal == Signal::Submitted && sender.is_some() && sender != ending.process,
                Certainty::Superseded => hook.signal == Signal::Submitted || sender.is_some() && sender != bound,
            };
        if revives { Ok(()) } else { Err("its session has ended, and only a start event binds that again".into()) }
    }

    fn bind_from(&mut self, hook: &Hook) -> Result<(), Ignored> {
        if hook.ends_conversation() {
            return Err("it ends an agent that is not bound".into());
        }
        let bound_agent = self.tracked.live.as_ref().map(|live| &live.binding.agent);
        let agent =
            hook.agent.as_ref().or(bound_agent).ok_or("it names no agent, and the terminal has no binding")?.clone();
        if hook.subagent.is_some() && self.is_bound() {
            return Err("a subagent's event never takes a binding".into());
        }
        let process = hook.sender.process();
        let vouched = self.tracked.spec.launch.as_ref().filter(|launch| {
            let has_token = hook.launch_token.as_ref() == Some(&launch.token);
            self.tracked.token_vouches && has_token && launch.identity.agent == agent
        });
        let former = self.tracked.former.as_ref().filter(|former| former.binding.agent == agent);
        let healed = former.filter(|former| process.is_some() && former.ending.process == process);
        let (launched, definition, reuse_key) = match (vouched, healed.map(|former| &former.binding)) {
            (Some(launch), _) => (true, Some(launch.identity.definition.clone()), launch.identity.reuse_key.clone()),
            // The very same process is still its launcher's, or a keyed agent would be handed to anyone.
            (None, Some(former)) => (false, None, former.reuse_key.clone()),
            (None, None) => (false, None, None),
        };
        let began_in = healed.and_then(|former| former.binding.began_in.clone());
        let Live { binding, guessed, .. } = self.bind(agent, process);
        binding.began_in = began_in;
        *guessed = hook.sender.trace().is_some_and(|trace| trace.tie == Tie::Guess);
        binding.launched = launched;
        binding.definition = definition;
        binding.reuse_key = reuse_key;
        Ok(())
    }
}

fn learn_from(hook: &Hook, live: &mut Live, effects: &mut Vec<AgentEffect>) {
    if let Some(trace) = hook.sender.trace() {
        live.guessed = trace.tie == Tie::Guess && (live.guessed || live.process.is_none());
        if live.process != Some(trace.agent) {
            live.process = Some(trace.agent);
            effects.push(AgentEffect::WatchProcess(live.process));
        }
        live.suspended = trace.stopped;
    }
    live.cleared = hook.signal == Signal::Cleared;
    live.learn_of_sleep(hook);
    if let Some(transcript) = &hook.transcript {
        live.transcript = Some(transcript.as_str().into());
    }
    let binding = &mut live.binding;
    binding.conversation = hook.conversation.clone().or(binding.conversation.take());
    binding.began_in = binding.began_in.take().or_else(|| hook.cwd.clone());
    binding.cwd = hook.cwd.clone().or(binding.cwd.take());
    if !binding.launched {
        binding.definition = hook.definition.clone().or(binding.definition.take());
    }
}
