"""What was asked for and what was free, as the runtime and frameworks word a failed allocation."""

import re
from dataclasses import dataclass

from hipscope.tracer.model.objects import naming

_DEVICE = r"required :\s*(\d+) *\| free :(\d+) *\| total :(\d+)"
_PINNED = r"Pinned Memory, size :(\d+)"
_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB")
_AMOUNT = rf"(?<![\d.])(\d{{1,9}}(?:\.\d+)?) ({'|'.join(_UNITS)})"


@dataclass(frozen=True)
class Request:
    """Sizes in bytes."""

    required: int | None = None
    free: int | None = None
    total: int | None = None
    cached: int | None = None
    """What PyTorch's allocator holds and does not use."""
    is_pinned: bool = False
    is_rounded: bool = False
    """The sizes are from a framework's message."""

    @property
    def would_fit(self) -> bool:
        return self.required is not None and self.free is not None and 2 * self.required < self.free

    def spelled(self, size_bytes: int) -> str:
        """With the figure that the log and the program's source have, where it is exact."""
        brief = naming.size(size_bytes)
        return f"{brief} ({size_bytes:,} bytes)" if brief.endswith("iB") and not self.is_rounded else brief


def request_in(texts: list[str], required: int | None = None, *, is_pinned: bool = False) -> Request:
    text = " ".join(reversed(texts))
    if device := re.search(_DEVICE, text):
        return Request(int(device[1]), int(device[2]), int(device[3]))
    if pinned := re.search(_PINNED, text):
        return Request(int(pinned[1]), is_pinned=True)
    free = _amount(f"{_AMOUNT} (?:is )?free", text)
    # Some releases of PyTorch write "capacty".
    total = _amount(f"capaci?ty of {_AMOUNT}", text) or _amount(f"{_AMOUNT} total capacity", text)
    cached = _amount(f"{_AMOUNT} is reserved by PyTorch but unallocated", text)
    rounded = _amount(f"allocate {_AMOUNT}", text)
    return Request(required or rounded, free, total, cached, is_pinned, is_rounded=bool(total or not required))


def _amount(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text)
    return int(float(found[1]) * 1024 ** _UNITS.index(found[2])) if found else None
