"""The conformance suite's part that only agents over ACP have. AGENTHOST_TEST_AGENTS picks them."""

import os
import re
import signal

import grpc
import pytest
from agenthost.v1 import agent_service_pb2 as agent_pb

from support import agents
from support.conversation import Conversation, assert_answered, chosen_agents, new_tag, open_conversation, status
from support.history import approve_all
from support.host import start_host
from support.model import Model
from support.sandbox import Sandbox
from support.sleep import terminal_processes
from support.speakers import SPEAKERS, Subagents
from support.waiting import wait_for

CHOSEN = [name for name in chosen_agents() if name in SPEAKERS]
DETACHING = [name for name in CHOSEN if SPEAKERS[name].subagents == Subagents.DETACHED]

if DETACHING:

    @pytest.mark.parametrize("release", DETACHING)
    def test_a_subagent_that_outlasts_its_turn_gets_into_no_reply_and_leaves_no_part_count(release: str) -> None:
        with open_conversation(release) as agent:
            agent.launch()
            turn = approve_all(agent, agent.send("MOCK_SUBAGENT"))
            assert (status(turn), turn.reply, turn.HasField("usage")) == ("COMPLETED", "MOCK-AFTER-TOOL", False)
            agent.wait_for_model("subtask")
            # The subagent streams for three seconds, so this turn is open as it speaks and ends.
            tag = new_tag()
            turn = agent.ask(f"{tag} MOCK_HANG=5")
            # The agent may tell its model of the subagent's end, and get a second reply.
            asked = agent.requests_with(tag)[0]["time"]
            replies = [it["reply"] for it in agent.model.requests() if it["time"] >= asked and it["tools"]]
            assert status(turn) == "COMPLETED", turn
            assert turn.reply in [reply["text"] for reply in replies if not reply["slow"]]


if CHOSEN:

    @pytest.mark.parametrize("release", CHOSEN)
    def test_a_launch_picks_the_model_where_it_can_and_a_killed_bridge_leaves_no_process(release: str) -> None:
        with open_conversation(release) as agent:
            model, tag = SPEAKERS[release].other_model, new_tag()
            if not model:
                with pytest.raises(grpc.RpcError, match=r"takes no model|Model .* not found"):
                    agent.launch(model=agents.OTHER_MODEL)
            agent.launch(model=model)
            assert_answered(agent, agent.ask(tag), tag)
            [request] = agent.requests_with(tag)
            # Its name may have the provider's before it.
            is_used = (re.split("[/:]", model)[-1] or "mock") in request["model"]
            assert is_used != SPEAKERS[release].ignores_model

            os.kill(agent.binding().pid, signal.SIGKILL)
            wait_for(lambda: not terminal_processes(agent), "the agent to go with its bridge")


def test_an_agent_that_the_catalog_lacks_needs_one_line_of_config(sandbox: Sandbox, model: Model) -> None:
    config = sandbox.root / "config.toml"
    config.write_text('[agents.stranger]\nacp = "gemini --acp"\n')
    env = agents.set_up("gemini-acp", sandbox, model.url) | {"HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1"}
    with start_host(sandbox, "--config", config) as host:
        agent, tag = Conversation("stranger", host, model, env), new_tag()
        assert agent.launch().binding.acp
        assert_answered(agent, agent.ask(tag), tag)

        turn = agent.ask("MOCK_TOOL")
        assert (status(turn), "touch mock-tool-ran" in turn.detail) == ("WAITING", True), turn
        agent.respond(approve=agent_pb.Approve())
        assert agent.wait(turn).reply == "MOCK-AFTER-TOOL"
        assert (sandbox.project / "mock-tool-ran").exists()

        turn = agent.ask("MOCK_ERROR")
        assert (status(turn), "mock failure" in turn.detail) == ("FAILED", True), turn
