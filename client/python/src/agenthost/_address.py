"""The ways to reach a host."""

import os
import socket
import subprocess
from pathlib import Path
from urllib.parse import quote, urlsplit

import grpc

from . import _paths
from ._errors import AgentHostError, invalid, unreachable


class Address:
    """`name` is for messages."""

    name: str
    credentials: grpc.ChannelCredentials | None = None
    metadata: tuple[tuple[str, str], ...] = ()

    def target(self) -> str:
        """What gRPC connects to."""
        raise NotImplementedError

    def ensure_host(self) -> None:
        """Starts a host if none runs, where that can be done."""

    @property
    def must_reconnect(self) -> bool:
        """The way to the host is down, and gRPC cannot mend that by itself."""
        return False

    def reconnect(self) -> None:
        pass

    def close(self) -> None:
        pass


class Local(Address):
    def __init__(self, socket: Path | None, state_dir: Path | None, binary: str | None) -> None:
        """With no `binary`, no host is started."""
        self._socket = socket
        self._state_dir = state_dir
        self._binary = binary
        self._locate()

    def target(self) -> str:
        _paths.check_socket_dir(self._path)
        return unix_target(self._path)

    def ensure_host(self) -> None:
        if self._listens():
            return
        if self._binary is None:
            raise unreachable(f"No host answers at {self.name}. `agenthost status --start` starts one.")
        self._start(self._binary)
        # In a home that machines share, the start settles which folder is this one's.
        self._locate()

    def _locate(self) -> None:
        self._path = self._socket or _paths.default_socket(self._state_dir)
        self.name = str(self._path)

    def _listens(self) -> bool:
        _paths.check_socket_dir(self._path)
        try:
            with socket.socket(socket.AF_UNIX) as probe:
                probe.setblocking(False)
                probe.connect(self.name)
        except (FileNotFoundError, ConnectionRefusedError):
            return False
        except BlockingIOError:
            return True
        except OSError as error:
            # As in a sandbox. A host may well run there, so none must be started.
            raise unreachable(f"Cannot connect to {self.name}: {error}. Check the path and its permissions.") from None
        return True

    def _start(self, binary: str) -> None:
        env = dict(os.environ)
        named = {"AGENTHOST_SOCKET": self._socket, "AGENTHOST_STATE_DIR": self._state_dir, "AGENTHOST_HOST": None}
        env |= {variable: str(path or "") for variable, path in named.items()}
        try:
            command = [binary, "status", "--start"]
            done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        except OSError as error:
            fix = "Install agenthost, or name the program with `binary`."
            raise unreachable(f"No host answers at {self.name}, and none can be started: {error}. {fix}") from None
        if done.returncode:
            raise unreachable(done.stderr.decode(errors="replace").strip())


class Tcp(Address):
    def __init__(self, url: str, token: str | None, token_file: Path | None, ca_cert: Path | None) -> None:
        self.name = url
        try:
            parts = urlsplit(url)
            port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
        except ValueError:
            raise bad_url(url) from None
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            raise bad_url(url)
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        self._target = f"dns:///{host}:{port}"

        if parts.scheme == "https":
            roots = _read(ca_cert, "CA certificate").encode() if ca_cert else None
            self.credentials = grpc.ssl_channel_credentials(roots)
        elif ca_cert:
            raise invalid(f"A CA certificate is given, but {url!r} has no TLS. Start the URL with https://.")

        if token is None:
            if token_file is None:
                raise invalid("TCP needs the host's token. Pass `token`, or name its file with `token_file`.")
            token = _read(token_file, "token file")
        token = token.lstrip("\ufeff").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise invalid("The token must be one line of printable ASCII. Use the text of the host's token file.")
        self.metadata = (("authorization", f"Bearer {token}"),)

    def target(self) -> str:
        return self._target


def unix_target(path: Path) -> str:
    return f"unix://{quote(bytes(path))}"


def bad_url(url: str) -> AgentHostError:
    return invalid(f"{url!r} is not a host's URL. Write it as ssh://HOST, http://HOST:PORT or https://HOST:PORT.")


def _read(path: Path, what: str) -> str:
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise invalid(f"Cannot read the {what} {path}: {error}") from None
