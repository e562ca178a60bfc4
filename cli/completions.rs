use anyhow::Result;
use clap::CommandFactory;

use crate::{
    Cli,
    common::{Exit, Globals, output},
};

/// Print a completion script for a shell
#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args, _: &Globals) -> Result<Exit> {
    // clap_complete panics when a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "agenthost", &mut script);
    output::write(&script)?;
    Ok(Exit::OK)
}
