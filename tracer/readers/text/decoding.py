"""From a file's bytes to bounded chunks of clean lines."""

import codecs
from collections.abc import Callable, Iterable, Iterator

import polars as pl

from hipscope.tracer.base.colours import COLOUR
from hipscope.tracer.base.encodings import encoding_of

CHUNK_BYTES = 18 << 20  # each chunk costs some 20 ms whatever its size, and about seven times its size in memory
MAX_LINE_BYTES = 16 << 20

_ANY_COLOUR = r"\[[0-9;:]*[mK]"


def as_utf8(blocks: Iterable[bytes], head: bytes) -> Iterator[bytes]:
    """Valid UTF-8 without NULs, which a file emptied under its writer begins with."""
    ends_lines_with_cr = b"\n" not in head and head.count(b"\r") > 1
    for text in codecs.iterdecode(blocks, encoding_of(head), "replace"):
        yield (text.replace("\r", "\n") if ends_lines_with_cr else text).encode().replace(b"\0", b"")


def chunks(blocks: Iterable[bytes], on_damage: Callable[[str], None], size_bytes: int = CHUNK_BYTES) -> Iterator[bytes]:
    """Whole lines, about `size_bytes` at a time. Only the last chunk may lack its final newline."""
    whole: list[bytes] = []
    whole_bytes = 0
    unfinished = bytearray()
    too_long = False
    for block in blocks:
        end = block.rfind(b"\n") + 1
        if end:
            start = block.find(b"\n") if len(unfinished) >= MAX_LINE_BYTES else 0
            whole += bytes(unfinished), block[start:end]
            whole_bytes += len(unfinished) + end
            unfinished.clear()
        if len(unfinished) < MAX_LINE_BYTES:
            unfinished += block[end:]
        elif not too_long:
            too_long = True
            on_damage(f"A line of over {MAX_LINE_BYTES >> 20} MiB was cut to that length.")
        if whole_bytes >= size_bytes:
            yield b"".join(whole)
            whole, whole_bytes = [], 0
    if whole or unfinished:
        yield b"".join([*whole, unfinished])


def split_lines(chunk: bytes, first_line: int) -> pl.DataFrame:
    """The columns `text`, `line` and `torn`, which marks a last line that may be cut. Blank lines are left out."""
    if not chunk.isascii():
        chunk = chunk.decode("utf-8", "replace").replace("\xa0", " ").encode()  # web pages keep padding as U+00A0
    # polars takes bytes that begin like an archive for one, which a first blank line rules out.
    may_seem_packed = chunk.startswith((b"x", b"\x1f", b"("))
    lines = pl.read_lines(b"\n" + chunk if may_seem_packed else chunk, name="text").to_series()[int(may_seem_packed) :]
    lines = lines.rechunk().str.strip_chars_end()
    number = pl.int_range(first_line, first_line + len(lines), dtype=pl.Int64)
    torn_line = 0 if chunk.endswith(b"\n") else first_line + len(lines) - 1
    numbered = lines.to_frame().with_columns(line=number, torn=number == torn_line)
    return numbered.filter(pl.col("text") != "")


def uncoloured(text: pl.Series) -> pl.Series:
    return text.str.replace_all(COLOUR, "").str.strip_chars_end() if text.str.contains(_ANY_COLOUR).any() else text
