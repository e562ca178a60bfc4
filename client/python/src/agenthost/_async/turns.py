"""Follows turns."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from .. import _requests, v1
from .._clock import Deadline, duration
from .._errors import AgentHostError, unreachable
from .._results import is_final
from .connection import Connection
from .runtime import QuestionHandler, consult, sleep

# A long wait is made of calls this long, so that each outage gets the whole of the client's patience.
_WAIT_SLICE = 10
# A turn that waits for a person may gain a question, which nothing announces.
_QUESTION_SLICE = 1


async def wait(
    connection: Connection, turn_id: str, deadline: Deadline, on_question: QuestionHandler | None, keep_waiting: bool
) -> v1.Turn:
    offered: set[str] = set()
    while True:
        request = v1.WaitForTurnRequest(turn_id=turn_id, timeout=duration(deadline.slice(_WAIT_SLICE)))
        turn = (await connection.call(connection.agents.WaitForTurn, request)).turn
        if is_final(turn):
            return turn
        await _complete(connection, turn)
        if deadline.has_passed:
            return turn
        if turn.status != v1.TURN_STATUS_WAITING:
            continue
        # One at a time, since an answer may close the others.
        question = next((it for it in turn.questions if it.question_id not in offered), None)
        if on_question and question:
            offered.add(question.question_id)
            await _offer(connection, question, on_question)
        elif keep_waiting:
            await _wait_for_answer(connection, turn.terminal_id, deadline.slice(_QUESTION_SLICE))
        else:
            return turn


async def stream(connection: Connection, turn_id: str, cursor: str) -> AsyncGenerator[v1.WatchTurnResponse, None]:
    await connection.reach()
    outage = None
    while True:
        request = v1.WatchTurnRequest(turn_id=turn_id, cursor=cursor)
        try:
            async with aclosing(connection.stream(connection.agents.WatchTurn, request)) as messages:
                async for message in messages:
                    outage = None
                    # An empty cursor would start the turn again.
                    cursor = message.cursor or cursor
                    if message.WhichOneof("event") not in (None, "heartbeat"):
                        yield message
                    if message.HasField("ended"):
                        return
            raise unreachable(f"The host at {connection.address.name} ended the stream before the turn.")
        except AgentHostError as error:
            outage = await connection.pause(error, outage)


async def history(connection: Connection, request: v1.ListTurnsRequest) -> AsyncGenerator[v1.Turn, None]:
    await connection.reach()
    # A turn can hold a mebibyte of text, and most readers want only the latest few.
    request.page_size = 32
    while True:
        page = await connection.call(connection.agents.ListTurns, request)
        for turn in page.turns:
            yield turn
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token
        request.page_size = min(request.page_size * 4, 1000)


async def _complete(connection: Connection, turn: v1.Turn) -> None:
    """Fetches the rest of each question that was cut to fit the response."""
    for question in turn.questions:
        if question.truncated:
            request = v1.ListQuestionsRequest(question_id=question.question_id)
            for whole in (await connection.call(connection.agents.ListQuestions, request)).questions:
                question.CopyFrom(whole)


async def _offer(connection: Connection, question: v1.Question, on_question: QuestionHandler) -> None:
    response = await consult(on_question, question)
    if response is None:
        return
    try:
        await connection.call(connection.agents.Respond, _requests.respond(question, response))
    except AgentHostError as error:
        # A person was quicker, or the agent has gone. The turn tells what came of it.
        if error.reason not in ("STALE_QUESTION", "NO_AGENT", "TERMINAL_NOT_FOUND"):
            raise


async def _wait_for_answer(connection: Connection, terminal_id: str, span: float) -> None:
    """WaitForTurn returns at once while a question is open, so the binding is waited on instead."""
    states = [v1.AGENT_STATE_WORKING, v1.AGENT_STATE_IDLE, v1.AGENT_STATE_FAILED]
    request = v1.WaitForStateRequest(terminal_id=terminal_id, states=states, timeout=duration(span))
    try:
        await connection.call_once(connection.agents.WaitForState, request)
    except AgentHostError as error:
        if error.reason != "WAIT_TIMEOUT":
            await sleep(0.05)
