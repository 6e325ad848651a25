import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hipscope.tracer.rocm.code.spans import Spans

ranges = st.lists(st.tuples(st.integers(0, 60), st.integers(1, 6)), max_size=10)


def spans_of(pairs):
    starts, sizes = np.array(pairs, np.int64).reshape(-1, 2).T
    return Spans.of(starts, starts + sizes)


def bytes_of(spans):
    assert (spans.starts < spans.ends).all()
    assert (spans.starts[1:] > spans.ends[:-1]).all()
    return {at for start, end in spans for at in range(start, end)}


@settings(derandomize=True, deadline=None)
@given(ranges, ranges)
def test_spans_behave_as_sets_of_bytes(some, more):
    one, other = spans_of(some), spans_of(more)
    mine, theirs = bytes_of(one), bytes_of(other)
    assert mine == {start + at for start, size in some for at in range(size)}
    assert (bytes_of(one | other), bytes_of(one & other), bytes_of(one - other)) == (
        mine | theirs,
        mine & theirs,
        mine - theirs,
    )
    pieces = (Spans.repeated(start, size, (rows, stride)) for start, size, rows, stride in one.strided())
    assert bytes_of(Spans.union(pieces)) == mine


def test_submatrices_that_interleave_share_nothing():
    upper, lower = (Spans.repeated(start, 80, (500, 160)) for start in (0, 80))
    assert not upper & lower
    assert list(upper.strided()) == [(0, 80, 500, 160)]
    assert list(upper | lower) == [(0, 80_000)]
