//! `agenthost attach`: the user's terminal as a viewer of a hosted one.

mod choice;
mod display;
mod keyboard;

use std::{
    env,
    io::{self, IsTerminal},
    time::Duration,
};

use agenthost_client::{
    Client, StatusExt, retry,
    v1::{ResizeTerminalRequest, StreamOutputRequest, StreamOutputResponse, TerminalExit, WriteTerminalRequest},
};
use anyhow::{Result, ensure};
use rustix::{stdio::stdout, termios::tcgetwinsize};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::mpsc,
    time::sleep,
};
use tonic::{Status, Streaming};

use self::{display::Display, keyboard::DetachKey};
use crate::common::{
    Exit, Globals, output,
    target::{Workspace, terminal_id},
};

/// How long keys that were typed before the detach key get to reach the host.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Show a terminal here and type into it. Ctrl-] detaches and leaves it running
#[derive(clap::Args)]
pub struct Args {
    /// An agent's name, a terminal's id or its start, or an agent's id. With none, it offers a list
    terminal: Option<String>,
    #[command(flatten)]
    workspace: Workspace,
    #[command(flatten)]
    viewer: Viewer,
}

#[derive(clap::Args)]
pub struct Viewer {
    /// The key that detaches: ctrl- and a letter or one of \ ] ^ _
    #[arg(long, value_name = "KEY", default_value = "ctrl-]")]
    detach_key: DetachKey,
    /// Only watch: send no keys and leave the terminal's size alone
    #[arg(long)]
    read_only: bool,
}

enum Outcome {
    Detached,
    Exited(TerminalExit),
    Signalled(SignalKind),
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    require_terminal()?;
    let client = globals.client()?;
    let terminal_id = match &args.terminal {
        Some(word) => Some(terminal_id(&client, word, &args.workspace).await?),
        None => choice::ask(&client, &args.workspace).await?,
    };
    let Some(terminal_id) = terminal_id else { return Ok(Exit::NO_MATCH) };
    args.viewer.attach(&client, &terminal_id).await
}

pub fn require_terminal() -> Result<()> {
    let advice = "In a script, use `agenthost ask` or `agenthost screen`.";
    ensure!(io::stdin().is_terminal() && io::stdout().is_terminal(), "This command needs a terminal. {advice}");
    Ok(())
}

/// The columns and rows of the user's terminal, within the host's bounds. `None` if it has no size.
pub fn own_size() -> Option<(u32, u32)> {
    let size = tcgetwinsize(stdout()).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0)?;
    Some((size.ws_col.clamp(2, 1000).into(), size.ws_row.min(500).into()))
}

impl Viewer {
    /// Returns with the user's terminal as it was, and with the hosted terminal's exit code if that has ended.
    pub async fn attach(&self, client: &Client, terminal_id: &str) -> Result<Exit> {
        let is_own = env::var("AGENTHOST_TERMINAL_ID").is_ok_and(|own| own == terminal_id);
        ensure!(!is_own, "This is terminal {terminal_id}, which would show itself without end. Attach from another.");
        let hosted = HostedTerminal { client, terminal_id, read_only: self.read_only };
        match self.relay(hosted).await? {
            Outcome::Detached => {
                output::note(format!("Detached. `agenthost attach {terminal_id}` goes back."));
                Ok(Exit::OK)
            }
            Outcome::Exited(TerminalExit { code, signal: 0 }) => {
                output::note(format!("Terminal {terminal_id} ended with exit code {code}."));
                Ok(Exit::code(code))
            }
            Outcome::Exited(TerminalExit { signal, .. }) => {
                output::note(format!("Terminal {terminal_id} was ended by signal {signal}."));
                Ok(Exit::signal(signal))
            }
            Outcome::Signalled(kind) => Ok(Exit::signal(kind.as_raw_value())),
        }
    }

    async fn relay(&self, hosted: HostedTerminal<'_>) -> Result<Outcome> {
        let window_changes = signal(SignalKind::window_change())?;
        let stream = hosted.open(0).await?;
        // The handlers come first, so that no signal finds the terminal raw and unguarded.
        let fatal_signal = fatal_signal()?;
        let mut display = Display::take_over()?;
        let (keys, detached) = keyboard::listen(self.detach_key);
        let flush_is_over = async {
            let _ = detached.await;
            sleep(FLUSH_TIMEOUT).await;
        };
        tokio::select! {
            exit = hosted.show(stream, &mut display) => Ok(Outcome::Exited(exit?)),
            () = hosted.type_keys(keys) => Ok(Outcome::Detached),
            () = flush_is_over => Ok(Outcome::Detached),
            () = hosted.follow_size(window_changes) => Ok(Outcome::Detached),
            kind = fatal_signal => Ok(Outcome::Signalled(kind)),
        }
    }
}

/// The calls about one hosted terminal.
#[derive(Clone, Copy)]
struct HostedTerminal<'a> {
    client: &'a Client,
    terminal_id: &'a str,
    read_only: bool,
}

impl HostedTerminal<'_> {
    async fn open(self, offset: u64) -> Result<Streaming<StreamOutputResponse>, Status> {
        let request = StreamOutputRequest {
            terminal_id: self.terminal_id.to_owned(),
            offset,
            scrollback_once: true,
            passive: false,
        };
        retry(|| async {
            self.resize().await;
            self.client.terminals().stream_output(request.clone()).await
        })
        .await
    }

    /// Shows the output until the terminal ends, and picks it up where a dropped connection left it.
    async fn show(self, mut stream: Streaming<StreamOutputResponse>, display: &mut Display) -> Result<TerminalExit> {
        let mut offset = 0;
        loop {
            match stream.message().await {
                Ok(Some(message)) => {
                    display.show(&message.data)?;
                    offset = message.offset;
                    if let Some(exit) = message.exit {
                        return Ok(exit);
                    }
                }
                Err(status) if !status.is_disconnect() => return Err(status.into()),
                Ok(None) | Err(_) => {
                    sleep(RETRY_PAUSE).await;
                    stream = self.open(offset).await?;
                }
            }
        }
    }

    /// One call at a time keeps the keys in order. Returns when the keyboard has no more.
    async fn type_keys(self, mut keys: mpsc::Receiver<Vec<u8>>) {
        while let Some(data) = keys.recv().await {
            let request = WriteTerminalRequest { terminal_id: self.terminal_id.to_owned(), data };
            // Keys that may have arrived are never sent again. An ended terminal is for `show` to report.
            let surely_refused = |status: Status| status.was_never_sent() || status.has_reason("LIMIT_REACHED");
            while !self.read_only
                && self.client.terminals().write_terminal(request.clone()).await.is_err_and(surely_refused)
            {
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn follow_size(self, mut window_changes: Signal) {
        while window_changes.recv().await.is_some() {
            self.resize().await;
        }
    }

    /// A failure is left for the output stream to report.
    async fn resize(self) {
        if let Some((cols, rows)) = own_size().filter(|_| !self.read_only) {
            let request = ResizeTerminalRequest { terminal_id: self.terminal_id.to_owned(), cols, rows };
            let _ = self.client.terminals().resize_terminal(request).await;
        }
    }
}

/// Takes over the signals that would end the process, and resolves at the first.
fn fatal_signal() -> io::Result<impl Future<Output = SignalKind>> {
    let (sender, mut first) = mpsc::channel(1);
    let fatal = [SignalKind::hangup, SignalKind::interrupt, SignalKind::quit, SignalKind::terminate];
    let rarer = [SignalKind::alarm, SignalKind::user_defined1, SignalKind::user_defined2];
    for kind in fatal.into_iter().chain(rarer).map(|kind| kind()) {
        let mut signals = signal(kind)?;
        let sender = sender.clone();
        tokio::spawn(async move {
            signals.recv().await;
            sender.try_send(kind)
        });
    }
    Ok(async move { first.recv().await.unwrap_or(SignalKind::terminate()) })
}
