"""One running `ssh`, with `agenthost relay` at its far end. `ssh/mod.rs` of the Rust client has the protocol."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import tempfile
import threading

from ._clock import Deadline
from ._ssh_errors import Fault, diagnose

_PROTOCOL = 1
_LOGIN_SECONDS = 20
# The relay gives a host a minute to start.
_START_SECONDS = 90
# How long an ssh that has closed its output gets to say why, and to end.
_LAST_BREATH_SECONDS = 2
_MAX_NOISE_BYTES = 1 << 20
_MAX_MESSAGE_BYTES = 32 << 10
_GREETING = re.compile(rb"(?m)^agenthost-relay (\d{1,9}) (\S+).*\n")


class Link:
    def __init__(self, command: list[str]) -> None:
        self.is_open = True
        self._lock = threading.Lock()
        self._received = b""
        # A file, since a pipe that nobody reads would stall ssh.
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._stream, theirs = socket.socketpair()
        with theirs:
            end = theirs.fileno()
            try:
                # A group of its own keeps Ctrl-C from it, and lets a proxy command be ended with it.
                self._ssh = subprocess.Popen(command, stdin=end, stdout=end, stderr=self._errors, process_group=0)
            except OSError as error:
                self._stream.close()
                self._errors.close()
                is_absent = isinstance(error, FileNotFoundError | PermissionError)
                raise Fault("NO_SSH" if is_absent else "UNREACHABLE", str(error)) from None

    def wait_until_ready(self) -> None:
        deadline = Deadline(_LOGIN_SECONDS)
        while not (greeting := _GREETING.search(self._received)):
            if len(self._received) > _MAX_NOISE_BYTES:
                raise Fault("NO_RELAY", f"Its login shell printed more than {_MAX_NOISE_BYTES} bytes.")
            if not self._receive(deadline, "UNREACHABLE"):
                raise self._why_ended()
        if (protocol := int(greeting[1])) != _PROTOCOL:
            version = greeting[2].decode(errors="replace")
            raise Fault("NEWER" if protocol > _PROTOCOL else "OLDER", f"It is version {version}.")

        self._received, deadline = self._received[greeting.end() :], Deadline(_START_SECONDS)
        while not self._received.startswith(b"ready\n"):
            if len(self._received) > _MAX_MESSAGE_BYTES or not self._receive(deadline, "HOST_AWAY"):
                word, _, message = self._received.decode(errors="replace").partition(" ")
                kind = {"away": "HOST_AWAY", "failed": "HOST_FAILED"}.get(word)
                raise Fault(kind, message) if kind else Fault("UNREACHABLE", self._why_ended().detail)
        self._received = self._received.removeprefix(b"ready\n")
        self._stream.settimeout(None)

    def carry(self, peer: socket.socket) -> None:
        """Joins `peer` to the far host, until either side ends."""

        def copy(source: socket.socket, sink: socket.socket, first: bytes) -> None:
            with contextlib.suppress(OSError):
                sink.sendall(first)
                while piece := source.recv(64 << 10):
                    sink.sendall(piece)
            # Before gRPC hears of it, so that the next call dials again.
            self.close()
            with contextlib.suppress(OSError):
                peer.shutdown(socket.SHUT_RDWR)

        outward = threading.Thread(target=copy, args=(peer, self._stream, b""), daemon=True)
        outward.start()
        copy(self._stream, peer, self._received)
        outward.join()
        self.release()

    def close(self) -> None:
        """Ends ssh, and wakes the threads that use its stream."""
        with self._lock:
            if not self.is_open:
                return
            self.is_open = False
            # Once it has been reaped, its id may be another group's.
            if self._ssh.returncode is None:
                with contextlib.suppress(OSError):
                    os.killpg(self._ssh.pid, signal.SIGKILL)
                self._ssh.wait()
            with contextlib.suppress(OSError):
                self._stream.shutdown(socket.SHUT_RDWR)

    def release(self) -> None:
        """For the last thread that uses it."""
        self.close()
        self._stream.close()
        self._errors.close()

    def _receive(self, deadline: Deadline, kind_if_late: str) -> bool:
        """False at the end of the output."""
        self._stream.settimeout(deadline.left())
        try:
            piece = self._stream.recv(64 << 10)
        except TimeoutError:
            raise Fault(kind_if_late, "There was no answer in time.") from None
        except OSError:
            return False
        self._received += piece
        return bool(piece)

    def _why_ended(self) -> Fault:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._ssh.wait(_LAST_BREATH_SECONDS)
        file = self._errors.fileno()
        tail = os.pread(file, _MAX_MESSAGE_BYTES, max(os.fstat(file).st_size - _MAX_MESSAGE_BYTES, 0))
        return diagnose(tail.decode(errors="replace"), self._ssh.returncode)
