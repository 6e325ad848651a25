"""Public traces from real GPUs, against the counts that came with them."""

import csv

import pytest

from hipscope.tracer.loading import open_run
from hipscope.tracer.query.catalog import table
from tests.support import SHARED

MANIFEST = SHARED / "corpus" / "MANIFEST.tsv"


def traces():
    lines = MANIFEST.read_text("utf-8").splitlines() if MANIFEST.exists() else []
    listed = csv.DictReader((line for line in lines if line[:1] != "#"), delimiter="\t", quoting=csv.QUOTE_NONE)
    return [pytest.param(row, id=row["path"]) for row in listed if not row["format"].endswith("log")]


@pytest.mark.shared
@pytest.mark.parametrize("known", traces())
def test_counts(known):
    run = open_run([MANIFEST.parent / known["path"]])
    kernels = table(run, "dispatches").collect()
    found = {
        "kernel_dispatches": len(kernels),
        "hip_api_calls": len(table(run, "calls").filter(domain="hip").collect()),
        "streams": len(kernels["process", "stream"].drop_nulls().unique()),
        "queues": len(kernels["device", "queue"].drop_nulls().unique()),
        "total_kernel_ns": (kernels["end_ns"] - kernels["start_ns"]).sum(),
    }
    expected = {name: int(known[name]) for name in found if known[name] != "-"}
    assert {name: found[name] for name in expected} == expected
    assert not any(source.unknown for source in run.sources)
