"""programs/torch_streams.py, as on_nvidia.py recorded it with PyTorch 2.11 for CUDA."""

import json
from functools import partial

import pytest

import hipscope as api
from tests.frameworks import rig

pytestmark = pytest.mark.usefixtures("small_input_engine")
OK, BUG = (rig.HERE / f"recordings/torch_streams-{twin}.rec" for twin in ("ok", "bug"))
line = partial(rig.line_of, "torch_streams.py")


@pytest.fixture(scope="module")
def findings():
    return dict(zip(("recycled", "wait", "graph", "memory"), api.check(BUG).findings, strict=True))


def test_record_stream_and_the_other_repairs_are_quiet():
    assert api.check(OK).findings == ()


def test_a_forgotten_record_stream(findings):
    finding = findings["recycled"]
    assert f"(batch, float32[512, 512] from {line('batch = ')}) is recycled while stream 1" in finding.title
    assert f"given back to PyTorch at {line('del batch')}" in finding.explanation
    assert f"(float32[512, 512] from {line('labels = ')}" in finding.explanation
    assert finding.fix.startswith("Call batch.record_stream(stream_1) before the tensor is dropped")
    for side, code in zip(finding.evidence, ("result.copy_(batch)", "labels.copy_"), strict=False):
        operator, inner, outer = side.stack
        assert operator == "aten::copy_(float32[512, 512], float32[512, 512])"
        assert inner.endswith(f"{line(code)} in recycled_block") and outer.endswith("in <module>")


def test_a_missing_wait(findings):
    wait = "stream_1.wait_stream(torch.cuda.default_stream())"
    assert findings["wait"].fix == f"Call {wait} just before {line('result.copy_(hidden)')}."
    assert findings["wait"].title.startswith("aten::clone on the null stream races")


def test_a_graphs_input_is_dropped_but_its_temporaries_may_be(findings):
    assert findings["graph"].rule == "graph-stale-pointer"
    assert f"from {line('x, graph = ')})" in findings["graph"].title
    assert findings["graph"].fix.endswith("tensor.copy_(new).")


def test_out_of_memory_names_the_lines_that_hold_it(findings):
    assert f"{line('kept = ')} (12 MiB in 2 buffers)" in findings["memory"].explanation
    assert "11 MiB reserved but free" in findings["memory"].explanation


def test_the_backward_thread_has_the_forward_line():
    query = "SELECT function, site FROM calls JOIN stacks USING (process, stack) WHERE stacks.kind = 'backward'"
    nodes = {(node, site.rpartition("/")[2]) for node, site in api.open(OK).query(query).rows()}
    assert nodes == {("TanhBackward0", line("hidden = layer")), ("AddmmBackward0", line("hidden = layer"))}


def test_summary_and_diff_give_lines(hipscope):
    summary = json.loads(hipscope("summary", BUG, "--format", "json").out)
    assert summary["holders"][1]["site"].endswith(line("kept = "))
    assert summary["memory"][0]["reserved_free_bytes"] == 11 << 20
    assert f"{line('        side.wait_stream(main)')} in missing_wait" in hipscope("diff", OK, BUG).out
