use std::{collections::BTreeMap, time::Duration};

use agenthost_client::v1::{SumUsageRequest, UsageSum};
use anyhow::Result;

use crate::common::{Exit, Globals, gateway, history, inert, output, parse_span, render};

const COLUMNS: [&str; 6] = ["TURNS", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "COST"];

/// Sum the tokens and the cost of the ended turns, by agent, workspace and day
#[derive(clap::Args)]
pub struct Args {
    /// Only this workspace's [default: all]
    #[arg(short, long, value_name = "ID")]
    workspace: Option<String>,
    /// Only those of the last SPAN, such as 7d [default: all that are on record]
    #[arg(long, value_name = "SPAN", value_parser = parse_span)]
    since: Option<Duration>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let request = SumUsageRequest {
        workspace_id: args.workspace.unwrap_or_default(),
        since: history::since(args.since).map(Into::into),
    };
    let client = globals.running_client().await?;
    if request.workspace_id.is_empty() {
        gateway::note_missing_hosts(&client, globals).await;
    }
    let response = client.agents().sum_usage(request).await.map_err(history::explain)?.into_inner();
    if response.sums.is_empty() && !globals.json {
        output::note("No such turn is on record.");
        return Ok(Exit::OK);
    }
    globals.print(&response, |response| readable(&response.sums))?;
    if response.truncated {
        output::note("The oldest days did not fit, and are in no sum. Narrow it with --since or --workspace.");
    }
    Ok(Exit::OK)
}

#[derive(Default)]
struct Total {
    turns: u64,
    turns_with_tokens: u64,
    turns_with_cost: u64,
    /// In the order of the columns.
    tokens: [u64; 4],
    cost: f64,
}

impl Total {
    fn add(&mut self, sum: &UsageSum) {
        self.turns += sum.turns;
        let Some(usage) = sum.usage else { return };
        self.turns_with_tokens += sum.turns_with_usage;
        let tokens = [usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens];
        for (total, more) in self.tokens.iter_mut().zip(tokens) {
            *total = total.saturating_add(more);
        }
        if let Some(cost) = usage.cost_usd {
            self.turns_with_cost += sum.turns_with_usage;
            self.cost += cost;
        }
    }

    /// What no turn told is a dash, since a zero would be a claim.
    fn row(&self, name: &str) -> Vec<String> {
        let told = |turns: u64, figure: String| if turns == 0 { "-".to_owned() } else { figure };
        let tokens = self.tokens.map(|count| told(self.turns_with_tokens, render::count(count)));
        let cost = told(self.turns_with_cost, render::dollars(self.cost));
        [name.to_owned(), render::count(self.turns)].into_iter().chain(tokens).chain([cost]).collect()
    }

    /// Says which of an agent's turns the sums leave out.
    fn gaps(&self, agent: &str) -> Option<String> {
        let without = |told: u64, what: &str| {
            let missing = render::count(self.turns.saturating_sub(told));
            format!("no {what} for {missing} of {}", render::counted(self.turns, "turn"))
        };
        let gaps = match (self.turns_with_tokens, self.turns_with_cost) {
            (_, cost) if cost >= self.turns => return None,
            (tokens, cost) if tokens == cost => without(tokens, "tokens or cost"),
            (tokens, cost) if tokens >= self.turns => without(cost, "cost"),
            (tokens, cost) => format!("{}, and {}", without(tokens, "tokens"), without(cost, "cost")),
        };
        Some(format!("  {} told {gaps}.\n", inert::line(agent)))
    }
}

fn totals<'a>(sums: &'a [UsageSum], key: impl Fn(&'a UsageSum) -> &'a str) -> BTreeMap<&'a str, Total> {
    let mut totals = BTreeMap::<_, Total>::new();
    for sum in sums {
        totals.entry(key(sum)).or_default().add(sum);
    }
    totals
}

fn readable(sums: &[UsageSum]) -> String {
    let agents = totals(sums, |sum| &sum.agent_id);
    let sections = [
        ("DAY", &totals(sums, |sum| &sum.day)),
        ("WORKSPACE", &totals(sums, |sum| &sum.workspace_id)),
        ("AGENT", &agents),
    ];
    // One table, so that the sections' columns line up.
    let mut lines = Vec::new();
    for (title, totals) in sections {
        lines.push([title].into_iter().chain(COLUMNS).map(str::to_owned).collect());
        lines.extend(totals.iter().map(|(name, total)| total.row(name)));
        lines.push(vec![String::new()]);
    }
    lines.extend(totals(sums, |_| "Total").iter().map(|(name, total)| total.row(name)));
    let table = render::figures(lines.into_iter());
    let gaps: String = agents.iter().filter_map(|(agent, total)| total.gaps(agent)).collect();
    if gaps.is_empty() {
        return table;
    }
    format!("{table}\n\nNothing is estimated, so the sums leave out what the agents did not tell:\n{gaps}")
}

#[cfg(test)]
mod tests {
    use agenthost_client::v1::Usage;

    use super::*;

    #[test]
    fn sums_add_up_each_way_and_what_they_leave_out_is_said() {
        let sum = |day: &str, agent: &str, turns, turns_with_usage, cost_usd| UsageSum {
            day: day.into(),
            agent_id: agent.into(),
            workspace_id: "w".into(),
            turns,
            turns_with_usage,
            usage: Some(Usage { input_tokens: 1005, output_tokens: 2, cost_usd, ..Default::default() })
                .filter(|_| turns_with_usage > 0),
        };
        let sums = [sum("02", "a", 2, 2, Some(1.5)), sum("02", "b", 3, 2, None), sum("01", "c", 1, 0, None)];
        let expected = "\
DAY        TURNS  INPUT  OUTPUT  CACHE READ  CACHE WRITE   COST
01             1      -       -           -            -      -
02             5  2,010       4           0            0  $1.50

WORKSPACE  TURNS  INPUT  OUTPUT  CACHE READ  CACHE WRITE   COST
w              6  2,010       4           0            0  $1.50

AGENT      TURNS  INPUT  OUTPUT  CACHE READ  CACHE WRITE   COST
a              2  1,005       2           0            0  $1.50
b              3  1,005       2           0            0      -
c              1      -       -           -            -      -

Total          6  2,010       4           0            0  $1.50

Nothing is estimated, so the sums leave out what the agents did not tell:
  b told no tokens for 1 of 3 turns, and no cost for 3 of 3 turns.
  c told no tokens or cost for 1 of 1 turn.
";
        assert_eq!(readable(&sums), expected);
    }
}
