use crate::common::{Exit, Globals};

/// Hold a host's terminals and processes, so that they outlive it. The host starts this itself
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {}

pub fn run(_: Args, _: &Globals) -> anyhow::Result<Exit> {
    agenthost_server::keep()?;
    Ok(Exit::OK)
}
