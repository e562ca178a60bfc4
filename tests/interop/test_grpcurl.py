"""grpcurl as the client: reflection over the Unix socket, and the token and TLS over TCP."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import paths
from support.host import Host, start_host
from support.sandbox import Sandbox

GET_STATUS = "agenthost.v1.HostService/GetStatus"
HEALTH = "grpc.health.v1.Health/Check"
# With these grpcurl needs no reflection, so a refusal is the method's own.
PROTO_FILES = ("-import-path", paths.REPO / "proto", "-proto", "agenthost/v1/host_service.proto")


def grpcurl(sandbox: Sandbox, *args: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
    return sandbox.run(paths.grpcurl(), *args, check=check)


def over_socket(host: Host, *args: str, data: str = "{}", check: bool = True) -> subprocess.CompletedProcess[str]:
    body = ["-d", data] if "/" in args[0] else []
    return grpcurl(host.sandbox, "-plaintext", *body, f"unix://{host.sandbox.socket}", *args, check=check)


def bearer(token: str) -> tuple[str, str]:
    return "-H", f"authorization: Bearer {token}"


def test_reflection_lists_the_services(host: Host) -> None:
    listed = set(over_socket(host, "list").stdout.split())
    ours = {f"agenthost.v1.{name}Service" for name in ("Agent", "Terminal", "Host")}
    assert listed >= {*ours, "grpc.health.v1.Health"}


@pytest.mark.parametrize(
    ("symbol", "comment"),
    [
        ("agenthost.v1.AgentService", "// Lists a workspace's live agents, oldest first."),
        ("agenthost.v1.Binding", "// The terminal that the agent runs in."),
        ("agenthost.v1.AgentState", "// Between turns."),
    ],
)
def test_describe_shows_doc_comments(host: Host, symbol: str, comment: str) -> None:
    assert comment in over_socket(host, "describe", symbol).stdout


def test_an_error_shows_its_code_cause_and_reason(host: Host) -> None:
    request = json.dumps({"workspace_id": "demo", "agent_id": "nobody"})
    refused = over_socket(host, "agenthost.v1.AgentService/GetOrCreate", data=request, check=False)
    assert "Code: InvalidArgument" in refused.stderr
    assert "echo" in refused.stderr, "the known agents are named"
    assert "google.rpc.ErrorInfo" in refused.stderr


@dataclass(frozen=True)
class Listener:
    address: str
    token: str
    transport: tuple[str | Path, ...]


def self_signed(sandbox: Sandbox) -> tuple[Path, Path]:
    certificate, key = sandbox.root / "cert.pem", sandbox.root / "key.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=localhost"
    names = "subjectAltName=IP:127.0.0.1"
    sandbox.run("openssl", *options.split(), "-addext", names, "-out", certificate, "-keyout", key)
    return certificate, key


@pytest.fixture(params=["tls", "plaintext"])
def listener(request: pytest.FixtureRequest, sandbox: Sandbox) -> Iterator[Listener]:
    token_file = sandbox.root / "token"
    options: list[str | Path] = ["--listen", "127.0.0.1:0", "--token-file", token_file]
    transport: tuple[str | Path, ...] = ("-plaintext",)
    if request.param == "tls":
        certificate, key = self_signed(sandbox)
        options += ["--tls-cert", certificate, "--tls-key", key]
        transport = ("-cacert", certificate)
    with start_host(sandbox, *options) as host:
        yield Listener(host.status().listen, token_file.read_text().strip(), transport)


def test_the_token_opens_tcp(sandbox: Sandbox, listener: Listener) -> None:
    status = grpcurl(sandbox, *listener.transport, *bearer(listener.token), listener.address, GET_STATUS)
    assert json.loads(status.stdout)["listen"] == listener.address


def test_tcp_is_closed_without_the_right_token(sandbox: Sandbox, listener: Listener) -> None:
    for header in ((), bearer("wrong"), bearer(listener.token[:-1])):
        for options, action in ((PROTO_FILES, GET_STATUS), ((), "list")):
            refused = grpcurl(sandbox, *listener.transport, *header, *options, listener.address, action, check=False)
            assert "Unauthenticated" in refused.stderr, (header, action)
            assert not refused.stdout


def test_health_needs_no_token(sandbox: Sandbox, listener: Listener) -> None:
    reflection_only = ("-reflect-header", f"authorization: Bearer {listener.token}")
    health = grpcurl(sandbox, *listener.transport, *reflection_only, listener.address, HEALTH)
    assert json.loads(health.stdout) == {"status": "SERVING"}


@pytest.mark.parametrize("listener", ["tls"], indirect=True)
def test_a_tls_port_answers_no_plaintext(sandbox: Sandbox, listener: Listener) -> None:
    options = ("-plaintext", "-connect-timeout", "2", *bearer(listener.token))
    refused = grpcurl(sandbox, *options, listener.address, GET_STATUS, check=False)
    assert "Failed to dial" in refused.stderr
    assert grpcurl(sandbox, *listener.transport, *bearer(listener.token), listener.address, GET_STATUS).stdout
