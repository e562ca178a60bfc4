//! Follows a turn to its outcome, for `ask` and `wait`.

use std::{
    collections::HashSet,
    pin::pin,
    time::{Duration, Instant},
};

use agenthost_client::{
    Client, StatusExt, is_final,
    v1::{Turn, TurnStatus, WatchTurnResponse, watch_turn_response::Event},
};
use anyhow::Result;
use tokio::time::timeout;

use super::{
    Exit, Globals, history, output, parse_span, question, render,
    turn_events::{Printer, Style},
    turn_facts,
};

/// How often progress is looked at. The turn's end is seen at once.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
/// How long a stream may take to reach a question that is known to be open.
const CATCH_UP: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Follow {
    /// Stop waiting after this long, such as 10m. The agent goes on
    #[arg(long, value_name = "SPAN", value_parser = parse_span)]
    pub timeout: Option<Duration>,
    /// When the agent asks a question, wait for a person to answer it instead of exiting
    #[arg(long)]
    keep_waiting: bool,
    /// Print the agent's text as it comes, and its tool calls on standard error. With --json, one event a line
    #[arg(long)]
    pub stream: bool,
    /// Print the reply exactly, control characters included
    #[arg(long, conflicts_with = "json")]
    pub raw: bool,
    /// Print no progress
    #[arg(short, long)]
    quiet: bool,
}

impl Follow {
    pub fn progress(&self, text: impl AsRef<str>) {
        if !self.quiet {
            output::note(text);
        }
    }

    /// Prints the turn's reply, or why there is none.
    pub async fn run(&self, client: &Client, turn_id: &str, globals: &Globals) -> Result<Exit> {
        if self.stream {
            return Ok(conclude(&self.stream(client, turn_id, globals).await?));
        }
        let turn = self.wait(client, turn_id).await?;
        if self.raw {
            output::write(turn.reply.as_bytes())?;
        } else {
            globals.print(&turn, |turn| turn.reply.clone())?;
        }
        Ok(conclude(&turn))
    }

    /// The turn once it has ended, needs a person or has outlasted the timeout. Only a stream prints its reply.
    pub async fn turn(&self, client: &Client, turn_id: &str, globals: &Globals) -> Result<Turn> {
        if self.stream { self.stream(client, turn_id, globals).await } else { self.wait(client, turn_id).await }
    }

    /// As [`Self::wait`], which still decides when to stop, and prints the turn's events meanwhile.
    async fn stream(&self, client: &Client, turn_id: &str, globals: &Globals) -> Result<Turn> {
        let style = Style { json: globals.json, raw: self.raw, quiet: self.quiet, shows_questions: self.keep_waiting };
        let mut printer = Printer::new(style);
        let mut watch = client.watch_turn(turn_id);
        let mut waiting = pin!(self.wait(client, turn_id));
        let mut stopped_at = None;
        let mut asked = HashSet::new();
        loop {
            let next = match &stopped_at {
                None => tokio::select! {
                    biased;
                    turn = &mut waiting => {
                        stopped_at = Some(turn?);
                        continue;
                    }
                    next = watch.next() => next,
                },
                Some(turn) if is_final(turn) => watch.next().await,
                // What led up to a question is printed before it.
                Some(turn) if !turn.question_id.is_empty() && !asked.contains(&turn.question_id) => {
                    let Ok(next) = timeout(CATCH_UP, watch.next()).await else { break };
                    next
                }
                Some(_) => break,
            };
            let message = match next {
                Ok(Some(message)) => message,
                Ok(None) => break,
                Err(status) if status.is_disconnect() => return Err(status.into()),
                // The agent has the prompt, so its reply is still worth waiting for.
                Err(status) => {
                    printer.end_text()?;
                    let why = globals.describe(&history::explain(status));
                    output::note(format!("{why} The reply will come when the turn ends."));
                    break;
                }
            };
            printer.print(&message)?;
            match message.event {
                Some(Event::Ended(turn)) => return Ok(turn),
                Some(Event::Question(question)) => drop(asked.insert(question.question_id)),
                _ => {}
            }
        }
        let turn = match stopped_at {
            Some(turn) => turn,
            None => waiting.await?,
        };
        if is_final(&turn) {
            printer.print(&WatchTurnResponse { event: Some(Event::Ended(turn.clone())), ..Default::default() })?;
        }
        Ok(turn)
    }

    /// The turn once it has ended, needs a person or has outlasted the timeout.
    async fn wait(&self, client: &Client, turn_id: &str) -> Result<Turn> {
        let started = Instant::now();
        let left = || self.timeout.unwrap_or(Duration::MAX).saturating_sub(started.elapsed());
        let slice = || left().clamp(SHORTEST_WAIT, PROGRESS_INTERVAL);
        let mut last_shown = Default::default();
        loop {
            let mut turn = client.wait_for_turn(turn_id, slice()).await?;
            question::complete(client, &mut turn.questions).await;
            let is_waiting = turn.status() == TurnStatus::Waiting;
            if is_final(&turn) || left().is_zero() || (is_waiting && !self.keep_waiting) {
                return Ok(turn);
            }
            let ids = turn.questions.iter().map(|question| question.question_id.clone());
            let latest = (headline(&turn), ids.collect::<Vec<_>>());
            // A stream's own events tell the rest.
            if latest != last_shown && (!self.stream || turn.status() == TurnStatus::Queued) {
                self.progress(standing(&turn));
                last_shown = latest;
            }
            if is_waiting {
                client.wait_for_answer(&turn.terminal_id, slice()).await;
            }
        }
    }
}

/// Says why a turn did not complete, and what to do next.
pub fn conclude(turn: &Turn) -> Exit {
    let Turn { turn_id, terminal_id, .. } = turn;
    let pick_up = format!("`agenthost wait --turn {turn_id}` picks the turn up.");
    let (exit, advice) = match turn.status() {
        TurnStatus::Completed => return Exit::OK,
        _ if turn.timed_out => (Exit::TIMED_OUT, String::new()),
        TurnStatus::Queued | TurnStatus::Running => {
            output::note(format!("timed out while {}\n{pick_up}", headline(turn)));
            return Exit::TIMED_OUT;
        }
        TurnStatus::Waiting => (Exit::WAITING, format!("Then {pick_up}")),
        TurnStatus::Interrupted => (Exit::INTERRUPTED, String::new()),
        TurnStatus::Failed => (Exit::FAILED, turn_facts::failure(turn)),
        TurnStatus::AgentExited => (Exit::AGENT_EXITED, String::new()),
        TurnStatus::NotDelivered => (Exit::NOT_DELIVERED, String::new()),
        TurnStatus::Unknown | TurnStatus::Unspecified => {
            (Exit::UNKNOWN_OUTCOME, format!("`agenthost screen {terminal_id}` shows what the agent did."))
        }
    };
    output::note(standing(turn));
    output::note(advice);
    exit
}

fn standing(turn: &Turn) -> String {
    if turn.questions.is_empty() {
        return headline(turn);
    }
    format!("waiting: {}\n{}", render::summary(&turn.detail), question::show_all(&turn.questions))
}

fn headline(turn: &Turn) -> String {
    let status = render::words(turn.status().as_str_name());
    if turn.detail.is_empty() { status } else { format!("{status}: {}", turn.detail) }
}
