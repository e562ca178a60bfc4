"""Finding, starting and reaching a host."""

import json
import os
from pathlib import Path

import psutil
import pytest
from agenthost import AgentHostError, Client, v1

from support.host import start_host
from support.sandbox import Sandbox


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"XDG_STATE_HOME": "{home}/żółć %41 ?#/"},
        {"XDG_STATE_HOME": "relative", "AGENTHOST_SOCKET": ""},
        {"AGENTHOST_STATE_DIR": "./relative//state/"},
        {"AGENTHOST_STATE_DIR": "{home}/" + "long" * 30 + "/"},
        {"AGENTHOST_MACHINE_ID": "second"},
    ],
    ids=["default", "xdg", "ignored", "relative", "long", "shared-home"],
)
def test_the_host_is_the_command_lines(sandbox: Sandbox, variables: dict[str, str]) -> None:
    for env in (os.environ, sandbox.env):
        del env["AGENTHOST_SOCKET"], env["AGENTHOST_STATE_DIR"]
        env.update({name: value.format(home=sandbox.home) for name, value in variables.items()})
    if "AGENTHOST_MACHINE_ID" in variables:
        (sandbox.folder("home/.local/state/agenthost") / "machine").write_text("another\n")
    with Client() as client:
        assert client.status().pid == json.loads(sandbox.agenthost("status", "--json").stdout)["pid"]


def test_a_host_that_cannot_be_started_says_why(sandbox: Sandbox) -> None:
    (sandbox.root / "config.toml").write_text("no_such_key = 1\n")
    os.environ["AGENTHOST_CONFIG"] = str(sandbox.root / "config.toml")
    causes = {"no_such_key": Client(), "Install agenthost": Client(binary="missing"), "--start": Client(start=False)}
    for cause, client in causes.items():
        with pytest.raises(AgentHostError, match=cause) as failure:
            client.status()
        assert failure.value.reason == "HOST_UNREACHABLE"


def test_tls_takes_a_token_and_passes_on_nothing_of_the_callers(sandbox: Sandbox) -> None:
    certificate, key, token = (sandbox.root / name for name in ("cert.pem", "key.pem", "token"))
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -days 1"
    sandbox.run(
        "openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key
    )
    listening = ["--listen", "127.0.0.1:0", "--token-file", token, "--tls-cert", certificate, "--tls-key", key]
    with start_host(sandbox, *listening) as host:
        url = f"https://{host.status().listen}"
        untidy = Path("token")
        untidy.write_text(f"\ufeff{token.read_text().strip()}\r\n\r\n")
        os.environ["PRIVATE"] = "1"
        with Client(url, token_file=untidy, ca_cert=certificate) as client:
            turn = client.ask("echo", "hello")
            assert list(client.stream(turn.turn_id))[-1].ended.reply == "hello"
            assert "PRIVATE" not in psutil.Process(host.bindings()[0].pid).environ()
            output = client.call_stream(
                client.terminals.StreamOutput, v1.StreamOutputRequest(terminal_id=turn.terminal_id)
            )
            assert b"hello" in next(output).SerializeToString()
        refused = {
            "UNAUTHENTICATED": Client(url, token="wrong", ca_cert=certificate),
            "HOST_UNREACHABLE": Client(url, token_file=token),
            "CLIENT_CLOSED": client,
        }
        for reason, client in refused.items():
            with pytest.raises(AgentHostError) as failure:
                client.ask("echo", "hello")
            assert failure.value.reason == reason


@pytest.mark.parametrize(
    ("url", "token", "cause"),
    [
        ("localhost:1", "t", "not a host's URL"),
        ("http://localhost:port", "t", "not a host's URL"),
        ("http://localhost:1", None, "needs the host's token"),
        ("http://localhost:1", "two\nlines", "one line"),
    ],
)
def test_a_bad_address_is_refused_before_any_call(url: str, token: str | None, cause: str) -> None:
    with pytest.raises(AgentHostError, match=cause):
        Client(url, token=token)
