"""Files that were saved again, cut off, damaged, or made to do harm."""

import csv
import io
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.loading import open_run
from hipscope.tracer.query.catalog import table
from hipscope.tracer.readers.profilers import json_stream
from tests.support import profiles
from tests.support.profiles import LAUNCHES, T0, rows


def kernels(path):
    return rows("dispatches", path).drop("line").rows()


def damage(run):
    return " ".join(sentence for source in run.sources for sentence in source.damage)


def saved_again(text, cell=str, **dialect):
    saved = io.StringIO()
    csv.writer(saved, **dialect).writerows(map(cell, row) for row in csv.reader(text.splitlines()))
    return saved.getvalue()


def numbers(spell):
    return lambda cell: spell(int(cell)) if cell.isdigit() else cell


SPREADSHEETS = {
    "semicolons": lambda text: saved_again(text, delimiter=";").encode(),
    "all quoted": lambda text: saved_again(text, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "unicode text": lambda text: saved_again(text, delimiter="\t").encode("utf-16"),
    "title and case": lambda text: ("Run 7,,\n\n" + text.replace("Kernel_Name", "kernel name") + ",,,\n").encode(),
    "empty columns": lambda text: text.replace("\n", ",,\n").encode(),
    "decimal commas": lambda text: saved_again(text, numbers(lambda n: f"{n},00"), delimiter=";").encode(),
    "grouped digits": lambda text: saved_again(text, numbers(lambda n: f"{n:_}".replace("_", "."))).encode(),
    "joined with cat": lambda text: (text + text.splitlines(keepends=True)[0]).encode(),
}


@pytest.mark.parametrize("change", SPREADSHEETS)
def test_a_csv_saved_again_reads_the_same(change, tmp_path):
    path = profiles.kernel_csv(tmp_path / "k.csv")
    before = kernels(path)
    path.write_bytes(SPREADSHEETS[change](path.read_text()))
    assert kernels(path) == before
    assert not damage(open_run([path]))


@pytest.mark.parametrize("rounded", ["8.05928E+15", '"8,05928E+15"'])
def test_rounded_times_are_left_out_and_named(rounded, tmp_path):
    path = profiles.kernel_csv(tmp_path / "k.csv")
    path.write_text(re.sub(r"\d{16}", rounded, path.read_text()))
    run = open_run([path])
    assert table(run, "dispatches").collect()["groups_x", "start_ns"].rows() == [(8, None), (32, None)]
    assert "spreadsheet" in damage(run)


def test_a_name_that_lost_its_quotes_is_not_read_askew(tmp_path):
    path = profiles.kernel_csv(tmp_path / "k.csv")
    path.write_text(path.read_text().replace('"', ""))
    run = open_run([path])
    assert table(run, "dispatches").collect()["kernel"].to_list() == [profiles.GEMM]
    assert "line 3" in damage(run)


def test_a_row_of_totals_is_no_kernel(tmp_path):
    path = profiles.kernel_csv(tmp_path / "k.csv")
    path.write_text(path.read_text() + "Total" + "," * 9 + "5,9" + ",1" * 11 + "\n")
    run = open_run([path])
    assert len(table(run, "dispatches").collect()) == 2
    assert "line 4" in damage(run)


def test_a_missing_column_is_named(tmp_path):
    path = profiles.kernel_csv(tmp_path / "k.csv")
    path.write_text(path.read_text().replace("Kernel_Name", "Renamed"))
    with pytest.raises(HipscopeError, match="Kernel_Name"):
        open_run([path])


def test_a_start_long_before_the_launch_is_no_time(tmp_path):
    run = open_run([profiles.rocprof_v1_csv(tmp_path, [replace(LAUNCHES[0], start_ns=T0 - 661 * 10**9)])])
    assert table(run, "dispatches").collect()["start_ns"].to_list() == [None]
    assert "impossible" in damage(run)


@pytest.mark.parametrize("write", [profiles.rocprof_v1_csv, profiles.kineto, profiles.rocprofv3_json, profiles.rpd])
def test_a_file_cut_anywhere_is_read_or_refused(write, tmp_path):
    path = write(tmp_path)
    whole = path.read_bytes()
    counts = []
    for size in range(len(whole) // 11, len(whole), len(whole) // 11):
        path.write_bytes(whole[:size])
        try:
            counts.append(len(rows("dispatches", path)))
        except HipscopeError:
            counts.append(0)
    assert counts == sorted(counts)
    assert 1 <= counts[-1] <= 2


def test_a_cut_json_says_so(tmp_path):
    path = profiles.kineto(tmp_path)
    path.write_text(path.read_text()[:-30])
    run = open_run([path])
    assert len(table(run, "dispatches").collect()) == 1
    assert "cut off" in damage(run)


def test_a_cut_database_yields_its_first_rows(tmp_path):
    path = profiles.rocpd(tmp_path, launches=profiles.numbered(LAUNCHES * 500))
    path.write_bytes(path.read_bytes()[:-10_000])
    run = open_run([path])
    assert 500 < len(table(run, "dispatches").collect()) < 1000
    assert "cut off" in damage(run)


def test_one_broken_event_and_invalid_bytes_cost_only_that_event(tmp_path):
    path = profiles.kineto(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"step 1", b'say "hi"').replace(b"Cijk", b"\xff\x01Cijk"))
    run = open_run([path])
    assert len(table(run, "dispatches").collect()) == 2
    assert "Left out 1 " in damage(run)


def test_records_that_span_blocks():
    text = b'{"a": 12345.678, "b": [{"c": "\xc3\xa9"}, 7,], "d": true}'
    stream = json_stream.JsonStream(text[index : index + 1] for index in range(len(text)))
    found = {key: list(stream.records()) if key == "b" else stream.value() for key in stream.keys()}  # noqa: SIM118
    assert found == {"a": "12345.678", "b": [{"c": "é"}, 7], "d": True}


def test_a_database_is_left_as_it_was_and_its_journal_is_read(tmp_path):
    path = profiles.rpd(tmp_path)
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        writer.execute("DELETE FROM rocpd_op WHERE id = 10")
        assert len(rows("dispatches", path)) == 1
    before = path.read_bytes()
    assert len(rows("dispatches", path)) == 1
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, before)]


def test_an_endless_view_is_never_run(tmp_path):
    path = tmp_path / "results.db"
    with closing(sqlite3.connect(path)) as connection:
        endless = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT id FROM n"
        connection.execute(f"CREATE VIEW rocpd_kernel_dispatch AS {endless}")
    with pytest.raises(HipscopeError, match="views in place of"):
        open_run([path])


def test_deep_or_huge_json_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "trace.json"
    path.write_text('{"traceEvents": [' + "[" * 100_000)
    with pytest.raises(HipscopeError, match="levels deep"):
        open_run([path])
    monkeypatch.setattr(json_stream, "MAX_VALUE_CHARACTERS", 1 << 20)
    path.write_text('{"traceEvents": ["' + "x" * (5 << 20))
    with pytest.raises(HipscopeError, match="single record"):
        open_run([path])


def test_a_newer_schema_says_what_to_do(tmp_path):
    with pytest.raises(HipscopeError, match=r"version 4\.1\.0.*rocpd convert"):
        open_run([profiles.rocpd(tmp_path, version="4.1.0")])


def test_totals_alone_say_what_to_give_and_beside_a_trace_are_passed_over(tmp_path):
    (tmp_path / "results.stats.csv").write_text('"Name","Calls","TotalDurationNs"\n"k",1,5\n')
    with pytest.raises(HipscopeError, match=r"summary of totals.*kernel_trace\.csv"):
        open_run([tmp_path])
    profiles.rocprof_v1_csv(tmp_path)
    assert not damage(open_run([tmp_path]))


def test_a_cuda_trace_is_refused(tmp_path):
    event = profiles.kineto_event("cuda_runtime", "cudaLaunchKernel", 1, 2)
    with pytest.raises(HipscopeError, match="CUDA"):
        open_run([profiles.kineto_file(tmp_path / "trace.json", [event])])
