use agenthost_client::{
    StatusExt,
    v1::{StopRequest, StopResponse},
};
use anyhow::Result;

use crate::common::{Exit, Globals, output};

/// End every terminal and background process, and stop the host
#[derive(clap::Args)]
pub struct Args {}

#[tokio::main(flavor = "current_thread")]
pub async fn run(_: Args, globals: &Globals) -> Result<Exit> {
    match globals.client()?.host().stop(StopRequest {}).await {
        Err(status) if status.found_no_host() => output::note(match stop_orphans(globals).await? {
            0 => format!("No host runs at {}.", globals.address()),
            count => format!(
                "No host ran at {}, but its keeper held {count} terminals or processes. They have ended.",
                globals.address()
            ),
        }),
        outcome => drop(outcome?),
    }
    globals.print(&StopResponse {}, |_| String::new())?;
    Ok(Exit::OK)
}

async fn stop_orphans(globals: &Globals) -> Result<usize> {
    if globals.is_remote() {
        return Ok(0);
    }
    let paths = globals.paths()?;
    let config = std::env::var_os("AGENTHOST_CONFIG").filter(|path| !path.is_empty()).map(std::path::PathBuf::from);
    Ok(agenthost_server::stop_orphans(&paths.socket, &paths.state_dir, config.as_deref()).await?)
}
