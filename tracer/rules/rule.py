"""What a rule is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tracer.findings import Finding, Status
from tracer.run import Run


@dataclass(frozen=True)
class Outcome:
    """Anything but `Status.RAN` needs a `reason`: what the input lacks, and the setting that would supply it."""

    findings: Sequence[Finding] = ()
    status: Status = Status.RAN
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: str
    summary: str
    """One line, for listings."""
    doc: str
    """Markdown, for `explain` and the manual: what it finds, why that matters, what it needs, when it is silent."""
    check: Callable[[Run], Outcome]
    rank: int = 50
    """Among findings of one severity, lower comes first. Causes rank about 10 to 30, their symptoms 60 to 90."""


def skipped(reason: str) -> Outcome:
    return Outcome(status=Status.SKIPPED, reason=reason)
