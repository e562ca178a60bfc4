"""The real host in a sandbox, with grpcio clients for it."""

import contextlib
import os
import signal
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

import grpc
from agenthost.v1 import agent_service_pb2 as agent_pb
from agenthost.v1 import agent_service_pb2_grpc as agent_grpc
from agenthost.v1 import binding_pb2 as binding_pb
from agenthost.v1 import host_service_pb2 as host_pb
from agenthost.v1 import host_service_pb2_grpc as host_grpc
from agenthost.v1 import terminal_service_pb2 as terminal_pb
from agenthost.v1 import terminal_service_pb2_grpc as terminal_grpc

from support import paths
from support.sandbox import Sandbox
from support.waiting import PATIENCE, wait_for
from support.watch import Watch


class Host:
    """`agents`, `terminals` and `service` are the generated stubs. `workspace` is the sandbox's project folder."""

    def __init__(self, sandbox: Sandbox, channel: grpc.Channel) -> None:
        self.sandbox = sandbox
        self.workspace = str(sandbox.project)
        self.agents = agent_grpc.AgentServiceStub(channel)
        self.terminals = terminal_grpc.TerminalServiceStub(channel)
        self.service = host_grpc.HostServiceStub(channel)

    def status(self) -> host_pb.GetStatusResponse:
        return self.service.GetStatus(host_pb.GetStatusRequest())

    def crash(self) -> None:
        os.kill(self.status().pid, signal.SIGKILL)
        wait_for(lambda: not _accepts(self.sandbox.socket), "the host to die")

    def bindings(self) -> list[binding_pb.Binding]:
        return list(self.agents.ListByWorkspace(agent_pb.ListByWorkspaceRequest(workspace_id=self.workspace)).bindings)

    def watch(self) -> Watch:
        return Watch(self.agents, self.workspace)

    def write(self, terminal_id: str, keys: str) -> None:
        self.terminals.WriteTerminal(terminal_pb.WriteTerminalRequest(terminal_id=terminal_id, data=keys.encode()))

    def screen(self, terminal_id: str) -> str:
        return self.terminals.ReadScreen(terminal_pb.ReadScreenRequest(terminal_id=terminal_id)).text

    def wait_for_screen(self, terminal_id: str, text: str) -> None:
        wait_for(lambda: text in self.screen(terminal_id), f"{text!r} on screen", lambda: self.screen(terminal_id))

    def explain(self, terminal_id: str) -> agent_pb.ExplainResponse:
        return self.agents.Explain(agent_pb.ExplainRequest(terminal_id=terminal_id))

    def describe(self) -> str:
        """Every open terminal's screen and evidence, for the report of a failed test."""
        request = terminal_pb.ListTerminalsRequest(workspace_id=self.workspace)
        lines = []
        for terminal in self.terminals.ListTerminals(request, timeout=PATIENCE).terminals:
            lines += [f"terminal {terminal.terminal_id}", self.screen(terminal.terminal_id)]
            entries = self.explain(terminal.terminal_id).entries
            lines += [f"  {entry.source}: {entry.evidence} -> {entry.reason}" for entry in entries]
        return "\n".join(lines)


def _accepts(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


@contextlib.contextmanager
def start_host(sandbox: Sandbox, *serve_args: str | Path) -> Iterator[Host]:
    """Runs `agenthost serve`. Its log goes to the test's captured output."""
    process = subprocess.Popen(
        [paths.agenthost(), "serve", *serve_args],
        cwd=sandbox.root,
        env=sandbox.env,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        wait_for(lambda: process.poll() is not None or _accepts(sandbox.socket), "the host's socket")
        assert process.poll() is None, f"the host exited {process.returncode} at its start"
        # No channel options: a Python user passes none either.
        with grpc.insecure_channel(f"unix://{sandbox.socket}") as channel:
            host = Host(sandbox, channel)
            try:
                yield host
            finally:
                with contextlib.suppress(grpc.RpcError):
                    print(host.describe())
    finally:
        process.terminate()
        try:
            process.wait(PATIENCE)
        finally:
            process.kill()
