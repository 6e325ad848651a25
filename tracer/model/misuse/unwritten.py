"""Sure reads of bytes that nothing can have written."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import groupby

import polars as pl

from hipscope.tracer.model.access.bounds import Party, party_of
from hipscope.tracer.model.access.code.bytes import bytes_in, bytes_of
from hipscope.tracer.model.access.code.running import Runner, Seen, whole_grids
from hipscope.tracer.model.access.terms import ACCESS, BUFFER, Direction
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.misuse.histories import histories
from hipscope.tracer.model.misuse.writers import is_written_from_outside, may_be_written, unwritten
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.code.execution.launches import Part
from hipscope.tracer.rocm.code.kernel import Mode
from hipscope.tracer.rocm.code.running import footprints
from hipscope.tracer.rocm.code.spans import Spans

_WORK = 400_000
_MOST_FOUND = 40
_ELEMENT_SIZES = (2, 4, 8, 16)
_LARGE_SHARE = 1 / 4
_SMALLEST_TILE_BYTES = 32
READING = (Mode.READ, Mode.ATOMIC)


class Share(Enum):
    """How much of what a kernel reads is unwritten."""

    ALL = auto()
    BLIND = auto()
    """Its addresses come from data, and nothing has written any of the buffer."""
    LARGE = auto()
    SMALL = auto()
    PADDING = auto()
    """No more than rounding up to whole workgroups or tiles would explain."""


@dataclass(frozen=True)
class UnwrittenRead:
    access: Row
    """Of `histories`."""
    spans: Spans
    share: Share
    last_write: Row | None


@dataclass
class UnwrittenReads:
    found: list[UnwrittenRead] = field(default_factory=list)
    undecided: set[str] = field(default_factory=set)
    """The kernels whose reads, or the writes before them, are not all known."""


@per_run
def unwritten_reads(run: Run) -> UnwrittenReads:
    result, runner = UnwrittenReads(), Runner(run, _WORK, whole_grids(run))
    for rows in _open_questions(run).rows_by_key(list(BUFFER), named=True, include_key=True).values():
        if len(result.found) < _MOST_FOUND and runner.budget.left > 0:
            found = next(_reads_in(runner, rows, result.undecided), None)
            result.found += (
                [found] if found and not is_written_from_outside(run, runner, found.access, found.spans) else []
            )
        else:
            result.undecided.update(row["name"] for row in rows if row["is_kernel"])
    return result


def _open_questions(run: Run) -> pl.DataFrame:
    """What is new in each buffer's history, until something has written all of it."""
    fills_all = ACCESS.writes & ACCESS.is_one_range & (pl.col("size_bytes") >= pl.col("end") - pl.col("start"))
    is_settled = (fills_all & ~pl.col("is_kernel")).cum_max().over(BUFFER)
    rows = histories(run).filter(~is_settled, pl.col("role").ne_missing("workspace") | ~ACCESS.reads)
    has_reader = (pl.col("is_kernel") & ACCESS.has_bytes).any().over(BUFFER)
    return rows.filter(has_reader).unique([*BUFFER, *Party._fields], keep="first", maintain_order=True)


def _reads_in(runner: Runner, rows: list[Row], undecided: set[str]) -> Iterator[UnwrittenRead]:
    """`rows` are one buffer's."""
    written, writes, is_exact = Spans.NONE, list[Row](), True
    for _, grouped in groupby(rows, key=lambda row: (row["event"], row["launch"])):
        own = list(grouped)
        own_writes = [row for row in own if row["direction"] != Direction.READ]
        for row in filter(lambda row: row["is_kernel"] and _reads(runner, row), own):
            read = bytes_of(runner, party_of(row))
            early, sure = (Spans.union(getattr(read[mode], kind) for mode in READING) for kind in ("early", "sure"))
            if row["is_open"] or not is_exact or not read.has_all or read.is_blind or runner.budget.left <= 0:
                undecided.add(row["name"])
            if row["is_open"] or runner.budget.left <= 0:
                continue
            only_updates = not any(_overwrites(runner, one) for one in own_writes)
            is_blind = any(read[mode].is_surely_blind for mode in READING) and not read.is_blurred
            if is_blind and only_updates and not writes:
                yield UnwrittenRead(row, Spans.between(row["start"], row["end"]), Share.BLIND, None)
            if not sure - written:
                continue
            spans = unwritten(runner, (sure if only_updates else early) - written, map(party_of, writes))
            spans = spans or unwritten(runner, read[Mode.READ].sure - written, map(party_of, writes + own_writes))
            if spans and writes and _is_wider_than_rows(sure, writes[-1]):
                yield UnwrittenRead(row, spans, Share.LARGE, writes[-1])
            elif spans and (share := _share(runner, row, spans, sure, written, writes)):
                inside = written.within(sure.first, sure.end)
                outside = spans - Spans.between(inside.first, inside.end) if inside else spans
                yield UnwrittenRead(row, outside, share, writes[-1] if writes else None)
        for row in own_writes:
            written |= may_be_written(runner, party_of(row))
            is_exact &= bool(row["rows"] or (row["shape"] and runner.seen(row["shape"]).is_whole))
        writes += own_writes


def _reads(runner: Runner, row: Row) -> bool:
    """A kernel that waits for others may read what is written after its launch."""
    if row["shape"] is None:
        return row["rows"] is not None and row["direction"] == Direction.READ
    code = runner.shapes.program(row["shape"]).code
    return not code.may_wait and any(
        one.mode in READING and row["offset"] in one.pointers for one in code.points.values()
    )


def _overwrites(runner: Runner, row: Row) -> bool:
    if row["direction"] != Direction.ATOMIC or row["shape"] is None:
        return True
    return any(one.is_exchange for one in runner.shapes.program(row["shape"]).code.points.values())


def _is_wider_than_rows(read: Spans, write: Row) -> bool:
    """The width of a 2D copy or fill was a count of elements. A kernel that reads all of the pitch may mean to."""
    if write["is_kernel"] or (write["rows"] or 1) == 1:
        return False
    widths = [write["size_bytes"] * size_bytes for size_bytes in _ELEMENT_SIZES]
    return any(read.size_bytes == width * write["rows"] for width in widths if width < write["stride_bytes"])


def _share(runner: Runner, row: Row, spans: Spans, read: Spans, written: Spans, writes: list[Row]) -> Share | None:
    """None for gaps among written bytes, which are the padding of structs and rows as a rule."""
    if not (inside := written.within(read.first, read.end)):
        return Share.ALL
    missing_bytes = max(inside.first - spans.first, 0) + max(spans.end - inside.end, 0)
    read_bytes, last = read.end - read.first, writes[-1]
    if missing_bytes <= _ELEMENT_SIZES[-1]:
        return None
    if not last["is_kernel"] and read_bytes in [last["size_bytes"] * size_bytes for size_bytes in _ELEMENT_SIZES]:
        return Share.LARGE  # its size was a count of elements
    share = Share.LARGE if missing_bytes >= _LARGE_SHARE * read_bytes else Share.SMALL
    if row["shape"] is None or missing_bytes > _read_by_one_group(runner, party_of(row)):
        return share
    is_rounded = any(
        read_bytes % size == 0 for size in (_SMALLEST_TILE_BYTES, runner.shapes.launch(row["shape"]).block[0])
    )
    return Share.PADDING if is_rounded or share is Share.SMALL else Share.SMALL


def _read_by_one_group(runner: Runner, party: Party) -> int:
    """Or, by the only one, in one round."""
    launch = runner.shapes.launch(party.shape or 0)
    if launch.group_count == 1:
        return launch.thread_count * _ELEMENT_SIZES[-1]
    parts = [Part(launch, launch.corners[at : at + 1]) for at in range(len(launch.corners))]
    found = footprints(runner.shapes.program(party.shape or 0), parts, runner.share())
    return max(party.end - party.start if one.gap else bytes_in(party, Seen(one)).possible.size_bytes for one in found)
