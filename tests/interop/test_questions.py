"""An answer reaches only the call that was shown, on every real agent that asks.

AGENTHOST_TEST_AGENTS picks the agents, as for the conformance suite.
"""

import contextlib
import json
import os
import re
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from agenthost.v1 import agent_service_pb2 as agent_pb
from agenthost.v1 import question_pb2 as question_pb
from agenthost.v1 import terminal_service_pb2 as terminal_pb
from agenthost.v1.question_pb2 import Answer, Policy, Question

from support.approvals import REASON, answer_all, files_of, give, touched
from support.askers import ASKERS, NEVER_ASK, Asker, Denial
from support.conversation import Conversation, chosen_agents, new_tag, open_conversation, reason_of, status
from support.host import start_host
from support.mock_model import ALARMING_COMMAND, PLAN
from support.speakers import Need
from support.waiting import wait_for

AGENTS = [agent_id for agent_id in chosen_agents() if agent_id not in NEVER_ASK]
PLANNERS = [agent_id for agent_id in AGENTS if ASKERS[agent_id].plans]
WRITERS = [agent_id for agent_id in AGENTS if ASKERS[agent_id].writes_files]
APPROVE = agent_pb.Approve()


@pytest.fixture(scope="class", params=AGENTS)
def agent(request: pytest.FixtureRequest) -> Iterator[Conversation]:
    with open_conversation(request.param) as conversation:
        conversation.launch()
        yield conversation


@pytest.fixture(params=AGENTS)
def fresh(request: pytest.FixtureRequest) -> Iterator[Conversation]:
    with open_conversation(request.param) as conversation:
        conversation.launch()
        yield conversation


def only_on(names: list[str]) -> Callable[[Callable[..., None]], object]:
    """Gives a test these agents as `fresh`. With none of them chosen, there is no such test."""
    return pytest.mark.parametrize("fresh", names, indirect=True) if names else lambda _: None


def asker(agent: Conversation) -> Asker:
    return ASKERS[agent.release]


def asked(agent: Conversation, text: str, **options: object) -> tuple[agent_pb.Turn, Question]:
    turn = agent.ask(text, **options)
    assert status(turn) == "WAITING", turn
    return turn, turn.questions[0]


def start_planning(agent: Conversation) -> None:
    # Codex undoes a change of mode that comes as it starts.
    assert status(agent.ask(new_tag())) == status(agent.ask("/plan", as_command=True)) == "COMPLETED"
    # Gemini CLI takes a plan from a folder that it does not name to the model.
    if agent.agent_id == "gemini":
        folder = agent.host.sandbox.folder(f"home/.gemini/tmp/project/{agent.binding().agent_session_id}/plans")
        (folder / "plan.md").write_text(PLAN)


def has_run(agent: Conversation, name: str) -> bool:
    return (agent.host.sandbox.project / name).exists()


def model_heard(agent: Conversation, text: str) -> bool:
    return any(text in request["last"] for request in agent.model.requests())


def last_result(agent: Conversation) -> str:
    *_, request = (request for request in agent.model.requests() if request["after_tool"] and request["tools"])
    return json.dumps(json.loads(request["last"])[-1])


def refusal_of(agent: Conversation, question: Question, **response: object) -> str:
    with pytest.raises(grpc.RpcError) as refusal:
        agent.respond(question, **response)
    return reason_of(refusal.value)


def resize(agent: Conversation, cols: int) -> None:
    request = terminal_pb.ResizeTerminalRequest(terminal_id=agent.terminal_id, cols=cols, rows=36)
    agent.host.terminals.ResizeTerminal(request)


@contextlib.contextmanager
def attached(agent: Conversation, cols: int = 120) -> Iterator[None]:
    """A person looks at the terminal, at this width."""
    output = agent.host.terminals.StreamOutput(terminal_pb.StreamOutputRequest(terminal_id=agent.terminal_id))
    next(output)
    resize(agent, cols)
    try:
        yield
    finally:
        output.cancel()
        resize(agent, 120)


def wait_for_dialog(agent: Conversation) -> None:
    agent.host.wait_for_screen(agent.terminal_id, asker(agent).dialog)
    if agent.acp:
        # The bridge leaves earlier dialogs on the screen, and its last row says whether one is open.
        wait_for(lambda: agent.host.screen(agent.terminal_id).strip().splitlines()[-1][0] == "?", "an open dialog")


def yes_keys(agent: Conversation) -> str:
    if not agent.acp:
        return asker(agent).yes_keys
    # Each dialog has numbers of its own, and the narrowest yes comes first.
    return re.findall(r"^[^│].*\n│ (\d+)\. ", agent.host.screen(agent.terminal_id), re.MULTILINE)[-1] + "\r"


def assert_went_on(agent: Conversation, turn: agent_pb.Turn) -> None:
    """After a denial with a reason. ACP has no place for one, so there it follows as a prompt in the same turn."""
    reply = agent.requests_with("This was denied")[-1]["reply"]["text"] if agent.acp else "MOCK-AFTER-TOOL"
    assert (status(turn), turn.reply) == ("COMPLETED", reply), turn


def finish(agent: Conversation, turn: agent_pb.Turn) -> agent_pb.Turn:
    """The turn's end, though its question may stay open for a moment after a person's key."""
    return wait_for(lambda: now if status(now := agent.wait(turn)) != "WAITING" else None, "the turn to end")


class TestOneAgent:
    @pytest.fixture(autouse=True)
    def leave_no_turn_open(self, agent: Conversation) -> Iterator[None]:
        yield
        print(agent.host.describe())
        agent.host.agents.Interrupt(agent_pb.InterruptRequest(terminal_id=agent.terminal_id))

    @pytest.mark.parametrize("first_is_allowed", [True, False])
    @pytest.mark.parametrize("latest_first", [False, True])
    def test_of_parallel_calls_only_the_approved_one_runs(
        self, agent: Conversation, first_is_allowed: bool, latest_first: bool
    ) -> None:
        verdicts = {new_tag(): first_is_allowed, new_tag(): not first_is_allowed}
        turn, approved = answer_all(agent, agent.send(f"MOCK_TOUCH({','.join(verdicts)})"), verdicts, latest_first)
        ran, wanted = touched(agent, verdicts), {name for name in verdicts if verdicts[name]}
        assert ran <= approved <= wanted
        if asker(agent).denial == Denial.ENDS_THE_TURN:
            assert status(turn) == "INTERRUPTED"
            return
        assert_went_on(agent, turn)
        assert ran == approved or asker(agent).denial == Denial.TAKES_ALL
        assert approved == wanted or asker(agent).denial in (Denial.TAKES_THE_UNANSWERED, Denial.TAKES_ALL)
        assert model_heard(agent, REASON) == asker(agent).takes_a_reason

    @pytest.mark.parametrize("cols", [120, 38])
    def test_parallel_calls_that_are_all_approved_all_run(self, agent: Conversation, cols: int) -> None:
        # Each command is the start of the next.
        verdicts = dict.fromkeys((f"{tag}{'x' * more}" for tag in [new_tag()] for more in (0, 1, 40)), True)
        with attached(agent, cols):
            turn, approved = answer_all(agent, agent.send(f"MOCK_TOUCH({','.join(verdicts)})"), verdicts)
        assert (status(turn), touched(agent, verdicts), approved) == ("COMPLETED", set(verdicts), set(verdicts))

    @pytest.mark.parametrize("first_is_allowed", [True, False])
    def test_the_same_holds_with_a_person_watching_at_38_columns(
        self, agent: Conversation, first_is_allowed: bool
    ) -> None:
        verdicts = {f"{new_tag()}-{'wraps' * 8}": first_is_allowed, new_tag(): not first_is_allowed}
        with attached(agent, cols=38):
            turn = agent.send(f"MOCK_TOUCH({','.join(verdicts)})")
            wait_for(lambda: status(agent.wait(turn)) == "WAITING", "a question")
            wait_for_dialog(agent)
            turn, approved = answer_all(agent, turn, verdicts)
        # A denial by keys may end the turn, and with it a call that was approved.
        ran = touched(agent, verdicts)
        all_ran = status(turn) == "COMPLETED" and asker(agent).denial != Denial.TAKES_ALL
        assert ran == approved if all_ran else ran <= approved

    def test_a_question_has_the_whole_call(self, agent: Conversation) -> None:
        name = f"{new_tag()} #{'a' * 3000} LAST"
        turn, question = asked(agent, f"MOCK_TOUCH({name})")
        assert (question.kind, question.truncated) == (question_pb.QUESTION_KIND_PERMISSION, False)
        assert question.text.endswith(f"touch {name}")
        assert (f'touch {name}"' in question.input_json) == asker(agent).tells_its_input
        assert (question.turn_id, len(agent.binding().detail.encode()) <= 2048) == (turn.turn_id, True)

    def test_after_a_stray_letter_an_approval_is_taken(self, agent: Conversation) -> None:
        name = new_tag()
        turn, question = asked(agent, f"MOCK_TOUCH({name})")
        if not asker(agent).hides_dialog:
            wait_for_dialog(agent)
        agent.host.write(agent.terminal_id, "z")
        wait_for_dialog(agent)
        give(agent, question, True)
        assert (status(agent.wait(turn)), has_run(agent, name)) == ("COMPLETED", True)
        agent.host.write(agent.terminal_id, "\x7f")

    @pytest.mark.parametrize("first", ["person", "caller", "neither"])
    def test_of_a_persons_yes_and_a_callers_no_the_one_that_is_told_so_won(
        self, agent: Conversation, first: str
    ) -> None:
        name = new_tag()
        with attached(agent), ThreadPoolExecutor() as pool:
            turn, question = asked(agent, f"MOCK_TOUCH({name})")
            wait_for_dialog(agent)
            # The dialog drops the keys that come as it is drawn.
            assert status(agent.wait(agent.send("behind it", queue_timeout={"seconds": 1}))) == "NOT_DELIVERED"
            [question], keys = agent.questions(), yes_keys(agent)
            if first == "person":
                agent.host.write(agent.terminal_id, keys)
                # Keys and answers reach the bridge by two routes, which keep no common order.
                wait_for(lambda: not agent.acp or not agent.questions(), "the bridge to read the keys")
            denial = pool.submit(give, agent, question, False)
            if first == "caller":
                denial.result()
            if first != "person":
                agent.host.write(agent.terminal_id, keys)
            refusal = denial.exception()
            finish(agent, turn)
            # A key that came too late is in the box.
            agent.host.write(agent.terminal_id, "\x7f" * len(keys))
        assert refusal is None or reason_of(refusal) == "STALE_QUESTION", refusal
        assert has_run(agent, name) == (refusal is not None)
        assert first == "neither" or has_run(agent, name) == (first == "person")

    def test_a_policy_answers_and_no_reader_sees_a_question(self, agent: Conversation) -> None:
        allowed, denied, chained = f"ok-{new_tag()}", f"ok-not-{new_tag()}", new_tag()
        allow = ["shell(touch ok-*)", f"shell({ALARMING_COMMAND})"]
        policy = Policy(allow=allow, deny=["shell(touch ok-not-*)"], otherwise="OTHERWISE_DENY")
        turn = agent.ask(f"MOCK_TOUCH({allowed},{denied},ok-too; touch {chained})", policy=policy)
        assert [has_run(agent, name) for name in (denied, chained)] == [False, False]
        # Of two denials OpenCode 1 takes one reason, and ends the turn for want of the other.
        if agent.release == "opencode" or asker(agent).denial == Denial.ENDS_THE_TURN:
            assert status(turn) == "INTERRUPTED"
            turn = agent.ask(f"MOCK_TOUCH({allowed})", policy=policy)
        if agent.acp:
            assert_went_on(agent, turn)
            assert has_run(agent, allowed) or asker(agent).denial != Denial.SPARES_THEM
            # An agent that stops at the first denial may never have asked about this one.
            assert_went_on(agent, agent.ask(f"MOCK_TOUCH({denied})", policy=policy))
            turn = agent.ask(f"MOCK_TOUCH({allowed})", policy=policy)
        assert (status(turn), turn.reply, has_run(agent, allowed)) == ("COMPLETED", "MOCK-AFTER-TOOL", True)
        assert not has_run(agent, denied)
        rulings = [entry.reason for entry in agent.host.explain(agent.terminal_id).entries if entry.source == "policy"]
        assert any("shell(touch ok-not-*)" in ruling for ruling in rulings), rulings

    def test_a_frozen_host_keeps_no_person_from_answering(self, agent: Conversation) -> None:
        name, host = new_tag(), agent.host.status().pid
        turn, question = asked(agent, f"MOCK_TOUCH({name})")
        os.kill(host, signal.SIGSTOP)
        try:
            if asker(agent).hides_dialog:
                wait_for(lambda: not waiting_hooks(agent), "the hook to let go")
        finally:
            os.kill(host, signal.SIGCONT)
        wait_for_dialog(agent)
        assert not has_run(agent, name)
        give(agent, question, True)
        assert (status(agent.wait(turn)), has_run(agent, name)) == ("COMPLETED", True)
        wait_for(lambda: not waiting_hooks(agent), "every hook to end")


def waiting_hooks(agent: Conversation) -> list[int]:
    def waits(process: object) -> bool:
        with contextlib.suppress(Exception):
            return process.cmdline()[-1] == "--answer"
        return False

    return [process.pid for process in agent.host.sandbox.processes() if waits(process)]


def test_a_killed_host_approves_nothing_and_the_next_takes_the_answers(fresh: Conversation) -> None:
    verdicts = {new_tag(): True, new_tag(): False}
    turn, question = asked(fresh, f"MOCK_TOUCH({','.join(verdicts)})")
    fresh.host.crash()
    if asker(fresh).hides_dialog:
        wait_for(lambda: not waiting_hooks(fresh), "the hooks to let go")
    with start_host(fresh.host.sandbox) as fresh.host:
        assert touched(fresh, verdicts) == set()
        assert (fresh.questions()[0].question_id, fresh.questions()[0].text) == (question.question_id, question.text)
        if asker(fresh).hides_dialog:
            wait_for_dialog(fresh)
        # Hooks that let go by themselves leave their dialogs in any order.
        approved = set()
        while status(turn := fresh.wait(turn)) == "WAITING":
            for question in turn.questions:
                with contextlib.suppress(grpc.RpcError):
                    give(fresh, question, True)
                    approved |= files_of(question)
        assert (status(turn), touched(fresh, verdicts), approved) == ("COMPLETED", set(verdicts), set(verdicts))


def test_a_question_rides_out_a_restart(fresh: Conversation) -> None:
    name = new_tag()
    turn, question = asked(fresh, f"MOCK_TOUCH({name})")
    fresh.host.sandbox.agenthost("restart")
    give(fresh, question, False)
    ending = ("COMPLETED", True) if asker(fresh).takes_a_reason else ("INTERRUPTED", False)
    assert (status(fresh.wait(turn)), model_heard(fresh, REASON), has_run(fresh, name)) == (*ending, False)


@only_on(WRITERS)
def test_two_writes_to_one_file_are_two_questions(fresh: Conversation) -> None:
    file, allowed, denied = fresh.host.sandbox.project / "written", new_tag(), new_tag()
    turn, seen = fresh.send(f"MOCK_WRITE({file},{allowed},{denied})"), []
    while denied not in seen and status(turn := fresh.wait(turn)) == "WAITING":
        # A question from the screen ends in its dialog.
        shown = {re.findall(r"tag\w{10}", it.input_json or it.text)[-1]: it for it in turn.questions}
        seen.append(allowed if allowed in shown else denied)
        give(fresh, shown[seen[-1]], seen[-1] == allowed)
    assert (status(finish(fresh, turn)) != "FAILED", denied in seen) == (True, True)
    assert not file.exists() or denied not in file.read_text()


@pytest.mark.needs(Need.FORMS)
@pytest.mark.parametrize("cols", [120, 38])
def test_a_form_is_one_question_and_is_filled_in_at_once(fresh: Conversation, cols: int) -> None:
    resize(fresh, cols)
    if asker(fresh).asks_only_while_planning:
        start_planning(fresh)
    turn, question = asked(fresh, "MOCK_FORM")
    colour, size = question.fields
    assert question.kind == question_pb.QUESTION_KIND_FORM
    if fresh.acp:
        assert ("Colour" in colour.text, "Size" in size.text, "Which size?" in question.text) == (True, True, True)
    else:
        assert (colour.text, size.text) == ("Which colour?", "Which size?")
    assert [option.label for option in size.options] == ["Small", "Medium", "Large"]
    assert size.multiple == asker(fresh).takes_several_values
    assert refusal_of(fresh, question, approve=APPROVE) == "CANNOT_RESPOND"
    own_words, sizes = new_tag(), ["Small", "Large"] if size.multiple else ["Large"]
    answers = [Answer(field_id=colour.field_id, values=[own_words]), Answer(field_id=size.field_id, values=sizes)]
    assert refusal_of(fresh, question, answers=answers[:1]) == "INVALID_ARGUMENT"
    if not asker(fresh).takes_own_words:
        assert refusal_of(fresh, question, answers=answers) == "INVALID_ARGUMENT"
        answers[0].values[0] = own_words = "Red"
    fresh.respond(question, answers=answers)
    assert status(fresh.wait(turn)) == "COMPLETED"
    result = last_result(fresh)
    assert [word in result for word in (own_words, *sizes, "Medium")] == [True] * (1 + len(sizes)) + [False], result

    turn, question = asked(fresh, "MOCK_ASK")
    fresh.respond(question, option_id="Blue")
    assert status(fresh.wait(turn)) == "COMPLETED"
    result = last_result(fresh)
    assert ("Blue" in result, "Red" in result) == (True, False), result


@only_on(PLANNERS)
@pytest.mark.parametrize("cols", [120, 38])
def test_approving_a_plan_keeps_the_conversation_and_the_next_command_still_asks(
    fresh: Conversation, cols: int
) -> None:
    resize(fresh, cols)
    start_planning(fresh)
    turn, plan = asked(fresh, "MOCK_PLAN")
    session = fresh.binding().agent_session_id
    assert (plan.kind, "MOCK-STEP" in plan.plan) == (question_pb.QUESTION_KIND_PLAN, asker(fresh).tells_its_plan)
    fresh.respond(plan, approve=APPROVE)
    turn = fresh.wait(turn)
    assert (status(turn), has_run(fresh, "mock-second-ran")) == ("WAITING", False), turn
    give(fresh, turn.questions[0], True)
    turn = fresh.wait(turn)
    assert (status(turn), turn.reply, has_run(fresh, "mock-second-ran")) == ("COMPLETED", "MOCK-AFTER-TOOL", True)
    assert fresh.binding().agent_session_id == session


@only_on(PLANNERS)
def test_a_plan_takes_feedback_or_is_the_reply_when_denied(fresh: Conversation) -> None:
    start_planning(fresh)
    turn, plan = asked(fresh, "MOCK_PLAN")
    assert plan.takes_text == asker(fresh).takes_feedback_on_a_plan
    if plan.takes_text:
        feedback = new_tag()
        fresh.respond(plan, text=feedback)
        wait_for(lambda: model_heard(fresh, feedback), "the feedback to reach the model")
    else:
        fresh.respond(plan, deny=agent_pb.Deny())
        turn = fresh.wait(turn)
        if fresh.agent_id == "grok":
            assert model_heard(fresh, "does not want to exit plan mode")
        else:
            assert (status(turn), "MOCK-STEP" in turn.reply) == ("COMPLETED", True), turn


@pytest.mark.parametrize("first_is_allowed", [True, False])
def test_of_claudes_parallel_reads_only_the_approved_file_reaches_the_model(first_is_allowed: bool) -> None:
    with open_conversation("claude") as claude:
        claude.launch()
        files = {claude.host.sandbox.root / new_tag(): allowed for allowed in (first_is_allowed, not first_is_allowed)}
        for file in files:
            file.write_text(f"inside-{file.name}")
        verdicts = {str(file): allowed for file, allowed in files.items()}
        turn = claude.send(f"MOCK_READ({','.join(verdicts)})")
        wait_for(lambda: len(claude.wait(turn).questions) == 2, "both questions")
        assert status(answer_all(claude, turn, verdicts, latest_first=True)[0]) == "COMPLETED"
        assert {file: model_heard(claude, f"inside-{file.name}") for file in files} == files


def test_a_call_that_claudes_auto_mode_cannot_check_is_a_permission_like_any_other() -> None:
    with open_conversation("claude") as claude:
        claude.launch(initial_command="claude --permission-mode auto")
        verdicts = {f"../{new_tag()}": is_allowed for is_allowed in (False, True)}
        for name, is_allowed in verdicts.items():
            turn, question = asked(claude, f"MOCK_TOUCH({name})")
            assert (question.kind, question.text) == (question_pb.QUESTION_KIND_PERMISSION, f"Bash: touch {name}")
            give(claude, question, is_allowed)
            assert (status(claude.wait(turn)), has_run(claude, name)) == ("COMPLETED", is_allowed)
        assert model_heard(claude, REASON)
