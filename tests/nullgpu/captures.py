"""The shipped captures that the rig can record. Run by scripts/make-captures."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

from hipscope.tracer.loading import open_run, save_capture
from tests.nullgpu.rig import HERE, HIPSCOPE, HOME, Stack

CAPTURES = HERE.parents[1] / "captures"
STACK = Stack("rocm-6.4")
# Kernels outlast the host's next calls, so that racing ones really overlap.
SLOW_KERNELS = {"NULLGPU_KERNEL_US": "3000"}

RECIPES = {
    "healthy": ("pipeline_threads ok 3 3", "Three threads with three streams each, chained by events."),
    "null-stream": (
        "potrf_null_stream bug 128",
        "rocsolver_dpotrf on a non-blocking stream, between null-stream work on its matrix.",
    ),
    "shared-workspace": ("blas_streams bug dot 3 6", "One rocBLAS handle is moved round three streams with no wait."),
}


def make(name: str) -> None:
    workload, story = RECIPES[name]
    variables = STACK.variables() | STACK.python_variables | SLOW_KERNELS
    about = (
        f"{story} Recorded by `hipscope record -- {workload}` with ROCm 6.4 on the null GPU, so kernel times are "
        "synthetic. The rig's folder was taken out of paths; nothing else was edited."
    )
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        command = [STACK.python, HIPSCOPE, "record", "-o", "recorded", "--", *STACK.command(workload)]
        subprocess.run(command, env=variables, check=True, capture_output=True)
        (source,) = open_run(["recorded"]).sources
        text = b"".join(block for _, block in source.lines.blocks())
        for folder, replacement in (("root", b""), ("workloads", b".")):
            text = text.replace(bytes(HOME / STACK.name / folder), replacement)
        Path(source.file).write_bytes(text)
        save_capture([source.file], CAPTURES / name, about=about, overwrite=True)
    print(f"Made captures/{name}")


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(RECIPES):
        sys.exit(f"Cannot make {', '.join(sorted(unknown))}. Choose from: {', '.join(RECIPES)}.")
    for each in sys.argv[1:] or RECIPES:
        make(each)
