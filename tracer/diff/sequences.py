"""Lines up two long sequences of integers, in time that grows with their length and not with its square.

The result is a longest common subsequence while the edits between two anchors are few, and close to one otherwise.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

Tokens = list[int]
Pairs = list[tuple[int, int]]
"""Indices into the two sequences. Both rise."""

# Myers's search costs the square of the edits that it looks through. Beyond this many it settles for the best so far.
_EDITS_AHEAD = 48


def pair_equal(left: Tokens, right: Tokens) -> Pairs:
    """Pairs equal tokens."""
    head = _run_length(left, right, 0, 0)
    tail = _run_length(left[head:][::-1], right[head:][::-1], 0, 0)
    left_end, right_end = len(left) - tail, len(right) - tail
    shared = set(left[head:left_end]) & set(right[head:right_end])
    left_at = [index for index in range(head, left_end) if left[index] in shared]
    right_at = [index for index in range(head, right_end) if right[index] in shared]
    middle = _anchored([left[index] for index in left_at], [right[index] for index in right_at])
    return [
        *_diagonal(0, 0, head),
        *((left_at[i], right_at[j]) for i, j in middle),
        *_diagonal(left_end, right_end, tail),
    ]


def pair_closest(left: Tokens, right: Tokens, left_details: Tokens, right_details: Tokens) -> Pairs:
    """Pairs equal tokens, and lets the details say which of several like tokens is the one without a partner."""
    plain = pair_equal(left, right)
    if len(plain) == len(left) == len(right):
        return plain

    def cost(pairs: Pairs) -> int:
        return sum(left_details[i] != right_details[j] for i, j in pairs) - 2 * len(pairs)

    plain_cost = cost(plain)
    if plain_cost == -2 * len(plain):
        return plain
    detailed = with_more_pairs(pair_equal(left_details, right_details), left, right)
    return detailed if cost(detailed) < plain_cost else plain


def with_more_pairs(pairs: Pairs, left: Tokens, right: Tokens) -> Pairs:
    """Adds the pairs that `left` and `right` give between those already made."""
    if len(pairs) == min(len(left), len(right)):
        return pairs
    added = [
        (left_gap.start + i, right_gap.start + j)
        for left_gap, right_gap in unpaired_stretches(pairs, len(left), len(right))
        for i, j in pair_equal(left[left_gap], right[right_gap])
    ]
    return sorted(pairs + added)


def unpaired_stretches(
    pairs: Iterable[tuple[int, int]], left_length: int, right_length: int
) -> Iterator[tuple[slice, slice]]:
    """The stretches between pairs in which both sequences have something."""
    left_start = right_start = 0
    for i, j in chain(pairs, [(left_length, right_length)]):
        if i > left_start and j > right_start:
            yield slice(left_start, i), slice(right_start, j)
        left_start, right_start = i + 1, j + 1


def _diagonal(i: int, j: int, length: int) -> Iterator[tuple[int, int]]:
    return zip(range(i, i + length), range(j, j + length), strict=True)


def _run_length(left: Tokens, right: Tokens, i: int, j: int) -> int:
    """How many tokens are equal from `i` and `j` on. Slices compare in C, so it gallops."""
    most = min(len(left) - i, len(right) - j)
    length, stride = 0, 1
    while stride and length < most:
        end = min(length + stride, most)
        if left[i + length : i + end] == right[j + length : j + end]:
            length, stride = end, stride * 2
        else:
            stride //= 2
    return length


def _anchored(left: Tokens, right: Tokens) -> Pairs:
    """Tokens that occur once on each side bridge insertions too long for the search."""
    if left == right:
        return list(_diagonal(0, 0, len(left)))
    anchors = _unique_anchors(left, right) if max(len(left), len(right)) > _EDITS_AHEAD else []
    between = [
        (left_gap.start + i, right_gap.start + j)
        for left_gap, right_gap in unpaired_stretches(anchors, len(left), len(right))
        for i, j in _searched(left[left_gap], right[right_gap])
    ]
    pairs = sorted(anchors + between)
    if anchors and 2 * len(pairs) < min(len(left), len(right)):  # a lone step that moved far is a poor anchor
        return max(pairs, _searched(left, right), key=len)
    return pairs


def _unique_anchors(left: Tokens, right: Tokens) -> Pairs:
    left_counts, right_counts = Counter(left), Counter(right)
    places = {token: j for j, token in enumerate(right) if right_counts[token] == 1 == left_counts[token]}
    return _longest_rising([(i, places[token]) for i, token in enumerate(left) if token in places])


def _longest_rising(pairs: Sequence[tuple[int, int]]) -> Pairs:
    tops: list[int] = []
    ends: list[int] = []
    before = []
    for index, (_, j) in enumerate(pairs):
        pile = bisect_left(tops, j)
        before.append(ends[pile - 1] if pile else -1)
        tops[pile : pile + 1], ends[pile : pile + 1] = [j], [index]
    chain = []
    index = ends[-1] if ends else -1
    while index >= 0:
        chain.append(pairs[index])
        index = before[index]
    return chain[::-1]


def _searched(left: Tokens, right: Tokens) -> Pairs:
    pairs: Pairs = []
    i = j = 0
    while i < len(left) and j < len(right):
        runs, i, j = _search_from(left, right, i, j)
        for run in runs:
            pairs += _diagonal(*run)
    return pairs


def _search_from(left: Tokens, right: Tokens, i: int, j: int) -> tuple[list[tuple[int, int, int]], int, int]:
    """Myers's greedy search. Gives the equal runs along the path that got furthest, and where that path ends."""
    left_length, right_length = len(left), len(right)
    # By diagonal (i - j): the furthest i, and the runs that lead there as a linked list.
    front: dict[int, tuple[int, _Path]] = {i - j: (i, None)}
    for _ in range(_EDITS_AHEAD):
        reached: dict[int, tuple[int, _Path]] = {}
        for diagonal, (x, path) in front.items():
            y = x - diagonal
            if x < left_length and y < right_length and left[x] == right[y]:
                length = _run_length(left, right, x, y)
                path, x, y = (x, y, length, path), x + length, y + length
            if x == left_length and y == right_length:
                return _runs(path), x, y
            if x < left_length and reached.get(diagonal + 1, _NOWHERE)[0] <= x:
                reached[diagonal + 1] = x + 1, path
            if y < right_length and reached.get(diagonal - 1, _NOWHERE)[0] < x:
                reached[diagonal - 1] = x, path
        front = reached
    last = left_length - right_length
    best = max(front, key=lambda diagonal: (2 * front[diagonal][0] - diagonal, -abs(diagonal - last)))
    return _runs(front[best][1]), front[best][0], front[best][0] - best


_Path = tuple[int, int, int, "_Path"] | None
_NOWHERE = (-1, None)


def _runs(path: _Path) -> list[tuple[int, int, int]]:
    runs = []
    while path:
        runs.append(path[:3])
        path = path[3]
    return runs[::-1]
