"""A scratch folder with its own home and a clean environment."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil

from support import paths
from support.waiting import PATIENCE

SYSTEM_PATH = "/usr/bin:/bin"


class Sandbox:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.home = self.folder("home")
        self.project = self.folder("project")
        self.socket = self.folder("run") / "host.sock"
        self.env = {
            "HOME": str(self.home),
            "PATH": SYSTEM_PATH,
            "SHELL": "/bin/bash",
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "TMPDIR": str(self.folder("tmp")),
            "AGENTHOST_SOCKET": str(self.socket),
            "AGENTHOST_STATE_DIR": str(root / "state"),
        }

    def folder(self, name: str) -> Path:
        path = self.root / name
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return path

    def run(
        self, *command: str | Path, env: Mapping[str, str] | None = None, stdin: str = "", check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Runs a program in the project folder, with `env` on top of the clean environment."""
        done = subprocess.run(
            command,
            cwd=self.project,
            env={**self.env, **(env or {})},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        if check and done.returncode:
            raise AssertionError(f"{command} exited {done.returncode}\n{done.stdout}\n{done.stderr}")
        return done

    def agenthost(
        self, *args: str | Path, env: Mapping[str, str] | None = None, stdin: str = "", check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        return self.run(paths.agenthost(), *args, env=env, stdin=stdin, check=check)

    def processes(self) -> list[psutil.Process]:
        """Those started from here, told by their scratch home."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    found.append(process)
        return found

    def end_leftovers(self) -> list[str]:
        """Kills the processes that do not go by themselves, and returns their command lines."""
        psutil.wait_procs(self.processes(), timeout=15)
        leaked = []
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                leaked.append(" ".join(process.cmdline()))
                process.kill()
        return leaked


@contextlib.contextmanager
def open_sandbox() -> Iterator[Sandbox]:
    """A sandbox that fails if a process outlives it."""
    # Not pytest's tmp_path, which can be too long for a socket's address.
    with tempfile.TemporaryDirectory(prefix="ah-", ignore_cleanup_errors=True) as root:
        sandbox = Sandbox(Path(root).resolve())
        try:
            yield sandbox
        finally:
            leaked = sandbox.end_leftovers()
        assert not leaked, f"processes outlived their host: {leaked}"
