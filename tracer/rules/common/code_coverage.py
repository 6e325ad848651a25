"""Says which kernels a rule that needs their code could not check."""

from collections.abc import Collection, Iterator

import polars as pl

from hipscope.tracer.base.findings import Status
from hipscope.tracer.base.prose import listed
from hipscope.tracer.model.access.accesses import kernels_run
from hipscope.tracer.model.access.code.kernels import codes
from hipscope.tracer.model.access.code.pointers import shapes
from hipscope.tracer.model.access.unseen import unexplained_collectives
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.kernels import is_origin, kernels
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.kernels import Origin
from hipscope.tracer.rules.rule import Lack, Remedy

_MOST_NAMED = 2


def has_code(run: Run) -> bool:
    return bool(codes(run).kernels) and not shapes(run).is_empty()


def kernels_named(names: Collection[str]) -> str:
    """`scale and halve`, or `scale, halve and 3 more kernels`."""
    short = sorted({naming.kernel(name) for name in names})
    more = [naming.counted(len(short) - _MOST_NAMED, "more kernel")] * (len(short) > _MOST_NAMED)
    return listed([*short[:_MOST_NAMED], *more])


@per_run
def _without_code(run: Run) -> list[str]:
    own = kernels(run).filter(~is_origin(Origin.RUNTIME, Origin.TENSILE, Origin.COLLECTIVE))["kernel"]
    launched = kernels_run(run).filter(pl.col("name").is_in(own.implode()))
    if has_code(run):
        launched = launched.join(shapes(run).lazy(), on="launch", how="anti")
    launched = pl.concat([launched, unexplained_collectives(run)])
    return launched.select(pl.col("name").unique()).collect()["name"].to_list()


def lacks_of_code(run: Run, status: Status = Status.SKIPPED) -> Iterator[Lack]:
    """`status` is for a run in which no kernel has code."""
    if names := _without_code(run):
        what = f"The input lacks the code of {kernels_named(names)}."
        yield Lack(what, Remedy.CODE, Status.PARTIAL if has_code(run) else status)
