"""Which rank a process is."""

import re
from collections.abc import Collection

_RANK_IN_NAME = re.compile(r"(?:rank|task|worker)[-_.]?(\d{1,6})(?!\d)|(?:^|/)(\d{1,6})/std(?:err|out)[^/]*$", re.I)


def rank_in_name(file: str) -> int | None:
    """The last one in the path, since a folder such as `task2/` may hold all the ranks."""
    ranks = [int(found[1] or found[2]) for found in _RANK_IN_NAME.finditer(file)]
    return ranks[-1] if ranks else None


def is_one_to_one(pairs: Collection[tuple[int, int | None]]) -> bool:
    """No process has two ranks, and no rank two processes."""
    return len(pairs) == len({process for process, _ in pairs}) == len({rank for _, rank in pairs})
