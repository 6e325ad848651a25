"""Kernel names in one spelling, whichever way a source wrote them."""

import re
from functools import lru_cache

import pycxxfilt

RUNTIME_KERNEL = "__amd_rocclr"
"""How the names of the runtime's own kernels begin. They do its copies and fills."""
INIT_HEAP = f"{RUNTIME_KERNEL}_initHeap"
_SUFFIX = re.compile(r"(?: \[clone \.kd\]| \(\.kd\)|\.kd|\.intern\.\w+|\.static\.\w+)+$")


def spelling(kernel: str) -> str:
    """Equal for one kernel's name from any demangler. They differ in blanks, parentheses and the return type."""
    return re.sub(r"\(void\)|[() ]", "", kernel.removeprefix("void "))


@lru_cache(maxsize=1 << 14)
def readable(symbol: str) -> str:
    name = _SUFFIX.sub("", symbol.strip())
    if not name.startswith("_Z"):
        return name
    try:
        return pycxxfilt.demangle(name) or name
    except ValueError:  # cut short, as the runtime does at 4095 bytes
        return name
