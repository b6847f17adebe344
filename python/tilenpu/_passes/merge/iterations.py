"""Merges the iterations of a loop as if they were programs, as those of a persistent kernel are."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence

from tilenpu._analysis.hazards import Footprint, Hazards, accesses_in
from tilenpu._analysis.integers import symbolic
from tilenpu._analysis.symbolic import Symbolic
from tilenpu._ir import before, blocks_of, clone
from tilenpu._ir.arith import Expr, index_expr
from tilenpu._ir.control import either
from tilenpu._passes.merge.choice import Merge
from tilenpu._passes.merge.groups import Groups, Values, widened
from tilenpu._passes.merge.variation import UnmergeableError, Variation, build_step
from tilenpu_dialects import erase, tile
from tilenpu_dialects.mlir import ir


def variation_of(loop: ir.OpView, hazards: Hazards) -> Variation:
    """Raises UnmergeableError unless iterations are independent if their stores lie apart."""
    if loop.results or "unsignedCmp" in loop.attributes:
        raise UnmergeableError(loop, "each iteration of this loop needs the one before it")
    step: Symbolic = symbolic(loop.operands[2], is_opaque=lambda _: True)
    variation = Variation(loop, {blocks_of(loop)[0].arguments[0]: step}, hazards)
    accesses = accesses_in([loop])
    for store, other in itertools.product((each for each in accesses if each.writes), accesses):
        if hazards.may_share_array(store, other) and not _is_same_place(store, other, variation):
            raise UnmergeableError(other.op, "iterations of the loop may meet in this array")
    return variation


def _is_same_place(store: Footprint, other: Footprint, variation: Variation) -> bool:
    if store.offset is None or other.offset is None or variation.step(store.offset) is None:
        return False
    strides = [each for each in store.strides if not isinstance(each, int)]
    uppers = [list(getattr(each.op, "upper", ())) for each in (store, other)]
    return (
        not isinstance(store.op, tile.AtomicOp)
        and (store.base, store.offset, store.shape) == (other.base, other.offset, other.shape)
        and list(getattr(store.op, "strides", ())) == list(getattr(other.op, "strides", ()))
        and uppers[0] == uppers[1]
        and all(variation.is_known_ahead(each, for_all=True) for each in strides)
        and variation.has_one_step(store.offset)
    )


class LoopGroups(Groups):
    """Replaces a loop by one over groups of its iterations, if there turn out to be enough."""

    def __init__(self, merge: Merge, loop: ir.OpView) -> None:
        self._loop = loop
        lower, upper, step = map(widened, loop.operands[:3])
        count = (upper - lower + step - 1) / step.maximum(1)
        super().__init__(merge, [(step > 0).select(count.maximum(0), 0)])

    @classmethod
    def replace(cls, merge: Merge, loop: ir.OpView) -> None:
        with before(loop):
            groups = cls(merge, loop)
            count = groups.sizes[0]
            tests = [groups.longest >= merge.fewest, *groups._stores_lie_apart()]

            def as_written() -> None:
                clone(loop, {})

            pays = functools.reduce(operator.and_, tests).value
            either(pays, lambda: groups.run(count.like(0), count), as_written)
        erase(loop)

    def counters(self, ids: Sequence[Expr]) -> Values:
        lower, step = Expr(self._loop.operands[0]), Expr(self._loop.operands[2])
        count = ids[0].cast("index_cast" if lower.element == "index" else "trunci", lower.element)
        return {blocks_of(self._loop)[0].arguments[0]: (lower + count * step).value}

    def _stores_lie_apart(self) -> list[Expr]:
        variation, tests = self.merge.variation, []
        for store in (each for each in accesses_in([self._loop]) if each.writes):
            strides = list(getattr(store.op, "strides", ()))
            uppers = [
                upper if variation.is_known_ahead(upper, for_all=True) else None
                for upper in getattr(store.op, "upper", ())
            ]
            step = variation.step(store.offset)
            assert step is not None
            needed = [*strides, *uppers, *(atom.value for atom in step.atoms)]
            values = self.computed([each for each in needed if each is not None], {})
            reach = index_expr(0)
            for size, stride, upper in itertools.zip_longest(store.shape, strides, uppers):
                count = index_expr(size) if upper is None else Expr(values[upper]).minimum(size)
                reach += (count - 1).maximum(0) * _magnitude(Expr(values[stride]))
            distance = index_expr(build_step(step, values.__getitem__))
            tests.append(_magnitude(distance) > reach)
        return tests


def _magnitude(index: Expr) -> Expr:
    return index.maximum(0 - index)
