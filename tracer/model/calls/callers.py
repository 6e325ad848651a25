"""Where in a Python program a recorded event comes from: the framework's operator, and the program's own lines."""

from dataclasses import dataclass

import polars as pl

from hipscope.tracer.model.calls.lookup import Row, find_event
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.tables.events import CALLS, STACKS, FrameKind

_XLA = r"^(?:stream_executor|xla|tsl)::|^(?:xla_rocm_plugin|xla_extension|libjax_common)\.so"


@dataclass(frozen=True)
class Caller:
    operator: str | None = None
    operands: str | None = None
    backward: str | None = None
    """The node of a backward pass. `lines` are then those of its forward operator."""
    lines: tuple[tuple[str, str | None], ...] = ()
    """Place and function, from the inside out."""

    @property
    def stack(self) -> tuple[str, ...]:
        operator = self.operator and (f"{self.operator}({self.operands})" if self.operands else self.operator)
        lines = (f"{place} in {function}" if function else place for place, function in self.lines)
        return tuple(filter(None, (operator, self.backward and f"{self.backward}, the backward pass of", *lines)))

    @property
    def phrase(self) -> str:
        """What goes between a call's name and ` at train.py:12`."""
        backward = f" for {self.backward}, the backward pass of the operator" if self.backward else ""
        return (f" in {self.operator}" if self.operator else "") + backward


@per_run
def _frames(run: Run) -> pl.DataFrame:
    kinds = [FrameKind.OPERATOR, FrameKind.BACKWARD, FrameKind.PYTHON]
    return run.recorded(STACKS).filter(pl.col("kind").is_in(kinds)).sort("depth").collect()


def caller_of(run: Run, event: Row) -> Caller:
    """`event` is from `find_event`. A kernel has the caller of its call, or the operation that it was compiled from."""
    if not run.has(STACKS) or not event:
        return Caller()
    stack = (event if "stack" in event else find_event(run, event.get("call"))).get("stack")
    frames = _frames(run).filter(pl.col("stack").eq_missing(stack), process=event["process"]).to_dicts()
    of_kind = {frame["kind"]: frame for frame in frames}
    operator, backward = (of_kind.get(kind, {}) for kind in (FrameKind.OPERATOR, FrameKind.BACKWARD))
    return Caller(
        event.get("operator") or operator.get("function"),
        operator.get("operands"),
        backward.get("function"),
        tuple((frame["place"], frame["function"]) for frame in frames if frame["kind"] == FrameKind.PYTHON),
    )


def operators_of_stacks(run: Run) -> pl.DataFrame:
    """`process`, `stack` and `operator`, which for a backward pass is its node."""
    frames = _frames(run).filter(pl.col("kind") != FrameKind.PYTHON).unique(["process", "stack"], keep="last")
    return frames.select("process", "stack", operator="function")


@per_run
def calls_of_xla(run: Run) -> pl.Series:
    """The ids of those that it made itself, by the innermost frame."""
    if not run.has(STACKS):
        return pl.Series("id", [], pl.Int64)
    stacks = run.recorded(STACKS).filter(pl.any_horizontal(pl.col("function", "place").str.contains(_XLA)), depth=0)
    return run.recorded(CALLS).join(stacks, on=["process", "stack"], how="semi").select("id").collect()["id"]
