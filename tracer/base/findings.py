"""What rules report."""

import hashlib
import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

Dim3 = tuple[int, int, int]


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    @property
    def weight(self) -> int:
        return {Severity.ERROR: 2, Severity.WARNING: 1, Severity.NOTE: 0}[self]


class Confidence(StrEnum):
    PROVEN = "proven"
    """The source shows it."""
    LIKELY = "likely"
    """It needs one assumption, which the explanation states."""
    POSSIBLE = "possible"
    """A correct program can look the same."""


class Status(StrEnum):
    RAN = "ran"
    PARTIAL = "partial"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Evidence:
    """A place in the input. A rule gives `event`, or `source` and `line`; the rest is filled in for it."""

    note: str = ""
    event: int | None = None
    source: int | None = None
    line: int | None = None
    file: str = ""
    text: str = ""
    stack: tuple[str, ...] = ()
    """For an event of a Python program: the operator, then the program's own lines from the inside out."""


@dataclass(frozen=True)
class Reference:
    """A known upstream defect that the finding matches."""

    title: str
    url: str
    affected: str
    fixed: str


@dataclass(frozen=True)
class GridPicture:
    launched: Dim3
    expected: Dim3
    steps: tuple[str, ...]
    """The arithmetic that leads to `expected`, a line each."""
    slices: int = 1
    """The split-K factor. `expected` is this many times the tiles."""


@dataclass(frozen=True)
class RacePicture:
    first: int
    second: int
    """The two events."""
    first_stream: int
    second_stream: int
    address: int
    size_bytes: int | None
    buffer: int | None


@dataclass(frozen=True)
class MemoryPicture:
    address: int
    size_bytes: int | None = None
    """How far the access reaches from `address`."""
    buffer: int | None = None
    """The buffer that holds the address, held it, or lies nearest."""
    allowed_bytes: int | None = None
    """How far it was allowed to reach, for an overrun."""


@dataclass(frozen=True)
class ValuePicture(MemoryPicture):
    """What is wrong is the element at that address, not the access."""


@dataclass(frozen=True)
class GraphPicture:
    dispatches: tuple[int, ...]
    """The replays whose arguments are in question."""


Picture = GridPicture | RacePicture | MemoryPicture | GraphPicture


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One cause, however often it showed."""

    rule: str
    severity: Severity
    confidence: Confidence
    title: str
    explanation: str
    fix: str
    evidence: tuple[Evidence, ...]
    count: int = 1
    subject: str = ""
    """One line that says where: the kernel or call, its sizes, its stream."""
    key: str = ""
    """What tells this cause from the rule's others. Free of addresses, ids and counts, so it holds across runs."""
    former_keys: tuple[str, ...] = field(default=(), repr=False)
    """Those that it may have in a baseline from an earlier release."""
    former_rule: str = field(default="", repr=False)
    """The rule that reported it then, if that was another."""
    processes: tuple[int, ...] = ()
    event: int | None = None
    """The event that it is about."""
    explains: frozenset[int] = field(default=frozenset(), repr=False)
    """Events that are mere consequences. A lower-ranked finding about one of them is dropped."""
    explained_with: int | None = field(default=None, repr=False)
    """The id in another finding's `explains` that drops this one, if that is not `event`."""
    unless_told: frozenset[int] = field(default=frozenset(), repr=False)
    """For a finding of last resort. It is dropped if another, of any rank, cites or explains one of these events."""
    picture: Picture | None = field(default=None, repr=False)
    references: tuple[Reference, ...] = ()
    reproduce: str | None = None
    """A shell command that reproduces the fault, or reruns the program with the logging that is missing."""

    def __post_init__(self) -> None:
        if self.severity is Severity.ERROR and self.confidence is Confidence.POSSIBLE:
            raise ValueError(f"{self.rule}: a finding that is only possible cannot be an error")

    @property
    def fingerprint(self) -> str:
        """The same for this cause in another run or build."""
        return fingerprint(self.rule, lasting_key(self.key, self.title))


def lasting_key(key: str, title: str) -> str:
    """Without a key, the title stands in, less its numbers."""
    return key or re.sub(r"\b(?:0x[0-9a-f]+|\d[\d,.]*)", "#", title)


def fingerprint(rule: str, key: str) -> str:
    lasting = re.sub(r"\b0x[0-9a-f]+|(?<=\w):\d+\b", "", key)  # a call site's offset or line moves with every edit
    return hashlib.sha256(f"{rule}\0{lasting}".encode(errors="replace")).hexdigest()[:16]


class Identity(NamedTuple):
    """What makes two findings one, in whichever process or reading of the input. `fingerprint` is its lasting part."""

    rule: str
    severity: Severity
    key: str


def identity(finding: Finding) -> Identity:
    return Identity(finding.rule, finding.severity, finding.key or finding.title)


@dataclass(frozen=True)
class Check:
    """How far a rule could look. `reason` names what it lacked and the setting that would supply it.

    With `Status.RAN`, a `reason` says that the run has nothing in the rule's field.
    """

    rule: str
    status: Status
    reason: str = ""


@dataclass(frozen=True)
class ProcessName:
    """What a number in `Finding.processes` stands for."""

    process: int
    rank: int | None
    pid: int | None
    file: str


@dataclass(frozen=True)
class Suspect:
    """The process to look at first, in a job of several."""

    process: int
    reason: str


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...]
    """Most important first."""
    checks: tuple[Check, ...]
    baselined: tuple[Finding, ...] = ()
    """Findings that the baseline accepts. They are not among `findings`."""
    processes: tuple[ProcessName, ...] = ()
    suspect: Suspect | None = None
    problems: tuple[str, ...] = ()
    """What is wrong with the input itself: damaged and unreadable files."""
    about: str = ""
    fail_on: Severity | None = Severity.ERROR

    @property
    def failures(self) -> tuple[Finding, ...]:
        """The findings at or above `fail_on`."""
        least = self.fail_on
        return tuple(finding for finding in self.findings if least and finding.severity.weight >= least.weight)
