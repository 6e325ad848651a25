"""The names of a Triton kernel's arguments, which its machine code lacks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .recorder import announce_kernel, call_before

VERSIONS = (3, 0), (4, 0)


def install(triton: Any) -> None:
    call_before(triton.compiler.CompiledKernel, "_init_handles", "triton", _announce)


def _announce(kernel: Any) -> None:
    if kernel.module is None and hasattr(kernel.src, "fn"):  # one that was given as IR has no function
        announce_kernel(kernel.name, argument_names=" ".join(_passed_names(kernel.src)))


def _passed_names(source: Any) -> Iterator[str]:
    """A constant is compiled in. A tuple or a descriptor becomes several arguments, and the names stop there."""
    declared = source.fn.arg_names

    def name_of(key: Any) -> str:
        """Releases differ in how they refer to a parameter."""
        position = key[0] if isinstance(key, tuple) else key
        return str(declared[position] if isinstance(position, int) else position)

    types = {name_of(key): kind for key, kind in source.signature.items()}
    constants = {name_of(key) for key in source.constants if not isinstance(key, tuple) or len(key) == 1}
    for name in declared:
        if name not in constants and (kind := types.get(name, "constexpr")) != "constexpr":
            if not isinstance(kind, str) or kind.startswith("tensordesc"):
                return
            yield name
