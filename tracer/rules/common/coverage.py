"""Says how far a check could go, from what the input shows. "Could not check" must never read as "clean"."""

import re
from collections.abc import Sequence

import polars as pl

from tracer.findings import Finding, Status
from tracer.hip.calls import Action
from tracer.hip.kernel_names import RUNTIME_KERNEL
from tracer.hip.signatures import parameters
from tracer.model.gaps import gaps
from tracer.model.operations import is_action, operations
from tracer.model.processes import Process, messages, process_table, processes
from tracer.model.work import dispatches
from tracer.rules.common.prose import sentences
from tracer.rules.rule import Outcome
from tracer.run import Run, per_run
from tracer.tables.events import CALLS, DISPATCHES, KERNEL_ARGS

RERUN = "Rerun with AMD_LOG_LEVEL=5, or under `hipscope record`."
NO_RECORDING = "A plain log would not show a crash of the host. Run the program under `hipscope record`."
_RECORD = "`hipscope record`"
_DIRECT_DISPATCH = "On Linux, leave AMD_DIRECT_DISPATCH unset: at 0, kernels are logged apart from their launches."
_ALL_LAYERS = "Record without --layer. `hipscope doctor` shows which layers work on this machine."
_NO_LOG = f"The input has no log of HIP calls. {RERUN}"


def needing_stderr(run: Run, findings: Sequence[Finding]) -> Outcome:
    """The outcome of a rule that reads what ROCm prints on stderr, with or without a log level."""
    if findings or any(process.log_level is not None or process.is_recorded for process in processes(run).values()):
        return Outcome(findings)
    is_profile = process_table(run)["profiled"].fill_null(False).all()
    return Outcome(findings, Status.SKIPPED if is_profile else Status.PARTIAL, _NO_LOG)


def needing_statuses(run: Run, findings: Sequence[Finding]) -> Outcome:
    """The outcome of a rule that reads what calls returned. Unlike a rule about order, it can use any part of a log."""
    return _needing_logs([process for process in processes(run).values() if process.log_level is not None], findings)


def needing_calls(run: Run, findings: Sequence[Finding]) -> Outcome:
    """The outcome of a rule that needs every HIP call with its arguments and status."""
    outcome = _needing_logs(
        [process for process in processes(run).values() if process.number in _active(run)], findings
    )
    if outcome.status is Status.RAN and (lack := _lack_of_calls(run)):
        return Outcome(findings, Status.PARTIAL, f"{lack} {RERUN}")
    return outcome


def needing_arguments(run: Run, findings: Sequence[Finding]) -> Outcome:
    """The outcome of a rule that needs kernel arguments as well."""
    outcome = needing_calls(run, findings)
    if outcome.status is Status.RAN and (lack := _lack_of_arguments(run)):
        advice = sentences(RERUN, _DIRECT_DISPATCH if _dispatches_later(run) else None)
        return Outcome(findings, Status.PARTIAL, f"{lack} {advice}")
    return outcome


def fitted_to_input(run: Run, reason: str) -> str:
    """A reason may advise `hipscope record`. For a recording, that sentence gives way to what would help."""
    if _RECORD not in reason or not _is_recording(run):
        return reason
    kept = [sentence for sentence in re.split(r"(?<=\.) ", reason) if _RECORD not in sentence]
    return sentences(*dict.fromkeys([*kept, _DIRECT_DISPATCH if _dispatches_later(run) else _ALL_LAYERS]))


def _is_recording(run: Run) -> bool:
    users = [processes(run)[number] for number in _active(run)]
    return bool(users) and all(process.is_recorded for process in users)


@per_run
def _dispatches_later(run: Run) -> bool:
    """The runtime sends kernels from a thread of its own."""
    return bool(messages(run)["text"].str.starts_with("Direct Dispatch: 0").any())


def _needing_logs(users: Sequence[Process], findings: Sequence[Finding]) -> Outcome:
    if not any(process.logs_calls for process in users):
        return Outcome(findings, Status.PARTIAL if findings else Status.SKIPPED, _NO_LOG)
    if not all(process.logs_calls for process in users):
        return Outcome(findings, Status.PARTIAL, f"Some processes did not log their HIP calls. {RERUN}")
    return Outcome(findings)


@per_run
def _active(run: Run) -> set[int]:
    """Processes that are seen to use ROCm, unlike a launcher whose output is among the inputs."""
    known = {number for number, process in processes(run).items() if process.log_level is not None}
    if len(known) < len(processes(run)):
        users = pl.concat([run.recorded(table).select("process").unique() for table in (CALLS, DISPATCHES)])
        known.update(users.collect()["process"])
    return known


@per_run
def _lack_of_calls(run: Run) -> str:
    logged = [process for process in processes(run).values() if process.logs_calls]
    if any(process.starts > 1 for process in logged):
        return "The log mixes processes or runs, and has no pids to tell them apart."
    if any(process.starts == 0 for process in logged):
        return "The log lacks the start of the run."
    return "" if gaps(run).is_empty() else "Lines are missing from the log."


@per_run
def _lack_of_arguments(run: Run) -> str:
    kernels = dispatches(run).lazy().filter(~pl.col("kernel").fill_null("").str.starts_with(RUNTIME_KERNEL))
    if kernels.select(pl.col("guessed").any()).collect().item():
        return "The log does not say which thread or graph some kernel arguments belong to."
    bare = kernels.join(run.recorded(KERNEL_ARGS), on="launch", how="anti").select(pl.col("kernel").unique()).collect()
    if any(not kernel or not kernel.endswith(")") or parameters(kernel) for kernel in bare["kernel"]):
        return "The log lacks kernel arguments."
    launches = operations(run).filter(
        is_action(Action.LAUNCH, Action.LAUNCH_GRAPH),
        pl.col("returned"),
        ~pl.col("failed"),
        pl.col("capture").is_null(),
    )
    if not launches["id"].is_in(dispatches(run)["call"].implode()).all():
        return "The log does not show the kernels of some launches."
    return ""
