use agenthost_client::v1::{GetStatusRequest, GetStatusResponse};
use anyhow::Result;

use crate::common::{Exit, Globals, render};

/// Print the host's version, paths, counts and limits
#[derive(clap::Args)]
pub struct Args {
    /// Start a host if none runs
    #[arg(long)]
    start: bool,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let client = if args.start { globals.running_client().await? } else { globals.client()? };
    let response = client.host().get_status(GetStatusRequest {}).await?;
    globals.print(response.get_ref(), readable)?;
    Ok(Exit::OK)
}

fn readable(status: &GetStatusResponse) -> String {
    let counts = status.counts.unwrap_or_default();
    let uptime = status.uptime.and_then(|uptime| uptime.try_into().ok()).unwrap_or_default();
    let mut limits: Vec<_> = status.limits.iter().map(|(key, limit)| (format!("limits.{key}"), limit)).collect();
    limits.sort();
    let fields = [
        ("version", status.version.clone()),
        ("pid", status.pid.to_string()),
        ("degraded", status.degraded.clone()),
        ("uptime", render::span(uptime)),
        ("socket", status.socket.clone()),
        ("state folder", status.state_dir.clone()),
        ("listens on", status.listen.clone()),
        ("workspaces", counts.workspaces.to_string()),
        ("terminals", counts.terminals.to_string()),
        ("agents", counts.bindings.to_string()),
        ("launches", counts.launches.to_string()),
        ("watchers", counts.watchers.to_string()),
        ("UI sessions", counts.ui_sessions.to_string()),
        ("processes", counts.processes.to_string()),
        ("unrouted events", counts.unrouted_events.to_string()),
    ];
    render::fields(fields.into_iter().chain(limits.iter().map(|(key, limit)| (key.as_str(), limit.to_string()))))
}
