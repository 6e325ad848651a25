"""A capture against what the null GPU really received."""

import os
from collections import defaultdict

import pytest

from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.rocm.kernel_names import readable
from hipscope.tracer.tables.events import KERNEL_ARGS, MARKERS
from tests.nullgpu.rig import read_truth

pytestmark = pytest.mark.nullgpu

# Both clocks count the same nanoseconds, but ROCr converts through the GPU's ticks.
CLOCK_SLACK_NS = 100_000
WORKLOADS = {
    "smoke": "amdhip64",
    "graph_args captured": "amdhip64",
    "capture_fork_join ok": "amdhip64",
    "pipeline_threads ok 3 3": "amdhip64",
    "heap_malloc": "amdhip64",
    "bulk mixed 300": "amdhip64",
    "potrf_null_stream synced 128": "rocsolver",
    "lt_matmul single 256 16 32768": "hipblaslt",
}


def assert_agrees_with_truth(recorded):
    arguments = defaultdict(list)
    for row in recorded.run.recorded(KERNEL_ARGS).collect().iter_rows(named=True):
        arguments[row["launch"]].append(row)
    # HIP knows a queue by the ring that ROCr puts before the real one for tools, so the two are paired by their times.
    captured, true = defaultdict(list), defaultdict(list)
    for row in dispatches(recorded.run).sort("start_ns").iter_rows(named=True):
        captured[row["queue"]].append(row)
    for row in recorded.truth:
        true[row["queue"]].append(row)

    assert true
    for our_queue, their_queue in zip(captured.values(), true.values(), strict=True):
        for ours, theirs in zip(our_queue, their_queue, strict=True):
            assert_same_launch(ours, theirs)
            assert_same_bytes(arguments[ours["launch"]], theirs)


def assert_same_launch(ours, theirs):
    block = [ours[f"block_{axis}"] for axis in "xyz"]
    groups = [-(-items // size) for items, size in zip(theirs["grid"], theirs["workgroup"], strict=True)]
    assert ours["kernel"].replace(" ", "") == readable(theirs["kernel"]).replace(" ", "")
    assert (block, [ours[f"groups_{axis}"] for axis in "xyz"]) == (theirs["workgroup"], groups)
    assert ours["call"] is not None
    assert ours["start_ns"] == pytest.approx(theirs["start_ns"], abs=CLOCK_SLACK_NS)
    assert ours["end_ns"] == pytest.approx(theirs["end_ns"], abs=CLOCK_SLACK_NS)


def assert_same_bytes(arguments, theirs):
    """Where Tensile's dump names the arguments, it may list a last one that the kernel does not take."""
    block = bytes.fromhex(theirs["kernarg"])
    arguments = [row for row in arguments if not row["name"] or row["offset"] < theirs["explicit_bytes"]]
    assert max((row["offset"] + row["size_bytes"] for row in arguments), default=0) == theirs["explicit_bytes"]
    for row in arguments:
        ours = bytes.fromhex(row["data"]) if row["data"] else row["value"].to_bytes(8, "little", signed=True)
        assert ours[: row["size_bytes"]] == block[row["offset"] : row["offset"] + row["size_bytes"]]


@pytest.mark.parametrize("workload", WORKLOADS)
def test_every_dispatch_of_a_correct_program_is_as_the_gpu_saw_it(nullgpu, record, workload):
    if not nullgpu.has(WORKLOADS[workload]):
        pytest.skip(f"{nullgpu.name} has no {WORKLOADS[workload]}")
    recorded = record(workload)
    assert recorded.result.returncode == 0
    assert_agrees_with_truth(recorded)
    assert recorded.findings == []
    assert "layer name=hsa" in recorded.text


def test_the_gpu_gets_the_same_work_with_and_without_the_agent(nullgpu, record, tmp_path):
    """The truth file numbers packets within their queue, so an added barrier would show."""
    nullgpu.run("bulk launches 4", {"NULLGPU_TRUTH": str(tmp_path / "plain")})

    def work(truth):
        return sorted((row["queue"], row["packet"], row["kernel"], row["grid"]) for row in truth)

    assert work(record("bulk launches 4").truth) == work(read_truth(tmp_path / "plain"))


def test_markers(nullgpu, record):
    if not nullgpu.has("roctx64"):
        pytest.skip(f"{nullgpu.name} has no ROCTx")
    markers = record("markers").run.recorded(MARKERS).sort("id").collect()
    assert markers["text"].to_list() == ["run", "step 1", "two lines", "loss=0.5"]
    assert markers.sort("end_ns")["text"].to_list() == ["two lines", "loss=0.5", "step 1", "run"]


@pytest.mark.skipif("NULLGPU_SDK" not in os.environ, reason="needs a build of rocprofiler-sdk in NULLGPU_SDK")
@pytest.mark.parametrize("workload", ["smoke", "capture_fork_join ok", "pipeline_threads ok 3 3", "bulk mixed 50"])
def test_the_same_through_rocprofiler_sdk(nullgpu, record, workload):
    recorded = record(workload, {"HSA_TOOLS_LIB": str(nullgpu.shim("sdk_hook"))})
    assert "layer name=sdk" in recorded.text
    assert_agrees_with_truth(recorded)
    assert recorded.run.recorded(MARKERS).collect()["text"].to_list() == ["seen by the SDK alone"]
