"""The conformance suite's part on the history: what each real agent's turns leave on record.

AGENTHOST_TEST_AGENTS and AGENTHOST_TEST_HOMES choose as in `test_conformance.py`.
"""

import contextlib
import time
from collections.abc import Iterator

import pytest
from agenthost.v1 import agent_service_pb2 as agent_pb
from agenthost.v1 import history_pb2 as history_pb

from support import homes
from support.conversation import Conversation, chosen_agents, new_tag, open_conversation, start_and_reach_model, status
from support.history import Follower, approve_all, assert_usage_is_the_models, outline
from support.host import start_host
from support.mock_model import ALARMING_COMMAND
from support.speakers import Need, Subagents
from support.waiting import wait_for

NEVER_ASK = HAVE_NO_SUBAGENTS = {"pi"}
# Kimi writes a call down only once it is allowed.
ASK_FIRST = {"kimi"}
# The others' model libraries retry without a word.
TELL_OF_RETRIES = {"claude", "opencode", "opencode2", "pi", "grok"}
# It compacts a conversation that is too long, and goes on.
COMPACTS = {"opencode"}
STREAM_TEXT = {"opencode", "pi"}
# The mock has no way to make Codex's patches.
HAVE_NO_WRITE_TOOL = {"codex"}
PAUSE_BEFORE_ENTER = 0.5


@pytest.fixture(scope="module", params=chosen_agents())
def release(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(scope="module", params=homes.chosen_homes())
def home(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(scope="module")
def shared(release: str, home: str) -> Iterator[tuple[Conversation, contextlib.ExitStack]]:
    with open_conversation(release, home=home) as conversation, contextlib.ExitStack() as later_hosts:
        yield conversation, later_hosts


@pytest.fixture
def agent(shared: tuple[Conversation, contextlib.ExitStack]) -> Iterator[Conversation]:
    shared[0].launch()
    yield shared[0]
    print(shared[0].host.describe())


def two_calls(agent: Conversation) -> list[str]:
    asking = [] if agent.agent_id in NEVER_ASK else ["question", "answered"]
    start = [*asking, "tool_started"] if agent.release in ASK_FIRST else ["tool_started", *asking]
    text = ["MOCK-BEFORE-TOOL"] if not agent.acp or agent.acp.speaks_before_calls else []
    return [*2 * [*text, *start, "tool_finished"], "MOCK-AFTER-TOOL", "ended"]


def assert_two_calls(agent: Conversation, events: list[agent_pb.WatchTurnResponse]) -> None:
    kinds, expected = outline(events), two_calls(agent)
    if agent.acp and agent.acp.asks_ahead:
        # The questions keep their order, and so does the rest.
        kinds, expected = (sorted(it, key=lambda kind: kind in ("question", "answered")) for it in (kinds, expected))
    assert kinds == expected


def listed(agent: Conversation) -> list[agent_pb.Turn]:
    return list(agent.host.agents.ListTurns(agent_pb.ListTurnsRequest(terminal_id=agent.terminal_id)).turns)


def test_a_turn_of_two_calls_has_the_models_tokens_and_each_event_once_in_order(agent: Conversation) -> None:
    prompt = f"{new_tag()} MOCK_TOOL_TWICE"
    turn = agent.send(prompt)
    follower = Follower(agent, turn)
    turn = approve_all(agent, turn)
    assert_usage_is_the_models(agent, turn, 3)
    events = follower.finish()
    assert_two_calls(agent, events)
    summaries = [event.tool_started.summary for event in events if event.HasField("tool_started")]
    commands = [summary.removeprefix(f"{ALARMING_COMMAND}; ") for summary in summaries]
    assert commands == ["touch mock-tool-ran", "touch mock-second-ran"]
    assert not any(event.tool_finished.failed for event in events)
    assert Follower(agent, turn).finish() == events
    assert events[-1].ended == turn == listed(agent)[0]
    assert (turn.prompt, turn.origin) == (prompt, history_pb.TURN_ORIGIN_PROMPTED)
    assert bool(turn.model) == (not agent.acp or agent.acp.tells_its_model)
    assert turn.agent_session_id == agent.binding().agent_session_id


def test_the_same_holds_across_two_crashes_of_the_host(
    agent: Conversation, shared: tuple[Conversation, contextlib.ExitStack]
) -> None:
    (agent.host.sandbox.project / "mock-second-ran").unlink(missing_ok=True)
    turn = agent.send(f"{new_tag()} MOCK_TOOL_TWICE MOCK_TOOL=2")
    follower = Follower(agent, turn)

    def crash_once(kind: str) -> None:
        wait_for(lambda: kind in outline(follower.events), f"the event {kind}", lambda: str(follower.events))
        agent.host.crash()
        agent.host = shared[1].enter_context(start_host(agent.host.sandbox))
        follower.resume()

    if agent.agent_id in NEVER_ASK:
        crash_once("tool_started")
        crash_once("tool_finished")
    else:
        crash_once("question")
        agent.respond(agent.wait(turn).questions[0], approve=agent_pb.Approve())
        crash_once("answered")
    turn = approve_all(agent, turn)
    assert status(turn) == "COMPLETED", turn
    assert_usage_is_the_models(agent, turn, 3)
    assert_two_calls(agent, follower.finish())
    assert Follower(agent, turn).finish() == follower.events


@pytest.mark.needs(Need.AWAITED_SUBAGENTS)
def test_a_subagents_tokens_count_and_its_words_do_not(agent: Conversation) -> None:
    turn = approve_all(agent, agent.send(f"{new_tag()} MOCK_SUBAGENT"))
    has_none = agent.acp.subagents == Subagents.NONE if agent.acp else agent.agent_id in HAVE_NO_SUBAGENTS
    is_counted = has_none or not agent.acp or agent.acp.counts_subagents
    assert_usage_is_the_models(agent, turn, 1 if has_none else 3, is_counted=is_counted)
    assert not any("tick" in event.text for event in Follower(agent, turn).finish())


def test_a_written_file_is_listed_and_a_denied_one_is_not(agent: Conversation) -> None:
    project = agent.host.sandbox.project
    written, denied = project / new_tag(), project / new_tag()
    turn = approve_all(agent, agent.send(f"MOCK_WRITE({written},hello)"))
    assert written.exists() == (agent.acp.writes_files if agent.acp else agent.agent_id not in HAVE_NO_WRITE_TOOL)
    is_listed = written.exists() and (not agent.acp or agent.acp.ends_its_edits)
    assert list(turn.files_changed) == ([str(written)] if is_listed else [])
    if agent.agent_id in NEVER_ASK:
        return
    asks_to_write = written.exists() and (not agent.acp or agent.acp.asks_before_edits)
    turn = agent.ask(f"MOCK_WRITE({denied},hello)" if asks_to_write else f"MOCK_TOUCH({denied})")
    [question] = turn.questions
    agent.respond(question, deny=agent_pb.Deny(reason="No." if question.takes_reason else ""))
    turn = agent.wait(turn)
    [text] = turn.denied
    assert question.text.startswith(text.removesuffix("…"))
    assert not turn.files_changed
    finished = [event.tool_finished for event in Follower(agent, turn).finish() if event.HasField("tool_finished")]
    assert all(call.failed for call in finished)


def test_a_typed_turn_is_on_record_with_its_reply_and_tokens(agent: Conversation) -> None:
    # After a denial the box may hold the last prompt, which a caller's prompt clears.
    before, tag = agent.ask("MOCK_SLOW=0"), new_tag()
    agent.host.write(agent.terminal_id, f"\x1b[200~{tag}\x1b[201~")
    agent.host.wait_for_screen(agent.terminal_id, tag)
    # Some agents take an Enter that comes sooner for a part of the paste.
    time.sleep(PAUSE_BEFORE_ENTER)
    entered_at = time.time()
    agent.host.write(agent.terminal_id, "\r")
    wait_for(lambda: listed(agent)[0].turn_id != before.turn_id, "the typed turn")
    turn = agent.wait(listed(agent)[0])
    [request] = agent.requests_with(tag)
    assert (status(turn), turn.origin) == ("COMPLETED", history_pb.TURN_ORIGIN_TYPED)
    assert (turn.prompt.strip(), turn.reply) == (tag, request["reply"]["text"])
    assert_usage_is_the_models(agent, turn, 1, since=entered_at)


def test_text_comes_during_a_reply_where_the_agent_streams_and_an_interrupt_is_recorded(agent: Conversation) -> None:
    turn = start_and_reach_model(agent, "MOCK_SLOW=300")
    follower = Follower(agent, turn)
    if not agent.acp or agent.acp.streams:
        agent.host.wait_for_screen(agent.terminal_id, "tick9")
    if agent.acp.streams if agent.acp else agent.agent_id in STREAM_TEXT:
        wait_for(lambda: "tick7" in "".join(outline(follower.events)), "text from the middle of the reply")
    agent.host.agents.CancelTurn(agent_pb.CancelTurnRequest(turn_id=turn.turn_id))
    *said, end = outline(follower.finish())
    assert (end, status(follower.events[-1].ended)) == ("ended", "INTERRUPTED")
    ticks = "".join(said).split()
    assert ticks == [f"tick{number}" for number in range(len(ticks))]


def test_a_retry_shows_where_the_agent_tells_of_it(agent: Conversation) -> None:
    turn = agent.ask(f"{new_tag()} MOCK_BUSY")
    kinds = outline(Follower(agent, turn).finish())
    assert kinds[-2:] == [turn.reply, "ended"]
    assert set(kinds[:-2]) <= {"retrying"}
    assert kinds[:-2] or agent.release not in TELL_OF_RETRIES
    assert_usage_is_the_models(agent, turn, 1)


def test_a_failure_has_its_kind_and_every_prompt_has_one_record(agent: Conversation) -> None:
    turn = agent.ask(f"{new_tag()} MOCK_OVERFLOW")
    is_told = not agent.acp or agent.acp.tells_errors
    kind = history_pb.FAILURE_KIND_CONTEXT if is_told else history_pb.FAILURE_KIND_OTHER
    if agent.acp and agent.acp.survives_overflow:
        *_, last = (request for request in agent.model.requests() if request["tools"])
        assert (status(turn), turn.reply) == ("COMPLETED", last["reply"]["text"]), turn
    else:
        expected = ("COMPLETED", 0) if agent.release in COMPACTS else ("FAILED", kind)
        assert (status(turn), turn.failure.kind) == expected, turn
    assert status(agent.ask("MOCK_SLOW=0")) == "COMPLETED"
    assert all(turn.prompt for turn in listed(agent)), "an agent's own turn was made up"
