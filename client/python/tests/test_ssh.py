"""`ssh://`, through the real ssh and sshd. They talk over a pipe, and have only scratch keys and settings."""

import asyncio
import shlex
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from agenthost import AgentHostError, AsyncClient, Client, v1

from support import paths
from support.sandbox import Sandbox, open_sandbox

URL = "ssh://box"


def install(path: Path, script: str) -> None:
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o700)


def make_key(machine: Sandbox, name: str) -> str:
    machine.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", machine.root / name)
    return (machine.root / f"{name}.pub").read_text()


@pytest.fixture
def far(sandbox: Sandbox) -> Iterator[Sandbox]:
    """The machine that `ssh box` logs in to. It has agenthost only in `~/.cargo/bin`, and a noisy login shell."""
    ssh, sshd = (paths.existing(Path(name), ".ci/tools ssh") for name in ("/usr/bin/ssh", "/usr/sbin/sshd"))
    with open_sandbox() as far:
        here, there = sandbox.root, far.root
        (far.folder("home/.cargo/bin") / "agenthost").symlink_to(paths.agenthost())
        (there / "authorized_keys").write_text(make_key(sandbox, "key"))
        (here / "known_hosts").write_text(f"box {make_key(far, 'host_key')}")
        variables = shlex.join(f"{name}={value}" for name, value in far.env.items())
        install(there / "login", f'printf Welcome; exec env -i {variables} sh -c "$SSH_ORIGINAL_COMMAND"')
        (there / "sshd_config").write_text(
            f"HostKey {there}/host_key\nAuthorizedKeysFile {there}/authorized_keys\nStrictModes no\nUsePAM no\n"
            f"PasswordAuthentication no\nPermitUserRC no\nSetEnv HOME={far.home}\nForceCommand {there}/login\n"
        )
        (here / "ssh_config").write_text(
            f"ProxyCommand {sshd} -i -f {there}/sshd_config -E {there}/sshd.log\nIdentityFile {here}/key\n"
            f"IdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile {here}/known_hosts\n"
            "GlobalKnownHostsFile /dev/null\nKexAlgorithms curve25519-sha256\nRequestTTY force\nLogLevel QUIET\n"
        )
        install(here / "bin/ssh", f'printf "%s\\n" "$*" >>{here}/attempts; exec {ssh} -F {here}/ssh_config "$@"')
        yield far
        far.agenthost("stop", check=False)


def attempts(sandbox: Sandbox) -> list[str]:
    return (sandbox.root / "attempts").read_text().splitlines()


def connections() -> list[psutil.Process]:
    return [child for child in psutil.Process().children() if child.name() == "ssh"]


def test_a_turn_outlasts_a_cut_link_and_nothing_is_left(sandbox: Sandbox, far: Sandbox) -> None:
    with ThreadPoolExecutor() as pool, Client(URL) as client:
        asking = pool.submit(client.ask, "echo", "echo:ask", workspace=far.project, keep_waiting=True, timeout=60)
        client.watch().until(lambda agents: any(it.state == v1.AGENT_STATE_WAITING for it in agents), timeout=60)
        [link] = connections()
        link.kill()
        client.respond(client.wait(next(client.history()).turn_id).questions[0], "still here")
        assert asking.result().reply == "still here"
        assert client.status().socket == str(far.socket)
    assert not connections()
    assert not sandbox.socket.exists()
    assert len(attempts(sandbox)) == 2


def test_ssh_gets_the_command_lines_arguments(sandbox: Sandbox, far: Sandbox) -> None:
    url = f"ssh://{psutil.Process().username()}@box:22"

    async def main() -> None:
        async with AsyncClient(url) as client:
            assert (await client.ask("echo", "hello", workspace=far.project)).reply == "hello"

    asyncio.run(main())
    sandbox.agenthost("--host", url, "status")
    ours, theirs = attempts(sandbox)
    assert ours == theirs


def test_a_program_that_never_closes_its_client_ends_quietly(sandbox: Sandbox, far: Sandbox) -> None:
    program = "import agenthost; client = agenthost.Client(); print(client.status().socket)"
    done = sandbox.run(sys.executable, "-c", program, env={"AGENTHOST_HOST": URL})
    assert (done.stdout, done.stderr) == (f"{far.socket}\n", "")


def test_a_reconnect_does_not_undo_a_stop(far: Sandbox) -> None:
    with Client(URL, patience=1) as client:
        stops = []

        def is_live_again(_: object) -> bool:
            stops.append(None if stops else far.agenthost("stop"))
            return len(stops) > 1

        with pytest.raises(AgentHostError) as failure:
            client.watch().until(is_live_again, timeout=8)
        assert (failure.value.reason, len(stops)) == ("WAIT_TIMEOUT", 1)
        assert far.agenthost("status", check=False).returncode == 1
    with Client(URL) as client:
        assert client.status().counts.terminals == 0


@pytest.mark.parametrize(
    "fault", ["LOGIN_FAILED", "UNKNOWN_HOST_KEY", "CHANGED_HOST_KEY", "NOT_INSTALLED", "OLDER", "NEWER", "HOST_FAILED"]
)
def test_a_lasting_fault_is_named_and_not_tried_again(sandbox: Sandbox, far: Sandbox, fault: str) -> None:
    program, known_hosts = far.home / ".cargo/bin/agenthost", sandbox.root / "known_hosts"
    causes = {
        "LOGIN_FAILED": lambda: (far.root / "authorized_keys").write_text(""),
        "UNKNOWN_HOST_KEY": lambda: known_hosts.write_text(""),
        "CHANGED_HOST_KEY": lambda: known_hosts.write_text(f"box {make_key(sandbox, 'other')}"),
        "NOT_INSTALLED": program.unlink,
        "OLDER": lambda: install(program, "echo \"error: unrecognized subcommand 'relay'\" >&2; exit 2"),
        "NEWER": lambda: install(program, "echo; echo agenthost-relay 2 9.0.0"),
        "HOST_FAILED": lambda: (far.folder("home/.config/agenthost") / "config.toml").write_text("broken"),
    }
    causes[fault]()
    with Client(URL) as client, pytest.raises(AgentHostError) as failure:
        client.status()
    assert (failure.value.reason, len(attempts(sandbox))) == (f"SSH_{fault}", 1)
    assert not connections()


@pytest.mark.parametrize(
    "rest", ["", "-V", "-oProxyCommand=x@box", "a b", "$(a)", "box\n", "box:0", "me:pw@box", "[1]"]
)
def test_what_could_act_as_an_option_or_as_shell_syntax_is_refused(rest: str) -> None:
    with pytest.raises(AgentHostError, match="not an SSH address"):
        Client(f"ssh://{rest}")
