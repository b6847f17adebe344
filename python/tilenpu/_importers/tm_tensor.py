"""Rewrites the scans, sorts and scatters of torch-mlir's `tm_tensor` dialect into upstream ops.

Each becomes steps that compute all their elements independently, so that they tile over the cores.
"""

from collections.abc import Callable, Sequence
from math import prod

from tilenpu._ir import (
    Rule,
    blocks_of,
    build,
    by_name,
    constant,
    element_type,
    inline,
    is_used,
    name_of,
    rewrite,
    walk,
)
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects.mlir import arith, ir, linalg, scf, tensor

_MOST_SCATTER_PAIRS = 2**28
_Index = Sequence[ir.Value]


def expand_tm_tensor(module: ir.Operation) -> None:
    rules: dict[str, Rule] = {"scan": _scan, "sort": _sort, "scatter": _scatter}
    rewrite(module, by_name({f"tm_tensor.{name}": [rule] for name, rule in rules.items()}))
    for op in walk(module):
        if name_of(op).startswith("tm_tensor."):
            raise UnsupportedError.at(op, f"'{name_of(op)}' has no lowering here")


def _scan(op: ir.OpView) -> Sequence[ir.Value] | None:
    """Combines each element with the one 1, 2, 4... places before it."""
    source, _, total = op.operands
    if not op.attributes["inclusive"].value or is_used(op.results[1]):
        return None
    axis = op.attributes["dimension"].value

    def step(level: ir.Value, partial: ir.Value) -> ir.Value:
        distance = arith.shli(_index(1), level)

        def element(at: _Index) -> ir.Value:
            before = arith.subi(at[axis], distance)
            own = tensor.extract(partial, at)
            earlier = tensor.extract(partial, _moved(at, axis, arith.maxsi(before, _index(0))))
            (combined,) = inline(blocks_of(op)[0], [earlier, own])
            return arith.select(_less(before, _index(0)), own, combined)

        return _generate(source, element_type(source), element)

    return [_repeat(_levels(source, axis), source, step), total]


def _sort(op: ir.OpView) -> Sequence[ir.Value]:
    """A bitonic network sorts the positions, by which each operand is then gathered."""
    keys, axis = op.operands[0], op.attributes["dimension"].value
    i32 = ir.IntegerType.get_signless(32)

    def merge(level: ir.Value, order: ir.Value) -> ir.Value:
        def step(turn: ir.Value, order: ir.Value) -> ir.Value:
            # The first turn mirrors each block, so that every exchange goes the same way and a
            # length that is no power of two needs no padding.
            mirror = arith.subi(arith.shli(_index(2), level), _index(1))
            flip = arith.shli(_index(1), arith.subi(level, turn))
            return _exchange(op, order, arith.select(_less(turn, _index(1)), mirror, flip))

        return _repeat(arith.addi(level, _index(1)), order, step)

    unsorted = _generate(keys, i32, lambda at: arith.index_cast(i32, at[axis]))
    order = _repeat(_levels(keys, axis), unsorted, merge)

    def gather(source: ir.Value) -> ir.Value:
        def element(at: _Index) -> ir.Value:
            return tensor.extract(source, _moved(at, axis, _load_index(order, at)))

        return _generate(source, element_type(source), element)

    return list(map(gather, op.operands))


def _exchange(op: ir.OpView, order: ir.Value, flipped_bits: ir.Value) -> ir.Value:
    axis = op.attributes["dimension"].value
    size = tensor.dim(order, _index(axis))

    def element(at: _Index) -> ir.Value:
        place = arith.xori(at[axis], flipped_bits)
        place = arith.select(_less(place, size), place, at[axis])
        own, other = _load_index(order, at), _load_index(order, _moved(at, axis, place))
        comes_first = _less(own, other)
        for key in (_nan_as_one, _key) if _is_float(op.operands[0]) else (_key,):
            ours, theirs = (
                [key(x, _moved(at, axis, i)) for x in op.operands] for i in (own, other)
            )
            leads, trails = _in_order(op, ours, theirs), _in_order(op, theirs, ours)
            comes_first = arith.select(arith.xori(leads, trails), leads, comes_first)
        position = arith.select(arith.xori(comes_first, _less(at[axis], place)), other, own)
        return arith.index_cast(element_type(order), position)

    return _generate(order, element_type(order), element)


def _is_float(source: ir.Value) -> bool:
    return isinstance(element_type(source), ir.FloatType)


def _key(source: ir.Value, at: _Index) -> ir.Value:
    """NaN sorts as infinity, since the network needs a total order."""
    value = tensor.extract(source, at)
    return arith.minnumf(value, constant(float("inf"), value.type)) if _is_float(source) else value


def _nan_as_one(source: ir.Value, at: _Index) -> ir.Value:
    """Breaks the tie between NaN and infinity."""
    value = tensor.extract(source, at)
    if not _is_float(source):
        return value
    is_nan = arith.cmpf(arith.CmpFPredicate.UNE, value, value)
    return arith.select(is_nan, constant(1, value.type), constant(0, value.type))


def _in_order(op: ir.OpView, first: _Index, second: _Index) -> ir.Value:
    return inline(blocks_of(op)[0], [x for pair in zip(first, second, strict=True) for x in pair])[
        0
    ]


def _scatter(op: ir.OpView) -> ir.Value:
    """Each element of the result goes through the updates in order, and takes those aimed at it."""
    updates, indices, original = op.operands
    rank = original.type.rank
    pairs = prod(max(size, 1) for size in (*original.type.shape, updates.type.shape[0]))
    if pairs > _MOST_SCATTER_PAIRS:
        message = f"a scatter's updates times its result's elements may be {_MOST_SCATTER_PAIRS}"
        raise UnsupportedError.at(op, f"{message} at most, not {pairs}")
    indices = _checked_indices(op)
    counter = tensor.empty(_sizes(updates)[:1], element_type(indices))  # gives the loop its length
    axes = [ir.AffineDimExpr.get(axis) for axis in range(rank + 1)]
    maps = [ir.AffineMap.get(rank + 1, 0, results) for results in (axes[rank:], axes[:rank])]
    kinds = ["parallel"] * rank + ["reduction"]
    iterators = [ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds]
    fold = linalg.GenericOp(
        [original.type], [counter], [original], maps, ir.ArrayAttr.get(iterators)
    )
    body = fold.regions[0].blocks.append(element_type(indices), element_type(original))
    with ir.InsertionPoint(body):
        *at, update = (linalg.IndexOp(axis).result for axis in range(rank + 1))
        is_hit, value = _update_at(op, indices, at, update)
        (combined,) = inline(blocks_of(op)[0], [value, body.arguments[1]])
        linalg.yield_([arith.select(is_hit, combined, body.arguments[1])])
    return fold.result


def _checked_indices(op: ir.OpView) -> ir.Value:
    """A negative one counts from the end."""
    _, indices, original = op.operands
    sizes = [tensor.dim(original, _index(axis)) for axis in op.attributes["dimension_map"]]
    if not sizes:
        return indices

    def element(at: _Index) -> ir.Value:
        size, index = sizes[0], _load_index(indices, at)
        for column, other in enumerate(sizes[1:]):
            size = arith.select(_less(_index(column), at[1]), other, size)
        index = arith.select(_less(index, _index(0)), arith.addi(index, size), index)
        is_inside = arith.andi(_less(_index(-1), index), _less(index, size))
        message = ir.StringAttr.get("an index is out of range")
        ir.Operation.create("cf.assert", [], [is_inside], {"msg": message})
        return arith.index_cast(element_type(indices), index)

    return _generate(indices, element_type(indices), element)


def _update_at(
    op: ir.OpView, indices: ir.Value, at: _Index, update: ir.Value
) -> tuple[ir.Value, ir.Value]:
    """Whether the slice of an update covers a place of the result, and its element there."""
    updates = op.operands[0]
    offsets = list(at)
    for column, axis in enumerate(op.attributes["dimension_map"]):
        offsets[axis] = arith.subi(at[axis], _load_index(indices, [update, _index(column)]))
    extents = [tensor.dim(updates, _index(axis)) for axis in range(1, updates.type.rank)]
    missing = len(at) - len(extents)
    is_hit, inside = constant(1, "i1"), []
    for offset, extent in zip(offsets, [_index(1)] * missing + extents, strict=True):
        inside.append(arith.maxsi(arith.minsi(offset, arith.subi(extent, _index(1))), _index(0)))
        is_hit = arith.andi(is_hit, arith.cmpi(arith.CmpIPredicate.eq, inside[-1], offset))
    return is_hit, tensor.extract(updates, [update, *inside[missing:]])


def _index(number: int) -> ir.Value:
    return constant(number, "index")


def _less(a: ir.Value, b: ir.Value) -> ir.Value:
    return arith.cmpi(arith.CmpIPredicate.slt, a, b)


def _moved(at: _Index, axis: int, place: ir.Value) -> _Index:
    return [*at[:axis], place, *at[axis + 1 :]]


def _load_index(source: ir.Value, at: _Index) -> ir.Value:
    return arith.index_cast(ir.IndexType.get(), tensor.extract(source, at))


def _sizes(source: ir.Value) -> list[int | ir.Value]:
    shape = enumerate(source.type.shape)
    return [size if size >= 0 else tensor.dim(source, _index(axis)) for axis, size in shape]


def _levels(source: ir.Value, axis: int) -> ir.Value:
    """The number of doublings that reach the length of an axis."""
    i64 = ir.IntegerType.get_signless(64)
    last = arith.maxsi(arith.subi(tensor.dim(source, _index(axis)), _index(1)), _index(0))
    zeros = build("math.ctlz", [arith.index_cast(i64, last)], i64)
    return arith.subi(_index(64), arith.index_cast(ir.IndexType.get(), zeros))


def _repeat(
    count: ir.Value, first: ir.Value, step: Callable[[ir.Value, ir.Value], ir.Value]
) -> ir.Value:
    loop = scf.ForOp(_index(0), count, _index(1), [first])
    with ir.InsertionPoint(loop.body):
        scf.yield_([step(*loop.body.arguments)])
    return loop.result


def _generate(like: ir.Value, type: ir.Type, element: Callable[[_Index], ir.Value]) -> ir.Value:
    dynamic = [size for size in _sizes(like) if not isinstance(size, int)]
    op = tensor.GenerateOp(ir.RankedTensorType.get(like.type.shape, type), dynamic)
    body = op.body.blocks.append(*[ir.IndexType.get()] * like.type.rank)
    with ir.InsertionPoint(body):
        tensor.yield_(element(list(body.arguments)))
    return op.result
