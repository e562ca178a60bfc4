"""The client's methods."""

from __future__ import annotations

import os
import warnings
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import datetime
from typing import TYPE_CHECKING, Self, Unpack

import grpc

from .. import _address, _paths, _requests, v1
from .._clock import Deadline, Span, seconds
from .._errors import AgentHostError, invalid
from .._paths import StrPath
from .._requests import AskOptions, LaunchOptions, PromptOptions, Response, RunOptions
from .._results import Outcome
from .._schema import Schema, SchemaSource
from .._ssh import Ssh
from ..v1.host_service_pb2_grpc import HostServiceStub
from ..v1.process_service_pb2_grpc import ProcessServiceStub
from ..v1.terminal_service_pb2_grpc import TerminalServiceStub
from ..v1.ui_session_service_pb2_grpc import UiSessionServiceStub
from . import launch, turns
from .connection import Connection, Reply, Request
from .job import Job
from .runtime import QuestionHandler, rpc
from .watch import AsyncWatch

if TYPE_CHECKING:
    from ..v1.agent_service_pb2_grpc import AgentServiceAsyncStub
    from ..v1.host_service_pb2_grpc import HostServiceAsyncStub
    from ..v1.process_service_pb2_grpc import ProcessServiceAsyncStub
    from ..v1.terminal_service_pb2_grpc import TerminalServiceAsyncStub
    from ..v1.ui_session_service_pb2_grpc import UiSessionServiceAsyncStub


class AsyncClient:
    """A handle on one host. It connects at its first call, and again after a restart of the host.

    A turn that did not complete is no error: read its `status`. A call that is interrupted leaves its turn running.
    """

    def __init__(
        self,
        host: str | None = None,
        *,
        socket: StrPath | None = None,
        state_dir: StrPath | None = None,
        token: str | None = None,
        token_file: StrPath | None = None,
        ca_cert: StrPath | None = None,
        start: bool = True,
        binary: StrPath | None = None,
        patience: Span = 30,
    ) -> None:
        """With no argument, it is the host that the command line would use.

        If no local host runs and `start` is true, `binary` starts one: by default AGENTHOST_BIN, else `agenthost` on
        PATH. `patience` is how long the host may be away before a call fails.
        """
        if host and socket:
            raise invalid("Both `host` and `socket` are given. Leave one out.")
        url = host or (None if socket else os.environ.get("AGENTHOST_HOST"))
        address: _address.Address
        if url and url.startswith("ssh:"):
            address = Ssh(url)
        elif url:
            token_path = _paths.given(token_file, "AGENTHOST_TOKEN_FILE")
            address = _address.Tcp(url, token, token_path, _paths.given(ca_cert, "AGENTHOST_CA_CERT"))
        else:
            program = os.fspath(binary or os.environ.get("AGENTHOST_BIN") or "agenthost")
            address = _address.Local(
                _paths.given(socket, "AGENTHOST_SOCKET"),
                _paths.given(state_dir, "AGENTHOST_STATE_DIR"),
                program if start else None,
            )
        self._connection = Connection(address, seconds(patience))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Ends the connection, and no agent."""
        await self._connection.close()

    async def ask(
        self,
        agent: str,
        text: str,
        *,
        on_question: QuestionHandler | None = None,
        keep_waiting: bool = False,
        timeout: Span | None = None,
        **options: Unpack[AskOptions],
    ) -> v1.Turn:
        """Reuses or launches an agent, prompts it once, and returns the turn as `wait` does."""
        _requests.check_names(options, AskOptions.__optional_keys__)
        connection, deadline = self._connection, Deadline(timeout)
        wanted, prompt = _requests.launch(agent, options, connection.is_local), _requests.prompt(text, options)
        await connection.reach()
        await launch.check_prompt(connection, prompt)
        found = await launch.get_or_create(connection, wanted, bool(options.get("cwd")))
        _warn_of_ignored(found)
        prompt.terminal_id = found.binding.terminal_id
        if connection.is_local and prompt.terminal_id == os.environ.get("AGENTHOST_TERMINAL_ID"):
            message = (
                f"The {agent} in terminal {prompt.terminal_id} is the one that runs this program, so the prompt would "
                f'wait behind the program itself. To get another {agent}, give it a name, such as name="helper".'
            )
            raise AgentHostError(message, "ASKS_ITSELF", grpc.StatusCode.FAILED_PRECONDITION)
        turn = (await connection.call(connection.agents.Prompt, prompt)).turn
        return await turns.wait(connection, turn.turn_id, deadline, on_question, keep_waiting)

    async def run(
        self,
        agent: str,
        text: str,
        *,
        schema: SchemaSource | None = None,
        on_question: QuestionHandler | None = None,
        timeout: Span | None = None,
        **options: Unpack[RunOptions],
    ) -> Outcome:
        """Does one task in an agent of its own, and leaves nothing running.

        The same `request_id` picks up the same job or returns its result, for a day. Questions are denied, unless
        `on_question`, `allow` or `otherwise` says else. `timeout` ends the wait, and `max_time` the job.
        """
        _requests.check_names(options, RunOptions.__optional_keys__)
        job = Job(self._connection, agent, text, None if schema is None else Schema(schema), on_question, options)
        return await job.run(Deadline(timeout))

    async def get_or_create(self, agent: str, **options: Unpack[LaunchOptions]) -> v1.Binding:
        """Returns a matching live agent, or launches exactly one. A policy holds for all of its turns."""
        _requests.check_names(options, LaunchOptions.__optional_keys__)
        request = _requests.launch(agent, options, self._connection.is_local)
        if policy := _requests.policy(options):
            request.policy.CopyFrom(policy)
        await self._connection.reach()
        found = await launch.get_or_create(self._connection, request, bool(options.get("cwd")))
        _warn_of_ignored(found)
        return found.binding

    async def prompt(self, terminal_id: str, text: str, **options: Unpack[PromptOptions]) -> v1.Turn:
        """Queues a prompt, and returns at once. `wait` and `stream` follow the turn."""
        _requests.check_names(options, PromptOptions.__optional_keys__)
        request = _requests.prompt(text, options)
        request.terminal_id = terminal_id
        await self._connection.reach()
        await launch.check_prompt(self._connection, request)
        return (await self._connection.call(self.agents.Prompt, request)).turn

    async def wait(
        self,
        turn_id: str,
        *,
        on_question: QuestionHandler | None = None,
        keep_waiting: bool = False,
        timeout: Span | None = None,
    ) -> v1.Turn:
        """Returns the turn once it has ended, needs a person, or has outlasted `timeout`.

        `on_question` is called once for each question, and returns a response, or None to leave it to a person.
        With `keep_waiting`, the wait goes on until that person has answered.
        """
        await self._connection.reach()
        return await turns.wait(self._connection, turn_id, Deadline(timeout), on_question, keep_waiting)

    def stream(self, turn_id: str, *, cursor: str = "") -> AsyncGenerator[v1.WatchTurnResponse, None]:
        """Each event of a turn once, from its start or after `cursor`, up to `ended`. An ended turn is replayed."""
        return turns.stream(self._connection, turn_id, cursor)

    async def cancel(self, turn_id: str) -> v1.Turn:
        """Withdraws a queued turn, or interrupts a running one."""
        return (await self.call(self.agents.CancelTurn, v1.CancelTurnRequest(turn_id=turn_id), repeat=True)).turn

    async def respond(self, question: v1.Question, response: Response) -> None:
        """Answers this very question. If it is closed, the reason is STALE_QUESTION."""
        await self.call(self.agents.Respond, _requests.respond(question, response), repeat=True)

    async def dispose(self, terminal_id: str) -> None:
        """Closes a terminal, and returns when its processes are gone."""
        await self._connection.reach()
        await self._connection.dispose(terminal_id)

    def history(
        self,
        *,
        workspace: StrPath | None = None,
        terminal_id: str = "",
        agent_session_id: str = "",
        since: datetime | None = None,
    ) -> AsyncGenerator[v1.Turn, None]:
        """Turns, latest first, open ones too. By default those of every workspace. Pages are fetched as needed."""
        request = v1.ListTurnsRequest(
            workspace_id=self._workspace_id(workspace) or "",
            terminal_id=terminal_id,
            agent_session_id=agent_session_id,
            since=_requests.timestamp(since),
        )
        return turns.history(self._connection, request)

    def watch(self, workspace: StrPath | None = None) -> AsyncWatch:
        """Follows the live agents of one workspace, or by default of all."""
        return AsyncWatch(self._connection, self._workspace_id(workspace))

    async def status(self) -> v1.GetStatusResponse:
        return await self.call(self.host.GetStatus, v1.GetStatusRequest(), repeat=True)

    async def call(
        self, method: rpc.UnaryUnaryMultiCallable[Request, Reply], request: Request, *, repeat: bool = False
    ) -> Reply:
        """Makes any call, such as `client.agents.ListAgents`. Set `repeat` if it is safe to make it twice."""
        connection = self._connection
        await connection.reach()
        if repeat:
            return await connection.call(method, request)
        await connection.settle()
        return await connection.call_once(method, request)

    async def call_stream(
        self, method: rpc.UnaryStreamMultiCallable[Request, Reply], request: Request
    ) -> AsyncGenerator[Reply, None]:
        """Opens any stream, such as `client.terminals.StreamOutput`. It is not opened again."""
        await self._connection.reach()
        await self._connection.settle()
        async with aclosing(self._connection.stream(method, request)) as messages:
            async for message in messages:
                yield message

    @property
    def agents(self) -> AgentServiceAsyncStub:
        return self._connection.agents

    @property
    def terminals(self) -> TerminalServiceAsyncStub:
        return TerminalServiceStub(self._connection.channel)

    @property
    def processes(self) -> ProcessServiceAsyncStub:
        return ProcessServiceStub(self._connection.channel)

    @property
    def ui_sessions(self) -> UiSessionServiceAsyncStub:
        return UiSessionServiceStub(self._connection.channel)

    @property
    def host(self) -> HostServiceAsyncStub:
        return HostServiceStub(self._connection.channel)

    def _workspace_id(self, workspace: StrPath | None) -> str | None:
        return None if workspace is None else _requests.workspace(workspace, self._connection.is_local)


def _warn_of_ignored(found: v1.GetOrCreateResponse) -> None:
    for field in found.ignored:
        what = {"initial_command": "`command`", "policy": "the policy"}.get(field, f"`{field}`")
        message = f"A live agent was reused, so {what} had no effect. A new `name` or `reuse_key` launches another."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
