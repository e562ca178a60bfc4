//! `agenthost mcp`: the protocol's side of the tools by which one agent delegates to another.

mod reach;
mod tools;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};
use serde_json::Value;

use self::tools::{Call, Tools};
use crate::common::{Exit, Globals, policy::Policy, target::Workspace};

/// The least patient client gives up after 60 s.
const CALL_LIMIT: Duration = Duration::from_secs(49);

/// Serve MCP on standard input and output, so that an agent can delegate to others
#[derive(clap::Args)]
#[command(after_help = "Its workspace is that of the agent that runs it, else that of the current folder. The policy \
    answers the questions of the turns that it begins.")]
pub struct Args {
    #[command(flatten)]
    workspace: Workspace,
    /// Let it reach every workspace
    #[arg(long)]
    all_workspaces: bool,
    /// Let it approve and answer other agents' questions. Without this it can only deny them
    #[arg(long)]
    can_approve: bool,
    /// Say yes if a delegate asks whether to trust its folder
    #[arg(long, visible_alias = "trust")]
    trust_workspace: bool,
    #[command(flatten)]
    policy: Policy,
}

struct Server(Arc<Tools>);

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let tools = Arc::new(Tools::new(args, globals.clone()));
    let service = Server(tools.clone()).serve(rmcp::transport::stdio_pipes()).await;
    service
        .context("No MCP client spoke on standard input. An agent runs this command: see docs/mcp.md")?
        .waiting()
        .await?;
    tools.finish_launches().await;
    Ok(Exit::OK)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("agenthost", env!("CARGO_PKG_VERSION")))
            .with_instructions(
                "Hand a task to another coding agent with `ask`, and get a long one's reply with `wait`.",
            )
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools: Vec<Tool> = serde_json::from_str(include_str!("tools.json")).expect("a test reads this file");
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::from(request.arguments.unwrap_or_default());
        let call = serde_json::from_value::<Call>(serde_json::json!({request.name.to_string(): arguments}));
        let work = async {
            let call = call.context("The call does not fit the tool's schema")?;
            let late = "The host did not answer in time. `agenthost doctor` checks it.";
            tokio::time::timeout(CALL_LIMIT, self.0.call(call)).await.context(late)?
        };
        // Only the wait is given up. The launch and the prompt run in a task of their own.
        let outcome = context.ct.run_until_cancelled(work).await.unwrap_or_else(|| Ok("cancelled".into()));
        Ok(match outcome {
            Ok(value) => CallToolResult::success(vec![ContentBlock::text(value.to_string())]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(self.0.globals.describe(&error))]),
        }
        .into())
    }
}
