"""What the hooks of Python's frameworks add to a recorded program that does nothing but small operations."""

import statistics
import tempfile
from pathlib import Path

from hipscope.tracer.agent.library import preload_library
from hipscope.tracer.agent.variables import HOOKS, Layer, recording_variables
from tests.frameworks import rig

ROUNDS = 5
PYTHONS = {"cupy": "python", "triton": "python", "jax": "python", "torch": rig.TORCH_PYTHON}


def run() -> None:
    if not rig.is_ready():
        print("Skipped the hooks' benchmark. It needs: tests/frameworks/bed setup")
        return
    print(f"The thread's CPU time for each of 5,000 small operations, while recorded. Median of {ROUNDS}\n")
    print(f"{'':<10}{'no hooks, µs':>14}{'hooks, µs':>12}{'ratio':>8}")
    for framework in PYTHONS:
        rounds = [(_microseconds(framework, ""), _microseconds(framework, str(HOOKS))) for _ in range(ROUNDS)]
        without, hooked = map(statistics.median, zip(*rounds, strict=True))
        print(f"{framework:<10}{without:>14.1f}{hooked:>12.1f}{hooked / without:>8.2f}", flush=True)
    print("\nPyTorch runs on the CPU here, so its operations have no launch, which is most of their cost on a GPU.")


def _microseconds(framework: str, hooks: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        variables = recording_variables({"HIPSCOPE_HOOKS": hooks}, Path(folder), Layer.GPU, preload_library())
        preload = f'LD_PRELOAD="{variables.pop("LD_PRELOAD")}:$LD_PRELOAD" exec "$@"'
        settings = ["NULLGPU_KERNEL_US=0", *(f"{name}={value}" for name, value in variables.items())]
        result = rig.run(
            "env", *settings, "sh", "-c", preload, "sh", PYTHONS[framework], "small_operations.py", framework
        )
    if result.returncode != 0:
        raise RuntimeError(f"{framework} failed with status {result.returncode}:\n{result.stderr}")
    return float(result.stdout)
