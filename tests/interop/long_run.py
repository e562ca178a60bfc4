"""Many prompts from concurrent callers to one real agent. It is no part of CI: run it by name.

    pytest -s tests/interop/long_run.py

Each caller calls GetOrCreate and then Prompt, as `agenthost ask` does, so the first calls share one launch. The
mock model's log says what arrived and what was answered. With HOST_LIFE=3, each host is killed within 3 seconds.
"""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from agenthost.v1 import binding_pb2 as binding_pb

from support.conversation import Conversation, chosen_agents, new_tag, open_conversation
from support.crashes import SEED, crashing_hosts, retried
from support.waiting import PATIENCE

PROMPTS = 200
CALLERS = 8


def ask(agent: Conversation, tag: str) -> str | None:
    """The reply, if the turn completed."""
    retried(agent, agent.launch)
    sent = retried(agent, lambda: agent.send(f"{tag} hello", request_id=tag))
    turn = retried(agent, lambda: agent.wait(sent, CALLERS * PATIENCE))
    if turn.status != binding_pb.TURN_STATUS_COMPLETED:
        print(turn)
        return None
    return turn.reply


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("agent_id", chosen_agents())
def test_no_prompt_is_lost_doubled_or_given_anothers_reply(agent_id: str) -> None:
    counts = Counter[str]()
    with open_conversation(agent_id) as agent, crashing_hosts(agent, counts), ThreadPoolExecutor(CALLERS) as callers:
        tags, began = [new_tag() for _ in range(PROMPTS)], time.monotonic()
        replies = list(callers.map(lambda tag: ask(agent, tag), tags))
        seconds = time.monotonic() - began

        faults = Counter(lost=0, doubled=0, wrong_reply=0)
        for tag, reply in zip(tags, replies, strict=True):
            answers = [request["reply"]["text"] for request in agent.requests_with(tag)]
            faults["lost"] += reply is None or not answers
            faults["doubled"] += len(answers) > 1
            faults["wrong_reply"] += reply is not None and reply not in answers
        run = f"{agent_id}, seed {SEED}: {PROMPTS} prompts from {CALLERS} callers in {seconds:.0f} s"
        print(f"\n{run}: {dict(faults) | counts}")
        assert faults.total() == 0
        assert retried(agent, agent.binding).turns_finished == PROMPTS
