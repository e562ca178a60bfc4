"""Where a host keeps its socket. This must agree with `paths.rs` of the Rust client."""

import os
import stat
import sys
from pathlib import Path
from typing import TypeAlias

from ._errors import invalid

StrPath: TypeAlias = str | os.PathLike[str]

_MAX_SOCKET_BYTES = 107 if sys.platform == "linux" else 103


def given(path: StrPath | None, variable: str) -> Path | None:
    """The argument, else the variable. An empty one is unset."""
    chosen = os.environ.get(variable) if path is None else os.fspath(path)
    return Path(chosen).absolute() if chosen else None


def default_socket(state_dir: Path | None) -> Path:
    state_dir = state_dir or _default_state_dir()
    socket = state_dir / "host.sock"
    if len(bytes(socket)) <= _MAX_SOCKET_BYTES:
        return socket
    return _short_socket_dir() / f"{_stable_hash(bytes(state_dir))}.sock"


def check_socket_dir(socket: Path) -> None:
    """Anyone can make the folder under /tmp first, and a socket in it would then get the user's environment."""
    folder = _short_socket_dir()
    if socket.parent != folder or not os.path.lexists(folder):
        return
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise invalid(f"{folder} is not a folder that belongs to this user alone. Remove it, or set AGENTHOST_SOCKET.")


def _default_state_dir() -> Path:
    """Where machines share a home, the folder is the first one's, and each other has its own under it."""
    base = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not base.is_absolute():
        base = Path(os.path.expanduser("~/.local/state"))
    if not base.is_absolute():
        raise invalid("There is no home folder to keep state in. Set HOME or AGENTHOST_STATE_DIR.")
    shared = base / "agenthost"
    machine_id = (os.environ.get("AGENTHOST_MACHINE_ID") or _read(Path("/etc/machine-id"))).strip()
    if not machine_id:
        return shared
    machine = _stable_hash(os.fsencode(machine_id))
    own = shared / "machines" / machine
    owner, is_claimed, _ = _read(shared / "machine").partition("\n")
    return own if os.path.exists(own) or (is_claimed and owner != machine) else shared


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8")
    except (OSError, UnicodeError):
        return ""


def _short_socket_dir() -> Path:
    return Path(f"/tmp/agenthost-{os.geteuid()}")


def _stable_hash(data: bytes) -> str:
    """FNV-1a."""
    value = 0xCBF29CE484222325
    for byte in data:
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return f"{value:016x}"
