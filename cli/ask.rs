use std::time::{Duration, SystemTime};

use agenthost_client::{
    retry,
    v1::{CancelTurnRequest, CheckPolicyRequest, PromptRequest},
};
use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::common::{
    Exit, Globals,
    launch::{self, Launch},
    output, parse_span,
    policy::Policy,
    prompt, to_proto,
    turn::Follow,
};

/// Prompt an agent, launching it if need be, and print its reply
#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 completed, 1 error, 2 usage, 3 waiting for a person, 4 interrupted, 5 failed, \
    6 agent exited, 7 not delivered, 8 unknown, 124 timed out, 130 cancelled by Ctrl-C")]
pub struct Args {
    #[command(flatten)]
    launch: Launch,
    /// The prompt. With none, or with -, it is read from standard input
    text: Option<String>,
    #[command(flatten)]
    follow: Follow,
    /// Running the command again with this id returns the first turn
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    /// Withdraw the prompt if it is still queued after this long [default: 1h]
    #[arg(long, value_name = "SPAN", value_parser = parse_span)]
    queue_timeout: Option<Duration>,
    /// Deliver the prompt only after this long
    #[arg(long, value_name = "SPAN", value_parser = parse_span)]
    after: Option<Duration>,
    /// When a usage limit stops the turn, go on once it has reset
    #[arg(long)]
    retry_on_limit: bool,
    /// Fail instead of queueing behind other work
    #[arg(long)]
    refuse_if_busy: bool,
    /// Let a leading / or ! act as the agent's command
    #[arg(long)]
    as_command: bool,
    #[command(flatten)]
    policy: Policy,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let text = prompt::text(args.text)?;
    let (launch, client) = args.launch.prepare(globals).await?;
    let policy = args.policy.given();
    if let Some(policy) = &policy {
        // A malformed rule must start no agent.
        let request = CheckPolicyRequest { policy: Some(policy.clone()) };
        retry(|| async { client.agents().check_policy(request.clone()).await }).await?;
    }
    if args.retry_on_limit || args.after.is_some() {
        client.check_automation(&launch.workspace_id).await?;
    }
    let found = launch::provide(&client, launch).await?;
    let binding = found.binding.unwrap_or_default();
    crate::common::caller::refuse_itself(&binding, globals)?;
    let verb = if found.created { "launched" } else { "using" };
    args.follow.progress(format!("{verb} {} in terminal {}", binding.agent_id, binding.terminal_id));

    let request = PromptRequest {
        terminal_id: binding.terminal_id,
        text,
        request_id: args.request_id.unwrap_or_default(),
        queue_timeout: to_proto(args.queue_timeout),
        refuse_if_busy: args.refuse_if_busy,
        as_command: args.as_command,
        policy,
        not_before: args.after.map(|span| (SystemTime::now() + span).into()),
        retry_on_limit: args.retry_on_limit,
        ..Default::default()
    };
    // From here on Ctrl-C must cancel the turn, even one whose id is still on its way. A second Ctrl-C gives up.
    let mut ctrl_c = signal(SignalKind::interrupt())?;
    let mut second_ctrl_c = signal(SignalKind::interrupt())?;
    let cancelled = Exit::signal(SignalKind::interrupt().as_raw_value());
    let follow = async {
        let turn_id = client.prompt(request).await?.turn_id;
        tokio::select! {
            exit = args.follow.run(&client, &turn_id, globals) => return exit,
            _ = ctrl_c.recv() => output::note("cancelling the turn"),
        }
        client.agents().cancel_turn(CancelTurnRequest { turn_id }).await?;
        Ok(cancelled)
    };
    tokio::select! {
        exit = follow => exit,
        _ = async { (second_ctrl_c.recv().await, second_ctrl_c.recv().await) } => Ok(cancelled),
    }
}
