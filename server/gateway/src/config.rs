//! The `[hosts.<name>]` and `[gateway]` tables of the config file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agenthost_client::Client;
use agenthost_sys::files::read_text;
use serde::Deserialize;

use crate::etcd;

const MAX_NAME_BYTES: usize = 64;
const DEFAULT_PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_RANGE: std::ops::RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(3600);

/// A sentence with the cause and the fix.
#[derive(Debug)]
pub struct SetupError(pub(crate) String);

impl std::fmt::Display for SetupError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for SetupError {}

/// The other tables are a host's.
#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    hosts: BTreeMap<String, Address>,
    gateway: Settings,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    #[serde(with = "humantime_serde")]
    unreachable_after: Option<Duration>,
    token_file: Option<PathBuf>,
    ca_cert: Option<PathBuf>,
}

/// How to call a host.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Address {
    pub url: String,
    pub token_file: Option<PathBuf>,
    pub ca_cert: Option<PathBuf>,
}

/// How to reach a pool's etcd.
#[derive(Debug, Clone)]
pub struct EtcdOptions {
    /// The members of one cluster.
    pub urls: Vec<String>,
    /// Pools with different names share nothing.
    pub pool: String,
    pub ca_cert: Option<PathBuf>,
    /// A client certificate and its key, both PEM.
    pub identity: Option<(PathBuf, PathBuf)>,
}

pub struct Config {
    pub(crate) hosts: BTreeMap<String, Address>,
    /// With no URL. It has the token and the certificate for the hosts that name none.
    pub(crate) defaults: Address,
    /// How long a host may stay silent before it counts as out of reach.
    pub(crate) patience: Duration,
    pub(crate) etcd: Option<etcd::Cluster>,
}

impl Config {
    /// `file` need not exist.
    pub fn load(file: &Path, etcd: Option<EtcdOptions>) -> Result<Self, SetupError> {
        let etcd = etcd.map(etcd::Cluster::new).transpose()?;
        let mend = |fault: String| SetupError(format!("Mend the config file {}: {fault}", file.display()));
        let text = match read_text(file) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => return Err(mend(error.to_string())),
            text => text.unwrap_or_default(),
        };
        let config = Self::parse(&text, file.parent().unwrap_or(file)).map_err(mend)?;
        if config.hosts.is_empty() && etcd.is_none() {
            let fix = "Add a table such as [hosts.box] with url = \"ssh://box\", or pass --etcd.";
            return Err(SetupError(format!("The config file {} names no host. {fix}", file.display())));
        }
        Ok(Self { etcd, ..config })
    }

    fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        let File { mut hosts, gateway } = toml::from_str(text).map_err(|error| error.to_string())?;
        let patience = gateway.unreachable_after.unwrap_or(DEFAULT_PATIENCE);
        if !PATIENCE_RANGE.contains(&patience) {
            return Err("`gateway.unreachable_after` must be from 100ms to 1h.".into());
        }
        let beside = |file: Option<PathBuf>| {
            file.map(|file| match (file.strip_prefix("~"), std::env::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => folder.join(file),
            })
        };
        let defaults =
            Address { url: String::new(), token_file: beside(gateway.token_file), ca_cert: beside(gateway.ca_cert) };
        for (name, host) in &mut hosts {
            check_name("host", name)?;
            let Address { url, token_file, ca_cert } = std::mem::take(host);
            let usual = defaults.at(url);
            *host = Address {
                token_file: beside(token_file).or(usual.token_file),
                ca_cert: beside(ca_cert).or(usual.ca_cert),
                url: usual.url,
            };
            host.check().map_err(|fault| format!("in [hosts.{name}], {fault}"))?;
        }
        Ok(Self { hosts, defaults, patience, etcd: None })
    }
}

/// Names go into headers, cursors and etcd's keys as they are.
pub(crate) fn check_name(of: &str, name: &str) -> Result<(), String> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_plain && name.len() <= MAX_NAME_BYTES {
        return Ok(());
    }
    let fix =
        format!("Use up to {MAX_NAME_BYTES} letters, digits, `.`, `_` and `-`, starting with a letter or a digit.");
    Err(format!("{} is no name for a {of}. {fix}", crate::error::quoted(name)))
}

pub(crate) fn check_url(url: &str) -> Result<(), String> {
    if url.starts_with("unix:///") {
        return Ok(());
    }
    let forms = "Write ssh://HOST, https://HOST:PORT, http://HOST:PORT or unix:///PATH.";
    let has_host = url.parse::<http::Uri>().is_ok_and(|uri| uri.host().is_some_and(|host| !host.is_empty()));
    if !has_host || !["ssh://", "http://", "https://"].iter().any(|scheme| url.starts_with(scheme)) {
        return Err(format!("{} is no host's URL. {forms}", crate::error::quoted(url)));
    }
    Ok(())
}

impl Address {
    /// The same credentials at another URL.
    pub fn at(&self, url: String) -> Self {
        let ca_cert = self.ca_cert.clone().filter(|_| url.starts_with("https://"));
        Self { url, token_file: self.token_file.clone(), ca_cert }
    }

    pub fn is_ssh(&self) -> bool {
        self.url.starts_with("ssh://")
    }

    fn check(&self) -> Result<(), String> {
        check_url(&self.url)?;
        if self.url.starts_with("http") && self.token_file.is_none() {
            return Err("TCP needs the host's token. Set `token_file`, for the host or under [gateway].".into());
        }
        Ok(())
    }

    /// It reads the files each time, so a token that was replaced needs no restart. It blocks.
    pub fn client(&self) -> Result<Client, String> {
        self.check()?;
        let read =
            |file: &PathBuf| read_text(file).map_err(|error| format!("cannot read the token file {file:?}: {error}"));
        let token = self.token_file.as_ref().filter(|_| self.url.starts_with("http")).map(read).transpose()?;
        Client::connect(&self.url, token.as_deref(), self.ca_cert.as_deref()).map_err(|error| error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_takes_the_usual_credentials_unless_it_has_its_own() {
        let text = "[gateway]\ntoken_file = 'usual'\nca_cert = '/ca'\n[limits]\ncalls = 1\n\
            [hosts.a]\nurl = 'http://a:1'\n[hosts.b]\nurl = 'https://b:1'\ntoken_file = '/own'";
        let hosts = Config::parse(text, Path::new("/etc")).unwrap().hosts;
        assert_eq!((hosts["a"].token_file.as_deref(), &hosts["a"].ca_cert), (Some(Path::new("/etc/usual")), &None));
        assert_eq!((&hosts["b"].token_file, &hosts["b"].ca_cert), (&Some("/own".into()), &Some("/ca".into())));
    }

    #[test]
    fn a_fault_names_its_key() {
        for (text, named) in [
            ("[hosts.a]", "url"),
            ("[hosts.a]\nurl = 'box'", "[hosts.a]"),
            ("[hosts.a]\nurl = 'unix://relative'", "unix:///PATH"),
            ("[hosts.a]\nurl = 'http://a:1'", "token_file"),
            ("[hosts.a]\nurl = 'ssh://a'\nport = 1", "port"),
            ("[hosts.'a,b']\nurl = 'ssh://a'", "a,b"),
            ("[gateway]\nunreachable_after = '0s'", "unreachable_after"),
        ] {
            let fault = Config::parse(text, Path::new("/")).err().unwrap();
            assert!(fault.contains(named), "{text}: {fault}");
        }
    }
}
