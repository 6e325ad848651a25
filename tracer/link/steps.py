"""The order in which the sources of a run are joined."""

from collections.abc import Callable, Sequence

from hipscope.tracer.link.agent import link_agent
from hipscope.tracer.link.blas import link_blas_logs
from hipscope.tracer.link.launches import link_unnamed_kernels, link_worker_kernels
from hipscope.tracer.link.linked_tables import LinkedTables
from hipscope.tracer.link.processes import link_processes
from hipscope.tracer.link.profiles import link_profiles
from hipscope.tracer.link.spellings import link_spellings
from hipscope.tracer.link.tensile import link_tensile_dumps
from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables.events import PROCESSES

# Each step merges what one kind of source adds into the shared tables, so that no rule needs to know a format.
STEPS: tuple[Callable[[LinkedTables], None], ...] = (
    link_worker_kernels,
    link_spellings,
    link_agent,
    link_profiles,
    link_tensile_dumps,
    link_unnamed_kernels,
    link_blas_logs,
)


def link(parts: Sequence[Part]) -> LinkedTables:
    numbers, processes = link_processes(parts)
    tables = LinkedTables(parts, numbers)
    tables[PROCESSES] = processes.lazy()
    for step in STEPS:
        step(tables)
    return tables
