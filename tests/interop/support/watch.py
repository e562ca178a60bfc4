"""A WatchWorkspace stream that a test reads with a timeout."""

import contextlib
import queue
import threading
from collections.abc import Callable

import grpc
from agenthost.v1 import agent_service_pb2 as agent_pb
from agenthost.v1 import agent_service_pb2_grpc as agent_grpc
from agenthost.v1 import binding_pb2 as binding_pb

from support.waiting import PATIENCE

Change = agent_pb.WatchWorkspaceResponse


class Watch:
    """Subscribed by the time it is made. `seen` holds the changes read so far, without heartbeats."""

    def __init__(self, agents: agent_grpc.AgentServiceStub, workspace_id: str) -> None:
        self.seen: list[Change] = []
        self._arrived: queue.SimpleQueue[Change] = queue.SimpleQueue()
        self._stream = agents.WatchWorkspace(agent_pb.WatchWorkspaceRequest(workspace_id=workspace_id))
        threading.Thread(target=self._receive, daemon=True).start()
        self.snapshot = self.until(lambda change: change.HasField("snapshot"), "the snapshot").snapshot

    def _receive(self) -> None:
        with contextlib.suppress(grpc.RpcError):
            for change in self._stream:
                if not change.HasField("heartbeat"):
                    self._arrived.put(change)

    def until(self, wanted: Callable[[Change], bool], what: str) -> Change:
        while True:
            try:
                change = self._arrived.get(timeout=PATIENCE)
            except queue.Empty:
                raise TimeoutError(f"the watch never showed {what}. It ended with {self.seen[-3:]}") from None
            self.seen.append(change)
            if wanted(change):
                return change

    def until_state(self, state: int) -> binding_pb.Binding:
        name = binding_pb.AgentState.Name(state)
        return self.until(lambda change: change.upserted.state == state, name).upserted

    def until_removed(self) -> agent_pb.Removed:
        return self.until(lambda change: change.HasField("removed"), "a removal").removed

    def states(self) -> list[int]:
        """The states seen so far, a run of the same state counted once."""
        states = [change.upserted.state for change in self.seen if change.HasField("upserted")]
        return [state for at, state in enumerate(states) if at == 0 or state != states[at - 1]]
