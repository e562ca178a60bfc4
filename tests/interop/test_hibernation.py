"""Real agents hibernate, and wake in the same conversation. AGENTHOST_TEST_AGENTS picks them."""

import shutil

import psutil
import pytest

from support import homes
from support.conversation import Conversation, assert_answered, chosen_agents, new_tag, open_conversation, status
from support.host import start_host
from support.sandbox import SYSTEM_PATH
from support.sleep import is_asleep, kept_awake, terminal_processes
from support.speakers import Need
from support.waiting import wait_for

SOON = {"nanos": 300_000_000}
CTRL_B = "\x02"


def wait_until_asleep(agent: Conversation) -> None:
    wait_for(lambda: is_asleep(agent), "the agent to hibernate", agent.host.describe)


def wait_until_kept_awake(agent: Conversation, why: str) -> None:
    def is_explained() -> bool:
        return any(why in entry.reason for entry in agent.host.explain(agent.terminal_id).entries)

    wait_for(is_explained, f"Explain to say {why!r}", agent.host.describe)
    assert not agent.binding().hibernated


def assert_remembers(agent: Conversation, earlier_reply: str) -> str:
    """Asks again, and returns the reply. The model must have been sent the earlier one before the prompt."""
    tag = new_tag()
    turn = agent.ask(tag)
    assert_answered(agent, turn, tag)
    [request] = agent.requests_with(tag)
    assert earlier_reply in request["earlier_replies"]
    return request["reply"]["text"]


@pytest.mark.needs(Need.RESUME)
@pytest.mark.parametrize("home", homes.chosen_homes())
@pytest.mark.parametrize("release", chosen_agents())
def test_an_agent_wakes_in_its_conversation_also_under_another_host(release: str, home: str) -> None:
    with open_conversation(release, home=home) as agent:
        agent.launch(hibernate_after=SOON)
        watch = agent.host.watch()
        # A busy machine may take longer to draw the reply than the agent has before it sleeps.
        with kept_awake(agent):
            reply = agent.ask("hello").reply.strip()
            agent.host.wait_for_screen(agent.terminal_id, reply)
        if agent.acp and agent.acp.uses_tmux and shutil.which("tmux", path=SYSTEM_PATH):
            wait_until_kept_awake(agent, "tmux")
            return
        session = agent.binding().agent_session_id
        wait_until_asleep(agent)
        assert reply in agent.host.screen(agent.terminal_id)
        assert not agent.launch().created

        reply = assert_remembers(agent, reply)
        watch.until(lambda change: change.upserted.hibernated and change.upserted.turns_finished == 2, "its next sleep")
        assert not any(change.HasField("removed") for change in watch.seen)
        wait_until_asleep(agent)

        agent.host.crash()
        with start_host(agent.host.sandbox) as agent.host:
            assert_remembers(agent, reply)
            assert agent.binding().agent_session_id == session


def test_a_background_shell_keeps_claude_awake_and_an_mcp_server_does_not() -> None:
    with open_conversation("claude") as agent:
        sandbox = agent.host.sandbox
        homes.merge(sandbox.home / ".claude.json", {"mcpServers": {"own": homes.MCP_SERVER}})
        agent.launch(hibernate_after=SOON)

        def running(word: str) -> psutil.Process | None:
            return next((it for it in terminal_processes(agent) if word in it.info["cmdline"]), None)

        server = wait_for(lambda: running(homes.MCP_SERVER["args"][0]), "the MCP server")
        turn = agent.ask("MOCK_TOOL=300")
        assert status(turn) == "WAITING", turn
        agent.respond(approve={})
        shell = wait_for(lambda: running("300"), "the tool to run")
        agent.host.wait_for_screen(agent.terminal_id, "ctrl+b")
        agent.host.write(agent.terminal_id, CTRL_B)
        assert status(agent.wait(turn)) == "COMPLETED"
        wait_until_kept_awake(agent, "background tasks")

        shell.kill()
        wait_until_asleep(agent)
        assert not server.is_running() or server.status() == psutil.STATUS_ZOMBIE
