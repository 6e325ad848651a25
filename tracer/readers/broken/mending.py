"""Mends a chunk of a log. It keeps its number of lines, so that a line's number still leads to it in the file."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import polars as pl

from hipscope.tracer.readers.broken.edges import edge_of, unwrapped
from hipscope.tracer.readers.broken.marks import MARKS
from hipscope.tracer.readers.broken.tears import is_torn, untorn
from hipscope.tracer.readers.text.decoding import split_lines
from hipscope.tracer.readers.text.wrappers import WRAPPERS
from hipscope.tracer.rocm.log_prefix import USUAL_HEAD
from hipscope.tracer.storage.lines import line_count
from hipscope.tracer.tables.breakage import Breakage

_TEXT = pl.col("text")
_LOOK_BACK_BYTES = 1 << 17


@dataclass(frozen=True)
class Chunk:
    """Pieces of whole lines, with the ones on either side, where the rest of a broken line may be."""

    before: bytes
    pieces: list[bytes]
    after: bytes


def surrounded(pieces: Iterable[bytes], size_bytes: int, before: bytes, after: bytes) -> Iterator[Chunk]:
    """`before` and `after` surround the pieces as a whole."""
    own, own_bytes = [], 0
    for piece, following in pairwise(chain(pieces, [b""])):
        own.append(piece)
        own_bytes += len(piece)
        if own_bytes >= size_bytes or not following:
            yield Chunk(before, own, following or after)
            before, own, own_bytes = piece, [], 0


def follows_broken_lines(chunk: Chunk) -> bool:
    """Then it may begin with the rest of one, and show no sign of that."""
    if not chunk.before:
        return False
    lines = split_lines(chunk.before[-_LOOK_BACK_BYTES:], 1)["text"]
    return is_torn(lines).any() or edge_of(lines) is not None


def mended(chunk: Chunk, first_line: int, fresh_line: str) -> tuple[bytes, pl.DataFrame]:
    """The chunk's text, and its `MARKS`. `fresh_line` is as for `unwrapped`."""
    lines = pl.Series("text", b"".join([chunk.before, *chunk.pieces, chunk.after]).decode(errors="replace").split("\n"))
    lines = lines.str.strip_chars_end("\r")
    if width := edge_of(lines):
        rows = unwrapped(lines, width, fresh_line)
    else:
        rows = lines.to_frame().with_columns(breakage=pl.lit(None, pl.String), is_whole=True)
    if not width or (rows["is_whole"].all() and is_torn(rows["text"]).any()):  # a cut may have taken a piece
        rows = _without_tears(rows)
    own = rows.slice(chunk.before.count(b"\n"), sum(map(line_count, chunk.pieces)))
    text = own["text"].fill_null("").str.join("\n").item() + "\n" * chunk.pieces[-1].endswith(b"\n")
    marks = own.with_columns(line=pl.int_range(pl.len()) + first_line).drop_nulls("breakage")
    return text.encode(), marks.select(MARKS.names())


def _without_tears(rows: pl.DataFrame) -> pl.DataFrame:
    """Whoever reads the pipe may put a prefix before each line. A line's end, such as `0: `, only looks like one."""
    margins = rows["text"].str.extract(f"^{WRAPPERS}", 0).fill_null("")
    is_sure = rows["text"].str.contains(f"^{WRAPPERS}{USUAL_HEAD}")
    margins = margins.str.head(margins.filter(is_sure).str.len_chars().to_frame().max().item() or 0)
    joined = untorn(rows.select(_TEXT.str.strip_prefix(margins)).to_series().to_list())
    breakage = pl.when("is_touched").then(pl.lit(Breakage.TORN)).otherwise(rows["breakage"])
    return joined.select(text=margins + _TEXT, breakage=breakage, is_whole="is_whole")
