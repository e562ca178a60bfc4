"""Many rounds of parallel calls with random verdicts. Outside CI.

AGENTHOST_TEST_AGENTS=claude,codex pytest -s tests/interop/parallel_rounds.py

With HOST_LIFE=3, each host is killed within 3 seconds.
"""

import os
import random
from collections import Counter
from functools import partial

import pytest

from support.approvals import answer_all, touched
from support.conversation import chosen_agents, new_tag, open_conversation, status
from support.crashes import SEED, crashing_hosts, retried

ROUNDS = int(os.environ.get("ROUNDS", "200"))


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("agent_id", chosen_agents())
def test_exactly_the_approved_calls_run(agent_id: str) -> None:
    dice, counts = random.Random(SEED), Counter[str]()
    with open_conversation(agent_id) as agent, crashing_hosts(agent, counts):
        retried(agent, agent.launch)
        for _ in range(ROUNDS):
            verdicts = {new_tag(): dice.random() < 0.5 for _ in range(dice.choice([2, 3]))}
            turn = retried(agent, partial(agent.send, f"MOCK_TOUCH({','.join(verdicts)})", request_id=new_tag()))
            turn, approved = answer_all(agent, turn, verdicts, latest_first=dice.random() < 0.5)
            wanted, ran = {name for name in verdicts if verdicts[name]}, touched(agent, verdicts)
            counts.update(calls=len(verdicts), approved=len(approved), unapproved_ran=len(ran - approved))
            counts.update(lost=len(wanted - ran), unfinished=status(turn) != "COMPLETED")
    print(f"\n{agent_id}, seed {SEED}, {ROUNDS} rounds: {dict(counts)}")
    assert (counts["unapproved_ran"], counts["lost"], counts["unfinished"]) == (0, 0, 0)
