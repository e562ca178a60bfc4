"""What every real agent must do under the host, against the mock model.

AGENTHOST_TEST_AGENTS picks the agents: names from `support/releases.py` separated by commas. `all` stands for those
in a terminal, and `all-acp` for those over ACP.
AGENTHOST_TEST_HOMES picks the homes: `clean`, `lived-in` or both.
"""

import contextlib
import json
import re
import shlex
import shutil
import time
from collections.abc import Iterator

import grpc
import psutil
import pytest
from agenthost.v1 import agent_service_pb2 as agent_pb
from agenthost.v1 import binding_pb2 as binding_pb
from agenthost.v1 import terminal_service_pb2 as terminal_pb
from agenthost.v1.agent_service_pb2 import Turn
from agenthost.v1.binding_pb2 import AGENT_STATE_FAILED, AGENT_STATE_IDLE, AGENT_STATE_WORKING
from agenthost.v1.history_pb2 import FAILURE_KIND_AUTH

from support import homes, paths
from support.askers import ASKERS
from support.conversation import (
    Conversation,
    assert_answered,
    chosen_agents,
    new_tag,
    open_conversation,
    reason_of,
    start_and_reach_model,
    status,
)
from support.mock_model import MULTI_TEXT
from support.releases import RELEASES
from support.speakers import Login, Need, Subagents
from support.waiting import wait_for

AGENTS = chosen_agents()

ASK_BEFORE_TOOLS = ASK_QUESTIONS = HAVE_SUBAGENTS = {release.agent_id for release in RELEASES.values()} - {"pi"}
ASK_FOR_TRUST = {"claude", "codex", "gemini", "pi", "copilot", "kimi"}
# OpenCode falls back on a free model.
ASK_FOR_LOGIN = {"claude", "codex", "gemini", "pi", "pi0", "copilot", "qwen", "grok", "kimi"}
ASK_BEFORE_SUBAGENTS = {"qwen", "grok", "cline", "openhands"}
GO_ON_AFTER_A_DENIAL = {"kimi"}
LOGIN_FILES = (
    *(".codex/config.toml", ".gemini/settings.json", ".pi/agent/models.json", ".qwen/settings.json"),
    *(".grok/config.toml", ".kimi-code/config.toml", ".config/opencode/opencode.json", ".config/kilo/kilo.json"),
    *(".cline/data/settings/providers.json", ".local/share/mastracode/settings.json", ".vibe/config.toml"),
    *(".hermes/config.yaml", ".openhands/agent_settings.json"),
)
CLEAR_COMMANDS = dict.fromkeys(("opencode", "opencode2", "pi", "pi0"), "/new")
SUBCOMMANDS = {
    "claude": "mcp list",
    "codex": "mcp list",
    "gemini": "mcp list",
    "opencode": "debug paths",
    "pi": "list",
    "copilot": "mcp list",
    "qwen": "mcp list",
    "grok": "mcp list",
    "kimi": "provider list",
}
# How the bridge explains a failure of which the agent says nothing.
NO_WORD = "no reply"
SLOW_HOOK_SECONDS = 4
SHIFT_TAB = "\x1b[Z"


def assert_takes_a_clean_prompt(agent: Conversation) -> None:
    tag = new_tag()
    # A keyword makes the mock take it for a prompt even beside the result of a tool that was refused.
    prompt = f"{tag} MOCK_SLOW=0"
    lines = assert_answered(agent, agent.ask(prompt), tag).splitlines()
    assert prompt in [line.strip() for line in lines]
    assert agent.binding().state == AGENT_STATE_IDLE


def start_tool(agent: Conversation, keyword: str) -> Turn:
    (agent.host.sandbox.project / "mock-tool-ran").unlink(missing_ok=True)
    turn = agent.ask(f"{new_tag()} {keyword}")
    if agent.agent_id in ASK_BEFORE_TOOLS:
        assert status(turn) == "WAITING", turn
        assert "touch mock-tool-ran" in turn.detail
        assert not tool_ran(agent)
    return turn


def assert_tells_the_error(agent: Conversation, turn: Turn, has_spoken: bool = False) -> None:
    assert status(turn) == "FAILED", turn
    is_told = not agent.acp or (agent.acp.tells_errors and (agent.acp.tells_errors_after_text or not has_spoken))
    assert ("mock failure" if is_told else NO_WORD) in turn.detail


def kill(agent: Conversation) -> None:
    """Over ACP, the binding's process is the bridge, and the agent runs below that."""
    bound = psutil.Process(agent.binding().pid)
    for process in bound.children(recursive=True) if agent.acp else [bound]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def tool_ran(agent: Conversation) -> bool:
    return (agent.host.sandbox.project / "mock-tool-ran").exists()


@pytest.fixture(scope="module", params=AGENTS)
def release(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(scope="module")
def agent_id(release: str) -> str:
    return RELEASES[release].agent_id


@pytest.fixture(scope="module", params=homes.chosen_homes())
def home(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(scope="class")
def shared(release: str, home: str) -> Iterator[Conversation]:
    with open_conversation(release, home=home) as conversation:
        yield conversation


class TestOneLaunch:
    """These share a launched agent, since a start costs seconds."""

    @pytest.fixture
    def agent(self, shared: Conversation, request: pytest.FixtureRequest) -> Iterator[Conversation]:
        failures = request.session.testsfailed
        shared.launch()
        yield shared
        print(shared.host.describe())
        # A failed test may leave it in any state.
        if request.session.testsfailed > failures:
            shared.host.terminals.DisposeTerminal(terminal_pb.DisposeTerminalRequest(terminal_id=shared.terminal_id))

    def test_a_prompt_right_after_a_cold_launch_is_answered(self, agent: Conversation) -> None:
        assert_takes_a_clean_prompt(agent)
        binding = agent.binding()
        assert (binding.launched, binding.definition_id, binding.turns_finished) == (True, agent.agent_id, 1)
        assert binding.agent_session_id
        assert binding.acp == bool(agent.acp)
        assert not agent.launch().created

    def test_back_to_back_prompts_each_get_their_own_reply(self, agent: Conversation) -> None:
        turns = {tag: agent.send(f"{tag} hello") for tag in (new_tag() for _ in range(4))}
        for tag, turn in turns.items():
            assert_answered(agent, agent.wait(turn), tag)

    def test_a_reply_keeps_its_lines_and_letters(self, agent: Conversation) -> None:
        assert agent.ask("MOCK_MULTI").reply == MULTI_TEXT

    def test_a_prompt_of_20_kb_and_many_lines_arrives_whole(self, agent: Conversation) -> None:
        tag = new_tag()
        prompt = "\n".join([tag, *(f"line {number} żółć {'x' * 60}" for number in range(280))])
        assert len(prompt.encode()) > 20_000
        assert prompt in assert_answered(agent, agent.ask(prompt), tag)

    @pytest.mark.parametrize("shape", ["!touch {}", "/help {}", "{} ends with \\", "{} ends with @word"])
    def test_a_prompt_that_looks_special_stays_text(self, agent: Conversation, shape: str) -> None:
        tag = new_tag()
        assert shape.format(tag) in assert_answered(agent, agent.ask(shape.format(tag)), tag)
        assert not (agent.host.sandbox.project / tag).exists()

    def test_a_word_that_quits_the_agent_stays_text(self, agent: Conversation) -> None:
        turn = agent.ask("exit")
        assert status(turn) == "COMPLETED", turn
        assert "MOCK-" in turn.reply

    def test_an_approved_tool_runs_and_shows_as_working_meanwhile(self, agent: Conversation) -> None:
        watch = agent.host.watch()
        turn = start_tool(agent, "MOCK_TOOL=3")
        if agent.agent_id in ASK_BEFORE_TOOLS:
            watch.until_state(binding_pb.AGENT_STATE_WAITING)
            agent.respond(approve=agent_pb.Approve())
        watch.until_state(AGENT_STATE_WORKING)
        turn = agent.wait(turn)
        assert (status(turn), turn.reply) == ("COMPLETED", "MOCK-AFTER-TOOL")
        assert tool_ran(agent)

    def test_a_denied_tool_does_not_run_where_the_agent_asks(self, agent: Conversation) -> None:
        turn = start_tool(agent, "MOCK_TOOL")
        asks = agent.agent_id in ASK_BEFORE_TOOLS
        if asks:
            agent.respond(deny=agent_pb.Deny())
        ends = asks and agent.release not in GO_ON_AFTER_A_DENIAL
        assert (status(agent.wait(turn)), tool_ran(agent)) == ("INTERRUPTED" if ends else "COMPLETED", not asks)
        assert_takes_a_clean_prompt(agent)

    @pytest.mark.needs(Need.QUESTIONS)
    def test_a_question_is_answered_in_words_where_the_agent_asks(self, agent: Conversation) -> None:
        if agent.agent_id == "codex":
            assert status(agent.ask("/plan", as_command=True)) == "COMPLETED"
        turn = agent.ask(f"{new_tag()} MOCK_ASK")
        if not (agent.acp.asks_questions if agent.acp else agent.agent_id in ASK_QUESTIONS):
            assert (status(turn), turn.reply) == ("COMPLETED", "MOCK-NO-SUCH-TOOL")
            return
        assert status(turn) == "WAITING", turn
        assert "Which colour?" in turn.detail
        answer = new_tag()
        if not ASKERS[agent.release].takes_own_words:
            with pytest.raises(grpc.RpcError, match="takes one of"):
                agent.respond(text=answer)
            answer = "Blue"
        agent.respond(text=answer)
        turn = agent.wait(turn)
        assert (status(turn), turn.reply) == ("COMPLETED", "MOCK-AFTER-TOOL")
        assert any(answer in request["last"] for request in agent.model.requests())
        if agent.agent_id == "codex":
            agent.host.write(agent.terminal_id, SHIFT_TAB)

    @pytest.mark.needs(Need.AWAITED_SUBAGENTS)
    def test_a_turn_outlasts_its_subagent_where_the_agent_has_those(self, agent: Conversation) -> None:
        assert_takes_a_clean_prompt(agent)
        before, began = agent.binding(), time.time()
        turn = agent.ask(f"{new_tag()} MOCK_SUBAGENT")
        if agent.agent_id in ASK_BEFORE_SUBAGENTS:
            agent.respond(approve=agent_pb.Approve())
            turn = agent.wait(turn)
        ended = time.time()
        assert status(turn) == "COMPLETED", turn
        assert turn.reply.startswith("MOCK-"), "the subagent's own reply begins with its ticks"
        subtasks = [request for request in agent.requests_with("subtask") if request["time"] > began]
        has_them = agent.acp.subagents != Subagents.NONE if agent.acp else agent.agent_id in HAVE_SUBAGENTS
        assert bool(subtasks) == has_them
        assert all(ended > request["time"] + request["reply"]["slow"] for request in subtasks)
        after = agent.binding()
        assert (after.agent_session_id, after.turns_finished) == (before.agent_session_id, before.turns_finished + 1)

    @pytest.mark.parametrize("keyword", ["MOCK_SLOW=300", "MOCK_HANG=300"], ids=["mid_reply", "before_the_reply"])
    def test_esc_interrupts_and_the_next_prompt_arrives_clean(self, agent: Conversation, keyword: str) -> None:
        turn = start_and_reach_model(agent, keyword)
        if "SLOW" in keyword and (not agent.acp or agent.acp.streams):
            agent.host.wait_for_screen(agent.terminal_id, "tick9")
        agent.host.agents.Interrupt(agent_pb.InterruptRequest(terminal_id=agent.terminal_id))
        assert status(agent.wait(turn)) == "INTERRUPTED"
        assert_takes_a_clean_prompt(agent)

    def test_typing_mid_turn_is_no_interrupt_and_never_joins_the_next_prompt(self, agent: Conversation) -> None:
        turn = start_and_reach_model(agent, "MOCK_SLOW=4")
        # An interrupt leaves a vim mode's box in the normal mode, which not every agent shows.
        shows_mode = "-- NORMAL --" in agent.host.screen(agent.terminal_id)
        agent.host.write(agent.terminal_id, "i")
        if shows_mode:
            agent.host.wait_for_screen(agent.terminal_id, "-- INSERT --")
        agent.host.write(agent.terminal_id, "qz")
        assert status(agent.wait(turn)) == "COMPLETED"
        tag = new_tag()
        waiting = agent.send(tag)
        if agent.acp:
            # A message needs no box, so the draft holds nothing back, and stays.
            assert status(agent.wait(waiting)) == "COMPLETED"
            agent.host.wait_for_screen(agent.terminal_id, "iqz")
        else:
            assert "unsent" in waiting.detail
        for _ in "iqz":
            agent.host.write(agent.terminal_id, "\x7f")
        assert "qz" not in assert_answered(agent, agent.wait(waiting), tag)

    def test_a_second_question_right_after_the_first_shows_its_own_command(self, agent: Conversation) -> None:
        turn = start_tool(agent, "MOCK_TOOL_TWICE")
        if agent.agent_id in ASK_BEFORE_TOOLS:
            agent.respond(approve=agent_pb.Approve())
            second = agent.wait(turn)
            assert status(second) == "WAITING", second
            assert "touch mock-second-ran" in second.detail
            assert second.question_id != turn.question_id
            agent.respond(approve=agent_pb.Approve())
        assert status(agent.wait(turn)) == "COMPLETED"
        assert (agent.host.sandbox.project / "mock-second-ran").exists()

    def test_an_api_error_fails_the_turn_with_its_reason(self, agent: Conversation) -> None:
        assert_tells_the_error(agent, agent.ask(f"{new_tag()} MOCK_ERROR"))
        assert agent.binding().state == AGENT_STATE_FAILED
        assert_takes_a_clean_prompt(agent)

    def test_an_api_error_after_a_tool_is_no_success(self, agent: Conversation) -> None:
        turn = start_tool(agent, "MOCK_TOOL_THEN_ERROR")
        if agent.agent_id in ASK_BEFORE_TOOLS:
            agent.respond(approve=agent_pb.Approve())
        assert_tells_the_error(agent, agent.wait(turn), has_spoken=True)
        wait_for(lambda: agent.binding().state == AGENT_STATE_FAILED, "the binding to show the failure")
        assert_takes_a_clean_prompt(agent)

    def test_a_turn_goes_on_where_a_stop_hook_sends_the_agent_back(self, agent: Conversation) -> None:
        tag, began, finished = new_tag(), time.time(), agent.binding().turns_finished
        turn = agent.ask(f"{tag} {homes.SEND_BACK}")
        # Some agents also ask the model for a prompt to suggest.
        words = (tag, homes.SECOND_THOUGHTS)
        asked = [it for word in words for it in agent.requests_with(word) if it["time"] > began]
        sent_back = agent.home == homes.LIVED_IN and agent.agent_id in homes.SEND_BACK_AT_STOP
        assert (status(turn), len(asked)) == ("COMPLETED", 2 if sent_back else 1), turn
        assert turn.reply == asked[-1]["reply"]["text"]
        assert agent.binding().turns_finished == finished + 1
        assert_takes_a_clean_prompt(agent)

    def test_a_prompt_never_reaches_the_model_where_a_hook_refuses_it(self, agent: Conversation) -> None:
        tag = new_tag()
        turn = agent.ask(f"{tag} {homes.REFUSE}")
        if agent.home == homes.CLEAN or agent.release not in homes.REFUSE_PROMPTS:
            assert_answered(agent, turn, tag)
            return
        assert status(turn) in ("FAILED", "NOT_DELIVERED"), turn
        assert_takes_a_clean_prompt(agent)
        assert not agent.requests_with(tag)

    def test_a_long_prompt_ends_its_turn_too_where_a_hook_refuses_it(self, agent: Conversation) -> None:
        turn = agent.ask(f"{new_tag()} {homes.REFUSE}\n" + "a line\n" * 60)
        is_refused = agent.home == homes.LIVED_IN and agent.release in homes.REFUSE_PROMPTS
        assert status(turn) in (("FAILED", "NOT_DELIVERED") if is_refused else ("COMPLETED",)), turn
        assert_takes_a_clean_prompt(agent)

    def test_clear_keeps_the_binding_and_starts_another_conversation(self, agent: Conversation) -> None:
        assert_takes_a_clean_prompt(agent)
        before, watch = agent.binding(), agent.host.watch()
        assert status(agent.ask(CLEAR_COMMANDS.get(agent.release, "/clear"), as_command=True)) == "COMPLETED"
        assert_takes_a_clean_prompt(agent)
        after = agent.binding()
        assert (after.pid, after.definition_id) == (before.pid, before.definition_id)
        assert after.agent_session_id not in ("", before.agent_session_id)
        watch.until(lambda change: change.upserted.agent_session_id == after.agent_session_id, "the new session")
        assert not any(change.HasField("removed") for change in watch.seen)

    def test_a_killed_agent_ends_its_turn_and_can_be_resumed(self, agent: Conversation) -> None:
        remembered = new_tag()
        before = agent.ask(remembered)
        assert_answered(agent, before, remembered)
        turn, queued = start_and_reach_model(agent, "MOCK_HANG=300"), agent.send("never sent")
        killed = agent.binding()
        kill(agent)
        assert (status(agent.wait(turn)), status(agent.wait(queued))) == ("AGENT_EXITED", "NOT_DELIVERED")
        assert agent.host.bindings() == []
        wait_for(lambda: agent.host.status().counts.terminals == 0, "the terminal to end with its agent")

        if agent.acp and agent.acp.why_not(Need.RESUME):
            with pytest.raises(grpc.RpcError, match="no method to resume"):
                agent.launch(resume_session_id=killed.agent_session_id)
            return
        resumable = agent.host.agents.ListResumable(agent_pb.ListResumableRequest(workspace_id=agent.host.workspace))
        assert killed.agent_session_id in [session.agent_session_id for session in resumable.sessions]
        asked = len(agent.model.requests())
        assert agent.launch(resume_session_id=killed.agent_session_id).created
        assert_takes_a_clean_prompt(agent)
        assert agent.binding().agent_session_id == killed.agent_session_id
        if agent.acp:
            assert any(before.reply in request["earlier_replies"] for request in agent.model.requests()[asked:])
        # Grok shows only the latest turn.
        elif agent.agent_id != "grok":
            agent.host.wait_for_screen(agent.terminal_id, remembered)


def give_own_hooks(agent: Conversation, command: str) -> None:
    """Makes the user's own settings run `command` at the end of each turn, by the route that the shim would take."""
    home = agent.host.sandbox.home
    group = homes.group(command)
    plugin = "import { exec } from 'node:child_process';\n"
    plugin += f"const run = () => new Promise((done) => exec({command!r}, done));\n"

    def merge(name: str, hooks: dict[str, object]) -> None:
        homes.merge(home / name, hooks)

    match agent.release:
        case "claude":
            merge(".claude/settings.json", {"hooks": {"Stop": group}})
        case "codex":
            homes.add_codex_hook(home, "Stop", command)
        case "gemini":
            merge(".gemini/settings.json", {"hooks": {"AfterAgent": group}})
        case "opencode":
            handler = "({ event: async ({ event }) => event.type === 'session.idle' && run() })"
            (home / "own.js").write_text(f"{plugin}export const Own = async () => {handler};\n")
            agent.env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"plugin": [(home / "own.js").as_uri()]})
        case "opencode2":
            listen = (
                "({ data }) => data.listen(({ details }) => details.type === 'session.execution.succeeded' && run())"
            )
            folder = agent.host.sandbox.folder("home/own")
            (folder / "index.js").write_text("export default { id: 'own', setup() {} };\n")
            (folder / "tui.js").write_text(f"{plugin}export default {{ id: 'own', setup: {listen} }};\n")
            agent.env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"plugins": [str(folder)]})
        case "grok":
            merge(".grok/hooks/own.json", {"hooks": {"Stop": group}})
        case "kimi":
            homes.add_kimi_hook(home, "Stop", command)
        case "pi" | "pi0":
            extension = agent.host.sandbox.folder("home/.pi/agent/extensions") / "own.js"
            extension.write_text(f"{plugin}export default (pi) => pi.on('agent_end', run);\n")
        case "copilot":
            hooks = {"agentStop": [{"type": "command", "bash": command}]}
            merge(".copilot/hooks/own.json", {"version": 1, "hooks": hooks})
        case "qwen":
            merge("defaults.json", {"hooks": {"Stop": group}})
            agent.env["QWEN_CODE_SYSTEM_DEFAULTS_PATH"] = str(home / "defaults.json")


@pytest.mark.needs(Need.TERMINAL)
def test_a_trusted_launch_runs_the_users_own_slow_hook_and_loses_no_turn(release: str, home: str) -> None:
    with open_conversation(release, trusted=False, home=home) as agent:
        # Codex asks only in a repository.
        agent.host.sandbox.run("git", "init", "--quiet")
        # pi asks only where the project has settings.
        homes.merge(agent.host.sandbox.project / ".pi/settings.json", {})
        marks = agent.host.sandbox.root / "own-hook-ran"
        give_own_hooks(agent, f"sleep {SLOW_HOOK_SECONDS}; echo >> {marks}")
        if release in ASK_FOR_TRUST:
            with pytest.raises(grpc.RpcError) as refusal:
                agent.launch()
            assert reason_of(refusal.value) == "NEEDS_TRUST", refusal.value
            assert agent.host.status().counts.terminals == 0
        agent.launch(trust_workspace=True)
        turns = {tag: agent.send(tag) for tag in (new_tag(), new_tag())}
        for tag, turn in turns.items():
            assert_answered(agent, agent.wait(turn), tag)
        wait_for(lambda: marks.exists() and marks.read_text() == "\n\n", "the user's hook to run after each turn")


def test_a_login_screen_fails_the_launch_where_the_agent_has_one(release: str, home: str) -> None:
    with open_conversation(release, home=home) as agent:
        for name in LOGIN_FILES:
            (agent.host.sandbox.home / name).unlink(missing_ok=True)
        if release == "kimi":
            agent.host.sandbox.agenthost("hooks", "install", release)
        if release == "claude":
            agent.env["ANTHROPIC_API_KEY"] = agent.env.pop("ANTHROPIC_AUTH_TOKEN")
        else:
            kept = "PATH|PROXY|^PI_|UPDATE|KILO_|LITELLM_|TMUX_"
            agent.env = {name: value for name, value in agent.env.items() if re.search(kept, name)}
        login = agent.acp.login if agent.acp else Login.LAUNCH if release in ASK_FOR_LOGIN else Login.NOTHING
        if login != Login.LAUNCH:
            assert agent.launch().binding.state == AGENT_STATE_IDLE
            if login == Login.PROMPT:
                turn = agent.ask("hello")
                assert status(turn) == "FAILED", turn
                assert turn.failure.kind == FAILURE_KIND_AUTH or not agent.acp.tells_errors
            return
        with pytest.raises(grpc.RpcError) as refusal:
            agent.launch()
        assert reason_of(refusal.value) == "NEEDS_LOGIN", refusal.value
        assert agent.host.status().counts.terminals == 0


@pytest.mark.needs(Need.TERMINAL)
def test_installed_hooks_follow_an_agent_that_goes_past_the_shim(release: str, agent_id: str, home: str) -> None:
    with open_conversation(release, home=home) as agent:
        agent.host.sandbox.agenthost("hooks", "install", agent_id)
        program = shlex.quote(shutil.which(agent_id, path=agent.env["PATH"]) or agent_id)
        if agent_id == "codex":
            program += " --no-daemon"
            with pytest.raises(grpc.RpcError) as refusal:
                agent.launch()
            assert reason_of(refusal.value) == "NEEDS_HOOKS", refusal.value
            trust_codex_hooks(agent, program)
        agent.launch(initial_command=program)
        assert_takes_a_clean_prompt(agent)


def trust_codex_hooks(agent: Conversation, program: str) -> None:
    """As a person does after the install."""
    request = terminal_pb.CreateTerminalRequest(workspace_id=agent.host.workspace, command=program, env=agent.env)
    terminal_id = agent.host.terminals.CreateTerminal(request).terminal.terminal_id
    config = agent.host.sandbox.home / ".codex/config.toml"
    trusted_before = config.read_text().count("trusted_hash")

    def press_towards_trust() -> bool:
        # The dialog drops the keys that come first.
        screen = agent.host.screen(terminal_id)
        if "Hooks need review" in screen:
            agent.host.write(terminal_id, "\r" if "› 2. Trust all" in screen else "2")
        return config.read_text().count("trusted_hash") > trusted_before

    wait_for(press_towards_trust, "Codex to save the trust")
    agent.host.terminals.DisposeTerminal(terminal_pb.DisposeTerminalRequest(terminal_id=terminal_id))


@pytest.mark.needs(Need.TERMINAL)
def test_version_and_subcommands_work_in_a_hosted_terminal(release: str, agent_id: str, home: str) -> None:
    with open_conversation(release, home=home) as agent:
        command = f"{agent_id} --version && {agent_id} {SUBCOMMANDS[agent_id]}; echo ended with $?; cat"
        request = terminal_pb.CreateTerminalRequest(workspace_id=agent.host.workspace, command=command, env=agent.env)
        terminal_id = agent.host.terminals.CreateTerminal(request).terminal.terminal_id
        agent.host.wait_for_screen(terminal_id, "ended with")
        version = RELEASES[release].installed_version()
        assert re.search(rf"{re.escape(version)}[\s\S]*ended with 0", agent.host.screen(terminal_id))
        assert agent.host.bindings() == []


def test_the_pinned_release_is_one_that_is_named_as_tested(release: str, agent_id: str) -> None:
    pinned = RELEASES[release]
    if pinned.acp:
        assert f"`{pinned.package}` | {pinned.pinned_version()} |" in (paths.REPO / "docs/agents.md").read_text()
    # A data file has no version for an adapter.
    if not pinned.package.startswith("@agentclientprotocol/"):
        data_file = (paths.REPO / f"server/agents/{agent_id}.toml").read_text()
        assert f'tested_version = "{pinned.pinned_version()}"' in data_file
