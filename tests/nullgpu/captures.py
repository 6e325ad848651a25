"""The shipped captures that the rig can record. Run by scripts/make-captures."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import polars as pl

from hipscope.tracer.loading import open_run
from hipscope.tracer.storage.capture import write_capture
from hipscope.tracer.storage.capture_folder import new_capture
from hipscope.tracer.storage.lines import LineStore
from hipscope.tracer.storage.part import Part
from tests.frameworks import rig as frameworks
from tests.nullgpu.rig import HERE, HIPSCOPE, HOME, Stack

CAPTURES = HERE.parents[1] / "captures"
STACK = Stack("rocm-6.4")
# Kernels outlast the host's next calls, so that racing ones really overlap.
SLOW_KERNELS = {"NULLGPU_KERNEL_US": "3000"}
WITH_VALUES = {"nan-loss"}
_CUPY_BUILD_FOLDER = r"^/\w+/cupy/(cupy)"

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
PYTHON_RECIPES = {
    "recycled-block": ("python cupy_recycled.py bug", "CuPy hands a dropped array out again while a stream reads it.")
}


def make(name: str) -> None:
    line, story = (RECIPES | PYTHON_RECIPES)[name]
    options = ["--values", "--"] if name in WITH_VALUES else ["--"]
    about = (
        f"{story} Recorded by `hipscope record {' '.join(options)} {line}` with ROCm "
        f"{'7.2' if name in PYTHON_RECIPES else '6.4'} on the null GPU, so kernel times are synthetic. "
        "The rig's folder was taken out of paths; nothing else was edited."
    )
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        capture = Path("recorded")
        shorter = _record_python(line, capture) if name in PYTHON_RECIPES else _record_workload(line, capture, options)
        (part,) = open_run(["recorded"]).parts
        with new_capture(CAPTURES / name, overwrite=True) as draft:
            write_capture([_with_shorter_paths(part, shorter)], draft, about)
            shutil.copy(_source_of(line), draft)
    print(f"Made captures/{name}")


def _source_of(line: str) -> Path:
    """The explorer finds it in the capture's folder."""
    first, second, *_ = line.split()
    return frameworks.PROGRAMS / second if first == "python" else HERE / "workloads" / f"{first}.cpp"


def _record_workload(line: str, capture: Path, options: list[str]) -> dict[str, str]:
    """Returns the rig's folders, and what replaces each."""
    command = [STACK.python, HIPSCOPE, "record", "-o", capture, *options, *STACK.command(line)]
    variables = STACK.variables() | STACK.python_variables | SLOW_KERNELS
    variables |= STACK.running_kernels(line.split()[0]) if "--values" in options else {}
    subprocess.run(command, env=variables, check=True, capture_output=True)
    return {str(HOME / STACK.name / "root"): "", str(HOME / STACK.name / "workloads"): "."}


def _record_python(line: str, capture: Path) -> dict[str, str]:
    subprocess.run([frameworks.HERE / "bed", "setup"], check=True)
    frameworks.run(*line.split())  # or compiling its kernels would be most of the timeline
    frameworks.record(capture.resolve(), *line.split(), variables=SLOW_KERNELS)
    folders = HOME / "rocm-7.2/root", frameworks.WORK, sys.base_prefix, f"{frameworks.PROGRAMS}/"
    return dict.fromkeys(map(str, folders), "")


def _with_shorter_paths(part: Part, shorter: dict[str, str]) -> Part:
    (source,) = part.sources
    copy = Part(sources=[replace(source, lines=LineStore())], id_limit=part.id_limit, code=part.code)
    for _, block in source.lines.blocks():
        copy.sources[0].lines.append(pl.Series([block.decode()]).str.replace_many(shorter).item().encode())
    for name, batches in part.batches.items():
        for batch in batches:
            texts = pl.col(pl.String).str.replace_many(shorter).str.replace(_CUPY_BUILD_FOLDER, "$1")
            copy.add_batch(name, pl.read_ipc(batch).with_columns(texts))
    return copy


if __name__ == "__main__":
    names = [*RECIPES, *PYTHON_RECIPES]
    if unknown := set(sys.argv[1:]) - set(names):
        sys.exit(f"Cannot make {', '.join(sorted(unknown))}. Choose from: {', '.join(names)}.")
    for each in sys.argv[1:] or names:
        make(each)
