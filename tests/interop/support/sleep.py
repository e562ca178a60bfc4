"""An agent that may hibernate: what is left of it, and how it is kept awake."""

import contextlib
from collections.abc import Iterator

import psutil
from agenthost.v1 import terminal_service_pb2 as terminal_pb

from support.conversation import Conversation


def terminal_processes(agent: Conversation) -> list[psutil.Process]:
    """Those that started in its terminal, each with `info["cmdline"]`."""
    found = []
    for process in agent.host.sandbox.processes():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("AGENTHOST_TERMINAL_ID") == agent.terminal_id:
                process.info = {"cmdline": process.cmdline()}
                found.append(process)
    return found


@contextlib.contextmanager
def kept_awake(agent: Conversation) -> Iterator[None]:
    """Views its terminal meanwhile."""
    viewer = agent.host.terminals.StreamOutput(terminal_pb.StreamOutputRequest(terminal_id=agent.terminal_id))
    try:
        next(viewer)
        yield
    finally:
        viewer.cancel()


def is_asleep(agent: Conversation) -> bool:
    """Its binding says so, and all that is left of its terminal is one stopped process."""
    if not agent.binding().hibernated:
        return False
    try:
        return [process.status() for process in terminal_processes(agent)] == [psutil.STATUS_STOPPED]
    except psutil.NoSuchProcess:
        return False
