"""What a program itself says of a failed HIP call."""

import re

from hipscope.tracer.model.failures.error_lines import Line, error_lines
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.library_statuses import CUDA_LIBRARY_STATUS, ROCM_LIBRARY_STATUS, library_status_in
from hipscope.tracer.rocm.statuses import hip_status_in

_ERROR_WORDS = r"error|fail|abort|fatal|exception|out of memory|search for `"
_MILD_WORDS = r"\bwarn(?:ing)?\b|userwarning|\bexpected\b|ignor|falling back"
_NAMES = rf"hipError[A-Z]\w+|{ROCM_LIBRARY_STATUS}|{CUDA_LIBRARY_STATUS}|NCCL WARN"  # RCCL calls its errors warnings
# What is left of a runtime line whose beginning was cut, source code in a traceback, and Tensile trying file names.
_NO_REPORT = re.compile(
    r"Returned hipError|^\S{0,8} ?hipError\w+ :|Unable to find code object|find binary for current|[=!]= *hipError"
    r"|hipModuleLoad failed|HSA_STATUS_ERROR|Device-side assertion|^\s*Kernel Name: |amdgpu"
)
_UNKNOWN_ERROR = r"(?:HIP|ROCm|CUDA) error: (?!no error|hipSuccess)\w"


def reported_statuses(run: Run) -> dict[tuple[int, str], Line]:
    """By process and status, the program's first message that calls it an error, or else its first."""
    found: dict[tuple[int, str], Line] = {}
    for line in error_lines(run):
        if line.level is None and (status := _status_in(line.text)):
            earlier = found.get((line.process, status))
            if earlier is None or (says_error(line.text) and not says_error(earlier.text)):
                found[line.process, status] = line
    return found


def _status_in(text: str) -> str | None:
    if _NO_REPORT.search(text) or (library_status_in(text) and "hipError" not in text):
        return None
    return hip_status_in(text) or ("hipErrorUnknown" if re.search(_UNKNOWN_ERROR, text) else None)


def says_error(text: str) -> bool:
    words = re.sub(_NAMES, "", text).lower()
    return bool(re.search(_ERROR_WORDS, words)) and not re.search(_MILD_WORDS, words)
