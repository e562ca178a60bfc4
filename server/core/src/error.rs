//! The errors that callers see: a stable reason, and a sentence with the cause and the fix.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub reason: Reason,
    pub message: String,
}

/// Each reason is public API, under its name in upper snake case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Reason {
    InvalidArgument,
    UnknownAgent,
    BadDefinition,
    BadCwd,
    BadWorktree,
    TerminalNotFound,
    TurnNotFound,
    UiSessionNotFound,
    ProcessNotFound,
    LaunchTimeout,
    WaitTimeout,
    FolderStuck,
    KeeperStuck,
    AgentNotInstalled,
    AgentExited,
    NeedsTrust,
    NeedsLogin,
    NeedsHooks,
    NeedsSetup,
    ExternalTerminal,
    NoAgent,
    AgentBusy,
    StaleQuestion,
    CannotRespond,
    NotInterrupted,
    HistoryUnavailable,
    TerminalExists,
    NameInUse,
    RequestIdReused,
    LaunchAborted,
    LimitReached,
    OutOfResources,
    SpawnFailed,
    DisposalIncomplete,
    HostStopping,
    RestartRefused,
    Unauthenticated,
    DashboardNotBuilt,
    DashboardUnavailable,
    PermissionDenied,
    TokenExists,
    TokenNotFound,
    TokensUnavailable,
    UnknownHost,
    HostInReach,
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { reason: self, message: message.into() }
    }

    pub fn name(self) -> String {
        crate::text::variant_name(self)
    }
}

impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        Reason::InvalidArgument.because(message)
    }

    /// `key` is the limit's name in the config file.
    pub fn limit(what: impl std::fmt::Display, key: &str, value: usize) -> Self {
        Reason::LimitReached
            .because(format!("{what} The limit is {value}; `limits.{key}` in the config file raises it."))
    }

    pub fn stopping() -> Self {
        Reason::HostStopping.because("The host is stopping. Try again once a new one runs.")
    }
}
