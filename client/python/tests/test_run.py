"""Jobs, and that `agenthost run` takes them for its own."""

import json
from pathlib import Path
from typing import Any

import pytest
from agenthost import AgentHostError, Client, v1
from agenthost._results import add_earlier
from agenthost._schema import Mismatch, Schema

from support.sandbox import Sandbox

SCHEMA = {"type": "object", "required": ["ok"], "properties": {"ok": {"type": "boolean"}}}
# Python and Rust each have their own way to write these.
AWKWARD = {
    **SCHEMA,
    "title": 'ż😀 "\\/\x01\x7f\n\u2028',
    "examples": [{"😀": 1, "\uffff": 2, "Z": [1.0, 0.1, 1e-4, 2.5e-5, 1e-7, 1.5e-10, 1e15, 1e16, 2**63, 10**20, -0.0]}],
}


@pytest.mark.usefixtures("repository")
def test_a_job_runs_once_and_leaves_nothing(client: Client, sandbox: Sandbox) -> None:
    first, second = (client.run("echo", '{"ok": true}', schema=SCHEMA, worktree=True, request_id="a b") for _ in "12")
    assert first == second
    assert (first.result, first.turn.branch, first.turn.worktree) == ({"ok": True}, "agenthost/a-b", "")
    assert len(list(client.history())) == len(sandbox.run("git", "worktree", "list").stdout.splitlines()) == 1
    assert client.status().counts.terminals == 0
    with pytest.raises(AgentHostError) as failure:
        client.run("echo", "another task", request_id="a b")
    assert failure.value.reason == "REQUEST_ID_REUSED"


def test_a_reply_that_never_fits_is_asked_for_three_times(client: Client) -> None:
    for _ in range(2):
        outcome = client.run("echo", '{"ok": 1}', schema=SCHEMA, request_id="job")
        assert (outcome.succeeded, outcome.result, outcome.mismatch) == (False, None, "it holds no JSON")
        assert outcome.turn.prompt.startswith('{"ok": 1}')
        assert len(list(client.history())) == 3
    assert client.status().counts.terminals == 0


def test_questions_are_denied_unless_a_callback_takes_them(client: Client) -> None:
    assert client.run("echo", "echo:ask Well?").turn.denied == ["Well?"]
    assert client.run("echo", "echo:ask", on_question=lambda _: "so", keep=True).result == "so"
    assert client.status().counts.terminals == 1


def test_the_host_ends_a_job_at_its_max_time(client: Client) -> None:
    outcome = client.run("echo", "echo:wait", max_time=4)
    assert outcome.turn.timed_out
    assert not outcome.succeeded


@pytest.mark.usefixtures("repository")
@pytest.mark.parametrize("starter", ["python", "rust"])
def test_either_client_finishes_the_others_job(client: Client, sandbox: Sandbox, starter: str) -> None:
    Path("schema.json").write_text("\ufeff" + json.dumps(AWKWARD, indent=2).replace("\n", "\r\n"))
    command = ["run", "echo", "echo:ask", "--schema=schema.json", "--request-id=job", "--otherwise=ask", "--worktree"]
    options: dict[str, Any] = {"request_id": "job", "otherwise": "ask", "worktree": True}
    if starter == "python":
        assert not client.run("echo", "echo:ask", schema=Path("schema.json"), timeout=0, **options).succeeded
    else:
        assert sandbox.agenthost(*command, check=False).returncode == 3
    turn = client.wait(next(client.history()).turn_id)
    Path(turn.worktree, "work").touch()
    client.respond(turn.questions[0], '{"ok": true}')

    if starter == "python":
        printed = json.loads(sandbox.agenthost(*command, "--json").stdout)
        ended = (printed["result"], printed["turnId"], printed["worktree"])
    else:
        outcome = client.run("echo", "echo:ask", schema=AWKWARD, **options)
        ended = (outcome.result, outcome.turn.turn_id, outcome.turn.worktree)
    assert ended == ({"ok": True}, turn.turn_id, turn.worktree)
    assert (turn.branch, client.status().counts.terminals) == ("agenthost/job", 0)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "thing"},
        {"properties": {"a": {"$ref": "other.json"}}},
        {"$ref": "#/$defs/missing"},
        {"$schema": "urn:unknown"},
        {"pattern": "("},
        {"const": float("nan")},
        {"title": "x" * 300_000},
        "schema.json",
        Path("missing.json"),
    ],
    ids=lambda schema: str(schema)[:30],
)
def test_a_broken_schema_starts_nothing(client: Client, sandbox: Sandbox, schema: Any) -> None:
    with pytest.raises(AgentHostError, match="schema"):
        client.run("echo", "hello", schema=schema)
    assert not sandbox.socket.exists()


def test_the_last_json_of_the_wanted_kind_is_the_answer() -> None:
    for reply in [
        'Done, ż {braces} [too].\n```json\n{"ok": true}\n```\nSee [1].',
        'First {"ok": false}, but then {"ok": true}',
        f'{{"ok": true}} fits {json.dumps(SCHEMA)}',
    ]:
        assert Schema(SCHEMA).check(reply) == {"ok": True}
    integer = {"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/definitions/n"}
    assert Schema({**integer, "definitions": {"n": {"type": "integer"}}}).check("So:\n```\n42\n```") == 42


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        ('{"ok": true} or rather {"ok": 1}', "/ok"),
        ('{"all": [{"ok": true}], oops}', "no JSON"),
        ('{"all": {"ok": true}', "no JSON"),
        ('{"ok": true, "n": NaN}', "no JSON"),
        pytest.param("[" * 100_000, "no JSON", id="deep"),
    ],
)
def test_a_draft_or_a_part_of_a_broken_value_is_no_answer(reply: str, fault: str) -> None:
    with pytest.raises(Mismatch, match=fault):
        Schema(SCHEMA).check(reply)


def test_usage_is_summed_only_if_every_turn_has_it() -> None:
    turn = v1.Turn(usage=v1.Usage(input_tokens=1, cost_usd=0.5), files_changed=["b", "a"])
    add_earlier(turn, v1.Turn(usage=v1.Usage(input_tokens=2), files_changed=["a"]))
    assert (turn.usage, turn.files_changed) == (v1.Usage(input_tokens=3), ["a", "b"])
    add_earlier(turn, v1.Turn())
    assert not turn.HasField("usage")
