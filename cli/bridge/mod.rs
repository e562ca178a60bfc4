//! The bridge: a program in a hosted terminal that holds the pipes of an agent which speaks the Agent Client Protocol.
//!
//! [`peer`] is the agent's process and [`link`] the call to the host. [`conversation`] stands between the two and the
//! person at the [`display`].

mod calls;
mod conversation;
mod display;
mod forms;
mod keyboard;
mod link;
mod peer;
mod questions;
mod session;
mod text;
mod turn;
mod usage;

use std::{env, thread};

use agenthost_server::bridge::{PLAN_VAR, Plan};
use anyhow::{Context, Result};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use self::{conversation::Conversation, display::Display, link::Link};
use crate::common::{
    Exit, Globals,
    keys::{Decoder, Key},
    line_screen::read_keys,
};

/// Hold an ACP agent in a terminal of the host
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    /// Go on with this conversation
    #[arg(long, value_name = "ID")]
    resume: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, _: &Globals) -> Result<Exit> {
    let plan = env::var(PLAN_VAR).context("Only the host starts a bridge. Try `agenthost ask AGENT --acp`")?;
    let plan: Plan = serde_json::from_str(&plan).with_context(|| format!("{PLAN_VAR} is not as the host wrote it"))?;
    let (link, (to_conversation, orders)) = (Link::new(&plan.agent), mpsc::unbounded_channel());
    let display = Display::open().context("The bridge needs a terminal")?;
    let work = async {
        let exit = Conversation::hold(&plan, args.resume, &link, display, orders, keys()).await;
        link.finish().await;
        exit
    };
    tokio::select! {
        biased;
        never = link.keep(to_conversation) => match never {},
        // Dropping the work removes the folder of its tmux server. Whoever sent the signal ends the processes.
        told = told_to_end(), if plan.quirks.uses_tmux => told.map(|()| Exit::ERROR),
        exit = work => Ok(exit),
    }
}

async fn told_to_end() -> Result<()> {
    let (mut hangup, mut terminate) = (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?);
    tokio::select! { _ = hangup.recv() => Ok(()), _ = terminate.recv() => Ok(()) }
}

/// It ends with the terminal's input.
fn keys() -> mpsc::Receiver<Vec<Key>> {
    let (sender, keys) = mpsc::channel(4);
    thread::spawn(move || {
        let mut decoder = Decoder::default();
        while read_keys(&mut decoder, None).ok().flatten().is_some_and(|keys| sender.blocking_send(keys).is_ok()) {}
    });
    keys
}
