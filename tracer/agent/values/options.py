"""What bounds the cost of `record --values`."""

import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class ValueOptions:
    kernels: str | None = None
    """A shell pattern for the names of those to take. With one, copies and fills are left out too."""
    launches: range = range(1, sys.maxsize)
    """By their number in the process. A graph's replay counts as one, and a copy or fill goes with the next."""
    limit_bytes: int = 256 << 20
    """Of one range."""
    patience_s: float = 10
    """For one wait."""
