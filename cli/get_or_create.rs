use agenthost_client::v1::GetOrCreateRequest;
use anyhow::Result;

use crate::common::{
    Exit, Globals,
    launch::{self, Launch},
    policy::Policy,
    render,
};

/// Print the workspace's live agent, launching exactly one if there is none
#[derive(clap::Args)]
#[command(mut_arg("launch_timeout", |arg| arg.visible_alias("timeout")))]
pub struct Args {
    #[command(flatten)]
    launch: Launch,
    /// Also reuse agents in terminals that another program owns
    #[arg(long)]
    include_external: bool,
    #[command(flatten)]
    policy: Policy,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let (request, client) = args.launch.prepare(globals).await?;
    let request =
        GetOrCreateRequest { include_external: args.include_external, policy: args.policy.given(), ..request };
    let response = launch::provide(&client, request).await?;
    globals.print(&response, |response| render::bindings(&response.binding))?;
    Ok(Exit::OK)
}
