//! Follows every turn of a terminal, a workspace or a host.
//!
//! No RPC streams turns, so a watch of the bindings says when to list them, and a watch of each open turn when it ends.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    future,
    time::{Duration, SystemTime},
};

use tokio::{sync::mpsc, task::JoinHandle};
use tonic::{Code, Status};

use crate::{
    Client, StatusExt, TurnFilter, Watch, WatchEvent, is_final,
    v1::{
        Binding, Turn, TurnStatus, WatchTurnResponse, watch_all_workspaces_response::Change, watch_turn_response::Event,
    },
};

/// Each listing goes back this far before the latest known turn, for one that was recorded after a younger one.
const OVERLAP: Duration = Duration::from_secs(2);
const BUFFERED_EVENTS: usize = 16;

/// What [`TurnFeed::next`] returns.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "nearly every event is a large one")]
pub enum TurnFeedEvent {
    /// A turn was found queued or under way. One that is found already ended comes only as `Ended`.
    Open(Turn),
    /// Something happened in an open turn. `Ended` may overtake its last events: [`Client::watch_turn`] has them all.
    Progress { terminal_id: String, turn_id: String, message: WatchTurnResponse },
    /// Comes once for each turn.
    Ended(Turn),
    /// In place of `Ended`, when the host no longer knows an open turn. It is as it was found.
    Lost(Turn),
    /// The host is out of reach. Comes once for each outage.
    Stale(Status),
    /// The feed has caught up: at the start, and after each outage.
    Live,
}

/// Reports turns as they are found and as they end, across restarts of the host. It makes no call while nothing happens.
///
/// A queued prompt changes no binding, so it is found when an agent next begins or ends something. With the host's
/// history switched off, a turn that ends before it is found is never reported.
#[derive(Debug)]
pub struct TurnFeed {
    events: mpsc::Receiver<Result<TurnFeedEvent, Status>>,
    _task: Task,
}

impl Client {
    /// Starts with the latest `backlog` ended turns and the open ones, oldest first.
    pub fn follow_turns(&self, filter: TurnFilter, backlog: usize) -> TurnFeed {
        let (sender, events) = mpsc::channel(BUFFERED_EVENTS);
        let bindings = match filter.workspace_id.as_str() {
            "" => self.watch_all_workspaces(),
            workspace_id => self.watch_workspace(workspace_id),
        };
        let follower = Follower {
            client: self.clone(),
            filter,
            backlog: Some(backlog),
            bindings,
            phases: HashMap::new(),
            known: HashMap::new(),
            open: Vec::new(),
            events: sender.clone(),
        };
        let task = tokio::spawn(async move {
            let _ = sender.send(Err(follower.run().await)).await;
        });
        TurnFeed { events, _task: Task(task) }
    }
}

impl TurnFeed {
    /// Waits for the next event. It is cancel safe, and fails only when the host refuses a call, which ends the feed.
    pub async fn next(&mut self) -> Result<TurnFeedEvent, Status> {
        self.events.recv().await.unwrap_or_else(|| Err(Status::aborted("the feed has ended")))
    }
}

/// Ends its task when dropped.
#[derive(Debug)]
struct Task(JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

struct Follower {
    client: Client,
    /// Its `since` moves up behind the latest known turn.
    filter: TurnFilter,
    /// `None` once the first listing is done.
    backlog: Option<usize>,
    bindings: Watch,
    /// By terminal.
    phases: HashMap<String, Phase>,
    /// When each turn was created that the next listing may return again.
    known: HashMap<String, SystemTime>,
    /// Oldest first.
    open: Vec<OpenTurn>,
    events: mpsc::Sender<Result<TurnFeedEvent, Status>>,
}

/// What of a binding changes with a turn. The rest changes with every tool call.
#[derive(PartialEq)]
struct Phase {
    state: i32,
    turns_finished: u32,
    agent_session_id: String,
}

struct OpenTurn {
    turn: Turn,
    watch: Option<Task>,
}

/// A turn's id, and what its watch returned.
type Watched = (String, Result<WatchTurnResponse, Status>);

impl Follower {
    async fn run(mut self) -> Status {
        let (sender, mut watched) = mpsc::channel(BUFFERED_EVENTS);
        let mut must_list = false;
        loop {
            self.watch_open_turns(&sender);
            // In this order, a burst of changes costs one listing.
            let step = tokio::select! {
                biased;
                event = self.bindings.next() => match event {
                    Ok(event) => self.on_bindings(event).await.map(|is_news| must_list |= is_news),
                    Err(status) => Err(status),
                },
                Some(watched) = watched.recv() => self.on_watched(watched).await,
                () = future::ready(()), if must_list && !self.bindings.is_stale() => {
                    must_list = false;
                    self.list().await
                }
            };
            // The watch of the bindings reports an outage, and its end brings a new listing.
            if let Err(status) = step
                && !status.is_disconnect()
            {
                return status;
            }
        }
    }

    /// Returns whether a turn may have begun or ended.
    async fn on_bindings(&mut self, event: WatchEvent) -> Result<bool, Status> {
        match event {
            WatchEvent::Stale(status) => self.send(TurnFeedEvent::Stale(status)).await,
            WatchEvent::Live => {
                self.phases.clear();
                self.list().await?;
                self.send(TurnFeedEvent::Live).await;
            }
            WatchEvent::Message(_) if self.bindings.is_stale() => {}
            WatchEvent::Message(message) => return Ok(message.change.is_some_and(|change| self.is_news(change))),
        }
        Ok(false)
    }

    fn is_news(&mut self, change: Change) -> bool {
        match change {
            Change::Upserted(binding) if self.concerns(&binding) => {
                let Binding { terminal_id, state, turns_finished, agent_session_id, .. } = binding;
                let phase = Phase { state, turns_finished, agent_session_id };
                let is_news = self.phases.get(&terminal_id) != Some(&phase);
                self.phases.insert(terminal_id, phase);
                is_news
            }
            Change::Removed(removed) => removed.binding.is_some_and(|binding| {
                self.phases.remove(&binding.terminal_id);
                self.concerns(&binding)
            }),
            Change::Snapshot(_) | Change::Synced(_) => {
                self.phases.clear();
                true
            }
            Change::Upserted(_) | Change::Heartbeat(_) | Change::Reset(_) => false,
        }
    }

    fn concerns(&self, binding: &Binding) -> bool {
        let fits = |wanted: &str, value: &str| wanted.is_empty() || wanted == value;
        fits(&self.filter.terminal_id, &binding.terminal_id) && fits(&self.filter.agent_id, &binding.agent_id)
    }

    async fn on_watched(&mut self, (turn_id, outcome): Watched) -> Result<(), Status> {
        let Some(at) = self.open.iter().position(|open| open.turn.turn_id == turn_id) else { return Ok(()) };
        let event = match outcome {
            Ok(WatchTurnResponse { event: Some(Event::Ended(turn)), .. }) => {
                self.open.remove(at);
                TurnFeedEvent::Ended(turn)
            }
            Ok(message) => {
                TurnFeedEvent::Progress { terminal_id: self.open[at].turn.terminal_id.clone(), turn_id, message }
            }
            Err(status) if status.has_reason("TURN_NOT_FOUND") => TurnFeedEvent::Lost(self.open.remove(at).turn),
            Err(status) => return Err(status),
        };
        self.send(event).await;
        Ok(())
    }

    /// Of a terminal's queue only the head is watched, so that a long one does not take a stream for each prompt.
    fn watch_open_turns(&mut self, sender: &mpsc::Sender<Watched>) {
        let mut queues = HashSet::new();
        for OpenTurn { turn, watch } in &mut self.open {
            let is_due = turn.status() != TurnStatus::Queued || queues.insert(turn.terminal_id.as_str());
            if is_due && watch.is_none() {
                let forwarding = forward(self.client.clone(), turn.turn_id.clone(), sender.clone());
                *watch = Some(Task(tokio::spawn(forwarding)));
            }
        }
    }

    async fn list(&mut self) -> Result<(), Status> {
        let turns = match self.backlog {
            Some(backlog) => self.first_listing(backlog).await?,
            None => self.client.list_turns(self.filter.clone()).rest().await?,
        };
        self.backlog = None;
        for turn in turns.into_iter().rev() {
            self.on_listed(turn).await;
        }
        let horizon = self.known.values().max().and_then(|latest| latest.checked_sub(OVERLAP));
        self.filter.since = self.filter.since.max(horizon);
        self.known.retain(|_, created| Some(*created) >= horizon);
        Ok(())
    }

    /// The turns to start with, latest first. Those that it passes over become known, so that they never count as new.
    async fn first_listing(&mut self, mut backlog: usize) -> Result<Vec<Turn>, Status> {
        let (mut turns, mut passed) = (Vec::new(), Vec::new());
        let mut list = self.client.list_turns(self.filter.clone());
        let mut latest = None;
        while let Some(turn) = list.next().await? {
            let is_recent = created(&turn) + OVERLAP >= *latest.get_or_insert(created(&turn));
            if !is_final(&turn) {
                turns.push(turn);
            } else if backlog > 0 {
                backlog -= 1;
                turns.push(turn);
            } else if is_recent {
                passed.push((turn.turn_id.clone(), created(&turn)));
            } else {
                self.add_buried(&mut turns, created(&turn)).await?;
                break;
            }
        }
        self.known.extend(passed);
        Ok(turns)
    }

    /// A long turn may lie under any number of other terminals' later ones. The listing stopped at `reached`.
    async fn add_buried(&self, turns: &mut Vec<Turn>, reached: SystemTime) -> Result<(), Status> {
        for binding in self.bindings.mirror().bindings().filter(|binding| self.concerns(binding)) {
            let filter = TurnFilter { terminal_id: binding.terminal_id.clone(), ..self.filter.clone() };
            let mut list = self.client.list_turns(filter);
            while let Some(turn) = list.next().await? {
                if is_final(&turn) && turn.started_at.is_some() {
                    break;
                }
                let is_buried = created(&turn) <= reached && turns.iter().all(|listed| listed.turn_id != turn.turn_id);
                if is_buried && !is_final(&turn) {
                    turns.push(turn);
                }
            }
        }
        turns.sort_by_key(|turn| Reverse(created(turn)));
        Ok(())
    }

    async fn on_listed(&mut self, turn: Turn) {
        let is_new = self.known.insert(turn.turn_id.clone(), created(&turn)).is_none();
        match self.open.iter().position(|open| open.turn.turn_id == turn.turn_id) {
            Some(at) if is_final(&turn) => {
                self.open.remove(at);
                self.send(TurnFeedEvent::Ended(turn)).await;
            }
            Some(at) => self.open[at].turn = turn,
            None if !is_new => {}
            None if is_final(&turn) => self.send(TurnFeedEvent::Ended(turn)).await,
            None => {
                self.open.push(OpenTurn { turn: turn.clone(), watch: None });
                self.send(TurnFeedEvent::Open(turn)).await;
            }
        }
    }

    async fn send(&self, event: TurnFeedEvent) {
        // Without a reader this task is about to be ended.
        let _ = self.events.send(Ok(event)).await;
    }
}

async fn forward(client: Client, turn_id: String, sender: mpsc::Sender<Watched>) {
    let mut watch = client.watch_turn(&turn_id).with_patience(Duration::MAX);
    while let Some(outcome) = watch.next().await.transpose() {
        // The host's limit on watches is no reason to give up on every other turn.
        if outcome.as_ref().is_err_and(|status| status.code() == Code::ResourceExhausted) {
            continue;
        }
        let is_refused = outcome.is_err();
        if sender.send((turn_id.clone(), outcome)).await.is_err() || is_refused {
            return;
        }
    }
}

fn created(turn: &Turn) -> SystemTime {
    turn.created_at.and_then(|at| at.try_into().ok()).unwrap_or(SystemTime::UNIX_EPOCH)
}
