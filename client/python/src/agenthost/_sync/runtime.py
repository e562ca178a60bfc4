"""What differs between the two clients. The build makes the other files of this folder from those in `_async`."""

from collections.abc import Callable
from time import sleep
from typing import TypeAlias

import grpc as rpc

from .._requests import Response
from ..v1 import Question

__all__ = ["QuestionHandler", "consult", "rpc", "sleep", "to_thread"]

QuestionHandler: TypeAlias = Callable[[Question], Response | None]


def consult(handler: QuestionHandler, question: Question) -> Response | None:
    return handler(question)


def to_thread(work: Callable[[], None]) -> None:
    work()
