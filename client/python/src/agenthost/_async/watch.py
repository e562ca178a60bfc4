"""A watch of the bindings that outlives its connections."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

import grpc

from .. import v1
from .._clock import Deadline, Outage, Span
from .._errors import AgentHostError
from .._mirror import Change, Mirror
from .connection import Connection
from .runtime import sleep


class AsyncWatch:
    """Iterate over it for the changes. It follows the host only meanwhile, and a later loop goes on from there.

    It waits out an outage of any length.
    """

    def __init__(self, connection: Connection, workspace_id: str | None) -> None:
        self.mirror = Mirror()
        self.is_stale = True
        """The mirror may be out of date: outside a loop, and in one until "live"."""
        self._connection = connection
        self._workspace_id = workspace_id
        self._cursor = ""

    def __aiter__(self) -> AsyncGenerator[Change, None]:
        return self._follow(Deadline(None))

    async def until(self, done: Callable[[Mirror], object], timeout: Span | None = None) -> Mirror:
        """Follows the host until the mirror is up to date and satisfies `done`. Fails with WAIT_TIMEOUT."""
        async with aclosing(self._follow(Deadline(timeout))) as changes:
            async for _ in changes:
                if not self.is_stale and done(self.mirror):
                    return self.mirror
        message = "The agents did not reach the state in time. Raise `timeout`, or run `agenthost list`."
        raise AgentHostError(message, "WAIT_TIMEOUT", grpc.StatusCode.DEADLINE_EXCEEDED)

    async def _follow(self, deadline: Deadline) -> AsyncGenerator[Change, None]:
        self.is_stale = True
        await self._connection.reach()
        outage = None
        while not deadline.has_passed:
            try:
                async with aclosing(self._open(deadline)) as messages:
                    async for message in messages:
                        if change := self._take(message):
                            if change.kind == "live":
                                outage = None
                            yield change
            except AgentHostError as error:
                if not error.is_disconnect and error.code != grpc.StatusCode.DEADLINE_EXCEEDED:
                    raise
            finally:
                self.is_stale = True
            if outage is None:
                outage = Outage(None)
                yield Change("stale")
            await sleep(deadline.slice(outage.next_pause()))

    def _open(
        self, deadline: Deadline
    ) -> AsyncGenerator[v1.WatchWorkspaceResponse | v1.WatchAllWorkspacesResponse, None]:
        connection = self._connection
        if self._workspace_id is None:
            everything = v1.WatchAllWorkspacesRequest(cursor=self._cursor, want_synced=True)
            return connection.stream(connection.agents.WatchAllWorkspaces, everything, deadline.left())
        one = v1.WatchWorkspaceRequest(workspace_id=self._workspace_id, cursor=self._cursor, want_synced=True)
        return connection.stream(connection.agents.WatchWorkspace, one, deadline.left())

    def _take(self, message: v1.WatchWorkspaceResponse | v1.WatchAllWorkspacesResponse) -> Change | None:
        self._cursor = message.cursor
        change = self.mirror._apply(message)
        # Release 0.1.0 does not say when a resumed watch has caught up, so there the first heartbeat does.
        if self.is_stale and message.cursor and message.WhichOneof("change") in ("synced", "heartbeat"):
            change = Change("live")
        if change and change.kind == "live":
            self.is_stale = False
        return change
