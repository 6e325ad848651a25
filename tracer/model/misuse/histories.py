"""The buffers of which every write is known, and what happens to them."""

import polars as pl

from hipscope.tracer.model.access.accesses import accesses, kernels_run
from hipscope.tracer.model.access.bounds import with_bounds
from hipscope.tracer.model.access.code.kernels import codes
from hipscope.tracer.model.access.host import is_way, touches, with_transfers
from hipscope.tracer.model.access.terms import ACCESS, BUFFER, SEGMENT
from hipscope.tracer.model.access.unseen import unseen_writes
from hipscope.tracer.model.calls.gaps import gaps
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects.kernels import is_origin, kernels
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.kernels import Origin
from hipscope.tracer.rocm.signatures import parameters
from hipscope.tracer.rocm.targets import INTEGRATED
from hipscope.tracer.tables.events import CALLS, DEVICES
from hipscope.tracer.tables.host import Way

_SHARES_MEMORY = r"^hip(?:IpcGetMemHandle|MemPoolExport|MemExport|MemGetHandleForAddressRange)"
_NEVER = 1 << 62


@per_run
def histories(run: Run) -> pl.DataFrame:
    """The rows of `with_bounds` for device buffers, by `tick`, without a pool's own operations.

    `is_open`: since the buffer was made, something may have written it that no row shows. Programs write
    fine-grained memory, and any memory of an integrated GPU, straight from the host.
    """
    whole = [number for number, process in processes(run).items() if process.is_whole]
    is_apu = pl.col("arch").str.extract(r"gfx\w+", 0).is_in(INTEGRATED) | pl.col("name").str.contains("MI300A")
    on_apu = run.recorded(DEVICES).filter(is_apu).collect()["process"]
    fine_grained = operations(run).filter(name="hipExtMallocWithFlags")["id"]
    is_hosts_too = pl.col("process").is_in(on_apu.implode()) | pl.col("created").is_in(fine_grained.implode())
    is_alone = pl.col("parent").is_not_null() | (pl.len().over(SEGMENT) == 1)
    buffers = allocations(run).filter(
        is_alone, pl.col("kind").is_in(["device", "pool"]), pl.col("process").is_in(whole)
    )
    lives = buffers.drop_nulls(["created", "limit"]).select(
        *BUFFER, "created", "destroyed", made="since", is_hosts_too=is_hosts_too
    )
    if lives.is_empty():
        return with_bounds(run, accesses(run).clear()).with_columns(is_open=False)
    unknown = _unknown_writes(run).sort("opened")
    lives = lives.sort("made").join_asof(
        unknown, left_on="made", right_on="opened", by="process", strategy="forward", check_sortedness=False
    )
    rows = (
        with_transfers(run, accesses(run))
        .filter(pl.col("freed").is_null())
        .join(lives, on=BUFFER, maintain_order="left")
    )
    own = rows.filter(pl.col("event") != pl.col("created"), pl.col("event").ne_missing(pl.col("destroyed")))
    is_open = (pl.col("opened").fill_null(_NEVER) <= pl.col("tick")) | pl.col("is_hosts_too")
    return with_bounds(
        run, own.with_columns(is_open=is_open).drop("created", "destroyed", "made", "opened", "is_hosts_too")
    )


def _unknown_writes(run: Run) -> pl.DataFrame:
    """`process`, and as `opened` the tick of each thing that may write any buffer, or let another process do so."""
    has_no_code = ~pl.col("launch").is_in(codes(run).launches["launch"].implode())
    own = kernels(run).filter(~is_origin(Origin.RUNTIME, Origin.TENSILE))["kernel"]
    guessed = kernels_run(run).filter(has_no_code, pl.col("name").is_in(own.implode())).collect()
    unseen = unseen_writes(run)
    if guessed.is_empty():  # code shows any use of a pointer that was copied to a symbol
        unseen = unseen.filter(~pl.col("name").str.contains("^hipMemcpy.*To(?:Symbol|Array)").fill_null(False))
    found = [
        unseen,
        gaps(run).rename({"id": "tick"}),
        guessed.filter(pl.col("name").is_in([name for name in own if _may_lead_elsewhere(name)])),
        accesses(run).filter("is_kernel", ~ACCESS.reads, pl.col("buffer").is_null()),
        operations(run).filter(is_action(Action.OTHER_WORK), pl.col("dst").is_not_null()).rename({"id": "tick"}),
        run.recorded(CALLS).filter(pl.col("name").str.contains(_SHARES_MEMORY)).select("process", tick="id").collect(),
        touches(run).filter(is_way(Way.OVERLOOKS)).drop_nulls("name").rename({"call": "tick"}),
    ]
    return pl.concat(rows.select("process", opened="tick") for rows in found)


def _may_lead_elsewhere(kernel: str) -> bool:
    """It may be given memory that holds pointers."""
    declared = parameters(kernel)
    return not declared or any(one.is_pointer and one.pointee_bytes is None for one in declared)
