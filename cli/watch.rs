use std::time::SystemTime;

use agenthost_client::{
    Watch, WatchEvent,
    v1::{Binding, RemovalReason, watch_all_workspaces_response::Change},
};
use anyhow::Result;

use crate::common::{Exit, Globals, inert, output, render, target::Workspace};

/// Print the live agents and then every change, reconnecting as needed
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workspace: Workspace,
    /// In every workspace
    #[arg(short, long, conflicts_with = "workspace")]
    all: bool,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let client = globals.client()?;
    let watch = if args.all { client.watch_all_workspaces() } else { client.watch_workspace(args.workspace.id()?) };
    tokio::select! {
        exit = print_events(watch, globals) => exit,
        () = output::reader_gone() => Ok(Exit::OK),
    }
}

async fn print_events(mut watch: Watch, globals: &Globals) -> Result<Exit> {
    loop {
        match watch.next().await? {
            WatchEvent::Stale(status) => output::note(format!("{} Still trying.", globals.describe_status(&status))),
            WatchEvent::Live if globals.json => {}
            WatchEvent::Live => output::note(format!("Watching. Live agents: {}.", watch.mirror().len())),
            WatchEvent::Message(message) => {
                let text = if globals.json {
                    output::json(&message)?
                } else {
                    message.change.map(describe).unwrap_or_default()
                };
                if !output::print_if_read(&text)? {
                    return Ok(Exit::OK);
                }
            }
        }
    }
}

fn describe(change: Change) -> String {
    let present = |binding: &Binding| line(binding, &render::state(binding), &render::summary(&binding.detail));
    match change {
        Change::Snapshot(snapshot) => snapshot.bindings.iter().map(present).collect(),
        Change::Upserted(binding) => present(&binding),
        Change::Removed(removed) => {
            let reason = match removed.reason() {
                RemovalReason::Unspecified => "while its host was out of reach".to_owned(),
                reason => render::words(reason.as_str_name()),
            };
            line(&removed.binding.unwrap_or_default(), "removed", &reason)
        }
        Change::Heartbeat(_) | Change::Reset(_) | Change::Synced(_) => String::new(),
    }
}

fn line(binding: &Binding, state: &str, detail: &str) -> String {
    let now = humantime::format_rfc3339_seconds(SystemTime::now());
    let terminal = &binding.terminal_id;
    let agent = render::agent(binding);
    let workspace = &binding.workspace_id;
    inert::line(format!("{now}  {terminal}  {agent:8}  {state:10}  {workspace}  {detail}").trim_end()) + "\n"
}
