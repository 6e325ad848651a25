import csv
import io
import json

import pytest

from hipscope.tracer.query import catalog
from hipscope.tracer.query.sql import query


@pytest.fixture
def path(log):
    buffer = log.malloc(4096, address=0x7F0000001000)
    log.launch("fill(float*)", buffer, grid=(8, 2, 1))
    log.launch("scale(float*)", buffer + 64)
    log.sync()
    return log.save()


def test_json_is_an_array_of_objects(hipscope, path):
    result = hipscope("query", "SELECT kernel, groups_x, start_ns FROM dispatches", path, "--format", "json")
    assert result.status == 0
    assert json.loads(result.out) == [
        {"kernel": "fill(float*)", "groups_x": 8, "start_ns": None},
        {"kernel": "scale(float*)", "groups_x": 4, "start_ns": None},
    ]


def test_json_stays_valid_without_rows_and_with_odd_numbers(hipscope, path):
    assert json.loads(hipscope("query", "SELECT * FROM graphs", path, "--format", "json").out) == []
    sql = "SELECT 1.5 AS half, CAST(groups_x AS DOUBLE) / 0 AS endless FROM dispatches LIMIT 1"
    assert json.loads(hipscope("query", sql, path, "--format", "json").out) == [{"half": 1.5, "endless": None}]


def test_sql_in_the_wrong_place_or_without_quotes_is_not_taken_for_a_missing_file(hipscope, path):
    assert "SQL comes before the inputs" in hipscope("query", path, "SELECT id FROM calls").err
    assert "Put the SQL in quotes" in hipscope("query", "select", "id", "from", "calls", path).err


def test_csv_holds_lists_too(hipscope, path):
    result = hipscope("query", "SELECT array_agg(groups_x) AS grids FROM dispatches", path, "--format", "csv")
    assert list(csv.reader(io.StringIO(result.out))) == [["grids"], ["[8, 4]"]]


def test_csv_holds_no_formula_and_numbers_stay_numbers(hipscope, log):
    log.print("=1+1")
    sql = "SELECT text, -1 AS number FROM messages WHERE origin = 'unknown'"
    assert hipscope("query", sql, log.save(), "--format", "csv").out == "text,number\n'=1+1,-1\n"


def test_addresses_are_hex_in_the_query_and_in_the_table(hipscope, path):
    sql = "SELECT value AS pointer, buffer_offset FROM kernel_args WHERE value > 0x7F0000001000"
    assert hipscope("query", sql, path).out.splitlines()[2].split() == ["0x7f0000001040", "64"]


def test_hex_is_signed_like_the_tables_and_left_alone_in_text(log, path):
    sql = "SELECT 0xffffffffffffffff AS top, 0x8000000000000000 AS half, '0x10' AS text, 1-0x2 AS less"
    assert query(log.run(), sql).row(0) == (-1, -(2**63), "0x10", -1)


def test_only_the_named_tables_are_built(log, path, monkeypatch):
    built = []
    monkeypatch.setattr(
        "hipscope.tracer.query.sql.table", lambda run, name, _settings: built.append(name) or catalog.table(run, name)
    )
    query(log.run(), "SELECT count(*) AS findings FROM Calls WHERE name <> 'from graphs' -- from messages")
    assert built == ["calls"]


def test_the_schema_can_be_asked_for(log, path):
    assert set(query(log.run(), "SHOW TABLES")["name"]) == set(catalog.TABLES)
    assert "kind" in query(log.run(), "DESCRIBE streams")["column_name"]


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("SELECT * FROM kernels", "no table 'kernels'. The tables are: sources,"),
        ("SELECT grid FROM dispatches", "dispatches has: id, process,"),
        ("SELEC 1", "found: SELEC"),
        (" ", "empty"),
        ("DROP TABLE calls", "read-only"),
        ("SELECT 0x10000000000000000", "wider than 64 bits"),
        ("SELECT * FROM read_csv('{file}')", "cannot read or write files"),
        ("SELECT (SELECT secret FROM '{file}') FROM calls", "cannot read or write files"),
    ],
)
def test_a_bad_query_says_why(hipscope, path, sql, said):
    file = path.with_name("private.csv")
    file.write_text("secret\n42\n")
    result = hipscope("query", sql.format(file=file), path)
    assert (result.status, result.out) == (2, "")
    assert said in result.err


@pytest.mark.parametrize("format_", ["table", "csv", "json"])
def test_escapes_in_a_log_do_not_reach_the_terminal(hipscope, log, format_):
    log.print("title \x1b]0;owned\x07 \x9b2J {0} end")
    out = hipscope("query", "SELECT text FROM messages", log.save(), "--format", format_).out
    assert "owned" in out
    assert not set(out) & set("\x1b\x07\x9b")
