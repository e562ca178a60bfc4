"""The mock model as a child process on a free loopback port."""

import contextlib
import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Model:
    url: str
    log: Path

    def requests(self) -> list[dict[str, Any]]:
        """Every request so far, with its `text`, `after_tool`, `tools` and `reply`."""
        whole_lines = self.log.read_text(encoding="utf-8").split("\n")[:-1]
        return [json.loads(line) for line in whole_lines]

    def prompts(self) -> list[str]:
        """The user's messages that reached the model, without side requests and tool results."""
        return [request["text"] for request in self.requests() if request["tools"] and not request["after_tool"]]


@contextlib.contextmanager
def start_model(log: Path) -> Iterator[Model]:
    log.touch()
    command = [sys.executable, str(Path(__file__).with_name("mock_model.py")), "--port", "0", "--log", str(log)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            url = process.stdout.readline().strip()
            assert url, "the mock model did not start"
            yield Model(url, log)
        finally:
            process.kill()
