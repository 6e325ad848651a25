"""What `use-after-free` and `graph-stale-pointer` share."""

from collections.abc import Iterator

import polars as pl

from hipscope.tracer.base.findings import Evidence
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.failures.endings import How, open_calls
from hipscope.tracer.model.failures.faults import PAGE_BYTES, Fault, faults
from hipscope.tracer.model.misuse.uses import Use
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.common import blocks, failing
from hipscope.tracer.rules.common.buffers import buffer_described, buffer_row
from hipscope.tracer.rules.common.code_coverage import kernels_named
from hipscope.tracer.rules.rule import Lack, Remedy

MOST_FINDINGS = 20


def first_of_each(uses: pl.DataFrame, *alike: str) -> list[Row]:
    """The first of each process's like uses, with their number as `repeats`."""
    counted = uses.sort("event").with_columns(repeats=pl.col("event").n_unique().over("process", *alike))
    firsts = counted.unique(["process", *alike], keep="first", maintain_order=True)
    return firsts.filter(pl.int_range(pl.len()).over("process") < MOST_FINDINGS).to_dicts()


def buffer_of(run: Run, use: Row) -> Row:
    return buffer_row(run, use["process"], use["buffer"])


def life_of(run: Run, buffer: Row) -> str:
    if blocks.is_block(buffer):
        return blocks.dropping(run, buffer)
    made = f" came from {failing.call_named(run, buffer['created'])}, and" if buffer["created"] else ""
    return f"{buffer_described(buffer)}{made} was released by {failing.call_named(run, buffer['destroyed'])}."


def life_evidence(created: int | None, destroyed: int) -> tuple[Evidence, ...]:
    return (*failing.cited_events("created", created), Evidence("released", event=destroyed))


def fault_after(run: Run, event: int, buffer: Row) -> Fault | None:
    """The fault that followed a use of the buffer, unless its address is elsewhere."""
    start, end = buffer["address"] - PAGE_BYTES, buffer["address"] + (buffer["size_bytes"] or 1)
    for fault in faults(run):
        if (
            fault.process == buffer["process"]
            and fault.at > event
            and (fault.address is None or start < fault.address < end)
        ):
            return fault
    return None


def undecided(uses: pl.DataFrame) -> Iterator[Lack]:
    """`uses` are of `with_uses`."""
    if names := set(uses.filter(use=Use.NOT_SEEN)["name"]):
        yield Lack(f"It is not known whether {kernels_named(names)} use a freed pointer.", Remedy.THOROUGH)


def effect(fault: Fault | None, use: int | None = None) -> str:
    if fault is None:
        effect = "the GPU faults, or it touches whatever has taken the buffer's place"
        if use == Use.SURE:
            return f"Its code uses the pointer, so {effect}."
        return f"If {'the data makes it use' if use == Use.POSSIBLE else 'it uses'} the pointer, {effect}."
    return "The GPU then faulted" + ("." if fault.address is None else f" at {naming.address(fault.address)}, in it.")


def fault_evidence(fault: Fault | None) -> tuple[Evidence, ...]:
    return (Evidence("the fault", event=fault.event),) if fault else ()


def fault_and_aftermath(run: Run, fault: Fault | None) -> frozenset[int]:
    if fault is None:
        return frozenset()
    return failing.aftermath(run, fault.process, min(fault.event, fault.at)) | fault.events


def has_crashed_in(run: Run, call: int) -> bool:
    return any(one.call["id"] == call and one.ending.how is How.CRASHED for one in open_calls(run))
