"""What recording adds to a kernel launch, layer by layer, on the null GPU."""

import os
import re
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from hipscope.tracer.agent.library import NoLibraryError, preload_library
from hipscope.tracer.agent.variables import Layer, recording_variables
from tests.nullgpu.rig import Stack

STEPS = 1000
ROUNDS = 7
BASELINE = "AMD_LOG_LEVEL=4 to a file"

Setup = Callable[[dict[str, str], Path], dict[str, str]]
"""From the rig's variables and an empty folder, the variables of one run."""


def run() -> None:
    stack = Stack()
    if not stack.is_ready:
        print(f"Skipped the agent's benchmark. It needs: tests/nullgpu/nullgpu setup {stack.name}")
        return
    try:
        setups = _setups(stack, preload_library())
    except NoLibraryError as error:
        print(f"Skipped the agent's benchmark. {error}")
        return
    # In turns, so that a busy moment of the machine falls on all alike.
    rounds = [{name: _measure(stack, setup) for name, setup in setups.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(each[name][0] for each in rounds) for name in setups}
    print(f"Host time per launch: `bulk launches {STEPS}` on {stack.name}, median of {ROUNDS}\n")
    print(f"{'':<36}{'µs':>8}{'× level 4':>12}{'bytes':>8}")
    for name, microseconds in medians.items():
        print(f"{name:<36}{microseconds:>8.1f}{microseconds / medians[BASELINE]:>12.2f}{rounds[0][name][1]:>8.0f}")


def _setups(stack: Stack, library: Path) -> dict[str, Setup]:
    def recording(layer: Layer, **more: str) -> Setup:
        return lambda given, folder: recording_variables(given | more, folder, layer, library)

    setups: dict[str, Setup] = {
        "no recording": lambda given, _folder: given,
        BASELINE: lambda given, folder: given | {"AMD_LOG_LEVEL": "4", "AMD_LOG_LEVEL_FILE": str(folder / "log")},
        "record --layer logs": recording(Layer.LOGS),
        "record --layer library": recording(Layer.LIBRARY),
        "record (full)": recording(Layer.GPU),
    }
    if "NULLGPU_SDK" in os.environ:
        setups["record (full), by rocprofiler-sdk"] = recording(Layer.GPU, HSA_TOOLS_LIB=str(stack.shim("sdk_hook")))
    return setups


def _measure(stack: Stack, setup: Setup) -> tuple[float, float]:
    """Microseconds and bytes of log for each launch. Kernels take no time, so a full queue holds up nothing."""
    with tempfile.TemporaryDirectory() as folder:
        variables = setup(stack.variables() | {"NULLGPU_KERNEL_US": "0"}, Path(folder))
        result = stack.run(f"bulk launches {STEPS}", variables)
        size_bytes = sum(log.stat().st_size for log in Path(folder).glob("[!.]*"))
    found = re.search(r"(\d+) launches, ([\d.]+) us each", result.stdout)
    if not found:
        raise RuntimeError(f"The workload failed with status {result.returncode}:\n{result.stdout}{result.stderr}")
    return float(found[2]), size_bytes / int(found[1])


if __name__ == "__main__":
    run()
