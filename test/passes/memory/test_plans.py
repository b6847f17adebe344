"""The algorithms behind bufferization and planning, on plain data."""

from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from tilenpu._passes.memory.parallel_copy import Move, sequence
from tilenpu._passes.memory.placement import Request, extent, place

quick = settings(max_examples=100, derandomize=True, database=None, deadline=None)

requests = st.builds(
    lambda size, start, length, movers: Request(32 * size, start, start + length, movers),
    st.integers(1, 8),
    st.integers(0, 20),
    st.integers(0, 8),
    st.frozensets(st.sampled_from(["MTE2", "MTE3"])),
)


@quick
@given(st.lists(requests, max_size=20), st.integers(0, 2048))
def test_buffers_that_live_together_are_apart(buffers, capacity):
    placed = zip(buffers, place(buffers, capacity), strict=True)
    for (a, at_a), (b, at_b) in combinations(placed, 2):
        assert a.end < b.start or b.end < a.start or at_a + a.size <= at_b or at_b + b.size <= at_a


def test_pipes_share_addresses_only_when_space_is_short():
    buffers = [Request(64, 0, 1, frozenset({"MTE2"})), Request(64, 2, 3)]
    assert extent(buffers, place(buffers, 128)) == 128
    assert extent(buffers, place(buffers, 127)) == 64


@quick
@given(st.dictionaries(st.integers(0, 5), st.integers(0, 6)))
def test_copies_act_as_if_at_once(sources):
    contents, staged = list(range(7)), {}
    for move, target in sequence(sources):
        if move is Move.STAGE:
            staged[target] = contents[sources[target]]
        else:
            contents[target] = staged.get(target, contents[sources[target]])
    assert contents == [sources.get(buffer, buffer) for buffer in range(7)]
