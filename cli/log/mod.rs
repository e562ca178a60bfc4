mod entry;
mod follow;
mod replay;

use std::time::{Duration, SystemTime};

use agenthost_client::{
    Client, StatusExt, TurnFilter, is_final,
    v1::{EraseHistoryRequest, ListTurnsResponse, SumUsageRequest, TurnStatus},
};
use anyhow::Result;

use self::entry::Layout;
use crate::common::{
    Exit, Globals, gateway, history, output, parse_span, render,
    target::{Workspace, terminal_id},
};

const DEFAULT_COUNT: usize = 20;
const SEARCHED_TURNS: usize = 1000;

/// Show what the agents were asked and what came of it, oldest first
#[derive(clap::Args)]
pub struct Args {
    /// Only the turns of this name or terminal, which may be closed, or those of the agents with this id
    terminal: Option<String>,
    #[command(flatten)]
    workspace: Workspace,
    /// In every workspace
    #[arg(short, long, conflicts_with = "workspace")]
    all: bool,
    /// Only this conversation's
    #[arg(long, value_name = "SESSION")]
    session: Option<String>,
    /// Only those of the last SPAN, such as 8h
    #[arg(long, value_name = "SPAN", value_parser = parse_span)]
    since: Option<Duration>,
    /// How many ended turns to show [default: 20, or with --since all]
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<usize>,
    /// Go on, and print each turn when it ends
    #[arg(short, long)]
    follow: bool,
    /// Show long prompts, replies and lists whole
    #[arg(long)]
    full: bool,
    /// Show one turn with its tool calls, questions and answers
    #[arg(long, value_name = "ID", conflicts_with_all = ["terminal", "workspace", "all", "session", "since", "limit"])]
    turn: Option<String>,
    /// Delete the workspace's ended turns for good
    #[arg(long, conflicts_with_all = ["terminal", "all", "session", "since", "limit", "follow", "full", "turn"])]
    erase: bool,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    // The history outlives the host, and only a host reads it.
    let client = globals.running_client().await?;
    tokio::select! {
        outcome = args.run(&client, globals) => outcome?,
        () = output::reader_gone(), if !args.erase => {}
    }
    Ok(Exit::OK)
}

impl Args {
    async fn run(&self, client: &Client, globals: &Globals) -> Result<()> {
        if self.erase {
            return erase(client, self.workspace.id()?, globals).await;
        }
        if let Some(turn_id) = &self.turn {
            return replay::run(client, turn_id, self.follow, globals).await;
        }
        if self.all {
            gateway::note_missing_hosts(client, globals).await;
        }
        let filter = self.filter(client).await?;
        let count = self.limit.unwrap_or(if self.since.is_some() { usize::MAX } else { DEFAULT_COUNT });
        let layout = Layout { is_full: self.full, names_workspace: self.all };
        if self.follow {
            return follow::run(client.follow_turns(filter, count), layout, globals).await;
        }
        list(client, filter, count, layout, globals).await
    }

    async fn filter(&self, client: &Client) -> Result<TurnFilter> {
        let agent_session_id = self.session.clone().unwrap_or_default();
        let mut filter = TurnFilter { agent_session_id, since: history::since(self.since), ..Default::default() };
        match self.terminal.clone() {
            Some(word) if client.is_agent(&word).await? => filter.agent_id = word,
            Some(word) => filter.terminal_id = self.terminal_of(client, word).await?,
            None => {}
        }
        // An id holds in any folder.
        let has_id = !filter.terminal_id.is_empty() || !filter.agent_session_id.is_empty();
        if !self.all && (!has_id || self.workspace != Workspace::default()) {
            filter.workspace_id = self.workspace.id()?;
        }
        Ok(filter)
    }

    /// A closed terminal is known by its name or the start of its id only in the workspace's latest turns.
    async fn terminal_of(&self, client: &Client, word: String) -> Result<String> {
        let found = terminal_id(client, &word, &self.workspace).await?;
        let Some(workspace_id) = self.workspace.id().ok().filter(|_| found == word) else { return Ok(found) };
        let mut turns = client.list_turns(TurnFilter { workspace_id, ..Default::default() });
        let start = format!("aht-{}", word.trim_start_matches("aht-"));
        for _ in 0..SEARCHED_TURNS {
            let Some(turn) = turns.next().await.map_err(history::explain)? else { break };
            if turn.name == word || turn.terminal_id == word || start.len() >= 8 && turn.terminal_id.starts_with(&start)
            {
                return Ok(turn.terminal_id);
            }
        }
        Ok(word)
    }
}

async fn list(client: &Client, filter: TurnFilter, count: usize, layout: Layout, globals: &Globals) -> Result<()> {
    let mut list = client.list_turns(filter.clone());
    let (mut turns, mut ended, mut has_more) = (Vec::new(), 0, false);
    while let Some(turn) = list.next().await.map_err(history::explain)? {
        ended += usize::from(is_final(&turn));
        if ended > count {
            has_more = true;
            break;
        }
        turns.push(turn);
    }
    if globals.json {
        return output::print(&output::json(&ListTurnsResponse { turns, ..Default::default() })?);
    }
    if has_more {
        output::note("Earlier turns are left out. --limit or --since shows more.");
    } else if turns.is_empty() {
        output::note(why_unavailable(client).await.unwrap_or_else(|| nothing_found(&filter)));
    }
    turns.reverse();
    // The queue is what happens next, whenever it was filled.
    turns.sort_by_key(|turn| turn.status() == TurnStatus::Queued);
    output::print(&turns.iter().map(|turn| layout.entry(turn)).collect::<Vec<_>>().join("\n"))
}

/// A history that is off or damaged lists as empty, and only a sum says why.
async fn why_unavailable(client: &Client) -> Option<String> {
    let request = SumUsageRequest { since: Some(SystemTime::now().into()), ..Default::default() };
    let status = client.agents().sum_usage(request).await.err()?;
    status.has_reason("HISTORY_UNAVAILABLE").then(|| status.message().to_owned())
}

fn nothing_found(filter: &TurnFilter) -> String {
    let of = |what: &str, id: &str| if id.is_empty() { String::new() } else { format!(" {what} {id:?}") };
    let which = [
        of("of the agent", &filter.agent_id),
        of("of the terminal", &filter.terminal_id),
        of("of the conversation", &filter.agent_session_id),
        of("in the workspace", &filter.workspace_id),
    ];
    let when = if filter.since.is_some() { " for that time" } else { "" };
    let advice = if filter.workspace_id.is_empty() { "" } else { " --all looks in every workspace." };
    format!("No turn{} is on record{when}.{advice}", which.concat())
}

async fn erase(client: &Client, workspace_id: String, globals: &Globals) -> Result<()> {
    let request = EraseHistoryRequest { workspace_id: workspace_id.clone() };
    let response = client.agents().erase_history(request).await.map_err(history::explain)?.into_inner();
    globals.print(&response, |response| {
        format!("Erased {} of the workspace {workspace_id:?}.", render::counted(response.turns_erased, "turn"))
    })
}
