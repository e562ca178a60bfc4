"""The packages that the agents are tested from.

An agent with two lines of releases has a name for each, and one that also speaks ACP has that name with `-acp`.
"""

import json
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from support import paths

# Set by drift.py.
NEWEST = "AGENTHOST_TEST_NEWEST"


@dataclass(frozen=True)
class Release:
    name: str
    package: str
    # Where `.ci/tools` installs it.
    folder: str = "agents"
    acp: bool = False
    # Its program, where that is not the agent's id.
    command: str = ""
    programs: str = "node_modules/.bin"

    @property
    def agent_id(self) -> str:
        return self.name.removesuffix("-acp").rstrip("0123456789")

    @property
    def is_from_npm(self) -> bool:
        return self.programs.startswith("node_modules")

    @property
    def newest_prefix(self) -> Path:
        return paths.TOOLS / "newest" / self.name

    @property
    def prefix(self) -> Path:
        return self.newest_prefix if os.environ.get(NEWEST) else paths.TOOLS / self.folder

    def program(self) -> Path:
        fix = ".ci/tools all-acp" if self.acp else ".ci/tools all-agents"
        return paths.existing(self.prefix / self.programs / (self.command or self.agent_id), fix)

    def pinned_version(self) -> str:
        pin = rf"[ (=]{re.escape(self.package)}(?:@|==)([\w.-]+)"
        [version] = re.findall(pin, (paths.REPO / ".ci/tools").read_text())
        return version

    def installed_version(self) -> str:
        return json.loads((self.prefix / "node_modules" / self.package / "package.json").read_text())["version"]


IN_A_TERMINAL = {
    release.name: release
    for release in (
        Release("claude", "@anthropic-ai/claude-code"),
        Release("codex", "@openai/codex"),
        Release("gemini", "@google/gemini-cli"),
        Release("opencode", "opencode-ai"),
        Release("opencode2", "@opencode/cli", "agents-opencode2"),
        Release("pi", "@earendil-works/pi-coding-agent", "agents-pi"),
        Release("pi0", "@mariozechner/pi-coding-agent"),
        Release("copilot", "@github/copilot"),
        Release("qwen", "@qwen-code/qwen-code"),
        Release("grok", "@xai-official/grok", "agents-grok"),
        Release("kimi", "@moonshot-ai/kimi-code", "agents-kimi"),
    )
}
OVER_ACP = {
    release.name: replace(release, acp=True)
    for release in (
        Release("claude-acp", "@agentclientprotocol/claude-agent-acp", "agents-claude-acp", command="claude-agent-acp"),
        Release("codex-acp", "@agentclientprotocol/codex-acp", "agents-codex-acp", command="codex-acp"),
        *(
            replace(IN_A_TERMINAL[name], name=f"{name}-acp")
            for name in ("gemini", "opencode", "opencode2", "copilot", "qwen", "grok", "kimi")
        ),
        # npm makes no link to its program.
        Release("cline", "cline", "agents-cline", programs="node_modules/cline/bin"),
        Release("kilo", "@kilocode/cli", "agents-kilo"),
        Release("mastracode", "mastracode", "agents-mastracode"),
        Release("vibe", "mistral-vibe", "agents-vibe", command="vibe-acp", programs="bin"),
        Release("hermes", "hermes-agent[acp]", "agents-hermes", programs="bin"),
        Release("openhands", "openhands", "agents-openhands", programs="bin"),
    )
}
RELEASES = IN_A_TERMINAL | OVER_ACP
