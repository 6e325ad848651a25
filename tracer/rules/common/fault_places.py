"""Places a fault's address against the buffers, and against the arguments of the kernels in flight."""

from dataclasses import dataclass

import polars as pl

from hipscope.tracer.base.findings import Evidence
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.access.arguments import argument_accesses
from hipscope.tracer.model.access.terms import ACCESS
from hipscope.tracer.model.calls.lookup import Row, first_row
from hipscope.tracer.model.failures.faults import NEARBY_BYTES, PAGE_BYTES, Fault
from hipscope.tracer.model.failures.peer_access import out_of_reach
from hipscope.tracer.model.failures.wraps import Wrap, wrap_leading_to
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.memory import hip_buffers, resolve
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.common.buffers import buffer_described, buffer_row
from hipscope.tracer.rules.common.failing import call_named, cited_events
from hipscope.tracer.tables.events import KERNEL_ARGS

_NEAR_NULL_BYTES = 1 << 28
WIDEN_INDEX = "Compute the index, and every product in it, in 64 bits: size_t or int64_t, or tl.int64 in Triton."
_GUARD_BYTES = 4 << 20
"""The unmapped space that may lie between a buffer's end and the next one."""


@dataclass(frozen=True)
class FaultPlace:
    summary: str
    """Fits after "faulted"."""
    explanation: str
    fix: str
    buffer: Row | None = None
    suspect: Row | None = None
    """The row of `arguments_of` that leads there."""
    cause: str = ""
    """Fits after "faulted" too, and says why."""

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        buffer = self.buffer or {}
        return cited_events("the allocation", buffer.get("created")) + cited_events("the release", buffer.get("freed"))


def arguments_of(run: Run, kernels: pl.DataFrame) -> pl.DataFrame:
    """The pointers of some rows of `dispatches`, the latest kernel's first, with the buffer of each."""
    launches = kernels.select("id", "launch", "process", "kernel", "device")
    logged = run.recorded(KERNEL_ARGS).filter(pl.col("launch").is_in(launches["launch"].implode()))
    given = logged.select("launch", "position", "name", "source", "line", "is_pointer", "value").collect()
    uses = argument_accesses(run).filter(pl.col("launch").is_in(launches["launch"].implode()))
    uses = uses.select("launch", "position", "address", is_declared=~ACCESS.is_lookalike)
    rows = launches.join(uses, on="launch").join(given, on=["launch", "position"], how="left")
    rows = rows.sort("id", "position", descending=[True, False])
    return rows.hstack(resolve(run, rows)).filter(pl.col("is_declared") | pl.col("buffer").is_not_null())


def argument_named(argument: Row) -> str:
    name = f" ({argument['name']})" if argument["name"] else ""
    return f"argument {argument['position']}{name} of {naming.kernel(argument['kernel'])}"


def place_of(run: Run, fault: Fault, address: int, arguments: pl.DataFrame) -> FaultPlace:
    if 0 <= address < _NEAR_NULL_BYTES:
        return _near_null(address, arguments)
    is_near = (pl.col("address").cast(pl.Float64) - address).abs() < _GUARD_BYTES
    stray = first_row(arguments.filter(pl.col("buffer").is_null(), is_near))
    buffer = _likeliest_buffer(_buffers_near(run, fault, address, arguments), address)
    if buffer is None:
        return _with_wrap(run, address, arguments, _nowhere(run, fault, stray))
    given = arguments.filter(buffer=buffer["buffer"])
    argument = stray or first_row(given)
    if buffer["distance"] > 0:
        place = _outside(address, buffer, argument)
        return place if buffer["distance"] <= _GUARD_BYTES else _with_wrap(run, address, arguments, place)
    if buffer["freed"] is not None:
        return _freed(run, buffer, argument)
    return on_another_gpu(run, fault, given) or _inside(buffer, argument)


def on_another_gpu(run: Run, fault: Fault, arguments: pl.DataFrame) -> FaultPlace | None:
    argument = first_row(out_of_reach(run, fault.process, fault.at, arguments))
    if argument is None:
        return None
    buffer, own = buffer_row(run, fault.process, argument["buffer"]), f"GPU {argument['device']}"
    other = f"GPU {buffer['device']}"
    return FaultPlace(
        f"inside buf {buffer['buffer']}",
        f"The kernel ran on {own}, but {argument_named(argument)} points into {buffer_described(buffer)}, which is on "
        f"{other}. The log shows no peer access from {own} to {other}.",
        f"Call hipSetDevice({buffer['device']}) before the launch, and use a stream of that GPU. Or, with {own} "
        f"current, call hipDeviceEnablePeerAccess({buffer['device']}, 0).",
        buffer,
        argument,
        f"on {own}, in a buffer of {other}",
    )


def _with_wrap(run: Run, address: int, arguments: pl.DataFrame, place: FaultPlace) -> FaultPlace:
    """`place`, unless an index that wrapped leads from an argument to the address."""
    for argument in arguments.drop_nulls("buffer").unique("address", maintain_order=True).iter_rows(named=True):
        buffer = buffer_row(run, argument["process"], argument["buffer"])
        room_bytes = (buffer["size_bytes"] or 0) - argument["buffer_offset"]
        if wrap := wrap_leading_to(address - argument["address"], room_bytes):
            return FaultPlace(
                place.summary,
                f"The address is {naming.size(abs(address - argument['address']))} "
                f"{'below' if wrap.is_signed else 'above'} {argument_named(argument)}, which points into "
                f"{buffer_described(buffer)}. {_arithmetic(wrap, room_bytes)}",
                WIDEN_INDEX if wrap.is_signed else "Test the index before subtracting from it, or make it signed.",
                buffer,
                argument,
                "on a 32-bit index that wrapped",
            )
    return place


def _arithmetic(wrap: Wrap, room_bytes: int) -> str:
    unit = "bytes" if wrap.element_bytes == 1 else f"{wrap.element_bytes}-byte elements"
    if wrap.is_signed:
        return (
            f"From there it holds {room_bytes // wrap.element_bytes:,} {unit}, which is more than 2^31. As a signed "
            f"32-bit index, {wrap.meant:,} loses 2^32 and becomes {wrap.meant - 2**32:,}, on this page."
        )
    return (
        f"As an unsigned 32-bit index of {unit}, {wrap.meant:,} becomes 2^32 - {-wrap.meant:,} = "
        f"{2**32 + wrap.meant:,}, on this page."
    )


def _buffers_near(run: Run, fault: Fault, address: int, arguments: pl.DataFrame) -> pl.DataFrame:
    """By `distance` from the fault's page. `freed` is as of the fault, and `is_given` if an argument points there."""
    start, size = pl.col("address").cast(pl.Float64), pl.col("size_bytes").fill_null(1)
    return (
        hip_buffers(run)
        .filter(pl.col("process") == fault.process, pl.col("since") < fault.at)
        .with_columns(
            freed=pl.when(pl.col("destroyed") < fault.at).then("destroyed"),
            is_given=pl.col("buffer").is_in(arguments["buffer"].drop_nulls().implode()),
            distance=pl.max_horizontal(start - (address + PAGE_BYTES - 1), address - (start + size - 1), 0),
        )
        .filter(pl.col("distance") <= pl.max_horizontal(NEARBY_BYTES, 8 * size))
        .sort("distance", "since", descending=[False, True])
    )


def _likeliest_buffer(buffers: pl.DataFrame, address: int) -> Row | None:
    live, holds = pl.col("freed").is_null(), pl.col("distance") == 0
    is_overrun = pl.col("is_given") & (pl.col("address") < address)
    likeliest_first = (
        live & holds,
        live & is_overrun & (pl.col("distance") <= _GUARD_BYTES),
        holds,
        live & is_overrun,
        live & pl.col("is_given"),
        live & (pl.col("distance") <= 4 * _GUARD_BYTES),
    )
    return next(filter(None, (first_row(buffers.filter(fits)) for fits in likeliest_first)), None)


def _pointed(argument: Row | None) -> str:
    if argument is None:
        return "No logged argument points there, so the pointer may have come in a struct or a table."
    where = "points into it" if argument["buffer"] else "is itself outside every buffer"
    return f"The value of {argument_named(argument)}, {naming.address(argument['address'])}, {where}."


def _near_null(address: int, arguments: pl.DataFrame) -> FaultPlace:
    suspect = first_row(arguments.filter(pl.col("address").is_between(0, address + PAGE_BYTES - 1)))
    return FaultPlace(
        "near a null pointer",
        sentences(
            "An address this low is a null pointer plus an offset.",
            f"In the log, {argument_named(suspect)} is {naming.address(suspect['address'])}." if suspect else None,
        ),
        "Check that each pointer was allocated and that its allocation succeeded, those in structs and tables too.",
        suspect=suspect,
    )


def _inside(buffer: Row, argument: Row | None) -> FaultPlace:
    return FaultPlace(
        f"inside buf {buffer['buffer']}",
        f"The address is inside {buffer_described(buffer)}, which was allocated at the time. So the arguments fit: the "
        "memory may be another GPU's, or read-only, or the fault may be the driver's.",
        "If the buffer is on another GPU, call hipDeviceEnablePeerAccess. Otherwise look in dmesg for amdgpu errors.",
        buffer,
        argument,
    )


def _freed(run: Run, buffer: Row, argument: Row | None) -> FaultPlace:
    return FaultPlace(
        f"in buf {buffer['buffer']}, which was freed",
        f"The address is in {buffer_described(buffer)}, which {call_named(run, buffer['freed'])} had released. "
        + _pointed(argument),
        "Free the buffer after its last use, and update every copy of the pointer when it is allocated again.",
        buffer,
        argument,
    )


def _outside(address: int, buffer: Row, argument: Row | None) -> FaultPlace:
    beyond = address - buffer["address"] - (buffer["size_bytes"] or 0)
    if address < buffer["address"]:
        side, how_far = "before the start", f"{naming.size(buffer['address'] - address)} before the start"
    else:
        side = "past the end"
        how_far = "the first page past the end" if beyond < PAGE_BYTES else f"{naming.size(beyond)} past the end"
    return FaultPlace(
        f"{side} of buf {buffer['buffer']}",
        f"The address, which the GPU rounds down to a page, is {how_far} of {buffer_described(buffer)}. "
        + _pointed(argument),
        "Check the kernel's indices, its bounds test and the grid against the size of that buffer.",
        buffer,
        argument,
    )


def _nowhere(run: Run, fault: Fault, stray: Row | None) -> FaultPlace:
    if stray:
        return FaultPlace(
            "on a pointer that HIP did not allocate",
            f"At {naming.address(stray['address'])}, {argument_named(stray)} is next to the address and in no known "
            "buffer. It may be ordinary host memory, or a buffer that was freed before the log begins.",
            "Give kernels only memory from hipMalloc, hipHostMalloc or hipMallocManaged, or register it first.",
            suspect=stray,
        )
    knows_buffers = fault.process in hip_buffers(run)["process"]
    return FaultPlace(
        "",
        "The address is far from every buffer in the log, which suggests a wild or uninitialised pointer."
        if knows_buffers
        else "The input shows no allocations, so the buffer is unknown.",
        "",
    )
