"""Where the user is, where a row leads, and the way back."""

from collections.abc import Callable
from dataclasses import dataclass

from hipscope.tracer.base.findings import Finding

_LONGEST_TRAIL = 200


@dataclass(frozen=True)
class Place:
    """Everything that going back restores."""

    view: str = "findings"
    event: int | None = None
    finding: Finding | None = None
    line: tuple[int, int] | None = None
    """A source and line, if the selection is not the event's own line."""
    buffer: int | None = None
    frame: int | None = None
    """Of the event's stack, if the user has chosen one."""
    filter: str = ""
    process: int | None = None
    """The one process that is shown, or None for all."""
    routine: bool = False


@dataclass(frozen=True)
class Link:
    """Where a row leads."""

    view: str = "events"
    event: int | None = None
    line: tuple[int, int] | None = None
    buffer: int | None = None
    filter: str | None = None
    pointer: int | None = None
    """Which of the event's pointers into `buffer` the row is about."""
    process: int | None = None
    """One that has to be loaded first."""


class PlaceHistory:
    """The places behind and ahead, as in a browser."""

    def __init__(self) -> None:
        self._back: list[Place] = []
        self._forward: list[Place] = []

    def leave(self, place: Place) -> None:
        self._back = [*self._back[-_LONGEST_TRAIL:], place]
        self._forward.clear()

    def step(self, here: Place, *, forward: bool) -> Place | None:
        """None if there is no place that way."""
        source, target = (self._forward, self._back) if forward else (self._back, self._forward)
        if not source:
            return None
        target.append(here)
        return source.pop()

    def rewrite(self, change: Callable[[Place], Place]) -> None:
        self._back, self._forward = list(map(change, self._back)), list(map(change, self._forward))
