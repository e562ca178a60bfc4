"""What each agent that asks can do, and what it lacks."""

from dataclasses import dataclass
from enum import Enum, auto


class Denial(Enum):
    """What a denial does to the calls beside it."""

    SPARES_THEM = auto()
    TAKES_THE_UNANSWERED = auto()
    # It takes no reason, and ends the turn only if all of them are denied too.
    SPARES_THEM_WITHOUT_A_REASON = auto()
    # It takes no reason, and ends the turn with the approved calls that have yet to run.
    ENDS_THE_TURN = auto()
    # It takes a reason, and also stops the approved calls that have yet to run.
    TAKES_ALL = auto()


@dataclass(frozen=True)
class Asker:
    # What a permission dialog shows at any width.
    dialog: str
    denial: Denial = Denial.SPARES_THEM
    # What a person presses to allow that one call.
    yes_keys: str = "\r"
    # No dialog shows while its hook waits.
    hides_dialog: bool = False
    # It has a tool that writes a whole file, also one that exists, and asks before that runs.
    writes_files: bool = True
    takes_several_values: bool = True
    # A field takes a value that is none of its options.
    takes_own_words: bool = True
    # A question has the tool's input.
    tells_its_input: bool = True
    asks_only_while_planning: bool = False
    plans: bool = True
    # The question holds the plan's text.
    tells_its_plan: bool = True
    takes_feedback_on_a_plan: bool = True

    @property
    def takes_a_reason(self) -> bool:
        return self.denial in (Denial.SPARES_THEM, Denial.TAKES_THE_UNANSWERED, Denial.TAKES_ALL)


def over_acp(denial: Denial = Denial.SPARES_THEM, **traits: bool) -> Asker:
    """The dialog is the bridge's, which has no way to put an agent into its plan mode."""
    return Asker("Type a number", denial, plans=False, **traits)


ASKERS = {
    "claude": Asker("1. Yes"),
    "codex": Asker(
        "1. Yes",
        hides_dialog=True,
        writes_files=False,
        takes_several_values=False,
        asks_only_while_planning=True,
        takes_feedback_on_a_plan=False,
    ),
    "gemini": Asker("1. Allow once", Denial.SPARES_THEM_WITHOUT_A_REASON, tells_its_plan=False),
    "opencode": Asker("Permission required", Denial.TAKES_THE_UNANSWERED, plans=False),
    "copilot": Asker("1. Yes", writes_files=False),
    "qwen": Asker("1. Yes, allow once", hides_dialog=True),
    "opencode2": Asker("Permission required", Denial.TAKES_THE_UNANSWERED, plans=False),
    "grok": Asker("(○) Yes", Denial.ENDS_THE_TURN, yes_keys="3", tells_its_plan=False, takes_feedback_on_a_plan=False),
    "kimi": Asker("1. Approve once"),
    "claude-acp": over_acp(),
    "codex-acp": over_acp(Denial.TAKES_ALL, writes_files=False),
    "gemini-acp": over_acp(tells_its_input=False),
    "opencode-acp": over_acp(Denial.TAKES_ALL),
    "opencode2-acp": over_acp(Denial.TAKES_ALL),
    "copilot-acp": over_acp(Denial.TAKES_ALL, writes_files=False),
    "qwen-acp": over_acp(Denial.TAKES_THE_UNANSWERED),
    "grok-acp": over_acp(Denial.TAKES_ALL),
    "kimi-acp": over_acp(takes_own_words=False),
    "cline": over_acp(writes_files=False),
    "kilo": over_acp(Denial.TAKES_ALL),
    "mastracode": over_acp(),
    "vibe": over_acp(takes_own_words=False, writes_files=False),
    "hermes": over_acp(),
    # One question covers all the calls of a message.
    "openhands": over_acp(Denial.TAKES_THE_UNANSWERED, writes_files=False),
}
NEVER_ASK = {"pi", "pi0"}
