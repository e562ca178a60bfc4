"""What the process table shows of an agent that may hibernate."""

import contextlib

import psutil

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


def is_asleep(agent: Conversation) -> bool:
    """Its binding says so, and all that is left in its terminal's session is one stopped process."""
    if not agent.binding().hibernated:
        return False
    try:
        return [process.status() for process in terminal_processes(agent)] == [psutil.STATUS_STOPPED]
    except psutil.NoSuchProcess:
        return False
