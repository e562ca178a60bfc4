"""Why a host could not be reached through ssh. This follows `ssh/error.rs` of the Rust client."""

import grpc

from ._errors import AgentHostError, unreachable

_QUOTED_LINES = 3
_INSTALL = "`cargo install --locked --path .` in a checkout of agenthost"
_SUMMARIES = {
    "NO_SSH": "Cannot run `ssh`. Install OpenSSH's client, and put it on PATH.",
    "BAD_CONFIG": "ssh refuses its config. Mend it until `{login}` works.",
    "UNKNOWN_HOST": "The host name {host} is unknown. Check it, or add it to ~/.ssh/config.",
    "UNREACHABLE": "Cannot reach {host} over SSH. Check that `{login}` works.",
    "UNKNOWN_HOST_KEY": "The host key of {host} is not known yet. Run `{login}` once, and check the key that it shows.",
    "CHANGED_HOST_KEY": "The host key of {host} has changed, so this may be another machine. `{login}` shows the new "
    "key, and how to forget the old one.",
    "LOGIN_FAILED": "The SSH login to {host} failed. `{login}` must work without asking: add your key with "
    "`ssh-copy-id`, or unlock it with `ssh-add`.",
    "NOT_INSTALLED": "agenthost is not installed on {host}. Run {install} there, or copy the program to ~/.local/bin.",
    "OLDER": "The agenthost on {host} is older than this package, and cannot serve it over SSH. Upgrade it with "
    "{install}, and run `agenthost restart` there.",
    "NEWER": "The agenthost on {host} is newer than this package, and cannot serve it over SSH. Upgrade the package.",
    "NO_RELAY": "`agenthost relay` did not run on {host}. Check that `{login} agenthost --version` works.",
    "HOST_AWAY": "No host answers on {host}.",
    "HOST_FAILED": "The host on {host} cannot be used.",
}
# The first that is found counts. The login shell's noise is in there too, so each is as exact as it can be.
_SIGNS = {
    "has changed and you have requested strict checking": "CHANGED_HOST_KEY",
    "Host key verification failed": "UNKNOWN_HOST_KEY",
    "Permission denied (": "LOGIN_FAILED",
    "Too many authentication failures": "LOGIN_FAILED",
    "Temporary failure in name resolution": "UNREACHABLE",
    "Could not resolve hostname": "UNKNOWN_HOST",
    "bad configuration options": "BAD_CONFIG",
    "Bad owner or permissions on": "BAD_CONFIG",
    "Can't open user config file": "BAD_CONFIG",
    "Unable to negotiate with": "BAD_CONFIG",
    "unrecognized subcommand 'relay'": "OLDER",
    "agenthost: not found": "NOT_INSTALLED",
    "agenthost: command not found": "NOT_INSTALLED",
}


class Fault(Exception):
    def __init__(self, kind: str, detail: str) -> None:
        self.kind = kind
        self.detail = detail

    def to_error(self, host: str, login: str, has_connected: bool) -> AgentHostError:
        # The far side's words must not act on a terminal.
        detail = "".join(letter for letter in self.detail.strip() if letter.isprintable() or letter == "\n")
        summary = _SUMMARIES[self.kind].format(host=host, login=login, install=_INSTALL)
        message = f"{summary}\n{detail}".rstrip()
        # A name that has worked before is unknown while a laptop is offline.
        if self.kind in ("UNREACHABLE", "HOST_AWAY") or (self.kind == "UNKNOWN_HOST" and has_connected):
            return unreachable(message)
        return AgentHostError(message, f"SSH_{self.kind}", grpc.StatusCode.FAILED_PRECONDITION)


def diagnose(printed: str, exit_code: int | None) -> Fault:
    """Reads what was printed by an ssh that ended before the relay spoke."""
    lines = [line.strip() for line in printed.splitlines() if line.strip()]
    for sign, kind in _SIGNS.items():
        for line in lines:
            if sign in line:
                return Fault(kind, line)
    # ssh ends with 255 for a failure of its own, and else with the code of the far command.
    is_own = exit_code is None or exit_code == 255 or exit_code < 0
    return Fault("UNREACHABLE" if is_own else "NO_RELAY", "\n".join(lines[-_QUOTED_LINES:]))
