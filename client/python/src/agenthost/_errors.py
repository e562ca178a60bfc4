"""The package's one error."""

from typing import Any

import grpc
from google.rpc.error_details_pb2 import ErrorInfo  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

# Beside UNAVAILABLE, gRPC gives these to a connection that broke. The host's own errors always have a reason.
_BROKEN = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.UNKNOWN, grpc.StatusCode.INTERNAL, grpc.StatusCode.CANCELLED)


class AgentHostError(Exception):
    """A call failed. The message names the cause and the fix, and `reason` is stable, such as "LAUNCH_TIMEOUT"."""

    def __init__(self, message: str, reason: str, code: grpc.StatusCode) -> None:
        # All three, so that it can be pickled, as from a pool of processes.
        super().__init__(message, reason, code)
        self.message = message
        self.reason = reason
        self.code = code

    def __str__(self) -> str:
        return self.message

    @property
    def is_disconnect(self) -> bool:
        """The host is absent or stopping, or the connection dropped. The call may or may not have taken effect."""
        return self.code == grpc.StatusCode.UNAVAILABLE


def invalid(message: str) -> AgentHostError:
    return AgentHostError(message, "INVALID_ARGUMENT", grpc.StatusCode.INVALID_ARGUMENT)


def unreachable(message: str) -> AgentHostError:
    return AgentHostError(message, "HOST_UNREACHABLE", grpc.StatusCode.UNAVAILABLE)


def from_rpc(error: grpc.RpcError, address: str) -> AgentHostError:
    code, message = error.code(), error.details() or ""
    if reason := _reason(error):
        return AgentHostError(message, reason, code)
    if code in _BROKEN:
        return unreachable(f"No host answers at {address}: {message}. `agenthost doctor` checks it.")
    if code == grpc.StatusCode.UNIMPLEMENTED:
        fix = "`agenthost restart` on its machine replaces it, and ends no agent."
        message = f"The host at {address} is too old for this call. {fix}"
        return AgentHostError(message, "HOST_TOO_OLD", grpc.StatusCode.FAILED_PRECONDITION)
    return AgentHostError(message, code.name, code)


def _reason(error: grpc.RpcError) -> str:
    pairs: Any = error.trailing_metadata() or ()
    for key, value in pairs:
        if key == "grpc-status-details-bin":
            for detail in Status.FromString(value).details:
                info = ErrorInfo()
                if detail.Unpack(info) and info.domain == "agenthost":
                    return str(info.reason)
    return ""
