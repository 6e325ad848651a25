import polars as pl

from hipscope.tracer.base.findings import Finding
from hipscope.tracer.model.access.unseen import unshown_launches
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.handles import handles
from hipscope.tracer.model.objects.kernels import is_origin, kernels
from hipscope.tracer.model.races.grading import Grade
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.kernels import Origin
from hipscope.tracer.rules.common import coverage
from hipscope.tracer.rules.common.known_defects import SET_STREAM
from hipscope.tracer.rules.common.racing import Race, RaceSide, check_races
from hipscope.tracer.rules.rule import Results, Rule


def _check(run: Run) -> Results:
    may_have_one = kernels(run).filter(is_origin(Origin.BLAS, Origin.TENSILE)).height or handles(run).height
    if not may_have_one and unshown_launches(run).is_empty():
        return [coverage.nothing_to_check("The run uses no library that has a workspace.")]
    return check_races(run, RULE.id, _finding)


def _finding(run: Run, race: Race) -> Finding:
    owners = handles(run).filter(process=race.process, buffer=race.buffer)
    owner = owners.row(0, named=True) if len(owners) else None
    handle = f"handle {owner['handle']}" if owner else "handle"
    is_rocblas_own = owner is not None and owner["library"] == "rocblas"
    if race.second.role == "synchronizer":
        what = f"the Synchronizer of {'' if owner else 'a '}hipBLASLt {handle}"
        why = "Split-K and stream-K kernels keep their counters there, whatever workspace they are given."
        remedy = "Give each stream its own hipBLASLt handle"
    elif is_rocblas_own:
        what = f"the workspace of rocBLAS {handle}"
        why = "The handle has one workspace, and rocblas_set_stream does not wait for the stream that it leaves."
        remedy = "Give each stream its own handle or workspace (rocblas_set_workspace)"
    else:
        what = "one workspace"
        why = "The workspace holds each call's partial sums."
        remedy = "Give each stream its own workspace"
    sides = race.first, race.second
    subject = [
        *dict.fromkeys(filter(None, (_handle_of(run, race.process, side) for side in sides))),
        race.place,
        *(naming.stream(run, race.process, side.stream, with_address=True) for side in sides),
    ]
    verb = "may share" if race.grade is Grade.POSSIBLE else "share"
    return race.finding(
        title=f"{race.first.stream_name} and {race.second.stream_name} {verb} {what} with no wait between them",
        subject="   ".join(subject),
        why=(
            f"{why} So concurrent calls overwrite each other's intermediate values, and either "
            "result can be wrong although every call succeeds."
        ),
        fix=f"{remedy}, or add {race.where_to_wait}",
        references=(SET_STREAM,) if is_rocblas_own else (),
    )


def _handle_of(run: Run, process: int, side: RaceSide) -> str | None:
    """The handle of the library call, in a recording."""
    if side.handle_address is None:
        return None
    known = handles(run).filter(pl.col("created") < side.tick, process=process, address=side.handle_address)
    address = naming.address(side.handle_address)
    return f"handle {known['handle'][-1]} ({address})" if len(known) else f"handle {address}"


RULE = Rule(
    id="workspace-overlap",
    rank=20,
    summary="Unordered streams use one library workspace at the same time",
    doc="""
    A rocBLAS handle has one workspace, which each call borrows until the host call returns, while its kernels are
    still queued. Only stream order keeps successive calls apart, and `rocblas_set_stream` does not wait. rocSOLVER
    uses the same workspace. hipBLASLt takes a workspace with each call, and its handle also owns a hidden
    `Synchronizer` buffer that single-kernel split-K and stream-K kernels use.

    It reports two kernels that are given the same workspace or `Synchronizer` on streams with no order between
    them. An event wait is as good as a host wait. Moving a handle between streams is not reported in itself, and
    neither are routines such as `axpy` that use no workspace.

    A workspace is known from a recording's handles, from the calls that creating a handle makes, from the arguments
    of rocBLAS and rocSOLVER kernels that need one, or from a Tensile kernel's named arguments. It needs HIP calls
    and kernel arguments: `AMD_LOG_LEVEL=3`, or 4 from ROCm 7.1. With less, see `handle-stream-switch`.
    """,
    needs=coverage.EVERY_CALL,
    check=_check,
)
