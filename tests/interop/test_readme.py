"""The README's commands, taken from it and run as written."""

import json
import re
import shlex

from support import paths
from support.sandbox import SYSTEM_PATH, Sandbox

README = (paths.REPO / "README.md").read_text(encoding="utf-8")
COMMANDS = [line for block in re.findall(r"```sh\n(.*?)```", README, re.DOTALL) for line in block.splitlines() if line]
TEST_COMMAND = "cargo test --workspace"
SEPARATOR = "\x1e"


def run_in_one_shell(sandbox: Sandbox, commands: list[str]) -> list[str]:
    """What each command printed. `cargo run --` stands for the built binary."""
    binary = shlex.quote(str(paths.agenthost()))
    lines = ["set -euxo pipefail", f'cargo() {{ [[ "$1 $2" == "run --" ]]; {binary} "${{@:3}}"; }}']
    for command in commands:
        lines += [command, f"printf '{SEPARATOR}'"]
    done = sandbox.run("bash", "-c", "\n".join(lines), env={"PATH": f"{SYSTEM_PATH}:{paths.grpcurl().parent}"})
    return done.stdout.split(SEPARATOR)[:-1]


def test_readme_starts_with_ask_and_names_the_test_command() -> None:
    assert COMMANDS[0] == 'cargo run -- ask echo "hello"'
    assert TEST_COMMAND in COMMANDS


def test_readme_commands_work_with_no_host_running(sandbox: Sandbox) -> None:
    # The test command has a stage of its own.
    commands = [command for command in COMMANDS if command != TEST_COMMAND]
    outputs = dict(zip(commands, run_in_one_shell(sandbox, commands), strict=True))

    def output_of(part: str) -> str:
        [output] = [output for command, output in outputs.items() if part in command]
        return output

    assert output_of("ask echo") == "hello\n"
    assert output_of("run echo") == "Fix the failing test\n"
    assert "echo" in output_of("get-or-create echo")
    assert "idle" in output_of("get-or-create echo").lower()
    assert "rpc GetOrCreate" in output_of("describe")
    launched = json.loads(output_of("/GetOrCreate"))
    assert launched["created"]
    assert launched["binding"]["state"] == "AGENT_STATE_IDLE"
    [listed] = json.loads(output_of("/ListByWorkspace"))["bindings"]
    assert listed["terminalId"] == launched["binding"]["terminalId"]
