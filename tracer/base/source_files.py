"""Reads the files that stacks and kernels name. A capture may be a stranger's, and may name any file."""

import re
import zlib
from pathlib import Path

_SUFFIX = re.compile(
    r"(?i)\.(?:[ch](?:pp|xx)?|cc|hh|cuh?|hip|cl|in[cl]|[it]pp|tcc|py|pyx|px[di]|f(?:90|95|03|08)?|rs|jl|go|zig)"
)
_LARGEST_BYTES = 8 << 20
_PLACE = re.compile(r"(.+):([1-9][0-9]{0,8})", re.DOTALL)


class UnreadableSource(Exception):
    """The message says why, as a clause: `it cannot be read`."""


def file_and_line(place: str) -> tuple[str, int] | None:
    """None for a place that is a module and an offset."""
    found = _PLACE.fullmatch(place)
    return (found[1], int(found[2])) if found else None


def read_source(path: Path) -> bytes:
    """Only a plain file of a programming language, by its own name and by that of whatever it is a link to."""
    try:
        real = path.resolve(strict=True)
        if not (_SUFFIX.fullmatch(path.suffix) and _SUFFIX.fullmatch(real.suffix) and real.is_file()):
            raise UnreadableSource("it is not a source file")
        if real.stat().st_size > _LARGEST_BYTES:
            raise UnreadableSource(f"it is over {_LARGEST_BYTES >> 20} MiB")
        return real.read_bytes()
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise UnreadableSource("it is not there, nor under the working folder") from error
    except (OSError, RuntimeError) as error:  # a loop of links is a RuntimeError before Python 3.13
        raise UnreadableSource("it cannot be read") from error


def checksum(content: bytes) -> int:
    """The same whichever way lines end."""
    return zlib.crc32(content.replace(b"\r\n", b"\n"))
