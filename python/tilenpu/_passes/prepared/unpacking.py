"""Cheaper ways for the vector cores to prepare an operand, such as weights of 8 or 4 bits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tilenpu._analysis.elements import greatest_magnitude
from tilenpu._builders.views import repeat, transposed
from tilenpu._driver import Pass, run_pipeline
from tilenpu._ir import (
    Rule,
    after_definition,
    before,
    broadcast,
    by_name,
    constant_of,
    element_type,
    is_elementwise,
    is_splat,
    is_tile,
    kernels,
    long_axes,
    name_of,
    producer,
    recreate,
    reshape,
    rewrite,
    shaped,
    splat,
    splat_scalar,
    users,
    walk,
    with_element,
)
from tilenpu._ir.arith import Expr
from tilenpu._passes.cube import capabilities as cube
from tilenpu._passes.fit.spaces import is_loadable
from tilenpu._passes.simplify import Simplify
from tilenpu._targets import target_of
from tilenpu_dialects import tile
from tilenpu_dialects.mlir import ir
from tilenpu_dialects.tile import shape_of

_F32_BIAS, _F32_FRACTION = 127, 23
_EXTENSIONS = ("arith.extsi", "arith.extui")
_MOVES = (tile.ReshapeOp, tile.BroadcastOp, tile.TransposeOp)


@dataclass(frozen=True)
class UnpackOperands(Pass, name="tile-unpack-operands"):
    """Has the vector cores work on an operand as memory holds it, and the cube transpose it.

    Expects: `tile` kernels whose dots are not yet placed.
    Guarantees: in a kernel with a dot, the vector cores load no matrix by columns that has them
    contiguous: they load its transpose. Element-wise work between that and a dot is on the
    transpose too. Joins of a tile with itself are a broadcast, and on a 910B a field of bits is
    taken by a product and a constant shift.
    """

    optional = True

    def run(self, module: ir.Operation) -> None:
        for kernel in kernels(module):
            ops = list(walk(kernel))
            dots = list(filter(cube.is_cube_dot, ops))
            if all(is_loadable(each) for dot in dots for each in (dot.lhs, dot.rhs)):
                continue
            rules = _RULES if target_of(kernel).registers else _RULES | {"arith.andi": [_field]}
            rewrite(kernel, by_name(rules))
            for dot in dots:
                dot.lhs, dot.rhs = _transposed_last(dot.lhs), _transposed_last(dot.rhs)
            run_pipeline(kernel, [Simplify()])  # what is now a broadcast can be computed on first


def _by_rows(op: tile.LoadOp) -> ir.Value | None:
    shape = shape_of(op.result)
    if len(shape) != 2 or len(long_axes(shape)) != 2 or not _has_contiguous_columns(op):
        return None
    if all(map(cube.is_cube_dot, users(op.result))) and cube.reaches_l1(op):
        return None
    swapped = {name: getattr(op, name)[::-1] for name in ("strides", "lower", "upper")}
    choosers = {name: getattr(op, name) for name in ("indirect", "mask")}
    swapped |= {name: transposed(each) for name, each in choosers.items() if each is not None}
    return transposed(op.rebuild(**swapped, result=_swapped_type(op.result)).result)


def _has_contiguous_columns(op: tile.LoadOp) -> bool:
    is_stretch = [
        constant_of(stride) == 1 and all(shape_of(each)[k] == 1 for each in cube.choosers_of(op))
        for k, stride in enumerate(op.strides)
    ]
    return is_stretch == [True, False]


def _swapped_type(matrix: ir.Value) -> ir.Type:
    return shaped(shape_of(matrix)[::-1], element_type(matrix))


def _transposed_last(operand: ir.Value) -> ir.Value:
    """Moves the transpositions that lead to an operand behind its arithmetic."""
    steps: dict[ir.OpView, None] = {}
    if len(shape_of(operand)) != 2 or not _collect(operand, steps) or not steps:
        return operand
    if not any(cube.swaps_rows_and_columns(producer(v)) for op in steps for v in op.operands):
        return operand
    if not all(
        user in steps or cube.is_cube_dot(user) for op in steps for user in users(op.result)
    ):
        return operand
    swapped: dict[ir.Value, ir.Value] = {}
    for op in steps:
        with before(op):
            operands = [swapped[v] if v in swapped else _swapped(v) for v in op.operands]
            [swapped[op.result]] = recreate(op, operands, [_swapped_type(op.result)])
    with after_definition(operand), operand.owner.location:
        return transposed(swapped[operand])


def _collect(value: ir.Value, steps: dict[ir.OpView, None]) -> bool:
    """Adds the arithmetic that leads to a tile. False unless all else is free to transpose."""
    op = producer(value)
    if not is_tile(value) or is_splat(value) or (op is not None and op in steps):
        return True
    if op is None or not is_elementwise(op) or len(op.results) > 1:
        return cube.swaps_rows_and_columns(op) or isinstance(op, tile.BroadcastOp)
    is_free = all(_collect(operand, steps) for operand in op.operands)
    steps[op] = None
    return is_free


def _swapped(value: ir.Value) -> ir.Value:
    if not is_tile(value):
        return value
    op, shape = value.owner.opview, shape_of(value)[::-1]
    if is_splat(value):
        return splat(splat_scalar(value), shape)
    return (
        broadcast(transposed(op.source), shape) if isinstance(op, tile.BroadcastOp) else op.source
    )


def _repeated_by_joins(op: tile.ReshapeOp) -> ir.Value | None:
    """`tl.interleave(x, x)`, done again and again."""
    source, count = op.result, 1
    while (half := _interleaved(source)) is not None:
        source, count = half, 2 * count
    is_last = not any(isinstance(user, tile.JoinOp) for user in users(op.result))
    is_matrix = len(shape_of(source)) == 2
    return repeat(source, 1, count) if count > 1 and is_last and is_matrix else None


def _interleaved(value: ir.Value) -> ir.Value | None:
    op = producer(value)
    join = producer(op.source) if isinstance(op, tile.ReshapeOp) else None
    if not isinstance(join, tile.JoinOp) or join.lhs != join.rhs:
        return None
    *rows, columns = shape_of(join.lhs)
    return join.lhs if shape_of(value) == [*rows, 2 * columns] else None


def _rows_alike(op: tile.ReshapeOp) -> ir.Value | None:
    """A matrix in which a short pattern repeats is one row, which need not be kept repeated."""
    repeated, shape = producer(op.source), shape_of(op.result)
    if not isinstance(repeated, tile.BroadcastOp) or len(shape) != 2 or shape[0] == 1:
        return None
    pattern = shape_of(repeated.source)
    if pattern != [1, shape_of(op.source)[-1]] or shape[1] % pattern[1]:
        return None
    row = broadcast(repeated.source, [shape[1] // pattern[1], pattern[1]])
    return broadcast(reshape(row, [1, shape[1]]), shape)


def _widened_first(op: ir.OpView) -> ir.Value | None:
    """Bytes are widened before they are repeated, as they are few, and awkward to move."""
    moves, source = [], op.operands[0]
    while isinstance(move := producer(source), _MOVES):
        moves.append(move)
        source = move.source
    if Expr(source).element != "i8" or not any(isinstance(m, tile.BroadcastOp) for m in moves):
        return None
    for step in (op, *reversed(moves)):
        shape = shape_of(source if step == op else step.result)
        [source] = recreate(step, [source], [shaped(shape, element_type(op.result))])
    return source


def _field(op: ir.OpView) -> ir.Value | None:
    """`x >> n & 15`, with a tile of `n`. A product lifts each field to the same place."""
    shift, ones = producer(op.operands[0]), int(constant_of(op.operands[1]) or 0)
    if shift is None or name_of(shift) not in ("arith.shrsi", "arith.shrui"):
        return None
    x, amount = map(Expr, shift.operands)
    if x.element not in ("i16", "i32") or not is_tile(x.value) or is_splat(amount.value):
        return None
    bits, most = ones.bit_length(), greatest_magnitude(amount.value)
    narrow = _from_bytes(x.value) if most + bits <= 8 else None
    x = x if narrow is None else Expr(narrow)
    top = x.width - bits
    if ones < 1 or most > top or top > 30:
        return None
    lifted = x * Expr(_powers_of_two(amount.value, top, x.element))
    return (lifted >> top & ones).cast("extsi", element_type(op.result)).value


def _from_bytes(value: ir.Value) -> ir.Value | None:
    """The same low bytes in 16 bits, if the tile was extended from them."""
    op = producer(value)
    if op is not None and name_of(op) in _EXTENSIONS and Expr(op.operands[0]).element == "i8":
        return Expr(op.operands[0]).cast("extsi", "i16").value
    source = _from_bytes(op.source) if isinstance(op, _MOVES) else None
    return (
        None
        if op is None or source is None
        else recreate(op, [source], [with_element(value, "i16")])[0]
    )


def _float_of_narrow(op: ir.OpView) -> ir.Value | None:
    source = producer(op.operands[0])
    if source is None or name_of(source) != "arith.extsi" or Expr(source.operands[0]).width != 16:
        return None
    return Expr(source.operands[0]).cast("sitofp", element_type(op.result)).value


def _powers_of_two(amount: ir.Value, top: int, element: str) -> ir.Value:
    """2 ** (top - amount), computed on as few elements and as early as it can be."""
    op = producer(amount)
    if isinstance(op, tile.BroadcastOp | tile.ReshapeOp):
        source = _powers_of_two(op.source, top, element)
        with before(op):
            return recreate(op, [source], [with_element(amount, element)])[0]
    with after_definition(amount):
        exponent = top + _F32_BIAS - Expr(amount).cast("extsi", "i32")
        power = (exponent << _F32_FRACTION).cast("bitcast", "f32").cast("fptosi", "i32")
        return power.cast("trunci", element).value


_RULES: dict[str, Sequence[Rule]] = {
    "tile.load": [_by_rows],
    "tile.reshape": [_repeated_by_joins, _rows_alike],
    "arith.sitofp": [_widened_first, _float_of_narrow],
    **dict.fromkeys(_EXTENSIONS, (_widened_first,)),
}
