"""What a comparison of two runs gives."""

from dataclasses import dataclass
from enum import StrEnum

import polars as pl

from hipscope.tracer.base.findings import Evidence, Finding


class Verdict(StrEnum):
    """How the two steps of one aligned row compare."""

    SAME = "same"
    PARTLY = "partly compared"
    """Equal in what both sides show, but a side hides the rest."""
    CHANGED = "changed"
    ONLY_GOOD = "only good"
    ONLY_BAD = "only bad"
    NOT_COMPARED = "not compared"
    """On one side only, but the other side's source would not have shown it."""


class OverallVerdict(StrEnum):
    """How the two runs compare as wholes."""

    SAME = "same"
    """No difference in what both sides show. `Comparison.not_compared` lists the rest."""
    DIFFERENT = "different"
    NOT_COMPARED = "not compared"
    """The sides show nothing of the same kind."""


DIFFERING = (Verdict.CHANGED, Verdict.ONLY_GOOD, Verdict.ONLY_BAD)

ROW_SCHEMA = pl.Schema(
    {
        "good_process": pl.Int64(),
        "bad_process": pl.Int64(),
        "lane": pl.Int64(),
        "good_id": pl.Int64(),
        "bad_id": pl.Int64(),
        "kind": pl.String(),
        "good_name": pl.String(),
        "bad_name": pl.String(),
        "verdict": pl.String(),
        "changed": pl.List(pl.String),
        "not_compared": pl.List(pl.String),
    }
)


@dataclass(frozen=True)
class Difference:
    """One way in which the runs differ, shown by its first occurrence."""

    kind: str
    """The field that changed (`grid`, `argument`, `stream kind`, …), or `missing` or `extra` and a kind of step."""
    title: str
    good: str
    bad: str
    """Each side's value. Empty for the side that lacks the step."""
    count: int
    row: int
    """Where it first shows in `Comparison.rows`."""
    good_evidence: Evidence | None
    bad_evidence: Evidence | None
    """The step, or on the side that lacks it, the step before the place where it would be."""
    process: str = ""
    """Names the process of the first occurrence, in a run that has several."""


@dataclass(frozen=True)
class Omission:
    """Something that was not compared."""

    what: str
    reason: str
    count: int


@dataclass(frozen=True)
class Comparison:
    verdict: OverallVerdict
    rows: pl.DataFrame
    """The aligned steps, with the columns of `ROW_SCHEMA`: process by process, in the order of the bad run.

    - `good_id`, `bad_id`: the event (a dispatch, or else a call) on each side; null on a side that lacks the step.
    - `lane`: numbers the pair of host threads, or of streams, within the process.
    - `kind`: a `StepKind`. `good_name`, `bad_name`: the kernel, or else the call.
    - `verdict`: a `Verdict`. `changed`, `not_compared`: a list of fields' names, or null.
    """
    differences: tuple[Difference, ...]
    """First those of values, then those that can change results, then the rest, each in the order of the run."""
    more_differences: int
    """How many others were left off the list."""
    not_compared: tuple[Omission, ...]
    new_findings: tuple[Finding, ...]
    gone_findings: tuple[Finding, ...]
    times: pl.DataFrame
    """`kernel`, `good_count`, `bad_count`, `good_ns`, `bad_ns`: largest change first. Empty unless both are timed."""
