use agenthost_client::v1::GetMetricsRequest;
use anyhow::Result;

use crate::common::{Exit, Globals};

/// Print the host's metrics, as Prometheus reads them
#[derive(clap::Args)]
pub struct Args {}

#[tokio::main(flavor = "current_thread")]
pub async fn run(_: Args, globals: &Globals) -> Result<Exit> {
    let response = globals.client()?.host().get_metrics(GetMetricsRequest {}).await?;
    globals.print(response.get_ref(), |metrics| metrics.text.clone())?;
    Ok(Exit::OK)
}
