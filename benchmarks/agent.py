"""What recording costs, on the null GPU: a launch, real programs, and the packing and checking of a long run."""

import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.measuring import HIPSCOPE, measure
from hipscope.tracer.agent.library import NoLibraryError, preload_library
from hipscope.tracer.agent.variables import Layer, recording_variables
from tests.nullgpu.rig import Stack
from tests.support import SHARED

STEPS = 4000
MILLION_LAUNCHES = "bulk launches 62500"
ROUNDS = 7
INSTANT = {"NULLGPU_KERNEL_US": "0"}
"""Kernels take no time, so a full queue holds up nothing."""
CUPY = "import cupy; a = cupy.ones(256)\nfor _ in range(5000): a = a + a\ncupy.cuda.Device().synchronize()"
PROGRAMS = {
    "llama-bench, 500 tokens": (
        "apps",
        ["llama-bench", "-r", "1", "-t", "1", "-m", "q8_0.gguf", "-p", "0", "-n", "500"],
    ),
    "5,000 CuPy operations": ("python", ["python", "-c", CUPY]),
}

Setup = Callable[[dict[str, str], Path], dict[str, str]]
"""From the rig's variables and an empty folder, the variables of one run."""


def run() -> None:
    stack = Stack()
    if not stack.is_ready:
        print(f"Skipped the agent's benchmark. It needs: tests/nullgpu/nullgpu setup {stack.name}")
        return
    try:
        library = preload_library()
    except NoLibraryError as error:
        print(f"Skipped the agent's benchmark. {error}")
        return
    _launches(stack, library)
    _programs(library)
    _long_run(stack, library)


def _launches(stack: Stack, library: Path) -> None:
    def recording(layer: Layer, keep_last_bytes: int = 0, **more: str) -> Setup:
        return lambda given, folder: recording_variables(given | more, folder, layer, library, keep_last_bytes)

    setups: dict[str, Setup] = {
        "bare": lambda given, _folder: given,
        "--layer logs": recording(Layer.LOGS),
        "--layer library": recording(Layer.LIBRARY),
        "default": recording(Layer.GPU),
        "--keep-last 4M": recording(Layer.GPU, 4 << 20),
    }
    if "NULLGPU_SDK" in os.environ:
        setups["default, by rocprofiler-sdk"] = recording(Layer.GPU, HSA_TOOLS_LIB=str(stack.shim("sdk_hook")))
    # In turns, so that a busy moment of the machine falls on all alike.
    rounds = [{name: _launch(stack, setup) for name, setup in setups.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(each[name][0] for each in rounds) for name in setups}
    print(f"The launching thread's CPU time per launch: `bulk launches {STEPS}` on {stack.name}, median of {ROUNDS}\n")
    print(f"{'':<30}{'µs':>8}{'× bare':>8}{'bytes':>8}")
    for name, microseconds in medians.items():
        print(f"{name:<30}{microseconds:>8.1f}{microseconds / medians['bare']:>8.2f}{rounds[0][name][1]:>8.0f}")


def _launch(stack: Stack, setup: Setup) -> tuple[float, float]:
    """Microseconds and bytes on the disk for each."""
    with tempfile.TemporaryDirectory() as folder:
        result = stack.run(f"bulk launches {STEPS}", setup(stack.variables() | INSTANT, Path(folder)))
        size_bytes = sum(file.stat().st_size for file in Path(folder).iterdir() if file.suffix != ".pending")
    found = re.search(r"(\d+) launches, ([\d.]+) us each", result.stdout)
    if not found:
        raise RuntimeError(f"The workload failed with status {result.returncode}:\n{result.stdout}{result.stderr}")
    return float(found[2]), size_bytes / int(found[1])


def _programs(library: Path) -> None:
    if not (SHARED / "live").is_dir():
        print("\nSkipped the real programs, which need the beds in ../shared/live.")
        return
    print(f"\n{'CPU time, median of 3':<30}{'bare, s':>8}{'recorded':>10}{'and checked':>13}")
    for name, (bed, program) in PROGRAMS.items():
        subprocess.run([SHARED / "live" / bed / "bed", "setup", SHARED / "live" / bed], check=True)
        rounds = [_program(SHARED / "live" / bed, program, library) for _ in range(3)]
        bare, recorded, checked = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name:<30}{bare:>8.2f}{recorded / bare:>9.2f}×{checked / bare:>12.2f}×", flush=True)


def _program(bed: Path, program: list[str], library: Path) -> list[float]:
    """Bare, under the library, and under all of `record`. The bed's own work is taken off."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ".code").mkdir()
        variables = recording_variables({}, Path(folder), Layer.GPU, library)
        preload = f'LD_PRELOAD="{variables.pop("LD_PRELOAD")}:$LD_PRELOAD" exec "$@"'
        launchers = (
            ["true"],
            ["env"],
            ["env", *(f"{name}={value}" for name, value in variables.items()), "sh", "-c", preload, "sh"],
            [HIPSCOPE, "record", "-o", Path(folder, "capture"), "--"],
        )
        quiet = ["sh", "-c", 'exec "$@" 2>/dev/null', "sh", bed / "bed", "run", bed, "--"]
        idle, *costs = (measure([*quiet, *launcher, *program]).cpu_seconds for launcher in launchers)
    return [cost - idle for cost in costs]


def _long_run(stack: Stack, library: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, capture, log = (Path(scratch, name) for name in ("recording", "capture", "log"))
        folder.mkdir()
        stack.run(MILLION_LAUNCHES, recording_variables(stack.variables() | INSTANT, folder, Layer.GPU, library))
        with log.open("wb") as file:  # the runtime would empty a file of its own at 2 GiB
            variables = stack.variables() | INSTANT | {"AMD_LOG_LEVEL": "4"}
            subprocess.run(stack.command(MILLION_LAUNCHES), env=variables, stdout=file, stderr=file, check=True)
        packing = measure([HIPSCOPE, "import", folder, "-o", capture]).cpu_seconds
        checking = measure([HIPSCOPE, "check", capture]).cpu_seconds
        of_log = measure([HIPSCOPE, "check", log]).cpu_seconds
    print(f"\nA million launches, in CPU seconds: {packing:.1f} to pack and {checking:.1f} to check.")
    print(f"That is {(packing + checking) / of_log:.2f}× the {of_log:.1f} to check their level 4 log.")


if __name__ == "__main__":
    run()
