"""Kills a conversation's host at random moments, for the long runs."""

import contextlib
import os
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import grpc

from support.conversation import Conversation
from support.host import start_host
from support.waiting import wait_for

T = TypeVar("T")

# The longest that a host lives, in seconds. With 0 none is killed.
HOST_LIFE = float(os.environ.get("HOST_LIFE", "0"))
SEED = int(os.environ.get("SEED", random.randrange(1 << 32)))


@contextlib.contextmanager
def crashing_hosts(agent: Conversation, counts: Counter[str]) -> Iterator[None]:
    """The last host ends with this, and takes the agent along."""
    dice, is_over = random.Random(SEED), threading.Event()

    def crash_again_and_again() -> None:
        while HOST_LIFE and not is_over.wait(dice.uniform(0, HOST_LIFE)):
            agent.host.crash()
            agent.host = hosts.enter_context(start_host(agent.host.sandbox))
            counts["hosts_killed"] += 1

    with contextlib.ExitStack() as hosts, ThreadPoolExecutor(1) as pool:
        killer = pool.submit(crash_again_and_again)
        try:
            yield
        finally:
            is_over.set()
            killer.result()


def retried(agent: Conversation, call: Callable[[], T]) -> T:
    """Makes the call again on the next host whenever one dies under it, as a careful caller does."""
    while True:
        host = agent.host
        try:
            return call()
        except grpc.RpcError as error:
            if not HOST_LIFE or error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
        wait_for(lambda dead=host: agent.host is not dead, "the next host")
