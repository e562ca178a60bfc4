//! One call from a client, and the ways to pass it on to hosts.

use std::sync::Arc;

use agenthost_client::StatusExt;
use agenthost_proto::MISSING_HOSTS_HEADER;
use futures_util::future::join_all;
use futures_util::{Stream, StreamExt, stream};
use http::uri::PathAndQuery;
use prost::Message;
use prost::bytes::Bytes;
use tonic::{Code, Request, Response, Status};

use crate::Gateway;
use crate::error::{Result, stopping};
use crate::member::{Link, Member};
use crate::pool::{Audience, Pool, no_hosts};
use crate::wire::{self, Answer};

pub struct Call {
    pub gateway: Gateway,
    pub path: PathAndQuery,
    pub body: Bytes,
}

/// What several hosts made of a call.
pub struct Gathered<T> {
    /// In the order of the hosts' names.
    pub answers: Vec<(Arc<Link>, T)>,
    /// Out of reach, slow, too old for the call, or without a history.
    pub missing: Vec<(Arc<Member>, Status)>,
}

impl Call {
    pub fn pool(&self) -> &Arc<Pool> {
        &self.gateway.pool
    }

    pub fn request<M: Message + Default>(&self) -> Result<M> {
        wire::decode(&self.body)
    }

    /// Sends the request as it came.
    pub async fn pass_to(&self, link: &Link) -> Result<Bytes> {
        link.unary(self.path.clone(), Request::new(self.body.clone())).await
    }

    /// Sends the request as it came to each host.
    pub async fn pass_to_all<R: Message + Default>(&self, audience: &Audience) -> Result<Gathered<R>> {
        gather(audience, |link| async move { wire::decode(&self.pass_to(&link).await?) }).await
    }

    /// Release 0.1.0 would ignore a field whose number is past `last_known`, and do something else than was asked.
    pub fn check_fits(&self, link: &Link, last_known: u32) -> Result<()> {
        match wire::field_numbers(&self.body).find(|number| link.is_old && *number > last_known) {
            Some(number) => Err(link.too_old(&wire::field_name(self.path.path(), number))),
            None => Ok(()),
        }
    }

    /// A stream of the gateway's own making. It ends with UNAVAILABLE when the gateway stops.
    pub fn stream<M: Message>(&self, messages: impl Stream<Item = Result<M>> + Send + 'static) -> Answer {
        let finished = self.pool().finished.clone();
        let messages =
            messages.map(|message| Ok(wire::encode(&message?))).take_until(finished.clone().cancelled_owned());
        let last = stream::once(async move { finished.is_cancelled().then(|| Err(stopping())) })
            .filter_map(std::future::ready);
        Response::new(messages.chain(last).boxed())
    }
}

pub fn reply(message: &impl Message) -> Answer {
    reply_bytes(wire::encode(message))
}

pub fn reply_bytes(message: Bytes) -> Answer {
    Response::new(stream::iter([Ok(message)]).boxed())
}

/// Asks the hosts side by side. A refusal that is about the request, and not about one host, fails the whole.
pub async fn gather<T, F: Future<Output = Result<T>>>(
    audience: &Audience,
    ask: impl Fn(Arc<Link>) -> F,
) -> Result<Gathered<T>> {
    let (ask, mut asked) = (&ask, Vec::new());
    // With one host there is nobody else to answer for it.
    let must_wait = audience.is_sure || audience.members.len() == 1;
    for member in &audience.members {
        asked.push(async move {
            let link = member.link()?;
            let answer = ask(link.clone());
            Ok::<_, Status>((link, if must_wait { answer.await? } else { member.unless_slow(answer).await? }))
        });
    }
    let mut gathered = Gathered { answers: Vec::new(), missing: Vec::new() };
    for (member, outcome) in audience.members.iter().zip(join_all(asked).await) {
        match outcome {
            Ok(answer) => gathered.answers.push(answer),
            Err(status) if is_about_the_host(&status) => gathered.missing.push((member.clone(), status)),
            Err(status) => return Err(status),
        }
    }
    Ok(gathered)
}

fn is_about_the_host(status: &Status) -> bool {
    matches!(status.code(), Code::Unavailable | Code::Unimplemented)
        || status.reason().is_some_and(|reason| ["HISTORY_UNAVAILABLE", "FOLDER_STUCK"].contains(&&*reason))
}

impl<T> Gathered<T> {
    /// Fails unless at least one host answered.
    pub fn some(mut self) -> Result<Self> {
        if !self.answers.is_empty() {
            return Ok(self);
        }
        // Of the reasons, one that may pass tells the caller to try again.
        self.missing.sort_by_key(|(_, status)| status.code() == Code::Unavailable);
        Err(self.missing.pop().map_or_else(no_hosts, |(_, status)| status))
    }

    /// Fails if a host that may have some of the workspace was out of reach.
    pub fn whole(self, pool: &Pool, workspace: &str) -> Result<Self> {
        let matters = |(member, status): &&(Arc<Member>, Status)| {
            status.code() == Code::Unavailable && pool.may_have(member, workspace)
        };
        match self.missing.iter().find(matters) {
            Some((member, status)) => Err(crate::placement::must_wait(&member.name, status)),
            None => self.some(),
        }
    }

    /// The answer, with a header that names the missing hosts.
    pub fn reply(&self, message: &impl Message) -> Answer {
        let mut answer = reply(message);
        let names = Vec::from_iter(self.missing.iter().map(|(member, _)| member.name.as_str())).join(",");
        if let Some(names) = names.parse().ok().filter(|_| !names.is_empty()) {
            answer.metadata_mut().insert(MISSING_HOSTS_HEADER, names);
        }
        answer
    }
}
