//! Reading a failed call.

use std::{error::Error, io, iter};

use agenthost_proto::ERROR_DOMAIN;
use tonic::{Code, ConnectError, Status};

use crate::SshError;

/// What a [`Status`] from agenthost means.
pub trait StatusExt {
    /// The stable reason of the host's `google.rpc.ErrorInfo`, such as `LAUNCH_TIMEOUT`.
    fn reason(&self) -> Option<String>;

    fn has_reason(&self, reason: &str) -> bool {
        self.reason().is_some_and(|own| own == reason)
    }

    /// The host is absent or stopping, or the connection dropped. The call may or may not have taken effect.
    ///
    /// It is false for a fault that trying again cannot mend, such as a failed SSH login.
    fn is_disconnect(&self) -> bool;

    /// No connection could be made, so the call surely had no effect.
    fn was_never_sent(&self) -> bool;

    /// Nothing listens at the address, as opposed to a host that is there and cannot be reached.
    fn found_no_host(&self) -> bool;

    /// The innermost cause of a transport's failure, else the host's message.
    fn root_cause(&self) -> String;
}

impl StatusExt for Status {
    fn reason(&self) -> Option<String> {
        let info = tonic_types::StatusExt::get_details_error_info(self)?;
        (info.domain == ERROR_DOMAIN).then_some(info.reason)
    }

    fn is_disconnect(&self) -> bool {
        match self.code() {
            Code::Unavailable => !SshError::of(self).is_some_and(SshError::is_lasting),
            // tonic gives these to a connection that broke. The host's own errors always have a reason.
            Code::Unknown | Code::Internal | Code::Cancelled => self.reason().is_none(),
            _ => false,
        }
    }

    fn was_never_sent(&self) -> bool {
        causes(self).any(|cause| cause.is::<ConnectError>())
    }

    fn found_no_host(&self) -> bool {
        let is_absence =
            |error: &io::Error| matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused);
        causes(self).filter_map(|cause| cause.downcast_ref()).any(is_absence)
    }

    fn root_cause(&self) -> String {
        causes(self).last().map_or_else(|| self.message().to_owned(), ToString::to_string)
    }
}

/// An error of the client's own, in the form of the host's.
pub fn refusal(code: Code, reason: &str, message: impl Into<String>) -> Status {
    let details = tonic_types::ErrorDetails::with_error_info(reason, ERROR_DOMAIN, []);
    <Status as tonic_types::StatusExt>::with_error_details(code, message, details)
}

pub(crate) fn invalid(message: impl Into<String>) -> Status {
    refusal(Code::InvalidArgument, "INVALID_ARGUMENT", message)
}

pub(crate) fn host_too_old(for_what: &str) -> Status {
    let fix = "`agenthost restart` on its machine replaces it, and ends no agent.";
    refusal(Code::FailedPrecondition, "HOST_TOO_OLD", format!("The host is too old for {for_what}. {fix}"))
}

pub(crate) fn causes(status: &Status) -> impl Iterator<Item = &(dyn Error + 'static)> {
    iter::successors(status.source(), |&cause| cause.source())
}
