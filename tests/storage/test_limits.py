"""What docs/limits.md promises."""

import bz2
import gzip
import json
import lzma
import struct
import zipfile
from functools import partial

import polars as pl
import pytest

from hipscope.tracer.base.zstd import zstd
from tests.support.command import capped
from tests.support.programs import pipeline

LINE = b":3:hip_memory.cpp           :703 : 1000 us: [pid:1 tid:0x7f00] hipMalloc ( 0x7ffc00, 16 )\n"
PACKERS = {"gzip": gzip.compress, "zstd": zstd.compress, "xz": partial(lzma.compress, preset=0), "bz2": bz2.compress}


def assert_refused(path, reason):
    result = capped("check", path)
    assert (result.returncode, result.stdout) == (2, "")
    assert reason in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("packer", "unit"),
    [("zstd", b"\0"), ("zstd", b"\n"), ("zstd", LINE), ("gzip", b"\0"), ("xz", b"\n"), ("bz2", b"\0")],
)
def test_an_archive_of_one_thing_repeated_is_refused(tmp_path, packer, unit):
    members = 1024 if packer == "zstd" else 12
    (tmp_path / "bomb").write_bytes(PACKERS[packer](unit * ((16 << 20) // len(unit))) * members)
    assert_refused(tmp_path / "bomb", "expands to over 500 times")


@pytest.mark.parametrize("packer", ["gzip", "zstd"])
def test_a_log_after_a_long_run_of_nuls_is_no_bomb(log, hipscope, packer):
    log.path.write_bytes(PACKERS[packer](bytes(32 << 20) + pipeline(log, waits=False).text.encode()))
    assert "stream-race" in hipscope("check", log.path).out


def test_an_endless_line_is_cut(log):
    with pipeline(log, waits=False).save().open("ab") as file:
        file.writelines([b"a" * (1 << 20)] * 256)
    result = capped("check", log.path)
    log.path.unlink()
    assert "over 16 MiB was cut" in result.stdout
    assert "[stream-race]" in result.stdout


@pytest.mark.parametrize(
    ("record", "reason"),
    [("[" * 1_000_000, "nests over 200 levels"), ('"' + "a" * (140 << 20), "over 64 MiB")],
    ids=["deep", "long"],
)
def test_json_past_the_limits_is_refused(tmp_path, record, reason):
    (tmp_path / "trace.json").write_text('{"schemaVersion": 1, "traceEvents": [{"args": ' + record)
    assert_refused(tmp_path / "trace.json", reason)
    (tmp_path / "trace.json").unlink()


def test_a_bundle_that_is_a_bomb_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("hipscope.json", "{}")
        with archive.open("part-0/calls-0.arrows", "w") as member:
            member.writelines([bytes(1 << 20)] * 257)
    assert_refused(tmp_path / "bundle.zip", "expands to over 500 times")


@pytest.fixture
def capture(log, tmp_path, hipscope):
    """Without checksums, which is as good as having them made to fit."""
    hipscope("import", pipeline(log, waits=False).save(), "-o", tmp_path / "capture")
    (tmp_path / "capture/checksums.json").unlink()
    assert hipscope("check", tmp_path / "capture").status == 1
    return tmp_path / "capture"


@pytest.mark.parametrize(
    ("table", "change", "reason"),
    [
        ("calls", pl.col("id").cast(pl.String), "wrong type"),
        ("calls", pl.struct("id").alias("name"), "wrong type"),
        ("calls", pl.lit(None, pl.Int64).alias("id"), "without its id"),
        ("calls", pl.col("id") + 2**62, "rules out"),
        ("calls", pl.col("id").first(), "two rows with one id"),
        ("dispatches", pl.col("process") + 7, "process that is not there"),
        ("dispatches", pl.col("source") - 1, "source that is not there"),
        ("processes", pl.lit(None, pl.Int64).alias("process"), "without its process"),
    ],
)
def test_a_capture_with_impossible_rows_is_refused(capture, hipscope, table, change, reason):
    file = capture / f"part-0/{table}-0.arrow"
    pl.read_ipc(file.read_bytes()).with_columns(change).write_ipc(file)
    result = hipscope("check", capture)
    assert (result.status, reason in result.err) == (2, True)


@pytest.mark.parametrize(
    "change",
    [
        lambda part: part.update(id_limit=10**30),
        lambda part: part["batches"].update(calls=10**18),
        lambda part: part["sources"][0].update(lines=10**15),
        lambda part: part["sources"][0].update(unknown=10**30),
        lambda part: part["sources"][0].update(frames=part["sources"][0]["frames"] * 1000),
        lambda part: part["sources"][0].update(frames=[[1, -5, -1]]),
    ],
)
def test_a_capture_with_impossible_counts_is_refused(capture, hipscope, change):
    manifest = json.loads((capture / "hipscope.json").read_text())
    change(manifest["parts"][0])
    (capture / "hipscope.json").write_text(json.dumps(manifest))
    result = hipscope("check", capture)
    assert (result.status, "damaged" in result.err) == (2, True)


@pytest.mark.parametrize("lie_about", ["rows", "bytes"])
def test_a_table_that_claims_terabytes_is_refused(capture, lie_about):
    file = capture / "part-0/calls-0.arrow"
    rows = len(pl.read_ipc(file.read_bytes()))
    truth = struct.pack("<q", rows if lie_about == "rows" else rows * 8)
    assert truth in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(truth, struct.pack("<q", 1 << 42)))
    assert_refused(capture, "damaged")
