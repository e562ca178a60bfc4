//! The environment of a hosted terminal.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use crate::{
    error::{Error, Result},
    routing::PROCESS_VAR,
    text::quoted,
};

pub const LAUNCH_TOKEN_VAR: &str = "AGENTHOST_LAUNCH_ID";
pub const ORIGIN_VAR: &str = "AGENTHOST_ORIGIN_UI_SESSION_ID";
const SHIMS_VAR: &str = "AGENTHOST_SHIMS";
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Variables that say "you are inside this terminal". A trailing `*` matches any rest.
const TERMINAL_MARKS: &[&str] = &[
    "AGENTHOST_TERMINAL_ID",
    "AGENTHOST_WORKSPACE_ID",
    LAUNCH_TOKEN_VAR,
    ORIGIN_VAR,
    PROCESS_VAR,
    SHIMS_VAR,
    "ALACRITTY_*",
    "COLUMNS",
    "LINES",
    "GHOSTTY_*",
    "GNOME_TERMINAL_*",
    "INSIDE_EMACS",
    "ITERM_*",
    "KITTY_*",
    "KONSOLE_*",
    "LC_TERMINAL*",
    "NVIM",
    "OLDPWD",
    "SHLVL",
    "SSH_TTY",
    "GPG_TTY",
    "STY",
    "WINDOW",
    "TERMCAP",
    "TERMINAL_EMULATOR",
    "TERM_PROGRAM*",
    "TERM_SESSION_ID",
    "TMUX",
    "TMUX_PANE",
    "VSCODE_*",
    "VTE_VERSION",
    "WARP_*",
    "WEZTERM_*",
    "WINDOWID",
    "WT_SESSION",
    "ZELLIJ",
    "ZELLIJ_PANE_ID",
    "ZELLIJ_SESSION_NAME",
    "_",
];

/// Variables from a request or the config file, known to fit an environment.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Variables(BTreeMap<String, String>);

impl TryFrom<BTreeMap<String, String>> for Variables {
    type Error = Error;

    fn try_from(variables: BTreeMap<String, String>) -> Result<Self> {
        let unfit =
            |(name, value): &(&String, &String)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0');
        match variables.iter().find(unfit) {
            Some((name, _)) => Err(Error::invalid(format!(
                "`env` has a bad entry {}. Use a non-empty name without `=`, and no NUL in the name or the value.",
                quoted(name)
            ))),
            None => Ok(Self(variables)),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    pub fn of_host() -> Self {
        let mut environment = Self(std::env::vars_os().collect());
        environment.set("TERM", "xterm-256color");
        environment.set("COLORTERM", "truecolor");
        // It names the conversation of whoever started the host.
        environment.0.remove(OsStr::new("AGENTHOST_SESSION_KEY"));
        environment.drop_foreign_shims();
        environment
    }

    /// With each layer on top, less the marks of terminals and `agent_marks`.
    pub fn layered(&self, layers: &[&Variables], agent_marks: &[String]) -> Self {
        let mut environment = self.clone();
        for (name, value) in layers.iter().flat_map(|layer| &layer.0) {
            environment.set(name, value);
        }
        environment.drop_foreign_shims();
        let marks = || TERMINAL_MARKS.iter().copied().chain(agent_marks.iter().map(String::as_str));
        environment.0.retain(|name, _| {
            let name = name.to_string_lossy();
            !marks().any(|mark| mark.strip_suffix('*').map_or(name == mark, |prefix| name.starts_with(prefix)))
        });
        environment
    }

    /// Another host's shims would add its hooks to our agents.
    fn drop_foreign_shims(&mut self) {
        if let Some(shims) = self.0.remove(OsStr::new(SHIMS_VAR)) {
            self.set_search_path(self.search_path().into_iter().filter(|folder| *folder != shims));
        }
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.0.insert(name.into(), value.as_ref().to_owned());
    }

    pub fn home(&self) -> PathBuf {
        self.get("HOME").map(PathBuf::from).or_else(std::env::home_dir).unwrap_or_else(|| "/".into())
    }

    pub fn search_path(&self) -> Vec<PathBuf> {
        std::env::split_paths(self.get("PATH").unwrap_or(DEFAULT_PATH.as_ref())).collect()
    }

    pub fn set_search_path(&mut self, folders: impl IntoIterator<Item = PathBuf>) {
        if let Ok(path) = std::env::join_paths(folders) {
            self.set("PATH", path);
        }
    }

    pub fn put_shims_first(&mut self, shims: &Path) {
        let rest = self.search_path().into_iter().filter(|folder| folder != shims);
        self.set_search_path(std::iter::once(shims.to_owned()).chain(rest));
        self.set(SHIMS_VAR, shims);
    }

    pub fn into_map(self) -> BTreeMap<OsString, OsString> {
        self.0
    }
}
