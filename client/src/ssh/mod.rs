//! Reaches another machine's host through the user's own `ssh`, which runs `agenthost relay` there.
//!
//! The relay prints two lines, after whatever the login shell prints, and then carries the host's socket:
//!
//! ```text
//! agenthost-relay PROTOCOL VERSION
//! ready | away MESSAGE | failed MESSAGE
//! ```
//!
//! A message runs to the end of the output. `away` may pass by itself, and `failed` needs a person.

mod address;
mod error;
mod process;

use std::{
    ffi::OsString,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt},
    time::timeout,
};

pub(crate) use self::address::Address;
pub use self::error::{SshError, SshFault};
use self::process::Ssh;

/// Starts the relay's first line.
pub const GREETING: &str = "agenthost-relay";
/// Rises when a client and a relay of different versions could no longer work together.
pub const PROTOCOL: u32 = 1;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(20);
/// The relay gives a host a minute to start.
const START_TIMEOUT: Duration = Duration::from_secs(90);
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_NOISE_BYTES: u64 = 1 << 20;
const MAX_MESSAGE_BYTES: u64 = 32 << 10;

/// These outrank the user's config. All else is the config's.
const OPTIONS: [&str; 7] = [
    // A reconnect may come at any time, with nobody there to answer.
    "BatchMode=yes",
    // The cause of a failure is read from what ssh prints.
    "LogLevel=ERROR",
    // A master that runs is used, but none is left behind.
    "ControlMaster=no",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    // With these two, ssh also ends by itself if this process is killed while the network is down.
    "ConnectTimeout=20",
    "ServerAliveInterval=15",
];

/// Where agenthost gets installed. A shell that runs one command often reads none of the files that add these.
const USUAL_FOLDERS: &str = "$HOME/.cargo/bin:$HOME/.local/bin:/usr/local/bin:/opt/homebrew/bin";

pub(crate) struct Dialer {
    program: OsString,
    address: Address,
    has_connected: AtomicBool,
}

impl Dialer {
    pub fn new(program: OsString, address: Address) -> Self {
        Self { program, address, has_connected: AtomicBool::new(false) }
    }

    pub async fn dial(&self) -> Result<Ssh, SshError> {
        let is_reconnect = self.has_connected.load(Ordering::Relaxed);
        let fail = |(fault, detail): (SshFault, String)| SshError::new(&self.address, fault, &detail, is_reconnect);
        let mut ssh = Ssh::start(self.command(is_reconnect)).map_err(|error| {
            let is_absent = matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::PermissionDenied);
            fail((if is_absent { SshFault::NoSsh } else { SshFault::Unreachable }, error.to_string()))
        })?;
        let late = |fault, limit| (fault, format!("There was no answer within {limit:?}."));
        let greeted = timeout(LOGIN_TIMEOUT, read_greeting(&mut ssh)).await;
        greeted.unwrap_or_else(|_| Err(late(SshFault::Unreachable, LOGIN_TIMEOUT))).map_err(fail)?;
        let ready = timeout(START_TIMEOUT, read_outcome(&mut ssh)).await;
        ready.unwrap_or_else(|_| Err(late(SshFault::HostAway, START_TIMEOUT))).map_err(fail)?;
        self.has_connected.store(true, Ordering::Relaxed);
        Ok(ssh)
    }

    fn command(&self, is_reconnect: bool) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["-T", "-x"]).args(OPTIONS.iter().flat_map(|option| ["-o", option]));
        let relay = if is_reconnect { "agenthost relay --reconnect" } else { "agenthost relay" };
        // The login shell may be fish or csh, which all read single quotes alike.
        let script = format!("exec sh -c 'PATH=\"$PATH:{USUAL_FOLDERS}\"; exec {relay}'");
        command.args(self.address.arguments()).arg(script);
        command
    }
}

async fn read_greeting(ssh: &mut Ssh) -> Result<(), (SshFault, String)> {
    let mut output = (&mut ssh.stream).take(MAX_NOISE_BYTES);
    let mut line = Vec::new();
    while output.read_until(b'\n', &mut line).await.is_ok_and(|count| count > 0) {
        match parse_greeting(&String::from_utf8_lossy(&line)) {
            Some((PROTOCOL, _)) => return Ok(()),
            Some((protocol, version)) => {
                let fault = if protocol > PROTOCOL { SshFault::Newer } else { SshFault::Older };
                return Err((fault, format!("It is version {version}.")));
            }
            None => line.clear(),
        }
    }
    if output.limit() == 0 {
        return Err((SshFault::NoRelay, format!("Its login shell printed more than {MAX_NOISE_BYTES} bytes.")));
    }
    let printed = ssh.last_words().await;
    Err(error::diagnose(&printed, ssh.exit_code().await))
}

/// The protocol and the version.
fn parse_greeting(line: &str) -> Option<(u32, &str)> {
    let mut words = line.strip_prefix(GREETING)?.split_whitespace();
    Some((words.next()?.parse().ok()?, words.next()?))
}

async fn read_outcome(ssh: &mut Ssh) -> Result<(), (SshFault, String)> {
    let mut output = (&mut ssh.stream).take(MAX_MESSAGE_BYTES);
    let mut text = Vec::new();
    if output.read_until(b'\n', &mut text).await.is_ok() && text == b"ready\n" {
        return Ok(());
    }
    output.read_to_end(&mut text).await.ok();
    Err(match String::from_utf8_lossy(&text).split_once(' ') {
        Some(("away", message)) => (SshFault::HostAway, message.to_owned()),
        Some(("failed", message)) => (SshFault::HostFailed, message.to_owned()),
        _ => (SshFault::Unreachable, ssh.last_words().await),
    })
}
