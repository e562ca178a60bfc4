use agenthost_client::v1::ReadScreenRequest;
use anyhow::Result;

use crate::common::{Exit, Globals, inert, target::Terminal};

/// Print what a terminal shows, as plain text
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    terminal: Terminal,
    /// Also print up to this many lines from above the screen
    #[arg(short, long, value_name = "LINES", default_value_t = 0)]
    scrollback: u32,
    /// Print its title instead
    #[arg(long, conflicts_with = "scrollback")]
    title: bool,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let client = globals.client()?;
    let request =
        ReadScreenRequest { terminal_id: args.terminal.id(&client).await?, scrollback_lines: args.scrollback };
    let screen = client.terminals().read_screen(request).await?.into_inner();
    globals.print(&screen, |screen| if args.title { inert::line(&screen.title) } else { screen.text.clone() })?;
    Ok(Exit::OK)
}
