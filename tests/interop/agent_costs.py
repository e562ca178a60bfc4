"""What the real Claude Code costs under the host, as ratios from one run. It is no part of CI: run it by name.

    AGENTHOST_TEST_BIN=target/release/agenthost pytest -s tests/interop/agent_costs.py

The two sides of a ratio take turns, so that a change in the machine's load falls on both. It needs Linux, for PSS.
"""

import statistics
import time
from collections.abc import Callable

import pytest
from agenthost.v1 import terminal_service_pb2 as terminal_pb

from support.conversation import Conversation, open_conversation, status
from support.releases import RELEASES
from support.sleep import is_asleep, kept_awake, terminal_processes
from support.waiting import wait_for

WAKES = 7
ASKS = 15
# An agent that has just replied is still busy with that turn's bookkeeping.
SETTLE_SECONDS = 1


def millis(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return (time.monotonic() - began) * 1000


def mebibytes(agent: Conversation) -> float:
    return sum(process.memory_full_info().pss for process in terminal_processes(agent)) / 2**20


def report(what: str, ours: list[float], baseline: list[float], unit: str, target: float) -> None:
    median, base = statistics.median(ours), statistics.median(baseline)
    verdict = "met" if median / base <= target else "MISSED"
    figures = f"{median:.1f} / {base:.1f} {unit}, medians of {len(ours)}"
    print(f"\n{what}: {median / base:.4f} ({figures}). Target {target}: {verdict}")


@pytest.mark.timeout(900)
def test_hibernation() -> None:
    cold, woken, idle, asleep = [], [], [], []
    with open_conversation("claude") as agent:
        terminals = agent.host.terminals
        # The first start fills caches that every later one finds.
        agent.launch()
        for _ in range(WAKES):
            terminals.DisposeTerminal(terminal_pb.DisposeTerminalRequest(terminal_id=agent.terminal_id))
            cold.append(millis(lambda: agent.launch(hibernate_after={"nanos": 100_000_000})))
            with kept_awake(agent):
                assert status(agent.ask("hello")) == "COMPLETED"
                time.sleep(SETTLE_SECONDS)
                idle.append(mebibytes(agent))
            wait_for(lambda: is_asleep(agent), "the agent to hibernate", agent.host.describe)
            asleep.append(mebibytes(agent))
            # A write returns when the agent is ready, as a launch does.
            woken.append(millis(lambda: agent.host.write(agent.terminal_id, "x")))
    report("memory, hibernated / idle", asleep, idle, "MiB", 0.02)
    report("time to be ready, wake / cold launch", woken, cold, "ms", 1.2)


@pytest.mark.timeout(900)
def test_warm_ask() -> None:
    # Each has a home of its own, so that `--continue` does not find the hosted conversation.
    with open_conversation("claude") as hosted, open_conversation("claude") as plain:

        def ask() -> None:
            assert "MOCK-REPLY" in hosted.host.sandbox.agenthost("ask", "claude", "hello").stdout

        def print_mode(*options: str) -> None:
            done = plain.host.sandbox.run(RELEASES["claude"].program(), "-p", *options, "hello", env=plain.env)
            assert "MOCK-REPLY" in done.stdout

        hosted.launch()
        ask()
        print_mode()
        asks, runs = [], []
        for _ in range(ASKS):
            time.sleep(SETTLE_SECONDS)
            asks.append(millis(ask))
            time.sleep(SETTLE_SECONDS)
            runs.append(millis(lambda: print_mode("--continue")))
    report("time to a reply, warm `agenthost ask` / `claude -p --continue`", asks, runs, "ms", 0.3)
