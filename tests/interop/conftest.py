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
from support.speakers import SPEAKERS

LEFT_OUT = pytest.StashKey[dict[tuple[str, str], list[str]]]()


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Leaves out the tests whose `needs` an agent over ACP cannot meet. The summary names each, with the reason."""
    left_out, dropped = config.stash.setdefault(LEFT_OUT, {}), []
    for item in items:
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        release = next((value for value in values if isinstance(value, str) and value in SPEAKERS), None)
        reasons = [SPEAKERS[release].why_not(mark.args[0]) for mark in item.iter_markers("needs")] if release else []
        if reason := next(filter(None, reasons), None):
            left_out.setdefault((release, reason), []).append(item.name)
            dropped.append(item)
    items[:] = [item for item in items if item not in dropped]
    config.hook.pytest_deselected(items=dropped)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    for (release, reason), names in config.stash.get(LEFT_OUT, {}).items():
        terminalreporter.write_line("\n  ".join([f"Not run on {release}, since {reason}:", *names]))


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
