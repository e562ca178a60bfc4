//! The host's errors as gRPC statuses.

use agenthost_proto::ERROR_DOMAIN;
use tonic::{Code, Status, body::Body};
use tonic_types::{ErrorDetails, StatusExt};

use crate::error::{Error, Reason};

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        use Reason::*;
        let code = match error.reason {
            InvalidArgument | UnknownAgent | BadDefinition | BadCwd => Code::InvalidArgument,
            TerminalNotFound | TurnNotFound | UiSessionNotFound | ProcessNotFound => Code::NotFound,
            LaunchTimeout | WaitTimeout => Code::DeadlineExceeded,
            AgentNotInstalled | AgentExited | NeedsTrust | NeedsLogin | NeedsHooks | NeedsSetup | ExternalTerminal
            | NoAgent | AgentBusy | StaleQuestion | CannotRespond | SpawnFailed | RestartRefused => {
                Code::FailedPrecondition
            }
            DashboardNotBuilt | DashboardUnavailable => Code::FailedPrecondition,
            TerminalExists | RequestIdReused => Code::AlreadyExists,
            LaunchAborted => Code::Aborted,
            LimitReached | OutOfResources => Code::ResourceExhausted,
            DisposalIncomplete => Code::Internal,
            HostStopping => Code::Unavailable,
            Unauthenticated => Code::Unauthenticated,
        };
        Self::with_error_details(
            code,
            error.message,
            ErrorDetails::with_error_info(error.reason.name(), ERROR_DOMAIN, []),
        )
    }
}

/// tonic refuses an oversized message as OUT_OF_RANGE, which the host itself never uses.
pub fn name_size_limit(response: http::Response<Body>, limit: usize) -> http::Response<Body> {
    match response.headers().get(Status::GRPC_STATUS).map(|code| Code::from_bytes(code.as_bytes())) {
        Some(Code::OutOfRange) => {
            Status::from(Error::limit("The request is too large.", "message_bytes", limit)).into_http()
        }
        _ => response,
    }
}
