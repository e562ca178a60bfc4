//! Drives the state machine with no process and no clock, and puts the outcome in a few words.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::bindings::*;
use crate::ids::*;
use crate::process::ProcessId;
use crate::spec::{LaunchIdentity, LaunchSpec, TerminalSpec};

pub const TOKEN: &str = "token";

pub fn process(pid: i32) -> ProcessId {
    ProcessId { pid, started: 1 }
}

/// A launched terminal, whose token is [`TOKEN`].
pub fn spec(id: TerminalId, workspace: &str) -> Arc<TerminalSpec> {
    let launch = LaunchSpec {
        hibernate_after: None,
        brief: None,
        token: TokenHash(TOKEN.into()),
        identity: identity(),
        timeout: Duration::from_secs(10),
        idle_timeout: None,
        may_trust: false,
        in_default_home: false,
        policy: None,
        hooks_installed: false,
    };
    let (workspace, created_at) = (WorkspaceId::new(workspace).unwrap(), SystemTime::UNIX_EPOCH);
    let (command, cwd) = ("a".into(), "/".into());
    Arc::new(TerminalSpec { id, workspace, created_at, command, cwd, owner: None, launch: Some(launch) })
}

pub fn identity() -> LaunchIdentity {
    LaunchIdentity {
        agent: AgentId::new("a").unwrap(),
        definition: DefinitionId::new("custom:launch").unwrap(),
        reuse_key: ReuseKey::optional("key").unwrap(),
        resumed: None,
    }
}

/// An event of agent `a` in session `s1`, with no sender to check.
pub fn hook(signal: Signal) -> Hook {
    Hook { signal, ..Hook::default() }.of("a").in_conversation("s1")
}

impl Hook {
    pub fn of(self, agent: &str) -> Self {
        Self { agent: AgentId::optional(agent).unwrap(), ..self }
    }

    pub fn in_conversation(self, conversation: &str) -> Self {
        Self { conversation: ConversationId::optional(conversation).unwrap(), ..self }
    }

    pub fn sent_by(self, sender: Sender) -> Self {
        Self { sender, ..self }
    }

    pub fn by(self, pid: i32) -> Self {
        self.sent_by(Sender::Traced(trace(pid)))
    }

    pub fn with_token(self, token: &str) -> Self {
        Self { launch_token: Some(TokenHash(token.into())), ..self }
    }
}

pub fn trace(pid: i32) -> Trace {
    Trace {
        agent: process(pid),
        ancestors: Vec::new(),
        background: false,
        stopped: false,
        relayed: false,
        tie: Tie::Whole,
    }
}

#[derive(Debug, Clone)]
pub enum Move {
    Give(Evidence),
    /// The oldest check that was asked for comes back with this.
    Finds(Finding),
}

impl From<Hook> for Move {
    fn from(hook: Hook) -> Self {
        Self::Give(Evidence::Hook(hook.into()))
    }
}

impl From<Evidence> for Move {
    fn from(evidence: Evidence) -> Self {
        Self::Give(evidence)
    }
}

impl From<Finding> for Move {
    fn from(finding: Finding) -> Self {
        Self::Finds(finding)
    }
}

pub struct Rig {
    pub bindings: Bindings,
    pub terminal: TerminalId,
    pub checks: VecDeque<Ticket>,
    /// The process whose exit the host would be waiting for.
    watched: Option<ProcessId>,
    removed: Option<RemovalReason>,
    /// Runs backwards, so that nothing can be ordered by it.
    now: SystemTime,
}

impl Rig {
    pub fn new() -> Self {
        let terminal = TerminalId::from_random(1);
        let mut bindings = Bindings::new(
            "run".into(),
            FeedSizes::default(),
            crate::Limits { resumable_sessions: 3, ..Default::default() },
        );
        bindings.open(spec(terminal.clone(), "w"), true);
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000);
        Self { bindings, terminal, checks: VecDeque::new(), watched: None, removed: None, now }
    }

    pub fn play(&mut self, step: impl Into<Move>) {
        let evidence = match step.into() {
            Move::Give(evidence) => evidence,
            Move::Finds(finding) => Evidence::Checked(self.checks.pop_front().expect("a check is running"), finding),
        };
        self.now -= Duration::from_secs(1);
        for effect in self.bindings.apply(&self.terminal, evidence, self.now).effects {
            match effect {
                AgentEffect::Check(ticket) => self.checks.push_back(ticket),
                AgentEffect::WatchProcess(process) => self.watched = process,
                AgentEffect::Gone(reason) => self.removed = Some(reason),
                _ => {}
            }
        }
        assert_eq!(self.watched.map(|process| process.pid), self.binding().and_then(|binding| binding.pid));
    }

    pub fn binding(&self) -> Option<&Binding> {
        self.bindings.map().get(&self.terminal).map(AsRef::as_ref)
    }

    pub fn outcome(&self) -> String {
        let words = match self.binding() {
            None => vec![Some(self.removed.map_or("unbound".into(), |reason| format!("removed {reason:?}")))],
            Some(binding) => vec![
                Some(binding.agent.to_string()),
                binding.conversation.as_ref().map(ToString::to_string),
                Some(binding.state.name()),
                binding.pid.map(|pid| format!("pid={pid}")),
                binding.launched.then(|| "launched".into()),
                binding.definition.as_ref().map(ToString::to_string),
                binding.reuse_key.as_ref().map(ToString::to_string),
            ],
        };
        let checking = self.checks.iter().map(|_| "checking".into());
        words.into_iter().flatten().chain(checking).collect::<Vec<_>>().join(" ")
    }
}

/// A test for each row: `name: [moves] => "outcome";`.
macro_rules! table {
    ($($name:ident: [$($step:expr),+ $(,)?] => $outcome:literal;)+) => {$(
        #[test]
        fn $name() {
            let mut rig = Rig::new();
            $(rig.play($step);)+
            assert_eq!(rig.outcome(), $outcome, "{:#?}", rig.bindings.journal(&rig.terminal));
        }
    )+};
}
pub(super) use table;
