"""The released hook and command line with today's host, and the released flags, keys and variables with today's."""

import json
import re
import signal
import subprocess
import tomllib

import pytest
from agenthost.v1 import agent_service_pb2 as agent_pb
from agenthost.v1 import binding_pb2 as binding_pb

from rig.host import Rig, open_rig
from rig.release import RELEASE
from support import paths
from support.host import start_host
from support.sandbox import Sandbox
from support.waiting import wait_for

CONFIG = RELEASE.programs / "config.toml"
# By the name that the help gives a value. Any other value is "word".
SAMPLES = {
    "BYTES": "100000",
    "KEY": "ctrl-a",
    "LEVEL": "debug",
    "LINES": "3",
    "NAME=VALUE": "A=b",
    "ORIGIN": "http://localhost:5173",
    "PID": "2",
    "PORT": "8000",
    "SPAN": "30s",
}


@pytest.mark.parametrize("version", ["released", "today"])
def test_a_hook_with_the_released_flags_reports_to_todays_host(today: Rig, version):
    hook = str(RELEASE.binary if version == "released" else paths.agenthost())
    agent = today.launch(initial_command=f"AGENTHOST_BIN='{hook}' fake")
    assert agent.env["AGENTHOST_BIN"] == hook
    assert today.binding(agent.terminal).launched
    today.assert_takes_prompts(agent)

    # A hook exits 0 whatever its flags are, so only their effect shows that it took them.
    flags = ["--event", "PermissionRequest", "--session-id", "named", "--pid", str(agent.pid)]
    flags += ["--socket", str(today.sandbox.socket)]
    agent.call("hook", [*flags, '{"message": "May I?"}'], "", {"AGENTHOST_SOCKET": str(today.sandbox.root / "none")})
    binding = today.binding(agent.terminal)
    assert (binding.state, binding.agent_session_id) == (binding_pb.AGENT_STATE_WAITING, "named")
    assert (binding.detail, binding.pid) == ("May I?", agent.pid)


def test_the_released_command_line_drives_todays_host(today: Rig):
    def run(*arguments):
        return today.sandbox.run(RELEASE.binary, *arguments).stdout

    assert run("ask", "echo", "hello") == "hello\n"
    (binding,) = today.bindings()
    terminal = binding.terminal_id
    for command in (["list"], ["find", "echo"], ["get-or-create", "echo"], ["terminals"], ["wait", "echo"]):
        assert terminal in run(*command, "--json"), command
    assert "hello" in run("screen", terminal)
    assert "hook" in run("explain", terminal)
    assert today.workspace in run("workspaces")
    assert "transcribed" in run("agents")
    assert "agenthost_" in run("metrics")
    assert json.loads(run("status", "--json"))["pid"] == today.status().pid
    over_tcp = ["--host", f"http://{today.status().listen}", "--token-file", today.state / "token"]
    assert terminal in run(*over_tcp, "list", "--all", "--json")
    assert run("dashboard", "--no-open").startswith("http://127.0.0.1:")

    process = run("bg", "--", "echo", "in the background").strip()
    today.ended(process)
    assert run("bg", "logs", process) == "in the background\n"

    agent = today.launch()
    turn = today.prompt(agent, "work")
    agent.take("work")
    agent.hook("PermissionRequest", message="Which one?")
    assert today.sandbox.run(RELEASE.binary, "wait", "--turn", turn, check=False).returncode == 3
    run("respond", agent.terminal, "--text", "that one")
    assert agent.read_line() == "that one"
    agent.reply("done")
    assert run("wait", "--turn", turn) == "done\n"
    run("kill", agent.terminal)
    assert [record["agentSessionId"] for record in json.loads(run("resume", "--json"))["sessions"]] == [agent.session]

    with subprocess.Popen(
        [RELEASE.binary, "watch", "--all", "--json"], env=today.sandbox.env, stdout=subprocess.PIPE, text=True
    ) as watch:
        try:
            assert any(terminal in line for line in watch.stdout)
            run("clear", terminal)
            assert any("REMOVAL_REASON_CLEARED" in line for line in watch.stdout)
        finally:
            watch.send_signal(signal.SIGTERM)
    run("stop")
    wait_for(lambda: not today.is_listening(), "the host to stop")


def test_terminals_and_processes_get_the_released_variables(sandbox: Sandbox):
    def variables(binary):
        with open_rig(sandbox, binary) as rig:
            session = rig.open_ui_session()
            agent = rig.launch(owner_ui_session_id=session)
            process = rig.start_process("env", origin_ui_session_id=session, session_key="chat")
            of_process = re.findall(r"^(\w+)=", rig.ended(process).data.decode(), re.MULTILINE)
        return {f"terminal: {name}" for name in agent.env} | {f"process: {name}" for name in of_process}

    released = variables(RELEASE.binary)
    assert {"terminal: AGENTHOST_LAUNCH_ID", "process: AGENTHOST_SESSION_KEY"} <= released
    assert released - variables(paths.agenthost()) == set()


def help_entries(text):
    """Each command, argument and option of a help page on one line, with the heading above it."""
    for heading, body in re.findall(r"^([A-Z][\w ]*):\n((?:  .*\n)+)", text, re.MULTILINE):
        for entry in re.split(r"\n(?= {2,6}\S)", body.rstrip()):
            yield heading, " ".join(entry.split())


def listed(label, entry):
    """What an entry lists as in `[possible values: a, b]`."""
    found = re.search(rf"\[{label}: ([^]]*)]", entry)
    return found[1].split(", ") if found else []


def released_uses(sandbox, command=()):
    """Each command, flag, alias and named value in the release's help, as arguments and the flag's variable."""
    for heading, entry in help_entries(sandbox.run(RELEASE.binary, *command, "--help").stdout):
        named_values = listed("possible values", entry)
        if heading in ("Commands", "Actions"):
            if (name := entry.split()[0]) != "help":
                yield from released_uses(sandbox, (*command, name))
        elif heading == "Arguments":
            yield from ((command, [value], []) for value in named_values)
        else:
            short, long, value_name = re.match(r"(?:(-\w), )?(--[\w-]+)(?: <([^>]+)>)?", entry).groups()
            values = [[value] for value in named_values or [SAMPLES.get(value_name, "word")]] if value_name else [[]]
            variables = [variable.partition("=")[0] for variable in listed("env", entry)]
            for flag in filter(None, [short, long, *listed("alias(?:es)?", entry)]):
                yield from ((command, [flag, *value], variables) for value in values)


def test_every_released_flag_and_its_variable_is_still_accepted(sandbox: Sandbox):
    uses = list(released_uses(sandbox))
    assert (("ask",), ["--trust"], []) in uses
    assert (("bg", "logs"), ["--socket", "word"], ["AGENTHOST_SOCKET"]) in uses
    # Arguments are parsed in order, so the help is reached only past good ones, and the command never runs.
    assert sandbox.agenthost("ask", "--no-such-flag", "--help", check=False).returncode == 2
    assert sandbox.agenthost("wait", "--state", "no-such-state", "--help", check=False).returncode == 2

    helps = {command: sandbox.agenthost(*command, "--help").stdout for command in {use[0] for use in uses}}
    faults = []
    for command, arguments, variables in uses:
        done = sandbox.agenthost(*command, *arguments, "--help", check=False)
        if done.returncode:
            faults.append((*command, *arguments, done.stderr))
        entries = [entry for _, entry in help_entries(helps[command]) if arguments[0] in entry]
        for variable in variables:
            if not any(f"[env: {variable}" in entry for entry in entries):
                faults.append((*command, *arguments, f"no longer reads {variable}"))
    assert faults == []


def test_a_config_with_every_released_key_loads(sandbox: Sandbox):
    with start_host(sandbox, "--config", CONFIG) as host:
        assert tomllib.loads(CONFIG.read_text())["limits"].items() <= dict(host.status().limits).items()
        agents = {agent.agent_id: agent for agent in host.agents.ListAgents(agent_pb.ListAgentsRequest()).agents}
    full = agents["full"]
    assert (full.name, full.command, full.tested_version) == ("Full", "full --tui", "1.2.3")
    assert (full.launch_timeout.seconds, full.definition_ids) == (45, ["full", "custom:reviewer"])
    assert agents["claude"].launch_timeout.seconds == 61
    assert {file.stem for file in RELEASE.source.glob("server/agents/*.toml")} - {"vocabulary"} <= agents.keys()


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_toml(inner)}" for key, inner in value.items()) + "}"
    return f"[{', '.join(map(as_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def containers(value):
    """Every table and list in a config, with itself."""
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from containers(inner)


def test_that_config_lacks_nothing_that_the_release_takes(sandbox: Sandbox):
    config, file = tomllib.loads(CONFIG.read_text()), sandbox.root / "config.toml"
    used: dict[frozenset[str], set[str]] = {}

    def note_choices(names):
        """The release refuses an unknown key or value with a list of those that it takes there."""
        file.write_text("\n".join(f"{key} = {as_toml(value)}" for key, value in config.items()))
        error = sandbox.run(RELEASE.binary, "serve", "--check", "--config", file, check=False).stderr
        if choices := re.search(r"unknown (?:field|variant) `unheard_of`, expected (.*)", error):
            used.setdefault(frozenset(re.findall(r"`(\w+)`", choices[1])), set()).update(names)

    for container in list(containers(config)):
        if isinstance(container, dict):
            container["unheard_of"] = 1
            note_choices(container)
            del container["unheard_of"]
        for key, value in list(container.items() if isinstance(container, dict) else enumerate(container)):
            if isinstance(value, str) and re.fullmatch("[a-z_]{3,}", value):
                container[key] = "unheard_of"
                note_choices([value])
                container[key] = value
    assert {"kept_turns", "bracketed_paste", "final_stop"} <= set().union(*used)
    assert [choices - names for choices, names in used.items() if choices - names] == []


def test_a_relay_refuses_the_released_host_which_would_take_far_pids_for_its_own(sandbox: Sandbox):
    with open_rig(sandbox, RELEASE.binary):
        printed = sandbox.run(paths.agenthost(), "relay", check=False).stdout
    assert "\nfailed It is older" in printed
    assert "agenthost restart" in printed
