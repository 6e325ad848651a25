"""Finds the runtime's lines and takes their prefix apart: `:LEVEL:FILE:LINE: TIME us: WHO MESSAGE`.

A capturing regular expression costs several microseconds a line. So the usual spelling is only tested with one and
then cut at fixed strings; any other spelling is first rewritten to the usual one.
"""

import polars as pl

from hipscope.tracer.base.numbers import decimal, hexadecimal
from hipscope.tracer.base.strings import after, before, by_distinct
from hipscope.tracer.readers.text.decoding import uncoloured
from hipscope.tracer.readers.text.wrappers import unwrap
from hipscope.tracer.rocm.log_prefix import HEAD, USUAL_HEAD, WHO

_TEXT = pl.col("text")
_AFTER_TIME = " us: "
_PARTS = rf"^(?P<before>.*?){HEAD} ?(?P<rest>.*)$"
_IDS = r"^\s*(?:\[pid:\s*)?(?:(?P<pid>\d+)\b)?[\s:]*\[?(?:tid:)?\s*(?:0x)?\s*(?P<thread>[0-9a-f]+)$"


def split_runtime_lines(lines: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The runtime's lines, and the others without colours.

    The former have `line`, `torn`, `label`, `head` (the prefix up to the time) and `rest`.
    """
    is_usual = lines["text"].str.contains(f"^{USUAL_HEAD}")
    usual = lines.filter(is_usual).with_columns(label=pl.lit(""))
    others = lines.filter(~is_usual)
    others = others.with_columns(uncoloured(others["text"]))
    for pattern, rewrite in ((USUAL_HEAD, _unprefixed), (HEAD, _respelled)):
        if not others.is_empty() and (matches := others["text"].str.contains(pattern)).any():
            rewritten = by_distinct(rewrite(others.filter(matches)), "before", _label)
            usual = pl.concat([usual, rewritten.select(usual.columns).drop_nulls("text")]).sort("line")
            others = others.filter(~matches)
    cut = usual.with_columns(at=_TEXT.str.find(_AFTER_TIME, literal=True))
    head, rest = _TEXT.str.head("at"), _TEXT.str.slice(pl.col("at") + len(_AFTER_TIME))
    return cut.select("line", "torn", "label", head=head, rest=rest), others


def with_message(lines: pl.DataFrame) -> pl.DataFrame:
    """Replaces `rest` with `who` and `text`, which is the message alone."""
    rest, has_who = pl.col("rest"), pl.col("has_who")
    message = pl.when(has_who).then(after(rest, "]")).otherwise(rest).fill_null("").str.strip_chars_start(" !\t")
    fields = lines.with_columns(has_who=rest.str.contains(f"^ *{WHO}")).select(
        pl.exclude("rest", "has_who"),
        who=pl.when(has_who).then(before(rest, "]")),
        text=message.str.strip_prefix("\x1b[32m").str.strip_suffix("\x1b[0m").str.strip_chars_end(),
    )
    return fields.with_columns(uncoloured(fields["text"]).str.strip_chars_start())


def level(head: pl.Expr) -> pl.Expr:
    return decimal(head.str.slice(1, 1))


def time_ns(head: pl.Expr) -> pl.Expr:
    microseconds = decimal(after(head.str.slice(3), ": ").str.strip_suffix("d"))
    return pl.when(microseconds > 0).then(microseconds * 1000)


def ids(who: pl.Expr) -> list[pl.Expr]:
    groups = who.str.extract_groups(_IDS)
    return [decimal(groups.struct["pid"]), hexadecimal(groups.struct["thread"])]


def _label(prefixes: pl.DataFrame) -> pl.DataFrame:
    return unwrap(prefixes.lazy().select(text="before")).select("label").collect()


def _unprefixed(lines: pl.DataFrame) -> pl.DataFrame:
    """After a launcher's prefix, other output, or Markdown's `**`."""
    found = lines.with_columns(at=_TEXT.str.find(USUAL_HEAD))
    return found.with_columns(before=_TEXT.str.head("at"), text=_TEXT.str.slice("at").str.strip_suffix("**"))


def _respelled(lines: pl.DataFrame) -> pl.DataFrame:
    """With a Windows path, other padding, no time, or the oldest clock's 100 ns ticks."""
    parts = lines.select("line", "torn", _TEXT.str.extract_groups(_PARTS).struct.unnest())
    time = pl.coalesce("us", "ticks", pl.lit("0"))
    return parts.with_columns(text=pl.format(":{}:{}:{}: {} us: {}", "level", "file", "number", time, "rest"))
