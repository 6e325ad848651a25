"""A kernel surely touches bytes outside the buffer that its pointer is in."""

from collections.abc import Iterator

import polars as pl

from hipscope.tracer.base.findings import Evidence, Finding, MemoryPicture, Severity
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.bounds import with_bounds
from hipscope.tracer.model.access.terms import Basis, Direction
from hipscope.tracer.model.calls.lookup import Row, first_row
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.failures.faults import PAGE_BYTES, Fault, faults
from hipscope.tracer.model.failures.wraps import wrap_leading_to
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.memory import live_buffers
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.code.kernel import Mode
from hipscope.tracer.rules.common import blocks, coverage, dangling, failing
from hipscope.tracer.rules.common.buffers import buffer_described, buffer_row
from hipscope.tracer.rules.common.code_coverage import has_code, kernels_named, lacks_of_code
from hipscope.tracer.rules.common.fault_places import WIDEN_INDEX
from hipscope.tracer.rules.common.witnesses import VERBS, argument_named, bytes_named, surety, witnessed
from hipscope.tracer.rules.rule import Lack, Remedy, Results, Rule

_FIX_BOUNDS = "Check the kernel's bounds and its grid against the buffer's size, and that this was given in bytes."
_FIX_TENSOR = "Check the kernel's mask or bounds, and its grid, against the {noun}'s shape and type."
_FIX_SIZES = "Check the sizes, the leading dimension and the batch stride against the buffer's size."


def _check(run: Run) -> Results:
    yield from _of_products(run)
    yield from lacks_of_code(run)
    if has_code(run):
        yield from _from_code(run)


def _is_trusted(run: Run, process: int) -> bool:
    """In a log with gaps, another buffer may have taken the place of the one that is shown."""
    return processes(run)[process].is_whole or processes(run)[process].is_recorded


def _of_products(run: Run) -> Iterator[Finding]:
    operands = accesses(run).filter(pl.col("rows").is_not_null(), pl.col("freed").is_null(), basis=Basis.GEMM)
    last = pl.sum_horizontal(
        (pl.col(count) - 1) * pl.col(step) for count, step in (("rows", "stride_bytes"), ("layers", "layer_bytes"))
    )
    past = with_bounds(run, operands).with_columns(reach=pl.col("address") + pl.col("size_bytes") + last)
    for access in dangling.first_of_each(past.filter(pl.col("reach") > pl.col("end")), "name", "role"):
        if _is_trusted(run, access["process"]):
            mode = Mode.READ if access["direction"] == Direction.READ else Mode.WRITE
            yield _finding(run, access, mode, access["end"], access["reach"], access["role"])


def _from_code(run: Run) -> Results:
    from hipscope.tracer.model.misuse.overruns import overruns

    result, told = overruns(run), set[tuple[int, ...]]()
    for one in sorted(result.found, key=lambda one: one.mode is Mode.READ):
        access = one.access
        outside = one.outside.within(access["end"], one.outside.end) or one.outside
        # Later kernels that go just as far are given the same wrong size.
        keys = {(access["event"], access["offset"]), (access["process"], access["buffer"], outside.first, outside.end)}
        if _is_trusted(run, access["process"]) and not keys & told:
            yield _finding(run, access, one.mode, outside.first, outside.end, argument_named(run, access))
        told |= keys
    names = dict(accesses(run).select("shape", "name").drop_nulls().unique().rows())
    if result.blind:
        yield Lack(f"Addresses depend on data in {kernels_named([names[shape] for shape in result.blind])}.")
    if result.unfinished:
        unfinished = kernels_named([names[shape] for shape in result.unfinished])
        yield Lack(f"Of {unfinished}, not every workgroup was run.", Remedy.THOROUGH)


def _fault_in(run: Run, access: Row, first: int, end: int) -> Fault | None:
    later = (one for one in faults(run) if one.process == access["process"] and one.at > access["event"])
    return next((one for one in later if one.address is None or first - PAGE_BYTES < one.address < end), None)


def _effect(run: Run, access: Row, mode: Mode, first: int, end: int) -> str:
    effect = "It gets" if mode is Mode.READ else "That overwrites"
    others = live_buffers(run, access["process"], access["event"]).drop_nulls("parent")
    if neighbour := first_row(others.filter(pl.col("address") < end, pl.col("limit") > first).sort("address")):
        return f"{effect} part of its neighbour, {buffer_described(neighbour)}, and nothing faults."
    return f"{effect} whatever lies there, and faults only if that page is not mapped."


def _finding(run: Run, access: Row, mode: Mode, first: int, end: int, through: str) -> Finding:
    kernel, buffer = naming.kernel_in(run, access["name"]), buffer_row(run, access["process"], access["buffer"])
    is_past = end > access["end"]
    distance = naming.size(end - access["end"] if is_past else access["start"] - first)
    where = "past the end" if is_past else "before the start"
    confidence, assumption = surety(run, access)
    fault = _fault_in(run, access, first, end)
    wrap = not is_past and wrap_leading_to(first - access["address"], access["end"] - access["address"])
    wraps = wrap and wrap.is_signed
    bounds = _FIX_TENSOR.format(noun=blocks.noun_for(buffer)) if buffer["dtype"] else _FIX_BOUNDS
    return Finding(
        rule=RULE.id,
        severity=Severity.ERROR,
        confidence=confidence,
        title=f"{kernel} {VERBS[mode]} up to {distance} {where} of {naming.buffer(buffer)}",
        subject=f"{through}   {naming.stream(run, access['process'], access['stream'])}",
        explanation=sentences(
            f"{failing.call_named(run, access['tick'])} gave {buffer_described(buffer)} to {kernel} as {through}.",
            f"With its arguments and grid, it {VERBS[mode]} {bytes_named(access, first, end)}, which are outside.",
            witnessed(run, access, [mode], first if is_past else end - 1),
            "The buffer has more than 2^31 elements, so a signed 32-bit index wraps and becomes negative."
            if wraps
            else None,
            dangling.effect(fault) if fault else _effect(run, access, mode, first, end),
            assumption,
        ),
        fix=WIDEN_INDEX if wraps else bounds if access["shape"] else _FIX_SIZES,
        evidence=(
            Evidence("the launch", event=access["event"]),
            *failing.cited_events("the buffer is allocated", buffer["created"]),
            *dangling.fault_evidence(fault),
        ),
        count=access["repeats"],
        key=f"{naming.kernel(access['name'])} {access['role'] or access['offset']}",
        processes=(access["process"],),
        event=access["event"],
        explains=dangling.fault_and_aftermath(run, fault),
        picture=MemoryPicture(
            access["address"], end - access["address"], access["buffer"], access["end"] - access["address"]
        )
        if is_past
        else MemoryPicture(first, buffer=access["buffer"]),
    )


RULE = Rule(
    id="out-of-bounds",
    summary="A kernel reads or writes outside the buffer that it was given",
    doc="""\
Finds a missing or wrong bounds check, a grid that is too large, and a buffer that is too small, as when a count of
elements was passed for a size in bytes. The GPU faults only if the page is not mapped, so such an access usually reads
rubbish or spoils a neighbour in silence. The finding names the bytes, the argument, the workgroup and, with `-g`, the
kernel's source line.

It runs the kernel's [machine code](../kernel-code.md) on the launch's arguments, so it needs a recording, or a log and
`--binary`. A GEMM's operands are checked from its sizes, with no code. Of a large grid it runs the corners, and
`--thorough` runs all of it.

It is silent where an address or a condition depends on data, and inside a memory pool whose blocks it is not told of.
A recording [knows those of PyTorch and CuPy](../python.md).
""",
    needs=coverage.EVERY_ARGUMENT,
    check=_check,
    rank=18,
)
