"""One `[[expect]]` of the settings."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import ClassVar

from hipscope.tracer.check.expectations.formula import Formula
from hipscope.tracer.rocm.signatures import bare_name, short_name


@dataclass(frozen=True)
class Expectation:
    kernel: str
    """A name or a glob."""
    grid: tuple[Formula, ...]
    """Workgroups in x, y and z."""
    args: tuple[str, ...] = ()
    """Names for the kernel's first arguments."""
    rule: ClassVar[str] = "grid-mismatch"
    """The rule that its findings count as."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for formula in self.grid for name in formula.names))

    def is_about(self, kernel: str) -> bool:
        spellings = (kernel, short_name(kernel), bare_name(kernel))
        return any(spelling == self.kernel or fnmatchcase(spelling, self.kernel) for spelling in spellings)
