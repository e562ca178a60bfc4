"""Gives one prompt to an agent in each of several workspaces at once, and prints their replies.

Generate the client once, from the root of the repository:

    pip install grpcio grpcio-tools
    mkdir -p target/python
    python -m grpc_tools.protoc -Iproto --python_out=target/python --grpc_python_out=target/python \\
        proto/agenthost/v1/*.proto

Then, with a host running:

    export AGENTHOST_SOCKET=$(agenthost status --json | jq -r .socket)
    PYTHONPATH=target/python python examples/fan_out.py claude "run the tests" ~/src/api ~/src/web
"""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
from agenthost.v1.agent_service_pb2 import GetOrCreateRequest, PromptRequest
from agenthost.v1.agent_service_pb2_grpc import AgentServiceStub
from agenthost.v1.binding_pb2 import TURN_STATUS_COMPLETED, TurnStatus


@dataclass(frozen=True)
class Outcome:
    completed: bool
    text: str


def ask(agents: AgentServiceStub, workspace_id: str, agent_id: str, prompt: str) -> Outcome:
    """Reuses or launches the workspace's agent, and waits until its turn ends or needs a person."""
    try:
        binding = agents.GetOrCreate(GetOrCreateRequest(workspace_id=workspace_id, agent_id=agent_id)).binding
        turn = agents.Prompt(PromptRequest(terminal_id=binding.terminal_id, text=prompt, wait=True)).turn
    except grpc.RpcError as error:
        return Outcome(False, f"{error.code().name}: {error.details()}")
    if turn.status == TURN_STATUS_COMPLETED:
        return Outcome(True, turn.reply)
    return Outcome(False, f"{TurnStatus.Name(turn.status)}: {turn.detail}")


def printable(text: str) -> str:
    """An agent's words must not act on the reader's terminal."""
    return "".join(char if char.isprintable() or char in "\n\t" else repr(char)[1:-1] for char in text)


def main() -> int:
    parser = argparse.ArgumentParser(description="Gives one prompt to an agent in each of several workspaces.")
    parser.add_argument("--socket", default=os.environ.get("AGENTHOST_SOCKET"), help="default: AGENTHOST_SOCKET")
    parser.add_argument("agent", help="an agent id, such as claude or echo")
    parser.add_argument("prompt")
    parser.add_argument("workspaces", nargs="+", metavar="workspace", help="a folder's absolute path")
    args = parser.parse_args()
    if not args.socket:
        parser.error("pass --socket or set AGENTHOST_SOCKET; `agenthost status` shows the path")

    failures = 0
    with grpc.insecure_channel(f"unix:{args.socket}") as channel, ThreadPoolExecutor(len(args.workspaces)) as pool:
        agents = AgentServiceStub(channel)
        outcomes = pool.map(lambda workspace: ask(agents, workspace, args.agent, args.prompt), args.workspaces)
        for workspace, outcome in zip(args.workspaces, outcomes, strict=True):
            print(f"{workspace}: {printable(outcome.text)}", file=sys.stdout if outcome.completed else sys.stderr)
            failures += not outcome.completed
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
