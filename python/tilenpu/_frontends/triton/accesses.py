"""Builds the accesses of `tile` from the forms of a pointer and a mask."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tilenpu import _ir
from tilenpu._analysis.integers import symbolic
from tilenpu._builders.views import repeat
from tilenpu._driver import remark
from tilenpu._frontends.triton import tiles
from tilenpu._frontends.triton.affine import Pointer, Wrap
from tilenpu._frontends.triton.forms import Slot, as_value
from tilenpu._frontends.triton.masks import Mask
from tilenpu._frontends.triton.scalars import Arithmetic, all_of, index_if, indices, less
from tilenpu._ir import arith
from tilenpu._ir.arith import Expr, index_value
from tilenpu._ir.control import branch
from tilenpu_dialects import tile
from tilenpu_dialects.hivm.granules import BLOCK_BITS
from tilenpu_dialects.mlir import ir

Build = Callable[[], list[ir.Value]]

_LONG_TILE = 128
_FILLED = ("f16", "bf16", "f32", "i16", "i32")


@dataclass(frozen=True)
class Place:
    """The elements that an access reaches."""

    pointer: Pointer
    mask: Mask

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mask.shape

    def with_index(self, **changes: Any) -> Place:
        index = replace(self.pointer.index, **changes)
        return replace(self, pointer=replace(self.pointer, index=index))

    def is_regular(self, axis: int) -> bool:
        """Whether a stride and bounds say all that there is to say about an axis."""
        irregular = (self.pointer.index.indirect, self.mask.residual)
        return not any(tiles.varies(slot, axis) for slot in irregular)

    def axes_with_stride(self, test: Callable[[int], bool]) -> list[int]:
        return [
            axis
            for axis, stride in enumerate(self.pointer.index.strides)
            if isinstance(stride, int) and test(stride)
            if self.shape[axis] > 1 and self.is_regular(axis)
        ]

    def mirrored(self, axis: int) -> Place:
        """The same elements in the opposite order along a regular axis."""
        index, mask, size = self.pointer.index, self.mask, self.shape[axis]
        stride = index.strides[axis]
        lower, upper = arith.sub(size, mask.upper[axis]), arith.sub(size, mask.lower[axis])
        mask = replace(
            mask, lower=_set(mask.lower, axis, lower), upper=_set(mask.upper, axis, upper)
        )
        return replace(self, mask=mask).with_index(
            offset=arith.dot([size - 1], [stride], index.offset),
            strides=_set(index.strides, axis, -stride),
        )

    def collapsed(self, axis: int) -> Place:
        """One slice along a regular axis of stride 0, accessed if any of them is."""
        mask = self.mask
        end = arith.minimum(mask.upper[axis], self.shape[axis])
        is_reached = less(arith.maximum(mask.lower[axis], 0), end)
        shape = _set(self.shape, axis, 1)
        mask = replace(
            mask,
            shape=shape,
            condition=all_of(mask.condition, is_reached),
            lower=_set(mask.lower, axis, 0),
            upper=_set(mask.upper, axis, 1),
        )
        return replace(self, mask=mask).with_index(shape=shape)

    def operands(self) -> dict[str, Any]:
        """The addressing operands of a `tile` access."""
        index, mask = self.pointer.index, self.mask
        upper = _set(mask.upper, 0, index_if(mask.condition, mask.upper[0])) if self.shape else ()
        indirect = None if index.indirect == 0 else Expr(index.indirect)
        if indirect and indirect.width < 32:
            indirect = indirect.cast("extsi", "i32")
        return {
            "base": self.pointer.base,
            "offset": index_value(index.offset),
            "strides": list(map(index_value, index.strides)),
            "lower": list(map(index_value, mask.lower)) if any(b != 0 for b in mask.lower) else [],
            "upper": list(map(index_value, upper)) if upper != self.shape else [],
            "indirect": indirect and indirect.value,
            "mask": None if mask.residual == 1 else mask.residual,
        }


def _set(items: tuple[Any, ...], position: int, item: Any) -> tuple[Any, ...]:
    return (*items[:position], item, *items[position + 1 :])


def load(place: Place, other: ir.Value, flags: ir.Value | None) -> ir.Value:
    """Reads a tile or a scalar. `other` is what masked elements are, and `flags` is the mask."""
    if not place.shape:
        address = [place.pointer.base, index_value(place.pointer.index.offset)]
        return _either(
            place.mask.condition,
            [other.type],
            lambda: [_ir.build("memref.load", address, other.type)],
            lambda: [other],
        )[0]
    wrap = place.pointer.index.wrap
    if wrap and _reads_in_groups(place, wrap) and _ir.is_splat(other):
        return _load_groups(place, wrap, other, flags)
    return _load_tile(place, other, flags)


def _load_tile(place: Place, other: ir.Value, flags: ir.Value | None) -> ir.Value:
    element = _ir.element_type(other)
    repeated = place.axes_with_stride(lambda stride: stride == 0)
    can_pad = _ir.is_splat(other) and not any(map(place.mask.is_bounded, repeated))
    padding = _ir.splat_scalar(other) if can_pad and not place.mask.is_everything else None

    def read(part: Place) -> list[ir.Value]:
        for axis in repeated:
            part = part.collapsed(axis)
        part, flip = _forwards(part)
        type = _ir.shaped(part.shape, element)
        loaded = tile.LoadOp(**part.operands(), other=padding, result=type).result
        return [_ir.broadcast(flip(loaded), place.shape)]

    (loaded,) = _in_parts("load", place, [other.type], read)
    if can_pad or flags is None:
        return loaded
    return Expr(flags).select(Expr(loaded), Expr(other)).value


def _reads_in_groups(place: Place, wrap: Wrap) -> bool:
    """Whether neighbours along an axis of a matrix read one element, as for packed weights."""
    return (
        len(place.shape) == 2
        and wrap.per_remainder == 0
        and place.pointer.index.strides[wrap.axis] == 0
        and not tiles.varies(place.mask.residual, wrap.axis)
    )


def _load_groups(place: Place, wrap: Wrap, other: ir.Value, flags: ir.Value | None) -> ir.Value:
    """Reads the element of each group once, if the tile starts where a group does."""
    size, modulus = place.shape[wrap.axis], wrap.modulus
    if isinstance(modulus, int) and modulus > 0 and wrap.is_natural:
        count = min(modulus, size)
        is_aligned = math.gcd(modulus, size, symbolic(wrap.start, wraps=False).factor) == count
        if is_aligned and _can_repeat(place, wrap.axis, count):
            return _repeated(place, wrap, count, other, flags)
    element = _ir.element_type(other)
    counts = [size] if place.shape[1 - wrap.axis] > 1 else []
    if isinstance(modulus, int):
        counts = [min(modulus, size)] if modulus >= size or size % max(modulus, 1) == 0 else []
    elif isinstance(element, ir.IntegerType):  # which may hold fields of 4 or 8 bits
        counts = [n for n in (element.width // 4, element.width // 8) if size % max(n, 1) == 0]
        counts = counts or [size]
    start, modulus = map(indices().convert, (wrap.start, modulus))
    room = arith.sub(modulus, arith.rem(start, arith.maximum(modulus, 1)))

    def by_first_that_holds(counts: list[int]) -> list[ir.Value]:
        if not counts:
            return [_load_tile(place, other, flags)]
        count, *others = counts
        is_exact = 1 if count == size else less(modulus, count + 1)
        return _either(
            all_of(less(-1, start), less(count - 1, room), is_exact),
            [other.type],
            lambda: [_repeated(place, wrap, count, other, flags)],
            lambda: by_first_that_holds(others),
        )

    return by_first_that_holds([n for n in counts if n > 1 and _can_repeat(place, wrap.axis, n)])[0]


def _can_repeat(place: Place, axis: int, count: int) -> bool:
    """The vector unit repeats whole blocks, or else the rows of the transposed tile."""
    bits = _ir.element_type(place.pointer.base).width
    return count == place.shape[axis] or count * bits >= BLOCK_BITS or place.shape[1 - axis] > 1


def _repeated(
    place: Place, wrap: Wrap, count: int, other: ir.Value, flags: ir.Value | None
) -> ir.Value:
    axis, index, mask = wrap.axis, place.pointer.index, place.mask
    shape = _set(place.shape, axis, place.shape[axis] // count)
    start, modulus = map(indices().convert, (wrap.start, wrap.modulus))
    offset = arith.dot([arith.div(start, modulus)], [wrap.per_quotient], index.offset)
    lower = arith.maximum(mask.lower[axis], 0)
    upper = arith.minimum(mask.upper[axis], place.shape[axis])
    groups = replace(
        mask,
        shape=shape,
        lower=_set(mask.lower, axis, arith.div(lower, count)),
        upper=_set(mask.upper, axis, arith.div(arith.add(upper, count - 1), count)),
    )
    if shape[axis] == 1 or lower != 0:
        groups = replace(groups, condition=all_of(mask.condition, less(lower, upper)))
    if shape[axis] == 1:
        groups = replace(groups, lower=_set(mask.lower, axis, 0), upper=_set(mask.upper, axis, 1))
    distinct = replace(place, mask=groups).with_index(
        shape=shape,
        offset=offset,
        strides=_set(index.strides, axis, wrap.per_quotient if shape[axis] > 1 else 0),
        indirect=wrap.rest.indirect if wrap.rest else 0,
        reason=wrap.rest.reason if wrap.rest else None,
        wrap=None,
    )
    is_exact = not mask.is_bounded(axis) and not any(
        map(mask.is_bounded, distinct.axes_with_stride(lambda stride: stride == 0))
    )
    padding = _ir.splat(_ir.splat_scalar(other), shape)
    whole = repeat(_load_tile(distinct, padding, None), axis, count)
    return (
        whole if is_exact or flags is None else Expr(flags).select(Expr(whole), Expr(other)).value
    )


def store(place: Place, value: ir.Value) -> None:
    def write(part: Place) -> list[ir.Value]:
        if part.shape:
            part, flip = _forwards(part)
            tile.StoreOp(**part.operands(), value=flip(value))
        else:
            address = [part.pointer.base, index_value(part.pointer.index.offset)]
            ir.Operation.create("memref.store", operands=[value, *address])
        return []

    if place.shape:
        _in_parts("store", place, [], write)
    else:
        _either(place.mask.condition, [], lambda: write(place), list)


def atomic(
    place: Place, kind: tile.AtomicKind, value: ir.Value, expected: ir.Value | None, relaxed: bool
) -> ir.Value:
    def update(part: Place) -> list[ir.Value]:
        op = tile.AtomicOp(
            **part.operands(), kind=kind, value=value, expected=expected, relaxed=relaxed
        )
        return [op.result]

    if place.shape:
        return _in_parts("atomic", place, [value.type], update)[0]
    return _either(
        place.mask.condition,
        [value.type],
        lambda: update(place),
        lambda: [_ir.constant(0, value.type)],
    )[0]


def _either(condition: Slot, types: list[ir.Type], chosen: Build, other: Build) -> list[ir.Value]:
    if isinstance(condition, int):
        return chosen() if condition else other()
    return branch(condition, types, chosen, other)


def _forwards(place: Place) -> tuple[Place, Callable[[ir.Value], ir.Value]]:
    """The place with its constant strides made positive, and what that does to a tile."""
    axes = place.axes_with_stride(lambda stride: stride < 0)
    for axis in axes:
        place = place.mirrored(axis)

    def flip(value: ir.Value) -> ir.Value:
        for axis in axes:
            value = tile.FlipOp(value, axis=axis).result
        return value

    return place, flip


def _in_parts(
    verb: str,
    place: Place,
    types: list[ir.Type],
    access: Callable[[Place], list[ir.Value]],
    when: str = "",
) -> list[ir.Value]:
    """Accesses a place, testing at run time for the cases that plain copies can serve."""
    mask, wrap = place.mask, place.pointer.index.wrap
    if mask.residual != 1 and mask.certain != 0:
        whole = replace(place, mask=replace(mask, residual=1))
        ragged = replace(place, mask=replace(mask, certain=0))
        return _either(
            mask.certain,
            types,
            lambda: _in_parts(verb, whole, types, access, when),
            lambda: _in_parts(verb, ragged, types, access, " in a tile that is partly masked"),
        )
    if wrap is None or wrap.rest or _is_flat_run(verb, place, wrap):
        _explain(verb, place, when)
        return access(place)
    general = place.with_index(wrap=None)
    split = _Split(place, wrap)
    if split.fits != 0:
        when = " when its index wraps twice or is negative"
    return _either(
        split.fits,
        types,
        lambda: split.join([_in_parts(verb, part, types, access) for part in split.parts()]),
        lambda: _in_parts(verb, general, types, access, when),
    )


def _is_flat_run(verb: str, place: Place, wrap: Wrap) -> bool:
    """Whether `tile-copy-runs` can move the tile, which it does however often the index wraps."""
    length, element = place.shape[-1], _ir.element_type(place.pointer.base)
    strides = (place.pointer.index.strides[wrap.axis], wrap.per_remainder)
    step = sum(strides) if all(isinstance(each, int) for each in strides) else None
    return (
        _ir.long_axes(place.shape) == (length,)
        and length >= _LONG_TILE
        and place.mask.residual == 1
        and (verb, step) in (("load", 0), ("load", 1), ("store", 1))
        and str(element) in (_FILLED if step == 0 else (*_FILLED, "i8", "i64"))
    )


class _Split:
    """An axis whose index wraps once at most, as the lanes before the wrap and those after it."""

    def __init__(self, place: Place, wrap: Wrap) -> None:
        self._place, self._wrap = place, wrap
        start, self._modulus = map(indices().convert, (wrap.start, wrap.modulus))
        is_positive = all_of(less(-1, start), less(0, self._modulus))
        divisor = arith.maximum(self._modulus, 1)
        self._quotient, self._remainder = arith.div(start, divisor), arith.rem(start, divisor)
        self._boundary = arith.sub(self._modulus, self._remainder)
        lanes = arith.minimum(place.mask.upper[wrap.axis], place.shape[wrap.axis])
        reach = arith.add(self._boundary, self._modulus)
        self.fits = all_of(is_positive, less(arith.sub(lanes, 1), reach))
        if isinstance(self._modulus, int) and 2 * self._modulus < place.shape[wrap.axis]:
            self.fits = 0

    def parts(self) -> list[Place]:
        axis, mask = self._wrap.axis, self._place.mask
        first = self._part(self._remainder, self._quotient, mask.within(axis, upper=self._boundary))
        if isinstance(self._boundary, int) and self._boundary >= mask.shape[axis]:
            return [first]
        remainder = arith.sub(self._remainder, self._modulus)
        rest = mask.within(axis, lower=self._boundary)
        return [first, self._part(remainder, arith.add(self._quotient, 1), rest)]

    def _part(self, remainder: Slot, quotient: Slot, mask: Mask) -> Place:
        wrap, index = self._wrap, self._place.pointer.index
        scales = [wrap.per_remainder, wrap.per_quotient]
        stride = arith.add(index.strides[wrap.axis], wrap.per_remainder)
        return replace(self._place, mask=mask).with_index(
            offset=arith.dot([remainder, quotient], scales, index.offset),
            strides=_set(index.strides, wrap.axis, stride),
            indirect=0,
            wrap=None,
        )

    def join(self, results: list[list[ir.Value]]) -> list[ir.Value]:
        if len(results) == 1 or not results[0]:
            return results[0]
        shape, axis = self._place.shape, self._wrap.axis
        lanes = tiles.positions(shape, axis)
        i32 = _ir.element_type(lanes)
        count = Arithmetic(i32).convert(arith.minimum(self._boundary, shape[axis]))
        is_first = Expr(lanes) < Expr(_ir.splat(as_value(count, i32), lanes.type.shape))
        (first,), (second,) = results
        return [Expr(_ir.broadcast(is_first.value, shape)).select(Expr(first), Expr(second)).value]


def _explain(verb: str, place: Place, when: str) -> None:
    axes = [axis for axis, size in enumerate(place.shape) if size > 1]
    if all(map(place.is_regular, axes)):
        return
    how = "one row" if place.is_regular(axes[-1]) else "one element"
    index, last = place.pointer.index, max(k for k in axes if not place.is_regular(k))
    if tiles.varies(index.indirect, last):
        why = f"its addresses depend on {index.reason}"
    else:
        why = f"its mask depends on {place.mask.reason}"
    remark(ir.Location.current, f"this {verb} moves {how} at a time{when}, because {why}")
