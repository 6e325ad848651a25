"""Error lines that belong to no failed call, in the bursts in which ROCm prints them."""

import re
from dataclasses import dataclass

from hipscope.tracer.model.failures.error_lines import Line, by_process, error_lines
from hipscope.tracer.model.failures.failed_calls import failures
from hipscope.tracer.model.failures.reports import says_error
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.notices import FROM_ROCM

_HARMLESS = re.compile(
    "|".join(
        (
            r"^\s*$|Returned hipError|hipModuleLoad failed",
            r"Cannot find the function|Cannot get amd_mem_obj|\[isSolutionSupported\]",  # answers to questions
            r"DMA buffer failed|[Ff]alling (?:back|to)|UpdateStreams failed|No hipBLASLt solution",  # fallbacks
            r"Unique FDs are closed|Unknown Event Type|Resource leak detected|KMD failed to setup the trap handler",
            # The runtime lists the code of each binary that lacks some GPU, and tries each xnack variant.
            r"^(?:Devices|Bundled Code Objects):|Missing CO for|amdgcn-amd-amdhsa|^host-|hipErrorNoBinaryForGpu",
        )
    )
)
_DROPS_WORK = r"AQL dispatch failed|Failed to launch nodes|Barrier packet submission failed"
_LIBRARY_LOG = r"\[HIPBLASLT\]\[\d+\]\[Error\]"
_MOST_LINES_APART = 8


@dataclass(frozen=True)
class Burst:
    """Lines of one process that lie close together, and so most likely tell of one failure."""

    lines: tuple[Line, ...]

    @property
    def event(self) -> int:
        return self.lines[0].event

    @property
    def process(self) -> int:
        return self.lines[0].process

    @property
    def dropped_work(self) -> Line | None:
        return next((line for line in self.lines if re.search(_DROPS_WORK, line.text)), None)


@per_run
def stray_errors(run: Run) -> list[Burst]:
    of_calls = {line.event for one in failures(run) for line in (*one.causes, one.report) if line}
    bursts: list[list[Line]] = []
    for lines in by_process(filter(_is_error, error_lines(run))).values():
        for earlier, line in zip([None, *lines], lines, strict=False):
            if earlier is None or line.event - earlier.event > _MOST_LINES_APART:
                bursts.append([])
            bursts[-1].append(line)
    return [Burst(tuple(lines)) for lines in bursts if not any(line.event in of_calls for line in lines)]


def _is_error(line: Line) -> bool:
    if line.level is not None:
        return line.level <= 1 and not _HARMLESS.search(line.text)
    is_from_rocm = re.search(f"{FROM_ROCM}|{_LIBRARY_LOG}", line.text) and not _HARMLESS.search(line.text)
    return bool(is_from_rocm) and (says_error(line.text) or "printf buffer" in line.text)
