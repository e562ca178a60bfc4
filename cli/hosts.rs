use agenthost_client::v1::{HostInfo, ListHostsRequest, ReleaseRequest, release_request::What};
use anyhow::Result;

use crate::common::{Exit, Globals, inert, output, render};

/// List a gateway's hosts, or stop waiting for one that is out of reach
#[derive(clap::Args)]
#[command(disable_help_subcommand = true, subcommand_value_name = "ACTION", subcommand_help_heading = "Actions")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the hosts. This is the default
    List,
    /// Let other hosts take over from one that is out of reach. Agents that still run there are not ended
    Release {
        /// Release all of this host's workspaces
        #[arg(required_unless_present = "workspace", conflicts_with = "workspace")]
        name: Option<String>,
        /// Release only this workspace
        #[arg(short, long, value_name = "ID")]
        workspace: Option<String>,
    },
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let mut service = globals.client()?.host();
    if let Some(Action::Release { name, workspace }) = args.action {
        let what = name.map(What::Host).or(workspace.map(What::WorkspaceId));
        let released = service.release(ReleaseRequest { what }).await?.into_inner();
        output::note(format!("Released {}.", render::counted(released.workspace_ids.len() as u64, "workspace")));
        globals.print(&released, |it| it.workspace_ids.iter().map(|id| inert::line(id) + "\n").collect())?;
    } else {
        let listed = service.list_hosts(ListHostsRequest {}).await?.into_inner();
        let header = ["HOST", "STATE", "FOR", "AGENTS", "ROOM", "VERSION", "ADDRESS", "DETAIL"];
        globals.print(&listed, |listed| render::table(header, listed.hosts.iter().map(row)))?;
    }
    Ok(Exit::OK)
}

fn row(host: &HostInfo) -> [String; 8] {
    let state = match host {
        HostInfo { released: true, .. } => "released",
        HostInfo { unreachable: true, .. } => "unreachable",
        _ => "up",
    };
    [
        host.name.clone(),
        state.into(),
        render::age(host.unreachable_since),
        host.counts.map(|counts| counts.bindings.to_string()).unwrap_or_default(),
        host.counts.map(|_| host.room.to_string()).unwrap_or_default(),
        host.version.clone(),
        host.address.clone(),
        host.detail.clone(),
    ]
}
