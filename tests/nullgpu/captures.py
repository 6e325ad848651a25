"""The shipped captures that the rig can record. Run by scripts/make-captures."""

import contextlib
import subprocess
import sys
import tempfile
from dataclasses import replace

import polars as pl

from hipscope.tracer.loading import open_run
from hipscope.tracer.storage.capture import write_capture
from hipscope.tracer.storage.capture_folder import new_capture
from hipscope.tracer.storage.lines import LineStore
from hipscope.tracer.storage.part import Part
from tests.nullgpu.rig import HERE, HIPSCOPE, HOME, Stack

CAPTURES = HERE.parents[1] / "captures"
STACK = Stack("rocm-6.4")
# Kernels outlast the host's next calls, so that racing ones really overlap.
SLOW_KERNELS = {"NULLGPU_KERNEL_US": "3000"}
WITH_VALUES = {"nan-loss"}

RECIPES = {
    "healthy": ("pipeline_threads ok 3 3", "Three threads with three streams each, chained by events."),
    "nan-loss": (
        "training overflow",
        "A softmax overflows in the second step of a training. Its kernels ran on the CPU.",
    ),
    "null-stream": (
        "potrf_null_stream bug 128",
        "rocsolver_dpotrf on a non-blocking stream, between null-stream work on its matrix.",
    ),
    "shared-workspace": ("blas_streams bug dot 3 6", "One rocBLAS handle is moved round three streams with no wait."),
}


def make(name: str) -> None:
    workload, story = RECIPES[name]
    variables = STACK.variables() | STACK.python_variables | SLOW_KERNELS
    options = ["--values", "--"] if name in WITH_VALUES else ["--"]
    variables |= STACK.running_kernels(workload.split()[0]) if name in WITH_VALUES else {}
    about = (
        f"{story} Recorded by `hipscope record {' '.join(options)} {workload}` with ROCm 6.4 on the null GPU, "
        "so kernel times are synthetic. The rig's folder was taken out of paths; nothing else was edited."
    )
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        command = [STACK.python, HIPSCOPE, "record", "-o", "recorded", *options, *STACK.command(workload)]
        subprocess.run(command, env=variables, check=True, capture_output=True)
        (part,) = open_run(["recorded"]).parts
        with new_capture(CAPTURES / name, overwrite=True) as draft:
            write_capture([_without_the_rigs_folder(part)], draft, about)
    print(f"Made captures/{name}")


def _without_the_rigs_folder(part: Part) -> Part:
    shorter = {str(HOME / STACK.name / "root"): "", str(HOME / STACK.name / "workloads"): "."}
    (source,) = part.sources
    copy = Part(sources=[replace(source, lines=LineStore())], id_limit=part.id_limit, code=part.code)
    for _, block in source.lines.blocks():
        copy.sources[0].lines.append(pl.Series([block.decode()]).str.replace_many(shorter).item().encode())
    for name, batches in part.batches.items():
        for batch in batches:
            copy.add_batch(name, pl.read_ipc(batch).with_columns(pl.col(pl.String).str.replace_many(shorter)))
    return copy


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(RECIPES):
        sys.exit(f"Cannot make {', '.join(sorted(unknown))}. Choose from: {', '.join(RECIPES)}.")
    for each in sys.argv[1:] or RECIPES:
        make(each)
