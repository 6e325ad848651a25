"""The lines that may tell of a failure: the runtime's errors and warnings, and error texts without a log prefix."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from hipscope.tracer.model.calls.processes import messages
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.notices import CUDA_WORDING, NOTICES, is_prose

_KEPT_AT_EACH_END = 200
_LONGEST_TEXT = 4200
_VARYING = r"0x[0-9a-fA-F]+|\b\d{4,}\b|Cijk_\w+|duration: \d+|wave_\d+|^\[ *\d+\.|\d\d:\d\d:\d\d"
_NOTICE = re.compile(f"{NOTICES}|{CUDA_WORDING}")


class Line(NamedTuple):
    event: int
    process: int
    thread: int | None
    source: int
    level: int | None
    """Null for text without a log prefix."""
    text: str
    repeats: int = 1


_COLUMNS = ("id", "process", "thread", "source", "level", "text")


@per_run
def _all(run: Run) -> pl.DataFrame:
    is_failed_return = pl.col("text").str.contains("Returned hipError", literal=True)
    rows = messages(run).filter((pl.col("origin") == "rocm") | (pl.col("level") <= 2) | is_failed_return)
    rows = rows.filter(pl.col("source").is_in([number for number, one in enumerate(run.sources) if one.recognised]))
    return rows.select(*_COLUMNS[:-1], pl.col("text").str.head(_LONGEST_TEXT))


@per_run
def error_lines(run: Run) -> list[Line]:
    """In order. The first of a process's lines that differ only in numbers stands for them all."""
    rows = _all(run)
    if rows.is_empty():
        return []
    shape = pl.col("text").str.replace_all(_VARYING, "").alias("shape")
    first = (pl.col(name).first() for name in _COLUMNS if name != "process")
    place = pl.int_range(pl.len())
    near_an_end = (place < _KEPT_AT_EACH_END) | (place >= pl.len() - _KEPT_AT_EACH_END)
    distinct = rows.lazy().group_by("process", shape).agg(*first, pl.len()).sort("id")
    return _said_by_programs(distinct.filter(near_an_end.over("process")).select(*_COLUMNS, "len").collect())


def _said_by_programs(rows: pl.DataFrame) -> list[Line]:
    lines = (Line(*row) for row in rows.iter_rows())
    return [line for line in lines if line.level is not None or not is_prose(line.text, _NOTICE)]


def matching(run: Run, pattern: str) -> list[Line]:
    compiled = re.compile(pattern)
    return [line for line in error_lines(run) if compiled.search(line.text)]


def by_process(lines: Iterable[Line]) -> dict[int, list[Line]]:
    groups: dict[int, list[Line]] = {}
    for line in lines:
        groups.setdefault(line.process, []).append(line)
    return groups


def error_lines_between(run: Run, process: int, after: int, before: int, most: int = 40) -> list[Line]:
    """The last `most` of them, repeats included."""
    rows = _all(run)
    start, end = rows["id"].search_sorted(after, side="right"), rows["id"].search_sorted(before)
    if start >= end:
        return []
    return _said_by_programs(rows[start:end].filter(process=process).tail(most))


def texts_after(run: Run, line: Line, most: int) -> list[str]:
    """The messages that follow a line in its file, for texts that go on over several lines."""
    rows = messages(run)
    following = rows.slice(rows["id"].search_sorted(line.event, side="right"), most)
    return following.filter(source=line.source)["text"].to_list()
