"""Builds the node for a scalar op, in a form that keeps it on the vector unit where one exists."""

from __future__ import annotations

from collections.abc import Sequence

from tilenpu._frontends.graph.expressions import (
    Apply,
    Constant,
    IndexValue,
    Node,
    Polynomial,
    number,
    on_device,
)
from tilenpu._frontends.graph.shapes import INDEX_ARITHMETIC
from tilenpu._ir import name_of
from tilenpu_dialects.mlir import ir

_LONGEST_POLYNOMIAL = 16
"""Terms and atoms. Products of sums grow exponentially once they are multiplied out."""


def node_for(op: ir.OpView, operands: Sequence[Node]) -> Node:
    name, type = name_of(op), on_device(op.result.type)
    attributes = dict(op.attributes.items())
    if name in ("arith.index_cast", "arith.index_castui"):
        [source] = operands
        widen = "arith.extsi" if name == "arith.index_cast" else "arith.extui"
        resize = widen if source.type.width < type.width else "arith.trunci"
        return source if source.type == type else _resized(resize, source, type)
    if name == "arith.trunci":
        return _resized(name, operands[0], type)
    if name in INDEX_ARITHMETIC and _is_index_arithmetic(operands):
        return IndexValue(INDEX_ARITHMETIC[name](*map(as_polynomial, operands)))
    if name == "arith.select" and not operands[0].axes and _is_index_arithmetic(operands[1:]):
        return _uniform_choice(*operands)
    if name in ("math.powf", "math.fpowi") and (power := _small_power(*operands)):
        return power
    if name == "arith.cmpf":
        operands = _narrowed(*operands)
    if name in ("arith.cmpi", "arith.sitofp") and any(each.axes for each in operands):
        operands = _as_i32(operands)
    return Apply(name, operands, type, **attributes)


def _resized(name: str, source: Node, type: ir.Type) -> Node:
    if isinstance(source, IndexValue) and name == "arith.trunci" and type.width == 32:
        return IndexValue(source.polynomial, 32)
    return Apply(name, [source], type)


def _as_i32(operands: Sequence[Node]) -> Sequence[Node]:
    """The vector unit has i32 but not i64. Indices that are known to fit can use it."""
    if operands[0].type.width != 64:
        return operands
    indices = list(map(as_polynomial, operands))
    fit = all(index.fits(32) for index in indices)
    return [IndexValue(index, 32) for index in indices] if fit else operands


def as_polynomial(node: Node) -> Polynomial:
    return Polynomial.of(node.attribute.value if isinstance(node, Constant) else node)


def _is_index_arithmetic(operands: Sequence[Node]) -> bool:
    """Whether to keep a result as a polynomial, from which strides can be read."""
    indices = [each.polynomial for each in operands if isinstance(each, IndexValue)]
    lengths = (sum(1 + len(atoms) for atoms in index.terms) for index in indices)
    return bool(indices) and operands[0].type.width == 64 and max(lengths) <= _LONGEST_POLYNOMIAL


def _uniform_choice(condition: Node, chosen: Node, otherwise: Node) -> Node:
    """A dynamic broadcast reads at `size == 1 ? 0 : i`, which is `i` with a stride of 0 or 1."""
    flag = Polynomial.of(Apply("arith.extui", [condition], chosen.type))
    a, b = as_polynomial(chosen), as_polynomial(otherwise)
    return IndexValue(b + flag * (a - b))


def _small_power(base: Node, exponent: Node) -> Node | None:
    if not isinstance(exponent, Constant) or exponent.attribute.value not in (2, 3):
        return None
    square = Apply("arith.mulf", [base, base], base.type)
    is_square = exponent.attribute.value == 2
    return square if is_square else Apply("arith.mulf", [square, base], base.type)


def _narrowed(lhs: Node, rhs: Node) -> list[Node]:
    """PyTorch compares with a number in f64, for which the vector unit has no instructions."""
    if isinstance(lhs, Apply) and lhs.name == "arith.extf" and isinstance(rhs, Constant):
        [narrow] = lhs.operands
        rounded = number(rhs.attribute.value, narrow.type)
        if rounded.attribute.value == rhs.attribute.value:
            return [narrow, rounded]
    return [lhs, rhs]


def choose(position: Polynomial, choices: Sequence[Node]) -> Node:
    if position.number is not None and 0 <= position.number < len(choices):
        return choices[position.number]
    index, chosen = IndexValue(position), choices[0]
    is_equal = ir.IntegerAttr.get(index.type, 0)
    for other, choice in enumerate(choices[1:], 1):
        operands = [index, number(other, index.type)]
        test = Apply("arith.cmpi", operands, ir.IntegerType.get_signless(1), predicate=is_equal)
        chosen = Apply("arith.select", [test, choice, chosen], choice.type)
    return chosen


def affine(expression: ir.AffineExpr, loops: Sequence[Polynomial]) -> Polynomial:
    if isinstance(expression, ir.AffineDimExpr):
        coordinate: Polynomial = loops[expression.position]
        return coordinate
    if isinstance(expression, ir.AffineConstantExpr):
        return Polynomial.of(expression.value)
    lhs, rhs = affine(expression.lhs, loops), affine(expression.rhs, loops)
    if isinstance(expression, ir.AffineAddExpr):
        return lhs + rhs
    if isinstance(expression, ir.AffineMulExpr):
        return lhs * rhs
    if isinstance(expression, ir.AffineCeilDivExpr):
        return _floor_divide(lhs + rhs - 1, rhs)
    quotient = _floor_divide(lhs, rhs)
    return quotient if isinstance(expression, ir.AffineFloorDivExpr) else lhs - quotient * rhs


def _floor_divide(a: Polynomial, b: Polynomial) -> Polynomial:
    if a.number is not None and b.number:
        return Polynomial.of(a.number // b.number)
    return Polynomial.of(Apply("arith.floordivsi", map(IndexValue, (a, b)), ir.IndexType.get()))
