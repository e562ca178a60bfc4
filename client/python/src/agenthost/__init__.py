"""A client of agenthost. The API's messages and enums are in `agenthost.v1`."""

from ._async.client import AsyncClient
from ._async.watch import AsyncWatch
from ._errors import AgentHostError
from ._mirror import Change, Mirror
from ._requests import AskOptions, LaunchOptions, PromptOptions, Response, RunOptions
from ._results import Outcome, is_final
from ._sync.client import Client
from ._sync.watch import Watch
from .v1 import Approve, Binding, Deny, Question, Turn

__all__ = [
    "AgentHostError",
    "Approve",
    "AskOptions",
    "AsyncClient",
    "AsyncWatch",
    "Binding",
    "Change",
    "Client",
    "Deny",
    "LaunchOptions",
    "Mirror",
    "Outcome",
    "PromptOptions",
    "Question",
    "Response",
    "RunOptions",
    "Turn",
    "Watch",
    "is_final",
]
