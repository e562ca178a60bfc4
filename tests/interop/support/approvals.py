"""Parallel calls, and a caller that gives each its own verdict."""

import itertools
import re
from collections.abc import Mapping
from functools import partial

import grpc
from agenthost.v1 import agent_service_pb2 as agent_pb
from agenthost.v1 import question_pb2 as question_pb

from support.conversation import Conversation, reason_of, status
from support.crashes import retried

REASON = "not this one"


def files_of(question: question_pb.Question) -> set[str]:
    """Several where one question stands for several calls, each on a line."""
    if question.kind == question_pb.QUESTION_KIND_SCREEN:
        return {re.findall(r"touch ([^\s`]+)", question.text)[-1]}
    return {line.split()[-1] for line in question.text.splitlines()}


def give(agent: Conversation, question: question_pb.Question, is_allowed: bool) -> None:
    verdict = {"approve": {}} if is_allowed else {"deny": {"reason": REASON if question.takes_reason else ""}}
    tries = itertools.count()

    def respond() -> None:
        is_repeat = next(tries) > 0
        try:
            agent.respond(question, **verdict)
        except grpc.RpcError as error:
            # A host that died before it could say so may have delivered the answer.
            if not is_repeat or error.code() == grpc.StatusCode.UNAVAILABLE or reason_of(error) != "STALE_QUESTION":
                raise

    retried(agent, respond)
    assert question.question_id not in [still.question_id for still in retried(agent, agent.questions)]


def answer_all(
    agent: Conversation, turn: agent_pb.Turn, verdicts: Mapping[str, bool], latest_first: bool = False
) -> tuple[agent_pb.Turn, set[str]]:
    """Follows the turn to its end. Returns it, and the files whose calls were approved."""
    # These can put another call's dialog first just after they have shown one.
    approved, may_be_gone = set(), agent.release in ("gemini", "copilot")
    while status(turn := retried(agent, partial(agent.wait, turn))) == "WAITING":
        question = turn.questions[-1 if latest_first else 0]
        is_allowed = all(verdicts[file] for file in files_of(question))
        try:
            give(agent, question, is_allowed)
        except grpc.RpcError as refusal:
            if not may_be_gone or reason_of(refusal) != "STALE_QUESTION":
                raise
            continue
        if is_allowed:
            approved |= files_of(question)
        else:
            # By keys, a denial may also end the turn.
            may_be_gone = True
    return turn, approved


def touched(agent: Conversation, names: Mapping[str, bool]) -> set[str]:
    return {name for name in names if (agent.host.sandbox.project / name).exists()}
