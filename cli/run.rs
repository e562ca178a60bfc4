use std::{fs::File, io::Read, path::PathBuf};

use agenthost_client::{Job, JobOutcome, RunningJob, Schema, is_final, random_id, v1::Otherwise};
use anyhow::{Context, Result};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};

use crate::common::{
    Exit, Globals, inert,
    launch::Launch,
    output,
    policy::Policy,
    prompt, render,
    turn::{Follow, conclude},
    turn_facts,
};

/// More than a schema may have, so that a larger one is refused and an endless one is not read.
const MAX_SCHEMA_READ: u64 = 1 << 20;

/// Do one task in an agent of its own, print the result, and leave nothing running
#[derive(clap::Args)]
#[command(
    mut_arg("agent", |arg| arg.index(1).help("One of `agenthost agents`")),
    mut_arg("name", |arg| arg.help("A name for the agent, for `attach` and other commands")),
    mut_arg("worktree", |arg| arg.num_args(0..=1).default_missing_value("").help(
        "Work in a git worktree of this branch [default: agenthost/REQUEST-ID]. It is kept only if it holds work")),
    mut_arg("close_after", |arg| arg.long("max-time").alias("close-after").help(
        "Have the host end the job after this long, also if this command has died")),
    mut_arg("otherwise", |arg| arg.help("What becomes of every other question [default: deny]")),
    mut_arg("reuse_key", |arg| arg.hide(true)),
    mut_arg("keep_shell", |arg| arg.hide(true)),
    after_help = "The exit codes are those of `ask`. A reply that never fits the schema is 5, and --max-time is 124."
)]
pub struct Args {
    #[command(flatten)]
    launch: Launch,
    /// The task. With none, or with -, it is read from standard input
    #[arg(index = 2)]
    text: Option<String>,
    /// A JSON Schema for the reply. The agent is asked up to twice more, and the JSON is printed
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Running the command again with this id picks up the same job, or prints its result
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    /// When a usage limit stops the job, go on once it has reset
    #[arg(long)]
    retry_on_limit: bool,
    /// Leave the agent running at the end
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    policy: Policy,
    #[command(flatten)]
    follow: Follow,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(mut args: Args, globals: &Globals) -> Result<Exit> {
    let schema = args.schema.map(read_schema).transpose()?;
    let request_id = args.request_id.filter(|id| !id.is_empty()).unwrap_or_else(|| random_id()[..12].to_owned());
    if let Some(branch) = &mut args.launch.worktree {
        // No branch has a space, so this is a task that followed a bare `--worktree`.
        if branch.contains(char::is_whitespace) && args.text.is_none() {
            args.text = Some(std::mem::take(branch));
        }
        if branch.is_empty() {
            *branch = Job::default_branch(&request_id);
        }
    }
    let (text, follow) = (prompt::text(args.text)?, args.follow);
    let (launch, client) = args.launch.prepare(globals).await?;
    let (policy, has_schema) = (Some(args.policy.or(Otherwise::Deny)), schema.is_some());
    let job = Job { launch, text, request_id, policy, schema, retry_on_limit: args.retry_on_limit, keep: args.keep };
    let mut job = client.start_job(job).await?;
    let verb = if job.was_picked_up() { "picked up" } else { "started" };
    follow.progress(format!("{verb} the job {} in terminal {}", job.request_id(), job.turn().terminal_id));

    let mut ctrl_c = signal(SignalKind::interrupt())?;
    let outcome = loop {
        let turn_id = job.turn().turn_id.clone();
        let turn = tokio::select! {
            turn = follow.turn(&client, &turn_id, globals) => turn?,
            _ = ctrl_c.recv() => {
                output::note("cancelling the job");
                tokio::select! { cancelled = job.cancel() => cancelled?, _ = ctrl_c.recv() => {} }
                return Ok(Exit::signal(SignalKind::interrupt().as_raw_value()));
            }
        };
        if !is_final(&turn) {
            if globals.json {
                print_json(&job, output::json_value(&turn)?, None)?;
            }
            let exit = conclude(&turn);
            output::note(format!("The same command with `--request-id {}` finishes the job.", job.request_id()));
            return Ok(exit);
        }
        match job.advance(turn).await? {
            Some(outcome) => break outcome,
            None => follow.progress("asking again, since the reply does not fit the schema"),
        }
    };
    match &outcome.result {
        _ if globals.json => print_json(&job, output::json_value(&outcome.turn)?, Some(&outcome))?,
        Some(result) if has_schema => output::print_json(result)?,
        _ if has_schema || follow.stream => {}
        _ if follow.raw => drop(output::write(outcome.turn.reply.as_bytes())?),
        _ => output::print(&outcome.turn.reply)?,
    }
    // A stream has ended with the first line already.
    summary(&outcome).lines().skip(follow.stream.into()).for_each(|line| follow.progress(line));
    let Some(mismatch) = &outcome.mismatch else { return Ok(conclude(&outcome.turn)) };
    output::note(format!("The reply does not fit the schema: {mismatch}\nIt was: {}", outcome.turn.reply));
    Ok(Exit::FAILED)
}

fn read_schema(path: PathBuf) -> Result<Schema> {
    let mut text = String::new();
    File::open(&path)
        .and_then(|file| file.take(MAX_SCHEMA_READ).read_to_string(&mut text))
        .with_context(|| format!("Cannot read the schema {path:?}. Name a UTF-8 file"))?;
    Ok(Schema::parse(&text)?)
}

fn print_json(job: &RunningJob, mut turn: Value, outcome: Option<&JobOutcome>) -> Result<()> {
    turn["requestId"] = job.request_id().into();
    turn["result"] = outcome.and_then(|outcome| outcome.result.clone()).into();
    if let Some(mismatch) = outcome.and_then(|outcome| outcome.mismatch.clone()) {
        turn["mismatch"] = mismatch.into();
    }
    output::print_json(&turn)
}

fn summary(JobOutcome { turn, .. }: &JobOutcome) -> String {
    let mut parts = [vec![turn_facts::status(turn)], turn_facts::spending(turn)].concat();
    parts.extend((!turn.denied.is_empty()).then(|| render::counted(turn.denied.len() as u64, "denied call")));
    let branch = match (inert::line(&turn.branch), inert::line(&turn.worktree)) {
        (branch, _) if branch.is_empty() => String::new(),
        (branch, folder) if folder.is_empty() => format!("\nno work on the branch {branch}, so its worktree is gone"),
        (branch, folder) => format!("\nbranch {branch} in {folder}"),
    };
    parts.join(" · ") + &branch
}
