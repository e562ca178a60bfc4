"""The programs in examples/, run against a real host."""

import subprocess
import sys
from pathlib import Path

import pytest
from agenthost.v1 import agent_service_pb2 as agent_pb

from support import paths
from support.host import Host


@pytest.fixture(scope="session")
def python_package(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder with the package, which must not hide this suite's own `agenthost.v1`."""
    folder = tmp_path_factory.mktemp("package")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--target"]
    subprocess.run([*pip, folder, paths.REPO / "client/python"], check=True)
    return folder


@pytest.fixture(params=["python", "rust"])
def fan_out(request: pytest.FixtureRequest) -> list[str | Path]:
    if request.param == "rust":
        return [paths.rust_example("fan_out")]
    package = request.getfixturevalue("python_package")
    return ["env", f"PYTHONPATH={package}", sys.executable, paths.REPO / "examples/fan_out.py"]


def test_fan_out_prompts_one_agent_in_each_workspace(host: Host, fan_out: list[str | Path]) -> None:
    workspaces = [str(host.sandbox.folder(name)) for name in ("api", "web", "docs")]
    for prompt in ("first prompt", "second prompt"):
        printed = host.sandbox.run(*fan_out, "echo", prompt, *workspaces).stdout
        assert sorted(printed.splitlines()) == sorted(f"{workspace}: {prompt}" for workspace in workspaces)
    for workspace in workspaces:
        [binding] = host.agents.ListByWorkspace(agent_pb.ListByWorkspaceRequest(workspace_id=workspace)).bindings
        assert binding.turns_finished == 2


def test_fan_out_reports_a_failure_and_finishes_the_rest(host: Host, fan_out: list[str | Path]) -> None:
    missing = str(host.sandbox.root / "missing")
    done = host.sandbox.run(*fan_out, "echo", "hello", missing, host.workspace, check=False)
    assert done.returncode == 1
    assert f"{host.workspace}: hello" in done.stdout
    assert missing in done.stderr
