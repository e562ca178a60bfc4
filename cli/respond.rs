use agenthost_client::v1::{Approve, Deny, ExplainRequest, RespondRequest, respond_request::Response};
use anyhow::{Result, ensure};

use crate::common::{Exit, Globals, target::Terminal};

/// Approve, deny or answer an agent's open question
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("response").required(true))]
pub struct Args {
    #[command(flatten)]
    terminal: Terminal,
    /// Allow what the agent asked to do
    #[arg(long, group = "response")]
    approve: bool,
    /// Refuse it
    #[arg(long, group = "response")]
    deny: bool,
    /// Answer in words
    #[arg(long, group = "response", value_name = "ANSWER", allow_hyphen_values = true)]
    text: Option<String>,
    /// Respond only to this question [default: the one that is open now]
    #[arg(long, value_name = "ID")]
    question: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let client = globals.client()?;
    let terminal_id = args.terminal.id(&client).await?;
    let question_id = match args.question {
        Some(question_id) => question_id,
        None => {
            let explained = client.agents().explain(ExplainRequest { terminal_id: terminal_id.clone() }).await?;
            explained.into_inner().binding.unwrap_or_default().question_id
        }
    };
    ensure!(
        !question_id.is_empty(),
        "No question is open in terminal {terminal_id}. `agenthost list` shows who waits."
    );
    let response = match args.text {
        Some(text) => Response::Text(text),
        None if args.approve => Response::Approve(Approve {}),
        None => Response::Deny(Deny {}),
    };
    let response =
        client.agents().respond(RespondRequest { terminal_id, question_id, response: Some(response) }).await?;
    globals.print(response.get_ref(), |_| String::new())?;
    Ok(Exit::OK)
}
