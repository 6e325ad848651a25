"""Asks hip-python about the devices, in a process of its own."""

import ctypes
import json
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hipscope.tracer.agent.apart import run_apart

_TIMEOUT_S = 30


@dataclass(frozen=True)
class Device:
    name: str
    arch: str | None = None
    compute_units: int | None = None
    memory_bytes: int | None = None
    max_threads_per_block: int | None = None
    max_shared_bytes: int | None = None


@dataclass(frozen=True)
class Probe:
    problem: str = ""
    """Why there is nothing, and what to do about it."""
    runtime: str | None = None
    """The libamdhip64 that answered."""
    hip_version: str | None = None
    devices: tuple[Device, ...] = ()


def probe(runtime: Path | None = None) -> Probe:
    """`runtime` is the libamdhip64 to prefer: the one that the recorded program used."""
    if find_spec("hip") is None:
        return Probe(
            "It is optional, and adds device properties. In hipscope's checkout, run "
            "uv tool install '.[hip]' or pip install '.[hip]'."
        )
    answers = run_apart(__file__, *([str(runtime)] if runtime else []), timeout_s=_TIMEOUT_S)
    if answers.lines:
        answer = answers.lines[-1]
        return Probe(devices=tuple(Device(**device) for device in answer.pop("devices")), **answer)
    if answers.status is None:
        return Probe(f"The runtime did not answer in {_TIMEOUT_S} s. Look for a GPU hang in `dmesg`.")
    return Probe("hip-python crashed. Check that `rocminfo` works.")


def _ask(runtime: str | None) -> Probe:
    if runtime:
        with suppress(OSError):
            ctypes.CDLL(runtime)  # a library of the same soname is then not loaded again
    try:
        hip = import_module("hip").hip
        status, count = hip.hipGetDeviceCount()
    except (ImportError, RuntimeError):
        return Probe("hip-python finds no HIP runtime. Install ROCm, or name its folder in ROCM_PATH.")
    if status != 0:
        return Probe(f"The HIP runtime says {status.name}. Check that `rocminfo` lists a GPU.")
    version = hip.hipRuntimeGetVersion()[1]
    mapped = {line.split(maxsplit=5)[5] for line in Path("/proc/self/maps").read_text().splitlines() if "hip64" in line}
    return Probe(
        runtime=mapped.pop() if len(mapped) == 1 else None,
        hip_version=f"{version // 10_000_000}.{version // 100_000 % 100}.{version % 100_000}",
        devices=tuple(_device(hip, index) for index in range(count)),
    )


def _device(hip: Any, index: int) -> Device:
    try:
        status, found = hip.hipGetDeviceProperties(index)
    except RuntimeError:  # before ROCm 6 the structure has another layout, which this hip-python does not know
        status = None
    if status != 0:
        return Device(_text(hip.hipDeviceGetName(256, index)[1]), memory_bytes=hip.hipDeviceTotalMem(index)[1])
    return Device(
        _text(found.name),
        _text(found.gcnArchName).partition(":")[0],
        found.multiProcessorCount,
        found.totalGlobalMem,
        found.maxThreadsPerBlock,
        found.sharedMemPerBlock,
    )


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


if __name__ == "__main__":
    print(json.dumps(asdict(_ask(sys.argv[1] if len(sys.argv) > 1 else None))), flush=True)
