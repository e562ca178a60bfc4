"""Each test runs in a sandbox of the interop suite, as a user's program with that home and environment."""

import os
from collections.abc import Iterator
from unittest import mock

import pytest
from agenthost import Client

from support import paths
from support.sandbox import Sandbox, open_sandbox


@pytest.fixture(autouse=True)
def sandbox(monkeypatch: pytest.MonkeyPatch) -> Iterator[Sandbox]:
    binary = paths.agenthost()
    with open_sandbox() as opened:
        (opened.folder("bin") / "agenthost").symlink_to(binary)
        opened.env["PATH"] = f"{opened.root}/bin:{opened.env['PATH']}"
        monkeypatch.chdir(opened.project)
        with mock.patch.dict(os.environ, {**opened.env, "AGENTHOST_TEST_BIN": str(binary)}, clear=True):
            yield opened
        opened.agenthost("stop", check=False)


@pytest.fixture
def client() -> Iterator[Client]:
    with Client() as opened:
        yield opened


@pytest.fixture
def repository(sandbox: Sandbox) -> None:
    sandbox.run("git", "init", "--quiet")
    sandbox.run("git", "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "--allow-empty", "-m", "Begin")
