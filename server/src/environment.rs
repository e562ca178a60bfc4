//! The environment and the folder that a hosted process starts in.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use agenthost_core::{Error, Reason, Result, WorkspaceId, quoted};

/// Lets disposal find what a background process detached.
pub const PROCESS_VAR: &str = "AGENTHOST_PROCESS_ID";
/// Where tmux keeps its sockets. A server in a folder with this prefix is one agent's own, and no shared service.
pub const TMUX_FOLDER_VAR: &str = "TMUX_TMPDIR";
pub const OWN_TMUX_PREFIX: &str = "agenthost-tmux-";
pub const LAUNCH_TOKEN_VAR: &str = "AGENTHOST_LAUNCH_ID";
pub const ORIGIN_VAR: &str = "AGENTHOST_ORIGIN_UI_SESSION_ID";
const SHIMS_VAR: &str = "AGENTHOST_SHIMS";
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Variables that say "you are inside this terminal": our own, and other programs'. A trailing `*` matches any rest.
const OWN_MARKS: [&str; 6] =
    ["AGENTHOST_TERMINAL_ID", "AGENTHOST_WORKSPACE_ID", LAUNCH_TOKEN_VAR, ORIGIN_VAR, PROCESS_VAR, SHIMS_VAR];
const SHELL_MARKS: &str = "_ COLUMNS GPG_TTY LINES OLDPWD SHLVL SSH_TTY TERMCAP";
const MULTIPLEXER_MARKS: &str = "STY TMUX TMUX_PANE WINDOW ZELLIJ ZELLIJ_PANE_ID ZELLIJ_SESSION_NAME";
const EMULATOR_MARKS: &str = "ALACRITTY_* GHOSTTY_* GNOME_TERMINAL_* INSIDE_EMACS ITERM_* KITTY_* KONSOLE_* \
    LC_TERMINAL* NVIM TERMINAL_EMULATOR TERM_PROGRAM* TERM_SESSION_ID VSCODE_* VTE_VERSION WARP_* WEZTERM_* WINDOWID \
    WT_SESSION";

/// Variables from a request or the config file, known to fit an environment.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Variables(BTreeMap<String, String>);

impl TryFrom<BTreeMap<String, String>> for Variables {
    type Error = Error;

    fn try_from(variables: BTreeMap<String, String>) -> Result<Self> {
        const FIX: &str = "Use a non-empty name without `=`, and no NUL in the name or the value.";
        for (name, value) in &variables {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                return Err(Error::invalid(format!("`env` has a bad entry {}. {FIX}", quoted(name))));
            }
        }
        Ok(Self(variables))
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
    pub fn layered(&self, layers: &[&Variables], agent_marks: &[&str]) -> Self {
        let mut environment = self.clone();
        for (name, value) in layers.iter().flat_map(|layer| &layer.0) {
            environment.set(name, value);
        }
        environment.drop_foreign_shims();
        // Such a tmux server ends with the agent that it was made for.
        environment
            .0
            .retain(|name, value| name != TMUX_FOLDER_VAR || !value.to_string_lossy().contains(OWN_TMUX_PREFIX));
        let foreign = [SHELL_MARKS, MULTIPLEXER_MARKS, EMULATOR_MARKS].into_iter().flat_map(str::split_whitespace);
        let marks: Vec<&str> = foreign.chain(OWN_MARKS).chain(agent_marks.iter().copied()).collect();
        environment.0.retain(|name, _| {
            let name = name.to_string_lossy();
            !marks.iter().any(|mark| mark.strip_suffix('*').map_or(name == *mark, |prefix| name.starts_with(prefix)))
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

    pub fn set_some(&mut self, name: &str, value: Option<&impl ToString>) {
        self.0.extend(value.map(|value| (name.into(), value.to_string().into())));
    }

    pub fn remove(&mut self, names: &[&str]) {
        self.0.retain(|name, _| !names.iter().any(|unwanted| name == unwanted));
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

pub struct Folder {
    pub path: PathBuf,
    /// Where the path came from, as an error begins.
    source: &'static str,
}

const FROM_HOME: &str = "With no `cwd`, HOME is the folder, but";

impl Folder {
    pub fn choose(cwd: Option<&str>, workspace: Option<&WorkspaceId>, env: &Environment) -> Self {
        match (cwd, workspace.map(WorkspaceId::as_str).filter(|id| id.starts_with('/'))) {
            (Some(cwd), _) => Self { path: cwd.into(), source: "`cwd`" },
            (None, Some(id)) => Self { path: id.into(), source: "With no `cwd`, the workspace id is the folder, but" },
            (None, None) => Self { path: env.home(), source: FROM_HOME },
        }
    }

    /// The folder that a conversation began in, in place of this default one.
    pub fn or_conversations(self, began_in: Option<&str>) -> Self {
        let source = "A conversation resumes in the folder that it began in, but";
        began_in
            .map(Path::new)
            .filter(|path| *path != self.path)
            .map_or(self, |path| Self { path: path.into(), source })
    }

    /// Nobody chose it, so nobody has vouched for it.
    pub fn is_default_home(&self) -> bool {
        self.source == FROM_HOME
    }

    pub fn checked(self) -> Result<Self> {
        agenthost_sys::slow::waits_for_disk();
        if self.path.is_absolute() && self.path.is_dir() {
            return Ok(self);
        }
        let (source, path, fix) =
            (self.source, quoted(&self.path.to_string_lossy()), "Create it, or pass another `cwd`.");
        Err(Reason::BadCwd.because(format!("{source} {path} is no absolute path of a folder on the host. {fix}")))
    }
}
