"""The nightly job and MCP, with real Claude Code and Codex."""

import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Any

import pytest

from support import agents, paths
from support.host import Host
from support.model import Model
from support.sandbox import Sandbox
from support.waiting import PATIENCE, wait_for

NIGHTLY = paths.REPO / "examples/nightly.sh"
TASKS = {
    "deps": "Update the pins. MOCK_WRITE(pins.txt,new)",
    "docs": "Check the manual. MOCK_HANG=10",
    "lint": "Run the linter. MOCK_TOOL",
    "flaky": "Find flaky tests. MOCK_HANG=10",
}


@pytest.fixture
def env(sandbox: Sandbox, model: Model) -> dict[str, str]:
    both = agents.set_up("claude", sandbox, model.url) | agents.set_up("codex", sandbox, model.url)
    (sandbox.folder("bin") / "agenthost").symlink_to(paths.agenthost())
    both["PATH"] += f":{sandbox.folder('bin')}"
    return both | {"HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1,localhost"}


def test_the_nightly_job_is_killed_midway_and_each_task_ends_once(
    host: Host, model: Model, env: dict[str, str]
) -> None:
    sandbox, env = host.sandbox, env | {"NIGHT": "1"}
    assert len(NIGHTLY.read_text().splitlines()) <= 20
    for name, text in TASKS.items():
        (sandbox.folder("project/tasks") / f"{name}.md").write_text(text)
    sandbox.run(
        "sh", "-c", "git init -q -b main && git add . && git -c user.name=t -c user.email=t@example.com commit -qm 1"
    )

    def times_asked(name: str) -> int:
        return sum(TASKS[name] in prompt for prompt in model.prompts())

    with subprocess.Popen([NIGHTLY], cwd=sandbox.project, env=sandbox.env | env, start_new_session=True) as first:
        wait_for(lambda: times_asked("docs") or times_asked("flaky"), "a slow task to reach the model")
        os.killpg(first.pid, signal.SIGKILL)
    assert first.returncode == -signal.SIGKILL
    assert host.status().counts.terminals

    done = sandbox.run(NIGHTLY, env=env)
    outcomes = {outcome["task"]: outcome for outcome in map(json.loads, done.stdout.splitlines())}
    assert outcomes.keys() == TASKS.keys(), done.stderr
    for name, outcome in outcomes.items():
        assert outcome["result"] == {"summary": "mock", "needs_review": False}, (outcome, done.stderr)
        assert outcome["branch"] == f"nightly/{name}-1"
        assert int(outcome["usage"]["outputTokens"]) > 0
        assert times_asked(name) == 1
    assert [name for name, outcome in outcomes.items() if outcome["worktree"]] == ["deps"]
    assert (Path(outcomes["deps"]["worktree"]) / "pins.txt").read_text() == "new"
    assert sandbox.run("git", "branch", "--format=%(refname:short)").stdout.split() == ["main", "nightly/deps-1"]
    assert sandbox.run("git", "worktree", "list").stdout.count("\n") == 2
    assert not host.status().counts.terminals
    assert {Path(process.exe()).name for process in sandbox.processes()} == {paths.agenthost().name}


def test_claude_asks_codex_through_mcp(host: Host, model: Model, env: dict[str, str]) -> None:
    sandbox, env = host.sandbox, env | {"ENABLE_TOOL_SEARCH": "false"}
    sandbox.run("claude", "mcp", "add", "--scope", "user", "agenthost", "--", "agenthost", "mcp", env=env)
    options = ("--model", "claude-mock-7", "--keep", "--json")
    turn = json.loads(sandbox.agenthost("run", "claude", "hello", *options, env=env).stdout)

    def delegate() -> str:
        ask = ("ask", turn["terminalId"], "MOCK_DELEGATE(codex)", "--allow", "tool(mcp__agenthost__ask)")
        return sandbox.agenthost(*ask, env=env).stdout.strip().removeprefix("MOCK-NO-SUCH-TOOL")

    # Claude takes prompts while it still connects to its servers.
    assert wait_for(delegate, "Claude to have the server's tools") == "MOCK-AFTER-TOOL"

    [delegated] = [
        request for request in model.requests() if request["text"] == "the delegated task" and request["tools"]
    ]
    [told] = [request for request in model.requests() if request["after_tool"]]
    assert delegated["path"].endswith("/responses")
    assert delegated["reply"]["text"] in told["last"]
    assert told["model"] == "claude-mock-7"
    assert [(it.agent_id, it.parent_terminal_id) for it in host.bindings()] == [
        ("claude", ""),
        ("codex", turn["terminalId"]),
    ]
    sandbox.agenthost("kill", "claude")
    wait_for(lambda: not host.status().counts.terminals, "the delegate to close with its parent")


def test_the_inspector_lists_and_calls_each_tool(host: Host) -> None:
    sandbox, called = host.sandbox, set()
    inspector = paths.existing(paths.TOOLS / "inspector/node_modules/.bin/mcp-inspector", ".ci/tools inspector")
    server = sandbox.root / "server"
    server.write_text(f'#!/bin/sh\nexec "{paths.agenthost()}" --socket "{sandbox.socket}" mcp\n')
    server.chmod(0o755)

    def inspect(*arguments: str) -> Any:
        return json.loads(sandbox.run(paths.node(), inspector, "--cli", server, "--method", *arguments).stdout)

    def call(name: str, /, **arguments: object) -> Any:
        called.add(name)
        options = [word for key, value in arguments.items() for word in ("--tool-arg", f"{key}={value}")]
        result = inspect("tools/call", "--tool-name", name, *options)
        assert not result.get("isError"), result
        return json.loads(result["content"][0]["text"])

    turn = call("ask", agent="echo", name="helper", text="echo:ask", wait_seconds=PATIENCE)
    call("respond", turn_id=turn["turn_id"], question_id=turn["questions"][0]["question_id"], action="deny")
    assert call("wait", turn_id=turn["turn_id"])["status"] == "interrupted"
    assert call("history")["turns"][0]["prompt"] == "echo:ask"
    assert call("list")["live"][0]["name"] == "helper"
    assert call("interrupt", agent="helper") == {"interrupted": turn["terminal_id"]}
    assert call("close", agent="helper") == {"closed": turn["terminal_id"]}
    assert {tool["name"] for tool in inspect("tools/list")["tools"]} == called
