"""Words a remedy, for an input that may already be what the remedy would ask for."""

from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.access.code.kernels import codes
from hipscope.tracer.model.calls.processes import Process, process_row, users_of_rocm
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.rule import Remedy
from hipscope.tracer.tables.agent import CALL_NOTES
from hipscope.tracer.tables.gemm import BLAS_LINES, TENSILE_DUMPS
from hipscope.tracer.tables.shows import Shows

_RECORD = "Run the program under `hipscope record`."
_WHOLE_LOG = "Give hipscope the whole log, unedited, or run the program under `hipscope record`."
_OWN_FILE = (
    "Have each process write a file of its own, with AMD_LOG_LEVEL_FILE=run.log or under `hipscope record`, "
    "and give hipscope those files as they are."
)
_DIRECT_DISPATCH = "On Linux, leave AMD_DIRECT_DISPATCH unset: at 0, kernels are logged apart from their launches."
_WITH_LIBRARY = "Record with the preloaded library, which `--layer logs` leaves out. See `hipscope doctor`."


def advice(run: Run, remedy: Remedy) -> str:
    users = users_of_rocm(run)
    if remedy is Remedy.THOROUGH:
        return "" if run.code_options.is_thorough else "`hipscope check --thorough` lifts the budget."
    if remedy is Remedy.CODE:
        return _for_code(run, users)
    is_apart = any(Shows.KERNELS_APART in process.shows for process in users)
    if users and all(process.is_recorded for process in users):
        return _DIRECT_DISPATCH if is_apart else _for_a_recording(run, users, remedy)
    if remedy is Remedy.WHOLE_LOG:
        return _WHOLE_LOG
    if remedy is Remedy.OWN_FILE:
        return _OWN_FILE
    missing = [] if remedy is Remedy.RECORDING else _unset_variables(run, remedy)
    rerun = f"Rerun with {' '.join(missing)}, or under `hipscope record`." if missing else _RECORD
    return sentences(rerun, _DIRECT_DISPATCH if is_apart and remedy is Remedy.FULL_LOG else None)


def _for_code(run: Run, users: list[Process]) -> str:
    if problems := codes(run).problems:
        name, why = min(problems.items())
        return f"The code of {naming.kernel(name)} could not be read: {why}."
    if all(Shows.RECORDS in process.shows for process in users):
        return "" if codes(run).kernels else "Record without --no-code."
    return "Run the program under `hipscope record`, or give `check` its kernels with --binary."


def _for_a_recording(run: Run, users: list[Process], remedy: Remedy) -> str:
    if remedy is Remedy.WHOLE_LOG and not all(process.has_start for process in users):
        return "Without --keep-last, a recording keeps the start."
    had_library = run.has(CALL_NOTES) or all(Shows.RECORDS in process.shows for process in users)
    return "" if had_library else _WITH_LIBRARY


def _unset_variables(run: Run, remedy: Remedy) -> list[str]:
    is_set = {"AMD_LOG_LEVEL=5": all(_logs_all(run, process) for process in users_of_rocm(run))}
    if remedy is Remedy.GEMM_LOG:
        is_set |= {"TENSILE_DB=0x40": run.has(TENSILE_DUMPS), "HIPBLASLT_LOG_LEVEL=2": run.has(BLAS_LINES)}
    return [variable for variable, is_so in is_set.items() if not is_so]


def _logs_all(run: Run, process: Process) -> bool:
    """Before ROCm 7.1 hardly a line has level 5, so such a log looks like one of level 4."""
    is_highest = process_row(run, process.number)["log_level"] == 4 and not process.releases.may_be_from(7, 1)
    return process.logs_calls and (Shows.FULL_LOG in process.shows or is_highest)
