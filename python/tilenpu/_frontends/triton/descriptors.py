"""Tensor descriptors and block pointers, as tiles of pointers under a mask."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_
from typing import Self

from tilenpu import _ir
from tilenpu._driver import Pass
from tilenpu._frontends.triton.calls import functions_of
from tilenpu._frontends.triton.forms import Form, Slot, choose
from tilenpu._frontends.triton.masks import NEAR
from tilenpu._frontends.triton.translator import (
    Translator,
    argument_name,
    kernel_body,
    start_function,
)
from tilenpu._ir.arith import Expr
from tilenpu._ir.control import branch
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects import erase, tt
from tilenpu_dialects.mlir import ir

PLAIN_DESCRIPTORS = "tt.plain_descriptors"


@dataclass(frozen=True)
class LowerDescriptors(Pass, name="tt-lower-descriptors"):
    """Rewrites accesses through tensor descriptors and block pointers as ordinary ones.

    Expects: functions of one block, with no calls.
    Guarantees: neither type is left. As on a GPU without TMA, a descriptor argument becomes a
    pointer, the shape and the strides as i64, whether to pad with NaN, and whether to round
    to tf32. In a module marked `tt.plain_descriptors` those two are taken to be false, and the
    last stride to be 1.
    """

    def run(self, module: ir.Operation) -> None:
        if are_plain := PLAIN_DESCRIPTORS in module.attributes:
            del module.attributes[PLAIN_DESCRIPTORS]
        for function in functions_of(module).values():
            values = [result for op in _ir.walk(function) for result in op.results]
            if any(map(_is_array, [*kernel_body(function).arguments, *values])):
                _Function().translate(function, are_plain)
                erase(function)


def _is_array(value: ir.Value) -> bool:
    return isinstance(value.type, tt.DescriptorType) or tt.is_block_pointer(value.type)


def _block_type(value: ir.Value) -> ir.RankedTensorType:
    return value.type.pointee if tt.is_block_pointer(value.type) else value.type.block


def _slot_types(array: ir.Value) -> list[ir.Type]:
    block = _block_type(array)
    element = block.element_type
    if isinstance(element, ir.IntegerType):
        element = ir.IntegerType.get_signless(element.width)
    i1, i64 = map(ir.IntegerType.get_signless, (1, 64))
    return [tt.PointerType.get(element), *[i64] * (2 * block.rank), i1, i1, *[i64] * block.rank]


@dataclass(frozen=True)
class _Array(Form):
    """A strided array, and the indices that those of an access are added to."""

    base: ir.Value
    shape: Sequence[ir.Value]
    strides: Sequence[ir.Value]
    pads_with_nan: ir.Value
    rounds_to_tf32: ir.Value
    origin: Sequence[ir.Value]

    @classmethod
    def of(cls, slots: Sequence[ir.Value]) -> Self:
        base, *rest = slots
        rank = (len(rest) - 2) // 3
        nan, rounds, *origin = rest[2 * rank :]
        return cls(base, rest[:rank], rest[rank : 2 * rank], nan, rounds, origin)

    def slots(self) -> list[Slot]:
        flags = [self.pads_with_nan, self.rounds_to_tf32]
        return [self.base, *self.shape, *self.strides, *flags, *self.origin]

    def with_slots(self, slots: Sequence[Slot]) -> Self:
        return self.of(slots)

    def reach(
        self, indices: Sequence[ir.Value], checked: Sequence[int]
    ) -> tuple[ir.Value, ir.Value | None]:
        """The pointers to the block with a vector of indices along each axis, and their mask."""
        shape = [index.type.shape[0] for index in indices]
        pointers, conditions = _splat(self.base, shape), []
        for axis, vector in enumerate(indices):
            line = [size if k == axis else 1 for k, size in enumerate(shape)]
            index = Expr(tt.ReshapeOp(vector, result=_ir.shaped(line, "i64")).result)
            offsets = index * Expr(_splat(self.strides[axis], line))
            pointers = tt.AddPtrOp(pointers, _broadcast(offsets.value, shape)).result
            if axis in checked:
                tests = index >= 0, index < Expr(_splat(self.shape[axis], line))
                for test in tests:
                    test.value.owner.attributes[NEAR] = ir.UnitAttr.get()
                is_inside = tests[0] & tests[1]
                conditions.append(Expr(_broadcast(is_inside.value, shape)))
        return pointers, reduce(and_, conditions).value if conditions else None


def _splat(scalar: ir.Value, shape: Sequence[int]) -> ir.Value:
    return tt.SplatOp(scalar, result=_ir.shaped(shape, scalar.type)).result


def _broadcast(value: ir.Value, shape: Sequence[int]) -> ir.Value:
    return tt.BroadcastOp(value, result=_ir.shaped(shape, _ir.element_type(value))).result


def _range(start: ir.Value, size: int) -> ir.Value:
    steps = tt.MakeRangeOp(start=0, end=size, result=_ir.shaped([size], "i32")).result
    return (Expr(steps).cast("extsi", "i64") + Expr(_splat(start, [size]))).value


def _load(array: _Array, pointers: ir.Value, mask: ir.Value | None) -> ir.Value:
    element = _ir.element_type(pointers).pointee
    other = _ir.constant(0, element)
    if isinstance(element, ir.FloatType):
        other = Expr(array.pads_with_nan).select(Expr(other).like(math.nan), Expr(other)).value
    padding = mask and _splat(other, pointers.type.shape)
    loaded = Expr(tt.LoadOp(pointers, mask, padding).result)
    if loaded.element != "f32" or _ir.constant_of(array.rounds_to_tf32) == 0:
        return loaded.value
    (rounded,) = branch(
        array.rounds_to_tf32,
        [loaded.value.type],
        lambda: [_to_tf32(loaded)],
        lambda: [loaded.value],
    )
    return rounded


def _to_tf32(value: Expr) -> ir.Value:
    """Rounds to 10 bits of mantissa, ties to even."""
    bits = value.cast("bitcast", "i32")
    rounded = (bits + 0xFFF + (bits >> 13 & 1)) & -0x2000
    return value.equals(value).select(rounded.cast("bitcast", "f32"), value).value


def _atomic_kind(op: tt.DescriptorReduceOp) -> tt.AtomicKind:
    element, name = op.desc.type.block.element_type, op.kind.name
    if isinstance(element, ir.FloatType):
        name = "FADD" if name == "ADD" else name
    elif element.is_unsigned and name in ("MIN", "MAX"):
        name = f"U{name}"
    if name not in tt.AtomicKind.__members__:
        raise UnsupportedError.at(op, f"a descriptor cannot reduce with '{name.lower()}'")
    return tt.AtomicKind[name]


class _Function(Translator):
    def translate(self, function: ir.OpView, are_plain: bool) -> None:
        old = kernel_body(function)
        expanded = list(map(_expand_argument, old.arguments))
        entry = start_function(function, [field for fields in expanded for field in fields])
        remaining = iter(entry.arguments)
        with ir.InsertionPoint(entry), function.location:
            for argument, fields in zip(old.arguments, expanded, strict=True):
                values = [next(remaining) for _ in fields]
                if _is_array(argument):
                    origin = [_ir.constant(0, "i64")] * _block_type(argument).rank
                    if are_plain:
                        values[-3:] = _ir.constant(1, "i64"), *[_ir.constant(False, "i1")] * 2
                    self.forms[argument] = _Array.of([*values, *origin])
                else:
                    self.values[argument] = values[0]
            ir.Operation.create("func.return", loc=self.translate_block(old).location)

    def has_form(self, old: ir.Value) -> bool:
        return _is_array(old)

    def has_value(self, old: ir.Value) -> bool:
        return not _is_array(old)

    def translate_op(self, op: ir.OpView) -> None:
        if len(op.results) == 1 and _is_array(op.results[0]):
            self.forms[op.results[0]] = self._array(op)
        elif len(op.operands) and _is_array(op.operands[0]):
            self._access(op)
        elif len(op.regions):
            operands = list(map(self.value, op.operands))
            attributes = dict(op.attributes.items())
            new = ir.Operation.create(op.name, op.results.types, operands, attributes, regions=1)
            (block,) = _ir.blocks_of(op)
            self.translate_region(block, new.regions[0], type(block.operations[-1]))
            self.values.update(zip(op.results, new.results, strict=True))
        else:
            _ir.clone(op, self.values)

    def _wide(self, olds: Sequence[ir.Value]) -> list[ir.Value]:
        return [Expr(self.value(old)).cast("extsi", "i64").value for old in olds]

    def _array(self, op: ir.OpView) -> Form:
        if isinstance(op, tt.MakeTensorDescriptorOp | tt.MakeTensorPtrOp):
            shape, strides = self._wide(op.shape), self._wide(op.strides)
            if isinstance(op, tt.MakeTensorPtrOp):
                nan, origin = False, self._wide(op.offsets)
            else:
                nan, origin = op.padding is tt.Padding.NAN, [_ir.constant(0, "i64")] * len(shape)
            flags = _ir.constant(nan, "i1"), _ir.constant(False, "i1")
            return _Array(self.value(op.base), shape, strides, *flags, origin)
        if isinstance(op, tt.AdvanceOp):
            array = self._array_of(op.ptr)
            moves = zip(array.origin, self._wide(op.offsets), strict=True)
            return replace(array, origin=[(Expr(a) + Expr(b)).value for a, b in moves])
        if _ir.name_of(op) == "arith.select":
            return choose(self.value(op.operands[0]), *map(self.form, op.operands[1:]))
        if _ir.name_of(op) == "ub.poison":
            return _Array.of([_ir.build("ub.poison", [], type) for type in _slot_types(op.result)])
        raise UnsupportedError.at(op, f"'{op.name}' cannot give a descriptor or a block pointer")

    def _array_of(self, old: ir.Value) -> _Array:
        array = self.form(old)
        assert isinstance(array, _Array)
        return array

    def _access(self, op: ir.OpView) -> None:
        array, sizes = self._array_of(op.operands[0]), _block_type(op.operands[0]).shape
        checked: Sequence[int] = range(len(sizes))
        if isinstance(op, tt.DescriptorGatherOp | tt.DescriptorScatterOp):
            rows, column = self._wide([op.rows, op.column])
            indices = [rows, _range(column, sizes[1])]
        elif isinstance(op, tt.LoadOp | tt.StoreOp):
            indices, checked = list(map(_range, array.origin, sizes)), op.boundary_check
            nan = getattr(op, "padding", None) is tt.Padding.NAN
            array = replace(array, pads_with_nan=_ir.constant(nan, "i1"))
        else:
            indices = list(map(_range, self._wide(op.indices), sizes))
        pointers, mask = array.reach(indices, checked)
        if len(op.results):
            loaded = _load(array, pointers, mask)
            self.values[op.result] = tt.ReshapeOp(loaded, result=op.result.type).result
            return
        source = self.value(op.value if isinstance(op, tt.StoreOp) else op.src)
        type = _ir.shaped(pointers.type.shape, _ir.element_type(source))
        block = tt.ReshapeOp(source, result=type).result
        if isinstance(op, tt.DescriptorReduceOp):
            kind, relaxed = _atomic_kind(op), tt.Ordering.RELAXED
            tt.AtomicRMWOp(pointers, block, mask, kind=kind, sem=relaxed, scope=tt.Scope.GPU)
        else:
            tt.StoreOp(pointers, block, mask)


def _expand_argument(argument: ir.BlockArgument) -> list[tuple[ir.Type, ir.Location]]:
    if not _is_array(argument):
        return [(argument.type, argument.location)]
    axes = range(_block_type(argument).rank)
    sizes = [f".{field}.{axis}" for field in ("shape", "stride") for axis in axes]
    suffixes = ["", *sizes, ".pads_with_nan", ".rounds_to_tf32"]
    names = [argument_name(argument, argument.arg_number) + suffix for suffix in suffixes]
    locations = [ir.Location.name(name, argument.location) for name in names]
    return list(zip(_slot_types(argument), locations, strict=False))
