"""One task in an agent of its own, from its launch to the end of its last process.

Every step can be made again under the same request id, so the host's turns are the job's only state. This must agree
with `job.rs` of the Rust client, so that either can pick up the other's job.
"""

import re
import secrets

from .. import _requests, v1
from .._clock import Deadline
from .._errors import AgentHostError, invalid
from .._results import Outcome, add_earlier, is_final
from .._schema import Mismatch, Schema
from . import launch, turns
from .connection import Connection
from .runtime import QuestionHandler

# The first reply, and two more if it does not fit the schema.
_ATTEMPTS = 3
_MAX_ID_BYTES = 200
# The host closes the agent of a caller that has died. With a schema, it gets longer to come back and ask again.
_IDLE_SECONDS = 60
_IDLE_SECONDS_WITH_SCHEMA = 300


class Job:
    def __init__(
        self,
        connection: Connection,
        agent: str,
        text: str,
        schema: Schema | None,
        on_question: QuestionHandler | None,
        options: _requests.RunOptions,
    ) -> None:
        _requests.check_text(text)
        self._connection = connection
        self._schema = schema
        self._text = self._with_instruction(text)
        self._on_question = on_question
        self._options = options
        self._id = options.get("request_id") or secrets.token_hex(6)
        if len(self._id.encode()) > _MAX_ID_BYTES:
            raise invalid("The request id is over 200 bytes. Use a shorter one.")
        self._policy = _requests.policy(options, "ask" if on_question else "deny")

        self._launch = _requests.start(agent, options, connection.is_local, options.get("max_time"))
        self._launch.reuse_key = f"run:{self._id}"
        if branch := options.get("worktree"):
            default = "agenthost/" + re.sub("[^A-Za-z0-9_]", "-", self._id)
            self._launch.worktree = branch if isinstance(branch, str) else default
        if not options.get("keep") and not self._launch.HasField("idle_timeout"):
            self._launch.idle_timeout.FromSeconds(_IDLE_SECONDS_WITH_SCHEMA if schema else _IDLE_SECONDS)
        # Not the turn's terminal, if another caller finished the same job during this launch.
        self._launched: str | None = None

    async def run(self, deadline: Deadline) -> Outcome:
        await self._connection.reach()
        found = await self._find(self._id, self._text)
        turn = found.turn if found.HasField("turn") else await self._start()
        earlier: list[v1.Turn] = []
        while True:
            turn = await turns.wait(self._connection, turn.turn_id, deadline, self._on_question, keep_waiting=True)
            if not is_final(turn):
                return Outcome(turn, self._id)
            outcome = self._judge(turn)
            attempt = len(earlier) + 1
            if outcome.mismatch is None or attempt == _ATTEMPTS:
                break
            again = await self._ask_again(turn.terminal_id, attempt + 1, outcome.mismatch)
            if again is None:
                break
            earlier.append(turn)
            turn = again

        await self._close(turn.terminal_id)
        for one in reversed(earlier):
            add_earlier(outcome.turn, one)
        if not (await self._find(self._id)).has_worktree:
            outcome.turn.worktree = ""
        return outcome

    async def _start(self) -> v1.Turn:
        connection, request = self._connection, self._prompt(self._id, self._text)
        await launch.check_prompt(connection, request)
        found = await launch.get_or_create(connection, self._launch, bool(self._options.get("cwd")))
        self._launched = request.terminal_id = found.binding.terminal_id
        try:
            return (await connection.call(connection.agents.Prompt, request)).turn
        except AgentHostError as error:
            # A request id that another text has taken meanwhile may be running in this very agent.
            if not error.is_disconnect and error.reason != "REQUEST_ID_REUSED":
                await connection.dispose(request.terminal_id)
            raise

    def _judge(self, turn: v1.Turn) -> Outcome:
        if turn.status != v1.TURN_STATUS_COMPLETED:
            return Outcome(turn, self._id)
        try:
            return Outcome(turn, self._id, self._schema.check(turn.reply) if self._schema else turn.reply)
        except Mismatch as fault:
            return Outcome(turn, self._id, mismatch=str(fault))

    async def _ask_again(self, terminal_id: str, attempt: int, fault: str) -> v1.Turn | None:
        """None if the agent is gone."""
        request_id = f"{self._id}#{attempt}"
        found = await self._find(request_id)
        if not found.HasField("turn"):
            text = self._with_instruction(f"Your reply did not fit: {fault}. Do not redo the work.")
            request = self._prompt(request_id, text)
            request.terminal_id = terminal_id
            try:
                return (await self._connection.call(self._connection.agents.Prompt, request)).turn
            except AgentHostError as error:
                # The last means that another caller was first, with other words for the fault.
                if error.reason not in ("TERMINAL_NOT_FOUND", "NO_AGENT", "REQUEST_ID_REUSED"):
                    raise
            found = await self._find(request_id)
        return found.turn if found.HasField("turn") else None

    async def _close(self, terminal_id: str) -> None:
        if self._launched and self._launched != terminal_id:
            await self._connection.dispose(self._launched)
        if not self._options.get("keep"):
            await self._connection.dispose(terminal_id)

    async def _find(self, request_id: str, text: str = "") -> v1.FindTurnResponse:
        request = v1.FindTurnRequest(workspace_id=self._launch.workspace_id, request_id=request_id, text=text)
        return await self._connection.call(self._connection.agents.FindTurn, request)

    def _prompt(self, request_id: str, text: str) -> v1.PromptRequest:
        retry = self._options.get("retry_on_limit", False)
        return v1.PromptRequest(text=text, request_id=request_id, policy=self._policy, retry_on_limit=retry)

    def _with_instruction(self, text: str) -> str:
        return f"{text}\n\n{self._schema.instruction()}" if self._schema else text
