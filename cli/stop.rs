use agenthost_client::{
    StatusExt,
    v1::{StopRequest, StopResponse},
};
use anyhow::Result;

use crate::common::{Exit, Globals, output};

/// End every terminal and stop the host
#[derive(clap::Args)]
pub struct Args {}

#[tokio::main(flavor = "current_thread")]
pub async fn run(_: Args, globals: &Globals) -> Result<Exit> {
    match globals.client()?.host().stop(StopRequest {}).await {
        Err(status) if status.found_no_host() => output::note(format!("No host runs at {}.", globals.address())),
        outcome => drop(outcome?),
    }
    globals.print(&StopResponse {}, |_| String::new())?;
    Ok(Exit::OK)
}
