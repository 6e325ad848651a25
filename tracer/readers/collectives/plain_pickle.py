"""Reads a pickle of plain containers, and refuses every class and function.

Python's own unpickler cannot be made safe by refusing those alone: a few bytes make it fill gigabytes for its memo, or
hash a tuple for ever. Here a tuple is a list and a key is text, so time and memory grow with the file and no faster.
"""

import pickle
import struct
from typing import Any

_U8, _U32 = struct.Struct("<B"), struct.Struct("<I")
_NUMBERS = {
    pickle.BININT2[0]: struct.Struct("<H"),
    pickle.BININT[0]: struct.Struct("<i"),
    pickle.BINFLOAT[0]: struct.Struct(">d"),
}
_CONSTANTS = {pickle.NONE[0]: None, pickle.NEWTRUE[0]: True, pickle.NEWFALSE[0]: False}
_TUPLES = {pickle.EMPTY_TUPLE[0]: 0, pickle.TUPLE1[0]: 1, pickle.TUPLE2[0]: 2, pickle.TUPLE3[0]: 3}
_TEXTS = {pickle.SHORT_BINUNICODE[0]: _U8, pickle.BINUNICODE[0]: _U32}
_PUTS = {pickle.BINPUT[0]: _U8, pickle.LONG_BINPUT[0]: _U32}
_SKIPPED_BYTES = {pickle.PROTO[0]: 1, pickle.FRAME[0]: 8}
_MARK, _LIST, _DICT, _LONG, _MEMOIZE, _STOP = b"".join(
    (pickle.MARK, pickle.EMPTY_LIST, pickle.EMPTY_DICT, pickle.LONG1, pickle.MEMOIZE, pickle.STOP)
)
_APPEND, _APPENDS, _SETITEM, _SETITEMS, _TUPLE = b"".join(
    (pickle.APPEND, pickle.APPENDS, pickle.SETITEM, pickle.SETITEMS, pickle.TUPLE)
)
_GET, _LONG_GET, _BYTE = pickle.BINGET + pickle.LONG_BINGET + pickle.BININT1
_COUNTED = {_APPEND: 1, _SETITEM: 2, **_TUPLES}


class NotPlainError(ValueError):
    """The pickle holds something else than lists, dicts, text and numbers."""


def loads(data: bytes) -> Any:
    """Raises ValueError if the pickle is cut or damaged."""
    try:
        return _load(data)
    except (IndexError, KeyError, AttributeError, TypeError, struct.error) as error:
        raise ValueError from error


def _load(data: bytes) -> Any:
    """The commonest instructions come first."""
    stack: list[Any] = []
    marked: list[list[Any]] = []
    memo: dict[int, Any] = {}
    at = 0
    while (code := data[at]) != _STOP:
        at += 1
        if code == _GET:
            stack.append(memo[data[at]])
            at += 1
        elif code == _BYTE:
            stack.append(data[at])
            at += 1
        elif code == _MARK:
            marked.append(stack)
            stack = []
        elif code == _LIST:
            stack.append([])
        elif code == _APPENDS:
            items, stack = stack, marked.pop()
            stack[-1].extend(items)
        elif code == _LONG_GET:
            stack.append(memo[_U32.unpack_from(data, at)[0]])
            at += 4
        elif code in _PUTS:
            memo[_PUTS[code].unpack_from(data, at)[0]] = stack[-1]
            at += _PUTS[code].size
        elif code in _NUMBERS:
            stack += _NUMBERS[code].unpack_from(data, at)
            at += _NUMBERS[code].size
        elif code in _CONSTANTS:
            stack.append(_CONSTANTS[code])
        elif code == _DICT:
            stack.append({})
        elif code in (_SETITEMS, _TUPLE):
            items, stack = stack, marked.pop()
            _close(code, stack, items)
        elif code == _MEMOIZE:
            memo[len(memo)] = stack[-1]
        elif code in _COUNTED:
            _close(code, stack, [stack.pop() for _ in range(_COUNTED[code])][::-1])
        else:
            at = _load_rarer(code, data, at, stack)
    return stack.pop()


def _load_rarer(code: int, data: bytes, at: int, stack: list[Any]) -> int:
    """Returns where the next instruction is."""
    if field := _TEXTS.get(code):
        end = at + field.size + int(field.unpack_from(data, at)[0])
        stack.append(data[at + field.size : end].decode(errors="replace"))
        return end
    if code == _LONG:
        end = at + 1 + data[at]
        stack.append(int.from_bytes(data[at + 1 : end], "little", signed=True))
        return end
    if code in _SKIPPED_BYTES:
        return at + _SKIPPED_BYTES[code]
    raise NotPlainError


def _close(code: int, stack: list[Any], items: list[Any]) -> None:
    if code == _APPEND:
        stack[-1].extend(items)
    elif code not in (_SETITEM, _SETITEMS):
        stack.append(items)
    elif set(map(type, items[::2])) <= {str}:
        stack[-1].update(zip(items[::2], items[1::2], strict=True))
    else:
        raise NotPlainError
