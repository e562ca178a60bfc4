//! The config file.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agenthost_core::{AgentId, DefinitionId, Error, Limits, Result};
use agenthost_sys::files::read_text;
use agenthost_sys::process::ProgramPattern;
use serde::Deserialize;

use crate::catalog::{AgentSpec, BadEntry, Catalog, Definition};
use crate::children::DisposalConfig;
use crate::history::HistoryConfig;
use crate::notify;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File<A> {
    #[serde(default = "BTreeMap::new")]
    agents: BTreeMap<AgentId, A>,
    #[serde(default)]
    definitions: BTreeMap<DefinitionId, Definition>,
    #[serde(default)]
    limits: Limits,
    #[serde(default)]
    disposal: DisposalConfig,
    #[serde(default)]
    history: HistoryConfig,
    #[serde(default)]
    notify: Vec<notify::Rule>,
    #[serde(default, with = "humantime_serde")]
    hibernate_after: Option<Duration>,
    /// These two are the gateway's to read.
    #[serde(default, rename = "hosts")]
    _hosts: Option<toml::Table>,
    #[serde(default, rename = "gateway")]
    _gateway: Option<toml::Table>,
    listen: Option<String>,
    tls_cert: Option<PathBuf>,
    tls_key: Option<PathBuf>,
    #[serde(default)]
    allow_plaintext: bool,
    #[serde(default)]
    allow_origin: Vec<String>,
    #[serde(default)]
    allow_host: Vec<String>,
}

/// The keys that stand for `serve`'s flags of the same names.
#[derive(Debug, Clone)]
pub struct ListenConfig {
    pub address: Option<String>,
    /// The certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub allow_plaintext: bool,
    pub allow_origin: Vec<String>,
    pub allow_host: Vec<String>,
}

#[derive(Debug)]
pub struct Config {
    pub catalog: Catalog,
    pub limits: Limits,
    pub disposal: DisposalConfig,
    pub history: HistoryConfig,
    pub notify: Vec<notify::Rule>,
    pub listen: ListenConfig,
    /// For the launches that do not say.
    pub hibernate_after: Option<Duration>,
    /// The `[agents.*]` tables as they were written.
    pub agent_tables: BTreeMap<AgentId, toml::Table>,
    definitions: BTreeMap<DefinitionId, Definition>,
}

impl Config {
    /// A file that is named must exist. The default one need not.
    pub fn load(named: Option<&Path>) -> Result<Self> {
        let path = named.map(Path::to_owned).or_else(default_path).unwrap_or_default();
        let unreadable =
            |error| format!("The config file {} cannot be read: {error}. Name a UTF-8 file.", path.display());
        let text = match read_text(&path) {
            Ok(text) => text,
            Err(error) if error.kind() == io::ErrorKind::NotFound && named.is_none() => String::new(),
            Err(error) => return Err(Error::invalid(unreadable(error))),
        };
        let faulty = |fault| Error::invalid(format!("Mend the config file {}: {fault}", path.display()));
        let mut config = Self::parse(&text).map_err(faulty)?;
        // A host in the background has no folder of its own for a relative path to start in.
        let place = |file: PathBuf| match (file.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.parent().unwrap_or(&path).join(file),
        };
        config.listen.tls = config.listen.tls.map(|(certificate, key)| (place(certificate), place(key)));
        Ok(config)
    }

    /// The programs that disposal leaves alone. `bin` is this program, whatever it is called.
    pub fn spared_programs(&self, bin: &Path) -> Arc<[ProgramPattern]> {
        // `AGENTHOST_BIN` always has the usual name.
        let named = |name: &str| ["serve", "keeper"].map(|command| ProgramPattern::named(name).with_argument(command));
        let own = [named(&bin.to_string_lossy()), named("agenthost")].concat();
        let daemons = self.catalog.agents().flat_map(|agent| &agent.spec.daemons);
        self.disposal.spare.iter().chain(&self.disposal.also_spare).chain(daemons).cloned().chain(own).collect()
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        // Read twice: with types, for errors that name the line, and as tables, to lay over the built-in ones.
        toml::from_str::<File<AgentSpec>>(text).map_err(|error| error.to_string())?;
        let file: File<toml::Table> = toml::from_str(text).map_err(|error| error.to_string())?;
        let catalog =
            Catalog::new(file.agents.clone(), file.definitions.clone()).map_err(|BadEntry { path, fault }| {
                line_of(text, &path).map(|line| format!("at line {line}, ")).unwrap_or_default() + &fault
            })?;
        if file.tls_cert.is_some() != file.tls_key.is_some() {
            return Err("`tls_cert` and `tls_key` go together. Set both, or neither.".into());
        }
        Ok(Self {
            catalog,
            listen: ListenConfig {
                address: file.listen,
                tls: file.tls_cert.zip(file.tls_key),
                allow_plaintext: file.allow_plaintext,
                allow_origin: file.allow_origin,
                allow_host: file.allow_host,
            },
            limits: file.limits,
            disposal: file.disposal,
            history: file.history,
            notify: file.notify,
            hibernate_after: file.hibernate_after,
            agent_tables: file.agents,
            definitions: file.definitions,
        })
    }

    /// Adds an agent as if the file had it. After an error nothing has changed.
    pub fn add_agent(&mut self, id: AgentId, table: toml::Table) -> Result<(), String> {
        let mut tables = self.agent_tables.clone();
        tables.insert(id, table);
        self.catalog = Catalog::new(tables.clone(), self.definitions.clone()).map_err(|entry| entry.fault)?;
        self.agent_tables = tables;
        Ok(())
    }
}

fn line_of(text: &str, [table, key]: &[String; 2]) -> Option<usize> {
    let root = toml::de::DeTable::parse(text).ok()?;
    let (key, _) = root.get_ref().get(table.as_str())?.get_ref().as_table()?.get_key_value(key.as_str())?;
    Some(text.get(..key.span().start)?.matches('\n').count() + 1)
}

pub fn default_path() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(chosen.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("agenthost/config.toml"))
}
