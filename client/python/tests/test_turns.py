"""Prompts, questions, streams and watches, also across a crash of the host."""

import asyncio
import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import psutil
import pytest
from agenthost import AgentHostError, Approve, AsyncClient, Client, Deny, Question, Response, v1

from support.sandbox import Sandbox
from support.waiting import wait_for


def crash(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)

    def is_dead() -> bool:
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE and psutil.Process(pid).num_threads() == 1
        except psutil.NoSuchProcess:
            return True

    wait_for(is_dead, "the host to die")


def in_state(client: Client, state: v1.AgentState.ValueType) -> v1.Binding:
    [agent] = client.watch().until(lambda agents: any(it.state == state for it in agents), timeout=60)
    return agent


def test_a_launch_gets_the_callers_folder_and_environment(client: Client, sandbox: Sandbox, repository: None) -> None:
    client.status()
    os.environ |= {"LATE": "żółć", "NOT_UTF8": "\udcff", "TERM": "the-callers"}
    os.chdir(sandbox.folder("project/inner"))
    agent = client.get_or_create("echo", env={"EXTRA": "1"})
    seen = psutil.Process(agent.pid).environ()
    assert (agent.workspace_id, agent.cwd) == (str(sandbox.project), str(sandbox.project / "inner"))
    assert (seen["LATE"], seen["EXTRA"]) == ("żółć", "1")
    assert seen["TERM"] != "the-callers"
    elsewhere = sandbox.folder("elsewhere")
    assert client.get_or_create("echo", workspace=Path("../../elsewhere")).cwd == str(elsewhere)


def test_threads_share_a_client_that_starts_one_host_and_one_agent(client: Client) -> None:
    with ThreadPoolExecutor(4) as pool:
        turns = list(pool.map(lambda text: client.ask("echo", text), "abcd"))
    assert [turn.reply for turn in turns] == list("abcd")
    assert len({turn.terminal_id for turn in turns}) == 1


@pytest.mark.parametrize(
    ("response", "status", "reply"),
    [
        (Approve(), v1.TURN_STATUS_COMPLETED, "echo:ask Well?"),
        ("in words", v1.TURN_STATUS_COMPLETED, "in words"),
        (Deny(), v1.TURN_STATUS_INTERRUPTED, ""),
        (None, v1.TURN_STATUS_WAITING, ""),
    ],
    ids=["approve", "text", "deny", "none"],
)
def test_a_question_is_offered_once(client: Client, response: Response | None, status: int, reply: str) -> None:
    asked: list[str] = []

    def decide(question: Question) -> Response | None:
        asked.append(question.text)
        return response

    turn = client.ask("echo", "echo:ask Well?", on_question=decide)
    assert (turn.status, turn.reply, asked) == (status, reply, ["Well?"])


def test_a_person_who_answers_first_wins(client: Client) -> None:
    def too_slow(question: Question) -> Response:
        client.respond(question, "the person's")
        return "the program's"

    assert client.ask("echo", "echo:ask", on_question=too_slow).reply == "the person's"


def test_a_timeout_ends_the_wait_and_cancel_the_turn(client: Client) -> None:
    turn = client.ask("echo", "echo:wait", timeout=0)
    in_state(client, v1.AGENT_STATE_WORKING)
    assert client.wait(turn.turn_id, timeout=0.01).status == v1.TURN_STATUS_RUNNING
    client.cancel(turn.turn_id)
    assert client.wait(turn.turn_id).status == v1.TURN_STATUS_INTERRUPTED


def test_ask_outlasts_a_host_that_is_killed_mid_turn(client: Client, sandbox: Sandbox) -> None:
    with ThreadPoolExecutor() as pool, Client() as other:
        asking = pool.submit(other.ask, "echo", "echo:ask", keep_waiting=True, timeout=60)
        agent = in_state(client, v1.AGENT_STATE_WAITING)
        crash(client.status().pid)
        sandbox.agenthost("status", "--start")
        client.call(
            client.terminals.WriteTerminal,
            v1.WriteTerminalRequest(terminal_id=agent.terminal_id, data=b"y"),
            repeat=True,
        )
        assert asking.result().reply == "echo:ask"
    assert [turn.status for turn in client.history()] == [v1.TURN_STATUS_COMPLETED]


def test_the_async_client_streams_each_event_once_across_a_crash(sandbox: Sandbox) -> None:
    async def main() -> None:
        async with AsyncClient() as client:
            turn = await client.ask("echo", "echo:ask")
            seen = []
            async for event in client.stream(turn.turn_id):
                seen.append(event)
                if event.HasField("question"):
                    crash((await client.status()).pid)
                    keys = v1.WriteTerminalRequest(terminal_id=turn.terminal_id, data=b"after the crash\r")
                    await client.call(client.terminals.WriteTerminal, keys, repeat=True)
            assert [event.WhichOneof("event") for event in seen].count("question") == 1
            assert seen == [event async for event in client.stream(turn.turn_id)]
            assert seen[-1].ended.reply == "after the crash"
            assert len(await client.watch().until(len)) == 1

            async def decide(_: Question) -> Response:
                return "awaited"

            assert (await client.ask("echo", "echo:ask", on_question=decide)).reply == "awaited"

    asyncio.run(main())


def test_a_host_that_stays_away_is_an_error_until_the_next_call(sandbox: Sandbox) -> None:
    with Client(patience=0.1) as client:
        pid = client.status().pid

        def kill_the_host(_: Question) -> Response:
            crash(pid)
            return Approve()

        with pytest.raises(AgentHostError) as failure:
            client.ask("echo", "echo:ask", on_question=kill_the_host)
    assert failure.value.reason == "HOST_UNREACHABLE"
    assert sandbox.agenthost("status", check=False).returncode == 1
    sandbox.agenthost("status", "--start")


@pytest.mark.parametrize("workspace", [None, Path()], ids=["all", "one"])
def test_a_mirror_follows_the_host_through_a_crash(client: Client, workspace: Path | None) -> None:
    first = client.get_or_create("echo", name="first")
    watch = client.watch(workspace)
    changes = iter(watch)
    assert next(changes).kind == "live"
    assert [agent.name for agent in watch.mirror] == ["first"]

    crash(client.status().pid)
    assert next(it for it in changes if it.kind != "upserted").kind == "stale"
    assert watch.is_stale
    assert watch.mirror.get(first.terminal_id)
    client.get_or_create("echo", name="second")
    assert next(changes).kind == "live"
    assert [agent.name for agent in watch.mirror] == ["first", "second"]

    changes.close()
    client.dispose(first.terminal_id)
    removal = next(it for it in watch if it.kind == "removed")
    assert (removal.binding.name, removal.reason) == ("first", v1.REMOVAL_REASON_TERMINAL_DISPOSED)
    assert [agent.name for agent in watch.until(len)] == ["second"]
    with pytest.raises(AgentHostError) as failure:
        watch.until(lambda agents: not agents, timeout=0.05)
    assert failure.value.reason == "WAIT_TIMEOUT"


def test_the_history_goes_through_its_pages(client: Client) -> None:
    agent = client.get_or_create("echo")
    later = datetime.now() + timedelta(hours=1)
    turns = [client.prompt(agent.terminal_id, str(number), not_before=later) for number in range(40)]
    assert [turn.turn_id for turn in client.history(workspace=Path())] == [turn.turn_id for turn in reversed(turns)]
    assert not list(client.history(since=later))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"deny": "shell("}, "INVALID_ARGUMENT"),
        ({"otherwise": "allow"}, "INVALID_ARGUMENT"),
        ({"timeout": -1}, "INVALID_ARGUMENT"),
        ({"cwd": "missing"}, "BAD_CWD"),
        ({"worktree": "branch"}, "BAD_WORKTREE"),
    ],
    ids=str,
)
def test_bad_input_has_a_reason_and_starts_no_agent(client: Client, options: dict[str, Any], reason: str) -> None:
    with pytest.raises(AgentHostError) as failure:
        client.ask("echo", "hello", **options)
    assert pickle.loads(pickle.dumps(failure.value)).reason == reason
    assert client.status().counts.terminals == 0


def test_no_option_is_passed_over_in_silence(client: Client) -> None:
    with pytest.raises(TypeError, match="'denny'"):
        client.ask("echo", "hello", denny=["shell(*)"])
    agent = client.get_or_create("echo")
    with pytest.warns(RuntimeWarning, match="`command` had no effect"):
        client.ask("echo", "hello", command="true")
    os.environ["AGENTHOST_TERMINAL_ID"] = agent.terminal_id
    with pytest.raises(AgentHostError, match="is the one that runs this program"):
        client.ask("echo", "hello")
