"""Tells from its text alone that one of the runtime's messages is not as it was printed."""

import polars as pl

from hipscope.tracer.rocm.calls import SUCCESS, Action, names_of
from hipscope.tracer.rocm.statuses import HIP_MEANINGS

LONGEST_MESSAGE = 4000
"""Near this the runtime cuts a message itself."""

_CALL = r"_*hip[A-Z][A-Za-z0-9_]*"
_ENDINGS = (
    rf"{_CALL}(?::(?: R[a-z]*)?)?",
    rf"{_CALL} \((?:.*(?:[^)]|[^ (]\)))?",
    rf"{_CALL}: Returned [^:]*",
    r"Arg[0-9]+:(?:[^=]*|.*(?:obj:\[[^\]]*|\(size:[^)]*))",
    r"(?:Graph )?ShaderName : [^)]*[(<][^)]*",
    r"(?:[SH]Wq=[^H]*)*Dispatch Header = [^\]]*(?:\][^\]]*)?",
)
_UNFINISHED = f"^(?:{'|'.join(_ENDINGS)})$"
_BARE_STATUS = rf": Returned (?:{SUCCESS}|{'|'.join(HIP_MEANINGS)})$"  # as ROCm 4 ends a return


def malformed(messages: pl.Series) -> pl.Series:
    """Unfinished, or with the prefix of another line in it."""
    return unfinished(messages) | messages.str.contains(r": [0-9]{10,}d? us: ")


def unfinished(messages: pl.Series) -> pl.Series:
    """A call without an action may have text among its arguments, which can span lines."""
    seems_so = messages.str.contains(_UNFINISHED)
    if not seems_so.any():
        return seems_so
    has_text = messages.str.contains(rf"^{_CALL} \(") & ~messages.str.extract(_CALL, 0).is_in(names_of(*Action))
    is_excused = has_text | messages.str.contains(_BARE_STATUS) | (messages.str.len_bytes() >= LONGEST_MESSAGE)
    return seems_so & ~is_excused
