//! Between the host's own types and protobuf's.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agenthost_core::{AgentState, Binding, Brief, Error, EventType, RemovalReason, no_nul, non_empty};
use agenthost_proto::v1 as pb;
use tonic::Status;

use crate::environment::Variables;
use crate::error::status;
use crate::wire::turn_status;

type Result<T> = std::result::Result<T, Status>;

/// Far enough for any use, and near enough that adding it to a clock cannot overflow.
const LONGEST_SPAN: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

macro_rules! same_variants {
    ($($convert:ident($name:ident): $($variant:ident),*;)*) => {$(
        pub fn $convert(value: $name) -> i32 {
            i32::from(match value { $($name::$variant => pb::$name::$variant),* })
        }
    )*};
}

same_variants! {
    event_type(EventType): Attached, Start, PermissionRequest, Stop, Failed, Detached;
    state(AgentState): Idle, Working, Waiting, Failed, Suspended;
    reason(RemovalReason): Detached, ProcessExited, ShellReturned, TerminalExited, TerminalDisposed, Cleared, CommandEnded;
}

pub fn invalid(message: impl Into<String>) -> Status {
    status(Error::invalid(message))
}

pub fn id<Id: TryFrom<String, Error = Error>>(text: String) -> Result<Id> {
    Id::try_from(text).map_err(status)
}

pub fn optional_id<Id: TryFrom<String, Error = Error>>(text: String) -> Result<Option<Id>> {
    non_empty(text).map(id).transpose()
}

/// For a field that is not named as its id usually is.
pub fn optional_id_in<Id: TryFrom<String, Error = Error>>(field: &str, text: String) -> Result<Option<Id>> {
    let rename =
        |error: Error| invalid(format!("`{field}`{}", error.message.splitn(3, '`').last().unwrap_or_default()));
    non_empty(text).map(Id::try_from).transpose().map_err(rename)
}

pub fn agent_state(number: i32) -> Result<AgentState> {
    use AgentState::*;
    let known = [Idle, Working, Waiting, Failed, Suspended].into_iter().find(|known| state(*known) == number);
    let fault = || format!("`states` holds {number}, which is no state. Use one such as AGENT_STATE_IDLE.");
    known.ok_or_else(|| invalid(fault()))
}

pub fn text_of(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

pub fn command(field: &str, text: String) -> Result<Option<String>> {
    no_nul(field, &text).map_err(status)?;
    Ok(non_empty(text))
}

pub fn variables(env: std::collections::HashMap<String, String>) -> Result<Variables> {
    env.into_iter().collect::<std::collections::BTreeMap<_, _>>().try_into().map_err(status)
}

pub fn span(field: &str, span: Option<prost_types::Duration>) -> Result<Option<Duration>> {
    // prost's own conversion overflows on the most negative span.
    let convert = |span: prost_types::Duration| match (u64::try_from(span.seconds), u32::try_from(span.nanos)) {
        (Ok(seconds), Ok(nanos)) => Ok(Duration::new(seconds, nanos).min(LONGEST_SPAN)),
        _ => Err(invalid(format!("`{field}` is negative. Use a positive span, or leave it out."))),
    };
    span.map(convert).transpose()
}

/// For a span that would make no sense as zero, which then means unset.
pub fn positive_span(field: &str, given: Option<prost_types::Duration>) -> Result<Option<Duration>> {
    Ok(span(field, given)?.filter(|span| !span.is_zero()))
}

pub fn time(field: &str, given: Option<prost_types::Timestamp>) -> Result<Option<SystemTime>> {
    let Some(prost_types::Timestamp { seconds, nanos }) = given else { return Ok(None) };
    let since_1970 = Duration::new(seconds.max(0) as u64, nanos.clamp(0, 999_999_999) as u32);
    let time = SystemTime::UNIX_EPOCH.checked_add(since_1970).filter(|time| *time < SystemTime::now() + LONGEST_SPAN);
    time.map(Some).ok_or_else(|| invalid(format!("`{field}` is over ten years away. Check its unit.")))
}

/// Well under the 4 MiB that clients take by default.
pub const PAGE_BYTES: usize = 1 << 20;

pub fn bad_page_token() -> Status {
    invalid("`page_token` is not from this call. Pass the previous `next_page_token`.")
}

/// How many items a page holds.
pub fn page_size(asked: i32) -> Result<usize> {
    match asked {
        ..0 => Err(invalid("`page_size` is negative. Use 1 to 1,000, or leave it out.")),
        0 => Ok(100),
        _ => Ok(asked.min(1000) as usize),
    }
}

pub fn binding(binding: &Arc<Binding>) -> pb::Binding {
    let Brief { name, model, worktree, parent, acp, .. } = binding.brief();
    pb::Binding {
        terminal_id: binding.terminal.to_string(),
        workspace_id: binding.workspace.to_string(),
        agent_id: binding.agent.to_string(),
        agent_session_id: text_of(&binding.conversation),
        definition_id: text_of(&binding.definition),
        started_at: Some(binding.started_at.into()),
        last_event_at: Some(binding.last_event_at.into()),
        last_event_type: event_type(binding.last_event),
        state: state(binding.state),
        state_since: Some(binding.state_since.into()),
        cwd: text_of(&binding.cwd),
        detail: binding.detail.clone(),
        question_id: text_of(&binding.question_id),
        turns_finished: binding.turns_finished,
        last_turn_status: binding.last_turn_status.map(turn_status).unwrap_or_default(),
        pid: binding.pid.unwrap_or(0),
        launched: binding.launched,
        external: binding.external,
        reuse_key: text_of(&binding.reuse_key),
        owner_ui_session_id: text_of(&binding.owner),
        hibernated: binding.hibernated,
        name: text_of(name),
        parent_terminal_id: text_of(parent),
        branch: text_of(&worktree.as_ref().map(|worktree| &worktree.branch)),
        worktree: text_of(&worktree.as_ref().map(|worktree| &worktree.path)),
        model: text_of(model),
        acp: *acp,
        ..Default::default()
    }
}
