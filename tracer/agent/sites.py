"""Finds the source line and the function of an address in a module, while the program's files are still at hand."""

import mmap
import re
import shutil
import struct
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from hipscope.tracer.rocm.kernel_names import readable

_TOOLS = ("llvm-addr2line", "/opt/rocm/llvm/bin/llvm-addr2line", "addr2line")
_TIMEOUT_S = 120
_PLACE = re.compile(r"(?:\./+)*([^?].*):([1-9]\d*)(?: \(discriminator \d+\))?")
_LIBRARY_HEADER = re.compile(r"/include/(?:hip|roc\w+|hipblas\w*|c\+\+)/")
_SECTION = struct.Struct("<4xI16xQQI20x")  # type, offset, size, link
_SYMBOL = [("name", "<u4"), ("info", "u1"), ("rest", "V3"), ("start", "<u8"), ("size", "<u8")]
_SYMBOL_TABLES = (2, 11)
_FUNCTION = 2


def line_finder() -> str | None:
    return next(filter(None, map(shutil.which, _TOOLS)), None)


def source_lines(module: Path, offsets: Sequence[int]) -> dict[int, str]:
    """`file:line` for each offset that the module has debug information for."""
    tool = line_finder()
    if tool is None or not module.is_file():
        return {}
    try:
        answer = subprocess.run(
            [tool, "--addresses", "--inlines", "-e", str(module.absolute())],
            input="".join(f"{offset:#x}\n" for offset in offsets),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    _, *pieces = re.split(r"(?m)^0x([0-9a-f]+)\n", answer)
    places = {int(offset, 16): _own_place(lines) for offset, lines in zip(pieces[::2], pieces[1::2], strict=True)}
    return {offset: place for offset, place in places.items() if place}


def _own_place(inlined: str) -> str | None:
    """The innermost line that is not in a header of ROCm or C++, such as the template around `hipMalloc`."""
    places = [f"{found[1]}:{found[2]}" for line in inlined.splitlines() if (found := _PLACE.fullmatch(line))]
    return next((place for place in places if not _LIBRARY_HEADER.search(place)), next(iter(places), None))


def function_names(module: Path, offsets: Sequence[int]) -> dict[int, str]:
    """From the symbol tables. addr2line would give a stripped function the name of the one before it."""
    names = {}
    with (
        suppress(OSError, ValueError, IndexError, struct.error),
        module.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image,
    ):
        first, count = struct.unpack_from("<40xQ12xH", image)
        sections = list(_SECTION.iter_unpack(image[first : first + count * _SECTION.size]))
        for _, start, size_bytes, link in (section for section in sections if section[0] in _SYMBOL_TABLES):
            symbols = np.frombuffer(image[start : start + size_bytes], _SYMBOL)
            functions = symbols[(symbols["info"] & 15 == _FUNCTION) & (symbols["size"] > 0)]
            functions = functions[np.argsort(functions["start"])]
            for offset, index in zip(offsets, np.searchsorted(functions["start"], offsets, "right") - 1, strict=True):
                if index >= 0 and offset < functions[index]["start"] + functions[index]["size"]:
                    at = sections[link][1] + int(functions[index]["name"])
                    names[offset] = readable(image[at : image.find(b"\0", at)].decode(errors="replace"))
    return names
