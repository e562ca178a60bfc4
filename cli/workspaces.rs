use agenthost_client::{
    Client,
    v1::{ListWorkspacesRequest, ListWorkspacesResponse, Workspace},
};
use anyhow::Result;

use crate::common::{Exit, Globals, output, render};

/// List the workspaces that have an open terminal
#[derive(clap::Args)]
pub struct Args {
    /// Also those that have only turns in the history, or conversations to resume
    #[arg(short, long, visible_alias = "include-ended")]
    all: bool,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    // What has ended outlives the host.
    let client = if args.all { globals.running_client().await? } else { globals.client()? };
    let response = ListWorkspacesResponse { workspaces: every(&client, args.all).await?, ..Default::default() };
    if response.workspaces.is_empty() && !globals.json {
        output::note(if args.all {
            "No workspace is on record."
        } else {
            "No terminal is open. --all lists the workspaces that have ended."
        });
    }
    let row = |each: &Workspace| [each.workspace_id.clone(), each.terminals.to_string(), each.bindings.to_string()];
    let header = ["WORKSPACE", "TERMINALS", "AGENTS"];
    globals.print(&response, |response| render::table(header, response.workspaces.iter().map(row)))?;
    Ok(Exit::OK)
}

/// The workspaces of every page.
pub async fn every(client: &Client, include_ended: bool) -> Result<Vec<Workspace>> {
    let mut workspaces = Vec::new();
    let mut page_token = String::new();
    loop {
        let request = ListWorkspacesRequest { page_size: 1000, page_token, include_ended };
        let page = client.agents().list_workspaces(request).await?.into_inner();
        workspaces.extend(page.workspaces);
        if page.next_page_token.is_empty() {
            return Ok(workspaces);
        }
        page_token = page.next_page_token;
    }
}
