"""The code objects that a recording keeps."""

import pytest

from hipscope.tracer.loading import open_run
from hipscope.tracer.model.access.code.kernels import codes
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.tables.events import GRAPH_NODES, KERNEL_ARGS

pytestmark = pytest.mark.nullgpu


def listings(run):
    """Of each dispatch that has code."""
    known = codes(run)
    numbers = dispatches(run).join(known.launches, on="launch", maintain_order="left")["number"]
    return [known.kernels[number].listing for number in numbers]


def test_kernels_with_one_name_each_have_their_own_code(record, hipscope, tmp_path):
    recorded = record("namesakes")
    first, second, *rest = listings(recorded.run)
    assert first != second
    assert rest == [first, second]
    steps = dispatches(recorded.run).filter(kernel="step")
    arguments = recorded.run.recorded(KERNEL_ARGS).sort("position").collect()
    assert [arguments.filter(launch=launch)["offset"].to_list() for launch in steps["launch"]] == [[0], [0, 8]] * 2

    hipscope("export", recorded.capture, "--to", "bundle", "-o", tmp_path / "whole.zip")
    hipscope("export", recorded.capture, "--to", "bundle", "--redact", "-o", tmp_path / "redacted.zip")
    assert listings(open_run([tmp_path / "whole.zip"])) == listings(recorded.run)
    assert not listings(open_run([tmp_path / "redacted.zip"]))


def test_a_graphs_nodes_have_their_code(record):
    run = record("graph_args captured").run
    nodes = run.recorded(GRAPH_NODES).filter(role="intended").collect()["id"]
    assert set(nodes) <= set(codes(run).launches["launch"])


def test_no_code(record):
    recorded = record("smoke", options=["--no-code"])
    assert dispatches(recorded.run).height
    assert not listings(recorded.run)
