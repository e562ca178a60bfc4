//! The options that every command takes, and the host that they name.

use std::{env, ffi::OsString, fs, io, path::PathBuf};

use agenthost_client::{
    Client, SshError, StatusExt,
    paths::{self, Paths},
};
use agenthost_server::LastStart;
use anyhow::{Context, Result};
use prost::Name;
use tonic::{Code, Status};

use super::{autostart, output};

// The variables are read by hand, so that an empty one is unset and `--socket` outranks AGENTHOST_HOST.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// The host's Unix socket [env: AGENTHOST_SOCKET]
    #[arg(long, global = true, value_name = "PATH")]
    pub socket: Option<PathBuf>,
    /// The host's state folder, which holds the default socket [env: AGENTHOST_STATE_DIR]
    #[arg(long, global = true, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// Another host: ssh://[USER@]HOST[:PORT], http://HOST:PORT or https://HOST:PORT [env: AGENTHOST_HOST]
    #[arg(long, global = true, value_name = "URL", conflicts_with = "socket")]
    host: Option<String>,
    /// The file with the bearer token for TCP [env: AGENTHOST_TOKEN_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust this PEM certificate for https, in place of the system's [env: AGENTHOST_CA_CERT]
    #[arg(long, global = true, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// Print protobuf JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Globals {
    pub fn paths(&self) -> io::Result<Paths> {
        let mut paths = Paths::resolve(self.socket.as_deref(), self.state_dir.as_deref())?;
        // A command inside a terminal is told only the socket.
        if self.state_dir.is_none()
            && variable("AGENTHOST_STATE_DIR").is_none()
            && let Some(last) = LastStart::read(&paths.socket)
        {
            paths.state_dir = last.state_dir().into();
        }
        Ok(paths)
    }

    /// Comes before a host is started, and may change [`Self::paths`]. A folder that cannot be written fails later.
    pub fn claim_state_dir(&self) {
        if let (Ok(Paths { state_dir, .. }), Ok(default)) = (self.paths(), paths::default_state_dir())
            && state_dir.starts_with(default)
        {
            paths::claim_default_state_dir(|| agenthost_server::is_of_another_machine(&state_dir)).ok();
        }
    }

    pub fn token_file(&self) -> Option<PathBuf> {
        self.token_file.clone().or_else(|| variable("AGENTHOST_TOKEN_FILE").map(PathBuf::from))
    }

    /// The host may be on another machine, where the caller's paths, pids and environment mean nothing.
    pub fn is_remote(&self) -> bool {
        self.url().is_some() || self.is_own_gateway()
    }

    /// It is a gateway's socket on this machine.
    pub fn is_own_gateway(&self) -> bool {
        self.url().is_none() && self.socket_path().is_ok_and(|socket| agenthost_server::gateway_mark(&socket).exists())
    }

    /// `--host` was passed, as opposed to a variable that a login shell may have set.
    pub fn names_host(&self) -> bool {
        self.host.is_some()
    }

    pub fn is_ssh(&self) -> bool {
        self.url().is_some_and(|url| url.starts_with("ssh:"))
    }

    pub fn client(&self) -> Result<Client> {
        let Some(url) = self.url() else { return Ok(Client::unix(self.socket_path()?)) };
        if !url.to_ascii_lowercase().starts_with("http") {
            return Ok(Client::connect(&url, None, None)?);
        }
        let file = self.token_file().context("TCP needs the host's token. Name its file with --token-file.")?;
        let token = fs::read_to_string(&file).with_context(|| format!("Cannot read the token file {file:?}"))?;
        let ca_cert = self.ca_cert.clone().or_else(|| variable("AGENTHOST_CA_CERT").map(PathBuf::from));
        Ok(Client::tcp(&url, &token, ca_cert.as_deref())?)
    }

    /// A client of a host that answers now, so that a mistyped address fails before any call is retried.
    pub async fn answering_client(&self) -> Result<Client> {
        let client = self.client()?;
        autostart::probe(&client).await?;
        Ok(client)
    }

    /// A client of a host that answers. A local one is started if none runs.
    pub async fn running_client(&self) -> Result<Client> {
        let client = self.client()?;
        match autostart::probe(&client).await {
            Err(status) if status.is_disconnect() && !self.is_remote() && !is_forbidden(&status) => {
                self.claim_state_dir();
                let client = self.client()?;
                autostart::start(&client, &self.paths()?).await?;
                Ok(client)
            }
            outcome => Ok(outcome.map(|()| client)?),
        }
    }

    /// Prints `message` under `--json`, else what `readable` makes of it.
    pub fn print<M: Name>(&self, message: &M, readable: impl FnOnce(&M) -> String) -> Result<()> {
        output::print(&if self.json { output::json(message)? } else { readable(message) })
    }

    /// Tells the user of the error that ends a command, and under `--json` their program too.
    pub fn report(&self, error: &anyhow::Error) {
        let message = self.describe(error);
        output::note(format!("agenthost: {message}"));
        if self.json {
            output::error_as_json(error.downcast_ref(), &message);
        }
    }

    /// An error as a sentence for the user.
    pub fn describe(&self, error: &anyhow::Error) -> String {
        error.downcast_ref().map_or_else(|| format!("{error:#}"), |status| self.describe_status(status))
    }

    pub fn describe_status(&self, status: &Status) -> String {
        let address = self.address();
        let cause = status.root_cause();
        if let Some(error) = SshError::of(status) {
            error.to_string()
        } else if is_forbidden(status) {
            let fix = "This command may run in a sandbox or as another user. Run it outside, or allow it that socket.";
            format!("Cannot connect to {address}: {cause}. {fix} A host that runs there is not affected.")
        } else if status.was_never_sent() {
            let fix = if self.is_own_gateway() {
                "It is a gateway's socket, and `agenthost gateway` starts one."
            } else if self.is_remote() {
                "Check --host, and that the host runs with --listen."
            } else {
                "`agenthost get-or-create AGENT` or `agenthost serve` starts one."
            };
            format!("No host answers at {address}: {cause}. {fix}")
        } else if status.is_disconnect() && status.reason().is_none() {
            format!("Lost the host at {address}: {cause}. `agenthost doctor` checks it.")
        } else if status.code() == Code::Unimplemented && status.message().is_empty() {
            let fix = "Upgrade agenthost there, and run `agenthost restart`.";
            format!("The host at {address} is older than this command, and lacks a call that it needs. {fix}")
        } else if status.message().is_empty() {
            format!("The host at {address} refused the call ({}). `agenthost doctor` checks it.", status.code())
        } else {
            with_command_for_rpc(status.message())
        }
    }

    pub fn address(&self) -> String {
        self.url().unwrap_or_else(|| self.socket_path().unwrap_or_default().display().to_string())
    }

    fn socket_path(&self) -> io::Result<PathBuf> {
        paths::resolve_socket(self.socket.as_deref(), self.state_dir.as_deref())
    }

    fn url(&self) -> Option<String> {
        let inherited = || variable("AGENTHOST_HOST").filter(|_| self.socket.is_none());
        self.host.clone().or_else(|| Some(inherited()?.to_string_lossy().into_owned()))
    }
}

/// Such a command cannot tell whether a host runs, so it must not start one.
fn is_forbidden(status: &Status) -> bool {
    let mut causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    let by_the_os = |error: &io::Error| matches!(error.raw_os_error(), Some(libc::EPERM | libc::EACCES));
    causes.any(|cause| cause.downcast_ref().is_some_and(by_the_os))
}

/// The host's advice, in its last sentence, is for a program that calls it.
fn with_command_for_rpc(message: &str) -> String {
    const COMMANDS: [(&str, &str); 6] = [
        ("ListTurns", "`agenthost log`"),
        ("ListTerminals", "`agenthost terminals`"),
        ("ListProcesses", "`agenthost bg list --all`"),
        ("ListResumable", "`agenthost resume`"),
        ("GetOrCreate returns", "`agenthost get-or-create` returns"),
        ("from Prompt", "from `agenthost ask`"),
    ];
    // More lines are an agent's screen.
    let Some((cause, advice)) = message.rsplit_once(". ").filter(|_| !message.contains('\n')) else {
        return message.to_owned();
    };
    format!(
        "{cause}. {}",
        COMMANDS.iter().fold(advice.to_owned(), |advice, (rpc, command)| advice.replace(rpc, command))
    )
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}
