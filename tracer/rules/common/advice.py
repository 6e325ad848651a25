"""Words a remedy, for an input that may already be what the remedy would ask for."""

from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.calls.processes import users_of_rocm
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.rule import Remedy
from hipscope.tracer.tables.shows import Shows

_FOR_A_LOG = {
    Remedy.FULL_LOG: "Rerun with AMD_LOG_LEVEL=5, or under `hipscope record`.",
    Remedy.GEMM_LOG: "Rerun with AMD_LOG_LEVEL=5 TENSILE_DB=0x40 HIPBLASLT_LOG_LEVEL=2, or under `hipscope record`.",
    Remedy.RECORDING: "Run the program under `hipscope record`.",
}
_DIRECT_DISPATCH = "On Linux, leave AMD_DIRECT_DISPATCH unset: at 0, kernels are logged apart from their launches."
_ALL_LAYERS = "Record without --layer. `hipscope doctor` shows which layers work on this machine."


def advice(run: Run, remedy: Remedy) -> str:
    users = users_of_rocm(run)
    is_apart = any(Shows.KERNELS_APART in process.shows for process in users)
    if users and all(process.is_recorded for process in users):
        return _DIRECT_DISPATCH if is_apart else _ALL_LAYERS
    return sentences(_FOR_A_LOG[remedy], _DIRECT_DISPATCH if is_apart and remedy is Remedy.FULL_LOG else None)
