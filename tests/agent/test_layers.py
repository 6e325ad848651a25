"""Records against the runtime's log, and what becomes of a recording when a layer cannot deliver."""

import re

import polars as pl
import pytest

from hipscope.tracer.base.findings import Status
from hipscope.tracer.check.engine import check
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.rocm.calls import ACTIONS
from hipscope.tracer.tables.schema import BLOCK, GROUPS
from tests.agent.test_truth import assert_agrees_with_truth

pytestmark = pytest.mark.nullgpu

ROUTINE = r"^__hip|LastError$|^hip(?:GetDevice|DeviceGetAttribute|StreamIsCapturing|PointerGet)"


def outline(recorded):
    """What does not change from one run to the next."""
    calls = recorded.calls.filter(~pl.col("name").str.contains(ROUTINE), domain="hip")
    operands = pl.when(pl.col("name").is_in(list(ACTIONS))).then(pl.struct("size_bytes", "flags", *GROUPS, *BLOCK))
    kernels = dispatches(recorded.run).select("kernel", "stream", "graph", *GROUPS, *BLOCK, "shared_bytes")
    findings = [(finding.rule, finding.severity, finding.count) for finding in recorded.findings]
    return calls.select("name", operands, pl.col("stream_address").sign()).rows(), kernels.rows(), findings


@pytest.mark.parametrize(
    "workload", ["smoke", "potrf_null_stream bug 128", "graph_args captured", "use_after_free bug"]
)
def test_records_and_the_log_give_the_same(nullgpu, record, workload):
    if "free" in workload and nullgpu.release < (6, 4):
        pytest.skip("this log leaves out a kernel's freed pointers, so records find more")
    recorded, logged = (outline(record(workload, options=["--layer", layer])) for layer in ("library", "logs"))
    assert recorded == logged


def test_the_log_stands_in_and_its_hashed_threads_are_joined(nullgpu, record):
    recorded = record("blas_streams bug dot 3 6", {"AMD_DIRECT_DISPATCH": "0"}, shim="hashed_thread_ids")
    assert "log stands in" in recorded.result.stderr
    assert nullgpu.release < (6, 4) or re.search(r"tid: 0x\w{5}\]", recorded.text)
    inside = recorded.calls.filter(name="rocblas_sdot")["id"].implode()
    assert recorded.calls.filter(pl.col("parent").is_in(inside), name="hipLaunchKernel")["site"].count() >= 6


def test_queues_that_are_made_as_in_rocm_10(record):
    assert_agrees_with_truth(record("smoke", shim="described_queues"))


def test_a_layer_that_delivers_nothing_is_named(record, monkeypatch):
    monkeypatch.delenv("NULLGPU_SHIMS", raising=False)
    recorded = record("graph_args captured", shim="unseen_queues")
    assert "gpu layer delivered nothing" in recorded.result.stderr
    kernels = dispatches(recorded.run)
    assert (kernels["exact_args"].all(), len(kernels), kernels["end_ns"].count()) == (True, len(recorded.truth), 0)


def test_kernels_from_unseen_calls_make_the_checks_partial(record):
    recorded = record("round_the_hooks")
    assert "went round the preloaded library" in recorded.result.stderr
    (races,) = (each for each in check(recorded.run).checks if each.rule == "stream-race")
    assert (races.status, recorded.findings) == (Status.PARTIAL, [])
    assert "--layer" not in races.reason
