//! The whole state on a virtual clock.

mod adoption;
mod changes;
mod hibernation;
mod lanes;
mod launches;
mod order;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::*;
use crate::bindings::tests::rig;
use crate::bindings::{Evidence, Hook};
use crate::ids::ConversationId;
use crate::turns::Prompt;

pub const ROOT: ProcessId = ProcessId { pid: 100, started: 1 };

pub struct Rig {
    pub state: State,
    pub now: Now,
    /// A launch of the agent `a`.
    pub spec: Arc<TerminalSpec>,
    pub turns: Vec<TurnId>,
    /// Those of the latest change.
    pub effects: Vec<Effect>,
}

impl Rig {
    pub fn empty() -> Self {
        #[allow(clippy::disallowed_methods, reason = "an `Instant` has no other origin")]
        let now = Now { wall: SystemTime::UNIX_EPOCH, instant: Instant::now() };
        let (state, spec) =
            (State::new("run".into(), Limits::default(), now), rig::spec(TerminalId::from_random(1), "w"));
        Self { state, now, spec, turns: Vec::new(), effects: Vec::new() }
    }

    pub fn launching() -> Self {
        let mut rig = Self::empty();
        let spec = rig.spec.clone();
        rig.change(|state, _| state.begin_launch(&spec)).unwrap();
        rig.change(|state, id| state.spawned(id, ROOT));
        rig
    }

    /// Its agent is pid 7, in the conversation `s1`.
    pub fn ready() -> Self {
        let mut rig = Self::launching();
        rig.hear(rig::hook(crate::bindings::Signal::Attached).by(7).with_token(rig::TOKEN));
        let spec = rig.spec.clone();
        assert!(rig.change(|state, _| state.launch_is_ready(&spec, None, true)));
        rig
    }

    pub fn pass(&mut self, span: Duration) {
        self.now = Now { wall: self.now.wall + span, instant: self.now.instant + span };
    }

    pub fn change<T>(&mut self, act: impl FnOnce(&mut State, &TerminalId) -> T) -> T {
        let outcome;
        (outcome, self.effects) = self.state.change(self.now, |state| act(state, &self.spec.id));
        outcome
    }

    pub fn hear(&mut self, hook: Hook) {
        self.change(|state, id| state.apply(id, Evidence::Hook(hook.into())));
    }

    pub fn obey(&mut self, order: Order) {
        self.change(|state, id| state.obey(id, order));
    }

    /// Each prompt may wait for a minute more than the one before.
    pub fn queue(&mut self, text: &str, conversation: Option<ConversationId>) {
        let count = self.turns.len() as u64 + 1;
        let request = PromptRequest {
            terminal: self.spec.id.clone(),
            prompt: Prompt::new(text, false).into(),
            fingerprint: 0,
            request_id: None,
            queue_timeout: Some(Duration::from_secs(60 * count)),
            refuse_if_busy: false,
            conversation,
        };
        let id = self.change(|state, _| state.prompt(request, TurnId::from_random(count), None)).unwrap();
        self.turns.push(id);
    }

    pub fn activate(&mut self, transcript: Option<crate::turns::TranscriptMark>) {
        self.obey(Order::Activate(self.state.binding(&self.spec.id).unwrap().clone(), transcript));
    }

    pub fn progress(&self) -> Vec<Progress> {
        self.turns.iter().map(|id| self.state.turn(id).unwrap().1).collect()
    }
}
