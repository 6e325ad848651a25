"""GPU targets such as gfx90a: how they are spelled, and which can run another's code."""

import re
from collections.abc import Iterable

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"

# The members of one share their instructions, near enough that people run one's code on another.
_INSTRUCTION_SETS = ("gfx80.", "gfx90[0-79c]", "gfx9[45].", "gfx101.", "gfx103.", "gfx11..", "gfx120.")
# Products by a target of their instruction set.
_PRODUCTS = {
    r"MI100": "gfx908",
    r"MI2\d\d": "gfx90a",
    r"MI3\d\d": "gfx942",
    r"RX [45][5-9]0\b": "gfx803",
    r"Vega|VII": "gfx900",
    r"(?:RX |W)5\d00": "gfx1010",
    r"(?:RX |W)6\d[05]0|\b6\d0M": "gfx1030",
    r"(?:RX |W)7\d[05]0|\b[78]\d0M|\b80\d0S": "gfx1100",
    r"(?:RX |R)9\d\d0": "gfx1200",
}
SMALL_INTEGRATED = ("gfx902", "gfx909", "gfx90c", "gfx1033", "gfx1035", "gfx1036", "gfx1103", "gfx1150", "gfx1152")
"""Those that often sit beside the GPU that was meant."""
INTEGRATED = (*SMALL_INTEGRATED, "gfx1151", "gfx1153")


def named_in(texts: Iterable[str]) -> list[str]:
    found = {target for text in texts for target in re.findall(r"gfx[0-9a-f]{3,4}(?![0-9a-z])", text)}
    return sorted(found, key=lambda target: (len(target), target))


def target_of(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"


def target_of_override(version: str) -> str | None:
    """`10.3.0` is gfx1030."""
    parts = re.fullmatch(r"(\d{1,2})\.(\d{1,2})\.(\d{1,2})", version)
    return target_of(*map(int, parts.groups())) if parts else None


def target_of_product(name: str) -> str | None:
    return next((target for pattern, target in _PRODUCTS.items() if re.search(pattern, name)), None)


def is_foreign(code: str, device: str) -> bool:
    """Whether code for the one target is in another instruction set than the device's."""
    is_shared = any(re.fullmatch(one, code) and re.fullmatch(one, device) for one in _INSTRUCTION_SETS)
    return code != device and not is_shared
