"""Copies, fills and frees, made through the function that the program called."""

import re
from collections.abc import Iterator

from hipscope.tracer.export.reproducer import cpp
from hipscope.tracer.export.reproducer.buffers import Buffers
from hipscope.tracer.export.reproducer.refusal import Irreproducible
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.rocm.calls import PROTOTYPES
from hipscope.tracer.rocm.prototypes import NULL_STREAM_WORD

_ROLES = {"dst", "src", "stream", "size", "rows", "dpitch", "spitch", "kind", "i", "byte", "short"}
_PLAIN = re.compile(r"-?\d{1,19}|hipMemcpy(?:Default|(?:Host|Device)To(?:Host|Device)(?:NoCU)?)", re.ASCII)


def move(buffers: Buffers, call: Row, stream: str) -> str:
    name = call["name"].removesuffix("_spt")
    roles, texts = PROTOTYPES.get(name, "_").split(), (call["args"] or "").split(", ")
    if is_on_null_stream := NULL_STREAM_WORD in roles:
        roles.remove(NULL_STREAM_WORD)
    if not set(roles) <= _ROLES or len(roles) != len(texts) or (is_on_null_stream and stream != "nullptr"):
        raise Irreproducible(f"The capture does not hold all that {call['name']} was given.")
    return cpp.checked(name, *_arguments(buffers, call, stream, dict(enumerate(roles)), texts))


def _arguments(buffers: Buffers, call: Row, stream: str, roles: dict[int, str], texts: list[str]) -> Iterator[str]:
    for position, role in roles.items():
        if role in ("dst", "src"):
            yield _pointer(buffers, call, role)
        elif role == "stream":
            yield stream
        elif _PLAIN.fullmatch(texts[position]):
            yield texts[position]
        else:
            raise Irreproducible(f"The capture does not hold all that {call['name']} was given.")


def _pointer(buffers: Buffers, call: Row, side: str) -> str:
    """What is in no buffer is the host's ordinary memory."""
    if buffer := buffers.holding(call[side], call["id"]):
        return buffer.at(call[side])
    row_bytes = call["row_bytes"] or call["size_bytes"] or 1
    return f"std::calloc({(call['size_bytes'] or 0) // row_bytes}, {call[f'{side}_pitch_bytes'] or row_bytes})"
