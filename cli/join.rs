use std::time::Duration;

use agenthost_gateway::Membership;
use anyhow::{Context, Result, bail};
use tokio::signal::unix::{SignalKind, signal};

use crate::common::{Exit, Globals, etcd::Etcd, logging::Logging, parse_span};

/// Keep this host in a pool in etcd, by a lease that runs while the host answers
#[derive(clap::Args)]
#[command(mut_arg("etcd", |arg| arg.required(true)))]
pub struct Args {
    /// The host's name in the pool
    name: String,
    /// Where gateways reach the host: ssh://HOST, https://HOST:PORT or http://HOST:PORT
    #[arg(long, value_name = "URL")]
    advertise: String,
    /// How long the lease outlasts the host's last answer
    #[arg(long, value_name = "SPAN", default_value = "10s", value_parser = parse_span)]
    lease: Duration,
    #[command(flatten)]
    etcd: Etcd,
    #[command(flatten)]
    logging: Logging,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let etcd = args.etcd.options().context("Name the pool's etcd with --etcd.")?;
    let mut membership = Membership::new(etcd, args.name, args.advertise, args.lease)?;
    args.logging.start(globals.json)?;
    let host = globals.client()?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        Err(refusal) = membership.keep(&host) => bail!("{}", refusal.message()),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    membership.leave().await;
    Ok(Exit::OK)
}
