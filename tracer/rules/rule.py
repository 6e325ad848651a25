"""What a rule is."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Generic, TypeVar

from hipscope.tracer.base.findings import Finding, Status, Suspect
from hipscope.tracer.model.run import Run
from hipscope.tracer.tables.shows import Shows

Summary = TypeVar("Summary")


class Remedy(Enum):
    """What would supply what a rule lacks. `common/advice.py` words it, to fit what the user has done already."""

    FULL_LOG = auto()
    GEMM_LOG = auto()
    WHOLE_LOG = auto()
    OWN_FILE = auto()
    CODE = auto()
    THOROUGH = auto()
    RECORDING = auto()


@dataclass(frozen=True)
class Lack:
    """Why a rule could not decide everything in its field."""

    what: str
    remedy: Remedy | None = None
    status: Status = Status.PARTIAL
    """`SKIPPED` if it could decide nothing, and `RAN` if there was nothing to decide."""


Results = Iterable[Finding | Lack]


@dataclass(frozen=True)
class AcrossRanks(Generic[Summary]):
    """The two stages of a rule that compares ranks. A summary travels where the logs do not, so it must pickle."""

    summarise: Callable[[Run], Mapping[int, Summary]]
    """Runs where a rank's files are read, and gives a summary for each process that has one."""
    compare: Callable[[Mapping[int, Summary], Mapping[int, str]], Results]
    """Runs once, on the summaries of the whole job and, by rank, the files of which nothing could be read."""
    needs_peers: bool = True
    """False if one process can hold several ranks, so that a lone one has something to compare."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: str
    summary: str
    """One line, for listings."""
    doc: str
    """Markdown, for `explain` and the manual: what it finds, why that matters, what it needs, when it is silent."""
    needs: Shows
    """What the sources must show for a full check. The rule runs on less too, and the report says what was missing."""
    check: Callable[[Run], Results] = lambda _run: ()
    across_ranks: AcrossRanks[Any] | None = None
    suspect: Callable[[Finding, Collection[int]], Suspect | None] = lambda _finding, _working: None
    """The rank to look at first, if a merged finding of this rule singles one out of those that did any work."""
    rank: int = 50
    """Among findings of one severity, lower comes first. Causes rank about 10 to 30, their symptoms 60 to 90."""
