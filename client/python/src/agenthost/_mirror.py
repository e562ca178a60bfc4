"""A client's copy of the host's bindings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from . import v1


@dataclass(frozen=True)
class Change:
    """What a watch yields. The mirror has it already.

    - "live": the mirror is whole and up to date. It comes at the start, after an outage, and in place of changes that
      the watcher was too slow for.
    - "stale": the host is out of reach. It comes once for each outage.
    - "upserted" and "removed" have a `binding`, and "removed" has a `reason`.
    """

    kind: Literal["live", "stale", "upserted", "removed"]
    binding: v1.Binding | None = None
    reason: v1.RemovalReason.ValueType = v1.REMOVAL_REASON_UNSPECIFIED


class Mirror:
    """The bindings as a watch last reported them, oldest first in each workspace. It is always a whole picture."""

    def __init__(self) -> None:
        self._workspaces: dict[str, dict[str, v1.Binding]] = {}
        # The next picture, between `reset` and `synced`.
        self._incoming: dict[str, dict[str, v1.Binding]] | None = None

    def __iter__(self) -> Iterator[v1.Binding]:
        return iter([binding for name in sorted(self._workspaces) for binding in self.workspace(name)])

    def __len__(self) -> int:
        return sum(map(len, self._workspaces.values()))

    def workspace(self, workspace_id: str) -> list[v1.Binding]:
        return list(self._workspaces.get(workspace_id, {}).values())

    def get(self, terminal_id: str) -> v1.Binding | None:
        return next((known[terminal_id] for known in self._workspaces.values() if terminal_id in known), None)

    def _apply(self, message: v1.WatchWorkspaceResponse | v1.WatchAllWorkspacesResponse) -> Change | None:
        """Returns "live" where the picture was replaced, and nothing while the next one is incomplete."""
        workspaces = self._workspaces if self._incoming is None else self._incoming
        change = None
        match message.WhichOneof("change"):
            case "reset":
                self._incoming = {}
            case "synced" if self._incoming is not None:
                self._workspaces, self._incoming = self._incoming, None
                change = Change("live")
            case "snapshot":
                snapshot = message.snapshot
                workspaces[snapshot.workspace_id] = {binding.terminal_id: binding for binding in snapshot.bindings}
                change = Change("live")
            case "upserted":
                new = message.upserted
                known = workspaces.setdefault(new.workspace_id, {})
                # A binding that starts anew becomes the youngest.
                if known.get(new.terminal_id, new).started_at != new.started_at:
                    del known[new.terminal_id]
                known[new.terminal_id] = new
                change = Change("upserted", new)
            case "removed":
                gone = message.removed.binding
                known = workspaces.get(gone.workspace_id, {})
                known.pop(gone.terminal_id, None)
                if not known:
                    workspaces.pop(gone.workspace_id, None)
                change = Change("removed", gone, message.removed.reason)
        return change if self._incoming is None else None
