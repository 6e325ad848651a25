"""The code objects that a recording keeps."""

import pytest

from hipscope.tracer.loading import open_run
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.tables.events import GRAPH_NODES, KERNEL_ARGS

pytestmark = pytest.mark.nullgpu


def kept(run):
    return {digest for part in run.parts for digest in part.code}


def test_kernels_with_one_name_each_have_their_own_code(record, hipscope, tmp_path):
    recorded = record("namesakes")
    steps = dispatches(recorded.run).filter(kernel="step")
    first, second = steps["code"][:2]
    assert steps["code"].to_list() == [first, second] * 2
    assert recorded.run.code(first) != recorded.run.code(second)
    assert recorded.run.code(first).startswith(b"\x7fELF")
    assert kept(recorded.run) == set(dispatches(recorded.run)["code"])
    arguments = recorded.run.recorded(KERNEL_ARGS).sort("position").collect()
    assert [arguments.filter(launch=launch)["offset"].to_list() for launch in steps["launch"]] == [[0], [0, 8]] * 2

    hipscope("export", recorded.capture, "--to", "bundle", "-o", tmp_path / "whole.zip")
    hipscope("export", recorded.capture, "--to", "bundle", "--redact", "-o", tmp_path / "redacted.zip")
    assert open_run([tmp_path / "whole.zip"]).code(first) == recorded.run.code(first)
    assert not kept(open_run([tmp_path / "redacted.zip"]))


def test_a_graphs_nodes_have_their_code(record):
    run = record("graph_args captured").run
    assert set(run.recorded(GRAPH_NODES).filter(role="intended").collect()["code"]) <= kept(run)


def test_no_code(record):
    recorded = record("smoke", options=["--no-code"])
    assert dispatches(recorded.run).height
    assert not kept(recorded.run)
