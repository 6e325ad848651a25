"""The preloaded library's functions, for hooks and for programs that declare their own blocks."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

TAKE, DROP, DESCRIBE, NAME, DISOWN = range(5)
"""`block_action` in native/agent.h."""
_TEXT = ctypes.c_char_p


class HookError(Exception):
    """Its text is all that the report needs to say."""


@cache
def function(name: str, *types: Any) -> Callable[..., None]:
    """In a program that is not being recorded, one that does nothing."""
    try:
        return ctypes.PYFUNCTYPE(None, *types)((name, ctypes.PyDLL(None)))
    except (AttributeError, OSError, TypeError):  # the last two, where libraries cannot be preloaded
        return lambda *_arguments: None


def declarer() -> Callable[[int, int, int, int, bytes | None, bytes | None], None]:
    """Of the action, the address, the size, the stream, the allocator, and a description or a name."""
    return function("hipscope_declare_from_python", ctypes.c_int, *[ctypes.c_void_p] * 3, _TEXT, _TEXT)


def encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def announce_kernel(symbol: str, *, operation: str = "", argument_names: str = "") -> None:
    """Of the next kernel with this name that is loaded."""
    function("hipscope_announce_kernel", _TEXT, _TEXT, _TEXT)(*map(encoded, (symbol, operation, argument_names)))


def report_failure(hook: str, error: Exception) -> None:
    why = str(error) if isinstance(error, HookError) else f"it met {type(error).__name__}: {error}"
    function("hipscope_hook_failed", _TEXT)(encoded(f"{hook}: {why}"))


@contextmanager
def reporting_failure(hook: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        report_failure(hook, error)


def check_version(version: str, known: tuple[tuple[int, int], tuple[int, int]]) -> None:
    """`known` is the first release, and the first that is too new."""
    if not known[0] <= tuple(map(int, re.findall(r"\d+", str(version))[:2])) < known[1]:
        raise HookError(f"it does not know version {version}")


def call_before(owner: Any, method: str, hook: str, before: Callable[[Any], None]) -> None:
    """Gives `before` the object of each call of a method, until it fails."""
    original = getattr(owner, method)

    def hooked(own: Any, /, *arguments: Any, **named: Any) -> Any:
        try:
            before(own)
        except Exception as error:
            setattr(owner, method, original)
            report_failure(hook, error)
        return original(own, *arguments, **named)

    setattr(owner, method, hooked)
