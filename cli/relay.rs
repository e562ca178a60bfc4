//! The far end of `--host ssh://`. `agenthost_client::ssh` describes what it prints.

use std::{
    fmt,
    fs::File,
    io::{self, Read, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    thread,
    time::{Duration, Instant},
};

use agenthost_client::{
    Backoff, Client, StatusExt, paths,
    ssh::{GREETING, PROTOCOL},
    v1::GetStatusRequest,
};
use agenthost_proto::{RELAY_HEADER, RELAY_MARK};
use agenthost_server::LastStart;
use anyhow::{Result, ensure};

use crate::common::{Exit, Globals, autostart};

/// How long a host gets to come back by itself, as in a restart. It also spaces out a waiting client's logins.
const RETURN_PATIENCE: Duration = Duration::from_secs(2);

/// Join standard input and output to this machine's host, and start it if need be. `--host ssh://` runs this
#[derive(clap::Args)]
pub struct Args {
    /// Start a host only in place of one that crashed, so that a client's reconnect does not undo `agenthost stop`
    #[arg(long)]
    reconnect: bool,
}

/// What may pass by itself, so that the client tries again.
#[derive(Debug)]
struct Away(String);

impl fmt::Display for Away {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Away {}

pub fn run(args: Args, globals: &Globals) -> Result<Exit> {
    // The standard library's own handles buffer.
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // The login shell may have left a line open.
    output.write_all(format!("\n{GREETING} {PROTOCOL} {}\n", env!("CARGO_PKG_VERSION")).as_bytes())?;
    let host = match connect(&args, globals) {
        Ok(host) => host,
        Err(error) => {
            let word = if error.is::<Away>() { "away" } else { "failed" };
            writeln!(output, "{word} {error:#}")?;
            return Ok(Exit::ERROR);
        }
    };
    output.write_all(b"ready\n")?;
    let to_host = host.try_clone()?;
    thread::Builder::new().spawn(move || {
        carry(&input, &to_host);
        to_host.shutdown(std::net::Shutdown::Both).ok();
    })?;
    carry(&host, &output);
    Ok(Exit::OK)
}

#[tokio::main(flavor = "current_thread")]
async fn connect(args: &Args, globals: &Globals) -> Result<UnixStream> {
    ensure!(!globals.names_host(), "A relay serves its own machine's host. Run it without --host.");
    ensure_host(args, globals).await?;
    let socket = globals.paths()?.socket;
    let status = Client::unix(&socket).host().get_status(GetStatusRequest {}).await;
    let status = status.map_err(|status| Away(status.root_cause()))?;
    ensure!(
        status.metadata().contains_key(RELAY_HEADER),
        "It is older than the agenthost that is installed there, and would take another machine's pids for its own. Run \
         `agenthost restart` there. Its agents go on."
    );
    paths::check_socket_dir(&socket)?;
    let mut host = UnixStream::connect(&socket).map_err(|error| Away(error.to_string()))?;
    host.write_all(&[RELAY_MARK]).map_err(|error| Away(error.to_string()))?;
    Ok(host)
}

async fn ensure_host(args: &Args, globals: &Globals) -> Result<()> {
    let socket = globals.paths()?.socket;
    let (client, started, mut backoff) = (Client::unix(&socket), Instant::now(), Backoff::default());
    loop {
        match autostart::probe(&client).await {
            Ok(()) => return Ok(()),
            Err(status) if !status.is_disconnect() => return Err(Away(status.message().into()).into()),
            Err(_) if !args.reconnect => break,
            Err(_) if started.elapsed() < RETURN_PATIENCE => tokio::time::sleep(backoff.next_pause()).await,
            // A host that is stopped takes this record with it.
            Err(_) if LastStart::read(&socket).is_some() => break,
            Err(_) => return Err(Away("It was stopped. A new command starts another.".into()).into()),
        }
    }
    globals.claim_state_dir();
    let paths = globals.paths()?;
    autostart::start(&Client::unix(&paths.socket), &paths).await.map_err(|error| {
        // A host that is starting or restarting holds the state folder before it listens.
        let is_taken = error.to_string().contains("Another host already uses");
        if is_taken { Away(error.to_string()).into() } else { error }
    })
}

/// Not `io::copy`, whose `splice` holds a pipe's lock while it waits, and so stalls the sshd at the pipe's other end.
fn carry(mut from: impl Read, mut to: impl Write) {
    let mut piece = vec![0; 64 << 10];
    loop {
        match from.read(&mut piece) {
            Ok(count) if count > 0 && to.write_all(&piece[..count]).is_ok() => {}
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}
