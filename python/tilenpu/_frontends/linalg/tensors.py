"""Rewrites the `tensor` and `arith` ops that `tile` has no place for, or has better ops for."""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu import _ir
from tilenpu._analysis.layout import encode, extents, slice_of
from tilenpu._builders.memrefs import sliced, static
from tilenpu._frontends.linalg import lifting
from tilenpu._frontends.linalg.generic import as_result, as_scalar, require_static
from tilenpu._frontends.linalg.reductions import is_undefined
from tilenpu._frontends.triton.tiles import positions
from tilenpu._ir.arith import Expr, Index, index_value, is_number, known
from tilenpu_dialects import mlir, tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of


def extract_slice(
    source: ir.Value, offsets: Sequence[Index], sizes: Sequence[int], steps: Sequence[Index]
) -> ir.Value:
    if list(sizes) == shape_of(source):
        return source
    if _ir.is_splat(source):
        return _ir.splat(_ir.splat_scalar(source), sizes)
    type = _ir.shaped(sizes, _ir.element_type(source))
    if is_undefined(source):
        return _ir.build("tensor.empty", [], type)
    return sliced("tensor.extract_slice", source, type, offsets, sizes, steps)


def insert_slice(
    part: ir.Value, whole: ir.Value, offsets: Sequence[Index], steps: Sequence[Index]
) -> ir.Value:
    """`part` has the rank of `whole`."""
    if part.type == whole.type:
        return part
    parts = (offsets, shape_of(part), steps)
    dynamic = [[index for index in each if not isinstance(index, int)] for each in parts]
    return mlir.tensor.insert_slice(
        part, whole, *dynamic, *(encode(static(each)) for each in parts)
    )


def within(shape: Sequence[int], lower: Sequence[Index], upper: Sequence[Index]) -> Expr:
    """Which elements of a tile are in a box."""
    inside = Expr(_ir.constant(1, _ir.shaped(shape, "i1")))
    for axis, (start, end) in enumerate(zip(lower, upper, strict=True)):
        for predicate, bound, edge in (("sge", start, 0), ("slt", end, shape[axis])):
            if not is_number(bound, edge):
                position, limit = lifting.indices_together(positions(shape, axis), bound)
                test = Expr(_ir.broadcast(position.compare(predicate, limit).value, shape))
                inside = test if _ir.is_splat(inside.value) else inside & test
    return inside


def _slice(op: ir.OpView) -> tuple[list[Index], list[int], list[Index]]:
    require_static(op)
    offsets, sizes, steps = slice_of(op)
    return list(map(known, offsets)), list(map(int, sizes)), list(map(known, steps))


def _channel(op: ir.OpView, whole: ir.Value) -> int | None:
    """Whether a slice is all even or all odd elements along the last axis, and which."""
    offsets, sizes, steps = _slice(op)
    *rows, length = shape_of(whole)
    is_half = sizes[:-1] == rows and 2 * sizes[-1] == length
    alternates = sizes[-1] == 1 or is_number(steps[-1], 2)
    return offsets[-1] if is_half and alternates and isinstance(offsets[-1], int) else None


def channels(whole: ir.Value) -> list[ir.Value]:
    """The even and the odd elements along the last axis."""
    op = _ir.producer(whole)
    pairs = op.source if isinstance(op, tile.ReshapeOp) else whole
    if isinstance(joined := _ir.producer(pairs), tile.JoinOp):
        return list(joined.operands)
    *rows, length = shape_of(whole)
    halves = rows if rows and length == 2 else [*rows, length // 2]
    return list(tile.SplitOp(_ir.reshape(whole, [*halves, 2])).results)


def _extract_slice(op: ir.OpView) -> ir.Value | None:
    source, (offsets, sizes, steps) = op.operands[0], _slice(op)
    if (channel := _channel(op, source)) is not None:
        return as_result(channels(source)[channel], op.result.type)
    if shape_of(op.result) == sizes:
        return None
    return as_result(extract_slice(source, offsets, sizes, steps), op.result.type)


def _insert_slice(op: ir.OpView) -> ir.Value | None:
    part, whole, (offsets, sizes, steps) = op.operands[0], op.operands[1], _slice(op)
    if not part.type.rank:
        return _ir.build(
            "tensor.insert", [as_scalar(part), whole, *map(index_value, offsets)], whole.type
        )
    if (channel := _channel(op, whole)) is not None:
        halves = [part, part] if is_undefined(whole) else channels(whole)
        halves[channel] = _ir.reshape(part, shape_of(halves[1 - channel]))
        return _ir.reshape(tile.JoinOp(*halves).result, shape_of(whole))
    if shape_of(part) == sizes:
        return None
    return insert_slice(_ir.reshape(part, sizes), whole, offsets, steps)


def _insert(op: ir.OpView) -> ir.Value | None:
    require_static(op)
    element, whole, *indices = op.operands
    shape = shape_of(whole)
    if max(shape, default=1) == 1:
        return as_result(element, whole.type)
    if str(element.type) != "i1":
        return None
    # A mask is packed, so that its elements cannot be written one by one.
    place = within(shape, indices, [(Expr(index) + 1).value for index in indices])
    return place.select(Expr(_ir.splat(element, shape)), Expr(whole)).value


def _reshape(op: ir.OpView) -> ir.Value:
    require_static(op)
    source = op.operands[0]
    return as_result(source if source.type.rank else as_scalar(source), op.result.type)


def _from_elements(op: ir.OpView) -> ir.Value | None:
    if not op.result.type.rank:
        return None
    first, *others = op.operands
    row = _ir.splat(first, [len(op.operands)])
    for position, element in enumerate(others, start=1):
        row = _ir.build("tensor.insert", [element, row, index_value(position)], row.type)
    return _ir.reshape(row, shape_of(op.result))


def _generate(op: ir.OpView) -> ir.Value:
    """The tile that the op's region defines, from each element's indices."""
    require_static(op)
    block, shape = op.regions[0].blocks[0], shape_of(op.result)
    used = [(axis, index) for axis, index in enumerate(block.arguments) if _ir.is_used(index)]
    lifted = {index: positions(shape, axis) for axis, index in used}
    *body, end = block.operations
    lifting.lift(body, lifted)
    element = lifted.get(end.operands[0], end.operands[0])
    return as_result(lifting.spread(element, shape), op.result.type)


def _pad(op: ir.OpView) -> ir.Value:
    padding, dynamic = _generate(op), iter(op.operands[1:])
    low = [next(dynamic) if n is None else n for n in extents(op.attributes["static_low"])]
    return insert_slice(op.operands[0], padding, low, [1] * len(low))


def _concatenate(op: ir.OpView) -> ir.Value:
    require_static(op)
    whole, axis = _ir.build("tensor.empty", [], op.result.type), op.attributes["dim"].value
    offsets = [0] * whole.type.rank
    for part in op.operands:
        whole = insert_slice(part, whole, offsets, [1] * len(offsets))
        offsets[axis] += shape_of(part)[axis]
    return whole


def _allocate(op: ir.OpView) -> ir.Value:
    require_static(op)
    copied = [operand for operand in op.operands if _ir.is_tile(operand)]
    return copied[0] if copied else _ir.build("tensor.empty", [], op.result.type)


def _multiply_extended(op: ir.OpView) -> list[ir.Value]:
    x, y = map(Expr, op.operands)
    high = x.multiply_high(y)
    if _ir.name_of(op) == "arith.mulsi_extended":
        high = high - (x >> x.width - 1 & y) - (y >> y.width - 1 & x)
    return [(x * y).value, high.value]


def without_axes(op: ir.OpView) -> list[ir.Value] | None:
    """Arithmetic on tensors of rank 0 is scalar."""
    if not (_ir.is_elementwise(op) and _ir.is_tile(op.results[0])) or op.results[0].type.rank:
        return None
    elements = list(map(_ir.element_type, op.results))
    scalars = _ir.recreate(op, list(map(as_scalar, op.operands)), elements)
    return [as_result(new, old.type) for old, new in zip(op.results, scalars, strict=True)]


RULES: dict[str, _ir.Rule] = {
    "arith.mulsi_extended": _multiply_extended,
    "arith.mului_extended": _multiply_extended,
    "bufferization.alloc_tensor": _allocate,
    "tensor.collapse_shape": _reshape,
    "tensor.concat": _concatenate,
    "tensor.expand_shape": _reshape,
    "tensor.extract_slice": _extract_slice,
    "tensor.from_elements": _from_elements,
    "tensor.generate": _generate,
    "tensor.insert": _insert,
    "tensor.insert_slice": _insert_slice,
    "tensor.pad": _pad,
    "tensor.reshape": _reshape,
}
