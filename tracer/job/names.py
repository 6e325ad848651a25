"""How a set of processes is spelled: `ranks 0-6, 8-63`."""

from collections.abc import Iterable, Sequence

from hipscope.tracer.base.findings import ProcessName
from hipscope.tracer.base.prose import numbered


def spell_processes(numbers: Iterable[int], names: Sequence[ProcessName]) -> str:
    wanted = set(numbers)
    chosen = [name for name in names if name.process in wanted]
    ranks = [name.rank for name in chosen if name.rank is not None]
    pids = [name.pid for name in chosen if name.rank is None and name.pid is not None]
    others = [name.process for name in chosen if name.rank is None and name.pid is None]
    kinds = (("rank", "ranks", ranks), ("pid", "pids", pids), ("process", "processes", others))
    return "; ".join(numbered(singular, values, plural) for singular, plural, values in kinds if values)
