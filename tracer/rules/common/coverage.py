"""Sets what a rule needs against what the sources show. "Could not check" must never read as "clean"."""

from hipscope.tracer.base.findings import Status
from hipscope.tracer.model.access.unseen import Unseen, unshown_launches
from hipscope.tracer.model.calls.gaps import broken_lines, gaps
from hipscope.tracer.model.calls.processes import processes, users_of_rocm
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rules.rule import Lack, Remedy
from hipscope.tracer.tables.breakage import Breakage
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
_UNSHOWN = {
    Unseen.ARGUMENTS: "The log lacks kernel arguments.",
    Unseen.OWNER: "The log does not say which thread or graph some kernel arguments belong to.",
    Unseen.KERNELS: "The log does not show the kernels of some launches.",
}
_CUT = Lack("Recording stopped before the program did. Give it more disk space, or a larger --max-size.")


def unmet(run: Run, needs: Shows) -> list[Lack]:
    """The gravest thing that the run lacks of `needs`, if anything."""
    users = users_of_rocm(run)
    if needs & ~Shows.ENDING and (broken := _broken(run)):
        return [broken]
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
    if Shows.START in needs and (lack := _lack_of_calls(run)):
        return [lack]
    if Shows.ARGUMENTS in needs and len(unshown := unshown_launches(run)):
        return [Lack(_UNSHOWN[unshown["why"][0]], Remedy.FULL_LOG)]
    return []


def nothing_to_check(why: str) -> Lack:
    """For a rule whose field is empty in this run. It has left nothing undecided, but does not count as a check."""
    return Lack(why, status=Status.RAN)


@per_run
def _broken(run: Run) -> Lack | None:
    """Any line may have told of a fault, and with whole ones the log may lack nothing else."""
    causes = set(broken_lines(run)["breakage"])
    lacks = (Lack(f"Lines of the log are {one.phrase}.", Remedy.OWN_FILE) for one in Breakage if one in causes)
    return next(lacks, None)


def mixed(run: Run) -> list[Lack]:
    is_mixed = any(process.is_mixed for process in users_of_rocm(run))
    return [Lack("The log mixes processes or runs, and has no pids to tell them apart.", Remedy.FULL_LOG)] * is_mixed


@per_run
def _lack_of_calls(run: Run) -> Lack | None:
    if lacks := mixed(run):
        return lacks[0]
    if not all(process.has_start for process in users_of_rocm(run)):
        return Lack("The log lacks the start of the run.", Remedy.WHOLE_LOG)
    return None if gaps(run).is_empty() else Lack("Lines are missing from the log.", Remedy.WHOLE_LOG)
