"""Lines that a terminal wrapped, or a pager cut, at a fixed width."""

import polars as pl

from hipscope.tracer.readers.broken.tears import is_torn
from hipscope.tracer.readers.runtime.prefix import split_runtime_lines, with_message
from hipscope.tracer.readers.runtime.wholeness import LONGEST_MESSAGE, unfinished
from hipscope.tracer.readers.text.wrappers import WRAPPERS
from hipscope.tracer.tables.breakage import Breakage

_TEXT = pl.col("text")
_LENGTH = _TEXT.str.len_chars().cast(pl.Int64)
_RUNTIME_START = r":[0-9]:(?:[A-Za-z/]|  )"
_TENSILE_ARGUMENT = r"^\[[0-9]+\.\.[0-9]+\] "
_GEMM_TRACE = r"^rocblas_[a-z]*gemm\w*,"
_GEMM_BENCH = r"^(?:\./)?rocblas-bench -f gemm"
_OWN_START = f"{_RUNTIME_START}|^Kernel Cijk_|{_TENSILE_ARGUMENT}|{_GEMM_TRACE}|{_GEMM_BENCH}"
_OPEN_BRACKET = rf"{_TENSILE_ARGUMENT}.*\([^)]*$"
_PRINTED_AT = r":[0-9]:[^:]*(?::[0-9]+)?"
_MOST_LONGER_LINES = 200  # such as the prose around a pasted log
_MOST_LOOKED_AT = 500
_LEAST_PLACES = 3  # fewer may print lines of one length by chance
_MOST_BLANKS = 3  # in a row within a message, which copying from a terminal strips from a row's end


def edge_of(lines: pl.Series) -> int | None:
    """The length of the longest lines of the runtime, Tensile and rocBLAS, if they are seen to have been longer."""
    sizes = lines.str.len_bytes()
    places = (sizes >= (sizes.top_k(_MOST_LONGER_LINES).min() or 0)).arg_true()
    long = lines.gather(places)
    lengths = long.str.len_chars() * long.str.contains(_OWN_START)
    width = lengths.to_frame().max().item()
    if not width or width >= LONGEST_MESSAGE:
        return None
    longest = long.filter(lengths == width)
    following = lines.shift(-1, fill_value="").gather(places.filter(lengths == width))
    is_name_wrapped = (longest.str.starts_with("Kernel ") & following.str.contains(r"^[A-Za-z0-9_]+$")).all()
    return width if is_name_wrapped or _are_unfinished(longest) or _lack_their_end(longest, lines) else None


def _lack_their_end(gemms: pl.Series, lines: pl.Series) -> bool:
    """Old releases of rocBLAS end no line of their trace with the atomics mode."""
    if (gemms.str.contains(_GEMM_BENCH) & ~gemms.str.contains("--ldc [0-9]+")).any():
        return True
    lacks_mode = gemms.str.contains(_GEMM_TRACE) & ~gemms.str.ends_with("_allowed")
    return lacks_mode.sum() > 1 and lines.str.contains("atomics_", literal=True).any()


def _are_unfinished(lines: pl.Series) -> bool:
    lines = lines.gather_every(len(lines) // _MOST_LOOKED_AT + 1)
    lines = lines.filter(~is_torn(lines))  # their lengths are alike too
    if len(lines) < 2:
        return False
    if lines.str.extract(_PRINTED_AT, 0).n_unique() >= _LEAST_PLACES or lines.str.contains(_OPEN_BRACKET).any():
        return True
    runtime, others = split_runtime_lines(pl.DataFrame({"text": lines, "line": 0, "torn": False}))
    messages = with_message(runtime)["text"]
    return (unfinished(messages) | (messages == "")).any() or others["text"].str.contains(f"^{_RUNTIME_START}").any()


def unwrapped(lines: pl.Series, width: int, fresh_line: str) -> pl.DataFrame:
    """`text`, `breakage` and `is_whole`, row for row. A rejoined line stands where it began, and leaves nulls behind.

    `fresh_line` is a regular expression for lines of others than the runtime that continue nothing.
    """
    following = _TEXT.shift(-1).fill_null("")
    is_fresh = following.str.contains(f"^(?:{WRAPPERS})?{_RUNTIME_START}|{_TENSILE_ARGUMENT}|^(?:{fresh_line})")
    spare = width - _LENGTH
    stripped_blanks = 0 if lines.str.ends_with(" ").sum() > len(lines) / 100 else _MOST_BLANKS
    rows = lines.to_frame("text").with_columns(
        may_go_on=~is_fresh & (following != ""),
        at_edge=spare.is_between(0, stripped_blanks),
        word_was_too_long=spare.is_between(0, following.str.extract(r"^\S*", 0).str.len_chars()),
    )
    longest = rows.filter(spare == 0, _TEXT.str.contains(_OWN_START))
    by_place = longest.group_by(_TEXT.str.extract(_PRINTED_AT, 0)).agg(pl.col("may_go_on").mean())
    if by_place.select(pl.col("may_go_on").mean() < 0.5).item():
        return rows.select("text", breakage=pl.when("at_edge").then(pl.lit(Breakage.CUT)), is_whole=~pl.col("at_edge"))
    early = rows.filter("may_go_on", "word_was_too_long", ~pl.col("at_edge"))
    if 4 * len(early) > len(longest):  # wrapped between words, where a row does not show whether it had a blank
        goes_on = pl.col("may_go_on") & (pl.col("word_was_too_long") | pl.col("at_edge"))
        return _joined(rows, goes_on, _TEXT.str.strip_chars_end() + " ", is_certain=False)
    return _joined(rows, pl.col("may_go_on") & pl.col("at_edge"), _TEXT.str.pad_end(width), is_certain=True)


def _joined(rows: pl.DataFrame, goes_on: pl.Expr, before_next: pl.Expr, *, is_certain: bool) -> pl.DataFrame:
    begins = ~goes_on.shift(fill_value=False)
    parts = rows.with_columns(text=pl.when(goes_on).then(before_next).otherwise(_TEXT), nth=begins.cum_sum())
    return parts.select(
        text=pl.when(begins).then(_TEXT.str.join("").over("nth")),
        breakage=pl.when(begins & goes_on).then(pl.lit(Breakage.WRAPPED)),
        is_whole=~(begins & goes_on) | is_certain,
    )
