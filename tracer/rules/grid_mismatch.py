"""A GEMM kernel launched with another grid than its sizes, tile and split-K factor need."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import polars as pl

from hipscope.tracer.base.findings import Confidence, Finding, GridPicture, Reference, Severity, Status
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.gemm.bench import reproducer
from hipscope.tracer.model.gemm.grid import expected_grids
from hipscope.tracer.model.gemm.launch import Launch, Sums
from hipscope.tracer.model.gemm.launches import launches
from hipscope.tracer.model.gemm.mismatch import Mismatch, mismatch
from hipscope.tracer.model.gemm.requests import requests
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.kernels import is_origin, kernels
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.kernels import Origin
from hipscope.tracer.rocm.tensile.names import KernelRole
from hipscope.tracer.rules.common import gemm_findings as shared
from hipscope.tracer.rules.common.code_coverage import lacks_of_code
from hipscope.tracer.rules.common.short_grids import check_short_grids
from hipscope.tracer.rules.common.values import unchanged_output
from hipscope.tracer.rules.rule import Lack, Remedy, Results, Rule
from hipscope.tracer.tables.shows import Shows

_DOC = """\
Finds a kernel that was launched with too few workgroups, and says which grid it needed.

For a compiled kernel it needs the [code](../kernel-code.md). It runs the workgroups just past the grid. It is an error
if they would write new bytes, the kernel's own bounds stop those further out, nothing else writes those bytes, and they
are then read. If an earlier write covered the whole array, it is a warning for a grid that was rounded down, and
otherwise a note. A kernel with no bounds check cannot be judged.

A Tensile kernel, of rocBLAS or hipBLASLt, needs one workgroup for each tile of D, each matrix of the batch and each
slice of K (split-K, or GSU). With fewer, every call still succeeds. Part of D keeps what it held, or is summed from
slices that never ran. A test that reuses D does not notice.

That check is exact, and the finding `proven`, when the input has the kernel's arguments: from `TENSILE_DB=0x40`, or
from the HIP log (`AMD_LOG_LEVEL=3`; 4 from ROCm 7.1). With only names and grids, as from a profiler, it finds grids
that cannot hold the slices which the name or the next kernel implies, and says what it assumed.

It is silent for stream-K, persistent and packed-batch kernels, whose grids depend on the GPU, and reports the check as
partial.
"""
_UPSTREAM = Reference(
    "hipBLASLt launches hand-written split-K kernels with one slice per tile",
    shared.UPSTREAM_URL,
    affected="hipBLASLt builds from rocm-libraries#11155 (2026) on; not ROCm 7.2 or earlier",
    fixed="rocm-libraries#12797, with the kernel library rebuilt",
)
_ARGUMENTS = {
    "size_0|SizeFree0|SizesFree0?": "M",
    "size_1|SizeFree1|SizesFree1": "N",
    "internalArgs|TensileInternalArg0|kernel info0?|gsu": "the split-K factor",
}


def _check(run: Run) -> Results:
    has_own = kernels(run).select(is_origin(Origin.PROGRAM, Origin.TEMPLATES).any()).item()
    yield from (one for one in _of_gemms(run) if not (has_own and isinstance(one, Lack) and one.status is Status.RAN))
    if has_own:
        yield from lacks_of_code(run, Status.PARTIAL if launches(run).decoded else Status.SKIPPED)
        yield from check_short_grids(run, RULE.id)


def _of_gemms(run: Run) -> Results:
    decoded = launches(run).decoded
    pictured = dict(enumerate(zip(decoded, expected_grids(run), strict=True)))
    inexact = [index for index, (launch, picture) in pictured.items() if _is_inexact(launch, picture)]
    wrong = {index: verdict for index, (launch, picture) in pictured.items() if (verdict := mismatch(launch, picture))}
    cases = [(row, wrong[row["decoded"]]) for row in _distinct(shared.sightings(run, wrong))] if wrong else []
    cases += _by_logged_sizes(run, [index for index in inexact if index not in wrong])
    cases.sort(key=lambda case: -case[1].severity.weight)
    causes = shared.causes(cases, lambda row, verdict: (_key(decoded[row["decoded"]], verdict), verdict.severity))
    yield from (_finding(run, row, verdict) for row, verdict in shared.bounded(causes))
    if inexact and all(decoded[index].has_free_grid for index in inexact):
        yield from shared.lacks(run, inexact, "are stream-K or persistent, whose grid the sizes do not decide")
    else:
        why = "do not show the sizes and split-K factor that decide their grid"
        yield from shared.lacks(run, inexact, why, Remedy.GEMM_LOG)


def _is_inexact(launch: Launch, picture: GridPicture | None) -> bool:
    is_complete = picture and launch.split and (launch.sizes or launch.problems)
    return launch.name.role is KernelRole.MAIN and not is_complete


def _distinct(rows: pl.DataFrame) -> list[Row]:
    return rows.group_by("process", "decoded", maintain_order=True).agg(pl.all().first(), count=pl.len()).to_dicts()


def _by_logged_sizes(run: Run, inexact: list[int]) -> list[tuple[Row, Mismatch]]:
    """The sizes in a BLAS log stand in for arguments that are missing."""
    if not inexact or not (by_launch := requests(run).by_launch):
        return []
    decoded, pictures = launches(run).decoded, expected_grids(run)
    cases = []
    for row in shared.sightings(run, inexact).iter_rows(named=True):
        request, index = by_launch.get(row["id"]), row["decoded"]
        if request is None or not request.is_one_launch:
            continue
        if verdict := mismatch(decoded[index], pictures[index], request.products[0]):
            cases.append((row | {"count": 1}, verdict))
    return cases


def _key(launch: Launch, verdict: Mismatch) -> str:
    return f"{naming.kernel(launch.name.text)} {'short' if verdict.is_short else 'excess'}"


def _finding(run: Run, row: Row, verdict: Mismatch) -> Finding:
    launch, picture = launches(run).decoded[row["decoded"]], verdict.picture
    if shared.may_be_spliced(run, row):
        verdict = replace(verdict, severity=Severity.NOTE, confidence=Confidence.POSSIBLE, assumption=shared.UNSPLICED)
    elif not verdict.assumption and shared.has_scattered_arguments(run, row):
        verdict = replace(verdict, confidence=Confidence.LIKELY, assumption=shared.UNSPLICED)
    expected = ("at least " if verdict.is_lower_bound else "") + naming.dim3(picture.expected)
    sentences = [_sentence(picture.steps), _effect(run, row, launch, verdict)]
    unchanged, cited = unchanged_output(run, row["id"]) if verdict.is_short else ("", ())
    sentences += filter(None, [unchanged])
    if verdict.assumption:
        sentences.append(f"This assumes that {verdict.assumption}.")
    is_upstream = launch.name.is_custom and verdict.slices_launched == 1
    return Finding(
        rule=RULE.id,
        severity=verdict.severity,
        confidence=verdict.confidence,
        title=f"launched {naming.dim3(picture.launched)} workgroups, expected {expected}",
        subject=shared.subject(run, row, launch),
        explanation=" ".join(sentences),
        fix=_fix(launch, verdict, is_upstream),
        evidence=(*shared.evidence(run, row, _ARGUMENTS), *cited),
        count=row["count"],
        key=_key(launch, verdict),
        processes=(row["process"],),
        event=shared.event_of(row),
        picture=picture,
        references=(_UPSTREAM,) if is_upstream else (),
        reproduce=reproducer(run, row["id"]),
    )


def _sentence(steps: Sequence[str]) -> str:
    """The axis y keeps its small letter."""
    text = ", ".join(steps)
    return f"{text}." if text.startswith("y ") else f"{text[0].upper()}{text[1:]}."


def _effect(run: Run, row: Row, launch: Launch, verdict: Mismatch) -> str:
    picture = verdict.picture
    output = f"D ({shared.pointer(run, row, launch.output)})" if launch.output else "D"
    if not verdict.is_short:
        return f"The extra workgroups have no tile of their own, and may write outside {output}."
    unnoticed = "although every call succeeded. A test that reuses D will not notice."
    if verdict.is_lower_bound:
        return f"Some tiles or slices of K never run, so {output} is left incomplete or unwritten, {unnoticed}"
    if (ran := verdict.slices_launched) is None:
        needed = prod(picture.expected)
        missing = needed - prod(map(min, picture.launched, picture.expected))
        return f"{missing:,} of {needed:,} workgroups never run, so part of {output} is not computed, {unnoticed}"
    lost = f"{picture.slices - ran} of {picture.slices} slices of K never run"
    if launch.sums is Sums.ONE_KERNEL:
        return f"{lost}, so {output} is not written, {unnoticed}"
    if launch.sums is Sums.BUFFERS:
        return f"{lost}, so the PostGSU kernel adds stale workspace into {output}, although every call succeeded."
    return f"{lost}, so {output} holds only part of each sum, although every call succeeded."


def _fix(launch: Launch, verdict: Mismatch, is_upstream: bool) -> str:
    confirm = " TENSILE_DB=0x40 shows the arguments that settle this." if verdict.is_lower_bound else ""
    if is_upstream:
        return (
            "Use a hipBLASLt and kernel library that include rocm-libraries#12797. Until then, choose another "
            f"solution for this size, or ask the heuristic for one that needs no workspace.{confirm}"
        )
    library = "rocBLAS" if launch.name.is_classic else "hipBLASLt"
    return (
        f"The grid is computed inside {library}. Check that it and its Tensile kernel files come from the same "
        f"release, choose another solution for this size, and report it to {library} with these lines.{confirm}"
    )


RULE = Rule(
    id="grid-mismatch",
    summary="A kernel was launched with another grid than its work needs",
    doc=_DOC,
    needs=Shows.KERNELS,
    check=_check,
    rank=10,
)
