"""Compares the bytes that machine code is found to touch with those of the same source, run on the CPU.

CODE_SEEDS=100:400 tries other generated kernels.
"""

import json
import os
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from hipscope.tracer.rocm.code.execution.budget import Budget
from hipscope.tracer.rocm.code.execution.launches import Part, launch_of
from hipscope.tracer.rocm.code.execution.program import Program
from hipscope.tracer.rocm.code.extraction import Extractor
from hipscope.tracer.rocm.code.files.bundles import code_objects
from hipscope.tracer.rocm.code.files.code_objects import CodeObject
from hipscope.tracer.rocm.code.files.disassembler import Disassembler
from hipscope.tracer.rocm.code.footprints import Reach
from hipscope.tracer.rocm.code.kernel import Mode
from hipscope.tracer.rocm.code.running import footprints
from hipscope.tracer.rocm.code.spans import Spans
from tests.code.generating import generated

pytestmark = pytest.mark.nullgpu
HERE = Path(__file__).parent
SEEDS = range(*map(int, os.environ.get("CODE_SEEDS", "0:24").split(":")))
BUILDS = [
    *((target, level) for target in ("gfx90a", "gfx1100", "gfx1201") for level in ("-O0", "-O3")),
    *((target, "-O3") for target in ("gfx908", "gfx942", "gfx950", "gfx1030")),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    (folder / "generated.h").write_text(generated(SEEDS))
    (folder / "on_gpu.cpp").write_text('#include <hip/hip_runtime.h>\n#include "kernels.h"\n#include "generated.h"\n')
    return folder


@pytest.fixture(scope="module")
def truths(nullgpu, folder):
    compile_only = ["c++", "-std=c++17", "-O0", "-fsanitize=thread", "-I.", "-c", HERE / "on_cpu.cpp"]
    for command in (compile_only, ["c++", "on_cpu.o", "-o", "on_cpu"]):
        subprocess.run(command, cwd=folder, check=True)
    return [json.loads(line) for line in subprocess.check_output([folder / "on_cpu"]).splitlines()]


def compare(code, truth):
    """What is wrong, and `inexact` for what is only not known."""
    given = dict(enumerate(map(bytes.fromhex, truth["arguments"][1:])))
    launch = launch_of(code, given, tuple(truth["groups"]), tuple(truth["block"]))
    (found,) = footprints(Program(code), [Part(launch, launch.numbered(range(launch.group_count)))], Budget(2e7))
    for mode in (Mode.READ, Mode.WRITE, Mode.ATOMIC):
        edges = np.array(truth[mode.name][1:], np.int64)
        true = Spans.of(edges[::2], edges[1::2])
        reach = Reach.union(reach for point, reach in found.reaches.items() if point.mode is mode)
        is_complete = not found.gap and not reach.is_blind
        if reach.sure.within(*truth["memory"]) - true:
            yield f"a false {mode.name}"
        if mode is Mode.READ and truth["kernel"].startswith("data_random"):
            continue  # a compiler drops a load whose value decides nothing
        if is_complete and true - reach.possible:
            yield f"a {mode.name} is missed, and it does not say so"
        if true and not any(point.mode is mode for point in code.points.values()):
            yield f"the modes lack a {mode.name}"
        if true - reach.sure or not is_complete:
            yield "inexact"


@pytest.mark.parametrize(("target", "options"), BUILDS)
def test_never_a_false_byte(nullgpu, folder, truths, target, options):
    built = nullgpu.device_code(folder / "on_gpu.cpp", target, options, f"-I{HERE}")
    (image,) = code_objects(built)
    if options == "-O0":  # such code is slow to run, and reads registers that it has not set
        truths = [truth for truth in truths if "random" not in truth["kernel"]] + truths[-len(SEEDS) // 3 :: 2]
    with closing(Disassembler()) as disassembler:
        extractor = Extractor(CodeObject(image), disassembler)
        kernels = {name: extractor.kernel(name) for name in {truth["kernel"] for truth in truths}}
    problems = {(truth["kernel"], one) for truth in truths for one in compare(kernels[truth["kernel"]], truth)}
    assert not {(name, problem) for name, problem in problems if problem != "inexact"}
    inexact = {name for name, _ in problems if not name.startswith("data_")}
    assert {name for name in inexact if "random" not in name} <= ({"struct_array"} if options == "-O0" else set())
    assert options == "-O0" or len(inexact) <= len(SEEDS) // 12
