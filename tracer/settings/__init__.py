"""What the user asks of a check. The defaults run every rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tracer.findings import Severity

if TYPE_CHECKING:
    from tracer.expectations.expectation import Expectation

FAIL_ON = {"error": Severity.ERROR, "warning": Severity.WARNING, "never": None}


@dataclass(frozen=True)
class Settings:
    select: tuple[str, ...] = ()
    """Rule ids or globs. Empty selects all."""
    ignore: tuple[str, ...] = ()
    fail_on: Severity | None = Severity.ERROR
    baseline: Path | None = None
    accepted: Mapping[str, Sequence[Severity]] = field(default_factory=dict)
    """What `baseline` holds, by fingerprint."""
    expectations: tuple["Expectation", ...] = ()
