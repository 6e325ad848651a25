"""Which layers of the agent work on this machine, and how to get the others."""

import os
from ctypes.util import find_library
from dataclasses import dataclass
from pathlib import Path

from hipscope.tracer.agent.library import NoLibraryError, preload_library
from hipscope.tracer.agent.probe import Probe, probe
from hipscope.tracer.agent.sites import line_finder

_DRIVER = Path("/dev/kfd")


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    works: bool | None
    """Null for a plain fact."""
    detail: str
    """What was found, or what is lacking and how to get it."""


def diagnose() -> list[Diagnosis]:
    found = probe()
    runtime = find_runtime(found)
    library = _library()
    return [
        _driver(found),
        _logs(runtime),
        library,
        _source_lines(),
        _gpu_times(runtime, bool(library.works)),
        _sdk(runtime),
        _devices(found),
    ]


def find_runtime(probed: Probe) -> Path | None:
    if probed.runtime:
        return Path(probed.runtime)
    rocm = os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME") or "/opt/rocm"
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), f"{rocm}/lib", "/usr/lib/x86_64-linux-gnu"]
    for folder in filter(None, [*folders, "/usr/lib64"]):
        if found := sorted(Path(folder).glob("libamdhip64.so*")):
            return found[0].resolve()
    return Path(name) if (name := find_library("amdhip64")) else None


def _driver(found: Probe) -> Diagnosis:
    if found.devices or os.access(_DRIVER, os.R_OK | os.W_OK):
        return Diagnosis("GPU driver", True, f"{_DRIVER} can be used.")
    if _DRIVER.exists():
        return Diagnosis("GPU driver", False, f"{_DRIVER} is not open to you. Join its group, usually `render`.")
    advice = "Record on a node with an AMD GPU; in a container, pass --device /dev/kfd --device /dev/dri."
    return Diagnosis("GPU driver", False, f"There is no {_DRIVER}. {advice} Captures open anywhere.")


def _logs(runtime: Path | None) -> Diagnosis:
    missing = "No HIP runtime was found. Install ROCm or set ROCM_PATH. A program that brings its own can be recorded."
    return Diagnosis("Runtime log", runtime is not None, str(runtime or missing))


def _library() -> Diagnosis:
    try:
        return Diagnosis("Preloaded library", True, str(preload_library()))
    except NoLibraryError as error:
        return Diagnosis("Preloaded library", False, str(error))


def _source_lines() -> Diagnosis:
    if tool := line_finder():
        return Diagnosis("Source lines", True, f"By {tool}, for programs built with -g.")
    return Diagnosis(
        "Source lines", False, "Call sites will be a module and an offset. Install binutils for addr2line."
    )


def _gpu_times(runtime: Path | None, has_library: bool) -> Diagnosis:
    if runtime and has_library:
        return Diagnosis("GPU times", True, "From rocprofiler-sdk where it works, and else through HSA_TOOLS_LIB.")
    return Diagnosis("GPU times", False, "They need the runtime and the preloaded library.")


def _sdk(runtime: Path | None) -> Diagnosis:
    """As native/sdk.c decides: the SDK must lie beside the hook that loads it."""
    optional = "It is optional: GPU times and markers are recorded without it."
    if runtime is None or not any(runtime.parent.glob("librocprofiler-register.so*")):
        return Diagnosis("rocprofiler-sdk", False, f"It needs AMD's own packages of ROCm 6.2 or later. {optional}")
    sdk = min(runtime.parent.glob("librocprofiler-sdk.so*"), default=None)
    missing = f"Install the package rocprofiler-sdk. {optional}"
    return Diagnosis("rocprofiler-sdk", sdk is not None, str(sdk or missing))


def _devices(found: Probe) -> Diagnosis:
    names = "; ".join(f"{device.name} ({device.arch})" if device.arch else device.name for device in found.devices)
    return Diagnosis("hip-python", not found.problem, found.problem or f"HIP {found.hip_version}: {names}")
