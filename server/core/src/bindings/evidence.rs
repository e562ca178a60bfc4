//! What goes into the state machine, and what comes out.

use std::sync::Arc;

use serde::Deserialize;

use super::{Asked, EventType, QuestionStep, RemovalReason, Sleep, Source, TurnStatus, Verdict};
use crate::ids::{AgentId, ConversationId, DefinitionId, TokenHash};
use crate::process::ProcessId;
use crate::questions::Content;
use crate::remarks::Remark;
use crate::spec::LaunchIdentity;

#[derive(Debug, Clone)]
pub enum Evidence {
    Hook(Box<Hook>),
    /// A launch met its agent's readiness rule.
    Ready {
        identity: LaunchIdentity,
        process: Option<ProcessId>,
    },
    /// A command-end marker, or the launched command's exit.
    CommandEnded,
    /// The agent may have been stopped or continued.
    JobMayHaveChanged,
    Checked(Ticket, Finding),
    ProcessExited(ProcessId),
    Sighting(Sighting),
    /// The host answered a question, or changed how it can be. `how` says so in Explain.
    Question {
        question_id: String,
        step: QuestionStep,
        source: Source,
        how: String,
    },
    Cleared,
    /// The host is ending the agent's processes, or starting them again.
    Sleep(Sleep),
}

impl Evidence {
    pub(crate) fn asked(&mut self) -> Option<&mut Asked> {
        match self {
            Self::Hook(hook) => hook.asked.as_mut(),
            Self::Sighting(sighting) => sighting.asked.as_mut(),
            _ => None,
        }
    }
}

/// What an event means, whatever its agent calls it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    Attached,
    /// The agent took a prompt.
    Submitted,
    /// The same, but after a plan it is the agent's own word for "approved", and the plan's turn goes on.
    PlanApproved,
    /// It works, though not because it just took a prompt.
    Working,
    ToolStarted,
    ToolFinished,
    Question,
    Answered,
    /// The turn is over once no subagent runs.
    Stop,
    /// The turn is over, and the agent says that no subagent runs.
    FinalStop,
    Failed,
    Interrupted,
    SubagentStarted,
    SubagentStopped,
    /// The agent is there; its state is unchanged.
    #[default]
    Alive,
    /// The conversation ended but the agent stays.
    Cleared,
    Detached,
    CommandEnded,
}

impl Signal {
    /// It ends a turn, or a subagent's run.
    pub fn is_end(self) -> bool {
        matches!(self, Self::Stop | Self::FinalStop | Self::Failed | Self::Interrupted)
    }

    pub(super) fn event_type(self) -> Option<EventType> {
        match self {
            Self::Attached => Some(EventType::Attached),
            Self::Submitted
            | Self::PlanApproved
            | Self::Working
            | Self::ToolStarted
            | Self::ToolFinished
            | Self::Answered => Some(EventType::Start),
            Self::Question => Some(EventType::PermissionRequest),
            Self::Stop | Self::FinalStop | Self::Interrupted => Some(EventType::Stop),
            Self::Failed => Some(EventType::Failed),
            Self::Detached => Some(EventType::Detached),
            Self::SubagentStarted | Self::SubagentStopped | Self::Alive | Self::Cleared | Self::CommandEnded => None,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Hook {
    /// The same in every copy of the event.
    pub id: Option<u64>,
    /// When it happened, on a clock that all processes of one boot share and that never steps. It is above 0.
    pub monotonic_nanos: Option<u64>,
    /// The event as the agent spelled it.
    pub name: String,
    pub signal: Signal,
    pub agent: Option<AgentId>,
    pub conversation: Option<ConversationId>,
    pub definition: Option<DefinitionId>,
    pub launch_token: Option<TokenHash>,
    pub cwd: Option<Arc<str>>,
    /// The subagent that this is about, if not the agent itself.
    pub subagent: Option<String>,
    /// The agent's own id for the turn.
    pub turn: Option<String>,
    /// Tells one tool call from its siblings.
    pub tool: Option<u64>,
    /// Why the turn failed, or why the agent ended.
    pub detail: Option<String>,
    pub asked: Option<Asked>,
    /// The call that it announces, for an agent that may ask about it without a hook.
    pub call: Option<Arc<Content>>,
    pub prompt: Option<String>,
    pub reply: Option<String>,
    pub transcript: Option<String>,
    /// What it tells for the history.
    pub remarks: Vec<Remark>,
    /// That is all that it tells.
    pub only_remarks: bool,
    /// Whether work goes on after this stop, or is planned for later. `None` if it does not tell.
    pub leaves_work: Option<bool>,
    /// It confirms a prompt that nobody typed or sent.
    pub is_unasked: bool,
    /// Its agent knows that a person gave this prompt, and that it will not take one that is on its way.
    pub is_typed: bool,
    /// It is a stop, and its agent does not look at rest yet.
    pub is_proposal: bool,
    /// Its prompt or its reply is not whole.
    pub is_cut: bool,
    /// The terminal has a prompt on its way in. `State::hear` sets this.
    pub prompt_is_unconfirmed: bool,
    pub replay: bool,
    /// It is a replay that no host has seen before.
    pub was_spooled: bool,
    pub sender: Sender,
}

/// Where a hook came from, by the process table.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Sender {
    /// Nothing to check it by, so it is taken at its word.
    #[default]
    Unverified,
    /// The process that it names has ended.
    Dead,
    /// Not from the terminal that it names.
    Outside,
    /// From a detached copy of the agent under another one: a nested run, or a daemon.
    Offshoot,
    Traced(Trace),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trace {
    pub agent: ProcessId,
    /// From the agent's parent up to the terminal's root.
    pub ancestors: Vec<ProcessId>,
    /// The agent is a job that does not have the terminal.
    pub background: bool,
    pub stopped: bool,
    /// It came through a process that left the terminal, which may be a daemon serving other terminals.
    pub relayed: bool,
    pub tie: Tie,
}

/// How well a sender is tied to its terminal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tie {
    /// Its line of parents is unbroken.
    Whole,
    /// It has lost a parent, so whether it is nested cannot be seen.
    Orphan,
    /// The hook has lost its parents, so the job in front stands in for the agent.
    Guess,
}

impl Sender {
    pub(super) fn trace(&self) -> Option<&Trace> {
        if let Self::Traced(trace) = self { Some(trace) } else { None }
    }

    pub(super) fn process(&self) -> Option<ProcessId> {
        self.trace().map(|trace| trace.agent)
    }
}

/// A step read from the screen or from typed input.
#[derive(Debug, Clone)]
pub struct Sighting {
    pub step: Step,
    /// Why the turn failed.
    pub detail: Option<String>,
    pub asked: Option<Asked>,
    /// One that comes from typed input counts even while subagents run.
    pub source: Source,
    /// The agent's epoch when the screen was read. A hook since then outranks it.
    pub epoch: u64,
    pub description: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// It took a prompt, of which no hook tells.
    Prompted,
    Working,
    Waiting,
    Completed,
    /// It is at rest, so a stop that was held back is the end of its turn.
    Rested,
    /// It is at rest and never said that it stopped, as when a hook refused the prompt. That may be back in its box.
    Refused,
    Interrupted,
    Failed,
}

/// Asks for a look at the process table, and later tells whether the answer is still current.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ticket {
    /// The agent's process, if known. Otherwise the terminal's jobs are looked at.
    pub process: Option<ProcessId>,
    /// How many looks in a row failed before this one.
    pub failures: u32,
    pub(super) requests: u64,
    pub(super) event_order: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Finding {
    Running,
    Stopped,
    Gone,
    OtherInFront,
    StoppedJob,
    ShellInFront,
    Unreadable,
    Uninspectable,
}

/// What a step means for those who follow the agent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AgentEffect {
    /// Report when this process ends, instead of any earlier one.
    WatchProcess(Option<ProcessId>),
    Check(Ticket),
    /// The agent confirmed a prompt, with its text if it told.
    Submitted(Option<String>),
    /// The prompt of the turn that is about to end may be back in the input box.
    PromptReturned,
    TurnEnded(TurnEnd),
    /// The question with this number opened, or was taken over from an earlier host.
    Asked(u64),
    /// An agent or a conversation began, with an empty input box.
    Began,
    /// The agent went, or another replaced it.
    Gone(RemovalReason),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TurnEnd {
    pub status: TurnStatus,
    pub reply: Option<String>,
    pub detail: String,
}

impl TurnEnd {
    pub fn without_reply(status: TurnStatus, detail: &str) -> Self {
        Self { status, reply: None, detail: detail.into() }
    }
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub verdict: Verdict,
    pub effects: Vec<AgentEffect>,
}
