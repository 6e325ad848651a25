"""What the user asks of a check. The defaults run every rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hipscope.tracer.base.findings import Severity
from hipscope.tracer.check.registry import builtin_rules, in_report_order, is_among
from hipscope.tracer.check.settings.baseline import Entry
from hipscope.tracer.model.run import USUAL_CODE, CodeOptions
from hipscope.tracer.rules.rule import Rule

if TYPE_CHECKING:
    from hipscope.tracer.check.expectations.expectation import Expectation

FAIL_ON = {"error": Severity.ERROR, "warning": Severity.WARNING, "never": None}


@dataclass(frozen=True, eq=False)
class Settings:
    select: tuple[str, ...] = ()
    """Rule ids or globs. Empty selects all."""
    ignore: tuple[str, ...] = ()
    fail_on: Severity | None = Severity.ERROR
    baseline: Path | None = None
    accepted: Sequence[Entry] = ()
    """What `baseline` holds."""
    expectations: tuple["Expectation", ...] = ()
    plugins: tuple[Rule, ...] = ()
    """Rules beside our own. They go to workers with the rest, so they must pickle."""
    code_options: CodeOptions = USUAL_CODE

    @property
    def rules(self) -> tuple[Rule, ...]:
        """Every rule, in the order of the report, whether selected or not."""
        return in_report_order([*builtin_rules(), *self.plugins])

    def why_deselected(self, rule_id: str) -> str:
        """Empty if the rule is to run."""
        if is_among(rule_id, self.ignore):
            return "Switched off by --ignore, or `ignore` in the settings."
        if self.select and not is_among(rule_id, self.select):
            return "Left out by --select, or `select` in the settings."
        return ""


DEFAULTS = Settings()
