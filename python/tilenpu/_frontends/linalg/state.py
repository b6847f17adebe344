"""What is known of a kernel's memrefs and tensors at each point of its translation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tilenpu import _ir
from tilenpu._analysis.layout import slice_of
from tilenpu._frontends.linalg.generic import as_result, as_scalar
from tilenpu._frontends.linalg.locals import Locals
from tilenpu._frontends.linalg.views import (
    Frame,
    Global,
    Local,
    Slice,
    unsupported,
)
from tilenpu._frontends.triton.translator import Translator
from tilenpu._ir import is_memref
from tilenpu._ir.arith import Index, known
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

View = Global | Local


def is_view(value: ir.Value) -> bool:
    """Memrefs and dynamic tensors have no counterpart among tiles."""
    type = value.type
    return isinstance(type, ir.ShapedType) and (is_memref(value) or not type.has_static_shape)


def touches_views(op: ir.OpView) -> bool:
    return any(map(is_view, op.operands)) or any(map(is_view, op.results))


def refuse_views(ops: Sequence[ir.OpView]) -> None:
    for op in ops:
        for value in filter(is_view, (*op.operands, *op.results)):
            with op.location:
                raise unsupported(
                    f"'{_ir.name_of(op)}' on {value.type} is not supported in a kernel"
                )


class KernelState(Translator):
    """The new value of a local buffer is what it holds at the insertion point."""

    def __init__(self, function: ir.OpView) -> None:
        super().__init__()
        self.function = function
        self.locals = Locals(list(_ir.walk(function)))
        self._parts: dict[ir.Value, Local] = {}

    def has_form(self, old: ir.Value) -> bool:
        return is_memref(old) and old not in self.locals.tiles

    def has_value(self, old: ir.Value) -> bool:
        return not self.has_form(old)

    def variables(self, op: ir.OpView) -> list[ir.Value]:
        return list(self.locals.changed_by.get(op.operation, ()))

    def value(self, old: ir.Value) -> ir.Value:
        if _ir.is_tile(old) and is_view(old):
            raise unsupported(f"a loop or a branch cannot carry {old.type}, which is not static")
        return self.values[old]

    def view(self, old: ir.Value) -> Any:
        if is_view(old):
            return self._parts.get(old) or self.forms[old]
        return Local.whole(old, shape_of(old))

    def bind(self, old: ir.Value, view: View) -> None:
        if isinstance(view, Local):
            self._parts[old] = view
        else:
            self.forms[old] = view

    def define(self, old: ir.Value, framed: ir.Value, frame: Frame) -> None:
        """Makes a tile, or the box of it that a frame has, the value of an old tensor."""
        self._parts[old] = Local.framed(old, frame)
        self.values[old] = framed if is_view(old) else as_result(framed, old.type)

    def contents(self, view: Local) -> ir.Value:
        value = self.values[view.root]
        return value if shape_of(value) else _ir.splat(as_scalar(value), [1])

    def indices(self, olds: Sequence[Index]) -> list[Index]:
        return [old if isinstance(old, int) else known(self.values[old]) for old in olds]

    def slice(self, op: ir.OpView) -> Slice:
        offsets, sizes, steps = map(self.indices, slice_of(op))
        return offsets, sizes, steps

    def frame(self, *views: View) -> Frame:
        """Global memory can be reached in any frame, but a tile is cheapest in its own."""
        return next((view for view in views if isinstance(view, Local)), views[0]).frame()

    def read(self, view: View, frame: Frame) -> ir.Value:
        if isinstance(view, Global):
            return view.load(frame)
        return frame.take(view.read(self.contents(view)), view.frame())

    def write(self, view: View, value: ir.Value, frame: Frame) -> None:
        if isinstance(view, Local):
            framed = view.frame().take(value, frame)
            self.values[view.root] = view.written(self.contents(view), framed)
        elif frame.is_full and math.prod(frame.shape) == 1:
            ir.Operation.create("memref.store", operands=[as_scalar(value), *view.address([])])
        else:
            tile.StoreOp(**view.operands(frame), value=value)
