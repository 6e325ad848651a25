"""The operation of the program that each of XLA's kernels was compiled from."""

from __future__ import annotations

import re
from typing import Any
from weakref import WeakSet

from .recorder import announce_kernel, call_before

VERSIONS = (0, 4), (1, 0)
_FUSION = re.compile(r'(?m)^\s*(?:ROOT )?%?([\w.-]+) = .* fusion\(.*\bop_name="([^"]*)"')


def install(jax: Any) -> None:
    """Kernels' names recur in every program. XLA loads them when it first runs one, so they are announced then."""
    announced: WeakSet[Any] = WeakSet()

    def announce(program: Any) -> None:
        if program not in announced:
            announced.add(program)
            for module in program.xla_executable.hlo_modules():
                for name, operation in _FUSION.findall(module.to_string()):
                    announce_kernel(re.sub(r"\W", "_", name), operation=operation)

    call_before(jax._src.interpreters.pxla.ExecuteReplicated, "__call__", "jax", announce)
