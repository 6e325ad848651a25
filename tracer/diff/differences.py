"""Groups the rows that differ, ranks the groups, and puts each into words."""

import re
import struct
from dataclasses import dataclass
from typing import Any

import polars as pl

from tracer import naming
from tracer.diff.fields import FIELDS
from tracer.diff.result import DIFFERING, Verdict
from tracer.diff.sides import Side
from tracer.diff.steps import UNFINISHED, Kind
from tracer.hip.calls import SUCCESS
from tracer.hip.signatures import parameters
from tracer.model.events import Row
from tracer.tables.events import KERNEL_ARGS
from tracer.tables.schema import BLOCK, GROUPS

MOST_LISTED = 100
_WORK = (Kind.KERNEL, Kind.CAPTURED_KERNEL, Kind.COPY, Kind.FILL, Kind.GRAPH, Kind.LIBRARY, Kind.OTHER)
_GROUP = ("field", "step", "label", "position")
_FLOATS = {"float": "<f", "double": "<d"}


@dataclass(frozen=True)
class Group:
    """Rows of one pair of processes that differ in the same way."""

    key: tuple[object, ...]
    rank: tuple[int, ...]
    count: int
    good: Side
    bad: Side
    first: Row
    word: Row | None
    """For an argument, the first word that differs."""

    @property
    def kind(self) -> str:
        field, step = self.key[:2]
        return f"{field} {step}" if field in ("missing", "extra") else str(field)


def groups(good: Side, bad: Side, rows: pl.DataFrame, words: pl.DataFrame) -> tuple[list[Group], set[object]]:
    """The leading groups, and the keys of all."""
    if not rows["verdict"].is_in(DIFFERING).any():
        return [], set()
    ranked = _ranked(rows, words)
    leading = ranked.head(MOST_LISTED)
    near = {f"near{side}": pl.col(f"id{side}").forward_fill().backward_fill().over("lane") for side in ("", "_bad")}
    firsts = rows.with_columns(**near)[leading["row"]].iter_rows(named=True)
    shown = words.join(leading, on=["row", "position"], how="semi").sort("word", descending=True)
    first_words = {(word["row"], word["position"]): word for word in shown.iter_rows(named=True)}
    found = [
        Group(
            tuple(group[name] for name in _GROUP),
            (group["tier"], group["row"], group["order"]),
            group["len"],
            good,
            bad,
            first,
            first_words.get((group["row"], group["position"])),
        )
        for group, first in zip(leading.iter_rows(named=True), firsts, strict=True)
    ]
    return found, set(ranked.select(_GROUP).iter_rows())


def _ranked(rows: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    step, field = pl.col("step"), pl.col("field")
    differing = rows.lazy().filter(pl.col("verdict").is_in(DIFFERING))
    alone = {Verdict.ONLY_GOOD.value: "missing", Verdict.ONLY_BAD.value: "extra"}
    each = (
        differing.with_columns(step=pl.coalesce("kind", "kind_bad"))
        .select(
            "row",
            "step",
            label=pl.coalesce("name", "name_bad"),
            field=pl.col("changed").fill_null(pl.col("verdict").replace(alone)).str.split(", "),
            clears_new_buffer=(pl.col("row").diff() == 1) & (step.shift() == Kind.ALLOCATION) & (step == Kind.FILL),
            went_wrong=(pl.coalesce("status_bad", "status") != SUCCESS).fill_null(False),
        )
        .explode("field")
    )
    positions = words.lazy().select("row", "position", field=pl.lit("argument")).unique()
    # Setting up and tearing down differs whenever anything does, and matters only through the work that it serves.
    matters = (
        (step.is_in(_WORK) & ~pl.col("clears_new_buffer").fill_null(False))
        | pl.col("went_wrong")
        | (step.is_in([Kind.WAIT, Kind.POLL]) & (field != "extra"))
        | (field == "stream kind")
    )
    order = field.replace_strict({name: index for index, name in enumerate(FIELDS)}, default=0)
    return (
        each.join(positions, on=["row", "field"], how="left")
        .group_by(_GROUP)
        .agg(pl.len(), pl.col("row").min(), tier=(~matters.any()).cast(pl.Int8))
        .with_columns(order=order)
        .sort("tier", "row", "order", "position")
        .collect()
    )


def in_words(group: Group) -> tuple[str, str, str]:
    """The title, and each side's value."""
    field = str(group.key[0])
    good, bad = _Step(group.good, group.first, group.word, ""), _Step(group.bad, group.first, group.word, "_bad")
    if field == "missing":
        return f"The bad run lacks {good.article} {good['kind']}: {good.phrase}", good.phrase, ""
    if field == "extra":
        return f"The bad run has an extra {bad['kind']}: {bad.phrase}", "", bad.phrase
    one, other = good.value(field), bad.value(field)
    if field == "kernel" and (short := naming.kernel(one)) != naming.kernel(other):
        return f"Another kernel runs: {short} in the good run, {naming.kernel(other)} in the bad", one, other
    if field == "kernel":
        parts = _unlike_parts(one, other)
        title = f"Another variant of {naming.kernel(one)} runs: {parts[0]} in the good run, {parts[1]} in the bad"
        return title, one, other
    if one == other:
        # Each run numbers its own objects, so the same name can mean another.
        thing = "stream" if field == "stream" else "buffer"
        other = "another record" if field == "event" else f"another {thing} (also called {other})"
    if field == "stream kind":
        return f"The kind of {good.value('stream')} differs: {one} in the good run, {other} in the bad", one, other
    if field == "argument list":
        parts = _unlike_parts(one, other)
        return f"The arguments of {good.label} differ: {parts[0]} in the good run, {parts[1]} in the bad", one, other
    subject = good.argument_name if field == "argument" else f"The {field}"
    label = good.label if good["kernel"] or not bad["kernel"] else bad.label
    return f"{subject} of {label} differs: {one} in the good run, {other} in the bad", one, other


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
            words.append(f"with grid {self.value('grid')}")
        if self["size_bytes"] is not None:
            words.append(f"of {self.value('size')}")
        if self["kind"] == Kind.FREE and self["dst"] is not None:
            words.append(f"of {self.value('destination')}")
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
        if field in ("grid", "block"):
            return naming.dim3([self[axis] for axis in (GROUPS if field == "grid" else BLOCK)])
        if field in ("size", "shared memory"):
            size_bytes = self["size_bytes" if field == "size" else "shared_bytes"]
            return naming.size(size_bytes) if size_bytes % 1024 == 0 else naming.counted(size_bytes, "byte")
        if field in ("destination", "source"):
            end = "dst" if field == "destination" else "src"
            return _pointer(*(self[end + part] for part in ("", "_buffer", "_offset", "_freed")))
        if field == "stream":
            return self._stream("stream")
        if field == "event":
            return f"a record on {self._stream('waited')}"
        if field == "fill value":
            return f"{self['fill_value']:#x}"
        if field == "argument":
            return self._argument()
        return str(self[{"call": "name", "argument list": "text", "stream kind": "stream_kind"}.get(field, field)])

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
