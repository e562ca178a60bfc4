//! What is known of one host, and the link that calls to it go over.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use agenthost_client::{Client, StatusExt};
use agenthost_proto::v1 as pb;
use futures_util::{StreamExt, stream};
use http::uri::PathAndQuery;
use parking_lot::Mutex;
use prost::Message;
use prost::bytes::Bytes;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::client::Grpc;
use tonic::{Code, Request, Response, Status};

use crate::config::Address;
use crate::error::{Result, clause, refusal, unreachable};
use crate::wire::{self, Answer, Raw};

const MAX_RESPONSE_BYTES: usize = 256 << 20;

pub struct Member {
    pub name: String,
    pub state: Mutex<State>,
    /// It is late in answering, though not yet out of reach.
    pub is_slow: watch::Sender<bool>,
    /// What this gateway is starting there, which the host's own count may lack.
    pub starting: AtomicU32,
    /// Cancelled when it leaves the pool.
    pub gone: CancellationToken,
}

pub struct State {
    pub address: Address,
    /// `None` while it is out of reach.
    pub link: Option<Arc<Link>>,
    /// Its last answer. `None` if this gateway has never reached it, and so cannot know what it has.
    pub status: Option<pb::GetStatusResponse>,
    /// Why it is out of reach. `None` also during the first attempt.
    pub fault: Option<String>,
    pub unreachable_since: SystemTime,
    /// The workspaces that it has or had anything in.
    pub workspaces: HashSet<String>,
}

/// One connection to a host, from when its bindings are on the board until it is lost.
pub struct Link {
    pub name: String,
    pub client: Client,
    pub version: String,
    /// Release 0.1.0, which lacks the later calls and ignores the later fields.
    pub is_old: bool,
    pub lost: CancellationToken,
    /// The host's cursor that the board has reached.
    pub cursor: watch::Sender<String>,
}

impl Member {
    pub fn new(name: String, address: Address, gone: CancellationToken) -> Self {
        let (workspaces, unreachable_since) = (HashSet::new(), SystemTime::now());
        let state = State { address, link: None, status: None, fault: None, unreachable_since, workspaces }.into();
        Self { name, state, is_slow: watch::Sender::new(false), starting: AtomicU32::new(0), gone }
    }

    pub fn link(&self) -> Result<Arc<Link>> {
        let state = self.state.lock();
        state.link.clone().ok_or_else(|| {
            let cause = clause(state.fault.as_deref().unwrap_or("it has not answered yet"));
            unreachable(format!("The host {} is out of reach: {cause}.", self.name))
        })
    }

    pub fn is_in_reach(&self) -> bool {
        self.state.lock().link.is_some()
    }

    pub fn has_workspace(&self, workspace: &str) -> bool {
        self.state.lock().workspaces.contains(workspace)
    }

    pub fn note_workspace(&self, workspace: &str) {
        let workspaces = &mut self.state.lock().workspaces;
        if !workspaces.contains(workspace) {
            workspaces.insert(workspace.to_owned());
        }
    }

    /// For a call that others can answer without this host. It is not waited for once the host is slow.
    pub async fn unless_slow<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let mut is_slow = self.is_slow.subscribe();
        tokio::select! {
            biased;
            _ = is_slow.wait_for(|is_slow| *is_slow) => Err(self.too_slow()),
            outcome = call => outcome,
        }
    }

    pub fn too_slow(&self) -> Status {
        unreachable(format!("The host {} is slow to answer.", self.name))
    }

    /// How many more terminals it takes, by `status`.
    pub fn room(&self, status: &pb::GetStatusResponse) -> u64 {
        let used = status.counts.unwrap_or_default().terminals + self.starting.load(Ordering::Relaxed);
        status.limits.get("terminals").copied().unwrap_or_default().saturating_sub(used.into())
    }
}

impl Link {
    /// Makes a call once. Only its caller can tell whether it is safe to repeat.
    pub async fn unary(&self, path: PathAndQuery, request: Request<Bytes>) -> Result<Bytes> {
        let call = async { self.service().await?.unary(request, path, Raw).await };
        self.guard(call).await.map(Response::into_inner)
    }

    pub async fn ask<R: Message + Default>(&self, path: &'static str, request: &impl Message) -> Result<R> {
        wire::decode(&self.unary(wire::path(path), Request::new(wire::encode(request))).await?)
    }

    pub async fn stream(self: Arc<Self>, path: PathAndQuery, request: Bytes) -> Result<Answer> {
        let call = async { self.service().await?.server_streaming(Request::new(request), path, Raw).await };
        let (headers, messages, extensions) = self.guard(call).await?.into_parts();
        let messages = stream::try_unfold((self, messages), async |(link, mut messages)| {
            Ok(link.guard(messages.message()).await?.map(|message| (message, (link, messages))))
        });
        Ok(Response::from_parts(headers, messages.boxed(), extensions))
    }

    async fn service(&self) -> Result<Grpc<agenthost_client::Transport>> {
        let mut service = Grpc::new(self.client.transport()).max_decoding_message_size(MAX_RESPONSE_BYTES);
        service.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
        Ok(service)
    }

    /// Ends a call when the link is lost, and words its error for the gateway's caller.
    async fn guard<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let lost = |cause: &str| {
            let name = &self.name;
            unreachable(format!("Lost the host {name}: {}. The call may have taken effect there.", clause(cause)))
        };
        match self.lost.run_until_cancelled(call).await {
            None => Err(lost("it went out of reach")),
            Some(Ok(answer)) => Ok(answer),
            // Passed on, it would tell the caller that its own token is wrong.
            Some(Err(status)) if status.code() == Code::Unauthenticated => Err(lost("it refuses the gateway's token")),
            Some(Err(status)) if status.code() == Code::Unimplemented => Err(self.too_old("this call")),
            Some(Err(status)) if status.is_disconnect() => Err(lost(&status.root_cause())),
            Some(Err(status)) => {
                Err(Status::with_details(status.code(), status.message(), status.details().to_vec().into()))
            }
        }
    }

    pub fn too_old(&self, lacks: &str) -> Status {
        let Self { name, version, .. } = self;
        let message = format!("The host {name} runs an older agenthost ({version}), which lacks {lacks}. Upgrade it.");
        refusal(Code::Unimplemented, "HOST_TOO_OLD", message)
    }

    /// False also for a host that keeps no history.
    pub async fn has_turns(&self, filter: pb::ListTurnsRequest) -> Result<bool> {
        let request = pb::ListTurnsRequest { page_size: 1, ..filter };
        match self.ask::<pb::ListTurnsResponse>("/agenthost.v1.AgentService/ListTurns", &request).await {
            Err(status) if matches!(status.code(), Code::Unimplemented | Code::FailedPrecondition) => Ok(false),
            page => Ok(!page?.turns.is_empty()),
        }
    }

    /// Waits until the board has all that the host had at `cursor`, so that a caller reads what it has just written.
    pub async fn reach(&self, cursor: &str, patience: Duration) {
        let Some((run, revision)) = position(cursor) else { return };
        let mut reached = self.cursor.subscribe();
        let wait = reached.wait_for(|reached| position(reached).is_some_and(|at| at.0 == run && at.1 >= revision));
        tokio::time::timeout(patience, self.lost.run_until_cancelled(wait)).await.ok();
    }

    /// Asks for the host's cursor, by a list that holds nothing. The request's filters are still checked.
    pub async fn catch_up(&self, mut list: pb::ListByWorkspaceRequest, patience: Duration) -> Result<()> {
        if list.definition_id.is_empty() {
            list.definition_id = NO_DEFINITION.into();
        }
        let list: pb::ListByWorkspaceResponse = self.ask("/agenthost.v1.AgentService/ListByWorkspace", &list).await?;
        self.reach(&list.cursor, patience).await;
        Ok(())
    }
}

/// A definition that no binding has, and that has no command.
pub const NO_DEFINITION: &str = "custom:none of them (asked by a gateway)";

/// A host's cursor is its run, its scope and its revision.
fn position(cursor: &str) -> Option<(&str, u64)> {
    Some((cursor.split_once('.')?.0, cursor.rsplit_once('.')?.1.parse().ok()?))
}
