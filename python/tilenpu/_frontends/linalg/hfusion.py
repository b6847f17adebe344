"""The pass that rewrites hfusion ops as `linalg.generic`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilenpu import _ir
from tilenpu._driver import Pass
from tilenpu._frontends.linalg import functions
from tilenpu._frontends.linalg.functions import convert
from tilenpu._ir.arith import Expr, dot, index_expr, index_value
from tilenpu._support.errors import CompileError
from tilenpu_dialects import hfusion
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

Indexed = tuple[ir.Value, Sequence[int]]
"""An operand of a generic, and the loop along each of its axes."""


@dataclass(frozen=True)
class ConvertHFusionToUpstream(Pass, name="convert-hfusion-to-upstream"):
    """Rewrites the hfusion ops that compute values as upstream's linalg, arith and math.

    Expects: hfusion ops on tensors or memrefs, of static or dynamic shapes.
    Guarantees: only atomics, `print`, `assert` and `barrier` are left of the dialect. Scans and
    sorts take time that is quadratic in their axis.
    """

    def run(self, module: ir.Operation) -> None:
        _ir.rewrite(module, _lower)


def _lower(op: ir.OpView) -> Sequence[ir.Value] | None:
    if not isinstance(op, hfusion.HFusionOp):
        return None
    rule = next((_RULES[kind] for kind in type(op).__mro__ if kind in _RULES), None)
    return rule(op) if rule else None


def _generic(
    inputs: Sequence[Indexed],
    outputs: Sequence[Indexed],
    body: Callable[..., Sequence[Expr]],
) -> list[ir.Value]:
    """The loops that no output runs along are reduced."""
    operands = [*inputs, *outputs]
    count = len({loop for _, loops in operands for loop in loops})
    maps = [ir.AffineMap.get(count, 0, list(map(ir.AffineDimExpr.get, on))) for _, on in operands]
    kinds = ["parallel" if loop in outputs[0][1] else "reduction" for loop in range(count)]
    attributes = {
        "indexing_maps": ir.ArrayAttr.get(list(map(ir.AffineMapAttr.get, maps))),
        "iterator_types": ir.ArrayAttr.get(
            [ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds]
        ),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([len(inputs), len(outputs)]),
    }
    results = [value.type for value, _ in outputs if _ir.is_tile(value)]
    values = [value for value, _ in operands]
    op = ir.Operation.create("linalg.generic", results, values, attributes, regions=1)
    block = _ir.append_block(op.regions[0], list(map(_ir.element_type, values)))
    with ir.InsertionPoint(block):
        yielded = body(*map(Expr, block.arguments))
        ir.Operation.create("linalg.yield", operands=[each.value for each in yielded])
    return list(op.results)


def _whole(value: ir.Value) -> Indexed:
    return value, range(len(shape_of(value)))


def _along_new_loop(value: ir.Value, axis: int) -> Indexed:
    """One axis runs along a loop after those of the others."""
    rank = value.type.rank
    return value, [rank if k == axis else k for k in range(rank)]


def _map(inputs: Sequence[ir.Value], output: ir.Value, body: Callable[..., Expr]) -> list[ir.Value]:
    return _generic(list(map(_whole, inputs)), [_whole(output)], lambda *x: [body(*x[:-1])])


def _index(loop: int) -> Expr:
    dim = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), loop)
    return Expr(_ir.build("linalg.index", [], ir.IndexType.get(), dim=dim))


def _size(value: ir.Value, axis: int) -> Expr:
    if not value.type.is_dynamic_dim(axis):
        return index_expr(value.type.shape[axis])
    name = "tensor.dim" if _ir.is_tile(value) else "memref.dim"
    return Expr(_ir.build(name, [value, index_value(axis)], ir.IndexType.get()))


def _empty(type: ir.Type, like: ir.Value, last: Callable[[Expr], Expr] = lambda n: n) -> ir.Value:
    """With the sizes of `like`, of which `last` changes the last."""
    axes = [axis for axis in range(type.rank) if type.is_dynamic_dim(axis)]
    sizes = [last(_size(like, k)) if k == type.rank - 1 else _size(like, k) for k in axes]
    return _ir.build("tensor.empty", [size.value for size in sizes], type)


def _filled(output: ir.Value, number: float) -> ir.Value:
    scalar = _ir.constant(number, _ir.element_type(output))
    return next(iter(_map([scalar], output, lambda x: x)), output)


def _element(source: ir.Value, axis: int, index: Expr) -> Expr:
    """The element at the current point, but for one axis."""
    indices = [(index if k == axis else _index(k)).value for k in range(source.type.rank)]
    return Expr(_ir.build("tensor.extract", [source, *indices], _ir.element_type(source)))


def _element_name(value: ir.Value) -> str:
    return str(_ir.element_type(value))


def _copy(op: hfusion.LoadOp) -> list[ir.Value] | None:
    if isinstance(op, hfusion.StoreOp) and op.atomic_kind.value != "none":
        return None
    return _map([op.source], op.init, lambda x: x)


def _function(op: hfusion.ElemwiseUnaryOp | hfusion.ElemwiseBinaryOp) -> list[ir.Value]:
    to, unsigned = _element_name(op.init), op.cast.value == "cast_unsigned"
    if (function := functions.function_for(op.fun.value, Expr(op.init))) is None:
        raise CompileError.at(op, f"'{op.fun.value}' is not defined on {to}")
    inputs = list(op.operands)[:-1]
    return _map(inputs, op.init, lambda *xs: function(*(convert(x, to, unsigned) for x in xs)))


def _compare(op: hfusion.CompareOp) -> list[ir.Value]:
    name, to = op.compare_fn.value, _element_name(op.init)
    return _map([op.lhs, op.rhs], op.init, lambda x, y: convert(functions.compare(name, x, y), to))


def _select(op: hfusion.SelectOp) -> list[ir.Value]:
    inputs = [op.condition, op.lhs, op.rhs]
    return _map(inputs, op.init, lambda test, x, y: convert(test, "i1").select(x, y))


def _cast(op: hfusion.CastOp) -> list[ir.Value]:
    output, mode = Expr(op.init), op.round_mode.value
    signs = op.unsigned_mode.value.split("2")
    unsigned = [op.cast.value == "cast_unsigned" or sign == "ui" for sign in signs]
    saturates = op.enable_saturate or not op.enable_overflow

    def cast(x: Expr) -> Expr:
        if "index" in (x.element, output.element) or output.element == "i1":
            return convert(x, output.element)
        if x.is_float and output.is_float:
            if x.width > output.width:
                return functions.narrowed(x, output.element, mode)
            is_same = x.element == output.element
            return functions.to_integral(x, mode) if is_same else convert(x, output.element)
        if x.is_float and not mode.startswith("trunc"):
            x = functions.to_integral(x, mode)
        if saturates and not output.is_float and x.width > output.width:
            x = functions.saturated(x, output.width, *unsigned)
        return convert(x, output.element, *unsigned)

    return _map([op.source], op.init, cast)


def _bitcast(op: hfusion.BitcastOp) -> list[ir.Value]:
    return _map([op.source], op.init, lambda x: x.cast("bitcast", _element_name(op.init)))


def _multiply_extended(op: hfusion.MulExtOp) -> list[ir.Value]:
    types = list(op.results.types)
    return list(ir.Operation.create("arith.mulsi_extended", types, list(op.operands)).results)


def _test(op: hfusion.FloatTestOp) -> list[ir.Value]:
    test = functions.ON_FLOATS[_ir.name_of(op).removeprefix("hfusion.")]
    return _map([op.source], _empty(op.result.type, op.source), test)


def _arange(op: hfusion.ArangeOp) -> list[ir.Value]:
    def position() -> Expr:
        indices = [_index(loop).value for loop in range(len(op.strides))]
        start = 0 if op.offset is None else op.offset
        number = index_expr(dot(indices, op.strides, start))
        to = _element_name(op.init)
        return convert(convert(number, "i32") if Expr(op.init).is_float else number, to)

    return _map([], op.init, position)


def _gather(op: hfusion.GatherOp) -> list[ir.Value]:
    return _map([op.indices], op.init, lambda k: _element(op.source, op.axis, convert(k, "index")))


def _flip(op: hfusion.FlipOp) -> list[ir.Value]:
    source, axis = op.source, op.flip_axis
    last, output = _size(source, axis) - 1, _empty(source.type, source)
    return _map([], output, lambda: _element(source, axis, last - _index(axis)))


def _interleave(op: hfusion.InterleaveOp) -> list[ir.Value]:
    axis = op.lhs.type.rank - 1

    def in_turn() -> Expr:
        even, odd = (_element(half, axis, _index(axis) >> 1) for half in (op.lhs, op.rhs))
        return (_index(axis) & 1).equals(0).select(even, odd)

    return _map([], _empty(op.result.type, op.lhs, lambda n: n * 2), in_turn)


def _deinterleave(op: hfusion.DeinterleaveOp) -> list[ir.Value]:
    source, axis = op.source, op.source.type.rank - 1

    def take(channel: int, like: ir.Value) -> ir.Value:
        output = _empty(like.type, source, lambda n: n >> 1)
        return _map([], output, lambda: _element(source, axis, _index(axis) * 2 + channel))[0]

    return list(map(take, range(max(op.channel, 0), 2), op.outputs))


def _cumulate(op: hfusion.CumulativeOp) -> list[ir.Value]:
    (axis,), source = op.cum_dims, op.source
    combine, neutral = (Expr.__add__, 0) if isinstance(op, hfusion.CumsumOp) else (Expr.__mul__, 1)

    def accumulate(x: Expr, so_far: Expr) -> list[Expr]:
        counts = _index(source.type.rank).compare("sge" if op.reverse else "sle", _index(axis))
        return [combine(so_far, counts.select(x, neutral))]

    output = _filled(_empty(source.type, source), neutral)
    return _generic([_along_new_loop(source, axis)], [_whole(output)], accumulate)


def _sort(op: hfusion.SortOp) -> list[ir.Value]:
    """Counts the elements that precede each, then finds the element of each rank. NaN is great."""
    source, axis, other = op.source, op.sort_axis, op.source.type.rank

    def count(x: Expr, y: Expr, so_far: Expr) -> list[Expr]:
        def is_less(a: Expr, b: Expr) -> Expr:
            return (a < b) | (a.equals(a) & b.differs(b))

        a, b = (x, y) if op.descending else (y, x)
        precedes = is_less(a, b) | (~is_less(b, a) & (_index(other) < _index(axis)))
        return [so_far + convert(precedes, "i32")]

    def find(x: Expr, rank: Expr, so_far: Expr) -> list[Expr]:
        return [convert(_index(axis), "i32").equals(rank).select(x, so_far)]

    zeros = _filled(_empty(_ir.with_element(source, "i32"), source), 0)
    candidates = _along_new_loop(source, axis)
    (ranks,) = _generic([_whole(source), candidates], [_whole(zeros)], count)
    output = _filled(_empty(source.type, source), 0)
    return _generic([candidates, _along_new_loop(ranks, axis)], [_whole(output)], find)


def _histogram(op: hfusion.HistogramOp) -> list[ir.Value]:
    rank = op.source.type.rank

    def count(x: Expr, *others: Expr) -> list[Expr]:
        *mask, so_far = others
        x = convert(x, "i32") if x.width < 32 else x
        is_in_bin = x.equals(convert(_index(rank), x.element))
        is_counted = is_in_bin & convert(mask[0], "i1") if mask else is_in_bin
        return [so_far + convert(is_counted, so_far.element)]

    zeros = _filled(_ir.build("tensor.empty", [], op.result.type), 0)
    return _generic(list(map(_whole, op.operands)), [(zeros, [rank])], count)


def choose_extreme(
    op: hfusion.ReduceWithIndexOp, x: Expr, index: Expr, rival: Expr, rival_index: Expr
) -> list[Expr]:
    """The better of two values, and its index."""
    kind = op.reduce_kind.value
    sign = "u" if op.unsigned_src or kind.endswith("ui") else ""
    wins = functions.compare(f"v{sign}{'gt' if kind.startswith('max') else 'lt'}", x, rival)
    wins |= x.equals(rival) & (index < rival_index if op.tie_break_left else index > rival_index)
    return [wins.select(x, rival), wins.select(index, rival_index)]


def _reduce_with_index(op: hfusion.ReduceWithIndexOp) -> list[ir.Value]:
    (axis,), rank = op.dimensions, op.inputs[0].type.rank

    def choose(x: Expr, *others: Expr) -> list[Expr]:
        *given, best, best_index = others
        index = given[0] if given else convert(_index(axis), best_index.element)
        value, position = choose_extreme(op, x, index, best, best_index)
        is_first = _index(axis).equals(0)  # `outs` gives only the shapes
        return [is_first.select(x, value), is_first.select(index, position)]

    kept = [loop for loop in range(rank) if loop != axis]
    outputs = [(_filled(init, 0), kept) for init in op.inits]
    return _generic(list(map(_whole, op.inputs)), outputs, choose)


_RULES: dict[type, Callable[..., list[ir.Value] | None]] = {
    hfusion.ArangeOp: _arange,
    hfusion.BitcastOp: _bitcast,
    hfusion.CastOp: _cast,
    hfusion.CompareOp: _compare,
    hfusion.CumulativeOp: _cumulate,
    hfusion.DeinterleaveOp: _deinterleave,
    hfusion.ElemwiseBinaryOp: _function,
    hfusion.ElemwiseUnaryOp: _function,
    hfusion.FlipOp: _flip,
    hfusion.FloatTestOp: _test,
    hfusion.GatherOp: _gather,
    hfusion.HistogramOp: _histogram,
    hfusion.InterleaveOp: _interleave,
    hfusion.LoadOp: _copy,
    hfusion.MulExtOp: _multiply_extended,
    hfusion.ReduceWithIndexOp: _reduce_with_index,
    hfusion.SelectOp: _select,
    hfusion.SortOp: _sort,
}
