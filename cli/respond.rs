use agenthost_client::{
    Client,
    v1::{Answer, Approve, Deny, ListQuestionsRequest, Question, RespondRequest, respond_request::Response},
};
use anyhow::{Result, bail};

use crate::common::{
    Exit, Globals, render,
    target::{Workspace, terminal_id},
};

/// Approve, deny or answer an agent's open question
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("response").required(true))]
pub struct Args {
    /// An agent's name, a terminal's id or its start, or the id of the agent that waits in the workspace
    terminal: String,
    #[command(flatten)]
    workspace: Workspace,
    /// Allow what the agent asked to do, this once
    #[arg(long, group = "response")]
    approve: bool,
    /// Refuse it. Without --reason, most agents end the turn
    #[arg(long, group = "response")]
    deny: bool,
    /// Tell the model why, and let the turn go on
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with_all = ["approve", "text", "option", "answer"])]
    reason: Option<String>,
    /// Answer in words, or say what to change in a plan
    #[arg(long, group = "response", value_name = "ANSWER", allow_hyphen_values = true)]
    text: Option<String>,
    /// Choose one of the question's options
    #[arg(long, group = "response", value_name = "ID", allow_hyphen_values = true)]
    option: Option<String>,
    /// A value for a field of a form. Give one for every field
    #[arg(long, group = "response", value_name = "FIELD=VALUE", value_parser = parse_answer)]
    answer: Vec<Answer>,
    /// Respond only to this question [default: the agent's oldest]
    #[arg(long, value_name = "ID")]
    question: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let client = globals.client()?;
    let (terminal_id, question_id) = choose(&client, &args).await?;
    let response = match (args.text, args.option) {
        (Some(text), _) => Some(Response::Text(text)),
        (_, Some(option_id)) => Some(Response::OptionId(option_id)),
        _ if args.approve => Some(Response::Approve(Approve {})),
        _ => args.deny.then(|| Response::Deny(Deny { reason: args.reason.unwrap_or_default() })),
    };
    let request = RespondRequest { terminal_id, question_id, response, answers: args.answer };
    globals.print(client.agents().respond(request).await?.get_ref(), |_| String::new())?;
    Ok(Exit::OK)
}

/// The terminal and the question that the arguments name.
async fn choose(client: &Client, args: &Args) -> Result<(String, String)> {
    let by_agent = client.is_agent(&args.terminal).await?;
    let name =
        &if by_agent { args.terminal.clone() } else { terminal_id(client, &args.terminal, &args.workspace).await? };
    let request = match &args.question {
        Some(question_id) if !by_agent => return Ok((name.clone(), question_id.clone())),
        _ if by_agent => ListQuestionsRequest { workspace_id: args.workspace.id()?, ..Default::default() },
        _ => ListQuestionsRequest { terminal_id: name.clone(), ..Default::default() },
    };
    let mut open = client.agents().list_questions(request).await?.into_inner().questions;
    open.retain(|question| !by_agent || question.agent_id == *name);
    open.retain(|question| args.question.as_ref().is_none_or(|id| *id == question.question_id));
    let Some(oldest) = open.first() else {
        let terminal_id = terminal_id(client, name, &args.workspace).await?;
        // The host says why a question that was named is not open.
        let Some(question_id) = args.question.clone() else {
            bail!("No question is open in terminal {terminal_id}. `agenthost questions --all` shows who waits.");
        };
        return Ok((terminal_id, question_id));
    };
    if open.iter().any(|question| question.terminal_id != oldest.terminal_id) {
        let row = |question: &Question| {
            [question.terminal_id.clone(), question.question_id.clone(), render::summary(&question.text)]
        };
        let table = render::table(["TERMINAL", "QUESTION", "ASKS"], open.iter().map(row));
        bail!("Several {name} agents are waiting, so none was answered. Pick one with `--question ID`:\n{table}");
    }
    Ok((oldest.terminal_id.clone(), oldest.question_id.clone()))
}

fn parse_answer(text: &str) -> Result<Answer, &'static str> {
    let (field, value) = text.split_once('=').ok_or("write it as FIELD=VALUE")?;
    Ok(Answer { field_id: field.into(), values: vec![value.into()] })
}
