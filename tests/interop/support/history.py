"""A turn's events, and what the mock model counted for it."""

import contextlib
import threading
from collections import Counter

import grpc
from agenthost.v1 import agent_service_pb2 as agent_pb

from support.conversation import Conversation, status
from support.waiting import PATIENCE

Event = agent_pb.WatchTurnResponse
TOKEN_KINDS = ("input", "output", "cache_read", "cache_write")
# Qwen Code offers its tools in these too. They come between turns, and are no part of one.
HOUSEKEEPING = ("[SUGGESTION MODE", "Managed memory has", "Memory directory:")


class Follower:
    """Reads a turn's events as they come. `resume` goes on from its cursor on another host."""

    def __init__(self, agent: Conversation, turn: agent_pb.Turn) -> None:
        self.events: list[Event] = []
        self._agent, self._turn_id = agent, turn.turn_id
        self._thread = self._start()

    def _start(self) -> threading.Thread:
        cursor = self.events[-1].cursor if self.events else ""
        stream = self._agent.host.agents.WatchTurn(agent_pb.WatchTurnRequest(turn_id=self._turn_id, cursor=cursor))

        def receive() -> None:
            with contextlib.suppress(grpc.RpcError):
                for event in stream:
                    if not event.HasField("heartbeat"):
                        self.events.append(event)

        thread = threading.Thread(target=receive, daemon=True)
        thread.start()
        return thread

    def resume(self) -> None:
        self._thread.join(PATIENCE)
        if not any(event.HasField("ended") for event in self.events):
            self._thread = self._start()

    def finish(self) -> list[Event]:
        self._thread.join(PATIENCE)
        assert self.events
        assert self.events[-1].HasField("ended"), self.events
        return self.events


def outline(events: list[Event]) -> list[str]:
    """The kind of each event. A run of text is its words, since agents cut it into pieces as they like."""
    kinds: list[str] = []
    for before, event in zip([Event(), *events], events, strict=False):
        if not event.HasField("text"):
            kinds.append(event.WhichOneof("event") or "")
        elif before.HasField("text"):
            kinds[-1] += event.text
        else:
            kinds.append(event.text)
    return kinds


def approve_all(agent: Conversation, turn: agent_pb.Turn) -> agent_pb.Turn:
    while status(turn := agent.wait(turn)) == "WAITING":
        agent.respond(turn.questions[0], approve=agent_pb.Approve())
    return turn


def assert_usage_is_the_models(
    agent: Conversation, turn: agent_pb.Turn, least_requests: int, since: float = 0, is_counted: bool = True
) -> None:
    """Requests with no tools, as for a title, are in no agent's account of a turn.

    Where the agent gives no account, or one that lacks a part, no tokens may be on record.
    """
    began, ended = (stamp.ToNanoseconds() / 1e9 for stamp in (turn.created_at, turn.ended_at))
    began = since or began
    requests = [
        request
        for request in agent.model.requests()
        if began <= request["time"] <= ended and request["tools"] and not request["text"].startswith(HOUSEKEEPING)
    ]
    answered = [request for request in requests if request["reply"]["status"] == 200]
    assert len(answered) >= least_requests
    counts = [Counter(it["reply"]["tokens"]) for it in answered]
    total = sum(counts if is_counted and (not agent.acp or agent.acp.counts_tokens) else [], Counter[str]())
    assert [getattr(turn.usage, f"{kind}_tokens") for kind in TOKEN_KINDS] == [total[kind] for kind in TOKEN_KINDS]
