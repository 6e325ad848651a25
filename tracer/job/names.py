"""How a set of processes is spelled: `ranks 0-6, 8-63`."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from hipscope.tracer.base.findings import ProcessName


def spell_processes(numbers: Iterable[int], names: Sequence[ProcessName]) -> str:
    wanted = set(numbers)
    chosen = [name for name in names if name.process in wanted]
    ranks = [name.rank for name in chosen if name.rank is not None]
    pids = [name.pid for name in chosen if name.rank is None and name.pid is not None]
    others = [name.process for name in chosen if name.rank is None and name.pid is None]
    kinds = (("rank", "ranks", ranks), ("pid", "pids", pids), ("process", "processes", others))
    return "; ".join(
        f"{singular if len(set(values)) == 1 else plural} {_ranges(values)}"
        for singular, plural, values in kinds
        if values
    )


def _ranges(values: Iterable[int]) -> str:
    runs = groupby(enumerate(sorted(set(values))), key=lambda pair: pair[1] - pair[0])
    spans = ([value for _, value in pairs] for _, pairs in runs)
    return ", ".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)
