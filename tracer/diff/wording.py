"""Puts a group of differing rows into words."""

import re
import struct
from dataclasses import dataclass
from typing import Any

from hipscope.tracer.diff.differences import EXTRA, MISSING, DifferenceGroup
from hipscope.tracer.diff.fields import Field
from hipscope.tracer.diff.sides import Side
from hipscope.tracer.diff.steps import UNFINISHED, StepKind
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.objects import naming
from hipscope.tracer.rocm.calls import SUCCESS
from hipscope.tracer.rocm.signatures import parameters
from hipscope.tracer.tables.events import KERNEL_ARGS
from hipscope.tracer.tables.schema import BLOCK, GROUPS

_COLUMNS: dict[str, str] = {Field.CALL: "name", Field.ARGUMENT_LIST: "text", Field.STREAM_KIND: "stream_kind"}
"""Of the fields that are one column under another name."""
_FLOATS = {"float": "<f", "double": "<d"}


def in_words(group: DifferenceGroup) -> tuple[str, str, str]:
    """The title, and each side's value."""
    field = group.key.field
    good, bad = _Step(group.good, group.first, group.word, ""), _Step(group.bad, group.first, group.word, "_bad")
    if field == MISSING:
        return f"The bad run lacks {good.article} {good['kind']}: {good.phrase}", good.phrase, ""
    if field == EXTRA:
        return f"The bad run has an extra {bad['kind']}: {bad.phrase}", "", bad.phrase
    one, other = good.value(field), bad.value(field)
    if field == Field.KERNEL:
        if naming.kernel(one) != naming.kernel(other):
            return f"Another kernel runs: {_contrast(naming.kernel(one), naming.kernel(other))}", one, other
        return f"Another variant of {naming.kernel(one)} runs: {_contrast(*_unlike_parts(one, other))}", one, other
    if one == other:
        # Each run numbers its own objects, so the same name can mean another.
        thing = "stream" if field == Field.STREAM else "buffer"
        other = "another record" if field == Field.EVENT else f"another {thing} (also called {other})"
    if field == Field.STREAM_KIND:
        return f"The kind of {good.value(Field.STREAM)} differs: {_contrast(one, other)}", one, other
    if field == Field.ARGUMENT_LIST:
        return f"The arguments of {good.label} differ: {_contrast(*_unlike_parts(one, other))}", one, other
    subject = good.argument_name if field == Field.ARGUMENT else f"The {field}"
    label = good.label if good["kernel"] or not bad["kernel"] else bad.label
    return f"{subject} of {label} differs: {_contrast(one, other)}", one, other


def _contrast(good: str, bad: str) -> str:
    return f"{good} in the good run, {bad} in the bad"


def _unlike_parts(*names: str) -> list[str]:
    """A few words of each name, from just before the first that differs."""
    words = [re.findall(r"[\W_]*[^\W_]*", name) for name in names]
    start = max(next((i for i, (a, b) in enumerate(zip(*words, strict=False)) if a != b), 0) - 1, 0)
    return [f"…{''.join(own[start : start + 4])}…" for own in words]


@dataclass(frozen=True)
class _Step:
    """One side of a row."""

    side: Side
    row: Row
    word: Row | None
    suffix: str

    def __getitem__(self, column: str) -> Any:
        return self.row[column + self.suffix]

    @property
    def article(self) -> str:
        return "an" if self["kind"][0] in "aeiou" else "a"

    @property
    def label(self) -> str:
        return naming.kernel(self["kernel"]) if self["kernel"] or not self["name"] else str(self["name"])

    @property
    def phrase(self) -> str:
        words = [self.label]
        if self["groups_x"] is not None:
            words.append(f"with grid {self.value(Field.GRID)}")
        if self["size_bytes"] is not None:
            words.append(f"of {self.value(Field.SIZE)}")
        if self["kind"] == StepKind.FREE and self["dst"] is not None:
            words.append(f"of {self.value(Field.DESTINATION)}")
        if self["stream"] is not None:
            words.append(f"on {self._stream('stream')}")
        if self["waited"] is not None:
            words.append(f"for {self._stream('waited')}")
        if (status := self["status"]) not in (None, SUCCESS):
            words[-1] += f", which {status if status == UNFINISHED else f'returned {status}'}"
        return " ".join(words)

    @property
    def argument_name(self) -> str:
        assert self.word
        position = self.word["position"]
        named = self.side.run.recorded(KERNEL_ARGS).filter(launch=self["launch"], position=position).select("name")
        name = next(iter(named.collect()["name"]), None)
        inside = f" at byte {8 * self.word['word']}" if self.word["word"] else ""
        return f"Argument {position}{f' ({name})' if name else ''}{inside}"

    def value(self, field: str) -> str:
        if field in (Field.GRID, Field.BLOCK):
            return naming.dim3([self[axis] for axis in (GROUPS if field == Field.GRID else BLOCK)])
        if field in (Field.SIZE, Field.SHARED_MEMORY):
            size_bytes = self["size_bytes" if field == Field.SIZE else "shared_bytes"]
            return naming.size(size_bytes) if size_bytes % 1024 == 0 else naming.counted(size_bytes, "byte")
        if field in (Field.DESTINATION, Field.SOURCE):
            end = "dst" if field == Field.DESTINATION else "src"
            return _pointer(*(self[end + part] for part in ("", "_buffer", "_offset", "_freed")))
        if field == Field.STREAM:
            return self._stream("stream")
        if field == Field.EVENT:
            return f"a record on {self._stream('waited')}"
        if field == Field.FILL_VALUE:
            return f"{self['fill_value']:#x}"
        if field == Field.ARGUMENT:
            return self._argument()
        return str(self[_COLUMNS.get(field, field)])

    def _stream(self, column: str) -> str:
        return naming.stream(self.side.run, self.side.process.number, self[column])

    def _argument(self) -> str:
        assert self.word
        word = self.word
        value, buffer, offset, freed = (word[name + self.suffix] for name in ("value", "buffer", "offset", "freed"))
        if word["points"]:
            return _pointer(value, buffer, offset, freed)
        sizes = [size for size in (word["size_bytes"], word["size_bytes_bad"]) if size]
        size_bytes = min(sizes, default=4 if word["has_junk"] or word["has_junk_bad"] else 8)
        raw = value.to_bytes(8, "little", signed=True)[:size_bytes]
        declared = parameters(self["kernel"] or "")[word["position"] :]
        type_name = declared[0].type if declared else ""
        if type_name in _FLOATS and size_bytes == struct.calcsize(_FLOATS[type_name]):
            return f"{struct.unpack(_FLOATS[type_name], raw)[0]:.{9 if size_bytes == 4 else 17}g}"
        return str(int.from_bytes(raw, "little", signed="unsigned" not in type_name))


def _pointer(value: int, buffer: int | None, offset: int | None, freed: bool) -> str:
    if buffer is None:
        return f"{naming.address(value)} (in no buffer)" if value else "null"
    return f"buf {buffer}{f'{offset:+#x}' if offset else ''}{' (freed)' if freed else ''}"
