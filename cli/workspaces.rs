use agenthost_client::{
    Client,
    v1::{ListWorkspacesRequest, ListWorkspacesResponse, Workspace},
};
use anyhow::Result;

use crate::common::{Exit, Globals, output, render};

/// List the workspaces that have an open terminal
#[derive(clap::Args)]
pub struct Args {}

#[tokio::main(flavor = "current_thread")]
pub async fn run(_: Args, globals: &Globals) -> Result<Exit> {
    let response = ListWorkspacesResponse { workspaces: every(&globals.client()?).await?, ..Default::default() };
    if response.workspaces.is_empty() && !globals.json {
        output::note("No terminal is open.");
    }
    let row = |each: &Workspace| [each.workspace_id.clone(), each.terminals.to_string(), each.bindings.to_string()];
    let header = ["WORKSPACE", "TERMINALS", "AGENTS"];
    globals.print(&response, |response| render::table(header, response.workspaces.iter().map(row)))?;
    Ok(Exit::OK)
}

/// The workspaces of every page.
pub async fn every(client: &Client) -> Result<Vec<Workspace>> {
    let mut workspaces = Vec::new();
    let mut page_token = String::new();
    loop {
        let request = ListWorkspacesRequest { page_size: 1000, page_token, include_ended: false };
        let page = client.agents().list_workspaces(request).await?.into_inner();
        workspaces.extend(page.workspaces);
        if page.next_page_token.is_empty() {
            return Ok(workspaces);
        }
        page_token = page.next_page_token;
    }
}
