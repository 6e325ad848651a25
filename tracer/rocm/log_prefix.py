"""The prefix of the HIP runtime's log lines, `:LEVEL:FILE:LINE: TIME us: WHO`, in every release's spelling.

Both `re` and polars understand the patterns.
"""

import re
from dataclasses import dataclass

# The oldest clock counts 100 ns ticks, so its last digit is left out. People shorten a pasted time to `...`.
_TIME = r"(?:(?P<us>[0-9]+d?) us|(?P<ticks>[0-9]{7,})[0-9]|\.\.\.(?: us)?)"

HEAD = rf":(?P<level>[0-9]):(?:[A-Za-z]:)?(?P<file>[^:\n]*):\s*(?P<number>[0-9]+)\s*:\s*{_TIME}:"
"""Up to the time. On Windows FILE begins with a drive."""
USUAL_HEAD = r":[0-9]:[^:]*:[0-9]+ *: [0-9]+d? us: "
"""`HEAD` as Linux prints it from ROCm 4.5 on, which can be cut at fixed strings."""
WHO = r"(?:\[pid:[^\]\n]*\]?|(?:[0-9]+ *: )?\[(?:tid:[0-9a-fx ]+|[0-9a-f]{8,16})\])"
"""The pid and the thread, which newer releases print only at the higher levels."""

_PREFIX = re.compile(rf"{HEAD} *(?P<who>{WHO}?)\s*")
_PID = re.compile(r"(?:\[pid: *)?([0-9]{1,18})")


@dataclass(frozen=True)
class Prefix:
    start: int
    end: int
    """Where in the text the message begins."""
    level: int
    pid: int | None


def find_prefix(text: str, least_level: int = 0) -> Prefix | None:
    """The first in `text`, which may have several lines."""
    for found in _PREFIX.finditer(text):
        if (level := int(found["level"])) >= least_level:
            pid = _PID.match(found["who"])
            return Prefix(found.start(), found.end(), level, int(pid[1]) if pid else None)
    return None


def hashed_thread(pthread: int) -> int:
    """The id that the log gives from ROCm 7.13: 20 bits of libstdc++'s `std::hash`, which is a Murmur hash."""

    def times(value: int) -> int:
        return value * 0xC6A4A7935BD1E995 % 2**64

    def mixed(value: int) -> int:
        return value ^ value >> 47

    return mixed(times(mixed(times(0xC70F6907 ^ times(8) ^ times(mixed(times(pthread))))))) & 0xFFFFF
