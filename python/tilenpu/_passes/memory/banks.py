"""Keeps the operands of the 910B's vector instructions out of each other's banks of UB.

A repeat reads 256 bytes, which is half of the groups of banks. Two sources are read in one cycle
only if they start in opposite halves, and a result must start on a half too.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from tilenpu._passes.memory.buffers import Buffer

HALF = 256
"""Bytes. The groups of banks repeat after two of these."""
_LEAST_SIZE = 4 * HALF
"""A conflict costs a cycle a repeat, which a smaller buffer would not notice."""


def choose_halves(buffers: Iterable[Buffer]) -> dict[Buffer, int]:
    """The half, 0 or 1, in which each buffer that matters is to start."""
    halves: dict[Buffer, int] = {}
    pairs: Counter[tuple[Buffer, Buffer]] = Counter()
    for buffer in buffers:
        if buffer.size >= _LEAST_SIZE:
            halves[buffer] = 0
        pairs.update({(buffer, other): cost for other, cost in buffer.read_with.items()})
    # Each pair joins two sets of buffers whose halves depend on each other, the costliest first.
    joined: dict[Buffer, list[Buffer]] = {}
    for (a, b), _ in pairs.most_common():
        if max(a.size, b.size) < _LEAST_SIZE:
            continue
        few, many = sorted((joined.setdefault(each, [each]) for each in (a, b)), key=len)
        if few is many:
            continue
        flip = int(halves.setdefault(a, 0) == halves.setdefault(b, 0))
        for member in few:
            halves[member] ^= flip
            joined[member] = many
        many += few
    return halves
