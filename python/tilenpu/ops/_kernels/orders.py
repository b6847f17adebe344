"""The order of integer keys along rows. Of equal keys, the earlier comes first."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["length"])
def ascending(
    keys, order, length, OWN: tl.constexpr, OTHERS: tl.constexpr, RANKS: tl.constexpr = False
):
    """Counts for each key those that come before it. With `RANKS`, `order` gets those counts."""
    row = tl.program_id(0).to(tl.int64) * length
    own = tl.program_id(1) * OWN + tl.arange(0, OWN)
    mine = tl.load(keys + row + own, own < length, 0)[:, None]
    earlier = tl.zeros((OWN, OTHERS), tl.float32)
    for first in range(0, length, OTHERS):
        others = first + tl.arange(0, OTHERS)[None, :]
        theirs = tl.load(keys + row + others, others < length, mine.dtype.get_int_max_value())
        precedes = (theirs < mine) | ((theirs == mine) & (others < own[:, None]))
        earlier += tl.where(precedes, 1.0, 0.0)
    rank = tl.sum(earlier.to(tl.int32), 1)
    tl.store(order + row + (own if RANKS else rank), rank if RANKS else own, own < length)


@triton.jit(do_not_specialize=["length", "count"])
def least(keys, places, least_keys, least_places, length, count, BLOCK: tl.constexpr):
    """Finds the `count` least of each block of a row. `places` says where each key came from."""
    row, i = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    most: tl.constexpr = keys.dtype.element_ty.get_int_max_value()
    nowhere: tl.constexpr = tl.int32.get_int_max_value()
    key = tl.load(keys + row * length + i, i < length, most)
    place = tl.where(i < length, i, nowhere)
    if places is not None:
        place = tl.load(places + row * length + i, i < length, nowhere)
    start = (row * tl.num_programs(1) + tl.program_id(1)) * count
    for found in range(count):
        lowest = tl.min(key)
        first = tl.min(tl.where(key == lowest, place, nowhere))
        tl.store(least_keys + start + found, lowest)
        tl.store(least_places + start + found, first)
        key, place = tl.where(place == first, most, key), tl.where(place == first, nowhere, place)
