"""Finds the runtime's lines and takes their prefix apart: `:LEVEL:FILE:LINE: TIME us: WHO MESSAGE`.

A capturing regular expression costs several microseconds a line. So the usual spelling is only tested with one and
then split at fixed strings; any other spelling is first rewritten to the usual one.
"""

import polars as pl

from tracer.readers.numbers import decimal, hexadecimal
from tracer.readers.text.wrappers import unwrap

_USUAL = r"^:\d:[^:]*:\d+ *: \d+d? us: "
_ANYWHERE = r":\d:(?:[A-Za-z]:)?[^:]*:\s*\d+\s*:\s*(?:\d+d? us|\d{8,}|\.\.\.(?: us)?):"
_PARTS = (
    r"^(?P<before>.*?):(?P<level>\d):(?:[A-Za-z]:)?(?P<file>[^:]*):\s*(?P<number>\d+)\s*:\s*"
    r"(?:(?P<us>\d+d?) us|(?P<ticks>\d{8,})\d|\.\.\.(?: us)?): ?(?P<rest>.*?)(?:\*\*)?$"
)
_HAS_WHO = r"^\s*(?:\[pid:|(?:\d+ *: )?\[(?:tid:[0-9a-fx ]+|[0-9a-f]{8,16})\])"
_WHO = r"^\s*(?:\[pid:\s*)?(?:(?P<pid>\d+)\b)?[\s:]*\[?(?:tid:)?\s*(?:0x)?\s*(?P<thread>[0-9a-f]+)$"


def split_runtime_lines(lines: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The runtime's lines, and the other lines unchanged.

    The former have `line`, `torn`, `label`, `location` (`:LEVEL:FILE:LINE: `), `time` (as text), `who`, `pid`,
    `thread` and `text`, which is the message alone.
    """
    is_usual = lines["text"].str.contains(_USUAL)
    usual = lines.filter(is_usual).with_columns(label=pl.lit(""))
    others = lines.filter(~is_usual)
    if not others.is_empty() and (is_unusual := others["text"].str.contains(_ANYWHERE)).any():
        usual = pl.concat([usual, _respelled(others.filter(is_unusual))]).sort("line")
        others = others.filter(~is_unusual)
    return _with_ids(_fields(usual)), others


def _respelled(lines: pl.DataFrame) -> pl.DataFrame:
    """Handles a launcher's prefix, a start in mid-line, a Windows path, and the oldest clock's 100 ns ticks."""
    parts = lines.lazy().select("line", "torn", pl.col("text").str.extract_groups(_PARTS).struct.unnest())
    time = pl.coalesce("us", "ticks", pl.lit("0"))
    usual = pl.format(":{}:{}:{}: {} us: {}", "level", "file", "number", time, "rest")
    labelled = unwrap(parts.with_columns(text="before"))
    return labelled.select(usual.alias("text"), "line", "torn", "label").drop_nulls("text").collect()


def _fields(lines: pl.DataFrame) -> pl.DataFrame:
    halves = pl.col("text").str.splitn(" us: ", 2).struct.rename_fields(["head", "rest"])
    has_who = pl.col("rest").str.contains(_HAS_WHO)
    split = pl.col("rest").str.splitn("]", 2).struct.rename_fields(["who", "text"])
    return (
        lines.lazy()
        .select("line", "torn", "label", halves.struct.unnest())
        .with_columns(
            split.struct.unnest(), has_who=has_who, location=pl.col("head").str.strip_chars_end("0123456789d")
        )
        .select(
            "line",
            "torn",
            "label",
            "location",
            time=pl.col("head").str.strip_prefix(pl.col("location")),
            who=pl.when("has_who").then("who"),
            text=pl.when("has_who").then("text").otherwise("rest").fill_null("").str.strip_chars_start(" !\t"),
        )
        .collect()
    )


def _with_ids(lines: pl.DataFrame) -> pl.DataFrame:
    threads = (
        lines["who"]
        .unique()
        .to_frame()
        .with_columns(pl.col("who").str.extract_groups(_WHO).alias("ids"))
        .unnest("ids")
        .with_columns(decimal(pl.col("pid")), hexadecimal(pl.col("thread")))
    )
    return lines.join(threads, on="who", how="left", maintain_order="left")
