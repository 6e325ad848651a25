"""The variables that a recorded program runs with, and the few that a capture keeps."""

import os
from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

HOOKS = Path(__file__).resolve().with_name("hooks")
RUNTIME_LOG = "runtime"
"""The runtime adds `_PID`. Under the preloaded library it never makes this file, and writes into the library's."""

VISIBILITY = ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")

# Named one by one: a prefix such as AMD_ could match a site's licence key.
KEPT = (
    *VISIBILITY,
    "AMD_DIRECT_DISPATCH",
    "AMD_SERIALIZE_COPY",
    "AMD_SERIALIZE_KERNEL",
    "DEBUG_CLR_GRAPH_PACKET_CAPTURE",
    "GPU_MAX_HW_QUEUES",
    "HIP_FORCE_DEV_KERNARG",
    "HIP_LAUNCH_BLOCKING",
    "HSA_DISABLE_IMAGE",
    "HSA_ENABLE_SDMA",
    "HSA_OVERRIDE_GFX_VERSION",
    "HSA_XNACK",
    "ROCBLAS_CHECK_NUMERICS",
    "ROCBLAS_DEVICE_MEMORY_SIZE",
    "ROCBLAS_LAYER",
    "ROCBLAS_STREAM_ORDER_ALLOC",
    "ROCBLAS_USE_HIPBLASLT",
    "TENSILE_DB",
    "TENSILE_DB2",
)

WATCHING = {"HSA_USERPTR_FOR_PAGED_MEM": "0", "HSA_USE_SVM": "0"}
"""With these the driver owns pinned and managed memory. Otherwise it follows the host's page tables for them, and the
GPU would fault or stall on a protected page."""


class Layer(StrEnum):
    """How deep a recording goes. Each includes the ones before it."""

    LOGS = "logs"
    LIBRARY = "library"
    GPU = "gpu"


def inherited_variables() -> dict[str, str]:
    """This process's, less the LC_CTYPE that Python sets for itself in the C locale."""
    variables = dict(os.environ)
    with suppress(OSError):
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        variables.pop("LC_CTYPE", None)
        for name, _, value in (entry.partition("=") for entry in entries):
            if name == "LC_CTYPE":
                variables[name] = value
    return variables


def recording_variables(
    given: Mapping[str, str], folder: Path, layer: Layer, library: Path | None, keep_last_bytes: int = 0
) -> dict[str, str]:
    """`given`, with what records into `folder`. None of it adds a wait or skips a launch."""
    variables = dict(given)
    # Level 5 is the one that shows arguments and packets on every release. A mask would hide lines that rules need.
    # The library turns it down where it records the calls itself.
    variables.pop("AMD_LOG_MASK", None)
    variables |= {"AMD_LOG_LEVEL": "5", "AMD_LOG_LEVEL_FILE": str(folder / RUNTIME_LOG), "AMD_LOG_ASYNC": "0"}
    if library is None or layer is Layer.LOGS:
        return variables
    variables["HIPSCOPE_FOLDER"] = str(folder)
    variables["HIPSCOPE_KEEP_LAST"] = str(keep_last_bytes)
    variables.setdefault("HIPSCOPE_HOOKS", str(HOOKS))
    variables["LD_PRELOAD"] = _joined(":", str(library), given.get("LD_PRELOAD"))
    # A program built with AddressSanitizer refuses to start behind another preloaded library.
    variables["ASAN_OPTIONS"] = _joined(":", "verify_asan_link_order=0", given.get("ASAN_OPTIONS"))
    if layer is Layer.GPU:
        variables["HSA_TOOLS_LIB"] = _joined(" ", given.get("HSA_TOOLS_LIB"), str(library))
        variables["HSA_TOOLS_ROCPROFILER_V1_TOOLS"] = "1"  # or any SDK tool, even PyTorch's idle one, switches that off
    return variables


def _joined(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))
