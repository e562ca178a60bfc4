"""Where the checkout, the built programs and the pinned tools are."""

import os
from pathlib import Path

REPO = Path(__file__).resolve().parents[3]
BUILT = Path(os.environ.get("CARGO_TARGET_DIR") or REPO / "target").resolve() / "debug"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
TOOLS = CACHE / "agenthost-tools"


def existing(path: Path, fix: str) -> Path:
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing. Run `{fix}`.")
    return path


def agenthost() -> Path:
    return existing(Path(os.environ.get("AGENTHOST_TEST_BIN") or BUILT / "agenthost").resolve(), "cargo build")


def rust_example(name: str) -> Path:
    return existing(agenthost().parent / "examples" / name, "cargo build --examples")


def grpcurl() -> Path:
    return existing(TOOLS / "conda/bin/grpcurl", ".ci/tools conda")


def node() -> Path:
    return existing(TOOLS / "conda/bin/node", ".ci/tools conda")


def agent(program: str) -> Path:
    return existing(TOOLS / "agents/node_modules/.bin" / program, ".ci/tools all-agents")
