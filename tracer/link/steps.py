"""The order in which the sources of a run are joined."""

from collections.abc import Callable, Sequence

from tracer.link.agent import link_agent
from tracer.link.blas import link_blas_logs
from tracer.link.launches import link_unnamed_kernels, link_worker_kernels
from tracer.link.processes import link_processes
from tracer.link.profiles import link_profiles
from tracer.link.recording import Recording
from tracer.link.tensile import link_tensile_dumps
from tracer.storage.part import Part
from tracer.tables.events import PROCESSES

# Each step merges what one kind of source adds into the shared tables, so that no rule asks where a row came from.
STEPS: tuple[Callable[[Recording], None], ...] = (
    link_worker_kernels,
    link_agent,
    link_profiles,
    link_tensile_dumps,
    link_unnamed_kernels,
    link_blas_logs,
)


def link(parts: Sequence[Part]) -> Recording:
    numbers, processes = link_processes(parts)
    recording = Recording(parts, numbers)
    recording[PROCESSES] = processes.lazy()
    for step in STEPS:
        step(recording)
    return recording
