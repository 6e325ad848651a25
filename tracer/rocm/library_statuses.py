"""The statuses of ROCm's maths libraries, under their own names and those that ported programs give them."""

import re
from enum import Enum

ROCM_LIBRARY_STATUS = (
    r"\b(?:HIP(?:BLAS|SOLVER|SPARSE|RAND)_STATUS_[A-Z]|HIPFFT_(?:INVALID|ALLOC|INTERNAL|EXEC|SETUP|NOT)_"
    r"|roc(?:blas|blaslt|sparse|fft)_status_[a-z]|miopenStatus[A-Z])\w+"
)
CUDA_LIBRARY_STATUS = r"\bCU(?:BLAS|SOLVER|SPARSE|RAND)_STATUS_[A-Z]\w+"


class Refusal(Enum):
    """Why a library did not do what it was asked. The value finds it in a status that is written in lower case."""

    NONE = r"success|size_?increased|size_?unchanged|continue|perf_?degraded"
    """Answers to a query for the size of the workspace, or a result that is right but slow."""
    UNSUPPORTED = r"not_?implemented|not_?supported|unsupported|arch_?mismatch|excluded"
    HANDLE = r"handle|not_?initialized"
    ARGUMENT = r"invalid|badparm"
    MEMORY = r"memory_?error|alloc"
    NUMBERS = r"numerics"
    INTERNAL = r""


_LIBRARIES = {
    "hipblaslt|rocblaslt|cublaslt": "hipBLASLt",
    "hipblas|cublas": "hipBLAS",
    "rocblas": "rocBLAS",
    "rocsolver": "rocSOLVER",
    "hipsolver|cusolver": "hipSOLVER",
    "rocsparse": "rocSPARSE",
    "hipsparse|cusparse": "hipSPARSE",
    "rocfft": "rocFFT",
    "hipfft": "hipFFT",
    "hiprand|curand": "hipRAND",
    "miopen": "MIOpen",
}
LIBRARY_CALL = r"\b(?:(?:hip|cu)(?:blas|solver|sparse|fft|rand)[A-Z]|roc(?:blas|solver|sparse|fft)_|miopen[A-Z])\w+"


def refusal_of(status: str) -> Refusal:
    return next(refusal for refusal in Refusal if re.search(refusal.value, status.lower()))


def library_of(name: str) -> str:
    """By the name of a call or a status, or the start of a message."""
    return next((library for start, library in _LIBRARIES.items() if re.match(start, name.lower())), "A library")


def library_status_in(text: str) -> str | None:
    """The first that tells of a failure."""
    named = re.findall(f"{ROCM_LIBRARY_STATUS}|{CUDA_LIBRARY_STATUS}", text)
    return next((status for status in named if refusal_of(status) is not Refusal.NONE), None)
