"""Sets what a rule needs against what the sources show. "Could not check" must never read as "clean"."""

import polars as pl

from hipscope.tracer.base.findings import Status
from hipscope.tracer.model.calls.gaps import gaps
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import processes, users_of_rocm
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.kernels import is_runtime_kernel
from hipscope.tracer.rocm.signatures import parameters
from hipscope.tracer.rules.rule import Lack, Remedy
from hipscope.tracer.tables.events import KERNEL_ARGS
from hipscope.tracer.tables.shows import Shows

STDERR = Shows.OUTPUT | Shows.ERRORS
"""For a rule that reads what ROCm prints when something fails, with or without a log level."""
EVERY_CALL = Shows.CALLS | Shows.START
"""For a rule to which the absence of a call means something. With `CALLS` alone, any part of a log will do."""
EVERY_ARGUMENT = EVERY_CALL | Shows.ARGUMENTS

_NO_LOG = "The input has no log of HIP calls."
_WITHOUT = {
    Shows.OUTPUT: Lack(_NO_LOG, Remedy.FULL_LOG, Status.SKIPPED),
    Shows.ERRORS: Lack(_NO_LOG, Remedy.FULL_LOG),
    Shows.CALLS: Lack(_NO_LOG, Remedy.FULL_LOG, Status.SKIPPED),
    Shows.CALL_TIMES: Lack(_NO_LOG, Remedy.FULL_LOG, Status.SKIPPED),
    Shows.KERNELS: Lack("The input shows no kernel launches.", Remedy.GEMM_LOG, Status.SKIPPED),
    Shows.ENDING: Lack("A plain log would not show a crash of the host.", Remedy.RECORDING, Status.SKIPPED),
}
_CUT = Lack("Recording stopped before the program did. Give it more disk space, or a larger --max-size.")


def unmet(run: Run, needs: Shows) -> list[Lack]:
    """The gravest thing that the run lacks of `needs`, if anything."""
    users = users_of_rocm(run)
    for need in needs & Shows(sum(_WITHOUT)):
        if not any(need in process.shows for process in users):
            return [_WITHOUT[need]]
    if any(process.is_cut for process in processes(run).values()):
        return [_CUT]
    for need in needs & Shows(sum(_WITHOUT)):
        if not all(need in process.shows for process in users):
            remedy = _WITHOUT[need].remedy
            missing = "were not recorded" if remedy is Remedy.RECORDING else "did not log their HIP calls"
            return [Lack(f"Some processes {missing}.", remedy)]
    for need, hole in ((Shows.START, _lack_of_calls), (Shows.ARGUMENTS, _lack_of_arguments)):
        if need in needs and (what := hole(run)):
            return [Lack(what, Remedy.FULL_LOG)]
    return []


@per_run
def _lack_of_calls(run: Run) -> str:
    if any(process.is_mixed for process in users_of_rocm(run)):
        return "The log mixes processes or runs, and has no pids to tell them apart."
    if not all(process.has_start for process in users_of_rocm(run)):
        return "The log lacks the start of the run."
    return "" if gaps(run).is_empty() else "Lines are missing from the log."


@per_run
def _lack_of_arguments(run: Run) -> str:
    kernels = dispatches(run).lazy().filter(~is_runtime_kernel(pl.col("kernel").fill_null("")))
    if kernels.select(pl.col("guessed").any()).collect().item():
        return "The log does not say which thread or graph some kernel arguments belong to."
    bare = kernels.join(run.recorded(KERNEL_ARGS), on="launch", how="anti").select(pl.col("kernel").unique()).collect()
    if any(not kernel or not kernel.endswith(")") or parameters(kernel) for kernel in bare["kernel"]):
        return "The log lacks kernel arguments."
    launches = operations(run).filter(
        is_action(Action.LAUNCH, Action.LAUNCH_GRAPH),
        pl.col("returned"),
        ~pl.col("failed"),
        pl.col("stream_capture").is_null(),
    )
    if not launches["id"].is_in(dispatches(run)["call"].implode()).all():
        return "The log does not show the kernels of some launches."
    return ""
