from collections.abc import Iterator

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, RacePicture, Severity
from hipscope.tracer.model.calls.gaps import has_gap
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.handles import handles
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.order.clocks import ordering
from hipscope.tracer.model.order.explain import why_ordered
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.kernels import classify
from hipscope.tracer.rules.common import coverage
from hipscope.tracer.rules.common.advice import advice
from hipscope.tracer.rules.common.known_defects import SET_STREAM
from hipscope.tracer.rules.rule import Remedy, Results, Rule
from hipscope.tracer.tables.events import CALLS, KERNEL_ARGS

_USES_WORKSPACE = (
    r"^rocblas_(?:[a-z]{1,2}(?:asum|nrm2|dot[cu]?|trsv|trmv|tpmv|tbmv|symv|hemv|trtri|trsm)|i[sdcz]a(?:max|min)"
    r"|(?:dotc?|nrm2|trsm)(?:_\w+)?_ex)(?:_|$)"
)
_FIX = "Give each stream its own handle or workspace (rocblas_set_workspace), or "


def _check(run: Run) -> Results:
    yield from (*_by_kernel_names(run), *_by_rocblas_log(run))
    if handles(run).filter(library="rocblas").is_empty():
        yield coverage.nothing_to_check("The run has no rocBLAS handle.")


def _by_kernel_names(run: Run) -> Iterator[Finding]:
    """Without arguments, kernels that need a workspace share one if the process has just one handle's."""
    for (process,), own in handles(run).filter(library="rocblas").partition_by("process", as_dict=True).items():
        if own["handle"].n_unique() > 1 or not processes(run)[process].is_whole:
            continue
        handle = own.row(0, named=True)
        kernels = dispatches(run).filter(process=process)
        if destroyed := own["destroyed"][-1]:
            kernels = kernels.filter(pl.col("id") < destroyed)
        names = kernels["kernel"].drop_nulls().unique()
        needing = [name for name in names if classify(name).workspace_position is not None]
        users = kernels.lazy().filter(pl.col("kernel").is_in(needing), ~pl.col("guessed")).drop_nulls("stream")
        bare = users.join(run.recorded(KERNEL_ARGS), on="launch", how="anti", maintain_order="left")
        earlier = pl.col("stream", "tick", "id").shift().name.prefix("earlier_")
        switches = bare.with_columns(earlier).filter(pl.col("stream") != pl.col("earlier_stream")).collect()
        racing = switches.filter(
            ~ordering(run, process).ordered(switches["earlier_stream", "earlier_tick", "stream", "tick"])
        )
        if racing.is_empty() or has_gap(run, process, 0, (pair := racing.row(0, named=True))["id"]):
            continue
        order = why_ordered(run, pair["earlier_id"], pair["id"])
        old, new = (naming.stream(run, process, pair[name]) for name in ("earlier_stream", "stream"))
        yield Finding(
            rule=RULE.id,
            severity=Severity.WARNING,
            confidence=Confidence.LIKELY,
            title=f"rocBLAS handle {handle['handle']} moves from {old} to {new} with no wait",
            explanation=(
                f"Kernels that keep partial sums in a workspace, such as {naming.kernel(pair['kernel'])}, run on both. "
                f"{' '.join(order.sentences)} The log has no kernel arguments, so this assumes that both use the "
                f"only handle's workspace, buf {handle['buffer']}. Then either result can be wrong. "
                f"{advice(run, Remedy.FULL_LOG)}"
            ),
            fix=f"{_FIX}add {' and '.join(order.missing)} before rocblas_set_stream.",
            evidence=(
                Evidence(f"{old} uses the workspace", pair["earlier_id"]),
                Evidence(f"{new} uses the workspace", pair["id"]),
                Evidence("the handle's workspace is allocated", handle["created"]),
            ),
            count=len(racing),
            key="kernels",
            processes=(process,),
            event=pair["id"],
            picture=RacePicture(
                *(pair["earlier_id"], pair["id"], pair["earlier_stream"], pair["stream"]),
                *(handle["workspace"], handle["workspace_bytes"], handle["buffer"]),
            ),
            references=(SET_STREAM,),
        )


def _by_rocblas_log(run: Run) -> Iterator[Finding]:
    """rocBLAS's own log shows streams being set, but neither handles nor waits."""
    blind = [process.number for process in processes(run).values() if not process.logs_calls]
    if not blind:
        return
    name = pl.col("name")
    stream = pl.when(name == "rocblas_set_stream").then("stream_address").forward_fill().over("process")
    calls = run.recorded(CALLS).filter(pl.col("process").is_in(blind), domain="rocblas").sort("id")
    one_handle = (name == "rocblas_create_handle").sum().over("process") <= 1
    users = calls.with_columns(on=stream).filter(one_handle, name.str.contains(_USES_WORKSPACE))
    earlier = pl.col("on", "id").shift().over("process").name.prefix("earlier_")
    switches = users.with_columns(earlier).filter(pl.col("on") != pl.col("earlier_on")).collect()
    for (process,), own in switches.partition_by("process", as_dict=True).items():
        pair = own.row(0, named=True)
        old, new = naming.address(pair["earlier_on"]), naming.address(pair["on"])
        yield Finding(
            rule=RULE.id,
            severity=Severity.NOTE,
            confidence=Confidence.POSSIBLE,
            title=f"a rocBLAS handle moves between streams around {pair['name']}, which uses its workspace",
            explanation=(
                f"It runs on stream {old} and then on stream {new}. That is right only if the program waits in "
                f"between, which rocBLAS's log does not show. {advice(run, Remedy.FULL_LOG)}"
            ),
            fix=f"{_FIX}synchronise the old stream before rocblas_set_stream.",
            evidence=(Evidence(f"on stream {old}", pair["earlier_id"]), Evidence(f"on stream {new}", pair["id"])),
            count=len(own),
            key="rocblas log",
            processes=(process,),
            event=pair["id"],
            references=(SET_STREAM,),
        )


RULE = Rule(
    id="handle-stream-switch",
    rank=21,
    summary="A rocBLAS handle moves to another stream while its workspace may be in use",
    doc="""
    This is the fault of `workspace-overlap`, for inputs that cannot show the workspace pointer itself.

    - With HIP calls but no kernel arguments (`AMD_LOG_LEVEL=3` from ROCm 7.1), it warns when kernels that are known
      to need a workspace run on unordered streams, and the process has only one handle's workspace.
    - With only `ROCBLAS_LAYER=1`, which shows no waits, it leaves a note when the stream changes between routines
      that use the workspace.

    It is silent where kernel arguments are logged, since `workspace-overlap` then has the proof, and for routines
    that use no workspace.
    """,
    needs=coverage.EVERY_CALL,
    check=_check,
)
