import random
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from hipscope.tracer.diff.sequences import pair_equal

tokens = st.lists(st.integers(0, 4), max_size=20)


def longest_common(left, right):
    lengths = [0] * (len(right) + 1)
    for token in left:
        above = lengths[:]
        for j, other in enumerate(right):
            lengths[j + 1] = above[j] + 1 if token == other else max(above[j + 1], lengths[j])
    return lengths[-1]


def is_sound(pairs, left, right):
    return all(left[i] == right[j] for i, j in pairs) and all(i < k and j < m for (i, j), (k, m) in pairwise(pairs))


@given(tokens, tokens)
def test_short_sequences_get_a_longest_common_subsequence(left, right):
    pairs = pair_equal(left, right)
    assert is_sound(pairs, left, right)
    assert len(pairs) == longest_common(left, right)


def test_thousands_of_scattered_deletions_lose_almost_nothing():
    chance = random.Random(1)
    left = [chance.randrange(20) for _ in range(20_000)]
    right = [token for token in left if chance.random() > 0.1]
    pairs = pair_equal(left, right)
    assert is_sound(pairs, left, right)
    assert len(pairs) > 0.99 * len(right)


def test_a_step_that_moved_far_does_not_pull_the_rest_apart():
    loop = [1, 2, 3] * 200
    assert len(pair_equal([9, *loop], [*loop, 9])) == len(loop)
