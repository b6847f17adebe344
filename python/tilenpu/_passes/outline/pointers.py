"""Rewrites a thread's accesses to memrefs into `ascend_dpx` ops on pointers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilenpu._analysis.control_flow import terminator
from tilenpu._analysis.layout import Layout, slice_of
from tilenpu._ir import (
    ANY_LANE_WINS,
    before,
    blocks_of,
    build,
    constant_of,
    element_type,
    is_inside,
    is_memref,
    name_of,
    producer,
    walk,
)
from tilenpu._ir.arith import Expr, Index, dot, index_value, predicate_of
from tilenpu_dialects import ascend_dpx as dpx
from tilenpu_dialects import erase, hivm, mlir
from tilenpu_dialects.mlir import ir

_SPACES = {hivm.AddressSpace.GM: 1, hivm.AddressSpace.UB: 6}
_DYNAMIC_INDEX = -(2**31)
_ATOMICS: dict[str, type[dpx.AtomicOp]] = {
    **dict.fromkeys(("addi", "addf"), dpx.AtomicAddOp),
    **dict.fromkeys(("maxs", "maximumf"), dpx.AtomicMaxOp),
    **dict.fromkeys(("mins", "minimumf"), dpx.AtomicMinOp),
    "maxu": dpx.AtomicUMaxOp,
    "minu": dpx.AtomicUMinOp,
    "andi": dpx.AtomicAndOp,
    "ori": dpx.AtomicOrOp,
    "xori": dpx.AtomicXorOp,
    "assign": dpx.AtomicExchangeOp,
}
ASKS_FOR_SIZES = ("memref.dim", "memref.extract_strided_metadata")
_ADDRESS = "memref.extract_aligned_pointer_as_index"
_ALWAYS_REWRITTEN = {
    *("memref.load", "memref.store", "memref.cast", "memref.reinterpret_cast"),
    *("memref.extract_strided_metadata", _ADDRESS),
}


class View(NamedTuple):
    """What stands for a memref."""

    pointer: ir.Value
    offset: Index
    sizes: Sequence[Index]
    strides: Sequence[Index]


def pointer_type(memref: ir.Value) -> ir.Type:
    space = hivm.space_of(memref.type) or hivm.AddressSpace.GM
    return ir.Type.parse(f"!llvm.ptr<{_SPACES[space]}>")


def pointer_to(memref: ir.Value) -> ir.Value:
    """To where the memref's offset counts from."""
    address = Expr(build(_ADDRESS, [memref], ir.IndexType.get())).cast("index_cast", "i64")
    return build("llvm.inttoptr", [address.value], pointer_type(memref))


def obstacle_in(function: ir.OpView) -> ir.OpView | None:
    """An op that needs one of the function's arguments to stay a memref."""
    views = set(filter(is_memref, blocks_of(function)[0].arguments))
    if not all(map(_has_pointer, views)):
        return function
    for op in walk(function):
        if _is_dense_at_address(op):
            views.add(op.result)
        elif not views.isdisjoint(op.operands):
            derived = list(filter(is_memref, op.results))
            if not _can_rewrite(op) or not all(map(_has_pointer, derived)):
                return op
            views.update(derived)
    return None


def _has_pointer(memref: ir.Value) -> bool:
    """UB packs an i1 into a bit, which has no address."""
    if not isinstance(memref.type, ir.MemRefType):
        return False
    space = hivm.space_of(memref.type) or hivm.AddressSpace.GM
    is_packed = space is hivm.AddressSpace.UB and str(element_type(memref)) == "i1"
    is_number = isinstance(element_type(memref), ir.IntegerType | ir.FloatType)
    return space in _SPACES and is_number and not is_packed


def _is_dense_at_address(op: ir.OpView) -> bool:
    if not isinstance(op, hivm.PointerCastOp) or len(op.addrs) != 1 or not _has_pointer(op.result):
        return False
    layout = Layout.of(op.result)
    return None not in (layout.offset, *layout.strides)


def _can_rewrite(op: ir.OpView) -> bool:
    match name_of(op):
        case "memref.atomic_rmw":
            return _atomic_kind(op) in _ATOMICS
        case "memref.generic_atomic_rmw":
            return _as_one_atomic(op) is not None
        case "memref.dim":
            return constant_of(op.operands[1]) in range(op.operands[0].type.rank)
    return name_of(op) in _ALWAYS_REWRITTEN


def _atomic_kind(op: ir.OpView) -> str:
    return str(mlir.arith.AtomicRMWKind(op.attributes["kind"].value).name)


def _as_one_atomic(op: ir.OpView) -> tuple[type[dpx.AtomicOp], list[ir.Value]] | None:
    """Recognises the exclusive or, and the compare-and-swap, that `memref.atomic_rmw` lacks."""
    [body] = blocks_of(op)

    def bits_from(value: ir.Value) -> ir.Value:
        cast = producer(value)
        is_cast = name_of(cast) == "arith.bitcast" and is_inside(value, op)
        return cast.operands[0] if cast is not None and is_cast else value

    def beside_old(pair: ir.OpView) -> list[ir.Value]:
        others = [value for value in map(bits_from, pair.operands) if value != body.arguments[0]]
        return others if len(others) == 1 and not is_inside(others[0], op) else []

    last = producer(terminator(body).operands[0])
    if last is not None and name_of(last) == "arith.xori" and (operands := beside_old(last)):
        return dpx.AtomicXorOp, operands
    if last is None or name_of(last) != "arith.select":
        return None
    condition, new, otherwise = last.operands
    test = producer(condition)
    if test is None or name_of(test) != "arith.cmpi" or predicate_of(test) != "eq":
        return None
    is_swap = otherwise == body.arguments[0] and not is_inside(new, op) and beside_old(test)
    return (dpx.AtomicCASOp, [*beside_old(test), new]) if is_swap else None


def use_pointers(function: ir.OpView, views: dict[ir.Value, View]) -> None:
    """`views` has the function's memref arguments, which lose all their uses."""
    ops = list(walk(function))
    rewritten = []
    for op in ops:
        if _is_dense_at_address(op) or any(value in views for value in op.operands):
            with before(op):
                _rewrite(op, views)
            rewritten.append(op)
    for op in reversed(rewritten):
        erase(op)


def _rewrite(op: ir.OpView, views: dict[ir.Value, View]) -> None:
    position = next((k for k, value in enumerate(op.operands) if value in views), None)
    if position is None:
        views[op.result] = _at_address(op)
        return
    memref, *indices = list(op.operands)[position:]
    view, results = views[memref], []
    match name_of(op):
        case "memref.cast":
            views[op.result] = view
        case "memref.reinterpret_cast":
            [offset], sizes, strides = slice_of(op)
            views[op.result] = View(view.pointer, offset, sizes, strides)
        case "memref.extract_strided_metadata":
            views[op.results[0]] = View(view.pointer, 0, (), ())
            results = list(map(index_value, (view.offset, *view.sizes, *view.strides)))
        case "memref.dim":
            results = [index_value(view.sizes[int(constant_of(indices[0]) or 0)])]
        case "memref.extract_aligned_pointer_as_index":
            address = Expr(build("llvm.ptrtoint", [view.pointer], ir.Type.parse("i64")))
            results = [address.cast("index_cast", op.result.type).value]
        case _:
            results = _access(op, _element_pointer(view, indices, element_type(memref)))
    for old, new in zip([each for each in op.results if not is_memref(each)], results, strict=True):
        old.replace_all_uses_with(new)


def _at_address(op: hivm.PointerCastOp) -> View:
    layout, dynamic = Layout.of(op.result), iter(op.dynamic_sizes)
    sizes = [next(dynamic) if size is None else size for size in layout.shape]
    pointer = build("llvm.inttoptr", [op.addrs[0]], pointer_type(op.result))
    return View(pointer, layout.offset or 0, sizes, [stride or 0 for stride in layout.strides])


def _element_pointer(view: View, indices: Sequence[ir.Value], element: ir.Type) -> ir.Value:
    index = Expr(index_value(dot(indices, view.strides, view.offset))).cast("index_cast", "i64")
    is_float8 = str(element).startswith("f8")  # which LLVM has no type for
    return build(
        "llvm.getelementptr",
        [view.pointer, index.value],
        view.pointer.type,
        elem_type=ir.TypeAttr.get(ir.Type.parse("i8") if is_float8 else element),
        rawConstantIndices=ir.DenseI32ArrayAttr.get([_DYNAMIC_INDEX]),
    )


def _access(op: ir.OpView, pointer: ir.Value) -> list[ir.Value]:
    match name_of(op):
        case "memref.load":
            return [dpx.LoadOp(pointer, result=op.result.type).result]
        case "memref.store":
            marks = {ANY_LANE_WINS: ir.UnitAttr.get()} if ANY_LANE_WINS in op.attributes else {}
            dpx.StoreOp(pointer, op.operands[0], attributes=marks)
            return []
        case "memref.atomic_rmw":
            return [_ATOMICS[_atomic_kind(op)](pointer, op.operands[0]).res]
    found = _as_one_atomic(op)
    assert found is not None
    atomic, operands = found
    return [atomic(pointer, *(Expr(v).cast("bitcast", op.result.type).value for v in operands)).res]
