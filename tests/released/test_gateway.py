"""Today's gateway over the released host."""

import contextlib
import json
import subprocess
from collections.abc import Iterator

import pytest

from rig.host import open_rig
from rig.release import RELEASE
from support import paths
from support.sandbox import Sandbox, open_sandbox
from support.waiting import PATIENCE, wait_for


@contextlib.contextmanager
def gateway_over(**hosts: Sandbox) -> Iterator[Sandbox]:
    with open_sandbox() as sandbox:
        config = sandbox.root / "gateway.toml"
        tables = [f"[hosts.{name}]\nurl = 'unix://{host.socket}'\n" for name, host in hosts.items()]
        config.write_text("[gateway]\nunreachable_after = '10m'\n" + "".join(tables))
        process = subprocess.Popen([paths.agenthost(), "gateway", "--config", config], env=sandbox.env)
        try:
            wait_for(lambda: sandbox.agenthost("hosts", check=False).stdout.count(" up ") == len(hosts), "its hosts")
            yield sandbox
        finally:
            process.terminate()
            process.wait(PATIENCE)


@pytest.fixture
def released() -> Iterator[Sandbox]:
    with open_sandbox() as sandbox, open_rig(sandbox, RELEASE.binary):
        yield sandbox


def test_a_released_host_is_placed_on_listed_and_prompted(released):
    with gateway_over(old=released) as gateway:
        missing = gateway.agenthost("ask", "echo", "hi", "-w", released.root / "absent", check=False)
        assert "old: It has no folder" in missing.stderr
        turn = json.loads(gateway.agenthost("ask", "echo", "hi", "-w", released.project, "--json").stdout)
        assert (turn["reply"], turn["host"]) == ("hi", "old")
    with gateway_over(old=released) as gateway:
        assert gateway.agenthost("wait", "--turn", turn["turnId"]).stdout == "hi\n"
        assert turn["terminalId"] in gateway.agenthost("list", "-w", released.project).stdout
        gateway.agenthost("kill", turn["terminalId"])
        assert gateway.agenthost("list", "--all").stdout == ""


def test_what_a_released_host_lacks_is_refused_or_goes_to_a_newer_one(released, today):
    with gateway_over(a=released, b=today.sandbox) as gateway:
        gateway.agenthost("ask", "echo", "first", "-w", "old", "--on", "a")
        refused = gateway.agenthost("ask", "echo", "hi", "-w", "old", "--name", "mine", check=False).stderr
        assert "The host a runs an older agenthost" in refused
        assert "`name`" in refused
        for workspace in ("one", "two"):
            turn = gateway.agenthost("ask", "echo", "second", "-w", workspace, "--name", "mine", "--json").stdout
            assert json.loads(turn)["host"] == "b"
        assert "second" in gateway.agenthost("log", "--all").stdout
        assert gateway.agenthost("log", "-w", "old", check=False).returncode == 1
