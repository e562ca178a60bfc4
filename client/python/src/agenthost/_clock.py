"""Spans, deadlines, and pauses between tries."""

import math
import time
from datetime import timedelta
from typing import TypeAlias

from google.protobuf.duration_pb2 import Duration

from ._errors import invalid

Span: TypeAlias = float | timedelta
"""A number is in seconds."""


def seconds(span: Span) -> float:
    value = span.total_seconds() if isinstance(span, timedelta) else span
    if not value >= 0:
        raise invalid(f"{span!r} is no span of time. Give a number of seconds from 0 up, or a timedelta.")
    return value


def duration(span: Span | None) -> Duration | None:
    if span is None:
        return None
    if math.isinf(seconds(span)):
        raise invalid("The host takes no endless span. Leave the option out.")
    message = Duration()
    message.FromNanoseconds(round(seconds(span) * 1e9))
    return message


class Deadline:
    def __init__(self, span: Span | None) -> None:
        self._at = math.inf if span is None else time.monotonic() + seconds(span)

    @property
    def has_passed(self) -> bool:
        return time.monotonic() >= self._at

    def slice(self, longest: float) -> float:
        """What is left, up to `longest`. Never zero, which the API takes for unset."""
        return max(min(self._at - time.monotonic(), longest), 0.001)

    def left(self) -> float | None:
        return None if math.isinf(self._at) else self.slice(math.inf)


class Outage:
    """Counts from its creation. Its pauses double from 10 ms to 1 s."""

    def __init__(self, patience: Span | None) -> None:
        self.deadline = Deadline(patience)
        self._pause = 0.005

    def next_pause(self) -> float:
        self._pause = min(self._pause * 2, 1)
        return self._pause
