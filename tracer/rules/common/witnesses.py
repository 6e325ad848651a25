"""Words what a kernel's code shows: the argument, the workgroup and the source line."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from hipscope.tracer.base.findings import Confidence
from hipscope.tracer.model.access.bounds import party_of
from hipscope.tracer.model.access.code.kernels import code_of, is_from_binary
from hipscope.tracer.model.access.code.names import pointer_at
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.code.kernel import Mode
from hipscope.tracer.tables.events import KERNEL_ARGS

if TYPE_CHECKING:
    from hipscope.tracer.model.access.code.running import Runner
    from hipscope.tracer.rocm.code.search import Witness

SAME_BUILD = "that the binary is the build that was logged"
_WORK = 600_000
VERBS = {Mode.READ: "reads", Mode.POLL: "reads", Mode.WRITE: "writes", Mode.ATOMIC: "atomically updates"}


def argument_named(run: Run, access: Row) -> str:
    """`argument 0`, and with the names that the code has, `argument 0 (float* p.velocity)`."""
    code, offset = code_of(run, access["launch"]), access.get("offset")
    if code is None or offset is None or not (named := pointer_at(code, offset)):
        return f"argument {access['position']}"
    declared = f"{named.type} {named.name}".strip() if named.name else _recorded_name(run, access)
    details = ", ".join(filter(None, [declared, f"byte {offset - named.offset}" if named.size_bytes > 8 else ""]))
    return f"argument {access['position']}" + (f" ({details})" if details else "")


def _recorded_name(run: Run, access: Row) -> str | None:
    """Triton's hook gives it."""
    own = run.recorded(KERNEL_ARGS).filter(launch=access["launch"], position=access["position"])
    return next(iter(own.select("name").collect()["name"]), None)


@per_run
def _runner(run: Run) -> "Runner":
    from hipscope.tracer.model.access.code.running import Runner

    return Runner(run, _WORK, {})


def surety(run: Run, access: Row) -> tuple[Confidence, str]:
    """How sure it is that the launch did what its code and arguments say, and what that assumes."""
    if is_from_binary(run, access["launch"]):
        return Confidence.LIKELY, f"This assumes {SAME_BUILD}."
    if not processes(run)[access["process"]].is_recorded:
        return Confidence.LIKELY, "This assumes that the log has every allocation and release."
    return Confidence.PROVEN, ""


def bytes_named(access: Row, first: int, end: int) -> str:
    """`bytes 3,072 to 3,999`, counted from the start of the access's buffer."""
    start = access["address"] - access["buffer_offset"]
    return f"bytes {first - start:,} to {end - 1 - start:,}"


def first_witness(run: Run, access: Row) -> str:
    """The same as `witnessed`, for any byte that it surely touches."""
    from hipscope.tracer.model.access.code.bytes import bytes_of

    _runner(run).survey([access["shape"]])
    reaches = bytes_of(_runner(run), party_of(access)).reaches.items()
    return next((witnessed(run, access, [mode], reach.sure.first) for mode, reach in reaches if reach.sure), "")


def witnessed(run: Run, access: Row, modes: Collection[Mode], address: int) -> str:
    """`Workgroup (3, 0, 0) of relax writes byte 7,744 through argument 0 (float* x), at relax.cpp:17.`

    `access` is a row of `with_bounds`. Empty if it has no code.
    """
    if access["shape"] is None:
        return ""
    kernel, through = naming.kernel_in(run, access["name"]), f"through {argument_named(run, access)}"
    if not (found := _witness(run, access, modes, address)):
        return f"{kernel} gets there {through}."
    offset = access["buffer_offset"]
    byte = naming.address(address) if offset is None else f"byte {address - access['address'] + offset:,}"
    line = f", at {found.point.line}" if found.point.line else ""
    return f"Workgroup {found.group} of {kernel} {VERBS[found.point.mode]} {byte} {through}{line}."


def way_to(run: Run, access: Row, modes: Collection[Mode], address: int) -> str:
    """`through argument 0 (float* x), in workgroup (3, 0, 0) at relax.cpp:17`, for an access that has code."""
    through = f"through {argument_named(run, access)}"
    if not (found := _witness(run, access, modes, address)):
        return through
    return f"{through}, in workgroup {found.group}" + (f" at {line}" if (line := found.point.line) else "")


def _witness(run: Run, access: Row, modes: Collection[Mode], address: int) -> "Witness | None":
    from hipscope.tracer.model.access.code.bytes import witness_of

    return witness_of(_runner(run), party_of(access), modes, address)
