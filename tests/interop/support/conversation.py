"""One real agent in its own sandbox, with the calls that an automation would make."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import grpc
from agenthost.v1 import agent_service_pb2 as agent_pb
from agenthost.v1 import binding_pb2 as binding_pb
from agenthost.v1 import question_pb2 as question_pb
from agenthost.v1 import terminal_service_pb2 as terminal_pb
from google.rpc import error_details_pb2, status_pb2

from support import agents, homes
from support.host import Host, start_host
from support.model import Model, start_model
from support.releases import IN_A_TERMINAL, OVER_ACP, RELEASES
from support.sandbox import open_sandbox
from support.speakers import SPEAKERS, Speaker
from support.waiting import PATIENCE, wait_for

NEEDS_INSTALLED_HOOKS = {"gemini", "grok", "kimi"}


def chosen_agents() -> list[str]:
    chosen = os.environ.get("AGENTHOST_TEST_AGENTS", "claude,codex,gemini")
    groups = {"all": IN_A_TERMINAL, "all-acp": OVER_ACP}
    return [name for word in chosen.split(",") for name in groups.get(word, [word])]


def new_tag() -> str:
    """A word by which one prompt is found in the model's log."""
    return f"tag{uuid.uuid4().hex[:10]}"


def status(turn: agent_pb.Turn) -> str:
    return binding_pb.TurnStatus.Name(turn.status).removeprefix("TURN_STATUS_")


def reason_of(error: grpc.RpcError) -> str:
    details = status_pb2.Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"]).details
    info = error_details_pb2.ErrorInfo()
    assert any(detail.Unpack(info) for detail in details)
    return info.reason


@dataclass
class Conversation:
    agent_id: str
    host: Host
    model: Model
    env: agents.Env
    home: str = homes.CLEAN
    release: str = ""
    terminal_id: str = field(default="", init=False)

    @property
    def acp(self) -> Speaker | None:
        """What it does over ACP, if that is how it runs."""
        return SPEAKERS.get(self.release)

    def launch(self, **options: Any) -> agent_pb.GetOrCreateResponse:
        # An agent that has no other way needs no flag.
        options.setdefault("acp", self.release.endswith("-acp"))
        request = agent_pb.GetOrCreateRequest(
            workspace_id=self.host.workspace, agent_id=self.agent_id, env=self.env, **options
        )
        request.timeout.FromSeconds(2 * int(PATIENCE))
        call = self.host.agents.GetOrCreate.future(request)
        if self.home == homes.LIVED_IN:
            wait_for(lambda: self._narrow_terminals() or call.done(), "the launch to open a terminal")
        response = call.result()
        self.terminal_id = response.binding.terminal_id
        return response

    def _narrow_terminals(self) -> bool:
        """A launch takes no size, so this does what a client that attaches at once does."""
        listed = self.host.terminals.ListTerminals(terminal_pb.ListTerminalsRequest(workspace_id=self.host.workspace))
        for terminal in listed.terminals:
            request = terminal_pb.ResizeTerminalRequest(
                terminal_id=terminal.terminal_id, cols=homes.COLUMNS, rows=homes.ROWS
            )
            try:
                self.host.terminals.ResizeTerminal(request)
            except grpc.RpcError:
                return False
        return bool(listed.terminals)

    def binding(self) -> binding_pb.Binding:
        [binding] = self.host.bindings()
        return binding

    def send(self, text: str, **options: Any) -> agent_pb.Turn:
        return self.host.agents.Prompt(agent_pb.PromptRequest(terminal_id=self.terminal_id, text=text, **options)).turn

    def wait(self, turn: agent_pb.Turn, seconds: float = PATIENCE) -> agent_pb.Turn:
        request = agent_pb.WaitForTurnRequest(turn_id=turn.turn_id)
        request.timeout.FromMilliseconds(int(seconds * 1000))
        return self.host.agents.WaitForTurn(request).turn

    def ask(self, text: str, **options: Any) -> agent_pb.Turn:
        return self.wait(self.send(text, **options))

    def questions(self) -> list[question_pb.Question]:
        return list(
            self.host.agents.ListQuestions(agent_pb.ListQuestionsRequest(terminal_id=self.terminal_id)).questions
        )

    def respond(self, question: question_pb.Question | None = None, **response: Any) -> None:
        question_id = (question or self.binding()).question_id
        self.host.agents.Respond(
            agent_pb.RespondRequest(terminal_id=self.terminal_id, question_id=question_id, **response)
        )

    def requests_with(self, tag: str) -> list[dict[str, Any]]:
        """What the model was asked in the conversation itself, not for a title or the like."""
        return [request for request in self.model.requests() if request["tools"] and tag in request["text"]]

    def wait_for_model(self, tag: str) -> None:
        wait_for(lambda: self.requests_with(tag), "the prompt to reach the model")


def assert_answered(agent: Conversation, turn: agent_pb.Turn, tag: str) -> str:
    """The model got the prompt once, and the turn has the model's reply to it. Returns the text that it got."""
    assert status(turn) == "COMPLETED", turn
    [request] = agent.requests_with(tag)
    assert turn.reply.strip().endswith(request["reply"]["text"])
    assert turn.reply.count("MOCK-") <= 1
    return request["text"]


def start_and_reach_model(agent: Conversation, keyword: str) -> agent_pb.Turn:
    tag = new_tag()
    turn = agent.send(f"{tag} {keyword}")
    agent.wait_for_model(tag)
    wait_for(lambda: status(agent.wait(turn, 0.05)) == "RUNNING", "the turn to run")
    return turn


@contextlib.contextmanager
def open_conversation(name: str, trusted: bool = True, home: str = homes.CLEAN) -> Iterator[Conversation]:
    """The agent is set up, and not yet launched. `name` is one of `RELEASES`."""
    agent_id = RELEASES[name].agent_id
    with contextlib.ExitStack() as stack:
        sandbox = stack.enter_context(open_sandbox())
        if home == homes.LIVED_IN:
            sandbox.env |= homes.HOST_ENV
        model = stack.enter_context(start_model(sandbox.root / "model.jsonl"))
        host = stack.enter_context(start_host(sandbox))
        env = agents.set_up(name, sandbox, model.url, trusted=None if trusted else [])
        # The mock refuses to be a proxy, which keeps update checks and the like on loopback.
        env |= {"HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1,localhost"}
        if home == homes.LIVED_IN:
            env |= homes.move_in(agent_id, sandbox.home)
        if name in NEEDS_INSTALLED_HOOKS:
            sandbox.agenthost("hooks", "install", agent_id)
        yield Conversation(agent_id, host, model, env, home, name)
