"""Rejoins the lines of processes that write to one pipe or file.

From 2.37 on, glibc writes a line to stderr 128 bytes at a time, and another process may write in between. Only a line's
first piece says whose it is, but the rest must come before that process's next line. Where this leaves a choice, a
piece fits if the result is, but for its digits, like a line that is certain.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise

import polars as pl

from hipscope.tracer.rocm.log_prefix import USUAL_HEAD

_PIECE_LENGTH = 128
_START = re.compile(rf"{USUAL_HEAD} *(?:(?:\[pid: *)?([0-9]+) *(?:: \[)?tid)?")
_DIGITS_ALIKE = str.maketrans("123456789abcdef", "0" * 15)
_REACH_PIECES = 1024  # how far the rest is sought where no next line bounds it
_MOST_TRIED_PIECES = 64
_MOST_TRIED_BEGINNINGS = 32  # and so the pieces of the longest message

_Chain = tuple[int, ...]
"""The places of the pieces that follow a line's first."""


@dataclass(slots=True)
class _Record:
    """A line of the runtime's that was written in several pieces."""

    start: int
    stop: int
    """Its pieces lie before this place."""
    adjacent: _Chain
    """What follows it to the end of its line in the file. Empty if another record breaks in."""
    is_calm: bool = False
    """No record is seen to be waiting for its pieces."""
    is_bounded: bool = False
    """`stop` is where its process went on."""


@dataclass
class _Pieces:
    texts: list[str] = field(default_factory=list)
    """One that ends a line has its newline."""
    lines: list[int] = field(default_factory=list)
    is_free: bytearray = field(default_factory=bytearray)

    def add(self, text: str, line: int) -> range:
        first = len(self.texts)
        self.texts += (text[start : start + _PIECE_LENGTH] for start in range(0, len(text), _PIECE_LENGTH))
        added = range(first, len(self.texts))
        self.lines += [line] * len(added)
        self.is_free += b"\1" * len(added)
        return added

    def free_within(self, record: _Record) -> Iterator[int]:
        place = record.start
        while (place := self.is_free.find(1, place + 1, record.stop)) >= 0:
            yield place

    def ends_line(self, place: int) -> bool:
        return self.texts[place].endswith("\n")


def is_torn(lines: pl.Series) -> pl.Series:
    """Those in which two of the runtime's begin."""
    return lines.str.count_matches(" us: ", literal=True) > 1


def untorn(lines: Sequence[str | None]) -> pl.DataFrame:
    """`text`, `is_touched` and `is_whole`, row for row. A rejoined line stands where it ended, and None stays."""
    tangle = _Tangle(lines)
    doubtful = tangle.records
    # Each join narrows the choices of the others. After one that only fits, a last choice left proves nothing.
    for join in (tangle.join_plain, tangle.join_plain, tangle.join_fitting, tangle.join_fitting):
        doubtful = [record for record in doubtful if not join(record)]
    for record in doubtful:
        tangle.place_beginning(record)
    return tangle.rows()


class _Tangle:
    def __init__(self, lines: Sequence[str | None]) -> None:
        self._count = len(lines)
        self._pieces = _Pieces()
        self._shapes: set[str] = set()
        self._placed: dict[int, tuple[str, bool, bool]] = {}
        self._latest: dict[str | None, _Record] = {}
        self.records: list[_Record] = []
        """The one whose process goes on first has the fewest choices, and comes first."""
        for number, line in enumerate(lines):
            if line is not None:
                self._split(f"{line}\n", number)
        self._find_calm()
        self.records.sort(key=lambda record: record.stop)

    def _split(self, line: str, number: int) -> None:
        starts = list(_START.finditer(line))
        bounds = [*(found.start() for found in starts), len(line)]
        self._pieces.add(line[: bounds[0]], number)
        for found, (begin, end) in zip(starts, pairwise(bounds), strict=True):
            first, *rest = self._pieces.add(line[begin:end], number)
            pid, is_last = found[1], end == len(line)
            if earlier := self._latest.pop(pid, None):
                earlier.stop, earlier.is_bounded = first, True
            if is_last and not rest:
                self._claim(first, (), is_touched=False)
                continue
            self._pieces.is_free[first] = False
            self.records.append(_Record(first, first + len(rest) + _REACH_PIECES, tuple(rest) if is_last else ()))
            # Without a pid the next line may be anyone's, so only a record that has its line to itself ends there.
            if pid or (is_last and not begin):
                self._latest[pid] = self.records[-1]

    def _find_calm(self) -> None:
        """While a piece is owed, a record that seems whole may end in it, and then waits for its own."""
        starts = {record.start: record for record in self.records}
        owed = torn_until = 0
        for place, is_free in enumerate(self._pieces.is_free):
            if record := starts.get(place):
                if owed or not record.adjacent:
                    torn_until = max(torn_until, record.stop)
                record.is_calm = torn_until <= place
                owed += 1
            elif is_free and self._pieces.ends_line(place):
                owed = max(owed - 1, 0)

    def join_plain(self, record: _Record) -> bool:
        """If nothing but its own pieces can follow it."""
        free = tuple(islice(self._pieces.free_within(record), len(record.adjacent) + 2))
        is_only_end = record.is_bounded and len(free) == 1 and self._pieces.ends_line(free[0])
        if not (is_only_end or (record.is_calm and free == record.adjacent)):
            return False
        shape = self._claim(record.start, free, is_touched=free != record.adjacent).translate(_DIGITS_ALIKE)
        self._shapes.update(shape[:end] for end in range(2 * _PIECE_LENGTH, len(shape) + _PIECE_LENGTH, _PIECE_LENGTH))
        return True

    def join_fitting(self, record: _Record) -> bool:
        chains = self._fitting(record)
        if not chains and record.is_calm and all(self._pieces.is_free[place] for place in record.adjacent):
            chains = [record.adjacent]
        if len(chains) == 1:
            self._claim(record.start, chains[0], is_touched=chains[0] != record.adjacent)
        return len(chains) == 1

    def _fitting(self, record: _Record) -> list[_Chain]:
        """Those with distinct results. Two are enough to tell that there is a choice."""
        begun: dict[str, _Chain] = {self._pieces.texts[record.start]: ()}
        ended: dict[str, _Chain] = {}
        for place in islice(self._pieces.free_within(record), _MOST_TRIED_PIECES):
            found = ended if self._pieces.ends_line(place) else begun
            for text, chain in list(islice(begun.items(), _MOST_TRIED_BEGINNINGS)):
                if (longer := text + self._pieces.texts[place]).translate(_DIGITS_ALIKE) in self._shapes:
                    found.setdefault(longer, (*chain, place))
            if len(ended) > 1:
                break
        return list(ended.values())

    def place_beginning(self, record: _Record) -> None:
        """On a line that may hold its end, since each line has one event."""
        ends = [chain[-1] for chain in self._fitting(record)] or self._pieces.free_within(record)
        end = next(filter(self._pieces.ends_line, ends), None)
        if end is None:
            self._pieces.is_free[record.start] = True
        else:
            self._pieces.texts[end] = self._pieces.texts[end].removesuffix("\n")
            self._placed[self._pieces.lines[end]] = (self._pieces.texts[record.start], True, False)

    def _claim(self, start: int, chain: _Chain, *, is_touched: bool) -> str:
        places = (start, *chain)
        for place in places:
            self._pieces.is_free[place] = False
        text = "".join(self._pieces.texts[place] for place in places)
        self._placed[self._pieces.lines[places[-1]]] = (text, is_touched, True)
        return text

    def rows(self) -> pl.DataFrame:
        """Free text stays on its line. A mark keeps another line's piece from reading as a launcher's prefix."""
        left: dict[int, str] = {}
        for text, line, is_free in zip(self._pieces.texts, self._pieces.lines, self._pieces.is_free, strict=True):
            if is_free:
                left[line] = left.get(line, "") + text
        rows = [(left.get(line), False, True) for line in range(self._count)]
        for line, (text, is_touched, is_whole) in self._placed.items():
            before = left.get(line, "")
            is_piece = (before and is_touched) or len(before) >= _PIECE_LENGTH
            rows[line] = (f"…{before}… {text}" if is_piece else before + text, is_touched, is_whole)
        schema = {"text": pl.String, "is_touched": pl.Boolean, "is_whole": pl.Boolean}
        return pl.DataFrame(rows, schema, orient="row").with_columns(pl.col("text").str.strip_suffix("\n"))
