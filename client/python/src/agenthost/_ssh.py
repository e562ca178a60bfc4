"""Reaches another machine's host through the user's own `ssh`.

gRPC cannot use a program's input and output, so it connects to a socket in a private folder, which leads to ssh. Only a
call dials. gRPC reconnects in the background without end, and would repeat a failed login until the far side bans it.
"""

import contextlib
import ipaddress
import re
import shutil
import socket
import tempfile
import threading
import weakref
from pathlib import Path

from ._address import Address, unix_target
from ._errors import invalid
from ._ssh_errors import Fault
from ._ssh_link import Link

# No part can be read as an option, or as syntax by the shell that runs a config's `ProxyCommand`.
_NAME = r"[A-Za-z0-9._+][A-Za-z0-9._+-]{0,254}"
_URL = re.compile(rf"ssh://(?:((?:{_NAME}@)*{_NAME})@)?(?:({_NAME})|\[([0-9A-Fa-f:.]+)\])(?::([0-9]{{1,5}}))?/?")
# These outrank the user's config. `ssh/mod.rs` of the Rust client has the same, with the reason for each.
_OPTIONS = (
    "BatchMode=yes",
    "LogLevel=ERROR",
    "ControlMaster=no",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "ConnectTimeout=20",
    "ServerAliveInterval=15",
)
_USUAL_FOLDERS = "$HOME/.cargo/bin:$HOME/.local/bin:/usr/local/bin:/opt/homebrew/bin"


class Ssh(Address):
    def __init__(self, url: str) -> None:
        self.name = url
        user, self._host, port = _parse(url)
        self._login = " ".join(["ssh", *(["-p", port] if port else []), f"{user}@{self._host}" if user else self._host])
        self._command = ["ssh", "-T", "-x", *(word for option in _OPTIONS for word in ("-o", option))]
        self._command += [*(["-l", user] if user else []), *(["-p", port] if port else []), "--", self._host]
        self._dialing = threading.Lock()
        self._has_connected = False
        self._door = _Door()
        self._finalizer = weakref.finalize(self, self._door.close)

    def target(self) -> str:
        return unix_target(self._door.path)

    @property
    def must_reconnect(self) -> bool:
        return not (self._door.link and self._door.link.is_open)

    def ensure_host(self) -> None:
        self._dial("agenthost relay")

    def reconnect(self) -> None:
        self._dial("agenthost relay --reconnect")

    def close(self) -> None:
        self._finalizer()

    def _dial(self, relay: str) -> None:
        # The login shell may be fish or csh, which all read single quotes alike.
        script = f"exec sh -c 'PATH=\"$PATH:{_USUAL_FOLDERS}\"; exec {relay}'"
        with self._dialing:
            if not self.must_reconnect:
                return
            try:
                link = Link([*self._command, script])
                with contextlib.ExitStack() as on_failure:
                    on_failure.callback(link.release)
                    link.wait_until_ready()
                    on_failure.pop_all()
            except Fault as fault:
                raise fault.to_error(self._host, self._login, self._has_connected) from None
            self._has_connected = True
            self._door.offer(link)


class _Door:
    """The socket that gRPC connects to. Each link serves one connection."""

    def __init__(self) -> None:
        # Not TMPDIR, which can be too long for a socket's address.
        self.path = Path(tempfile.mkdtemp(prefix="agenthost-ssh-", dir="/tmp"), "socket")
        self.link: Link | None = None
        self._is_taken = self._is_closed = False
        self._lock = threading.Lock()
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self.path))
        listener.listen()
        threading.Thread(target=self._serve, args=(listener,), daemon=True).start()

    def offer(self, link: Link) -> None:
        with self._lock:
            if self._is_closed:
                link.release()
            else:
                self.link, self._is_taken = link, False

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        if self.link:
            (self.link.close if self._is_taken else self.link.release)()
        # Nothing else ends an `accept` on every system.
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as knock:
            knock.connect(str(self.path))
        shutil.rmtree(self.path.parent, ignore_errors=True)

    def _serve(self, listener: socket.socket) -> None:
        with listener:
            while not self._is_closed:
                threading.Thread(target=self._admit, args=(listener.accept()[0],), daemon=True).start()

    def _admit(self, peer: socket.socket) -> None:
        with peer:
            with self._lock:
                link = None if self._is_taken or self._is_closed else self.link
                self._is_taken |= link is not None
            if link:
                link.carry(peer)


def _parse(url: str) -> tuple[str | None, str, str | None]:
    """The user, the host and the port."""
    with contextlib.suppress(ValueError):
        if parts := _URL.fullmatch(url):
            user, name, address, port = parts.groups()
            if 0 < int(port or 22) < 65536 and (name or ipaddress.IPv6Address(address)):
                return user, name or address, port
    raise invalid(
        f'{url!r} is not an SSH address. Write it as ssh://[USER@]HOST[:PORT], with names of letters, digits and "._-+"'
        ' that do not start with "-". ~/.ssh/config can give any other machine such a name.'
    )
