//! The errors of this crate's own API, and a refusal as a gRPC status.

use std::fmt::{Debug, Display};
use std::path::PathBuf;

use agenthost_core::{self as core, Reason};
use agenthost_proto::ERROR_DOMAIN;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

/// A stable reason, and a sentence with the cause and the fix.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub reason: Reason,
    pub message: String,
}

impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        core::Error::invalid(message).into()
    }

    /// `key` is the limit's name in the config file.
    pub fn limit(what: impl Display, key: &str, value: usize) -> Self {
        core::Error::limit(what, key, value).into()
    }

    pub fn stopping() -> Self {
        core::Error::stopping().into()
    }
}

impl From<core::Error> for Error {
    fn from(core::Error { reason, message }: core::Error) -> Self {
        Self { reason, message }
    }
}

/// The core knows nothing of gRPC, so its errors come this way.
pub fn status(error: core::Error) -> Status {
    Error::from(error).into()
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        use Reason::*;
        let code = match error.reason {
            InvalidArgument | UnknownAgent | BadDefinition | BadCwd | BadWorktree => Code::InvalidArgument,
            TerminalNotFound | TurnNotFound | UiSessionNotFound | ProcessNotFound => Code::NotFound,
            LaunchTimeout | WaitTimeout | FolderStuck | KeeperStuck => Code::DeadlineExceeded,
            AgentNotInstalled | NeedsTrust | NeedsLogin | NeedsHooks | NeedsSetup => Code::FailedPrecondition,
            AgentExited | NoAgent | AgentBusy | StaleQuestion | CannotRespond | NotInterrupted | ExternalTerminal => {
                Code::FailedPrecondition
            }
            SpawnFailed | RestartRefused | DashboardNotBuilt | DashboardUnavailable | HistoryUnavailable => {
                Code::FailedPrecondition
            }
            UnknownHost => Code::InvalidArgument,
            HostInReach => Code::FailedPrecondition,
            TerminalExists | NameInUse | RequestIdReused => Code::AlreadyExists,
            LaunchAborted => Code::Aborted,
            LimitReached | OutOfResources => Code::ResourceExhausted,
            DisposalIncomplete => Code::Internal,
            HostStopping => Code::Unavailable,
            Unauthenticated => Code::Unauthenticated,
            PermissionDenied => Code::PermissionDenied,
            TokenExists => Code::AlreadyExists,
            TokenNotFound => Code::NotFound,
            TokensUnavailable => Code::FailedPrecondition,
        };
        let details = ErrorDetails::with_error_info(error.reason.name(), ERROR_DOMAIN, []);
        Self::with_error_details(code, error.message, details)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("Another host already uses {}. If `agenthost status` does not reach it, it is paused or has another socket, or its log says why. A second host needs a socket and a state folder of its own.", .0.display())]
    AlreadyRunning(PathBuf),
    #[error("{0}")]
    Setup(String),
}

/// Names the step that failed and the fix.
pub trait OrExplain<T> {
    fn or_explain(self, doing: &str, subject: impl Debug, fix: &str) -> Result<T, ServeError>;
}

impl<T, E: Display> OrExplain<T> for Result<T, E> {
    fn or_explain(self, doing: &str, subject: impl Debug, fix: &str) -> Result<T, ServeError> {
        self.map_err(|error| ServeError::Setup(format!("Could not {doing} {subject:?}: {error}. {fix}")))
    }
}
