"""Finds the source line of an address in a module, while the recorded program's files are still at hand."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

_TOOLS = ("llvm-addr2line", "/opt/rocm/llvm/bin/llvm-addr2line", "addr2line")
_TIMEOUT_S = 120
_PLACE = re.compile(r"(?:\./+)*([^?].*):([1-9]\d*)(?: \(discriminator \d+\))?")
_LIBRARY_HEADER = re.compile(r"/include/(?:hip|roc\w+|hipblas\w*|c\+\+)/")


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
