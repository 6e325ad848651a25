"""Each process's GPU memory fault, from all the ways in which the driver, the runtime and the program tell of it."""

import re
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.failures.error_lines import Line, by_process, matching
from hipscope.tracer.model.failures.failed_calls import Failure, FailureKind, first_failures
from hipscope.tracer.model.failures.waves import BAD_ADDRESS_WAVE
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.order.in_flight import moment_of_fault
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.notices import MEMORY_FAULT
from hipscope.tracer.rocm.statuses import hsa_status_in

QUEUE_ABORT = r"[Aa]borting with (?:error|status)|Queue error"
BAD_ADDRESS_CODES = ("HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION", "HSA_STATUS_ERROR_MEMORY_FAULT")
NEARBY_BYTES = 1 << 30
PAGE_BYTES = 4096

_FAULT = (
    rf"{MEMORY_FAULT}|{BAD_ADDRESS_WAVE}|^\s*Faulting page: |Memory Fault Error|Memory critical error by agent"
    r"|MEMORY_APERTURE_VIOLATION|HSA_STATUS_ERROR_MEMORY_FAULT|amdgpu.*(?:page fault|in page starting at address)"
)
_ADDRESS = re.compile(
    r"(?:(?:on|starting at|virtual) address|faulting addr:|Faulting page:) (?:0x([0-9a-fA-F]{1,16})\b|\(nil\))"
)


@dataclass(frozen=True)
class Fault:
    process: int
    event: int
    at: int
    """Its place among the process's calls."""
    address: int | None
    lines: tuple[Line, ...]
    failure: Failure | None
    """The first call that came back with it."""

    @property
    def events(self) -> frozenset[int]:
        """Those that other findings about it would be about."""
        return frozenset([self.event, self.failure.event] if self.failure else [self.event])


@per_run
def faults(run: Run) -> list[Fault]:
    """A fault ends a process's use of the GPU, so each has at most one."""
    told = [
        line
        for line in matching(run, f"{_FAULT}|{QUEUE_ABORT}")
        if re.search(_FAULT, line.text) or hsa_status_in(line.text) in BAD_ADDRESS_CODES
    ]
    failed = first_failures(run, FailureKind.BAD_ADDRESS)
    found = []
    for lines in by_process(told).values():
        address = next((_signed(match[1]) for line in lines if (match := _ADDRESS.search(line.text))), None)
        process = _owner(run, lines, address)
        failure = failed.pop(process, None)
        at = moment_of_fault(run, process, lines[0].event, lines[0].source)
        if failure and failure.name:
            at = min(at, failure.returned_at)
        found.append(Fault(process, lines[0].event, at, address, tuple(lines), failure))
    for process, failure in failed.items():
        if failure.name:
            found.append(Fault(process, failure.event, failure.returned_at, None, (), failure))
        elif failure.report and not told:
            at = moment_of_fault(run, process, failure.event, failure.report.source)
            found.append(Fault(process, failure.event, at, None, (), failure))
    return found


def _signed(digits: str | None) -> int:
    """As the tables hold an address. No digits is `(nil)`."""
    value = int(digits or "0", 16)
    return value - 2**64 if value >= 2**63 else value


def _owner(run: Run, lines: list[Line], address: int | None) -> int:
    """The fault's line has no pid. Among processes that share a file, it is the one with a buffer near the address."""
    if address is None or len(processes(run)) == 1 or any(line.level is not None for line in lines):
        return lines[0].process
    distance = (pl.col("address").cast(pl.Float64) - address).abs() - pl.col("size_bytes").fill_null(0)
    near = allocations(run).filter(distance < NEARBY_BYTES).sort(distance)["process"]
    return lines[0].process if near.is_empty() or lines[0].process in near else int(near[0])
