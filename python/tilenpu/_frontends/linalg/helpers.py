"""Triton-Ascend's helper functions, and the hfusion ops that `tile` has an op for."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilenpu import _ir
from tilenpu._driver import Pass
from tilenpu._frontends.linalg import functions, lifting, tensors
from tilenpu._frontends.linalg.functions import convert
from tilenpu._frontends.linalg.generic import as_result
from tilenpu._frontends.linalg.hfusion import choose_extreme
from tilenpu._frontends.linalg.reductions import applying, fill_combiner
from tilenpu._frontends.triton.calls import functions_of
from tilenpu._frontends.triton.tiles import positions
from tilenpu._ir.arith import Expr, index_value
from tilenpu._support.errors import CompileError, UnsupportedError
from tilenpu_dialects import hfusion, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile.dialect import TILE_OR_SCALAR, shape_of

Results = Sequence[ir.Value]

# Helpers are numbered where one kernel needs several; maths has a suffix for its element type.
_HELPER = re.compile(r"triton_([a-z_]+?)(?:_\d+)?")
_MATHS = re.compile(r"__hmf_(\w+?)(f|Dh|Db|_fp32|_fp16|_bf16)?")
_MATHS_NAMES = {"recip": "rec", "pow": "powf", "rint": "nearbyint", "fmod": "mod"}


@dataclass(frozen=True)
class ExpandHelpers(Pass, name="linalg-expand-helpers"):
    """Replaces helper calls by `tile` and `math` ops, and so the hfusion ops that `tile` has.

    Expects: kernels in linalg and hfusion.
    Guarantees: no call of a function without a body.
    """

    def run(self, module: ir.Operation) -> None:
        declared = {name: op for name, op in functions_of(module).items() if not _ir.blocks_of(op)}

        def expand(op: ir.OpView) -> Results | None:
            name = _ir.name_of(op)
            if name == "func.call" and op.attributes["callee"].value in declared:
                return _verified(op, _call(op, declared[op.attributes["callee"].value]))
            rule = _OPS.get(name)
            return _verified(op, rule(op)) if rule and all(map(_is_plain, op.operands)) else None

        _ir.rewrite(module, expand)


def _verified(op: ir.OpView, results: Results) -> Results:
    """A declaration may have any types, so the ops that were just built judge them."""
    try:
        for new in ir.InsertionPoint.current.block.operations:
            new.operation.verify()
    except ir.MLIRError as error:
        reason = error.error_diagnostics[0].message
        raise CompileError.at(op, f"'{_ir.name_of(op)}' has wrong operands: {reason}") from None
    return results


def _is_plain(value: ir.Value) -> bool:
    return TILE_OR_SCALAR.accepts(value.type)


def _call(call: ir.OpView, declaration: ir.OpView) -> Results:
    name = declaration.attributes["sym_name"].value
    operands, types = list(call.operands), list(call.results.types)
    if (helper := _HELPER.fullmatch(name)) and helper[1] in _HELPERS:
        signature, build = _HELPERS[helper[1]]
        if re.fullmatch(signature, "".join(map(_kind, operands))):
            results = build(declaration, *operands)
            if [each.type for each in results] == types:
                return results
    elif operands and (function := _maths(name, Expr(operands[0]))):
        if len(types) == 1 and _takes(name, operands):
            result = function(*map(Expr, operands))
            return [convert(result, str(_ir.element_type(call.results[0]))).value]
    else:
        raise UnsupportedError.at(call, f"the external function '{name}' is not available")
    raise CompileError.at(call, f"'{name}' is called with operands or results it does not have")


def _takes(symbol: str, operands: list[ir.Value]) -> bool:
    """Whether these can be the operands of a mathematical function."""
    names = _names_of(symbol)
    count = 2 if any(each.value in names for each in hfusion.BinaryFn) else 1
    types = {operand.type for operand in operands}
    return len(operands) == count and (len(types) == 1 or "ldexp" in names)


def _kind(value: ir.Value) -> str:
    """A memref, a tile, a constant or another scalar."""
    if isinstance(value.type, ir.ShapedType):
        return "m" if isinstance(value.type, ir.MemRefType) else "t" if _is_plain(value) else "?"
    return "s" if _ir.constant_of(value) is None else "c"


def _names_of(symbol: str) -> tuple[str, ...]:
    """What hfusion may call a mathematical function, whose last letter may be a suffix or not."""
    match = _MATHS.fullmatch(symbol)
    return (symbol.removeprefix("__hmf_"), _MATHS_NAMES.get(match[1], match[1])) if match else ()


def _maths(symbol: str, x: Expr) -> Callable[..., Expr] | None:
    return next(filter(None, (functions.function_for(name, x) for name in _names_of(symbol))), None)


def _axis(value: ir.Value, source: ir.Value) -> int:
    axis, rank = int(_ir.constant_of(value) or 0), source.type.rank
    if not -rank <= axis < rank:
        raise CompileError.at(ir.Location.current, f"axis {axis} is out of range for rank {rank}")
    return int(axis % rank)


def _scan(combiner: str, source: ir.Value, axis: int, reverse: bool) -> Results:
    scan = tile.ScanOp([source], axis=axis, reverse=reverse)
    return fill_combiner(scan, applying(combiner + ("f" if Expr(source).is_float else "i")))


def _cumulate(combiner: str) -> Callable[..., Results]:
    def build(_: ir.OpView, source: ir.Value, axis: ir.Value, reverse: ir.Value) -> Results:
        return _scan(combiner, source, _axis(axis, source), bool(_ir.constant_of(reverse)))

    return build


def _sort(_: ir.OpView, source: ir.Value, axis: ir.Value, descending: ir.Value) -> Results:
    is_descending = bool(_ir.constant_of(descending))
    return list(tile.SortOp(source, axis=_axis(axis, source), descending=is_descending).results)


def _text(op: ir.OpView, name: str) -> str:
    attribute = op.attributes.get(name)
    return str(attribute.value) if isinstance(attribute, ir.StringAttr) else ""


def _print(op: ir.OpView, *values: ir.Value) -> Results:
    in_hex = str(op.attributes.get("hex")) == "true"
    return list(tile.PrintOp(values, prefix=_text(op, "prefix"), hex=in_hex).results)


def _assert(op: ir.OpView, condition: ir.Value) -> Results:
    return list(
        tile.AssertOp(convert(Expr(condition), "i1").value, message=_text(op, "msg")).results
    )


def _scattered(base: ir.Value, offsets: ir.Value, mask: ir.Value | None) -> dict[str, Any]:
    return {
        "base": base,
        "offset": index_value(0),
        "strides": [index_value(0)] * offsets.type.rank,
        "indirect": offsets,
        "mask": None if mask is None else convert(Expr(mask), "i1").value,
    }


def _indirect_load(
    _: ir.OpView,
    base: ir.Value,
    offsets: ir.Value,
    mask: ir.Value | None = None,
    other: ir.Value | None = None,
) -> Results:
    operands = _scattered(base, offsets, mask)
    type = _ir.with_element(offsets, _ir.element_type(base))
    loaded = Expr(
        tile.LoadOp(**operands, other=_ir.constant(0, type.element_type), result=type).result
    )
    return [(loaded if other is None else Expr(operands["mask"]).select(loaded, Expr(other))).value]


def _indirect_store(
    _: ir.OpView, base: ir.Value, offsets: ir.Value, value: ir.Value, mask: ir.Value | None = None
) -> Results:
    return list(tile.StoreOp(**_scattered(base, offsets, mask), value=value).results)


# The kinds of the operands, as a pattern, and what builds the results.
_HELPERS: dict[str, tuple[str, Callable[..., Results]]] = {
    "assert": ("[tsc]", _assert),
    "cumprod": ("tcc", _cumulate("mul")),
    "cumsum": ("tcc", _cumulate("add")),
    "flip": ("tc", lambda _, x, axis: tile.FlipOp(x, axis=_axis(axis, x)).results),
    "gather": ("ttc", lambda _, x, at, axis: tile.GatherOp(x, at, axis=_axis(axis, x)).results),
    "indirect_load": ("mt{1,3}", _indirect_load),
    "indirect_store": ("mt{2,3}", _indirect_store),
    "print": ("[tsc]*", _print),
    "sort": ("tcc", _sort),
}


def _histogram(op: hfusion.HistogramOp) -> Results:
    mask = None if op.mask is None else lifting.flattened(convert(Expr(op.mask), "i1").value)
    type = _ir.with_element(op.result, "i32")
    counts = tile.HistogramOp(lifting.flattened(op.source), mask, result=type).result
    return [convert(Expr(counts), Expr(op.result).element).value]


def _deinterleave(op: hfusion.DeinterleaveOp) -> Results:
    halves = tensors.channels(op.source)[max(op.channel, 0) :]
    return [as_result(half, like.type) for half, like in zip(halves, op.outputs, strict=False)]


def _reduce_with_index(op: hfusion.ReduceWithIndexOp) -> Results:
    (axis,), (values, *given) = op.dimensions, op.inputs
    shape = shape_of(values)
    indices = given[0] if given else _ir.broadcast(positions(shape, axis), shape)
    reduced = fill_combiner(
        tile.ReduceOp([values, indices], axis=axis),
        lambda a, b: [each.value for each in choose_extreme(op, *map(Expr, (*a, *b)))],
    )
    return [
        as_result(convert(Expr(each), Expr(like).element).value, like.type)
        for each, like in zip(reduced, op.outputs, strict=True)
    ]


def _barrier(op: ir.OpView) -> Results:
    return list(tile.BarrierOp().results)


_OPS: dict[str, Callable[[Any], Results]] = {
    "gpu.barrier": _barrier,
    "hfusion.assert": lambda op: _assert(op, op.condition),
    "hfusion.barrier": _barrier,
    "hfusion.cumprod": lambda op: _scan("mul", op.source, op.cum_dims[0], op.reverse),
    "hfusion.cumsum": lambda op: _scan("add", op.source, op.cum_dims[0], op.reverse),
    "hfusion.deinterleave": _deinterleave,
    "hfusion.flip": lambda op: tile.FlipOp(op.source, axis=op.flip_axis).results,
    "hfusion.gather": lambda op: tile.GatherOp(op.source, op.indices, axis=op.axis).results,
    "hfusion.histogram": _histogram,
    "hfusion.interleave": lambda op: [as_result(tile.JoinOp(*op.operands).result, op.result.type)],
    "hfusion.print": lambda op: _print(op, op.value),
    "hfusion.reduce_with_index": _reduce_with_index,
    "hfusion.sort": lambda op: (
        tile.SortOp(op.source, axis=op.sort_axis, descending=op.descending).results
    ),
    "llvm.intr.assume": lambda op: (),
}
