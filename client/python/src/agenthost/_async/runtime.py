"""What differs between the two clients. The build makes the blocking one from the other files of this folder."""

import inspect
from asyncio import sleep, to_thread
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from grpc import aio as rpc

from .._requests import Response
from ..v1 import Question

__all__ = ["QuestionHandler", "consult", "rpc", "sleep", "to_thread"]

QuestionHandler: TypeAlias = Callable[[Question], Response | Awaitable[Response | None] | None]


async def consult(handler: QuestionHandler, question: Question) -> Response | None:
    response = handler(question)
    return await response if inspect.isawaitable(response) else response
