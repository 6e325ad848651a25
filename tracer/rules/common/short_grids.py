"""The part of `grid-mismatch` that is about compiled kernels."""

from math import prod
from typing import TYPE_CHECKING

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, GridPicture, Severity
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.common import failing
from hipscope.tracer.rules.common.code_coverage import has_code, kernels_named
from hipscope.tracer.rules.common.values import unchanged_output
from hipscope.tracer.rules.common.witnesses import argument_named, bytes_named, surety
from hipscope.tracer.rules.rule import Lack, Remedy, Results

if TYPE_CHECKING:
    from hipscope.tracer.model.misuse.short_grids import ShortGrid


def check_short_grids(run: Run, rule: str) -> Results:
    if has_code(run):
        from hipscope.tracer.model.misuse.short_grids import short_grids

        result = short_grids(run)
        yield from (_finding(run, rule, one) for one in result.found)
        if result.undecided:
            yield Lack(
                f"The grids of {kernels_named(result.undecided)} could not be checked.",
                Remedy.THOROUGH,
            )


def _finding(run: Run, rule: str, short: "ShortGrid") -> Finding:
    access, reader, earlier = short.access, short.reader, short.earlier_write
    kernel, (confidence, assumption) = naming.kernel_in(run, access["name"]), surety(run, access)
    axes = [each for each in zip("xyz", short.launched, short.needed, strict=True) if each[1] != each[2]]
    is_rounded_down = all(needed == launched + 1 for _, launched, needed in axes)
    severity, confidence = (Severity.WARNING, Confidence.LIKELY) if short.is_sampled else (Severity.ERROR, confidence)
    if earlier:
        severity, confidence = (
            (Severity.WARNING, Confidence.LIKELY) if is_rounded_down else (Severity.NOTE, Confidence.POSSIBLE)
        )
    steps = tuple(f"the kernel's own bounds give work to {needed:,} workgroups in {axis}" for axis, _, needed in axes)
    unchanged, cited = unchanged_output(run, access["event"], access["buffer"])
    return Finding(
        rule=rule,
        severity=severity,
        confidence=confidence,
        title=f"{kernel} was launched {naming.dim3(short.launched)} workgroups, expected {naming.dim3(short.needed)}",
        subject=f"{argument_named(run, access)}   {naming.stream(run, access['process'], access['stream'])}",
        explanation=sentences(
            f"With the arguments from {failing.call_named(run, access['tick'])}, {' and '.join(steps)}.",
            f"So {prod(short.needed) - prod(short.launched):,} of {prod(short.needed):,} never run.",
            f"{naming.kernel_in(run, reader['name'])} then reads what they would write of buf {access['buffer']}, "
            f"such as {bytes_named(access, *next(iter(short.spans)))}.",
            f"Those keep what {naming.kernel_in(run, earlier['name'])} wrote, which may be meant."
            if earlier
            else "Nothing else writes those.",
            unchanged,
            "Of the launched workgroups, only those along the grid's edges were looked at."
            if short.is_sampled
            else None,
            assumption,
        ),
        fix="Round the grid up: (n + block - 1) / block."
        if is_rounded_down
        else "Size each axis of the grid from the bounds that the kernel is given.",
        evidence=(
            Evidence("the launch", event=access["event"]),
            *cited,
            Evidence("the rest is read", event=reader["event"]),
            *failing.cited_events("the earlier write", earlier["event"] if earlier else None),
        ),
        count=access["repeats"],
        key=f"{naming.kernel(access['name'])} short",
        processes=(access["process"],),
        event=access["event"],
        explains=frozenset() if earlier else frozenset([reader["event"]]),
        picture=GridPicture(short.launched, short.needed, steps),
    )
