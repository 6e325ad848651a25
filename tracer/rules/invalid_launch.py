"""The runtime refused a launch for its grid, block, shared memory or arguments."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from hipscope.tracer.base.findings import Confidence, Finding, Severity
from hipscope.tracer.base.prose import in_quotes, sentences
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.failures.error_lines import Line, matching
from hipscope.tracer.model.failures.failed_calls import (
    OVER_BOUNDS,
    SMALLEST_LDS_BYTES,
    TOO_MUCH_SCRATCH,
    Failure,
    FailureKind,
    failures_of,
)
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.kernel_names import readable
from hipscope.tracer.rocm.kernels import Origin, is_from
from hipscope.tracer.rules.common import failing
from hipscope.tracer.rules.rule import Results, Rule
from hipscope.tracer.tables.events import DEVICES
from hipscope.tracer.tables.schema import BLOCK, GROUPS
from hipscope.tracer.tables.shows import Shows

_LARGEST_BLOCK = 1024
_MOST_WORK_ITEMS = 2**32 - 1
_GFX950_LDS_BYTES = 160 << 10
_MOST_GROUPS_IN_Y_OR_Z = 65_535


class _Reason(NamedTuple):
    summary: str
    """Free of numbers, so that launches of many sizes are one finding."""
    arithmetic: str
    fix: str
    kernel: str | None = None


_UNKNOWN = _Reason(
    "",
    "",
    f"Check for a zero dimension, a block over {_LARGEST_BLOCK} work-items or the kernel's launch bounds, "
    "2³² work-items or more in one dimension, and too much shared memory.",
)
_BY_STATUS = {
    "hipErrorCooperativeLaunchTooLarge": _Reason(
        "its blocks do not fit on the GPU together",
        "A cooperative launch needs all of its blocks resident at once.",
        "Launch at most hipOccupancyMaxActiveBlocksPerMultiprocessor times the number of compute units.",
    ),
    "hipErrorLaunchOutOfResources": _Reason(
        "its block needs too many resources",
        "One block needs more registers or shared memory than a compute unit has.",
        "Use a smaller block, or declare __launch_bounds__.",
    ),
}


def _check(run: Run) -> Results:
    failed = failures_of(run, FailureKind.LAUNCH)
    covered = {failure.process for failure in failed}
    unseen = [line for line in matching(run, f"{OVER_BOUNDS}|{TOO_MUCH_SCRATCH}") if line.process not in covered]
    return [_finding(run, failure) for failure in failed] + [_of_line(line) for line in unseen]


def _finding(run: Run, failure: Failure) -> Finding:
    call = failure.call
    reason = next(_reasons(run, failure), _BY_STATUS.get(failure.status, _UNKNOWN))
    kernel = reason.kernel or _kernel_of(run, failure)
    groups, block = _shape(failure)
    shape = f"{naming.dim3(groups)} workgroups of {naming.dim3(block)}" if None not in block else ""
    unknown = f"It asked for {shape}, which breaks no general limit." if shape else "Its dimensions are not logged."
    what = "A graph's kernel node" if "Node" in failure.name else f"A launch of {kernel}" if kernel else "A launch"
    return Finding(
        rule="invalid-launch",
        severity=Severity.ERROR if failure.name or failure.is_fatal else Severity.WARNING,
        confidence=Confidence.PROVEN,
        title=f"{what} was refused" + (f": {reason.summary}" if reason.summary else f" with {failure.status}"),
        subject="   ".join(filter(None, (failure.name, shape, call.get("site")))),
        explanation=sentences(
            failing.what_failed(run, failure),
            reason.arithmetic or sentences(unknown, failing.what_the_runtime_said(failure)),
            "The kernel does not run, so its output keeps what it held.",
        ),
        fix=f"{reason.fix} Check the status of each launch: after <<< >>> only hipGetLastError gives it.",
        evidence=failing.evidence_of(failure),
        count=failure.repeats,
        key=f"{failure.name} {kernel} {call.get('site')} {reason.summary}",
        processes=(failure.process,),
        event=failure.event,
        reproduce=None if reason.summary else failing.rerun_if_unlogged(run, failure.process),
    )


def _shape(failure: Failure) -> tuple[list[int | None], list[int | None]]:
    """The workgroups and the block that it asked for."""
    return [failure.call.get(axis) for axis in GROUPS], [failure.call.get(axis) for axis in BLOCK]


def _of_line(line: Line) -> Finding:
    reason = next(_stated([line]))
    return Finding(
        rule="invalid-launch",
        severity=Severity.ERROR,
        confidence=Confidence.PROVEN,
        title=f"A launch of {reason.kernel} was refused: {reason.summary}",
        explanation=reason.arithmetic,
        fix=reason.fix,
        evidence=failing.cited([line], "the refusal"),
        count=line.repeats,
        processes=(line.process,),
        event=line.event,
    )


def _stated(lines: Sequence[Line]) -> Iterator[_Reason]:
    """The reasons that the runtime gave, its last first."""
    for line in reversed(lines):
        if over := re.search(OVER_BOUNDS, line.text):
            block = [int(size) for size in over.groups()[:3]]
            yield _Reason(
                "its block is over the launch bounds",
                f"A block of {naming.dim3(block)} is {math.prod(block)} work-items, and the kernel was compiled for at "
                f"most {over[4]}.",
                f"Use a block of at most {over[4]} work-items, or raise the kernel's __launch_bounds__.",
                naming.kernel(readable(over[5])),
            )
        elif scratch := re.search(TOO_MUCH_SCRATCH, line.text):
            yield _Reason(
                "its stack is too large",
                f"It needs {scratch[1]} bytes of scratch per work-item, and the limit is {scratch[2]}.",
                "Shrink the kernel's local arrays, or lower hipLimitStackSize.",
                naming.kernel(readable(scratch[3])),
            )
        elif "kernelParams or extra" in line.text:
            yield _Reason(
                "it was given no arguments",
                f"The runtime said {in_quotes(line.text)}.",
                "Pass an array with a pointer to each of the kernel's arguments, and keep it alive until the call.",
            )


def _reasons(run: Run, failure: Failure) -> Iterator[_Reason]:
    """The likeliest first."""
    call = failure.call
    devices = run.recorded(DEVICES).filter(process=failure.process).collect()
    most_threads = max(devices["max_threads_per_block"].drop_nulls(), default=_LARGEST_BLOCK)
    most_shared = max(
        devices["max_shared_bytes"].drop_nulls(),
        default=_GFX950_LDS_BYTES if "gfx950" in devices["arch"] else SMALLEST_LDS_BYTES,
    )
    groups, block = _shape(failure)
    if 0 in (*groups, *block):
        yield _Reason(
            "a dimension is zero",
            f"It asked for {naming.dim3(groups)} workgroups of {naming.dim3(block)}, and each must be at least 1.",
            "Skip the launch when there is nothing to do, and round the number of blocks up.",
        )
    sizes = [size for size in block if size is not None]
    if math.prod(sizes) > most_threads:
        yield _Reason(
            "its block is too large",
            f"A block of {naming.dim3(block)} is {math.prod(sizes)} work-items, and the limit is {most_threads}.",
            "Use a smaller block and more blocks. Check that grid and block are not swapped.",
        )
    yield from _stated(failure.causes)
    if (shared := call.get("shared_bytes") or 0) > most_shared:
        yield _Reason(
            "it asks for too much shared memory",
            f"It asked for {naming.size(shared)} of shared memory, and a block can have {naming.size(most_shared)}.",
            "Use smaller tiles. The kernel's static shared memory counts towards the limit too.",
        )
    yield from _grid_reasons(groups, block)
    if shared:
        yield _Reason(
            "",
            f"It asked for {naming.size(shared)} of dynamic shared memory. With the kernel's static shared memory, "
            f"which the log does not show, that may be over the limit of {naming.size(most_shared)}.",
            _UNKNOWN.fix,
        )


def _grid_reasons(groups: list[int | None], block: list[int | None]) -> Iterator[_Reason]:
    fix = "Use a smaller grid and let each block loop, or split the launch."
    for axis, count, size in zip("xyz", groups, block, strict=True):
        if count and size and count * size > _MOST_WORK_ITEMS:
            negative = f" As a signed number, {count} is {count - 2**32}." if 2**31 <= count < 2**32 else ""
            arithmetic = f"In {axis}, {count} blocks × {size} is {count * size} work-items, and the limit is 2³² - 1."
            yield _Reason(f"its grid is too large in {axis}", arithmetic + negative, fix)
    for axis, count in zip("yz", groups[1:], strict=True):
        if count and count > _MOST_GROUPS_IN_Y_OR_Z:
            arithmetic = f"It asked for {count} blocks in {axis}, over the 16-bit limit of {_MOST_GROUPS_IN_Y_OR_Z}."
            yield _Reason(f"its grid is too large in {axis}", arithmetic, f"Put the long dimension in x. {fix}")


def _kernel_of(run: Run, failure: Failure) -> str | None:
    """A refused launch logs no name, but another launch of the same function may."""
    function = failure.call.get("object_address")
    if not function or failure.action is not Action.LAUNCH or processes(run)[failure.process].is_mixed:
        return None
    launches = operations(run).filter(is_action(Action.LAUNCH), process=failure.process, object_address=function)
    ran = dispatches(run).filter(pl.col("call").is_in(launches["id"].implode()), ~pl.col("guessed"))
    names = [name for name in ran["kernel"].drop_nulls().unique() if not is_from(name, Origin.RUNTIME)]
    return naming.kernel(names[0]) if len(names) == 1 else None


RULE = Rule(
    id="invalid-launch",
    summary="The runtime refused a launch for its grid, block, shared memory or arguments",
    doc="""\
A refused kernel does not run, and a program that does not check sees stale output. The status seldom says why, and
differs between releases, so the rule does the arithmetic and names the limit:

- a dimension of zero;
- a block over 1024 work-items, or over the kernel's `__launch_bounds__`;
- 2³² work-items or more in one dimension, or over 65,535 blocks in y or z;
- more shared memory than a workgroup can have, or too large a stack;
- no argument array.

The arithmetic needs `AMD_LOG_LEVEL=3`. A recording supplies the device's own limits. The dimensions of a graph's
kernel node are not logged. Launches that the runtime accepts are never reported, whatever their size.
""",
    needs=Shows.CALLS,
    check=_check,
    rank=34,
)
