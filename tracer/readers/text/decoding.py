"""From a file's bytes to bounded chunks of clean lines."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator

import polars as pl

CHUNK_BYTES = 18 << 20  # each chunk costs some 20 ms whatever its size, and about seven times its size in memory
MAX_LINE_BYTES = 16 << 20

# An escape as it is, and as pagers, syslog, JSON and the Windows console spell it.
_ESCAPES = ("\x1b", "^[", "ESC", "#033", "←", "\\u001b", "\\x1b", "\\033", "␛", "\ufffd")
COLOUR = rf"(?:{'|'.join(map(re.escape, _ESCAPES))})\[[0-9;]*[mK]|\[(?:32|0)m"
_ANY_COLOUR = r"\[[0-9;]*[mK]"


def encoding_of(head: bytes) -> str:
    """PowerShell's `>` writes UTF-16, and a cut copy of that lacks the byte-order mark."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    sample = head[:4096]
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) * 0.4 and min(even, odd) < len(sample) * 0.05:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def as_utf8(blocks: Iterable[bytes], head: bytes) -> Iterator[bytes]:
    """Without byte-order mark and NULs, which a file emptied under its writer begins with."""
    encoding = encoding_of(head)
    if encoding != "utf-8":
        blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding, "replace"))
    ends_lines_with_cr = b"\n" not in head and head.count(b"\r") > 1
    for index, block in enumerate(blocks):
        if index == 0:
            block = block.removeprefix(codecs.BOM_UTF8)
        yield (block.replace(b"\r", b"\n") if ends_lines_with_cr else block).replace(b"\0", b"")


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


def undecorated(lines: pl.DataFrame) -> pl.DataFrame:
    """Takes colours, and the JSON of Docker's json-file driver, off `text`."""
    text = lines["text"]
    if text.str.starts_with('{"log":"').any():
        unwrapped = text.str.json_path_match("$.log").str.strip_chars_end()
        text = unwrapped.zip_with(unwrapped.is_not_null(), text)
    if text.str.contains(_ANY_COLOUR).any():
        text = text.str.replace_all(COLOUR, "").str.strip_chars_end()
    return lines.with_columns(text)


def without_colours(line: str) -> str:
    return re.sub(COLOUR, "", line).rstrip()
