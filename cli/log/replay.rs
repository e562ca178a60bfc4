//! `log --turn`: one turn with its events.

use std::{mem, time::Duration};

use agenthost_client::{
    Client, TurnText, is_final,
    v1::{Turn, watch_turn_response::Event},
};
use anyhow::Result;
use tokio::time::timeout;

use super::entry::{Layout, quoted_line};
use crate::common::{Globals, history, output, render, turn_events::Lines, turn_facts};

const LAYOUT: Layout = Layout { is_full: true, names_workspace: true };
/// Nothing marks where the past events of an open turn end. They come at once, so this much quiet is taken for it.
const QUIET: Duration = Duration::from_millis(500);

pub async fn run(client: &Client, turn_id: &str, follows: bool, globals: &Globals) -> Result<()> {
    let turn = client.wait_for_turn(turn_id, Duration::from_millis(1)).await?;
    let reads_to_end = follows || is_final(&turn);
    let mut story = Story { was_open: !is_final(&turn), ..Default::default() };
    if !globals.json {
        output::print(&LAYOUT.opening(&turn))?;
    }
    let mut watch = client.watch_turn(turn_id);
    loop {
        let next = if reads_to_end { Ok(watch.next().await) } else { timeout(QUIET, watch.next()).await };
        let Ok(next) = next else { break };
        let Some(message) = next.map_err(history::explain)? else { return Ok(()) };
        globals.print(&message, |message| {
            let time = render::local_time(message.at);
            let time_of_day = time.rsplit(' ').next().unwrap_or_default();
            message.event.as_ref().map(|event| story.tell(time_of_day, event)).unwrap_or_default()
        })?;
    }
    if !globals.json {
        output::print(&(story.end_text() + &LAYOUT.outcome(&turn)))?;
    }
    output::note("The turn has not ended. --follow stays with it.");
    Ok(())
}

#[derive(Default)]
struct Story {
    /// The heading did not have the turn's final status.
    was_open: bool,
    text: TurnText,
    lines: Lines,
    /// The start of a line of text, whose rest may be in the next event.
    unfinished: String,
}

impl Story {
    /// The whole lines that `event` adds.
    fn tell(&mut self, time: &str, event: &Event) -> String {
        let mut told = String::new();
        if let Some(piece) = self.text.push(event) {
            if piece.is_apart {
                told += &self.end_text();
            }
            self.unfinished += piece.text;
            let whole = self.unfinished.rfind('\n').map_or(0, |at| at + 1);
            told += &quote(self.unfinished.drain(..whole).as_str());
        }
        if !matches!(event, Event::Text(_)) {
            told += &self.end_text();
        }
        if let Some(line) = self.lines.describe(event) {
            told += &format!("  {time} {line}\n");
        }
        if let Event::Ended(turn) = event {
            told += &self.ending(time, turn);
        }
        told
    }

    fn ending(&self, time: &str, turn: &Turn) -> String {
        let status = if self.was_open { format!("  {time} {}\n", turn_facts::status(turn)) } else { String::new() };
        status + &LAYOUT.outcome(turn)
    }

    fn end_text(&mut self) -> String {
        quote(&mem::take(&mut self.unfinished))
    }
}

fn quote(text: &str) -> String {
    text.lines().map(|line| quoted_line('│', line)).collect()
}
