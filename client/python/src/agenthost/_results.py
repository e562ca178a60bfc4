"""What came of a turn or a job."""

from dataclasses import dataclass
from typing import Any

from . import v1


def is_final(turn: v1.Turn) -> bool:
    """The turn will not change again. That includes a status newer than this package."""
    return turn.status not in (v1.TURN_STATUS_QUEUED, v1.TURN_STATUS_RUNNING, v1.TURN_STATUS_WAITING)


@dataclass(frozen=True)
class Outcome:
    """What `run` returns."""

    turn: v1.Turn
    """The last turn, with the usage, changed files and denials of all. `worktree` is empty if that has been removed."""
    request_id: str
    result: Any = None
    """The JSON that fits the schema, or without a schema the reply. None if the job did not succeed."""
    mismatch: str | None = None
    """Why the last reply does not fit the schema."""

    @property
    def succeeded(self) -> bool:
        return self.turn.status == v1.TURN_STATUS_COMPLETED and self.mismatch is None


def add_earlier(turn: v1.Turn, earlier: v1.Turn) -> None:
    """Makes `turn` stand for both."""
    usage, other = turn.usage, earlier.usage
    # A sum that lacks a part would be wrong.
    if turn.HasField("usage") and earlier.HasField("usage"):
        usage.input_tokens += other.input_tokens
        usage.output_tokens += other.output_tokens
        usage.cache_read_tokens += other.cache_read_tokens
        usage.cache_write_tokens += other.cache_write_tokens
        if usage.HasField("cost_usd") and other.HasField("cost_usd"):
            usage.cost_usd += other.cost_usd
        else:
            usage.ClearField("cost_usd")
    else:
        turn.ClearField("usage")
    turn.files_changed[:] = list(dict.fromkeys([*earlier.files_changed, *turn.files_changed]))
    turn.denied[:] = [*earlier.denied, *turn.denied]
    turn.prompt = earlier.prompt
    turn.created_at.CopyFrom(earlier.created_at)
    turn.started_at.CopyFrom(earlier.started_at)
