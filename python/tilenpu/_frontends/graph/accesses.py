"""Builds a kernel's loads and stores, in the forms that DMA moves a row at a time."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tilenpu._analysis.symbolic import Monomial
from tilenpu._frontends.graph.expressions import ATOMICS, ONE, Axis, Load, Padding, Update
from tilenpu._frontends.graph.function import count_of, from_memory, to_memory
from tilenpu._frontends.graph.geometry import Geometry, transposed
from tilenpu._ir import build, constant, element_type, reshape, shaped, splat
from tilenpu._ir.arith import Expr, Index, index_value, is_number, maximum, minimum, mul, sub
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir


@dataclass(frozen=True)
class _TilePlace:
    """The address of a tile. A scalar is a tile of one element."""

    base: ir.Value
    offset: Index
    shape: list[int]
    strides: list[Index]
    lower: list[Index]
    upper: list[Index]
    indirect: ir.Value | None = None
    mask: ir.Value | None = None

    @property
    def is_bounded(self) -> bool:
        return not all(map(is_number, self.upper, self.shape))

    def operands(self) -> dict[str, Any]:
        has_lower = not all(is_number(bound, 0) for bound in self.lower)
        return {
            "base": self.base,
            "offset": index_value(self.offset),
            "strides": list(map(index_value, self.strides)),
            "lower": list(map(index_value, self.lower if has_lower else ())),
            "upper": list(map(index_value, self.upper if self.is_bounded else ())),
            "indirect": self.indirect,
            "mask": self.mask,
        }

    def read(self, other: ir.Value | None) -> ir.Value:
        type = shaped(self.shape, element_type(self.base))
        return tile.LoadOp(result=type, other=other, **self.operands()).result

    def read_every_other(self, other: ir.Value | None) -> ir.Value:
        """With a last stride of 2, whole rows and a split are faster than a burst an element."""
        pairs = replace(
            self,
            shape=[*self.shape[:-1], 2 * self.shape[-1]],
            strides=[*self.strides[:-1], 1],
            lower=[*self.lower[:-1], mul(self.lower[-1], 2)],
            upper=[*self.upper[:-1], sub(mul(self.upper[-1], 2), 1)],
        )
        return tile.SplitOp(reshape(pairs.read(other), [*self.shape, 2])).lhs


def load(node: Load, geometry: Geometry, is_written: bool) -> ir.Value:
    """`is_written` says whether the kernel also stores into the node's buffer."""
    axes = geometry.tiling.wide(node.axes)
    is_transposed = _runs_down_columns(node, axes, geometry) and not node.padding
    access = _access(node, axes[::-1] if is_transposed else axes, geometry)
    element = element_type(access.base)
    if not axes and not node.padding:
        stored = build("memref.load", [access.base, index_value(access.offset)], element)
        return from_memory(stored, node.type)
    # Arithmetic on what lies past the end must be harmless, and a factor needs zeros there.
    other = constant(0, element) if access.is_bounded else None
    if node.padding:
        access = _within(access, node.padding, axes, geometry)
        other = to_memory(Expr(geometry.value(node.padding.filler)))
    is_regular = access.indirect is None and access.mask is None
    if (
        is_number(access.strides[-1], 2)
        and element.width in (16, 32)
        and is_regular
        and not is_written
    ):
        stored = access.read_every_other(other)
    else:
        stored = access.read(other)
    if not axes:
        stored = build("tensor.extract", [stored, index_value(0)], element)
    return from_memory(transposed(stored) if is_transposed else stored, node.type)


def store(place: Load, value: ir.Value, geometry: Geometry) -> None:
    axes, stored = geometry.tiling.wide(place.axes), to_memory(Expr(value))
    if isinstance(place, Update):
        _update(place, stored if axes else splat(stored, [1]), axes, geometry)
        return
    if _runs_down_columns(place, axes, geometry):
        axes, stored = axes[::-1], transposed(stored)
    access = _access(place, axes, geometry)
    if axes:
        tile.StoreOp(value=stored, **access.operands())
    else:
        ir.Operation.create("memref.store", [], [stored, access.base, index_value(access.offset)])


def _update(place: Update, value: ir.Value, axes: Sequence[Axis], geometry: Geometry) -> None:
    assert place.padding
    access = _within(_access(place, axes, geometry), place.padding, axes, geometry)
    if place.combiner in ATOMICS:
        tile.AtomicOp(value=value, kind=ATOMICS[place.combiner], relaxed=True, **access.operands())
        return
    if place.combiner:
        old = access.read(constant(0, element_type(value)))
        value = Expr(old).apply(f"arith.{place.combiner}", Expr(value)).value
    tile.StoreOp(value=value, **access.operands())


def _runs_down_columns(place: Load, axes: Sequence[Axis], geometry: Geometry) -> bool:
    strides = list(map(place.offset.stride, axes))
    return (
        len(axes) == 2
        and None not in strides
        and strides[0] == ONE != strides[1]
        and geometry.tiling.is_whole_blocks(axes[0])
    )


def _access(place: Load, axes: Sequence[Axis], geometry: Geometry) -> _TilePlace:
    """Terms that are an axis times something uniform are strides, and the rest is indirect."""

    def is_regular(monomial: Monomial) -> bool:
        wide = [atom for atom in monomial if geometry.tiling.wide(atom.axes)]
        return not wide or (len(wide) == 1 and isinstance(wide[0], Axis))

    regular, indirect = place.offset.where(is_regular), None
    if (irregular := place.offset - regular).terms:
        offsets = geometry.polynomial(irregular, geometry.tiling.wide(irregular.axes))
        indirect = geometry.aligned(offsets, irregular.axes, axes)
    return _TilePlace(
        base=geometry.function.argument(place.buffer),
        offset=geometry.index(regular),
        shape=geometry.shape(axes) or [1],
        strides=[geometry.index(regular.factor_of(axis)) for axis in axes] or [1],
        lower=[0 for _ in axes] or [0],
        upper=list(map(geometry.left, axes)) or [1],
        indirect=indirect,
    )


def _within(
    access: _TilePlace, padding: Padding, axes: Sequence[Axis], geometry: Geometry
) -> _TilePlace:
    """A coordinate that moves forwards along one axis bounds that axis. Others make a mask."""
    lower, upper, masks = list(access.lower), list(access.upper), []
    for at, size in padding.bounds:
        moving = geometry.tiling.wide(at.axes)
        stride = at.stride(moving[0]) if len(moving) == 1 else None
        if stride is not None and (step := stride.number or 0) > 0:
            k, first = axes.index(moving[0]), geometry.index(at)
            lower[k] = maximum(lower[k], count_of(sub(0, first), step))
            upper[k] = minimum(upper[k], count_of(sub(geometry.index(size), first), step))
        else:
            position, limit = (Expr(geometry.polynomial(each, moving)) for each in (at, size))
            masks.append((position.compare("ult", limit).value, moving))
    if not masks:
        return replace(access, lower=lower, upper=upper)
    varying = geometry.tiling.wide(axis for _, moving in masks for axis in moving)
    inside = (Expr(geometry.widen(mask, moving, varying)) for mask, moving in masks)
    mask = functools.reduce(Expr.__and__, inside).value
    mask = geometry.aligned(mask, varying, axes) if varying else splat(mask, [1] * len(lower))
    return replace(access, lower=lower, upper=upper, mask=mask)
