"""The forms of integer tiles and of pointers.

Scalars wrap as the kernel's own do. Only when a form is widened, to i64 or to an address, is it
assumed that the lanes of one tile do not lie on both sides of the wrap.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from tilenpu import _ir
from tilenpu._frontends.triton import tiles
from tilenpu._frontends.triton.forms import Form, Slot, as_value
from tilenpu._frontends.triton.reasons import Reason
from tilenpu._frontends.triton.scalars import Arithmetic, indices
from tilenpu._ir import arith
from tilenpu._ir.arith import Expr
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


@dataclass(frozen=True)
class Wrap:
    """`per_remainder * (x % modulus) + per_quotient * (x // modulus)`, for x = start + i[axis].

    `rest` is added to that. It does not vary along the axis.
    """

    axis: int
    start: Slot
    modulus: Slot
    is_natural: bool
    """Whether x is known not to be negative."""
    per_remainder: Slot = 0
    per_quotient: Slot = 0
    rest: Affine | None = None

    def scaled(self, factor: Slot) -> Wrap:
        rest, factor = self.rest and self.rest.times(factor), indices().convert(factor)
        return replace(
            self,
            rest=rest,
            per_remainder=arith.mul(self.per_remainder, factor),
            per_quotient=arith.mul(self.per_quotient, factor),
        )

    def plus(self, other: Affine) -> Wrap | None:
        """With the `indirect` of another form added."""
        wrap, rest = other.wrap, self.rest
        if wrap is None or wrap.source != self.source:
            if tiles.varies(other.indirect, self.axis):
                return None
            more = replace(other, offset=0, strides=(0,) * len(other.shape), wrap=None)
            return replace(self, rest=rest.plus(more) if rest else more)
        return replace(
            self,
            per_remainder=arith.add(self.per_remainder, wrap.per_remainder),
            per_quotient=arith.add(self.per_quotient, wrap.per_quotient),
            rest=rest.plus(wrap.rest) if rest and wrap.rest else rest or wrap.rest,
        )

    def with_rest(self, change: Callable[[Affine], Affine]) -> Wrap:
        return replace(self, rest=self.rest and change(self.rest))

    @property
    def source(self) -> tuple[int, Slot, Slot]:
        return self.axis, self.start, self.modulus


@dataclass(frozen=True)
class Affine(Form):
    """Element i is `offset + sum(i[k] * strides[k]) + indirect[i]`.

    Axes of size 1 have stride 0. `indirect` is 0, or a narrow tile whose integers may be shorter
    than `type`; `reason` says where it came from, and `wrap`, if known, what it equals.
    """

    shape: tuple[int, ...]
    type: ir.Type
    offset: Slot
    strides: tuple[Slot, ...]
    indirect: Slot = 0
    reason: Reason | None = None
    wrap: Wrap | None = None

    @classmethod
    def uniform(cls, scalar: Slot, type: ir.Type, shape: Sequence[int] = ()) -> Affine:
        return cls(tuple(shape), type, arith.known(scalar), (0,) * len(shape))

    @classmethod
    def opaque(cls, value: ir.Value, reason: Reason) -> Affine:
        """The form of any tile."""
        zero = cls.uniform(0, _ir.element_type(value), shape_of(value))
        return replace(zero, indirect=tiles.narrowest(value), reason=reason)

    def slots(self) -> list[Slot]:
        return [self.offset, *self.strides, self.indirect]

    def with_slots(self, slots: Sequence[Slot]) -> Self:
        offset, *strides, indirect = slots
        form = replace(self, offset=offset, strides=tuple(strides))
        if indirect == self.indirect:
            return form
        return replace(form, indirect=indirect, reason=self.reason or Reason.carried(), wrap=None)

    def number_type(self, position: int) -> ir.Type:
        return self.type

    def likely_to_change(self) -> Sequence[int]:
        return (0,)

    @property
    def arithmetic(self) -> Arithmetic:
        return Arithmetic(self.type)

    @property
    def moving_axes(self) -> list[int]:
        return [axis for axis, stride in enumerate(self.strides) if stride != 0]

    @property
    def is_uniform(self) -> bool:
        return self.indirect == 0 and not self.moving_axes

    @property
    def _lanes(self) -> Arithmetic:
        """The arithmetic of its elements in a tile, which cannot hold `index`."""
        return Arithmetic(ir.IntegerType.get_signless(self.arithmetic.width))

    def _widened(self, narrow: ir.Value) -> Expr:
        return Expr(narrow).cast("extsi", self._lanes.type)

    def _filled(self, scalar: Slot, like: ir.Value) -> Expr:
        value = as_value(self._lanes.convert(scalar), self._lanes.type)
        return Expr(_ir.splat(value, shape_of(like)))

    def _sum(self, a: Slot, b: Slot) -> Slot:
        if a == 0 or b == 0:
            return b if a == 0 else a
        left, right = tiles.broadcast_together(self._widened(a).value, self._widened(b).value)
        return (left + right).value

    def plus(self, other: Affine) -> Affine:
        add = self.arithmetic.add
        wrap = other.wrap if self.indirect == 0 else self.wrap
        if self.indirect != 0 and other.indirect != 0:
            wrap = self.wrap.plus(other) if self.wrap else other.wrap and other.wrap.plus(self)
        return replace(
            self,
            offset=add(self.offset, other.offset),
            strides=tuple(map(add, self.strides, other.strides)),
            indirect=self._sum(self.indirect, other.indirect),
            reason=other.reason or self.reason,
            wrap=wrap,
        )

    def times(self, factor: Slot) -> Affine:
        if factor == 0:
            return Affine.uniform(0, self.type, self.shape)
        indirect = self.indirect
        if indirect != 0 and factor != 1:
            indirect = (self._widened(indirect) * self._filled(factor, indirect)).value
        return replace(
            self,
            offset=self.arithmetic.mul(self.offset, factor),
            strides=tuple(self.arithmetic.mul(stride, factor) for stride in self.strides),
            indirect=indirect,
            wrap=self.wrap and self.wrap.scaled(factor),
        )

    def converted(self, type: ir.Type) -> Affine:
        """Sign-extended or truncated."""
        target, indirect = Arithmetic(type), self.indirect
        if indirect != 0 and Expr(indirect).width > target.width:
            indirect = Expr(indirect).cast("trunci", type).value
        return replace(
            self,
            type=type,
            offset=target.convert(self.offset),
            strides=tuple(map(target.convert, self.strides)),
            wrap=self.wrap and self.wrap.with_rest(lambda rest: rest.converted(type)),
            indirect=indirect,
        )

    def folded(self, axes: Sequence[int], reason: Reason, offset: bool = False) -> Affine:
        """The same tile, with some strides, and perhaps the offset, moved into `indirect`."""
        indirect = self.indirect
        for axis in axes:
            if self.strides[axis] != 0:
                steps = self._widened(tiles.positions(self.shape, axis))
                steps *= self._filled(self.strides[axis], steps.value)
                indirect = self._sum(indirect, steps.value)
        if offset:
            like = tiles.positions([1] * len(self.shape), 0) if indirect == 0 else indirect
            indirect = (self._widened(like) + self._filled(self.offset, like)).value
        if indirect == self.indirect:
            return self
        strides = tuple(0 if axis in axes else step for axis, step in enumerate(self.strides))
        start = 0 if offset else self.offset
        return Affine(self.shape, self.type, start, strides, indirect, self.reason or reason)

    def value(self) -> ir.Value:
        """The tile or scalar itself."""
        if not self.shape:
            return as_value(self._lanes.convert(self.offset), self._lanes.type)
        whole = self.folded(range(len(self.shape)), Reason.carried(), offset=True)
        return _ir.broadcast(whole.indirect, self.shape)

    def remapped(self, axes: tiles.AxisMap) -> Affine:
        wrap = self.wrap and self.wrap.with_rest(lambda rest: rest.remapped(axes))
        return replace(
            self,
            shape=tiles.remap(self.shape, axes, 1),
            strides=tiles.remap(self.strides, axes, 0),
            indirect=tiles.remap_tile(self.indirect, axes),
            wrap=wrap and replace(wrap, axis=axes.index(wrap.axis)),
        )

    def broadcast(self, shape: Sequence[int]) -> Affine:
        return replace(self, shape=tuple(shape), strides=self.strides or (0,) * len(shape))

    def reshaped(self, shape: Sequence[int], reason: Reason) -> Affine:
        if (axes := tiles.unit_axis_map(self.shape, shape)) is not None:
            return self.remapped(axes)
        form, strides = self, self._strides_in(shape)
        if strides is None:
            form, strides = self.folded(self.moving_axes, reason), [0] * len(shape)
        indirect = form.indirect
        if indirect != 0:
            indirect = _ir.reshape(_ir.broadcast(indirect, self.shape), shape)
        return replace(
            form, shape=tuple(shape), strides=tuple(strides), indirect=indirect, wrap=None
        )

    def _strides_in(self, shape: Sequence[int]) -> list[Slot] | None:
        """The strides of the same elements in another shape, if there are any."""
        old = [axis for axis in zip(self.shape, self.strides, strict=True) if axis[0] > 1]
        strides: list[Slot] = []
        left, stride = 1, 0  # what remains of the innermost axes, as one axis
        for size in reversed(shape):
            while left % size:
                outer_size, outer_stride = old.pop()
                if left == 1:
                    stride = outer_stride
                elif not isinstance(stride, int) or outer_stride != stride * left:
                    return None
                left *= outer_size
            strides.append(stride if size > 1 else 0)
            left, stride = left // size, self.arithmetic.mul(stride, size)
        return strides[::-1]

    def selected(self, condition: ir.Value, otherwise: Affine, reason: Reason) -> Affine:
        """Elements of this where a narrow tile of conditions holds, and else of the other."""
        axes = [k for k, stride in enumerate(self.strides) if stride != otherwise.strides[k]]
        a, b = (form.folded(axes, reason, offset=True) for form in (self, otherwise))
        flags, chosen, other = tiles.broadcast_together(condition, a.indirect, b.indirect)
        return replace(a, indirect=flags.select(chosen, other).value, reason=reason)


@dataclass(frozen=True)
class Pointer(Form):
    """The elements of `base` at `index`, which is of type `index`."""

    base: ir.Value
    index: Affine

    @classmethod
    def at_address(cls, address: Affine, element: ir.Type) -> Pointer:
        """Pointers to byte addresses, which are multiples of the element's size."""
        size, reason = element.width // 8, Reason.carried()
        uneven = [k for k, step in enumerate(address.strides) if not _divides(size, step)]
        address = address.folded(uneven, reason)
        if address.indirect != 0:
            address = address.folded((), reason, offset=True)
            shifted = Expr(address.indirect) >> size.bit_length() - 1
            address = replace(address, indirect=shifted.value)
        start = as_value(address.offset, address.type)
        base = tile.FromAddressOp(start, result=base_type(element)).result
        index = replace(address, offset=0).converted(ir.IndexType.get())
        return cls(base, replace(index, strides=tuple(arith.div(s, size) for s in index.strides)))

    def address(self) -> Affine:
        i64 = ir.IntegerType.get_signless(64)
        start = Affine.uniform(tile.AddressOfOp(self.base).result, i64, self.index.shape)
        return start.plus(self.index.converted(i64).times(self.base.type.element_type.width // 8))

    def slots(self) -> list[Slot]:
        return [*self.index.slots(), self.base]

    def with_slots(self, slots: Sequence[Slot]) -> Self:
        return replace(self, base=slots[-1], index=self.index.with_slots(slots[:-1]))

    def likely_to_change(self) -> Sequence[int]:
        return self.index.likely_to_change()


def base_type(element: ir.Type) -> ir.MemRefType:
    return ir.MemRefType.get([ir.ShapedType.get_dynamic_size()], element)


def _divides(size: int, step: Slot) -> bool:
    return size == 1 or (isinstance(step, int) and step % size == 0)
