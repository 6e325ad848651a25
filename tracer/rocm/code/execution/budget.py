"""How much work execution may do. It is counted and not timed, so that the same input gives the same report."""

import math
from dataclasses import dataclass


class OverBudget(Exception):
    pass


@dataclass
class Budget:
    left: float = math.inf
    """In units of about a microsecond."""
    whole: "Budget | None" = None
    """What it is a share of."""

    def share(self, most: float) -> "Budget":
        return Budget(self.left if math.isinf(self.left) else min(most, self.left), self)

    def take(self, work: float) -> bool:
        """Whether there was any left to do it with."""
        had_some = self.left > 0
        if had_some:
            self.left -= work
            if self.whole:
                self.whole.take(work)
        return had_some

    def spend(self, work: float) -> None:
        if not self.take(work):
            raise OverBudget
