"""Where two runs part.

`steps` reduces each run to what its program did, `alignment` lines the steps up, `fields` compares each pair,
`differences` ranks what differs, and `wording` says it. docs/diff.md describes the behaviour.
"""

from hipscope.tracer.diff.comparing import compare
from hipscope.tracer.diff.result import DIFFERING, Comparison, Difference, Omission, OverallVerdict, Verdict

__all__ = ["DIFFERING", "Comparison", "Difference", "Omission", "OverallVerdict", "Verdict", "compare"]
