"""The pass that replaces tiles of pointers by strided, bounded accesses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tilenpu import _ir
from tilenpu._driver import Pass
from tilenpu._frontends.triton import analysis, memory, operations, ranks
from tilenpu._frontends.triton.affine import Affine, Pointer, base_type
from tilenpu._frontends.triton.calls import functions_of
from tilenpu._frontends.triton.masks import Mask
from tilenpu._frontends.triton.reasons import Reason
from tilenpu._frontends.triton.translator import (
    Translator,
    argument_name,
    kernel_body,
    start_function,
)
from tilenpu._support.errors import CompileError
from tilenpu_dialects import erase, tile, tt
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


@dataclass(frozen=True)
class LowerPointers(Pass, name="tt-lower-pointers"):
    """Turns Triton's functions into `tile` kernels, by address and mask analysis.

    Every pointer is a base, a scalar offset, strides and perhaps a tile of further offsets, and
    every mask is a box and perhaps a further tile. A remark explains each such tile.

    Expects: functions of one block, with no calls, descriptors or block pointers.
    Guarantees: no `tt` op. The arithmetic that only fed addresses is left dead.
    """

    def run(self, module: ir.Operation) -> None:
        for function in functions_of(module).values():
            if tile.KERNEL not in function.attributes:
                _Kernel(function).translate()
                erase(function)


class _Kernel(Translator):
    def __init__(self, function: ir.OpView) -> None:
        super().__init__()
        self._function = function
        self._addressing = analysis.addressing_tiles(function)

    def translate(self) -> None:
        old = kernel_body(self._function)
        names = [ir.StringAttr.get(argument_name(each, each.arg_number)) for each in old.arguments]
        labels = ir.ArrayAttr.get([ir.DictAttr.get({tile.ARGUMENT_NAME: name}) for name in names])
        arguments = [(_argument_type(argument), argument.location) for argument in old.arguments]
        attributes = {tile.KERNEL: ir.UnitAttr.get(), "arg_attrs": labels}
        entry = start_function(self._function, arguments, **attributes)
        for before, after in zip(old.arguments, entry.arguments, strict=True):
            if tt.is_pointer(before.type):
                self.forms[before] = Pointer(after, Affine.uniform(0, ir.IndexType.get()))
            else:
                self.values[before] = after
        with ir.InsertionPoint(entry):
            ir.Operation.create("func.return", loc=self.translate_block(old).location)

    def has_form(self, old: ir.Value) -> bool:
        return old in self._addressing or tt.is_pointer(old.type)

    def has_value(self, old: ir.Value) -> bool:
        return not tt.is_pointer(old.type)

    def value(self, old: ir.Value) -> ir.Value:
        """As data, a pointer is its address."""
        value = self.values.get(old)
        return self.form(old).address().value() if value is None else value

    def form(self, old: ir.Value) -> Any:
        return self.forms.get(old) or self._opaque(old)

    def _opaque(self, old: ir.Value) -> Any:
        return _plain_form(self.values[old], Reason.of(_ir.producer(old)))

    def _continues_an_integer(self, op: ir.OpView) -> bool:
        """A form counts whole elements, but as data an address keeps its low bits too."""
        pointers = [operand for operand in op.operands if tt.is_pointer(operand.type)]
        return not pointers or any(pointer in self.values for pointer in pointers)

    def translate_op(self, op: ir.OpView) -> None:
        results = list(op.results)
        if isinstance(op, tt.IntToPtrOp) and (workspace := _workspace_of(op)) is not None:
            self.forms[results[0]] = Pointer(workspace, Affine.uniform(0, ir.IndexType.get()))
            return
        if ranks.is_between_ranks(op):
            ranks.translate(self, op)
            return
        rule = analysis.rule_for(op)
        if rule and tt.is_pointer(results[0].type):
            self.forms[results[0]] = rule(self, op)
            if self._continues_an_integer(op):
                (self.values[results[0]],) = operations.translate(self, op)
            return
        is_access = isinstance(op, tt.MemoryOp)
        values = (memory if is_access else operations).translate(self, op)
        for old, new in zip(results, values, strict=True):
            if tt.is_pointer(old.type):
                address = _plain_form(new, Reason.of(op))
                self.forms[old] = Pointer.at_address(address, analysis.stored_type(old.type))
            self.values[old] = new
        if rule and results[0] in self._addressing:
            self.forms[results[0]] = rule(self, op) or self._opaque(results[0])


def _workspace_of(cast: tt.IntToPtrOp) -> ir.Value | None:
    call = _ir.producer(cast.operands[0])
    if not (isinstance(call, tt.ExternElementwiseOp) and call.symbol == operations.WORKSPACE):
        return None
    if (size := _ir.constant_of(call.operands[0])) is None:
        raise CompileError.at(call, "the size of a buffer must be a constant")
    type = ir.MemRefType.get([int(size)], analysis.stored_type(cast.result.type))
    return tile.WorkspaceOp(result=type).result


def _plain_form(value: ir.Value, reason: Reason) -> Any:
    """The form of a value about whose origin nothing is known."""
    element, shape = _ir.element_type(value), shape_of(value)
    is_mask = element.width == 1
    if shape and not _ir.is_splat(value):
        return Mask.opaque(value, reason) if is_mask else Affine.opaque(value, reason)
    number = _ir.constant_of(value)
    scalar = int(number) if number is not None else value.owner.operands[0] if shape else value
    return Mask.uniform(scalar, shape) if is_mask else Affine.uniform(scalar, element, shape)


def _argument_type(argument: ir.BlockArgument) -> ir.Type:
    if _ir.is_tile(argument):
        raise CompileError.at(argument, "a kernel takes pointers and scalars, not tiles")
    return (
        base_type(analysis.stored_type(argument.type))
        if tt.is_pointer(argument.type)
        else argument.type
    )
