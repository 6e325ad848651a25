"""Pairs Tensile's dumps with launches, when either list may be cut or thinned and threads may reorder them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple


class Sighting(NamedTuple):
    """A launch as one source shows it. What the source does not show is None."""

    id: int
    process: int
    source: int
    kernel: int | None
    """A hash of its name."""
    shape: str | None
    pointer: int | None
    """The first among its arguments."""
    pointers: int | None
    """The sum of the first four."""
    depth: int | None
    """K."""


class Pair(NamedTuple):
    dump: int
    sent: int
    certain: bool
    """If not, the dump only repeats some launch that is already counted, and must not lend it arguments."""


_Match = tuple[Sighting, Sighting, bool]
"""A dump, a launch, and whether their order settles that they are one."""
_Key = Callable[[Sighting], tuple[object, ...]]


def _kernel_and_shape(seen: Sighting) -> tuple[object, ...]:
    return seen.kernel, seen.shape


# From the most evidence to the least. A sighting that lacks part of a key waits for a later one.
_KEYS: tuple[_Key, ...] = (
    lambda seen: (seen.kernel, seen.shape, seen.pointers, seen.depth),
    lambda seen: (seen.kernel, seen.shape, seen.pointers),
    lambda seen: (seen.kernel, seen.shape, seen.pointer),
    _kernel_and_shape,
    lambda seen: (seen.kernel,),
    lambda seen: (seen.shape,),
)


def pair(dumps: Sequence[Sighting], sent: Sequence[Sighting]) -> list[Pair]:
    """Both lists are in the order of their ids."""
    sent_by_process = _grouped(sent, lambda seen: (seen.process,))
    return [
        found
        for process, own in _grouped(dumps, lambda seen: (seen.process,)).items()
        for found in _pair_process(own, sent_by_process.get(process, []))
    ]


def _pair_process(dumps: list[Sighting], sent: list[Sighting]) -> Iterator[Pair]:
    aligned = _aligned(dumps, sent)
    yield from (Pair(dump.id, launch.id, True) for dump, launch in aligned)
    taken = {seen.id for both in aligned for seen in both}
    for key in _KEYS:
        dumps, sent = ([seen for seen in side if seen.id not in taken] for side in (dumps, sent))
        candidates = _grouped(sent, key)
        for value, alike in _grouped(dumps, key).items():
            for dump, launch, certain in _in_order(alike, candidates.get(value, [])):
                if _may_be_same(dump, launch):
                    taken |= {dump.id, launch.id}
                    yield Pair(dump.id, launch.id, certain and _agree(dump, launch))
    if taken:
        yield from _by_count(*([seen for seen in side if seen.id not in taken] for side in (dumps, sent)))


def _by_count(dumps: list[Sighting], sent: list[Sighting]) -> Iterator[Pair]:
    """Without thread ids, a launch may be logged with another's arguments. It is still not a second launch."""
    candidates = _grouped(sent, _kernel_and_shape)
    for value, alike in _grouped(dumps, _kernel_and_shape).items():
        if len(alike) == len(launches := candidates.get(value, [])):
            yield from (Pair(dump.id, launch.id, False) for dump, launch in zip(alike, launches, strict=True))


def _aligned(dumps: list[Sighting], sent: list[Sighting]) -> list[tuple[Sighting, Sighting]]:
    """The usual case: the lists are the same, or one lacks its start or its end and it is clear which."""
    if len(dumps) != len(sent) and {seen.source for seen in dumps} == {seen.source for seen in sent}:
        return []  # in one file, their places tell more
    from_start = list(zip(dumps, sent, strict=False))
    from_end = list(zip(reversed(dumps), reversed(sent), strict=False))
    ways = [from_start] if len(dumps) == len(sent) else [from_start, from_end]
    fitting = [way for way in ways if all(_agree(*both) for both in way)]
    return fitting[0] if len(fitting) == 1 else []


def _in_order(dumps: list[Sighting], sent: list[Sighting]) -> Iterator[_Match]:
    if not sent:
        return
    if len(dumps) != len(sent) and len({seen.source for seen in dumps + sent}) == 1:
        yield from _adjacent(dumps, sent)
        return
    for dump, launch in zip(dumps, sent, strict=False):
        is_marked = launch.pointers is not None and (dump.pointers, dump.depth) == (launch.pointers, launch.depth)
        yield dump, launch, is_marked or len(dumps) == len(sent)


def _adjacent(dumps: list[Sighting], sent: list[Sighting]) -> Iterator[_Match]:
    """In one file, a dump comes just before its launch."""
    dump_ids = {dump.id for dump in dumps}
    waiting = None
    for seen in sorted(dumps + sent, key=lambda seen: seen.id):
        if waiting and seen.id not in dump_ids:
            yield waiting, seen, True
        waiting = seen if seen.id in dump_ids else None


def _same(one: object, other: object) -> bool:
    return one is None or other is None or one == other


def _may_be_same(dump: Sighting, launch: Sighting) -> bool:
    """Grids that differ are still one launch if the pointers say so, though neither side then speaks for the other."""
    same_pointers = dump.pointers is not None and dump.pointers == launch.pointers
    return (
        _same(dump.kernel, launch.kernel)
        and _same(dump.pointer, launch.pointer)
        and _same(dump.depth, launch.depth)
        and (same_pointers or _same(dump.shape, launch.shape))
    )


def _agree(dump: Sighting, launch: Sighting) -> bool:
    return _may_be_same(dump, launch) and _same(dump.shape, launch.shape)


def _grouped(sightings: Sequence[Sighting], key: _Key) -> dict[object, list[Sighting]]:
    groups: dict[object, list[Sighting]] = defaultdict(list)
    for seen in sightings:
        if None not in (value := key(seen)):
            groups[value].append(seen)
    return groups
