"""Renumbers a function's flags, as Ascend C keeps the ids 6 and 7 for itself."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from typing import TypeAlias

from tilenpu._ir import constant_of, find, name_of, producer
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import hivm
from tilenpu_dialects.mlir import ir

Pair: TypeAlias = str
"""As `HardEvent` names it, such as "MTE2_V"."""

_IDS = 6
_OF_PRODUCTS = {"M_MTE1": 3, "MTE1_M": 2}
"""The first ids of these belong to the helpers that multiply."""
_PAIRS = {
    *map("_".join, itertools.permutations(("S", "V", "MTE2", "MTE3"), 2)),
    *map("_".join, itertools.permutations(("M", "MTE1", "MTE2", "FIX"), 2)),
    *("MTE1_MTE3", "MTE3_MTE1", "FIX_MTE3"),
}


def pair_of(op: hivm.SetFlagOp | hivm.WaitFlagOp) -> Pair:
    return f"{op.set_pipe.name}_{op.wait_pipe.name}"


def ids_of(op: hivm.SetFlagOp | hivm.WaitFlagOp) -> set[int]:
    """Those that it may name."""
    if op.dynamic_event_id is None:
        return {op.static_event_id or 0}
    if not (ids := _values(op.dynamic_event_id)):
        raise UnsupportedError.at(op, "Ascend C needs an event id that is chosen among constants")
    return ids


class Events:
    """A flag that gets no id is replaced by a barrier of all pipes where it is set."""

    def __init__(self, function: ir.OpView) -> None:
        uses: defaultdict[Pair, Counter[int]] = defaultdict(Counter)
        chosen: defaultdict[Pair, dict[int, ir.OpView]] = defaultdict(dict)
        for op in find(function, hivm.SetFlagOp, hivm.WaitFlagOp):
            uses[pair_of(op)].update(ids := ids_of(op))
            if len(ids) > 1:
                chosen[pair_of(op)].update(dict.fromkeys(ids, op))
        self._free = {pair: set(range(_OF_PRODUCTS.get(pair, 0), _IDS)) for pair in _PAIRS}
        self._ids: dict[tuple[Pair, int], int] = {}
        for pair, counts in uses.items():
            free = self._free.get(pair, set())
            by_need = sorted(counts, key=lambda id: (id not in chosen[pair], -counts[id], id))
            kept, dropped = by_need[: len(free)], by_need[len(free) :]
            if dropped and dropped[0] in chosen[pair]:
                message = f"Ascend C has {len(free)} event ids for {pair}, and this needs more"
                raise UnsupportedError.at(chosen[pair][dropped[0]], message)
            for id in sorted(kept, key=lambda id: (id not in free, id)):
                self._ids[pair, id] = id if id in free else min(free)
                free.remove(self._ids[pair, id])

    def renumbered(self, pair: Pair, id: int) -> int | None:
        return self._ids.get((pair, id))

    def spare(self, pair: Pair) -> int | None:
        """One for a flag that is waited for as soon as it is set."""
        return max(self._free.get(pair, ()), default=None)


def _values(value: ir.Value) -> set[int]:
    """All that an integer can be, or nothing if that is not known."""
    if (number := constant_of(value)) is not None:
        return {int(number)}
    op = producer(value)
    name = name_of(op)
    if op is None or name not in ("arith.select", "arith.extui", "arith.extsi", "arith.addi"):
        return set()
    if name == "arith.extui" and str(op.operands[0].type) == "i1":
        return {0, 1}
    parts = [_values(operand) for operand in list(op.operands)[name == "arith.select" :]]
    if name == "arith.addi":
        return set(map(sum, itertools.product(*parts)))
    return set().union(*parts) if all(parts) else set()
