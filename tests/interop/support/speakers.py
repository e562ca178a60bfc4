"""What each agent does over ACP, and which tests cannot run on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from support.agents import OTHER_MODEL


class Need(Enum):
    """What a test that is marked `needs` takes for granted."""

    TERMINAL = auto()
    FORMS = auto()
    QUESTIONS = auto()
    RESUME = auto()
    AWAITED_SUBAGENTS = auto()


class Subagents(Enum):
    # Or none that the mock can start.
    NONE = auto()
    AWAITED = auto()
    # The agent ends its turn while they run.
    DETACHED = auto()


class Login(Enum):
    """What fails without one."""

    LAUNCH = auto()
    PROMPT = auto()
    NOTHING = auto()


@dataclass(frozen=True)
class Speaker:
    # It offers its model a tool to ask the user with.
    asks_questions: bool = False
    subagents: Subagents = Subagents.AWAITED
    counts_tokens: bool = True
    counts_subagents: bool = False
    tells_errors: bool = True
    tells_errors_after_text: bool = True
    # It compacts a conversation that is too long, and goes on.
    survives_overflow: bool = False
    # An edit is listed only once the agent says that it is done.
    ends_its_edits: bool = True
    # It has a tool that writes a whole file.
    writes_files: bool = True
    streams: bool = True
    tells_its_model: bool = True
    # Some send that as a thought.
    speaks_before_calls: bool = True
    # Its request for permission may come before the text and the call that it follows.
    asks_ahead: bool = False
    asks_before_edits: bool = True
    # Where tmux is installed it keeps shells there, which count as background work.
    uses_tmux: bool = False
    login: Login = Login.LAUNCH
    # What a launch asks for to get another model than the usual one. Empty where the agent offers no choice.
    other_model: str = OTHER_MODEL
    # It says yes to that, and keeps the model that it had.
    ignores_model: bool = False
    # Each with its reason.
    lacks: Mapping[Need, str] = field(default_factory=dict)

    def why_not(self, need: Need) -> str | None:
        if need == Need.TERMINAL:
            return "it tests hooks, keys or screens, which play no part over ACP"
        if need == Need.AWAITED_SUBAGENTS and self.subagents == Subagents.DETACHED:
            return "the agent ends its turn while a subagent still runs"
        if need == Need.FORMS and not self.asks_questions:
            return self.lacks.get(Need.QUESTIONS, "the agent offers its model no tool to ask with")
        return self.lacks.get(Need.QUESTIONS if need == Need.FORMS else need)


SPEAKERS = {
    "claude-acp": Speaker(asks_questions=True, login=Login.PROMPT, other_model="haiku"),
    "codex-acp": Speaker(
        subagents=Subagents.DETACHED,
        writes_files=False,
        other_model="gpt-5.5",
        lacks={Need.QUESTIONS: "the agent asks only in its plan mode"},
    ),
    "gemini-acp": Speaker(subagents=Subagents.NONE),
    "opencode-acp": Speaker(
        survives_overflow=True, counts_tokens=False, login=Login.NOTHING, other_model=f"mock/{OTHER_MODEL}"
    ),
    "opencode2-acp": Speaker(asks_questions=True, login=Login.NOTHING, other_model=f"mock/{OTHER_MODEL}"),
    "copilot-acp": Speaker(counts_subagents=True, tells_its_model=False, other_model=""),
    "qwen-acp": Speaker(
        other_model="",
        subagents=Subagents.DETACHED,
        lacks={Need.QUESTIONS: "the agent takes answers by an extension of its own"},
    ),
    "grok-acp": Speaker(
        subagents=Subagents.DETACHED, lacks={Need.QUESTIONS: "the agent asks by an extension of its own"}
    ),
    "kimi-acp": Speaker(asks_questions=True, counts_tokens=False, tells_errors=False),
    "cline": Speaker(counts_tokens=False, writes_files=False),
    "kilo": Speaker(
        survives_overflow=True,
        counts_tokens=False,
        asks_ahead=True,
        login=Login.NOTHING,
        other_model=f"mock/{OTHER_MODEL}",
    ),
    "mastracode": Speaker(
        subagents=Subagents.NONE,
        tells_errors=False,
        login=Login.PROMPT,
        ignores_model=True,
        other_model=f"mastracode/mock/{OTHER_MODEL}",
        lacks={
            Need.QUESTIONS: "the agent answers its model's questions itself",
            Need.RESUME: "the agent cannot load a conversation",
        },
    ),
    "vibe": Speaker(asks_questions=True, subagents=Subagents.NONE, asks_before_edits=False),
    "hermes": Speaker(
        subagents=Subagents.NONE,
        tells_errors_after_text=False,
        ends_its_edits=False,
        other_model=f"custom:{OTHER_MODEL}",
    ),
    "openhands": Speaker(
        subagents=Subagents.NONE,
        counts_tokens=False,
        writes_files=False,
        streams=False,
        tells_its_model=False,
        speaks_before_calls=False,
        uses_tmux=True,
        other_model="",
    ),
}
