//! What a service must run to be the equal of the host that it replaces.

use std::{
    collections::HashSet,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use agenthost_client::paths::{self, Paths};
use agenthost_server::{LastStart, Setups};
use agenthost_sys::files::FileId;
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Parser;

use crate::{
    Cli,
    common::{
        Globals,
        service::definition::{self, Service},
    },
    hooks::config_from_environment,
};

const KEEP: &str = "--keep-on-sigterm";
/// A manager starts a service without the login shell's variables. No other is written down, since it may be a secret.
const VARIABLES: [&str; 6] = ["SHELL", "LANG", "LC_ALL", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "AGENTHOST_MACHINE_ID"];

pub fn service(given: &[String], globals: &Globals) -> Result<Service> {
    let paths = globals.paths()?;
    let mut options = match LastStart::read(&paths.socket) {
        Some(last) if given.is_empty() => last.arguments,
        _ => serve_options(given, globals)?,
    };
    options.retain(|word| word != KEEP);
    options.push(KEEP.into());
    let folders = search_path(&paths);
    let own = VARIABLES.iter().filter_map(|name| Some((*name, env::var_os(name).filter(|value| !value.is_empty())?)));
    let environment = [("PATH", env::join_paths(&folders)?)].into_iter().chain(own);
    Ok(Service {
        comment: definition::comment(&paths.socket),
        program: plain(program(&folders)?.into())?,
        place: place(paths).into_iter().map(plain).collect::<Result<_>>()?,
        serve_options: options.into_iter().map(plain).collect::<Result<_>>()?,
        environment: environment.map(|(name, value)| Ok((name, plain(value)?))).collect::<Result<_>>()?,
    })
}

/// Finds a fault in the config or the options before anything has changed.
pub fn check(service: &Service) -> Result<()> {
    let mut serve = Command::new(&service.program);
    serve.arg("serve").args(&service.place).args(&service.serve_options).arg("--check");
    let checked = serve.stdin(Stdio::null()).output().context("Cannot run `agenthost serve --check`")?;
    let said = String::from_utf8_lossy(&checked.stderr);
    let fault = said.trim().trim_start_matches("agenthost: ");
    ensure!(checked.status.success(), "Nothing was changed, because the service's host would not start. {fault}");
    Ok(())
}

/// In words that hold in any folder.
fn serve_options(given: &[String], globals: &Globals) -> Result<Vec<OsString>> {
    let is_not_kept = |word: &&String| {
        ["--log", "--check", "--json", "--socket", "--state-dir", "--host"].iter().any(|flag| word.starts_with(flag))
    };
    if let Some(word) = given.iter().find(is_not_kept) {
        bail!(
            "A service takes no {word} after `--`. --socket and --state-dir go before it, and the log is the manager's."
        );
    }
    let words = ["agenthost", "serve"].into_iter().chain(given.iter().map(String::as_str));
    let parsed = Cli::try_parse_from(words).map_err(|error| anyhow!("{error}"))?;
    let crate::Command::Serve(serve) = parsed.command else { unreachable!("the words start with `serve`") };
    let has_token_file = given.iter().any(|word| word.starts_with("--token-file"));
    Ok(serve.to_words(if has_token_file { &parsed.globals } else { globals })?)
}

/// Nothing for the default host, so that the file also fits another machine that shares this home.
fn place(paths: Paths) -> Vec<OsString> {
    let Paths { socket, state_dir } = paths;
    if paths::default_state_dir().is_ok_and(|own| own == state_dir && paths::default_socket(&own) == socket) {
        return Vec::new();
    }
    vec!["--socket".into(), socket.into(), "--state-dir".into(), state_dir.into()]
}

/// PATH, without the shims that a hosted terminal or `shell-init` has put on it.
fn search_path(paths: &Paths) -> Vec<PathBuf> {
    let setups = Setups::load(config_from_environment().as_deref());
    let whole = || env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let mut folders = setups.map_or_else(|_| whole(), |setups| setups.search_path());
    let mut seen = HashSet::new();
    folders.retain(|it| it.is_absolute() && !it.starts_with(&paths.state_dir) && seen.insert(it.clone()));
    folders
}

/// By its name on PATH if it has one, since a package manager's link outlives the version that it points at.
fn program(folders: &[PathBuf]) -> Result<PathBuf> {
    let own = env::current_exe().context("Cannot tell where this binary is")?;
    let id = |path: &Path| FileId::at(&path.canonicalize().ok()?);
    Ok(folders.iter().map(|folder| folder.join("agenthost")).find(|path| id(path) == id(&own)).unwrap_or(own))
}

fn plain(word: OsString) -> Result<String> {
    let text = word.to_str().filter(|text| !text.contains(char::is_control)).map(str::to_owned);
    text.with_context(|| format!("A service cannot hold {word:?}. Use UTF-8 with no control character."))
}
