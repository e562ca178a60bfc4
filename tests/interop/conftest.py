"""Fixtures: each test gets its own scratch home, host and mock model."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import stubs

# Made afresh for each run, before anything imports them, so that they always match the proto files.
STUBS = tempfile.TemporaryDirectory(prefix="agenthost-stubs-")
stubs.generate(Path(STUBS.name))
sys.path.insert(0, STUBS.name)

from support.host import Host, start_host
from support.model import Model, start_model
from support.sandbox import Sandbox, open_sandbox


def pytest_unconfigure() -> None:
    STUBS.cleanup()


@pytest.fixture
def sandbox() -> Iterator[Sandbox]:
    with open_sandbox() as opened:
        yield opened


@pytest.fixture
def host(sandbox: Sandbox) -> Iterator[Host]:
    with start_host(sandbox) as started:
        yield started


@pytest.fixture
def model(sandbox: Sandbox) -> Iterator[Model]:
    with start_model(sandbox.root / "model.jsonl") as started:
        yield started
