use agenthost_client::v1::{ListQuestionsRequest, ListQuestionsResponse};
use anyhow::Result;

use crate::common::{
    Exit, Globals, gateway, output, question,
    target::{Workspace, terminal_id},
};

/// Show the open questions in full, with the answers that each takes
#[derive(clap::Args)]
pub struct Args {
    /// Only those of this name or terminal, or those of the agents with this id
    terminal: Option<String>,
    #[command(flatten)]
    workspace: Workspace,
    /// Those of every workspace
    #[arg(short, long, conflicts_with = "workspace")]
    all: bool,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let client = globals.client()?;
    if args.all {
        gateway::note_missing_hosts(&client, globals).await;
    }
    let workspace_id = if args.all { String::new() } else { args.workspace.id()? };
    let (request, agent) = match args.terminal {
        Some(name) if !client.is_agent(&name).await? => {
            let terminal_id = terminal_id(&client, &name, &args.workspace).await?;
            (ListQuestionsRequest { terminal_id, ..Default::default() }, None)
        }
        agent => (ListQuestionsRequest { workspace_id, ..Default::default() }, agent),
    };
    let mut questions = client.agents().list_questions(request).await?.into_inner().questions;
    questions.retain(|question| agent.as_ref().is_none_or(|agent| *agent == question.agent_id));
    question::complete(&client, &mut questions).await;
    if questions.is_empty() && !globals.json {
        output::note(if args.all {
            "No question is open."
        } else {
            "No question is open here. `--all` looks everywhere."
        });
    }
    globals.print(&ListQuestionsResponse { questions }, |listed| question::show_all(&listed.questions))?;
    Ok(Exit::OK)
}
