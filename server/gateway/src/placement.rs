//! Which host a launch goes to.
//!
//! A host launches one agent for any number of calls. So there is no second copy as long as all calls for a workspace
//! go to one host: a workspace is claimed for a host before the first call is sent, and the claim holds while that
//! host is out of reach.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use agenthost_client::StatusExt;
use agenthost_proto::v1 as pb;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};
use tonic::{Code, Status};

use crate::bindings::{self, check_workspace, fits};
use crate::call::{Call, reply, reply_bytes};
use crate::error::{Result, invalid, quoted, refusal, unreachable};
use crate::member::{Link, Member, NO_DEFINITION};
use crate::pool::{Kind, Pool, no_hosts};
use crate::registry::Claim;
use crate::routes::Sign;
use crate::wire::{self, Answer};

const HOST_FIELD: u32 = 24;
/// The numbers of the requests' last fields that release 0.1.0 heeds.
const LAST_RELEASED_OF_LAUNCH: u32 = 15;
const LAST_RELEASED_OF_TERMINAL: u32 = 8;
const LAST_RELEASED_OF_PROCESS: u32 = 8;
/// Why a host does not fit, from the nearest miss to the farthest.
const MISSES: [&str; 6] =
    ["LIMIT_REACHED", "HOST_TOO_OLD", "BAD_CWD", "AGENT_NOT_INSTALLED", "BAD_DEFINITION", "UNKNOWN_AGENT"];
const MAX_MISSES_TOLD: usize = 8;

/// What a call needs of a host.
struct Need<'a> {
    call: &'a Call,
    workspace: &'a str,
    cwd: &'a str,
    launch: Option<&'a pb::GetOrCreateRequest>,
    last_released_field: u32,
}

/// What a host has of a workspace. More is greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Presence {
    Nothing,
    /// Turns, conversations or processes. Its request ids are there, so a repeated prompt must go there too.
    Past,
    Open,
}

struct Offer {
    member: Arc<Member>,
    /// With the time of its latest terminal or conversation.
    presence: (Presence, Option<(i64, i32)>),
    /// The host's status, or why it does not fit.
    fit: Result<pb::GetStatusResponse>,
}

/// Counts against the host's room until it is dropped, so that a burst of new workspaces is spread.
struct Placed {
    member: Arc<Member>,
}

impl Placed {
    fn on(member: Arc<Member>) -> Self {
        member.starting.fetch_add(1, Ordering::Relaxed);
        Self { member }
    }

    /// The link, if the host is in reach and can do what was asked.
    fn link(&self, need: &Need) -> Result<Arc<Link>> {
        let link = self.member.link().map_err(|status| must_wait(&self.member.name, &status))?;
        need.call.check_fits(&link, need.last_released_field)?;
        if !need.workspace.is_empty() {
            self.member.note_workspace(need.workspace);
        }
        Ok(link)
    }
}

impl Drop for Placed {
    fn drop(&mut self) {
        self.member.starting.fetch_sub(1, Ordering::Relaxed);
    }
}

pub fn must_wait(host: &str, cause: &Status) -> Status {
    unreachable(format!(
        "{} It may have agents of this workspace, so no other host takes its place. Wait for it, or run \
        `agenthost hosts release {host}`.",
        cause.message()
    ))
}

pub async fn get_or_create(mut call: Call) -> Result<Answer> {
    let request: pb::GetOrCreateRequest = call.request()?;
    // A host knows itself by its machine's name, which need not be the gateway's name for it.
    call.body = wire::without_field(&call.body, HOST_FIELD);
    let (pool, workspace) = (call.pool(), request.workspace_id.as_str());
    check_workspace(workspace)?;
    let need = Need {
        call: &call,
        workspace,
        cwd: &request.cwd,
        launch: Some(&request),
        last_released_field: LAST_RELEASED_OF_LAUNCH,
    };
    let mut chosen = Some(&request.host).filter(|name| !name.is_empty()).map(|name| pool.named(name)).transpose()?;
    if chosen.is_none() && !request.parent_terminal_id.is_empty() {
        chosen = Some(pool.locate(Kind::Terminal, &request.parent_terminal_id).await?);
    }
    let placed = match chosen {
        Some(member) => place_on(member, &need).await?,
        None => match host_of_match(pool, &request) {
            Some(member) => Placed::on(member),
            None => match host_of_conversation(pool, &request).await {
                Some(member) => Placed::on(member),
                None => place(&need).await?,
            },
        },
    };
    let link = placed.link(&need)?;
    let mut answer: pb::GetOrCreateResponse = wire::decode(&call.pass_to(&link).await?)?;
    if let Some(binding) = &mut answer.binding {
        binding.sign(pool, &link.name);
        if !pool.board.lock().has(&link.name, &binding.terminal_id) {
            bindings::catch_up(pool, &link).await;
        }
    }
    Ok(reply(&answer))
}

pub async fn create_terminal(call: Call) -> Result<Answer> {
    let pb::CreateTerminalRequest { workspace_id, cwd, .. } = &call.request()?;
    check_workspace(workspace_id)?;
    let need = Need {
        call: &call,
        workspace: workspace_id,
        cwd,
        launch: None,
        last_released_field: LAST_RELEASED_OF_TERMINAL,
    };
    let placed = place(&need).await?;
    let answer = call.pass_to(&*placed.link(&need)?).await?;
    let terminal = wire::decode::<pb::CreateTerminalResponse>(&answer)?.terminal.unwrap_or_default();
    call.pool().remember(&terminal.terminal_id, &placed.member.name);
    Ok(reply_bytes(answer))
}

pub async fn start_process(call: Call) -> Result<Answer> {
    let pb::StartProcessRequest { workspace_id, cwd, request_id, wake_terminal_id, .. } = &call.request()?;
    let need =
        Need { call: &call, workspace: workspace_id, cwd, launch: None, last_released_field: LAST_RELEASED_OF_PROCESS };
    if !workspace_id.is_empty() {
        check_workspace(workspace_id)?;
    }
    let placed = if !wake_terminal_id.is_empty() {
        Placed::on(call.pool().locate(Kind::Terminal, wake_terminal_id).await?)
    } else if !workspace_id.is_empty() {
        place(&need).await?
    } else if request_id.is_empty() {
        Placed::on(choose(&need, &BTreeSet::new()).await?)
    } else {
        Placed::on(first_that_fits(&need).await?)
    };
    let answer = call.pass_to(&*placed.link(&need)?).await?;
    let process = wire::decode::<pb::StartProcessResponse>(&answer)?.process.unwrap_or_default();
    call.pool().remember(&process.process_id, &placed.member.name);
    Ok(reply_bytes(answer))
}

/// With no workspace there is no claim, so a repeat must come to the same host by itself.
async fn first_that_fits(need: &Need<'_>) -> Result<Arc<Member>> {
    let mut misses = Vec::new();
    for member in need.call.pool().everyone().members {
        match fit(&*member.link()?, need).await {
            Ok(_) => return Ok(member),
            Err(miss) if is_miss(&miss) => misses.push((member.name.clone(), miss)),
            Err(status) => return Err(status),
        }
    }
    Err(nobody_fits(misses))
}

/// A host that has an agent which the request would reuse. It need not have the claim, since a person can start an
/// agent on any host.
fn host_of_match(pool: &Pool, request: &pb::GetOrCreateRequest) -> Option<Arc<Member>> {
    let claim = pool.registry.claim(&request.workspace_id);
    let matches = |it: &&Arc<pb::Binding>| {
        // Only the host that has a name or a conversation can keep it from being doubled.
        let is_same = |wanted: &str, own: &str| !wanted.is_empty() && wanted == own;
        let is_named = is_same(&request.name, &it.name) || is_same(&request.resume_session_id, &it.agent_session_id);
        let is_reusable = (&it.agent_id, &it.reuse_key, it.acp, &it.branch)
            == (&request.agent_id, &request.reuse_key, request.acp, &request.worktree)
            && [&it.name, &it.parent_terminal_id, &request.name, &request.resume_session_id]
                .iter()
                .all(|it| it.is_empty())
            && fits(&request.definition_id, &it.definition_id)
            && fits(&request.owner_ui_session_id, &it.owner_ui_session_id)
            && (request.include_external || !it.external)
            && it.state() != pb::AgentState::Suspended;
        (is_named || is_reusable) && !(it.unreachable && claim.excused.contains(&it.host))
    };
    let rank = |it: &&Arc<pb::Binding>| {
        let started = it.started_at.map(|at| (at.seconds, at.nanos));
        (claim.host.as_ref() == Some(&it.host), !it.unreachable, started, Reverse(it.host.clone()))
    };
    let best = pool.board.lock().in_workspace(&request.workspace_id).filter(matches).max_by_key(rank).cloned();
    pool.member(&best?.host)
}

/// For a workspace on several hosts, the one on which the conversation to resume has ended.
async fn host_of_conversation(pool: &Pool, request: &pb::GetOrCreateRequest) -> Option<Arc<Member>> {
    let wanted = Some(&request.resume_session_id).filter(|id| !id.is_empty())?;
    let audience = pool.audience(&request.workspace_id).ok().filter(|it| it.is_sure && it.members.len() > 1)?;
    let list = pb::ListResumableRequest { workspace_id: request.workspace_id.clone() };
    let mut found = None;
    for member in audience.members {
        // The other host may have resumed it since.
        let link = member.link().ok()?;
        let ask = link.ask::<pb::ListResumableResponse>("/agenthost.v1.AgentService/ListResumable", &list);
        if member.unless_slow(ask).await.ok()?.sessions.iter().any(|it| it.agent_session_id == *wanted) {
            found = Some(member);
        }
    }
    found
}

/// The workspace's host. One is chosen and claimed if it has none.
async fn place(need: &Need<'_>) -> Result<Placed> {
    let (pool, workspace) = (need.call.pool(), need.workspace);
    let mut turn = None;
    loop {
        let claim = pool.registry.claim(workspace);
        if let Some(host) = claim.host.as_ref().filter(|host| !pool.is_written_off(host)) {
            return Ok(Placed::on(pool.claimed(host).map_err(|status| must_wait(host, &status))?));
        }
        if turn.is_none() {
            turn = Some(pool.placement_lock(workspace).lock_owned().await);
            continue;
        }
        if let Some(fault) = pool.registry.fault() {
            // No claim can be written, but a workspace with a live agent has its host.
            let live = pool.board.lock().in_workspace(workspace).map(|binding| binding.host.clone()).min();
            return live.and_then(|host| pool.member(&host)).map(Placed::on).ok_or(fault);
        }
        let placed = Placed::on(choose(need, &claim.excused).await?);
        let (host, released) = (placed.member.name.clone(), claim.host.clone());
        if pool.registry.swap(workspace, Claim { host: Some(host.clone()), ..claim }, released.as_deref()).await? {
            tracing::info!(host, "placed a workspace");
            return Ok(placed);
        }
    }
}

/// For a caller that has named the host. The workspace moves there, unless it has terminals where it is.
async fn place_on(member: Arc<Member>, need: &Need<'_>) -> Result<Placed> {
    let (pool, workspace) = (need.call.pool(), need.workspace);
    let link = member.link()?;
    let is_here = pool.board.lock().in_workspace(workspace).any(|binding| binding.host == member.name);
    while !is_here && pool.registry.claim(workspace).host.as_ref() != Some(&member.name) {
        let (claim, audience) = (pool.registry.claim(workspace), pool.audience(workspace)?);
        let mut is_open_elsewhere = false;
        for other in audience.members.iter().filter(|other| audience.is_sure && other.name != member.name) {
            let link = other.link().map_err(|status| must_wait(&other.name, &status))?;
            is_open_elsewhere |= presence(&link, workspace).await?.0 == Presence::Open;
        }
        // A host that cannot launch it gets no claim, and says why itself.
        if is_open_elsewhere || fit(&link, need).await.is_err_and(|status| status.code() != Code::Unavailable) {
            break;
        }
        if pool.registry.swap(workspace, Claim { host: Some(member.name.clone()), ..claim }, None).await? {
            break;
        }
    }
    Ok(Placed::on(member))
}

/// Asks every host what it has of the workspace, and whether it could take it.
async fn choose(need: &Need<'_>, excused: &BTreeSet<String>) -> Result<Arc<Member>> {
    let pool = need.call.pool();
    let mut waiting = pool.everyone().members;
    let must_answer = |member: &Member| {
        !need.workspace.is_empty() && !excused.contains(&member.name) && pool.may_have(member, need.workspace)
    };
    let (mut asked, mut offers, mut misses) = (FuturesUnordered::new(), Vec::<Offer>::new(), Vec::new());
    for member in waiting.clone() {
        let must_wait = must_answer(&member) || waiting.len() == 1;
        asked.push(async move {
            let offer = offer(&member, need);
            (if must_wait { offer.await } else { member.unless_slow(offer).await }, member.clone())
        });
    }
    // Once a host fits, the others get only a moment more, so that one with a stuck folder holds up no launch.
    let mut deadline = None;
    loop {
        let next = match deadline.filter(|_| !waiting.iter().any(|member| must_answer(member))) {
            Some(deadline) => timeout_at(deadline, asked.next()).await.ok().flatten(),
            None => asked.next().await,
        };
        let Some((outcome, member)) = next else { break };
        waiting.retain(|other| other.name != member.name);
        match outcome {
            Ok(offer) => {
                deadline = deadline.or_else(|| offer.fit.is_ok().then(|| Instant::now() + pool.beat()));
                offers.push(offer);
            }
            Err(status) if status.code() == Code::InvalidArgument => return Err(status),
            Err(status) if must_answer(&member) => return Err(must_wait(&member.name, &status)),
            Err(status) => misses.push((member.name.clone(), status)),
        }
    }
    offers.sort_by(|one, other| other.member.name.cmp(&one.member.name));
    if let Some(holder) =
        offers.iter().filter(|it| it.presence.0 > Presence::Nothing).max_by_key(|it| (it.presence, it.fit.is_ok()))
    {
        return Ok(holder.member.clone());
    }
    let mut fitting = Vec::new();
    for Offer { member, fit, .. } in offers {
        match fit.map(|status| member.room(&status)) {
            Ok(_) if !pool.registry.takes_work(&member.name) => {
                misses.push((member.name.clone(), unreachable("It has no lease. Run `agenthost join` beside it.")));
            }
            Ok(0) => {
                let full = refusal(Code::ResourceExhausted, "LIMIT_REACHED", "It is at its `limits.terminals`.");
                misses.push((member.name.clone(), full));
            }
            Ok(room) => fitting.push((room, member)),
            Err(miss) => misses.push((member.name.clone(), miss)),
        }
    }
    fitting.into_iter().max_by_key(|(room, _)| *room).map(|(_, member)| member).ok_or_else(|| nobody_fits(misses))
}

async fn offer(member: &Arc<Member>, need: &Need<'_>) -> Result<Offer> {
    let link = member.link()?;
    let (presence, fit) = tokio::join!(presence(&link, need.workspace), fit(&link, need));
    match fit {
        Err(status) if status.has_reason("INVALID_ARGUMENT") => Err(status),
        fit => Ok(Offer { member: member.clone(), presence: presence?, fit }),
    }
}

async fn presence(link: &Link, workspace: &str) -> Result<(Presence, Option<(i64, i32)>)> {
    if workspace.is_empty() {
        return Ok((Presence::Nothing, None));
    }
    let workspace_id = || workspace.to_owned();
    let terminals = pb::ListTerminalsRequest { workspace_id: workspace_id() };
    let resumable = pb::ListResumableRequest { workspace_id: workspace_id() };
    let processes = pb::ListProcessesRequest { workspace_id: workspace_id(), page_size: 1, ..Default::default() };
    let (terminals, resumable, processes, has_turns) = tokio::try_join!(
        link.ask::<pb::ListTerminalsResponse>("/agenthost.v1.TerminalService/ListTerminals", &terminals),
        link.ask::<pb::ListResumableResponse>("/agenthost.v1.AgentService/ListResumable", &resumable),
        link.ask::<pb::ListProcessesResponse>("/agenthost.v1.ProcessService/ListProcesses", &processes),
        link.has_turns(pb::ListTurnsRequest { workspace_id: workspace_id(), ..Default::default() }),
    )?;
    let times =
        terminals.terminals.iter().map(|it| it.created_at).chain(resumable.sessions.iter().map(|it| it.ended_at));
    let presence = if !terminals.terminals.is_empty() {
        Presence::Open
    } else if has_turns || !resumable.sessions.is_empty() || !processes.processes.is_empty() {
        Presence::Past
    } else {
        Presence::Nothing
    };
    Ok((presence, times.flatten().map(|at| (at.seconds, at.nanos)).max()))
}

/// The host's status, if it has the agent and the folder.
async fn fit(link: &Link, need: &Need<'_>) -> Result<pb::GetStatusResponse> {
    need.call.check_fits(link, need.last_released_field)?;
    let (agents, status) = tokio::try_join!(
        link.ask::<pb::ListAgentsResponse>("/agenthost.v1.AgentService/ListAgents", &pb::ListAgentsRequest {}),
        link.ask("/agenthost.v1.HostService/GetStatus", &pb::GetStatusRequest {}),
    )?;
    if let Some(launch) = need.launch {
        check_agent(&agents.agents, launch)?;
    }
    let folder = if need.cwd.is_empty() && need.workspace.starts_with('/') { need.workspace } else { need.cwd };
    if !folder.is_empty() {
        check_folder(link, folder).await?;
    }
    Ok(status)
}

fn check_agent(agents: &[pb::Agent], launch: &pb::GetOrCreateRequest) -> Result<()> {
    let pb::GetOrCreateRequest { agent_id, definition_id, initial_command, env, acp, .. } = launch;
    if agent_id.is_empty() {
        return Err(invalid("`agent_id` is required. Use one of ListAgents."));
    }
    let unknown = || refusal(Code::InvalidArgument, "UNKNOWN_AGENT", format!("It has no agent {}.", quoted(agent_id)));
    let agent = agents.iter().find(|agent| agent.agent_id == *agent_id).ok_or_else(unknown)?;
    let is_installed = if *acp { agent.acp.as_ref().is_some_and(|way| way.installed) } else { agent.installed };
    if *acp && agent.acp.is_none() {
        Err(refusal(
            Code::FailedPrecondition,
            "AGENT_NOT_INSTALLED",
            format!("{agent_id} does not run over ACP there."),
        ))
    } else if !initial_command.is_empty() {
        Ok(())
    } else if !definition_id.is_empty() && !agent.definition_ids.contains(definition_id) {
        Err(refusal(
            Code::InvalidArgument,
            "BAD_DEFINITION",
            format!("It has no definition {}.", quoted(definition_id)),
        ))
    } else if is_installed || definition_id.starts_with("custom:") || env.contains_key("PATH") {
        Ok(())
    } else {
        Err(refusal(Code::FailedPrecondition, "AGENT_NOT_INSTALLED", format!("{agent_id} is not installed there.")))
    }
}

/// Asks for a launch that cannot happen. Every version of the host checks the folder before it finds that the
/// definition has no command, so the error tells which was at fault.
async fn check_folder(link: &Link, folder: &str) -> Result<()> {
    let request = pb::GetOrCreateRequest {
        workspace_id: NO_DEFINITION.into(),
        // Every host has it.
        agent_id: "echo".into(),
        definition_id: NO_DEFINITION.into(),
        cwd: folder.into(),
        ..Default::default()
    };
    match link.ask::<()>("/agenthost.v1.AgentService/GetOrCreate", &request).await {
        Err(status) if status.has_reason("BAD_DEFINITION") => Ok(()),
        Err(status) if status.has_reason("BAD_CWD") => {
            Err(refusal(Code::InvalidArgument, "BAD_CWD", format!("It has no folder {}.", quoted(folder))))
        }
        outcome => outcome,
    }
}

fn is_miss(status: &Status) -> bool {
    status.reason().is_some_and(|reason| MISSES.contains(&&*reason))
}

/// It has the reason of the nearest miss. A host that did not answer is the nearest of all, since it may yet fit.
fn nobody_fits(mut misses: Vec<(String, Status)>) -> Status {
    let distance = |status: &Status| MISSES.iter().position(|reason| status.has_reason(reason));
    misses.sort_by_cached_key(|(host, status)| (distance(status), host.clone()));
    let Some((_, nearest)) = misses.first() else { return no_hosts() };
    let mut told = Vec::from_iter(
        misses.iter().take(MAX_MISSES_TOLD).map(|(host, status)| format!("{host}: {}", status.message())),
    );
    told.extend(
        (misses.len() > MAX_MISSES_TOLD).then(|| format!("There are {} more.", misses.len() - MAX_MISSES_TOLD)),
    );
    let message = format!("No host can take this. {} Mend that on one of them, or ask for less.", told.join(" "));
    Status::with_details(nearest.code(), message, nearest.details().to_vec().into())
}
