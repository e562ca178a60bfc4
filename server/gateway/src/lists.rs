//! The calls that merge the lists of several hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agenthost_proto::v1 as pb;
use prost::Message;
use prost_types::Timestamp;
use serde::{Deserialize, Serialize};
use tonic::Code;

use crate::bindings::check_workspace;
use crate::call::{Call, Gathered, gather, reply_bytes};
use crate::error::{Result, invalid};
use crate::member::Link;
use crate::pool::{Audience, Kind, no_hosts};
use crate::routes::Sign;
use crate::wire::{self, Answer};

/// Well under the 4 MiB that clients take by default.
const PAGE_BYTES: usize = 2 << 20;
const LARGEST_PAGE: i32 = 1000;

pub fn nanos(time: Option<Timestamp>) -> i64 {
    time.map_or(0, |time| time.seconds.saturating_mul(1_000_000_000).saturating_add(time.nanos.into()))
}

/// For a request whose filters may be unset.
async fn audience(call: &Call, workspace: &str, terminal: &str) -> Result<Audience> {
    if !workspace.is_empty() {
        call.pool().audience(workspace)
    } else if !terminal.is_empty() {
        Ok(Audience { members: vec![call.pool().locate(Kind::Terminal, terminal).await?], is_sure: true })
    } else {
        Ok(call.pool().everyone())
    }
}

/// Takes the list out of each answer.
fn items<R, T>(gathered: &mut Gathered<R>, list: fn(&mut R) -> &mut Vec<T>) -> Vec<T> {
    gathered.answers.iter_mut().flat_map(|(_, answer)| std::mem::take(list(answer))).collect()
}

/// For a call that every host answers alike.
pub async fn any_host(call: Call) -> Result<Answer> {
    let (mut members, mut failure) = (call.pool().everyone().members, no_hosts());
    members.sort_by_key(|member| *member.is_slow.borrow());
    for member in members {
        match async { member.unless_slow(call.pass_to(&*member.link()?)).await }.await {
            Err(status) if matches!(status.code(), Code::Unavailable | Code::Unimplemented) => failure = status,
            answer => return answer.map(reply_bytes),
        }
    }
    Err(failure)
}

/// As the first host that has the folder resolves it, with the folders that any host has in that path.
pub async fn resolve_folder(call: Call) -> Result<Answer> {
    let call = &call;
    let resolve = |link: Arc<Link>| async move {
        match call.pass_to(&link).await {
            Err(status) if status.code() == Code::InvalidArgument => Ok(Err(status)),
            answer => Ok(Ok(wire::decode::<pb::ResolveFolderResponse>(&answer?)?)),
        }
    };
    let gathered = gather(&call.pool().everyone(), resolve).await?.some()?;
    let found = || gathered.answers.iter().filter_map(|(_, answer)| answer.as_ref().ok());
    let first = found().next().cloned().map_or_else(|| gathered.answers[0].1.clone(), Ok)?;
    let folders = BTreeSet::from_iter(found().filter(|it| it.path == first.path).flat_map(|it| &it.folders));
    let folders = folders.into_iter().take(LARGEST_PAGE as usize).cloned().collect();
    Ok(gathered.reply(&pb::ResolveFolderResponse { folders, ..first }))
}

/// Each agent once, as the first host that has it installed describes it, with every host's definitions.
pub async fn agents(call: Call) -> Result<Answer> {
    let mut gathered = call.pass_to_all::<pb::ListAgentsResponse>(&call.pool().everyone()).await?.some()?;
    let (mut all, mut agents) = (items(&mut gathered, |it| &mut it.agents), Vec::<pb::Agent>::new());
    all.sort_by_key(|agent| (agent.agent_id.clone(), !agent.installed));
    for mut agent in all {
        match agents.last_mut().filter(|first| first.agent_id == agent.agent_id) {
            Some(first) => {
                agent.definition_ids.retain(|id| !first.definition_ids.contains(id));
                first.definition_ids.extend(agent.definition_ids);
                if !first.acp.as_ref().is_some_and(|way| way.installed) {
                    first.acp = agent.acp.or(first.acp.take());
                }
            }
            None => agents.push(agent),
        }
    }
    Ok(gathered.reply(&pb::ListAgentsResponse { agents }))
}

pub async fn terminals(call: Call) -> Result<Answer> {
    let (workspace, pool) = (call.request::<pb::ListTerminalsRequest>()?.workspace_id, call.pool());
    let mut gathered = call.pass_to_all::<pb::ListTerminalsResponse>(&pool.audience(&workspace)?).await?.some()?;
    for (link, answer) in &gathered.answers {
        answer.terminals.iter().for_each(|terminal| pool.remember(&terminal.terminal_id, &link.name));
    }
    let mut terminals = items(&mut gathered, |it| &mut it.terminals);
    terminals.sort_by_key(|terminal| nanos(terminal.created_at));
    Ok(gathered.reply(&pb::ListTerminalsResponse { terminals }))
}

pub async fn resumable(call: Call) -> Result<Answer> {
    let audience = call.pool().audience(&call.request::<pb::ListResumableRequest>()?.workspace_id)?;
    let mut gathered = call.pass_to_all::<pb::ListResumableResponse>(&audience).await?.some()?;
    let mut sessions = items(&mut gathered, |it| &mut it.sessions);
    sessions.sort_by_key(|session| -nanos(session.ended_at));
    Ok(gathered.reply(&pb::ListResumableResponse { sessions }))
}

pub async fn questions(call: Call) -> Result<Answer> {
    let request: pb::ListQuestionsRequest = call.request()?;
    let audience = audience(&call, &request.workspace_id, &request.terminal_id).await?;
    let mut gathered = call.pass_to_all::<pb::ListQuestionsResponse>(&audience).await?.some()?;
    let mut questions = items(&mut gathered, |it| &mut it.questions);
    questions.sort_by_key(|question| nanos(question.asked_at));
    Ok(gathered.reply(&pb::ListQuestionsResponse { questions }))
}

/// "No such request" invites the caller to send it, so it is said only if every host that may have it has answered.
pub async fn find_turn(call: Call) -> Result<Answer> {
    let (workspace, pool) = (call.request::<pb::FindTurnRequest>()?.workspace_id, call.pool());
    check_workspace(&workspace)?;
    let gathered = call.pass_to_all::<pb::FindTurnResponse>(&pool.audience(&workspace)?).await?;
    if let Some((link, found)) = gathered.answers.iter().find(|(_, found)| found.turn.is_some()) {
        let mut found = found.clone();
        found.turn.iter_mut().for_each(|turn| turn.sign(pool, &link.name));
        return Ok(gathered.reply(&found));
    }
    let gathered = gathered.whole(pool, &workspace)?;
    match gathered.missing.iter().find(|(member, _)| member.has_workspace(&workspace)) {
        Some((_, too_old)) => Err(too_old.clone()),
        None => Ok(gathered.reply(&pb::FindTurnResponse::default())),
    }
}

pub async fn erase_history(call: Call) -> Result<Answer> {
    let (workspace, pool) = (call.request::<pb::EraseHistoryRequest>()?.workspace_id, call.pool());
    check_workspace(&workspace)?;
    let erased =
        call.pass_to_all::<pb::EraseHistoryResponse>(&pool.audience(&workspace)?).await?.whole(pool, &workspace)?;
    let turns_erased = erased.answers.iter().map(|(_, answer)| answer.turns_erased).sum();
    Ok(erased.reply(&pb::EraseHistoryResponse { turns_erased }))
}

pub async fn usage(call: Call) -> Result<Answer> {
    let audience = audience(&call, &call.request::<pb::SumUsageRequest>()?.workspace_id, "").await?;
    let mut gathered = call.pass_to_all::<pb::SumUsageResponse>(&audience).await?.some()?;
    let mut sums = items(&mut gathered, |it| &mut it.sums);
    let key = |sum: &pb::UsageSum| (std::cmp::Reverse(sum.day.clone()), sum.agent_id.clone(), sum.workspace_id.clone());
    sums.sort_by_cached_key(key);
    sums.dedup_by(|later, first| {
        let is_same = key(later) == key(first);
        if is_same {
            add_usage(first, later);
        }
        is_same
    });
    let fitting = fitting(sums.iter(), usize::MAX);
    let truncated = fitting < sums.len() || gathered.answers.iter().any(|(_, answer)| answer.truncated);
    sums.truncate(fitting);
    Ok(gathered.reply(&pb::SumUsageResponse { sums, truncated }))
}

fn add_usage(sum: &mut pb::UsageSum, more: &pb::UsageSum) {
    sum.turns += more.turns;
    sum.turns_with_usage += more.turns_with_usage;
    let Some(more) = more.usage else { return };
    let usage = sum.usage.get_or_insert_default();
    usage.input_tokens = usage.input_tokens.saturating_add(more.input_tokens);
    usage.output_tokens = usage.output_tokens.saturating_add(more.output_tokens);
    usage.cache_read_tokens = usage.cache_read_tokens.saturating_add(more.cache_read_tokens);
    usage.cache_write_tokens = usage.cache_write_tokens.saturating_add(more.cache_write_tokens);
    usage.cost_usd = usage.cost_usd.into_iter().chain(more.cost_usd).reduce(|one, other| one + other);
}

/// How many of the items go into one answer. The first always does.
fn fitting<'a, T: Message + 'a>(items: impl Iterator<Item = &'a T>, most: usize) -> usize {
    let (mut count, mut bytes) = (0, 0);
    for item in items.take(most) {
        bytes += item.encoded_len();
        if count > 0 && bytes > PAGE_BYTES {
            break;
        }
        count += 1;
    }
    count
}

/// Where an item stands in a merged list.
type Key = (i64, String);

/// A page token. A host's page of which some items are left is read again.
#[derive(Default, Serialize, Deserialize)]
struct Bookmark {
    after: Option<Key>,
    pages: BTreeMap<String, String>,
}

/// A list that comes in pages, each host's in the order of `key`.
struct Paged<T> {
    size: i32,
    token: String,
    key: fn(&T) -> Key,
    /// Adds the second item to the first, which has the same key.
    merge: fn(&mut T, &T),
}

impl<T: Message> Paged<T> {
    fn bookmark(&self) -> Result<Bookmark> {
        let foreign = |_| invalid("`page_token` is not from this call. Pass the previous `next_page_token`.");
        if self.token.is_empty() { Ok(Bookmark::default()) } else { serde_json::from_str(&self.token).map_err(foreign) }
    }

    /// From each host, the first page with items past the bookmark: its token, those items, and the next token.
    async fn read<F: Future<Output = Result<(Vec<T>, String)>>>(
        &self,
        audience: &Audience,
        fetch: impl Fn(Arc<Link>, String) -> F,
    ) -> Result<Gathered<(String, Vec<T>, String)>> {
        if self.size < 0 {
            return Err(invalid("`page_size` is negative. Use 1 to 1,000, or leave it out."));
        }
        let (Bookmark { after, pages }, fetch, key) = (&self.bookmark()?, &fetch, self.key);
        let read = |link: Arc<Link>| async move {
            let mut token = pages.get(&link.name).cloned().unwrap_or_default();
            loop {
                let (mut items, next) = fetch(link.clone(), token.clone()).await?;
                items.retain(|item| Some(key(item)) > *after);
                if !items.is_empty() || next.is_empty() {
                    return Ok((token, items, next));
                }
                token = next;
            }
        };
        gather(audience, read).await
    }

    /// The merged page and the next token. `all` has items that come from no host.
    fn page(&self, read: &mut Gathered<(String, Vec<T>, String)>, mut all: Vec<T>) -> Result<(Vec<T>, String)> {
        let (mut bookmark, key) = (self.bookmark()?, self.key);
        all.retain(|item| Some(key(item)) > bookmark.after);
        // Past the end of a host's page, its next one could hold items that come earlier.
        let unfinished = read.answers.iter().filter(|(_, (_, _, next))| !next.is_empty());
        let horizon = unfinished.filter_map(|(_, (_, items, _))| items.iter().map(key).max()).min();
        for (link, (token, items, _)) in &mut read.answers {
            all.append(items);
            if !token.is_empty() {
                bookmark.pages.insert(link.name.clone(), token.clone());
            }
        }
        all.sort_by_cached_key(key);
        all.dedup_by(|later, first| {
            let is_same = key(later) == key(first);
            if is_same {
                (self.merge)(first, later);
            }
            is_same
        });
        let size = if self.size == 0 { 100 } else { self.size.min(LARGEST_PAGE) };
        let count =
            fitting(all.iter().take_while(|item| horizon.as_ref().is_none_or(|end| key(item) <= *end)), size as usize);
        let has_more = count < all.len() || horizon.is_some();
        all.truncate(count);
        bookmark.after = all.last().map(key);
        Ok((all, if has_more { serde_json::to_string(&bookmark).unwrap_or_default() } else { String::new() }))
    }
}

/// Of a host that does not answer, it lists the workspaces that have a binding.
pub async fn workspaces(call: Call) -> Result<Answer> {
    let (request, pool) = (&call.request::<pb::ListWorkspacesRequest>()?, call.pool());
    let paged = Paged::<pb::Workspace> {
        size: request.page_size,
        token: request.page_token.clone(),
        key: |workspace| (0, workspace.workspace_id.clone()),
        merge: |first, more| {
            first.terminals += more.terminals;
            first.bindings += more.bindings;
        },
    };
    let fetch = |link: Arc<Link>, page_token| async move {
        let request = pb::ListWorkspacesRequest { page_token, ..request.clone() };
        let page: pb::ListWorkspacesResponse = link.ask("/agenthost.v1.AgentService/ListWorkspaces", &request).await?;
        Ok((page.workspaces, page.next_page_token))
    };
    let mut read = paged.read(&pool.everyone(), fetch).await?;
    let last_seen = read.missing.iter().flat_map(|(member, _)| pool.board.lock().of_host(&member.name));
    let last_seen = last_seen
        .map(|it| pb::Workspace { workspace_id: it.workspace_id.clone(), terminals: 1, bindings: 1 })
        .collect();
    let (workspaces, next_page_token) = paged.page(&mut read, last_seen)?;
    Ok(read.reply(&pb::ListWorkspacesResponse { workspaces, next_page_token }))
}

pub async fn turns(call: Call) -> Result<Answer> {
    let (request, pool) = (&call.request::<pb::ListTurnsRequest>()?, call.pool());
    let paged = Paged::<pb::Turn> {
        size: request.page_size,
        token: request.page_token.clone(),
        key: |turn| (-nanos(turn.created_at), turn.turn_id.clone()),
        merge: |_, _| {},
    };
    let fetch = |link: Arc<Link>, page_token| async move {
        let request = pb::ListTurnsRequest { page_token, ..request.clone() };
        let mut page: pb::ListTurnsResponse = link.ask("/agenthost.v1.AgentService/ListTurns", &request).await?;
        page.turns.iter_mut().for_each(|turn| turn.sign(pool, &link.name));
        Ok((page.turns, page.next_page_token))
    };
    let audience = audience(&call, &request.workspace_id, &request.terminal_id).await?;
    let mut read = paged.read(&audience, fetch).await?.some()?;
    let (turns, next_page_token) = paged.page(&mut read, Vec::new())?;
    Ok(read.reply(&pb::ListTurnsResponse { turns, next_page_token }))
}

pub async fn processes(call: Call) -> Result<Answer> {
    let (request, pool) = (&call.request::<pb::ListProcessesRequest>()?, call.pool());
    let paged = Paged::<pb::Process> {
        size: request.page_size,
        token: request.page_token.clone(),
        key: |process| (nanos(process.started_at), process.process_id.clone()),
        merge: |_, _| {},
    };
    // A host's own order is not quite that of `started_at`, so its short list is read whole.
    let fetch = |link: Arc<Link>, _| async move {
        let mut request =
            pb::ListProcessesRequest { page_size: LARGEST_PAGE, page_token: String::new(), ..request.clone() };
        let mut all = Vec::new();
        loop {
            let page: pb::ListProcessesResponse =
                link.ask("/agenthost.v1.ProcessService/ListProcesses", &request).await?;
            page.processes.iter().for_each(|process| pool.remember(&process.process_id, &link.name));
            all.extend(page.processes);
            if page.next_page_token.is_empty() {
                return Ok((all, String::new()));
            }
            request.page_token = page.next_page_token;
        }
    };
    let mut read = paged.read(&audience(&call, &request.workspace_id, "").await?, fetch).await?.some()?;
    let (processes, next_page_token) = paged.page(&mut read, Vec::new())?;
    Ok(read.reply(&pb::ListProcessesResponse { processes, next_page_token }))
}
