"""Address and mask analysis: the form of an op's result, from the forms of its operands.

A rule returns None where it sees no structure, and the result's form is then the tile itself.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, cast

from tilenpu import _ir
from tilenpu._analysis.control_flow import slots_of
from tilenpu._analysis.signs import is_natural
from tilenpu._frontends.triton import tiles
from tilenpu._frontends.triton.affine import Affine, Pointer, Wrap, base_type
from tilenpu._frontends.triton.forms import Form, as_value, choose
from tilenpu._frontends.triton.masks import Mask
from tilenpu._frontends.triton.reasons import Reason
from tilenpu._ir.arith import predicate_of
from tilenpu_dialects import tile, tt
from tilenpu_dialects.base.types import element_of
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_KEEP_SIGNS = (
    *("arith.addi", "arith.muli", "arith.extsi"),
    *("tt.splat", "tt.expand_dims", "tt.reshape", "tt.broadcast"),
)


class Known(Protocol):
    """What the old function's values have become."""

    def value(self, old: ir.Value) -> ir.Value: ...

    def form(self, old: ir.Value) -> Any: ...


def stored_type(pointers: ir.Type) -> ir.Type:
    """What memory holds behind a pointer: a byte for a bool, and an address for a pointer."""
    pointee = element_of(pointers).pointee
    if tt.is_pointer(pointee):
        return ir.IntegerType.get_signless(64)
    return ir.IntegerType.get_signless(8) if pointee.width == 1 else pointee


def _is_mask(value: ir.Value) -> bool:
    return str(_ir.element_type(value)) == "i1"


def _make_range(known: Known, op: tt.MakeRangeOp) -> Form:
    size = op.end - op.start
    return Affine((size,), _ir.element_type(op.result), op.start, (int(size > 1),))


def _splat(known: Known, op: tt.SplatOp) -> Any:
    form, shape = known.form(op.src), shape_of(op.result)
    if isinstance(form, Mask):
        return Mask.uniform(form.condition, shape)
    return _rearranged(form, lambda form: form.broadcast(shape))


def _rearranged(form: Any, change: Callable[[Any], Any]) -> Any:
    return replace(form, index=change(form.index)) if isinstance(form, Pointer) else change(form)


def _broadcast(known: Known, op: tt.BroadcastOp) -> Any:
    return _rearranged(known.form(op.src), lambda form: form.broadcast(shape_of(op.result)))


def _transpose(known: Known, op: tt.TransOp) -> Any:
    return _rearranged(known.form(op.src), lambda form: form.remapped(op.order))


def _reshape(known: Known, op: tt.ReshapeOp) -> Any:
    source, shape = known.form(op.src), shape_of(op.result)
    if not isinstance(source, Mask):
        return _rearranged(source, lambda form: form.reshaped(shape, Reason.of(op)))
    if (axes := tiles.unit_axis_map(source.shape, shape)) is not None:
        return source.remapped(axes)
    return Mask.uniform(source.condition, shape) if source.is_uniform else None


def _add(known: Known, op: ir.OpView) -> Any:
    lhs, rhs = map(known.form, op.operands)
    return lhs.plus(rhs.times(-1) if _ir.name_of(op) == "arith.subi" else rhs)


def _multiply(known: Known, op: ir.OpView) -> Form | None:
    factor, other = sorted(map(known.form, op.operands), key=lambda form: not form.is_uniform)
    return other.times(factor.offset) if factor.is_uniform else None


def _shift_left(known: Known, op: ir.OpView) -> Any:
    source, amount = map(known.form, op.operands)
    is_constant = amount.is_uniform and isinstance(amount.offset, int)
    if is_constant and 0 <= amount.offset < source.type.width - 1:
        return source.times(1 << amount.offset)
    return None


def _divide(known: Known, op: ir.OpView) -> Form | None:
    source, divisor = map(known.form, op.operands)
    if source.reason and source.indirect != 0:
        return Affine.opaque(known.value(op.result), source.reason)
    if not divisor.is_uniform:
        return None
    if source.is_uniform:
        return _on_scalars(known, op)
    axis, *others = source.moving_axes
    if others or source.strides[axis] != 1:
        return None
    wrap = Wrap(axis, source.offset, divisor.offset, is_natural_ramp(op.operands[0]))
    is_remainder = _ir.name_of(op) == "arith.remsi"
    wrap = replace(wrap, per_remainder=int(is_remainder), per_quotient=int(not is_remainder))
    form = Affine.opaque(known.value(op.result), Reason.of(op))
    is_narrow = all(size == 1 for k, size in enumerate(form.shape) if k != axis)
    return replace(form, wrap=wrap) if is_narrow else None


def is_natural_ramp(ramp: ir.Value) -> bool:
    """Whether a tile of the old function is sums and products of what cannot be negative."""
    op = _ir.producer(ramp)
    if not _ir.is_tile(ramp) or _ir.is_splat(ramp):
        return is_natural(ramp, divisors_are_positive=True)
    if isinstance(op, tt.MakeRangeOp):
        return bool(op.start >= 0)
    return op is not None and op.name in _KEEP_SIGNS and all(map(is_natural_ramp, op.operands))


def _on_scalars(known: Known, op: ir.OpView) -> Form:
    """An op on tiles that are each filled with one number."""
    forms = list(map(known.form, op.operands))
    scalars = [as_value(form.offset, form.type) for form in forms]
    (result,) = _ir.recreate(op, scalars, [_ir.element_type(op.result)])
    return Affine.uniform(result, result.type, forms[0].shape)


def _convert(known: Known, op: ir.OpView) -> Any:
    if _is_mask(op.operands[0]):
        return None
    return known.form(op.operands[0]).converted(_ir.element_type(op.result))


def _compare(known: Known, op: ir.OpView) -> Form | None:
    lhs, rhs = map(known.form, op.operands)
    if not isinstance(lhs, Affine) or lhs.type.width < 32:
        return None
    result = known.value(op.result)
    match predicate_of(op):
        case "slt" | "sle" as predicate:
            return Mask.below(lhs, rhs, predicate == "sle", result)
        case "sgt" | "sge" as predicate:
            return Mask.below(rhs, lhs, predicate == "sge", result)
        case "ne" if _ir.constant_of(op.operands[1]) == 0:
            choice = _ir.producer(op.operands[0])  # as in `tl.where(flags, 1, 0).to(tl.int1)`
            if choice is not None and _is_flag_as_number(choice):
                return cast(Mask, known.form(choice.operands[0]))
        case "eq":
            at_most = Mask.below(lhs, rhs, True, result)
            if at_most.residual == 1:
                return at_most.both(Mask.below(rhs, lhs, True, result))
    return None


def _is_flag_as_number(select: ir.OpView) -> bool:
    if _ir.name_of(select) != "arith.select":
        return False
    flag, chosen, otherwise = select.operands
    return _ir.is_tile(flag) and bool(_ir.constant_of(chosen)) and _ir.constant_of(otherwise) == 0


def _and(known: Known, op: ir.OpView) -> Any:
    lhs, rhs = map(known.form, op.operands)
    return lhs.both(rhs)


def _or(known: Known, op: ir.OpView) -> Form | None:
    flag, other = sorted(map(known.form, op.operands), key=lambda form: not form.is_uniform)
    return _choose(flag, Mask.uniform(1, flag.shape), other) if flag.is_uniform else None


def _not(known: Known, op: ir.OpView) -> Any:
    source, ones = map(known.form, op.operands)
    return source.complement() if ones.is_everything else None


def _choose(flag: Mask, chosen: Form, otherwise: Form) -> Form:
    if isinstance(flag.condition, int):
        return chosen if flag.condition else otherwise
    return choose(flag.condition, chosen, otherwise)


def _select(known: Known, op: ir.OpView) -> Form | None:
    flag, chosen, otherwise = map(known.form, op.operands)
    if flag.is_uniform:
        return _choose(flag, chosen, otherwise)
    flags, reason = tiles.narrowest(known.value(op.operands[0])), Reason.of(op)
    if isinstance(chosen, Affine):
        return chosen.selected(flags, otherwise, reason)
    if isinstance(chosen, Mask):
        return None
    if chosen.base == otherwise.base:
        return Pointer(chosen.base, chosen.index.selected(flags, otherwise.index, reason))
    addresses = chosen.address().selected(flags, otherwise.address(), reason)
    return Pointer.at_address(addresses, chosen.base.type.element_type)


def _add_to_pointer(known: Known, op: tt.AddPtrOp) -> Form:
    pointer, offset = known.form(op.ptr), known.form(op.offset)
    return Pointer(pointer.base, pointer.index.plus(offset.converted(ir.IndexType.get())))


def _to_pointer(known: Known, op: tt.IntToPtrOp) -> Form:
    address = known.form(op.src).converted(ir.IntegerType.get_signless(64))
    return Pointer.at_address(address, stored_type(op.result.type))


def _to_address(known: Known, op: tt.PtrToIntOp) -> Any:
    return known.form(op.src).address()


def _bitcast(known: Known, op: tt.BitcastOp) -> Any:
    if not tt.is_pointer(op.result.type):
        return known.form(op.src) if op.src.type == op.result.type else None
    pointer, element = known.form(op.src), stored_type(op.result.type)
    if element == pointer.base.type.element_type:
        return pointer
    if element.width != pointer.base.type.element_type.width:
        return Pointer.at_address(pointer.address(), element)
    base = tile.ReinterpretOp(pointer.base, result=base_type(element)).result
    return Pointer(base, pointer.index)


Rule = Callable[[Known, Any], Any]

_ANY_TYPE: dict[str, Rule] = {
    "arith.select": _select,
    "tt.bitcast": _bitcast,
    "tt.broadcast": _broadcast,
    "tt.expand_dims": _reshape,
    "tt.reshape": _reshape,
    "tt.splat": _splat,
    "tt.trans": _transpose,
}
_MASK_RULES: dict[str, Rule] = _ANY_TYPE | {
    "arith.andi": _and,
    "arith.cmpi": _compare,
    "arith.muli": _and,
    "arith.ori": _or,
    "arith.xori": _not,
}
_ADDRESS_RULES: dict[str, Rule] = _ANY_TYPE | {
    "arith.addi": _add,
    "arith.divsi": _divide,
    "arith.extsi": _convert,
    "arith.muli": _multiply,
    "arith.remsi": _divide,
    "arith.shli": _shift_left,
    "arith.subi": _add,
    "arith.trunci": _convert,
    "tt.addptr": _add_to_pointer,
    "tt.int_to_ptr": _to_pointer,
    "tt.make_range": _make_range,
    "tt.ptr_to_int": _to_address,
}


def rule_for(op: ir.OpView) -> Rule | None:
    is_mask = len(op.results) == 1 and _is_mask(op.results[0])
    return (_MASK_RULES if is_mask else _ADDRESS_RULES).get(_ir.name_of(op))


def addressing_tiles(function: ir.OpView) -> set[ir.Value]:
    """The integer tiles that addresses and masks are made of. No other needs a form."""
    pending: list[ir.Value] = []
    sources: dict[ir.Value, list[ir.Value]] = {}
    for op in _ir.walk(function):
        if rule_for(op):
            sources[op.results[0]] = list(op.operands)
        for slot in slots_of(op):
            sources |= {target: [use.value for use in slot.sources] for target in slot.targets}
        if isinstance(op, tt.AddPtrOp | tt.IntToPtrOp):
            pending.append(op.operands[-1])
        elif isinstance(op, tt.MemoryOp) and (mask := getattr(op, "mask", None)) is not None:
            pending.append(mask)
    found: set[ir.Value] = set()
    while pending:
        value = pending.pop()
        if value not in found and _can_have_form(value):
            found.add(value)
            pending += sources.get(value, ())
    return found


def _can_have_form(value: ir.Value) -> bool:
    """Shorter integers wrap too soon to be taken for ramps."""
    return _ir.is_tile(value) and str(_ir.element_type(value)) in ("i1", "i32", "i64")
