//! A UI session may own terminals and hear of processes on any host, so it is opened on each, under one id.

use std::collections::BTreeMap;
use std::sync::Arc;

use agenthost_client::{Backoff, random_id};
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::watch_ui_session_response::Event;
use agenthost_proto::{CURSOR_HEADER, UI_SESSION_HEADER};
use futures_util::stream::{BoxStream, SelectAll};
use futures_util::{StreamExt, stream};
use tonic::{Code, Request, Status};

use crate::bindings::{self, HEARTBEAT};
use crate::call::{Call, gather, reply_bytes};
use crate::error::Result;
use crate::member::{Link, Member};
use crate::wire::{self, Answer, Messages};

pub async fn open(call: Call) -> Result<Answer> {
    let (call, ui_session_id) = (&call, &format!("ui-{}", random_id()));
    let everyone = call.pool().everyone();
    let links = Vec::from_iter(everyone.members.iter().filter_map(|member| member.link().ok()));
    // Release 0.1.0 makes an id of its own, so it cannot share a UI session.
    if let Some(only) = links.first().filter(|_| links.iter().all(|link| link.is_old)) {
        return call.pass_to(only).await.map(reply_bytes);
    }
    let open = |link: Arc<Link>| async move {
        if link.is_old {
            return Err(link.too_old("UI sessions that span hosts"));
        }
        let mut request = Request::new(call.body.clone());
        request.metadata_mut().insert(UI_SESSION_HEADER, ui_session_id.parse().expect("the id is ASCII"));
        link.unary(call.path.clone(), request).await
    };
    let opened = gather(&everyone, open).await?.some()?;
    Ok(opened.reply(&pb::OpenUiSessionResponse { ui_session_id: ui_session_id.clone() }))
}

/// It promises that the session's terminals are gone, so it fails if a host that has one did not answer.
pub async fn close(call: Call) -> Result<Answer> {
    let (id, pool) = (call.request::<pb::CloseUiSessionRequest>()?.ui_session_id, call.pool());
    let owns_on = |host: &str| pool.board.lock().of_host(host).iter().any(|binding| binding.owner_ui_session_id == id);
    let closed = call.pass_to_all::<pb::CloseUiSessionResponse>(&pool.everyone()).await?.some()?;
    for (link, _) in closed.answers.iter().filter(|(link, _)| owns_on(&link.name)) {
        bindings::catch_up(pool, link).await;
    }
    match closed.missing.iter().find(|(member, _)| owns_on(&member.name)) {
        Some((_, status)) => Err(status.clone()),
        None => Ok(closed.reply(&pb::CloseUiSessionResponse {})),
    }
}

pub async fn watch(call: Call) -> Result<Answer> {
    let pb::WatchUiSessionRequest { ui_session_id, cursor } = call.request()?;
    let mut cursors = BTreeMap::from_iter(
        cursor.split(',').filter_map(|part| part.split_once('=')).map(|(host, at)| (host.to_owned(), at.to_owned())),
    );
    // Each host answers a cursor that it does not know with a gap.
    let foreign = if cursors.is_empty() && !cursor.is_empty() { "unknown" } else { "" };
    let request = |host: &str| pb::WatchUiSessionRequest {
        ui_session_id: ui_session_id.clone(),
        cursor: cursors.get(host).map_or(foreign, String::as_str).to_owned(),
    };
    let attach = |link: Arc<Link>| {
        let request = request(&link.name);
        async move {
            match attach(link, &request).await {
                Err(status) if status.code() != Code::NotFound => Err(status),
                outcome => Ok(outcome),
            }
        }
    };
    let attached = gather(&call.pool().everyone(), attach).await?.some()?;
    let (mut parts, mut starts, mut unknown) = (SelectAll::new(), Vec::new(), None);
    for (link, outcome) in attached.answers {
        match (outcome, call.pool().member(&link.name)) {
            (Ok((start, messages)), Some(member)) => {
                let request = pb::WatchUiSessionRequest { cursor: start.clone(), ..request(&link.name) };
                parts.push(Part { member, request, messages: Some(messages) }.news());
                starts.push((link.name.clone(), start));
            }
            (outcome, _) => unknown = outcome.err().or(unknown),
        }
    }
    if parts.is_empty() {
        return Err(unknown.unwrap_or_else(crate::pool::no_hosts));
    }
    let attached_count = parts.len();
    for (member, _) in attached.missing {
        parts.push(Part { request: request(&member.name), member, messages: None }.news());
    }
    cursors.extend(starts);
    let merged = Merged { parts, cursors, attached: attached_count };
    let start = merged.cursor();
    let mut answer = call.stream(stream::unfold(merged, async |mut merged| Some((Ok(merged.next().await?), merged))));
    if let Ok(start) = start.parse() {
        answer.metadata_mut().insert(CURSOR_HEADER, start);
    }
    Ok(answer)
}

/// Returns the cursor at which the host's stream starts, and the stream.
async fn attach(link: Arc<Link>, request: &pb::WatchUiSessionRequest) -> Result<(String, Messages)> {
    let answer =
        link.stream(wire::path("/agenthost.v1.UiSessionService/WatchUiSession"), wire::encode(request)).await?;
    let start = answer.metadata().get(CURSOR_HEADER).and_then(|cursor| cursor.to_str().ok());
    // A gap that the host owes for a bad cursor must survive a stream that breaks before it.
    let start = if request.cursor.is_empty() { start.unwrap_or_default() } else { &request.cursor };
    Ok((start.to_owned(), answer.into_inner()))
}

enum News {
    Attached(String),
    Message(pb::WatchUiSessionResponse),
    Lost,
    Closed,
}

/// The UI session on one host. It waits out an outage of that host.
struct Part {
    member: Arc<Member>,
    request: pb::WatchUiSessionRequest,
    messages: Option<Messages>,
}

impl Part {
    fn news(self) -> BoxStream<'static, (String, News)> {
        let host = self.member.name.clone();
        let news = stream::unfold(Some(self), async |part| {
            let mut part = part?;
            let news = part.next().await?;
            let goes_on = !matches!(news, News::Closed);
            Some((news, goes_on.then_some(part)))
        });
        news.map(move |news| (host.clone(), news)).boxed()
    }

    /// `None` if the host turns out not to have the session.
    async fn next(&mut self) -> Option<News> {
        let Some(messages) = &mut self.messages else { return self.attach().await.ok() };
        Some(match messages.next().await.map(|message| wire::decode::<pb::WatchUiSessionResponse>(&message?)) {
            Some(Ok(message)) => {
                self.request.cursor.clone_from(&message.cursor);
                News::Message(message)
            }
            Some(Err(_)) => {
                self.messages = None;
                News::Lost
            }
            None => News::Closed,
        })
    }

    async fn attach(&mut self) -> Result<News> {
        let mut backoff = Backoff::default();
        while !self.member.gone.is_cancelled() {
            tokio::time::sleep(backoff.next_pause()).await;
            let Ok(link) = self.member.link() else { continue };
            match attach(link, &self.request).await {
                Ok((start, messages)) => {
                    (self.request.cursor, self.messages) = (start.clone(), Some(messages));
                    return Ok(News::Attached(start));
                }
                Err(status) if status.code() == Code::NotFound => return Err(status),
                Err(_) => {}
            }
        }
        Err(Status::not_found("The host has left the pool."))
    }
}

struct Merged {
    parts: SelectAll<BoxStream<'static, (String, News)>>,
    /// By host.
    cursors: BTreeMap<String, String>,
    /// How many hosts' streams are open.
    attached: usize,
}

impl Merged {
    /// It holds each host's own, so it is good at any gateway.
    fn cursor(&self) -> String {
        Vec::from_iter(self.cursors.iter().map(|(host, cursor)| format!("{host}={cursor}"))).join(",")
    }

    /// `None` once the session has closed on every host in reach.
    async fn next(&mut self) -> Option<pb::WatchUiSessionResponse> {
        let quiet_until = tokio::time::Instant::now() + HEARTBEAT;
        loop {
            let Ok(next) = tokio::time::timeout_at(quiet_until, self.parts.next()).await else {
                let event = Some(Event::Heartbeat(pb::Heartbeat {}));
                return Some(pb::WatchUiSessionResponse { cursor: self.cursor(), event, ..Default::default() });
            };
            match next? {
                (host, News::Message(message)) => {
                    self.cursors.insert(host, message.cursor.clone());
                    if !matches!(message.event, Some(Event::Heartbeat(_))) {
                        return Some(pb::WatchUiSessionResponse { cursor: self.cursor(), ..message });
                    }
                }
                (host, News::Attached(start)) => {
                    self.cursors.insert(host, start);
                    self.attached += 1;
                }
                (_, News::Closed) if self.attached == 1 => return None,
                (_, News::Lost | News::Closed) => self.attached -= 1,
            }
        }
    }
}
