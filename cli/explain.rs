use agenthost_client::v1::{ExplainEntry, ExplainRequest, ExplainResponse};
use anyhow::Result;

use crate::common::{Exit, Globals, render, target::Terminal};

/// Show a terminal's recent evidence, and why each piece was applied or ignored
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    terminal: Terminal,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let client = globals.client()?;
    let request = ExplainRequest { terminal_id: args.terminal.id(&client).await? };
    globals.print(client.agents().explain(request).await?.get_ref(), readable)?;
    Ok(Exit::OK)
}

fn readable(response: &ExplainResponse) -> String {
    let binding = match &response.binding {
        Some(binding) => render::bindings([binding]),
        None => "The terminal has no agent.".to_owned(),
    };
    let entries = render::table(["AGO", "SOURCE", "EVIDENCE", "VERDICT", "WHY"], response.entries.iter().map(row));
    let hints = response.hints.iter().map(|hint| format!("Hint: {hint}"));
    [binding, entries].into_iter().chain(hints).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn row(entry: &ExplainEntry) -> [String; 5] {
    let repeats = if entry.count > 1 { format!(" ({} times)", entry.count) } else { String::new() };
    let verdict = if entry.applied { "applied" } else { "ignored" };
    [
        render::age(entry.at),
        entry.source.clone(),
        entry.evidence.clone() + &repeats,
        verdict.into(),
        entry.reason.clone(),
    ]
}
