"""The form of a mask: a box, and whatever else there is to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from tilenpu._frontends.triton import tiles
from tilenpu._frontends.triton.affine import Affine
from tilenpu._frontends.triton.forms import Form, Slot
from tilenpu._frontends.triton.reasons import Reason
from tilenpu._frontends.triton.scalars import all_of, distance, indices, less
from tilenpu._ir import arith
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

NEAR = "tt.near"
"""Marks a comparison of an index with the size of an array, whose difference cannot overflow."""


@dataclass(frozen=True)
class Mask(Form):
    """Element i holds if `condition`, `lower[k] <= i[k] < upper[k]` and `residual[i]` all do.

    Axes of size 1 have no bounds. `residual` is 1, or a narrow tile; `reason` says where that came
    from, and it is all true whenever the scalar `certain` holds.
    """

    shape: tuple[int, ...]
    condition: Slot
    lower: tuple[Slot, ...]
    upper: tuple[Slot, ...]
    residual: Slot = 1
    reason: Reason | None = None
    certain: Slot = 0

    @classmethod
    def uniform(cls, condition: Slot, shape: Sequence[int] = ()) -> Mask:
        condition = arith.known(condition)
        condition = int(condition != 0) if isinstance(condition, int) else condition
        return cls(tuple(shape), condition, (0,) * len(shape), tuple(shape))

    @classmethod
    def opaque(cls, value: ir.Value, reason: Reason) -> Mask:
        """The form of any tile."""
        everything = cls.uniform(1, shape_of(value))
        return replace(everything, residual=tiles.narrowest(value), reason=reason)

    @classmethod
    def below(cls, lhs: Affine, rhs: Affine, or_equal: bool, result: ir.Value) -> Mask:
        """The form of `lhs < rhs` or `lhs <= rhs`, whose elements are `result`."""
        reason = lhs.reason or rhs.reason or Reason.of(result.owner)
        if lhs.indirect != 0 or rhs.indirect != 0 or _may_wrap(lhs) or _may_wrap(rhs):
            return cls.opaque(result, reason)
        lhs, rhs = lhs.converted(indices().type), rhs.converted(indices().type)
        # The comparison is now sum(i[k] * steps[k]) < room.
        is_near = NEAR in result.owner.attributes
        gap = arith.sub(rhs.offset, lhs.offset) if is_near else distance(lhs.offset, rhs.offset)
        room = arith.add(gap, int(or_equal))
        steps = list(map(arith.sub, lhs.strides, rhs.strides))
        everything = cls.uniform(1, lhs.shape)
        match [(axis, step) for axis, step in enumerate(steps) if step != 0]:
            case []:
                return cls.uniform(less(0, room), lhs.shape)
            case [(axis, int(step))] if step > 0:
                return everything.within(axis, upper=_steps_to_reach(room, step))
            case [(axis, int(step))]:
                return everything.within(axis, lower=_steps_to_reach(arith.sub(1, room), -step))
        rises = [arith.maximum(step, 0) for step in steps]
        highest = arith.dot(rises, [size - 1 for size in lhs.shape])
        return replace(cls.opaque(result, reason), certain=less(highest, room))

    def slots(self) -> list[Slot]:
        return [self.condition, *self.lower, *self.upper, self.residual]

    def with_slots(self, slots: Sequence[Slot]) -> Self:
        condition, *bounds, residual = slots
        rank = len(self.shape)
        form = replace(self, condition=condition, lower=(*bounds[:rank],), upper=(*bounds[rank:],))
        if residual == self.residual:
            return form
        return replace(form, residual=residual, reason=self.reason or Reason.carried(), certain=0)

    def number_type(self, position: int) -> ir.Type:
        return ir.IndexType.get() if position else ir.IntegerType.get_signless(1)

    def is_bounded(self, axis: int) -> bool:
        return self.lower[axis] != 0 or self.upper[axis] != self.shape[axis]

    @property
    def bounded_axes(self) -> list[int]:
        return list(filter(self.is_bounded, range(len(self.shape))))

    @property
    def is_uniform(self) -> bool:
        return self.residual == 1 and not self.bounded_axes

    @property
    def is_everything(self) -> bool:
        return self.is_uniform and self.condition == 1

    def within(self, axis: int, lower: Slot = 0, upper: Slot | None = None) -> Mask:
        """The part of the mask that lies between two more bounds."""
        size = self.shape[axis]
        lowers, uppers = list(self.lower), list(self.upper)
        if not isinstance(lower, int) or lower > 0:
            lowers[axis] = lower if lowers[axis] == 0 else arith.maximum(lowers[axis], lower)
        if upper is not None and (not isinstance(upper, int) or upper < size):
            uppers[axis] = upper if uppers[axis] == size else arith.minimum(uppers[axis], upper)
        return replace(self, lower=tuple(lowers), upper=tuple(uppers))

    def both(self, other: Mask) -> Mask:
        box = replace(self, condition=all_of(self.condition, other.condition))
        for axis in other.bounded_axes:
            box = box.within(axis, other.lower[axis], other.upper[axis])
        if other.residual == 1:
            return box
        if self.residual == 1:
            return replace(box, residual=other.residual, reason=other.reason, certain=other.certain)
        mine, theirs = tiles.broadcast_together(self.residual, other.residual)
        certain = all_of(self.certain, other.certain)
        return replace(box, residual=(mine & theirs).value, certain=certain)

    def complement(self) -> Mask | None:
        """The other elements, if they make a box too."""
        if self.residual != 1 or self.condition != 1 or len(self.bounded_axes) != 1:
            return None
        (axis,) = self.bounded_axes
        everything = Mask.uniform(1, self.shape)
        if self.lower[axis] == 0:
            return everything.within(axis, lower=self.upper[axis])
        if self.upper[axis] == self.shape[axis]:
            return everything.within(axis, upper=self.lower[axis])
        return None

    def remapped(self, axes: tiles.AxisMap) -> Mask:
        return replace(
            self,
            shape=tiles.remap(self.shape, axes, 1),
            lower=tiles.remap(self.lower, axes, 0),
            upper=tiles.remap(self.upper, axes, 1),
            residual=tiles.remap_tile(self.residual, axes),
        )

    def broadcast(self, shape: Sequence[int]) -> Mask:
        sizes = zip(shape, self.shape, self.upper, strict=True)
        upper = tuple(new if old == 1 else bound for new, old, bound in sizes)
        return replace(self, shape=tuple(shape), upper=upper)


def _steps_to_reach(distance: Slot, step: int) -> Slot:
    """The first index whose multiple of `step` is at least `distance`."""
    if step == 1:
        return distance
    return arith.div(arith.add(arith.maximum(distance, 0), step - 1), step)


def _may_wrap(form: Affine) -> bool:
    """Whether constant steps span so much of the type's range that the tile is no ramp."""
    steps = zip(form.strides, form.shape, strict=True)
    span = sum(abs(step) * (size - 1) for step, size in steps if isinstance(step, int))
    return span >= 1 << form.arithmetic.width - 2
