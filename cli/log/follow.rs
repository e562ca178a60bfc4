//! `log --follow`: each turn once on standard output when it ends, and what goes on meanwhile on standard error.

use agenthost_client::{TurnFeed, TurnFeedEvent, v1::watch_turn_response::Event};
use anyhow::Result;

use super::entry::Layout;
use crate::common::{Globals, history, inert, output, render, turn_events::Lines};

pub async fn run(mut feed: TurnFeed, layout: Layout, globals: &Globals) -> Result<()> {
    loop {
        let note = match feed.next().await.map_err(history::explain)? {
            TurnFeedEvent::Ended(turn) => {
                globals.print(&turn, |turn| layout.entry(turn) + "\n")?;
                continue;
            }
            TurnFeedEvent::Open(turn) => {
                let status = render::words(turn.status().as_str_name());
                format!("{} in {}: {status}: {}", turn.agent_id, turn.terminal_id, render::summary(&turn.prompt))
            }
            TurnFeedEvent::Progress { terminal_id, message, .. } => {
                // What holds a turn up. Every tool call of every agent would drown the log.
                let holds_up =
                    |event: &Event| matches!(event, Event::Question(_) | Event::Answered(_) | Event::Retrying(_));
                let line = message.event.filter(holds_up).and_then(|event| Lines::default().describe(&event));
                line.map(|line| format!("{terminal_id}: {line}")).unwrap_or_default()
            }
            TurnFeedEvent::Lost(turn) => format!("The host no longer knows the turn {}.", turn.turn_id),
            TurnFeedEvent::Stale(status) => format!("{} Still trying.", globals.describe_status(&status)),
            TurnFeedEvent::Live => "Following. Each turn is printed when it ends.".to_owned(),
            _ => continue,
        };
        output::note(inert::line(&note));
    }
}
