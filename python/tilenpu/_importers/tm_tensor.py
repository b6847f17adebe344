"""Rewrites the scans, sorts and scatters of torch-mlir's `tm_tensor` dialect."""

from collections.abc import Sequence

from tilenpu._importers.orders import doublings, first_in_order, repeat
from tilenpu._importers.scatters import scatter
from tilenpu._importers.tensors import (
    Point,
    elementwise,
    fitted,
    generate,
    moved,
    read,
    sizes_of,
    wrapped,
)
from tilenpu._ir import (
    Rule,
    blocks_of,
    by_name,
    clone,
    element_type,
    inline,
    is_used,
    name_of,
    producer,
    rewrite,
    users,
    walk,
)
from tilenpu._ir.arith import Expr, index_expr, predicate_of
from tilenpu._support.errors import UnsupportedError
from tilenpu_dialects.graph import COMBINERS
from tilenpu_dialects.mlir import ir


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
    axis, sizes = op.attributes["dimension"].value, sizes_of(source)

    def step(level: Expr, partial: ir.Value) -> ir.Value:
        distance = index_expr(1) << level

        def element(at: Point) -> Expr:
            before: Expr = at[axis] - distance
            own = read(partial, at)
            earlier = read(partial, moved(at, axis, before.maximum(0)))
            (combined,) = inline(blocks_of(op)[0], [earlier.value, own.value])
            return (before < 0).select(own, Expr(combined))

        return generate(sizes, element_type(source), element)

    return [repeat(doublings(sizes[axis]), source, step), total]


def _sort(op: ir.OpView) -> Sequence[ir.Value] | None:
    """torch-mlir sorts values with their places, by one comparison of the values."""
    (x, positions), axis = op.operands, op.attributes["dimension"].value
    block = blocks_of(op)[0]
    test = block.operations[0]
    if len(block.operations) != 2 or list(test.operands) != list(block.arguments)[:2]:
        return None
    relation, count = predicate_of(test), _longest_prefix_used(op, axis)
    is_unsigned = name_of(test) == "arith.cmpi" and relation[0] == "u"
    values, places = first_in_order(x, axis, count, relation[1] == "g", is_unsigned)
    results = [values, elementwise([places], "i64", lambda place: place.cast("extsi", "i64"))]
    if count is None:
        return [fitted(new, old.type) for new, old in zip(results, op.results, strict=True)]
    for new, old in zip(results, op.results, strict=True):
        for user in users(old):
            user.operands[0] = new
    return [x, positions]


def _longest_prefix_used(op: ir.OpView, axis: int) -> int | None:
    """A top-k is a sort and slices."""
    lengths = []
    for user in (user for result in op.results for user in users(result)):
        if name_of(user) != "tensor.extract_slice":
            return None
        offset, size, step = (
            user.attributes[f"static_{n}"][axis] for n in ("offsets", "sizes", "strides")
        )
        if (offset, step) != (0, 1) or size < 0:
            return None
        lengths.append(size)
    return max(lengths, default=None)


def _scatter(op: ir.OpView) -> ir.Value | None:
    updates, indices, original = op.operands
    block, rank = blocks_of(op)[0], original.type.rank
    (given, old), (term,), combiner = block.arguments, block.operations[-1].operands, None
    if is_used(old):
        last = producer(term)
        combiner = name_of(last).removeprefix("arith.")
        if last is None or combiner not in COMBINERS or users(old) != [last]:
            return None
        [term] = [each for each in last.operands if each != old]

    def update(value: Expr) -> Expr:
        mapping = {given: value.value, old: value.value}
        for step in list(block.operations)[:-1]:
            clone(step, mapping)
        return Expr(mapping.get(term, term))

    def place(at: Point) -> tuple[Point, None]:
        target = [index_expr(0)] * rank
        for column, axis in enumerate(op.attributes["dimension_map"]):
            target[axis] = wrapped(read(indices, [at[0], index_expr(column)]), sizes[axis])
        return target, None

    sizes, axes = sizes_of(original), [-1, *range(rank + 1 - updates.type.rank, rank)]
    terms = updates if term == given else elementwise([updates], element_type(original), update)
    return scatter(original, terms, axes, place, combiner)
