"""The in-process plugins of OpenCode and pi, fed the captured events under plain Node."""

import json
import shutil
import socket
import subprocess

from support import paths
from support.sandbox import Sandbox
from support.waiting import PATIENCE, wait_for

PLUGINS = {"opencode": ".config/opencode/plugins/agenthost.js", "pi": ".pi/agent/extensions/agenthost.js"}
DRIVERS = {
    "opencode": """
        const hooks = await (await import('./plugin.mjs')).Agenthost({});
        for (const event of events) {
          if (event?.type !== 'chat.message') await hooks.event({ event });
          else await hooks['chat.message'](event, { parts: [{ type: 'text', text: event.prompt }] });
        }
    """,
    "pi": """
        const handlers = {};
        (await import('./plugin.mjs')).default({ on: (name, handler) => void (handlers[name] = handler) });
        for (const event of events) {
          await handlers[event?.type]?.(event, { sessionManager: { getSessionId: () => event.session_id } });
        }
    """,
}


def captured(agent_id: str, *scenarios: str) -> list[object]:
    lines = (paths.REPO / f"server/captured/payloads/{agent_id}.jsonl").read_text().splitlines()
    return [line["payload"] for line in map(json.loads, lines) if line["scenario"] in scenarios]


def reports(sandbox: Sandbox, agent_id: str, events: list[object], hook_code: str = "{ cat; echo; } >> reports") -> str:
    """What the plugin reports: each event's name, with its reply or reason."""
    sandbox.agenthost("hooks", "install", agent_id)
    shutil.copy(sandbox.home / PLUGINS[agent_id], sandbox.project / "plugin.mjs")
    hook, log = sandbox.project / "hook", sandbox.project / "reports"
    hook.write_text(f"#!/bin/sh\n{hook_code}\n")
    hook.chmod(0o700)
    log.write_text("")
    (sandbox.project / "driver.mjs").write_text(f"const events = {json.dumps(events)};{DRIVERS[agent_id]}")
    sandbox.run(paths.node(), "driver.mjs", env={"AGENTHOST_TERMINAL_ID": "one", "AGENTHOST_BIN": str(hook)})
    # Those for the history go in batches, by the clock.
    told = [it for it in map(json.loads, log.read_text().splitlines()) if it["hook_event_name"] != "Progress"]
    fields = ("hook_event_name", "last_assistant_message", "reason")
    return ", ".join(" ".join(report[field] for field in fields if field in report) for report in told)


def test_opencode_ends_each_turn_once_with_its_true_outcome(sandbox: Sandbox) -> None:
    events = captured("opencode", "tool approved", "tool denied with Esc", "Esc while streaming", "API error 400")
    assert reports(sandbox, "opencode", events) == (
        "SessionStart, UserPromptSubmit, PermissionRequest, Answered, Stop MOCK-AFTER-TOOL, "
        "UserPromptSubmit, PermissionRequest, Answered, Interrupted, "
        "UserPromptSubmit, Interrupted, UserPromptSubmit, Failed mock failure"
    )


def test_an_error_that_pi_retries_does_not_end_the_turn(sandbox: Sandbox) -> None:
    failed, (_, *retried) = captured("pi", "API error 400"), captured("pi", "plain turn")
    assert reports(sandbox, "pi", [*failed, *retried, *failed, *captured("pi", "quit")]) == (
        "UserPromptSubmit, Working, Working, Stop MOCK-REPLY 1, "
        "UserPromptSubmit, Working, Failed 400 mock failure, SessionEnd quit"
    )


def test_odd_events_and_a_hook_that_dies_unread_throw_nothing_at_the_agent(sandbox: Sandbox) -> None:
    long = "x" * 1_000_000
    odd = [None, {"type": "agent_end"}, {"type": "session.status", "properties": {}}]
    prompts = [{"type": "input", "text": long}, {"type": "chat.message", "sessionID": "one", "prompt": long}]
    dies = """echo '{"hook_event_name": "ran"}' >> reports; exit 1"""
    assert reports(sandbox, "pi", [*odd, *prompts], dies) == "ran"
    assert reports(sandbox, "opencode", [*odd, *prompts], dies) == "ran, ran"


def test_a_plugin_takes_a_prompt_and_an_interrupt_over_its_socket_and_only_as_whole_lines(sandbox: Sandbox) -> None:
    sandbox.agenthost("hooks", "install", "pi")
    shutil.copy(sandbox.home / PLUGINS["pi"], sandbox.project / "plugin.mjs")
    log = sandbox.project / "calls"
    log.write_text("")
    (sandbox.project / "driver.mjs").write_text("""
        import { appendFileSync } from 'node:fs';
        const handlers = {};
        const note = (call) => appendFileSync('calls', `${call};`);
        const pi = { on: (name, handler) => void (handlers[name] = handler), sendUserMessage: note };
        (await import('./plugin.mjs')).default(pi);
        await handlers.session_start({}, { sessionManager: { getSessionId: () => 'one' }, abort: () => note('abort') });
        process.stdin.resume();
    """)
    env = {**sandbox.env, "AGENTHOST_TERMINAL_ID": "aht-one", "AGENTHOST_BIN": "/bin/true"}
    with subprocess.Popen([paths.node(), "driver.mjs"], cwd=sandbox.project, env=env, stdin=subprocess.PIPE) as agent:

        def tell(line: str) -> bool:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(PATIENCE)
                if connection.connect_ex(f"{sandbox.socket}.plugins/{agent.pid}"):
                    return False
                assert connection.recv(1)
                connection.sendall(line.encode())
                connection.shutdown(socket.SHUT_WR)
                return connection.recv(1) == b""

        text = "two\nlines " + "żółć" * 50_000
        prompt = json.dumps({"do": "prompt", "text": text}, ensure_ascii=False)
        wait_for(lambda: tell('{"do": "prompt", "text": "cut short"}'), "the plugin to listen")
        assert all(tell(f"{line}\n") for line in ("no JSON", '{"do": "more"}', prompt, '{"do": "interrupt"}'))
        wait_for(lambda: log.read_bytes().endswith(b"abort;"), "the interrupt")
        assert log.read_text(encoding="utf-8") == f"{text};abort;"
        # The socket does not keep the agent from ending.
        agent.stdin.close()
        assert agent.wait(PATIENCE) == 0
