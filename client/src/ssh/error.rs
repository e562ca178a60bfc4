//! Why a host could not be reached through ssh.

use tonic::Status;

use super::Address;
use crate::status::causes;

/// How many of ssh's last lines an error quotes.
const QUOTED_LINES: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SshFault {
    /// This machine has no `ssh`.
    NoSsh,
    /// ssh refuses its own config.
    BadConfig,
    /// The name does not resolve.
    UnknownHost,
    /// The machine does not answer, or the connection dropped.
    Unreachable,
    UnknownHostKey,
    ChangedHostKey,
    LoginFailed,
    /// The far machine has no `agenthost`.
    NotInstalled,
    /// The far `agenthost` is too old for this client.
    Older,
    /// The far `agenthost` is too new for this client.
    Newer,
    /// Something else than the relay ran there.
    NoRelay,
    /// The far host was stopped, or is still starting.
    HostAway,
    /// The far host cannot start, or cannot serve a relay.
    HostFailed,
}

/// The source of an `UNAVAILABLE` status from [`Client::ssh`](crate::Client::ssh). Its text has the cause and the fix.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct SshError {
    pub fault: SshFault,
    is_lasting: bool,
    message: String,
}

impl SshError {
    pub fn of(status: &Status) -> Option<&Self> {
        causes(status).find_map(|cause| cause.downcast_ref())
    }

    /// Trying again will not help until a person has changed something.
    pub fn is_lasting(&self) -> bool {
        self.is_lasting
    }

    pub(super) fn new(login: &Address, fault: SshFault, detail: &str, is_reconnect: bool) -> Self {
        let (host, own) = (&login.host, env!("CARGO_PKG_VERSION"));
        let install = "`cargo install --locked --path .` in a checkout of agenthost";
        let summary = match fault {
            SshFault::NoSsh => "Cannot run `ssh`. Install OpenSSH's client, and put it on PATH.".to_owned(),
            SshFault::BadConfig => format!("ssh refuses its config. Mend it until `{login}` works."),
            SshFault::UnknownHost => format!("The host name {host} is unknown. Check it, or add it to ~/.ssh/config."),
            SshFault::Unreachable => format!("Cannot reach {host} over SSH. Check that `{login}` works."),
            SshFault::UnknownHostKey => {
                format!("The host key of {host} is not known yet. Run `{login}` once, and check the key that it shows.")
            }
            SshFault::ChangedHostKey => format!(
                "The host key of {host} has changed, so this may be another machine. `{login}` shows the new key, and \
                 how to forget the old one."
            ),
            SshFault::LoginFailed => format!(
                "The SSH login to {host} failed. `{login}` must work without asking: add your key with `ssh-copy-id`, \
                 or unlock it with `ssh-add`."
            ),
            SshFault::NotInstalled => format!(
                "agenthost is not installed on {host}. Run {install} there, or copy the program to ~/.local/bin."
            ),
            SshFault::Older => format!(
                "The agenthost on {host} is older than this one ({own}), and cannot serve it over SSH. Upgrade it with \
                 {install}, and run `agenthost restart` there."
            ),
            SshFault::Newer => format!(
                "The agenthost on {host} is newer than this one ({own}), and cannot serve it over SSH. Upgrade this one."
            ),
            SshFault::NoRelay => {
                format!("`agenthost relay` did not run on {host}. Check that `{login} agenthost --version` works.")
            }
            SshFault::HostAway => format!("No host answers on {host}."),
            SshFault::HostFailed => format!("The host on {host} cannot be used."),
        };
        // The far side's words must not act on a terminal.
        let detail = detail.trim().replace(|letter: char| letter.is_control() && letter != '\n', "");
        let is_lasting = match fault {
            SshFault::Unreachable | SshFault::HostAway => false,
            // A name that has worked before fails like this while a laptop is offline.
            SshFault::UnknownHost => !is_reconnect,
            _ => true,
        };
        Self { fault, is_lasting, message: format!("{summary}\n{detail}").trim_end().to_owned() }
    }
}

/// Reads what was printed by an ssh that ended before the relay spoke. Returns the fault and the lines that show it.
pub(super) fn diagnose(printed: &str, exit_code: Option<i32>) -> (SshFault, String) {
    // The first that is found counts. The login shell's noise is in there too, so each is as exact as it can be.
    const SIGNS: [(&str, SshFault); 13] = [
        ("has changed and you have requested strict checking", SshFault::ChangedHostKey),
        ("Host key verification failed", SshFault::UnknownHostKey),
        ("Permission denied (", SshFault::LoginFailed),
        ("Too many authentication failures", SshFault::LoginFailed),
        ("Temporary failure in name resolution", SshFault::Unreachable),
        ("Could not resolve hostname", SshFault::UnknownHost),
        ("bad configuration options", SshFault::BadConfig),
        ("Bad owner or permissions on", SshFault::BadConfig),
        ("Can't open user config file", SshFault::BadConfig),
        ("Unable to negotiate with", SshFault::BadConfig),
        ("unrecognized subcommand 'relay'", SshFault::Older),
        ("agenthost: not found", SshFault::NotInstalled),
        ("agenthost: command not found", SshFault::NotInstalled),
    ];
    let lines: Vec<_> = printed.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let find = |&(sign, fault): &(&str, SshFault)| Some((fault, lines.iter().find(|line| line.contains(sign))?));
    // ssh ends with 255 for a failure of its own, and else with the code of the far command.
    let other = if matches!(exit_code, None | Some(255)) { SshFault::Unreachable } else { SshFault::NoRelay };
    match SIGNS.iter().find_map(find) {
        Some((fault, line)) => (fault, (*line).to_owned()),
        None => (other, lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n")),
    }
}
