"""Every release opens the captures of every earlier one. The folders in formats/ are never remade."""

from pathlib import Path

import polars as pl
import pytest

import hipscope as api
from hipscope.tracer.loading import open_run
from hipscope.tracer.storage.capture import FORMAT_VERSION
from hipscope.tracer.tables.declared import DECLARED
from hipscope.tracer.tables.events import PROCESSES

FORMATS = Path(__file__).parent / "formats"
# For each table, its number of rows, and values that one of them has.
FORMAT_1 = {
    "sources": (8, {"file": "stdout.log", "lines": 33}),
    "processes": (6, {"command": "graph_args captured 2", "hip_version": "6.4.43484", "ending": "exited"}),
    "devices": (7, {"name": "MI300X", "arch": "gfx942", "compute_units": 304}),
    "calls": (222, {"name": "rocblas_sdot", "site": "blas_streams.cpp:24", "line": 246}),
    "dispatches": (19, {"groups_x": 8, "groups_y": 2, "block_x": 256, "end_ns": 8059278208041003}),
    "kernel_args": (126, {"name": "buf", "value": 139703525310464, "is_pointer": True, "buffer": 6}),
    "copies": (2, {"direction": "HtoD", "size_bytes": 4096, "start_ns": 8059278208007000}),
    "allocations": (19, {"kind": "device", "size_bytes": 4096, "source": 7, "line": 2}),
    "streams": (10, {"kind": "non-blocking", "address": 0x560D2156CD90}),
    "handles": (2, {"library": "rocblas", "address": 0x560D215B68F0, "workspace_bytes": 33554432}),
    "graphs": (2, {"graph": 2, "nodes": 1, "launches": 1}),
    "gemms": (2, {"m": 4096, "n": 16, "k": 2048, "split_k": 16, "types": "f16,f16,f32,f32"}),
    "markers": (5, {"text": "loss=0.5", "line": 51}),
    "messages": (201, {"text": "Initializing HSA stack.", "level": 3}),
}
FORMAT_2 = {
    "calls": (217, {"name": "hipModuleLaunchKernel", "site": "cupy_recycled.py:16"}),
    "dispatches": (55, {"kernel": "cupy_square__float32_float32", "groups_x": 2048, "block_x": 128}),
    "allocations": (40, {"buffer": 5, "parent": 1, "shape": "[512, 512]"}),
    "stacks": (978, {"place": "cupy_recycled.py:13", "function": "step"}),
    "collectives": (4, {"operation": "AllReduce", "rank": 1, "step": 1}),
    "values": (65, {"buffer": 6, "nans": 1, "zeros": 9, "type": "f32"}),
}


@pytest.fixture(scope="module")
def run():
    return api.open(FORMATS / "1")


def assert_holds(table, count, values):
    assert len(table) == count
    assert values in table.select(*values).to_dicts()


def test_each_format_has_a_sample():
    assert {int(folder.name) for folder in FORMATS.iterdir()} == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("name", FORMAT_1)
def test_format_1_gives_its_tables(run, name):
    assert_holds(run.table(name), *FORMAT_1[name])


def test_format_1_gives_its_findings_with_their_lines(run):
    findings = {finding.rule: finding for finding in run.check().failures}
    assert findings.keys() == {"grid-mismatch", "workspace-overlap"}
    evidence = [(item.file, item.line, item.text.strip()) for item in findings["grid-mismatch"].evidence]
    assert ("stdout.log", 4, "l(256, 1, 1) x g(64, 1, 1) = (16384, 1, 1)") in evidence


def test_format_1_keeps_all_its_lines():
    stores = [source.lines for source in open_run([FORMATS / "1"]).sources if source.lines]
    assert [len(store.lines(1, 1000)) for store in stores] == [282, 33, 697, 206, 86, 4, 2]


def test_no_table_or_column_is_forgotten():
    """A renamed column would otherwise read as null without a word."""
    for file in FORMATS.glob("*/part-*/*.arrow"):
        assert set(pl.read_ipc_schema(file)) <= set(DECLARED[file.stem.rpartition("-")[0]].schema)


def test_format_1_is_migrated_to_what_the_readers_declare(tmp_path):
    old = open_run([FORMATS / "1"])
    for part in (part for part in old.parts if part.sources[0].format == "text log"):
        (tmp_path / "log").write_bytes(b"".join(block for _, block in part.sources[0].lines.blocks()))
        (new,) = open_run([tmp_path / "log"]).parts
        assert part.scan(PROCESSES).collect()["shows"].equals(new.scan(PROCESSES).collect()["shows"])


def test_format_1_saved_again_gives_the_same_tables(run, tmp_path, hipscope):
    assert hipscope("import", FORMATS / "1", "-o", tmp_path / "again").status == 0
    again = api.open(tmp_path / "again")
    assert [name for name in FORMAT_1 if not again.table(name).equals(run.table(name))] == []


@pytest.fixture(scope="module")
def recordings():
    return api.open(FORMATS / "2")


@pytest.mark.parametrize("name", FORMAT_2)
def test_format_2_gives_its_tables(recordings, name):
    assert_holds(recordings.table(name), *FORMAT_2[name])


def test_format_2_gives_the_findings_that_need_code_values_blocks_and_the_host(recordings):
    proven = [finding for finding in recordings.check().failures if finding.confidence == "proven"]
    assert {finding.rule for finding in proven} == {"bad-value", "stream-race", "host-race"}
    assert any("is recycled" in finding.title for finding in proven)


def test_format_2_keeps_its_code_objects(tmp_path, hipscope):
    result = hipscope("export", FORMATS / "2", "--to", "reproducer", "--finding", "bad-value", "-o", tmp_path / "out")
    assert result.status == 0
    assert (tmp_path / "out/kernels-1.hsaco").read_bytes().startswith(b"\x7fELF")
