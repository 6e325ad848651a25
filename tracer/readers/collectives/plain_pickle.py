"""Reads a pickle of plain containers, and refuses every class and function.

Python's own unpickler cannot be made safe by refusing those alone: a few bytes make it fill gigabytes for its memo, or
hash a tuple for ever. So it gets only instructions that have been looked at. Its memo stays in proportion to the file,
and each tuple becomes a list, which is no key. Time and memory then grow with the file and no faster.
"""

import io
import pickle
import re
from collections.abc import Iterator
from typing import Any

_HARMLESS = re.compile(
    rb"""(?:
        [hqK\x80].                          # BINGET, BINPUT, BININT1, PROTO
      | [(\]}aesuN\x88\x89\x94]+            # MARK, lists, dicts, None, booleans, MEMOIZE
      | r..[\x00-\x0f]\x00                  # LONG_BINPUT, low in the memo
      | M.. | [jJ].... | G.{8}              # BININT2, LONG_BINGET, BININT, BINFLOAT
    )*+""",
    re.DOTALL | re.VERBOSE,
)
_TUPLES = (pickle.EMPTY_TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3, pickle.TUPLE)
_LENGTH_BYTES = {pickle.SHORT_BINUNICODE: 1, pickle.BINUNICODE: 4, pickle.LONG1: 1}
_LONGEST_INTEGER_BYTES = 9  # longer ones could all have one hash


class NotPlainError(ValueError):
    """The pickle holds something else than lists, dicts, text and numbers."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise NotPlainError

    def persistent_load(self, items: tuple[Any, ...]) -> list[Any]:
        return list(items)


def loads(data: bytes) -> Any:
    """Raises ValueError if the pickle is cut or damaged."""
    checked = io.BufferedReader(io.BytesIO(b"".join(_checked(data))))  # without `peek`, each instruction is a read
    try:
        return _Unpickler(checked).load()
    except (pickle.UnpicklingError, IndexError, AttributeError, TypeError) as error:
        raise ValueError from error


def _checked(data: bytes) -> Iterator[bytes]:
    """The same instructions, less frames, and with a call of `persistent_load` after each tuple."""
    start = at = 0
    while at < len(data) and (harmless := _HARMLESS.match(data, at)):
        at = harmless.end() + 1
        code = data[at - 1 : at]
        if code == pickle.STOP:
            yield data[start:at]
            return
        if width := _LENGTH_BYTES.get(code):
            length = int.from_bytes(data[at : at + width], "little")
            if code == pickle.LONG1 and length > _LONGEST_INTEGER_BYTES:
                break
            at += width + length
        elif code in _TUPLES:
            yield data[start:at] + pickle.BINPERSID
            start = at
        elif code == pickle.FRAME:
            yield data[start : at - 1]
            start = at = at + 8
        elif code == pickle.LONG_BINPUT and int.from_bytes(data[at : at + 4], "little") < at:
            at += 4
        elif code in b"hqK\x80rMjJG":  # harmless, but cut or damaged
            break
        else:
            raise NotPlainError
    raise ValueError
