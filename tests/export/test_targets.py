import csv
import errno
import json
from collections import defaultdict

import polars as pl
import pytest

from hipscope.tracer.query import catalog


def trace(hipscope, *inputs):
    path = inputs[0].with_name("trace.json")
    assert hipscope("export", *inputs, "--to", "perfetto", "-o", path).status == 0
    events = defaultdict(list)
    for event in json.loads(path.read_text())["traceEvents"]:
        events[event["ph"]].append(event)
    tracks = {event["tid"]: event["args"]["name"] for event in events["M"] if event["name"] == "thread_name"}
    return events, tracks


def test_perfetto_has_a_track_per_stream_with_flows_and_findings(racy, hipscope):
    events, tracks = trace(hipscope, racy.save())
    slices = {(event["tid"], event["ts"]): event["name"] for event in events["X"]}
    kernels = {event["name"]: tracks[event["tid"]] for event in events["X"] if event["cat"] == "kernel"}
    assert kernels == {"fill": "stream 1 (as issued, no GPU times)", "twice": "stream 2 (as issued, no GPU times)"}
    ends = zip(events["s"], events["f"], strict=True)
    flows = [tuple(slices[end["tid"], end["ts"]] for end in pair) for pair in ends]
    assert flows == [("hipMemsetAsync", "fill"), ("hipLaunchKernel", "fill"), ("hipLaunchKernel", "twice")]
    marked = {tracks[event["tid"]] for event in events["i"] if event["args"]["rule"] == "stream-race"}
    assert {"findings", kernels["twice"]} <= marked


def test_calls_that_overlap_without_nesting_get_tracks_of_their_own(log, hipscope):
    log.release = "6.4 level 3"
    log.enter("hipDeviceSynchronize")
    log.enter("hipGetDevice", "0x7ffc9370a910")
    log.leave("hipDeviceSynchronize")
    log.leave("hipGetDevice", result="0")
    events, tracks = trace(hipscope, log.save())
    assert [tracks[event["tid"]] for event in events["X"]] == ["all threads", "all threads (overlap)"]


def test_parquet_holds_every_public_table(racy, hipscope, tmp_path):
    assert hipscope("export", racy.save(), "--to", "parquet", "-o", tmp_path / "out").status == 0
    run = racy.run()
    for name in catalog.TABLES:
        assert pl.read_parquet(tmp_path / "out" / f"{name}.parquet").equals(catalog.table(run, name).collect())


def test_csv_has_no_formulas(racy, hipscope, tmp_path):
    racy.print('=1+1\n@SUM(A1)\n  -2+3\nx;+4\nplain, "quoted" - text')
    assert hipscope("export", racy.save(), "--to", "csv", "-o", tmp_path / "out").status == 0
    with (tmp_path / "out" / "messages.csv").open(newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file) if row["origin"] == "unknown"]
    assert texts == ["'=1+1", "'@SUM(A1)", "'  -2+3", "x;'+4", 'plain, "quoted" - text']


@pytest.mark.parametrize("target", ["bundle", "csv"])
def test_an_earlier_export_is_replaced_only_with_force(racy, hipscope, tmp_path, target):
    command = "export", racy.save(), "--to", target, "-o", tmp_path / "out"
    assert hipscope(*command).status == 0
    again = hipscope(*command)
    assert again.status == 2
    assert "--force" in again.err
    assert hipscope(*command, "--force").status == 0


def test_not_even_force_replaces_an_input_or_a_folder_of_other_files(racy, hipscope, tmp_path):
    path = racy.save()
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "notes.txt").write_text("mine")
    assert "is or holds an input" in hipscope("export", path, "--to", "bundle", "-o", path, "--force").err
    assert "holds other files" in hipscope("export", path, "--to", "csv", "-o", tmp_path / "work", "--force").err
    assert (path.read_text(), (tmp_path / "work" / "notes.txt").read_text()) == (racy.text, "mine")


def test_a_failed_write_leaves_the_earlier_export(racy, hipscope, tmp_path, monkeypatch):
    def fills_the_disk(_run, _findings, path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("hipscope.tracer.export.write_trace", fills_the_disk)
    (tmp_path / "out").write_text("earlier")
    result = hipscope("export", racy.save(), "--to", "perfetto", "-o", tmp_path / "out", "--force")
    assert (result.status, (tmp_path / "out").read_text()) == (2, "earlier")
    assert "No space left" in result.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "run.log"]
