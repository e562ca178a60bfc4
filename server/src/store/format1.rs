//! Stored format 1: the checkpoint's records, the keeper's labels and the spool's headers, as JSON.
//!
//! Released hosts, keepers and hooks write these types, so they are frozen: a field may be added with a default, and
//! nothing may be renamed or removed. `captured/format-1.tsv` has a record of every variant, as released.

use std::time::{Duration, SystemTime};

use agenthost_core::{self as core, Life, Result};
use agenthost_sys::process as sys;
use serde::{Deserialize, Serialize};

use super::database::Rows;
use super::frozen::{Stored, frozen, stored};
use super::questions::{Activity, Policy};

frozen! {
    struct Host = core::SavedHost { boot: String, handed_over: bool }
    struct ProcessId = core::ProcessId { pid: i32, started: u64 }
    struct Exit = core::Exit { code: i32, signal: i32 }
    struct Size = core::Size { cols: u16, rows: u16 }
    struct Screen = core::SavedScreen { size: Size, redraw: String, launch_status: Option<i32>, has_draft: bool }

    struct TerminalSpec = core::TerminalSpec {
        id: String, workspace: String, created_at: SystemTime, command: String, cwd: String, owner: Option<String>,
        launch: Option<LaunchSpec>,
    }
    struct LaunchSpec = core::LaunchSpec {
        token: String, identity as "stamp": LaunchIdentity, timeout: Duration, idle_timeout: Option<Duration>,
        may_trust: bool, in_default_home: bool, hooks_installed: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")] policy: Option<Policy>,
        #[serde(default, skip_serializing_if = "Option::is_none")] hibernate_after: Option<Duration>,
        #[serde(default, skip_serializing_if = "Option::is_none")] brief: Option<Brief>,
    }
    struct Brief = core::Brief {
        name: Option<String>, model: Option<String>, worktree: Option<Worktree>, close_after: Option<Duration>,
        parent: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")] acp: bool,
    }
    struct Worktree = core::Worktree {
        branch: String, path: String, repository: String, base: String, is_new: bool, has_new_branch: bool,
    }
    struct LaunchIdentity = core::LaunchIdentity {
        agent: String, definition: String, reuse_key: Option<String>, resumed: Option<String>,
    }

    struct Agent = core::SavedAgent {
        live: Option<Live>, former: Option<Former>, heard_hook: bool, token_vouches as "has_authority": bool,
        #[serde(default, skip_serializing_if = "Option::is_none")] timeline: Option<Timeline>,
    }
    struct Timeline = core::Timeline {
        recent: Vec<PastEvent>, forgotten: u64, attached: u64, turn_began: u64, worked: u64, turn_ended: u64,
        early_end: Option<EarlyEnd>,
    }
    struct PastEvent = core::PastEvent {
        id: Option<u64>, at: u64,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")] moved: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")] tool: Option<u64>,
        #[serde(default, skip_serializing_if = "Option::is_none")] subagent: Option<String>,
    }
    struct EarlyEnd = core::EarlyEnd { at: u64, end: TurnEnd, is_counted: bool }
    struct Live = core::Live {
        binding: Binding, process: Option<ProcessId>, guessed: bool, suspended: bool, cleared: bool,
        activity: Activity, transcript: Option<String>, question_prefix: String,
        #[serde(default = "awake", skip_serializing_if = "is_awake")] sleep: Sleep,
        #[serde(default, skip_serializing_if = "Option::is_none")] resumable: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")] has_work_left: bool,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")] took_own_prompt: bool,
    }
    struct Former = core::Former { binding: Binding, ending: ConversationEnd }
    struct Binding = core::Binding {
        terminal: String, workspace: String, agent: String, conversation as "session": Option<String>,
        definition: Option<String>, started_at: SystemTime, last_event_at: SystemTime, last_event: EventType,
        state: AgentState, state_since: SystemTime, cwd: Option<String>, detail: String, question_id: Option<String>,
        turns_finished: u32, last_turn_status: Option<TurnStatus>, pid: Option<i32>, launched: bool, external: bool,
        reuse_key: Option<String>, owner: Option<String>, started_order: u64, event_order: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")] began_in: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")] hibernated: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")] brief: Option<Brief>,
    }
    struct TurnEnd = core::TurnEnd { status: TurnStatus, reply: Option<String>, detail: String }
    struct ConversationEnd = core::ConversationEnd { certainty: Certainty, process: Option<ProcessId> }
    struct Resumable = core::Resumable {
        agent: String, conversation as "session": String, definition: Option<String>, cwd: Option<String>,
        ended_at: SystemTime, reason: RemovalReason,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")] acp: bool,
    }

    struct Lane = core::SavedLane {
        active: Option<Active>, leftover: Option<Leftover>, answered: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")] unconfirmed: Option<Prompt>,
        #[serde(default, skip_serializing_if = "Option::is_none")] keys: Option<KeysSeen>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")] was_told_to_stop: bool,
    }
    struct Active = core::SavedActive {
        turn: String, phase: Phase, cancelled: bool,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")] interrupt_due: bool,
        #[serde(default, skip_serializing_if = "is_zero")] follow_ups: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")] transcript_before: Option<(String, u64)>,
        #[serde(default, skip_serializing_if = "Option::is_none")] end: Option<TurnEnd>,
    }
    struct KeysSeen = core::KeysSeen { any: bool, interrupt: bool, answer: bool, ends_in_enter: bool }
    struct Turn = core::Turn { facts: TurnFacts, stage: TurnStage }
    struct TurnFacts = core::TurnFacts {
        id: String, terminal: String, workspace: String, request: Option<String>, fingerprint: u64, order: u64,
    }
    struct Prompt = core::Prompt {
        text: String, as_command: bool, gist: String,
        #[serde(default, skip_serializing_if = "Option::is_none")] policy: Option<Policy>,
        #[serde(default, skip_serializing_if = "Option::is_none")] not_before: Option<SystemTime>,
        #[serde(default, skip_serializing_if = "Option::is_none")] retry: Option<Retry>,
    }
    struct Retry = core::Retry { count: u32, failure: String, is_judged: bool }
    struct Progress = core::Progress {
        status: TurnStatus, reply: String, detail: String, question_id: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")] timed_out: bool,
    }

    struct UiSession = core::SavedUiSession {
        key: Option<String>, linger: Option<Duration>, order: u64, positions as "marks": Positions,
    }
    struct Positions = core::Positions { last: u64, delivered: u64, forgotten: u64 }
    struct Event = core::Event { process: String, kind: EventKind }
    struct Process = core::ProcessRecord {
        spec as "charter": ProcessSpec, order: u64, root: Option<ProcessId>, routed: u64, matched: u64, killed: bool,
        end: Option<(Exit, SystemTime)>,
    }
    struct ProcessSpec = core::ProcessSpec {
        id: String, command: String, workspace: Option<String>, cwd: String, address: Address, notify: bool,
        patterns: Vec<String>, started_at: SystemTime,
        #[serde(default, skip_serializing_if = "Option::is_none")] request: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")] wakes: Option<Requester>,
    }
    struct Requester = core::Requester { terminal: String, mark: String }
    struct Address = core::Address { origin: Option<String>, key: Option<String> }

    struct Identity = sys::Identity { pid: i32, started: u64 }
    struct Program = sys::Program { name: String, words: Vec<String> }
    struct Ancestor = sys::Ancestor { process: TableRow, program: Program }
    struct TableRow = sys::Process {
        id: Identity, parent: i32, group: i32, session: i32, foreground: Option<i32>, stopped: bool, zombie: bool,
        forked: bool, name: String,
    }
}

frozen! {
    enum Sleep = core::Sleep { Awake, Asleep, Waking, Heard }
    enum AgentState = core::AgentState { Idle, Working, Waiting, Failed, Suspended }
    enum EventType = core::EventType { Attached, Start, PermissionRequest, Stop, Failed, Detached }
    enum Certainty = core::Certainty { Verified, Superseded, Inferred }
    enum RemovalReason = core::RemovalReason {
        Detached, ProcessExited, ShellReturned, TerminalExited, TerminalDisposed, Cleared, CommandEnded,
    }
    enum TurnStatus = core::TurnStatus {
        Queued, Running, Waiting, Completed, Interrupted, Failed, AgentExited, NotDelivered, Unknown,
    }
    enum Phase = core::Phase { Unconfirmed, InDoubt, Command, Running, Ending }
    enum Leftover = core::Leftover { Ours, Theirs }
    enum TurnStage = core::Stage {
        Open { prompt: Prompt, conversation as "session": Option<String>, expires_at: Option<SystemTime> },
        Ended { at: SystemTime, progress: Progress },
    }
    enum EventKind = core::EventKind {
        Output { start: u64, end: u64 }, Matched { pattern: String, line: String }, Suppressed { count: u64 },
        Completed { exit: Exit, killed: bool }, Gap,
    }
}

#[derive(Serialize, Deserialize)]
pub struct Terminal {
    workspace: String,
    order: u64,
    created_at: SystemTime,
    root: Option<ProcessId>,
    /// `None` for an external terminal.
    charter: Option<TerminalSpec>,
    stage: Stage,
    agent: Agent,
    lane: Lane,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Launching,
    Open,
    Transient,
    Closing,
}

fn freeze_terminal(core::SavedTerminal { spec, life, order, agent, lane }: &core::SavedTerminal) -> Terminal {
    let stage = match life {
        Life::Transient => Stage::Transient,
        Life::Closing(_) => Stage::Closing,
        Life::Spawning | Life::Launching(_) if spec.launch.is_some() => Stage::Launching,
        Life::Spawning | Life::Launching(_) | Life::Registered(_) | Life::Running(_) => Stage::Open,
    };
    let (workspace, created_at, root) = (spec.workspace.freeze(), spec.created_at, life.root().freeze());
    let charter = (!spec.is_external()).then(|| spec.freeze());
    Terminal { workspace, order: *order, created_at, root, charter, stage, agent: agent.freeze(), lane: lane.freeze() }
}

/// An external terminal's id is only in the key of its record.
fn thaw_terminal(id: &core::TerminalId, stored: Terminal) -> Result<core::SavedTerminal> {
    let life = match (stored.stage, Stored::thaw(stored.root)?) {
        (Stage::Transient, _) => Life::Transient,
        (_, root) if stored.charter.is_none() => Life::Registered(root),
        (Stage::Closing, root) => Life::Closing(root),
        (_, None) => Life::Spawning,
        (Stage::Launching, Some(root)) => Life::Launching(root),
        (Stage::Open, Some(root)) => Life::Running(root),
    };
    let external = core::TerminalSpec::external(id.clone(), Stored::thaw(stored.workspace)?, stored.created_at);
    let (agent, lane) = (Stored::thaw(stored.agent)?, Stored::thaw(stored.lane)?);
    let spec = stored.charter.map_or(Ok(external), Stored::thaw)?;
    Ok(core::SavedTerminal { spec, life, order: stored.order, agent, lane })
}

/// Each field of the records is a kind of row, under the field's name.
macro_rules! kinds {
    ($($kind:ident: $freeze:expr, $thaw:expr;)*) => {
        pub fn rows(records: core::Records) -> Rows {
            let core::Records { $($kind),* } = records;
            let mut rows = Rows::new();
            $(rows.extend($kind.iter().filter_map(|(key, value)| {
                let value = value.as_ref().map(|value| serde_json::to_string(&$freeze(value))).transpose().ok()?;
                Some(((stringify!($kind).to_owned(), serde_json::to_string(&key.freeze()).ok()?), value))
            }));)*
            rows
        }

        /// A row of a kind that a later version added is passed over.
        pub fn add_row(records: &mut core::Records, kind: &str, key: &str, value: &str) -> Result<(), Unreadable> {
            $(if kind == stringify!($kind) {
                let key = Stored::thaw(serde_json::from_str(key)?)?;
                let value = $thaw(&key, serde_json::from_str(value)?)?;
                records.$kind.push((key, Some(value)));
            })*
            Ok(())
        }
    };
}

kinds! {
    host: Stored::freeze, thaw;
    terminal: freeze_terminal, thaw_terminal;
    screen: Stored::freeze, thaw;
    ending: Stored::freeze, thaw;
    resumable: Stored::freeze, thaw;
    turn: Stored::freeze, thaw;
    ui_session: Stored::freeze, thaw;
    ui_event: Stored::freeze, thaw;
    process: Stored::freeze, thaw;
}

/// What is left of a turn's record that cannot be read whole, if that is enough to tell which turn it was.
pub fn salvage_turn(value: &str) -> Option<core::Turn> {
    #[derive(Deserialize)]
    struct Identified {
        facts: TurnFacts,
    }
    let facts = Stored::thaw(serde_json::from_str::<Identified>(value).ok()?.facts).ok()?;
    let detail = "The record of this turn could not be read after a restart, so its outcome is lost.".into();
    let progress = core::Progress { status: core::TurnStatus::Unknown, detail, ..core::Progress::default() };
    Some(core::Turn { facts, stage: core::Stage::Ended { at: SystemTime::now(), progress } })
}

pub type Unreadable = Box<dyn std::error::Error>;

fn thaw<K, V: Stored>(_key: &K, frozen: V::Frozen) -> Result<V> {
    V::thaw(frozen)
}

#[derive(Serialize, Deserialize)]
enum Label {
    #[serde(rename = "terminal/1")]
    Terminal(Box<TerminalSpec>),
    #[serde(rename = "process/1")]
    Process(Box<ProcessSpec>),
}

pub fn write_label(label: &core::Label) -> Vec<u8> {
    let frozen = match label {
        core::Label::Terminal(spec) => Label::Terminal(Box::new(spec.freeze())),
        core::Label::Process(spec) => Label::Process(Box::new(spec.freeze())),
    };
    serde_json::to_vec(&frozen).unwrap_or_default()
}

pub fn read_label(bytes: &[u8]) -> Result<core::Label, Unreadable> {
    Ok(match serde_json::from_slice(bytes)? {
        Label::Terminal(spec) => core::Label::Terminal(Stored::thaw(*spec)?),
        Label::Process(spec) => core::Label::Process(Stored::thaw(*spec)?),
    })
}

/// The first line of a spooled hook.
#[derive(Serialize, Deserialize)]
pub struct SpoolHeader {
    pub format: u32,
    /// When the hook started.
    pub at: SystemTime,
    /// Where the pids of `ancestry` have their meaning.
    pub scope: String,
    /// From the hook, or the pid that it named, upwards.
    pub ancestry: Vec<Ancestor>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

fn awake() -> Sleep {
    Sleep::Awake
}

fn is_awake(sleep: &Sleep) -> bool {
    matches!(sleep, Sleep::Awake)
}
