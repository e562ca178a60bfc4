"""The real Claude Code outlives its host."""

import pytest
from agenthost.v1 import binding_pb2 as binding_pb

from support.conversation import new_tag, open_conversation
from support.host import start_host
from support.waiting import wait_for


@pytest.mark.parametrize("ends_with_no_host", [False, True])
def test_claude_finishes_its_turn_across_a_kill_and_the_next_host_has_the_reply(ends_with_no_host: bool) -> None:
    with open_conversation("claude") as talk:
        before = talk.launch().binding
        sandbox, tag = talk.host.sandbox, new_tag()
        turn = talk.send(f"MOCK_SLOW=8 {tag}")
        talk.wait_for_model(tag)
        assert talk.wait(turn, 0).status == binding_pb.TURN_STATUS_RUNNING
        talk.host.crash()
        if ends_with_no_host:
            spool = sandbox.socket.with_name(f"{sandbox.socket.name}.spool")
            wait_for(lambda: any(b'"Stop"' in hook.read_bytes() for hook in spool.glob("[0-9]*")), "the spooled stop")

        with start_host(sandbox) as talk.host:
            after = talk.binding()
            assert (after.pid, after.agent_session_id) == (before.pid, before.agent_session_id)
            finished = talk.wait(turn)
            assert finished.status == binding_pb.TURN_STATUS_COMPLETED
            [request] = talk.requests_with(tag)
            assert finished.reply.startswith("tick")
            assert finished.reply.endswith(request["reply"]["text"])
            assert talk.ask("and another").status == binding_pb.TURN_STATUS_COMPLETED
