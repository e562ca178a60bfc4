"""The real Claude Code against the mock model: launched by the host, and typed by hand into a hosted shell."""

import json
import os
import shlex
import signal
from pathlib import Path

import grpc
import psutil
import pytest
from agenthost.v1 import agent_service_pb2 as agent_pb
from agenthost.v1 import binding_pb2 as binding_pb
from agenthost.v1 import terminal_service_pb2 as terminal_pb
from agenthost.v1.binding_pb2 import AGENT_STATE_IDLE, AGENT_STATE_SUSPENDED, AGENT_STATE_WORKING
from google.rpc import error_details_pb2, status_pb2

from support import agents, paths
from support.host import Host
from support.model import Model
from support.sandbox import SYSTEM_PATH
from support.waiting import wait_for

SHELL_PROMPT = "ready>"
IDLE_SCREEN = "? for shortcuts"


@pytest.fixture
def env(host: Host, model: Model) -> agents.Env:
    return agents.set_up("claude", host.sandbox, model.url)


@pytest.fixture
def untrusting_env(host: Host, model: Model) -> agents.Env:
    # Claude asks about the nearest repository, which must not be one that happens to lie above the sandbox.
    host.sandbox.run("git", "init", "--quiet")
    return agents.set_up("claude", host.sandbox, model.url, trusted=[])


def get_or_create(host: Host, env: agents.Env, trust_workspace: bool = False) -> agent_pb.GetOrCreateResponse:
    request = agent_pb.GetOrCreateRequest(
        workspace_id=host.workspace, agent_id="claude", env=env, trust_workspace=trust_workspace
    )
    request.timeout.FromSeconds(60)
    return host.agents.GetOrCreate(request)


def type_line(host: Host, terminal_id: str, text: str) -> None:
    """As a person does: Enter comes once the text shows."""
    host.write(terminal_id, text)
    host.wait_for_screen(terminal_id, text)
    host.write(terminal_id, "\r")


def reason_of(error: grpc.RpcError) -> str:
    status = status_pb2.Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"])
    info = error_details_pb2.ErrorInfo()
    assert any(detail.Unpack(info) for detail in status.details)
    return info.reason


def files_under(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_launched_claude_is_reused_watched_through_a_turn_and_removed_on_exit(
    host: Host, model: Model, env: agents.Env
) -> None:
    watch = host.watch()
    first = get_or_create(host, env)
    terminal_id = first.binding.terminal_id
    assert first.created
    assert (first.binding.launched, first.binding.definition_id) == (True, "claude")
    assert psutil.Process(first.binding.pid).name().startswith("claude")

    second = get_or_create(host, env)
    assert (second.created, second.binding.terminal_id) == (False, terminal_id)

    host.wait_for_screen(terminal_id, IDLE_SCREEN)
    type_line(host, terminal_id, "say something")
    finished = watch.until(lambda change: change.upserted.turns_finished == 1, "a finished turn").upserted
    assert watch.states() == [AGENT_STATE_IDLE, AGENT_STATE_WORKING, AGENT_STATE_IDLE]
    assert finished.last_turn_status == binding_pb.TURN_STATUS_COMPLETED
    assert model.prompts() == ["say something"]

    type_line(host, terminal_id, "/exit")
    removed = watch.until_removed()
    assert (removed.binding.terminal_id, removed.reason) == (terminal_id, binding_pb.REMOVAL_REASON_DETACHED)
    assert host.bindings() == []
    wait_for(lambda: host.status().counts.terminals == 0, "the terminal to end with its agent")


def test_a_launch_changes_no_file_of_the_users_and_runs_their_hooks_too(host: Host, env: agents.Env) -> None:
    home, project = host.sandbox.home, host.sandbox.project
    mark = host.sandbox.root / "own-hook-ran"
    own_hook = {"type": "command", "command": f"touch {shlex.quote(str(mark))}"}
    settings = home / ".claude/settings.json"
    own_settings = json.dumps({**json.loads(settings.read_text()), "hooks": {"SessionStart": [{"hooks": [own_hook]}]}})
    settings.write_text(own_settings)
    (host.sandbox.folder("project/.claude") / "settings.local.json").write_text("{}")
    project_before = files_under(project)

    binding = get_or_create(host, env).binding
    wait_for(mark.exists, "the user's own hook")
    host.terminals.DisposeTerminal(terminal_pb.DisposeTerminalRequest(terminal_id=binding.terminal_id))

    assert settings.read_text() == own_settings
    assert files_under(project) == project_before
    # Claude keeps its own state in the home folder, so the check there is that no file calls our hook.
    hooked = [path for path, content in files_under(host.sandbox.root).items() if b"hook --agent claude" in content]
    assert hooked
    assert all(path.is_relative_to(host.sandbox.env["AGENTHOST_STATE_DIR"]) for path in hooked), hooked


def test_an_untrusted_folder_fails_the_launch_and_stays_untrusted(host: Host, untrusting_env: agents.Env) -> None:
    with pytest.raises(grpc.RpcError) as refusal:
        get_or_create(host, untrusting_env)
    assert (refusal.value.code(), reason_of(refusal.value)) == (grpc.StatusCode.FAILED_PRECONDITION, "NEEDS_TRUST")
    assert "trust_workspace" in refusal.value.details()
    assert host.status().counts.terminals == 0
    projects = json.loads((host.sandbox.home / ".claude.json").read_text()).get("projects", {})
    assert not projects.get(host.workspace, {}).get("hasTrustDialogAccepted")


def test_trust_workspace_answers_the_trust_question(host: Host, untrusting_env: agents.Env) -> None:
    binding = get_or_create(host, untrusting_env, trust_workspace=True).binding
    turn = host.agents.Prompt(agent_pb.PromptRequest(terminal_id=binding.terminal_id, text="hello", wait=True)).turn
    assert (turn.status, turn.reply) == (binding_pb.TURN_STATUS_COMPLETED, "MOCK-REPLY 1")


def test_trust_workspace_never_trusts_a_repository_that_holds_the_home_folder(host: Host, model: Model) -> None:
    host.sandbox.run("git", "init", "--quiet", host.sandbox.root)
    with pytest.raises(grpc.RpcError) as refusal:
        get_or_create(host, agents.set_up("claude", host.sandbox, model.url, trusted=[]), trust_workspace=True)
    assert reason_of(refusal.value) == "NEEDS_SETUP"
    assert "Trust this repository and your home folder?" in refusal.value.details()
    projects = json.loads((host.sandbox.home / ".claude.json").read_text()).get("projects", {})
    assert not any(project.get("hasTrustDialogAccepted") for project in projects.values())


@pytest.fixture
def typed(host: Host, env: agents.Env) -> binding_pb.Binding:
    """Claude, typed by hand into a bash whose rc file replaces PATH."""
    rc = f"export PATH={shlex.quote(env['PATH'])}\nPS1='{SHELL_PROMPT} '\n"
    (host.sandbox.home / ".bashrc").write_text(rc)
    (host.sandbox.home / ".bash_profile").write_text(". ~/.bashrc\n")
    watch = host.watch()
    request = terminal_pb.CreateTerminalRequest(workspace_id=host.workspace, env={**env, "PATH": SYSTEM_PATH})
    terminal_id = host.terminals.CreateTerminal(request).terminal.terminal_id
    host.wait_for_screen(terminal_id, SHELL_PROMPT)
    host.write(terminal_id, "claude\r")
    binding = watch.until_state(AGENT_STATE_IDLE)
    assert binding.terminal_id == terminal_id
    host.wait_for_screen(terminal_id, IDLE_SCREEN)
    return binding


def test_typed_claude_binds_and_is_reused(host: Host, env: agents.Env, typed: binding_pb.Binding) -> None:
    assert (typed.agent_id, typed.launched, typed.definition_id) == ("claude", False, "")
    assert psutil.Process(typed.pid).name().startswith("claude")
    reused = get_or_create(host, env)
    assert (reused.created, reused.binding.terminal_id) == (False, typed.terminal_id)


def test_a_nested_claude_changes_nothing(host: Host, model: Model, typed: binding_pb.Binding) -> None:
    # Claude's shell mode runs the script as its child. The second nested Claude is handed the host's hooks, as if they
    # were installed for good. The script then stays, since the outer Claude would start a turn on its output.
    with_hooks = [str(paths.agent("claude")), *psutil.Process(typed.pid).cmdline()[1:], "-p", "with hooks"]
    script = f"exec </dev/null\nclaude -p plain\n{shlex.join(with_hooks)}\ntouch finished\nexec sleep 300\n"
    (host.sandbox.project / "nested.sh").write_text(script)
    watch = host.watch()
    host.write(typed.terminal_id, "!")
    type_line(host, typed.terminal_id, "sh nested.sh")
    wait_for((host.sandbox.project / "finished").exists, "both nested runs")

    assert model.prompts() == ["plain", "with hooks"]
    ignored = " ".join(entry.evidence for entry in host.explain(typed.terminal_id).entries if not entry.applied)
    assert all(f'"{event}"' in ignored for event in ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"))
    # A change of our own making marks the end of what the nested runs could have caused.
    host.agents.ClearBinding(agent_pb.ClearBindingRequest(terminal_id=typed.terminal_id))
    removed = watch.until_removed()
    assert (removed.reason, removed.binding) == (binding_pb.REMOVAL_REASON_CLEARED, typed)
    assert watch.states() == []


def test_ctrl_z_and_fg_show(host: Host, typed: binding_pb.Binding) -> None:
    watch = host.watch()
    host.write(typed.terminal_id, "\x1a")
    assert watch.until_state(AGENT_STATE_SUSPENDED).pid == typed.pid
    assert psutil.Process(typed.pid).status() == psutil.STATUS_STOPPED
    host.wait_for_screen(typed.terminal_id, "Stopped")
    host.write(typed.terminal_id, "fg\r")
    resumed = watch.until_state(AGENT_STATE_IDLE)
    assert (resumed.pid, resumed.started_at) == (typed.pid, typed.started_at)
    assert not any(change.HasField("removed") for change in watch.seen)


def test_sigkill_removes_it_and_the_next_call_launches_anew(
    host: Host, env: agents.Env, typed: binding_pb.Binding
) -> None:
    watch = host.watch()
    os.kill(typed.pid, signal.SIGKILL)
    removed = watch.until_removed()
    assert (removed.binding.pid, removed.reason) == (typed.pid, binding_pb.REMOVAL_REASON_PROCESS_EXITED)
    fresh = get_or_create(host, env)
    assert fresh.created
    assert fresh.binding.terminal_id != typed.terminal_id
    assert host.status().counts.terminals == 2, "the person's shell stays open"
