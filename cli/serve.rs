use std::{
    ffi::OsString,
    io,
    path::{self, PathBuf},
};

use agenthost_client::paths::Paths;
use agenthost_server::{HostName, Origin, ServeOptions, TcpOptions};

use crate::common::{Exit, Globals, logging::Logging, output};

/// Run the host in the foreground
#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The config file [default: ~/.config/agenthost/config.toml]
    #[arg(long, env = "AGENTHOST_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also listen on this TCP address, where every call needs the token in --token-file
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// A PEM certificate chain for the TCP listener
    #[arg(long, value_name = "FILE", requires_all = ["listen", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// The PEM key of that certificate
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen off loopback without TLS
    #[arg(long, requires = "listen")]
    allow_plaintext: bool,
    /// Let pages from this origin call the TCP listener, such as http://localhost:5173. Repeatable
    #[arg(long, value_name = "ORIGIN", requires = "listen")]
    allow_origin: Vec<Origin>,
    /// Let browsers reach the TCP listener by this DNS name, beside localhost and IP addresses. Repeatable
    #[arg(long, value_name = "NAME", requires = "listen")]
    allow_host: Vec<HostName>,
    /// A build of the dashboard to serve in place of the built-in one
    #[arg(long, env = "AGENTHOST_DASHBOARD_DIR", value_name = "DIR")]
    dashboard_dir: Option<OsString>,
    /// On SIGTERM, leave agents and background processes running for the next host
    #[arg(long)]
    keep_on_sigterm: bool,
    /// Only check the config and the state folder, and exit
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    logging: Logging,
}

impl Args {
    /// The same options, but for the log's, in words that hold in any folder and environment.
    pub fn to_words(&self, globals: &Globals) -> io::Result<Vec<OsString>> {
        let mut words = Vec::new();
        let files = [
            ("--config", self.config.clone()),
            ("--token-file", globals.token_file()),
            ("--tls-cert", self.tls_cert.clone()),
            ("--tls-key", self.tls_key.clone()),
            ("--dashboard-dir", self.dashboard_dir.clone().map(PathBuf::from)),
        ];
        for (flag, file) in files {
            if let Some(file) = file.filter(|file| !file.as_os_str().is_empty()) {
                words.extend([flag.into(), path::absolute(file)?.into()]);
            }
        }
        words.extend(self.listen.iter().map(|address| format!("--listen={address}").into()));
        words.extend(self.allow_origin.iter().map(|origin| format!("--allow-origin={}", origin.as_ref()).into()));
        words.extend(self.allow_host.iter().map(|name| format!("--allow-host={}", name.as_ref()).into()));
        words.extend(self.allow_plaintext.then(|| "--allow-plaintext".into()));
        words.extend(self.keep_on_sigterm.then(|| "--keep-on-sigterm".into()));
        Ok(words)
    }

    /// Returns whether this run only checks, and so has no log.
    pub fn start_log(&self, globals: &Globals) -> anyhow::Result<bool> {
        if self.check {
            self.logging.check()?;
        } else {
            self.logging.start(globals.json)?;
            globals.claim_state_dir();
        }
        Ok(self.check)
    }

    pub fn options(self, globals: &Globals, Paths { socket, state_dir }: Paths) -> io::Result<ServeOptions> {
        let arguments = self.to_words(globals)?;
        let tcp = self.listen.map(|address| TcpOptions {
            address,
            token_file: globals.token_file(),
            tls: self.tls_cert.zip(self.tls_key),
            allow_plaintext: self.allow_plaintext,
            allowed_origins: self.allow_origin,
            allowed_hosts: self.allow_host,
        });
        let config = self.config.filter(|path| !path.as_os_str().is_empty());
        let dashboard_dir = self.dashboard_dir.filter(|path| !path.is_empty()).map(PathBuf::from);
        Ok(ServeOptions {
            socket,
            state_dir,
            config,
            tcp,
            dashboard_dir,
            keep_on_sigterm: self.keep_on_sigterm,
            arguments,
        })
    }
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<Exit> {
    let only_checks = args.start_log(globals)?;
    let options = args.options(globals, globals.paths()?)?;
    if only_checks {
        agenthost_server::check(&options)?;
        output::print(agenthost_server::CHECK_PASSED)?;
    } else {
        agenthost_server::serve(options)?;
    }
    Ok(Exit::OK)
}
